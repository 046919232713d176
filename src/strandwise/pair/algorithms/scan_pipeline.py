"""The streaming scan: parallel prefilter tasks, followed in order by the exact stage."""

import collections
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from strandwise.columns.ragged_array import RaggedArray
from strandwise.pair.algorithms.inter_sequence import list_scorers
from strandwise.pair.algorithms.scan_matches import MatchFinder
from strandwise.pair.algorithms.scan_prefilter import REGION_HEIGHT, ScanPrefilter, SequenceChunk
from strandwise.pair.algorithms.scan_setup import ScanSetup
from strandwise.pair.model.alignment_batch import AlignmentBatch, StreamedRecord
from strandwise.pair.model.scan_reference import ScanReference
from strandwise.parallel import Progress, Runner
from strandwise.seq import SequenceBatch

TASK_CELLS = 1 << 32
MIN_TASK_SIDE = 1 << 13
# While the test may be this short, each batch is split so that it occupies every thread.
SHORT_TEST_LENGTH = 1 << 20
# With this many regions, a batch's complete records go through the exact stage in parallel.
MIN_PARALLEL_REGIONS = 200
# The prefilter's overlap is the length of a chance alignment that scores this many nats.
OVERLAP_NATS, MAX_OVERLAP = 36, 512
RARE_SCORE_PROBABILITY = 1e-8


@dataclass(frozen=True)
class _PrefilterInput:
    reference: ScanReference
    thresholds: np.ndarray
    prefilter: ScanPrefilter


class _PrefilterTask(NamedTuple):
    row_start: int
    row_stop: int
    test: SequenceChunk


class _TaskContext(NamedTuple):
    """A task's share of the progress. The last task of a batch also carries that batch."""

    residue_count: float
    finished_batch: tuple[SequenceBatch, RaggedArray] | None


class _FilteredBatch(NamedTuple):
    """A test batch with the regions that the prefilter found in it."""

    batch: SequenceBatch
    codes: RaggedArray
    regions: np.ndarray

    def slice(self, start: int, stop: int) -> "_FilteredBatch":
        first, last = self.codes.offsets[[start, stop]]
        columns = self.regions[:, 2:].clip(first, last) - first
        regions = np.column_stack([self.regions[:, :2], columns])[columns[:, 1] > columns[:, 0]]
        return _FilteredBatch(self.batch.slice(start, stop), self.codes.slice(start, stop), regions)


def _create_prefilter(setup: ScanSetup) -> ScanPrefilter:
    """Lower the threshold to fit narrower lanes, if chance rarely reaches the lower one."""
    gumbel, threshold = setup.gumbel, int(setup.thresholds.max())
    rare_score, overlap = threshold, float(MAX_OVERLAP)
    if gumbel:
        rare_score = min(threshold, int(gumbel.compute_min_scores(RARE_SCORE_PROBABILITY, 1.0)))
        overlap = min(OVERLAP_NATS * gumbel.length_slope / gumbel.lambda_, MAX_OVERLAP)
    limits = [scorer.score_limit for scorer in list_scorers(setup.scheme)]
    threshold = min(threshold, next((limit for limit in limits if limit >= rare_score), limits[-1]))
    return ScanPrefilter(
        setup.scheme, threshold, math.ceil(overlap / REGION_HEIGHT) * REGION_HEIGHT
    )


def _run_prefilter(shared: _PrefilterInput, task: _PrefilterTask) -> np.ndarray:
    if not task.test.length:
        return np.empty((0, 4), np.int64)
    sequences, prefilter = shared.reference.sequences, shared.prefilter
    rows = SequenceChunk(sequences.codes, 0, 0).slice(*task[:2], prefilter.max_overlap)
    ends = sequences.starts + sequences.lengths
    is_in_task = (sequences.starts < task.row_stop) & (ends > task.row_start)
    threshold = int(shared.thresholds.min(where=is_in_task, initial=prefilter.threshold))
    if threshold < prefilter.threshold:
        prefilter = replace(prefilter, threshold=threshold)
    return prefilter.find_regions(rows, task.test)


def _split_range(length: int, max_size: float) -> list[tuple[int, int]]:
    """Return equal ranges of about `max_size` at most, starting at multiples of REGION_HEIGHT."""
    count = max(1, math.ceil(length / max(max_size, MIN_TASK_SIDE)))
    step = max(1, -(-length // (count * REGION_HEIGHT))) * REGION_HEIGHT
    return [(start, min(start + step, length)) for start in range(0, max(length, 1), step)]


class _ScanPipeline:
    def __init__(self, setup: ScanSetup, runner: Runner) -> None:
        self._setup, self._runner, self._prefilter = setup, runner, _create_prefilter(setup)

    def _generate_tasks(
        self, batches: Iterator[SequenceBatch], contexts: collections.deque[_TaskContext]
    ) -> Iterator[_PrefilterTask]:
        """Cut each batch's matrix into rectangles, appending one context for each."""
        overlap, height, runner = (
            self._prefilter.max_overlap,
            self._setup.reference.length,
            self._runner,
        )
        previous_codes, residue_count = np.zeros(overlap, np.uint8), 0
        for batch in batches:
            codes = self._setup.scheme.scoring.alphabet.encode(batch)
            prefix = previous_codes[: overlap if batch.residue_offset else 0]
            test = SequenceChunk(np.concatenate([prefix, codes.data]), 0, len(prefix))
            previous_codes = np.concatenate([previous_codes, codes.data[-overlap:]])[-overlap:]
            max_cells = float(TASK_CELLS * runner.batch_scale)
            residue_count += test.length
            if residue_count <= SHORT_TEST_LENGTH * runner.batch_scale:
                cells_per_thread = height * test.length / runner.threads
                max_cells = min(max_cells, max(cells_per_thread, max_cells / 128))
            # The longer side is spread over the lanes, so it is the one to keep long.
            short_side = (
                min(height, test.length, max(MIN_TASK_SIDE, math.isqrt(int(max_cells)) // 4)) + 1
            )
            sides = short_side, max_cells / short_side
            max_height, max_width = sides if test.length >= height else sides[::-1]
            for start, stop in _split_range(test.length, max_width):
                for row_start, row_stop in _split_range(height, max_height):
                    is_last = stop == test.length and row_stop == height
                    share = (stop - start) * (row_stop - row_start) / height
                    contexts.append(_TaskContext(share, (batch, codes) if is_last else None))
                    yield _PrefilterTask(row_start, row_stop, test.slice(start, stop, overlap))

    def _filter_batches(
        self, batches: Iterator[SequenceBatch], progress: Progress
    ) -> Iterator[_FilteredBatch]:
        shared = _PrefilterInput(self._setup.reference, self._setup.thresholds, self._prefilter)
        contexts: collections.deque[_TaskContext] = collections.deque()
        region_arrays = []
        for regions in self._runner.map(
            _run_prefilter, shared, self._generate_tasks(batches, contexts)
        ):
            context = contexts.popleft()
            progress.advance(context.residue_count)
            region_arrays.append(regions)
            if context.finished_batch:
                yield _FilteredBatch(*context.finished_batch, np.concatenate(region_arrays))
                region_arrays = []

    def _create_finder(self, thread_count: int) -> MatchFinder:
        return MatchFinder(self._setup, self._prefilter.threshold, thread_count)

    def _find_matches(self, finder: MatchFinder, filtered: _FilteredBatch) -> AlignmentBatch | None:
        """Feed a batch to `finder`. The end of a split record gives a batch even if it is empty."""
        batch, codes, regions = filtered
        matches = finder.feed(
            codes.data,
            codes.offsets[:-1],
            regions,
            batch.residue_offset > 0,
            not batch.is_continued,
        )
        if not (matches.size or _ends_split_record(batch)):
            return None
        return self._setup.build_batch(matches, batch, codes)

    def _finish_inner_records(
        self, _: None, filtered: _FilteredBatch
    ) -> list[_FilteredBatch | AlignmentBatch | None]:
        """Replace the records that depend on no other batch by their matches, if there are many."""
        count = len(filtered.batch)
        if count < 3 or len(filtered.regions) < MIN_PARALLEL_REGIONS:
            return [filtered]
        inner_matches = self._find_matches(self._create_finder(1), filtered.slice(1, count - 1))
        return [filtered.slice(0, 1), inner_matches, filtered.slice(count - 1, count)]

    def iter_matches(
        self, batches: Iterator[SequenceBatch], progress: Progress
    ) -> Iterator[AlignmentBatch]:
        thread_count = self._runner.local_threads
        finder, streamed_record = self._create_finder(thread_count), None
        filtered_batches = self._filter_batches(batches, progress)
        item_lists = Runner(thread_count).map(self._finish_inner_records, None, filtered_batches)
        for item in itertools.chain.from_iterable(item_lists):
            if isinstance(item, AlignmentBatch):
                yield item
            elif item:
                batch = item.batch
                if streamed_record and _ends_split_record(batch):
                    streamed_record.length = batch.residue_offset + int(item.codes.offsets[1])
                    streamed_record = None
                if batch.is_continued and not streamed_record:
                    streamed_record = StreamedRecord(batch.first_index + len(batch) - 1)
                if (matches := self._find_matches(finder, item)) is not None:
                    yield replace(matches, streamed_query=streamed_record)


def _ends_split_record(batch: SequenceBatch) -> bool:
    return batch.residue_offset > 0 and (len(batch) > 1 or not batch.is_continued)


def scan_stream(
    setup: ScanSetup, batches: Iterator[SequenceBatch], residue_count: int | None, runner: Runner
) -> Iterator[AlignmentBatch]:
    """Yield matches as they become final. `residue_count` is the total for the progress display."""
    if setup.reference.length:
        with Progress("scanning", residue_count, "residues") as progress:
            yield from _ScanPipeline(setup, runner).iter_matches(batches, progress)
