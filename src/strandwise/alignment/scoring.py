"""Scoring schemes: validates the user's options and builds the substitution table."""

import functools
import os
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from strandwise.alignment.substitution_matrices import (
    MAX_SUBSTITUTION_SCORE,
    SubstitutionMatrix,
    load_matrix,
)
from strandwise.errors import InputError
from strandwise.seq.alphabet import DNA, PROTEIN, RNA, Alphabet, reverse_complement

MAX_GAP_PENALTY = 1_000_000
AMINO_ACIDS = PROTEIN.symbols[:20]
DEFAULT_PROTEIN_MATRIX = "BLOSUM62"
DEFAULT_PROTEIN_GAPS = (12, 1)
DEFAULT_AMBIGUOUS_SCORE = -1
IUPAC_BASES = {
    "R": "AG", "Y": "CT", "S": "CG", "W": "AT", "K": "GT", "M": "AC",
    "B": "CGT", "D": "AGT", "H": "ACT", "V": "ACG",
}  # fmt: skip


class ScoringDefaults(NamedTuple):
    """An engine's default scheme for nucleotides and literal alphabets, with positive penalties.

    With `iupac_matches`, each IUPAC code has its own row of the matrix and matches the bases that
    it stands for. Otherwise all codes share the row of N.
    """

    match: int
    mismatch: int
    gap_open: int
    gap_extend: int
    iupac_matches: bool = False


PAIR_DEFAULTS = ScoringDefaults(2, 3, 7, 2, iupac_matches=True)


@dataclass(frozen=True, eq=False)
class Scoring:
    """A validated scheme. `matrix[a, b]` (int32) is the score of the codes a and b of `alphabet`.

    A gap of k residues costs `gap_open + (k - 1) * gap_extend`, with gap_open >= gap_extend >= 1.
    `long_gap` is an optional second (open, extend), with a higher open and a lower extend penalty.
    A gap then costs the smaller of the two.
    """

    alphabet: Alphabet
    matrix: np.ndarray
    gap_open: int
    gap_extend: int
    long_gap: tuple[int, int] | None = None

    @functools.cached_property
    def max_score(self) -> int:
        """The highest substitution score."""
        return int(self.matrix.max())

    @functools.cached_property
    def min_score(self) -> int:
        """The lowest substitution score."""
        return int(self.matrix.min())

    @functools.cached_property
    def complement(self) -> np.ndarray:
        """The complement of each code: `complement[codes[::-1]]` is the reverse complement."""
        symbols = _list_symbols(self.alphabet)
        if self.alphabet.is_nucleic:
            symbols = reverse_complement(symbols)[::-1]
        return np.frombuffer(
            bytearray(symbols.encode().translate(self.alphabet.encoding_table)), np.uint8
        )

    @functools.cached_property
    def is_unambiguous(self) -> np.ndarray:
        """Whether each code stands for one residue. Only such a code can form an identity."""
        ambiguity_codes = _get_ambiguity_codes(self.alphabet)
        symbols = _list_symbols(self.alphabet).upper()
        return np.array([symbol not in ambiguity_codes for symbol in symbols])

    def compute_gap_cost(self, lengths: Any) -> Any:
        """Return the penalty of a gap, for a length or an array of lengths. Length 0 costs 0."""
        costs = self.gap_open + (lengths - 1) * self.gap_extend
        if self.long_gap:
            costs = np.minimum(costs, self.long_gap[0] + (lengths - 1) * self.long_gap[1])
        return costs * (lengths > 0)

    def count_strands(self, strand: str | None) -> int:
        """Validate the `strand` option, and return the number of strands to align: 1 or 2."""
        if strand not in (None, "both", "forward"):
            raise InputError(f"strand must be both or forward, not {strand!r}")
        if strand == "both" and not self.alphabet.is_nucleic:
            raise InputError("strand cannot be both: only DNA and RNA have two strands")
        return 2 if strand != "forward" and self.alphabet.is_nucleic else 1


@dataclass(frozen=True, kw_only=True)
class ScoringOptions:
    """The values of `TwoPieceScoringKeywords` before validation. None selects the default."""

    match: int | None = None
    mismatch: int | None = None
    ambiguous: int | None = None
    matrix: str | os.PathLike[str] | None = None
    gap_open: int | None = None
    gap_extend: int | None = None
    gap_open2: int | None = None
    gap_extend2: int | None = None
    alphabet: str | None = None
    case_sensitive: bool = False

    @functools.cached_property
    def _loaded_matrix(self) -> SubstitutionMatrix | None:
        return None if self.matrix is None else load_matrix(self.matrix)

    @functools.cached_property
    def stated_alphabet(self) -> Alphabet | None:
        """The alphabet set by `alphabet` or `matrix`, or None if it must be inferred."""
        if self.alphabet is not None:
            return Alphabet.from_name(self.alphabet, self.case_sensitive)
        if self._loaded_matrix:
            return _infer_matrix_alphabet(self._loaded_matrix, self.case_sensitive)
        return None

    @property
    def keep_digits(self) -> bool:
        """Whether the alphabet contains digits, which readers otherwise skip."""
        alphabet = self.stated_alphabet
        return alphabet is not None and any(map(str.isdigit, alphabet.symbols))

    def resolve(
        self, inferred_alphabet: Alphabet = DNA, defaults: ScoringDefaults = PAIR_DEFAULTS
    ) -> Scoring:
        """Validate the options and return their scheme.

        `inferred_alphabet` applies only if `stated_alphabet` is None.
        """
        alphabet = self.stated_alphabet or replace(
            inferred_alphabet, case_sensitive=self.case_sensitive
        )
        has_match_scores = self.match is not None or self.mismatch is not None
        matrix, default_gaps = self._loaded_matrix, (defaults.gap_open, defaults.gap_extend)
        if matrix and has_match_scores:
            raise InputError("set either matrix, or match and mismatch, but not both")
        if alphabet.name == PROTEIN.name and not has_match_scores:
            matrix = matrix or load_matrix(DEFAULT_PROTEIN_MATRIX)
            default_gaps = DEFAULT_PROTEIN_GAPS
        iupac_matches = alphabet.is_nucleic and defaults.iupac_matches and self.ambiguous is None
        if alphabet.is_nucleic and alphabet.case_sensitive and not matrix:
            alphabet = _add_lowercase_codes(alphabet)
        if alphabet.is_nucleic and (matrix or iupac_matches):
            alphabet = replace(
                alphabet, symbols=alphabet.symbols + alphabet.ambiguous, ambiguous=""
            )
        if matrix:
            scores = _reorder_matrix(matrix, alphabet)
        else:
            scores = self._build_match_matrix(alphabet, defaults)
        scoring = Scoring(alphabet, scores, *self._resolve_gap_costs(*default_gaps))
        if self.ambiguous is not None or not matrix:
            is_ambiguous = ~scoring.is_unambiguous
            scores[is_ambiguous] = scores[:, is_ambiguous] = _validate_integer(
                "ambiguous", self.ambiguous, DEFAULT_AMBIGUOUS_SCORE, MAX_SUBSTITUTION_SCORE
            )
        if iupac_matches:
            _score_iupac_codes(alphabet, scores, matrix.letters.upper() if matrix else "")
        return scoring

    def _build_match_matrix(self, alphabet: Alphabet, defaults: ScoringDefaults) -> np.ndarray:
        limit = MAX_SUBSTITUTION_SCORE
        match = _validate_integer("match", self.match, defaults.match, limit)
        mismatch = abs(_validate_integer("mismatch", self.mismatch, defaults.mismatch, limit))
        if match < 1:
            raise InputError(f"match must be at least 1, not {match}")
        return np.where(np.eye(alphabet.size, dtype=bool), match, -mismatch).astype(np.int32)

    def _resolve_gap_costs(
        self, default_open: int, default_extend: int
    ) -> tuple[int, int, tuple[int, int] | None]:
        """Order the two costs by their opening penalty, and drop one that is never the smaller."""
        first = _validate_gap_cost("", self.gap_open, self.gap_extend, default_open, default_extend)
        if self.gap_open2 is None and self.gap_extend2 is None:
            return *first, None
        if self.gap_open2 is None or self.gap_extend2 is None:
            raise InputError("set both gap_open2 and gap_extend2, or neither")
        second = _validate_gap_cost("2", self.gap_open2, self.gap_extend2, 0, 0)
        short_gap, long_gap = sorted([first, second])
        return *short_gap, long_gap if long_gap[1] < short_gap[1] else None


def _validate_gap_cost(
    suffix: str,
    gap_open: int | None,
    gap_extend: int | None,
    default_open: int,
    default_extend: int,
) -> tuple[int, int]:
    open_name, extend_name = f"gap_open{suffix}", f"gap_extend{suffix}"
    gap_open = abs(_validate_integer(open_name, gap_open, default_open, MAX_GAP_PENALTY))
    gap_extend = abs(_validate_integer(extend_name, gap_extend, default_extend, MAX_GAP_PENALTY))
    if gap_extend < 1:
        raise InputError(f"{extend_name} must be at least 1, not 0")
    if gap_extend > gap_open:
        raise InputError(
            f"{extend_name} ({gap_extend}) must not exceed {open_name} ({gap_open}); "
            f"a gap of length k costs {open_name} + (k - 1) * {extend_name}"
        )
    return gap_open, gap_extend


def _validate_integer(name: str, value: int | None, default: int, limit: int) -> int:
    if value is None:
        return default
    if not abs(value) <= limit or value != int(value):
        raise InputError(f"{name} must be an integer of magnitude at most {limit:,}, not {value}")
    return int(value)


def _list_symbols(alphabet: Alphabet) -> str:
    """Return the letter of each code."""
    return alphabet.decode(np.arange(alphabet.size))


def _get_ambiguity_codes(alphabet: Alphabet) -> str:
    if alphabet.is_nucleic:
        return DNA.ambiguous
    return "BJZX" if alphabet.name == PROTEIN.name else ""


def _add_lowercase_codes(alphabet: Alphabet) -> Alphabet:
    return replace(
        alphabet,
        symbols=alphabet.symbols + alphabet.symbols.lower(),
        ambiguous=alphabet.ambiguous + alphabet.ambiguous.lower(),
        synonyms=(*alphabet.synonyms, *map(str.lower, alphabet.synonyms)),
    )


def _score_iupac_codes(alphabet: Alphabet, scores: np.ndarray, scored_letters: str) -> None:
    """Give each IUPAC code that is not in `scored_letters` the best scores of its bases."""
    for view in (scores, scores.T):
        for code, letter in enumerate(alphabet.symbols):
            if letter.upper() in IUPAC_BASES and letter.upper() not in scored_letters:
                bases = IUPAC_BASES[letter.upper()]
                bases = bases.lower() if letter.islower() else bases
                view[code] = view[list(bases.encode().translate(alphabet.encoding_table))].max(0)


def _infer_matrix_alphabet(matrix: SubstitutionMatrix, case_sensitive: bool) -> Alphabet:
    letters = set(matrix.letters if case_sensitive else matrix.letters.upper())
    if len(letters) < len(matrix.letters):
        raise InputError(
            f"{matrix.name}: some letters differ only in case; "
            "remove them, or scan with case_sensitive"
        )
    for alphabet in (DNA, RNA):
        if set(alphabet.symbols) <= letters <= set("ACGTUX*" + alphabet.ambiguous):
            return replace(alphabet, case_sensitive=case_sensitive)
    if set(AMINO_ACIDS) <= letters <= set(PROTEIN.symbols):
        return replace(PROTEIN, case_sensitive=case_sensitive)
    return Alphabet(matrix.letters, matrix.letters, case_sensitive=case_sensitive)


def _reorder_matrix(matrix: SubstitutionMatrix, alphabet: Alphabet) -> np.ndarray:
    """Return the scores in the order of `alphabet`. A missing rare letter scores as N or X."""
    normalize_case = str if alphabet.case_sensitive else str.upper
    row_indices = {normalize_case(letter): row for row, letter in enumerate(matrix.letters)}
    required_letters, wildcard = alphabet.symbols, ""
    if alphabet.is_nucleic:
        for letter, synonym in ("TU", "UT"):
            if letter in row_indices:
                row_indices.setdefault(synonym, row_indices[letter])
        required_letters, wildcard = alphabet.symbols[:4], "N"
    elif alphabet.name == PROTEIN.name:
        required_letters, wildcard = AMINO_ACIDS, "X"
    for letter in required_letters:
        if normalize_case(letter) not in row_indices:
            raise InputError(
                f"matrix {matrix.name} has no scores for {letter!r} of the {alphabet.name} "
                "alphabet; choose another matrix or alphabet"
            )
    padded_scores = np.pad(matrix.scores, (0, 1), constant_values=DEFAULT_AMBIGUOUS_SCORE)
    wildcard_row = row_indices.get(wildcard, -1)
    rows = [
        row_indices.get(normalize_case(symbol), wildcard_row) for symbol in _list_symbols(alphabet)
    ]
    return padded_scores[np.ix_(rows, rows)]
