"""Converts a partial order alignment to pairwise alignments of the reads against the consensus.

Reads with the same sequence can take different routes through the graph, and each route attracts
later reads. Counted by column, such routes look like variants. The parts of a read that leave the
consensus path are therefore realigned to the consensus alone.
"""

from typing import NamedTuple

import numpy as np

from strandwise.graph.kernels.poa.polishing import AlignedReads
from strandwise.simd import device_function, kernel

INSERTED = -1
MAX_REALIGNED_LENGTH = 512  # a longer segment keeps the columns of the graph
_ANCHOR_RADIUS = 2  # an anchor has this many steps of the consensus path on each side
# An anchor in a repeat can force a misalignment, so it is used only this far from the last one.
_MIN_REPEAT_ANCHOR_SPACING = 400
_BAND_MARGIN = 8
_MISMATCH_COST, _GAP_OPEN_COST, _GAP_EXTEND_COST = 5, 4, 1
_MAX_CLIPPING_GAP_COST, _MAX_CLIPPED_LENGTH = 24, 100
_INFINITY = 1 << 14
_BEST, _INSERTION, _DELETION = range(3)  # the states H, I and D


class Pileup(NamedTuple):
    """The reads' residues, each with its position in the consensus."""

    consensus: np.ndarray  # [position], in ASCII
    repeat_counts: np.ndarray  # [position]: the number of tandem repeats that contain it
    residues: np.ndarray  # [step], in ASCII; read r is the steps `offsets[r]:offsets[r + 1]`
    positions: np.ndarray  # [step], or INSERTED
    is_masked: np.ndarray  # [step]: whether the residue is ambiguous or of low quality
    offsets: np.ndarray


@device_function(inline=False)
def _realign_segment(
    pileup: Pileup, step: int, length: int, position: int, span: int, buffer: np.ndarray
) -> None:
    """Align `length` residues from `step` to `span` from `position`, in a band (Gotoh 1982).

    H(i, j) = min(H(i - 1, j - 1) + mismatch(i, j), I(i, j), D(i, j))
    I(i, j) = min(H(i - 1, j) + open, I(i - 1, j) + extend), and D likewise along j
    """
    costs = buffer[: (length + 1) * (span + 1) * 3].reshape((length + 1, span + 1, 3))
    low, high = min(span - length, 0) - _BAND_MARGIN, max(span - length, 0) + _BAND_MARGIN
    for i in range(length + 1):
        best = deletion = _INFINITY
        if i + high < span:  # the next row reads one cell beyond the band
            costs[i, i + high + 1, _BEST] = costs[i, i + high + 1, _INSERTION] = _INFINITY
        for j in range(max(i + low, 0), min(i + high, span) + 1):
            deletion = min(best + _GAP_OPEN_COST, deletion + _GAP_EXTEND_COST)
            best, insertion = deletion if i or j else 0, _INFINITY
            if i:
                insertion = costs[i - 1, j, _INSERTION] + _GAP_EXTEND_COST
                insertion = min(insertion, costs[i - 1, j, _BEST] + _GAP_OPEN_COST)
                best = min(best, insertion)
            if i and j:
                is_mismatch = pileup.residues[step + i - 1] != pileup.consensus[position + j - 1]
                best = min(best, costs[i - 1, j - 1, _BEST] + _MISMATCH_COST * is_mismatch)
            costs[i, j, _BEST], costs[i, j, _INSERTION] = best, insertion
            costs[i, j, _DELETION] = deletion
    i, j, state = length, span, _BEST
    while i:
        cost = costs[i, j, state]
        if state == _BEST and j:
            is_mismatch = pileup.residues[step + i - 1] != pileup.consensus[position + j - 1]
            if cost == costs[i - 1, j - 1, _BEST] + _MISMATCH_COST * is_mismatch:
                i, j = i - 1, j - 1
                pileup.positions[step + i] = position + j
                continue
        if state == _BEST:
            state = _INSERTION if cost == costs[i, j, _INSERTION] else _DELETION
        if state == _INSERTION:
            i -= 1
            pileup.positions[step + i] = INSERTED
        else:
            j -= 1
        if cost == costs[i, j, _BEST] + _GAP_OPEN_COST:
            state = _BEST


@device_function
def _clip_ends(positions: np.ndarray) -> None:
    """Keep a read's maximum-scoring segment, at 1 for each aligned residue less the gap costs.

    The graph's end penalties can attach a read's last residues to another read's end.
    """
    score = best_score = start = best_start = best_stop = 0
    previous_step = -1
    for step, position in enumerate(positions):
        if position == INSERTED:
            continue
        if previous_step >= 0:
            gap_length = step - previous_step + position - positions[previous_step] - 2
            score -= min(2 * gap_length, _MAX_CLIPPING_GAP_COST)
        if score <= 0:
            score, start = 0, step
        score, previous_step = score + 1, step
        if score > best_score:
            best_score, best_start, best_stop = score, start, step + 1
    # A longer end that aligns poorly is evidence of another allele.
    best_start *= best_start <= _MAX_CLIPPED_LENGTH
    best_stop = best_stop if len(positions) - best_stop <= _MAX_CLIPPED_LENGTH else len(positions)
    for step in range(len(positions)):
        if not best_start <= step < best_stop:
            positions[step] = INSERTED


@kernel
def build_pileup(
    reads: AlignedReads,
    path: np.ndarray,
    free_ends: bool,
    column_positions: np.ndarray,
    costs: np.ndarray,
    pileup: Pileup,
) -> None:
    """Fill `pileup.positions` for the consensus `path`, which has -1 for a residue with no node.

    With `free_ends`, a read's ends beyond its outermost anchors are not realigned, and may be
    clipped. The workspace is `column_positions` ([column], all INSERTED) and
    `costs` ([3 * (MAX_REALIGNED_LENGTH + 1)^2]).
    """
    for position, node in enumerate(path):
        if node >= 0:
            column_positions[reads.columns[node]] = position
    for read in range(len(reads.offsets) - 1):
        start, stop = reads.offsets[read], reads.offsets[read + 1]
        anchor_step, anchor_position, run_length, previous_position = start - 1, -1, 0, -1
        for step in range(start, stop + (start < stop)):
            next_step, next_position = stop, len(path)  # the end acts as the last anchor
            if step < stop:
                position = pileup.positions[step] = column_positions[
                    reads.columns[reads.steps[step]]
                ]
                is_on_path = position != INSERTED and path[position] == reads.steps[step]
                run_length = (run_length * (position == previous_position + 1) + 1) * is_on_path
                previous_position = position
                if run_length <= 2 * _ANCHOR_RADIUS:
                    continue
                next_step, next_position = step - _ANCHOR_RADIUS, position - _ANCHOR_RADIUS
                is_near = next_step - anchor_step < _MIN_REPEAT_ANCHOR_SPACING
                if pileup.repeat_counts[next_position] and is_near:
                    continue
            length, span = next_step - anchor_step - 1, next_position - anchor_position - 1
            is_free = free_ends and (anchor_step < start or step == stop)
            is_identical = step < stop and run_length > step - anchor_step
            if max(length, span) <= MAX_REALIGNED_LENGTH and not (is_free or is_identical):
                _realign_segment(pileup, anchor_step + 1, length, anchor_position + 1, span, costs)
            anchor_step, anchor_position = next_step, next_position
        if free_ends:
            _clip_ends(pileup.positions[start:stop])
