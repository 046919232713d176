"""The scoring keywords of the public functions. Importing this module does not load Numba."""

import os
from typing import TypedDict


class ScoringKeywords(TypedDict, total=False):
    """Keyword arguments that define a scoring scheme. An omitted or None value is the default.

    Penalties may have either sign. A gap of k residues costs `gap_open + (k - 1) * gap_extend`.

    Attributes:
        match: Score of two identical residues.
        mismatch: Penalty for two different residues.
        ambiguous: Score of N, X or any other ambiguity code against every residue.
        matrix: Name of a substitution matrix, such as "BLOSUM62", or the path of a file in NCBI
            format. Excludes `match` and `mismatch`.
        gap_open: Penalty for the first residue of a gap.
        gap_extend: Penalty for each further residue, from 1 to `gap_open`.
        alphabet: "dna", "rna", "protein", or the letters of a literal alphabet. The default is
            the alphabet of `matrix`, or else is inferred from the sequences.
    """

    match: int | None
    mismatch: int | None
    ambiguous: int | None
    matrix: str | os.PathLike[str] | None
    gap_open: int | None
    gap_extend: int | None
    alphabet: str | None


class TwoPieceScoringKeywords(ScoringKeywords, total=False):
    """`ScoringKeywords` with a second affine gap cost, which makes long gaps cheaper.

    A gap of k residues costs the smaller of `gap_open + (k - 1) * gap_extend` and
    `gap_open2 + (k - 1) * gap_extend2`. Set both keywords or neither.

    Attributes:
        gap_open2: Penalty for the first residue of a gap under the second cost.
        gap_extend2: Penalty for each further residue, from 1 to `gap_open2`.
    """

    gap_open2: int | None
    gap_extend2: int | None
