"""The single-segment Viterbi (SSV) filter of Eddy (2011): the best ungapped segment, in int8.

Each lane follows one diagonal of the matrix:

    S[i, k] = max(0, S[i - 1, k - 1] + score[x[i], k])

Zero is stored as -128, so saturating addition implements the maximum. Row i loads its scores at an
offset of i nodes, so no lane depends on another. A diagonal wraps around from the last node to the
first through SEPARATOR_COLUMNS columns of score -128, which reset it.
"""

import functools
from collections.abc import Callable

import numpy as np

from strandwise.simd import Lanes, kernel

SEPARATOR_COLUMNS = 2
MAX_VECTOR_COUNT = 12  # vectors of diagonals that fit in registers together


@functools.cache
def build_ssv_kernel(vector_count: int) -> Callable[..., None]:
    """Return the kernel that follows `vector_count` vectors of diagonals in each pass."""

    @kernel(disable_loop_optimization=True)
    def score_segments(
        lanes: Lanes,
        scores: np.ndarray,
        period: int,
        codes: np.ndarray,
        starts: np.ndarray,
        lengths: np.ndarray,
        by_block: bool,
        best_scores: np.ndarray,
    ) -> None:
        """Store the maximum of S for each target in `best_scores`, which must hold -128.

        With `by_block` there is an entry for each `period` residues of each target instead.

        `scores` is (CODE_COUNT, columns). Each row repeats every `period` columns, which is the
        number of nodes plus SEPARATOR_COLUMNS.
        """
        diagonals, zero = lanes.registers(vector_count), lanes.splat(lanes.lowest)
        row_stride = scores.shape[1]
        first_block = block = 0
        for target in range(len(starts)):
            even_best = odd_best = zero  # two accumulators halve the dependency chain
            for first_diagonal in range(0, period, vector_count * lanes.width):
                table, block = lanes.buffer(scores) + first_diagonal, first_block
                for vector in range(vector_count):
                    diagonals[vector] = zero
                for block_start in range(0, lengths[target], period):
                    residues = lanes.buffer(codes) + (starts[target] + block_start)
                    for i in range(min(period, lengths[target] - block_start)):
                        row = table + (residues[i] * row_stride + i)
                        for vector in range(vector_count):
                            score = lanes.load_unaligned(row, vector * lanes.width)
                            diagonals[vector] = lanes.add_saturating(diagonals[vector], score)
                            if vector % 2:
                                odd_best = max(odd_best, diagonals[vector])
                            else:
                                even_best = max(even_best, diagonals[vector])
                    if by_block:
                        best = lanes.reduce_max(max(even_best, odd_best))
                        best_scores[block], block = max(best_scores[block], best), block + 1
                        even_best = odd_best = zero
            first_block = block
            if not by_block:
                best_scores[target] = lanes.reduce_max(max(even_best, odd_best))

    return score_segments


@kernel
def locate_segments(
    lanes: Lanes,
    scores: np.ndarray,
    period: int,
    codes: np.ndarray,
    starts: np.ndarray,
    lengths: np.ndarray,
    min_score: int,
    origins: np.ndarray,
) -> None:
    """Find the diagonals of each target on which S reaches `min_score`.

    The origin of a diagonal is i - k: the position in the target of its first node. `origins[n]`
    is widened to the least and the greatest one. `scores` is as in `score_segments`.
    """
    for target in range(len(starts)):
        for first_diagonal in range(0, period, lanes.width):
            diagonals, table, column = (
                lanes.splat(lanes.lowest),
                lanes.buffer(scores) + first_diagonal,
                0,
            )
            for i in range(lengths[target]):
                offset = codes[starts[target] + i] * scores.shape[1] + column
                diagonals = lanes.add_saturating(diagonals, lanes.load_unaligned(table, offset))
                if lanes.any(diagonals >= min_score):
                    node = (first_diagonal + column + lanes.first(diagonals >= min_score)) % period
                    origins[target, 0] = min(origins[target, 0], i - node)
                    origins[target, 1] = max(origins[target, 1], i - node)
                column = column + 1 if column + 1 < period else 0
