"""Encoded sequences with trailing padding, so that kernels can load a vector at any residue."""

import numpy as np

from strandwise.alignment.scoring import Scoring
from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.columns.ragged_array import RaggedArray
from strandwise.pair.kernels.sequence_statistics import find_max_segment_sums
from strandwise.pair.kernels.striped_rows import ROW_PADDING
from strandwise.seq.alphabet import translate_bytes


def pad_codes(*arrays: np.ndarray) -> np.ndarray:
    """Concatenate code arrays and append the padding."""
    return np.concatenate([*arrays, np.zeros(ROW_PADDING, np.uint8)])


def copy_padded(sequences: EncodedSequences) -> EncodedSequences:
    """Return a padded copy that holds only the referenced codes, to send to a worker."""
    compact = sequences.compact()
    return compact._replace(codes=pad_codes(compact.codes))


def build_strands(scoring: Scoring, codes: RaggedArray, strand_count: int = 1) -> EncodedSequences:
    """Return each record, followed by its reverse complement if `strand_count` is 2."""
    starts, lengths = codes.offsets[:-1], np.diff(codes.offsets)
    if strand_count == 1:
        return EncodedSequences(pad_codes(codes.data), starts, lengths)
    reverse_codes = translate_bytes(codes.data[::-1], scoring.complement)
    starts = np.column_stack([starts, 2 * len(reverse_codes) - codes.offsets[1:]]).reshape(-1)
    return EncodedSequences(pad_codes(codes.data, reverse_codes), starts, lengths.repeat(2))


def list_strand_indices(record_indices: np.ndarray, strand_count: int) -> np.ndarray:
    """Return the indices, in the result of `build_strands`, of all strands of some records."""
    return (record_indices[:, None] * strand_count + np.arange(strand_count)).reshape(-1)


def compute_perfect_scores(scoring: Scoring, sequences: EncodedSequences) -> np.ndarray:
    """Return the local score of each sequence against an exact, unambiguous copy of itself."""
    matrix, is_unambiguous = scoring.matrix.astype(np.int64), scoring.is_unambiguous
    code_scores = np.where(is_unambiguous, matrix.diagonal(), matrix[:, is_unambiguous].max(1))
    perfect_scores = np.zeros(sequences.size, np.int64)
    codes, starts, lengths = map(np.ascontiguousarray, sequences)
    find_max_segment_sums(codes, starts, lengths, code_scores, perfect_scores)
    return perfect_scores
