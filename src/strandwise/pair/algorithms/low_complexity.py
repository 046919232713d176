"""Low-complexity masking of search queries, with the window statistics of SEG and DUST."""

import math

import numpy as np

from strandwise.alignment.scoring import Scoring
from strandwise.columns.ragged_array import RaggedArray
from strandwise.pair.kernels.sequence_statistics import NO_KMER, WindowRule, flag_repetitive_kmers
from strandwise.seq.alphabet import PROTEIN

# SEG (Wootton and Federhen 1993): window length, and entropy limits in bits.
SEG_WINDOW, SEG_TRIGGER_ENTROPY, SEG_EXTENSION_ENTROPY = 12, 2.2, 2.5
# DUST (Morgulis et al. 2006): trinucleotides in a window, and the limit on pairs of equal ones.
# A homopolymer reaches the limit at 13 nt, so a primer with a shorter run is not masked.
DUST_WINDOW, DUST_MIN_PAIR_COUNT, DUST_MIN_COPIES = 30, 55, 3


def _build_seg_rule() -> WindowRule:
    """A full window of W residues has the entropy log2(W) - sum(c log2 c) / W."""
    counts = np.arange(SEG_WINDOW + 1)
    trigger, extension = (
        SEG_WINDOW * (math.log2(SEG_WINDOW) - entropy)
        for entropy in (SEG_TRIGGER_ENTROPY, SEG_EXTENSION_ENTROPY)
    )
    return WindowRule(SEG_WINDOW, counts * np.log2(np.maximum(counts, 1)), trigger, extension, 2)


def _build_dust_rule() -> WindowRule:
    counts, limit = np.arange(DUST_WINDOW + 1), float(DUST_MIN_PAIR_COUNT)
    return WindowRule(DUST_WINDOW, counts * (counts - 1) / 2, limit, limit, DUST_MIN_COPIES)


def mask_low_complexity(scoring: Scoring, sequences: RaggedArray) -> RaggedArray:
    """Return `sequences` with low-complexity residues replaced by X or N.

    Sequences of a literal alphabet, which has no wildcard, are returned unchanged.
    """
    alphabet, codes = scoring.alphabet, sequences.data
    if alphabet.is_nucleic:
        rule, kmer_length, base, wildcard = _build_dust_rule(), 3, 4, "N"
    elif alphabet.name == PROTEIN.name:
        rule, kmer_length, base, wildcard = _build_seg_rule(), 1, 20, "X"
    else:
        return sequences
    padded = np.append(codes, np.full(kmer_length, base, np.uint8))
    kmers, is_valid = np.zeros(len(codes), np.int8), np.ones(len(codes), bool)
    for shift in range(kmer_length):
        kmers = kmers * base + padded[shift:][: len(codes)].view(np.int8)
        is_valid &= padded[shift:][: len(codes)] < base
        if shift:
            is_valid[(sequences.offsets - shift)[sequences.offsets >= shift]] = False
    kmers[~is_valid] = NO_KMER
    flags, counts = np.zeros(len(codes), np.uint8), np.zeros(base**kmer_length, np.int64)
    flag_repetitive_kmers(kmers, sequences.offsets, rule, counts, flags)
    masked, kmer_starts = codes.copy(), np.flatnonzero(flags)
    for shift in range(kmer_length):
        masked[kmer_starts + shift] = alphabet.encoding_table[ord(wildcard)]
    return RaggedArray(masked, sequences.offsets)
