"""Interprets a table of rules over segments: inside pass, outside pass and stochastic traceback.

Cell (i, j) of a matrix is the summed Boltzmann weight of the bases i..j-1. Every rule is a sum of
terms of one form, which `_get_term` lists and all three passes share:

    target(i, j) += coefficient * unpaired_run(i) * source(i + shift, source_column)

The inside pass (McCaskill, 1990) evaluates the terms column by column, with i in the lanes. The
outside pass is its reverse-mode derivative: the same terms in reverse order, with the adjoint of
`target` added to that of `source`. The traceback (Ding and Lawrence, 2003) draws one term.

Each base has a scale factor, chosen after its column so that the column's maximum is 1. Inside
values therefore cannot overflow. A cell that underflows matters only if its adjoint is huge, which
the outside pass reports; the caller then repeats both passes with logarithms (`is_logarithmic`).
"""

import math
from typing import NamedTuple

import numpy as np

from strandwise.rna.kernels import device_function, kernel
from strandwise.simd import Lanes

# Fields of a rule. OPERAND is a row of `PairWeights.weights`, or the right factor of a PRODUCT.
KIND, TARGET, SOURCE, OPERAND, LEFT_COUNT, RIGHT_COUNT = range(6)
# Kinds of rule, where x = LEFT_COUNT and y = RIGHT_COUNT bases are unpaired:
EXTEND = 0  # target(i, j) += constant * source(i + x, j - y)
EXTEND_LEFT = 1  # target(i, j) += constant * target(i + 1, j)
CLOSE_PAIR = 2  # target(i, j) += weight(i, j - 1) * source(i + 1 + x, j - 1 - y)
WEIGHT_PAIR = 3  # target(i, j) += weight(i, j - 1) * source(i, j)
PRODUCT = 4  # target(i, j) += sum over k of source(i, k) * operand(k, j)
PSEUDOKNOT = 5  # target(i, j) += exp(pseudoknot_log_weights(i, j))
# Fields of a matrix. A prefix matrix has only row 0. A cell of a paired matrix pairs i with j - 1.
MAX_LENGTH, IS_PREFIX, IS_PAIRED = range(3)
EMPTY_MATRIX = 0  # 1 where i == j
MAX_ADJOINT = 1e270
SUCCESS, CANCELLED, OUT_OF_RANGE = range(3)


class NestedTables(NamedTuple):
    """The rules and matrices of one pass over n bases."""

    rules: np.ndarray  # (rule_count, 6)
    constants: np.ndarray  # (rule_count,) weights
    matrices: np.ndarray  # (matrix_count, 3)
    values: np.ndarray  # cell (i, j) of matrix m is at value_offsets[j, m] + i
    value_offsets: np.ndarray  # (n + 1, matrix_count)
    adjoints: np.ndarray
    adjoint_offsets: np.ndarray
    may_be_unpaired: np.ndarray  # (n,)
    scales: np.ndarray  # (n,)
    log_scale_sums: np.ndarray  # (n + 1,) prefix sums
    unpaired_runs: np.ndarray  # [x, i]: the scaled weight of leaving the bases i..i+x-1 unpaired
    pseudoknot_log_weights: np.ndarray  # [j, i - j + max_span], unscaled
    is_logarithmic: bool


class PairWeights(NamedTuple):
    """The admissible pairs of the columns from `first_column` on, in CSR form."""

    first_column: int
    offsets: np.ndarray  # (column_count + 1,)
    rows: np.ndarray  # (pair_count,) the 5' base
    weights: np.ndarray  # (pair_rule_count, pair_count)


class ExpectedCounts(NamedTuple):
    """The outputs of the outside pass."""

    rules: np.ndarray  # (rule_count,) expected uses of each rule
    pair_rules: np.ndarray  # as `PairWeights.weights`; empty if not requested
    pairs: np.ndarray  # (pair_count,) probabilities
    pseudoknots: np.ndarray  # as `NestedTables.pseudoknot_log_weights`


@device_function
def _get_zero(tables: NestedTables) -> float:
    return -np.inf if tables.is_logarithmic else 0.0


@device_function
def _multiply(tables: NestedTables, left: float, right: float) -> float:
    return left + right if tables.is_logarithmic else left * right


@device_function(inline=False)
def _add_logarithms(left: float, right: float) -> float:
    larger, smaller = max(left, right), min(left, right)
    return larger + math.log1p(math.exp(smaller - larger)) if smaller > larger - 37 else larger


@device_function
def _add(tables: NestedTables, left: float, right: float) -> float:
    return _add_logarithms(left, right) if tables.is_logarithmic else left + right


@device_function
def _get_linear_product(tables: NestedTables, left: float, right: float) -> float:
    return math.exp(left + right) if tables.is_logarithmic else left * right


@device_function
def _get_row_range(tables: NestedTables, matrix: int, column: int) -> tuple[int, int]:
    start = max(0, column - tables.matrices[matrix, MAX_LENGTH])
    return start, min(column + 1, 1) if tables.matrices[matrix, IS_PREFIX] else column + 1


@device_function
def _get_term_range(tables: NestedTables, pairs: PairWeights, rule: int, j: int) -> tuple[int, int]:
    """Return the range of the `term` argument of `_get_term`."""
    kind = tables.rules[rule, KIND]
    if kind == EXTEND:
        return 0, 1
    if kind in (CLOSE_PAIR, WEIGHT_PAIR):
        return pairs.offsets[j - pairs.first_column], pairs.offsets[j - pairs.first_column + 1]
    matrix = tables.rules[rule, OPERAND if kind == PRODUCT else TARGET]
    return _get_row_range(tables, matrix, j)[0], j


@device_function
def _get_term(
    tables: NestedTables, pairs: PairWeights, rule: int, j: int, term: int
) -> tuple[float, int, int, int, int, int]:
    """Return (coefficient, first row, row stop, unpaired run length, shift, source column)."""
    fields, runs = tables.rules[rule], tables.unpaired_runs
    kind, x, y = fields[KIND], fields[LEFT_COUNT], fields[RIGHT_COUNT]
    if kind == EXTEND:
        return (
            _multiply(tables, tables.constants[rule], runs[y, max(j - y, 0)]),
            0,
            j + 1,
            x,
            x,
            j - y,
        )
    if kind == PRODUCT:
        return tables.values[tables.value_offsets[j, fields[OPERAND]] + term], 0, j, 0, 0, term
    if kind == EXTEND_LEFT:
        return tables.constants[rule], term, term + 1, 1, 1, j
    if kind == PSEUDOKNOT:
        log_weights = tables.pseudoknot_log_weights
        weight = log_weights[j, term - j + log_weights.shape[1]]
        weight += tables.log_scale_sums[j] - tables.log_scale_sums[term]
        return weight if tables.is_logarithmic else math.exp(weight), term, term + 1, 0, j - term, j
    i, weight = pairs.rows[term], pairs.weights[fields[OPERAND], term]
    if kind == WEIGHT_PAIR:
        return weight, i, i + 1, 0, 0, j
    scale = _multiply(tables, tables.scales[i], tables.scales[j - 1])
    unpaired = _multiply(tables, runs[x, i + 1], runs[y, j - 1 - y])
    return (
        _multiply(tables, weight, _multiply(tables, scale, unpaired)),
        i,
        i + 1,
        0,
        x + 1,
        j - 1 - y,
    )


@device_function
def _clip_rows(
    tables: NestedTables, rule: int, j: int, start: int, stop: int, shift: int, source_column: int
) -> tuple[int, int]:
    """Restrict the rows of a term to those where the target and the source cell both exist."""
    target_start, target_stop = _get_row_range(tables, tables.rules[rule, TARGET], j)
    source_start, source_stop = _get_row_range(tables, tables.rules[rule, SOURCE], source_column)
    start = max(start, target_start, source_start - shift)
    return start, min(stop, target_stop, source_stop - shift)


@device_function
def _add_rows(
    lanes: Lanes,
    tables: NestedTables,
    cells: np.ndarray,
    target: int,
    source: int,
    runs: np.ndarray,
    coefficient: float,
    count: int,
) -> None:
    """cells[target + r] += coefficient * runs[r] * cells[source + r] for r < count."""
    if tables.is_logarithmic or count == 1:
        for row in range(count):
            term = _multiply(tables, _multiply(tables, coefficient, runs[row]), cells[source + row])
            cells[target + row] = _add(tables, cells[target + row], term)
        return
    for row in range(0, count, lanes.width):
        terms = lanes.load_unaligned(runs, row) * lanes.load_unaligned(cells, source + row)
        terms = lanes.select(lanes.iota() < count - row, terms, 0.0)
        sums = lanes.fma(terms, coefficient, lanes.load_unaligned(cells, target + row))
        lanes.store_unaligned(cells, target + row, sums)


@device_function
def _sum_row_products(
    lanes: Lanes, tables: NestedTables, adjoint: int, source: int, runs: np.ndarray, count: int
) -> float:
    """Return the sum of adjoints[adjoint + r] * runs[r] * values[source + r] for r < count."""
    if tables.is_logarithmic or count == 1:
        total = _get_zero(tables)
        for row in range(count):
            term = _multiply(tables, runs[row], tables.values[source + row])
            total = _add(tables, total, _multiply(tables, term, tables.adjoints[adjoint + row]))
        return total
    sums = lanes.splat(0.0)
    for row in range(0, count, lanes.width):
        terms = lanes.load_unaligned(runs, row) * lanes.load_unaligned(tables.values, source + row)
        terms *= lanes.load_unaligned(tables.adjoints, adjoint + row)
        sums += lanes.select(lanes.iota() < count - row, terms, 0.0)
    return lanes.reduce_sum(sums)


@device_function
def _set_scale(tables: NestedTables, j: int, log_scale: float) -> None:
    """Set the scale factor of base j - 1, and the weights of the unpaired runs that end with it."""
    scale, runs = log_scale if tables.is_logarithmic else math.exp(log_scale), tables.unpaired_runs
    tables.scales[j - 1], tables.log_scale_sums[j] = scale, tables.log_scale_sums[j - 1] + log_scale
    unpaired = scale if tables.may_be_unpaired[j - 1] else _get_zero(tables)
    for length in range(1, min(len(runs), j + 1)):
        runs[length, j - length] = _multiply(tables, runs[length - 1, j - length], unpaired)


@device_function
def _rescale_column(tables: NestedTables, j: int) -> None:
    """Divide the non-empty segments of column j by their maximum."""
    maximum = 0.0
    for matrix in range(1, len(tables.matrices)):
        start, stop = _get_row_range(tables, matrix, j)
        offset = tables.value_offsets[j, matrix]
        for value in tables.values[offset + start : offset + min(stop, j)]:
            maximum = max(maximum, value)
    if maximum > 0:
        _set_scale(tables, j, -math.log(maximum))
        scale = tables.scales[j - 1]
        for matrix in range(1, len(tables.matrices)):
            start, stop = _get_row_range(tables, matrix, j)
            offset = tables.value_offsets[j, matrix]
            for index in range(offset + start, offset + min(stop, j)):
                tables.values[np.uint64(index)] *= scale


@kernel
def fill_inside(
    lanes: Lanes, tables: NestedTables, pairs: PairWeights, cancel_flag: np.ndarray
) -> int:
    """Fill the columns of `pairs`, in ascending order. Return SUCCESS or CANCELLED."""
    float_mode, status, zero = lanes.flush_denormals(), SUCCESS, _get_zero(tables)
    for j in range(pairs.first_column, pairs.first_column + len(pairs.offsets) - 1):
        if lanes.atomic_load(cancel_flag, 0):
            status = CANCELLED
            break
        if j > 0:
            _set_scale(tables, j, 0.0)
        for matrix in range(1, len(tables.matrices)):
            start, stop = _get_row_range(tables, matrix, j)
            offset = tables.value_offsets[j, matrix]
            for index in range(offset + start, offset + stop):
                tables.values[np.uint64(index)] = zero
        for rule in range(len(tables.rules)):
            first_term, term_stop = _get_term_range(tables, pairs, rule, j)
            for term in range(term_stop - 1, first_term - 1, -1):
                coefficient, start, stop, run_length, shift, source_column = _get_term(
                    tables, pairs, rule, j, term
                )
                if coefficient == zero:
                    continue
                start, stop = _clip_rows(tables, rule, j, start, stop, shift, source_column)
                if start < stop:
                    target = tables.value_offsets[j, tables.rules[rule, TARGET]] + start
                    source = tables.value_offsets[source_column, tables.rules[rule, SOURCE]]
                    source += start + shift
                    runs, count = tables.unpaired_runs[run_length, start:], stop - start
                    _add_rows(
                        lanes, tables, tables.values, target, source, runs, coefficient, count
                    )
        if j > 0 and not tables.is_logarithmic:
            _rescale_column(tables, j)
    lanes.restore_denormals(float_mode)
    return status


@device_function
def _finish_outside_column(
    tables: NestedTables, pairs: PairWeights, counts: ExpectedCounts, j: int
) -> bool:
    """Add up the pair probabilities and clear the adjoints. Return whether all were in range."""
    is_in_range, column = True, j - pairs.first_column
    for matrix in range(1, len(tables.matrices)):
        offset = tables.adjoint_offsets[j, matrix]
        if tables.matrices[matrix, IS_PAIRED]:
            for pair in range(pairs.offsets[column], pairs.offsets[column + 1]):
                value = tables.values[tables.value_offsets[j, matrix] + pairs.rows[pair]]
                adjoint = tables.adjoints[offset + pairs.rows[pair]]
                counts.pairs[pair] += _get_linear_product(tables, value, adjoint)
        start, stop = _get_row_range(tables, matrix, j)
        for index in range(offset + start, offset + stop):
            is_in_range &= tables.adjoints[np.uint64(index)] < MAX_ADJOINT
            tables.adjoints[np.uint64(index)] = _get_zero(tables)
    return is_in_range


@kernel
def fill_outside(
    lanes: Lanes,
    tables: NestedTables,
    pairs: PairWeights,
    counts: ExpectedCounts,
    cancel_flag: np.ndarray,
) -> int:
    """Propagate the adjoints through the columns of `pairs`, in descending order.

    Returns:
        SUCCESS, CANCELLED, or OUT_OF_RANGE if an adjoint exceeds MAX_ADJOINT.
    """
    float_mode, status, zero = lanes.flush_denormals(), SUCCESS, _get_zero(tables)
    for j in range(pairs.first_column + len(pairs.offsets) - 2, pairs.first_column - 1, -1):
        if lanes.atomic_load(cancel_flag, 0):
            status = CANCELLED
            break
        for rule in range(len(tables.rules) - 1, -1, -1):
            fields = tables.rules[rule]
            kind = fields[KIND]
            needs_count = len(counts.pair_rules) > 0 or kind in (PRODUCT, PSEUDOKNOT)
            first_term, term_stop = _get_term_range(tables, pairs, rule, j)
            for term in range(first_term, term_stop):
                coefficient, start, stop, run_length, shift, source_column = _get_term(
                    tables, pairs, rule, j, term
                )
                if coefficient == zero:
                    continue
                start, stop = _clip_rows(tables, rule, j, start, stop, shift, source_column)
                if start >= stop:
                    continue
                target = tables.adjoint_offsets[j, fields[TARGET]] + start
                runs, count = tables.unpaired_runs[run_length, start:], stop - start
                if needs_count:
                    source = tables.value_offsets[source_column, fields[SOURCE]] + start + shift
                    derivative = _sum_row_products(lanes, tables, target, source, runs, count)
                    if kind == PRODUCT:
                        factor = tables.adjoint_offsets[j, fields[OPERAND]] + term
                        tables.adjoints[factor] = _add(tables, tables.adjoints[factor], derivative)
                    else:
                        expected_count = _get_linear_product(tables, coefficient, derivative)
                        counts.rules[rule] += expected_count
                        if kind == PSEUDOKNOT:
                            max_span = counts.pseudoknots.shape[1]
                            counts.pseudoknots[j, term - j + max_span] = expected_count
                        elif kind in (CLOSE_PAIR, WEIGHT_PAIR):
                            counts.pair_rules[fields[OPERAND], term] += expected_count
                source = tables.adjoint_offsets[source_column, fields[SOURCE]] + start + shift
                _add_rows(lanes, tables, tables.adjoints, source, target, runs, coefficient, count)
        if not _finish_outside_column(tables, pairs, counts, j):
            status = OUT_OF_RANGE
            break
    lanes.restore_denormals(float_mode)
    return status


@device_function
def _draw_term(
    tables: NestedTables, pairs: PairWeights, matrix: int, i: int, j: int, uniform: float
) -> tuple[int, int, int]:
    """Return the (rule, source row, source column) of a term of a cell, drawn by its weight."""
    total, drawn = tables.values[tables.value_offsets[j, matrix] + i], (-1, 0, 0)
    for rule in range(len(tables.rules)):
        if tables.rules[rule, TARGET] != matrix:
            continue
        first_term, term_stop = _get_term_range(tables, pairs, rule, j)
        for term in range(first_term, term_stop):
            weight, start, stop, run_length, shift, source_column = _get_term(
                tables, pairs, rule, j, term
            )
            start, stop = _clip_rows(tables, rule, j, start, stop, shift, source_column)
            if start <= i < stop:
                source = tables.value_offsets[source_column, tables.rules[rule, SOURCE]] + i + shift
                weight = _multiply(tables, weight, tables.unpaired_runs[run_length, i])
                weight = _multiply(tables, weight, tables.values[source])
                share = math.exp(weight - total) if tables.is_logarithmic else weight / total
                if share > 0:
                    drawn, uniform = (rule, i + shift, source_column), uniform - share
                    if uniform < 0:
                        return drawn
    return drawn  # the last term absorbs the rounding error


@kernel
def sample_segments(
    tables: NestedTables,
    pairs: PairWeights,
    segments: np.ndarray,
    matrix: int,
    seed: int,
    stack: np.ndarray,
    samples: np.ndarray,
    pseudoknot_stops: np.ndarray,
) -> None:
    """Draw a derivation of `matrix` on each segment. `pairs` must cover all columns.

    Args:
        segments: (segment_count, 3) rows of a sample index, i and j.
        stack: (n + 2, 3) scratch space.
        samples: (sample_count, n) pair tables, which receive the nested pairs.
        pseudoknot_stops: (sample_count, n); receives j at index i for each pseudoknot (i, j).
    """
    state = np.uint64(seed)
    for segment in segments:
        sample, depth = segment[0], 1
        stack[0, 0], stack[0, 1], stack[0, 2] = matrix, segment[1], segment[2]
        while depth:
            depth -= 1
            target, i, j = stack[depth, 0], stack[depth, 1], stack[depth, 2]
            if target == EMPTY_MATRIX:
                continue
            # Knuth's 64-bit linear congruential generator, of which the top 53 bits are used.
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            uniform = (state >> np.uint64(11)) * 2.0**-53
            rule, row, column = _draw_term(tables, pairs, target, i, j, uniform)
            fields = tables.rules[rule]
            stack[depth, 0], stack[depth, 1], stack[depth, 2] = fields[SOURCE], row, column
            depth += 1
            if fields[KIND] == PRODUCT:
                stack[depth, 0], stack[depth, 1], stack[depth, 2] = fields[OPERAND], column, j
                depth += 1
            elif fields[KIND] == CLOSE_PAIR:
                samples[sample, i], samples[sample, j - 1] = j - 1, i
            elif fields[KIND] == PSEUDOKNOT:
                pseudoknot_stops[sample, i] = j
