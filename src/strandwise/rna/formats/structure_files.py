"""Selection of a structure format: by content for reading, by name or extension for writing."""

import itertools
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from strandwise.errors import InputError
from strandwise.io import ENCODING_ERRORS
from strandwise.io.files import get_display_name, get_extension, open_text
from strandwise.rna.formats import ct_bpseq, dot_bracket, json, stockholm, tsv
from strandwise.rna.results import Structure
from strandwise.seq.formats.stockholm import STOCKHOLM_HEADER

FORMATS_BY_EXTENSION = {
    **dict.fromkeys((".dbn", ".db", ".dot"), "dbn"),
    **dict.fromkeys((".sto", ".stk", ".stockholm"), "stockholm"),
    **{f".{name}": name for name in ("tsv", "ct", "bpseq", "json")},
}
_READERS: dict[str, Callable[[Iterable[str], str], Iterator[Structure]]] = {
    "dbn": dot_bracket.read_structures,
    "tsv": tsv.read_structures,
    "ct": ct_bpseq.read_ct,
    "bpseq": ct_bpseq.read_bpseq,
    "stockholm": stockholm.read_structures,
    "json": json.read_structures,
}
_TEXT_WRITERS: dict[str, Callable[[Iterable[Structure]], Iterator[str]]] = {
    "dbn": lambda structures: map(dot_bracket.format_structure, structures),
    "ct": lambda structures: map(ct_bpseq.format_ct, structures),
    "bpseq": lambda structures: map(ct_bpseq.format_bpseq, structures),
    "stockholm": lambda structures: map(stockholm.format_structure, structures),
    "json": json.format_structures,
}
_DETECTION_LINE_COUNT = 20  # not counting blank lines and comments
_JSON_START = re.compile(r'\[\s*\]\s*$|\[?\s*\{\s*"')
_MAX_RESIDUE_NAME_LENGTH = 3  # as in PSU; a longer word is a numbered line of sequence

_logger = logging.getLogger("strandwise")


def read_leading_lines(lines: Iterator[str]) -> list[str]:
    """Consume and return as many lines as `detect_format` needs."""
    leading_lines, content_count = [], 0
    for line in lines:
        leading_lines.append(line)
        content_count += line.lstrip()[:1] not in ("", "#")
        if content_count == _DETECTION_LINE_COUNT:
            break
    return leading_lines


def detect_format(leading_lines: list[str]) -> str:
    """Return the format of a file that starts with `leading_lines`, by default dbn."""
    text = "".join(leading_lines).strip()
    if text.startswith(STOCKHOLM_HEADER):
        return "stockholm"
    if _JSON_START.match(text):
        return "json"
    for line in leading_lines:
        if not line.startswith(">") and tsv.parse_table_header(line):
            return "tsv"
    for name, pattern in (("ct", ct_bpseq.CT_ROW), ("bpseq", ct_bpseq.BPSEQ_ROW)):
        for row in filter(None, map(pattern.fullmatch, map(str.strip, leading_lines))):
            if len(row[2]) <= _MAX_RESIDUE_NAME_LENGTH and not row[2].isdigit():
                return name
    # Records that are all empty have no rows to recognise.
    return "ct" if re.match(r"0\s", text) else "bpseq" if text.startswith("# ENERGY") else "dbn"


def parse_structures(lines: Iterable[str], source: str) -> Iterator[Structure]:
    """Yield the structures in `lines`. One without a name is named `seq<record number>`."""
    lines = iter(lines)
    leading_lines = read_leading_lines(lines)
    read_structures = _READERS[detect_format(leading_lines)]
    record_number = 0
    for structure in read_structures(itertools.chain(leading_lines, lines), source):
        record_number += 1
        if not structure.name:
            structure = replace(structure, name=f"seq{record_number}")
        if not structure.sequence:
            _logger.warning("%s, record %s is empty", source, structure.name)
        yield structure
    if not record_number:
        _logger.warning("%s holds no structures", source)


def read_structure_file(path: Path) -> Iterator[Structure]:
    """Yield the structures of a file in any of the formats."""
    with open_text(path) as lines:
        yield from parse_structures(lines, get_display_name(path))


def infer_output_format(path: Path | None) -> str | None:
    """Return the format that the extension of `path` names, if any."""
    return FORMATS_BY_EXTENSION.get(get_extension(path))


def format_structures(
    structures: Iterable[Structure], output_format: str, tsv_columns: Sequence[str] | None = None
) -> Iterator[bytes]:
    """Yield the content of a file, a record at a time. `tsv_columns` names optional columns."""
    if output_format not in _READERS:
        raise InputError(f"format must be one of {', '.join(_READERS)}, not {output_format!r}")
    if output_format == "tsv":
        return tsv.format_structures(structures, tsv_columns)
    return (
        text.encode("utf-8", ENCODING_ERRORS) for text in _TEXT_WRITERS[output_format](structures)
    )
