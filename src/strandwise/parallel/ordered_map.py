"""An order-preserving parallel map over a stream, bounded in threads, memory and backlog."""

import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import Generic, TypeVar

from strandwise.parallel.cancellation import check_cancelled
from strandwise.parallel.system_limits import UNCHECKED_BYTES

Task = TypeVar("Task")
Result = TypeVar("Result")

# Finished results wait for slower, earlier ones. This many for each worker keeps all workers busy.
BACKLOG_PER_WORKER = 4


class OrderedMap(Generic[Task, Result]):
    """Reads and submits tasks on its own thread, so a stalled input never delays a result.

    Args:
        submit: Starts a task.
        worker_count: The number of threads that running tasks may occupy.
        get_requirements: Returns a task's thread count and its memory in bytes.
        get_memory_budget: Returns the bytes that running tasks may occupy. A task that exceeds
            either limit runs alone.
    """

    def __init__(
        self,
        submit: Callable[[Task], Future[Result]],
        worker_count: int,
        get_requirements: Callable[[Task], tuple[int, int]],
        get_memory_budget: Callable[[], int],
    ) -> None:
        self._submit, self._worker_count = submit, worker_count
        self._get_requirements, self._get_memory_budget = get_requirements, get_memory_budget
        self._busy_threads = self._reserved_bytes = self._unread_results = 0
        self._is_stopped = False
        self._changed = threading.Condition()
        self._futures: queue.SimpleQueue[Future[Result] | BaseException | None]
        self._futures = queue.SimpleQueue()

    def _can_admit(self, thread_count: int, byte_count: int) -> bool:
        total_bytes = self._reserved_bytes + byte_count
        fits = self._busy_threads + thread_count <= self._worker_count and (
            total_bytes <= UNCHECKED_BYTES or total_bytes <= self._get_memory_budget()
        )
        max_backlog = BACKLOG_PER_WORKER * self._worker_count
        return (fits or not self._busy_threads) and self._unread_results < max_backlog

    def _update_counts(self, threads: int = 0, byte_count: int = 0, results: int = 0) -> None:
        with self._changed:
            self._busy_threads += threads
            self._reserved_bytes += byte_count
            self._unread_results += results
            self._changed.notify_all()

    def _submit_when_admitted(self, task: Task) -> bool:
        """Block until the task can start, and start it. Return False if the map was closed."""
        threads, byte_count = self._get_requirements(task)
        with self._changed:
            self._changed.wait_for(lambda: self._is_stopped or self._can_admit(threads, byte_count))
            if self._is_stopped:
                return False
            self._update_counts(threads, byte_count, 1)
        future = self._submit(task)
        future.add_done_callback(lambda _: self._update_counts(-threads, -byte_count))
        self._futures.put(future)
        return True

    def _submit_all(self, tasks: Iterable[Task]) -> None:
        try:
            all(map(self._submit_when_admitted, tasks))
            self._futures.put(None)
        except BaseException as error:  # re-raised by the consumer, after the earlier results
            self._futures.put(error)

    def iter_results(self, tasks: Iterable[Task]) -> Iterator[Result]:
        threading.Thread(target=self._submit_all, args=(tasks,), daemon=True).start()
        try:
            while (future := self._futures.get()) is not None:
                if isinstance(future, BaseException):
                    raise future
                yield future.result()
                self._update_counts(results=-1)
                check_cancelled()
        finally:
            self._is_stopped = True
            self._update_counts()
