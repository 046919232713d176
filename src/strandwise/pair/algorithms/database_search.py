"""Scores many queries against a database that is read once, then aligns the best hits."""

import collections
import functools
import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np

from strandwise.alignment.modes import LOCAL
from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.columns.ragged_array import sum_rows
from strandwise.pair.algorithms.batch_alignment import align_pairs
from strandwise.pair.algorithms.composition_statistics import (
    LAMBDA_RATIOS,
    build_ratio_histograms,
    compute_adjusted_evalues,
)
from strandwise.pair.algorithms.inter_sequence import compute_local_scores
from strandwise.pair.algorithms.karlin_altschul import LINEAR_PHASE_MESSAGE, get_gumbel_parameters
from strandwise.pair.algorithms.low_complexity import mask_low_complexity
from strandwise.pair.algorithms.separate_hits import QueryStrands, TargetSearch, find_separate_hits
from strandwise.pair.algorithms.top_hits import HIT_DTYPE, HIT_FIELDS, TopHits, rank_hits
from strandwise.pair.kernels.full_matrix import TARGET_END, TARGET_START
from strandwise.pair.model.alignment_batch import AlignmentBatch
from strandwise.pair.model.kernel_scoring import KernelScoring
from strandwise.pair.model.padded_sequences import (
    build_strands,
    compute_perfect_scores,
    copy_padded,
    list_strand_indices,
)
from strandwise.pair.options import SearchOptions
from strandwise.parallel import Progress, Runner, split_by_cost
from strandwise.seq import SequenceBatch
from strandwise.seq.record_names import get_record_names

Result = TypeVar("Result")

SCORING_TASK_CELLS = 1 << 32
ALIGNMENT_TASK_CELLS = 1 << 26
# A query costs at least this many rows, which also bounds the size of a task's score matrix.
MIN_QUERY_COST = 100
# The search space can shrink, by less than this factor, when many very short records follow.
SEARCH_SPACE_MARGIN = 20
# By default, a target's later HSPs must be this significant, or else be perfect matches.
DEFAULT_FURTHER_EVALUE = 1e-3
# A hit is a query and a target. An HSP is one of its alignments, within `start` to `stop`.
HSP_DTYPE = np.dtype([(name, np.int64) for name in (*HIT_FIELDS, "masked_score", "start", "stop")])

_logger = logging.getLogger("strandwise")


@dataclass(frozen=True)
class _SharedInput:
    queries: QueryStrands
    top: int


@dataclass(frozen=True)
class _ScoringTask:
    """Some queries against consecutive targets, whose database indices start at `first_target`."""

    query_indices: np.ndarray
    min_scores: np.ndarray
    targets: EncodedSequences
    first_target: int


class _TaskContext(NamedTuple):
    """What the collector needs of a scoring task, and is not sent to a worker."""

    batch: SequenceBatch
    batch_codes: EncodedSequences
    progress: float


class _HitTask(NamedTuple):
    hits: np.ndarray
    targets: EncodedSequences


def _score_targets(shared: _SharedInput, task: _ScoringTask) -> tuple[np.ndarray, np.ndarray]:
    """Return the top hits by masked score, and each query's lambda-ratio histogram."""
    scheme, shape = (
        shared.queries.scheme,
        (len(task.query_indices), shared.queries.strand_count, -1),
    )
    queries = shared.queries.masked.take(list_strand_indices(task.query_indices, shape[1]))
    histograms = build_ratio_histograms(scheme.scoring, queries, task.targets)
    strand_scores = compute_local_scores(scheme, queries, task.targets).reshape(shape)
    scores, min_scores = strand_scores.max(1), task.min_scores
    if 0 < shared.top < task.targets.size:
        min_scores = np.maximum(min_scores, np.partition(scores, -shared.top)[:, -shared.top])
    rows, columns = np.nonzero(scores >= min_scores[:, None])
    hits = np.empty(len(rows), HIT_DTYPE)
    hits["query"], hits["target"] = task.query_indices[rows], task.first_target + columns
    hits["score"], hits["is_minus"] = (
        scores[rows, columns],
        strand_scores[rows, :, columns].argmax(1),
    )
    return rank_hits(hits, shared.top), histograms.reshape(shape).sum(1)


def _rescore_hits(shared: _SharedInput, task: _HitTask) -> np.ndarray:
    """Return one HSP for each hit, which spans the target and has the unmasked score and strand."""
    scheme, strand_count, unmasked, _, is_masked = shared.queries
    hsps, indices = _convert_to_hsps(task.hits), np.flatnonzero(is_masked[task.hits["query"]])
    queries = unmasked.take(list_strand_indices(hsps["query"][indices], strand_count))
    targets = task.targets.take(indices.repeat(strand_count))
    scores = align_pairs(scheme, LOCAL, queries, targets, trace=False).scores.reshape(
        -1, strand_count
    )
    hsps["score"][indices], hsps["is_minus"][indices] = scores.max(1), scores.argmax(1)
    hsps["masked_score"], hsps["stop"] = (
        np.minimum(task.hits["score"], hsps["score"]),
        task.targets.lengths,
    )
    return hsps


def _split_hits(
    min_further_scores: np.ndarray, max_count: int, shared: _SharedInput, task: _HitTask
) -> np.ndarray:
    """Return the separate HSPs of each hit, best first."""
    query_indices = task.hits["query"]
    fields = query_indices, task.hits["score"], min_further_scores[query_indices]
    searches = [TargetSearch(*row) for row in np.column_stack(fields).tolist()]
    hit_lists = find_separate_hits(shared.queries, searches, task.targets, max_count)
    hsps = _convert_to_hsps(task.hits.repeat([len(hits) for hits in hit_lists]))
    columns = np.array([hit for hits in hit_lists for hit in hits], np.int64).reshape(-1, 6).T
    negated_scores, hsps["is_minus"], _, hsps["stop"], hsps["start"], hsps["masked_score"] = columns
    hsps["score"] = -negated_scores
    return hsps


def _convert_to_hsps(hits: np.ndarray) -> np.ndarray:
    hsps = np.zeros(len(hits), HSP_DTYPE)
    hsps[list(HIT_FIELDS)] = hits
    return hsps


def _align_hsps(shared: _SharedInput, task: _HitTask) -> AlignmentBatch:
    """Align each HSP to its range of the target, which is all that `task.targets` holds."""
    hsps, (scheme, strand_count, unmasked, _, _) = task.hits, shared.queries
    queries = unmasked.take(hsps["query"] * strand_count + hsps["is_minus"])
    alignments = align_pairs(scheme, LOCAL, queries, task.targets)
    alignments.results[:, [TARGET_START, TARGET_END]] += hsps["start"][:, None]
    return alignments.build_batch(np.arange(len(hsps)), hsps["is_minus"])


class DatabaseSearch:
    """One search. The database's size and composition are accumulated while it is read."""

    def __init__(
        self, scheme: KernelScoring, queries: SequenceBatch, options: SearchOptions, runner: Runner
    ) -> None:
        self._scoring = scoring = scheme.scoring
        self._queries, self._options, self._runner = queries, options, runner
        self._gumbel = get_gumbel_parameters(scheme)
        if self._gumbel is None:
            _logger.warning(LINEAR_PHASE_MESSAGE)
        strand_count, codes = (
            scoring.count_strands(options.strand),
            scoring.alphabet.encode(queries),
        )
        masked_codes = mask_low_complexity(scoring, codes) if options.mask else codes
        masked_counts = sum_rows(masked_codes.data != codes.data, codes.offsets)
        self._lengths = np.diff(codes.offsets)
        for index in np.flatnonzero(masked_counts > self._lengths / 2).tolist():
            _logger.warning(
                "%s: %d of %d residues are low-complexity and do not count towards E-values; "
                "--no-mask includes them",
                *(queries.get_location(index), masked_counts[index], self._lengths[index]),
            )
        strands = (build_strands(scoring, x, strand_count) for x in (codes, masked_codes))
        self._strands = QueryStrands(
            scheme, strand_count, next(strands), next(strands), masked_counts > 0
        )
        self._shared = _SharedInput(self._strands, options.top)
        self._residue_count = self._record_count = 0
        self._histograms = np.zeros((len(queries), len(LAMBDA_RATIOS)))

    def _compute_search_spaces(self) -> np.ndarray:
        """Return each query's search space in the part of the database read so far."""
        assert self._gumbel
        database_size = self._residue_count, self._record_count
        spaces = self._gumbel.compute_search_spaces(self._lengths, *database_size)
        return self._strands.strand_count * spaces

    def _compute_min_scores(self) -> np.ndarray:
        """Return masked scores below which no hit can pass, as E-values grow with the database."""
        if self._gumbel is None or math.isinf(self._options.evalue):
            return (~self._strands.is_masked).astype(np.int64)
        evalue = self._options.evalue * SEARCH_SPACE_MARGIN
        return self._gumbel.compute_min_scores(evalue, self._compute_search_spaces())

    def _generate_scoring_tasks(
        self, batches: Iterator[SequenceBatch], contexts: collections.deque[_TaskContext]
    ) -> Iterator[_ScoringTask]:
        query_indices = np.flatnonzero(self._lengths)
        costs = (
            np.maximum(self._lengths[query_indices], MIN_QUERY_COST) * self._strands.strand_count
        )
        max_cells = SCORING_TASK_CELLS * self._runner.batch_scale
        for batch in batches:
            codes = self._scoring.alphabet.encode(batch)
            self._residue_count += len(codes.data)
            self._record_count += len(codes)
            targets, min_scores = build_strands(self._scoring, codes), self._compute_min_scores()
            query_ranges = list(split_by_cost(costs, max_cells / max(len(codes.data), 1 << 16)))
            # Splitting the targets fills lanes less evenly, so only idle threads justify it.
            split_count = -(-self._runner.threads // max(len(query_ranges), 1))
            split_count = 1 if batch.first_index else split_count
            max_length = (len(codes.data) + len(codes)) / split_count + 1
            for start, stop in split_by_cost(targets.lengths, max_length):
                task_targets = copy_padded(targets.take(slice(start, stop)))
                for first, last in query_ranges:
                    indices, fraction = (
                        query_indices[first:last],
                        costs[first:last].sum() / costs.sum(),
                    )
                    contexts.append(_TaskContext(batch, targets, (stop - start) * fraction))
                    first_target = batch.first_index + start
                    yield _ScoringTask(indices, min_scores[indices], task_targets, first_target)

    def _collect_top_hits(self, batches: Iterator[SequenceBatch]) -> TopHits:
        top_hits = TopHits(self._options.top)
        contexts: collections.deque[_TaskContext] = collections.deque()
        tasks = self._generate_scoring_tasks(batches, contexts)
        with Progress("searching", unit="targets") as progress:
            results = self._runner.map_with_tasks(_score_targets, self._shared, tasks)
            for task, (hits, histograms) in results:
                context = contexts.popleft()
                self._histograms[task.query_indices] += histograms
                top_hits.add_hits(hits, context.batch, context.batch_codes)
                progress.advance(context.progress)
        return top_hits

    def _compute_evalues(self, hits: np.ndarray, score_field: str) -> np.ndarray:
        """Return the E-values of hits that are sorted by query."""
        evalues = np.full(len(hits), math.nan)
        if self._gumbel is not None:
            spaces = self._compute_search_spaces()
            queries, starts = np.unique(hits["query"], return_index=True)
            for query, start, stop in zip(queries, starts, [*starts[1:], len(hits)], strict=False):
                evalues[start:stop] = compute_adjusted_evalues(
                    self._gumbel,
                    hits[score_field][start:stop],
                    spaces[query],
                    self._histograms[query],
                )
        return evalues

    def _map_hits(
        self,
        function: Callable[[_SharedInput, _HitTask], Result],
        hits: np.ndarray,
        targets: EncodedSequences,
    ) -> Iterator[tuple[Result, slice]]:
        """Run `function` on ranges of `hits`, and yield each result with its range."""
        cell_counts = self._lengths[hits["query"]] * targets.lengths
        max_cells = ALIGNMENT_TASK_CELLS * self._runner.batch_scale
        ranges = [slice(*bounds) for bounds in split_by_cost(cell_counts, max_cells)]
        tasks = (_HitTask(hits[rows], copy_padded(targets.take(rows))) for rows in ranges)
        return zip(self._runner.map(function, self._shared, tasks), ranges, strict=True)

    def _compute_min_further_scores(self) -> np.ndarray:
        """Return the masked score that each query's second and later HSPs in a target need."""
        evalue, is_default = self._options.evalue, self._options.max_hsps is None
        min_scores = np.ones(len(self._lengths), np.int64)
        if self._gumbel and (is_default or not math.isinf(evalue)):
            evalue = min(evalue, DEFAULT_FURTHER_EVALUE) if is_default else evalue
            min_scores = self._gumbel.compute_min_scores(evalue, self._compute_search_spaces())
        if not is_default:
            return min_scores
        queries = self._strands.unmasked.take(slice(None, None, self._strands.strand_count))
        perfect_scores = np.maximum(compute_perfect_scores(self._scoring, queries), 1)
        return np.minimum(min_scores, perfect_scores) if self._gumbel else perfect_scores

    def _find_hsps(self, top_hits: TopHits) -> np.ndarray:
        """Return the HSPs of the top hits, with those of each hit adjacent and best first."""
        hits, max_hsps = top_hits.prune_hits(), self._options.max_hsps
        hits = hits[~(self._compute_evalues(hits, "score") > self._options.evalue)]  # NaN passes
        function: Callable[[_SharedInput, _HitTask], np.ndarray] = _rescore_hits
        if self._scoring.alphabet.is_nucleic if max_hsps is None else max_hsps != 1:
            min_scores = self._compute_min_further_scores()
            function = functools.partial(_split_hits, min_scores, max_hsps or 0)
        results = self._map_hits(function, hits, top_hits.get_targets(hits)[1])
        return np.concatenate([np.empty(0, HSP_DTYPE), *(hsps for hsps, _ in results)])

    def iter_hits(self, batches: Iterator[SequenceBatch]) -> Iterator[AlignmentBatch]:
        """Read the database, then yield the aligned hits in their final order."""
        top_hits = self._collect_top_hits(batches)
        hsps = self._find_hsps(top_hits)
        evalues = self._compute_evalues(hsps, "masked_score")
        indices = np.flatnonzero(~(evalues > self._options.evalue) & (hsps["score"] > 0))
        indices = indices[_order_by_best_hsp(hsps[indices])]
        hsps, evalues = hsps[indices], evalues[indices]
        bits = self._gumbel.compute_bit_scores(hsps["score"]) if self._gumbel else evalues
        target_names, targets = top_hits.get_targets(hsps)
        ranges = EncodedSequences(
            targets.codes, targets.starts + hsps["start"], hsps["stop"] - hsps["start"]
        )
        with Progress("aligning", len(hsps), "hits") as progress:
            for batch, rows in self._map_hits(_align_hsps, hsps, ranges):
                query_names = get_record_names(self._queries, hsps["query"][rows])
                progress.advance(len(batch))
                yield replace(
                    batch,
                    query=replace(batch.query, names=query_names),
                    target=replace(
                        batch.target, names=target_names[rows], lengths=targets.lengths[rows]
                    ),
                    evalues=evalues[rows],
                    bits=bits[rows],
                )


def _order_by_best_hsp(hsps: np.ndarray) -> np.ndarray:
    """Return the order by query, decreasing best score of the target, and database order."""
    is_first = (np.diff(hsps["query"], prepend=-1) != 0) | (
        np.diff(hsps["target"], prepend=-1) != 0
    )
    best_scores = hsps["score"][is_first][np.cumsum(is_first) - 1]
    return np.lexsort((hsps["target"], -best_scores, hsps["query"]))
