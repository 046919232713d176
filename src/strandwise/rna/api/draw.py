"""`draw`: diagrams of structures."""

import itertools
import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from strandwise.errors import InputError, prefix_error_location
from strandwise.io.plotting import get_image_format, save_figure
from strandwise.rna.algorithms.accuracy import ReferenceMatcher
from strandwise.rna.api.arguments import Reactivities, load_probing_data
from strandwise.rna.api.read_write import Structures, read
from strandwise.rna.model.probing import ProbingData
from strandwise.rna.results import Structure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_PANEL_COUNT = 24


def draw(
    structures: Structures,
    output: str | os.PathLike[str] | None = None,
    *,
    style: str = "arc",
    reference: Structures | None = None,
    shape: Reactivities | None = None,
    dms: Reactivities | None = None,
    normalize: bool = False,
) -> "Figure":
    """Draw one panel for each structure. Each pseudoknot level has its own colour.

    Args:
        structures: Up to 24 structures, in any form that `read` accepts.
        output: A `.svg`, `.png` or `.pdf` file to save the figure to.
        style: "arc", "circle", or "radial" for the conventional stem-loop diagram. For an
            `Ensemble`, arcs are shaded by probability and radial bases by confidence, "dot" is a
            dot plot, and "dot+arc" puts that beside the arcs.
        reference: Known structures, matched as in `compare`. Pairs that are in only one of the two
            structures are dashed.
        shape: SHAPE reactivities to show for each base, as for `fold`.
        dms: DMS reactivities, shown for the bases that have no SHAPE value.
        normalize: If True, apply box-plot normalisation to raw reactivities.

    Returns:
        The Matplotlib figure.

    Raises:
        InputError: An argument or a structure is invalid, or there are more than 24 structures.
    """
    from strandwise.rna.plotting.figure import STYLES, build_figure

    if style not in STYLES:
        raise InputError(f"style must be one of {', '.join(STYLES)}, not {style!r}")
    if output is not None:
        get_image_format(Path(output))
    selected = list(itertools.islice(read(structures), MAX_PANEL_COUNT + 1))
    if len(selected) > MAX_PANEL_COUNT:
        raise InputError(f"a figure holds at most {MAX_PANEL_COUNT} structures; pass fewer")
    matcher = None if reference is None else ReferenceMatcher(read(reference))
    probing = load_probing_data(shape, dms, None, None, normalize)
    panels = [
        replace(
            structure.build_panel(),
            reference_partners=matcher.find_reference(structure).partners if matcher else None,
            reactivities=_get_reactivities(structure, probing) if probing else None,
        )
        for structure in selected
    ]
    figure = build_figure(panels, style)
    if output is not None:
        save_figure(figure, Path(output))
    return figure


def _get_reactivities(structure: Structure, probing: ProbingData) -> np.ndarray | None:
    """Return the SHAPE values of a structure, with the DMS values where those are missing."""
    with prefix_error_location(f"record {structure.name}"):
        by_probe = probing.get_reactivities(
            structure.name, structure.sequence, structure.start, is_whole_record=False
        )
    merged = None
    for values in by_probe.values():
        merged = values if merged is None else np.where(np.isnan(merged), values, merged)
    return merged
