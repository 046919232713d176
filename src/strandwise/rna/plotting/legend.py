"""The colours of the diagrams. Each is obtained through `Legend`, which then lists it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize, to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from strandwise.io.plotting import OkabeIto

TEXT_COLOR, LABEL_COLOR, MISSING_COLOR = "#222222", "#555555", "#9A9A9A"
DASHED: Any = (0, (2, 2))
# The last colour serves all higher levels.
_LEVEL_STYLES = (
    (OkabeIto.BLUE.value, "nested pair"),
    (OkabeIto.VERMILION.value, "pseudoknot"),
    (OkabeIto.GREEN.value, "pseudoknot, level 2"),
    (OkabeIto.PURPLE.value, "pseudoknot, level 3"),
    (OkabeIto.SKY_BLUE.value, "pseudoknot, higher level"),
)
# The conventional reactivity classes, with the upper bound of each but the last.
_REACTIVITY_BOUNDS = (0.4, 0.85)
_REACTIVITY_STYLES = (
    (TEXT_COLOR, "reactivity \u2264 0.4"),
    (OkabeIto.ORANGE.value, "reactivity 0.4 to 0.85"),
    ("#C1121F", "reactivity > 0.85"),
    (MISSING_COLOR, "no reactivity data"),
)
# For values from 0 to 1. The palest colours are left out, so that 0 differs from the background.
_FRACTION_COLORMAP = ListedColormap(colormaps["YlGnBu"](np.linspace(0.1, 1, 256)))


class Legend:
    """Collects the colours and line styles that the panels of one figure use."""

    def __init__(self) -> None:
        self._levels: set[int] = set()
        self._reactivity_classes: set[int] = set()
        self._dashed_colors: dict[str, str] = {}
        self._fraction_labels: dict[str, None] = {}

    def get_level_color(self, level: int) -> str:
        """Return the colour of a bracket level, where 0 is the nested structure."""
        level = min(level, len(_LEVEL_STYLES) - 1)
        self._levels.add(level)
        return _LEVEL_STYLES[level][0]

    def get_reactivity_colors(self, reactivities: np.ndarray) -> list[str]:
        """Return the colour of each value's class."""
        classes = np.searchsorted(_REACTIVITY_BOUNDS, reactivities)
        classes[np.isnan(reactivities)] = len(_REACTIVITY_STYLES) - 1
        self._reactivity_classes.update(classes.tolist())
        return [_REACTIVITY_STYLES[index][0] for index in classes]

    def get_fraction_colors(self, label: str, fractions: Sequence[float]) -> list[str]:
        """Return the colours of values from 0 to 1, whose colour bar is titled `label`."""
        self._fraction_labels[label] = None
        return list(map(to_hex, _FRACTION_COLORMAP(np.array(fractions, float))))

    def add_dashed_line(self, label: str, color: str = TEXT_COLOR) -> None:
        """State what a dashed line of `color` means."""
        self._dashed_colors[label] = color

    def draw(self, figure: Figure) -> None:
        """Add the legend below the panels, and any colour bar beside them."""
        if self._fraction_labels:
            color_bar = figure.colorbar(
                ScalarMappable(Normalize(0, 1), _FRACTION_COLORMAP),
                ax=figure.axes,
                shrink=min(0.7, 2.2 / figure.get_figheight()),
                pad=0.02,
            )
            color_bar.set_label(", ".join(self._fraction_labels), fontsize=8)
            color_bar.ax.tick_params(labelsize=7)
        levels = (_LEVEL_STYLES[level] for level in sorted(self._levels))
        classes = (_REACTIVITY_STYLES[index] for index in sorted(self._reactivity_classes))
        handles = [
            *(Line2D([], [], color=color, label=label) for color, label in levels),
            *(
                Line2D([], [], color=color, linestyle=DASHED, label=label)
                for label, color in self._dashed_colors.items()
            ),
            *(Patch(color=color, label=label) for color, label in classes),
        ]
        if handles:
            figure.legend(
                handles=handles,
                loc="outside lower center",
                ncols=max(2, int(figure.get_figwidth() / 1.6)),
                frameon=False,
                fontsize=8,
            )
