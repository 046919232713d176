"""The XML files in which RNAFramework's `rf-norm` stores one transcript's reactivities."""

from xml.etree import ElementTree

import numpy as np

from strandwise.errors import InputError
from strandwise.io import ENCODING_ERRORS
from strandwise.rna.model.probing import ReactivityProfile, mask_missing_values


def parse_xml(text: str, source: str) -> ReactivityProfile:
    """Return the profile of the file's one `<transcript>`."""
    try:
        root = ElementTree.fromstring(text.strip().encode("utf-8", ENCODING_ERRORS))
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"{source}: invalid XML ({error})") from None
    transcripts = list(root.iter("transcript"))
    if len(transcripts) != 1:
        raise InputError(
            f"{source}: expected one <transcript>, not {len(transcripts)}; for several records, "
            "give a directory with one file for each"
        )
    bases, cells = (
        "".join(transcripts[0].findtext(tag, "").split()) for tag in ("sequence", "reactivity")
    )
    if not bases or not cells:
        raise InputError(f"{source}: the transcript needs a <sequence> and a <reactivity>")
    try:
        values = np.array([float(cell or "nan") for cell in cells.removesuffix(",").split(",")])
    except ValueError as error:
        raise InputError(f"{source}: invalid reactivity ({error})") from None
    if len(values) != len(bases) or np.isinf(values).any():
        raise InputError(
            f"{source}: expected one finite reactivity or NaN for each of the {len(bases)} bases, "
            f"but there are {len(values)} values"
        )
    positions = np.arange(len(values))
    return ReactivityProfile(source, positions, mask_missing_values(values), bases, True)
