"""What all plots share: the palette, safe labels and saving."""

import enum
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from strandwise.errors import InputError
from strandwise.io.atomic_write import write_atomically

if TYPE_CHECKING:
    from matplotlib.figure import Figure

IMAGE_FORMATS = ("svg", "png", "pdf")


class OkabeIto(enum.StrEnum):
    """The colour-blind-safe palette of Okabe and Ito (2008)."""

    ORANGE = "#E69F00"
    SKY_BLUE = "#56B4E9"
    GREEN = "#009E73"
    YELLOW = "#F0E442"
    BLUE = "#0072B2"
    VERMILION = "#D55E00"
    PURPLE = "#CC79A7"


def get_image_format(path: Path) -> str:
    """Return the format that the extension names. Call it before any long computation."""
    if (extension := path.suffix[1:].lower()) not in IMAGE_FORMATS:
        raise InputError(f"{path}: an image's name must end in .svg, .png or .pdf")
    return extension


def replace_unprintable(text: str) -> str:
    """Replace characters that an image cannot hold. Draw the result with `parse_math=False`."""
    return "".join(character if character.isprintable() else "\ufffd" for character in text)


def format_caption(text: str, max_length: int = 80) -> str:
    """Apply `replace_unprintable`, and truncate to `max_length` with an ellipsis."""
    return replace_unprintable(text if len(text) <= max_length else text[: max_length - 1] + "…")


def save_figure(figure: "Figure", path: Path) -> None:
    """Write a figure atomically, keeping text editable in SVG and PDF."""
    import matplotlib

    image_format = get_image_format(path)
    editable_text = matplotlib.rc_context({"svg.fonttype": "none", "pdf.fonttype": 42})
    with editable_text, warnings.catch_warnings(), write_atomically(path) as temporary_path:
        # Matplotlib's font lacks CJK characters. An SVG keeps them as text all the same.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        figure.savefig(temporary_path, format=image_format, dpi=200, bbox_inches="tight")
