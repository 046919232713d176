"""The device on which a task launches its kernels: the thread's own core, or a GPU.

A launchable kernel has the signature `kernel(lanes, worker_index, worker_count, ...)` and returns
nothing. It processes jobs `worker_index`, `worker_index + worker_count` and so on, using its own
slice of any scratch array. On a GPU, each worker is one warp.
"""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from strandwise.simd.aligned_arrays import aligned_empty
from strandwise.simd.lanes import Lanes

# Some host threads pack, copy or trace back while the kernels of the others run.
HOST_THREADS_PER_GPU = 8


class Device:
    """One CPU core. Subclasses for other devices override every method."""

    name = "CPU"
    integer_types: tuple[type[np.signedinteger], ...] = (np.int8, np.int16, np.int32)

    def get_lanes(self, dtype: DTypeLike) -> Lanes:
        return Lanes(dtype)

    def choose_worker_count(self, job_count: int, scratch_bytes: int) -> int:
        """Return how many workers to launch, if each needs `scratch_bytes` of memory."""
        return 1

    def allocate_scratch(self, count: int, dtype: DTypeLike) -> Any:
        """Return a flat, aligned, uninitialised array that only this device's kernels may use."""
        return aligned_empty(count, dtype)

    def copy_to_host(self, scratch: Any) -> np.ndarray:
        """Return the contents of a scratch array."""
        return scratch

    def launch(
        self,
        kernel: Callable[..., None],
        lanes: Lanes,
        worker_count: int,
        *arguments: Any,
        outputs: Sequence[np.ndarray] = (),
    ) -> None:
        """Run all workers to completion. Only the arrays in `outputs` are copied back."""
        for worker_index in range(worker_count):
            kernel(lanes, worker_index, worker_count, *arguments)


assigned_device: ContextVar[Device] = ContextVar("device", default=Device())  # noqa: B039


def get_current_device() -> Device:
    return assigned_device.get()
