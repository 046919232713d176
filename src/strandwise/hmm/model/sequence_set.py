"""The sequences to train on or to align, held in memory."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.columns.ragged_array import RaggedArray
from strandwise.errors import InputError
from strandwise.seq import DNA, PROTEIN, RNA, Alphabet, SequenceBatch
from strandwise.seq.alignments import InputAlignment
from strandwise.seq.alphabet import strip_final_stops
from strandwise.seq.alphabet_inference import infer_alphabet
from strandwise.seq.formats.stockholm import GAP_CHARACTERS

_IS_GAP = np.zeros(256, bool)
_IS_GAP[list(GAP_CHARACTERS.encode())] = True
_MIN_CONCLUSIVE_RESIDUES = 100


@dataclass(frozen=True)
class SequenceSet:
    """Records without gaps, and their residue codes at the same offsets."""

    records: SequenceBatch
    alphabet: Alphabet
    encoded: EncodedSequences

    @classmethod
    def from_records(cls, records: SequenceBatch, alphabet: Alphabet | None = None) -> Self:
        """Remove gaps and encode the records. The alphabet is inferred if it is None."""
        records = remove_gaps(records)
        alphabet = alphabet or infer_alphabet(records)
        encoded = EncodedSequences.from_ragged(alphabet.encode(records))
        if alphabet == PROTEIN:
            records = replace(records, sequences=strip_final_stops(records))
        return cls(records, alphabet, encoded)


def remove_gaps(batch: SequenceBatch) -> SequenceBatch:
    """Convert aligned rows to unaligned sequences."""
    data, offsets = batch.sequences.data, batch.sequences.offsets
    text = data.tobytes()
    if not any(gap in text for gap in GAP_CHARACTERS.encode()):
        return batch
    is_gap = _IS_GAP[data]
    sequences = RaggedArray(
        data[~is_gap], offsets - np.searchsorted(np.flatnonzero(is_gap), offsets)
    )
    return replace(batch, sequences=sequences, qualities=None)


def parse_alphabet(name: str) -> Alphabet:
    """Return the alphabet called dna, rna or protein; a profile HMM has no custom alphabets."""
    alphabet = Alphabet.from_name(name)
    if alphabet not in (DNA, RNA, PROTEIN):
        raise InputError(f"alphabet must be dna, rna or protein, not {name!r}")
    return alphabet


def require_protein(records: SequenceBatch, model_name: str) -> None:
    """Refuse nucleotides for a protein model, which would accept their symbols as amino acids."""
    sample = records.sequences.data[:100_000].tobytes().upper().translate(None, b"NX-.")
    non_base_count = len(sample.translate(None, b"ACGTU"))
    # A homopolymer or a repeat such as (GA)n is also a plausible peptide.
    distinct_base_count = sum(base in sample for base in b"ACGTU")
    if (
        len(sample) >= _MIN_CONCLUSIVE_RESIDUES
        and non_base_count <= len(sample) / 20
        and distinct_base_count > 3
    ):
        prefix = f"{records.source}: " if records.source else ""
        raise InputError(
            f"{prefix}the sequences are nucleotides, but {model_name} is a protein model; "
            "translate them, or use a nucleotide model"
        )


def derive_model_name(name: str | None, source: str) -> str:
    """Return `name` as one word, else the stem of the file `source`, else "model"."""
    stem = Path(source).name.partition(".")[0] if source != "standard input" else ""
    return "_".join((name or stem).split()) or "model"


def get_only_alignment(alignments: Iterator[InputAlignment]) -> InputAlignment:
    """Return the alignment of an input that must contain one family."""
    first, *others = itertools.islice(alignments, 2)
    if others:
        raise InputError(
            f"{first.rows.source}: the file contains several Stockholm alignments; "
            "`hmm build` makes a model of each, or extract one with `esl-afetch FILE NAME`"
        )
    return first
