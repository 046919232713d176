"""Discounted counts of the walks through each node, which measure how densely a graph branches."""

import numpy as np

from strandwise.simd import kernel

MAX_CYCLE_SWEEPS = 64


@kernel
def count_discounted_walks(
    offsets: np.ndarray,
    neighbors: np.ndarray,
    discounts: np.ndarray,
    components: np.ndarray,
    step: int,
    max_count: float,
    counts: np.ndarray,
) -> None:
    """Solve W[n] = min(1 + sum of discounts[m] * W[m] over the neighbors m of n, max_count).

    `neighbors` are predecessors for `step` 1 and successors for `step` -1. Each strongly connected
    component is iterated to convergence. `discounts`, `components` and `counts` (W, initially 1)
    are (nodes,).
    """
    node_count = len(counts)
    first = 0 if step > 0 else node_count - 1
    while 0 <= first < node_count:
        stop = first
        while 0 <= stop < node_count and components[stop] == components[first]:
            stop += step
        for _ in range(MAX_CYCLE_SWEEPS if stop != first + step else 1):
            has_grown = False
            for node in range(first, stop, step):
                total = 1.0
                for edge in range(offsets[node], offsets[node + 1]):
                    total += discounts[neighbors[edge]] * counts[neighbors[edge]]
                total = min(total, max_count)
                has_grown |= total > 1.01 * counts[node]
                counts[node] = total
            if not has_grown:
                break
        first = stop
