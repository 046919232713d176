"""Distributes tasks between GPUs and CPU threads by their measured throughput."""

import logging
import pickle
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from strandwise.errors import Cancelled, InputError
from strandwise.parallel.gpu_discovery import summarize_error
from strandwise.parallel.ordered_map import BACKLOG_PER_WORKER
from strandwise.parallel.thread_pool import submit_to_thread
from strandwise.simd.device import Device, assigned_device

# The work that a stream is assumed to have left, as a fraction of its finished work. This also
# bounds the time that a wrong assumption can add to a run.
EXPECTED_REMAINING_FRACTION = 1 / 16

_logger = logging.getLogger("strandwise")


def _estimate_cost(task: Any) -> int:
    """Use the pickled size as the cost of a task. Arrays are measured without a copy."""
    buffers: list[pickle.PickleBuffer] = []
    pickled = pickle.dumps(task, 5, buffer_callback=buffers.append)
    return len(pickled) + sum(memoryview(buffer).nbytes for buffer in buffers)


@dataclass(eq=False)
class DeviceWorkers:
    """The host threads of one device, with exponentially decayed totals of their finished work."""

    device: Device
    thread_count: int
    busy_count: int = 0
    finished_cost: float = 0
    elapsed_seconds: float = 0

    @property
    def throughput(self) -> float:
        """The cost that one thread finishes in a second, or 0 if that is not known yet."""
        return self.finished_cost / self.elapsed_seconds if self.elapsed_seconds else 0


@dataclass(eq=False)
class _QueueEntry:
    task: Any
    cost: int
    future: Future = field(default_factory=Future)
    failed_on_gpu: bool = False


class DeviceScheduler:
    """One task queue for all devices.

    An idle GPU takes the most costly task. An idle CPU thread takes any task that failed on a GPU.
    With `use_cpu`, it also takes the least costly task if it can finish that before the GPUs finish
    the others.
    """

    def __init__(
        self,
        run_task: Callable[[Any], Any],
        cancel_flag: np.ndarray,
        gpus: list[DeviceWorkers],
        cpu: DeviceWorkers,
        use_cpu: bool,
    ) -> None:
        self._run_task, self._cancel_flag = run_task, cancel_flag
        self._gpus, self._cpu, self._use_cpu = gpus, cpu, use_cpu
        self._queue: list[_QueueEntry] = []
        self._submitted_cost = self._finished_cost = 0.0
        self._lock = threading.Lock()

    def submit(self, task: Any) -> Future:
        entry = _QueueEntry(task, _estimate_cost(task))
        with self._lock:
            self._submitted_cost += entry.cost
            self._queue.append(entry)
            self._dispatch_tasks()
        return entry.future

    def _select_cpu_task(self) -> _QueueEntry | None:
        working_gpus = [gpu for gpu in self._gpus if gpu.thread_count]
        cpu_only = [entry for entry in self._queue if entry.failed_on_gpu or not working_gpus]
        if cpu_only or not (self._use_cpu and self._queue):
            return cpu_only[0] if cpu_only else None
        cheapest = min(self._queue, key=lambda entry: entry.cost)
        gpu_throughput = sum(gpu.throughput * gpu.thread_count for gpu in working_gpus)
        if not (self._cpu.throughput and gpu_throughput):  # one thread runs until both are known
            return None if self._cpu.busy_count else cheapest
        backlog = self._submitted_cost - self._finished_cost
        # More tasks are likely to arrive, but only a bounded number of results can wait in order.
        expected_cost = self._finished_cost * EXPECTED_REMAINING_FRACTION
        backlog += min(expected_cost, (BACKLOG_PER_WORKER - 2) * backlog)
        finishes_first = cheapest.cost / self._cpu.throughput <= backlog / gpu_throughput
        return cheapest if finishes_first else None

    def _select_gpu_task(self) -> _QueueEntry | None:
        candidates = (entry for entry in self._queue if not entry.failed_on_gpu)
        return max(candidates, key=lambda entry: entry.cost, default=None)

    def _dispatch_tasks(self) -> None:
        for workers in () if self._cancel_flag[0] else (*self._gpus, self._cpu):
            select_task = self._select_cpu_task if workers is self._cpu else self._select_gpu_task
            while workers.busy_count < workers.thread_count and (entry := select_task()):
                self._queue.remove(entry)
                workers.busy_count += 1
                submit_to_thread(self._cancel_flag, self._run_entry, workers, entry)

    def _run_entry(self, workers: DeviceWorkers, entry: _QueueEntry) -> None:
        assigned_device.set(workers.device)
        start_time, should_retry = time.perf_counter(), False
        try:
            entry.future.set_result(self._run_task(entry.task))
        except Exception as error:
            on_gpu = workers is not self._cpu
            if should_retry := on_gpu and not isinstance(error, InputError | Cancelled):
                _handle_gpu_failure(workers, error)
            else:
                entry.future.set_exception(error)
        with self._lock:
            workers.busy_count -= 1
            if should_retry:
                entry.failed_on_gpu = True
                self._queue.append(entry)
            else:  # the totals decay, because the first task's time includes compilation
                task_seconds = time.perf_counter() - start_time
                self._finished_cost += entry.cost
                workers.finished_cost = workers.finished_cost / 2 + entry.cost
                workers.elapsed_seconds = workers.elapsed_seconds / 2 + task_seconds
            self._dispatch_tasks()


def _handle_gpu_failure(workers: DeviceWorkers, error: Exception) -> None:
    """Log the failure, and disable the GPU unless it only ran out of memory."""
    name, cause = workers.device.name, summarize_error(error)
    if isinstance(error, MemoryError) or "OUT_OF_MEMORY" in cause:
        _logger.warning("%s has no memory for a task, which is retried on the CPU", name)
    elif workers.thread_count:
        workers.thread_count = 0
        _logger.warning("%s failed (%s); its tasks continue on the CPU", name, cause)
