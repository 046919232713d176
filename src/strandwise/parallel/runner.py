"""`Runner`, through which engines run independent tasks or a team of cooperating threads."""

import collections
import contextlib
import functools
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent import futures
from typing import Any, TypeVar

from strandwise.errors import Cancelled, InputError
from strandwise.parallel import gpu_discovery
from strandwise.parallel.cancellation import create_cancel_flag, get_cancel_flag
from strandwise.parallel.dask_backend import DaskCluster
from strandwise.parallel.gpu_scheduler import DeviceScheduler, DeviceWorkers
from strandwise.parallel.ordered_map import OrderedMap
from strandwise.parallel.system_limits import get_available_memory, get_usable_core_count
from strandwise.parallel.thread_pool import submit_to_thread
from strandwise.simd.device import HOST_THREADS_PER_GPU, Device

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Result = TypeVar("Result")

POLL_INTERVAL_SECONDS = 0.1
# A GPU needs thousands of jobs in a task. With "all", a core must also finish a task in good time.
BATCH_SCALES = {"cpu": 1, "all": 16, "cuda": 64}
QUEUED_TASKS_PER_GPU = 16

_get_default_thread_count = functools.cache(get_usable_core_count)


def _select_gpus(device: str) -> Sequence[Device]:
    """Without a working GPU, raise InputError for "cuda", and return no GPUs for "all"."""
    try:
        if gpus := gpu_discovery.get_tested_gpus():
            return gpus
        raise InputError(
            "no NVIDIA GPU is visible; check `nvidia-smi` and the driver, or use --device cpu"
        )
    except InputError as error:
        if device == "cuda":
            raise
        logging.getLogger("strandwise").warning("running on the CPU alone: %s", error)
        return []


class Runner:
    """Runs work on local threads, GPUs or a Dask cluster.

    Args:
        threads: The number of local threads. The default is all usable cores.
        device: "cpu", "cuda" or "all".
        cluster: The address of a Dask scheduler, or a Dask client.

    Attributes:
        threads: The number of threads that run tasks; on a cluster, the total of its workers.
        local_threads: The number of threads in this process.
        max_team_size: The most threads that one task should start.
        batch_scale: The factor by which a task should be larger than a task for one core.
    """

    def __init__(
        self, threads: int | None = None, device: str = "cpu", cluster: Any = None
    ) -> None:
        if threads is not None and threads < 1:
            raise InputError(f"threads must be at least 1, not {threads}")
        if device not in BATCH_SCALES:
            raise InputError(f"device must be cpu, cuda or all, not {device!r}")
        self.local_threads = threads or _get_default_thread_count()
        self.threads = self.max_team_size = self.local_threads
        self._device, self._cluster = device, None
        self._gpus: list[DeviceWorkers] = []
        if cluster is not None:
            self._cluster = DaskCluster(cluster, use_gpus=device != "cpu")
            self.threads, self.max_team_size = self._cluster.thread_count, 1
        elif device != "cpu":
            self._gpus = [DeviceWorkers(gpu, HOST_THREADS_PER_GPU) for gpu in _select_gpus(device)]
        self.batch_scale = 1 if self.is_local else BATCH_SCALES[device]

    @property
    def is_local(self) -> bool:
        """Whether all tasks run on the CPU threads of this process."""
        return not (self._gpus or self._cluster)

    def map(
        self,
        function: Callable[[Shared, Task], Result],
        shared: Shared,
        tasks: Iterable[Task],
        get_memory_bytes: Callable[[Task], int] | None = None,
        get_thread_count: Callable[[Task], int] | None = None,
    ) -> Iterator[Result]:
        """Yield `function(shared, task)` for each task, in order. Closing cancels running tasks.

        Args:
            function: Must be picklable, like `shared` and the tasks.
            shared: Large read-only data, which is sent to each cluster worker once.
            tasks: Consumed lazily, on another thread.
            get_memory_bytes: A task's peak memory. Tasks run together only if they fit together.
            get_thread_count: The size of the thread team that a task starts.
        """
        cancel_flag, stack = create_cancel_flag(), contextlib.ExitStack()
        submit: Callable[[Task], futures.Future[Result]]
        submit = functools.partial(submit_to_thread, cancel_flag, function, shared)
        worker_count = self.threads
        if self._cluster:
            submitter = self._cluster.open_submitter(function, shared, get_memory_bytes)
            submit, worker_count = stack.enter_context(submitter), 2 * self.threads + 1
            get_memory_bytes = get_thread_count = None  # each worker admits its own tasks
        elif self._gpus:
            cpu, use_cpu = DeviceWorkers(Device(), self.threads), self._device == "all"
            run_task = functools.partial(function, shared)
            submit = DeviceScheduler(run_task, cancel_flag, self._gpus, cpu, use_cpu).submit
            tasks_per_gpu = QUEUED_TASKS_PER_GPU if use_cpu else HOST_THREADS_PER_GPU + 1
            worker_count = len(self._gpus) * tasks_per_gpu + use_cpu * self.threads

        def get_requirements(task: Task) -> tuple[int, int]:
            thread_count = get_thread_count(task) if get_thread_count else 1
            return thread_count, get_memory_bytes(task) if get_memory_bytes else 0

        get_budget = functools.cache(get_available_memory)
        ordered_map = OrderedMap(submit, worker_count, get_requirements, get_budget)
        try:
            with stack:
                yield from ordered_map.iter_results(tasks)
        finally:
            cancel_flag[0] = 1

    def map_with_tasks(
        self,
        function: Callable[[Shared, Task], Result],
        shared: Shared,
        tasks: Iterable[Task],
        get_memory_bytes: Callable[[Task], int] | None = None,
        get_thread_count: Callable[[Task], int] | None = None,
    ) -> Iterator[tuple[Task, Result]]:
        """Like `map`, but yield each task together with its result."""
        pending: collections.deque[Task] = collections.deque()

        def record_tasks() -> Iterator[Task]:
            for task in tasks:
                pending.append(task)
                yield task

        results = self.map(function, shared, record_tasks(), get_memory_bytes, get_thread_count)
        return ((pending.popleft(), result) for result in results)

    def run_thread_team(
        self,
        function: Callable[[int], Result],
        thread_count: int | None = None,
        on_poll: Callable[[], Any] | None = None,
    ) -> list[Result]:
        """Run `function(thread_index)` concurrently on local threads, and return the results.

        The threads may wait for each other if they poll `get_cancel_flag()`, which is set when one
        of them fails. `on_poll` is called every POLL_INTERVAL_SECONDS, to report progress.
        """
        outer_flag, team_flag = get_cancel_flag(), create_cancel_flag()
        thread_indices = range(thread_count or self.local_threads)
        team = [submit_to_thread(team_flag, function, index) for index in thread_indices]
        try:
            while True:
                done, running = futures.wait(team, POLL_INTERVAL_SECONDS, futures.FIRST_EXCEPTION)
                for future in done:
                    future.result()
                if outer_flag[0]:
                    raise Cancelled
                if not running:
                    return [future.result() for future in team]
                if on_poll:
                    on_poll()
        finally:
            team_flag[0] = 1
