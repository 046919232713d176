"""Reader of multiple alignments: Stockholm, Clustal, aligned FASTA, A2M and A3M."""

import io
import logging
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from strandwise.columns.ragged_array import take_rows
from strandwise.io.files import decode_stream, get_display_name, open_text_bytes
from strandwise.seq.formats import stockholm
from strandwise.seq.formats.terminated_records import split_terminated_records
from strandwise.seq.readers import Sequences, read_batches, read_stream_batches
from strandwise.seq.record_names import get_record_names
from strandwise.seq.records import Record, SequenceBatch, concatenate_batches, pack_records

# HH-suite stores secondary structure and solvent accessibility as records with these names.
_A3M_ANNOTATION_NAMES = ("ss_dssp", "ss_pred", "ss_conf", "sa_dssp", "aa_dssp", "aa_pred")
_STOCKHOLM_ANNOTATION = re.compile(r"\n[ \t]*#=G([FC])[ \t]+(\S+)[ \t]+(.*\S)")


@dataclass(frozen=True)
class InputAlignment:
    """The rows of one alignment, gaps included, and its Stockholm annotation by tag.

    Attributes:
        rows: The records as read. A3M rows, and unaligned sequences, differ in length.
        file_annotations: The `#=GF` lines, such as `ID` and `GA`.
        column_annotations: The `#=GC` lines, such as `RF`.
        file_annotation_lines: The tag and text of each `#=GF` line, without repeated tags joined.
    """

    rows: SequenceBatch
    file_annotations: dict[str, str] = field(default_factory=dict)
    column_annotations: dict[str, str] = field(default_factory=dict)
    file_annotation_lines: tuple[tuple[str, str], ...] = ()

    @property
    def location(self) -> str:
        """The file and the alignment's ID, for the start of a message."""
        name = self.file_annotations.get("ID")
        parts = self.rows.source, name and f"alignment {name}"
        return ", ".join(filter(None, parts)) or "the alignment"


def _remove_annotation_records(batch: SequenceBatch) -> SequenceBatch:
    header_bytes = batch.headers.data.tobytes()
    if not any(name.encode() in header_bytes for name in _A3M_ANNOTATION_NAMES):
        return batch
    names = get_record_names(batch, np.arange(len(batch))).tolist()
    indices = np.flatnonzero([name not in _A3M_ANNOTATION_NAMES for name in names])
    headers, sequences = take_rows(batch.headers, indices), take_rows(batch.sequences, indices)
    return replace(batch, headers=headers, sequences=sequences, qualities=None)


def _parse_stockholm(text: str, line_count: int, source: str) -> InputAlignment:
    annotations: dict[str, dict[str, str]] = {"F": {}, "C": {}}
    annotation_lines = _STOCKHOLM_ANNOTATION.findall(text)
    for kind, tag, value in annotation_lines:
        previous, separator = annotations[kind].get(tag), " " if kind == "F" else ""
        annotations[kind][tag] = value if previous is None else previous + separator + value
    rows = stockholm.parse_alignments(text, line_count, source)
    columns = rows.names.tolist(), rows.aligned.tolist(), map(str.strip, rows.descriptions.tolist())
    records = list(map(Record, *columns))
    file_lines = tuple((tag, value) for kind, tag, value in annotation_lines if kind == "F")
    batch = pack_records(records, source)
    return InputAlignment(batch, annotations["F"], annotations["C"], file_lines)


def parse_alignments(stream: io.BufferedReader, source: str) -> Iterator[InputAlignment]:
    """Yield each alignment of a Stockholm file, or all records of any other file as one."""
    prefix = stream.peek(256).lstrip()
    if prefix.startswith(stockholm.STOCKHOLM_HEADER.encode()):
        for line_count, text in split_terminated_records(decode_stream(stream)):
            alignment = _parse_stockholm(text, line_count, source)
            if len(alignment.rows) or stockholm.STOCKHOLM_HEADER in text:  # not a trailing comment
                yield alignment
        return
    if re.match(rb"#.*\n>", prefix):  # the title line of an A3M file from HH-suite or ColabFold
        stream.readline()
    batches = read_stream_batches(stream, source, keep_gaps=True)
    rows = replace(concatenate_batches(map(_remove_annotation_records, batches)), source=source)
    for index in np.flatnonzero(rows.lengths == 0).tolist():
        logging.getLogger("strandwise").warning("%s is empty", rows.get_location(index))
    yield InputAlignment(rows)


def read_alignments(sequences: Sequences) -> Iterator[InputAlignment]:
    """Yield the alignments of a file, or sequences in memory as one alignment."""
    if isinstance(sequences, os.PathLike):
        with open_text_bytes(Path(sequences)) as stream:
            yield from parse_alignments(stream, get_display_name(Path(sequences)))
    else:
        yield InputAlignment(concatenate_batches(read_batches(sequences, keep_gaps=True)))
