"""Converts a bidirected graph to a `LinearizedGraph`.

Each handle is cut into slices where overlapping links enter it. The slices are sorted, unbranched
runs of them are merged, and the runs are cut into nodes of at most `MAX_NODE_LENGTH` columns.
"""

from typing import NamedTuple

import numpy as np

from strandwise.alignment.scoring import Scoring
from strandwise.columns.ragged_array import compute_offsets, expand_row_indices
from strandwise.errors import InputError
from strandwise.graph.kernels.graph_arrays import (
    MAX_NODE_LENGTH,
    SegmentSlices,
    copy_slice_residues,
)
from strandwise.graph.kernels.topological_order import find_reachable_nodes, sort_topologically
from strandwise.graph.model.linearized_graph import (
    LinearizedGraph,
    build_adjacency,
    build_graph_arrays,
    build_sampled_index,
)
from strandwise.graph.model.sequence_graph import Graph

MAX_COLUMNS = 2**32 - 1


class _SliceGraph(NamedTuple):
    """Unsorted slices, those of forward handles first, and the edges between them."""

    handles: np.ndarray
    offsets: np.ndarray
    lengths: np.ndarray
    sources: np.ndarray
    targets: np.ndarray
    bypasses: dict[tuple[int, int], list[int]]  # (source handle, target slice) -> handles skipped


def _select_forward_handles(graph: Graph) -> np.ndarray:
    """Return the mask of the handles on walks that start and end on forward segments."""
    links = graph.links
    handles = np.arange(2 * len(graph))
    is_forward = handles & 1 == 0
    if not ((links.sources ^ links.targets) & 1).any():
        return is_forward
    follows_forward = find_reachable_nodes(links.offsets, links.targets, is_forward)
    precedes_forward = find_reachable_nodes(links.offsets, links.targets, ~is_forward)[handles ^ 1]
    return follows_forward & precedes_forward


def _find_bypasses(
    graph: Graph, overlaps_target: np.ndarray
) -> dict[tuple[int, int, int], list[int]]:
    """Follow the links that overlap their whole target to the next handles that add a residue.

    Returns the skipped handles for each (source, target, overlap).
    """
    links, lengths = graph.links, graph.lengths
    bypasses: dict[tuple[int, int, int], list[int]] = {}
    for source in np.unique(links.sources[overlaps_target]).tolist():
        queue: list[list[int]] = [[]]
        visited = set()
        for skipped in queue:
            last = skipped[-1] if skipped else source
            for link in range(links.offsets[last], links.offsets[last + 1]):
                target, overlap = int(links.targets[link]), int(links.overlaps[link])
                if overlap < lengths[target >> 1]:
                    bypasses.setdefault((source, target, overlap), skipped)
                elif target not in visited:
                    visited.add(target)
                    queue.append([*skipped, target])
    return {link: skipped for link, skipped in bypasses.items() if skipped}


def _compute_slice_keys(handles: np.ndarray, offsets: np.ndarray | int) -> np.ndarray:
    """Return keys that sort by orientation, segment and offset."""
    handles = handles.astype(np.int64)
    return (handles & 1) << 62 | handles >> 1 << 32 | offsets


def _slice_handles(graph: Graph, is_selected: np.ndarray) -> _SliceGraph:
    """Cut the selected handles at each offset where a link enters them."""
    links, lengths = graph.links, graph.lengths
    overlaps_target = links.overlaps >= lengths[links.targets >> 1]
    bypasses = _find_bypasses(graph, overlaps_target)
    bypass_columns = np.array(list(bypasses), np.int32).reshape(-1, 3).T
    link_columns = links.sources, links.targets, links.overlaps
    sources, targets, overlaps = (
        np.concatenate([column[~overlaps_target], extra])
        for column, extra in zip(link_columns, bypass_columns, strict=True)
    )
    keep = is_selected[sources] & is_selected[targets]
    sources, targets, overlaps = sources[keep], targets[keep], overlaps[keep]

    entry_keys = _compute_slice_keys(targets[overlaps > 0], overlaps[overlaps > 0])
    start_keys = _compute_slice_keys(np.flatnonzero(is_selected), 0)
    keys = np.sort(np.concatenate([start_keys, np.unique(entry_keys)]))
    handles = (keys >> 31 & 0x7FFFFFFE | keys >> 62).astype(np.int32)
    offsets = keys & 0xFFFFFFFF
    inner_slices = np.flatnonzero(offsets).astype(np.int32)
    ends = lengths[handles >> 1]
    ends[inner_slices - 1] = offsets[inner_slices]
    first_slices, last_slices = np.zeros((2, len(is_selected)), np.int32)
    first_slices[handles[offsets == 0]] = np.flatnonzero(offsets == 0)
    last_slices[handles[offsets == 0]] = np.flatnonzero(np.append(offsets[1:], 0) == 0)
    target_slices = first_slices[targets]
    target_slices[overlaps > 0] = np.searchsorted(keys, entry_keys)
    slice_bypasses = {
        (source, int(keys.searchsorted(_compute_slice_keys(np.array(target), overlap)))): skipped
        for (source, target, overlap), skipped in bypasses.items()
        if is_selected[source] and is_selected[target]
    }
    return _SliceGraph(
        handles,
        offsets,
        ends - offsets,
        np.concatenate([last_slices[sources], inner_slices - 1]),
        np.concatenate([target_slices, inner_slices]),
        slice_bypasses,
    )


def _sort_slices(unsorted: _SliceGraph, order: np.ndarray, ranks: np.ndarray) -> SegmentSlices:
    starts = compute_offsets(unsorted.lengths[order])
    bypasses = sorted(
        (source << 32 | int(ranks[target]), skipped)
        for (source, target), skipped in unsorted.bypasses.items()
    )
    return SegmentSlices(
        starts,
        unsorted.handles[order],
        unsorted.offsets[order],
        build_sampled_index(starts),
        np.array([key for key, _ in bypasses], np.int64),
        compute_offsets(np.array([len(skipped) for _, skipped in bypasses], np.int64)),
        np.array([handle for _, skipped in bypasses for handle in skipped], np.int32),
    )


def _merge_slices_into_nodes(
    slices: SegmentSlices,
    codes: np.ndarray,
    sources: np.ndarray,
    targets: np.ndarray,
    components: np.ndarray,
    has_incoming_link: np.ndarray,
) -> LinearizedGraph:
    """Build the nodes. `sources` and `targets` are edges, and the other arrays are per slice."""
    slice_count = len(components)
    in_degrees = np.bincount(targets, minlength=slice_count)
    out_degrees = np.bincount(sources, minlength=slice_count)
    is_merged = (out_degrees == 1)[sources] & (in_degrees == 1)[targets] & (targets == sources + 1)
    starts_run = np.ones(slice_count, bool)
    starts_run[targets[is_merged]] = False
    slice_runs = np.cumsum(starts_run, dtype=np.int32) - 1
    run_starts = np.append(slices.starts[:-1][starts_run], len(codes))
    first_nodes = compute_offsets(-(-np.diff(run_starts) // MAX_NODE_LENGTH))
    node_runs = expand_row_indices(first_nodes)
    nodes = np.arange(len(node_runs))
    indices_in_run = nodes - first_nodes[node_runs]
    inner_nodes = np.flatnonzero(indices_in_run)

    is_source = np.zeros(len(nodes), np.uint8)
    is_source[first_nodes[slice_runs[(in_degrees == 0) & ~has_incoming_link]]] = 1
    arrays = build_graph_arrays(
        codes,
        np.append(run_starts[node_runs] + indices_in_run * MAX_NODE_LENGTH, len(codes)),
        np.concatenate([first_nodes[slice_runs[sources[~is_merged]] + 1] - 1, inner_nodes - 1]),
        np.concatenate([first_nodes[slice_runs[targets[~is_merged]]], inner_nodes]),
        is_source,
    )
    is_cyclic = np.bincount(components, minlength=slice_count)[components] > 1
    is_cyclic[sources[sources == targets]] = True
    run_components = first_nodes[slice_runs[components[starts_run]]]
    node_components = np.where(is_cyclic[starts_run][node_runs], run_components[node_runs], nodes)
    return LinearizedGraph(arrays, node_components.astype(np.int32), slices)


def linearize_graph(graph: Graph, scoring: Scoring, strand_count: int) -> LinearizedGraph:
    """Return one or both strands of `graph`, encoded in the alphabet of `scoring`.

    Raises:
        InputError: The graph is too large, or has a residue that is not in the alphabet.
    """
    source = graph.source or "the graph"
    if 2 * graph.base_count > MAX_COLUMNS:
        raise InputError(
            f"{source} has {graph.base_count:,} bases, and alignment takes at most "
            f"{MAX_COLUMNS // 2:,}; align to one chromosome at a time"
        )
    residues = scoring.alphabet.encode(graph.batch)
    if not np.array_equal(residues.offsets, graph.sequences.offsets):
        raise InputError(f"{source}: a segment ends in '*'; remove the stop symbol")
    is_selected = np.ones(2 * len(graph), bool)
    if strand_count == 1:
        is_selected = _select_forward_handles(graph)
    if not scoring.alphabet.is_nucleic:
        is_selected[1::2] = False

    unsorted = _slice_handles(graph, is_selected)
    slice_count = len(unsorted.handles)
    adjacency = build_adjacency(slice_count, unsorted.sources, unsorted.targets)
    order, components = sort_topologically(*adjacency)
    del adjacency
    ranks = np.empty(slice_count, np.int32)
    ranks[order] = np.arange(slice_count, dtype=np.int32)
    slices = _sort_slices(unsorted, order, ranks)
    codes = np.empty(slices.starts[-1], np.uint8)
    copy_slice_residues(residues.data, residues.offsets, scoring.complement, slices, codes)

    has_incoming_link = np.zeros(len(is_selected), bool)
    has_incoming_link[graph.links.targets[is_selected[graph.links.sources]]] = True
    sources, targets = ranks[unsorted.sources], ranks[unsorted.targets]
    return _merge_slices_into_nodes(
        slices, codes, sources, targets, components, has_incoming_link[slices.handles]
    )
