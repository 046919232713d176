"""The Numba types of the values that a kernel handles."""

from typing import Any, TypeAlias

from numba.core import types

CPU = "cpu"
WARP_THREADS, WARP_BYTES = 32, 128

# For annotations. These values exist only in compiled code, where Numba checks them.
Vector: TypeAlias = Any
Mask: TypeAlias = Any
Buffer: TypeAlias = Any
Registers: TypeAlias = Any


def _format_target_suffix(target: str) -> str:
    return "" if target == CPU else f" on a {target}"


class _DistributedType(types.Type):
    """A type whose lanes are divided among the threads of a warp, or all held by one CPU thread."""

    def __init__(self, name: str, width: int, target: str) -> None:
        self.width, self.target = width, target
        self.lanes_per_thread = width if target == CPU else width // WARP_THREADS
        super().__init__(name + _format_target_suffix(target))


class LanesType(_DistributedType):
    """The type of `Lanes`. It has no run-time data: all its attributes are compile-time."""

    def __init__(self, element: Any, width: int, tile: int, checked: bool, target: str) -> None:
        self.element, self.tile, self.checked = element, tile, checked
        name = f"Lanes[{element} x {width}, tile {tile}{', checked' * checked}]"
        super().__init__(name, width, target)

    @property
    def vector(self) -> "VectorType":
        return VectorType(self.element, self.width, self.target)


class VectorType(_DistributedType):
    def __init__(self, element: Any, width: int, target: str) -> None:
        self.element = element
        super().__init__(f"Vector[{element} x {width}]", width, target)

    @property
    def mask(self) -> "MaskType":
        return MaskType(f"Mask[{self.width}]", self.width, self.target)


class MaskType(_DistributedType):
    pass


class BufferType(types.Type):
    """A raw pointer. Unlike an array, it has no shape and no negative-index wraparound."""

    def __init__(self, dtype: Any, checked: bool, target: str) -> None:
        self.dtype, self.checked, self.target = dtype, checked, target
        super().__init__(f"Buffer[{dtype}{', checked' * checked}]{_format_target_suffix(target)}")


class RegistersType(types.Type):
    """A fixed number of vectors, which stay in registers once loops over them are unrolled."""

    def __init__(self, vector: VectorType, count: int) -> None:
        self.vector, self.count, self.target = vector, count, vector.target
        super().__init__(f"Registers[{vector} x {count}]")
