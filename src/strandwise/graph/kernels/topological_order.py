"""Traversals of a graph in CSR form: `targets[offsets[n]:offsets[n + 1]]` follow node n."""

import numpy as np

from strandwise.simd import kernel

_ASSIGNED = np.iinfo(np.int32).max  # the lowlink of a node whose component is complete


@kernel
def _find_strong_components(
    offsets: np.ndarray,
    targets: np.ndarray,
    roots: np.ndarray,
    scratch: np.ndarray,
    order: np.ndarray,
    component_starts: np.ndarray,
) -> None:
    """Iterative Tarjan. Fills `order` from the back, each component in reverse postorder.

    `scratch` is (5, nodes) and zeroed. The outputs are (nodes,).
    """
    preorder, lowlink, call_stack = scratch[0], scratch[1], scratch[2]
    next_edge, finished = scratch[3], scratch[4]
    output_start = len(order)
    visited_count = finished_count = 0
    for root in roots:
        if preorder[root]:
            continue
        visited_count += 1
        preorder[root] = lowlink[root] = visited_count
        depth, call_stack[0], next_edge[0] = 0, root, 0
        while depth >= 0:
            node = call_stack[depth]
            edge = offsets[node] + next_edge[depth]
            if edge < offsets[node + 1]:
                target = targets[edge]
                if preorder[target]:
                    lowlink[node] = min(lowlink[node], lowlink[target])
                    next_edge[depth] += 1
                else:
                    visited_count += 1
                    preorder[target] = lowlink[target] = visited_count
                    depth += 1
                    call_stack[depth], next_edge[depth] = target, 0
                continue
            depth -= 1
            finished[finished_count] = node
            finished_count += 1
            if lowlink[node] == preorder[node]:
                size = 0
                while (
                    size < finished_count
                    and preorder[finished[finished_count - 1 - size]] >= preorder[node]
                ):
                    size += 1
                output_start -= size
                for index in range(output_start, output_start + size):
                    finished_count -= 1
                    order[index], component_starts[index] = finished[finished_count], output_start
                    lowlink[finished[finished_count]] = _ASSIGNED


def sort_topologically(offsets: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort the strongly connected components of a graph topologically.

    An edge points backwards only inside a component, where it closes a cycle. Unbranched runs stay
    contiguous, and of two unconnected parts, the one with the lower source index comes first.

    Returns:
        The nodes in order and, for each index into it, the index where its component starts.
    """
    node_count = len(offsets) - 1
    has_predecessor = np.bincount(targets, minlength=node_count) > 0
    roots = np.concatenate(
        [np.flatnonzero(~has_predecessor)[::-1], np.flatnonzero(has_predecessor)[::-1]]
    )
    order, component_starts = np.empty(node_count, np.int32), np.empty(node_count, np.int32)
    scratch = np.zeros((5, node_count), np.int32)
    _find_strong_components(offsets, targets, roots, scratch, order, component_starts)
    return order, component_starts


@kernel
def _mark_reachable(
    offsets: np.ndarray,
    targets: np.ndarray,
    is_reached: np.ndarray,
    stack: np.ndarray,
    stack_size: int,
) -> None:
    """Depth-first search from `stack[:stack_size]`. `is_reached` and `stack` are (nodes,)."""
    while stack_size:
        stack_size -= 1
        node = stack[stack_size]
        for edge in range(offsets[node], offsets[node + 1]):
            if not is_reached[targets[edge]]:
                is_reached[targets[edge]] = True
                stack[stack_size] = targets[edge]
                stack_size += 1


def find_reachable_nodes(
    offsets: np.ndarray, targets: np.ndarray, is_start: np.ndarray
) -> np.ndarray:
    """Return the mask of the nodes in the mask `is_start` and of those reachable from them."""
    is_reached = is_start.copy()
    stack = np.argsort(~is_start, kind="stable")
    _mark_reachable(offsets, targets, is_reached, stack, int(is_start.sum()))
    return is_reached
