"""Splits a stream of reads into alignment tasks, runs them, and reports progress."""

import dataclasses
import itertools
import logging
from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple

import numpy as np

from strandwise.alignment.modes import GLOBAL, LOCAL
from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.errors import TooLargeError
from strandwise.graph.algorithms.exact.block_filter import (
    MAX_FILTER_COLUMNS,
)
from strandwise.graph.algorithms.hit_conversion import build_alignment_batch
from strandwise.graph.algorithms.read_alignment import ReadAligner
from strandwise.graph.kernels.hits import HIT_DTYPE, HitBatch
from strandwise.graph.kernels.minimizers import KMER_LENGTH
from strandwise.graph.model.alignment_batch import AlignmentBatch
from strandwise.graph.model.sequence_graph import Graph
from strandwise.parallel import Progress, Runner, split_by_cost
from strandwise.results import skip_oversized_record
from strandwise.seq.records import SequenceBatch

# A task takes about 0.1 s: this many cells of the exact method, or bases of the seeded one.
TASK_CELLS, TASK_BASES = 2 * 10**9, 200_000
# An exact task is rounded up to whole vectors of reads, unless that exceeds MAX_TASK_CELLS.
READS_PER_VECTOR, MAX_TASK_CELLS = 32, 20 * TASK_CELLS
MIN_PRUNING_BASES = 10_000  # fewer are aligned exactly in less time than the index takes to build
MIN_FILTERING_BASES = 50_000  # likewise for the block filter
PRUNED_CELL_COST = 0.125
CELLS_PER_SECOND = 15e9  # on one core; used only for the initial estimate of a long run
LONG_RUN_SECONDS = 60
MAX_READ_AHEAD_BASES = 50_000_000

logger = logging.getLogger("strandwise")


class _TaskResult(NamedTuple):
    alignments: AlignmentBatch
    read_lengths: np.ndarray
    unaligned_count: int


def _align_batch(aligner: ReadAligner, records: SequenceBatch) -> _TaskResult:
    prepared, scoring = aligner.prepared, aligner.scheme.scoring
    reads = EncodedSequences.from_ragged(scoring.alphabet.encode(records))
    rows, operations = aligner.align_reads(reads)
    unaligned_reads = np.flatnonzero(np.bincount(rows["read"], minlength=len(records)) == 0)
    if aligner.options.unaligned:
        unaligned_rows = np.zeros(len(unaligned_reads), HIT_DTYPE)
        unaligned_rows["read"] = unaligned_reads
        rows = np.append(rows, unaligned_rows)
    hits = HitBatch(rows[np.lexsort((-rows["score"], rows["read"]))], operations)
    alignments = build_alignment_batch(
        prepared.graph, prepared.linearized, scoring, records, reads, hits
    )
    if projector := aligner.projector:
        projection = projector.project_hits(
            prepared.linearized, aligner.scheme, records, reads, hits
        )
        alignments = dataclasses.replace(alignments, projection=projection)
    return _TaskResult(alignments, records.lengths, len(unaligned_reads))


def _run_task(aligner: ReadAligner, records: SequenceBatch) -> list[_TaskResult | TooLargeError]:
    """Align `records`, bisecting them until each read that does not fit in memory is isolated."""
    try:
        return [_align_batch(aligner, records)]
    except MemoryError as error:
        if len(records) == 1:
            hint = "align it in parts, or with the seeded method"
            return [TooLargeError(f"{records.get_location(0)}: {error}; {hint}")]
    middle = len(records) // 2
    halves = records.slice(0, middle), records.slice(middle, len(records))
    return [result for half in halves for result in _run_task(aligner, half)]


def _split_into_tasks(
    aligner: ReadAligner, records: SequenceBatch, batch_scale: int
) -> Iterator[SequenceBatch]:
    lengths = records.lengths
    is_exact = lengths <= aligner.max_exact_length
    cells = lengths * float(aligner.prepared.linearized.column_count)
    if aligner.can_prune and aligner.prepared.index is not None:
        cells *= PRUNED_CELL_COST
    costs = np.where(is_exact, cells, lengths * (TASK_CELLS / TASK_BASES))
    costs /= batch_scale
    group_size = 1
    if is_exact.any():  # tasks consist of whole vectors of reads
        mean_cost = max(costs.mean(), 1.0)
        group_size = READS_PER_VECTOR * batch_scale
        if 2 * group_size * mean_cost <= TASK_CELLS:
            group_size *= 2
        group_size = max(1, min(group_size, int(MAX_TASK_CELLS / mean_cost)))
    group_costs = np.add.reduceat(costs, np.arange(0, len(costs), group_size))
    for start, stop in split_by_cost(group_costs, TASK_CELLS):
        yield records.slice(start * group_size, min(stop * group_size, len(records)))


def _announce_exact_run(
    aligner: ReadAligner, batches: Iterator[SequenceBatch], max_bases: int, thread_count: int
) -> tuple[Iterator[SequenceBatch], int | None]:
    """Read ahead by `max_bases`, and log the expected duration if it is long.

    Returns all batches, and their number of bases if the input ended within the limit.
    """
    buffered, base_count = [], 0
    for batch in batches:
        buffered.append(batch)
        base_count += len(batch.sequences.data)
        if base_count > max_bases:
            break
    is_complete = base_count <= max_bases
    cell_count = base_count * aligner.prepared.linearized.column_count
    seconds = cell_count / CELLS_PER_SECOND / max(1, min(thread_count, sum(map(len, buffered))))
    if seconds > LONG_RUN_SECONDS:
        logger.info(
            "exact alignment of %s%.1e cells: %s %s left%s",
            "" if is_complete else "the first ",
            cell_count,
            "about" if is_complete else "more than",
            timedelta(seconds=round(seconds)),
            "" if aligner.scheme.mode == GLOBAL else "; the seeded method is much faster",
        )
    return itertools.chain(buffered, batches), base_count if is_complete else None


def _log_unaligned_reads(
    aligner: ReadAligner, read_count: int, unaligned_count: int, max_read_length: int
) -> None:
    options = aligner.options
    if not unaligned_count:
        return
    if unaligned_count < read_count:
        counts = f"{unaligned_count:,} of {read_count:,}"
        logger.info("%s reads had no alignment that reaches the minimum score", counts)
        return
    hints = ["check that the reads and the graph are of the same locus"]
    if aligner.scheme.mode == LOCAL or options.min_score is not None:
        hints.append("lower --min-score")
    if options.strand == "forward":
        hints.append("allow both strands")
    if max_read_length > aligner.max_exact_length:
        hints.append("try --method exact, which needs no seeds")
    if options.method == "seeded" and max_read_length < KMER_LENGTH:
        hints = [f"they are shorter than a seed ({KMER_LENGTH} bases), so use --method exact"]
    logger.warning("none of the %s reads aligned; %s", f"{read_count:,}", ", or ".join(hints))


def run_alignment_tasks(
    aligner: ReadAligner,
    graph: Graph,
    batches: Iterator[SequenceBatch],
    runner: Runner,
    can_read_ahead: bool,
    log_unaligned: bool,
) -> Iterator[AlignmentBatch]:
    """Yield the alignments of `batches` in input order.

    Args:
        aligner: The prepared graph and the options.
        graph: The graph with its paths, from which the index is built when a read first needs it.
        batches: The reads.
        runner: Where the tasks run.
        can_read_ahead: False for a pipe, on which reading ahead would delay the first results.
        log_unaligned: Whether to log the number of unaligned reads at the end.
    """
    prepared, total_bases = aligner.prepared, None
    if aligner.max_exact_length:
        _ = prepared.schedule  # built once here, not in each worker
    if aligner.is_always_exact:
        max_bases = MAX_READ_AHEAD_BASES if can_read_ahead else 0
        batches, total_bases = _announce_exact_run(aligner, batches, max_bases, runner.threads)

    def select_indexes(batch: SequenceBatch) -> tuple[bool, bool]:
        """Return whether to use the minimizer index and the block filter from this batch on."""
        lengths, max_exact_length = batch.lengths, aligner.max_exact_length
        prunes = aligner.can_prune and lengths.sum() >= MIN_PRUNING_BASES
        filters = lengths[lengths <= max_exact_length].sum() >= MIN_FILTERING_BASES
        filters &= prunes and prepared.linearized.column_count <= MAX_FILTER_COLUMNS
        seeds = lengths.max(initial=0) > max_exact_length
        return (
            bool(prepared.index is not None or prunes or seeds),
            bool(prepared.block_filter is not None or filters),
        )

    read_count = unaligned_count = max_read_length = 0
    with Progress("aligning", total_bases, "bases") as progress:
        for (uses_index, uses_filter), group in itertools.groupby(batches, select_indexes):
            if uses_index:
                prepared.build_index(graph)
            if uses_filter:
                prepared.build_block_filter()
            scale = runner.batch_scale
            tasks = (task for batch in group for task in _split_into_tasks(aligner, batch, scale))
            for results in runner.map(_run_task, aligner, tasks):
                for result in results:
                    if isinstance(result, TooLargeError):
                        skip_oversized_record(result)
                        continue
                    read_count += len(result.read_lengths)
                    unaligned_count += result.unaligned_count
                    max_read_length = result.read_lengths.max(initial=max_read_length)
                    progress.advance(int(result.read_lengths.sum()))
                    yield result.alignments
    if log_unaligned:
        _log_unaligned_reads(aligner, read_count, unaligned_count, max_read_length)
