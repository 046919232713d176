"""Narrows a shared target, for each query, to the window that holds its best local alignments.

The target is cut into overlapping chunks, which are scored with one query in each lane at a fifth
of the cost of a traceback's fill. Only the best chunks are kept, which changes no result.
"""

import math
from dataclasses import replace

import numpy as np

from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.pair.algorithms.batch_alignment import align_by_matrix
from strandwise.pair.algorithms.inter_sequence import (
    MAX_JOB_HEIGHT,
    STRIPED_CELL_COST,
    InterSequenceScorer,
    list_scorers,
)
from strandwise.pair.algorithms.wavefront_alignment import align_similar_pairs
from strandwise.pair.kernels.full_matrix import TARGET_END, TARGET_START
from strandwise.pair.model.pair_alignments import PairAlignments
from strandwise.parallel import split_by_cost
from strandwise.simd import Lanes

MAX_CELLS_PER_LAUNCH = 1 << 32


def _split_target(target: np.ndarray, overlap: int, strand_count: int) -> EncodedSequences:
    """Longer chunks waste less on overlaps, and shorter ones leave less to trace."""
    balanced_step = math.isqrt(strand_count * len(target) * overlap // STRIPED_CELL_COST)
    step = min(balanced_step, max(MAX_JOB_HEIGHT, 4 * overlap))
    count = max(1, (len(target) - overlap) // max(step, 1))
    starts = np.arange(count + 1) * (len(target) - overlap) // count
    return EncodedSequences(target, starts[:-1], np.diff(starts) + overlap)


def _is_windowing_faster(
    scorer: InterSequenceScorer,
    queries: EncodedSequences,
    strand_count: int,
    chunks: EncodedSequences,
) -> bool:
    """Compare estimated times. A match that overflows or lies in an overlap keeps two chunks."""
    residue_count, target_length = queries.lengths.sum(), len(chunks.codes)
    lane_residues = max(residue_count, queries.lengths[0] * scorer.lanes.width)
    scoring_cost = lane_residues * scorer.lanes.dtype.itemsize * chunks.lengths.sum()
    window_length = min(target_length, 1.5 * chunks.lengths[0])
    tracing_cost = STRIPED_CELL_COST * residue_count / strand_count * window_length
    full_cost = STRIPED_CELL_COST * residue_count * target_length
    return bool(scoring_cost + tracing_cost < 0.75 * full_cost)


def _span_best_chunks(
    scorer: InterSequenceScorer,
    queries: EncodedSequences,
    strand_count: int,
    chunks: EncodedSequences,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the start and length of the range from each query's first best chunk to its last."""
    launches = split_by_cost(chunks.lengths, MAX_CELLS_PER_LAUNCH / queries.lengths.sum())
    scores = np.concatenate(
        [scorer.compute_scores(chunks.take(slice(*launch)), queries) for launch in launches]
    )
    best_scores = scores.max(0).reshape(-1, strand_count).max(1)
    # Overflowed scores cannot be ranked, so all of them count as best.
    is_best = scores >= np.minimum(best_scores, scorer.score_limit).repeat(strand_count)
    starts = chunks.starts[is_best.argmax(0)]
    stops = (chunks.starts + chunks.lengths)[-1 - is_best[::-1].argmax(0)]
    return starts, (stops - starts) * is_best.any(0)


def _find_windows(alignments: PairAlignments) -> EncodedSequences:
    """Return a window for each pair. That of a strand which cannot be the better one is empty."""
    scheme, queries, targets = alignments.scheme, alignments.queries, alignments.targets
    windows = EncodedSequences(targets.codes, targets.starts.copy(), targets.lengths.copy())
    target, scorers = targets.get_sequence(0), list_scorers(scheme.transposed)
    if not (scorers and len(target)):
        return windows
    indices = scorers[0].select_for_lanes(queries.lengths * alignments.is_pending)
    strand_count = alignments.strand_count
    indices = indices[len(indices) % strand_count :]  # the strands of a query stay adjacent
    if len(indices):
        selected = queries.take(indices)
        overlap = min(scheme.compute_max_span(selected.lengths[0]), len(target))
        arguments = scorers[0], selected, strand_count, _split_target(target, overlap, strand_count)
        if _is_windowing_faster(*arguments):
            windows.starts[indices], windows.lengths[indices] = _span_best_chunks(*arguments)
    return windows


def align_in_windows(alignments: PairAlignments, thread_count: int) -> None:
    """Align pairs in local mode whose targets are all one sequence, at offset 0 of the codes."""
    lane_count = Lanes(np.int8).width
    lane_occupancy = min(alignments.queries.size / lane_count, 1)
    align_similar_pairs(alignments, max(STRIPED_CELL_COST * lane_occupancy, 1))
    if alignments.is_pending.any():
        windows = _find_windows(alignments)
        align_by_matrix(replace(alignments, targets=windows), thread_count)
        alignments.results[:, [TARGET_START, TARGET_END]] += windows.starts[:, None]
