"""`draw`: the logo of a model."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from strandwise.hmm.api.model_files import Models, read_model
from strandwise.io.plotting import get_image_format, save_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def draw(
    model: Models, output: str | os.PathLike[str] | None = None, *, name: str | None = None
) -> "Figure":
    """Draw a model's sequence logo.

    The height of a stack is its node's relative entropy, divided among the residues by probability.

    Args:
        model: A model, or the path of a HMMER3 text file.
        output: An .svg, .png or .pdf file to save the figure to.
        name: The name or accession of one model in a file of several.

    Returns:
        The Matplotlib figure.

    Raises:
        InputError: The model cannot be read or has over 3,000 nodes, or `output` is not valid.
    """
    from strandwise.hmm.plotting.logo import plot_logo

    if output is not None:
        get_image_format(Path(output))
    figure = plot_logo(read_model(model, name))
    if output is not None:
        save_figure(figure, Path(output))
    return figure
