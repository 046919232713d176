"""Projects graph alignments onto reference paths (surjection).

The exact matches of a hit that lie on reference segments are anchors. Their best colinear chain is
kept, and the rest of the hit is realigned to the reference by Gotoh's algorithm.
"""

from typing import NamedTuple

import numpy as np

from strandwise.alignment.kernels.affine_cell import advance_gap
from strandwise.alignment.kernels.cigar_encoding import DELETION, IDENTITY, INSERTION, MISMATCH
from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.graph.kernels.graph_arrays import SegmentSlices, find_interval_at_column
from strandwise.graph.kernels.hits import (
    ALIGNED,
    COLUMN_SHIFT,
    HitBatch,
    OperationScorer,
    consumes_read,
)
from strandwise.graph.kernels.scoring_types import SCORE_TABLE_WIDTH
from strandwise.simd import device_function, kernel

MAX_OCCURRENCES = 32  # a segment that the references visit more often gives no anchor
MAX_LOOKBACK = 8 * MAX_OCCURRENCES
MIN_ANCHOR_LENGTH = 10  # shorter anchors are realigned, if the hit has a longer one
MAX_REFERENCE_GAP = 100_000
MAX_END_LENGTH = 1000  # residues beyond the outer anchors that are realigned; the rest is clipped
MAX_CELLS = 1 << 22  # a larger region between anchors becomes a deletion and an insertion
_NEGATIVE_INFINITY = -(1 << 60)

# The fields of an anchor. STRAND is 2 * reference index + is_reverse, and positions are on it.
_READ_START, _REFERENCE_START, _LENGTH, _STRAND, _SCORE, _PREVIOUS = range(6)
ANCHOR_SIZE = 6
# The bits of a traceback cell.
_FROM_DELETION, _FROM_INSERTION, _EXTENDS_DELETION, _EXTENDS_INSERTION = 1, 2, 4, 8

_PROJECTION_FIELDS = (
    *("reference", "is_reverse", "reference_start", "reference_end"),
    *("leading_clip", "trailing_clip", "is_ambiguous", "cigar_start", "cigar_end"),
)
PROJECTION_DTYPE = np.dtype([(name, np.int64) for name in _PROJECTION_FIELDS])


class ReferenceArrays(NamedTuple):
    """The reference paths, and the occurrences of each handle on both of their strands."""

    codes: np.ndarray  # the forward strands, concatenated
    offsets: np.ndarray  # (references + 1,) into `codes`
    occurrence_offsets: np.ndarray  # (handles + 1,)
    occurrence_strands: np.ndarray  # 2 * reference index + is_reverse
    occurrence_positions: np.ndarray  # of the handle's first residue on that strand
    complement: np.ndarray  # (alphabet size,)
    is_unambiguous: np.ndarray  # (alphabet size,)


class ProjectionScratch(NamedTuple):
    anchors: np.ndarray  # (MAX_OCCURRENCES * longest read, ANCHOR_SIZE)
    chain: np.ndarray  # (longest read, ANCHOR_SIZE)
    read: np.ndarray  # (longest read,) the read on the reference's forward strand
    traceback: np.ndarray  # (MAX_CELLS,) uint8
    rows: np.ndarray  # (2, MAX_CELLS) H and the insertion score


@device_function
def _collect_anchors(
    graph_codes: np.ndarray,
    slices: SegmentSlices,
    references: ReferenceArrays,
    read: np.ndarray,
    position: int,
    operations: np.ndarray,
    anchors: np.ndarray,
) -> int:
    """Write an anchor for each occurrence of each exact match within a slice. Returns the count."""
    count = index = 0
    while index < len(operations):
        column, length = operations[index] >> COLUMN_SHIFT, 0
        current = find_interval_at_column(column, slices.starts, slices.sampled_index)
        while (
            index + length < len(operations)
            and column + length < slices.starts[current + 1]
            and operations[index + length] == (column + length) << COLUMN_SHIFT | ALIGNED
            and graph_codes[column + length] == read[position + length]
        ):
            length += 1
        if not length:
            position, index = position + consumes_read(operations[index]), index + 1
            continue
        handle = slices.handles[current]
        first = references.occurrence_offsets[handle]
        end = references.occurrence_offsets[handle + 1]
        offset = slices.offsets[current] + column - slices.starts[current]
        for occurrence in range(first, end if end - first <= MAX_OCCURRENCES else first):
            anchors[count, _READ_START], anchors[count, _LENGTH] = position, length
            anchors[count, _REFERENCE_START] = references.occurrence_positions[occurrence] + offset
            anchors[count, _STRAND] = references.occurrence_strands[occurrence]
            count += 1
        position, index = position + length, index + length
    return count


@device_function
def _chain_anchors(anchors: np.ndarray, count: int) -> tuple[int, bool]:
    """f(i) = length(i) + max(0, max_j f(j) - log2(gap)). Returns the best end and any tie."""
    best, is_tied = 0, False
    for index in range(count):
        score, previous = 0, -1
        for other in range(index - 1, max(index - MAX_LOOKBACK, 0) - 1, -1):
            length = anchors[other, _LENGTH]
            read_gap = anchors[index, _READ_START] - anchors[other, _READ_START] - length
            gap = anchors[index, _REFERENCE_START] - anchors[other, _REFERENCE_START] - length
            if (
                anchors[other, _SCORE] <= score
                or anchors[other, _STRAND] != anchors[index, _STRAND]
                or read_gap < 0
                or not 0 <= gap <= MAX_REFERENCE_GAP
            ):
                continue
            cost, difference = 0, abs(gap - read_gap)
            while difference:
                cost, difference = cost + 1, difference >> 1
            if anchors[other, _SCORE] - cost > score:
                score, previous = anchors[other, _SCORE] - cost, other
            if other == best and not gap and not read_gap:  # nothing can score more
                break
        score += anchors[index, _LENGTH]
        anchors[index, _SCORE], anchors[index, _PREVIOUS] = score, previous
        if not index or score > anchors[best, _SCORE]:
            best, is_tied = index, False
        elif score == anchors[best, _SCORE]:
            is_tied |= anchors[index, _READ_START] == anchors[best, _READ_START]
    return best, is_tied


@device_function
def _extract_chain(anchors: np.ndarray, last: int, chain: np.ndarray) -> int:
    """Write the chain that ends at `last`, with adjacent anchors merged. Returns its length."""
    first, max_length = len(chain), 0
    while last >= 0:
        length = anchors[last, _LENGTH]
        if (
            first < len(chain)
            and anchors[last, _READ_START] + length == chain[first, _READ_START]
            and anchors[last, _REFERENCE_START] + length == chain[first, _REFERENCE_START]
        ):
            length += chain[first, _LENGTH]
        else:
            first -= 1
        chain[first, _READ_START] = anchors[last, _READ_START]
        chain[first, _REFERENCE_START] = anchors[last, _REFERENCE_START]
        chain[first, _LENGTH], max_length = length, max(max_length, length)
        last = anchors[last, _PREVIOUS]
    count = 0
    for index in range(first, len(chain)):
        if chain[index, _LENGTH] >= min(max_length, MIN_ANCHOR_LENGTH):
            for field in (_READ_START, _REFERENCE_START, _LENGTH):
                chain[count, field] = chain[index, field]
            count += 1
    return count


@device_function
def _append_operations(cigar: np.ndarray, count: int, opcode: int, length: int) -> int:
    cigar[count : count + length] = opcode
    return count + length


@device_function
def _reverse_bytes(values: np.ndarray) -> None:
    for index in range(len(values) // 2):
        values[index], values[-1 - index] = values[-1 - index], values[index]


@device_function(inline=False)
def _align_region(
    scorer: OperationScorer,
    read: np.ndarray,
    reference: np.ndarray,
    has_free_end: bool,
    scratch: ProjectionScratch,
    cigar: np.ndarray,
    count: int,
) -> tuple[int, int, int]:
    """Append the operations of a Gotoh alignment from both starts, in reverse order.

    With `has_free_end` it ends in the best cell, or in the last row unless that loses more than a
    gap opening. Returns the new count, and the residues consumed of `read` and of `reference`.
    """
    row_count, width = len(read), len(reference) + 1
    if not has_free_end and (not row_count or width == 1 or (row_count + 1) * width > MAX_CELLS):
        count = _append_operations(cigar, count, INSERTION, row_count)
        return _append_operations(cigar, count, DELETION, width - 1), row_count, width - 1
    gap_open, gap_extend = scorer.costs.gap_opens[0], scorer.costs.gap_extends[0]
    scores, insertions, traceback = scratch.rows[0], scratch.rows[1], scratch.traceback
    scores[:width] = insertions[:width] = _NEGATIVE_INFINITY
    best_score, end_row, end_column = 0, 0, 0
    for row in range(row_count + 1):
        diagonal = left = deletion = _NEGATIVE_INFINITY
        for column in range(width):
            bits = _EXTENDS_DELETION * (deletion - gap_extend > left - gap_open)
            opened = scores[column] - gap_open
            bits |= _EXTENDS_INSERTION * (insertions[column] - gap_extend > opened)
            deletion = advance_gap(deletion, left - gap_open, gap_extend)
            insertions[column] = advance_gap(insertions[column], opened, gap_extend)
            score = _NEGATIVE_INFINITY if row or column else 0
            if row and column:
                table_index = SCORE_TABLE_WIDTH * reference[column - 1] + read[row - 1]
                score = diagonal + scorer.score_table[table_index]
            if max(deletion, insertions[column]) > score:
                bits |= _FROM_DELETION if deletion >= insertions[column] else _FROM_INSERTION
                score = max(deletion, insertions[column])
            diagonal, scores[column], left = scores[column], score, score
            traceback[row * width + column] = bits
            score += gap_open * (row == row_count)
            if score > best_score and not bits & (_FROM_DELETION | _FROM_INSERTION):
                best_score, end_row, end_column = score, row, column
    if not has_free_end:
        end_row, end_column = row_count, width - 1
    row, column, state = end_row, end_column, 0
    while row or column:
        bits = traceback[row * width + column]
        state = state or bits & (_FROM_DELETION | _FROM_INSERTION)
        if state == _FROM_DELETION:
            cigar[count], column = DELETION, column - 1
            state *= bits & _EXTENDS_DELETION > 0
        elif state == _FROM_INSERTION:
            cigar[count], row = INSERTION, row - 1
            state *= bits & _EXTENDS_INSERTION > 0
        else:
            cigar[count], row, column = ALIGNED, row - 1, column - 1
        count += 1
    return count, end_row, end_column


@device_function
def _normalize_cigar(
    cigar: np.ndarray, read: np.ndarray, reference: np.ndarray, is_unambiguous: np.ndarray
) -> None:
    """Shift each gap as far left as the score allows, and resolve M to = or X."""
    index = row = column = 0
    while index < len(cigar):
        opcode, length = cigar[index], 1
        if opcode != ALIGNED:
            while index + length < len(cigar) and cigar[index + length] == opcode:
                length += 1
            gapped, position = (read, row) if opcode == INSERTION else (reference, column)
            start = index
            while (
                start > 1
                and cigar[start - 1] == ALIGNED
                and gapped[position - 1] == gapped[position + length - 1]
            ):
                start, position = start - 1, position - 1
                cigar[start], cigar[start + length] = opcode, ALIGNED
        index += length
        row, column = row + length * (opcode != DELETION), column + length * (opcode != INSERTION)
    row = column = 0
    for index, opcode in enumerate(cigar):
        if opcode == ALIGNED:
            is_identity = read[row] == reference[column] and is_unambiguous[read[row]]
            cigar[index] = IDENTITY if is_identity else MISMATCH
        row, column = row + (opcode != DELETION), column + (opcode != INSERTION)


@kernel
def project_hits(
    scorer: OperationScorer,
    slices: SegmentSlices,
    references: ReferenceArrays,
    reads: EncodedSequences,
    hits: HitBatch,
    scratch: ProjectionScratch,
    projections: np.ndarray,
    cigar: np.ndarray,
) -> bool:
    """Fill the zeroed `projections` (hits,) of PROJECTION_DTYPE, and their operations in `cigar`.

    A hit without an anchor gets no operations. Returns False if `cigar` is too small.
    """
    count = 0
    for index, hit in enumerate(hits.rows):
        output, read_length = projections[index], reads.lengths[hit.read]
        codes = reads.codes[reads.starts[hit.read] :][:read_length]
        operations = hits.operations[hit.operation_start : hit.operation_end]
        anchor_count = _collect_anchors(
            scorer.graph_codes, slices, references, codes, hit.start, operations, scratch.anchors
        )
        if not anchor_count:
            continue
        last, output.is_ambiguous = _chain_anchors(scratch.anchors, anchor_count)
        chain = scratch.chain[: _extract_chain(scratch.anchors, last, scratch.chain)]
        strand = scratch.anchors[last, _STRAND]
        output.reference, output.is_reverse = strand >> 1, strand & 1
        offsets = references.offsets
        reference = references.codes[offsets[strand >> 1] : offsets[(strand >> 1) + 1]]
        read, start, end = scratch.read[:read_length], hit.start, hit.end
        for position in range(read_length):
            reverse_code = references.complement[codes[read_length - 1 - position]]
            read[position] = reverse_code if strand & 1 else codes[position]
        if strand & 1:
            start, end = read_length - hit.end, read_length - hit.start
            for anchor in chain:
                anchor[_READ_START] = read_length - anchor[_READ_START] - anchor[_LENGTH]
                anchor_end = anchor[_REFERENCE_START] + anchor[_LENGTH]
                anchor[_REFERENCE_START] = len(reference) - anchor_end
        ordered = chain[:: -1 if strand & 1 else 1]
        row, column = ordered[0, _READ_START], ordered[0, _REFERENCE_START]
        span = ordered[-1, _REFERENCE_START] + ordered[-1, _LENGTH] - column
        if count + read_length + span + 8 * MAX_END_LENGTH > len(cigar):
            return False

        output.cigar_start = count
        prefix = read[start:row][::-1][:MAX_END_LENGTH]
        window = reference[:column][::-1][: 2 * len(prefix) + MIN_ANCHOR_LENGTH]
        count, rows, columns = _align_region(scorer, prefix, window, True, scratch, cigar, count)
        output.leading_clip, output.reference_start = row - rows, column - columns
        for rank in range(len(ordered) + 1):
            is_suffix = rank == len(ordered)
            if is_suffix:
                row_end = min(end, row + MAX_END_LENGTH)
                column_end = column + 2 * (row_end - row) + MIN_ANCHOR_LENGTH
            else:
                row_end, column_end = ordered[rank, _READ_START], ordered[rank, _REFERENCE_START]
            region_start = count
            count, rows, columns = _align_region(
                scorer,
                read[row:row_end:1],
                reference[column:column_end:1],
                is_suffix,
                scratch,
                cigar,
                count,
            )
            _reverse_bytes(cigar[region_start:count])
            length = 0 if is_suffix else ordered[rank, _LENGTH]
            count = _append_operations(cigar, count, ALIGNED, length)
            row, column = row + rows + length, column + columns + length
        output.trailing_clip, output.reference_end = read_length - row, column
        output.cigar_end = count
        _normalize_cigar(
            cigar[output.cigar_start : count],
            read[output.leading_clip :],
            reference[output.reference_start :],
            references.is_unambiguous,
        )
    return True
