"""An NVIDIA GPU as a device. Each host thread that uses it has a stream of its own."""

import functools
import importlib.metadata
import os
import re
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numpy.typing import DTypeLike

from strandwise.errors import InputError
from strandwise.simd.compiler.decorators import get_cache_entry, log_compilation_notice
from strandwise.simd.compiler.kernel_cache import compute_fingerprint
from strandwise.simd.compiler.numba_types import WARP_THREADS
from strandwise.simd.cuda.driver import (
    DeviceArray,
    DriverError,
    api,
    call_driver,
    flatten_parameters,
)
from strandwise.simd.cuda.warp_intrinsics import ENTRY_NAME, get_warp_lanes
from strandwise.simd.device import HOST_THREADS_PER_GPU, Device
from strandwise.simd.lanes import Lanes

# More than fit at once, so that the hardware scheduler balances jobs of unequal length.
WARPS_PER_MULTIPROCESSOR = 64

_compile_lock = threading.Lock()


@functools.cache
def get_toolchain_versions() -> list[str]:
    """Return the versions of the CUDA packages, and the path of any system toolkit."""
    packages = (f"{x.name} {x.version}" for x in importlib.metadata.distributions())
    pattern = re.compile(r"numba.cuda|cuda.(core|bindings)|nvidia.(cuda|nvvm|nvjitlink)", re.I)
    system_toolkit = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH") or "/usr/local/cuda"
    return [*sorted(set(filter(pattern.match, packages))), str(Path(system_toolkit).resolve())]


def get_cubin(kernel: Any, lanes: Lanes, arguments: Any, capability: tuple[int, int]) -> bytes:
    """Return a kernel's machine code. A cache hit also avoids importing the compiler."""
    compiler_sources = compute_fingerprint(Path(__file__).with_name("compiler.py")).hex()
    compiler_version = compiler_sources, get_toolchain_versions()
    entry = get_cache_entry(kernel, f"{lanes}{arguments}{capability}{compiler_version}")
    with _compile_lock:
        if (code := entry.load()) is None:
            from strandwise.simd.cuda import compiler

            log_compilation_notice()
            ptx = compiler.compile_to_ptx(kernel, lanes, arguments, capability)
            entry.save(code := compiler.assemble_cubin(ptx, capability))
    return code


class CudaDevice(Device):
    integer_types = (np.int16, np.int32)

    def __init__(self, ordinal: int) -> None:
        self._handle = call_driver(api.cuDeviceGet, ordinal)
        model = call_driver(api.cuDeviceGetName, 128, self._handle).split(b"\0")[0].decode()
        self.name = f"GPU {ordinal} ({model})"
        self._capability = (
            self._get_attribute("COMPUTE_CAPABILITY_MAJOR"),
            self._get_attribute("COMPUTE_CAPABILITY_MINOR"),
        )
        self._max_warps = self._get_attribute("MULTIPROCESSOR_COUNT") * WARPS_PER_MULTIPROCESSOR
        self._thread_state = threading.local()
        self._get_function = functools.cache(self._load_function)

    def _get_attribute(self, name: str) -> int:
        attribute = getattr(api.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return call_driver(api.cuDeviceGetAttribute, attribute, self._handle)

    @functools.cached_property
    def _context(self) -> Any:
        context = call_driver(api.cuDevicePrimaryCtxRetain, self._handle)
        call_driver(api.cuCtxSetCurrent, context)
        free_bytes, _ = call_driver(api.cuMemGetInfo)
        self._bytes_per_host_thread = free_bytes // (HOST_THREADS_PER_GPU + 1)
        # Mapping memory is slow, so some of what a launch frees is kept for the next.
        call_driver(
            api.cuMemPoolSetAttribute,
            call_driver(api.cuDeviceGetDefaultMemPool, self._handle),
            api.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD,
            api.cuuint64_t(free_bytes // 4),
        )
        return context

    def _get_stream(self) -> Any:
        call_driver(api.cuCtxSetCurrent, self._context)
        if not hasattr(self._thread_state, "stream"):
            non_blocking = api.CUstream_flags.CU_STREAM_NON_BLOCKING
            self._thread_state.stream = call_driver(api.cuStreamCreate, non_blocking)
            self._thread_state.finished_event = call_driver(
                api.cuEventCreate, api.CUevent_flags.CU_EVENT_BLOCKING_SYNC
            )
        return self._thread_state.stream

    def _load_function(self, kernel: Any, lanes: Lanes, arguments: Any) -> Any:
        cubin = get_cubin(kernel, lanes, arguments, self._capability)
        module = call_driver(api.cuModuleLoadData, cubin)
        return call_driver(api.cuModuleGetFunction, module, ENTRY_NAME.encode())

    def get_lanes(self, dtype: DTypeLike) -> Lanes:
        return get_warp_lanes(dtype, self._capability)

    def choose_worker_count(self, job_count: int, scratch_bytes: int) -> int:
        self._get_stream()
        max_workers_in_memory = self._bytes_per_host_thread // max(scratch_bytes, 1)
        return max(1, min(job_count, self._max_warps, max_workers_in_memory))

    def allocate_scratch(self, count: int, dtype: DTypeLike) -> DeviceArray:
        return DeviceArray((count,), dtype, self._get_stream())

    def copy_to_host(self, scratch: DeviceArray) -> np.ndarray:
        return self._copy_into(scratch, np.empty(scratch.template.shape, scratch.template.dtype))

    def _copy_into(self, source: DeviceArray, target: np.ndarray) -> np.ndarray:
        stream = self._get_stream()
        call_driver(
            api.cuMemcpyDtoHAsync, target.ctypes.data, source.address, target.nbytes, stream
        )
        call_driver(api.cuStreamSynchronize, stream)
        return target

    def _copy_to_device(self, value: Any, copies: dict[int, DeviceArray]) -> Any:
        if isinstance(value, tuple):
            return getattr(type(value), "_make", tuple)(
                self._copy_to_device(x, copies) for x in value
            )
        if isinstance(value, np.ndarray) and id(value) not in copies:
            stream, source = self._thread_state.stream, np.ascontiguousarray(value)
            copy = copies[id(value)] = DeviceArray(value.shape, value.dtype, stream)
            call_driver(
                api.cuMemcpyHtoDAsync, copy.address, source.ctypes.data, source.nbytes, stream
            )
        return copies.get(id(value), value)

    def _launch_and_wait(self, function: Any, worker_count: int, arguments: tuple) -> None:
        """Launch a kernel, and block on an event without busy-waiting."""
        stream, values = self._thread_state.stream, list(flatten_parameters(arguments))
        value_pointers = np.array([value.ctypes.data for value in values], np.uint64)
        shape = worker_count, 1, 1, WARP_THREADS, 1, 1
        call_driver(api.cuLaunchKernel, function, *shape, 0, stream, value_pointers.ctypes.data, 0)
        call_driver(api.cuEventRecord, self._thread_state.finished_event, stream)
        call_driver(api.cuEventSynchronize, self._thread_state.finished_event)

    def launch(
        self,
        kernel: Callable[..., None],
        lanes: Lanes,
        worker_count: int,
        *arguments: Any,
        outputs: Sequence[np.ndarray] = (),
    ) -> None:
        self._get_stream()
        copies: dict[int, DeviceArray] = {}
        device_arguments = self._copy_to_device(arguments, copies)
        function = self._get_function(kernel, lanes, numba.typeof(device_arguments))
        self._launch_and_wait(function, worker_count, device_arguments)
        for output in outputs:
            self._copy_into(copies[id(output)], output)


def find_gpus() -> list[CudaDevice]:
    try:
        call_driver(api.cuInit, 0)
    except DriverError as error:
        if error.status == api.CUresult.CUDA_ERROR_NO_DEVICE:
            return []
        raise InputError(
            f"the NVIDIA driver is installed but cannot start ({error}); see `nvidia-smi`, "
            "or use --device cpu"
        ) from None
    except RuntimeError:  # the driver's library is not installed
        return []
    return [CudaDevice(ordinal) for ordinal in range(call_driver(api.cuDeviceGetCount))]
