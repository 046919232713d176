"""Writes bytecode records, and computes the address of each score term."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from strandwise.rna.algorithms.compiler.program import MAX_BASE_OFFSET, PROFILE_WIDTH, TableKind
from strandwise.rna.kernels import bytecode_format as bytecode
from strandwise.rna.model.grammar import terms
from strandwise.rna.model.grammar.affine_expressions import AffineExpression, LoopRange
from strandwise.rna.model.grammar.nonterminals import Nonterminal, Retention
from strandwise.rna.model.grammar.terms import BaseTerm, CellTerm, SeriesTerm, TableTerm, Term
from strandwise.rna.model.nucleotides import CODE_COUNT

ZERO_TABLE = (TableKind.MULTIPLE, 0)
IDENTITY_TABLE = (TableKind.MULTIPLE, 1)
BASE_STRIDE_TABLE = (TableKind.BASES, ((0, 1),), True)


class RelocatableWord(NamedTuple):
    """A bytecode word whose value is `constant + strides * stride + start of region`."""

    constant: int
    strides: int = 0
    region: int = bytecode.NO_REGION


@dataclass(frozen=True)
class AddressTerm:
    """The address term `table[index + selector[selector_index]]`. An index is a variable plus a
    constant.
    """

    table: tuple
    index: AffineExpression
    selector: tuple = ZERO_TABLE
    selector_index: AffineExpression = AffineExpression()  # noqa: RUF009 (immutable)

    @property
    def variables(self) -> set[AffineExpression]:
        return {*self.index.variables, *self.selector_index.variables}

    def substitute(self, values: dict[AffineExpression, AffineExpression]) -> "AddressTerm":
        index = self.index.substitute(values)
        selector_index = self.selector_index.substitute(values)
        return replace(self, index=index, selector_index=selector_index)


class Address(NamedTuple):
    """A symbolic index into the cell array: `offset` plus the value of each of `axes`."""

    offset: RelocatableWord
    axes: tuple[AddressTerm, ...] = ()

    def add_expression(self, expression: AffineExpression) -> "Address":
        axes = [
            AddressTerm((TableKind.MULTIPLE, expression.get_weight(variable)), variable)
            for variable in expression.variables
        ]
        offset = self.offset._replace(constant=self.offset.constant + expression.constant)
        return Address(offset, (*self.axes, *axes))


def index_by_row(
    kind: TableKind, is_paired: bool, row: AffineExpression, step: AffineExpression
) -> AddressTerm:
    """Return the term for `row`. If `is_paired`, the base at `step` selects the table."""
    if is_paired:
        return AddressTerm((kind, True), row, BASE_STRIDE_TABLE, step)
    return AddressTerm((kind, False), row)


def _to_int32_scores(table: np.ndarray) -> np.ndarray:
    return np.maximum(table, bytecode.NEGATIVE_INFINITY).round().astype(np.int32)


class BytecodeWriter:
    """Accumulates a program. Each `write_` method returns the offset of its record.

    Identical records are written once, so equal offsets mean equal records.
    """

    def __init__(self, matrices: Sequence[Nonterminal]) -> None:
        self.matrices = list(matrices)
        self.words = [RelocatableWord(0)] * bytecode.HEADER_SIZE
        self.tables: dict[tuple, int] = {}
        self.table_row_count = 0
        self.constants = [np.zeros(2 * bytecode.PADDING, np.int32)]
        self.profiles = [np.zeros((1, CODE_COUNT**PROFILE_WIDTH), np.int32)]
        self.series: list[tuple[str, bool]] = []
        self._offsets: dict[object, int] = {}

    def write_record(self, *fields: int | RelocatableWord) -> int:
        words = tuple(
            field if isinstance(field, RelocatableWord) else RelocatableWord(field)
            for field in fields
        )
        if words not in self._offsets:
            self._offsets[words] = len(self.words)
            self.words += words
        return self._offsets[words]

    def write_list(self, items: Iterable[int]) -> int:
        items = list(items)
        return self.write_record(len(items), *items)

    def write_expression(self, expression: AffineExpression) -> int:
        return self.write_record(*self._encode_expression(expression))

    @staticmethod
    def _encode_expression(expression: AffineExpression) -> list[int]:
        pairs = [
            (variable.slot, expression.get_weight(variable)) for variable in expression.variables
        ]
        first, second, third = pairs + [(bytecode.ZERO, 0)] * (3 - len(pairs))
        return [expression.constant, *first, *second, *third]

    def write_range(self, bounds: LoopRange) -> int:
        assert bounds.lower and bounds.upper, "a variable is unbounded"
        encoded_bounds = [
            word
            for expression in bounds.lower + bounds.upper
            for word in self._encode_expression(expression)
        ]
        return self.write_record(len(bounds.lower), len(bounds.upper), *encoded_bounds)

    def _allocate_table(self, table: tuple, index: AffineExpression) -> tuple[RelocatableWord, int]:
        """Reserve `table` if it is new. Return its start, shifted by `index`, and the variable's
        slot.
        """
        if table not in self.tables:
            self.tables[table] = self.table_row_count
            self.table_row_count += CODE_COUNT if _has_row_for_each_base(table) else 1
        assert not index.variables or index.weights[index.slot] == 1
        start = RelocatableWord(
            bytecode.PADDING + index.constant, self.tables[table], bytecode.TABLE_REGION
        )
        return start, index.slot if index.variables else bytecode.ZERO

    def _encode_address_term(
        self, axis: AddressTerm
    ) -> tuple[RelocatableWord, int, RelocatableWord, int]:
        return *self._allocate_table(axis.table, axis.index), *self._allocate_table(
            axis.selector, axis.selector_index
        )

    def write_address(
        self,
        address: Address,
        lanes: AffineExpression | None = None,
        rows: AffineExpression | None = None,
    ) -> int:
        """Write an address descriptor for a kernel that vectorises `lanes` and iterates over
        `rows`.
        """
        lane_terms = [axis for axis in address.axes if lanes in axis.variables]
        row_terms = [axis for axis in address.axes if rows in axis.variables]
        assert lane_terms in ([], [AddressTerm(IDENTITY_TABLE, lanes or AffineExpression())]), (
            f"lanes must be contiguous: {lane_terms}"
        )
        (row,) = row_terms or [AddressTerm(ZERO_TABLE, AffineExpression())]
        assert rows not in row.selector_index.variables
        table, _, selector, selector_index = self._encode_address_term(row)
        scalar_terms = [
            self._encode_address_term(axis)
            for axis in address.axes
            if axis not in lane_terms + row_terms
        ]
        flat = [word for axis in scalar_terms for word in axis]
        return self.write_record(
            address.offset, table, selector, selector_index, len(scalar_terms), *flat
        )

    def locate_term(self, term: Term, lanes: AffineExpression | None = None) -> Address:
        """Return the address of `term`, contiguous in the variable `lanes`."""
        if isinstance(term, CellTerm):
            return self._locate_cell(term)
        if isinstance(term, BaseTerm):
            return self.locate_base_terms([term], lanes)
        if isinstance(term, TableTerm):
            strides = np.empty(term.table.shape, np.int8).strides
            index = sum(
                (
                    stride * component
                    for stride, component in zip(strides, term.indices, strict=True)
                ),
                AffineExpression(),
            )
            return Address(
                RelocatableWord(self._intern_table(self.constants, term.table.ravel()))
            ).add_expression(index)
        assert isinstance(term, SeriesTerm)
        (index,) = term.indices
        is_reversed = lanes is not None and index.get_weight(lanes) < 0
        if (term.series, is_reversed) not in self.series:
            self.series.append((term.series, is_reversed))
        row = self.series.index((term.series, is_reversed))
        if is_reversed:
            return Address(
                RelocatableWord(-1 - bytecode.PADDING, row + 1, bytecode.SERIES_REGION)
            ).add_expression(-1 * index)
        return Address(
            RelocatableWord(bytecode.PADDING, row, bytecode.SERIES_REGION)
        ).add_expression(index)

    def _locate_cell(self, cell: CellTerm) -> Address:
        storage, (first, *middle, last) = cell.matrix.storage, cell.indices
        axes = [AddressTerm((TableKind.COLUMNS, storage), last)]
        for variable in sorted(last.variables, key=last.get_weight, reverse=True)[1:]:
            weight = last.get_weight(variable)
            axes = [
                AddressTerm(
                    axes[0].table, last - weight * variable, (TableKind.MULTIPLE, weight), variable
                )
            ]
        if middle:
            axes.append(index_by_row(TableKind.ROWS, storage.paired_rows, middle[0], middle[-1]))
        if len(middle) == 2 and storage.retention is not Retention.TEMPORARY:
            table = (TableKind.PLANES, storage.paired_rows, storage.paired_planes)
            selection = (BASE_STRIDE_TABLE, last) if storage.paired_planes else ()
            axes.append(AddressTerm(table, middle[1], *selection))
        region = bytecode.FIRST_MATRIX_REGION + self.matrices.index(cell.matrix)
        return Address(RelocatableWord(0, 0, region), tuple(axes)).add_expression(first)

    def locate_base_terms(
        self, lookups: Collection[BaseTerm], lanes: AffineExpression | None = None
    ) -> Address:
        """Return the address of the sum of `lookups`: in a profile if they depend on `lanes`, else
        in a constant table.
        """
        positions = terms.list_positions(lookups)
        lane_offsets = [position.constant for position in positions if lanes in position.variables]
        scalar_positions = [position for position in positions if lanes not in position.variables]
        weights: dict[AffineExpression, list[tuple[int, int]]] = {}
        for power, position in enumerate(reversed(scalar_positions)):
            assert abs(position.constant) <= MAX_BASE_OFFSET
            variable = position - position.constant
            weights.setdefault(variable, []).append((position.constant, CODE_COUNT**power))
        axes = [
            AddressTerm((TableKind.BASES, tuple(offsets), bool(lane_offsets)), variable)
            for variable, offsets in weights.items()
        ]
        if lanes is None or not lane_offsets:
            table = terms.sum_tables(lookups, scalar_positions).ravel()
            return Address(RelocatableWord(self._intern_table(self.constants, table)), tuple(axes))
        window = [lanes + min(lane_offsets) + offset for offset in range(PROFILE_WIDTH)]
        rows = terms.sum_tables(lookups, scalar_positions + window).reshape(
            -1, CODE_COUNT**PROFILE_WIDTH
        )
        start = RelocatableWord(
            bytecode.PADDING, self._intern_table(self.profiles, rows), bytecode.PROFILE_REGION
        )
        return Address(start, tuple(axes)).add_expression(window[0])

    def _intern_table(self, store: list[np.ndarray], table: np.ndarray) -> int:
        """Append `table` to `store` unless an equal one was stored, and return its offset."""
        scores = _to_int32_scores(table)
        key = (scores.shape, scores.tobytes())
        if key not in self._offsets:
            self._offsets[key] = sum(map(len, store))
            store.append(scores)
        return self._offsets[key]


def _has_row_for_each_base(table: tuple) -> bool:
    return table[0] in (TableKind.VECTORS, TableKind.ROWS, TableKind.PLANES) and table[-1]
