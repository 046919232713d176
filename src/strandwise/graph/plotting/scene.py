"""Assembles what a plot shows: a subgraph, its layout, and the attributes of its nodes."""

from dataclasses import dataclass

import numpy as np

from strandwise.columns.ragged_array import take_rows
from strandwise.errors import InputError
from strandwise.graph.model.sequence_graph import Graph, Links, compute_link_keys
from strandwise.graph.plotting.highlight import Highlight, LongGap
from strandwise.graph.plotting.node_layout import GraphLayout, compute_layout
from strandwise.graph.plotting.region_selection import compute_step_positions

MAX_PLOT_NODES, MAX_PLOT_LINKS = 30_000, 60_000


@dataclass(frozen=True)
class GraphScene:
    """The subgraph to draw. The arrays are indexed by its nodes, or by the layout's links."""

    graph: Graph
    layout: GraphLayout
    title: str
    path_fractions: np.ndarray  # the fraction of the paths that visit the node
    positions: np.ndarray  # on the reference, or -1
    reference_name: str
    highlighted_nodes: np.ndarray  # a mask
    highlighted_links: np.ndarray  # a mask
    highlight_name: str
    gaps: list[LongGap]


def _compute_path_fractions(graph: Graph) -> np.ndarray:
    path_counts = np.zeros(len(graph))
    for path_index in range(len(graph.paths)):
        path_counts[graph.paths[path_index] >> 1] += 1
    return path_counts / len(graph.paths) if len(graph.paths) else path_counts + 1


def _locate_on_reference(graph: Graph, path_index: int) -> tuple[np.ndarray, str]:
    """Return each node's first position on that path or the rGFA reference, or -1, and its name."""
    positions, name = np.full(len(graph), -1), ""
    if tags := graph.rgfa_tags:
        positions, name = np.where(tags.ranks > 0, -1, tags.offsets), "the reference"
    if len(graph.paths):
        step_positions = compute_step_positions(graph, path_index)[:-1]
        positions[graph.paths[path_index][::-1] >> 1] = step_positions[::-1]
        name = graph.paths.names[path_index]
    return positions, name


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def build_scene(
    graph: Graph, nodes: np.ndarray, reference_index: int, title: str, highlight: Highlight
) -> GraphScene:
    """Lay out the subgraph that `nodes` induce, along the path `reference_index`.

    Raises:
        InputError: The subgraph exceeds MAX_PLOT_NODES or MAX_PLOT_LINKS.
    """
    new_handles = np.full(2 * len(graph), -1)
    new_handles[(2 * nodes[:, None] + [0, 1]).ravel()] = np.arange(2 * len(nodes))
    edges = new_handles[np.stack(graph.links.get_canonical_edges()[:2])]
    edges = edges[:, (edges >= 0).all(axis=0)]
    link_count = edges.shape[1]
    if len(nodes) > MAX_PLOT_NODES or link_count > MAX_PLOT_LINKS:
        raise InputError(
            f"{len(nodes):,} nodes and {link_count:,} links exceed the limits of one plot "
            f"({MAX_PLOT_NODES:,} and {MAX_PLOT_LINKS:,}); choose a region, as PATH:START-END or "
            "a node name"
        )
    subgraph = Graph(
        take_rows(graph.names, nodes),
        take_rows(graph.sequences, nodes),
        Links.from_edges(len(nodes), *edges),
    )
    path_fractions = _compute_path_fractions(graph)[nodes]
    positions, reference_name = _locate_on_reference(graph, reference_index)
    # The backbone follows the reference, and beyond it the nodes that most paths visit.
    tie_breakers = path_fractions * np.log1p(subgraph.lengths) / len(nodes) / 32
    steps = new_handles[highlight.handles]
    step_edges = np.stack([steps[:-1], steps[1:]])
    step_keys = compute_link_keys(*step_edges[:, (step_edges >= 0).all(axis=0)])
    link_keys = compute_link_keys(*subgraph.links.get_canonical_edges()[:2])
    gaps = []
    for gap in highlight.gaps:
        gap_nodes = new_handles[2 * gap.nodes] >> 1
        if (is_visible := gap_nodes >= 0).any():
            gaps.append(LongGap(gap.length, gap_nodes[is_visible], gap.ranges[is_visible]))
    counts = len(subgraph), link_count, subgraph.base_count
    summary = ", ".join(map(_format_count, counts, ("node", "link", "base")))
    return GraphScene(
        graph=subgraph,
        layout=compute_layout(subgraph, (positions[nodes] >= 0) + tie_breakers),
        title=f"{title}: {summary}" if title else summary,
        path_fractions=path_fractions,
        positions=positions[nodes],
        reference_name=reference_name,
        highlighted_nodes=np.isin(np.arange(len(subgraph)), steps >> 1),
        highlighted_links=np.isin(link_keys, step_keys),
        highlight_name=highlight.name,
        gaps=gaps,
    )
