"""The stages of a scan: estimate every interval, fold the best exactly, select, and annotate."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from strandwise.parallel import Progress, Runner, group_by_cost
from strandwise.rna.algorithms.scan import candidates, evaluation, ranking
from strandwise.rna.algorithms.scan.ranking import Hit, SelectedHit
from strandwise.rna.model.energy_model import EnergyModel
from strandwise.rna.model.fold_input import FoldInput
from strandwise.rna.model.nucleotides import UNKNOWN_BASE
from strandwise.rna.model.pair_table import (
    format_dot_bracket,
    list_pairs,
)
from strandwise.rna.options import PreparedRegion
from strandwise.rna.results import Knot
from strandwise.seq.alphabet import reverse_complement

ResultT = TypeVar("ResultT")
Interval = tuple[int, int]

# The estimates are inexact, so more intervals are folded than can be reported.
_FOLDS_PER_REPORTED_HIT, _MIN_FOLD_LIMIT = 8, 200
_MAX_PADDED_LENGTH = 60
_GAIN_TOLERANCE = 0.3  # kcal/mol, for the dangling ends that differ once an interval stands alone


class ScanParameters(NamedTuple):
    """The options of `rna.scan`. `max_hit_count` is None for no limit."""

    model: EnergyModel
    max_span: int
    min_gain: float
    shuffle_count: int
    max_alternative_count: int
    max_hit_count: int | None


@dataclass(frozen=True)
class _Strand:
    """One strand of a region, from 5' to 3'. `sign` is "+" or "-"."""

    sign: str
    sequence: str
    fold_input: FoldInput


def _estimate_windows(parameters: ScanParameters, windows: list[FoldInput]) -> list[np.ndarray]:
    min_gain = parameters.min_gain - _GAIN_TOLERANCE
    return candidates.find_candidates(parameters.model, windows, parameters.max_span, min_gain)


def _fold_intervals(
    parameters: ScanParameters, intervals: list[FoldInput]
) -> list[evaluation.IntervalFold]:
    return evaluation.fold_intervals(parameters.model, intervals)


def _compute_statistics(
    parameters: ScanParameters, intervals: list[FoldInput]
) -> list[evaluation.HitStatistics]:
    return evaluation.compute_statistics(parameters.model, intervals, parameters.shuffle_count)


class RecordScan:
    """The scan of one record. The constructor raises `TooLargeError` if a window does not fit."""

    def __init__(
        self, name: str, region: PreparedRegion, parameters: ScanParameters, runner: Runner
    ) -> None:
        self._name, self._region, self._parameters, self._runner = name, region, parameters, runner
        model, max_span = parameters.model, parameters.max_span
        first_window = candidates.list_windows(model, region.fold_input, max_span)[0]
        self._task_bytes = candidates.check_window_size(model, first_window, max_span)

    def _map(
        self,
        title: str,
        function: Callable[[ScanParameters, list[FoldInput]], list[ResultT]],
        inputs: Sequence[FoldInput],
        inputs_per_task: int,
    ) -> Iterator[ResultT]:
        with Progress(f"{title} {self._name}", len(inputs)) as progress:
            tasks = group_by_cost(inputs, inputs_per_task)
            for results in self._runner.map(
                function, self._parameters, tasks, lambda _: self._task_bytes
            ):
                progress.advance(len(results))
                yield from results

    def _get_strand(self, sign: str) -> _Strand:
        sequence, fold_input = self._region.sequence, self._region.fold_input
        if sign == "+":
            return _Strand(sign, sequence, fold_input)
        codes = fold_input.codes[::-1].astype(int)
        complement = FoldInput(
            np.where(codes == UNKNOWN_BASE, UNKNOWN_BASE, 3 - codes), 0, len(codes)
        )
        return _Strand(sign, reverse_complement(sequence), complement)

    def _select_intervals(self, strand: _Strand, spacers: dict[int, int]) -> list[Interval]:
        """Return the intervals with the best estimates."""
        parameters = self._parameters
        windows = candidates.list_windows(parameters.model, strand.fold_input, parameters.max_span)
        windows_per_task, estimates = self._runner.batch_scale**2 // 4, []
        for rows in self._map("Scanning", _estimate_windows, windows, windows_per_task):
            hits = (
                Hit(start, end, energy, gain, spacers.get(start))
                for start, end, energy, gain in rows.tolist()
            )
            estimates += ranking.select_estimates(hits)  # keeps the list short on a long genome
        max_count = parameters.max_hit_count and _FOLDS_PER_REPORTED_HIT * parameters.max_hit_count
        selected = ranking.select_estimates(
            estimates, max_count and max(max_count, _MIN_FOLD_LIMIT)
        )
        return [(hit.start, hit.end) for hit in selected]

    def _fold(self, strand: _Strand, intervals: list[Interval]) -> list[evaluation.IntervalFold]:
        inputs = [candidates.extract_interval(strand.fold_input, *x) for x in intervals]
        return list(self._map("Folding", _fold_intervals, inputs, self._runner.batch_scale**2))

    def _find_hits(self, strand: _Strand) -> list[SelectedHit]:
        """Fold the selected intervals. Adjust and refold those that are not one pseudoknot."""
        parameters, spacers = self._parameters, ranking.find_spacers(strand.sequence)
        intervals = self._select_intervals(strand, spacers)
        folds = dict(zip(intervals, self._fold(strand, intervals), strict=True))
        adjusted: set[Interval] = set()
        for (start, end), fold in folds.items():
            adjusted.update((start + first, start + stop) for first, stop in fold.pseudoknots)
            # A short, marginal pseudoknot may need the dangling bases that flank it.
            if not fold.pseudoknots and end - start + 2 <= min(
                parameters.max_span, _MAX_PADDED_LENGTH
            ):
                adjusted.add((max(start - 1, 0), min(end + 1, len(strand.sequence))))
        intervals = sorted(adjusted - folds.keys())
        folds.update(zip(intervals, self._fold(strand, intervals), strict=True))
        hits = []
        for (start, end), (optimum, gain, pseudoknots) in folds.items():
            is_spanning = any(first <= 1 and stop >= end - start - 1 for first, stop in pseudoknots)
            if is_spanning and gain > 1000 * parameters.min_gain:
                pairs = frozenset((start + i, start + j) for i, j in list_pairs(optimum.partners))
                energy, dot_bracket = -optimum.score / 1000, format_dot_bracket(optimum.partners)
                hits.append(
                    Hit(start, end, energy, gain / 1000, spacers.get(start), dot_bracket, pairs)
                )
        return ranking.select_hits(hits, parameters.max_alternative_count)

    def run(self, signs: str) -> Iterator[Knot]:
        """Yield the hits on the strands `signs`, "+" or "+-", by descending score."""
        strands, max_count = map(self._get_strand, signs), self._parameters.max_hit_count
        rows = [(strand, *selected) for strand in strands for selected in self._find_hits(strand)]
        rows.sort(key=lambda row: -row[1].score)
        if max_count and len(rows) > max_count:
            message = "record %s: listing the best %d hits; --top 0 lists all"
            logging.getLogger("strandwise").info(message, self._name, max_count)
        rows = rows[:max_count]
        inputs = [
            candidates.extract_interval(x.fold_input, hit.start, hit.end) for x, hit, _ in rows
        ]
        statistics = self._map("Evaluating", _compute_statistics, inputs, self._runner.batch_scale)
        for (strand, hit, alternative), (z_score, probability) in zip(
            rows, statistics, strict=True
        ):
            offset = hit.start if strand.sign == "+" else len(strand.sequence) - hit.end
            slippery_site = None
            if hit.spacer is not None:
                site_end = hit.start - hit.spacer
                slippery_site = strand.sequence[site_end - ranking.SLIPPERY_SITE_LENGTH : site_end]
            yield Knot(
                name=self._name,
                start=self._region.start + offset,
                end=self._region.start + offset + hit.end - hit.start,
                strand=strand.sign,
                energy=hit.energy,
                gain=hit.gain,
                z=z_score,
                sequence=strand.sequence[hit.start : hit.end],
                structure=hit.dot_bracket,
                probability=probability,
                slippery_site=slippery_site,
                spacer=hit.spacer,
                score=hit.score,
                alternative=alternative,
            )
