"""Arc diagrams: the sequence on a line, with arcs above it, and a second set of arcs below it.

Heights are in units of the tallest arc, so that the text rows keep their size.
"""

import numpy as np
from matplotlib.axes import Axes

from strandwise.rna.plotting.legend import LABEL_COLOR, Legend
from strandwise.rna.plotting.panel import (
    MAX_BAR_REACTIVITY,
    PairLine,
    Panel,
    draw_backbone,
    draw_label,
    draw_pair_lines,
    get_bar_heights,
    get_line_width,
    list_pair_lines,
)

_BASELINE_MARGIN, _BAR_TRACK_HEIGHT = 0.07, 0.3
_MIN_ARC_PROBABILITY = 0.01
_ANGLES = np.linspace(0, np.pi, 60)


def get_panel_size(panels: list[Panel]) -> tuple[float, float]:
    """Return the width and height of one panel, in inches."""
    width = float(np.clip(max(len(panel.sequence) for panel in panels) * 0.1, 5, 16))
    has_lower_arcs = any(
        panel.reference_partners is not None or panel.pair_probabilities is not None
        for panel in panels
    )
    return width, 0.9 + width * 0.2 * (2 if has_lower_arcs else 1)


def _compute_arc(i: int, j: int, baseline: float, height_per_base: float) -> np.ndarray:
    x = (i + j - (j - i) * np.cos(_ANGLES)) / 2
    return np.c_[x, baseline + (j - i) * height_per_base * np.sin(_ANGLES)]


def _draw_reactivity_bars(axes: Axes, reactivities: np.ndarray, legend: Legend) -> None:
    heights, length = get_bar_heights(reactivities) * _BAR_TRACK_HEIGHT, len(reactivities)
    colors = legend.get_reactivity_colors(reactivities)
    axes.bar(np.arange(length), -heights, 0.8, -_BASELINE_MARGIN, color=colors)
    top, bottom = -_BASELINE_MARGIN, -_BASELINE_MARGIN - _BAR_TRACK_HEIGHT
    axes.plot([-1, -1], [top, bottom], color=LABEL_COLOR, marker="_", linewidth=0.6, clip_on=False)
    for y, label in ((top, "0  "), (bottom, f"\u2265{MAX_BAR_REACTIVITY:g}  ")):
        draw_label(axes, -1, y, label, "right")


def _list_arcs(panel: Panel, legend: Legend) -> dict[str, list[PairLine]]:
    """Return the arcs above the sequence, and any below it, under their labels."""
    reference = panel.reference_partners
    if panel.pair_probabilities is not None:
        ascending = sorted(panel.pair_probabilities, key=lambda entry: entry[2])
        visible = [entry for entry in ascending if entry[2] >= _MIN_ARC_PROBABILITY]
        colors = legend.get_fraction_colors("pair probability", [p for _, _, p in visible])
        shaded = [
            PairLine(i, j, color, False) for (i, j, _), color in zip(visible, colors, strict=True)
        ]
        if reference is None:
            return {
                "ensemble": shaded,
                "MEA structure": list_pair_lines(panel.partners, None, legend),
            }
        return {"ensemble": shaded, "reference": list_pair_lines(reference, None, legend)}
    if reference is None:
        return {"": list_pair_lines(panel.partners, None, legend)}
    legend.add_dashed_line("in one structure only")
    return {
        "predicted": list_pair_lines(panel.partners, reference, legend),
        "reference": list_pair_lines(reference, panel.partners, legend),
    }


def draw_panel(axes: Axes, panel: Panel, legend: Legend) -> None:
    """Draw one arc diagram."""
    length, sides = len(panel.sequence), _list_arcs(panel, legend)
    bar_height = 0.0 if panel.reactivities is None else _BAR_TRACK_HEIGHT
    baselines = _BASELINE_MARGIN, -0.2 - bar_height
    max_span = max((line.j - line.i for lines in sides.values() for line in lines), default=1)
    for (label, lines), baseline, sign in zip(sides.items(), baselines, (1, -1), strict=False):
        arcs = [_compute_arc(line.i, line.j, baseline, sign / max_span) for line in lines]
        draw_pair_lines(axes, lines, arcs, get_line_width(length))
        draw_label(axes, 0, baseline + 0.95 * sign, label, "left")
    draw_backbone(axes, panel, np.c_[np.arange(length), np.zeros(length)], legend)
    if panel.reactivities is not None:
        _draw_reactivity_bars(axes, panel.reactivities, legend)
    for index in panel.list_tick_positions():
        draw_label(axes, index, -0.12 - bar_height, panel.start + index + 1)
    axes.set(xlim=(-1, max(length, 1)), ylim=(baselines[1] - 1.05 * (len(sides) - 1), 1.1))
