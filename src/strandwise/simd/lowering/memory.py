"""Lowering of buffers, register arrays, loads and stores, with the checked mode's assertions."""

import functools
import operator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from strandwise.simd.compiler.numba_types import CPU, BufferType, RegistersType
from strandwise.simd.lowering.emitter import (
    I32,
    I64,
    Emitter,
    Operand,
    implement_operation,
    lower_operator,
)
from strandwise.simd.lowering.typing_rules import get_operator_variants

WARP_WORD_BYTES = 4


def get_buffer_pointers(emitter: Emitter, buffer: Operand) -> list[Any]:
    """Return the start of a buffer or array and, in checked mode, its two bounds."""
    builder = emitter.builder
    if isinstance(buffer.type, BufferType):
        if not buffer.type.checked:
            return [buffer.value]
        return [builder.extract_value(buffer.value, field) for field in range(3)]
    if buffer.type.layout != "C":
        raise TypeError(f"lanes need a contiguous array, not {buffer.type}")
    array = emitter.context.make_array(buffer.type)(emitter.context, builder, buffer.value)
    bounds = [array.data, builder.gep(array.data, [array.nitems])] if emitter.lanes.checked else []
    return [array.data, *bounds]


def _pack_pointers(emitter: Emitter, pointers: list[Any]) -> Any:
    return cgutils.pack_struct(emitter.builder, pointers) if len(pointers) > 1 else pointers[0]


def get_element_pointer(emitter: Emitter, buffer: Operand, index: Any, length: int = 1) -> Any:
    """Return a pointer to `length` elements at `index`, bounds-checked in checked mode."""
    builder = emitter.builder
    start, *bounds = get_buffer_pointers(emitter, buffer)
    first = builder.gep(start, [index])
    if bounds:
        is_below = builder.icmp_unsigned("<", first, bounds[0])
        is_above = builder.icmp_unsigned(">", builder.gep(first, [I64(length)]), bounds[1])
        emitter.emit_check(
            builder.or_(is_below, is_above), f"kernel access out of bounds of {buffer.type}"
        )
    return first


def get_vector_pointer(
    emitter: Emitter, buffer: Operand, index: Operand, aligned: bool
) -> tuple[Any, int]:
    """Return a pointer to this thread's lanes, and its guaranteed alignment."""
    builder, lanes, size = emitter.builder, emitter.lanes, buffer.type.dtype.bitwidth // 8
    first = get_element_pointer(emitter, buffer, emitter.to_scalar(index), lanes.width)
    # A thread of a warp reads its own word of the vector, or as many narrower elements.
    align = (
        min(WARP_WORD_BYTES * size * 8 // lanes.element.bitwidth, WARP_WORD_BYTES) if aligned else 1
    )
    if align > size and lanes.checked:
        misalignment = builder.and_(builder.ptrtoint(first, I64), I64(align - 1))
        emitter.emit_check(
            builder.icmp_unsigned("!=", misalignment, I64(0)), "a vector is misaligned"
        )
    thread_pointer = builder.gep(first, [emitter.get_first_lane(lanes.width)])
    pointer = builder.bitcast(
        thread_pointer, ir.VectorType(first.type.pointee, lanes.lanes_per_thread).as_pointer()
    )
    return pointer, 1 if lanes.target == CPU else max(align, size)


@implement_operation("buffer")
def _lower_buffer(emitter: Emitter, array: Operand) -> Any:
    return _pack_pointers(emitter, get_buffer_pointers(emitter, array))


def _lower_offset_pointer(emitter: Emitter, buffer: Operand, offset: Operand) -> Any:
    start, *bounds = get_buffer_pointers(emitter, buffer)
    return _pack_pointers(
        emitter, [emitter.builder.gep(start, [emitter.to_scalar(offset)]), *bounds]
    )


for _operator in get_operator_variants("add"):
    lower_operator(_operator, BufferType, types.Integer)(_lower_offset_pointer)


@lower_operator(operator.getitem, BufferType, types.Integer)
def _lower_read(emitter: Emitter, buffer: Operand, index: Operand) -> Any:
    pointer = get_element_pointer(emitter, buffer, emitter.to_scalar(index))
    return emitter.context.unpack_value(emitter.builder, buffer.type.dtype, pointer)


@lower_operator(operator.setitem, BufferType, types.Integer, types.Any)
def _lower_write(emitter: Emitter, buffer: Operand, index: Operand, value: Operand) -> None:
    dtype = buffer.type.dtype
    pointer = get_element_pointer(emitter, buffer, emitter.to_scalar(index))
    scalar = emitter.to_scalar(value, dtype)
    emitter.write_scalar(
        lambda: emitter.context.pack_value(emitter.builder, dtype, scalar, pointer)
    )


def _lower_load(aligned: bool, emitter: Emitter, buffer: Operand, index: Operand) -> Any:
    dtype = buffer.type.dtype
    pointer, align = get_vector_pointer(emitter, buffer, index, aligned)
    return emitter.convert(emitter.builder.load(pointer, align=align), dtype, emitter.lanes.element)


def _lower_store(
    aligned: bool, emitter: Emitter, buffer: Operand, index: Operand, vector: Operand
) -> None:
    value = emitter.convert(emitter.to_vector(vector), emitter.lanes.element, buffer.type.dtype)
    pointer, align = get_vector_pointer(emitter, buffer, index, aligned)
    emitter.builder.store(value, pointer, align=align)


implement_operation("load")(functools.partial(_lower_load, True))
implement_operation("store")(functools.partial(_lower_store, True))
implement_operation("load_unaligned")(functools.partial(_lower_load, False))
implement_operation("store_unaligned")(functools.partial(_lower_store, False))


def emit_gather(emitter: Emitter, buffer: Operand, start: Any, indices: Operand) -> Any:
    builder, dtype = emitter.builder, buffer.type.dtype
    extend = builder.sext if indices.type.element.signed else builder.zext
    result = ir.VectorType(emitter.get_llvm_type(dtype), emitter.lanes.lanes_per_thread)(
        ir.Undefined
    )
    for lane in map(I32, range(emitter.lanes.lanes_per_thread)):
        index = builder.add(start, extend(builder.extract_element(indices.value, lane), I64))
        result = builder.insert_element(
            result, builder.load(get_element_pointer(emitter, buffer, index)), lane
        )
    return emitter.convert(result, dtype, emitter.lanes.element)


@implement_operation("gather")
def _lower_gather(emitter: Emitter, buffer: Operand, indices: Operand) -> Any:
    return emit_gather(emitter, buffer, I64(0), indices)


@implement_operation("registers")
def _lower_registers(emitter: Emitter, *_: Operand) -> Any:
    llvm_type = ir.ArrayType(emitter.get_llvm_type(emitter.result.vector), emitter.result.count)
    return emitter.builder.gep(cgutils.alloca_once(emitter.builder, llvm_type), [I32(0), I32(0)])


@lower_operator(operator.getitem, RegistersType, types.Integer)
def _lower_read_register(emitter: Emitter, registers: Operand, index: Operand) -> Any:
    return emitter.builder.load(emitter.builder.gep(registers.value, [emitter.to_scalar(index)]))


@lower_operator(operator.setitem, RegistersType, types.Integer, types.Any)
def _lower_write_register(
    emitter: Emitter, registers: Operand, index: Operand, value: Operand
) -> None:
    pointer = emitter.builder.gep(registers.value, [emitter.to_scalar(index)])
    emitter.builder.store(emitter.to_vector(value, registers.type.vector), pointer)
