"""The free energy of given structures: by loop decomposition, or by a fully constrained fold."""

import itertools
import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from strandwise.errors import prefix_error_location
from strandwise.parallel import Runner, group_by_cost
from strandwise.rna.algorithms.energy_evaluation import LoopDecomposition
from strandwise.rna.algorithms.mfe import FoldTask, ProgressCallback
from strandwise.rna.algorithms.scheduling import FoldJob, run_jobs
from strandwise.rna.algorithms.thread_schedule import ThreadSchedule
from strandwise.rna.kernels.loop_decomposition import LOOP_NAMES
from strandwise.rna.model.constraints import describe_violations
from strandwise.rna.model.default.grammar import DefaultModel
from strandwise.rna.model.fold_input import UNPAIRED, FoldInput
from strandwise.rna.model.nucleotides import UNKNOWN_BASE
from strandwise.rna.model.pair_table import (
    NO_PARTNER,
    concatenate_pair_tables,
    get_pseudoknot_span,
    list_pseudoknots,
)
from strandwise.rna.options import FoldOptions
from strandwise.rna.results import Loop, Structure
from strandwise.seq import RNA, Record
from strandwise.seq.records import pack_records

BASES_PER_BATCH = 1 << 17


class _StructureBatch(NamedTuple):
    """Concatenated structures, each followed by one separator position.

    `violations` has the reason, by index, for each structure that is outside the model.
    """

    structures: list[Structure]
    codes: np.ndarray
    partners: np.ndarray
    offsets: np.ndarray
    violations: dict[int, str]

    def iterate_fold_inputs(self, options: FoldOptions) -> Iterator[FoldInput]:
        for structure, offset in zip(self.structures, self.offsets.tolist(), strict=False):
            name, sequence = structure.name, structure.sequence
            codes = self.codes[offset : offset + len(sequence)]
            with prefix_error_location(f"record {name}"):
                region = options.prepare_region(name, sequence, codes, structure.start)
            yield region.fold_input


def _build_batch(structures: list[Structure], options: FoldOptions) -> _StructureBatch:
    encoded = RNA.encode(pack_records([Record(x.name, x.sequence) for x in structures]))
    codes = np.insert(encoded.data, encoded.offsets[1:], UNKNOWN_BASE)
    partners, offsets = concatenate_pair_tables([x.partners for x in structures])
    starts, min_pair_span = [x.start for x in structures], options.model.min_pair_span
    violations = describe_violations(
        codes, partners, offsets, starts, min_pair_span, options.max_knot_span
    )
    return _StructureBatch(structures, codes, partners, offsets, violations)


def _iterate_batches(
    structures: Iterable[Structure], options: FoldOptions
) -> Iterator[_StructureBatch]:
    groups = group_by_cost(structures, BASES_PER_BATCH, lambda x: len(x.sequence) + 1)
    return (_build_batch(group, options) for group in groups)


def _warn_outside_model(name: str, reason: str) -> None:
    message = "record %s: the structure is outside the model's grammar: %s"
    logging.getLogger("strandwise").warning(message, name, reason)


def _decompose_batch(batch: _StructureBatch, options: FoldOptions) -> LoopDecomposition:
    """Decompose each structure into loops. One outside the model is treated as unpaired."""
    assert isinstance(options.model, DefaultModel)
    partners, probing_scores = batch.partners.copy(), None
    if options.probing:
        probing_scores = np.zeros(len(partners), int)
        for offset, fold_input in zip(
            batch.offsets, batch.iterate_fold_inputs(options), strict=False
        ):
            if fold_input.probing is not None:
                probing_scores[offset : offset + len(fold_input)] = fold_input.probing
    for index, reason in batch.violations.items():
        partners[batch.offsets[index] : batch.offsets[index + 1]] = NO_PARTNER
        _warn_outside_model(batch.structures[index].name, reason)
    return LoopDecomposition(options.model, batch.codes, partners, batch.offsets, probing_scores)


def compute_energy(
    model: DefaultModel, fold_input: FoldInput, partners: np.ndarray
) -> float | None:
    """Return the energy of a pair table of a whole `fold_input`, or None if it has none."""
    codes = np.append(fold_input.codes, UNKNOWN_BASE).astype(np.uint8)
    partners, offsets = concatenate_pair_tables([partners])
    if describe_violations(codes, partners, offsets, [0], model.min_pair_span, None):
        return None
    probing_scores = None if fold_input.probing is None else np.append(fold_input.probing, 0)
    decomposition = LoopDecomposition(model, codes, partners, offsets, probing_scores)
    return -int(decomposition.get_total_scores()[0]) / 1000


def _copy_structure(structure: Structure, energy: float | None, max_span: int | None) -> Structure:
    """Return a base `Structure`, without the fields that depend on the previous energy."""
    name, sequence, dot_bracket = structure.name, structure.sequence, structure.structure
    return Structure(
        name, sequence, dot_bracket, energy, max_span, structure.start, structure.description
    )


def score_by_loops(structures: Iterable[Structure], options: FoldOptions) -> Iterator[Structure]:
    """Yield each structure with its energy under the default model, or None if it has none."""
    for batch in _iterate_batches(structures, options):
        scores = _decompose_batch(batch, options).get_total_scores().tolist()
        for index, (structure, score) in enumerate(zip(batch.structures, scores, strict=True)):
            energy = None if index in batch.violations else -score / 1000
            yield _copy_structure(structure, energy, options.max_knot_span)


def iterate_loops(structures: Iterable[Structure], options: FoldOptions) -> Iterator[Loop]:
    """Yield the loops of each structure under the default model, from 5' to 3'."""
    for batch in _iterate_batches(structures, options):
        for index, kind, first, last, score in (
            _decompose_batch(batch, options).list_loops().T.tolist()
        ):
            if index not in batch.violations:
                name, start = batch.structures[index].name, batch.structures[index].start
                yield Loop(name, LOOP_NAMES[kind], start + first, start + last + 1, -score / 1000)


def _build_jobs(structures: Iterable[Structure], options: FoldOptions) -> Iterator[FoldJob]:
    for batch in _iterate_batches(structures, options):
        for index, fold_input in enumerate(batch.iterate_fold_inputs(options)):
            structure, violation = batch.structures[index], batch.violations.get(index)
            max_span = options.get_max_span(len(fold_input))
            if max_span and options.max_knot_span is None:  # the default limit rejects nothing
                spans = map(get_pseudoknot_span, list_pseudoknots(structure.partners))
                max_span = max([max_span, *spans])
            if violation:
                fold_input = fold_input.extract_region(0, 0)
            else:
                constraints = np.where(structure.partners < 0, UNPAIRED, structure.partners)
                fold_input = replace(fold_input, constraints=constraints)
            context = _copy_structure(structure, None, max_span), violation
            yield FoldJob(
                f"record {structure.name}", FoldTask(options.model, fold_input, max_span), context
            )


def _run_constrained_fold(
    job: FoldJob, schedule: ThreadSchedule, report: ProgressCallback | None
) -> tuple[Structure, str | None]:
    """Return the scored structure, and the reason if it has no energy."""
    structure, violation = job.context
    result = None if violation else job.task.run(schedule, report)
    if result is None:
        return structure, violation or "no derivation gives exactly its pairs"
    return replace(structure, energy=-result.score / 1000), None


def score_by_folding(
    structures: Iterable[Structure], options: FoldOptions, runner: Runner, is_single: bool
) -> Iterator[Structure]:
    """Yield each structure with the energy of its best derivation, or None if it has none."""
    jobs = _build_jobs(structures, options)
    groups = run_jobs(_run_constrained_fold, jobs, runner, "hybrid", "Scoring", is_single)
    for structure, reason in itertools.chain.from_iterable(groups):
        if reason:
            _warn_outside_model(structure.name, reason)
        yield structure
