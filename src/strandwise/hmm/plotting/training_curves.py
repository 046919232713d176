"""Score and model length by cycle, and the histogram of the final scores."""

import numpy as np
from matplotlib.figure import Figure

from strandwise.hmm.model.training_history import Cycle
from strandwise.io.plotting import OkabeIto


def plot_training_curves(history: list[Cycle], best_restart: int, scores: np.ndarray) -> Figure:
    """Return a figure of three panels, in which the selected restart is highlighted."""
    figure, colour = Figure((12, 3.5), layout="constrained"), OkabeIto.BLUE
    score_axes, length_axes, histogram_axes = figure.subplots(1, 3)
    for restart in sorted({cycle.restart for cycle in history}, key=best_restart.__eq__):
        cycles = [cycle for cycle in history if cycle.restart == restart]
        style = (
            {"color": colour, "label": "kept"} if restart == best_restart else {"color": "#bbbbbb"}
        )
        score_axes.plot([cycle.bits for cycle in cycles], **style)
        length_axes.plot([cycle.nodes for cycle in cycles], **style)
    score_axes.set(xlabel="cycle", ylabel="mean score of the weighted batch (bits)")
    length_axes.set(xlabel="cycle", ylabel="nodes")
    if history:
        score_axes.legend(frameon=False)
    histogram_axes.hist(scores, 40, color=colour)
    histogram_axes.set(xlabel="final score (bits)", ylabel="sequences")
    return figure
