"""Bytecode for dense stages, which apply a rule to every cell of a plane or a row."""

from collections.abc import Sequence

from strandwise.rna.algorithms.compiler.bytecode_writer import (
    Address,
    BytecodeWriter,
    RelocatableWord,
    index_by_row,
)
from strandwise.rna.algorithms.compiler.program import PROFILE_WIDTH, TableKind
from strandwise.rna.algorithms.compiler.stage_scheduling import Stage, StageTime
from strandwise.rna.kernels import bytecode_format as bytecode
from strandwise.rna.model.grammar.affine_expressions import (
    AffineExpression,
    LoopRange,
    compute_loop_ranges,
    i,
    is_implied,
    j,
    k,
    l,
    r,
    require_equal,
    s,
)
from strandwise.rna.model.grammar.nonterminals import Nonterminal
from strandwise.rna.model.grammar.terms import BaseTerm, CellTerm, ScoreSum, Term, list_positions

StageFields = dict[int, int]

SINGLE_ITERATION = LoopRange((AffineExpression(),), (AffineExpression(),))
UNBOUNDED = 1 << 30


def _group_base_terms(
    lookups: list[BaseTerm], lanes: AffineExpression | None
) -> list[list[BaseTerm]]:
    """Partition `lookups` into groups whose precomputed sum is a table of bounded size."""
    groups: list[list[BaseTerm]] = []
    for lookup in lookups:
        for group in groups:
            positions = list_positions([*group, lookup])
            lane_offsets = [
                position.constant for position in positions if lanes in position.variables
            ] or [0]
            scalar_position_count = sum(lanes not in position.variables for position in positions)
            if (
                scalar_position_count <= (4 if lanes else 5)
                and max(lane_offsets) - min(lane_offsets) < PROFILE_WIDTH
            ):
                group.append(lookup)
                break
        else:
            groups.append([lookup])
    return groups


def _get_evaluation_rank(term: Term) -> int:
    """Rank terms so that those most often minus infinity are evaluated first."""
    return 2 if not isinstance(term, CellTerm) else 0 if term.matrix.storage.paired_rows else 1


def write_term_addresses(
    writer: BytecodeWriter,
    terms: Sequence[Term],
    lanes: AffineExpression | None = None,
    rows: AffineExpression | None = None,
) -> list[int]:
    """Write an address descriptor for each term, merging base terms, and return their offsets."""
    lookups = [term for term in terms if isinstance(term, BaseTerm)]
    other_terms = sorted((term for term in terms if term not in lookups), key=_get_evaluation_rank)
    addresses = [writer.locate_term(term, lanes) for term in other_terms]
    addresses += [
        writer.locate_base_terms(group, lanes) for group in _group_base_terms(lookups, lanes)
    ]
    return [writer.write_address(address, lanes, rows) for address in addresses]


def compute_stage_ranges(
    stage: Stage, rule: ScoreSum, loops: Sequence[AffineExpression]
) -> dict[AffineExpression, LoopRange]:
    """Return the range of the step l, and of each variable of `loops` that `rule` uses."""
    conditions = [*stage.matrix.get_rule_conditions(rule), l >= 0, l <= j]
    if stage.time in (StageTime.CELL, StageTime.CELL_FILTER):
        conditions += require_equal(i, l)
    used_variables = {variable for condition in conditions for variable in condition.variables}
    loops = [l, *(variable for variable in loops if variable in used_variables)]
    return dict(zip(loops, compute_loop_ranges(conditions, loops, [j >= 0]), strict=True))


def _find_sparsest_cell(matrix: Nonterminal, rule: ScoreSum) -> CellTerm:
    """Return the cell whose stored rows the stage iterates over."""
    cells = [cell for cell in (matrix() + rule).cells if not cell.candidate_filter]
    sparse = [cell for cell in cells if cell.matrix.storage.paired_rows and k in cell.variables]
    assert len({cell.indices[1:3] for cell in sparse}) <= 1, "the rows must be the same"
    return (sparse or cells)[0]


def build_common_fields(
    writer: BytecodeWriter, stage: Stage, ranges: dict[AffineExpression, LoopRange], rule: ScoreSum
) -> StageFields:
    """Return the fields that all stages have: the target, and its step and row ranges."""
    matrix = stage.matrix
    fields = {
        bytecode.TARGET: writer.write_address(writer.locate_term(matrix().cells[0]), i, k),
        bytecode.STEP_RANGE: writer.write_range(ranges[l]),
        bytecode.CONSTANT: rule.constant,
    }
    if k in matrix.axes:
        cell = _find_sparsest_cell(matrix, rule)
        row, step = cell.indices[1:3]
        vectors = index_by_row(TableKind.VECTORS, cell.matrix.storage.paired_rows, row, step)
        fields[bytecode.VECTORS] = writer.write_address(
            Address(RelocatableWord(0), (vectors,)), rows=k
        )
        fields[bytecode.ROW_SHIFT] = -row.constant
        fields[bytecode.ROW_RANGE] = writer.write_range(ranges[k])
    return fields


def build_clear_fields(writer: BytecodeWriter, stage: Stage) -> StageFields:
    """Return the fields of a stage that sets its matrix to minus infinity."""
    ranges = compute_stage_ranges(stage, ScoreSum(), [k, i])
    return {
        **build_common_fields(writer, stage, ranges, ScoreSum()),
        bytecode.KIND: bytecode.CLEAR,
        bytecode.LANE_RANGE: writer.write_range(ranges[i]),
    }


def _get_segment_span_bound(bounds: tuple[AffineExpression, ...], default: int) -> int:
    """Return the bound on k - i that `bounds` on i imply, or `default` if none involves k."""
    relative = [k - bound for bound in bounds if bound.get_weight(k)]
    assert not any(bound.variables for bound in relative)
    return relative[0].constant if relative else default


def _has_target_layout(matrix: Nonterminal, term: Term, min_segment_span: int) -> bool:
    """Return whether `term` is a plane with the same memory layout as a plane of `matrix`."""
    if not isinstance(term, CellTerm) or term.indices[:2] != (i, k) or len(term.indices) == 2:
        return False
    same_rows = term.matrix.storage.paired_rows == matrix.storage.paired_rows
    return same_rows and is_implied(term.matrix.domain, i + min_segment_span <= k)


def build_dense_fields(writer: BytecodeWriter, stage: Stage) -> StageFields:
    """Return the fields of a dense stage, choosing the fastest access pattern that applies."""
    (rule,) = stage.rules
    ranges = compute_stage_ranges(stage, rule, [r, s, k, i])
    terms = [
        term for term in rule.terms if not (isinstance(term, CellTerm) and term.candidate_filter)
    ]
    lane_terms = [term for term in terms if i in term.variables]
    row_terms = [term for term in terms if k in term.variables and term not in lane_terms]
    streams = write_term_addresses(writer, lane_terms, i, k)
    row_scalars = write_term_addresses(writer, row_terms, rows=k)
    lower, upper = ranges[i].lower, ranges[i].upper
    min_segment_span = _get_segment_span_bound(upper, -UNBOUNDED)
    max_segment_span = _get_segment_span_bound(lower, UNBOUNDED)
    whole_rows = lower == (AffineExpression(),) and upper == (k - min_segment_span,)
    pattern = bytecode.GENERAL
    if whole_rows and len(streams) in (1, 2) and len(row_scalars) <= 1:
        pattern = bytecode.ONE_STREAM if len(streams) == 1 else bytecode.TWO_STREAMS
        if (
            len(lane_terms) == 1
            and not row_terms
            and _has_target_layout(stage.matrix, lane_terms[0], min_segment_span)
        ):
            pattern = bytecode.FLAT
        row_scalars = row_scalars or [writer.write_address(Address(RelocatableWord(0)))]
    elif k not in ranges and len(streams) in (1, 2):
        pattern = bytecode.SINGLE_ROW
    lanes = LoopRange(
        tuple(bound for bound in lower if not bound.get_weight(k)) or (AffineExpression(),),
        tuple(bound for bound in upper if not bound.get_weight(k)) or (j,),
    )
    fields = {
        **build_common_fields(writer, stage, ranges, rule),
        bytecode.KIND: bytecode.DENSE,
        bytecode.ACCESS_PATTERN: pattern,
        bytecode.LANE_SCOPE: {StageTime.CHUNK: bytecode.CHUNK_LANES}.get(
            stage.time, bytecode.ALL_LANES
        ),
        bytecode.LANE_RANGE: writer.write_range(lanes),
        bytecode.MIN_SEGMENT_SPAN: min_segment_span,
        bytecode.MAX_SEGMENT_SPAN: max_segment_span,
        bytecode.SCALARS: writer.write_list(
            write_term_addresses(
                writer, [term for term in terms if term not in lane_terms + row_terms]
            )
        ),
        bytecode.STREAMS: writer.write_list(streams),
        bytecode.ROW_SCALARS: writer.write_list(row_scalars),
    }
    if r in ranges or s in ranges:
        fields[bytecode.R_RANGE] = writer.write_range(ranges.get(r, SINGLE_ITERATION))
        fields[bytecode.S_RANGE] = writer.write_range(ranges.get(s, SINGLE_ITERATION))
    return fields


def write_stage(writer: BytecodeWriter, fields: StageFields) -> int:
    """Write a stage record. Missing fields are 0."""
    return writer.write_record(*(fields.get(field, 0) for field in range(bytecode.STAGE_SIZE)))
