"""Bytecode for sparse rules, which iterate over a candidate list, and for the filters that build
the lists.

A candidate binds the variables of its cell's indices. The bound axes of the target select the
kernel, and whether l and j are bound selects the list that holds the candidate.
"""

from collections import defaultdict

from strandwise.rna.algorithms.compiler import dense_stages
from strandwise.rna.algorithms.compiler.bytecode_writer import (
    Address,
    BytecodeWriter,
    RelocatableWord,
)
from strandwise.rna.algorithms.compiler.dense_stages import StageFields
from strandwise.rna.algorithms.compiler.stage_scheduling import Stage, find_filtered_cell
from strandwise.rna.kernels import bytecode_format as bytecode
from strandwise.rna.model.grammar.affine_expressions import (
    AffineExpression,
    compute_loop_ranges,
    i,
    j,
    k,
    l,
    r,
    s,
    t,
    u,
)
from strandwise.rna.model.grammar.nonterminals import CandidateFilter, Nonterminal
from strandwise.rna.model.grammar.terms import CellTerm, ScoreSum


class SparseStageWriter:
    """Builds sparse stages. Rule stages come first, since a filter must know its consumers."""

    def __init__(self, writer: BytecodeWriter) -> None:
        self.writer = writer
        self.head_table_count = 0
        self.column_lists: list[int] = []
        self._entry_descriptors: defaultdict[CandidateFilter, dict[tuple, int]] = defaultdict(dict)
        self._row_lists: dict[CandidateFilter, int] = {}

    def build_rule_fields(self, stage: Stage) -> StageFields:
        """Return the fields of a stage whose rules each have one filtered cell."""
        rule, matrix = stage.rules[0], stage.matrix
        kind = _get_sparse_kind(matrix, rule)
        if kind == bytecode.DENSE:
            return {
                **dense_stages.build_dense_fields(self.writer, stage),
                **self._build_list_fields(matrix, rule, kind),
            }
        only_rule = rule if len(stage.rules) == 1 else ScoreSum()
        ranges = dense_stages.compute_stage_ranges(stage, only_rule, [k, r, s, i])
        fields = {
            **dense_stages.build_common_fields(self.writer, stage, ranges, ScoreSum()),
            bytecode.KIND: bytecode.ROWWISE,
            bytecode.IS_LEFT_CLOSED: int(matrix.is_left_closed),
        }
        if kind == bytecode.SCATTER:
            reads_earlier_columns = all(
                cell.candidate_filter or cell.indices[-1] != j for cell in rule.cells
            )
            scatter = {
                bytecode.KIND: kind,
                bytecode.CONSTANT: rule.constant,
                bytecode.PREFETCH_SOURCE: int(reads_earlier_columns),
            }
            return {**fields, **scatter, **self._build_list_fields(matrix, rule, kind)}
        for part_rule in stage.rules:
            kind = _get_sparse_kind(matrix, part_rule)
            assert kind not in fields, "a row-wise stage has one part of each kind"
            part = (
                self._build_left_part(part_rule)
                if kind == bytecode.LEFT_PART
                else self._build_list_fields(matrix, part_rule, kind)
            )
            fields[kind] = dense_stages.write_stage(self.writer, part)
        return fields

    def build_filter_fields(self, stage: Stage, bounds: list[ScoreSum]) -> StageFields:
        """Return the fields of a stage that collects the cells that exceed all `bounds`."""
        assert stage.candidate_filter
        writer, records = self.writer, []
        for bound in bounds:
            stream = next(cell for cell in bound.cells if cell.indices[0] == i)
            scalars = [term.substitute({i: l}) for term in bound.terms if term is not stream]
            fields = {
                bytecode.CONSTANT: bound.constant,
                bytecode.SCALARS: writer.write_list(
                    dense_stages.write_term_addresses(writer, scalars)
                ),
                bytecode.STREAMS: writer.write_list(
                    dense_stages.write_term_addresses(writer, [stream], i, k)
                ),
            }
            records.append(dense_stages.write_stage(writer, fields))
        descriptors = [
            writer.write_record(candidates, *descriptor_fields)
            for descriptor_fields, candidates in self._entry_descriptors[
                stage.candidate_filter
            ].items()
        ]
        assert not (descriptors and stage.candidate_filter in self._row_lists)
        return {
            **dense_stages.build_common_fields(
                writer,
                stage,
                dense_stages.compute_stage_ranges(stage, ScoreSum(), [k, i]),
                ScoreSum(),
            ),
            bytecode.KIND: bytecode.COLLECT_CANDIDATES if descriptors else bytecode.COLLECT_ROWS,
            bytecode.BOUNDS: writer.write_list(records),
            bytecode.ENTRY_DESCRIPTORS: writer.write_list(descriptors),
            bytecode.CANDIDATES: self._row_lists.get(stage.candidate_filter, 0),
        }

    def _allocate_candidate_lists(self, is_persistent: bool, key_slot: int) -> int:
        """Write a candidates record. Per-column lists need a head table per thread group."""
        candidates = self.writer.write_record(self.head_table_count, is_persistent, key_slot)
        self.head_table_count += 1 if is_persistent else 2
        return candidates

    def _build_left_part(self, rule: ScoreSum) -> StageFields:
        """Compile `left_factor(i, r) + source(r + constant, k)` over the non-empty rows r."""
        left_factor, source = sorted(rule.cells, key=lambda cell: not cell.candidate_filter)
        assert len(rule.terms) == 2 and not rule.constant and left_factor.indices == (i, r, j)
        if left_factor.candidate_filter not in self._row_lists:
            self._row_lists[left_factor.candidate_filter] = self._allocate_candidate_lists(
                False, bytecode.ZERO
            )
        writer = self.writer
        streams = dense_stages.write_term_addresses(
            writer, [source], r, k
        ) + dense_stages.write_term_addresses(writer, [left_factor], i, r)
        return {
            bytecode.CANDIDATES: self._row_lists[left_factor.candidate_filter],
            bytecode.STREAMS: writer.write_list(streams),
        }

    def _build_list_fields(self, matrix: Nonterminal, rule: ScoreSum, kind: int) -> StageFields:
        """Register the entry descriptor that `rule` needs, and return the fields that read its
        list.
        """
        writer, cell = self.writer, find_filtered_cell(rule)
        assert cell
        # An entry descriptor is evaluated with the filtered matrix's axes as its variables.
        bindings = {
            index - index.constant: axis - index.constant
            for index, axis in zip(cell.indices, cell.matrix.axes, strict=True)
        }
        key = l if l in bindings else None if j in bindings else k
        fields = {}
        if kind == bytecode.DENSE:
            values = [
                Address(RelocatableWord(0)).add_expression(
                    bindings.get(variable, AffineExpression())
                )
                for variable in (r, s)
            ]
            valid_range = dense_stages.SINGLE_ITERATION
            last_lane = AffineExpression()
            extra_terms = []
        else:
            (source,) = (
                operand
                for operand in rule.cells
                if operand is not cell and not operand.matrix.is_input
            )
            split_addresses = [
                self._split_address(operand, bindings) for operand in (matrix().cells[0], source)
            ]
            values = [bound_address for bound_address, _ in split_addresses]
            fields[bytecode.STREAMS] = writer.write_list(
                [writer.write_address(split_addresses[1][1], i)]
            )
            names = {i: t, l: u, j: u if l in bindings else s} | bindings
            conditions = [operand.substitute(names) for operand in matrix.get_rule_conditions(rule)]
            inner_loops = [s, t] if names[j] == s else [t]
            valid_range = compute_loop_ranges(
                [*conditions, u >= 0, u <= bytecode.MAX_INDEX], [u, *inner_loops]
            )[0]
            last_lane = source.indices[1].substitute(bindings)
            extra_terms = [
                term.substitute(bindings) for term in rule.terms if term not in (cell, source)
            ]
        descriptor = (
            kind,
            writer.write_expression(bindings[key] if key else AffineExpression()),
            writer.write_range(valid_range),
            writer.write_expression(last_lane),
            *map(writer.write_address, values),
            writer.write_list(dense_stages.write_term_addresses(writer, extra_terms)),
            0 if kind in (bytecode.DENSE, bytecode.SCATTER) else rule.constant,
        )
        descriptors = self._entry_descriptors[cell.candidate_filter]
        if descriptor not in descriptors:
            descriptors[descriptor] = self._allocate_candidate_lists(
                j not in bindings, key.slot if key else bytecode.ZERO
            )
            self.column_lists += [descriptors[descriptor]] if j in bindings else []
        return {**fields, bytecode.CANDIDATES: descriptors[descriptor]}

    def _split_address(
        self, cell: CellTerm, bindings: dict[AffineExpression, AffineExpression]
    ) -> tuple[Address, Address]:
        """Split the address of `cell` into the candidate's part and the per-step part."""
        address = self.writer.locate_term(cell)
        bound_terms = [axis for axis in address.axes if (axis.variables - {l, j}) & bindings.keys()]
        assert all(axis.variables <= bindings.keys() for axis in bound_terms)
        free_terms = tuple(axis for axis in address.axes if axis not in bound_terms)
        substituted = tuple(axis.substitute(bindings) for axis in bound_terms)
        return Address(RelocatableWord(0), substituted), Address(address.offset, free_terms)


def _get_sparse_kind(matrix: Nonterminal, rule: ScoreSum) -> int:
    """Return the stage kind, or the part of a row-wise stage, that applies `rule`."""
    cell = find_filtered_cell(rule)
    assert cell
    if i in cell.variables:
        return bytecode.CELL_PART if k in cell.variables else bytecode.LEFT_PART
    if k in cell.variables:
        return bytecode.SCATTER if cell.variables & {l, j} else bytecode.ROW_PART
    return bytecode.SCATTER if len(cell.indices) > len(matrix.axes) else bytecode.DENSE
