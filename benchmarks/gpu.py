"""Check each engine on a GPU against the CPU, then time it, within a short GPU reservation.

Each step is a function of `gpu_steps.py` that runs in its own process with a timeout, so a crash or
a hung kernel loses one row. The checks run first and concurrently, which also compiles the kernels.
The timings follow one at a time, most important first, until TIME_LIMIT_SECONDS have passed.
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace

from benchmarks import gpu_steps
from benchmarks.gpu_steps import Step
from benchmarks.harness import REPOSITORY_ROOT, BenchmarkResult
from strandwise.parallel import get_usable_core_count
from strandwise.parallel.gpu_discovery import find_gpus

TIME_LIMIT_SECONDS = 450
CHECK_TIMEOUT_SECONDS = 180
TIMING_TIMEOUT_SECONDS = 60


def run_step(step: Step, timeout_seconds: float, deadline: float) -> BenchmarkResult:
    """Run a step in a subprocess. If it fails, the result has no time and its note says why."""
    failure = BenchmarkResult(step.workload, None)
    timeout_seconds = min(timeout_seconds, deadline - time.monotonic())
    if timeout_seconds <= 0:
        return replace(failure, note="SKIPPED: time limit reached")
    call = json.dumps([step.function.__name__, *step.arguments])
    with subprocess.Popen(
        [sys.executable, "-m", gpu_steps.__name__, call],
        cwd=REPOSITORY_ROOT,
        stdout=subprocess.PIPE,
        start_new_session=True,
    ) as process:
        try:
            stdout, _ = process.communicate(timeout=timeout_seconds)
        except subprocess.TimeoutExpired:
            return replace(failure, note=f"FAILED: timeout after {timeout_seconds:.0f} s")
        finally:
            if process.returncode is None:  # the step's process group includes its commands
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
    if process.returncode:
        return replace(failure, note=f"FAILED: exit status {process.returncode}")
    return BenchmarkResult(step.workload, **json.loads(stdout))


def run_benchmarks() -> Iterator[BenchmarkResult]:
    deadline = time.monotonic() + TIME_LIMIT_SECONDS
    if not find_gpus():
        print("skipping the GPU benchmarks: no GPU is visible", file=sys.stderr)
        return
    with tempfile.TemporaryDirectory() as directory:
        with ThreadPoolExecutor(get_usable_core_count()) as pool:
            checks = [
                pool.submit(run_step, step, CHECK_TIMEOUT_SECONDS, deadline)
                for step in gpu_steps.list_check_steps()
            ]
            preparations = [
                pool.submit(run_step, step, CHECK_TIMEOUT_SECONDS, deadline)
                for step in gpu_steps.list_preparation_steps(directory)
            ]
            for check in as_completed(checks):
                yield check.result()
            yield from (future.result() for future in preparations if future.result().note)
        if checks[0].result().seconds is None:
            return  # every command refuses a GPU that fails the self-test
        for step in gpu_steps.iter_timing_steps(directory):
            yield run_step(step, TIMING_TIMEOUT_SECONDS, deadline)
