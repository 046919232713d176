"""Forward, Viterbi and Backward for a Plan 7 profile (Eddy 2011), one sequence per SIMD lane.

Values are odds ratios against the background. Each state is stored multiplied by its transition to
the next match state, which `model/search_profile.py` folds into the weights. For residue i and
node k the Forward recurrence is then

    M[i, k]     = odds[k, x[i]] * (M + I + D at [i - 1, k - 1]  +  B[i] * ENTRY[k])
    I[i + 1, k] = M[i, k] * INSERT_OPEN[k] + I[i, k] * INSERT_EXTEND[k]
    D[i, k + 1] = M[i, k] * DELETE_OPEN[k] + D[i, k] * DELETE_EXTEND[k]
    E[i]        = sum over k of M[i, k] * EXIT[k]

Viterbi replaces each sum by a maximum. Flanks emit the background before and after a domain, and
another domain may follow with `repeat_weight`, which is never zero. Every cell is therefore
reachable from the best path so far at a bounded cost, so one scale factor per row keeps all
significant values within float32, however many strong domains a sequence has.

Buffers hold one vector per element: `states` is (nodes, 2) in Forward and (nodes, STATES_PER_NODE)
in Backward, `specials` is (rows, SPECIALS_PER_ROW) and `counts` is (nodes, COUNTS_PER_NODE).
`matrix` holds row i of M at `i * row_stride`, so a stride of 0 keeps only the current row.
"""

from typing import Any

import numpy as np

from strandwise.hmm.kernels.data_layout import (
    BEGIN,
    CODE_COUNT,
    COUNTS_PER_NODE,
    DELETE_EXTEND,
    DELETE_OPEN,
    DELETE_OPENS,
    END,
    ENTRIES,
    ENTRY,
    EXIT,
    EXITS,
    FIRST_ACTIVE_NODE,
    INSERT_EXTEND,
    INSERT_OPEN,
    INSERT_OPENS,
    INSERTED_RESIDUES,
    LAST_ACTIVE_NODE,
    MATCH_STEPS,
    NODE_BLOCK,
    PAD_CODE,
    ROW_CODE,
    ROW_SCALE,
    SPECIALS_PER_ROW,
    STATES_PER_NODE,
    WEIGHTS_PER_NODE,
    PackedProfile,
    PackedTargets,
    clear_vectors,
    get_group_length,
)
from strandwise.simd import Lanes, device_function

_RESCALE_THRESHOLD = 2.0**20  # a row is rescaled when its magnitude differs from 1 by this factor


@device_function
def _scale_vectors(lanes: Lanes, buffer: Any, vector_count: int, scale: Any) -> None:
    for index in range(vector_count):
        lanes.store(buffer, index * lanes.width, lanes.load(buffer, index * lanes.width) * scale)


@device_function
def _fetch_odds(
    lanes: Lanes, profile: PackedProfile, code: Any, first_node: int, odds: Any
) -> None:
    """Load each lane's emission odds for NODE_BLOCK nodes into the registers `odds`."""
    if lanes.has_fast_lookup():
        for offset in range(NODE_BLOCK):
            odds[offset] = lanes.lookup(profile.odds, (first_node + offset) * CODE_COUNT, code)
    else:
        table = lanes.buffer(profile.odds_by_code) + first_node
        row_offsets = code * profile.odds_by_code.shape[1]
        odds[0], odds[1], odds[2], odds[3] = lanes.gather_four(table, row_offsets)


@device_function
def _add(a: Any, b: Any) -> Any:
    return a + b


@device_function
def _add_product(lanes: Lanes, a: Any, weight: Any, b: Any) -> Any:
    return lanes.fma(a, weight, b)


@device_function
def _maximize(a: Any, b: Any) -> Any:
    return max(a, b)


@device_function
def _maximize_product(lanes: Lanes, a: Any, weight: Any, b: Any) -> Any:
    return max(a * weight, b)


def _build_forward_pass(combine: Any, combine_product: Any) -> Any:
    """Specialize the forward recurrence for a semiring: sums for Forward, maxima for Viterbi."""

    @device_function
    def fill_row(
        lanes: Lanes, profile: PackedProfile, states: Any, row: Any, code: Any, begin: Any
    ) -> Any:
        """Advance `states` by one residue, store M in `row` and return E."""
        width = lanes.width
        all_weights = lanes.buffer(profile.weights)
        diagonal = delete = end = lanes.splat(0)
        odds = lanes.registers(NODE_BLOCK)
        for first_node in range(0, profile.node_count, NODE_BLOCK):
            _fetch_odds(lanes, profile, code, first_node, odds)
            for offset in range(NODE_BLOCK):
                k = first_node + offset
                if k >= profile.node_count:
                    continue
                weights, state = all_weights + k * WEIGHTS_PER_NODE, states + 2 * k * width
                match = combine_product(lanes, begin, weights[ENTRY], diagonal) * odds[offset]
                diagonal, insert = lanes.load(state, 0), lanes.load(state, width)
                lanes.store(state, 0, combine(combine(match, insert), delete))
                insert_open = match * weights[INSERT_OPEN]
                insert = combine_product(lanes, insert, weights[INSERT_EXTEND], insert_open)
                lanes.store(state, width, insert)
                delete_open = match * weights[DELETE_OPEN]
                delete = combine_product(lanes, delete, weights[DELETE_EXTEND], delete_open)
                end = combine_product(lanes, match, weights[EXIT], end)
                lanes.store(row, k * width, match)
        return end

    @device_function
    def run_pass(
        lanes: Lanes,
        profile: PackedProfile,
        targets: PackedTargets,
        group_start: int,
        states: Any,
        specials: Any,
        matrix: Any,
        row_stride: int,
    ) -> Any:
        """Return the total odds of each lane, as a mantissa and a binary exponent."""
        integers, width = lanes.with_dtype(np.int32), lanes.width
        starts = integers.load(targets.starts, group_start)
        lengths = integers.load(targets.lengths, group_start)
        flank_loop = lanes.load(targets.flank_loop, group_start)
        flank_exit = lanes.load(targets.flank_exit, group_start)
        no_flank = lanes.load(targets.no_flank, group_start)
        # `left_flank` is Plan 7's N state. `right_flank` is its C and J states, which are equal.
        left_flank, begin = lanes.splat(1), no_flank
        right_flank = total = lanes.splat(0)
        exponent = total_exponent = integers.splat(0)
        clear_vectors(lanes, states, 2 * profile.node_count)
        for i in range(get_group_length(lanes, targets, group_start)):
            is_active = lengths > i
            magnitude = lanes.select(is_active, max(left_flank, right_flank), 1)
            scale = lanes.splat(1)
            if lanes.any((magnitude > _RESCALE_THRESHOLD) | (magnitude < 1 / _RESCALE_THRESHOLD)):
                biased_exponent = integers.bitcast(magnitude) >> 23
                scale = lanes.bitcast((254 - biased_exponent) << 23)
                exponent += biased_exponent - 127
                left_flank, right_flank = left_flank * scale, right_flank * scale
                begin *= scale
                _scale_vectors(lanes, states, 2 * profile.node_count, scale)
            code = integers.gather(targets.codes, integers.select(is_active, starts + i, 0))
            code = integers.select(is_active, code, PAD_CODE)
            end = fill_row(lanes, profile, states, matrix + i * row_stride * width, code, begin)
            row_specials = specials + i * SPECIALS_PER_ROW * width
            lanes.store(row_specials, ROW_CODE * width, lanes.bitcast(code))
            lanes.store(row_specials, ROW_SCALE * width, scale)
            lanes.store(row_specials, BEGIN * width, begin)
            lanes.store(row_specials, END * width, end)
            left_flank, right_flank = left_flank * flank_loop, right_flank * flank_loop
            row_total = combine(right_flank * flank_exit, end * no_flank)
            total = lanes.select(is_active, row_total, total)
            total_exponent = integers.select(is_active, exponent, total_exponent)
            right_flank = combine(right_flank, end)
            begin = combine(left_flank, right_flank * profile.repeat_weight) * flank_exit
        return total, total_exponent

    return run_pass


run_forward = _build_forward_pass(_add, _add_product)
run_viterbi = _build_forward_pass(_maximize, _maximize_product)


@device_function
def _accumulate_count(
    lanes: Lanes, node_counts: Any, index: int, forward: Any, backward: Any
) -> None:
    offset = index * lanes.width
    lanes.store(node_counts, offset, lanes.fma(forward, backward, lanes.load(node_counts, offset)))


def _build_backward_pass(with_counts: bool) -> Any:
    """Specialize Backward, with or without the accumulation of expected transition counts."""

    @device_function
    def fill_row(
        lanes: Lanes,
        profile: PackedProfile,
        states: Any,
        counts: Any,
        row: Any,
        row_specials: Any,
        end: Any,
        min_posterior: Any,
    ) -> Any:
        """Move `states` back by one residue, replace M in `row` by its posterior and return B.

        Every transition is counted from the match state that it leaves, so I and D need no matrix.
        `insert_length` is Backward's I with each path weighted by its remaining inserted residues.
        """
        integers, width = lanes.with_dtype(np.int32), lanes.width
        all_weights = lanes.buffer(profile.weights)
        code = integers.bitcast(lanes.load(row_specials, ROW_CODE * width))
        forward_begin = lanes.load(row_specials, BEGIN * width)
        diagonal = delete = begin = lanes.splat(0)
        first_active, last_active = profile.node_count, -1
        odds = lanes.registers(NODE_BLOCK)
        for first_node in range((profile.node_count - 1) & -NODE_BLOCK, -1, -NODE_BLOCK):
            _fetch_odds(lanes, profile, code, first_node, odds)
            for offset in range(NODE_BLOCK - 1, -1, -1):
                k = first_node + offset
                if k >= profile.node_count:
                    continue
                weights = all_weights + k * WEIGHTS_PER_NODE
                state = states + STATES_PER_NODE * k * width
                insert = lanes.load(state, width)
                match = lanes.fma(end, weights[EXIT], diagonal)
                match = lanes.fma(insert, weights[INSERT_OPEN], match)
                match = lanes.fma(delete, weights[DELETE_OPEN], match)
                emitted = match * odds[offset]
                forward = lanes.load(row, k * width)
                posterior = forward * match
                lanes.store(row, k * width, posterior)
                previous_insert = lanes.fma(insert, weights[INSERT_EXTEND], diagonal)
                lanes.store(state, width, previous_insert)
                if with_counts:
                    insert_length = lanes.load(state, 2 * width)
                    extended = lanes.fma(insert_length, weights[INSERT_EXTEND], previous_insert)
                    lanes.store(state, 2 * width, extended)
                    if lanes.any(posterior > min_posterior):
                        node_counts = counts + COUNTS_PER_NODE * k * width
                        _accumulate_count(lanes, node_counts, ENTRIES, forward_begin, emitted)
                        _accumulate_count(lanes, node_counts, INSERT_OPENS, forward, insert)
                        _accumulate_count(
                            lanes, node_counts, INSERTED_RESIDUES, forward, insert_length
                        )
                        _accumulate_count(lanes, node_counts, DELETE_OPENS, forward, delete)
                        _accumulate_count(lanes, node_counts, MATCH_STEPS, forward, diagonal)
                        _accumulate_count(lanes, node_counts, EXITS, forward, end)
                        first_active, last_active = k, max(last_active, k)
                delete = lanes.fma(delete, weights[DELETE_EXTEND], diagonal)
                begin = lanes.fma(emitted, weights[ENTRY], begin)
                diagonal = lanes.load(state, 0)
                lanes.store(state, 0, emitted)
        lanes.store(row_specials, FIRST_ACTIVE_NODE * width, lanes.splat(first_active))
        lanes.store(row_specials, LAST_ACTIVE_NODE * width, lanes.splat(last_active))
        lanes.store(row_specials, BEGIN * width, forward_begin * begin)
        lanes.store(row_specials, END * width, lanes.load(row_specials, END * width) * end)
        return begin

    @device_function
    def run_pass(
        lanes: Lanes,
        profile: PackedProfile,
        targets: PackedTargets,
        group_start: int,
        states: Any,
        counts: Any,
        specials: Any,
        matrix: Any,
        row_stride: int,
        total: Any,
        sequence_weight: Any,
        min_posterior: Any,
    ) -> None:
        """Replace Forward's `matrix`, BEGIN and END by posteriors times `sequence_weight`."""
        integers, width = lanes.with_dtype(np.int32), lanes.width
        lengths = integers.load(targets.lengths, group_start)
        flank_loop = lanes.load(targets.flank_loop, group_start)
        flank_exit = lanes.load(targets.flank_exit, group_start)
        no_flank = lanes.load(targets.no_flank, group_start)
        normalizer = lanes.select(total > 0, sequence_weight / total, 0)
        right_flank = begin = lanes.splat(0)
        clear_vectors(lanes, states, STATES_PER_NODE * profile.node_count)
        for i in range(get_group_length(lanes, targets, group_start) - 1, -1, -1):
            row_specials = specials + i * SPECIALS_PER_ROW * width
            row = matrix + i * row_stride * width
            terminal = lanes.select(lengths == i + 1, normalizer, 0)
            right_flank += begin * flank_exit * profile.repeat_weight
            end = right_flank + terminal * no_flank
            begin = fill_row(lanes, profile, states, counts, row, row_specials, end, min_posterior)
            scale = lanes.load(row_specials, ROW_SCALE * width)
            right_flank = (right_flank + terminal * flank_exit) * flank_loop * scale
            begin *= scale
            if lanes.any(scale != 1):
                _scale_vectors(lanes, states, STATES_PER_NODE * profile.node_count, scale)

    return run_pass


run_backward = _build_backward_pass(with_counts=False)
run_backward_with_counts = _build_backward_pass(with_counts=True)
