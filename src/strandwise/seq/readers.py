"""Reads sequences from files and Python objects, as batches or as records."""

import io
import itertools
import logging
import os
import re
import string
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from strandwise.errors import InputError
from strandwise.io.files import decode_stream, get_display_name, iter_line_chunks, open_text_bytes
from strandwise.io.signatures import reject_non_sequence_format
from strandwise.parallel import group_by_cost
from strandwise.seq.formats import clustal
from strandwise.seq.formats.fastx import read_fastx
from strandwise.seq.formats.stockholm import GAP_CHARACTERS, STOCKHOLM_HEADER, read_stockholm
from strandwise.seq.records import Record, SequenceBatch, pack_records

# A sequence, a file path, a record, or an iterable of sequences, records or (name, sequence) pairs.
Sequences: TypeAlias = str | os.PathLike[str] | Record | Iterable[Any]

BATCH_BYTES = 1 << 20

_logger = logging.getLogger("strandwise")
_DELETE_WHITESPACE = str.maketrans("", "", string.whitespace)
_DELETE_WHITESPACE_AND_DIGITS = str.maketrans("", "", string.whitespace + string.digits)
_DELETE_GAPS = str.maketrans("", "", GAP_CHARACTERS)
_FILE_NAME = re.compile(r".*\.(f[anq]|fna|faa|fast[aq]|sto|txt|seq)(\.\w+)?", re.IGNORECASE)
_MAX_PATH_LENGTH = 4096


def is_single_sequence(sequences: Sequences) -> bool:
    """Test for one sequence or record, including Biopython's, rather than a file or iterable."""
    return (
        isinstance(sequences, str | Record)
        or hasattr(sequences, "seq")
        or hasattr(sequences, "reverse_complement")
    )


def to_record(item: Any, keep_digits: bool = False) -> Record:
    """Convert a str, a (name, sequence) pair or a Biopython object, removing whitespace."""
    if isinstance(item, Record):
        record = item
    elif isinstance(item, tuple):
        record = Record(str(item[0]), str(item[1]))
    elif hasattr(item, "seq"):
        record = Record(item.id, str(item.seq), item.description.removeprefix(item.id).strip())
    elif not is_single_sequence(item):
        raise InputError(f"expected a sequence or a record, not {type(item).__name__}")
    elif len(item) < _MAX_PATH_LENGTH and _FILE_NAME.fullmatch(str(item)):
        raise InputError(f"a str is taken as a sequence; to read that file, pass Path({item!r})")
    else:
        record = Record("", str(item))
    deletions = _DELETE_WHITESPACE if keep_digits else _DELETE_WHITESPACE_AND_DIGITS
    sequence = record.sequence.translate(deletions)
    return Record(record.name, sequence, record.description, record.quality)


def _pack_into_batches(
    records: Iterable[Record], source: str, batch_bytes: int
) -> Iterator[SequenceBatch]:
    first_index = 0
    for group in group_by_cost(records, batch_bytes, lambda x: len(x.sequence) + len(x.name) + 2):
        yield pack_records(group, source, first_index)
        first_index += len(group)


def _iter_stockholm_rows(stream: io.BufferedReader, source: str) -> Iterator[tuple[str, str, str]]:
    for rows in read_stockholm(iter_line_chunks(decode_stream(stream), BATCH_BYTES), source):
        columns = rows.names, rows.aligned, rows.descriptions
        yield from zip(*(column.tolist() for column in columns), strict=True)


def read_stream_batches(
    stream: io.BufferedReader,
    source: str,
    *,
    batch_bytes: int = BATCH_BYTES,
    split_records: bool = False,
    keep_digits: bool = False,
    keep_gaps: bool = False,
    merge_headers: bool = False,
) -> Iterator[SequenceBatch]:
    """Parse a stream from `open_text_bytes`, with the options of `read_batches`."""
    prefix = stream.peek(256)[:256].lstrip()
    reject_non_sequence_format(prefix, source)
    if prefix.startswith(STOCKHOLM_HEADER.encode()):
        rows = _iter_stockholm_rows(stream, source)
    elif clustal.HEADER_PATTERN.match(prefix):
        alignment = clustal.read_clustal(decode_stream(stream), source)
        rows = ((name, row, "") for name, row in alignment.items())
    else:
        return read_fastx(stream, source, batch_bytes, split_records, keep_digits, merge_headers)
    records = (
        Record(name, row if keep_gaps else row.translate(_DELETE_GAPS), description.strip())
        for name, row, description in rows
    )
    return _pack_into_batches(records, source, batch_bytes)


def warn_about_empty_records(batch: SequenceBatch) -> None:
    """Log a warning for each record of `batch` that has no residues."""
    for index in np.flatnonzero(batch.lengths == 0).tolist():
        _logger.warning("%s is empty", batch.get_location(index))


def read_batches(
    sequences: Sequences,
    *,
    batch_bytes: int = BATCH_BYTES,
    split_records: bool = False,
    keep_digits: bool = False,
    keep_gaps: bool = False,
    merge_headers: bool = False,
) -> Iterator[SequenceBatch]:
    """Read FASTA, FASTQ, Stockholm, Clustal or Python objects in batches.

    Empty records are kept, with a warning.

    Args:
        sequences: A file path, or sequences or records in memory.
        batch_bytes: The approximate size of a batch.
        split_records: Allow a FASTA record to span batches, and yield what a pipe has delivered
            without waiting for a full batch.
        keep_digits: Treat digits as residues, not as position numbers.
        keep_gaps: Keep the gaps of Stockholm and Clustal rows.
        merge_headers: Treat `>` lines directly after a header as comments.
    """

    def read_file(path: Path) -> Iterator[SequenceBatch]:
        with open_text_bytes(path) as stream:
            yield from read_stream_batches(
                stream,
                get_display_name(path),
                batch_bytes=batch_bytes,
                split_records=split_records,
                keep_digits=keep_digits,
                keep_gaps=keep_gaps,
                merge_headers=merge_headers,
            )

    if isinstance(sequences, os.PathLike):
        batches = read_file(Path(sequences))
    else:
        items: Any = [sequences] if is_single_sequence(sequences) else sequences
        records = (to_record(item, keep_digits) for item in items)
        batches = _pack_into_batches(records, "", batch_bytes)
    batch = None
    for batch in batches:
        warn_about_empty_records(batch)
        yield batch
    if batch is None and isinstance(sequences, os.PathLike):
        _logger.warning("%s holds no sequences", get_display_name(Path(sequences)))


def read_records(
    sequences: Sequences, *, keep_digits: bool = False, keep_gaps: bool = False
) -> Iterator[Record]:
    """Read sequence records one at a time.

    Args:
        sequences: The path of a FASTA, FASTQ, Stockholm or Clustal file, compressed or not; or a
            sequence, a record, or an iterable of sequences, records or (name, sequence) pairs.
        keep_digits: Treat digits as residues, not as position numbers.
        keep_gaps: Keep the gaps of Stockholm and Clustal rows.

    Returns:
        A lazy iterator of `Record`, in input order.

    Raises:
        InputError: During iteration, if the file cannot be opened or is malformed.
    """
    batches = read_batches(sequences, keep_digits=keep_digits, keep_gaps=keep_gaps)
    return itertools.chain.from_iterable(batches)
