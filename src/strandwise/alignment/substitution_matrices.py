"""Substitution matrices, loaded by name or from a file in NCBI format."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scoring_matrices import ScoringMatrix

from strandwise.errors import InputError
from strandwise.io.files import open_text
from strandwise.seq.alphabet import MAX_ALPHABET_SIZE

MAX_SUBSTITUTION_SCORE = 10_000
_BUILT_IN_NAMES = ScoringMatrix.BUILTIN_MATRICES  # type: ignore[attr-defined]


@dataclass(frozen=True, eq=False)
class SubstitutionMatrix:
    """`scores[a, b]` is the score of `letters[a]` against `letters[b]`."""

    name: str
    letters: str
    scores: np.ndarray


def is_built_in(name: str | os.PathLike[str]) -> bool:
    """Return whether `name` names a matrix of the `scoring-matrices` package, in any case."""
    return isinstance(name, str) and name.upper() in _BUILT_IN_NAMES


def load_matrix(name: str | os.PathLike[str]) -> SubstitutionMatrix:
    """Load a built-in matrix, or else a file. Use `./BLOSUM62` for a file with a built-in name."""
    if is_built_in(name):
        matrix = ScoringMatrix.from_name(str(name).upper())
        if not matrix.is_integer():
            raise InputError(f"matrix {name} has fractional scores; choose an integer matrix")
        scores = np.array(matrix).astype(np.int32)
        return SubstitutionMatrix(str(matrix.name), matrix.alphabet, scores)
    if not Path(name).exists():
        raise InputError(
            f"{name}: no such matrix or file; give a file in NCBI format, "
            "or a name such as BLOSUM62, PAM250 or NUC.4.4"
        )
    return read_matrix(Path(name))


def read_matrix(path: Path) -> SubstitutionMatrix:
    """Read NCBI format: `#` comments, a header of column letters, and one row for each letter."""
    letters: list[str] = []
    rows: dict[str, list[int]] = {}
    line_number = 1
    with open_text(path) as lines:
        try:
            for line_number, line in enumerate(lines, 1):  # noqa: B007
                tokens = line.split()
                if not tokens or (tokens[0].startswith("#") and not _is_row(tokens, letters)):
                    continue
                if letters:
                    _add_row(tokens, letters, rows)
                else:
                    letters = _parse_header(tokens)
            if not letters:
                raise ValueError("the file contains no matrix; expected a header of column letters")
            if missing := [letter for letter in letters if letter not in rows]:
                raise ValueError(f"the file ends with no row for {missing[0]!r}")
        except ValueError as error:
            raise InputError(f"{path}, line {line_number}: {error}") from None
    scores = np.array([rows[letter] for letter in letters], np.int32)
    return SubstitutionMatrix(str(path), "".join(letters), scores)


def _is_row(tokens: list[str], letters: list[str]) -> bool:
    """Distinguish a comment from the row of the letter `#`."""
    return tokens[0] in letters and len(tokens) == len(letters) + 1


def _parse_header(tokens: list[str]) -> list[str]:
    for token in tokens:
        if len(token) != 1 or not "!" <= token <= "~":
            raise ValueError(f"{token[:20]!r} is not one letter; expected a header of letters")
        if tokens.count(token) > 1:
            raise ValueError(f"column {token!r} occurs twice in the header")
    if len(tokens) > MAX_ALPHABET_SIZE:
        raise ValueError(
            f"the header has {len(tokens)} letters; the maximum is {MAX_ALPHABET_SIZE}"
        )
    return tokens


def _add_row(tokens: list[str], letters: list[str], rows: dict[str, list[int]]) -> None:
    """Parse one row into `rows`. A row without a label belongs to the next letter of the header."""
    label = tokens[0]
    is_unlabelled = len(tokens) == len(letters) and label not in letters and label[-1].isdigit()
    if is_unlabelled and len(rows) < len(letters):
        tokens = [letters[len(rows)], *tokens]
    letter, *scores = tokens
    if letter not in letters or letter in rows:
        raise ValueError(f"row {letter[:20]!r} is a duplicate or is not in the header")
    if len(scores) != len(letters):
        raise ValueError(f"the row has {len(scores)} scores; expected {len(letters)}")
    rows[letter] = [_parse_score(token) for token in scores]


def _parse_score(token: str) -> int:
    try:
        score = float(token)
    except ValueError:
        raise ValueError(f"{token[:20]!r} is not a number") from None
    if not score.is_integer() or abs(score) > MAX_SUBSTITUTION_SCORE:
        raise ValueError(
            f"the score {token} must be an integer of magnitude at most {MAX_SUBSTITUTION_SCORE:,}"
        )
    return int(score)
