"""The data of one diagram, and the elements that every style draws in the same way."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from strandwise.io.plotting import replace_unprintable
from strandwise.rna.model.pair_table import get_bracket_levels, list_pairs
from strandwise.rna.plotting.legend import DASHED, LABEL_COLOR, MISSING_COLOR, TEXT_COLOR, Legend

MAX_LETTER_COUNT = 160  # a longer sequence is drawn as a line
MAX_BAR_REACTIVITY = 2.0


@dataclass(frozen=True)
class Panel:
    """One structure to draw. The arrays have one element for each base.

    Attributes:
        name: The title.
        sequence: The bases.
        partners: The pair table.
        start: The 0-based position of the first base in its record.
        energy: The free energy for the title, in kcal/mol.
        reference_partners: The pair table of a structure to compare with.
        reactivities: Probing data, with NaN where there are none.
        base_scores: A label, such as "confidence", and a value from 0 to 1 for each base.
        pair_probabilities: The entries (i, j, probability) of an ensemble.
    """

    name: str
    sequence: str
    partners: np.ndarray
    start: int = 0
    energy: float | None = None
    reference_partners: np.ndarray | None = None
    reactivities: np.ndarray | None = None
    base_scores: tuple[str, Sequence[float]] | None = None
    pair_probabilities: Sequence[tuple[int, int, float]] | None = None

    def list_tick_positions(self, max_count: int = 16) -> list[int]:
        """Return the indices of the bases whose 1-based position in the record is labelled."""
        length = len(self.sequence)
        steps = (factor * 10**power for power in range(1, 9) for factor in (1, 2, 5))
        step = next(step for step in steps if max_count * step >= length)
        return list(range(-(self.start + 1) % step, length, step))


class PairLine(NamedTuple):
    """A base pair to draw. It is dashed if the other structure of the panel lacks it."""

    i: int
    j: int
    color: str
    is_dashed: bool


def list_pair_lines(
    partners: np.ndarray, other_partners: np.ndarray | None, legend: Legend
) -> list[PairLine]:
    """Colour pairs by level. The input's bracket types are ignored, as they may all be nested."""
    levels = get_bracket_levels(partners).tolist()
    other_partners = partners if other_partners is None else other_partners
    return [
        PairLine(i, j, legend.get_level_color(levels[i]), bool(other_partners[i] != j))
        for i, j in list_pairs(partners)
    ]


def compute_bezier_curve(start: np.ndarray, control: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Return points along a quadratic Bezier curve."""
    t = np.linspace(0, 1, 40)[:, None]
    return (1 - t) ** 2 * start + 2 * t * (1 - t) * control + t**2 * end


def list_lines_with_reference(panel: Panel, legend: Legend) -> list[PairLine]:
    """Return the pairs that only the reference has, in grey, and then the structure's pairs."""
    reference, missed_lines = panel.reference_partners, []
    if reference is not None:
        legend.add_dashed_line("not in the reference")
        legend.add_dashed_line("only in the reference", MISSING_COLOR)
        missed_pairs = ((i, j) for i, j in list_pairs(reference) if panel.partners[i] != j)
        missed_lines = [PairLine(i, j, MISSING_COLOR, True) for i, j in missed_pairs]
    return missed_lines + list_pair_lines(panel.partners, reference, legend)


def get_line_width(length: int) -> float:
    """Return the width, in points, of the pair lines of a sequence of `length` bases."""
    return float(np.clip(260 / max(length, 1), 0.6, 1.6))


def draw_pair_lines(
    axes: Axes, lines: list[PairLine], curves: list[np.ndarray], width: float
) -> None:
    """Draw each line along its curve, an array of shape (point count, 2)."""
    if lines:
        colors = [line.color for line in lines]
        styles = [DASHED if line.is_dashed else "solid" for line in lines]
        axes.add_collection(
            LineCollection(curves, colors=colors, linewidths=width, linestyles=styles)
        )


def draw_label(axes: Axes, x: float, y: float, text: object, alignment: str = "center") -> None:
    """Draw a position number or another small annotation."""
    axes.text(x, y, str(text), ha=alignment, va="center", fontsize=7, color=LABEL_COLOR)


def draw_letters(
    axes: Axes, sequence: str, points: np.ndarray, colors: list[str], font_size: float = 8.5
) -> None:
    """Draw each base at its point."""
    for letter, (x, y), color in zip(replace_unprintable(sequence), points, colors, strict=True):
        axes.text(
            x,
            y,
            letter,
            color=color,
            fontsize=font_size,
            ha="center",
            va="center",
            family="monospace",
            parse_math=False,
        )


def draw_backbone(axes: Axes, panel: Panel, points: np.ndarray, legend: Legend) -> None:
    """Draw the letters, coloured by reactivity, or a line if there are too many."""
    if len(panel.sequence) > MAX_LETTER_COUNT:
        axes.plot(*points.T, color=TEXT_COLOR, linewidth=0.8)
    elif panel.reactivities is None:
        draw_letters(axes, panel.sequence, points, [TEXT_COLOR] * len(points))
    else:
        draw_letters(axes, panel.sequence, points, legend.get_reactivity_colors(panel.reactivities))


def get_bar_heights(reactivities: np.ndarray) -> np.ndarray:
    """Return each reactivity as a fraction of `MAX_BAR_REACTIVITY`, clipped to [0, 1]."""
    return np.clip(np.nan_to_num(reactivities) / MAX_BAR_REACTIVITY, 0, 1)
