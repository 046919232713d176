"""Scheduling on threads, GPUs and Dask. Engines start no thread themselves, but use a `Runner`."""

from strandwise.parallel.batching import group_by_cost, split_by_cost
from strandwise.parallel.cancellation import check_cancelled, get_cancel_flag
from strandwise.parallel.progress import Progress
from strandwise.parallel.runner import Runner
from strandwise.parallel.system_limits import (
    get_available_memory,
    get_usable_core_count,
    require_memory,
)

__all__ = [
    "Progress",
    "Runner",
    "check_cancelled",
    "get_available_memory",
    "get_cancel_flag",
    "get_usable_core_count",
    "group_by_cost",
    "require_memory",
    "split_by_cost",
]
