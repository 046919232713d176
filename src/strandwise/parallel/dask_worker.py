"""The code that runs one task on a Dask worker."""

import contextlib
import functools
import logging
import pickle
import threading
from collections.abc import Callable, Iterator
from typing import Any

import strandwise
from strandwise.errors import InputError
from strandwise.parallel.gpu_discovery import get_tested_gpus
from strandwise.parallel.system_limits import (
    UNCHECKED_BYTES,
    get_available_memory,
    process_memory_limit,
)
from strandwise.simd.device import Device, assigned_device

# Dask terminates a worker at 95% of its memory limit.
USABLE_MEMORY_FRACTION = 0.9

_logger = logging.getLogger("strandwise")


def check_version(worker_name: str, worker_version: str | None, client_version: str) -> None:
    if worker_version != client_version:
        installed = f"Strandwise {worker_version}" if worker_version else "no Strandwise"
        raise InputError(
            f"{worker_name} has {installed} but this is {client_version}; "
            "install the same version there"
        )


class _ThreadLogRecorder(logging.Handler):
    """Records this thread's warnings and errors, which the client then logs."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[tuple[int, str]] = []
        self._thread_id = threading.get_ident()

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self._thread_id:
            self.messages.append((record.levelno, record.getMessage()))


class _WorkerMemory:
    """Admits the tasks of one worker process against its memory limit."""

    def __init__(self) -> None:
        self._reserved_bytes = self._budget_bytes = 0
        self._changed = threading.Condition()

    def _can_admit(self, byte_count: int) -> bool:
        return not self._reserved_bytes or self._reserved_bytes + byte_count <= self._budget_bytes

    @contextlib.contextmanager
    def reserve(self, byte_count: int) -> Iterator[None]:
        """Wait until `byte_count` fits beside the running tasks, or until none is running."""
        import distributed

        limit = distributed.get_worker().memory_manager.memory_limit or 0
        token = process_memory_limit.set(int(limit * USABLE_MEMORY_FRACTION))
        with self._changed:
            self._changed.wait_for(lambda: self._can_admit(byte_count))
            if byte_count and not self._reserved_bytes:
                self._budget_bytes = max(get_available_memory(), UNCHECKED_BYTES)
            self._reserved_bytes += byte_count
        try:
            yield
        finally:
            process_memory_limit.reset(token)
            with self._changed:
                self._reserved_bytes -= byte_count
                self._changed.notify_all()


_worker_memory = _WorkerMemory()


@functools.cache
def _get_first_gpu() -> Device | None:
    with contextlib.suppress(InputError):
        return next(iter(get_tested_gpus()), None)
    return None


def _run_with_cpu_fallback(run: Callable[[], Any], gpu: Device | None) -> Any:
    if gpu:
        token = assigned_device.set(gpu)
        try:
            return run()
        except Exception as error:
            _logger.warning("%s failed on a worker (%r); retrying on its CPU", gpu.name, error)
        finally:
            assigned_device.reset(token)
    return run()


def run_task(
    client_version: str,
    use_gpu: bool,
    function_and_shared: list,
    pickled_task: bytes,
    memory_bytes: int,
) -> tuple[Any, list[tuple[int, str]]]:
    """Return `function(shared, task)`, and the levels and texts of the messages that it logged."""
    # A worker may have joined after the client's check.
    check_version("a worker", strandwise.__version__, client_version)
    function, shared = function_and_shared
    _logger.addHandler(recorder := _ThreadLogRecorder())
    try:
        with _worker_memory.reserve(memory_bytes):
            gpu = _get_first_gpu() if use_gpu else None
            value = _run_with_cpu_fallback(
                lambda: function(shared, pickle.loads(pickled_task)), gpu
            )
        return value, recorder.messages
    finally:
        _logger.removeHandler(recorder)
