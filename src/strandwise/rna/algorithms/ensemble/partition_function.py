"""The partition function in three stages, and the outside pass through them in reverse.

1. A nested pass over segments of up to `max_span` bases gives the weights of pseudoknots' loops.
2. Those and the candidate stems give the weight of a pseudoknot on each segment.
3. A nested pass over the whole sequence takes those pseudoknots as branches.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from strandwise.rna.algorithms.ensemble.listed_pseudoknots import (
    ListedPseudoknot,
    ListedPseudoknotPass,
)
from strandwise.rna.algorithms.ensemble.loop_weights import LoopWeights
from strandwise.rna.algorithms.ensemble.nested_grammar import Segment, get_rules
from strandwise.rna.algorithms.ensemble.nested_pass import NestedPass, PairProbabilities, RangeError
from strandwise.rna.algorithms.ensemble.pair_weights import PairChunks
from strandwise.rna.algorithms.ensemble.pseudoknot_pass import MAX_LOG_WEIGHT, PseudoknotPass
from strandwise.rna.algorithms.ensemble.pseudoknot_sampling import sample_pseudoknots
from strandwise.rna.algorithms.ensemble.stems import CandidateStems
from strandwise.rna.model.pair_table import NO_PARTNER


@dataclass(frozen=True)
class Marginals:
    """Pair probabilities, sorted by (i, j). `crossing` is the part in which the pair crosses."""

    log_partition_function: float
    knot_probability: float
    pairs: np.ndarray
    probabilities: np.ndarray
    crossing_probabilities: np.ndarray
    unpaired_probabilities: np.ndarray


class PartitionFunction:
    """The ensemble of one sequence.

    Args:
        max_span: The most bases that a pseudoknot may cover, from 0 to the sequence's length.
        supports_sampling: Whether to keep every inside value, for `sample`.
        report: Receives the finished fraction of the nested passes.
        stem_budget_factor: Multiplies the number of candidate stems.
        listed_pseudoknots: Further pseudoknots, each of more than `max_span` bases.
    """

    def __init__(
        self,
        weights: LoopWeights,
        max_span: int,
        supports_sampling: bool = False,
        report: Callable[[float], None] | None = None,
        stem_budget_factor: float = 1.0,
        listed_pseudoknots: Sequence[ListedPseudoknot] = (),
    ) -> None:
        self._stem_budget_factor, self._listed_pseudoknots = stem_budget_factor, listed_pseudoknots
        self._listed: ListedPseudoknotPass | None = None
        self._listed_loops: NestedPass | None = None
        self._weights, self._max_span, self._report = weights, max_span, report
        self._keeps_all_values = supports_sampling or weights.recorder is not None
        self._chunks = PairChunks(weights, weights.length, self._keeps_all_values)
        self._pseudoloop_chunks = self._chunks
        if 0 < max_span < weights.length:
            self._pseudoloop_chunks = PairChunks(weights, max_span, self._keeps_all_values)
        self._pseudoloops: NestedPass | None = None
        self._pseudoknots: PseudoknotPass | None = None
        self._whole: NestedPass | None = None

    def compute_marginals(self, min_probability: float) -> Marginals | None:
        """Run both passes. Return None if no structure satisfies the constraints."""
        pseudoknot_log_weights = self.fill_pseudoknots() if self._max_span else None
        try:
            return self._compute_marginals(pseudoknot_log_weights, min_probability, False)
        except RangeError:
            pass  # leaving the handler frees the matrices that its traceback refers to
        return self._compute_marginals(pseudoknot_log_weights, min_probability, True)

    def fill_pseudoknots(self) -> np.ndarray:
        """Run stages 1 and 2, and return the result of `PseudoknotPass.fill_inside`."""
        rules, span = get_rules(has_pseudoloops=True), self._max_span
        for is_logarithmic in (False, True):
            self._pseudoloops = NestedPass(
                self._weights,
                rules,
                self._pseudoloop_chunks,
                self._keeps_all_values,
                is_logarithmic,
            )
            self._pseudoloops.fill_inside()
            sums = self._pseudoloops.log_scale_sums
            if np.abs(sums[span:] - sums[:-span]).max() < MAX_LOG_WEIGHT:
                break
        assert self._pseudoloops
        stems = CandidateStems(self._weights, span, self._stem_budget_factor)
        self._pseudoknots = PseudoknotPass(self._weights, self._pseudoloops, stems, span)
        return self._pseudoknots.fill_inside()

    def _report_columns(self, start: float, stop: float) -> Callable[[int], None] | None:
        """Return a callback that maps a number of columns to a fraction from `start` to `stop`."""
        report, length = self._report, self._weights.length
        return (
            (lambda count: report(start + (stop - start) * (count / length) ** 3))
            if report
            else None
        )

    def _fill_nested(self, is_logarithmic: bool) -> float:
        """Return ln Z of the nested structures. The same pass fills listed pseudoknots' loops."""
        if self._pseudoloops and self._max_span == self._weights.length:
            return self._pseudoloops.get_log_partition_function()
        has_listed = bool(self._listed_pseudoknots)
        rules, keeps_all_values = (
            get_rules(has_pseudoloops=has_listed),
            has_listed and self._keeps_all_values,
        )
        nested = NestedPass(self._weights, rules, self._chunks, keeps_all_values, is_logarithmic)
        nested.fill_inside(self._report_columns(0, 0.2))
        if has_listed:
            self._listed_loops = nested
            self._listed = ListedPseudoknotPass(self._weights, nested, self._listed_pseudoknots)
        return nested.get_log_partition_function()

    def _compute_marginals(
        self,
        pseudoknot_log_weights: np.ndarray | None,
        min_probability: float,
        is_logarithmic: bool,
    ) -> Marginals | None:
        weights, span, self._whole = self._weights, self._max_span, None
        nested_log_weight = self._fill_nested(is_logarithmic) if span else None
        if self._listed and pseudoknot_log_weights is not None:
            pseudoknot_log_weights = self._listed.add_log_weights(pseudoknot_log_weights)
        rules = get_rules(has_pseudoknots=span > 0)
        self._whole = whole = NestedPass(
            weights,
            rules,
            self._chunks,
            self._keeps_all_values,
            is_logarithmic,
            pseudoknot_log_weights,
        )
        whole.fill_inside(self._report_columns(0.2 if span else 0, 0.4))
        log_weight = whole.get_log_partition_function()
        if not math.isfinite(log_weight):
            if is_logarithmic:
                return None
            raise RangeError
        whole.set_probabilities(
            Segment.EXTERIOR, np.array([0]), np.array([weights.length]), np.ones(1)
        )
        # A long pair may be in two passes, so each keeps those that could add up to the threshold.
        threshold = min_probability * (1e-4 if self._listed else 1)
        nested, crossing = [whole.fill_outside(threshold, span, self._report_columns(1, 0.4))], []
        if self._listed and self._listed_loops:
            crossing.append(self._listed.fill_outside(whole.pseudoknot_probabilities))
            nested.append(self._listed_loops.fill_outside(threshold, span))
        if self._pseudoknots and self._pseudoloops:
            crossing.append(
                self._pseudoknots.fill_outside(whole.pseudoknot_probabilities[:, -span:])
            )
            nested.append(self._pseudoloops.fill_outside(threshold, span))
        if weights.recorder:
            for chunks in dict.fromkeys([self._chunks, self._pseudoloop_chunks]):
                chunks.record_counts()
        log_ratio = 0.0 if nested_log_weight is None else nested_log_weight - log_weight
        return Marginals(
            log_weight,
            max(0.0, -math.expm1(log_ratio)),
            *self._merge_pairs(nested, crossing, min_probability),
        )

    def _merge_pairs(
        self,
        nested: list[PairProbabilities],
        crossing: list[PairProbabilities],
        min_probability: float,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Sum the stages' probabilities, and return the last four fields of `Marginals`."""
        length, parts = self._weights.length, nested + crossing
        keys, indices = np.unique(
            np.concatenate([part.i * length + part.j for part in parts]), return_inverse=True
        )
        terms = np.concatenate([part.probabilities for part in parts])
        nested_count, totals = sum(len(part.i) for part in nested), np.bincount(indices, terms)
        crossing_totals = np.bincount(indices[nested_count:], terms[nested_count:], len(keys))
        is_kept = (totals >= min_probability) & (totals > 0)
        unpaired = np.clip(1 - np.sum([part.base_sums for part in parts], 0), 0, 1)
        pairs = np.column_stack(np.divmod(keys[is_kept], length))
        return pairs, np.minimum(totals[is_kept], 1.0), crossing_totals[is_kept], unpaired

    def sample(self, sample_count: int, rng: np.random.Generator) -> np.ndarray:
        """Return (sample_count, n) pair tables. Call `compute_marginals` first."""
        assert self._whole
        samples = np.full((sample_count, self._weights.length), NO_PARTNER, np.int64)
        cells = np.array([(sample, 0, self._weights.length) for sample in range(sample_count)])
        cells = self._whole.sample(Segment.EXTERIOR, cells, samples, rng)
        if self._listed:
            is_listed = cells[:, 2] - cells[:, 1] > self._max_span
            self._listed.sample(cells[is_listed], samples, rng)
            cells = cells[~is_listed]
        if self._pseudoknots and self._pseudoloops:
            loops = sample_pseudoknots(self._pseudoknots, cells, samples, rng)
            self._pseudoloops.sample(Segment.PSEUDOLOOP, loops, samples, rng)
        return samples
