"""Evaluates the weights of the nested grammar's pair rules, for a bounded number of columns."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from strandwise.rna.algorithms.ensemble.loop_weights import LoopWeights
from strandwise.rna.algorithms.ensemble.nested_grammar import Rule, get_pair_rules
from strandwise.rna.kernels.ensemble.nested import CLOSE_PAIR, PairWeights

MAX_CHUNK_CELLS = 1_100_000


def get_chunk_columns(length: int, max_length: int, is_one_chunk: bool) -> int:
    """Return the number of columns whose pair weights are held at once."""
    return length + 1 if is_one_chunk else min(length + 1, MAX_CHUNK_CELLS // max(max_length, 1))


@dataclass
class PairChunk:
    """The admissible pairs (i, j) of a range of columns, with the weight of each pair rule."""

    i: np.ndarray
    j: np.ndarray
    table: PairWeights
    is_logarithmic: bool
    rule_counts: np.ndarray  # the expected uses of each weight; empty unless they are recorded


class PairChunks:
    """The chunks of one sequence. The most recent one is cached, and is often the only one."""

    def __init__(self, weights: LoopWeights, max_length: int, is_one_chunk: bool) -> None:
        self._weights, self.max_length = weights, max_length
        self._column_count = get_chunk_columns(weights.length, max_length, is_one_chunk)
        self._cached: PairChunk | None = None

    def iterate(self, is_logarithmic: bool, is_descending: bool = False) -> Iterator[PairChunk]:
        """Yield the chunks in the order of their columns."""
        first_columns = range(0, self._weights.length + 1, self._column_count)
        for first_column in reversed(first_columns) if is_descending else first_columns:
            chunk = self._cached
            key = None if chunk is None else (chunk.table.first_column, chunk.is_logarithmic)
            if chunk is None or key != (first_column, is_logarithmic):
                self._cached = chunk = self._build_chunk(first_column, is_logarithmic)
            yield chunk

    def _build_chunk(self, first_column: int, is_logarithmic: bool) -> PairChunk:
        weights, rules = self._weights, get_pair_rules()
        column_stop = min(first_column + self._column_count, weights.length + 1)
        i, j = weights.list_pairs(max(first_column - 1, 0), column_stop - 1, self.max_length)
        table, pair_log_weights = (
            np.full((len(rules), len(i)), -np.inf),
            weights.get_pair_log_weights(i, j),
        )
        for row, rule in zip(table, rules, strict=True):
            assert rule.energy
            selection = _select_pairs(rule, i, j)
            row[selection] = weights.evaluate(rule.energy, i[selection], j[selection])
            if rule.kind == CLOSE_PAIR:
                row += pair_log_weights
        if not is_logarithmic:
            np.exp(table, out=table)
        offsets = np.searchsorted(j + 1, np.arange(first_column, column_stop + 1))
        rule_counts = np.zeros(table.shape if weights.recorder else (0, 0))
        return PairChunk(
            i, j, PairWeights(first_column, offsets, i, table), is_logarithmic, rule_counts
        )

    def record_counts(self) -> None:
        """Report the expected uses of the pair rules. The sequence must be a single chunk."""
        chunk = self._cached
        assert chunk
        for counts, rule in zip(chunk.rule_counts, get_pair_rules(), strict=False):
            assert rule.energy
            selection = _select_pairs(rule, chunk.i, chunk.j)
            self._weights.record(
                rule.energy, counts[selection], chunk.i[selection], chunk.j[selection]
            )


def _select_pairs(rule: Rule, i: np.ndarray, j: np.ndarray) -> slice | np.ndarray:
    if rule.loop_sizes is None:
        return slice(None)
    sizes = j - i - 1
    return np.flatnonzero((sizes >= rule.loop_sizes.start) & (sizes < rule.loop_sizes.stop))
