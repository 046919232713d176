"""Base codes and the canonical base pairs."""

import numpy as np

from strandwise.rna.kernels.bytecode_format import CODE_COUNT as CODE_COUNT

BASES = "ACGU"
UNKNOWN_BASE = CODE_COUNT - 1  # any other letter, or a position outside the sequence
GAP = CODE_COUNT  # in an alignment
CANONICAL_PAIRS = ("AU", "CG", "GC", "GU", "UA", "UG")


def encode_bases(sequence: str) -> tuple[int, ...]:
    """Return the code of each letter of `sequence`, which must be A, C, G, U or N."""
    return tuple(map(f"{BASES}N".index, sequence))


PAIR_CODES = [encode_bases(pair) for pair in CANONICAL_PAIRS]
CAN_PAIR = np.zeros((CODE_COUNT, CODE_COUNT), bool)
CAN_PAIR[tuple(zip(*PAIR_CODES, strict=True))] = True


def encode_kmers(codes: np.ndarray, kmer_length: int) -> np.ndarray:
    """Return the k-mer that starts at each position, as a base-CODE_COUNT integer.

    The result has the shape of `codes`. The last `kmer_length - 1` values of a row are undefined.
    """
    kmers = np.convolve(codes.ravel(), CODE_COUNT ** np.arange(kmer_length))
    return kmers[kmer_length - 1 :].reshape(codes.shape)
