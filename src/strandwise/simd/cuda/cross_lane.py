"""CUDA lowering of cross-lane operations, as warp shuffles and ballots."""

import functools
from typing import Any

from llvmlite import ir

from strandwise.simd.compiler.numba_types import WARP_THREADS
from strandwise.simd.cuda.warp_intrinsics import WarpEmitter
from strandwise.simd.lowering.arithmetic import emit_min_max
from strandwise.simd.lowering.emitter import (
    I1,
    I8,
    I32,
    I64,
    Operand,
    implement_operation,
    is_float,
)
from strandwise.simd.lowering.memory import emit_gather, get_element_pointer

implement_for_warp = functools.partial(implement_operation, family=WarpEmitter.family)
_BUTTERFLY_STEPS = (16, 8, 4, 2, 1)


def _shift_words_up(emitter: WarpEmitter, vector: Any, below: Any, words: int) -> Any:
    if words in (0, WARP_THREADS):
        return below if words else vector
    builder, thread = emitter.builder, emitter.get_thread_index()
    source_word = builder.select(
        builder.icmp_unsigned("<", thread, I32(WARP_THREADS - words)), vector, below
    )
    return emitter.shuffle_between_threads(source_word, builder.sub(thread, I32(words)))


def _shift_lanes_up(emitter: WarpEmitter, vector: Any, below: Any, distance: int) -> Any:
    lanes_per_thread = vector.type.count
    words, rest = divmod(distance, lanes_per_thread)
    high = _shift_words_up(emitter, vector, below, words)
    if not rest:
        return high
    low = _shift_words_up(emitter, vector, below, words + 1)
    return emitter.shuffle(low, high, range(lanes_per_thread - rest, 2 * lanes_per_thread - rest))


@implement_for_warp("shift_up")
def _lower_shift_up(
    emitter: WarpEmitter, vector: Operand, below: Operand, count: Any = None
) -> Any:
    distance = count.type.literal_value if count else 1
    return _shift_lanes_up(emitter, emitter.to_vector(vector), emitter.to_vector(below), distance)


@implement_for_warp("shift_down")
def _lower_shift_down(
    emitter: WarpEmitter, vector: Operand, above: Operand, count: Any = None
) -> Any:
    distance = emitter.lanes.width - (count.type.literal_value if count else 1)
    return _shift_lanes_up(emitter, emitter.to_vector(above), emitter.to_vector(vector), distance)


@implement_for_warp("interleave")
def _lower_interleave(emitter: WarpEmitter, a: Operand, b: Operand) -> Any:
    builder, thread, lanes_per_thread = (
        emitter.builder,
        emitter.get_thread_index(),
        a.value.type.count,
    )
    interleaved = [
        lane + side for lane in range(lanes_per_thread) for side in (0, lanes_per_thread)
    ]
    halves = []
    for first in (0, WARP_THREADS // 2):
        source = builder.add(builder.lshr(thread, I32(1)), I32(first))
        both = [emitter.shuffle_between_threads(operand.value, source) for operand in (a, b)]
        even, odd = (
            emitter.shuffle(both[0], both[1], indices)
            for indices in (interleaved[:lanes_per_thread], interleaved[lanes_per_thread:])
        )
        halves.append(builder.select(builder.trunc(thread, I1), odd, even))
    return emitter.context.make_tuple(builder, emitter.result, halves)


def _broadcast_last_local_lane(emitter: WarpEmitter, vector: Any) -> Any:
    return emitter.shuffle(vector, vector, [vector.type.count - 1] * vector.type.count)


@implement_for_warp("splat_last")
def _lower_splat_last(emitter: WarpEmitter, vector: Operand) -> Any:
    return _broadcast_last_local_lane(
        emitter, emitter.shuffle_between_threads(vector.value, I32(WARP_THREADS - 1))
    )


@implement_for_warp("prefix_max")
def _lower_prefix_max(emitter: WarpEmitter, vector: Operand) -> Any:
    builder, thread, maxima = emitter.builder, emitter.get_thread_index(), vector.value
    emit_max = functools.partial(emit_min_max, "max", emitter, emitter.lanes.element)
    for _ in range(maxima.type.count - 1):
        maxima = emit_max(
            maxima, emitter.shuffle(maxima, maxima, [0, *range(maxima.type.count - 1)])
        )
    for step in _BUTTERFLY_STEPS:
        preceding = _broadcast_last_local_lane(
            emitter, emitter.shuffle_between_threads(maxima, builder.sub(thread, I32(step)))
        )
        maxima = builder.select(
            builder.icmp_unsigned(">=", thread, I32(step)), emit_max(maxima, preceding), maxima
        )
    return maxima


@implement_for_warp("extract")
def _lower_extract(emitter: WarpEmitter, vector: Operand, lane: Operand) -> Any:
    builder, lanes_per_thread = emitter.builder, I32(vector.value.type.count)
    index = builder.trunc(emitter.to_scalar(lane), I32)
    word = emitter.shuffle_between_threads(vector.value, builder.udiv(index, lanes_per_thread))
    return builder.extract_element(word, builder.urem(index, lanes_per_thread))


def _lower_reduce(reduction: str, emitter: WarpEmitter, vector: Operand) -> Any:
    builder, value, element = emitter.builder, vector.value, vector.type.element
    combine = functools.partial(emit_min_max, reduction, emitter, element)
    if reduction == "add":
        combine = functools.partial(emitter.emit_binary, "fadd" if is_float(element) else "add")
    for step in _BUTTERFLY_STEPS:
        value = combine(
            value,
            emitter.shuffle_between_threads(
                value, builder.xor(emitter.get_thread_index(), I32(step))
            ),
        )
    for step in (2, 1):
        if step < value.type.count:
            value = combine(
                value, emitter.shuffle(value, value, [x ^ step for x in range(value.type.count)])
            )
    # Broadcast from one thread, so that the assembler treats the result as warp-uniform.
    return builder.extract_element(emitter.shuffle_between_threads(value, I32(0)), I32(0))


for _name, _which in (("max", "max"), ("min", "min"), ("sum", "add")):
    implement_for_warp(f"reduce_{_name}")(functools.partial(_lower_reduce, _which))


def _emit_ballots(emitter: WarpEmitter, mask: Operand) -> list[Any]:
    """Return one ballot for each of a thread's local lanes."""
    local_lanes = map(I32, range(mask.value.type.count))
    return [
        emitter.ballot(emitter.builder.extract_element(mask.value, position))
        for position in local_lanes
    ]


@implement_for_warp("any")
def _lower_any(emitter: WarpEmitter, mask: Operand) -> Any:
    return emitter.emit_any(mask.value)


@implement_for_warp("all")
def _lower_all(emitter: WarpEmitter, mask: Operand) -> Any:
    return emitter.builder.not_(emitter.emit_any(emitter.builder.not_(mask.value)))


def _count_bits(emitter: WarpEmitter, words: list[Any]) -> Any:
    return emitter.builder.zext(
        functools.reduce(emitter.builder.add, map(emitter.builder.ctpop, words)), I64
    )


@implement_for_warp("count")
def _lower_count(emitter: WarpEmitter, mask: Operand) -> Any:
    return _count_bits(emitter, _emit_ballots(emitter, mask))


@implement_for_warp("first")
def _lower_first(emitter: WarpEmitter, mask: Operand) -> Any:
    builder, ballots = emitter.builder, _emit_ballots(emitter, mask)
    first_lane_index = I32(len(ballots) * WARP_THREADS)
    for local_lane, ballot in enumerate(ballots):
        lanes = builder.add(
            builder.mul(builder.cttz(ballot, I1(0)), I32(len(ballots))), I32(local_lane)
        )
        first_lane_index = builder.select(
            builder.icmp_unsigned("<", lanes, first_lane_index), lanes, first_lane_index
        )
    return builder.zext(first_lane_index, I64)


@implement_for_warp("compress")
def _lower_compress(
    emitter: WarpEmitter, buffer: Operand, index: Operand, vector: Operand, mask: Operand
) -> Any:
    builder, ballots = emitter.builder, _emit_ballots(emitter, mask)
    value = emitter.convert(emitter.to_vector(vector), emitter.lanes.element, buffer.type.dtype)
    preceding = builder.sub(builder.shl(I32(1), emitter.get_thread_index()), I32(1))
    position = builder.add(
        emitter.to_scalar(index),
        _count_bits(emitter, [builder.and_(x, preceding) for x in ballots]),
    )
    for local_lane in map(I32, range(value.type.count)):
        is_selected = builder.extract_element(mask.value, local_lane)
        with builder.if_then(is_selected):
            builder.store(
                builder.extract_element(value, local_lane),
                get_element_pointer(emitter, buffer, position),
            )
        position = builder.add(position, builder.zext(is_selected, I64))
    emitter.sync()
    return _count_bits(emitter, ballots)


def _load_table_entry(emitter: WarpEmitter, table: Operand, start: Any) -> Any:
    """Load this thread's entry. The load is invariant, so all look-ups in one table share it."""
    builder = emitter.builder
    first = get_element_pointer(emitter, table, start, WARP_THREADS)
    entry = builder.load(builder.gep(first, [emitter.get_thread_index()]))
    entry.set_metadata("invariant.load", builder.module.add_metadata([]))
    return entry


@implement_for_warp("lookup")
def _lower_lookup(emitter: WarpEmitter, table: Operand, start: Operand, indices: Operand) -> Any:
    """Each thread loads one table entry, and look-ups read the entries by warp shuffle."""
    builder, lanes_per_thread = emitter.builder, emitter.lanes.lanes_per_thread
    entry = _load_table_entry(emitter, table, emitter.to_scalar(start))
    bits = 32 // lanes_per_thread
    source_word = builder.zext(builder.bitcast(entry, ir.IntType(bits)), I32)
    indices, result = builder.bitcast(indices.value, I32), I32(0)
    for shift in range(0, 32, bits):
        shifted_word = builder.shl(source_word, I32(shift))
        result = builder.add(
            result, emitter.shuffle_word(shifted_word, builder.lshr(indices, I32(shift)))
        )
    return builder.bitcast(result, emitter.get_llvm_type(emitter.result))


@implement_for_warp("lookup_four")
def _lower_lookup_four(
    emitter: WarpEmitter, table: Operand, starts: Operand, indices: Operand
) -> Any:
    """Each thread packs its four entries into the bytes of one word, which one shuffle reads."""
    builder, entries = emitter.builder, I32(0)
    for row, start in enumerate(emitter.unpack_tuple(starts)):
        entry = _load_table_entry(emitter, table, emitter.to_scalar(start))
        entry_byte = builder.zext(builder.trunc(entry, I8), I32)
        entries = builder.or_(entries, builder.shl(entry_byte, I32(8 * row)))
    index_word = builder.bitcast(indices.value, I32)
    low = high = emitter.shuffle_word(entries, index_word)
    selector = 0x8880  # byte 0 of `low`, sign-extended to 32 bits
    if emitter.lanes.lanes_per_thread == 2:
        high = emitter.shuffle_word(entries, builder.lshr(index_word, I32(16)))
        selector = 0xC480  # byte 0 of `low` and of `high`, each sign-extended to 16 bits
    words = [emitter.permute_bytes(low, high, selector + 0x1111 * row) for row in range(4)]
    vectors = [builder.bitcast(word, indices.value.type) for word in words]
    return emitter.context.make_tuple(builder, emitter.result, vectors)


@implement_for_warp("has_fast_lookup")
def _lower_has_fast_lookup(emitter: WarpEmitter) -> Any:
    return I1(1)


@implement_for_warp("gather_four")
def _lower_gather_four(emitter: WarpEmitter, buffer: Operand, indices: Operand) -> Any:
    result = [emit_gather(emitter, buffer, I64(step), indices) for step in range(4)]
    return emitter.context.make_tuple(emitter.builder, emitter.result, result)


@implement_for_warp("sync")
def _lower_sync(emitter: WarpEmitter) -> None:
    emitter.sync()


def _broadcast_from_first_thread(emitter: WarpEmitter, value: Any) -> Any:
    builder = emitter.builder
    words = builder.bitcast(builder.zext(value, I64), ir.VectorType(I32, 2))
    for position in map(I32, range(2)):
        words = builder.insert_element(
            words, emitter.shuffle_word(builder.extract_element(words, position), I32(0)), position
        )
    return builder.trunc(builder.bitcast(words, I64), value.type)


@implement_for_warp("atomic_add")
def _lower_atomic_add(
    emitter: WarpEmitter, buffer: Operand, index: Operand, amount: Operand
) -> Any:
    builder, step = emitter.builder, emitter.to_scalar(amount, emitter.result)
    pointer, entry_block = (
        get_element_pointer(emitter, buffer, emitter.to_scalar(index)),
        builder.block,
    )
    with builder.if_then(builder.icmp_unsigned("==", emitter.get_thread_index(), I32(0))):
        fetched, atomic_block = builder.atomic_rmw("add", pointer, step, "monotonic"), builder.block
    old = builder.phi(step.type)
    old.add_incoming(fetched, atomic_block)
    old.add_incoming(step, entry_block)
    return _broadcast_from_first_thread(emitter, old)


@implement_for_warp("atomic_load")
def _lower_atomic_load(emitter: WarpEmitter, buffer: Operand, index: Operand) -> Any:
    emitter.sync()  # so that the load is not hoisted out of a loop
    return _broadcast_from_first_thread(
        emitter,
        emitter.builder.load(get_element_pointer(emitter, buffer, emitter.to_scalar(index))),
    )


@implement_for_warp("flush_denormals")
def _lower_flush_denormals(emitter: WarpEmitter) -> Any:
    return I64(0)  # denormals run at full speed on a GPU


@implement_for_warp("restore_denormals")
@implement_for_warp("prefetch")
@implement_for_warp("pause")
def _no_op(emitter: WarpEmitter, *_: Operand) -> None:
    return None
