"""A fake of the CUDA driver API, for testing `CudaDevice` without a GPU.

Device memory is host memory, and kernels run on the CPU with arguments decoded from the raw launch
parameters. Stream operations are deferred until a synchronisation, so a missing one leaves the
host with stale data.
"""

import ctypes
import functools
import threading

import numpy as np
from cuda.bindings import driver as api
from numba import types
from numba.np.numpy_support import as_dtype

from strandwise.simd import Lanes, aligned_full
from strandwise.simd.cuda import device as cuda_device
from strandwise.simd.cuda.warp_intrinsics import ENTRY_NAME

Status = api.CUresult
UNINITIALIZED_BYTE = 0xA5
CONTEXT_FREE_FUNCTIONS = ("cuInit", "cuDriver", "cuDevice", "cuCtxSetCurrent", "cuMemFreeAsync")


class _StatusError(Exception):
    """Makes the current driver function return the status in `args[0]`."""


def _read_scalar(address, dtype):
    return np.frombuffer(ctypes.string_at(int(address), np.dtype(dtype).itemsize), dtype)[0]


class FakeCudaDriver:
    """Implements the driver functions that Strandwise calls, under their CUDA names.

    Attributes:
        allocations: The live device allocations, by address.
        failures: The status that a function returns in place of running, by function name.
        launches: (kernel, grid size, stream, size in bytes of each parameter) for each launch.
        modules: (kernel, lanes, argument types, compute capability) for each loaded module.
    """

    def __init__(self, memory_bytes=1 << 30, multiprocessor_count=1, capability=(9, 0)):
        self.memory_bytes = memory_bytes
        self.allocations, self.failures = {}, {}
        self.launches, self.modules = [], []
        self._pending_operations = {}
        self._event_streams = {}
        self._thread_state = threading.local()
        attribute = api.CUdevice_attribute
        self._attributes = {
            attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: capability[0],
            attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: capability[1],
            attribute.CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: multiprocessor_count,
        }

    def install(self, set_attribute):
        """Replace the driver's functions and the cubin compiler, using `monkeypatch.setattr`."""
        for name in filter(lambda name: name.startswith("cu"), dir(self)):
            set_attribute(api, name, self._wrap_function(getattr(self, name)))
        set_attribute(cuda_device, "get_cubin", lambda *compiler_arguments: compiler_arguments)

    def _wrap_function(self, function):
        """Give `function` the bindings' convention of returning (status, *results)."""
        name = function.__name__

        @functools.wraps(function)
        def call_function(*arguments):
            has_context = hasattr(self._thread_state, "context")
            if not (has_context or name.startswith(CONTEXT_FREE_FUNCTIONS)):
                return (Status.CUDA_ERROR_INVALID_CONTEXT,)
            if name in self.failures:
                return (self.failures[name],)
            try:
                return (Status.CUDA_SUCCESS, *(function(*arguments) or ()))
            except _StatusError as error:
                return error.args

        return call_function

    def _get_memory(self, address, byte_count):
        memory = self.allocations.get(int(address))
        if memory is None or byte_count > len(memory):
            raise _StatusError(Status.CUDA_ERROR_INVALID_VALUE)
        return memory[:byte_count]

    def _decode_argument(self, numba_type, read_parameter):
        """Rebuild a value from consecutive parameters, following Numba's calling convention."""
        if isinstance(numba_type, types.BaseTuple):
            items = [self._decode_argument(item_type, read_parameter) for item_type in numba_type]
            is_named = isinstance(numba_type, types.BaseNamedTuple)
            return numba_type.instance_class(*items) if is_named else tuple(items)
        if not isinstance(numba_type, types.Array):
            return read_parameter(as_dtype(numba_type))
        fields = [int(read_parameter(np.int64)) for _ in range(5 + 2 * numba_type.ndim)]
        _meminfo, _parent, item_count, item_size, address, *dimensions = fields
        shape, strides = dimensions[: numba_type.ndim], dimensions[numba_type.ndim :]
        memory = self._get_memory(address, item_count * item_size)
        return np.ndarray(shape, as_dtype(numba_type.dtype), memory, strides=strides)

    def cuInit(self, flags):
        pass

    def cuDeviceGetCount(self):
        return (1,)

    def cuDeviceGet(self, ordinal):
        return (ordinal,)

    def cuDeviceGetName(self, length, device):
        return (b"Fake\0".ljust(length, b" "),)

    def cuDeviceGetAttribute(self, attribute, device):
        return (self._attributes[attribute],)

    def cuDevicePrimaryCtxRetain(self, device):
        return ("primary context",)

    def cuDeviceGetDefaultMemPool(self, device):
        return ("default pool",)

    def cuCtxSetCurrent(self, context):
        self._thread_state.context = context

    def cuMemPoolSetAttribute(self, pool, attribute, value):
        pass

    def cuMemGetInfo(self):
        used_bytes = sum(map(len, list(self.allocations.values())))
        return self.memory_bytes - used_bytes, self.memory_bytes

    def cuMemAllocAsync(self, byte_count, stream):
        if byte_count == 0:
            raise _StatusError(Status.CUDA_ERROR_INVALID_VALUE)
        if byte_count > self.cuMemGetInfo()[0]:
            raise _StatusError(Status.CUDA_ERROR_OUT_OF_MEMORY)
        memory = aligned_full(byte_count, UNINITIALIZED_BYTE, np.uint8)
        self.allocations[memory.ctypes.data] = memory
        return (api.CUdeviceptr(memory.ctypes.data),)

    def cuMemFreeAsync(self, address, stream):
        del self.allocations[int(address)]

    def cuMemcpyHtoDAsync(self, device_address, host_address, byte_count, stream):
        target = self._get_memory(device_address, byte_count)
        # The driver stages pageable host memory before the call returns.
        staged = np.frombuffer(ctypes.string_at(host_address, byte_count), np.uint8)
        self._pending_operations[stream].append(lambda: np.copyto(target, staged))

    def cuMemcpyDtoHAsync(self, host_address, device_address, byte_count, stream):
        source = self._get_memory(device_address, byte_count)
        self._pending_operations[stream].append(
            lambda: ctypes.memmove(host_address, source.ctypes.data, byte_count)
        )

    def cuStreamCreate(self, flags):
        stream = object()
        self._pending_operations[stream] = []
        return (stream,)

    def cuStreamSynchronize(self, stream):
        while self._pending_operations[stream]:
            self._pending_operations[stream].pop(0)()

    def cuEventCreate(self, flags):
        return (object(),)

    def cuEventRecord(self, event, stream):
        self._event_streams[event] = stream

    def cuEventSynchronize(self, event):
        self.cuStreamSynchronize(self._event_streams[event])

    def cuModuleLoadData(self, compiler_arguments):
        self.modules.append(compiler_arguments)
        return (compiler_arguments,)

    def cuModuleGetFunction(self, module, name):
        if name != ENTRY_NAME.encode():
            raise _StatusError(Status.CUDA_ERROR_NOT_FOUND)
        return (module,)

    def cuLaunchKernel(self, function, grid_size, *configuration):
        *other_dimensions, _shared_bytes, stream, parameter_pointers, _extra = configuration
        if grid_size < 1 or other_dimensions != [1, 1, 32, 1, 1]:
            raise _StatusError(Status.CUDA_ERROR_INVALID_VALUE)
        kernel, warp_lanes, argument_types, _capability = function
        parameter_sizes = []

        def read_parameter(dtype):
            address = _read_scalar(parameter_pointers + 8 * len(parameter_sizes), np.uint64)
            parameter_sizes.append(np.dtype(dtype).itemsize)
            return _read_scalar(address, dtype)

        def run_kernel():
            lanes = Lanes(warp_lanes.dtype, warp_lanes.nbytes, checked=True, tile=warp_lanes.tile)
            for worker_index in range(grid_size):
                kernel(lanes, worker_index, grid_size, *arguments)

        arguments = self._decode_argument(argument_types, read_parameter)
        self.launches.append((kernel, grid_size, stream, parameter_sizes))
        self._pending_operations[stream].append(run_kernel)
