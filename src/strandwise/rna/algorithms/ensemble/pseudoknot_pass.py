"""Computes the weight of a pseudoknot on each segment, and propagates probabilities back."""

import functools
import math
from typing import Any

import numpy as np

from strandwise.parallel.cancellation import check_cancelled, get_cancel_flag
from strandwise.rna.algorithms.ensemble.loop_weights import LoopFunction, LoopWeights
from strandwise.rna.algorithms.ensemble.nested_grammar import Segment
from strandwise.rna.algorithms.ensemble.nested_layout import VECTOR_PADDING
from strandwise.rna.algorithms.ensemble.nested_pass import NestedPass, PairProbabilities
from strandwise.rna.algorithms.ensemble.stems import CandidateStems
from strandwise.rna.kernels.ensemble import pseudoknots as kernels
from strandwise.rna.kernels.ensemble.pseudoknots import INNER_3, INNER_5, OUTER_3, OUTER_5
from strandwise.simd import Lanes

MAX_LOG_WEIGHT = 600.0  # float64 overflows at exp(709)
LOOP_NAMES = ("loop", "loop1", "loop3")  # any loop, and the two of a compact pseudoknot


def get_unpaired_energy(loops: Any) -> Any:
    """The loop function of an unpaired base in a pseudoknot."""
    return loops.get_constant("knot.unpaired")


def _get_span_energy(loops: Any, start: np.ndarray, stop: np.ndarray) -> Any:
    return loops.score_pseudoknot_span(start, stop - 1)


@functools.cache
def get_linker_function(name: str) -> LoopFunction:
    """Return the loop function of the bases start..stop-1 as a compact pseudoknot's loop."""
    return lambda loops, start, stop: loops.score_linker(name, start - 1, stop)


@functools.cache
def _get_junction_function(spacer_count: int) -> LoopFunction:
    return lambda loops, k, l: loops.score_junction(k, l, spacer_count)


class PseudoknotPass:
    """The pseudoknots of up to `max_span` bases, from the pseudoloops of a nested inside pass.

    Attributes:
        weights: Named views of the kernel's weights, as `PseudoknotTables` describes them. Each
            is scaled by one factor per base, which is 1 unless the weights could overflow.
        branched_weights: The part of a loop's weight in which it holds a pair.
    """

    def __init__(
        self, weights: LoopWeights, pseudoloops: NestedPass, stems: CandidateStems, max_span: int
    ) -> None:
        self._weights, self._pseudoloops, self._max_span = weights, pseudoloops, max_span
        self.stems = stems
        self._allocate_tables()
        length, table = weights.length, stems.table
        # Loops are indexed by first base and size.
        self._loop_cells = start, size = np.nonzero(
            np.add.outer(range(length + 1), range(max_span)) <= length
        )
        stop = start + size
        branched = pseudoloops.get_log_weights(Segment.PSEUDOLOOP, start, stop)
        stem_sizes = (
            table[:, INNER_5] - table[:, OUTER_5] + table[:, OUTER_3] - table[:, INNER_3] + 2
        )
        self._log_scale = self._choose_log_scale(branched, size, stem_sizes)

        self.branched_weights = np.zeros((length + 1, max_span))
        self.branched_weights[start, size] = np.exp(branched + self._log_scale * size)
        may_be_unpaired = weights.must_pair_sums[stop] == weights.must_pair_sums[start]
        unpaired = weights.evaluate(get_unpaired_energy) * size
        self._unpaired_loops = {}
        for name in LOOP_NAMES:  # a linker costs at most as much as any other unpaired loop
            linker = (
                unpaired
                if name == "loop"
                else weights.evaluate(get_linker_function(name), start, stop)
            )
            loop_weights = may_be_unpaired * np.exp(
                np.maximum(linker, unpaired) + self._log_scale * size
            )
            self._unpaired_loops[name] = loop_weights, linker > unpaired
            self.weights[name][start, size] = self.branched_weights[start, size] + loop_weights
        self.weights["stem"][:] = np.exp(self.stems.log_weights + self._log_scale * stem_sizes)
        for spacer_count, junctions in enumerate(self.weights["junction"]):
            function = _get_junction_function(spacer_count)
            junction = weights.evaluate(function, table[:, INNER_5], table[:, INNER_3])
            junctions[:] = np.exp(junction + self._log_scale * spacer_count)
            if spacer_count:
                junctions *= weights.may_be_unpaired[table[:, INNER_5] + 1]

    def _allocate_tables(self) -> None:
        stems, length, max_span = self.stems.table, self._weights.length, self._max_span
        shapes = {
            "unit": (1,),
            "stem": (len(stems),),
            "junction": (kernels.MAX_COMPACT_SPACER + 1, len(stems)),
            **dict.fromkeys((*LOOP_NAMES, "pseudoknot"), (length + 1, max_span)),
            "left": (max_span, max_span),
            "row_buffer": (max_span,),
        }
        bounds = np.cumsum([0, *map(math.prod, shapes.values())]).tolist()
        values, adjoints = np.zeros((2, bounds[-1] + VECTOR_PADDING))
        values[kernels.UNIT_INDEX] = 1
        self.weights, self._adjoints = (
            {
                name: cells[start:stop].reshape(shapes[name])
                for name, start, stop in zip(shapes, bounds, bounds[1:], strict=False)
            }
            for cells in (values, adjoints)
        )
        strands = stems[:, OUTER_5] * length + stems[:, INNER_5]
        strand_stems = np.argsort(strands, kind="stable")
        strand_offsets = np.flatnonzero(np.diff(strands[strand_stems], prepend=-1, append=-1))
        stem_offsets = np.searchsorted(stems[:, OUTER_5], np.arange(length + 1))
        self._tables = kernels.PseudoknotTables(
            stems,
            stem_offsets,
            strand_stems,
            strand_offsets,
            values,
            adjoints,
            max_span,
            *bounds[1:-1],
        )

    def _choose_log_scale(
        self, loops: np.ndarray, loop_sizes: np.ndarray, stem_sizes: np.ndarray
    ) -> float:
        """Return the log of the factor per base that keeps a pseudoknot below MAX_LOG_WEIGHT."""
        stems = self.stems.log_weights
        rate = max((loops / np.maximum(loop_sizes, 1)).max(), (stems / stem_sizes).max(initial=0))
        bound = min(rate * self._max_span, loops.max(initial=0) + 3 * stems.max(initial=0))
        return -max(0.0, float(bound) - MAX_LOG_WEIGHT) / self._max_span

    def _run_kernel(self, is_outside: bool) -> None:
        kernels.fill_pseudoknots(Lanes(np.float64), self._tables, is_outside, get_cancel_flag())
        check_cancelled()

    def fill_inside(self) -> np.ndarray:
        """Return the unscaled log weights, indexed [stop, first - stop + max_span]."""
        self._run_kernel(is_outside=False)
        spans = np.arange(self._max_span, 0, -1)
        span_terms = self._weights.evaluate(_get_span_energy, np.zeros_like(spans), spans)
        with np.errstate(divide="ignore"):
            return np.log(self.weights["pseudoknot"]) + span_terms - self._log_scale * spans

    def fill_outside(self, probabilities: np.ndarray) -> PairProbabilities:
        """Return the probabilities of the stems' pairs, and seed the pseudoloops' outside pass.

        Args:
            probabilities: Of a pseudoknot on each segment, indexed as `fill_inside` returns.
        """
        weights, adjoints, stems = self._weights, self._adjoints, self.stems
        totals = self.weights["pseudoknot"]
        np.divide(probabilities, totals, out=adjoints["pseudoknot"], where=totals > 1e-290)
        self._run_kernel(is_outside=True)
        start, size = self._loop_cells
        branched = self.branched_weights * sum(adjoints[name] for name in LOOP_NAMES)
        self._pseudoloops.set_probabilities(
            Segment.PSEUDOLOOP, start, start + size, branched[start, size]
        )
        if weights.recorder:
            self._record_counts(probabilities)
        pairs = stems.get_pair_probabilities(self.weights["stem"] * adjoints["stem"])
        return PairProbabilities.from_pairs(stems.i, stems.j, pairs, weights.length)

    def _record_counts(self, probabilities: np.ndarray) -> None:
        weights, stems, (start, size) = self._weights, self.stems.table, self._loop_cells
        spans = np.arange(self._max_span, 0, -1)
        weights.record(_get_span_energy, probabilities.sum(0), np.zeros_like(spans), spans)
        for spacer_count, counts in enumerate(
            self.weights["junction"] * self._adjoints["junction"]
        ):
            weights.record(
                _get_junction_function(spacer_count), counts, stems[:, INNER_5], stems[:, INNER_3]
            )
        for name, (loop_weights, is_linker) in self._unpaired_loops.items():
            counts = loop_weights * self._adjoints[name][start, size]
            weights.record(get_unpaired_energy, (counts * size)[~is_linker].sum())
            if name != "loop":
                stop = start + size
                weights.record(
                    get_linker_function(name), counts[is_linker], start[is_linker], stop[is_linker]
                )
