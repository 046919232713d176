"""A grammar that maximises the sum of given pair scores over the Rivas-Eddy class."""

import numpy as np

from strandwise.rna.model.constraint_terms import ConstraintTerms
from strandwise.rna.model.energy_model import EnergyModel
from strandwise.rna.model.grammar.affine_expressions import i, j, k, l, require_equal
from strandwise.rna.model.grammar.nonterminals import Grammar
from strandwise.rna.model.grammar.terms import ScoreSum
from strandwise.rna.model.pseudoloop_rules import PseudoloopRules
from strandwise.rna.model.rivas_eddy_rules import add_general_pseudoknot_rules


class PairScoreModel(EnergyModel):
    """The caller writes the pair scores to the input matrix "allowed". Loops score 0.

    The only parameter is `pseudoknot_score`, which each pseudoknot adds.
    """

    min_pair_span = 4
    candidates_per_cell = 0.02

    def score_exterior_pseudoknot(self, spans: np.ndarray) -> np.ndarray:
        return np.full_like(spans, self.tables["pseudoknot_score"])

    def compute_size_series(self, sizes: np.ndarray) -> dict[str, np.ndarray]:
        return {}

    def compute_position_series(self, bases: np.ndarray) -> dict[str, np.ndarray]:
        return {}

    def build_grammar(self, has_constraints: bool) -> Grammar:
        grammar = Grammar(self.min_pair_span)
        ConstraintTerms(grammar, has_constraints)  # adds the input matrices
        pair, is_wide = grammar["allowed"](i, j), grammar.require_pair_span()
        knot = grammar.add_matrix("knot", "ij", is_wide, closes_pseudoknots=True)
        v = grammar.add_matrix("v", "ij", is_wide, pairs=("ij",))
        branch = grammar.add_matrix("branch", "ij", is_wide)
        w = grammar.add_matrix("w", "ij", is_wide)
        v.add_rules(pair, pair + w(i + 1, j - 1))
        branch.add_rules(v(), knot() + self.tables["pseudoknot_score"])
        w.add_rules(w(i, j - 1), branch(), w(i + 1, j), w(i, l - 1) + branch(l, j))

        pseudoloop = PseudoloopRules(grammar, ScoreSum(), branch())
        band = grammar.add_matrix("V", "iklj", grammar.require_pair_span(k, l), pairs=("ij",))
        band.add_rules(pair.where(*require_equal(i, k), *require_equal(l, j)))
        add_general_pseudoknot_rules(grammar, pseudoloop, band(), knot)
        return grammar
