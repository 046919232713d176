"""Background residue frequencies, and the treatment of degenerate residue codes."""

import functools

import numpy as np

from strandwise.hmm.kernels.data_layout import CODE_COUNT
from strandwise.seq import Alphabet

# Swiss-Prot 50.8, the composition that HMMER's scores and statistics assume.
_AMINO_ACID_FREQUENCIES = np.array(
    [
        *(0.0787945, 0.0151600, 0.0535222, 0.0668298, 0.0397062, 0.0695071, 0.0229198),
        *(0.0590092, 0.0594422, 0.0963728, 0.0237718, 0.0414386, 0.0482904, 0.0395639),
        *(0.0540978, 0.0683364, 0.0540687, 0.0673417, 0.0114135, 0.0304133),
    ]
)
_AMINO_ACID_FREQUENCIES /= _AMINO_ACID_FREQUENCIES.sum()
_DEGENERATE_AMINO_ACIDS = {"B": "DN", "J": "IL", "Z": "EQ", "U": "C", "O": "K", "*": ""}


def get_canonical_residues(alphabet: Alphabet) -> str:
    """Return the 20 or 4 residues that a match state emits, in the order of their codes."""
    return alphabet.symbols[:20]


def get_standard_background(alphabet: Alphabet) -> np.ndarray:
    """Return HMMER's null model frequencies: Swiss-Prot's for protein, else uniform."""
    return np.full(4, 0.25) if alphabet.is_nucleic else _AMINO_ACID_FREQUENCIES


@functools.cache
def build_degeneracy_matrix(alphabet: Alphabet) -> np.ndarray:
    """Return P(residue | code) as (CODE_COUNT, residues). Rows of `*` and unused codes are zero."""
    residues, background = get_canonical_residues(alphabet), get_standard_background(alphabet)
    matrix = np.zeros((CODE_COUNT, len(residues)))
    for code, symbol in enumerate(alphabet.symbols + alphabet.ambiguous[:1]):
        members = symbol if symbol in residues else _DEGENERATE_AMINO_ACIDS.get(symbol, residues)
        for index in map(residues.index, members):
            matrix[code, index] = background[index]
    return matrix / np.maximum(matrix.sum(1, keepdims=True), 1e-300)
