"""Alphabets, sequence records, and readers of sequence and alignment files."""

from strandwise.seq.alphabet import DNA, PROTEIN, RNA, Alphabet
from strandwise.seq.readers import Sequences, is_single_sequence, read_batches, read_records
from strandwise.seq.records import Record, SequenceBatch

__all__ = [
    "DNA",
    "PROTEIN",
    "RNA",
    "Alphabet",
    "Record",
    "SequenceBatch",
    "Sequences",
    "is_single_sequence",
    "read_batches",
    "read_records",
]
