"""Selects the set of pairs with the highest total score, with the gap-matrix engine.

Few pairs have a positive score, so the problem is first reduced without changing its optimum.
Pairs interact only if they share a column or cross, so each connected component of that relation
is solved alone, and stacked pairs that share no column with another are merged into one.
"""

import functools
from collections.abc import Iterator

import numpy as np

from strandwise.rna.algorithms.compiler.program import PseudoknotMode
from strandwise.rna.algorithms.dp_tables import DpTables
from strandwise.rna.algorithms.thread_schedule import ThreadSchedule
from strandwise.rna.kernels.bytecode_format import NEGATIVE_INFINITY
from strandwise.rna.model.consensus.grammar import PairScoreModel
from strandwise.rna.model.fold_input import FoldInput
from strandwise.rna.model.nucleotides import UNKNOWN_BASE
from strandwise.rna.model.pair_table import NO_PARTNER

SCORE_SCALE = 1000
# Only repeats give a larger component, whose lowest-scoring pairs are then dropped.
MAX_COMPONENT_LENGTH = 160


@functools.cache
def get_pair_score_model(pseudoknot_penalty: float) -> PairScoreModel:
    return PairScoreModel(f"pseudoknot_score = {-round(SCORE_SCALE * pseudoknot_penalty)}")


def _find_components(i: np.ndarray, j: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the indices of each set of pairs that are connected by crossing or sharing a column."""
    is_unvisited = np.ones(len(i), bool)
    while is_unvisited.any():
        members = [int(is_unvisited.argmax())]
        is_unvisited[members] = False
        for member in members:
            a, b = i[member], j[member]
            is_independent = (j < a) | (b < i) | ((i < a) & (b < j)) | ((a < i) & (j < b))
            neighbours = np.flatnonzero(is_unvisited & ~is_independent)
            is_unvisited[neighbours] = False
            members += neighbours.tolist()
        yield np.array(members)


def _find_helices(i: np.ndarray, j: np.ndarray) -> np.ndarray:
    """Return, for pairs sorted by i, the index of the outermost pair that each is merged with."""
    _, ranks, use_counts = np.unique([i, j], return_inverse=True, return_counts=True)
    first, last = ranks.reshape(2, -1)
    is_exclusive = (use_counts[first] == 1) & (use_counts[last] == 1)
    is_merged = (np.diff(first) == 1) & (np.diff(last) == -1) & is_exclusive[1:] & is_exclusive[:-1]
    return np.maximum.accumulate(np.arange(len(i)) * np.append(True, ~is_merged))


def _compress_positions(i: np.ndarray, j: np.ndarray) -> np.ndarray:
    """Return consecutive positions for the ends of the pairs, padded to the minimum pair span."""
    first, last = ranks = np.unique([i, j], return_inverse=True)[1].reshape(2, -1)
    steps = np.ones(last.max() + 1, np.int64)
    np.maximum.at(steps, first + 1, PairScoreModel.min_pair_span + 1 - (last - first))
    return (steps.cumsum() - 1)[ranks]


def _solve_component(
    i: np.ndarray, j: np.ndarray, scores: np.ndarray, model: PairScoreModel, knots: bool
) -> np.ndarray:
    """Return the mask of the optimal subset of one component's pairs, which are sorted by i."""
    outermost, helix_indices = np.unique(_find_helices(i, j), return_inverse=True)
    first, last = _compress_positions(i[outermost], j[outermost])
    length = int(last.max()) + 1
    if knots and length > MAX_COMPONENT_LENGTH:
        is_strong = scores > np.quantile(scores, 0.1)
        return _select_by_component(i, j, scores * is_strong, model, knots)
    fold_input = FoldInput(
        np.full(length, UNKNOWN_BASE, np.uint8), 0, length, probing=np.zeros(length)
    )
    tables = DpTables(model, fold_input, PseudoknotMode.FILLED if knots else PseudoknotMode.NONE)

    def write_pair_scores(tables: DpTables) -> None:
        tables.get_cells("allowed")[:] = NEGATIVE_INFINITY
        offsets = tables.layout.get_cell_offsets("allowed", first, last)
        tables.cells[offsets] = np.bincount(helix_indices, scores)

    partners = np.full(length, NO_PARTNER)
    with tables.fill(ThreadSchedule(), write_pair_scores):
        tables.trace_back("w", 0, length - 1, partners)
    return (partners[first] == last)[helix_indices]


def _select_by_component(
    i: np.ndarray, j: np.ndarray, scores: np.ndarray, model: PairScoreModel, knots: bool
) -> np.ndarray:
    positive, is_selected = np.flatnonzero(scores > 0), np.zeros(len(i), bool)
    for members in _find_components(i[positive], j[positive]):
        indices = positive[np.sort(members)]
        component = i[indices], j[indices], scores[indices]
        is_selected[indices] = len(indices) == 1 or _solve_component(*component, model, knots)
    return is_selected


def select_pairs(
    i: np.ndarray, j: np.ndarray, scores: np.ndarray, pseudoknot_penalty: float, knots: bool
) -> np.ndarray:
    """Return the mask of the pairs (i, j), sorted by i, that form the best structure.

    A structure scores the sum of its pairs' `scores`, less `pseudoknot_penalty` for each
    pseudoknot. Without `knots` it is nested.
    """
    model = get_pair_score_model(pseudoknot_penalty)
    return _select_by_component(i, j, np.round(SCORE_SCALE * scores), model, knots)
