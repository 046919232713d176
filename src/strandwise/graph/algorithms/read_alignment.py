"""Aligns a batch of reads: chooses each read's method, and resolves tangle artifacts."""

from dataclasses import dataclass

import numpy as np

from strandwise.alignment.modes import GLOBAL, LOCAL
from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.errors import InputError
from strandwise.graph.algorithms.exact_alignment import ExactAligner
from strandwise.graph.algorithms.graph_cache import PreparedGraph
from strandwise.graph.algorithms.projection import ReferenceProjector
from strandwise.graph.algorithms.seeded.alignment import SeededAligner
from strandwise.graph.kernels.hits import HitBatch, concatenate_hits
from strandwise.graph.kernels.minimizers import WINDOW_OVERHANG
from strandwise.graph.model.kernel_scoring import AlignmentScheme
from strandwise.graph.options import AlignOptions

MAX_AUTO_EXACT_CELLS = 10**8  # `auto` is exact for a read whose matrix is no larger
MIN_PRUNING_COLUMNS = 6000
_SCORE_LIMIT = 1 << 59


def _is_best_of_read(hits: HitBatch) -> np.ndarray:
    return np.diff(hits.rows["read"], prepend=-1) > 0


@dataclass(frozen=True)
class ReadAligner:
    """Everything that a task needs to align reads. It is sent to each worker once.

    Raises:
        InputError: The method or the mode cannot be used with this graph.
    """

    prepared: PreparedGraph
    scheme: AlignmentScheme
    options: AlignOptions
    projector: ReferenceProjector | None = None
    uses_cpu_only: bool = True

    def __post_init__(self) -> None:
        if self.options.method == "seeded" and not self.scheme.scoring.alphabet.is_nucleic:
            raise InputError("the seeded method requires DNA or RNA; use the exact method")
        arrays = self.prepared.linearized.arrays
        if self.scheme.mode == GLOBAL and (
            not arrays.is_source.any() or np.diff(arrays.successor_offsets).all()
        ):
            raise InputError(
                f"{self.prepared.graph.source or 'the graph'} has no source or no sink, which a "
                "global alignment requires; use the semiglobal mode"
            )

    @property
    def is_always_exact(self) -> bool:
        is_nucleic = self.scheme.scoring.alphabet.is_nucleic
        return self.options.method == "exact" or self.scheme.mode == GLOBAL or not is_nucleic

    @property
    def max_exact_length(self) -> int:
        """The length of the longest read that is aligned by the exact method."""
        if self.is_always_exact:
            return np.iinfo(np.int64).max
        if self.options.method == "seeded":
            return 0
        return MAX_AUTO_EXACT_CELLS // self.prepared.linearized.column_count

    @property
    def can_prune(self) -> bool:
        """Whether seeded alignments are possible, and cheap beside the score pass they prune."""
        return (
            self.uses_cpu_only
            and self.scheme.mode != GLOBAL
            and self.scheme.scoring.alphabet.is_nucleic
            and self.prepared.linearized.column_count >= MIN_PRUNING_COLUMNS
        )

    def align_reads(self, reads: EncodedSequences) -> HitBatch:
        """Return the hits to report, in no particular order."""
        hits = self._align_by_length(reads, np.arange(len(reads.lengths)), untangled=False)
        return self._resolve_tangle_artifacts(reads, hits)

    def _compute_min_scores(self, lengths: np.ndarray) -> np.ndarray:
        """By default a perfect match is reported even if it is not significant, at quality 0."""
        if self.options.min_score is not None:
            min_score = min(max(self.options.min_score, -_SCORE_LIMIT), _SCORE_LIMIT)
            return np.full(len(lengths), min_score)
        if self.scheme.mode != LOCAL:
            return np.full(len(lengths), -_SCORE_LIMIT)
        thresholds = self.prepared.null_model.distribution.compute_thresholds(lengths)
        return np.minimum(thresholds, lengths * self.scheme.max_residue_score)

    def _align_by_method(
        self, reads: EncodedSequences, indices: np.ndarray, exact: bool, untangled: bool
    ) -> HitBatch:
        """Align the reads at `indices` by one method, to the graph with or without its tangles."""
        if not len(indices):
            return concatenate_hits([])
        prepared, scheme, subset = self.prepared, self.scheme, reads.take(indices)
        graph = prepared.untangled if untangled else prepared.linearized
        seeded = None
        if prepared.index is not None:
            seeded = SeededAligner(graph, prepared.index, scheme, prepared.null_model)
        if exact:
            schedule = prepared.untangled_schedule if untangled else prepared.schedule
            aligner = ExactAligner(
                graph,
                schedule,
                scheme,
                prepared.null_model,
                seeded if self.can_prune else None,
                None if untangled else prepared.block_filter,
            )
            splits_reads = self.options.method == "auto" and scheme.mode == LOCAL
            align = aligner.align_split_reads if splits_reads else aligner.align_reads
        else:
            assert seeded is not None
            align = seeded.align_reads
        hits = align(subset, self._compute_min_scores(subset.lengths))
        hits.rows["read"] = indices[hits.rows["read"]]
        return hits

    def _align_by_length(
        self, reads: EncodedSequences, indices: np.ndarray, untangled: bool
    ) -> HitBatch:
        """Align the reads at `indices`. Rows are sorted by read, then by descending score."""
        lengths = reads.lengths[indices]
        is_exact = lengths <= self.max_exact_length
        seeded = self._align_by_method(reads, indices[~is_exact], False, untangled)
        if self.options.method == "auto":  # a read shorter than a minimizer window may have no seed
            is_exact |= (lengths <= WINDOW_OVERHANG) & ~np.isin(indices, seeded.rows["read"])
        exact = self._align_by_method(reads, indices[is_exact & (lengths > 0)], True, untangled)
        hits = concatenate_hits([batch for batch in (exact, seeded) if len(batch.rows)])
        return hits.take(np.lexsort((-hits.rows["score"], hits.rows["read"])))

    def _resolve_tangle_artifacts(self, reads: EncodedSequences, hits: HitBatch) -> HitBatch:
        """Realign the reads whose best hit is a tangle artifact to the graph without tangles.

        A significant realignment replaces the artifact, unless the exact method reports the
        artifact and it scores more. An artifact is reported only as a read's best hit, and under
        the default threshold of local mode only if it is a perfect match.
        """
        rows, scheme = hits.rows, self.scheme
        is_artifact, is_best = rows["is_tangle_artifact"] > 0, _is_best_of_read(hits)
        if not is_artifact.any() or scheme.mode == GLOBAL:
            return hits
        is_reported = ~is_artifact | is_best
        if scheme.mode == LOCAL and self.options.min_score is None:
            is_perfect = rows["score"] == reads.lengths[rows["read"]] * scheme.max_residue_score
            is_reported &= ~is_artifact | is_perfect
        is_retried = is_artifact & is_best
        artifacts = rows[is_retried]

        realigned = self._align_by_length(reads, artifacts["read"], untangled=True)
        is_best_realigned = _is_best_of_read(realigned)
        best = realigned.rows[is_best_realigned]
        artifact_indices = np.searchsorted(artifacts["read"], best["read"])
        is_tie = best["score"] >= artifacts["score"][artifact_indices]
        was_optimal = artifacts["is_optimal"][artifact_indices] > 0
        realigned.rows["is_optimal"][is_best_realigned] = is_tie & was_optimal
        distribution = self.prepared.null_model.distribution
        replaces = best["score"] >= distribution.compute_thresholds(reads.lengths[best["read"]])
        replaces &= best["is_tangle_artifact"] == 0
        if self.options.method == "exact":
            replaces &= is_tie | ~is_reported[is_retried][artifact_indices]

        replaced_reads = best["read"][replaces]
        is_replacement = np.isin(realigned.rows["read"], replaced_reads)
        is_replacement &= realigned.rows["is_tangle_artifact"] == 0
        is_reported &= ~np.isin(rows["read"], replaced_reads)
        return concatenate_hits([hits.take(is_reported), realigned.take(is_replacement)])
