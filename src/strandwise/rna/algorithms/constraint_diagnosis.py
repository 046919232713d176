"""Location of the position at which a hard constraint becomes unsatisfiable."""

import bisect
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from strandwise.rna.model.fold_input import FREE, FoldInput


def find_first_unsatisfiable_position(
    fold_input: FoldInput, solve: Callable[[FoldInput], object | None]
) -> int:
    """Return the first position whose constraint, with all earlier ones, leaves no structure.

    This is a binary search over prefixes of the constraint. `solve` returns None for an input that
    no structure satisfies.
    """
    constraints = fold_input.constraints
    assert constraints is not None
    length = len(constraints)
    # Both ends of a required pair belong to the prefix that holds its 5' end.
    first_positions = np.minimum(np.arange(length), np.where(constraints >= 0, constraints, length))

    def is_unsatisfiable(last_position: int) -> bool:
        prefix = np.where(first_positions <= last_position, constraints, FREE)
        return solve(replace(fold_input, constraints=prefix)) is None

    return bisect.bisect_left(range(length), True, key=is_unsatisfiable)
