"""Runs a nested grammar on one sequence: inside pass, outside pass and sampling."""

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from strandwise.parallel.cancellation import check_cancelled, get_cancel_flag
from strandwise.rna.algorithms.ensemble.loop_weights import LoopWeights
from strandwise.rna.algorithms.ensemble.nested_grammar import Rule, Segment, get_pair_rules
from strandwise.rna.algorithms.ensemble.nested_layout import VECTOR_PADDING, NestedLayout
from strandwise.rna.algorithms.ensemble.pair_weights import PairChunks
from strandwise.rna.kernels.ensemble import nested as kernels
from strandwise.rna.model.default.loop_energies import MAX_INTERIOR_LOOP_SIZE
from strandwise.simd import Lanes

# For each model and grammar, the log weights of the rules that do not depend on the sequence.
_rule_constants: weakref.WeakKeyDictionary[object, dict[tuple[Rule, ...], np.ndarray]] = (
    weakref.WeakKeyDictionary()
)


class RangeError(ArithmeticError):
    """The scaled weights of this sequence do not fit in float64."""


@dataclass(frozen=True)
class PairProbabilities:
    """Probabilities of the pairs (i, j). `base_sums` also includes pairs that are not listed."""

    i: np.ndarray
    j: np.ndarray
    probabilities: np.ndarray
    base_sums: np.ndarray

    @classmethod
    def from_pairs(
        cls, i: np.ndarray, j: np.ndarray, probabilities: np.ndarray, length: int
    ) -> Self:
        """Return a complete list of pairs on `length` bases."""
        base_sums = np.bincount(i, probabilities, length) + np.bincount(j, probabilities, length)
        return cls(i, j, probabilities, base_sums)


def _get_rule_constants(weights: LoopWeights, rules: tuple[Rule, ...]) -> np.ndarray:
    constants = _rule_constants.setdefault(weights.model, {})
    if rules not in constants:
        pair_rules = set(get_pair_rules())
        constants[rules] = np.array(
            [
                weights.evaluate(rule.energy) if rule.energy and rule not in pair_rules else 0.0
                for rule in rules
            ]
        )
    return constants[rules]


class NestedPass:
    """The matrices of one grammar.

    Args:
        pseudoknot_log_weights: (n + 1, max_span), indexed [stop, first - stop + max_span].
        is_logarithmic: Store logarithms, which is about 20 times slower and has no range limit.
    """

    def __init__(
        self,
        weights: LoopWeights,
        rules: tuple[Rule, ...],
        chunks: PairChunks,
        keeps_all_values: bool,
        is_logarithmic: bool,
        pseudoknot_log_weights: np.ndarray | None = None,
    ) -> None:
        self._weights, self._rules, self._chunks = weights, rules, chunks
        length = weights.length
        if pseudoknot_log_weights is None:
            pseudoknot_log_weights = np.zeros((length + 1, 0))
        max_span = pseudoknot_log_weights.shape[1]
        layout = NestedLayout(rules, length, chunks.max_length, max_span, keeps_all_values)
        zero, one = (-np.inf, 0.0) if is_logarithmic else (0.0, 1.0)
        values, constants = np.zeros(layout.value_count), _get_rule_constants(weights, rules)
        values[layout.value_offsets[0, Segment.EMPTY]] = one
        unpaired_runs = np.full((MAX_INTERIOR_LOOP_SIZE + 1, length + 1 + VECTOR_PADDING), zero)
        unpaired_runs[0] = one
        self._tables = kernels.NestedTables(
            rules=layout.grammar.rules,
            constants=constants if is_logarithmic else np.exp(constants),
            matrices=layout.matrices,
            values=values,
            value_offsets=layout.value_offsets,
            adjoints=np.full(layout.adjoint_count, zero)
            if is_logarithmic
            else np.zeros(layout.adjoint_count),
            adjoint_offsets=layout.adjoint_offsets,
            may_be_unpaired=weights.may_be_unpaired,
            scales=np.empty(length),
            log_scale_sums=np.zeros(length + 1),
            unpaired_runs=unpaired_runs,
            pseudoknot_log_weights=pseudoknot_log_weights,
            is_logarithmic=is_logarithmic,
        )
        self.pseudoknot_probabilities = np.zeros_like(pseudoknot_log_weights)

    @property
    def log_scale_sums(self) -> np.ndarray:
        """The prefix sums of the logarithms of the bases' scale factors."""
        return self._tables.log_scale_sums

    def fill_inside(self, report: Callable[[int], None] | None = None) -> None:
        """Fill the matrices. `report` receives the number of finished columns."""
        for chunk in self._chunks.iterate(self._tables.is_logarithmic):
            kernels.fill_inside(Lanes(np.float64), self._tables, chunk.table, get_cancel_flag())
            check_cancelled()
            if report:
                report(chunk.table.first_column + len(chunk.table.offsets) - 2)

    def get_log_weights(self, segment: Segment, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        """Return the unscaled log weights of the cells (start, stop) of a matrix."""
        tables = self._tables
        values = tables.values[tables.value_offsets[stop, segment] + start]
        if tables.is_logarithmic:
            return values
        with np.errstate(divide="ignore"):
            return np.log(values) - tables.log_scale_sums[stop] + tables.log_scale_sums[start]

    def get_log_partition_function(self) -> float:
        """Return ln Z of the whole sequence."""
        return float(
            self.get_log_weights(Segment.EXTERIOR, np.array(0), np.array(self._weights.length))
        )

    def set_probabilities(
        self, segment: Segment, start: np.ndarray, stop: np.ndarray, probabilities: np.ndarray
    ) -> None:
        """Seed the outside pass with the probability that each cell (start, stop) is used."""
        tables, is_used = self._tables, probabilities > 0
        start, stop, probabilities = start[is_used], stop[is_used], probabilities[is_used]
        values = tables.values[tables.value_offsets[stop, segment] + start]
        with np.errstate(over="ignore"):
            adjoints = (
                np.log(probabilities) - values if tables.is_logarithmic else probabilities / values
            )
        tables.adjoints[tables.adjoint_offsets[stop, segment] + start] = adjoints

    def fill_outside(
        self, min_probability: float, max_span: int, report: Callable[[int], None] | None = None
    ) -> PairProbabilities:
        """Run the outside pass, and return the pairs within `max_span` or of `min_probability`.

        Args:
            report: Receives the number of columns that remain.

        Raises:
            RangeError: An inside value that underflowed may have a non-negligible probability.
        """
        length, parts = self._weights.length, []
        rule_counts, base_sums = np.zeros(len(self._rules)), np.zeros(length)
        for chunk in self._chunks.iterate(self._tables.is_logarithmic, is_descending=True):
            probabilities = np.zeros(len(chunk.i))
            counts = kernels.ExpectedCounts(
                rule_counts, chunk.rule_counts, probabilities, self.pseudoknot_probabilities
            )
            status = kernels.fill_outside(
                Lanes(np.float64), self._tables, chunk.table, counts, get_cancel_flag()
            )
            check_cancelled()
            if status == kernels.OUT_OF_RANGE:
                raise RangeError
            for bases in (chunk.i, chunk.j):
                base_sums += np.bincount(bases, probabilities, length)
            is_kept = (probabilities >= min_probability) | (chunk.j - chunk.i < max_span)
            parts.append((chunk.i[is_kept], chunk.j[is_kept], probabilities[is_kept]))
            if report:
                report(chunk.table.first_column)
        if self._weights.recorder:
            pair_rules = set(get_pair_rules())
            for rule, count in zip(self._rules, rule_counts.tolist(), strict=True):
                if count and rule.energy and rule not in pair_rules:
                    self._weights.record(rule.energy, count)
        i, j, probabilities = map(np.concatenate, zip(*parts, strict=True))
        return PairProbabilities(i, j, probabilities, base_sums)

    def sample(
        self, segment: Segment, cells: np.ndarray, samples: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Add the pairs of a random derivation of each cell to the pair tables `samples`.

        Args:
            cells: (cell_count, 3) rows of a sample index, start and stop.

        Returns:
            The pseudoknots that the derivations use, in the same form as `cells`.
        """
        (chunk,) = self._chunks.iterate(self._tables.is_logarithmic)
        stack, stops = (
            np.empty((self._weights.length + 2, 3), np.int64),
            np.zeros(samples.shape, np.int16),
        )
        batch_size = 1 + 20_000 // (self._weights.length + 1)
        for start in range(0, len(cells), batch_size):
            batch, seed = cells[start : start + batch_size], int(rng.integers(2**63))
            kernels.sample_segments(
                self._tables, chunk.table, batch, int(segment), seed, stack, samples, stops
            )
            check_cancelled()
        return np.column_stack([*np.nonzero(stops), stops[stops > 0]])
