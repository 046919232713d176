"""Division of a stream of long nucleotide records into overlapping chunks."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.columns.ragged_array import (
    RaggedArray,
    compute_offsets,
    expand_ranges,
    expand_row_indices,
)
from strandwise.hmm.model.sequence_set import remove_gaps
from strandwise.seq import DNA, SequenceBatch


@dataclass(frozen=True)
class ChunkBatch:
    """Chunks of the records of `headers`, whose residues have been dropped from it.

    Attributes:
        chunks: The residue codes of the forward strand.
        records: For each chunk, the index of its record in `headers`.
        offsets: For each chunk, its start within its record.
        record_lengths: For each record, its number of residues so far.
        residue_count: The number of residues in the database so far.
    """

    headers: SequenceBatch
    chunks: EncodedSequences
    records: np.ndarray
    offsets: np.ndarray
    record_lengths: np.ndarray
    residue_count: int


def split_with_overlap(
    lengths: np.ndarray, stride: int, overlap: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cover each length with chunks of `stride + overlap` that start every `stride`.

    Returns each chunk's index into `lengths`, its start and its length.
    """
    counts = np.where(lengths > 0, np.maximum(-((overlap - lengths) // stride), 1), 0)
    parents = expand_row_indices(compute_offsets(counts))
    starts = expand_ranges(np.zeros_like(counts), counts) * stride
    return parents, starts, np.minimum(lengths[parents] - starts, stride + overlap)


def iter_chunk_batches(
    batches: Iterable[SequenceBatch], stride: int, overlap: int
) -> Iterator[ChunkBatch]:
    """Rechunk batches that may split records. Chunks do not depend on where the batches end."""
    pending, pending_offset, residue_count = np.empty(0, np.uint8), 0, 0  # of an unfinished record
    for batch in map(remove_gaps, batches):
        encoded = DNA.encode(batch)
        codes, lengths = np.concatenate([pending, encoded.data]), np.diff(encoded.offsets)
        residue_count += len(encoded.data)
        lengths[0] += len(pending)
        starts, record_offsets = compute_offsets(lengths)[:-1], np.zeros_like(lengths)
        record_offsets[0] = pending_offset
        record_lengths = record_offsets + lengths
        pending, pending_offset = codes[:0], 0
        if batch.is_continued:
            complete_length = max(lengths[-1] - overlap - 1, 0) // stride * stride
            pending, pending_offset = (
                codes[starts[-1] + complete_length :],
                record_offsets[-1] + complete_length,
            )
            lengths[-1] = complete_length and complete_length + overlap
        records, offsets, chunk_lengths = split_with_overlap(lengths, stride, overlap)
        chunks = EncodedSequences(codes, starts[records] + offsets, chunk_lengths)
        no_residues = RaggedArray(np.empty(0, np.uint8), np.zeros_like(encoded.offsets))
        headers = replace(batch, sequences=no_residues, qualities=None)
        yield ChunkBatch(
            headers,
            chunks,
            records,
            record_offsets[records] + offsets,
            record_lengths,
            residue_count,
        )
