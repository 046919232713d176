"""Resolves the region of a plot to nodes of the graph."""

import re

import numpy as np

from strandwise.columns.ragged_array import compute_offsets, expand_ranges
from strandwise.errors import InputError
from strandwise.graph.model.sequence_graph import Graph, Links

_MAX_ALLELE_LINKS = 200
_RANGE_PATTERN = re.compile(r"(.+):([\d,]{1,20})-([\d,]{1,20})")


def _describe_paths(graph: Graph) -> str:
    names = [*graph.paths.names, *(graph.rgfa_tags.names if graph.rgfa_tags else ())]
    examples = ", ".join(names[:3]) + (", ..." if len(names) > 3 else "")
    return f"its paths are {examples}" if names else "it has no paths"


def compute_walk_offsets(graph: Graph, handles: np.ndarray) -> np.ndarray:
    """Return the offset at which each step's new sequence starts in a walk, then its length."""
    lengths = graph.lengths[handles >> 1]
    if graph.links.overlaps.any():
        overlaps = map(graph.links.get_overlap, handles[:-1].tolist(), handles[1:].tolist())
        lengths[1:] -= np.minimum([overlap or 0 for overlap in overlaps], lengths[1:]).astype(int)
    return compute_offsets(lengths)


def compute_step_positions(graph: Graph, path_index: int) -> np.ndarray:
    """Return the contig position at which each step starts, and at which the last step ends."""
    walk = graph.paths.walks.get(path_index)
    return compute_walk_offsets(graph, graph.paths[path_index]) + ((walk and walk.start) or 0)


def _find_nodes_in_range(
    graph: Graph, name: str, start: int, end: int
) -> tuple[np.ndarray, int | None] | None:
    """Return the nodes in a range of a path, a contig's walks or an rGFA sequence, and the path.

    Returns None if nothing has that `name`.
    """
    node_arrays, reference_index = [], None
    for path_index, path_name in enumerate(graph.paths.names):
        walk = graph.paths.walks.get(path_index)
        if name in (path_name, walk and walk._replace(start=None).name):
            positions = compute_step_positions(graph, path_index)
            is_inside = (positions[1:] > start) & (positions[:-1] < end)
            node_arrays.append(graph.paths[path_index][is_inside] >> 1)
            reference_index = path_index if is_inside.any() else reference_index
    if not node_arrays and (tags := graph.rgfa_tags) and name in tags.names:
        is_inside = (tags.offsets + graph.lengths > start) & (tags.offsets < end)
        node_arrays.append(
            np.flatnonzero(is_inside & (tags.name_indices == tags.names.index(name)))
        )
    return (np.concatenate(node_arrays), reference_index) if node_arrays else None


def resolve_region(graph: Graph, region: str) -> tuple[np.ndarray, int | None]:
    """Return the nodes of `PATH`, `PATH:START-END` or `NODE,NODE,...`, and any path's index."""
    selection = _find_nodes_in_range(graph, region, 0, 2**62)
    if not selection and (match := _RANGE_PATTERN.fullmatch(region)):
        start, end = (int("0" + number.replace(",", "")[:18]) for number in match.groups()[1:])
        selection = _find_nodes_in_range(graph, match[1], start, end)
    if selection:
        if not len(selection[0]):
            raise InputError(f"the region {region} is empty, or lies beyond the end of its path")
        return selection
    node_indices = graph.index_node_names()
    names = [region] if region in node_indices else region.replace(" ", "").split(",")
    if not set(names) <= node_indices.keys():
        raise InputError(
            f"the region {region} must be PATH:START-END, or comma-separated nodes of the graph; "
            f"{_describe_paths(graph)}"
        )
    return np.array([node_indices[name] for name in names]), None


def _find_nearby_handles(links: Links, nodes: np.ndarray, max_distance: int) -> np.ndarray:
    """Return a mask of the handles at most `max_distance` links from `nodes`, by BFS."""
    is_reached, frontier = np.zeros(len(links.offsets) - 1, bool), np.r_[2 * nodes, 2 * nodes + 1]
    is_reached[frontier] = True
    while max_distance and len(frontier):
        starts, stops = links.offsets[frontier], links.offsets[frontier + 1]
        successors = np.unique(links.targets[expand_ranges(starts, stops - starts)])
        frontier, max_distance = successors[~is_reached[successors]], max_distance - 1
        is_reached[frontier] = True
    return is_reached


def expand_region(graph: Graph, nodes: np.ndarray, context: int) -> np.ndarray:
    """Return `nodes`, the alleles that branch from them and rejoin, and `context` further links."""
    is_reached = _find_nearby_handles(graph.links, nodes, _MAX_ALLELE_LINKS)
    inner_nodes = np.flatnonzero(is_reached[::2] & is_reached[1::2])
    is_reached = _find_nearby_handles(graph.links, inner_nodes, context)
    return np.flatnonzero(is_reached[::2] | is_reached[1::2])
