"""The public function `draw`."""

import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from strandwise.errors import InputError
from strandwise.graph.formats.detection import GraphSource, load_graph
from strandwise.graph.model.path_coordinates import find_path_indices
from strandwise.graph.plotting.highlight import Highlight, resolve_alignment
from strandwise.graph.plotting.region_selection import expand_region, resolve_region
from strandwise.graph.plotting.rendering import render_scene
from strandwise.graph.plotting.scene import MAX_PLOT_NODES, build_scene
from strandwise.graph.results import GraphAlignment
from strandwise.io.plotting import get_image_format, save_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_logger = logging.getLogger("strandwise")


def draw(
    graph: GraphSource,
    output: str | os.PathLike[str] | None = None,
    *,
    region: str | None = None,
    context: int = 1,
    alignment: GraphAlignment | str | os.PathLike[str] | None = None,
    read: str | None = None,
    path: str | None = None,
    zoom: bool = False,
) -> "Figure":
    """Plot a graph or a region of it, optionally with an alignment or a path highlighted.

    Args:
        graph: A `Graph`, or the path of a file that `load_graph` reads.
        output: An SVG, PNG or PDF file to write.
        region: `PATH:START-END` (0-based, half-open), a path name, or comma-separated node names.
            The alleles that branch from the region and rejoin it are included.
        context: Number of links to follow beyond the region.
        alignment: The alignment to highlight: a result of `align`, steps such as ">1<2", or a GAF
            file, whose first alignment is used. Gaps of 30 bases or more are marked.
        read: Name of the read whose first alignment in the GAF file is used.
        path: Name of a path of the graph to highlight, instead of an alignment.
        zoom: If True, the highlighted nodes are the region. This is automatic for a graph of more
            than 30,000 nodes.

    Returns:
        The Matplotlib figure.

    Raises:
        InputError: The options conflict, a name is not in the graph, or the plot would have more
            than 30,000 nodes or 60,000 links.
    """
    if output is not None:
        get_image_format(Path(output))
    for is_invalid, message in (
        (alignment is not None and path is not None, "give alignment or path, not both"),
        (read is not None and alignment is None, "read requires a GAF file as alignment"),
        (zoom and alignment is None and path is None, "zoom requires an alignment or a path"),
        (zoom and region is not None, "give region or zoom, not both"),
        (context < 0, f"context must be 0 or more, not {context}"),
    ):
        if is_invalid:
            raise InputError(message)
    graph = load_graph(graph)
    highlight = Highlight("", np.zeros(0, np.int64))
    if alignment is not None:
        highlight = resolve_alignment(graph, alignment, read)
    elif path is not None:
        highlight = Highlight(path, graph.paths[find_path_indices(graph, [path])[0]])
    highlighted_nodes = highlight.handles >> 1
    nodes, reference_index, title = np.arange(len(graph)), None, Path(graph.source).name
    if region is not None:
        region_nodes, reference_index = resolve_region(graph, region)
        nodes, title = expand_region(graph, region_nodes, context), f"{title} {region}"
        if len(highlighted_nodes) and not np.isin(highlighted_nodes, nodes).any():
            _logger.warning("%s lies outside the region", highlight.name)
    elif len(highlighted_nodes) and (zoom or len(graph) > MAX_PLOT_NODES):
        nodes = expand_region(graph, highlighted_nodes, context)
        title = f"{title} around {highlight.name}"
    figure = render_scene(build_scene(graph, nodes, reference_index or 0, title.strip(), highlight))
    if output is not None:
        save_figure(figure, Path(output))
    return figure
