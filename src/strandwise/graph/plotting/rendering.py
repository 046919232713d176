"""Renders a graph layout as a Matplotlib figure, wrapping the strip into rows."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path

from strandwise.graph.plotting.node_layout import (
    MAX_LABEL_LENGTH,
    MAX_LABELED_NODES,
    NODE_SPACING,
    GraphLayout,
)
from strandwise.graph.plotting.scene import GraphScene
from strandwise.io.plotting import OkabeIto, format_caption, replace_unprintable

_TEXT_COLOR, _LINK_COLOR, _BACK_LINK_COLOR = "#22272e", "#7d8793", "#8e44ad"
_HIGHLIGHT_COLOR = "#e8590c"
_INSERTION_COLOR, _DELETION_COLOR = OkabeIto.GREEN, OkabeIto.PURPLE
_INSERTION_MARKER: dict[str, Any] = {"marker": "v", "markersize": 8, "linestyle": "none"}
_GAP_LABEL_INCHES = 0.065  # per character
# Node colors for a path fraction of 0, for one of 1, and for a highlight. Labels need light ones.
_DARK_PALETTE = to_rgba_array(["#c5d5e6", "#2b5c8a", _HIGHLIGHT_COLOR])
_LIGHT_PALETTE = to_rgba_array(["#f2f6fa", "#b3cbe3", "#ffc9a3"])
_CHARACTER_INCHES, _PAGE_INCHES, _MARGIN_INCHES, _MAX_HEIGHT_INCHES = 0.096, 14.0, 0.9, 60.0
_HEADING_INCHES, _ROW_SPACING_INCHES = 0.5, 0.14
_MAX_LABELED_WIDTH = 1500  # of a strip whose sequences and names are shown
_MAX_ROW_COUNT = 70
_LINK_PATH_CODES = [Path.MOVETO, *[Path.CURVE4] * 3, Path.LINETO, *[Path.CURVE4] * 3]


class _StripRow(NamedTuple):
    """The part of the strip between the x coordinates `start` and `stop`."""

    start: float
    stop: float
    nodes: np.ndarray
    link_mask: np.ndarray
    levels: np.ndarray  # those in use, which are drawn without empty levels between them


def _compute_link_curves(layout: GraphLayout) -> np.ndarray:
    """Return [link, 8, xy]: a cubic Bezier curve to the link's level, a line, and a curve back."""
    (source_x, target_x), level = layout.link_ends, layout.link_levels
    source_y = layout.node_levels[layout.sources >> 1]
    target_y = layout.node_levels[layout.targets >> 1]
    # The x direction in which the link leaves each of its nodes.
    source_sign, target_sign = 1 - 2 * (layout.sources & 1), 2 * (layout.targets & 1) - 1
    bend = np.minimum(NODE_SPACING, np.abs(target_x - source_x) / 2)
    source_bend = np.where(level == source_y, 0, np.where(level == target_y, NODE_SPACING, bend))
    target_bend = np.where(level == target_y, 0, np.where(level == source_y, NODE_SPACING, bend))
    # An end that faces away from the other end makes a U-turn.
    direction = np.sign(target_x - source_x)
    source_bend = source_bend * (source_sign == direction)
    target_bend = target_bend * (target_sign == -direction)
    source_tangent, target_tangent = (
        np.where(width > 0, width / 2, NODE_SPACING * 0.8 * ~layout.is_forward)
        for width in (source_bend, target_bend)
    )
    is_hairpin = layout.sources == layout.targets ^ 1
    line_start, line_stop = (
        np.where(is_hairpin, source_x + source_sign * NODE_SPACING / 4, x)
        for x in (source_x + source_sign * source_bend, target_x + target_sign * target_bend)
    )
    source_tangent[is_hairpin], target_tangent[is_hairpin] = NODE_SPACING / 2, 0
    source_controls = [source_x + source_sign * source_tangent] * 2
    target_controls = [target_x + target_sign * target_tangent] * 2
    xs = [source_x, *source_controls, line_start, line_stop, *target_controls, target_x]
    ys = [source_y, source_y, level, level, level, level, target_y, target_y]
    return np.stack([np.stack(xs, 1), np.stack(ys, 1)], 2)


def _compute_node_colors(scene: GraphScene, has_labels: bool) -> np.ndarray:
    rare_color, common_color, highlight_color = _LIGHT_PALETTE if has_labels else _DARK_PALETTE
    colors = rare_color + np.outer(scene.path_fractions, common_color - rare_color)
    colors[scene.highlighted_nodes] = highlight_color
    return colors


def _draw_links(
    axes: Axes,
    curves: np.ndarray,
    is_forward: np.ndarray,
    is_highlighted: np.ndarray,
    line_width: float,
) -> None:
    for mask, color, width in (
        (~is_highlighted & is_forward, _LINK_COLOR, line_width),
        (~is_highlighted & ~is_forward, _BACK_LINK_COLOR, line_width * 1.4),
        (is_highlighted, _HIGHLIGHT_COLOR, line_width * 2.2),
    ):
        if mask.any():
            path = Path(curves[mask].reshape(-1, 2), _LINK_PATH_CODES * int(mask.sum()))
            axes.add_artist(PathPatch(path, fill=False, color=color, linewidth=width))


def _draw_node_label(axes: Axes, scene: GraphScene, node: int, y: int) -> None:
    """Write the visible part of the node's sequence, with the node's name above it."""
    layout, (row_start, row_stop) = scene.layout, axes.get_xlim()
    left, width = layout.left[node], layout.right[node] - layout.left[node]
    sequence = scene.graph.spell_path([2 * node + layout.is_flipped[node]])
    if len(sequence) > width:
        ellipsis = f"\u2026{len(sequence):,}\u2026"
        end_length = max(width - len(ellipsis), 2) // 2
        sequence = sequence[:end_length] + ellipsis + sequence[-end_length:]
    start, stop = max(math.ceil(row_start - left), 0), min(math.floor(row_stop - left), width)
    style: dict[str, Any] = {"ha": "center", "va": "center", "parse_math": False}
    x, text = left + (start + stop) / 2, replace_unprintable(sequence.center(width)[start:stop])
    axes.text(x, y - 0.02, text, family="monospace", size=11, color=_TEXT_COLOR, **style)
    name = replace_unprintable(scene.graph.names[node])
    if len(name) > MAX_LABEL_LENGTH:
        name = name[: MAX_LABEL_LENGTH - 1] + "\u2026"
    name = "<" * layout.is_flipped[node] + name
    axes.text(x, y + 0.41, name, size=5.5, color=_TEXT_COLOR, **style)


def _draw_gaps(axes: Axes, scene: GraphScene, row: _StripRow, half_height: float) -> None:
    """Shade the deleted parts of nodes, mark insertions, and write each gap's length on top."""
    layout, top, labels = scene.layout, len(row.levels) - 0.4, list[tuple[float, str]]()
    for gap in scene.gaps:
        left, right = layout.left[gap.nodes, None], layout.right[gap.nodes, None]
        fractions = np.where(layout.is_flipped[gap.nodes, None], 1 - gap.ranges, gap.ranges)
        xs = left + fractions * (right - left)
        is_in_row = (xs.max(axis=1) >= row.start) & (xs.min(axis=1) < row.stop)
        if not is_in_row.any():
            continue
        xs = xs[is_in_row]
        ys = np.searchsorted(row.levels, layout.node_levels[gap.nodes[is_in_row]])
        x, y = max(xs.min(), row.start), ys[xs.min(axis=1).argmin()]
        color = _INSERTION_COLOR if gap.length > 0 else _DELETION_COLOR
        if gap.length > 0:
            axes.plot([x], [y + half_height], color=color, zorder=4, **_INSERTION_MARKER)
        else:
            box_ys = ys[:, None] + 1.3 * half_height * np.array([-1, -1, 1, 1])
            boxes = PolyCollection(list(np.stack([xs[:, [0, 1, 1, 0]], box_ys], 2)), zorder=2.5)
            boxes.set(color=color, linewidth=0.5)
            axes.add_collection(boxes, autolim=False)
        axes.plot([x, x], [y, top], color=color, linewidth=0.6)
        labels.append((x, f"{gap.length:+,}"))
    groups: list[tuple[float, str]] = []
    character_width = (row.stop - row.start) * _GAP_LABEL_INCHES / axes.bbox.width * axes.figure.dpi
    for x, text in sorted(labels):
        if groups and x < groups[-1][0] + (len(groups[-1][1]) + 4) * character_width:
            groups[-1] = groups[-1][0], f"{groups[-1][1]}, {text}"
        else:
            groups.append((x, text))
    for x, text in groups:
        axes.text(x, top, f"{text} bp", va="bottom", size=7, weight="bold", color=_TEXT_COLOR)


def _format_row_label(scene: GraphScene, nodes: np.ndarray) -> str:
    """Return the name of the row's first node, and the row's first reference position."""
    nodes = nodes[np.argsort(scene.layout.left[nodes], kind="stable")]
    label = "".join(
        f"node {replace_unprintable(scene.graph.names[node])[:14]}" for node in nodes[:1]
    )
    positions = scene.positions[nodes]
    return label + "".join(f"\n{position:,}" for position in positions[positions >= 0][:1])


def _build_legend_entries(scene: GraphScene, has_labels: bool) -> list[Patch | Line2D]:
    entries: list[Patch | Line2D] = []
    if scene.highlighted_nodes.any():
        label = format_caption(scene.highlight_name)
        entries.append(Line2D([], [], color=_HIGHLIGHT_COLOR, linewidth=3, label=label))
    if any(gap.length > 0 for gap in scene.gaps):
        entries.append(
            Line2D([], [], color=_INSERTION_COLOR, label="insertion", **_INSERTION_MARKER)
        )
    if any(gap.length < 0 for gap in scene.gaps):
        entries.append(Patch(color=_DELETION_COLOR, label="deletion"))
    if scene.path_fractions.min() < scene.path_fractions.max():
        rare_color, common_color, _ = _LIGHT_PALETTE if has_labels else _DARK_PALETTE
        entries.append(Patch(color=common_color, label="on all paths"))
        entries.append(Patch(color=rare_color, label="on few"))
    if not scene.layout.is_forward.all():
        entries.append(Line2D([], [], color=_BACK_LINK_COLOR, label="reversing or back link"))
    if scene.reference_name and not has_labels:
        entries.append(
            Patch(visible=False, label=f"positions on {format_caption(scene.reference_name)}")
        )
    return entries


def _split_into_rows(
    layout: GraphLayout, curves: np.ndarray, strip_width: int, row_width: float
) -> Iterator[_StripRow]:
    row_count = math.ceil(strip_width / row_width)
    boundaries = np.linspace(0, strip_width, row_count + 1).round() - NODE_SPACING
    link_left, link_right = curves[:, :, 0].min(axis=1), curves[:, :, 0].max(axis=1)
    for start, stop in itertools.pairwise(boundaries):
        nodes = np.flatnonzero((layout.right > start) & (layout.left < stop))
        link_mask = (link_right > start) & (link_left < stop)
        levels = np.unique(np.r_[0, layout.node_levels[nodes], layout.link_levels[link_mask]])
        yield _StripRow(start, stop, nodes, link_mask, levels)


def _draw_row(
    axes: Axes, scene: GraphScene, curves: np.ndarray, row: _StripRow, has_labels: bool
) -> None:
    layout, nodes, link_mask = scene.layout, row.nodes, row.link_mask
    half_height, line_width = (0.27, 0.9) if has_labels else (0.33, 0.45)
    axes.set(xlim=(row.start, row.stop), ylim=(-0.7, len(row.levels) - 0.3))
    axes.set_axis_off()
    curves = curves[link_mask]
    curves[:, :, 1] = np.searchsorted(row.levels, curves[:, :, 1])
    is_forward, is_highlighted = layout.is_forward[link_mask], scene.highlighted_links[link_mask]
    _draw_links(axes, curves, is_forward, is_highlighted, line_width)
    node_ys = np.searchsorted(row.levels, layout.node_levels[nodes])
    xs = np.stack([layout.left[nodes], layout.right[nodes]], 1)[:, [0, 1, 1, 0]]
    ys = node_ys[:, None] + half_height * np.array([-1, -1, 1, 1])
    colors = _compute_node_colors(scene, has_labels)[nodes]
    edge_colors = np.where(scene.highlighted_nodes[nodes], _HIGHLIGHT_COLOR, _LINK_COLOR).tolist()
    boxes = PolyCollection(list(np.stack([xs, ys], 2)), facecolors=colors, zorder=2)
    boxes.set(edgecolor=edge_colors if has_labels else "face", linewidth=line_width)
    axes.add_collection(boxes, autolim=False)
    if has_labels:
        for node, y in zip(nodes.tolist(), node_ys.tolist(), strict=True):
            _draw_node_label(axes, scene, node, y)
    else:
        anchor = row.start - (row.stop - row.start) / 300, float(np.searchsorted(row.levels, 0))
        label = _format_row_label(scene, nodes)
        axes.text(*anchor, label, ha="right", va="center", size=7, parse_math=False)
    _draw_gaps(axes, scene, row, half_height)


def _draw_heading(figure: Figure, scene: GraphScene, has_labels: bool) -> None:
    title = format_caption(scene.title, 160)
    figure.text(0, 1, title, va="top", size=11, color=_TEXT_COLOR, parse_math=False)
    if entries := _build_legend_entries(scene, has_labels):
        # The labels are set afterwards, since Matplotlib would parse `$` in a user's name as math.
        legend = figure.legend(
            entries,
            [""] * len(entries),
            ncols=7,
            frameon=False,
            fontsize=8,
            loc="upper left",
            bbox_to_anchor=(0, 1 - 0.25 / figure.get_figheight()),
        )
        for text, entry in zip(legend.get_texts(), entries, strict=True):
            text.set(text=entry.get_label(), parse_math=False)


def render_scene(scene: GraphScene) -> Figure:
    """Draw `scene`: a small graph with sequences and names, a large one with row labels."""
    curves = _compute_link_curves(scene.layout)
    strip_width = int(scene.layout.right.max()) + 2 * NODE_SPACING
    has_labels = strip_width <= _MAX_LABELED_WIDTH and len(scene.graph) <= MAX_LABELED_NODES
    if has_labels:
        row_width = _PAGE_INCHES / _CHARACTER_INCHES
    else:
        row_width = max(4 * strip_width**0.5, strip_width / _MAX_ROW_COUNT)
    rows = list(_split_into_rows(scene.layout, curves, strip_width, row_width))
    width = (rows[0].stop - rows[0].start) * _CHARACTER_INCHES if has_labels else _PAGE_INCHES
    margin = 0 if has_labels else _MARGIN_INCHES
    heights = np.array([len(row.levels) + 0.4 for row in rows])
    heights *= min(0.36 if has_labels else 0.075, _MAX_HEIGHT_INCHES / heights.sum())
    bottoms = _HEADING_INCHES + np.cumsum(heights + _ROW_SPACING_INCHES)  # from the top edge
    figure = Figure(figsize=(margin + width, bottoms[-1]))
    for row, height, bottom in zip(rows, heights, bottoms, strict=True):
        rectangle = np.array([margin, bottoms[-1] - bottom, width, height])
        axes = figure.add_axes(tuple(rectangle / np.tile(figure.get_size_inches(), 2)))
        _draw_row(axes, scene, curves, row, has_labels)
    _draw_heading(figure, scene, has_labels)
    return figure
