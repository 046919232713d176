"""Look-up in a table of 32 entries: permutes where the CPU has them, loads where it does not."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from strandwise.simd.cpu_features import get_cpu_features
from strandwise.simd.lowering.emitter import I1, I8, I32, I64, Emitter, Operand, implement_for_cpu
from strandwise.simd.lowering.memory import emit_gather, get_element_pointer

TABLE_SIZE = 32


def _tile_slice(emitter: Emitter, table: Any, start: int, length: int, width: int) -> Any:
    return emitter.shuffle(table, table, [start + lane % length for lane in range(width)])


def _concatenate_vectors(emitter: Emitter, parts: list[Any]) -> Any:
    while len(parts) > 1:
        all_lanes = range(2 * parts[0].type.count)
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [emitter.shuffle(low, high, all_lanes) for low, high in pairs]
    return parts[0]


def _emit_permvar(emitter: Emitter, table: Any, indices: Any) -> Any:
    size = {8: "qi", 16: "hi"}[indices.type.element.width]
    source = _tile_slice(emitter, table, 0, TABLE_SIZE, indices.type.count)
    return emitter.call(f"llvm.x86.avx512.permvar.{size}.512", indices.type, source, indices)


def _emit_permi2var(emitter: Emitter, table: Any, indices: Any) -> Any:
    low, high = (_tile_slice(emitter, table, start, 16, 16) for start in (0, 16))
    return emitter.call("llvm.x86.avx512.vpermi2var.d.512", indices.type, low, indices, high)


def _split_table(emitter: Emitter, table: Any, width: int) -> list[Any]:
    return [
        _tile_slice(emitter, table, offset, 16, width) for offset in range(0, table.type.count, 16)
    ]


def _emit_pshufb(emitter: Emitter, table: Any, indices: Any) -> Any:
    """Each pshufb covers 16 bytes of the table, and gives 0 for an index with its top bit set."""
    builder, llvm_type, width = emitter.builder, indices.type, indices.type.count
    name = {16: "ssse3.pshuf.b.128", 32: "avx2.pshuf.b", 64: "avx512.pshuf.b.512"}[width]
    result = llvm_type(None)
    for chunk_index, chunk in enumerate(_split_table(emitter, table, width)):
        chunk_indices = builder.sub(indices, llvm_type([16 * chunk_index] * width))
        masked_indices = emitter.call_intrinsic(
            "uadd.sat", chunk_indices, llvm_type([0x70] * width)
        )
        result = builder.or_(
            result, emitter.call(f"llvm.x86.{name}", llvm_type, chunk, masked_indices)
        )
    return result


def _emit_neon_tbl(emitter: Emitter, table: Any, indices: Any) -> Any:
    chunks = _split_table(emitter, table, 16)
    return emitter.call(f"llvm.aarch64.neon.tbl{len(chunks)}.v16i8", indices.type, *chunks, indices)


Permute = Callable[[Emitter, Any, Any], Any]

# In order of preference: required feature, element bits, lanes for each instruction, emitter.
_PERMUTES: list[tuple[str, int, int, Permute]] = [
    ("avx512vbmi", 8, 64, _emit_permvar),
    ("avx512bw", 16, 32, _emit_permvar),
    ("avx512f", 32, 16, _emit_permi2var),
    ("avx512bw", 8, 64, _emit_pshufb),
    ("avx2", 8, 32, _emit_pshufb),
    ("ssse3", 8, 16, _emit_pshufb),
    ("neon", 8, 16, _emit_neon_tbl),
]


def _emit_permute(emitter: Emitter, table: Any, indices: Any) -> Any:
    """Return the looked-up vector, or None if this CPU has no permute for such elements."""
    bits, width = indices.type.element.width, indices.type.count
    for feature, element_bits, step, emit_lookup in _PERMUTES:
        if feature in get_cpu_features() and bits == element_bits and step <= width:
            starts = range(0, width, step)
            parts = [
                emit_lookup(emitter, table, _tile_slice(emitter, indices, offset, step, step))
                for offset in starts
            ]
            return _concatenate_vectors(emitter, parts)
    return _emit_byte_pair_lookup(emitter, table, indices) if bits == 16 else None


def _emit_byte_pair_lookup(emitter: Emitter, table: Any, indices: Any) -> Any:
    """Look up 16-bit entries as pairs of bytes."""
    builder, llvm_type = emitter.builder, indices.type
    byte_indices = builder.add(
        builder.mul(indices, llvm_type([0x202] * llvm_type.count)),
        llvm_type([0x100] * llvm_type.count),
    )
    table, byte_indices = (
        builder.bitcast(x, ir.VectorType(I8, 2 * x.type.count)) for x in (table, byte_indices)
    )
    return _emit_permute(emitter, table, byte_indices)


@implement_for_cpu("has_fast_lookup")
def _lower_has_fast_lookup(emitter: Emitter) -> Any:
    bits, width = emitter.lanes.element.bitwidth, emitter.lanes.width
    bits, width = (8, 2 * width) if bits == 16 else (bits, width)
    return I1(
        any(x in get_cpu_features() and y == bits and step <= width for x, y, step, _ in _PERMUTES)
    )


@implement_for_cpu("gather_four")
def _lower_gather_four(emitter: Emitter, buffer: Operand, indices: Operand) -> Any:
    """Load four elements for each lane, then transpose in 4 x 4 blocks."""
    builder, width, loaded = emitter.builder, emitter.lanes.width, []
    for lane in map(I32, range(width)):
        index = builder.sext(builder.extract_element(indices.value, lane), I64)
        first = get_element_pointer(emitter, buffer, index, 4)
        quad_pointer = builder.bitcast(first, ir.VectorType(first.type.pointee, 4).as_pointer())
        loaded.append(builder.load(quad_pointer, align=1))

    def shuffle_blocks(low: Any, high: Any, *indices: int) -> Any:
        return emitter.shuffle(
            low, high, [offset + x for offset in range(0, width, 4) for x in indices]
        )

    rows = [_concatenate_vectors(emitter, loaded[row::4]) for row in range(4)]
    result = []
    for half in (0, 2):
        interleaved = half, width + half, half + 1, width + half + 1
        upper, lower = (
            shuffle_blocks(*rows[:2], *interleaved),
            shuffle_blocks(*rows[2:], *interleaved),
        )
        result += [
            shuffle_blocks(upper, lower, offset, offset + 1, width + offset, width + offset + 1)
            for offset in (0, 2)
        ]
    return emitter.context.make_tuple(builder, emitter.result, result)


@implement_for_cpu("lookup")
def _lower_lookup(emitter: Emitter, table: Operand, start: Operand, indices: Operand) -> Any:
    builder, llvm_type = emitter.builder, indices.value.type
    if emitter.lanes.checked:
        out_of_range = builder.icmp_unsigned(
            ">=", indices.value, llvm_type([TABLE_SIZE] * llvm_type.count)
        )
        bits = builder.bitcast(out_of_range, ir.IntType(llvm_type.count))
        emitter.emit_check(
            builder.icmp_unsigned("!=", bits, bits.type(0)), "a table index is over 31"
        )
    first = get_element_pointer(emitter, table, emitter.to_scalar(start), TABLE_SIZE)
    table_pointer = builder.bitcast(
        first, ir.VectorType(llvm_type.element, TABLE_SIZE).as_pointer()
    )
    result = _emit_permute(emitter, builder.load(table_pointer, align=1), indices.value)
    if result is None:
        return emit_gather(emitter, table, emitter.to_scalar(start), indices)
    return builder.bitcast(result, emitter.get_llvm_type(emitter.result))


@implement_for_cpu("lookup_four")
def _lower_lookup_four(emitter: Emitter, table: Operand, starts: Operand, indices: Operand) -> Any:
    vector_emitter = Emitter(emitter.context, emitter.builder, emitter.lanes.vector, emitter.lanes)
    vectors = [
        _lower_lookup(vector_emitter, table, start, indices)
        for start in emitter.unpack_tuple(starts)
    ]
    return emitter.context.make_tuple(emitter.builder, emitter.result, vectors)
