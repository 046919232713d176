"""Cooperative cancellation. Each `Runner.map` has one flag, which all of its tasks can read."""

from contextvars import ContextVar

import numpy as np

from strandwise.errors import Cancelled

current_cancel_flag: ContextVar[np.ndarray | None] = ContextVar("cancel_flag", default=None)


def create_cancel_flag() -> np.ndarray:
    return np.zeros(1, np.int64)


def get_cancel_flag() -> np.ndarray:
    """Return the running task's flag. A long kernel polls it with `lanes.atomic_load(flag, 0)`."""
    flag = current_cancel_flag.get()
    return create_cancel_flag() if flag is None else flag


def check_cancelled() -> None:
    """Raise Cancelled if the flag is set. Call it in long loops, and after a kernel that polls."""
    if get_cancel_flag()[0]:
        raise Cancelled
