"""Sequences to fold, from sequence files, structure files or Python objects."""

import io
import logging
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from strandwise.errors import InputError
from strandwise.io.files import decode_stream, get_display_name, open_text_bytes
from strandwise.parallel import group_by_cost
from strandwise.rna.formats import dot_bracket, structure_files
from strandwise.seq import RNA, Record, SequenceBatch, Sequences, read_batches
from strandwise.seq.readers import read_stream_batches, warn_about_empty_records
from strandwise.seq.records import pack_records

_BATCH_BYTES = 1 << 16

_logger = logging.getLogger("strandwise")


class EncodedRecord(NamedTuple):
    """A record, its base codes, and its file and name for messages."""

    location: str
    record: Record
    codes: np.ndarray


class _ReplayedStream(io.RawIOBase):
    """A stream with its `prefix` put back, since a pipe cannot be read twice."""

    def __init__(self, prefix: bytes, stream: io.BufferedReader) -> None:
        self._prefix, self._stream = io.BytesIO(prefix), stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._prefix.readinto(buffer) or self._stream.readinto1(buffer)


def _detect_structure_format(prefix: bytes) -> str | None:
    """Return the structure format of a file, or None if the sequence reader handles it."""
    lines = decode_stream(io.BufferedReader(io.BytesIO(prefix))).readlines()
    if prefix.lstrip().startswith((b"@", b"CLUSTAL")):
        return None
    name = structure_files.detect_format(structure_files.read_leading_lines(iter(lines)))
    if name == "stockholm" or (name == "dbn" and not dot_bracket.has_structure_lines(lines)):
        return None
    return name


def _read_dot_bracket_sequences(lines: Iterable[str], source: str) -> Iterator[Record]:
    """Yield each sequence once, whatever structures or constraints follow it."""
    for number, entry in enumerate(dot_bracket.read_records(lines, source), 1):
        for line in entry.structures:
            if len(line.symbols) != len(entry.sequence):
                raise InputError(
                    f"{source}, line {line.line_number}: the structure or constraint has "
                    f"{len(line.symbols)} positions but the sequence has {len(entry.sequence)}"
                )
        yield Record(entry.header.name or f"seq{number}", entry.sequence, entry.header.description)


def _read_file_batches(path: Path) -> Iterator[tuple[SequenceBatch, Iterable[Record]]]:
    source = get_display_name(path)
    with open_text_bytes(path) as original_stream:
        prefix = original_stream.read(_BATCH_BYTES)
        if not prefix.strip():
            _logger.warning("%s holds no sequences", source)
        stream: io.BufferedReader = io.BufferedReader(_ReplayedStream(prefix, original_stream))
        structure_format = _detect_structure_format(prefix)
        if structure_format is None:
            for batch in read_stream_batches(stream, source, batch_bytes=_BATCH_BYTES):
                warn_about_empty_records(batch)
                yield batch, batch
            return
        lines = decode_stream(stream)
        if structure_format == "dbn":
            records = _read_dot_bracket_sequences(lines, source)
        else:
            structures = structure_files.parse_structures(lines, source)
            records = (Record(x.name, x.sequence, x.description) for x in structures)
        for group in group_by_cost(records, _BATCH_BYTES, lambda record: len(record.sequence) + 1):
            yield pack_records(group, source), group


def read_encoded_records(sequences: Sequences) -> Iterator[EncodedRecord]:
    """Yield the records of `sequences`. A file's format is recognised by its content."""
    if isinstance(sequences, os.PathLike):
        batches = _read_file_batches(Path(sequences))
    else:
        batches = ((batch, batch) for batch in read_batches(sequences, batch_bytes=_BATCH_BYTES))
    for batch, records in batches:
        encoded = RNA.encode(batch)
        for index, record in enumerate(records):
            codes = encoded.data[encoded.offsets[index] : encoded.offsets[index + 1]]
            yield EncodedRecord(batch.get_location(index), record, codes)
