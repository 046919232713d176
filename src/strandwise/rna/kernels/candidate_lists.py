"""Appends the cells that passed a candidate filter to the lists that sparse rules read.

A plane has dozens of candidates, so their expressions and addresses are evaluated in vectors.
"""

from typing import NamedTuple

from strandwise.rna.kernels import bytecode_format as bytecode
from strandwise.rna.kernels import device_function
from strandwise.rna.kernels.address_evaluation import FillMemory, get_row_table
from strandwise.rna.kernels.candidate_filter import get_head_table
from strandwise.simd import Buffer, Lanes, Vector

MIN_CHUNK_SIZE, MAX_CHUNK_SIZE = 8, 1024
HEAD_FIELD = bytecode.ENTRY_SIZE  # the scratch vector of list indices, after the entry fields


def get_hit_buffer_size(length: int, width: int) -> int:
    """Return the int32 elements needed for every cell of a plane, followed by the scratch area."""
    return (length * (length + 1) // 2 // width + HEAD_FIELD + 3) * width


class CellIndices(NamedTuple):
    """The indices i and k of a vector of cells in the current plane."""

    i: Vector
    k: Vector


@device_function
def _get_variable(lanes: Lanes, variables: Buffer, cells: CellIndices, slot: int) -> Vector:
    return (
        cells.i
        if slot == bytecode.I
        else cells.k
        if slot == bytecode.K
        else lanes.splat(variables[slot])
    )


@device_function
def _evaluate_expression(
    lanes: Lanes, expression: Buffer, variables: Buffer, cells: CellIndices
) -> Vector:
    value, term = lanes.splat(expression[0]), 1
    while term < bytecode.EXPRESSION_SIZE and expression[term + 1]:
        value += _get_variable(lanes, variables, cells, expression[term]) * expression[term + 1]
        term += 2
    return value


@device_function
def _evaluate_range(
    lanes: Lanes, bounds: Buffer, variables: Buffer, cells: CellIndices
) -> tuple[Vector, Vector]:
    low, high = lanes.splat(lanes.lowest), lanes.splat(lanes.highest)
    for bound in range(bounds[0] + bounds[1]):
        value = _evaluate_expression(
            lanes, bounds + (2 + bound * bytecode.EXPRESSION_SIZE), variables, cells
        )
        if bound < bounds[0]:
            low = max(low, value)
        else:
            high = min(high, value)
    return low, high


@device_function(inline=False)
def _evaluate_address(
    lanes: Lanes, code: Buffer, descriptor: int, variables: Buffer, cells: CellIndices
) -> Vector:
    """Return the offset of `descriptor` for each of `cells`, or -1 where it is not stored."""
    offsets = min_part = lanes.splat(code[descriptor + bytecode.OFFSET])
    for axis_index in range(code[descriptor + bytecode.AXES]):
        axis = code + (descriptor + bytecode.AXES + 1 + axis_index * bytecode.AXIS_SIZE)
        index = _get_variable(lanes, variables, cells, axis[bytecode.VARIABLE])
        selector_slot = axis[bytecode.SELECTOR_VARIABLE]
        if selector_slot > bytecode.K:
            index += code[axis[bytecode.SELECTOR] + variables[selector_slot]]
        else:
            index += lanes.gather(
                code + axis[bytecode.SELECTOR],
                _get_variable(lanes, variables, cells, selector_slot),
            )
        if min(selector_slot, axis[bytecode.VARIABLE]) > bytecode.K:
            part = lanes.splat(code[axis[bytecode.TABLE] + lanes.extract(index, 0)])
        else:
            part = lanes.gather(code + axis[bytecode.TABLE], index)
        offsets, min_part = offsets + part, min(min_part, part)
    return lanes.select(min_part > lanes.lowest, offsets, -1)


@device_function
def _build_entries(
    lanes: Lanes,
    memory: FillMemory,
    entry_descriptor: Buffer,
    cells: CellIndices,
    scores: Vector,
    scratch: Buffer,
) -> int:
    """Write the entry fields and list index of each valid cell to `scratch`, and return their
    count.
    """
    code, variables = memory.code, memory.variables
    first, last = _evaluate_range(
        lanes, code + entry_descriptor[bytecode.DESCRIPTOR_VALID_RANGE], variables, cells
    )
    is_valid = (first <= last) & (scores > bytecode.MIN_FINITE_SCORE)
    if not lanes.any(is_valid):
        return 0
    valid_lane = lanes.first(is_valid)  # replaces invalid lanes, whose addresses may not exist
    cells = CellIndices(
        lanes.select(is_valid, cells.i, lanes.extract(cells.i, valid_lane)),
        lanes.select(is_valid, cells.k, lanes.extract(cells.k, valid_lane)),
    )
    scores = scores + entry_descriptor[bytecode.DESCRIPTOR_CONSTANT]
    descriptors = code + entry_descriptor[bytecode.DESCRIPTOR_SCALARS]
    for item in range(1, 1 + descriptors[0]):
        offsets = _evaluate_address(lanes, code, descriptors[item], variables, cells)
        is_valid &= offsets >= 0
        scores = max(
            scores + lanes.gather(memory.cells, max(offsets, 0)), bytecode.NEGATIVE_INFINITY
        )
    target = _evaluate_address(
        lanes, code, entry_descriptor[bytecode.DESCRIPTOR_TARGET], variables, cells
    )
    source = _evaluate_address(
        lanes, code, entry_descriptor[bytecode.DESCRIPTOR_SOURCE], variables, cells
    )
    is_valid &= (min(target, source) >= 0) & (scores > bytecode.MIN_FINITE_SCORE)
    head = (
        _evaluate_expression(
            lanes, code + entry_descriptor[bytecode.DESCRIPTOR_KEY], variables, cells
        )
        * code[bytecode.BUCKET_COUNT]
    )
    extent = _evaluate_expression(
        lanes, code + entry_descriptor[bytecode.DESCRIPTOR_LAST_LANE], variables, cells
    )
    if entry_descriptor[bytecode.DESCRIPTOR_KIND] == bytecode.SCATTER:
        # Bucket by row length, so that the branch predictor learns the loop count.
        head += extent * (0x10000 // lanes.width) >> 16
        extent = first << 16 | min(last, bytecode.MAX_INDEX)
    lanes.compress(scratch, bytecode.TARGET_OFFSET * lanes.width, target, is_valid)
    lanes.compress(scratch, bytecode.SOURCE_OFFSET * lanes.width, source, is_valid)
    lanes.compress(scratch, bytecode.SCORE * lanes.width, scores, is_valid)
    lanes.compress(scratch, bytecode.EXTENT * lanes.width, extent, is_valid)
    return lanes.compress(scratch, HEAD_FIELD * lanes.width, head, is_valid)


@device_function(inline=False)
def _allocate_chunk(
    lanes: Lanes, memory: FillMemory, shared_state: Buffer, head: int, is_persistent: int
) -> int:
    """Prepend an empty chunk of twice the previous size to a list. Return 0 if the pool is full."""
    pool, previous = memory.pool, memory.head_tables[head]
    size = (
        2 * (pool[previous * bytecode.ENTRY_SIZE + bytecode.CAPACITY] + 1)
        if previous
        else MIN_CHUNK_SIZE
    )
    size = min(size, MAX_CHUNK_SIZE)
    group_offset = bytecode.GROUP_STRIDE * (memory.variables[bytecode.J] & 1)
    cursor = bytecode.POOL_USED if is_persistent else bytecode.COLUMN_POOL_USED + group_offset
    chunk = lanes.atomic_add(shared_state, cursor, size)
    if chunk + size > shared_state[cursor + bytecode.POOL_END]:
        shared_state[bytecode.STATUS] = bytecode.STATUS_POOL_FULL
        return 0
    header = pool + chunk * bytecode.ENTRY_SIZE
    header[bytecode.PREVIOUS_CHUNK] = previous
    header[bytecode.ENTRY_COUNT] = 0
    header[bytecode.CAPACITY] = size - 1
    memory.head_tables[head] = chunk
    return chunk


@device_function
def _append_entries(
    lanes: Lanes,
    memory: FillMemory,
    shared_state: Buffer,
    candidates: int,
    scratch: Buffer,
    count: int,
) -> None:
    """Append the `count` entries in `scratch` to their lists."""
    code, pool = memory.code, memory.pool
    heads = get_head_table(code, candidates, memory.variables)
    for entry_index in range(count):
        fields = scratch + entry_index
        head = heads + fields[HEAD_FIELD * lanes.width]
        header = pool + memory.head_tables[head] * bytecode.ENTRY_SIZE
        if (
            header[bytecode.ENTRY_COUNT] == header[bytecode.CAPACITY]
        ):  # also true of the sentinel chunk 0
            chunk = _allocate_chunk(
                lanes, memory, shared_state, head, code[candidates + bytecode.IS_PERSISTENT]
            )
            if not chunk:
                return
            header = pool + chunk * bytecode.ENTRY_SIZE
        header[bytecode.ENTRY_COUNT] += 1
        entry = header + header[bytecode.ENTRY_COUNT] * bytecode.ENTRY_SIZE
        entry[0], entry[1] = fields[0], fields[lanes.width]
        entry[2], entry[3] = fields[2 * lanes.width], fields[3 * lanes.width]


@device_function(inline=False)
def append_candidates(
    lanes: Lanes,
    memory: FillMemory,
    shared_state: Buffer,
    stage: Buffer,
    start: int,
    hits: Buffer,
    count: int,
) -> None:
    """Append the `count` cells in `hits` to the list of each rule that uses the filter."""
    code, scratch = memory.code, hits + count
    rows = code + get_row_table(code, stage[bytecode.TARGET], memory.variables)
    entry_descriptors = code + stage[bytecode.ENTRY_DESCRIPTORS]
    for first_hit in range(0, count, lanes.width):
        is_hit = lanes.iota() < count - first_hit
        packed = lanes.select(is_hit, lanes.load(hits, first_hit), hits[first_hit])
        cells = CellIndices(packed & 0xFFFF, packed >> 16)
        scores = lanes.gather(memory.cells + start, lanes.gather(rows, cells.k) + cells.i)
        scores = lanes.select(is_hit, scores, bytecode.NEGATIVE_INFINITY)
        for item in range(1, 1 + entry_descriptors[0]):
            entry_descriptor = code + entry_descriptors[item]
            entry_count = _build_entries(lanes, memory, entry_descriptor, cells, scores, scratch)
            lanes.sync()
            _append_entries(
                lanes,
                memory,
                shared_state,
                entry_descriptor[bytecode.DESCRIPTOR_CANDIDATES],
                scratch,
                entry_count,
            )
            lanes.sync()
