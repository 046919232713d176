"""Selects, from the best score of each node, the nodes in which a read's best alignments end."""

from strandwise.graph.kernels.graph_arrays import GraphArrays
from strandwise.simd import Buffer, Lanes, Vector, device_function

BEST_NODE_COUNT = 8


@device_function
def _has_better_neighbor(
    neighbors: Buffer, offsets: Buffer, node: int, scores: Buffer, stride: int
) -> bool:
    """Of two neighbors with equal scores, the lower node is the better one."""
    score = scores[node * stride]
    for edge in range(offsets[node], offsets[node + 1]):
        neighbor_score = scores[neighbors[edge] * stride]
        if neighbor_score > score or (neighbor_score == score and neighbors[edge] < node):
            return True
    return False


@device_function
def _insert_node(lanes: Lanes, best_nodes: Buffer, node: int, score: int) -> None:
    """Insert into (node, score) pairs that are sorted by descending score, after equal scores."""
    rank = BEST_NODE_COUNT
    while rank > 0 and (best_nodes[2 * rank - 2] < 0 or best_nodes[2 * rank - 1] < score):
        rank -= 1
        if rank + 1 < BEST_NODE_COUNT:
            best_nodes[2 * rank + 2] = best_nodes[2 * rank]
            best_nodes[2 * rank + 3] = best_nodes[2 * rank + 1]
    if rank < BEST_NODE_COUNT:
        best_nodes[2 * rank], best_nodes[2 * rank + 1] = node, score
    lanes.sync()


@device_function
def select_best_nodes(
    lanes: Lanes,
    graph: GraphArrays,
    node_count: int,
    node_scores: Buffer,
    read_count: int,
    threshold: Vector,
    zero: int,
    best_nodes: Buffer,
) -> None:
    """List the local maxima of `node_scores` (nodes, reads) that reach `threshold`.

    `best_nodes` is (reads, BEST_NODE_COUNT, 2): a node or -1, and its score minus `zero`.
    """
    for index in range(2 * BEST_NODE_COUNT * read_count):
        best_nodes[index] = -1
    lanes.sync()
    for start in range(0, node_count * read_count, lanes.width):
        is_candidate = lanes.load(node_scores, start) >= threshold
        while lanes.any(is_candidate):
            lane = lanes.first(is_candidate)
            is_candidate &= lanes.iota() != lane
            node, read = (start + lane) // read_count, (start + lane) % read_count
            scores = node_scores + read
            if not (
                _has_better_neighbor(
                    graph.predecessors, graph.predecessor_offsets, node, scores, read_count
                )
                or _has_better_neighbor(
                    graph.successors, graph.successor_offsets, node, scores, read_count
                )
            ):
                output = best_nodes + 2 * BEST_NODE_COUNT * read
                _insert_node(lanes, output, node, node_scores[start + lane] - zero)
