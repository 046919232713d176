"""Stem-loop diagrams. Nested pairs set the layout, and crossing pairs are connectors over it."""

import functools
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection
from matplotlib.colors import to_rgba_array
from matplotlib.text import Text

from strandwise.io.plotting import replace_unprintable
from strandwise.rna.model.pair_table import NO_PARTNER, get_bracket_levels
from strandwise.rna.plotting.legend import LABEL_COLOR, TEXT_COLOR, Legend
from strandwise.rna.plotting.panel import (
    PairLine,
    Panel,
    compute_bezier_curve,
    draw_pair_lines,
    list_lines_with_reference,
)
from strandwise.rna.plotting.radial_layout import compute_radial_layout

MAX_LETTER_COUNT = 1600  # enough for a 16S rRNA
_INCHES_PER_UNIT, _MAX_SIDE_INCHES = 0.15, 16.0
_MARGIN = 3.5
_BASE_DIAMETER = 0.94
_CONNECTOR_CURVATURES = (0.15, -0.15, 0.35, -0.35, 0.6, -0.6, 0.9, -0.9)
_LABEL_DIRECTIONS = np.exp(2j * np.pi * np.arange(24) / 24)


class _ScaledText(Text):
    """Text whose height is in data units, so that letters fit their bases at any figure size."""

    def __init__(self, x: float, y: float, text: str, height: float, **properties: Any) -> None:
        super().__init__(x, y, text, ha="center", va="center_baseline", **properties)
        self._height = height
        self.set_parse_math(False)
        self.set_in_layout(False)

    def draw(self, renderer: Any) -> None:
        pixels_per_unit = self.get_transform().get_matrix()[0, 0]
        self.set_fontsize(self._height * pixels_per_unit / renderer.points_to_pixels(1))
        super().draw(renderer)


@functools.lru_cache(32)
def _compute_cached_layout(partners_bytes: bytes) -> np.ndarray:
    partners = np.frombuffer(partners_bytes, np.int64).copy()
    return compute_radial_layout(np.where(get_bracket_levels(partners) == 0, partners, NO_PARTNER))


def _get_points(panel: Panel) -> np.ndarray:
    return _compute_cached_layout(panel.partners.astype(np.int64).tobytes())


def _get_limits(points: np.ndarray) -> np.ndarray:
    """Return the rows (left, bottom) and (right, top)."""
    points = points if len(points) else np.zeros((1, 2))
    return np.array([points.min(0) - _MARGIN, points.max(0) + _MARGIN])


def get_panel_size(panels: list[Panel]) -> tuple[float, float]:
    """Return the width and height of one panel, in inches."""
    extent = np.max([np.ptp(_get_limits(_get_points(panel)), axis=0) for panel in panels], axis=0)
    width, height = extent * min(_INCHES_PER_UNIT, _MAX_SIDE_INCHES / extent.max())
    return max(width, 4.0), max(height, 2.5) + 0.3


def _route_connectors(connectors: list[PairLine], points: np.ndarray) -> list[np.ndarray]:
    """Return a curve for each connector. Each helix bends so as to pass over the fewest bases."""
    bases, curves = points @ [1, 1j], []

    def compute_curve(line: PairLine, curvature: float) -> np.ndarray:
        start, end = points[line.i], points[line.j]
        normal = (end - start)[::-1] * [-1, 1]
        return compute_bezier_curve(start, (start + end) / 2 + curvature * normal, end)

    def compute_cost(helix: list[PairLine], curvature: float) -> float:
        samples = np.concatenate([compute_curve(line, curvature) for line in helix]) @ [1, 1j]
        hit_count = np.count_nonzero(np.abs(samples[:, None] - bases).min(1) < _BASE_DIAMETER)
        return hit_count / len(samples) + 0.15 * abs(curvature)

    helices: list[list[PairLine]] = []
    for line in connectors:
        if not helices or abs(line.i - helices[-1][-1].i) + abs(line.j - helices[-1][-1].j) > 5:
            helices.append([])
        helices[-1].append(line)
    for helix in helices:
        curvature = min(_CONNECTOR_CURVATURES, key=functools.partial(compute_cost, helix))
        curves += [compute_curve(line, curvature) for line in helix]
    return curves


def _draw_bases(
    axes: Axes,
    panel: Panel,
    points: np.ndarray,
    outline_colors: list[str],
    outline_width: float,
    legend: Legend,
) -> None:
    """Draw discs coloured by reactivity, or else by `panel.base_scores`, with their letters."""
    colors: Any = ["white"] * len(points)
    if panel.reactivities is not None:
        colors = legend.get_reactivity_colors(panel.reactivities)
    elif panel.base_scores is not None:
        colors = legend.get_fraction_colors(*panel.base_scores)
    has_letters = len(points) <= MAX_LETTER_COUNT
    if has_letters or panel.reactivities is not None or panel.base_scores is not None:
        discs = EllipseCollection(
            _BASE_DIAMETER,
            _BASE_DIAMETER,
            0,
            units="xy",
            offsets=points,
            offset_transform=axes.transData,
            facecolors=colors,
            edgecolors=outline_colors,
            linewidths=outline_width,
            zorder=3,
        )
        axes.add_collection(discs)
    if has_letters:
        is_dark = to_rgba_array(colors)[:, :3] @ [0.3, 0.59, 0.11] < 0.5
        for letter, (x, y), on_dark in zip(
            replace_unprintable(panel.sequence), points, is_dark, strict=True
        ):
            color = "white" if on_dark else TEXT_COLOR
            axes.add_artist(_ScaledText(x, y, letter, 0.76, color=color, zorder=4))


def _draw_position_labels(
    axes: Axes, panel: Panel, points: np.ndarray, curves: list[np.ndarray]
) -> None:
    """Label both ends and every so many bases, each in the direction with the most free space."""
    bases = points @ [1, 1j]
    labels = {index: str(panel.start + index + 1) for index in panel.list_tick_positions(40)}
    labels |= {len(bases) - 1: "3\u2032", 0: "5\u2032"}
    obstacles = np.concatenate(
        [bases, (bases[1:] + bases[:-1]) / 2, *(curve[::2] @ [1, 1j] for curve in curves)]
    )
    for index, label in labels.items():
        distance = 1.4 + 0.15 * len(label)
        nearby = obstacles[np.abs(obstacles - bases[index]) < 3 * distance]
        candidates = bases[index] + distance * _LABEL_DIRECTIONS
        clearances = np.sort(np.abs(candidates[:, None] - nearby), axis=1)[:, :4].sum(1)
        direction = _LABEL_DIRECTIONS[clearances.argmax()]
        tick, center = (
            bases[index] + direction * np.array([0.55, 0.95]),
            candidates[clearances.argmax()],
        )
        if label.isdigit():
            axes.plot(tick.real, tick.imag, color=LABEL_COLOR, linewidth=0.4)
        axes.add_artist(_ScaledText(center.real, center.imag, label, 0.68, color=LABEL_COLOR))
        obstacles = np.append(obstacles, center)


def draw_panel(axes: Axes, panel: Panel, legend: Legend) -> None:
    """Draw one stem-loop diagram."""
    points = _get_points(panel)
    if not len(points):
        return
    limits = _get_limits(points)
    scale = min(1.0, _MAX_SIDE_INCHES / _INCHES_PER_UNIT / np.ptp(limits, axis=0).max())
    axes.plot(*points.T, color=LABEL_COLOR, linewidth=0.7 * scale, zorder=1)
    levels, lines = get_bracket_levels(panel.partners), list_lines_with_reference(panel, legend)
    rungs = [line for line in lines if levels[line.i] == 0 and panel.partners[line.i] == line.j]
    connectors = sorted(set(lines) - set(rungs))
    curves = _route_connectors(connectors, points)
    draw_pair_lines(axes, rungs, [points[[line.i, line.j]] for line in rungs], 1.6 * scale)
    draw_pair_lines(axes, connectors, curves, max(0.9 * scale, 0.5))
    limits = _get_limits(np.concatenate([points, *curves]))
    axes.set(xlim=limits[:, 0], ylim=limits[:, 1], aspect="equal", anchor="N")
    outline_colors = ["none"] * len(points)
    for line in connectors:
        if panel.partners[line.i] == line.j:
            outline_colors[line.i] = outline_colors[line.j] = line.color
    _draw_bases(axes, panel, points, outline_colors, 1.1 * scale, legend)
    _draw_position_labels(axes, panel, points, curves)
