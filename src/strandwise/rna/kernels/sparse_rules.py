"""Sparse (max, +) products: `target = max(target, source + candidate)` over a candidate list."""

from strandwise.rna.kernels import bytecode_format as bytecode
from strandwise.rna.kernels import device_function
from strandwise.rna.kernels.address_evaluation import (
    FillMemory,
    evaluate_address,
    evaluate_range,
    get_row_table,
    get_vector_range,
)
from strandwise.rna.kernels.candidate_filter import get_head_table
from strandwise.rna.kernels.dense_rules import accumulate_max_plus, apply_dense_rule
from strandwise.simd import Buffer, Lanes

CACHE_LINE = 16  # in int32 elements


@device_function
def _read_chunk_header(pool: Buffer, chunk: int) -> tuple[int, int, int]:
    """Return the pool offsets of a chunk's first entry and end, and the next chunk's index."""
    header = chunk * bytecode.ENTRY_SIZE
    first = header + bytecode.ENTRY_SIZE
    end = first + pool[header + bytecode.ENTRY_COUNT] * bytecode.ENTRY_SIZE
    return first, end, pool[header + bytecode.PREVIOUS_CHUNK] + 0


@device_function
def _get_current_heads(code: Buffer, stage: Buffer, variables: Buffer) -> int:
    """Return the offset of the list heads that the stage reads at the current key."""
    candidates = stage[bytecode.CANDIDATES]
    return (
        get_head_table(code, candidates, variables)
        + variables[code[candidates + bytecode.KEY_SLOT]] * code[bytecode.BUCKET_COUNT]
    )


@device_function(inline=False)
def apply_dense_rule_at_splits(
    lanes: Lanes, memory: FillMemory, stage: Buffer, target_offset: int, low: int, high: int
) -> None:
    """Apply a dense stage at each split (r, s): those in its candidate list if it has one, else
    all.
    """
    code, variables, pool = memory.code, memory.variables, memory.pool
    first_r, last_r = evaluate_range(code, stage[bytecode.R_RANGE], variables)
    if stage[bytecode.CANDIDATES]:
        chunk = memory.head_tables[_get_current_heads(code, stage, variables)]
        while chunk:
            entry, end, chunk = _read_chunk_header(pool, chunk)
            while entry < end:
                variables[bytecode.R] = pool[entry + bytecode.TARGET_OFFSET]
                variables[bytecode.S] = pool[entry + bytecode.SOURCE_OFFSET]
                first_s, last_s = evaluate_range(code, stage[bytecode.S_RANGE], variables)
                if (
                    first_r <= variables[bytecode.R] <= last_r
                    and first_s <= variables[bytecode.S] <= last_s
                ):
                    score = stage[bytecode.CONSTANT] + pool[entry + bytecode.SCORE]
                    apply_dense_rule(lanes, memory, stage, target_offset, score, low, high)
                entry += bytecode.ENTRY_SIZE
        return
    for r in range(first_r, last_r + 1):
        variables[bytecode.R] = r
        first_s, last_s = evaluate_range(code, stage[bytecode.S_RANGE], variables)
        for s in range(first_s, last_s + 1):
            variables[bytecode.S] = s
            apply_dense_rule(
                lanes, memory, stage, target_offset, stage[bytecode.CONSTANT], low, high
            )


@device_function
def _is_in_extent(extent: int, step: int) -> bool:
    return (extent >> 16 <= step) & (step <= extent & 0xFFFF)


@device_function
def _prefetch_source_rows(
    lanes: Lanes, pool: Buffer, chunk: int, step: int, source: Buffer, vector_count: int
) -> None:
    while chunk:
        entry, end, chunk = _read_chunk_header(pool, chunk)
        while entry < end:
            row = source + pool[entry + bytecode.SOURCE_OFFSET] * _is_in_extent(
                pool[entry + bytecode.EXTENT], step
            )
            for vector in range(vector_count):
                lanes.prefetch(row, vector * lanes.width)
            entry += bytecode.ENTRY_SIZE


@device_function(inline=False)
def apply_scatter_rule(
    lanes: Lanes, memory: FillMemory, stage: Buffer, target: Buffer, low: int, high: int
) -> None:
    """For each candidate, set `target_row = max(target_row, source_row + candidate score)`.

    Bucket b holds the candidates whose rows have b + 1 vectors.
    """
    code, variables, pool = memory.code, memory.variables, memory.pool
    source = memory.cells + evaluate_address(code, code[stage[bytecode.STREAMS] + 1], variables)
    first_cell, end_cell = 0, 1 << 40
    if high < bytecode.MAX_INDEX:
        starts = code + get_row_table(code, stage[bytecode.VECTORS], variables)
        first_cell = (starts[low] - starts[0]) * (lanes.width // 2)
        end_cell = (starts[high + 1] - starts[0]) * (lanes.width // 2)
    step = (
        variables[bytecode.J]
        if code[stage[bytecode.CANDIDATES] + bytecode.KEY_SLOT] == bytecode.L
        else variables[bytecode.L]
    )
    heads = memory.head_tables + _get_current_heads(code, stage, variables)
    constant = stage[bytecode.CONSTANT]
    bucket_count = variables[bytecode.L] // lanes.width + 1
    for bucket in range(bucket_count * stage[bytecode.PREFETCH_SOURCE]):
        _prefetch_source_rows(lanes, pool, heads[bucket], step, source, bucket + 1)
    for bucket in range(bucket_count):
        chunk, length = heads[bucket], (bucket + 1) * lanes.width
        while chunk:
            entry, end, chunk = _read_chunk_header(pool, chunk)
            while entry < end:
                cell, extent = pool[entry + bytecode.TARGET_OFFSET], pool[entry + bytecode.EXTENT]
                if _is_in_extent(extent, step) & (first_cell <= cell) & (cell < end_cell):
                    row = source + pool[entry + bytecode.SOURCE_OFFSET]
                    score = pool[entry + bytecode.SCORE]
                    accumulate_max_plus(lanes, target + cell, row, score + constant, length)
                entry += bytecode.ENTRY_SIZE


@device_function
def _apply_row_candidates(
    lanes: Lanes, pool: Buffer, chunk: int, target: Buffer, source: Buffer
) -> None:
    """Apply a list whose entries each update one row from one source row."""
    while chunk:
        entry, end, chunk = _read_chunk_header(pool, chunk)
        while entry < end:
            row = source + pool[entry + bytecode.SOURCE_OFFSET]
            length = pool[entry + bytecode.EXTENT] + 1
            accumulate_max_plus(
                lanes,
                target + pool[entry + bytecode.TARGET_OFFSET],
                row,
                pool[entry + bytecode.SCORE],
                length,
            )
            entry += bytecode.ENTRY_SIZE


@device_function
def _apply_cell_candidate(entry: Buffer, target: Buffer, source: Buffer, last_changed: int) -> int:
    score = source[entry[bytecode.SOURCE_OFFSET]] + entry[bytecode.SCORE]
    if score > target[entry[bytecode.TARGET_OFFSET]]:  # rarely true, so faster than always storing
        target[entry[bytecode.TARGET_OFFSET]] = score
        last_changed = max(last_changed, entry[bytecode.TARGET_OFFSET])
    return last_changed


@device_function
def _apply_cell_candidates(
    lanes: Lanes, pool: Buffer, chunk: int, target: Buffer, source: Buffer
) -> int:
    """Apply a list of single-cell updates. Return the highest offset that changed, or 0.

    These are the longest lists, so they are prefetched.
    """
    last_changed = 0
    while chunk:
        entry, end, chunk = _read_chunk_header(pool, chunk)
        for line in range(4):
            lanes.prefetch(pool, chunk * bytecode.ENTRY_SIZE + line * CACHE_LINE)
        while entry + CACHE_LINE <= end:
            lanes.prefetch(pool, entry + 16 * CACHE_LINE)
            for offset in range(0, CACHE_LINE, bytecode.ENTRY_SIZE):
                last_changed = _apply_cell_candidate(
                    pool + (entry + offset), target, source, last_changed
                )
            entry += CACHE_LINE
        while entry < end:
            last_changed = _apply_cell_candidate(pool + entry, target, source, last_changed)
            entry += bytecode.ENTRY_SIZE
    return last_changed


@device_function
def _apply_left_factor(
    lanes: Lanes,
    target: Buffer,
    source: Buffer,
    row: int,
    left_factor: Buffer,
    rows_before: Buffer,
    nonempty_rows: Buffer,
) -> None:
    """Set `target[i] = max(target[i], left_factor(i, r) + source[r])` for non-empty rows r < `row`.

    `nonempty_rows` holds (r, row offset) pairs, and `rows_before[x]` counts those with r < x.
    """
    lane, end = 0, 2 * rows_before[row]
    while lane < row:
        best, item = lanes.load(target, lane), 2 * rows_before[lane]
        while item < end:
            best = max(
                best,
                lanes.load(left_factor, nonempty_rows[item + 1] + lane)
                + source[nonempty_rows[item]],
            )
            item += 2
        lanes.store(target, lane, best)
        lane += lanes.width


@device_function
def _resolve_part(memory: FillMemory, part: int) -> tuple[Buffer, Buffer]:
    """Return the source plane and the head table of one part of a row-wise stage."""
    code, variables = memory.code, memory.variables
    if not part:
        return memory.cells, memory.head_tables
    source = memory.cells + evaluate_address(
        code, code[code[part + bytecode.STREAMS] + 1], variables
    )
    return source, memory.head_tables + get_head_table(
        code, code[part + bytecode.CANDIDATES], variables
    )


@device_function(inline=False)
def apply_rowwise_rules(
    lanes: Lanes, memory: FillMemory, stage: Buffer, target: Buffer, low: int, high: int
) -> None:
    """Apply up to three sparse rules row by row, so each may read the plane's earlier cells."""
    code, variables, pool = memory.code, memory.variables, memory.pool
    row_part = stage[bytecode.ROW_PART]
    cell_part = stage[bytecode.CELL_PART]
    left_part = stage[bytecode.LEFT_PART]
    row_source, row_heads = _resolve_part(memory, row_part)
    cell_source, cell_heads = _resolve_part(memory, cell_part)
    left_source, rows_before = _resolve_part(memory, left_part)
    left_factor, source_rows = memory.cells, code
    if left_part:
        streams = code + code[left_part + bytecode.STREAMS]
        left_factor += evaluate_address(code, streams[2], variables)
        source_rows += get_row_table(code, streams[1], variables)
    rows = code + get_row_table(code, stage[bytecode.TARGET], variables)
    nonempty_rows = rows_before + (code[bytecode.LENGTH] + 1)
    bucket_count = code[bytecode.BUCKET_COUNT]
    vector, end = get_vector_range(code, stage, variables, low, high)
    while vector < end:
        row = left_limit = code[vector]
        if row_part:
            _apply_row_candidates(lanes, pool, row_heads[row * bucket_count], target, row_source)
        if cell_part:
            lanes.sync()
            head = cell_heads[row * bucket_count]
            last_changed = _apply_cell_candidates(lanes, pool, head, target, cell_source)
            if stage[bytecode.IS_LEFT_CLOSED]:
                # A GPU thread misses a change that another thread of its warp stored first.
                left_limit = lanes.reduce_max(lanes.splat(last_changed - rows[row]))
        if left_part:
            lanes.sync()
            source = left_source + source_rows[row]
            _apply_left_factor(
                lanes,
                target + rows[row],
                source,
                left_limit,
                left_factor,
                rows_before,
                nonempty_rows,
            )
        vector += 2 * (row // lanes.width + 1)
