"""Arrangement of panels in a figure, with their titles and one legend."""

import itertools
import math

from matplotlib.figure import Figure

from strandwise.io.plotting import format_caption
from strandwise.rna.plotting import arc_diagram, circle_diagram, dot_plot, radial_diagram
from strandwise.rna.plotting.legend import Legend
from strandwise.rna.plotting.panel import Panel

# The diagrams of each style, from left to right. A module has `get_panel_size` and `draw_panel`.
STYLES = {
    "arc": [arc_diagram],
    "circle": [circle_diagram],
    "radial": [radial_diagram],
    "dot": [dot_plot],
    "dot+arc": [dot_plot, arc_diagram],
}
_MAX_COLUMN_COUNT = 3
_LEGEND_HEIGHT_INCHES, _COLOR_BAR_WIDTH_INCHES = 0.4, 0.7


def build_figure(panels: list[Panel], style: str) -> Figure:
    """Return a figure with the diagrams of each panel. `style` is a key of `STYLES`."""
    if not panels:
        return Figure(figsize=(5, 2))
    diagrams = STYLES[style]
    column_count = 1 if arc_diagram in diagrams else min(len(panels), _MAX_COLUMN_COUNT)
    row_count = math.ceil(len(panels) / column_count)
    widths, heights = zip(*(diagram.get_panel_size(panels) for diagram in diagrams), strict=True)
    has_color_bar = any(panel.base_scores or panel.pair_probabilities for panel in panels)
    size = (
        sum(widths) * column_count + _COLOR_BAR_WIDTH_INCHES * has_color_bar,
        max(heights) * row_count + _LEGEND_HEIGHT_INCHES,
    )
    figure, legend = Figure(figsize=size, layout="constrained"), Legend()
    grid = figure.add_gridspec(
        row_count, column_count * len(diagrams), width_ratios=widths * column_count
    )
    for index, (panel, diagram) in enumerate(itertools.product(panels, diagrams)):
        axes = figure.add_subplot(grid[index])
        axes.set_axis_off()
        if diagram is diagrams[0]:
            energy = "" if panel.energy is None else f"   {panel.energy:.2f} kcal/mol"
            axes.set_title(
                format_caption(panel.name) + energy, loc="left", fontsize=10, parse_math=False
            )
        diagram.draw_panel(axes, panel, legend)
    legend.draw(figure)
    return figure
