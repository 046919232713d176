"""Dense (max, +) updates of a plane or a row: `target[k][i] = max(target[k][i], sum of terms)`."""

from strandwise.rna.kernels import bytecode_format as bytecode
from strandwise.rna.kernels import device_function
from strandwise.rna.kernels.address_evaluation import (
    FillMemory,
    evaluate_address,
    evaluate_range,
    get_row_table,
    get_vector_range,
    sum_terms,
)
from strandwise.simd import Buffer, Lanes, Mask, Vector


@device_function
def accumulate_max_plus(
    lanes: Lanes, target: Buffer, source: Buffer, score: int, length: int
) -> None:
    """Set `target[i] = max(target[i], source[i] + score)` for i < `length`, in vectors."""
    lane = 0
    while lane < length:
        lanes.store(target, lane, max(lanes.load(target, lane), lanes.load(source, lane) + score))
        lane += lanes.width


@device_function
def _accumulate_masked(lanes: Lanes, target: Buffer, scores: Vector, mask: Mask) -> None:
    """Take the maximum with `scores` in the lanes of `mask`, without a masked store (slow on AMD
    AVX2).
    """
    lanes.store(
        target,
        0,
        max(lanes.load(target, 0), lanes.select(mask, scores, bytecode.NEGATIVE_INFINITY)),
    )


@device_function
def _apply_to_whole_rows(
    lanes: Lanes,
    memory: FillMemory,
    stage: Buffer,
    target: Buffer,
    score: int,
    vector: int,
    end: int,
) -> None:
    """Apply one or two streams and one scalar per row to all lanes i <= k - MIN_SEGMENT_SPAN."""
    code, cells, variables = memory.code, memory.cells, memory.variables
    streams, row_scalar = code + stage[bytecode.STREAMS], code[stage[bytecode.ROW_SCALARS] + 1]
    shift = stage[bytecode.ROW_SHIFT]
    target_rows = code + (get_row_table(code, stage[bytecode.TARGET], variables) + shift)
    first = cells + evaluate_address(code, streams[1], variables)
    first_rows = code + (get_row_table(code, streams[1], variables) + shift)
    scalars = cells + evaluate_address(code, row_scalar, variables)
    scalar_rows = code + (get_row_table(code, row_scalar, variables) + shift)
    has_two_streams = stage[bytecode.ACCESS_PATTERN] == bytecode.TWO_STREAMS
    second, second_rows = first, first_rows
    if has_two_streams:
        second = cells + evaluate_address(code, streams[2], variables)
        second_rows = code + (get_row_table(code, streams[2], variables) + shift)
    last_lane = lanes.iota() + (stage[bytecode.MIN_SEGMENT_SPAN] - shift)
    while vector < end:
        row, lane = code[vector], code[vector + 1]
        scores = lanes.load(first, first_rows[row] + lane) + (scalars[scalar_rows[row]] + score)
        if has_two_streams:
            scores += lanes.load(second, second_rows[row] + lane)
        _accumulate_masked(
            lanes, target + (target_rows[row] + lane), scores, last_lane <= row - lane
        )
        vector += 2


@device_function
def _apply_to_single_row(
    lanes: Lanes, memory: FillMemory, stage: Buffer, target: Buffer, score: int, low: int, high: int
) -> None:
    """Apply one or two streams to lanes `low` to `high`, masking only the first and last vector."""
    code, variables = memory.code, memory.variables
    streams = code + stage[bytecode.STREAMS]
    has_two_streams = streams[0] == 2
    first = memory.cells + evaluate_address(code, streams[1], variables)
    second = (
        memory.cells + evaluate_address(code, streams[2], variables) if has_two_streams else first
    )
    lane, last = low & -lanes.width, high & -lanes.width
    while lane <= last:
        scores = lanes.load(first, lane) + score
        if has_two_streams:
            scores += lanes.load(second, lane)
        indices = lanes.iota() + lane
        _accumulate_masked(lanes, target + lane, scores, (indices >= low) & (indices <= high))
        lane += lanes.width
        if not has_two_streams:
            accumulate_max_plus(lanes, target + lane, first + lane, score, last - lane)
            lane = max(lane, last)
        while lane < last:
            scores = lanes.load(first, lane) + lanes.load(second, lane) + score
            lanes.store(target, lane, max(lanes.load(target, lane), scores))
            lane += lanes.width


@device_function
def _resolve_descriptors(
    code: Buffer, descriptors: int, variables: Buffer, scratch: Buffer
) -> Buffer:
    """Write each descriptor's address and row table to `scratch`, and return its remainder."""
    end = descriptors + code[descriptors]
    while descriptors < end:
        descriptors += 1
        scratch[0] = evaluate_address(code, code[descriptors], variables)
        scratch[1] = get_row_table(code, code[descriptors], variables)
        scratch += 2
    return scratch


@device_function
def _apply_general(
    lanes: Lanes,
    memory: FillMemory,
    stage: Buffer,
    target: Buffer,
    score: int,
    vectors: tuple[int, int],
    lane_range: tuple[int, int],
) -> None:
    """Apply any number of streams and row scalars to the lanes in `lane_range`."""
    code, cells, variables = memory.code, memory.cells, memory.variables
    scratch = variables + bytecode.SCRATCH
    _resolve_descriptors(
        code,
        stage[bytecode.ROW_SCALARS],
        variables,
        _resolve_descriptors(code, stage[bytecode.STREAMS], variables, scratch),
    )
    streams_end = 2 * code[stage[bytecode.STREAMS]]
    scalars_end = streams_end + 2 * code[stage[bytecode.ROW_SCALARS]]
    target_rows = code + get_row_table(code, stage[bytecode.TARGET], variables)
    shift = stage[bytecode.ROW_SHIFT]
    min_segment_span = stage[bytecode.MIN_SEGMENT_SPAN]
    max_segment_span = stage[bytecode.MAX_SEGMENT_SPAN]
    vector, end = vectors
    while vector < end:
        row, lane = code[vector] + shift, code[vector + 1]
        vector += 2
        low = max(lane_range[0], row - max_segment_span) - lane
        high = min(lane_range[1], row - min_segment_span) - lane
        if low >= lanes.width or high < 0:
            continue
        scores, term = lanes.splat(score), 0
        while term < streams_end:
            scores = max(
                scores + lanes.load(cells, scratch[term] + code[scratch[term + 1] + row] + lane),
                bytecode.NEGATIVE_INFINITY,
            )
            term += 2
        while term < scalars_end:
            scores = max(
                scores + cells[scratch[term] + code[scratch[term + 1] + row]],
                bytecode.NEGATIVE_INFINITY,
            )
            term += 2
        in_range = (lanes.iota() >= low) & (lanes.iota() <= high)
        _accumulate_masked(lanes, target + (target_rows[row] + lane), scores, in_range)


@device_function(inline=False)
def apply_dense_rule(
    lanes: Lanes,
    memory: FillMemory,
    stage: Buffer,
    target_offset: int,
    score: int,
    low: int,
    high: int,
) -> None:
    """Apply a dense stage at the current r and s, adding `score`.

    `low` and `high` limit the rows, or the lanes if the target has no rows.
    """
    code, cells, variables = memory.code, memory.cells, memory.variables
    score = sum_terms(code, cells, stage[bytecode.SCALARS], variables, score)
    if score <= bytecode.MIN_FINITE_SCORE:
        return
    target, lane_range = cells + target_offset, (low, high)
    if stage[bytecode.ACCESS_PATTERN] >= bytecode.GENERAL:
        lane_range = evaluate_range(code, stage[bytecode.LANE_RANGE], variables)
    if stage[bytecode.ROW_RANGE]:
        vector, end = get_vector_range(code, stage, variables, low, high)
    else:
        lane_range = max(lane_range[0], low), min(lane_range[1], high)
        if lane_range[0] > lane_range[1]:
            return
        if stage[bytecode.ACCESS_PATTERN] == bytecode.SINGLE_ROW:
            _apply_to_single_row(lanes, memory, stage, target, score, lane_range[0], lane_range[1])
            return
        vector = code[bytecode.ROW_VECTORS] + lane_range[0] // lanes.width * 2
        end = code[bytecode.ROW_VECTORS] + lane_range[1] // lanes.width * 2 + 2
    if vector == end:
        return
    if stage[bytecode.ACCESS_PATTERN] == bytecode.FLAT:
        start = code[get_row_table(code, stage[bytecode.TARGET], variables) + code[vector]]
        source = cells + (
            evaluate_address(code, code[stage[bytecode.STREAMS] + 1], variables) + start
        )
        accumulate_max_plus(
            lanes, target + start, source, score, (end - vector) * (lanes.width // 2)
        )
    elif stage[bytecode.ACCESS_PATTERN] == bytecode.GENERAL:
        _apply_general(lanes, memory, stage, target, score, (vector, end), lane_range)
    else:
        _apply_to_whole_rows(lanes, memory, stage, target, score, vector, end)


@device_function
def clear_cells(
    lanes: Lanes, memory: FillMemory, stage: Buffer, target: Buffer, low: int, high: int
) -> None:
    """Set rows `low` to `high` of the target, or its only row, to minus infinity."""
    code, variables = memory.code, memory.variables
    if stage[bytecode.ROW_RANGE]:
        vector, end = get_vector_range(code, stage, variables, low, high)
        if vector == end:
            return
        target += code[get_row_table(code, stage[bytecode.TARGET], variables) + code[vector]]
        length = (end - vector) * (lanes.width // 2)
    else:
        length = evaluate_range(code, stage[bytecode.LANE_RANGE], variables)[1] + 1
    lane = 0
    while lane < length:
        lanes.store(target, lane, bytecode.NEGATIVE_INFINITY)
        lane += lanes.width
