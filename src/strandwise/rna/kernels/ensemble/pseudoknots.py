"""Sums the weights of H-type pseudoknots and kissing hairpins over a list of stems.

A stem has the outer pair (i, j), the inner pair (k, l) and the weight w. `loop(a, b)` is the weight
of all nested structures strictly between the bases a and b. For stems B and C that cross,

    pseudoknot(first, j_C) += left_B(i_C, first) * w_B * w_C * loop(k_C, l_B) * loop(j_B, l_C)
    left_B(m, i_B)          = loop(k_B, m)                                          (H-type)
    left_B(m, i_A)         += w_A * loop(k_A, i_B) * loop(k_B, l_A) * loop(j_A, m)  (kissing)

`left_B` depends only on the 5' strand of B, so it is computed once for each distinct strand, and
the time is quadratic in the number of stems. Both sums run over vectors: `first` and m.

Every weight lies in one array, and every rule is a call of `_apply_term`, which either evaluates
the term or propagates its adjoint. The outside pass is therefore the same code.
"""

from typing import NamedTuple

import numpy as np

from strandwise.rna.kernels import device_function, kernel
from strandwise.simd import Lanes

# Fields of a stem. A stem with a large loop is more than one band, and is in no compact pseudoknot.
OUTER_5, INNER_5, INNER_3, OUTER_3, IS_ONE_BAND = range(5)
MAX_COMPACT_SPACER = 1
UNIT_INDEX = 0  # values[UNIT_INDEX] == 1
_NO_FACTORS = (UNIT_INDEX,) * 4


class PseudoknotTables(NamedTuple):
    """The integer fields are offsets into `values` and `adjoints`."""

    stems: np.ndarray  # (stem_count, 5), by OUTER_5 and then by descending INNER_3
    stem_offsets: np.ndarray  # (n + 1,) the first stem with OUTER_5 >= each position
    strand_stems: np.ndarray  # the stem indices, grouped by 5' strand
    strand_offsets: np.ndarray  # (strand_count + 1,) the start of each group
    values: np.ndarray
    adjoints: np.ndarray
    max_span: int
    stem_weights: int  # (stem_count,)
    junction_weights: int  # (MAX_COMPACT_SPACER + 1, stem_count), of a compact second stem
    loop_weights: int  # (n + 1, max_span), by first base and length
    loop1_weights: int  # likewise, for loop 1 of a compact pseudoknot
    loop3_weights: int
    pseudoknot_weights: int  # (n + 1, max_span): [j + 1, first - (j + 1) + max_span]
    left_weights: int  # (max_span, max_span): [m - k_B, first - (i_B + 1) + max_span]
    row_buffer: int  # (max_span,) one column of `left_weights`


@device_function
def _apply_term(
    lanes: Lanes,
    tables: PseudoknotTables,
    is_outside: bool,
    target: int,
    source: int,
    count: int,
    factors: tuple[int, int, int, int],
) -> None:
    """values[target + r] += values[source + r] * prod(values[factors]) for r < count."""
    values, adjoints = tables.values, tables.adjoints
    a, b, c, d = (
        np.uint64(factors[0]),
        np.uint64(factors[1]),
        np.uint64(factors[2]),
        np.uint64(factors[3]),
    )
    front, back = values[a] * values[b], values[c] * values[d]
    coefficient = front * back
    if not is_outside:
        for row in range(0, count, lanes.width):
            terms = lanes.load_unaligned(values, source + row)
            terms = lanes.select(lanes.iota() < count - row, terms, 0.0)
            sums = lanes.fma(terms, coefficient, lanes.load_unaligned(values, target + row))
            lanes.store_unaligned(values, target + row, sums)
        return
    products = lanes.splat(0.0)
    for row in range(0, count, lanes.width):
        terms = lanes.load_unaligned(adjoints, target + row)
        terms = lanes.select(lanes.iota() < count - row, terms, 0.0)
        products = lanes.fma(terms, lanes.load_unaligned(values, source + row), products)
        sums = lanes.fma(terms, coefficient, lanes.load_unaligned(adjoints, source + row))
        lanes.store_unaligned(adjoints, source + row, sums)
    derivative = lanes.reduce_sum(products)
    adjoints[a] += derivative * back * values[b]
    adjoints[b] += derivative * back * values[a]
    adjoints[c] += derivative * front * values[d]
    adjoints[d] += derivative * front * values[c]


@device_function
def _get_loop_index(tables: PseudoknotTables, before: int, after: int) -> int:
    return (before + 1) * tables.max_span + after - before - 1


@device_function(inline=False)
def _apply_left_rules(
    lanes: Lanes, tables: PseudoknotTables, is_outside: bool, i: int, k: int, start: int, stop: int
) -> None:
    """Evaluate left(m, first) of the strand i..k, for k < m < stop and start <= first <= i."""
    stems, loops, span = tables.stems, tables.loop_weights, tables.max_span
    values, adjoints, buffer = tables.values, tables.adjoints, tables.row_buffer
    for first in range(start, i + 1):
        column = tables.left_weights + first - (i + 1) + span
        for row in range(1, stop - k):
            values[np.uint64(buffer + row)] = 0
        if is_outside:
            for row in range(1, stop - k):
                adjoints[np.uint64(buffer + row)] = adjoints[np.uint64(column + row * span)]
                adjoints[np.uint64(column + row * span)] = 0
        if first == i:
            source, units = loops + _get_loop_index(tables, k, k + 1), _NO_FACTORS
            _apply_term(lanes, tables, is_outside, buffer + 1, source, stop - k - 1, units)
        for stem in range(tables.stem_offsets[first], tables.stem_offsets[first + 1]):
            if stems[stem, INNER_3] <= k:
                break
            last = stems[stem, OUTER_3]
            if stems[stem, INNER_5] < i and last + 1 < stop:
                factors = (
                    tables.stem_weights + stem,
                    loops + _get_loop_index(tables, stems[stem, INNER_5], i),
                    loops + _get_loop_index(tables, k, stems[stem, INNER_3]),
                    UNIT_INDEX,
                )
                target, source = buffer + last + 1 - k, loops + (last + 1) * span
                _apply_term(lanes, tables, is_outside, target, source, stop - last - 1, factors)
        if not is_outside:
            for row in range(1, stop - k):
                values[np.uint64(column + row * span)] = values[np.uint64(buffer + row)]


@device_function(inline=False)
def _apply_closing_rules(
    lanes: Lanes, tables: PseudoknotTables, is_outside: bool, middle: int
) -> None:
    """Add the pseudoknots in which stem `middle` (B) crosses the last stem (C)."""
    stems, loops, span = tables.stems, tables.loop_weights, tables.max_span
    i, k, l, j = (
        stems[middle, OUTER_5],
        stems[middle, INNER_5],
        stems[middle, INNER_3],
        stems[middle, OUTER_3],
    )
    for position in range(k + 1, l):
        for stem in range(tables.stem_offsets[position], tables.stem_offsets[position + 1]):
            if stems[stem, INNER_3] <= j:
                break
            spacer, stop = l - stems[stem, INNER_5] - 1, stems[stem, OUTER_3] + 1
            start = max(0, stop - span)
            if spacer < 0 or start > i:
                continue
            target = tables.pseudoknot_weights + stop * span - stop + span
            source = tables.left_weights + (position - k) * span - (i + 1) + span
            weights = tables.stem_weights + middle, tables.stem_weights + stem
            loop3, count = _get_loop_index(tables, j, stems[stem, INNER_3]), i + 1 - start
            is_compact = spacer <= MAX_COMPACT_SPACER
            if is_compact and stems[middle, IS_ONE_BAND] and stems[stem, IS_ONE_BAND]:
                count -= 1  # the H-type term has its own loop energies
                loop1 = tables.loop1_weights + _get_loop_index(tables, k, position)
                junction = tables.junction_weights + spacer * len(stems) + stem
                factors = (weights[0], weights[1], junction, tables.loop3_weights + loop3)
                _apply_term(lanes, tables, is_outside, target + i, loop1, 1, factors)
            loop2 = loops + _get_loop_index(tables, stems[stem, INNER_5], l)
            factors = (weights[0], weights[1], loop2, loops + loop3)
            _apply_term(lanes, tables, is_outside, target + start, source + start, count, factors)


@kernel
def fill_pseudoknots(
    lanes: Lanes, tables: PseudoknotTables, is_outside: bool, cancel_flag: np.ndarray
) -> None:
    """Fill `pseudoknot_weights`, or propagate their adjoints to the stems and loops."""
    float_mode = lanes.flush_denormals()
    for strand in range(len(tables.strand_offsets) - 1):
        if lanes.atomic_load(cancel_flag, 0):
            break
        group = tables.strand_stems[
            tables.strand_offsets[strand] : tables.strand_offsets[strand + 1]
        ]
        i, k = tables.stems[group[0], OUTER_5], tables.stems[group[0], INNER_5]
        start, stop = i, 0
        for middle in group:
            start = min(start, max(0, tables.stems[middle, OUTER_3] + 2 - tables.max_span))
            stop = max(stop, tables.stems[middle, INNER_3])
        _apply_left_rules(lanes, tables, False, i, k, start, stop)
        for middle in group:
            _apply_closing_rules(lanes, tables, is_outside, middle)
        if is_outside:
            _apply_left_rules(lanes, tables, True, i, k, start, stop)
    lanes.restore_denormals(float_mode)
