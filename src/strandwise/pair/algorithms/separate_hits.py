"""Finds the separate hits (HSPs) of a query within one target.

The first hit is the best local alignment. Each further one is the best in what remains of the
target, so no two share a target residue. A long target is cut into overlapping chunks, and only
those with a high enough score are aligned.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from strandwise.alignment.modes import LOCAL
from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.pair.algorithms.batch_alignment import align_pairs
from strandwise.pair.algorithms.inter_sequence import (
    MIN_CHUNK_STEP,
    compute_local_scores,
    split_into_chunks,
)
from strandwise.pair.kernels.full_matrix import QUERY_END, TARGET_END, TARGET_START
from strandwise.pair.model.kernel_scoring import KernelScoring
from strandwise.pair.model.padded_sequences import list_strand_indices

CHUNK_STEP_IN_SPANS = 2


class QueryStrands(NamedTuple):
    """All strands of each query, as read and with low-complexity regions masked."""

    scheme: KernelScoring
    strand_count: int
    unmasked: EncodedSequences
    masked: EncodedSequences
    is_masked: np.ndarray


class TargetSearch(NamedTuple):
    """A query, its masked score against a target, and the masked score that further hits need."""

    query: int
    best_score: int
    min_further_score: int


class SeparateHit(NamedTuple):
    """Hits sort best first, by the tie rule of `align`."""

    negated_score: int
    is_minus: int
    query_end: int
    target_end: int
    target_start: int
    masked_score: int


@dataclass
class _Cluster:
    """Overlapping ranges of one target, as (start, stop), which no other cluster overlaps."""

    index: int
    search: TargetSearch
    unaligned_ranges: list[tuple[int, int]]
    candidates: dict[tuple[int, int], SeparateHit] = field(default_factory=dict)
    hits: list[SeparateHit] = field(default_factory=list)

    def accept_hits(self, max_count: int, max_substitution: int) -> None:
        """Accept the best candidates, until one leaves ranges that must be aligned again."""
        self.unaligned_ranges = []
        while self.candidates and not self.unaligned_ranges:
            hit, min_score = min(self.candidates.values()), self._get_min_score(max_count)
            if -hit.negated_score < min_score:
                return
            self.hits.append(hit)
            min_score = self._get_min_score(max_count)
            for start, stop in list(self.candidates):
                if start < hit.target_end and stop > hit.target_start:
                    del self.candidates[start, stop]
                    for part in ((start, hit.target_start), (hit.target_end, stop)):
                        if (part[1] - part[0]) * max_substitution >= min_score:
                            self.unaligned_ranges.append(part)

    def _get_min_score(self, max_count: int) -> float:
        _, best_score, min_further_score = self.search
        if not self.hits:
            return max(min(best_score, min_further_score), 1)
        count = sum(hit.masked_score >= min_further_score for hit in self.hits) if max_count else 0
        return np.inf if 0 < max_count <= count else min_further_score


def _list_clusters(
    queries: QueryStrands, index: int, search: TargetSearch, target: EncodedSequences
) -> list[_Cluster]:
    if target.lengths[0] <= MIN_CHUNK_STEP:
        return [_Cluster(index, search, [(0, int(target.lengths[0]))])]
    strands = queries.masked.take(
        list_strand_indices(np.array([search.query]), queries.strand_count)
    )
    span = int(queries.scheme.compute_max_span(strands.lengths[0]))
    chunks = split_into_chunks(target, span, CHUNK_STEP_IN_SPANS)[0]
    if chunks.size > 1:
        scores = compute_local_scores(queries.scheme, strands, chunks).max(0)
        chunks = chunks.take(scores >= min(search.best_score, search.min_further_score))
    clusters: list[_Cluster] = []
    starts = chunks.starts - target.starts[0]
    for start, stop in zip(starts.tolist(), (starts + chunks.lengths).tolist(), strict=True):
        if not clusters or start >= clusters[-1].unaligned_ranges[-1][1]:
            clusters.append(_Cluster(index, search, []))
        clusters[-1].unaligned_ranges.append((start, stop))
    return clusters


def _align_ranges(
    queries: QueryStrands, clusters: list[_Cluster], targets: EncodedSequences
) -> None:
    """Add the best alignment of each unaligned range to its cluster's candidates."""
    items = [(cluster, bounds) for cluster in clusters for bounds in cluster.unaligned_ranges]
    indices, query_indices, starts, stops = np.array(
        [(cluster.index, cluster.search.query, *bounds) for cluster, bounds in items]
    ).T
    scheme, strand_count = queries.scheme, queries.strand_count
    strands = list_strand_indices(query_indices, strand_count)
    ranges = EncodedSequences(targets.codes, targets.starts[indices] + starts, stops - starts)
    alignments = align_pairs(
        scheme, LOCAL, queries.unmasked.take(strands),
        ranges.take(np.arange(ranges.size).repeat(strand_count)), strand_count=strand_count,
    )  # fmt: skip
    is_minus = alignments.scores.reshape(-1, strand_count).argmax(1)
    best = np.arange(ranges.size) * strand_count + is_minus
    scores, results = alignments.scores[best], alignments.results[best]
    hit_starts, hit_ends = results[:, TARGET_START], results[:, TARGET_END]
    masked_scores, is_masked = scores.copy(), queries.is_masked[query_indices]
    if is_masked.any():
        hit_ranges = EncodedSequences(
            ranges.codes, ranges.starts + hit_starts, hit_ends - hit_starts
        )
        pairs = queries.masked.take(strands[best][is_masked]), hit_ranges.take(is_masked)
        masked_scores[is_masked] = align_pairs(scheme, LOCAL, *pairs, trace=False).scores
    fields = [-scores, is_minus, results[:, QUERY_END], starts + hit_ends, starts + hit_starts]
    rows = np.column_stack([*fields, np.minimum(masked_scores, scores)]).tolist()
    for (cluster, bounds), row in zip(items, rows, strict=True):
        cluster.candidates[bounds] = SeparateHit(*row)


def _select_hits(
    hits: list[SeparateHit], search: TargetSearch, max_count: int
) -> list[SeparateHit]:
    """Keep the significant hits. If there is none, the best hit stands for the whole target."""
    selected = [hit for hit in sorted(hits) if hit.masked_score >= search.min_further_score]
    if hits and not selected:
        best = min(hits)
        return [best._replace(masked_score=min(search.best_score, -best.negated_score))]
    return selected[: max_count or None]


def find_separate_hits(
    queries: QueryStrands, searches: list[TargetSearch], targets: EncodedSequences, max_count: int
) -> list[list[SeparateHit]]:
    """Return up to `max_count` hits, or all for 0, for each search and its target."""
    clusters = [
        cluster
        for index, search in enumerate(searches)
        for cluster in _list_clusters(queries, index, search, targets.take(slice(index, index + 1)))
    ]
    active_clusters = clusters
    while active_clusters := [cluster for cluster in active_clusters if cluster.unaligned_ranges]:
        _align_ranges(queries, active_clusters, targets)
        for cluster in active_clusters:
            cluster.accept_hits(max_count, queries.scheme.scoring.max_score)
    hit_lists: list[list[SeparateHit]] = [[] for _ in searches]
    for cluster in clusters:
        hit_lists[cluster.index] += cluster.hits
    return [_select_hits(*item, max_count) for item in zip(hit_lists, searches, strict=True)]
