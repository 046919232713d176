"""The heaviest non-crossing set of pairs from a sparse list (Nussinov and Jacobson, 1980).

    best(t + 1) = max(best(t), best(i) + total(p) for each pair p = (i, t))
    total(p)    = gain(p) + best over the bases strictly inside p

`best` is recomputed inside each pair, so the memory is linear.
"""

import numpy as np

from strandwise.rna.kernels import device_function, kernel


@device_function(inline=False)
def _fill_best(
    first_bases: np.ndarray,
    offsets: np.ndarray,
    totals: np.ndarray,
    best: np.ndarray,
    start: int,
    stop: int,
) -> None:
    best[start] = 0
    for position in range(start, stop):
        best[position + 1] = best[position]
        for pair in range(offsets[position], offsets[position + 1]):
            if first_bases[pair] >= start:
                best[position + 1] = max(best[position + 1], best[first_bases[pair]] + totals[pair])


@kernel
def select_nested_pairs(
    first_bases: np.ndarray,
    offsets: np.ndarray,
    totals: np.ndarray,
    best: np.ndarray,
    stack: np.ndarray,
    is_selected: np.ndarray,
) -> None:
    """Mark the optimal pairs in `is_selected`.

    Args:
        first_bases: (pair_count,) the 5' bases, in CSR form by 3' base with `offsets` (n + 1,).
        totals: (pair_count,) the positive gains. They are overwritten.
        best: (n + 1,) scratch space.
        stack: (n + 1, 2) scratch space.
    """
    length = len(offsets) - 1
    for last in range(length):
        for pair in range(offsets[last], offsets[last + 1]):
            _fill_best(first_bases, offsets, totals, best, first_bases[pair] + 1, last)
            totals[pair] += best[last]
    stack[0, 0], stack[0, 1], depth = 0, length, 1
    while depth:
        depth -= 1
        start, stop = stack[depth, 0], stack[depth, 1]
        _fill_best(first_bases, offsets, totals, best, start, stop)
        while stop > start:
            last, stop = stop - 1, stop - 1
            for pair in range(offsets[last], offsets[last + 1]):
                first = first_bases[pair]
                if first >= start and best[first] + totals[pair] == best[last + 1]:
                    stack[depth, 0], stack[depth, 1] = first + 1, last
                    is_selected[pair], depth, stop = True, depth + 1, first
                    break
