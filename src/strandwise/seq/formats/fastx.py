"""Streams FASTA and FASTQ as batches."""

import functools
import io
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from strandwise.columns.ragged_array import RaggedArray
from strandwise.errors import InputError
from strandwise.io.files import read_available_bytes
from strandwise.seq.kernels import fastx_parser as parser
from strandwise.seq.records import SequenceBatch
from strandwise.simd import Lanes

_ERROR_MESSAGES = {
    parser.QUALITY_LENGTH_ERROR: "quality length differs from sequence length ({length})",
    parser.FASTQ_HEADER_ERROR: "a FASTQ record must start with '@'; check the preceding record",
    parser.MISSING_HEADER_ERROR: "the sequence above has no header, so its end is ambiguous; "
    "put a '>name' line before each sequence",
}


class _RecordBuffer:
    """Parsed records that have not been yielded yet. The last one may be incomplete."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.streams = [bytearray(), bytearray(), bytearray()]
        self.record_starts = np.empty((0, 2), np.int64)
        self.first_index = self.residue_offset = 0

    def __len__(self) -> int:
        return len(self.record_starts)

    def _get_end_offsets(self) -> list[int]:
        return [len(self.streams[parser.HEADER]), len(self.streams[parser.RESIDUES])]

    def extend(self, streams: np.ndarray, lengths: np.ndarray, record_starts: np.ndarray) -> None:
        """Append the outputs of `parse_chunk`."""
        if len(record_starts):
            shifted_starts = record_starts + self._get_end_offsets()
            self.record_starts = np.concatenate([self.record_starts, shifted_starts])
        for buffered, stream, length in zip(self.streams, streams, lengths, strict=True):
            buffered += stream[:length].data

    def pop_records(self, count: int, is_fastq: bool) -> SequenceBatch:
        """Remove and return the first `count` records."""
        offsets = np.concatenate([self.record_starts, [self._get_end_offsets()]])
        stops = offsets[count, [0, 1, 1]]
        headers, residues, qualities = (
            np.frombuffer(stream, np.uint8)[:stop]
            for stream, stop in zip(self.streams, stops, strict=True)
        )
        batch = SequenceBatch(
            RaggedArray(headers, offsets[: count + 1, 0].copy()),
            RaggedArray(residues, offsets[: count + 1, 1].copy()),
            qualities if is_fastq else None,
            self.source,
            self.first_index,
            self.residue_offset,
        )
        self.streams = [stream[stop:] for stream, stop in zip(self.streams, stops, strict=True)]
        self.record_starts = self.record_starts[count:] - offsets[count]
        self.first_index, self.residue_offset = self.first_index + count, 0
        return batch

    def pop_partial_record(self) -> SequenceBatch:
        """Remove and return all but the last residue, so that the continuation is never empty."""
        last_residue = bytearray([self.streams[parser.RESIDUES].pop()])
        header = self.streams[parser.HEADER][self.record_starts[-1, 0] :]
        batch = self.pop_records(len(self), is_fastq=False)
        self.streams = [header, last_residue, bytearray()]
        self.record_starts = np.zeros((1, 2), np.int64)
        self.first_index -= 1
        self.residue_offset = int(batch.lengths[-1]) + batch.residue_offset * (len(batch) == 1)
        return replace(batch, is_continued=True)


def read_fastx(
    stream: io.BufferedReader,
    source: str,
    batch_bytes: int,
    split_records: bool,
    keep_digits: bool,
    merge_headers: bool,
) -> Iterator[SequenceBatch]:
    """Parse a stream, with the options of `read_batches`."""
    lanes = Lanes(np.uint8)
    text = np.empty(batch_bytes + lanes.width, np.uint8)
    streams, lengths = np.empty((3, len(text)), np.uint8), np.zeros(3, np.int64)
    record_starts = np.empty((batch_bytes // 2 + 1, 2), np.int64)
    state = np.zeros(parser.STATE_SIZE, np.int64)
    state[parser.MODE], state[parser.LINE_NUMBER] = parser.LINE_START, 1
    records = _RecordBuffer(source)
    read = functools.partial(read_available_bytes, stream) if split_records else stream.readinto
    while size := read(text[:batch_bytes].data):
        text[size : size + lanes.width] = ord("\n")
        status, start_count = parser.parse_chunk(
            lanes, text, size, keep_digits, merge_headers, state, streams, lengths, record_starts
        )
        if status != parser.SUCCESS:
            message = _ERROR_MESSAGES[status].format(length=state[parser.RESIDUE_COUNT])
            raise InputError(f"{source}, line {state[parser.LINE_NUMBER]}: {message}")
        records.extend(streams, lengths, record_starts[:start_count])
        is_fastq = bool(state[parser.IS_FASTQ])
        has_new_residues = state[parser.RESIDUE_COUNT] > 1 and lengths[parser.RESIDUES]
        if split_records and not is_fastq and has_new_residues:
            yield records.pop_partial_record()
        elif len(records) > 1:
            yield records.pop_records(len(records) - 1, is_fastq)
    if state[parser.REMAINING_QUALITY_COUNT]:
        raise InputError(
            f"{source}, line {state[parser.LINE_NUMBER]}: the last FASTQ record lacks qualities; "
            "the file may be truncated, so copy or download it again"
        )
    if len(records):
        yield records.pop_records(len(records), bool(state[parser.IS_FASTQ]))
