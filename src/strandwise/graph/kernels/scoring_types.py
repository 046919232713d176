"""The scoring arguments of the graph alignment kernels."""

from typing import NamedTuple

from strandwise.simd import device_function

# A score table is flat: table[graph code * SCORE_TABLE_WIDTH + read code].
SCORE_TABLE_WIDTH = 32
PADDING_CODE = SCORE_TABLE_WIDTH - 1  # fills the rows of a vector that are outside the read


class KernelCosts(NamedTuple):
    """The alignment mode, and the positive penalties of one or two affine pieces of the gap cost.

    The number of pieces is part of the type, so a kernel is compiled for each number.
    """

    mode: int
    gap_opens: tuple[int, ...]
    gap_extends: tuple[int, ...]
    max_residue_score: int  # upper bound on the score of one read residue; at least 0


@device_function
def has_two_pieces(costs: KernelCosts) -> bool:
    return len(costs.gap_opens) == 2


@device_function
def compute_gap_cost(costs: KernelCosts, length: int) -> int:
    if not length:
        return 0
    return min(
        costs.gap_opens[0] + (length - 1) * costs.gap_extends[0],
        costs.gap_opens[-1] + (length - 1) * costs.gap_extends[-1],
    )
