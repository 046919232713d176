"""Sparsification: finds the cells whose score exceeds all bounds of a candidate filter."""

from strandwise.rna.kernels import bytecode_format as bytecode
from strandwise.rna.kernels import device_function
from strandwise.rna.kernels.address_evaluation import (
    FillMemory,
    evaluate_address,
    get_row_table,
    get_vector_range,
    sum_terms,
)
from strandwise.simd import Buffer, Lanes, Mask


@device_function
def get_head_table(code: Buffer, candidates: int, variables: Buffer) -> int:
    """Return the offset of a candidates record's head table. A per-column one is per group."""
    group = 0 if code[candidates + bytecode.IS_PERSISTENT] else variables[bytecode.J] & 1
    return (code[candidates + bytecode.HEAD_TABLE] + group) * code[bytecode.HEAD_TABLE_SIZE]


@device_function
def _resolve_bounds(memory: FillMemory, stage: Buffer) -> int:
    """Write each bound's address, row table and scalar to the scratch area, and return its end."""
    code, variables = memory.code, memory.variables
    bounds, end = stage[bytecode.BOUNDS], bytecode.SCRATCH
    for item in range(bounds + 1, bounds + 1 + code[bounds]):
        bound = code + code[item]
        stream = code[bound[bytecode.STREAMS] + 1]
        variables[end] = evaluate_address(code, stream, variables)
        variables[end + 1] = get_row_table(code, stream, variables)
        variables[end + 2] = sum_terms(
            code, memory.cells, bound[bytecode.SCALARS], variables, bound[bytecode.CONSTANT]
        )
        end += 3
    return end


@device_function
def _compare_with_bounds(
    lanes: Lanes, memory: FillMemory, cell: int, row: int, lane: int, end: int
) -> Mask:
    code, cells, variables = memory.code, memory.cells, memory.variables
    max_bound, bound = lanes.splat(bytecode.MIN_FINITE_SCORE), bytecode.SCRATCH
    while bound < end:
        max_bound = max(
            max_bound,
            lanes.load(cells, variables[bound] + code[variables[bound + 1] + row] + lane)
            + variables[bound + 2],
        )
        bound += 3
    return lanes.load(cells, cell) > max_bound


@device_function(inline=False)
def filter_candidates(
    lanes: Lanes, memory: FillMemory, stage: Buffer, start: int, hits: Buffer
) -> int:
    """Write `row << 16 | lane` of each candidate to `hits` in ascending order, and return the
    count.
    """
    code, variables = memory.code, memory.variables
    bounds_end, count = _resolve_bounds(memory, stage), 0
    rows = code + get_row_table(code, stage[bytecode.TARGET], variables)
    if not stage[bytecode.ROW_RANGE]:  # only cell (l, j) has just become final
        lane = variables[bytecode.L] // lanes.width * lanes.width
        is_candidate = _compare_with_bounds(lanes, memory, start + lane, 0, lane, bounds_end)
        hits[0] = variables[bytecode.L]
        return lanes.count(is_candidate & (lanes.iota() == variables[bytecode.L] - lane))
    vector, end = get_vector_range(code, stage, variables, 0, bytecode.MAX_INDEX)
    while vector < end:
        row, lane = code[vector], code[vector + 1]
        is_candidate = _compare_with_bounds(
            lanes, memory, start + rows[row] + lane, row, lane, bounds_end
        )
        count += lanes.compress(hits, count, lanes.iota() + (row << 16 | lane), is_candidate)
        vector += 2
    return count


@device_function
def list_nonempty_rows(memory: FillMemory, stage: Buffer, hits: Buffer, count: int) -> None:
    """List the rows that have a candidate, in the stage's head table.

    The table receives the number of such rows before each row, then a (row, offset) pair for each.
    """
    code = memory.code
    rows = code + get_row_table(code, stage[bytecode.TARGET], memory.variables)
    rows_before = memory.head_tables + get_head_table(
        code, stage[bytecode.CANDIDATES], memory.variables
    )
    nonempty_rows, row_count, hit = rows_before + (code[bytecode.LENGTH] + 1), 0, 0
    for row in range(memory.variables[bytecode.J] + 1):
        rows_before[row] = row_count
        nonempty_rows[2 * row_count], nonempty_rows[2 * row_count + 1] = row, rows[row]
        row_count += hit < count and hits[hit] >> 16 == row
        while hit < count and hits[hit] >> 16 == row:
            hit += 1
