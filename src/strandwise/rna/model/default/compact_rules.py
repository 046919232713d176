"""The default model's compact H-type pseudoknots, whose two bands meet end to end.

From 5' to 3' such a pseudoknot is: band 1, loop 1, band 2, the junction, band 1, loop 3, band 2.
Band 2 takes loop 1 and the junction in dense planes, and band 1 comes from a candidate list.
"""

import numpy as np

from strandwise.rna.kernels.loop_decomposition import COMPACT_SPACER_COUNTS
from strandwise.rna.model.constraint_terms import ConstraintTerms
from strandwise.rna.model.default.loop_energies import LoopEnergies
from strandwise.rna.model.default.parameters import EnergyParameters
from strandwise.rna.model.energy_model import MAX_PSEUDOKNOT_SPAN
from strandwise.rna.model.grammar.affine_expressions import (
    AffineExpression,
    i,
    j,
    k,
    l,
    r,
    require_equal,
    s,
)
from strandwise.rna.model.grammar.nonterminals import (
    CandidateFilter,
    Grammar,
    Nonterminal,
    Retention,
)
from strandwise.rna.model.grammar.terms import ScoreSum, index_by_bases
from strandwise.rna.model.pseudoloop_rules import PseudoloopRules

# The slope of the linear bound on loop 3's size score. It affects speed only.
_SIZE_BOUND_SLOPE = -25


def _bound_loop3_growth(parameters: EnergyParameters) -> tuple[np.ndarray, int]:
    """Return scores by base and a constant, whose sum bounds the change as loop 3 gains bases."""
    sizes = np.arange(MAX_PSEUDOKNOT_SPAN)
    residuals = parameters.get_by_size("loop3", sizes) - _SIZE_BOUND_SLOPE * sizes
    constant = int((residuals - np.maximum.accumulate(residuals)).min())
    base_scores = parameters.arrays["loop3_bases"] + _SIZE_BOUND_SLOPE
    return np.minimum(base_scores, parameters.arrays["knot.unpaired"]), constant


class CompactRules:
    """Adds the compact pseudoknots to a grammar that has the bands `V` and `extended_V`."""

    def __init__(
        self,
        grammar: Grammar,
        parameters: EnergyParameters,
        loops: LoopEnergies,
        constraints: ConstraintTerms,
        pseudoloop: PseudoloopRules,
        V: Nonterminal,
        extended_V: Nonterminal,
    ) -> None:
        self._grammar, self._loops, self._constraints, self._V = grammar, loops, constraints, V
        self._parameters, self._segment, self._extended_V = (
            parameters,
            pseudoloop.segment,
            extended_V,
        )
        self._loop1 = self._add_linker("loop1", pseudoloop)
        self._loop3 = self._add_linker("loop3", pseudoloop)

    def add_all_rules(self, knot: Nonterminal, filters_first_bands: bool) -> None:
        grammar, loops, V = self._grammar, self._loops, self._V
        second_band = self._add_second_band()
        first_band = self._filter_first_bands() if filters_first_bands else V.select_candidates()
        # Band 1 ends at k + 1, so that loop 3 may be empty.
        both_bands = grammar.add_matrix("both bands", "iklj", retention=Retention.TEMPORARY)
        joined = first_band(i, r, s, k + 1) + second_band(r + 1, s - 1, l, j)
        both_bands.add_rules(joined.where(k + 3 <= j))
        # Cell (i, k, j) is a pseudoknot on i..j. Axis k only spreads the maximum over rows.
        compact = grammar.add_matrix("compact", "ikj")
        compact.add_rules((both_bands() + self._loop3(k + 1, l - 1)).where(l < j))
        # If band 2 is a single pair, loop 3 ends in column j - 1, which is final only to step l.
        without_loop3 = grammar.add_matrix("compact without loop 3", "ikj")
        without_loop3.add_rules(both_bands().where(*require_equal(l, j)))
        knot.add_rules(without_loop3(i, l - 1, j) + self._loop3(l, j - 1))
        # For the same reason, a band 1 that ends at j - 1 is read from V and not from a list.
        for spacer_count in COMPACT_SPACER_COUNTS:
            start = l - 1 - spacer_count
            lone_pair = V(start, start, j, j) + self._score_junction(start, j, spacer_count)
            linkers = self._loop1(k, start - 1) + loops.get_constant("loop3", 0)
            compact.add_rules(V(i, k, l, j - 1) + linkers + lone_pair)
        knot.add_rules(compact(i, l - 1, j))
        # A truncated band 1 leaves a segment before the pseudoknot.
        knot.add_rules(self._segment(i, l - 1) + knot(l, j))

    def _add_linker(self, name: str, pseudoloop: PseudoloopRules) -> Nonterminal:
        """Add a matrix whose cell (i, j) is the loop of bases i + 1 to j, empty if i = j."""
        constraints = self._constraints
        unpaired = constraints.allow_unpaired_between(i, j) + constraints.allow_unpaired(j)
        return self._grammar.add_matrix(name, "ij").add_rules(
            (self._loops.score_linker(name, i, j + 1) + unpaired).where(i < j),
            self._loops.get_constant(name, 0).where(*require_equal(i, j)),
            pseudoloop.segment(i + 1, j),
        )

    def _score_junction(
        self, first: AffineExpression, last: AffineExpression, spacer_count: int
    ) -> ScoreSum:
        """Score the junction after band 2's inner pair (first, last), and both bands' costs."""
        band_cost = self._loops.get_constant("knot.band")
        junction = self._loops.score_junction(first, last, spacer_count) + band_cost + band_cost
        return junction + spacer_count * self._constraints.allow_unpaired(first + 1)

    def _add_second_band(self) -> Nonterminal:
        """Add a matrix of band 2 whose 5' segment i..k includes loop 1 and the junction."""
        grammar, V = self._grammar, self._V
        loop1 = grammar.add_matrix(
            "loop 1 by column", "ikj", k + 2 <= j, retention=Retention.TEMPORARY
        )
        loop1.add_rules(self._loop1(i - 1, k) + self._constraints.require_canonical(k + 1, j))
        with_loop1 = grammar.add_scratch_matrix("band 2 with loop 1", V)
        with_loop1.add_rules(self._loops.get_constant("loop1", 0) + V())
        with_loop1.add_rules(loop1.select_candidates()(i, r, j) + V(r + 1, k, l, j))
        with_junction = grammar.add_matrix(
            "band 2 with the junction", "iklj", retention=Retention.TEMPORARY
        )
        for spacer_count in COMPACT_SPACER_COUNTS:
            junction = self._score_junction(k - spacer_count, l, spacer_count)
            with_junction.add_rules(with_loop1(i, k - spacer_count, l, j) + junction)
        return with_junction

    def _filter_first_bands(self) -> CandidateFilter:
        """Return the cells of V that can be band 1 of an optimal compact pseudoknot.

        Removing a band's outer pairs leaves their 5' bases before the pseudoknot and adds their 3'
        bases to loop 3. A band is rejected if a truncation scores as much after the worst-case cost
        of those bases.
        """
        base_scores, constant = _bound_loop3_growth(self._parameters)
        base_j = index_by_bases(base_scores)(j) + self._constraints.allow_unpaired(j)
        truncated = self._grammar.add_scratch_matrix(
            "V truncated", self._V, Retention.THREE_COLUMNS
        )
        truncated.add_rules(self._V(), self._extended_V(), truncated(i, k, l, j - 1) + base_j)
        return self._V.select_candidates(truncated() + (constant - 1))
