"""Aligns one large pair, filling only the tiles through which a good enough path can pass.

A tile is skipped if no cell on its edges can reach a required score even with a perfect remainder,
which leaves a band around the optimal path (Ukkonen 1985). The required score starts near the
perfect one and is lowered until a path reaches it; that path is then optimal. Tiles whose edges do
not change are not refilled, so unrelated sequences cost about one full matrix.
"""

import math

from strandwise.pair.algorithms.checkpointed_alignment import iter_matrices
from strandwise.pair.kernels.full_matrix import LOSING_SCORE
from strandwise.pair.kernels.tiled_matrix import NO_MIN_SCORE
from strandwise.pair.model.pair_alignments import PairAlignments

# The slack is the distance of the required score from the perfect one, as a fraction of the gain.
INITIAL_SLACK, MIN_SLACK_GROWTH, MAX_SLACK_GROWTH, SLACK_MARGIN = 1 / 32, 2, 4, 1.1
# Above MAX_TRIAL_SLACK, tiles are pruned only if the projected slack is at most MAX_USEFUL_SLACK.
MAX_TRIAL_SLACK, MAX_USEFUL_SLACK = 0.25, 0.8


class _StrandSearch:
    """One strand's matrix. Its optimal score lies between `end.score` and `max_score`."""

    def __init__(self, alignments: PairAlignments, index: int, thread_count: int) -> None:
        self.index, self._mode, self._thread_count = index, alignments.mode, thread_count
        query, target = (
            alignments.queries.get_sequence(index),
            alignments.targets.get_sequence(index),
        )
        self._matrices = iter_matrices(alignments.scheme, self._mode, query, target)
        self.matrix = next(self._matrices)
        self.end = self.matrix.find_end(self._mode)
        self._perfect_score = (
            self.matrix.compute_score_bound(self._mode) if self.matrix.can_prune else -LOSING_SCORE
        )
        self.max_score = self._perfect_score
        self._slack, self.projected_slack = INITIAL_SLACK, 0.0
        self.is_exact, known_scores = False, alignments.known_scores
        self._known_score = None if known_scores is None else int(known_scores[index])

    def _choose_min_score(self, required_score: int) -> int:
        if not self.matrix.can_prune:
            return NO_MIN_SCORE
        min_score = max(required_score, self.end.score)
        if self._known_score is not None:
            return max(min_score, self._known_score)
        if (
            self._slack > MAX_TRIAL_SLACK
            and max(self._slack, self.projected_slack) > MAX_USEFUL_SLACK
        ):
            return min_score
        return max(min_score, self._perfect_score - math.ceil(self._slack * self.matrix.max_gain))

    def advance(self, required_score: int) -> None:
        """Make one attempt, which need not find a path below `required_score`."""
        min_score = self._choose_min_score(required_score)
        while not self.matrix.fill(self._thread_count, self._mode, min_score):
            self.matrix = next(self._matrices)
        self.end = self.matrix.find_end(self._mode)
        self.is_exact = self.end.score >= min_score
        self.max_score = max(self.end.score, min_score - 1)
        if not self.is_exact:
            frontier_bound, progress = self.matrix.measure_frontier(self._mode)
            loss = (self._perfect_score - frontier_bound) / max(self.matrix.max_gain, 1)
            self.projected_slack = SLACK_MARGIN * loss / progress
            slack = max(self.projected_slack, MIN_SLACK_GROWTH * self._slack)
            self._slack = min(slack, MAX_SLACK_GROWTH * self._slack)


def align_large_pair(alignments: PairAlignments, indices: list[int], thread_count: int) -> None:
    """Find the best of the non-empty strands at `indices`, and trace it if paths are required."""
    searches = [_StrandSearch(alignments, index, thread_count) for index in indices]
    while True:
        best = max(searches, key=lambda search: search.end.score)
        # To replace the best path, a later strand must exceed it and an earlier one must equal it.
        required_scores = {x: best.end.score + (x.index > best.index) for x in searches}
        unfinished = [x for x in searches if x.max_score >= required_scores[x] and not x.is_exact]
        if not unfinished:
            break
        search = min(unfinished, key=lambda search: search.projected_slack)
        search.advance(required_scores[search])
    alignments.scores[indices] = LOSING_SCORE
    alignments.scores[best.index] = best.end.score
    if alignments.trace:
        alignments.store_path(best.index, best.matrix.trace_path(alignments.mode, best.end))
