"""CPU lowering of the operations that move or combine values across lanes."""

import functools
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from strandwise.simd.cpu_features import get_cpu_features
from strandwise.simd.lowering.arithmetic import emit_min_max
from strandwise.simd.lowering.emitter import (
    I1,
    I8,
    I32,
    I64,
    Emitter,
    Operand,
    get_intrinsic_suffix,
    implement_for_cpu,
    is_float,
)
from strandwise.simd.lowering.memory import get_vector_pointer


def _get_shift_distance(count: Operand | None) -> int:
    return 1 if count is None else int(count.type.literal_value)


@implement_for_cpu("shift_up")
def _lower_shift_up(emitter: Emitter, vector: Operand, below: Operand, count: Any = None) -> Any:
    start = emitter.lanes.width - _get_shift_distance(count)
    indices = range(start, start + emitter.lanes.width)
    return emitter.shuffle(emitter.to_vector(below), emitter.to_vector(vector), indices)


@implement_for_cpu("shift_down")
def _lower_shift_down(emitter: Emitter, vector: Operand, above: Operand, count: Any = None) -> Any:
    indices = range(_get_shift_distance(count), _get_shift_distance(count) + emitter.lanes.width)
    return emitter.shuffle(emitter.to_vector(vector), emitter.to_vector(above), indices)


@implement_for_cpu("interleave")
def _lower_interleave(emitter: Emitter, a: Operand, b: Operand) -> Any:
    width = emitter.lanes.width
    indices = [lane + side for lane in range(width) for side in (0, width)]
    halves = [
        emitter.shuffle(a.value, b.value, half) for half in (indices[:width], indices[width:])
    ]
    return emitter.context.make_tuple(emitter.builder, emitter.result, halves)


@implement_for_cpu("prefix_max")
def _lower_prefix_max(emitter: Emitter, vector: Operand) -> Any:
    """Sklansky's scan: the upper half of each block takes in the top lane of its lower half."""
    maxima, width = vector.value, emitter.lanes.width
    for half in (1 << level for level in range(width.bit_length() - 1)):
        indices = [lane // half * half - 1 if lane & half else lane for lane in range(width)]
        maxima = emit_min_max(
            "max", emitter, emitter.lanes.element, maxima, emitter.shuffle(maxima, maxima, indices)
        )
    return maxima


@implement_for_cpu("splat_last")
def _lower_splat_last(emitter: Emitter, vector: Operand) -> Any:
    return emitter.shuffle(
        vector.value, vector.value, [emitter.lanes.width - 1] * emitter.lanes.width
    )


@implement_for_cpu("extract")
def _lower_extract(emitter: Emitter, vector: Operand, lane: Operand) -> Any:
    index = emitter.to_scalar(lane)
    if emitter.lanes.checked:
        emitter.emit_check(
            emitter.builder.icmp_unsigned(">=", index, I64(vector.type.width)),
            "lane index out of range",
        )
    return emitter.builder.extract_element(vector.value, index)


def _lower_reduce(reduction: str, emitter: Emitter, vector: Operand) -> Any:
    value, element = vector.value, vector.type.element
    if not is_float(element):
        name = reduction if reduction == "add" else ("s" if element.signed else "u") + reduction
        intrinsic = f"llvm.vector.reduce.{name}.{get_intrinsic_suffix(value.type)}"
        return emitter.call(intrinsic, value.type.element, value)
    while (half := value.type.count // 2) > 0:
        low, high = (
            emitter.shuffle(value, value, range(start, start + half)) for start in (0, half)
        )
        if reduction == "add":
            value = emitter.builder.fadd(low, high)
        else:
            value = emit_min_max(reduction, emitter, element, low, high)
    return emitter.builder.extract_element(value, I32(0))


implement_for_cpu("reduce_max")(functools.partial(_lower_reduce, "max"))
implement_for_cpu("reduce_min")(functools.partial(_lower_reduce, "min"))
implement_for_cpu("reduce_sum")(functools.partial(_lower_reduce, "add"))


def _mask_to_bits(emitter: Emitter, mask: Operand) -> Any:
    return emitter.builder.bitcast(mask.value, ir.IntType(mask.type.width))


def _cast_to_int64(emitter: Emitter, value: Any) -> Any:
    return (emitter.builder.trunc if value.type.width > 64 else emitter.builder.zext)(value, I64)


@implement_for_cpu("any")
def _lower_any(emitter: Emitter, mask: Operand) -> Any:
    bits = _mask_to_bits(emitter, mask)
    return emitter.builder.icmp_unsigned("!=", bits, bits.type(0))


@implement_for_cpu("all")
def _lower_all(emitter: Emitter, mask: Operand) -> Any:
    bits = _mask_to_bits(emitter, mask)
    return emitter.builder.icmp_unsigned("==", bits, bits.type(-1))


@implement_for_cpu("count")
def _lower_count(emitter: Emitter, mask: Operand) -> Any:
    return _cast_to_int64(emitter, emitter.builder.ctpop(_mask_to_bits(emitter, mask)))


@implement_for_cpu("first")
def _lower_first(emitter: Emitter, mask: Operand) -> Any:
    return _cast_to_int64(emitter, emitter.builder.cttz(_mask_to_bits(emitter, mask), I1(0)))


def _emit_compress_permutation(emitter: Emitter, mask: Operand) -> Any:
    """Look up the permutation of 8 lanes that moves the selected ones to the front."""
    builder, row = emitter.builder, ir.VectorType(I8, 8)
    permutations = [
        row(sorted(range(8), key=lambda lane: ~bits >> lane & 1)) for bits in range(256)
    ]
    table = cgutils.global_constant(
        builder, "compress_permutations", ir.ArrayType(row, 256)(permutations)
    )
    permutation = builder.load(
        builder.gep(table, [I64(0), _cast_to_int64(emitter, _mask_to_bits(emitter, mask))])
    )
    return builder.zext(permutation, ir.VectorType(I32, 8))


@implement_for_cpu("compress")
def _lower_compress(
    emitter: Emitter, buffer: Operand, index: Operand, vector: Operand, mask: Operand
) -> Any:
    value = emitter.convert(emitter.to_vector(vector), emitter.lanes.element, buffer.type.dtype)
    builder, pointer = emitter.builder, get_vector_pointer(emitter, buffer, index, False)[0]
    # LLVM's general form of the intrinsic can crash, so use it only where it is one instruction.
    shape = buffer.type.dtype.bitwidth, value.type.count
    if "avx512f" in get_cpu_features() and shape == (32, 16):
        name = f"llvm.experimental.vector.compress.{get_intrinsic_suffix(value.type)}"
        packed = emitter.call(name, value.type, value, mask.value, value.type(ir.Undefined))
        builder.store(packed, pointer, align=1)
    elif "avx2" in get_cpu_features() and shape == (32, 8):
        permutation = _emit_compress_permutation(emitter, mask)
        packed = emitter.call(
            "llvm.x86.avx2.permd",
            permutation.type,
            builder.bitcast(value, permutation.type),
            permutation,
        )
        builder.store(builder.bitcast(packed, value.type), pointer, align=1)
    else:
        pointer = builder.bitcast(pointer, value.type.element.as_pointer())
        for lane in map(I32, range(value.type.count)):
            builder.store(builder.extract_element(value, lane), pointer)
            is_selected = builder.zext(builder.extract_element(mask.value, lane), I64)
            pointer = builder.gep(pointer, [is_selected])
    return _lower_count(emitter, mask)
