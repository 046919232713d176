"""Alignments as SAM, with the tags AS and NM."""

import tempfile
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

import numpy as np

from strandwise.alignment.sam import (
    FLAG_REVERSE,
    FLAG_SECONDARY,
    FLAG_UNMAPPED,
    format_sam_header,
    format_sam_lines,
)
from strandwise.columns.string_array import StringArray
from strandwise.errors import InputError
from strandwise.pair.model.alignment_batch import AlignmentBatch

UNKNOWN_MAPPING_QUALITY = 255
CHUNK_BYTES = 1 << 20


class _SpooledLine(NamedTuple):
    score: int
    offset: int


def format_sam(batches: Iterable[AlignmentBatch]) -> Iterator[bytes]:
    """Yield the file in chunks. Records are spooled, because the header lists every target.

    If one query is aligned to many targets, all but its best alignment are secondary.
    """
    target_lengths: dict[str, int] = {}
    primary: _SpooledLine | None = None
    with tempfile.TemporaryFile() as spool:
        for batch in batches:
            if not (batch.alphabet and batch.alphabet.is_nucleic):
                raise InputError("SAM holds only DNA and RNA; choose another format")
            _add_targets(batch, target_lengths)
            lines, best = _format_records(batch), int(batch.scores.argmax())
            if batch.has_repeated_query and not (primary and primary.score >= batch.scores[best]):
                primary = _SpooledLine(batch.scores[best], spool.tell() + int(lines.starts[best]))
            spool.write(lines.data.tobytes())
        yield format_sam_header(target_lengths)
        spool.seek(0)
        if primary:
            yield from _read_through_primary(spool, primary.offset)
        yield from iter(lambda: spool.read(CHUNK_BYTES), b"")


def _read_through_primary(spool: IO[bytes], offset: int) -> Iterator[bytes]:
    """Yield the lines before `offset`, and the line there without its secondary flag."""
    while chunk := spool.read(min(CHUNK_BYTES, offset - spool.tell())):
        yield chunk
    name, flag, rest = spool.readline().split(b"\t", 2)
    yield b"%s\t%d\t%s" % (name, int(flag) & ~FLAG_SECONDARY, rest)


def _add_targets(batch: AlignmentBatch, target_lengths: dict[str, int]) -> None:
    target = batch.target
    assert target.record_indices is not None
    rows = np.unique(target.record_indices, return_index=True)[1]
    for name, length in zip(
        target.names[rows].tolist(), target.lengths[rows].tolist(), strict=True
    ):
        if name in "*=" or (length and target_lengths.setdefault(name, length) != length):
            raise InputError(f"the target name {name!r} is reserved or repeated; SAM needs another")


def _format_records(batch: AlignmentBatch) -> StringArray:
    query, target = batch.query, batch.target
    assert batch.cigars and query.batch and query.record_indices is not None
    is_mapped = (query.ends > query.starts) & (target.ends > target.starts)
    flags = np.where(is_mapped, batch.is_minus * FLAG_REVERSE, FLAG_UNMAPPED)
    clip_lengths = np.array([query.starts, query.lengths - query.ends])
    return format_sam_lines(
        records=query.batch,
        record_indices=query.record_indices,
        names=query.names,
        flags=flags + FLAG_SECONDARY * batch.has_repeated_query,
        reference_names=target.names,
        reference_starts=target.starts,
        mapping_qualities=UNKNOWN_MAPPING_QUALITY,
        clip_lengths=np.where(batch.is_minus, clip_lengths[::-1], clip_lengths),
        cigars=batch.cigars,
        scores=batch.scores,
    )
