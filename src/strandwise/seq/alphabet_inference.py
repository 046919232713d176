"""Infers whether inputs are nucleotides or protein."""

import math
from dataclasses import dataclass

import numpy as np

from strandwise.errors import InputError
from strandwise.seq.alphabet import DNA, PROTEIN, RNA, Alphabet
from strandwise.seq.records import SequenceBatch

SAMPLE_SIZE = 100_000
# A shorter peptide may consist of the letters A, C, G and T by chance.
MIN_CONCLUSIVE_LENGTH = 30
MAX_NON_BASE_FRACTION = 0.1
CONCLUSIVE_LOG_ODDS = 10.0
MIN_DECISIVE_LOG_ODDS = math.log(10)

_BASES, _IUPAC_CODES = b"ACGT", b"RYSWKMBDHV"
# N and X mask residues in both alphabets, so they are no evidence for either.
_UNINFORMATIVE = b"NnXx-.*"
# Dirichlet parameters of a sequence's composition, for the letters of _BASES + _IUPAC_CODES.
_NUCLEOTIDE_PRIOR = (12.0,) * 4 + (0.6,) * 10
_PROTEIN_PRIOR = (0.8, 0.15, 0.7, 0.55, 0.55, 0.3, 0.65, 0.1, 0.6, 0.25, 0.005, 0.55, 0.25, 0.7)
_PROTEIN_PRIOR_TOTAL = 9.6  # includes the amino acids that are not IUPAC nucleotide codes


def _compute_log_likelihood(counts: np.ndarray, prior: tuple[float, ...], total: float) -> float:
    """Return the Dirichlet-multinomial log likelihood of a sequence with these letter counts."""
    pairs = zip(counts.tolist(), prior, strict=True)
    letter_terms = sum(math.lgamma(count + alpha) - math.lgamma(alpha) for count, alpha in pairs)
    return letter_terms + math.lgamma(total) - math.lgamma(total + int(counts.sum()))


@dataclass(frozen=True)
class _Composition:
    """The counts of the informative residues in a sample, with U counted as T."""

    nucleotide_counts: np.ndarray  # in the order of _BASES + _IUPAC_CODES
    total: int
    has_t: bool
    has_u: bool

    @classmethod
    def from_batches(cls, *batches: SequenceBatch) -> "_Composition":
        arrays = [batch.sequences.data for batch in batches]
        strided = [array[:: len(array) // SAMPLE_SIZE | 1].tobytes() for array in arrays]
        sample = b"".join(strided).translate(None, _UNINFORMATIVE).upper()
        counts = np.bincount(np.frombuffer(sample, np.uint8), minlength=256)
        t_count, u_count = counts[ord("T")], counts[ord("U")]
        counts[ord("T")] += u_count
        return cls(counts[list(_BASES + _IUPAC_CODES)], len(sample), t_count > 0, u_count > 0)

    @property
    def is_mostly_bases(self) -> bool:
        non_base_count = self.total - int(self.nucleotide_counts[: len(_BASES)].sum())
        return non_base_count <= MAX_NON_BASE_FRACTION * self.total

    @property
    def is_protein(self) -> bool:
        """Whether there are non-IUPAC letters, and too many non-bases to be typing errors."""
        return self.total > self.nucleotide_counts.sum() and not self.is_mostly_bases

    @property
    def is_nucleic(self) -> bool:
        if self.is_protein or self.total < MIN_CONCLUSIVE_LENGTH:
            return False
        return self.is_mostly_bases or self.log_odds > CONCLUSIVE_LOG_ODDS

    @property
    def log_odds(self) -> float:
        """The log likelihood ratio of degenerate nucleotides to protein."""
        counts = self.nucleotide_counts
        nucleic = _compute_log_likelihood(counts, _NUCLEOTIDE_PRIOR, sum(_NUCLEOTIDE_PRIOR))
        return nucleic - _compute_log_likelihood(counts, _PROTEIN_PRIOR, _PROTEIN_PRIOR_TOTAL)


def infer_alphabet(*batches: SequenceBatch) -> Alphabet:
    """Return DNA, RNA or PROTEIN, decided from one batch of each input together.

    An input that is conclusive decides for the others. Otherwise all inputs consist of IUPAC
    nucleotide codes, as both degenerate primers and some peptides do, and the likelihood ratio
    of their pooled composition decides.

    Raises:
        InputError: The inputs have different alphabets, or the evidence is ambiguous.
    """
    inputs = [(batch, _Composition.from_batches(batch)) for batch in batches]
    proteins = [batch for batch, composition in inputs if composition.is_protein]
    nucleic = [batch for batch, composition in inputs if composition.is_nucleic]
    if proteins and nucleic:
        raise InputError(
            f"{proteins[0].get_location(0)} looks like a protein, but "
            f"{nucleic[0].get_location(0)} looks like nucleotides; "
            "give inputs of one alphabet, or set --alphabet"
        )
    if proteins:
        return PROTEIN
    pooled = inputs[0][1] if len(inputs) == 1 else _Composition.from_batches(*batches)
    if not (nucleic or pooled.is_mostly_bases):
        if abs(pooled.log_odds) < MIN_DECISIVE_LOG_ODDS:
            location = next(batch for batch in batches if len(batch)).get_location(0)
            raise InputError(
                f"{location}: the sequences could be protein or degenerate nucleotides; "
                "set --alphabet to dna, rna or protein"
            )
        if pooled.log_odds < 0:
            return PROTEIN
    return RNA if pooled.has_u and not pooled.has_t else DNA
