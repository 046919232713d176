"""Schedules a stream of folds: short ones in batches, long ones on several threads each."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Generic, Protocol, TypeVar

from strandwise.errors import InputError, StrandwiseError, TooLargeError
from strandwise.parallel import Progress, Runner, get_available_memory, group_by_cost
from strandwise.results import skip_oversized_record
from strandwise.rna.algorithms.batch_fill import is_gpu_device
from strandwise.rna.algorithms.mfe import FoldTask, ProgressCallback, prefill_tasks
from strandwise.rna.algorithms.thread_schedule import POLICIES, ThreadSchedule

# Costs are relative to a fold of 100 nt.
MAX_BATCH_COST = 0.5
MAX_GPU_JOB_COST = 4
MIN_MULTITHREADED_COST = 0.05
MIN_PROGRESS_REPORT_COST = 5
LOOKAHEAD_JOB_COUNT = 256


class SizedTask(Protocol):
    """What the scheduler needs to know about a computation. `FoldTask` documents the members."""

    @property
    def estimated_cost(self) -> float: ...

    @property
    def required_bytes(self) -> int: ...

    def check_size(self) -> None: ...


TaskT = TypeVar("TaskT", bound=SizedTask)
ResultT = TypeVar("ResultT")


@dataclass(frozen=True)
class FoldJob(Generic[TaskT]):
    """A task, the `location` of its record for error messages, and the caller's `context`."""

    location: str
    task: TaskT
    context: Any


@dataclass(frozen=True)
class _JobBatch:
    """Jobs that run in sequence. `required_bytes` is 0 if they are too small to need a check."""

    jobs: list[FoldJob]
    schedule: ThreadSchedule
    required_bytes: int
    report: ProgressCallback | None = None


JobFunction = Callable[[FoldJob, ThreadSchedule, ProgressCallback | None], ResultT]


def _try_job(
    function: JobFunction[ResultT], job: FoldJob, batch: _JobBatch
) -> ResultT | StrandwiseError:
    """Return the job's result, or its error prefixed with the record's location."""
    try:
        if batch.required_bytes:
            job.task.check_size()  # on the worker, which may be another machine
        return function(job, batch.schedule, batch.report)
    except MemoryError as error:
        cause = error if isinstance(error, TooLargeError) else "it does not fit in memory"
        return TooLargeError(f"{job.location}: {cause}")
    except InputError as error:
        return InputError(f"{job.location}: {error}")


def _run_batch(
    function: JobFunction[ResultT], batch: _JobBatch
) -> tuple[list[ResultT | StrandwiseError], float]:
    """Return the batch's results, and the cost that `batch.report` has not reported."""
    if len(batch.jobs) > 1 or (is_gpu_device() and not batch.required_bytes):
        prefill_tasks(job.task for job in batch.jobs if isinstance(job.task, FoldTask))
    results = [_try_job(function, job, batch) for job in batch.jobs]
    if batch.report:
        batch.report(1)
    return results, 0 if batch.report else sum(job.task.estimated_cost for job in batch.jobs)


def _choose_thread_count(cost: float, total_cost: float, core_count: int, policy: str) -> int:
    """Under the hybrid policy, give a job cores in proportion to its fraction of `total_cost`."""
    if policy != "hybrid":
        return core_count
    if cost < MIN_MULTITHREADED_COST:
        return 1
    return max(1, math.ceil(core_count * cost / total_cost - 0.6))


def _create_single_job_batch(
    job: FoldJob, schedule: ThreadSchedule, core_count: int, progress: Progress | None
) -> _JobBatch:
    cost, required_bytes = job.task.estimated_cost, 0
    if cost > MAX_BATCH_COST:
        required_bytes = job.task.required_bytes
        if required_bytes > (available_bytes := get_available_memory()):
            return _JobBatch(
                [job], schedule, 1
            )  # it will be refused, so it need not wait for memory
        # If memory limits the number of concurrent jobs, each takes the idle cores.
        max_concurrency = available_bytes // required_bytes
        schedule = replace(schedule, threads=max(schedule.threads, core_count // max_concurrency))
    if progress and cost > MIN_PROGRESS_REPORT_COST:
        return _JobBatch([job], schedule, required_bytes, progress.create_reporter(cost))
    return _JobBatch([job], schedule, required_bytes)


def _iterate_batches(
    jobs: Iterable[FoldJob], runner: Runner, policy: str, progress: Progress
) -> Iterator[_JobBatch]:
    """Group consecutive small jobs into batches, and give each large job its own."""
    core_count, scale = runner.max_team_size, runner.batch_scale
    max_batched_cost = MAX_BATCH_COST if scale == 1 else MAX_GPU_JOB_COST
    local_progress = progress if Progress.display and runner.is_local else None
    for lookahead in group_by_cost(jobs, LOOKAHEAD_JOB_COUNT * scale):
        total_cost = sum(job.task.estimated_cost for job in lookahead)
        progress.total = (progress.total or 0) + total_cost
        if scale > 1:
            target_cost = MAX_BATCH_COST * scale**2
        else:
            target_cost = min(MAX_BATCH_COST, total_cost / runner.threads / 2)
        pending: list[FoldJob] = []
        pending_cost = 0.0
        for job in lookahead:
            cost = job.task.estimated_cost
            thread_count = _choose_thread_count(cost, total_cost, core_count, policy)
            is_large = cost > max_batched_cost or thread_count > 1
            if pending and (is_large or pending_cost > target_cost):
                yield _JobBatch(pending, ThreadSchedule(), 0)
                pending, pending_cost = [], 0.0
            if is_large:
                schedule = ThreadSchedule(thread_count, policy)
                yield _create_single_job_batch(job, schedule, core_count, local_progress)
            else:
                pending.append(job)
                pending_cost += cost
        if pending:
            yield _JobBatch(pending, ThreadSchedule(), 0)


def run_jobs(
    function: JobFunction[ResultT],
    jobs: Iterable[FoldJob],
    runner: Runner,
    policy: str,
    title: str,
    is_single: bool,
) -> Iterator[list[ResultT]]:
    """Yield `function`'s result for each job, in input order, as lists of finished results.

    `policy` is a key of `POLICIES`, and `title` labels the progress bar. An oversized job is
    skipped and logged, unless `is_single` is set. Any other error is raised.
    """
    if policy not in POLICIES:
        raise InputError(f"schedule must be one of {', '.join(POLICIES)}, not {policy!r}")
    with Progress(title) as progress:
        for results, cost in runner.map(
            _run_batch,
            function,
            _iterate_batches(jobs, runner, policy, progress),
            lambda batch: batch.required_bytes,
            lambda batch: batch.schedule.threads,
        ):
            progress.advance(cost)
            for is_error, group in itertools.groupby(
                results, lambda result: isinstance(result, StrandwiseError)
            ):
                outcomes: list[Any] = list(group)
                if not is_error:
                    yield outcomes
                    continue
                for error in outcomes:
                    if is_single or not isinstance(error, TooLargeError):
                        raise error
                    skip_oversized_record(error)
