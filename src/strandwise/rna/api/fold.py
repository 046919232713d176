"""`fold`: minimum free energy structures, pseudoknots included."""

import functools
import itertools
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import overload

from strandwise.errors import InputError, prefix_error_location
from strandwise.parallel import Runner
from strandwise.results import Results
from strandwise.rna.algorithms.constraint_diagnosis import find_first_unsatisfiable_position
from strandwise.rna.algorithms.long_range.tasks import create_fold_task
from strandwise.rna.algorithms.mfe import FoldTask, MfeResult, ProgressCallback
from strandwise.rna.algorithms.scheduling import FoldJob, SizedTask, run_jobs
from strandwise.rna.algorithms.suboptimal.task import (
    MAX_SUBOPTIMAL_COUNT,
    SuboptimalTask,
    validate_suboptimal_options,
)
from strandwise.rna.algorithms.thread_schedule import ThreadSchedule
from strandwise.rna.api.arguments import Reactivities, Region, build_fold_options, load_probing_data
from strandwise.rna.formats.sequences import read_encoded_records
from strandwise.rna.model.energy_model import EnergyModel
from strandwise.rna.model.fold_input import FoldInput
from strandwise.rna.model.pair_table import format_dot_bracket
from strandwise.rna.options import FoldOptions
from strandwise.rna.results import Structure
from strandwise.seq import Record, Sequences, is_single_sequence


@overload
def fold(  # type: ignore[overload-overlap]
    sequences: str | Record,
    *,
    model: str | EnergyModel = ...,
    knots: bool = ...,
    max_knot_span: int | None = ...,
    constraint: str | os.PathLike[str] | None = ...,
    shape: Reactivities | None = ...,
    dms: Reactivities | None = ...,
    probing_slope: float | None = ...,
    probing_intercept: float | None = ...,
    normalize: bool = ...,
    region: Region | None = ...,
    suboptimal: None = ...,
    min_distance: None = ...,
    energy_range: None = ...,
    schedule: str = ...,
    threads: int | None = ...,
    device: str = ...,
    cluster: object = ...,
) -> Structure: ...
@overload
def fold(
    sequences: Sequences,
    *,
    model: str | EnergyModel = ...,
    knots: bool = ...,
    max_knot_span: int | None = ...,
    constraint: str | os.PathLike[str] | None = ...,
    shape: Reactivities | None = ...,
    dms: Reactivities | None = ...,
    probing_slope: float | None = ...,
    probing_intercept: float | None = ...,
    normalize: bool = ...,
    region: Region | None = ...,
    suboptimal: int | None = ...,
    min_distance: int | None = ...,
    energy_range: float | None = ...,
    schedule: str = ...,
    threads: int | None = ...,
    device: str = ...,
    cluster: object = ...,
) -> Results[Structure]: ...
def fold(
    sequences: Sequences,
    *,
    model: str | EnergyModel = "default",
    knots: bool = True,
    max_knot_span: int | None = None,
    constraint: str | os.PathLike[str] | None = None,
    shape: Reactivities | None = None,
    dms: Reactivities | None = None,
    probing_slope: float | None = None,
    probing_intercept: float | None = None,
    normalize: bool = False,
    region: Region | None = None,
    suboptimal: int | None = None,
    min_distance: int | None = None,
    energy_range: float | None = None,
    schedule: str = "hybrid",
    threads: int | None = None,
    device: str = "cpu",
    cluster: object = None,
) -> Structure | Results[Structure]:
    """Predict the minimum free energy structure of each sequence, pseudoknots included.

    The result is exact over the Rivas-Eddy class. Among structures of equal energy the open chain
    is preferred, then the derivation with the model's earlier rules and the more 5' split points.

    Args:
        sequences: A sequence, a record, the `Path` of a sequence or structure file, or an iterable
            of sequences, records or (name, sequence) pairs.
        model: The energy model: "default", or "pknots" for the scores of PKNOTS 1.1.
        knots: If False, allow only nested base pairs.
        max_knot_span: The maximum length of a pseudoknot, in nucleotides. By default there is no
            limit. The result is then exact up to 200 nt; for longer sequences it is the optimum
            under a limit of 100, or a better structure from a heuristic search.
        constraint: A hard constraint in RNAfold's notation, or the `Path` of a file with one for
            all records or one under each name.
        shape: SHAPE reactivities: a file, or one value for each base with None where there is
            none. For separate data for each record, a directory of files that are named for the
            records, or a mapping from each name to a file, to values or to None.
        dms: DMS reactivities, in the same forms as `shape`. Only A and C are scored.
        probing_slope: The slope m of the pseudo-energy m ln(reactivity + 1) + b, in kcal/mol. The
            default is 1.8.
        probing_intercept: The intercept b, in kcal/mol. The default is -0.6.
        normalize: If True, apply box-plot normalisation to raw reactivities.
        region: The part of each record to fold, as (start, end) or "start-end", 0-based and
            half-open.
        suboptimal: List up to this many distinct structures for each sequence, by ascending energy.
            The maximum is 1,000, and the model must be the default.
        min_distance: The minimum number of base pairs by which any two listed structures differ. 0
            gives exactly the best structures. The default is a tenth of the length, from 4 to 20.
        energy_range: List only structures within this many kcal/mol of the optimum. The default is
            10, or unlimited if `min_distance` is 0. Without `suboptimal`, up to 1,000 are listed.
        schedule: How threads share one long fold: "hybrid", "code" or "data". It does not affect
            the result.
        threads: The number of threads. The default is all cores that the process may use.
        device: "cpu", "cuda" for NVIDIA GPUs, or "all" for both.
        cluster: The address of a Dask scheduler, or a Dask client.

    Returns:
        A `Structure` for a single sequence or record, or else a lazy stream of them in input order.
        With `suboptimal` or `energy_range` it is always a stream, with consecutive ranks.

    Raises:
        InputError: An argument or residue is invalid, or no structure satisfies `constraint`.
        TooLargeError: A single sequence exceeds the length limit or the available memory. In a
            stream the record is skipped instead, and listed in `Results.skipped`.
    """
    options = build_fold_options(
        model=model,
        knots=knots,
        max_knot_span=max_knot_span,
        constraint=constraint,
        probing=load_probing_data(shape, dms, probing_slope, probing_intercept, normalize),
        region=region,
    )
    runner, is_single = Runner(threads, device, cluster), is_single_sequence(sequences)
    if suboptimal is not None or energy_range is not None:
        count = MAX_SUBOPTIMAL_COUNT if suboptimal is None else suboptimal
        validate_suboptimal_options(options.model, count, min_distance, energy_range)
        create_task = functools.partial(
            SuboptimalTask, count=count, min_distance=min_distance, energy_range=energy_range
        )
        jobs = iterate_jobs(sequences, options, create_task)
        lists = run_jobs(_run_suboptimal, jobs, runner, schedule, "Folding", is_single)
        return Results(Structure, _flatten_lists(lists, warns_at_limit=suboptimal is None))
    if min_distance is not None:
        raise InputError("min_distance applies only with suboptimal or energy_range")
    jobs = iterate_jobs(
        sequences, options, create_fold_task if options.max_knot_span is None else FoldTask
    )
    groups = run_jobs(_run_fold, jobs, runner, schedule, "Folding", is_single)
    structures = Results(Structure, itertools.chain.from_iterable(groups))
    if not is_single:
        return structures
    (structure,) = structures
    return structure


def iterate_jobs(
    sequences: Sequences,
    options: FoldOptions,
    create_task: Callable[[EnergyModel, FoldInput, int | None], SizedTask],
) -> Iterator[FoldJob]:
    """Yield one job for each record. Its context is the result, with no pairs yet."""
    for location, record, codes in read_encoded_records(sequences):
        with prefix_error_location(location):
            region = options.prepare_region(record.name, record.sequence, codes)
        length = len(region.sequence)
        max_span = options.get_max_span(length)
        open_chain = Structure(
            record.name,
            region.sequence,
            "." * length,
            0,
            max_span,
            region.start,
            record.description,
        )
        yield FoldJob(location, create_task(options.model, region.fold_input, max_span), open_chain)


def _build_constraint_error(task: FoldTask, start: int, schedule: ThreadSchedule) -> InputError:
    position = find_first_unsatisfiable_position(
        task.fold_input, lambda prefix: FoldTask(task.model, prefix, task.max_span).run(schedule)
    )
    return InputError(
        f"the constraint cannot be met at position {start + position + 1}, given the positions "
        "before it"
    )


def _build_structure(
    open_chain: Structure, result: MfeResult, gain: int | None, rank: int
) -> Structure:
    return replace(
        open_chain,
        structure=format_dot_bracket(result.partners),
        energy=-result.score / 1000,
        gain=None if gain is None else gain / 1000,
        rank=rank,
        max_knot_span=open_chain.max_knot_span if result.is_optimal else None,
        optimal=result.is_optimal if rank == 1 else None,
    )


def _run_fold(
    job: FoldJob[FoldTask], schedule: ThreadSchedule, report: ProgressCallback | None
) -> Structure:
    result = job.task.run(schedule, report)
    if result is None:
        raise _build_constraint_error(job.task, job.context.start, schedule)
    return _build_structure(job.context, result, job.task.compute_gain(result, schedule), 1)


def _run_suboptimal(
    job: FoldJob[SuboptimalTask], schedule: ThreadSchedule, report: ProgressCallback | None
) -> list[Structure]:
    results, fold_task = job.task.run(schedule, report), job.task.fold_task
    if not results:
        raise _build_constraint_error(fold_task, job.context.start, schedule)
    best_gain, structures = fold_task.compute_gain(results[0], schedule), []
    for rank, result in enumerate(results, 1):
        gain = None if best_gain is None else best_gain + result.score - results[0].score
        structures.append(_build_structure(job.context, result, gain, rank))
    return structures


def _flatten_lists(
    groups: Iterable[list[list[Structure]]], warns_at_limit: bool
) -> Iterator[Structure]:
    for structures in itertools.chain.from_iterable(groups):
        if warns_at_limit and len(structures) == MAX_SUBOPTIMAL_COUNT:
            message = "record %s: listing only the best %d structures within energy_range"
            logging.getLogger("strandwise").warning(message, structures[0].name, len(structures))
        yield from structures
