"""`read` and `write`: structure files."""

import itertools
import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from strandwise.errors import InputError, prefix_error_location
from strandwise.io.atomic_write import open_binary_output
from strandwise.results import Results
from strandwise.rna.formats.named_fields import build_structure
from strandwise.rna.formats.structure_files import (
    format_structures,
    infer_output_format,
    read_structure_file,
)
from strandwise.rna.results import Knot, Structure, validate_structure

# A structure, a scan hit, or a (sequence, dot-bracket) pair.
SingleStructure: TypeAlias = Structure | Knot | tuple[str, str]
ManyStructures: TypeAlias = os.PathLike[str] | Iterable[SingleStructure]
Structures: TypeAlias = SingleStructure | ManyStructures


def is_single_structure(structures: object) -> bool:
    """Return whether `structures` is one structure, as opposed to a file or an iterable."""
    if isinstance(structures, tuple):
        return bool(structures) and all(isinstance(item, str) for item in structures)
    return isinstance(getattr(structures, "structure", None), str)


def _convert_to_structure(item: object, record_number: int) -> Structure:
    if isinstance(item, Structure):
        return item
    if not is_single_structure(item) or (isinstance(item, tuple) and len(item) != 2):
        raise InputError("expected a Path, structures, or (sequence, dot-bracket) pairs")
    if isinstance(item, tuple):
        structure = Structure(f"seq{record_number}", *item)
        validate_structure(structure)
        return structure
    with prefix_error_location(f"record {record_number}"):
        structure = build_structure(vars(item))
    return replace(structure, name=structure.name or f"seq{record_number}")


def read(structures: Structures) -> Results[Structure]:
    """Read structures from a file, whose format is recognised by its content.

    Args:
        structures: The `Path` of a dot-bracket, TSV, CSV, CT, BPSEQ, Stockholm or JSON file. Also
            a `Structure`, a `Knot`, a (sequence, dot-bracket) pair, or an iterable of those.

    Returns:
        A lazy stream of `Structure`, in input order.

    Raises:
        InputError: A record is malformed. The message names its line.
    """
    if isinstance(structures, os.PathLike):
        return Results(Structure, read_structure_file(Path(structures)))
    items = [structures] if is_single_structure(structures) else structures
    if not isinstance(items, Iterable):
        raise InputError(f"expected a Path or structures, not {type(structures).__name__}")
    return Results(Structure, map(_convert_to_structure, items, itertools.count(1)))


def write(structures: Structures, path: str | os.PathLike[str], format: str | None = None) -> None:
    """Write structures to a file, which is replaced only once it is complete.

    Args:
        structures: Anything that `read` accepts.
        path: The output file. An extension such as `.gz` compresses it.
        format: dbn, tsv, ct, bpseq, stockholm or json. The default is the format that the
            extension of `path` names, or else dbn.

    Raises:
        InputError: `format` is unknown, a structure is malformed, or `path` cannot be written.
    """
    output_format = format or infer_output_format(Path(path)) or "dbn"
    with open_binary_output(Path(path)) as stream:
        stream.writelines(format_structures(read(structures), output_format))
