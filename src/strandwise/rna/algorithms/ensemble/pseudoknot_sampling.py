"""Draws the stems and loops of pseudoknots on given segments, by their Boltzmann weights."""

import numpy as np

from strandwise.parallel.cancellation import check_cancelled
from strandwise.rna.algorithms.ensemble.pseudoknot_pass import PseudoknotPass
from strandwise.rna.kernels.ensemble.pseudoknots import MAX_COMPACT_SPACER, OUTER_3, OUTER_5


class _SegmentSampler:
    """The pseudoknots whose first stem starts at `start` and whose last stem ends before `stop`.

    Arrays are indexed by first stem (a), middle stem of a kissing hairpin (b) and last stem (c).
    """

    def __init__(self, pseudoknots: PseudoknotPass, start: int, stop: int) -> None:
        self._weights, self._table = pseudoknots.weights, pseudoknots.stems.table
        first_bases, last_bases = self._table[:, OUTER_5], self._table[:, OUTER_3]
        self._first = np.flatnonzero((first_bases == start) & (last_bases < stop - 1))
        self._middle = np.flatnonzero((first_bases > start) & (last_bases < stop - 1))
        self._last = np.flatnonzero((first_bases > start) & (last_bases == stop - 1))
        _, k_a, l_a, j_a, is_band_a = self._table[self._first].T[:, :, None]
        i_b, k_b, l_b, j_b, _ = self._table[self._middle].T
        i_c, k_c, l_c, _, is_band_c = self._table[self._last].T
        w_a, w_b, w_c = (
            self._weights["stem"][stems] for stems in (self._first, self._middle, self._last)
        )
        loop = self._get_loop_weights
        self._left = w_a[:, None] * loop("loop", k_a, i_b) * loop("loop", k_b, l_a)
        self._right = (
            w_b[:, None] * loop("loop", k_c, l_b[:, None]) * loop("loop", j_b[:, None], l_c) * w_c
        )
        kissing = np.einsum("ab,bc->ac", self._left, self._right) * loop("loop", j_a, i_c)
        spacer_counts = l_a - k_c - 1
        is_short = (spacer_counts >= 0) & (spacer_counts <= MAX_COMPACT_SPACER)
        is_compact = is_short & (is_band_a > 0) & (is_band_c > 0)
        junctions = self._weights["junction"][spacer_counts * is_compact, self._last]
        compact = is_compact * loop("loop1", k_a, i_c) * junctions * loop("loop3", j_a, l_c)
        general = (
            ~is_compact * loop("loop", k_a, i_c) * loop("loop", k_c, l_a) * loop("loop", j_a, l_c)
        )
        self._totals = np.stack(
            [kissing, general * w_a[:, None] * w_c, compact * w_a[:, None] * w_c]
        )

    def _get_loop_weights(self, name: str, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        sizes = after - before - 1
        return self._weights[name][before + 1, np.maximum(sizes, 0)] * (sizes >= 0)

    def draw(self, rng: np.random.Generator) -> tuple[list[int], list[tuple[str, int, int]]]:
        """Return the stems of one pseudoknot, and its loops as (name, base before, base after)."""
        kind, a, c = np.unravel_index(_draw_index(self._totals, rng), self._totals.shape)
        first, last = self._first[a], self._last[c]
        (_, k_a, l_a, j_a, _), (i_c, k_c, l_c, _, _) = self._table[[first, last]].tolist()
        if kind == 2:
            return [first, last], [("loop1", k_a, i_c), ("loop3", j_a, l_c)]
        if kind == 1:
            return [first, last], [("loop", k_a, i_c), ("loop", k_c, l_a), ("loop", j_a, l_c)]
        middle = self._middle[_draw_index(self._left[a] * self._right[:, c], rng)]
        i_b, k_b, l_b, j_b, _ = self._table[middle].tolist()
        bounds = [(k_a, i_b), (k_b, l_a), (j_a, i_c), (k_c, l_b), (j_b, l_c)]
        return [first, middle, last], [("loop", before, after) for before, after in bounds]


def _draw_index(weights: np.ndarray, rng: np.random.Generator) -> int:
    sums = weights.cumsum()
    return int(sums.searchsorted(rng.random() * sums[-1], "right"))


def sample_pseudoknots(
    pseudoknots: PseudoknotPass, cells: np.ndarray, samples: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Add the crossing pairs of a random pseudoknot on each cell to the pair tables `samples`.

    Args:
        cells: (cell_count, 3) rows of a sample index, start and stop.

    Returns:
        The loops that are to hold nested pairs, in the same form as `cells`.
    """
    stems, branched_loops, segment = pseudoknots.stems, [], None
    for sample, start, stop in cells[np.lexsort(cells.T)].tolist():
        if segment != (start, stop):
            check_cancelled()
            segment, sampler = (start, stop), _SegmentSampler(pseudoknots, start, stop)
        drawn_stems, loops = sampler.draw(rng)
        for stem in drawn_stems:
            pairs = slice(stems.offsets[stem], stems.offsets[stem + 1])
            samples[sample, stems.i[pairs]] = stems.j[pairs]
            samples[sample, stems.j[pairs]] = stems.i[pairs]
        for name, before, after in loops:
            cell = before + 1, after - before - 1
            if rng.random() * pseudoknots.weights[name][cell] < pseudoknots.branched_weights[cell]:
                branched_loops.append((sample, before + 1, after))
    return np.array(branched_loops, np.int64).reshape(-1, 3)
