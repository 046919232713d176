"""Lowering of element-wise operations."""

import functools
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.core.imputils import lower_getattr_generic

from strandwise.simd.compiler.numba_types import LanesType, MaskType, VectorType
from strandwise.simd.lowering.emitter import (
    I32,
    Emitter,
    Operand,
    implement_operation,
    is_float,
    lower_operator,
)
from strandwise.simd.lowering.typing_rules import (
    ARITHMETIC,
    BITWISE,
    COMPARISONS,
    get_operator_variants,
)

_FLOAT_INSTRUCTIONS = {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}
_OPERAND_PAIRS = [(VectorType, types.Any), (types.Number, VectorType)]


@lower_getattr_generic(LanesType)
def _lower_constant(context: Any, _builder: Any, lanes: LanesType, _value: Any, name: str) -> Any:
    if name in ("lowest", "highest"):
        limits: Any = (np.finfo if is_float(lanes.element) else np.iinfo)(lanes.element.name)
        return context.get_constant(lanes.element, limits.min if name == "lowest" else limits.max)
    nbytes = lanes.width * lanes.element.bitwidth // 8
    return context.get_constant(types.intp, nbytes if name == "nbytes" else getattr(lanes, name))


def _lower_binary(name: str, emitter: Emitter, a: Operand, b: Operand) -> Any:
    element = emitter.result.element
    if is_float(element):
        name = _FLOAT_INSTRUCTIONS[name]
    elif name in ("lshift", "rshift"):
        name = "shl" if name == "lshift" else "ashr" if element.signed else "lshr"
    return emitter.emit_binary(
        name, emitter.to_vector(a, emitter.result), emitter.to_vector(b, emitter.result)
    )


def _lower_mask_binary(name: str, emitter: Emitter, a: Operand, b: Operand) -> Any:
    return getattr(emitter.builder, name)(a.value, b.value)


def _lower_compare(sign: str, emitter: Emitter, a: Operand, b: Operand) -> Any:
    vector_type = a.type if isinstance(a.type, VectorType) else b.type
    if is_float(vector_type.element):
        compare = emitter.builder.fcmp_unordered if sign == "!=" else emitter.builder.fcmp_ordered
    else:
        compare = (
            emitter.builder.icmp_signed
            if vector_type.element.signed
            else emitter.builder.icmp_unsigned
        )
    return compare(sign, emitter.to_vector(a, vector_type), emitter.to_vector(b, vector_type))


def emit_min_max(reduction: str, emitter: Emitter, element: Any, a: Any, b: Any) -> Any:
    """Emit the element-wise "min" or "max" of two LLVM vectors."""
    if is_float(element):
        # A compare and a select become one instruction; the intrinsics add NaN handling.
        is_selected = emitter.builder.fcmp_ordered(">" if reduction == "max" else "<", a, b)
        return emitter.builder.select(is_selected, a, b)
    return emitter.call_intrinsic(("s" if element.signed else "u") + reduction, a, b)


def _lower_min_max(reduction: str, emitter: Emitter, *operands: Operand) -> Any:
    vectors = [emitter.to_vector(operand, emitter.result) for operand in operands]
    return functools.reduce(
        functools.partial(emit_min_max, reduction, emitter, emitter.result.element), vectors
    )


for _pair in _OPERAND_PAIRS:
    for _name in ARITHMETIC + BITWISE:
        for _operator in get_operator_variants(_name):
            lower_operator(_operator, *_pair)(functools.partial(_lower_binary, _name))
    for _name, _sign in COMPARISONS.items():
        lower_operator(getattr(operator, _name), *_pair)(functools.partial(_lower_compare, _sign))
    for _function in (min, max):
        _varargs = types.VarArg(types.Any)
        lower_operator(_function, *_pair, _varargs)(
            functools.partial(_lower_min_max, _function.__name__)
        )
for _name in BITWISE:
    for _operator in get_operator_variants(_name):
        lower_operator(_operator, MaskType, MaskType)(functools.partial(_lower_mask_binary, _name))


@lower_operator(operator.invert, MaskType)
@lower_operator(operator.invert, VectorType)
def _lower_invert(emitter: Emitter, a: Operand) -> Any:
    return emitter.builder.not_(a.value)


@lower_operator(operator.neg, VectorType)
def _lower_negate(emitter: Emitter, a: Operand) -> Any:
    if is_float(a.type.element):  # NVVM has no instruction to negate
        return emitter.builder.fsub(a.value.type([-0.0] * a.type.lanes_per_thread), a.value)
    return emitter.builder.neg(a.value)


@lower_operator(abs, VectorType)
def _lower_absolute(emitter: Emitter, a: Operand) -> Any:
    return emit_min_max("max", emitter, a.type.element, a.value, _lower_negate(emitter, a))


@implement_operation("with_dtype")
@implement_operation("sync")
def _no_op(emitter: Emitter, *_: Operand) -> None:
    return None


@implement_operation("splat")
def _lower_splat(emitter: Emitter, value: Operand) -> Any:
    return emitter.to_vector(value)


@implement_operation("iota")
def _lower_iota(emitter: Emitter) -> Any:
    local_indices = ir.VectorType(I32, emitter.lanes.lanes_per_thread)(
        list(range(emitter.lanes.lanes_per_thread))
    )
    first = Operand(types.int32, emitter.get_first_lane(emitter.lanes.width))
    index_type = VectorType(types.int32, emitter.lanes.width, emitter.lanes.target)
    lane_indices = emitter.builder.add(local_indices, emitter.to_vector(first, index_type))
    return emitter.convert(lane_indices, types.int32, emitter.lanes.element)


@implement_operation("convert")
def _lower_convert(emitter: Emitter, vector: Operand) -> Any:
    return emitter.convert(vector.value, vector.type.element, emitter.lanes.element)


@implement_operation("bitcast")
def _lower_bitcast(emitter: Emitter, vector: Operand) -> Any:
    return emitter.builder.bitcast(vector.value, emitter.get_llvm_type(emitter.result))


@implement_operation("select")
def _lower_select(emitter: Emitter, mask: Operand, if_true: Operand, if_false: Operand) -> Any:
    return emitter.builder.select(
        mask.value, emitter.to_vector(if_true), emitter.to_vector(if_false)
    )


@implement_operation("fma")
def _lower_fma(emitter: Emitter, *operands: Operand) -> Any:
    return emitter.call_intrinsic("fmuladd", *map(emitter.to_vector, operands))


@implement_operation("add_saturating")
def _lower_add_saturating(emitter: Emitter, a: Operand, b: Operand) -> Any:
    sign = "s" if emitter.lanes.element.signed else "u"
    return emitter.call_intrinsic(f"{sign}add.sat", emitter.to_vector(a), emitter.to_vector(b))
