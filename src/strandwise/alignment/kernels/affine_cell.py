"""One cell of Gotoh's (1982) affine-gap recurrence, for vectors or scalars.

With positive penalties, E the horizontal gap state and F the vertical one:

    H(i, j)     = max(H(i - 1, j - 1) + substitution, E(i, j), F(i, j))
    E(i, j + 1) = max(E(i, j) - gap_extend, H(i, j) - gap_open)
    F(i + 1, j) = max(F(i, j) - gap_extend, H(i, j) - gap_open)

Two-piece gap costs add a second E and a second F, each updated with its own two penalties.
"""

from strandwise.simd import Vector, device_function


@device_function
def compute_cell_score(
    diagonal: Vector, substitution: Vector, horizontal_gap: Vector, vertical_gap: Vector
) -> Vector:
    """Return H. Pass last the gap state that depends on the previous loop iteration."""
    return max(max(diagonal + substitution, horizontal_gap), vertical_gap)


@device_function
def advance_gap(gap: Vector, opened: Vector, gap_extend: Vector) -> Vector:
    """Return a gap state's value in the next cell, where `opened` is H - gap_open."""
    return max(gap - gap_extend, opened)


@device_function
def update_local_cell(
    diagonal: Vector,
    substitution: Vector,
    horizontal_gap: Vector,
    vertical_gap: Vector,
    gap_open: Vector,
    gap_extend: Vector,
    zero: Vector,
) -> tuple[Vector, Vector, Vector]:
    """Return H and the next E and F for local alignment, where `zero` represents the score 0.

    Both gap states must be at least `zero`; they stay so, which also bounds H from below.
    Two adjacent gaps cost the same in either order, so a vertical gap never has to open after a
    horizontal one. Omitting that transition shortens the dependency chain along a row to two
    instructions.
    """
    partial_score = max(diagonal + substitution, vertical_gap)
    opened = max(partial_score - gap_open, zero)
    next_horizontal_gap = advance_gap(horizontal_gap, opened, gap_extend)
    score = max(partial_score, horizontal_gap)
    return score, next_horizontal_gap, advance_gap(vertical_gap, opened, gap_extend)
