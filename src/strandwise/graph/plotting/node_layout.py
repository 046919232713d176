"""Layout of a graph on a horizontal strip, with integer levels above and below a backbone.

The graph is decomposed into chains of nodes, heaviest first. Each chain is stacked over the chains
that it bypasses, shortest first, so nested bubbles do not cross. A link that passes other nodes
gets a level of its own. The x unit is the width of one character.
"""

import itertools
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from strandwise.graph.kernels.topological_order import sort_topologically
from strandwise.graph.model.sequence_graph import Graph, Links

NODE_SPACING = 2
MAX_LABELED_NODES, MAX_LABEL_LENGTH = 400, 24
_MAX_UNABBREVIATED_LENGTH, _MAX_NODE_WIDTH = 20, 40


@dataclass(frozen=True)
class GraphLayout:
    """Coordinates of the nodes, and of the links in the order of `get_canonical_edges`."""

    left: np.ndarray
    right: np.ndarray
    node_levels: np.ndarray
    is_flipped: np.ndarray  # whether the node is drawn on its reverse strand
    sources: np.ndarray  # handles, relative to the orientation in which each node is drawn
    targets: np.ndarray
    link_ends: np.ndarray  # [2, link]: x at the source and at the target
    link_levels: np.ndarray
    is_forward: np.ndarray  # whether the link joins a right end to a later left end


@dataclass
class _Chain:
    """Nodes and links that share a level over the x range `start` to `stop`."""

    start: int
    stop: int
    nodes: list[int] = field(default_factory=list)
    links: list[int] = field(default_factory=list)
    children: list["_Chain"] = field(default_factory=list)


class _LinkSpan(NamedTuple):
    link_index: int
    tail: int
    head: int
    is_forward: bool
    start: int  # the x range between its ends
    stop: int


def _orient_nodes(links: Links) -> np.ndarray:
    """Return 1 for each node that is reachable only through a reversing link, by a 0-1 BFS."""
    is_flipped = [-1] * (len(links.offsets) // 2)
    for root in range(len(is_flipped)):
        queue = deque([2 * root])
        while queue:
            handle = queue.popleft()
            if is_flipped[handle >> 1] >= 0:
                continue
            is_flipped[handle >> 1] = handle & 1
            predecessors = links.get_successors(handle ^ 1) ^ 1
            for neighbor in [*links.get_successors(handle).tolist(), *predecessors.tolist()]:
                if (neighbor ^ handle) & 1:
                    queue.append(neighbor)
                else:
                    queue.appendleft(neighbor)
    return np.array(is_flipped)


def _sort_nodes(node_count: int, tails: np.ndarray, heads: np.ndarray) -> list[int]:
    """Return an order that is topological except for the edges that close cycles."""
    links = Links.from_edges(node_count, 2 * tails, 2 * heads)
    handles, _ = sort_topologically(links.offsets, links.targets)
    return list((handles[handles & 1 == 0] >> 1).tolist())


def _label_components(links: Links) -> np.ndarray:
    """Return the lowest node index in each node's connected component."""
    nodes, component_starts = sort_topologically(links.offsets[::2].copy(), links.targets >> 1)
    starts, component_indices = np.unique(component_starts, return_inverse=True)
    return np.minimum.reduceat(nodes, starts)[component_indices][np.argsort(nodes)]


def _compute_widths(graph: Graph) -> np.ndarray:
    """Return node widths that fit the sequence, abbreviated if long, and any name label."""
    excess = np.maximum(graph.lengths - _MAX_UNABBREVIATED_LENGTH, 0)
    abbreviated = _MAX_UNABBREVIATED_LENGTH + np.sqrt(excess / 8).astype(np.int64)
    widths = np.minimum(graph.lengths, np.minimum(abbreviated, _MAX_NODE_WIDTH))
    if len(graph) > MAX_LABELED_NODES:
        return widths
    return np.maximum(widths, np.minimum(np.diff(graph.names.offsets), MAX_LABEL_LENGTH) // 2 - 1)


def _assign_x_coordinates(
    order: list[int], widths: list[int], successors: list[list[int]], components: np.ndarray
) -> np.ndarray:
    """Return each node's left edge: as early as possible, or for a source, as late as possible."""
    left, non_sources = [0] * len(order), set[int]()
    for node in order:
        for successor in successors[node]:
            left[successor] = max(left[successor], left[node] + widths[node] + NODE_SPACING)
        non_sources.update(successors[node])
    for node in set(order) - non_sources:
        if successors[node]:
            left[node] = min(left[head] for head in successors[node]) - widths[node] - NODE_SPACING
    component_widths = np.zeros(len(order), np.int64)
    np.maximum.at(component_widths, components, np.add(left, widths) + 3 * NODE_SPACING)
    return left + (np.cumsum(component_widths) - component_widths)[components]


def _decompose_into_chains(
    order: list[int], successors: list[list[int]], weights: list[float]
) -> list[list[int]]:
    """Return the heaviest path, then greedily the heaviest paths that branch from those taken."""
    totals = list(weights)
    for node in reversed(order):
        totals[node] += max((totals[successor] for successor in successors[node]), default=0)
    chains, visited = [], set[int]()
    for root in sorted(order, key=lambda node: -totals[node]):
        queue = deque([root])
        while queue:
            chain, candidates = list[int](), [queue.popleft()]
            while candidates := [node for node in candidates if node not in visited]:
                chain.append(max(candidates, key=totals.__getitem__))
                visited.add(chain[-1])
                candidates = list(successors[chain[-1]])
                queue.extend(candidates)
            if chain:
                chains.append(chain)
    return chains


def _build_chain_trees(
    chains: list[_Chain], links: list[_LinkSpan], components: np.ndarray
) -> list[_Chain]:
    """Attach each chain, and each link that needs a level, to a heavier chain. Return the roots."""
    chain_indices = {node: index for index, chain in enumerate(chains) for node in chain.nodes}
    chain_edges = {edge for chain in chains for edge in itertools.pairwise(chain.nodes)}
    parents, attached_ends = dict[int, int](), set[tuple[int, bool]]()
    for link in sorted(links, key=lambda link: link.stop - link.start):
        heavier, lighter = sorted((chain_indices[link.tail], chain_indices[link.head]))
        chain = chains[lighter]
        is_entry = link.head == chain.nodes[0]
        is_at_end = heavier != lighter and (is_entry or link.tail == chain.nodes[-1])
        is_short = link.stop - link.start == NODE_SPACING
        if link.is_forward and is_at_end and (lighter, is_entry) not in attached_ends:
            # The shortest link at each end extends the chain, so a bubble is drawn as one arch.
            attached_ends.add((lighter, is_entry))
            parents[lighter] = max(parents.get(lighter, 0), heavier)
            chain.start = min(chain.start, link.start + 1)
            chain.stop = max(chain.stop, link.stop - 1)
            chain.links.append(link.link_index)
        elif link.is_forward and (is_short or (link.tail, link.head) in chain_edges):
            chain.links.append(link.link_index)
        else:
            inset = 1 if link.is_forward else -1
            child = _Chain(link.start + inset, link.stop - inset, links=[link.link_index])
            chain.children.append(child)
    roots: dict[int, _Chain] = {}
    for index, chain in enumerate(chains):
        root = roots.setdefault(components[chain.nodes[0]], chain)
        if root is not chain:
            (chains[parents[index]] if index in parents else root).children.append(chain)
    return list(roots.values())


def _assign_levels(
    roots: list[_Chain], width: int, node_levels: np.ndarray, link_levels: np.ndarray
) -> None:
    """Stack the chains on the two skylines of the backbone, depth first, shortest first."""
    skylines = np.zeros((2, width + 2 * NODE_SPACING), np.int64)

    def sort_longest_first(chains: list[_Chain]) -> list[_Chain]:
        return sorted(chains, key=lambda chain: chain.start - chain.stop)

    children = [child for root in roots for child in root.children]
    stack = [(chain, -1) for chain in sort_longest_first(children)]
    while stack:
        chain, side = stack.pop()
        covered = skylines[:, max(chain.start, 0) : max(chain.stop, 1)]
        heights = covered.max(axis=1, initial=0)
        if side < 0:
            side = int(heights[1] < heights[0] if chain.nodes else heights[1] <= heights[0])
        covered[side] = level = heights[side] + 1
        node_levels[chain.nodes] = link_levels[chain.links] = -level if side else level
        stack += [(child, side) for child in sort_longest_first(chain.children)]


def compute_layout(graph: Graph, weights: np.ndarray) -> GraphLayout:
    """Lay out `graph`, with the path of the greatest total node `weights` as the backbone."""
    links, widths = graph.links, _compute_widths(graph)
    is_flipped, components = _orient_nodes(links), _label_components(links)
    sources, targets = (ends ^ is_flipped[ends >> 1] for ends in links.get_canonical_edges()[:2])
    is_same_strand = (sources ^ targets) & 1 == 0
    sources, targets = np.where(
        is_same_strand & (sources & 1 == 1), [targets ^ 1, sources ^ 1], [sources, targets]
    )
    tails, heads = sources >> 1, targets >> 1
    order = _sort_nodes(len(graph), tails[is_same_strand], heads[is_same_strand])
    ranks = np.argsort(order)
    is_forward = is_same_strand & (ranks[tails] < ranks[heads])
    successors: list[list[int]] = [[] for _ in order]
    for tail, head in zip(tails[is_forward].tolist(), heads[is_forward].tolist(), strict=True):
        successors[tail].append(head)

    left = _assign_x_coordinates(order, widths.tolist(), successors, components)
    right = left + widths
    source_x = np.where(sources & 1, left[tails], right[tails])
    link_ends = np.stack([source_x, np.where(targets & 1, right[heads], left[heads])])
    columns = tails, heads, is_forward, link_ends.min(axis=0), link_ends.max(axis=0)
    spans = list(map(_LinkSpan, itertools.count(), *(column.tolist() for column in columns)))
    chains = [
        _Chain(left[nodes[0]] - 1, right[nodes[-1]] + 1, nodes)
        for nodes in _decompose_into_chains(order, successors, weights.tolist())
    ]
    node_levels, link_levels = np.zeros(len(graph), np.int64), np.zeros(len(sources), np.int64)
    roots = _build_chain_trees(chains, spans, components)
    _assign_levels(roots, right.max(), node_levels, link_levels)
    return GraphLayout(
        left, right, node_levels, is_flipped, sources, targets, link_ends, link_levels, is_forward
    )
