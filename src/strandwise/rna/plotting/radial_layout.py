"""The conventional stem-loop layout of a nested structure, with no overlaps.

An *arm* is a straight run of helices and small interior loops that ends in a circular loop. Arms
are laid out bottom-up, each in its own frame: the first pair on the x axis, 5' side left, pointing
up. Every arm stays above its first pair, so it cannot touch the loop that it later joins. Where
two branches of a loop collide, the backbone between them is stretched, which turns them apart and
enlarges the loop, as in RNApuzzler (Wiegreffe et al., 2019). Branches have a finite size, so this
terminates.

Points are complex numbers, in units of the distance between neighbouring bases.
"""

import math
from typing import NamedTuple

import numpy as np

PAIR_WIDTH = 1.8
MIN_BASE_DISTANCE = 0.8  # holds between any two bases

_BRANCH_CLEARANCE = 1.6
_ARC_STEP = 1.05  # the arc length between loop bases, whose chord is then about 1
_LONE_PAIR_MARGIN = 0.85  # keeps apart the two loops on either side of a lone pair
_MAX_STRAIGHT_ASYMMETRY = 5  # an interior loop whose sides differ by more is drawn as a circle
_EXTERIOR_OPENING = 4.0
_MAX_FLAT_EXTENT_RATIO = 1.2
_DISTANCE_BLOCK_ROWS = 512


class _Shape(NamedTuple):
    """The bases from `first` on, and points about 1 apart along their backbone."""

    first: int
    points: np.ndarray
    outline: np.ndarray

    @property
    def last(self) -> int:
        return self.first + len(self.points) - 1


def _sample_backbone(points: np.ndarray) -> np.ndarray:
    """Return `points` with further ones inserted on each step that is longer than about 1."""
    counts = np.ceil(np.abs(np.diff(points)) / 1.1).astype(int).clip(1)
    knots = np.append(0, counts.cumsum())
    return np.interp(np.arange(knots[-1] + 1), knots, points)


def _get_bounds(points: np.ndarray) -> np.ndarray:
    return np.array([points.real.min(), points.imag.min(), points.real.max(), points.imag.max()])


def _select_near(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the `points` within the clearance of the bounding box of `others`."""
    left, bottom, right, top = _get_bounds(others) + _BRANCH_CLEARANCE * np.array([-1, -1, 1, 1])
    x, y = points.real, points.imag
    return points[(x > left) & (x < right) & (y > bottom) & (y < top)]


def _has_collision(a: np.ndarray, b: np.ndarray) -> bool:
    if not len(a) or not len(b) or not len(a := _select_near(a, b)):
        return False
    b = _select_near(b, a)
    return any(
        (np.abs(a[start : start + _DISTANCE_BLOCK_ROWS, None] - b) < _BRANCH_CLEARANCE).any()
        for start in range(0, len(a), _DISTANCE_BLOCK_ROWS)
    )


def _find_collisions(outlines: list[np.ndarray]) -> list[tuple[int, int]]:
    """Return the index pairs (a, b), with a < b, of the outlines that are too close."""
    bounds = np.array([_get_bounds(outline) for outline in outlines])
    is_near = (bounds[:, None, :2] < bounds[None, :, 2:] + _BRANCH_CLEARANCE).all(2)
    candidates = np.argwhere(np.triu(is_near & is_near.T, 1)).tolist()
    return [(a, b) for a, b in candidates if _has_collision(outlines[a], outlines[b])]


def _solve_radius(arc_length: float, pair_count: int) -> float:
    """Return the radius of the circle that holds `pair_count` chords and `arc_length` of arcs."""
    low = PAIR_WIDTH / 2
    high = low + arc_length + pair_count * PAIR_WIDTH
    for _ in range(40):
        radius = (low + high) / 2
        angle = arc_length / radius + 2 * pair_count * math.asin(PAIR_WIDTH / 2 / radius)
        low, high = (radius, high) if angle > 2 * math.pi else (low, radius)
    return high


def _lay_out_loop(
    i: int, j: int, branches: list[_Shape], stem_outline: np.ndarray | None, floor: float
) -> np.ndarray:
    """Return the points of the bases strictly between i and j, clockwise on a circle.

    The closing pair (i, j) lies on the x axis. Branches avoid each other and `stem_outline`, and
    stay above y = `floor`. The exterior loop has no stem, and an opening in place of that pair.
    """
    gap_starts = np.array([i, *(branch.last for branch in branches)])
    step_counts = np.array([*(branch.first for branch in branches), j]) - gap_starts
    gap_lengths = step_counts * _ARC_STEP
    if stem_outline is None:
        gap_lengths[[0, -1]] += (_EXTERIOR_OPENING - PAIR_WIDTH) / 2 - _ARC_STEP
    increments = np.full(len(gap_lengths), 0.3)
    while True:
        radius = _solve_radius(gap_lengths.sum(), len(branches) + 1)
        pair_angle = 2 * math.asin(PAIR_WIDTH / 2 / radius)
        free_angle = 2 * math.pi - pair_angle * (len(branches) + 1)
        gap_angles = free_angle * gap_lengths / gap_lengths.sum()
        # The clockwise angle of each stem's axis from that of the closing pair.
        stem_angles = np.append(0, (gap_angles + pair_angle).cumsum()[:-1])
        apothem = radius * math.cos(pair_angle / 2)
        rotations = -np.exp(-1j * stem_angles[1:])
        origins = 1j * apothem * (1 + rotations)
        outlines = [o + r * b.outline for o, r, b in zip(origins, rotations, branches, strict=True)]
        must_grow = np.zeros(len(gap_lengths), bool)
        collisions = [(a + 1, b + 1) for a, b in _find_collisions(outlines)] if branches else []
        if stem_outline is not None:
            collisions += [
                (0, index)
                for index, outline in enumerate(outlines, 1)
                if outline.imag.min() < floor or _has_collision(outline, stem_outline)
            ]
        for a, b in collisions:
            is_between = (np.arange(len(must_grow)) >= a) & (np.arange(len(must_grow)) < b)
            must_grow |= is_between if stem_angles[b] - stem_angles[a] <= math.pi else ~is_between
        if not collisions:
            break
        gap_lengths += increments * must_grow
        increments *= 1 + 0.12 * must_grow

    points = np.empty(j - i - 1, complex)
    for start, count, stem_angle, gap_angle in zip(
        gap_starts - i, step_counts, stem_angles, gap_angles, strict=True
    ):
        angles = stem_angle + pair_angle / 2 + gap_angle * np.arange(1, count) / count
        points[start : start + count - 1] = 1j * (apothem - radius * np.exp(-1j * angles))
    for branch, origin, rotation in zip(branches, origins, rotations, strict=True):
        points[branch.first - i - 1 : branch.last - i] = origin + rotation * branch.points
    return points


def _get_semicircle_diameter(step_count: int) -> float:
    return 1 / math.sin(math.pi / 2 / step_count)


def _lay_out_loop_side(base_count: int, height: float) -> np.ndarray:
    """Return bases about 1 apart on an arc from 0 to `height` * 1j that bulges to the right."""
    step_count, low, high = base_count + 1, 1e-6, math.pi
    for _ in range(30):  # bisect the arc's angle
        angle = (low + high) / 2
        chord = math.sin(angle / 2) / math.sin(angle / 2 / step_count)
        low, high = (angle, high) if chord > height else (low, angle)
    radius = height / 2 / math.sin(angle / 2)
    angles = angle * (np.arange(1, step_count) / step_count - 0.5)
    return 0.5j * height + radius * (np.exp(1j * angles) - math.cos(angle / 2))


def _list_branches(partners: list[int], i: int, j: int) -> list[int]:
    """Return the 5' position of each pair that is directly inside (i, j)."""
    branches, position = [], i + 1
    while position < j:
        if partners[position] > position:
            branches.append(position)
            position = partners[position]
        position += 1
    return branches


def _trace_arm(partners: list[int], first: int) -> tuple[list[int], list[int]]:
    """Return the 5' positions of an arm's pairs, and those of the branches of its last loop."""
    stem = [first]
    while True:
        i = stem[-1]
        branches = _list_branches(partners, i, partners[i])
        if len(branches) != 1:
            return stem, branches
        asymmetry = (branches[0] - i) - (partners[i] - partners[branches[0]])
        if abs(asymmetry) > _MAX_STRAIGHT_ASYMMETRY:
            return stem, branches
        stem.append(branches[0])


def _lay_out_arm(partners: list[int], stem: list[int], branches: list[_Shape]) -> _Shape:
    first, half_width = stem[0], PAIR_WIDTH / 2
    points, y = np.empty(partners[first] - first + 1, complex), 0.0
    for i, k in zip(stem, [*stem[1:], None], strict=True):
        j = partners[i]
        points[i - first], points[j - first] = complex(-half_width, y), complex(half_width, y)
        if k is not None and (k, partners[k]) == (i + 1, j - 1):
            y += 1
            continue
        if i == first or partners[i - 1] != j + 1:
            y += _LONE_PAIR_MARGIN
        if k is not None:
            l = partners[k]
            shorter, longer = sorted((k - i, j - l))
            height = max(
                _get_semicircle_diameter(longer),
                min(0.85 * shorter, _get_semicircle_diameter(shorter) + 0.6),
            )
            left_side, right_side = (_lay_out_loop_side(n - 1, height) for n in (k - i, j - l))
            points[i + 1 - first : k - first] = complex(-half_width, y) - left_side.conj()
            points[l + 1 - first : j - first] = complex(half_width, y) + right_side[::-1]
            y += height
    i, j = stem[-1], partners[stem[-1]]
    strands = points[: i - first + 1], points[j - first :]
    stem_outline = np.concatenate([_sample_backbone(strand) for strand in strands]) - 1j * y
    loop_points = _lay_out_loop(i, j, branches, stem_outline, _LONE_PAIR_MARGIN - y)
    points[i + 1 - first : j - first] = loop_points + 1j * y
    # The first pair is left out, as it lies on the loop beside its neighbours.
    return _Shape(first, points, _sample_backbone(points)[1:-1])


def _lay_out_flat_exterior(length: int, branches: list[_Shape]) -> np.ndarray:
    """Return the points of all bases, with the exterior loop on the x axis."""
    points, placed_outline = np.empty(length, complex), np.empty(0, complex)
    x, previous_last = 0.0, -1
    for branch in branches:
        origin = x + branch.first - previous_last + PAIR_WIDTH / 2
        while _has_collision(origin + branch.outline, placed_outline):
            origin += 0.5
        steps = np.linspace(x, origin - PAIR_WIDTH / 2, branch.first - previous_last + 1)
        points[previous_last + 1 : branch.first] = steps[1:-1]
        points[branch.first : branch.last + 1] = origin + branch.points
        placed_outline = np.append(placed_outline, origin + branch.outline)
        x, previous_last = origin + PAIR_WIDTH / 2, branch.last
    points[previous_last + 1 :] = x + np.arange(1, length - previous_last)
    return points


def compute_radial_layout(nested_partners: np.ndarray) -> np.ndarray:
    """Return the (x, y) of each base, for a pair table with no crossing pairs.

    The exterior loop is a straight line, unless a circle is clearly more compact.
    """
    partners, length = nested_partners.tolist(), len(nested_partners)
    if not length:
        return np.empty((0, 2))
    exterior_branches = _list_branches(partners, -1, length)
    arms = [_trace_arm(partners, first) for first in exterior_branches]
    for _, branch_positions in arms:  # a breadth-first traversal, which appends as it goes
        arms += [_trace_arm(partners, first) for first in branch_positions]
    shapes: dict[int, _Shape] = {}
    for stem, branch_positions in reversed(arms):
        shapes[stem[0]] = _lay_out_arm(partners, stem, [shapes.pop(x) for x in branch_positions])
    branches = [shapes[first] for first in exterior_branches]
    layouts = _lay_out_flat_exterior(length, branches), _lay_out_loop(-1, length, branches, None, 0)
    flat_extent, round_extent = (max(np.ptp(x.real), np.ptp(x.imag)) for x in layouts)
    points = layouts[bool(flat_extent > _MAX_FLAT_EXTENT_RATIO * round_extent + 5)]
    return np.c_[points.real, points.imag]
