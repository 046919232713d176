"""JSON: a list with one object for each structure. Positions are 0-based, in the whole record."""

import dataclasses
import json
from collections.abc import Iterable, Iterator
from typing import Any

from strandwise.errors import InputError, prefix_error_location
from strandwise.rna.formats.named_fields import build_structure, list_optional_fields
from strandwise.rna.results import Consensus, Ensemble, Structure

_ENSEMBLE_KEYS = {"ensemble_energy", "knot_probability", "probabilities", "confidence", "samples"}


def _parse_values(text: str) -> Iterator[object]:
    """Yield the items of one list, or of concatenated lists and objects as in JSON Lines."""
    # The pairs repeat the structure, and would take most of the memory.
    decoder = json.JSONDecoder(object_hook=lambda fields: fields | {"pairs": None})
    index = 0
    while True:
        while index < len(text) and text[index].isspace():
            index += 1
        if index == len(text):
            return
        value, index = decoder.raw_decode(text, index)
        yield from value if isinstance(value, list) else [value]


def _build_ensemble(structure: Structure, fields: dict[str, Any]) -> Ensemble:
    start, length = structure.start, len(structure.sequence)
    try:
        ensemble = Ensemble(
            **dataclasses.asdict(structure),
            ensemble_energy=float(fields["ensemble_energy"]),
            knot_probability=float(fields["knot_probability"]),
            probabilities=[
                (int(i) - start, int(j) - start, float(p)) for i, j, p in fields["probabilities"]
            ],
            confidence=list(map(float, fields["confidence"])),
            samples=list(map(str, fields["samples"])),
        )
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"the ensemble fields are malformed ({error})") from None
    if len(ensemble.confidence) != length or any(
        not 0 <= i < j < length for i, j, _ in ensemble.probabilities
    ):
        raise InputError(f"confidence or probabilities do not fit the {length}-base sequence")
    return ensemble


def read_structures(lines: Iterable[str], source: str) -> Iterator[Structure]:
    """Yield one structure for each object."""
    try:
        values = list(_parse_values("".join(lines)))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source}: invalid JSON ({error}); the file may be truncated") from None
    for record_number, value in enumerate(values, 1):
        with prefix_error_location(f"{source}, record {record_number}"):
            fields = value if isinstance(value, dict) else {}
            structure = build_structure(fields)
            if fields.keys() >= _ENSEMBLE_KEYS:
                structure = _build_ensemble(structure, fields)
        yield structure


def _build_object(structure: Structure) -> dict[str, object]:
    start = structure.start
    fields: dict[str, object] = {
        "name": structure.name,
        "sequence": structure.sequence,
        "structure": structure.structure,
        "energy": None if structure.energy is None else structure.energy + 0.0,
        "max_knot_span": structure.max_knot_span,
        "start": start,
        "description": structure.description,
        "pairs": [(start + i, start + j) for i, j in structure.pairs],
        **{name: getattr(structure, name) for name in list_optional_fields(structure)},
    }
    if isinstance(structure, Ensemble):
        fields["probabilities"] = [(start + i, start + j, p) for i, j, p in structure.probabilities]
        fields |= {"confidence": structure.confidence, "samples": structure.samples}
    if isinstance(structure, Consensus):
        fields["support"] = list(map(dataclasses.asdict, structure.support))
        fields["conservation"] = structure.conservation
    return fields


def format_structures(structures: Iterable[Structure]) -> Iterator[str]:
    """Yield a JSON list with one object on each line."""
    prefix = "[\n"
    for structure in structures:
        yield prefix + json.dumps(_build_object(structure))
        prefix = ",\n"
    yield "[\n\n]\n" if prefix == "[\n" else "\n]\n"
