"""The process's persistent worker threads."""

import contextvars
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

from strandwise.parallel.cancellation import current_cancel_flag

Result = TypeVar("Result")

# The threads of a team wait for each other, so a call must never queue. Threads start on demand.
_MAX_THREADS = 4096
_pools_by_process: dict[int, ThreadPoolExecutor] = {}


def submit_to_thread(
    cancel_flag: np.ndarray, function: Callable[..., Result], *arguments: Any
) -> Future[Result]:
    """Call `function` on an idle or new thread, in which `get_cancel_flag()` is `cancel_flag`."""
    process_id = os.getpid()  # a forked child has none of its parent's threads
    if process_id not in _pools_by_process:
        _pools_by_process[process_id] = ThreadPoolExecutor(_MAX_THREADS, "strandwise")
    context = contextvars.copy_context()
    context.run(current_cancel_flag.set, cancel_flag)
    return _pools_by_process[process_id].submit(context.run, function, *arguments)
