"""The significance of an alignment, given the tangles that it passes through.

The null distribution is fitted outside tangles, so a tangle does not affect reads elsewhere. An
alignment that enters one is given a *tangle allowance*: the part of its score that an unrelated
read could also collect there. Only the rest of its score counts as evidence.
"""

import numpy as np

from strandwise.alignment.kernels.cigar_encoding import DELETION
from strandwise.alignment.scoring import Scoring
from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.columns.ragged_array import expand_ranges
from strandwise.graph.algorithms.null_calibration import (
    TANGLE_READ_LENGTHS,
    fit_null_distribution,
    measure_tangle_scores,
)
from strandwise.graph.algorithms.tangles import find_tangles
from strandwise.graph.kernels.hits import (
    COLUMN_SHIFT,
    OPCODE_MASK,
    HitBatch,
    score_outside_tangles,
)
from strandwise.graph.model.kernel_scoring import AlignmentScheme
from strandwise.graph.model.linearized_graph import LinearizedGraph


class NullModel:
    """The scores of unrelated reads on one graph under one scoring scheme."""

    def __init__(self, graph: LinearizedGraph, scoring: Scoring) -> None:
        self._graph, self._scoring = graph, scoring
        self.tangle_nodes, self._tangle_ids = find_tangles(graph)
        self.distribution = fit_null_distribution(graph, scoring, self.tangle_nodes)
        self._tangle_scores: dict[int, np.ndarray] = {}
        self._tangle_starts = graph.arrays.starts[self.tangle_nodes]
        self._is_tangle_column = np.zeros(graph.column_count if len(self.tangle_nodes) else 0, bool)
        lengths = graph.get_node_lengths(self.tangle_nodes)
        self._is_tangle_column[expand_ranges(self._tangle_starts, lengths)] = True

    def _bound_tangle_score(self, tangle_id: int, length: int) -> float:
        """Bound the score of `length` random residues in a tangle, which is measured on first use.

        The score rises with the length and is subadditive, so each measured length gives a bound.
        """
        if tangle_id not in self._tangle_scores:
            nodes = self.tangle_nodes[self._tangle_ids == tangle_id]
            scores = measure_tangle_scores(self._graph, nodes, self._scoring)
            self._tangle_scores[tangle_id] = scores
        return (self._tangle_scores[tangle_id] * np.maximum(length / TANGLE_READ_LENGTHS, 1)).min()

    def _sum_tangle_bounds(self, operations: np.ndarray) -> float:
        columns = operations >> COLUMN_SHIFT
        indices = np.flatnonzero(self._is_tangle_column[columns])
        positions = np.cumsum(operations & OPCODE_MASK != DELETION)[indices]
        nodes = np.searchsorted(self._tangle_starts, columns[indices], "right") - 1
        tangle_ids = self._tangle_ids[nodes]
        return sum(
            self._bound_tangle_score(tangle_id, np.ptp(positions[tangle_ids == tangle_id]) + 1)
            for tangle_id in np.unique(tangle_ids).tolist()
        )

    def assess_hits(
        self, scheme: AlignmentScheme, reads: EncodedSequences, hits: HitBatch
    ) -> np.ndarray:
        """Return the score that an unrelated read would have at the locus of each hit.

        Also sets the `is_tangle_artifact` field of hits that enter a tangle and are not significant
        without their tangle allowance.
        """
        rows, lengths = hits.rows, reads.lengths[hits.rows["read"]]
        null_scores = self.distribution.compute_means(lengths)
        if not len(self.tangle_nodes):
            return null_scores
        outside_scores = np.empty(len(rows), np.int64)
        scorer = scheme.build_operation_scorer(self._graph.arrays.codes)
        score_outside_tangles(scorer, self._is_tangle_column, reads, hits, outside_scores)
        enters_tangle = outside_scores >= 0
        thresholds = self.distribution.compute_thresholds(lengths)
        allowances = np.maximum(rows["score"] - outside_scores, 0.0) * enters_tangle
        is_undecided = (allowances > 0) & (outside_scores < thresholds + scheme.secondary_margin)
        for index in np.flatnonzero(is_undecided).tolist():
            start, end = rows["operation_start"][index], rows["operation_end"][index]
            bound = self._sum_tangle_bounds(hits.operations[start:end])
            allowances[index] = min(allowances[index], bound)
        rows["is_tangle_artifact"] = enters_tangle & (rows["score"] - allowances < thresholds)
        return null_scores + allowances
