"""NVIDIA's driver: checked calls, device arrays and kernel parameters."""

import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numba
import numpy as np
from cuda.bindings import driver as api
from numpy.typing import DTypeLike


class DriverError(RuntimeError):
    """A driver function returned an error `status`."""

    def __init__(self, function_name: str, status: Any) -> None:
        super().__init__(f"{function_name}: {status.name}")
        self.status = status


def call_driver(function: Callable[..., tuple], *arguments: Any) -> Any:
    status, *results = function(*arguments)
    if status == api.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise MemoryError("the GPU is out of memory")
    if status:
        raise DriverError(function.__name__, status)
    return results[0] if len(results) == 1 else results


class DeviceArray:
    """An array in GPU memory. Stream-ordered allocation stalls no other stream."""

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike, stream: Any) -> None:
        self.template = np.broadcast_to(np.empty((), dtype), shape)
        self.address = call_driver(api.cuMemAllocAsync, max(self.template.nbytes, 1), stream)
        self._numba_type_ = numba.types.Array(
            numba.from_dtype(self.template.dtype), len(shape), "C"
        )
        weakref.finalize(self, api.cuMemFreeAsync, self.address, stream).atexit = False


def flatten_parameters(value: Any) -> Iterator[np.ndarray]:
    """Flatten tuples to their items, and arrays to the fields of Numba's array struct."""
    if isinstance(value, tuple):
        for item in value:
            yield from flatten_parameters(item)
    elif isinstance(value, DeviceArray):
        template = value.template
        strides = [
            template.itemsize * np.prod(template.shape[x + 1 :]) for x in range(template.ndim)
        ]
        fields = (
            0,
            0,
            template.size,
            template.itemsize,
            int(value.address),
            *template.shape,
            *strides,
        )
        yield from np.array(fields, np.uint64)[:, None]
    else:
        yield np.array(value)
