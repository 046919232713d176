"""The grammar of `--model pknots`."""

import functools

import numpy as np

from strandwise.rna.model.constraint_terms import ConstraintTerms
from strandwise.rna.model.energy_model import EnergyModel
from strandwise.rna.model.grammar.nonterminals import Grammar
from strandwise.rna.model.nucleotides import encode_kmers
from strandwise.rna.model.parameter_tables import build_hairpin_table
from strandwise.rna.model.pknots import loop_energies
from strandwise.rna.model.pknots.gap_rules import GapRules
from strandwise.rna.model.pknots.nested_rules import add_nested_rules


class PknotsModel(EnergyModel):
    """Reproduces the scores of PKNOTS 1.1 exactly, including its departures from the paper."""

    min_pair_span = 5
    candidates_per_cell = 0.1

    def score_exterior_pseudoknot(self, spans: np.ndarray) -> np.ndarray:
        return np.full_like(spans, loop_energies.to_score(self.tables["knot"]["exterior"]))

    def build_grammar(self, has_constraints: bool) -> Grammar:
        grammar = Grammar(self.min_pair_span)
        constraints = ConstraintTerms(grammar, has_constraints)
        add_nested_rules(grammar, self.tables, constraints)
        GapRules(grammar, self.tables, constraints).add_all_rules()
        return grammar

    @functools.cached_property
    def _tetraloops(self) -> np.ndarray:
        energies = self.tables["tetraloop"]
        return build_hairpin_table(
            {loop: loop_energies.to_score(energy) for loop, energy in energies.items()}, 4
        )

    def compute_size_series(self, sizes: np.ndarray) -> dict[str, np.ndarray]:
        return loop_energies.compute_size_series(self.tables, sizes)

    def compute_position_series(self, bases: np.ndarray) -> dict[str, np.ndarray]:
        return {"tetraloop": self._tetraloops[encode_kmers(bases, 6)]}
