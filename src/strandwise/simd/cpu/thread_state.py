"""CPU lowering of atomics, yielding, prefetching and the floating-point mode."""

import sys
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from strandwise.simd.cpu_features import get_cpu_features
from strandwise.simd.lowering.emitter import I8, I32, I64, Emitter, Operand, implement_for_cpu
from strandwise.simd.lowering.memory import get_buffer_pointers, get_element_pointer

_X86_FLUSH_BITS = 0x8040
_ARM_FLUSH_BIT = 1 << 24


@implement_for_cpu("atomic_add")
def _lower_atomic_add(emitter: Emitter, buffer: Operand, index: Operand, amount: Operand) -> Any:
    pointer = get_element_pointer(emitter, buffer, emitter.to_scalar(index))
    return emitter.builder.atomic_rmw(
        "add", pointer, emitter.to_scalar(amount, emitter.result), "acq_rel"
    )


@implement_for_cpu("atomic_load")
def _lower_atomic_load(emitter: Emitter, buffer: Operand, index: Operand) -> Any:
    pointer = get_element_pointer(emitter, buffer, emitter.to_scalar(index))
    return emitter.builder.load_atomic(pointer, "acquire", emitter.result.bitwidth // 8)


@implement_for_cpu("pause")
def _lower_pause(emitter: Emitter) -> None:
    emitter.call("SwitchToThread" if sys.platform == "win32" else "sched_yield", I32)


def _access_mxcsr(emitter: Emitter, instruction: str, value: Any) -> Any:
    """Emit ldmxcsr or stmxcsr, which access x86's floating-point mode through memory."""
    slot = cgutils.alloca_once_value(emitter.builder, value)
    untyped = emitter.builder.bitcast(slot, I8.as_pointer())
    emitter.call(f"llvm.x86.sse.{instruction}", ir.VoidType(), untyped)
    return emitter.builder.load(slot)


@implement_for_cpu("restore_denormals")
def _lower_set_float_mode(emitter: Emitter, mode: Operand) -> None:
    if "sse" in get_cpu_features():
        _access_mxcsr(emitter, "ldmxcsr", emitter.to_scalar(mode, types.int32))
    elif "neon" in get_cpu_features():
        emitter.call("llvm.aarch64.set.fpcr", ir.VoidType(), emitter.to_scalar(mode))


@implement_for_cpu("flush_denormals")
def _lower_flush_denormals(emitter: Emitter) -> Any:
    if "sse" in get_cpu_features():
        previous_mode = emitter.builder.zext(_access_mxcsr(emitter, "stmxcsr", I32(0)), I64)
        flush_bits = _X86_FLUSH_BITS
    elif "neon" in get_cpu_features():
        previous_mode, flush_bits = emitter.call("llvm.aarch64.get.fpcr", I64), _ARM_FLUSH_BIT
    else:
        return I64(0)
    _lower_set_float_mode(
        emitter, Operand(types.int64, emitter.builder.or_(previous_mode, I64(flush_bits)))
    )
    return previous_mode


@implement_for_cpu("prefetch")
def _lower_prefetch(emitter: Emitter, buffer: Operand, index: Operand) -> None:
    pointer = emitter.builder.gep(
        get_buffer_pointers(emitter, buffer)[0], [emitter.to_scalar(index)]
    )
    read, every_level, data = I32(0), I32(3), I32(1)
    untyped = emitter.builder.bitcast(pointer, I8.as_pointer())
    emitter.call("llvm.prefetch.p0", ir.VoidType(), untyped, read, every_level, data)
