"""`Lanes`: the argument that fixes a kernel's element type and vector width."""

import functools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numba
import numpy as np
from numpy.typing import DTypeLike

from strandwise.simd.compiler.numba_types import CPU, LanesType
from strandwise.simd.cpu_features import get_native_vector_bytes

CPU_TILE = 4

_defaults = {
    "nbytes": get_native_vector_bytes(),
    "checked": os.environ.get("STRANDWISE_CHECKED") == "1",
}


class Lanes:
    """Vectors of `nbytes` bytes, by default the machine's widest, holding elements of `dtype`.

    `checked` kernels raise IndexError on an access that is out of bounds or that a GPU would
    reject as misaligned. `tile` is the number of columns that a kernel should keep in registers.
    """

    def __init__(
        self,
        dtype: DTypeLike,
        nbytes: int | None = None,
        checked: bool | None = None,
        tile: int = CPU_TILE,
        target: str = CPU,
    ) -> None:
        self.dtype = np.dtype(dtype)
        self.nbytes = nbytes or _defaults["nbytes"]
        self.checked = bool(_defaults["checked"] if checked is None else checked)
        self.tile, self.target = tile, target
        self.width = self.nbytes // self.dtype.itemsize
        # Numba's dispatcher reads this attribute in C, which keeps a call well under a microsecond.
        self._numba_type_ = _get_numba_type(self.dtype, self.width, tile, self.checked, target)

    def round_up(self, count: int) -> int:
        """Round an element count up to a multiple of the width."""
        return -(-count // self.width) * self.width

    def __reduce__(self) -> tuple[Any, ...]:
        return Lanes, (self.dtype, self.nbytes, self.checked, self.tile, self.target)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Lanes) and self._numba_type_ is other._numba_type_

    def __hash__(self) -> int:
        return id(self._numba_type_)

    def __repr__(self) -> str:
        return str(self._numba_type_)

    if TYPE_CHECKING:
        # Inside a kernel, the functions of operations.py are methods of this object.
        def __getattr__(self, operation: str) -> Any: ...


@functools.cache
def _get_numba_type(
    dtype: np.dtype, width: int, tile: int, checked: bool, target: str
) -> LanesType:
    return LanesType(numba.from_dtype(dtype), width, tile, checked, target)


@contextmanager
def override_lane_defaults(
    nbytes: int | None = None, checked: bool | None = None
) -> Iterator[None]:
    """Change the defaults of `Lanes` in this process, to test an engine at another width."""
    previous = dict(_defaults)
    _defaults["nbytes"] = nbytes or previous["nbytes"]
    _defaults["checked"] = previous["checked"] if checked is None else checked
    try:
        yield
    finally:
        _defaults.update(previous)
