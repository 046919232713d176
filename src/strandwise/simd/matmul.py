"""A single-threaded matrix product. NumPy's `@` would start BLAS threads, which busy-wait."""

import numpy as np

from strandwise.simd.compiler.decorators import kernel
from strandwise.simd.lanes import Lanes

_ACCUMULATOR_COUNT = 4  # vectors of partial sums, to hide the latency of fma


@kernel(disable_loop_optimization=True)
def _multiply_matrices(
    lanes: Lanes, left: np.ndarray, right: np.ndarray, result: np.ndarray
) -> None:
    """Compute `result = left @ right`. Rows of `right` are whole blocks of accumulators."""
    accumulators, column_count = lanes.registers(_ACCUMULATOR_COUNT), right.shape[1]
    for row in range(len(left)):
        for first_column in range(0, column_count, _ACCUMULATOR_COUNT * lanes.width):
            for index in range(_ACCUMULATOR_COUNT):
                accumulators[index] = lanes.splat(0)
            for inner in range(len(right)):
                for index in range(_ACCUMULATOR_COUNT):
                    column = first_column + index * lanes.width
                    factors = lanes.load(right, inner * column_count + column)
                    accumulators[index] = lanes.fma(factors, left[row, inner], accumulators[index])
            for index in range(_ACCUMULATOR_COUNT):
                column = first_column + index * lanes.width
                lanes.store(result, row * column_count + column, accumulators[index])


def matmul(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return `left @ right` in float64."""
    lanes, column_count = Lanes(np.float64), right.shape[1]
    padded_count = _ACCUMULATOR_COUNT * lanes.round_up(-(-column_count // _ACCUMULATOR_COUNT))
    padded_right = np.zeros((len(right), padded_count))
    padded_right[:, :column_count] = right
    result = np.empty((len(left), padded_right.shape[1]))
    _multiply_matrices(lanes, np.ascontiguousarray(left, np.float64), padded_right, result)
    return result[:, :column_count]
