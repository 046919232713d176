"""A scoring scheme with an alignment mode, and the tables that the graph kernels take."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from strandwise.alignment.scoring import Scoring, ScoringDefaults
from strandwise.graph.kernels.hits import OperationScorer
from strandwise.graph.kernels.scoring_types import SCORE_TABLE_WIDTH, KernelCosts

GRAPH_DEFAULTS = ScoringDefaults(2, 4, 6, 2)

MAX_MAPPING_QUALITY = 60
QUALITY_PER_MISMATCH = 15


@dataclass(frozen=True, eq=False)
class AlignmentScheme:
    """The scores and the mode of a graph alignment."""

    scoring: Scoring
    mode: int

    @property
    def max_residue_score(self) -> int:
        return max(self.scoring.max_score, 0)

    @property
    def costs(self) -> KernelCosts:
        scoring = self.scoring
        pieces = [(scoring.gap_open, scoring.gap_extend), *filter(None, [scoring.long_gap])]
        gap_opens, gap_extends = zip(*pieces, strict=True)
        return KernelCosts(self.mode, gap_opens, gap_extends, self.max_residue_score)

    @cached_property
    def mismatch_cost(self) -> int:
        """The score lost when a typical match becomes a mismatch, or two gaps if cheaper."""
        is_unambiguous = self.scoring.is_unambiguous
        scores = self.scoring.matrix[np.ix_(is_unambiguous, is_unambiguous)]
        off_diagonal = scores[~np.eye(len(scores), dtype=bool)]
        penalty = -np.median(off_diagonal) if len(off_diagonal) else 0
        return max(1, int(np.median(scores.diagonal()) + min(penalty, 2 * self.scoring.gap_open)))

    @property
    def secondary_margin(self) -> int:
        """The score difference beyond which a secondary alignment leaves mapping quality alone."""
        return self.mismatch_cost * MAX_MAPPING_QUALITY // QUALITY_PER_MISMATCH

    def compute_gap_cost(self, lengths: np.ndarray | int) -> np.ndarray:
        """Return the cost of gaps of `lengths`. Length 0 costs gap_open - gap_extend."""
        costs, extensions = self.costs, np.asarray(lengths) - 1
        return np.minimum(
            costs.gap_opens[0] + extensions * costs.gap_extends[0],
            costs.gap_opens[-1] + extensions * costs.gap_extends[-1],
        )

    def build_score_table(self, dtype: DTypeLike, offset: int = 0) -> np.ndarray:
        """Return the flat table of substitution scores plus `offset`. Padding scores 0."""
        size = len(self.scoring.matrix)
        table = np.zeros((size, SCORE_TABLE_WIDTH), dtype)
        table[:, :size] = self.scoring.matrix.T + offset
        return table.ravel()

    def build_operation_scorer(self, graph_codes: np.ndarray) -> OperationScorer:
        return OperationScorer(graph_codes, self.build_score_table(np.int64), self.costs)
