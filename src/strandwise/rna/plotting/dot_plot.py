"""Dot plots: pair probabilities above the diagonal, and one structure's pairs below it."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.ticker import MaxNLocator

from strandwise.rna.plotting.circle_diagram import get_panel_size as get_panel_size
from strandwise.rna.plotting.legend import MISSING_COLOR, Legend
from strandwise.rna.plotting.panel import Panel, list_pair_lines

_UNIT_SQUARE = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])
_MIN_SQUARE_FRACTION = 1 / 400  # of the axis, so that the pairs of a long sequence stay visible


def draw_panel(axes: Axes, panel: Panel, legend: Legend) -> None:
    """Draw one dot plot. Positions count from 1."""
    length, first = max(len(panel.sequence), 1), panel.start + 1
    square = _UNIT_SQUARE * max(1, length * _MIN_SQUARE_FRACTION)
    lines = list_pair_lines(panel.partners, None, legend)
    centers = [(line.i, line.j) for line in lines]
    colors: list[object] = [line.color for line in lines]
    if panel.pair_probabilities:
        ascending = sorted(panel.pair_probabilities, key=lambda entry: entry[2])
        centers += [(j, i) for i, j, _ in ascending]
        colors += legend.get_fraction_colors("pair probability", [p for *_, p in ascending])
    squares = [first + np.array(center) + square for center in centers]
    axes.add_collection(PolyCollection(squares, facecolors=colors, linewidths=0))
    limits = first - 0.5, first + length - 0.5
    axes.plot(limits, limits, color=MISSING_COLOR, linewidth=0.5)
    axes.set_axis_on()
    axes.set(xlim=limits, ylim=limits[::-1], aspect="equal")
    axes.tick_params(labelsize=7)
    axes.ticklabel_format(style="plain", useOffset=False)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(8, steps=[1, 2, 5, 10], integer=True))
