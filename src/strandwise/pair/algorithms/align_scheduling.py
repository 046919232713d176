"""Pairs up the records of two streams, splits the pairs into tasks, and aligns them."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from strandwise.alignment.modes import LOCAL
from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.errors import InputError
from strandwise.pair.algorithms.batch_alignment import align_pairs
from strandwise.pair.algorithms.target_windows import align_in_windows
from strandwise.pair.model.alignment_batch import AlignedRegions, AlignmentBatch
from strandwise.pair.model.kernel_scoring import KernelScoring
from strandwise.pair.model.padded_sequences import build_strands
from strandwise.pair.model.pair_alignments import PairAlignments
from strandwise.parallel import Progress, Runner, split_by_cost
from strandwise.seq import SequenceBatch
from strandwise.seq.record_names import get_record_names
from strandwise.seq.records import pack_records

TASK_CELLS = 1 << 28
MIN_WINDOWED_QUERIES = 64  # in a task, to fill the lanes of `align_in_windows`
MAX_REPEATED_QUERY_BYTES = 1 << 22

# The targets are None if every query is aligned to the shared target.
PairedBatches = Iterator[tuple[SequenceBatch, SequenceBatch | None]]


@dataclass(frozen=True)
class _SharedInput:
    scheme: KernelScoring
    mode: int
    strand_count: int
    target: EncodedSequences | None

    @property
    def uses_windows(self) -> bool:
        return self.target is not None and self.mode == LOCAL and not self.scheme.scoring.long_gap


@dataclass(frozen=True)
class _AlignTask:
    queries: SequenceBatch
    targets: SequenceBatch | None
    thread_count: int


def _peek_single_record(
    batches: Iterator[SequenceBatch],
) -> tuple[SequenceBatch | None, Iterator[SequenceBatch]]:
    """Return the stream's batch if it has exactly one record, and the unconsumed stream."""
    first_batches = list(itertools.islice(batches, 2))
    is_single = len(first_batches) == 1 and len(first_batches[0]) == 1
    return first_batches[0] if is_single else None, itertools.chain(first_batches, batches)


def _repeat_query(query: SequenceBatch, target_batches: Iterator[SequenceBatch]) -> PairedBatches:
    """Pair the only record of `query` with every target."""
    record = query[0]
    max_copies = max(1, MAX_REPEATED_QUERY_BYTES // (len(record.sequence) + len(record.header)))
    for targets in target_batches:
        copies = pack_records([record] * min(max_copies, len(targets)), query.source)
        for start in range(0, len(targets), max_copies):
            count = min(max_copies, len(targets) - start)
            yield copies.slice(0, count), targets.slice(start, start + count)


def _zip_records(
    query_batches: Iterator[SequenceBatch], target_batches: Iterator[SequenceBatch]
) -> PairedBatches:
    """Pair query i with target i."""
    queries = targets = None
    pair_count = 0
    while True:
        queries = queries or next(query_batches, None)
        targets = targets or next(target_batches, None)
        if queries is None or targets is None:
            break
        count = min(len(queries), len(targets))
        yield queries.slice(0, count), targets.slice(0, count)
        queries, targets = queries.slice(count, len(queries)), targets.slice(count, len(targets))
        pair_count += count
    if pair_count and (unpaired := queries or targets):
        raise InputError(
            f"{unpaired.get_location(0)} has no partner: the other input ends after record "
            f"{pair_count}; give as many targets as queries or just one of either, or use "
            "`pair search` for all pairs"
        )


def _generate_tasks(
    shared: _SharedInput, paired: PairedBatches, runner: Runner
) -> Iterator[_AlignTask]:
    max_cost = TASK_CELLS * runner.batch_scale
    for queries, targets in paired:
        target_lengths = (targets or shared.target or queries).lengths
        costs = cell_counts = queries.lengths * target_lengths
        if shared.uses_windows:
            is_short = shared.scheme.compute_max_span(queries.lengths) < target_lengths // 8
            windowed_costs = np.minimum(cell_counts // 4, max_cost // MIN_WINDOWED_QUERIES)
            costs = np.where(is_short, windowed_costs, cell_counts)
        # Threads share a matrix only if there are no other pairs to run in parallel.
        is_one_large_pair = len(queries) == 1 and cell_counts[0] > TASK_CELLS // 8
        thread_count = runner.max_team_size if is_one_large_pair else 1
        for start, stop in split_by_cost(costs, max_cost):
            task_targets = targets and targets.slice(start, stop)
            yield _AlignTask(queries.slice(start, stop), task_targets, thread_count)


def _run_task(shared: _SharedInput, task: _AlignTask) -> AlignmentBatch:
    scheme, strand_count, count = shared.scheme, shared.strand_count, len(task.queries)
    scoring = scheme.scoring
    queries = build_strands(scoring, scoring.alphabet.encode(task.queries), strand_count)
    targets, target_indices = shared.target, np.zeros(count, np.int64)
    if task.targets:
        targets = build_strands(scoring, scoring.alphabet.encode(task.targets))
        target_indices = np.arange(count)
    assert targets is not None
    targets = targets.take(target_indices.repeat(strand_count))
    if shared.uses_windows:
        alignments = PairAlignments.allocate(scheme, LOCAL, queries, targets, strand_count)
        align_in_windows(alignments, task.thread_count)
    else:
        alignments = align_pairs(
            scheme, shared.mode, queries, targets, strand_count=strand_count,
            thread_count=task.thread_count,
        )  # fmt: skip
    is_minus = alignments.scores.reshape(count, strand_count).argmax(1)
    return alignments.build_batch(np.arange(count) * strand_count + is_minus, is_minus)


def _attach_records(
    regions: AlignedRegions, batch: SequenceBatch, indices: np.ndarray
) -> AlignedRegions:
    names = get_record_names(batch, indices)
    return replace(regions, names=names, batch=batch, record_indices=indices)


def align_streams(
    scheme: KernelScoring,
    mode: int,
    strand: str | None,
    runner: Runner,
    query_batches: Iterator[SequenceBatch],
    target_batches: Iterator[SequenceBatch],
) -> Iterator[AlignmentBatch]:
    """Return a lazy stream of the alignments, in input order, with their records attached."""
    scoring, single_query, target_codes = scheme.scoring, None, None
    single_target, target_batches = _peek_single_record(target_batches)
    paired: PairedBatches
    if single_target:
        target_codes = build_strands(scoring, scoring.alphabet.encode(single_target))
        paired = ((queries, None) for queries in query_batches)
    else:
        single_query, query_batches = _peek_single_record(query_batches)
        paired = _zip_records(query_batches, target_batches)
        if single_query:
            paired = _repeat_query(single_query, target_batches)
    shared = _SharedInput(scheme, mode, scoring.count_strands(strand), target_codes)
    tasks = _generate_tasks(shared, paired, runner)

    def generate_batches() -> Iterator[AlignmentBatch]:
        with Progress("aligning", unit="pairs") as progress:
            for task, batch in runner.map_with_tasks(
                _run_task, shared, tasks, get_thread_count=lambda task: task.thread_count
            ):
                indices, targets = np.arange(len(batch)), single_target or task.targets
                assert targets is not None
                progress.advance(len(batch))
                yield replace(
                    batch,
                    query=_attach_records(batch.query, task.queries, indices),
                    target=_attach_records(batch.target, targets, indices * (not single_target)),
                    alphabet=scoring.alphabet,
                    has_repeated_query=single_query is not None,
                )

    return generate_batches()
