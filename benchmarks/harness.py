"""Timing, subprocess and table utilities shared by all benchmarks.

A benchmark module defines `run_benchmarks()`, which yields one `BenchmarkResult` per workload.
"""

import contextlib
import os
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

REPOSITORY_ROOT = Path(__file__).parents[1]
DATA_DIRECTORY = Path(os.environ.get("STRANDWISE_DATA", REPOSITORY_ROOT.parent / "shared" / "data"))
RESULTS_DIRECTORY = REPOSITORY_ROOT / "benchmarks" / "results"

TABLE_HEADER = (
    "| Workload | Time | Peer | Peer's time | Speed-up | Peak memory | Notes |\n"
    "|---|--:|---|--:|--:|--:|---|"
)

# On Linux a child inherits its parent's peak resident set size. This small intermediate process
# starts the command, so that the reported peak does not include the benchmark's own memory.
_PEAK_MEMORY_LAUNCHER = (
    "import os, subprocess, sys; child = subprocess.Popen(sys.argv[1:]);"
    "_, status, usage = os.wait4(child.pid, 0); print('\\n', usage.ru_maxrss, file=sys.stderr);"
    "sys.exit(os.waitstatus_to_exitcode(status))"
)


@dataclass(frozen=True)
class BenchmarkResult:
    """One row of a table in docs/performance.md.

    Attributes:
        workload: The operation and its input.
        seconds: Strandwise's time, or None if the row is not a timing.
        peer: The program or configuration that it is compared with.
        peer_seconds: The peer's time on the same input.
        peak_mb: Strandwise's peak resident set size, in megabytes.
        note: Throughput, accuracy, and whether both sides' results are equal.
    """

    workload: str
    seconds: float | None
    peer: str = ""
    peer_seconds: float | None = None
    peak_mb: float | None = None
    note: str = ""


@dataclass(frozen=True)
class Timing:
    """A function's median run time, and the return value of its last call."""

    seconds: float
    result: Any


@dataclass(frozen=True)
class CompletedRun:
    """A command's standard output, peak resident set size in megabytes, and standard error."""

    output: str
    peak_mb: float
    stderr: str


def get_cpu_seconds() -> float:
    """Return the user plus system time of this process and its terminated children."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def time_alternately(
    *functions: Callable[[], Any], repeat_count: int = 3, wall_time: bool = False
) -> list[Timing]:
    """Time the functions in round-robin order, so that changes in load affect all equally.

    Call each Strandwise function once beforehand, to exclude compiling and loading its kernels.

    Args:
        functions: The functions to time.
        repeat_count: The number of calls of each function.
        wall_time: Measure elapsed time, for multithreaded runs. The default is CPU time.
    """
    clock = time.perf_counter if wall_time else get_cpu_seconds
    durations: list[list[float]] = [[] for _ in functions]
    results = [None] * len(functions)
    for _ in range(repeat_count):
        for index, function in enumerate(functions):
            start_time = clock()
            results[index] = function()
            durations[index].append(clock() - start_time)
    return list(map(Timing, map(statistics.median, durations), results))


def measure_two_thread_speedup(workload: str, run: Callable[[int], Any]) -> BenchmarkResult:
    """Compare `run(2)` with `run(1)` in wall time, where the argument is the thread count.

    The note gives the speed-up of two concurrent single-threaded runs, which is the upper bound
    that the machine allows.
    """

    def run_two_concurrently() -> None:
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(run, (1, 1)))

    run(2)
    parallel, serial, concurrent = time_alternately(
        lambda: run(2), lambda: run(1), run_two_concurrently, wall_time=True
    )
    note = f"two independent runs: {format_speedup(2 * serial.seconds / concurrent.seconds)}"
    if serial.result != parallel.result:
        note += "; RESULTS DIFFER"
    return BenchmarkResult(
        f"{workload}, two threads", parallel.seconds, "one thread", serial.seconds, note=note
    )


def run_program(*arguments: object) -> CompletedRun:
    """Run a command to completion, with about 10 ms of overhead. Raise RuntimeError on failure."""
    environment = os.environ.copy()
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    command = [sys.executable, "-S", "-c", _PEAK_MEMORY_LAUNCHER, *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True, env=environment)
    if process.returncode:
        raise RuntimeError(f"{arguments} exited with status {process.returncode}: {process.stderr}")
    stderr, _, peak_kibibytes = process.stderr.rstrip().rpartition("\n")
    return CompletedRun(process.stdout, int(peak_kibibytes) * 1024 / 1e6, stderr)


def run_module(module_name: str, *arguments: object) -> CompletedRun:
    """Run `python -m module_name` in a subprocess."""
    return run_program(sys.executable, "-m", module_name, *arguments)


def run_strandwise(*arguments: object) -> CompletedRun:
    """Run the `strandwise` command in a subprocess."""
    return run_module("strandwise", *arguments)


def run_strandwise_in_process(*arguments: object) -> None:
    """Run the `strandwise` command in this process, and discard its standard output."""
    from strandwise.cli import app

    with Path(os.devnull).open("w") as null_file, contextlib.redirect_stdout(null_file):
        status = app.run([*map(str, arguments), "--quiet"])
    if status:
        raise RuntimeError(f"{arguments} exited with status {status}")


def _format_significant(value: float, digit_count: int) -> str:
    """Format `value` with at least `digit_count` significant digits and no exponent."""
    exponent = int(f"{value:.{digit_count - 1}e}".partition("e")[2])
    return f"{value:,.{max(0, digit_count - 1 - exponent)}f}"


def format_duration(seconds: float) -> str:
    """Format a duration with two significant digits: 0.01234 -> "12 ms"."""
    unit, scale = ("s", 1) if seconds >= 0.1 else ("ms", 1e3) if seconds >= 1e-4 else ("µs", 1e6)
    return f"{_format_significant(seconds * scale, 2)} {unit}"


def format_speedup(ratio: float) -> str:
    """Format a ratio of two times with two significant digits."""
    return f"{_format_significant(ratio, 2)}\N{MULTIPLICATION SIGN}"


def format_table_row(result: BenchmarkResult) -> str:
    """Format a result as a Markdown row under `TABLE_HEADER`."""
    seconds, peer_seconds = result.seconds, result.peer_seconds
    cells = [
        result.workload,
        format_duration(seconds) if seconds else "",
        result.peer,
        format_duration(peer_seconds) if peer_seconds else "",
        format_speedup(peer_seconds / seconds) if seconds and peer_seconds else "",
        f"{result.peak_mb:,.0f} MB" if result.peak_mb else "",
        result.note,
    ]
    return f"| {' | '.join(cells)} |"
