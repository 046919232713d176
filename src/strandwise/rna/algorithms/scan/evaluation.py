"""Exact folds of a scan's intervals, and the statistics of the hits that it reports."""

import random
import statistics
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from strandwise.rna.algorithms.dinucleotide_shuffle import shuffle_dinucleotides
from strandwise.rna.algorithms.ensemble.task import EnsembleTask
from strandwise.rna.algorithms.mfe import FoldTask, MfeResult, prefill_tasks
from strandwise.rna.algorithms.thread_schedule import ThreadSchedule
from strandwise.rna.model.default.grammar import DefaultModel
from strandwise.rna.model.energy_model import EnergyModel
from strandwise.rna.model.fold_input import FoldInput
from strandwise.rna.model.pair_table import get_pseudoknot_span, list_pseudoknots


class IntervalFold(NamedTuple):
    """An interval's optimum, its gain in 0.001 kcal/mol, and each pseudoknot's (start, end)."""

    optimum: MfeResult
    gain: int
    pseudoknots: list[tuple[int, int]]


class HitStatistics(NamedTuple):
    """The z-score of a hit's energy, and the probability of a pseudoknot in its ensemble."""

    z_score: float | None
    probability: float | None


def _fold_all(
    model: EnergyModel, inputs: Iterable[FoldInput], max_span: int | None
) -> list[MfeResult]:
    """Fold inputs that have no hard constraints, and so always have a result."""
    tasks = [FoldTask(model, fold_input, max_span) for fold_input in inputs]
    prefill_tasks(tasks)
    return [result for task in tasks if (result := task.run(ThreadSchedule()))]


def fold_intervals(model: EnergyModel, intervals: list[FoldInput]) -> list[IntervalFold]:
    """Fold each interval with and without pseudoknots."""
    folds = zip(_fold_all(model, intervals, None), _fold_all(model, intervals, 0), strict=True)
    results = []
    for optimum, nested in folds:
        pseudoknots = list_pseudoknots(optimum.partners)
        bounds = [(pairs[0][0], pairs[0][0] + get_pseudoknot_span(pairs)) for pairs in pseudoknots]
        results.append(IntervalFold(optimum, optimum.score - nested.score, bounds))
    return results


def compute_statistics(
    model: EnergyModel, intervals: list[FoldInput], shuffle_count: int
) -> list[HitStatistics]:
    """Return each interval's statistics. The shuffles are seeded by its sequence."""
    inputs = []
    for interval in intervals if shuffle_count else ():
        unprobed, rng = replace(interval, probing=None), random.Random(interval.codes.tobytes())
        shuffles = (shuffle_dinucleotides(interval.codes, rng) for _ in range(shuffle_count))
        inputs += [unprobed, *(replace(unprobed, codes=codes) for codes in shuffles)]
    all_scores, results = [result.score for result in _fold_all(model, inputs, None)], []
    for index, interval in enumerate(intervals):
        scores = all_scores[index * (shuffle_count + 1) : (index + 1) * (shuffle_count + 1)]
        z_score = solution = None
        if len(set(scores[1:])) > 1:
            z_score = (statistics.fmean(scores[1:]) - scores[0]) / statistics.stdev(scores[1:])
        if isinstance(model, DefaultModel):
            solution = EnsembleTask(model, interval, None, min_probability=1).run()
        results.append(HitStatistics(z_score, solution.knot_probability if solution else None))
    return results
