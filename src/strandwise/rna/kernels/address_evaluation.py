"""Evaluates bytecode expressions, ranges and address descriptors at the current variable values."""

from typing import NamedTuple

from strandwise.rna.kernels import bytecode_format as bytecode
from strandwise.rna.kernels import device_function
from strandwise.simd import Buffer


class FillMemory(NamedTuple):
    """The arrays of a fill, as one thread accesses them."""

    code: Buffer  # the relocated bytecode, then the sequence's offset tables
    cells: Buffer  # all scores: constants, profiles, series, then matrices
    variables: Buffer  # thread-local
    pool: Buffer  # entries of candidate lists
    head_tables: Buffer  # the newest chunk of each list


@device_function
def evaluate_expression(expression: Buffer, variables: Buffer) -> int:
    return (
        expression[0]
        + variables[expression[1]] * expression[2]
        + variables[expression[3]] * expression[4]
        + variables[expression[5]] * expression[6]
    )


@device_function
def evaluate_range(code: Buffer, range_offset: int, variables: Buffer) -> tuple[int, int]:
    """Return the inclusive limits of a range record, which has at least one bound on each side."""
    bound = range_offset + 2
    first_upper_bound = bound + code[range_offset] * bytecode.EXPRESSION_SIZE
    end = first_upper_bound + code[range_offset + 1] * bytecode.EXPRESSION_SIZE
    low = evaluate_expression(code + bound, variables)
    high = evaluate_expression(code + first_upper_bound, variables)
    bound += bytecode.EXPRESSION_SIZE
    while bound < first_upper_bound:
        low = max(low, evaluate_expression(code + bound, variables))
        bound += bytecode.EXPRESSION_SIZE
    bound += bytecode.EXPRESSION_SIZE
    while bound < end:
        high = min(high, evaluate_expression(code + bound, variables))
        bound += bytecode.EXPRESSION_SIZE
    return low, high


@device_function
def evaluate_address(code: Buffer, descriptor: int, variables: Buffer) -> int:
    """Return the cell offset of `descriptor` at row 0 and lane 0, which is negative if absent."""
    offset = code[descriptor + bytecode.OFFSET]
    axis = code + (descriptor + bytecode.AXES + 1)
    remaining = code[descriptor + bytecode.AXES]
    while remaining:
        selected = code[axis[bytecode.SELECTOR] + variables[axis[bytecode.SELECTOR_VARIABLE]]]
        offset += code[axis[bytecode.TABLE] + variables[axis[bytecode.VARIABLE]] + selected]
        axis += bytecode.AXIS_SIZE
        remaining -= 1
    return offset


@device_function
def get_row_table(code: Buffer, descriptor: int, variables: Buffer) -> int:
    """Return the offset in `code` of the descriptor's table of row offsets."""
    selected = code[
        code[descriptor + bytecode.ROW_SELECTOR]
        + variables[code[descriptor + bytecode.ROW_SELECTOR_VARIABLE]]
    ]
    return code[descriptor + bytecode.ROW_TABLE] + selected


@device_function
def sum_terms(code: Buffer, cells: Buffer, descriptors: int, variables: Buffer, score: int) -> int:
    """Add the cells at a list of `descriptors` to `score`, stopping early at minus infinity."""
    end = descriptors + code[descriptors]
    while descriptors < end and score > bytecode.MIN_FINITE_SCORE:
        descriptors += 1
        offset = evaluate_address(code, code[descriptors], variables)
        score += cells[offset] if offset >= 0 else bytecode.NEGATIVE_INFINITY
    return score


@device_function
def get_vector_range(
    code: Buffer, stage: Buffer, variables: Buffer, low: int, high: int
) -> tuple[int, int]:
    """Return the half-open range of the vector list that covers rows `low` to `high`."""
    first_row, last_row = evaluate_range(code, stage[bytecode.ROW_RANGE], variables)
    first_row, last_row = max(first_row, low), min(last_row, high)
    if first_row > last_row:
        return 0, 0
    starts = get_row_table(code, stage[bytecode.VECTORS], variables)
    return code[starts + first_row], code[starts + last_row + 1]
