"""Reduces an alignment to its informative columns, and corrects for the redundancy of its rows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from strandwise.rna.kernels.column_statistics import MISSING, STATE_COUNT
from strandwise.rna.model.nucleotides import GAP

MIN_COLUMN_OCCUPANCY = 0.3
MAX_TREE_ROWS = 100


@dataclass(frozen=True)
class WeightedAlignment:
    """The distinct rows of an alignment, in an order that does not depend on the input's.

    Attributes:
        codes: Shape (row_count, input_column_count): base codes, MISSING or GAP.
        column_indices: The columns that have a base in at least MIN_COLUMN_OCCUPANCY of the weight.
        states: Shape (len(column_indices), row_count): those columns, with GAP as MISSING.
        weights: The rows' weights, which sum to 1.
        representatives: Up to MAX_TREE_ROWS row indices. Every prefix is a diverse sample.
        distances: Shape (len(representatives), row_count), Hamming distances over `states`.
    """

    codes: np.ndarray
    column_indices: np.ndarray
    states: np.ndarray
    weights: np.ndarray
    representatives: np.ndarray
    distances: np.ndarray

    def iter_representatives(self, count: int) -> Iterator[tuple[int, float]]:
        """Yield the first `count` representatives, with the weight of the rows nearest to each."""
        distances = self.distances[:count]
        weights = np.bincount(distances.argmin(0), self.weights, len(distances))
        return zip(self.representatives[:count].tolist(), weights.tolist(), strict=True)

    def build_spanning_tree(self) -> np.ndarray:
        """Return the edges (row, row) of the representatives' minimum spanning tree (Prim)."""
        distances = self.distances[:, self.representatives].astype(float)
        nearest, parents = distances[0].copy(), np.zeros(len(distances), int)
        nearest[0] = distances[:, 0] = np.inf
        for _ in range(len(distances) - 1):
            node = nearest.argmin()
            nearest[node] = distances[:, node] = np.inf
            parents[distances[node] < nearest] = node
            nearest = np.minimum(nearest, distances[node])
        return np.column_stack([self.representatives, self.representatives[parents]])[1:]


def count_states(states: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Return the weighted counts, of shape (column_count, STATE_COUNT), of `states` by column."""
    bins = states + STATE_COUNT * np.arange(len(states))[:, None]
    flat_weights = None if weights is None else np.tile(weights, len(states))
    counts = np.bincount(bins.ravel(), flat_weights, STATE_COUNT * len(states))
    return counts.reshape(-1, STATE_COUNT)


def _compute_position_based_weights(states: np.ndarray) -> np.ndarray:
    """Return the weights of Henikoff and Henikoff (1994), counting a gap as a fifth state."""
    counts = count_states(states)
    shares = 1 / np.maximum(counts * np.count_nonzero(counts, axis=1)[:, None], 1)
    weights = np.take_along_axis(shares, states, 1).sum(0) + 1e-9
    return weights / weights.sum()


def _select_representatives(
    states: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Start at the most typical row, then repeatedly add the row farthest from those selected."""
    typicality = np.take_along_axis(count_states(states, weights), states, 1).sum(0)
    rows, distances = [int(typicality.argmax())], list[np.ndarray]()
    nearest = np.full(len(weights), len(states))
    while True:
        distances.append((states != states[:, rows[-1], None]).sum(0, np.int32))
        nearest = np.minimum(nearest, distances[-1])
        if len(rows) == MAX_TREE_ROWS or not nearest.any():
            return np.array(rows), np.array(distances)
        rows.append(int(nearest.argmax()))


def weight_alignment(codes: np.ndarray) -> WeightedAlignment:
    """Weight the rows of `codes`, at least one of which has a base. Empty rows are dropped."""
    distinct_rows = sorted({row.tobytes() for row in codes[(codes != GAP).any(1)]})
    codes = np.frombuffer(b"".join(distinct_rows), np.uint8).reshape(len(distinct_rows), -1)
    has_base, states = (codes != GAP).T, np.minimum(codes, MISSING).T
    weights = _compute_position_based_weights(states[has_base.mean(1) >= MIN_COLUMN_OCCUPANCY])
    column_indices = np.flatnonzero((has_base * weights).sum(1) >= MIN_COLUMN_OCCUPANCY)
    states = np.ascontiguousarray(states[column_indices])
    return WeightedAlignment(
        codes, column_indices, states, weights, *_select_representatives(states, weights)
    )
