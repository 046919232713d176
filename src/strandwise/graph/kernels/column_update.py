"""One column of Gotoh's recurrence over a strip of `depth` vectors, in two lane layouts.

Inter-sequence (SWIPE): each lane is a read, and vector r is row r of the strip.
Intra-sequence: all lanes are one read, and lane l has the `depth` rows from `l * depth` on.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from strandwise.alignment.kernels.affine_cell import advance_gap, update_local_cell
from strandwise.simd import Buffer, Lanes, Registers, Vector, device_function


class GapVectors(NamedTuple):
    """The gap penalties in every lane. `floor` is zero in local mode, else minus infinity."""

    open: Vector
    extend: Vector
    long_open: Vector
    long_extend: Vector
    floor: Vector
    has_two_pieces: bool  # constant at compile time; if false, the long gap states are unused


class StripRegisters(NamedTuple):
    """A strip's H in the current column, and its deletion scores for the next column."""

    scores: Registers
    deletions: Registers
    long_deletions: Registers


class LaneLayout(NamedTuple):
    """The device functions of a layout. Loads and stores move one value for each read."""

    update_column: Callable[..., Any]
    load_per_read: Callable[..., Any]
    store_per_read: Callable[..., Any]
    reduce_per_read: Callable[..., Any]  # each read's maximum, in the lane that is stored


@device_function
def _update_rows(
    lanes: Lanes,
    depth: int,
    strip: StripRegisters,
    gaps: GapVectors,
    profile: Buffer,
    diagonal: Vector,
    insertions: tuple[Vector, Vector],
    max_score: Vector,
) -> tuple[tuple[Vector, Vector], Vector]:
    """Update each lane's rows independently. Returns the outgoing insertions and the maximum H."""
    insertion, long_insertion = insertions
    for row in range(depth):
        substitution, long_deletion = lanes.load(profile, row * lanes.width), gaps.floor
        if gaps.has_two_pieces:
            long_deletion = strip.long_deletions[row]
            diagonal, substitution = max(diagonal + substitution, long_deletion), lanes.splat(0)
        deletion = strip.deletions[row]
        score, insertion, strip.deletions[row] = update_local_cell(
            diagonal, substitution, insertion, deletion, gaps.open, gaps.extend, gaps.floor
        )
        if gaps.has_two_pieces:
            score = max(score, long_insertion)
            opened = max(max(diagonal, deletion) - gaps.long_open, gaps.floor)
            long_insertion = advance_gap(long_insertion, opened, gaps.long_extend)
            strip.long_deletions[row] = advance_gap(long_deletion, opened, gaps.long_extend)
        diagonal, strip.scores[row] = strip.scores[row], score
        max_score = max(max_score, score)
    return (insertion, long_insertion), max_score


@device_function
def _carry_insertions(
    lanes: Lanes,
    depth: int,
    strip: StripRegisters,
    outgoing: Vector,
    gap_extend: Vector,
    floor: Vector,
) -> Vector:
    """Extend each lane's `outgoing` insertion through the higher lanes. Returns the new one."""
    ramp = lanes.iota() * gap_extend * depth
    outgoing = lanes.prefix_max(outgoing + ramp) - ramp
    carried = lanes.shift_up(outgoing, floor)
    # The last row is corrected first, because the next column depends on it first.
    strip.scores[depth - 1] = max(strip.scores[depth - 1], carried - gap_extend * (depth - 1))
    for row in range(depth - 1):
        strip.scores[row] = max(strip.scores[row], carried)
        carried = carried - gap_extend
    return outgoing


@device_function
def _load_vector(lanes: Lanes, buffer: Buffer, index: int) -> Vector:
    return lanes.load(buffer, index * lanes.width)


@device_function
def _store_vector(lanes: Lanes, buffer: Buffer, index: int, vector: Vector) -> None:
    lanes.store(buffer, index * lanes.width, vector)


@device_function
def _keep_lanes(lanes: Lanes, vector: Vector) -> Vector:
    return vector


@device_function
def _load_scalar(lanes: Lanes, buffer: Buffer, index: int) -> Vector:
    return lanes.splat(buffer[index])


@device_function
def _store_last_lane(lanes: Lanes, buffer: Buffer, index: int, vector: Vector) -> None:
    buffer[index] = lanes.extract(vector, lanes.width - 1)


@device_function
def _reduce_lanes(lanes: Lanes, vector: Vector) -> Vector:
    return lanes.splat(lanes.reduce_max(vector))


def build_inter_sequence_layout(depth: int) -> LaneLayout:
    @device_function
    def update_column(
        lanes: Lanes,
        strip: StripRegisters,
        gaps: GapVectors,
        profile: Buffer,
        corner: Vector,
        insertions: tuple[Vector, Vector],
        max_score: Vector,
    ) -> tuple[tuple[Vector, Vector], Vector]:
        return _update_rows(lanes, depth, strip, gaps, profile, corner, insertions, max_score)

    return LaneLayout(update_column, _load_vector, _store_vector, _keep_lanes)


def build_intra_sequence_layout(depth: int) -> LaneLayout:
    @device_function
    def update_column(
        lanes: Lanes,
        strip: StripRegisters,
        gaps: GapVectors,
        profile: Buffer,
        corner: Vector,
        insertions: tuple[Vector, Vector],
        max_score: Vector,
    ) -> tuple[tuple[Vector, Vector], Vector]:
        """Update the lanes independently, then carry insertions across them by a prefix scan."""
        diagonal = lanes.shift_up(strip.scores[depth - 1], corner)
        incoming = (
            lanes.shift_up(gaps.floor, insertions[0]),
            lanes.shift_up(gaps.floor, insertions[1]),
        )
        (insertion, long_insertion), max_score = _update_rows(
            lanes, depth, strip, gaps, profile, diagonal, incoming, max_score
        )
        insertion = _carry_insertions(lanes, depth, strip, insertion, gaps.extend, gaps.floor)
        if gaps.has_two_pieces:
            long_insertion = _carry_insertions(
                lanes, depth, strip, long_insertion, gaps.long_extend, gaps.floor
            )
        return (insertion, long_insertion), max_score

    return LaneLayout(update_column, _load_scalar, _store_last_lane, _reduce_lanes)
