"""The default model's grammar for minimum free energy folding.

A pseudoknot consists of bands (Rastegari and Condon, 2007): chains of pairs that cross the same
other pairs. The grammar is ambiguous, but under the parameter inequalities of docs/rna-model.md
the best derivation of a structure scores exactly the sum of its loops.
"""

import functools

import numpy as np

from strandwise.rna.model.constraint_terms import ConstraintTerms
from strandwise.rna.model.default.band_rules import add_band_rules, add_extended_band_rules
from strandwise.rna.model.default.compact_rules import (
    CompactRules,
)
from strandwise.rna.model.default.loop_energies import LoopEnergies
from strandwise.rna.model.default.nested_rules import NestedRules
from strandwise.rna.model.default.parameters import EnergyParameters
from strandwise.rna.model.energy_model import EnergyModel
from strandwise.rna.model.grammar.affine_expressions import AffineExpression, i, j, span
from strandwise.rna.model.grammar.nonterminals import Grammar
from strandwise.rna.model.grammar.terms import ScoreSum, index_by_bases, index_series
from strandwise.rna.model.nucleotides import encode_kmers
from strandwise.rna.model.parameter_tables import build_hairpin_table
from strandwise.rna.model.pseudoloop_rules import PseudoloopRules
from strandwise.rna.model.rivas_eddy_rules import add_general_pseudoknot_rules


class _GrammarTerms:
    """The `ParameterSource` that returns grammar terms."""

    def __init__(self, parameters: EnergyParameters, constraints: ConstraintTerms) -> None:
        self._parameters, self.get_probing_score = parameters, constraints.score_probing

    def get_constant(self, table: str, *index: int) -> ScoreSum:
        return ScoreSum() + self._parameters.arrays[table][index]

    def get_by_bases(self, table: str, *positions: AffineExpression) -> ScoreSum:
        return index_by_bases(self._parameters.arrays[table])(*positions)

    def get_by_size(self, table: str, size: AffineExpression | int) -> ScoreSum:
        if isinstance(size, int):
            return ScoreSum() + self._parameters.get_by_size(table, size)
        return index_series(table)(size)

    def sum_by_base(
        self, table: str, before: AffineExpression, after: AffineExpression
    ) -> ScoreSum:
        prefix_sum = index_series(f"{table} prefix sum")(after - 1)
        return prefix_sum + index_series(f"negated {table} prefix sum")(before)

    def get_special_hairpin(self, i: AffineExpression, size: int) -> ScoreSum:
        return index_series(f"special hairpin {size}")(i)


class DefaultModel(EnergyModel):
    """Turner-style nested loops and Dirks-Pierce-style pseudoknots, fitted to known structures."""

    min_pair_span = 4
    candidates_per_cell = 0.02
    filters_first_bands = True

    @functools.cached_property
    def parameters(self) -> EnergyParameters:
        return EnergyParameters(self.tables)

    @functools.cached_property
    def special_hairpin_tables(self) -> dict[int, np.ndarray]:
        hairpins = self.parameters.special_hairpins
        return {size: build_hairpin_table(hairpins, size) for size in (3, 4)}

    def score_exterior_pseudoknot(self, spans: np.ndarray) -> np.ndarray:
        span_scores = self.parameters.get_by_size("knot_span", spans)
        return (self.parameters.arrays["knot.exterior"] + span_scores).astype(int)

    def compute_size_series(self, sizes: np.ndarray) -> dict[str, np.ndarray]:
        names = ("hairpin", "loop1", "loop3", "knot_span")
        return {name: self.parameters.get_by_size(name, sizes) for name in names}

    def compute_position_series(self, bases: np.ndarray) -> dict[str, np.ndarray]:
        series = {}
        for name in ("loop1_bases", "loop3_bases"):
            series[f"{name} prefix sum"] = self.parameters.arrays[name][bases].cumsum(-1)
            series[f"negated {name} prefix sum"] = -series[f"{name} prefix sum"]
        for size, table in self.special_hairpin_tables.items():
            series[f"special hairpin {size}"] = table[encode_kmers(bases, size + 2)]
        return series

    def build_grammar(self, has_constraints: bool) -> Grammar:
        grammar = Grammar(self.min_pair_span)
        constraints = ConstraintTerms(grammar, has_constraints)
        loops = LoopEnergies(_GrammarTerms(self.parameters, constraints))
        knot = grammar.add_matrix(
            "knot", "ij", grammar.require_pair_span(), closes_pseudoknots=True
        )
        pseudoknot = (knot() + loops.score_pseudoknot_span(i, j)).where(j - i < span)
        nested = NestedRules(grammar, loops, constraints, pseudoknot)
        nested.add_all_rules()

        unpaired = loops.get_constant("knot.unpaired") + constraints.allow_unpaired(j)
        helix = loops.get_constant("knot.helix") + nested.helix
        pseudoloop = PseudoloopRules(grammar, unpaired, helix)
        pseudoloop.element.add_rules(loops.get_constant("knot.in_knot") + pseudoknot)
        V = add_band_rules(grammar, loops, constraints)
        extended_V = add_extended_band_rules(grammar, constraints, pseudoloop, V)
        compact = CompactRules(
            grammar, self.parameters, loops, constraints, pseudoloop, V, extended_V
        )
        compact.add_all_rules(knot, self.filters_first_bands)
        band_cost = loops.get_constant("knot.band")
        add_general_pseudoknot_rules(
            grammar, pseudoloop, band_cost + V(), knot, band_cost + extended_V()
        )
        return grammar


class ExhaustiveDefaultModel(DefaultModel):
    """The same energies, with the optimal score in every stored cell, as K-best search requires.

    `DefaultModel` is faster, but underestimates the "compact" cells that no optimum uses.
    """

    candidates_per_cell = 0.1
    filters_first_bands = False
