"""The cores and memory that this process may use, including cgroup and `ulimit` limits."""

import contextlib
import math
import os
import resource
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path

from strandwise.errors import TooLargeError

# Smaller allocations are not checked, since reading the limits would take longer than the call.
UNCHECKED_BYTES = 1 << 25
PROC_DIRECTORY = Path("/proc")
CGROUP_DIRECTORY = Path("/sys/fs/cgroup")

# For cgroup v2 and v1: the limit files, the usage file and the prefix of memory.stat's keys.
_MEMORY_FILES = [
    (("memory.max", "memory.high"), "memory.current", ""),
    (("memory.limit_in_bytes",), "memory.usage_in_bytes", "total_"),
]

# A limit on resident memory that a supervisor enforces, such as Dask's nanny.
process_memory_limit: ContextVar[int | None] = ContextVar("process_memory_limit", default=None)


def _read_text(path: Path) -> str:
    with contextlib.suppress(OSError):
        return path.read_text()
    return ""


def _read_field(path: Path, key: str) -> int:
    """Return the integer that follows `key` in a file, or 0."""
    tokens = _read_text(path).split()
    return int(tokens[tokens.index(key) + 1]) if key in tokens else 0


def _iter_cgroup_directories(controller: str) -> Iterator[Path]:
    """Yield this process's cgroup and its ancestors, all of whose limits apply."""
    for line in _read_text(PROC_DIRECTORY / "self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        names = controllers.split(",")
        if controllers and controller not in names:
            continue
        # The name of a v1 mount point need not list its controllers in the same order.
        mounts = {controllers, controller, ",".join(sorted(names))} if controllers else {""}
        cgroup = Path(path.lstrip("/"))
        for level in (cgroup, *cgroup.parents):
            yield from (CGROUP_DIRECTORY / mount / level for mount in mounts)


def get_usable_core_count() -> int:
    """Return the number of cores allowed by CPU affinity and cgroup quotas."""
    core_count = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    for directory in _iter_cgroup_directories("cpu"):
        files = "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"  # v2, then the two of v1
        fields = [field for name in files for field in _read_text(directory / name).split()]
        if len(fields) == 2 and fields[0].isdigit():
            core_count = min(core_count, math.ceil(int(fields[0]) / int(fields[1])))
    return core_count


def _iter_cgroup_headroom() -> Iterator[int]:
    """Yield the bytes left under each cgroup limit. The page cache is reclaimable."""
    for directory in _iter_cgroup_directories("memory"):
        for limit_files, usage_file, prefix in _MEMORY_FILES:
            fields = [_read_text(directory / name).strip() for name in limit_files]
            limits = [int(field) for field in fields if field.isdigit()]
            if limits and (usage := _read_text(directory / usage_file)):
                keys = f"{prefix}active_file", f"{prefix}inactive_file"
                page_cache = sum(_read_field(directory / "memory.stat", key) for key in keys)
                yield min(limits) - int(usage) + page_cache


def _iter_process_headroom() -> Iterator[int]:
    """Yield the bytes left under each limit on this process."""
    limits = {
        "VmSize:": resource.getrlimit(resource.RLIMIT_AS)[0],
        "VmData:": resource.getrlimit(resource.RLIMIT_DATA)[0],
        "VmRSS:": process_memory_limit.get() or resource.RLIM_INFINITY,
    }
    for key, limit in limits.items():
        if limit != resource.RLIM_INFINITY:
            yield limit - 1024 * _read_field(PROC_DIRECTORY / "self/status", key)


def get_available_memory() -> int:
    """Return the bytes that this process can still allocate."""
    system_bytes = 1024 * _read_field(PROC_DIRECTORY / "meminfo", "MemAvailable:")
    system_bytes = system_bytes or os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return max(0, min([system_bytes, *_iter_cgroup_headroom(), *_iter_process_headroom()]))


def require_memory(byte_count: float, subject: str = "", hint: str = "") -> None:
    """Raise TooLargeError, as "`subject` needs ...; `hint`", unless `byte_count` is available."""
    if byte_count > UNCHECKED_BYTES and byte_count > (available := get_available_memory()):
        required, free = format_byte_count(byte_count), format_byte_count(available)
        message = f"{subject} needs {required} of memory, and {free} is free; {hint}"
        raise TooLargeError(message.strip("; "))


def format_byte_count(byte_count: float) -> str:
    for unit, unit_bytes in (("TB", 1e12), ("GB", 1e9)):
        if byte_count >= unit_bytes:
            return f"{byte_count / unit_bytes:,.1f} {unit}"
    return f"{byte_count / 1e6:.0f} MB"
