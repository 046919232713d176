"""Circle diagrams: the sequence clockwise on the unit circle, and the pairs as curved chords."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from strandwise.rna.plotting.legend import LABEL_COLOR, Legend
from strandwise.rna.plotting.panel import (
    MAX_BAR_REACTIVITY,
    MAX_LETTER_COUNT,
    Panel,
    compute_bezier_curve,
    draw_backbone,
    draw_label,
    draw_pair_lines,
    get_bar_heights,
    get_line_width,
    list_lines_with_reference,
)

_BAR_INNER_RADIUS, _BAR_OUTER_RADIUS = 1.11, 1.27


def get_panel_size(panels: list[Panel]) -> tuple[float, float]:
    """Return the width and height of one panel, in inches."""
    side = float(np.clip(max(len(panel.sequence) for panel in panels) * 0.045, 4, 7.5))
    return side, side


def _draw_reactivity_bars(
    axes: Axes, reactivities: np.ndarray, points: np.ndarray, legend: Legend
) -> None:
    track_height = _BAR_OUTER_RADIUS - _BAR_INNER_RADIUS
    radii = _BAR_INNER_RADIUS + track_height * get_bar_heights(reactivities)
    bars = list(np.stack([points * _BAR_INNER_RADIUS, points * radii[:, None]], axis=1))
    colors, width = legend.get_reactivity_colors(reactivities), min(3, 400 / max(len(bars), 1))
    axes.add_collection(LineCollection(bars, colors=colors, linewidths=width, capstyle="butt"))
    angles = np.linspace(0, 2 * np.pi, 200)
    for radius, label in (
        (_BAR_INNER_RADIUS, "0"),
        (_BAR_OUTER_RADIUS, f"\u2265{MAX_BAR_REACTIVITY:g}"),
    ):
        axes.plot(radius * np.cos(angles), radius * np.sin(angles), color=LABEL_COLOR, lw=0.25)
        draw_label(axes, 0, radius + 0.03, label)


def draw_panel(axes: Axes, panel: Panel, legend: Legend) -> None:
    """Draw one circle diagram."""
    length = len(panel.sequence)
    angles = np.pi / 2 - 2 * np.pi * (np.arange(length) + 1) / (length + 1)
    points = np.c_[np.cos(angles), np.sin(angles)]
    lines, chords = list_lines_with_reference(panel, legend), []
    for line in lines:
        start, end = points[line.i], points[line.j]
        control = (start + end) / 2 * (1 - np.linalg.norm(start - end) / 2)
        chords.append(compute_bezier_curve(start, control, end))
    draw_pair_lines(axes, lines, chords, get_line_width(length))
    draw_backbone(axes, panel, points * (1.05 if length <= MAX_LETTER_COUNT else 1), legend)
    label_radius = 1.16
    if panel.reactivities is not None:
        _draw_reactivity_bars(axes, panel.reactivities, points, legend)
        label_radius = 1.36
    for index in panel.list_tick_positions():
        x, y = points[index] * label_radius
        draw_label(axes, x, y, panel.start + index + 1)
    limits = -label_radius - 0.08, label_radius + 0.08
    axes.set(xlim=limits, ylim=limits, aspect="equal")
