"""The sequence logo of a profile HMM, with its deletion and insertion probabilities."""

import functools

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.textpath import TextPath

from strandwise.errors import InputError
from strandwise.hmm.kernels.data_layout import MI
from strandwise.hmm.model.background import get_canonical_residues
from strandwise.hmm.model.profile_hmm import Model
from strandwise.io.plotting import OkabeIto, format_caption

MAX_NODE_COUNT = 3000
_NODES_PER_ROW = 60
_MIN_VISIBLE_BITS = 0.02
_GAP_BAND_FRACTION = 0.08  # of the axis height, for each of the two bands under the logo

_AMINO_ACID_COLOURS = {
    "AVILMC": "#333333",
    "FWY": OkabeIto.SKY_BLUE,
    "STNQ": OkabeIto.GREEN,
    "KRH": OkabeIto.BLUE,
    "DE": OkabeIto.VERMILION,
    "G": OkabeIto.ORANGE,
    "P": OkabeIto.PURPLE,
}
_NUCLEOTIDE_COLOURS = {
    "A": OkabeIto.GREEN,
    "C": OkabeIto.BLUE,
    "G": OkabeIto.ORANGE,
    "TU": OkabeIto.VERMILION,
}


@functools.cache
def _build_glyph(residue: str) -> tuple[np.ndarray, np.ndarray]:
    """Return a glyph's vertices, scaled to the unit square, and its path codes."""
    # This font's I has serifs, so it remains legible when it is scaled.
    path = TextPath((0, 0), residue, 1, FontProperties(family="DejaVu Sans Mono", weight="bold"))
    extents = path.get_extents()
    return (np.asarray(path.vertices) - extents.min) / extents.size, np.asarray(path.codes)


def _draw_stacks(axes: Axes, model: Model, nodes: range, heights: np.ndarray) -> None:
    residues = get_canonical_residues(model.alphabet)
    groups = _NUCLEOTIDE_COLOURS if model.alphabet.is_nucleic else _AMINO_ACID_COLOURS
    residue_colours = {residue: colour for group, colour in groups.items() for residue in group}
    glyphs, colours = [], []
    for node in nodes:
        order = np.argsort(heights[node], kind="stable")
        for index, top in zip(order, heights[node, order].cumsum(), strict=True):
            if (height := heights[node, index]) >= _MIN_VISIBLE_BITS:
                vertices, codes = _build_glyph(residues[index])
                glyphs.append(Path(vertices * (0.9, height) + (node + 0.55, top - height), codes))
                colours.append(residue_colours[residues[index]])
    axes.add_collection(PathCollection(glyphs, facecolors=colours, linewidths=0))


def _draw_gap_bands_and_axes(axes: Axes, model: Model, nodes: range, max_bits: float) -> None:
    band_height, edges = _GAP_BAND_FRACTION * max_bits, np.arange(nodes.start, nodes.stop + 1) + 0.5
    occupancy = model.occupancy[nodes]
    bands = [(1 - occupancy, "Blues"), (occupancy * model.transitions[1:][nodes, MI], "Oranges")]
    for index, (probabilities, colour_map) in enumerate(bands):
        limits = [-(index + 1.3) * band_height, -(index + 0.3) * band_height]
        axes.pcolormesh(edges, limits, probabilities[None], cmap=colour_map, vmin=0, vmax=0.5)
    ticks = range(int(max_bits) + 1)
    axes.set_yticks(
        [-1.8 * band_height, -0.8 * band_height, *ticks], ["insert", "delete", *map(str, ticks)]
    )
    width = min(len(model), _NODES_PER_ROW)
    axes.set(xlim=(edges[0], edges[0] + width), ylim=(-2.3 * band_height, max_bits), ylabel="bits")
    axes.set_xticks([node + 1 for node in nodes if node % 5 == 4 or node == 0])
    axes.tick_params(labelsize=7)
    axes.spines[["top", "right"]].set_visible(False)


def plot_logo(model: Model) -> Figure:
    """Return a logo in which each stack's height is its node's relative entropy."""
    if len(model) > MAX_NODE_COUNT:
        raise InputError(
            f"{model.name} has {len(model):,} nodes; a logo is limited to {MAX_NODE_COUNT:,}"
        )
    heights = model.emissions * model.information[:, None]
    row_starts = range(0, len(model), _NODES_PER_ROW)
    figure = Figure((max(3, 0.2 * min(len(model), _NODES_PER_ROW)), 2.2 * len(row_starts)))
    rows = figure.subplots(len(row_starts), squeeze=False)[:, 0]
    for axes, start in zip(rows, row_starts, strict=True):
        nodes = range(start, min(start + _NODES_PER_ROW, len(model)))
        _draw_stacks(axes, model, nodes, heights)
        _draw_gap_bands_and_axes(axes, model, nodes, max(2.0, 1.02 * heights.sum(1).max()))
    rows[0].set_title(
        format_caption(f"{model.name} {model.description}"), loc="left", parse_math=False
    )
    rows[-1].set_xlabel("node")
    return figure
