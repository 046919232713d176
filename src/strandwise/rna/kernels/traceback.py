"""Traceback through filled matrices. Ties go to the first rule, then to the lowest split points."""

import numpy as np

from strandwise.rna.kernels import bytecode_format as bytecode
from strandwise.rna.kernels import device_function, kernel
from strandwise.rna.kernels.address_evaluation import (
    evaluate_address,
    evaluate_expression,
    evaluate_range,
    sum_terms,
)
from strandwise.simd import Buffer, Lanes

# A task is a matrix index followed by the indices of one cell.
TASK_SIZE = 5
NO_DERIVATION = -1
# A listed derivation is its loss, its number of child cells, and a task for each.
MAX_CHILD_COUNT = 6
DERIVATION_SIZE = 2 + MAX_CHILD_COUNT * TASK_SIZE


@device_function
def _find_split_points(
    code: Buffer, cells: Buffer, rule: Buffer, variables: Buffer, min_score: int, is_first: bool
) -> int:
    """Advance `variables` to the next split points at which `rule` scores at least `min_score`.

    Start from the lowest if `is_first`. Return that score, or minus infinity if there are no more.
    """
    loops, upper_limits = code + (rule[bytecode.RULE_LOOPS] + 1), variables + bytecode.SCRATCH
    terms, constant = rule[bytecode.RULE_TERMS], rule[bytecode.RULE_CONSTANT]
    innermost = code[rule[bytecode.RULE_LOOPS]] // 2 - 1
    depth, is_entering = 0 if is_first else innermost, is_first
    while depth >= 0:
        slot = loops[2 * depth]
        if is_entering:
            variables[slot], upper_limits[depth] = evaluate_range(
                code, loops[2 * depth + 1], variables
            )
        else:
            variables[slot] += 1
        is_entering = variables[slot] <= upper_limits[depth] and depth < innermost
        if is_entering:
            depth += 1
        elif variables[slot] > upper_limits[depth]:
            depth -= 1
        else:
            score = sum_terms(code, cells, terms, variables, constant)
            if score >= min_score:
                return score
    return bytecode.NEGATIVE_INFINITY


@device_function
def _get_matrix_record(code: Buffer, task: Buffer) -> Buffer:
    return code + code[code[bytecode.TRACEBACK_MATRICES] + 1 + task[0]]


@device_function
def _load_cell(code: Buffer, cells: Buffer, variables: Buffer, task: Buffer) -> int:
    """Set `variables` to the indices of the cell in `task`, and return its score."""
    matrix = _get_matrix_record(code, task)
    axes = code + matrix[bytecode.MATRIX_AXES]
    for axis in range(1, axes[0] + 1):
        variables[axes[axis]] = task[axis]
    return cells[evaluate_address(code, matrix[bytecode.MATRIX_ADDRESS], variables)]


@device_function
def _write_children(code: Buffer, rule: Buffer, variables: Buffer, tasks: Buffer) -> int:
    """Write a task for each cell of `rule` at the current split points, and return their count."""
    children = code + rule[bytecode.RULE_CELLS]
    for item in range(1, children[0], 2):
        task, indices = tasks + item // 2 * TASK_SIZE, code + children[item + 1]
        task[0] = children[item]
        for axis in range(1, indices[0] + 1):
            task[axis] = evaluate_expression(code + indices[axis], variables)
    return children[0] // 2


@device_function
def trace_derivation(
    code: Buffer,
    cells: Buffer,
    variables: Buffer,
    tasks: Buffer,
    task_buffer_size: int,
    partners: Buffer,
) -> int:
    """Trace the cell in `tasks[0]`, using `tasks` as a stack, and write its pairs to `partners`.

    Cells of precomputed pseudoknots have no rules and are stored at the end of `tasks`. Return
    their count, or NO_DERIVATION.
    """
    stack_size, deferred_count = 1, 0
    while stack_size:
        stack_size -= 1
        task = tasks + stack_size * TASK_SIZE
        matrix = _get_matrix_record(code, task)
        rules, pairs = code + matrix[bytecode.MATRIX_RULES], code + matrix[bytecode.MATRIX_PAIRS]
        if rules[0] == 0:
            deferred_count += 1
            for field in range(TASK_SIZE):
                tasks[task_buffer_size - deferred_count * TASK_SIZE + field] = task[field]
            continue
        score, rule_index = _load_cell(code, cells, variables, task), 1
        for item in range(1, pairs[0], 2):
            left, right = variables[pairs[item]], variables[pairs[item + 1]]
            partners[left], partners[right] = right, left
        while (
            _find_split_points(code, cells, code + rules[rule_index], variables, score, True)
            < score
        ):
            rule_index += 1
            if rule_index > rules[0]:
                return NO_DERIVATION
        stack_size += _write_children(code, code + rules[rule_index], variables, task)
    return deferred_count


@kernel
def trace_cell(
    lanes: Lanes,
    code: np.ndarray,
    cells: np.ndarray,
    thread_state: np.ndarray,
    tasks: np.ndarray,
    partners: np.ndarray,
) -> int:
    """Run `trace_derivation`: repeatedly find the rule whose terms sum to the current cell's score.

    `code`, `cells` and `thread_state` are as in `fill_matrices`, after the fill. `tasks` is int64
    (2 * length + 8, TASK_SIZE), and `partners` is the int64 (length,) pair table.
    """
    variables, pairs = lanes.buffer(thread_state), lanes.buffer(partners)
    return trace_derivation(
        lanes.buffer(code), lanes.buffer(cells), variables, lanes.buffer(tasks), tasks.size, pairs
    )


@kernel
def list_cell_derivations(
    lanes: Lanes,
    code: np.ndarray,
    cells: np.ndarray,
    thread_state: np.ndarray,
    task: np.ndarray,
    max_loss: int,
    derivations: np.ndarray,
) -> int:
    """List each rule and split points whose terms sum to at least a cell's score less `max_loss`.

    `task` is int64 (TASK_SIZE,), and `derivations` is int64 (capacity, DERIVATION_SIZE). The other
    arrays are as in `trace_cell`. Return the number found, which may exceed the capacity.
    """
    words, scores, variables = lanes.buffer(code), lanes.buffer(cells), lanes.buffer(thread_state)
    best_score, count = _load_cell(words, scores, variables, lanes.buffer(task)), 0
    min_score = max(best_score - max_loss, bytecode.MIN_FINITE_SCORE + 1)
    rules = words + _get_matrix_record(words, lanes.buffer(task))[bytecode.MATRIX_RULES]
    for rule_index in range(1, rules[0] + 1):
        rule, is_first = words + rules[rule_index], True
        while True:
            score = _find_split_points(words, scores, rule, variables, min_score, is_first)
            if score < min_score:
                break
            if count < len(derivations):
                row = lanes.buffer(derivations) + count * DERIVATION_SIZE
                row[0] = best_score - score
                row[1] = _write_children(words, rule, variables, row + 2)
            count, is_first = count + 1, False
    return count
