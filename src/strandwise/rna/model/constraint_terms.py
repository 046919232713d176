"""The terms through which hard constraints and probing data enter a model's rules."""

import numpy as np

from strandwise.rna.model.grammar.affine_expressions import AffineExpression, i
from strandwise.rna.model.grammar.nonterminals import Grammar
from strandwise.rna.model.grammar.terms import ScoreSum, index_by_bases, index_series
from strandwise.rna.model.nucleotides import CAN_PAIR

_CANONICAL_SCORES = np.where(CAN_PAIR, 0, -np.inf)


class ConstraintTerms:
    """Builds constraint terms. Without `has_constraints` they are empty and cost no time."""

    def __init__(self, grammar: Grammar, has_constraints: bool) -> None:
        self._has_constraints = has_constraints
        self._allowed = grammar.add_matrix("allowed", "ij", is_input=True)
        self._unpaired_between = grammar.add_matrix("unpaired between", "ij", is_input=True)
        self._unpaired_by_length = grammar.add_matrix(
            "unpaired by length", "ij", is_input=True, is_square=True
        )

    def require_canonical(self, first: AffineExpression, last: AffineExpression) -> ScoreSum:
        """Return 0 if bases `first` and `last` form a canonical pair, else minus infinity."""
        return index_by_bases(_CANONICAL_SCORES)(first, last)

    def allow_pair(self, first: AffineExpression, last: AffineExpression) -> ScoreSum:
        """Return 0 if the bases and the constraints both permit the pair, else minus infinity."""
        return self.require_canonical(first, last) + self._has_constraints * self._allowed(
            first, last
        )

    def allow_unpaired(self, *positions: AffineExpression) -> ScoreSum:
        """Return minus infinity if any of `positions` must pair, else 0."""
        return self._has_constraints * sum(map(index_series("unpaired"), positions), ScoreSum())

    def allow_unpaired_between(self, first: AffineExpression, last: AffineExpression) -> ScoreSum:
        """Return `allow_unpaired` of all positions strictly between `first` and `last`."""
        both_depend_on_lane = i in last.variables  # only a first index may vary along the lanes
        return self._has_constraints * (
            self._unpaired_by_length(first, last - first - 1)
            if both_depend_on_lane
            else self._unpaired_between(first, last)
        )

    def score_probing(self, first: AffineExpression, last: AffineExpression) -> ScoreSum:
        """Return the probing score of the stack of pair (first + 1, last - 1) on (first, last)."""
        return self._has_constraints * (
            index_series("stacked")(first) + index_series("stacked")(last - 1)
        )
