"""Selects the candidate stems of pseudoknots, and computes their weights.

The list depends only on the input and the model, so the ensemble is exact over the structures whose
pseudoknots consist of listed stems. Its size is bounded, which bounds the time on any sequence.
"""

import functools
import itertools
from typing import Any

import numpy as np

from strandwise.parallel.cancellation import check_cancelled
from strandwise.rna.algorithms.ensemble.loop_weights import LoopFunction, LoopWeights
from strandwise.rna.kernels.ensemble import stems as kernels
from strandwise.rna.kernels.loop_decomposition import MAX_BAND_LOOP_SIZE

MAX_STEM_LOOP = 12  # unpaired bases in one bulge or interior loop of a stem
# The budget of a block of max_span 5' bases: per pair of positions, and at least.
STEMS_PER_CELL, MIN_STEM_BUDGET = 0.3, 1500
# A stem's priority is its log weight less these, since its bases could have paired elsewhere.
BASE_PENALTY, LOOP_PENALTY, LOOP_ALLOWANCE = 0.4, 1.5, 4.0
FORCED_PAIR_PRIORITY = 15.0  # so that the stems that a constraint asks for are listed


def get_stem_budget(length: int, max_span: int, start: int) -> int:
    """Return the most stems whose first base is among the `max_span` from `start` on."""
    first_bases = np.arange(start, min(start + max_span, length))
    cell_count = np.minimum(length - first_bases, max_span).sum()
    return max(MIN_STEM_BUDGET if start == 0 else 0, int(STEMS_PER_CELL * cell_count))


def _get_outer_end_energy(loops: Any, i: np.ndarray, j: np.ndarray) -> Any:
    return loops.score_band_outer_end(i, j)


def _get_inner_end_energy(loops: Any, i: np.ndarray, j: np.ndarray) -> Any:
    return loops.score_band_inner_end(i, j)


def _get_stack_energy(loops: Any, i: np.ndarray, j: np.ndarray) -> Any:
    return loops.score_band_stack(i, j)


@functools.cache
def _get_shape_function(x: int, y: int) -> LoopFunction:
    """Return what a loop between two helices of a stem costs besides their ends."""
    if x + y <= MAX_BAND_LOOP_SIZE:
        return lambda loops: loops.score_band_loop_size(x, y)
    return lambda loops: (
        loops.get_constant("knot.band") + loops.get_constant("knot.unpaired") * (x + y)
    )


class CandidateStems:
    """The stems of one sequence, by first base and then by descending inner 3' base.

    Attributes:
        table: (stem_count, 5), with the fields that kernels/ensemble/pseudoknots.py names.
        log_weights: (stem_count,) including both ends and the cost of each band.
        i, j: The pairs of all stems, in CSR form with `offsets`.
    """

    def __init__(self, weights: LoopWeights, max_span: int, budget_factor: float) -> None:
        self._weights, self._max_span, self._budget_factor = weights, max_span, budget_factor
        i, j = weights.list_pairs(0, weights.length, max_span)
        outer_end, inner_end, stack = np.full((3, weights.length, max_span), -np.inf)
        outer_end[i, j - i] = weights.evaluate(_get_outer_end_energy, i, j)
        inner_end[i, j - i] = weights.evaluate(_get_inner_end_energy, i, j)
        stack[i, j - i] = weights.evaluate(_get_stack_energy, i, j)
        shape_scores = np.full((MAX_STEM_LOOP + 1,) * 2, -np.inf)
        for shape in itertools.product(range(MAX_STEM_LOOP + 1), repeat=2):
            if sum(shape) <= MAX_STEM_LOOP:
                shape_scores[shape] = weights.evaluate(_get_shape_function(*shape))
        # A stack costs at most as much as two separate bands. Pairs that the constraints forbid
        # have no outer end.
        stack[:-1, 2:][np.isneginf(outer_end[1:, :-2])] = -np.inf
        capped_stack = stack.copy()
        unstacked = inner_end[:-1, 2:] + shape_scores[0, 0] + outer_end[1:, :-2]
        np.maximum(stack[:-1, 2:], unstacked, out=capped_stack[:-1, 2:])

        self.i, self.j, self.offsets = self._search(
            outer_end, inner_end, capped_stack, shape_scores
        )
        first, last, cells = self.offsets[:-1], self.offsets[1:] - 1, (self.i, self.j - self.i)
        x, y = np.diff(self.i, append=0) - 1, -np.diff(self.j, append=0) - 1
        x[last] = y[last] = 0
        self._shapes = x, y
        # Whether each pair is continued by a stack, is the last of a helix, or is the first.
        self._is_stacked = (x + y == 0) & (stack[cells] == capped_stack[cells])
        self._is_stacked[last] = False
        self._is_helix_start = np.roll(~self._is_stacked, 1)
        scores = np.where(self._is_stacked, stack[cells], inner_end[cells] + shape_scores[x, y])
        scores += np.where(self._is_helix_start, outer_end[cells], 0)
        scores += weights.get_pair_log_weights(self.i, self.j)
        # The shape (0, 0) after the last pair accounts for the stem's own band.
        self.log_weights = np.add.reduceat(scores, first)
        is_one_band = np.maximum.reduceat(x + y, first) <= MAX_BAND_LOOP_SIZE
        self.table = np.column_stack(
            [self.i[first], self.i[last], self.j[last], self.j[first], is_one_band]
        )

    def _search(
        self,
        outer_end: np.ndarray,
        inner_end: np.ndarray,
        stack: np.ndarray,
        shape_scores: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the pairs (i, j) of the stems that fit each block's budget, and their offsets."""
        weights, length, max_span = self._weights, self._weights.length, self._max_span
        outer_end, stack = outer_end - 2 * BASE_PENALTY, stack - 2 * BASE_PENALTY
        shape_scores = (
            shape_scores - LOOP_PENALTY - BASE_PENALTY * np.add(*np.indices(shape_scores.shape))
        )
        if weights.has_constraints:
            is_forced = weights.forced_partners[:, None] == np.add.outer(
                range(length), range(max_span)
            )
            outer_end += FORCED_PAIR_PRIORITY * is_forced
            stack[:-1, 2:] += FORCED_PAIR_PRIORITY * is_forced[1:, :-2]
        shapes = np.argwhere(shape_scores > -np.inf)
        shapes[1:] = shapes[1:][np.argsort(-shape_scores[*shapes[1:].T], kind="stable")]
        best_completion = np.empty_like(stack)
        scores = kernels.StemScores(
            outer_end,
            inner_end,
            stack,
            best_completion,
            shapes,
            shape_scores[*shapes.T],
            weights.must_pair_sums,
            LOOP_ALLOWANCE,
        )
        kernels.fill_best_completions(scores)
        priority_range = (outer_end + best_completion).max(initial=0) - kernels.MIN_PRIORITY
        level_count = int(priority_range / kernels.PRIORITY_STEP) + 2
        scratch = np.empty((max_span, 2), np.int64), np.empty((max_span, kernels.FRAME_SIZE))
        pair_blocks, count_blocks = [], []
        for start in range(0, length, max_span):
            block, budget = (
                (start, min(start + max_span, length)),
                int(self._budget_factor * get_stem_budget(length, max_span, start)),
            )
            level, pairs, pair_counts = 0, np.empty((0, 2), np.int64), np.empty(budget, np.int64)
            for is_listing in (False, True):
                if is_listing:
                    pairs = np.empty((budget * max_span // 2 + 1, 2), np.int64)
                histogram = np.zeros(level_count, np.int64)
                level, stem_count = kernels.list_stems(
                    scores, *block, level, budget, histogram, *scratch, pairs, pair_counts
                )
            count_blocks.append(pair_counts[:stem_count])
            pair_blocks.append(pairs[: count_blocks[-1].sum()].copy())
            check_cancelled()
        (i, j), pair_counts = np.concatenate(pair_blocks).T, np.concatenate(count_blocks)
        stops = pair_counts.cumsum()
        order = np.lexsort((-j[stops - 1], i[stops - pair_counts]))
        offsets = np.append(0, pair_counts[order].cumsum())
        indices = np.arange(len(i)) + np.repeat(stops[order] - offsets[1:], pair_counts[order])
        return i[indices], j[indices], offsets

    def get_pair_probabilities(self, stem_probabilities: np.ndarray) -> np.ndarray:
        """Return the probability of each entry of `i` and `j`, and record the loop counts."""
        weights, probabilities = self._weights, stem_probabilities.repeat(np.diff(self.offsets))
        if weights.recorder:
            for function, is_used in (
                (_get_stack_energy, self._is_stacked),
                (_get_outer_end_energy, self._is_helix_start),
                (_get_inner_end_energy, ~self._is_stacked),
            ):
                weights.record(function, probabilities[is_used], self.i[is_used], self.j[is_used])
            shape_counts = np.zeros((MAX_STEM_LOOP + 1,) * 2)
            np.add.at(shape_counts, self._shapes, probabilities * ~self._is_stacked)
            for shape in map(tuple, np.argwhere(shape_counts).tolist()):
                weights.record(_get_shape_function(*shape), shape_counts[shape])
        return probabilities
