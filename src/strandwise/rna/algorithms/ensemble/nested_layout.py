"""Encodes a nested grammar for its kernels, and lays its matrices out in memory."""

import functools
from dataclasses import dataclass

import numpy as np

from strandwise.rna.algorithms.ensemble.nested_grammar import Rule, Segment, get_pair_rules
from strandwise.rna.kernels.ensemble.nested import (
    CLOSE_PAIR,
    IS_PAIRED,
    IS_PREFIX,
    MAX_LENGTH,
    PRODUCT,
)

VECTOR_PADDING = 16  # elements that a vector access may read past the end of a row
_ALL_COLUMNS = np.iinfo(np.int32).max
_PAIRED_SEGMENTS = [Segment.STACKED_PAIR, Segment.LOOP_PAIR]


@dataclass(frozen=True)
class EncodedGrammar:
    """A rule table, with the number of recent columns of each matrix that its passes access."""

    rules: np.ndarray
    value_columns: np.ndarray
    adjoint_columns: np.ndarray


@functools.cache
def encode_grammar(rules: tuple[Rule, ...]) -> EncodedGrammar:
    """Return the table of `rules`. Matrices that no rule fills get no columns."""
    pair_rule_indices = {rule: index for index, rule in enumerate(get_pair_rules())}
    rows, columns = [], np.zeros(len(Segment), np.int64)
    for rule in rules:
        operand = pair_rule_indices.get(rule, rule.right_factor)
        rows.append(
            (rule.kind, rule.target, rule.source, operand, rule.left_count, rule.right_count)
        )
        depth = (
            _ALL_COLUMNS
            if rule.kind == PRODUCT
            else rule.right_count + (rule.kind == CLOSE_PAIR) + 1
        )
        columns[rule.source] = max(columns[rule.source], depth)
        columns[rule.target] = max(columns[rule.target], 1)
    value_columns = columns.copy()
    right_factors = [rule.right_factor for rule in rules if rule.kind == PRODUCT]
    value_columns[_PAIRED_SEGMENTS + right_factors] = _ALL_COLUMNS
    return EncodedGrammar(np.array(rows, np.int64), value_columns, columns)


class NestedLayout:
    """The storage of one pass: whole triangles or bands, and ring buffers of recent columns.

    Args:
        max_length: The longest segment that the pass fills.
        max_span: The longest pseudoknot that it takes as a branch.
        keeps_all_values: Whether sampling or loop counts will read every inside value.
    """

    def __init__(
        self,
        rules: tuple[Rule, ...],
        length: int,
        max_length: int,
        max_span: int,
        keeps_all_values: bool,
    ) -> None:
        self.grammar = grammar = encode_grammar(rules)
        self.matrices = np.zeros((len(Segment), 3), np.int64)
        self.matrices[:, MAX_LENGTH] = np.where(grammar.adjoint_columns > 0, max_length, 0)
        self.matrices[Segment.EMPTY, MAX_LENGTH] = 0
        self.matrices[Segment.PSEUDOKNOT, MAX_LENGTH] = max_span
        self.matrices[Segment.EXTERIOR, [MAX_LENGTH, IS_PREFIX]] = length, True
        self.matrices[_PAIRED_SEGMENTS, IS_PAIRED] = True
        column = np.arange(length + 1)[:, None]
        self._first_rows = np.maximum(column - self.matrices[:, MAX_LENGTH], 0)
        self._row_counts = np.where(self.matrices[:, IS_PREFIX], 1, column + 1 - self._first_rows)
        value_columns = np.maximum(grammar.value_columns, _ALL_COLUMNS * keeps_all_values)
        self.value_offsets, self.value_count = self._assign_offsets(value_columns)
        self.adjoint_offsets, self.adjoint_count = self._assign_offsets(grammar.adjoint_columns)

    def _assign_offsets(self, stored_columns: np.ndarray) -> tuple[np.ndarray, int]:
        """Return the offset of row 0 for each column and matrix, and the number of cells."""
        row_counts, ring_sizes = self._row_counts, np.maximum(stored_columns, 1)
        ring_sizes[Segment.EMPTY] = 1
        ring_offsets = np.arange(len(row_counts))[:, None] % ring_sizes * row_counts[-1]
        is_ring = ring_sizes < len(row_counts)
        offsets = np.where(is_ring, ring_offsets, row_counts.cumsum(0) - row_counts)
        sizes = np.where(is_ring, ring_sizes * row_counts[-1], row_counts.sum(0))
        return offsets + sizes.cumsum() - sizes - self._first_rows, int(
            sizes.sum()
        ) + VECTOR_PADDING
