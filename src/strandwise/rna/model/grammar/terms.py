"""The right-hand side of a rule: a sum of score terms. Minus infinity forbids a derivation."""

import string
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from strandwise.rna.model.grammar.affine_expressions import AffineExpression
from strandwise.rna.model.nucleotides import CODE_COUNT


@dataclass(frozen=True, eq=False)
class Term:
    """A score that is looked up at `indices`."""

    indices: tuple[AffineExpression, ...]

    @property
    def variables(self) -> set[AffineExpression]:
        return {variable for index in self.indices for variable in index.variables}

    def substitute(self, values: Mapping[AffineExpression, AffineExpression]) -> Self:
        return replace(self, indices=tuple(index.substitute(values) for index in self.indices))


@dataclass(frozen=True, eq=False)
class CellTerm(Term):
    """A cell of `matrix`. With a `candidate_filter`, the fill visits only its candidates."""

    matrix: Any
    candidate_filter: Any = None


@dataclass(frozen=True, eq=False)
class BaseTerm(Term):
    """The entry of `table` for the base codes at the sequence positions `indices`."""

    table: np.ndarray


@dataclass(frozen=True, eq=False)
class TableTerm(Term):
    """The entry of `table` at `indices`, which the rule's conditions must keep in bounds."""

    table: np.ndarray


@dataclass(frozen=True, eq=False)
class SeriesTerm(Term):
    """An element of a named array that the model computes per sequence, by position or length."""

    series: str


@dataclass(frozen=True)
class ScoreSum:
    """The sum of `terms` and `constant`, defined where all `conditions` hold."""

    terms: tuple[Term, ...] = ()
    constant: int = 0
    conditions: tuple[AffineExpression, ...] = ()

    def __add__(self, other: "ScoreSum | int") -> "ScoreSum":
        if not isinstance(other, ScoreSum):
            return ScoreSum(self.terms, self.constant + int(other), self.conditions)
        conditions = self.conditions + other.conditions
        return ScoreSum(self.terms + other.terms, self.constant + other.constant, conditions)

    def __radd__(self, other: int) -> "ScoreSum":
        return self + other

    def __sub__(self, other: int) -> "ScoreSum":
        return self + -other

    def __rmul__(self, is_present: int) -> "ScoreSum":
        """Return the sum if `is_present` is 1, and the empty sum if it is 0."""
        return self if is_present else ScoreSum()

    def negate(self) -> "ScoreSum":
        """Return the negative of a sum of base terms. Forbidden entries stay forbidden."""
        terms = []
        for term in self.terms:
            assert isinstance(term, BaseTerm)
            table = np.where(np.isfinite(term.table), -term.table, -np.inf)
            terms.append(replace(term, table=table))
        return ScoreSum(tuple(terms), -self.constant, self.conditions)

    def where(self, *conditions: AffineExpression) -> "ScoreSum":
        """Return the sum restricted to the indices that satisfy `conditions`."""
        return self + ScoreSum(conditions=conditions)

    def substitute(self, values: Mapping[AffineExpression, AffineExpression]) -> "ScoreSum":
        return ScoreSum(
            tuple(term.substitute(values) for term in self.terms),
            self.constant,
            tuple(condition.substitute(values) for condition in self.conditions),
        )

    @property
    def cells(self) -> list[CellTerm]:
        return [term for term in self.terms if isinstance(term, CellTerm)]

    @property
    def variables(self) -> set[AffineExpression]:
        return {variable for term in self.terms for variable in term.variables}


def _to_expressions(values: Iterable[AffineExpression | int]) -> tuple[AffineExpression, ...]:
    return tuple(map(AffineExpression.from_value, values))


def index_by_bases(table: np.ndarray) -> Callable[..., ScoreSum]:
    """Return a function from sequence positions to a `BaseTerm` of `table`."""
    return lambda *positions: ScoreSum((BaseTerm(_to_expressions(positions), table),))


def index_table(table: np.ndarray) -> Callable[..., ScoreSum]:
    """Return a function from indices to a `TableTerm` of `table`."""
    return lambda *indices: ScoreSum((TableTerm(_to_expressions(indices), table),))


def index_series(name: str) -> Callable[[AffineExpression | int], ScoreSum]:
    """Return a function from an index to a `SeriesTerm` of the series `name`."""
    return lambda index: ScoreSum((SeriesTerm(_to_expressions([index]), name),))


def _broadcast_table(term: BaseTerm, positions: list[AffineExpression]) -> np.ndarray:
    """Return `term.table` with one axis per position, of length 1 where it is unused."""
    subscripts = dict(zip(positions, string.ascii_letters, strict=False))
    input_axes = "".join(subscripts[position] for position in term.indices)
    output_axes = "".join(subscript for subscript in subscripts.values() if subscript in input_axes)
    shape = [CODE_COUNT if subscript in input_axes else 1 for subscript in subscripts.values()]
    return np.einsum(f"{input_axes}->{output_axes}", term.table).reshape(shape)


def list_positions(terms: Iterable[Term]) -> list[AffineExpression]:
    """Return the distinct indices of `terms` in a canonical order."""
    positions = {position for term in terms for position in term.indices}
    return sorted(positions, key=lambda position: (position.weights, position.constant))


def sum_tables(terms: Collection[BaseTerm], positions: list[AffineExpression]) -> np.ndarray:
    """Return the sum of the tables of `terms`, with one axis for each of `positions`."""
    total = np.zeros([CODE_COUNT] * len(positions))
    for term in terms:
        total += _broadcast_table(term, positions)
    return total


def compute_min_difference(
    alternatives: Iterable[tuple[ScoreSum, ScoreSum]], fixed_positions: Collection[AffineExpression]
) -> ScoreSum:
    """Return a lower bound on `minuend - subtrahend` over all such pairs in `alternatives`.

    The bound is a table over the bases at `fixed_positions`, minimised over all other bases. Only
    constants and base terms are included. Where every subtrahend is forbidden, it is 1e6.
    """
    minimum = np.array(1e6)
    for minuend, subtrahend in alternatives:
        minuend_terms, subtrahend_terms = (
            [term for term in side.terms if isinstance(term, BaseTerm)]
            for side in (minuend, subtrahend)
        )
        positions = [
            *fixed_positions,
            *(
                position
                for position in list_positions(minuend_terms + subtrahend_terms)
                if position not in fixed_positions
            ),
        ]
        subtracted = sum_tables(subtrahend_terms, positions) + subtrahend.constant
        is_finite = np.isfinite(subtracted)
        difference = (
            sum_tables(minuend_terms, positions)
            + minuend.constant
            - np.where(is_finite, subtracted, 0)
        )
        free_axes = tuple(range(len(fixed_positions), len(positions)))
        minimum = np.minimum(minimum, np.where(is_finite, difference, np.inf).min(axis=free_axes))
    return index_by_bases(minimum)(*fixed_positions)
