"""A CPU device with a GPU's vector width, tile size and memory semantics."""

import numba
import numpy as np

from strandwise.simd import Device, Lanes, aligned_empty
from strandwise.simd.compiler.numba_types import WARP_BYTES
from strandwise.simd.cuda.warp_intrinsics import GPU_TILE

MAX_WORKER_COUNT = 3


class ScratchArray(np.ndarray):
    """Marks device-resident memory, which a launch does not copy."""


def _copy_to_device(value, copies):
    """Copy each host array in `value` once, recording the copy in `copies` under its id."""
    if isinstance(value, tuple):
        make_tuple = getattr(type(value), "_make", tuple)
        return make_tuple(_copy_to_device(item, copies) for item in value)
    if isinstance(value, ScratchArray):
        return np.asarray(value)
    if isinstance(value, np.ndarray) and id(value) not in copies:
        copies[id(value)] = aligned_empty(value.shape, value.dtype)
        copies[id(value)][...] = value
    return copies.get(id(value), value)


class FakeGpu(Device):
    """Runs kernels on bounds-checked 128-byte CPU vectors.

    As on a GPU, kernels get copies of the host arrays, and only `outputs` are copied back.

    Attributes:
        argument_types: The Numba type of the arguments, for each launched (kernel, lane dtype).
    """

    name = "fake GPU"
    integer_types = (np.int16, np.int32)

    def __init__(self):
        self.argument_types = {}

    def get_lanes(self, dtype):
        return Lanes(dtype, WARP_BYTES, checked=True, tile=GPU_TILE)

    def choose_worker_count(self, job_count, scratch_bytes):
        return max(1, min(job_count, MAX_WORKER_COUNT))

    def allocate_scratch(self, count, dtype):
        return super().allocate_scratch(count, dtype).view(ScratchArray)

    def copy_to_host(self, scratch):
        return np.array(scratch)

    def launch(self, kernel, lanes, worker_count, *arguments, outputs=()):
        copies = {}
        device_arguments = _copy_to_device(arguments, copies)
        self.argument_types[kernel, lanes.dtype] = numba.typeof(device_arguments)
        # The reverse order exposes kernels that depend on the order of workers.
        for worker_index in reversed(range(worker_count)):
            kernel(lanes, worker_index, worker_count, *device_arguments)
        for output in outputs:
            output[...] = copies[id(output)]
