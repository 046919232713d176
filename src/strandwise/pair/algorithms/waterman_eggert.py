"""Waterman and Eggert (1987): take the best local alignment, mask its residue pairs, and repeat.

After each alignment, only the tiles that it crosses are refilled, and those whose edges change.
In a tandem repeat that is a growing share of the matrix, and successive scores are close. While
they are, tiles that cannot reach the next score are skipped, which leaves a narrow band.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from strandwise.alignment.modes import LOCAL
from strandwise.columns.ragged_array import RaggedArray, compute_offsets
from strandwise.errors import TooLargeError
from strandwise.pair.algorithms.checkpointed_alignment import iter_matrices
from strandwise.pair.algorithms.scan_setup import ScanSetup
from strandwise.pair.kernels.tiled_matrix import LINK_FIELDS, NO_MIN_SCORE, mask_path
from strandwise.pair.model.alignment_batch import AlignmentBatch
from strandwise.pair.model.kernel_scoring import KernelScoring
from strandwise.pair.model.pair_alignments import TracedPath
from strandwise.pair.model.traced_matches import TracedMatches
from strandwise.parallel import Progress, Runner, require_memory
from strandwise.results import skip_oversized_record
from strandwise.seq import SequenceBatch
from strandwise.seq.records import concatenate_batches

TILE_SIZES = (128, 256, 512, 1024, 2048)
MAX_SMALLEST_TILE_CELLS = 1 << 25  # small tiles make refills cheaper, but the first fill slower
BYTES_PER_EDGE_CELL = 20
PREFERRED_MAX_BYTES = 256 << 20
CLOSE_SCORE_MATCHES = 32  # the next score is first sought within this many matches of the last


class _RecordTask(NamedTuple):
    codes: np.ndarray
    thread_count: int


def choose_tile_size(height: int, width: int) -> int:
    """Return a size whose tiles can be stored whole, as masks do not reach into nested tiles."""
    for tile_size in TILE_SIZES[height * width > MAX_SMALLEST_TILE_CELLS :]:
        required_bytes = height * width // tile_size * BYTES_PER_EDGE_CELL
        if required_bytes <= PREFERRED_MAX_BYTES:
            return tile_size
    require_memory(required_bytes, hint="scan without Waterman-Eggert, or use shorter sequences")
    return tile_size


def iter_disjoint_paths(
    scheme: KernelScoring,
    row_codes: np.ndarray,
    column_codes: np.ndarray,
    threshold: int,
    thread_count: int = 1,
) -> Iterator[TracedPath]:
    """Yield the alignments of two non-empty sequences that share no residue pair, best first."""
    tile_size = choose_tile_size(len(row_codes), len(column_codes))
    matrices = iter_matrices(scheme, LOCAL, row_codes, column_codes, tile_size)
    matrix = next(matrix for matrix in matrices if matrix.fill(thread_count))
    first_links = np.zeros((matrix.best_cells.shape[1], len(row_codes)), np.int32)
    matrix.grid, next_link = matrix.grid._replace(first_links=first_links), LINK_FIELDS
    previous_score, score_step = 0, CLOSE_SCORE_MATCHES * scheme.scoring.max_score
    while (end := matrix.find_end(LOCAL)).score >= threshold:
        path = matrix.trace_path(LOCAL, end)
        yield path
        required_size = next_link + LINK_FIELDS * len(path.operations)
        if required_size > len(matrix.grid.links):
            matrix.grid = matrix.grid._replace(
                links=np.resize(matrix.grid.links, 4 * required_size)
            )
        next_link = mask_path(
            matrix.grid,
            path.row_start,
            path.column_start,
            path.operations,
            next_link,
            matrix.is_stale,
        )
        fill_threads = thread_count if len(path.operations) > 4 * tile_size else 1
        min_score = NO_MIN_SCORE
        if matrix.can_prune and 0 <= (drop := previous_score - path.score) <= path.score // 4:
            min_score = max(path.score - 2 * drop - score_step, int(threshold))
        matrix.fill(fill_threads, LOCAL, min_score)
        if min_score > threshold and (score := matrix.find_end(LOCAL).score) < min_score:
            matrix.fill(fill_threads, LOCAL, max(score, int(threshold)))
        previous_score = path.score


def _scan_record(setup: ScanSetup, task: _RecordTask) -> list[TracedPath] | TooLargeError:
    """Return one test record's paths, with rows that count along the whole reference."""
    sequences, paths = setup.reference.sequences, []
    for index in np.flatnonzero(sequences.lengths * len(task.codes)).tolist():
        row_codes, offset = sequences.get_sequence(index), int(sequences.starts[index])
        try:
            paths += [
                path._replace(row_start=offset + path.row_start, row_end=offset + path.row_end)
                for path in iter_disjoint_paths(
                    setup.scheme, row_codes, task.codes, setup.thresholds[index], task.thread_count
                )
            ]
        except TooLargeError as error:
            return error
    return paths


def scan_records(
    setup: ScanSetup, batches: Iterator[SequenceBatch], runner: Runner
) -> Iterator[AlignmentBatch]:
    """Read the whole test, and yield the Waterman-Eggert matches of each record."""
    tests = concatenate_batches(batches)
    codes = setup.scheme.scoring.alphabet.encode(tests)
    thread_count = runner.max_team_size if len(tests) == 1 else 1
    tasks = (_RecordTask(codes.slice(i, i + 1).data, thread_count) for i in range(len(tests)))
    with Progress("scanning", len(tests), "records") as progress:
        results = runner.map(_scan_record, setup, tasks, get_thread_count=lambda _: thread_count)
        for index, paths in enumerate(results):
            progress.advance(1)
            if isinstance(paths, TooLargeError):
                skip_oversized_record(paths, tests.get_location(index))
            elif paths:
                arrays = [path.operations for path in paths]
                offsets = compute_offsets(np.array([len(array) for array in arrays]))
                matches = np.array([(*path[1:5], path.score) for path in paths])
                traced = TracedMatches(matches, RaggedArray(np.concatenate(arrays), offsets))
                record = tests.slice(index, index + 1), codes.slice(index, index + 1)
                yield setup.build_batch(traced, *record)
