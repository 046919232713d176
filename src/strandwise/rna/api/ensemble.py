"""`ensemble`: the partition function, pair probabilities and samples, pseudoknots included."""

import functools
import itertools
import logging
import os
from collections.abc import Iterable
from typing import overload

import numpy as np

from strandwise.errors import InputError
from strandwise.parallel import Runner
from strandwise.results import Results
from strandwise.rna.algorithms.constraint_diagnosis import find_first_unsatisfiable_position
from strandwise.rna.algorithms.ensemble.task import EnsembleTask, require_unambiguous_model
from strandwise.rna.algorithms.long_range.tasks import LongRangeEnsembleTask, create_ensemble_task
from strandwise.rna.algorithms.mfe import ProgressCallback
from strandwise.rna.algorithms.scheduling import FoldJob, run_jobs
from strandwise.rna.algorithms.structure_scoring import compute_energy
from strandwise.rna.algorithms.thread_schedule import POLICIES, ThreadSchedule
from strandwise.rna.api.arguments import Reactivities, Region, build_fold_options, load_probing_data
from strandwise.rna.api.fold import iterate_jobs
from strandwise.rna.model.energy_model import EnergyModel
from strandwise.rna.model.pair_table import format_dot_bracket
from strandwise.rna.results import Ensemble, Structure
from strandwise.seq import Record, Sequences, is_single_sequence


@overload
def ensemble(  # type: ignore[overload-overlap]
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
    samples: int = ...,
    seed: int = ...,
    min_probability: float = ...,
    schedule: str = ...,
    threads: int | None = ...,
    device: str = ...,
    cluster: object = ...,
) -> Ensemble: ...
@overload
def ensemble(
    sequences: os.PathLike[str] | Iterable[object],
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
    samples: int = ...,
    seed: int = ...,
    min_probability: float = ...,
    schedule: str = ...,
    threads: int | None = ...,
    device: str = ...,
    cluster: object = ...,
) -> Results[Ensemble]: ...
def ensemble(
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
    samples: int = 0,
    seed: int = 0,
    min_probability: float = 0.001,
    schedule: str = "hybrid",
    threads: int | None = None,
    device: str = "cpu",
    cluster: object = None,
) -> Ensemble | Results[Ensemble]:
    """Compute the Boltzmann ensemble of each sequence at 37 degrees Celsius.

    The ensemble holds nested structures, H-type pseudoknots and kissing hairpins, with the same
    energies as in `fold` and `energy`.

    Args:
        sequences: As for `fold`.
        model: The energy model. Only "default" has an unambiguous grammar, and so an ensemble.
        knots: If False, allow only nested base pairs.
        max_knot_span: As for `fold`.
        constraint: As for `fold`. The ensemble holds only the structures that satisfy it.
        shape: As for `fold`.
        dms: As for `fold`.
        probing_slope: As for `fold`.
        probing_intercept: As for `fold`.
        normalize: As for `fold`.
        region: As for `fold`.
        samples: The number of structures to draw from each ensemble by their Boltzmann weights.
        seed: The random seed. A record's samples do not depend on the other records or on threads.
        min_probability: The lowest probability of a pair that `Ensemble.probabilities` lists. It
            affects nothing else.
        schedule: As for `fold`. Each ensemble runs on one thread, whatever the schedule.
        threads: The number of records to compute at once. The default is all cores that the process
            may use.
        device: As for `fold`. Ensembles have no GPU kernels, so the CPU is used, with a warning.
        cluster: The address of a Dask scheduler, or a Dask client.

    Returns:
        An `Ensemble` for a single sequence or record, or else a lazy stream of them in input order.

    Raises:
        InputError: An argument or residue is invalid, `model` is "pknots", or no structure
            satisfies `constraint`.
        TooLargeError: A single sequence exceeds the length limit or the available memory. In a
            stream the record is skipped instead, and listed in `Results.skipped`.
    """
    for name, count in (("samples", samples), ("seed", seed)):
        if not isinstance(count, int | np.integer) or count < 0:
            raise InputError(f"{name} must be a non-negative integer, not {count!r}")
    if not 0 <= min_probability <= 1:
        raise InputError(f"min_probability must be between 0 and 1, not {min_probability}")
    if schedule not in POLICIES:
        raise InputError(f"schedule must be one of {', '.join(POLICIES)}, not {schedule!r}")
    if device in ("cuda", "all"):
        logging.getLogger("strandwise").warning("ensembles run on the CPU, not on %s", device)
        device = "cpu"
    options = build_fold_options(
        model=model,
        knots=knots,
        max_knot_span=max_knot_span,
        constraint=constraint,
        probing=load_probing_data(shape, dms, probing_slope, probing_intercept, normalize),
        region=region,
    )
    require_unambiguous_model(options.model)
    create_task = functools.partial(
        create_ensemble_task if options.max_knot_span is None else EnsembleTask,
        min_probability=min_probability,
        sample_count=samples,
        seed=seed,
    )
    jobs, is_single = iterate_jobs(sequences, options, create_task), is_single_sequence(sequences)
    runner = Runner(threads, device, cluster)
    runner.max_team_size = 1  # so that the scheduler reserves no further threads for a long record
    groups = run_jobs(_run_ensemble, jobs, runner, "hybrid", "Ensemble", is_single)
    results = Results(Ensemble, itertools.chain.from_iterable(groups))
    if not is_single:
        return results
    (result,) = results
    return result


def _run_ensemble(
    job: FoldJob[EnsembleTask], schedule: ThreadSchedule, report: ProgressCallback | None
) -> Ensemble:
    task = job.task
    open_chain: Structure = job.context
    solution = task.run(report)
    if solution is None:
        position = find_first_unsatisfiable_position(
            task.fold_input, lambda prefix: EnsembleTask(task.model, prefix, task.max_span).run()
        )
        raise InputError(
            f"the constraint cannot be met at position {open_chain.start + position + 1}, given "
            "the positions before it, by nested pairs, H-type pseudoknots or kissing hairpins"
        )
    first_positions, second_positions = solution.pairs.T.tolist()
    return Ensemble(
        open_chain.name,
        open_chain.sequence,
        format_dot_bracket(solution.partners),
        compute_energy(task.model, task.fold_input, solution.partners),
        None if isinstance(task, LongRangeEnsembleTask) else open_chain.max_knot_span,
        open_chain.start,
        open_chain.description,
        ensemble_energy=float(solution.ensemble_energy),
        knot_probability=float(solution.knot_probability),
        probabilities=list(
            zip(first_positions, second_positions, solution.probabilities.tolist(), strict=True)
        ),
        confidence=solution.confidence.tolist(),
        samples=list(map(format_dot_bracket, solution.samples)),
    )
