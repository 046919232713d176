"""Structures from named fields: the columns of a table, JSON keys, or an object's attributes."""

import contextlib
from collections.abc import Mapping

from strandwise.errors import InputError
from strandwise.rna.results import Structure, validate_structure

MISSING_VALUE_MARKERS = frozenset({"", "-", "na", "n/a", "#n/a", "<na>", "nan", "none", "null"})
_BOOLEANS = {"yes": True, "true": True, "no": False, "false": False}
FIELD_NAMES = (
    *("name", "description", "sequence", "structure", "energy", "max_knot_span"),
    *("start", "end", "strand", "gain", "rank", "optimal"),
)


# Attributes that only some results have. TSV and JSON write them after the others.
OPTIONAL_FIELD_NAMES = (
    "gain",
    "rank",
    "optimal",
    "ensemble_energy",
    "knot_probability",
    "row_count",
)


def list_optional_fields(structure: Structure) -> list[str]:
    """Return the names of the optional fields for which `structure` has a value.

    A fold, which has a `rank`, always lists `gain`, as later rows of its table may have one.
    """
    return [
        name
        for name in OPTIONAL_FIELD_NAMES
        if getattr(structure, name, None) is not None or (name == "gain" and structure.rank)
    ]


def parse_decimal(text: str) -> float:
    """Parse a number that may have a decimal comma or a typographic minus sign."""
    return float(text.replace(",", ".").replace("\u2212", "-"))


def _parse_optional_float(fields: Mapping[str, object], key: str) -> float | None:
    text = str(fields.get(key)).strip()
    if text.lower() in MISSING_VALUE_MARKERS:
        return None
    with contextlib.suppress(ValueError):
        if abs(value := parse_decimal(text)) < 1e15:
            return value
    raise InputError(f"the {key} {fields[key]!r} is not a number")


def _parse_count(fields: Mapping[str, object], key: str) -> int | None:
    """Accept 100.0 for 100, as spreadsheets and pandas write it."""
    value = _parse_optional_float(fields, key)
    if value is not None and (value < 0 or value != int(value) or "," in str(fields[key])):
        raise InputError(f"the {key} {fields[key]!r} is not a non-negative integer")
    return None if value is None else int(value)


def _get_text(fields: Mapping[str, object], key: str, is_required: bool = False) -> str:
    value = fields.get(key)
    if is_required and not isinstance(value, str):
        raise InputError(f"the record has no {key}")
    return "" if value is None else str(value).strip()


def build_structure(fields: Mapping[str, object]) -> Structure:
    """Return the structure that `fields` describe. `sequence` and `structure` are required."""
    description, start = _get_text(fields, "description"), _parse_count(fields, "start") or 0
    if fields.get("strand") == "-":  # a scan hit, whose positions run backwards along the genome
        description = f"{description} minus strand, {start}-{fields.get('end')}".lstrip()
        start = 0
    structure = Structure(
        _get_text(fields, "name"),
        _get_text(fields, "sequence", is_required=True),
        _get_text(fields, "structure", is_required=True),
        _parse_optional_float(fields, "energy"),
        _parse_count(fields, "max_knot_span"),
        start,
        description,
        _parse_optional_float(fields, "gain"),
        _parse_count(fields, "rank"),
        _BOOLEANS.get(_get_text(fields, "optimal").lower()),
    )
    validate_structure(structure)
    return structure
