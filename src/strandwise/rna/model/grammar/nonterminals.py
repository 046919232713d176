"""A grammar: its nonterminals (DP matrices), their rules and their candidate filters."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from strandwise.rna.model.grammar.affine_expressions import (
    VARIABLE_NAMES,
    VARIABLES,
    AffineExpression,
    i,
    j,
    k,
    l,
)
from strandwise.rna.model.grammar.terms import CellTerm, ScoreSum


class Retention(enum.Enum):
    """How long cells stay in memory. The traceback recomputes those that are not permanent."""

    PERMANENT = enum.auto()
    THREE_COLUMNS = enum.auto()
    TEMPORARY = enum.auto()  # a gap matrix for one step, any other for one column


@dataclass(frozen=True)
class StorageLayout:
    """Which cells of a matrix are stored, and for how long.

    `axes` is "ij" (one segment), "iklj" (a gap matrix, on segments i..k and l..j), "ikj" or "ilj".
    """

    axes: str
    retention: Retention = Retention.PERMANENT
    paired_rows: bool = False  # only where k and l can pair
    paired_planes: bool = False  # only where l and j can pair
    is_square: bool = False  # j is a length, not a position, so every column has every i


@dataclass(eq=False)
class Nonterminal:
    """A DP matrix: the maximum score of one class of structures on each segment or segment pair.

    `pairs` names the axes that form base pairs in every such structure, as in ("ij",). The cells of
    an `is_input` matrix are written before the fill. Nested rules depend on the gap matrices only
    through matrices with `closes_pseudoknots` set.
    """

    name: str
    storage: StorageLayout
    conditions: tuple[AffineExpression, ...]
    pairs: tuple[str, ...] = ()
    is_input: bool = False
    closes_pseudoknots: bool = False
    requires_pseudoknots: bool = False  # omitted from a nested fold, where it would be empty
    # Its rule that extends cells at i can improve only on the results of its single-cell rule.
    is_left_closed: bool = False
    rules: list[ScoreSum] = field(default_factory=list)

    @property
    def axes(self) -> tuple[AffineExpression, ...]:
        return tuple(VARIABLES[VARIABLE_NAMES.index(name)] for name in self.storage.axes)

    @property
    def paired_axes(self) -> list[tuple[int, int]]:
        """`pairs` as indices into `axes`."""
        get_index = self.storage.axes.index
        return [(get_index(pair[0]), get_index(pair[1])) for pair in self.pairs]

    @property
    def domain(self) -> list[AffineExpression]:
        """The conditions for a cell to exist: ordered axes, and a gap of at least one base."""
        if self.storage.is_square:
            return [i >= 0, j >= 0]
        order = [left <= right for left, right in zip(self.axes, self.axes[1:], strict=False)]
        gap = [k + 2 <= l] if len(self.axes) == 4 else []
        return [i >= 0, *order, *gap, *self.conditions]

    def get_domain_at(self, indices: Sequence[AffineExpression]) -> list[AffineExpression]:
        """Return `domain` with `indices` substituted for the axes."""
        values = dict(zip(self.axes, indices, strict=True))
        return [condition.substitute(values) for condition in self.domain]

    def get_rule_conditions(self, rule: ScoreSum) -> list[AffineExpression]:
        """Return the conditions for `rule` to apply: its own, and that all its cells exist."""
        cells = [
            condition
            for cell in rule.cells
            for condition in cell.matrix.get_domain_at(cell.indices)
        ]
        return [*self.domain, *rule.conditions, *cells]

    def __call__(self, *indices: AffineExpression) -> ScoreSum:
        return ScoreSum((CellTerm(indices or self.axes, self),))

    def add_rules(self, *rules: ScoreSum | int) -> "Nonterminal":
        """Add productions. A cell is the maximum over all rules and all their split points."""
        self.rules += [ScoreSum() + rule for rule in rules]
        return self

    def select_candidates(self, *bounds: ScoreSum) -> "CandidateFilter":
        """Return a filter for the cells whose score is strictly greater than all `bounds`."""
        return CandidateFilter(self, bounds)


@dataclass(frozen=True, eq=False)
class CandidateFilter:
    """A sparsification criterion: the cells of `matrix` that exceed all `bounds`.

    A rule may use the filter instead of the matrix if, for every rejected cell, other rules derive
    an equal or better score. No score changes, and the rule iterates over a short candidate list
    (Wexler et al., 2007; for pseudoknots, Moehl et al., 2010).
    """

    matrix: Nonterminal
    bounds: tuple[ScoreSum, ...]

    def __call__(self, *indices: AffineExpression) -> ScoreSum:
        return ScoreSum((CellTerm(indices, self.matrix, self),))


@dataclass
class Grammar:
    """The nonterminals, in the order in which they are filled at one cell. "w" is the start symbol.

    A rule of an "ij" matrix that uses `l` is applied as soon as cell (l, j) is final.
    """

    min_pair_span: int
    matrices: list[Nonterminal] = field(default_factory=list)

    def add_matrix(
        self, name: str, axes: str, *conditions: AffineExpression, **options: Any
    ) -> Nonterminal:
        """Add a nonterminal. `options` are fields of `StorageLayout` or of `Nonterminal`."""
        layout_fields = {
            key: options.pop(key) for key in StorageLayout.__annotations__ if key in options
        }
        self.matrices.append(
            Nonterminal(name, StorageLayout(axes, **layout_fields), conditions, **options)
        )
        return self.matrices[-1]

    def add_scratch_matrix(
        self, name: str, template: Nonterminal, retention: Retention = Retention.TEMPORARY
    ) -> Nonterminal:
        """Add a nonterminal with the domain of `template`, for a partial score or a bound."""
        self.matrices.append(
            Nonterminal(name, replace(template.storage, retention=retention), template.conditions)
        )
        return self.matrices[-1]

    def require_pair_span(
        self, first: AffineExpression = i, last: AffineExpression = j
    ) -> AffineExpression:
        """Return the condition that `first` and `last` are far enough apart to pair."""
        return first + self.min_pair_span <= last

    def __getitem__(self, name: str) -> Nonterminal:
        return next(matrix for matrix in self.matrices if matrix.name == name)
