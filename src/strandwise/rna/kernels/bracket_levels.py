"""Assignment of bracket types to the helices of a pseudoknotted structure."""

import numpy as np

from strandwise.rna.kernels import kernel
from strandwise.rna.kernels.closed_regions import fill_closed_regions, is_in_pseudoknot


@kernel
def assign_bracket_levels(
    partners: np.ndarray, regions: np.ndarray, is_level_used: np.ndarray, levels: np.ndarray
) -> bool:
    """Colour the crossing graph of the helices greedily, from 5' to 3'.

    A helix that crosses more than twice its own number of pairs is deferred to a second pass, so
    that level 0 stays with the main fold.

    Args:
        partners: The pair table, of shape (length,).
        regions: Scratch space of shape (2, length).
        is_level_used: Scratch space of shape (level count,).
        levels: Output of shape (length,): the level of each paired base, and -1 for the others.

    Returns:
        False if the structure needs more than `len(is_level_used)` levels.
    """
    fill_closed_regions(partners, regions)
    levels[:] = -1
    for may_defer in (True, False):
        for i, j in enumerate(partners):
            if j < i or levels[i] >= 0 or (i and partners[i - 1] == j + 1):
                continue
            helix_length, crossing_count, level = 1, 0, 0
            while partners[i + helix_length] == j - helix_length > i + helix_length:
                helix_length += 1
            if is_in_pseudoknot(partners, regions, i):
                is_level_used[:] = False
                for position in range(i + 1, j):
                    if partners[position] >= 0 and not i < partners[position] < j:
                        crossing_count += 1
                        is_level_used[max(levels[position], 0)] |= levels[position] >= 0
                while is_level_used[level]:
                    level += 1
                    if level == len(is_level_used):
                        return False
            if not (may_defer and crossing_count > 2 * helix_length):
                levels[i : i + helix_length] = levels[j - helix_length + 1 : j + 1] = level
    return True
