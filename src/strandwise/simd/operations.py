"""What a kernel can do with lanes: each operation's meaning and its type, for every back end.

Each function here is a method of `lanes` inside a kernel. It takes the Numba types of the
arguments and returns the type of the result. Indices count elements. Wherever a vector is
expected beside another vector, a scalar stands for that value in every lane, and wherever a
buffer is expected, a contiguous array is accepted.

Vectors also have `+ - * / & | ^ << >>`, unary `-` and `~`, `abs`, `min` and `max` (of two or
more), and comparisons, which give a mask. Integers wrap. Masks have `& | ^ ~`.
`buffer[index]` reads a scalar, `buffer[index] = x` writes one (on a GPU, between barriers) and
`buffer + count` offsets the pointer. `lanes.width`, `nbytes`, `tile`, `lowest` and `highest` (the
element type's finite limits) are constants.
"""

from collections.abc import Callable
from typing import Any

from numba.core import types

from strandwise.simd.compiler.numba_types import (
    BufferType,
    LanesType,
    MaskType,
    RegistersType,
    VectorType,
)

OPERATIONS: dict[str, Callable[..., Any]] = {}


def register_operation(function: Callable[..., Any]) -> Callable[..., Any]:
    OPERATIONS[function.__name__.rstrip("_")] = function
    return function


@register_operation
def with_dtype(lanes: LanesType, dtype: Any) -> LanesType:
    """The same vector size with another element type, as in `lanes.with_dtype(np.uint8)`."""
    element = dtype.instance_type
    width = lanes.width * lanes.element.bitwidth // element.bitwidth
    return LanesType(element, width, lanes.tile, lanes.checked, lanes.target)


@register_operation
def buffer(lanes: LanesType, array: Any) -> BufferType | None:
    """The elements of a contiguous array, flat."""
    return BufferType(array.dtype, lanes.checked, lanes.target) if array.layout == "C" else None


@register_operation
def registers(lanes: LanesType, count: Any = None) -> RegistersType:
    """Storage for `lanes.tile` vectors, or for a literal `count`, indexed like a list."""
    return RegistersType(lanes.vector, lanes.tile if count is None else count.literal_value)


@register_operation
def load(lanes: LanesType, buffer: Any, index: Any) -> VectorType:
    """A vector from a multiple of 4 bytes. Elements of another type are converted."""
    return lanes.vector


@register_operation
def store(lanes: LanesType, buffer: Any, index: Any, vector: Any) -> Any:
    """Write a vector at a multiple of 4 bytes, converted to the buffer's type."""
    return types.void


@register_operation
def load_unaligned(lanes: LanesType, buffer: Any, index: Any) -> VectorType:
    """`load` from any element: slower on a GPU."""
    return lanes.vector


@register_operation
def store_unaligned(lanes: LanesType, buffer: Any, index: Any, vector: Any) -> Any:
    """`store` at any element: slower on a GPU."""
    return types.void


@register_operation
def gather(lanes: LanesType, buffer: Any, indices: VectorType) -> VectorType:
    """`buffer[index]` for each lane's index."""
    return lanes.vector


@register_operation
def lookup(lanes: LanesType, table: Any, start: Any, indices: VectorType) -> VectorType | None:
    """`table[start + index]` for indices from 0 to 31, much faster than `gather`.

    The table has the lanes' element type and never changes. The indices are integers of that size.
    """
    is_compatible = (
        table.dtype == lanes.element and indices.element.bitwidth == lanes.element.bitwidth
    )
    return lanes.vector if is_compatible else None


@register_operation
def lookup_four(lanes: LanesType, table: Any, starts: Any, indices: VectorType) -> Any:
    """`lookup` at each of a tuple of four `starts`, as four vectors, for int16 or int32 lanes.

    The entries must be in the range of int8. On a GPU it needs only the shuffles of one `lookup`.
    """
    is_supported = lanes.element in (types.int16, types.int32)
    is_compatible = is_supported and lookup(lanes, table, starts, indices) is not None
    return types.UniTuple(lanes.vector, 4) if is_compatible else None


@register_operation
def has_fast_lookup(lanes: LanesType) -> Any:
    """Whether `lookup` needs no load for each lane here. It is known when compiling."""
    return types.boolean


@register_operation
def gather_four(lanes: LanesType, buffer: Any, indices: VectorType) -> Any:
    """`gather` at each index and at the next three, of 32-bit elements, as four vectors."""
    return types.UniTuple(lanes.vector, 4) if lanes.element.bitwidth == 32 else None


@register_operation
def compress(lanes: LanesType, buffer: Any, index: Any, vector: Any, mask: MaskType) -> Any:
    """Store the selected lanes contiguously and return their count. May overwrite a full vector."""
    return types.intp


@register_operation
def prefetch(lanes: LanesType, buffer: Any, index: Any) -> Any:
    """Prefetch an element into the cache. The index may be out of bounds."""
    return types.void


@register_operation
def splat(lanes: LanesType, value: Any) -> VectorType:
    """`value` in every lane."""
    return lanes.vector


@register_operation
def iota(lanes: LanesType) -> VectorType:
    """Each lane's index."""
    return lanes.vector


@register_operation
def convert(lanes: LanesType, vector: VectorType) -> VectorType | None:
    """The values of a vector of equal width, in these lanes' element type."""
    return lanes.vector if vector.width == lanes.width else None


@register_operation
def bitcast(lanes: LanesType, vector: VectorType) -> VectorType:
    """The bits of a vector of as many bytes, read as these lanes' element type."""
    return lanes.vector


@register_operation
def select(lanes: LanesType, mask: MaskType, if_true: Any, if_false: Any) -> VectorType:
    """`if_true` in the lanes where `mask` is set, and `if_false` elsewhere."""
    return lanes.vector


@register_operation
def fma(lanes: LanesType, a: Any, b: Any, c: Any) -> VectorType:
    """`a * b + c` on floats, fused where the processor supports it."""
    return lanes.vector


@register_operation
def add_saturating(lanes: LanesType, a: Any, b: Any) -> VectorType:
    """`a + b`, clamped to the element type's range. Several instructions on a GPU."""
    return lanes.vector


@register_operation
def shift_up(lanes: LanesType, vector: Any, below: Any, count: Any = None) -> VectorType | None:
    """Move lanes up by one or by a literal `count`; the top lanes of `below` enter at lane 0."""
    return lanes.vector if count is None or isinstance(count, types.IntegerLiteral) else None


@register_operation
def shift_down(lanes: LanesType, vector: Any, above: Any, count: Any = None) -> VectorType | None:
    """Move lanes down by one or by a literal `count`; the first lanes of `above` enter on top."""
    return shift_up(lanes, vector, above, count)


@register_operation
def interleave(lanes: LanesType, a: VectorType, b: VectorType) -> Any:
    """`a0 b0 a1 b1 ...` as two vectors: the step from which transposes are built."""
    return types.UniTuple(lanes.vector, 2)


@register_operation
def prefix_max(lanes: LanesType, vector: VectorType) -> VectorType:
    """In each lane, the maximum of that lane and all lower ones."""
    return lanes.vector


@register_operation
def splat_last(lanes: LanesType, vector: VectorType) -> VectorType:
    """The top lane's value in every lane."""
    return lanes.vector


@register_operation
def extract(lanes: LanesType, vector: VectorType, lane: Any) -> Any:
    """One lane's value."""
    return vector.element


@register_operation
def reduce_max(lanes: LanesType, vector: VectorType) -> Any:
    return vector.element


@register_operation
def reduce_min(lanes: LanesType, vector: VectorType) -> Any:
    return vector.element


@register_operation
def reduce_sum(lanes: LanesType, vector: VectorType) -> Any:
    """The sum of the lanes, in the element type. Floats add in a fixed tree."""
    return vector.element


@register_operation
def any_(lanes: LanesType, mask: MaskType) -> Any:
    return types.boolean


@register_operation
def all_(lanes: LanesType, mask: MaskType) -> Any:
    return types.boolean


@register_operation
def count(lanes: LanesType, mask: MaskType) -> Any:
    """The number of set lanes."""
    return types.intp


@register_operation
def first(lanes: LanesType, mask: MaskType) -> Any:
    """The index of the lowest set lane, or the width if there is none."""
    return types.intp


@register_operation
def sync(lanes: LanesType) -> Any:
    """A warp barrier, required before a lane reads memory that another lane wrote."""
    return types.void


@register_operation
def flush_denormals(lanes: LanesType) -> Any:
    """Flush denormals, which are slow, to zero on this thread. Returns the previous mode."""
    return types.int64


@register_operation
def restore_denormals(lanes: LanesType, mode: Any) -> Any:
    """Undo `flush_denormals`, before the kernel returns."""
    return types.void


@register_operation
def atomic_add(lanes: LanesType, buffer: Any, index: Any, amount: Any) -> Any:
    """Add to an integer that other threads share and return its old value.

    What this thread wrote before is visible to any thread that then sees the new value.
    """
    return buffer.dtype


@register_operation
def atomic_load(lanes: LanesType, buffer: Any, index: Any) -> Any:
    """Read an integer that another thread changes, such as a cancel flag."""
    return buffer.dtype


@register_operation
def pause(lanes: LanesType) -> Any:
    """Yield the core to another thread, inside a spin-wait."""
    return types.void
