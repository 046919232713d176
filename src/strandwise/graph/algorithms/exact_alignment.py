"""The exact method: find the best end nodes by the score pass, then trace them back."""

from dataclasses import dataclass

import numpy as np

from strandwise.alignment.modes import GLOBAL, SEMIGLOBAL
from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.graph.algorithms.exact.block_filter import BlockFilter
from strandwise.graph.algorithms.exact.block_schedule import BlockSchedule
from strandwise.graph.algorithms.exact.score_pass import ScoreBounds, find_best_nodes
from strandwise.graph.algorithms.mapping_quality import compute_mapping_qualities
from strandwise.graph.algorithms.null_model import NullModel
from strandwise.graph.algorithms.seeded.alignment import SeededAligner
from strandwise.graph.algorithms.xdrop_extension import create_extension_tasks, extend_backward
from strandwise.graph.kernels.hits import HitBatch, concatenate_hits
from strandwise.graph.model.kernel_scoring import AlignmentScheme
from strandwise.graph.model.linearized_graph import LinearizedGraph


@dataclass(frozen=True)
class ExactAligner:
    """Finds optimal alignments to one graph under one scheme.

    With `seeded`, the score of a seeded alignment is a lower bound that prunes the score pass, and
    `block_filter` prunes it further. Neither changes any result.
    """

    graph: LinearizedGraph
    schedule: BlockSchedule
    scheme: AlignmentScheme
    null_model: NullModel
    seeded: SeededAligner | None = None
    block_filter: BlockFilter | None = None

    def _compute_bounds(
        self, reads: EncodedSequences, min_scores: np.ndarray, null_scores: np.ndarray
    ) -> ScoreBounds | None:
        """Return the lowest score that a reported or competing alignment of each read can have."""
        if self.seeded is None:
            return None
        hits = self.seeded.extend_best_chains(reads)
        lower_bounds, columns = min_scores.copy(), np.zeros(len(min_scores), np.int64)
        np.maximum.at(lower_bounds, hits.rows["read"], hits.rows["score"])
        columns[hits.rows["read"]] = hits.get_last_columns()
        margin = self.scheme.secondary_margin
        min_scores = np.clip(null_scores, lower_bounds - margin, lower_bounds)
        is_candidate, losses = np.ones((len(min_scores), 1), bool), None
        if self.block_filter is not None:
            is_candidate = self.block_filter.find_candidate_blocks(reads, min_scores)
            losses = self.block_filter.bound_remaining_losses(reads)
        return ScoreBounds(min_scores, columns, is_candidate, losses)

    def align_reads(self, reads: EncodedSequences, min_scores: np.ndarray) -> HitBatch:
        """Return the optimal alignment of each read whose optimum reaches its `min_scores`."""
        scheme, node_starts = self.scheme, self.graph.arrays.starts
        null_scores = self.null_model.distribution.compute_means(reads.lengths).astype(np.int64)
        bounds = self._compute_bounds(reads, min_scores, null_scores)
        nodes, scores = find_best_nodes(self.schedule, scheme, reads, null_scores, bounds=bounds)
        is_traced = (nodes >= 0) & (scores[:, :1] >= min_scores[:, None])
        if scheme.mode == SEMIGLOBAL:  # inserting the whole read is not an alignment to the graph
            is_traced &= scores > -scheme.compute_gap_cost(reads.lengths)[:, None]
        read_indices, ranks = np.nonzero(is_traced)
        nodes = nodes[is_traced]
        end_columns = node_starts[nodes + 1]
        tasks = create_extension_tasks(
            scheme,
            reads.starts[read_indices],
            reads.lengths[read_indices],
            nodes,
            end_columns - 1 if scheme.mode == GLOBAL else node_starts[nodes],
            end_columns,
            scores[is_traced],
        )
        hits = extend_backward(self.graph, scheme, reads.codes, tasks)
        hits.rows["read"], hits.rows["is_optimal"] = read_indices, 1
        hits.rows["mapping_quality"] = compute_mapping_qualities(
            scheme,
            hits,
            primaries=np.arange(len(ranks)) - ranks,
            null_scores=self.null_model.assess_hits(scheme, reads, hits),
        )
        return hits.take(ranks == 0)

    def align_split_reads(self, reads: EncodedSequences, min_scores: np.ndarray) -> HitBatch:
        """Align each read locally, then recursively the unaligned flanks of each alignment."""
        batches = [self.align_reads(reads, min_scores)]
        thresholds = self.null_model.distribution.compute_thresholds(reads.lengths)
        min_scores = np.maximum(min_scores, thresholds)
        rows = batches[0].rows
        starts, ends = np.zeros(len(rows), np.int64), reads.lengths[rows["read"]]
        while True:
            read_indices = np.tile(rows["read"], 2)
            starts, ends = np.append(starts, rows["end"]), np.append(rows["start"], ends)
            keep = (ends - starts) * self.scheme.max_residue_score >= min_scores[read_indices]
            if not keep.any():
                return concatenate_hits(batches)
            read_indices, starts, ends = read_indices[keep], starts[keep], ends[keep]
            flank_starts = reads.starts[read_indices] + starts
            flanks = EncodedSequences(reads.codes, flank_starts, ends - starts)
            batches.append(self.align_reads(flanks, min_scores[read_indices]))
            rows = batches[-1].rows
            starts, ends = starts[rows["read"]], ends[rows["read"]]
            rows["read"], rows["is_optimal"] = read_indices[rows["read"]], 0
            rows["start"] += starts
            rows["end"] += starts
