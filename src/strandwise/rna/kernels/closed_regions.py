"""Closed regions of a pair table (Rastegari and Condon, 2007).

A closed region is a base pair that crosses no other, or a whole pseudoknot: a set of base pairs
that is connected by crossing. `partners[i]` is the partner of position i, or `NO_PARTNER`.
"""

import numpy as np

from strandwise.rna.kernels import device_function, kernel

NO_PARTNER = -1
# Row indices of a `regions` array of shape (2 or more, length).
REGION_FIRST, REGION_LAST = range(2)


@device_function(inline=False)
def fill_closed_regions(partners: np.ndarray, regions: np.ndarray) -> None:
    """Store the first and last position of each paired base's closed region, in linear time.

    Both are -1 for an unpaired base.
    """
    first, last = regions[REGION_FIRST], regions[REGION_LAST]
    # The open regions form a linked stack: `first` of an open region is the one that encloses it.
    stack_top = -1
    for position, partner in enumerate(partners):
        first[position], last[position] = stack_top if partner > position else -1, partner
        if partner > position:
            stack_top = position
        elif partner >= 0:
            while stack_top > partner:  # merge the regions that this pair crosses
                last[first[stack_top]] = max(last[first[stack_top]], last[stack_top])
                stack_top = first[stack_top]
            if last[stack_top] == position:
                first[stack_top], stack_top = stack_top, first[stack_top]
    for position, partner in enumerate(partners):
        if partner >= 0:
            first[position] = first[first[position] if partner > position else partner]
            last[position] = last[first[position]]


@device_function
def is_in_pseudoknot(partners: np.ndarray, regions: np.ndarray, position: int) -> bool:
    """Return whether `position` is in a base pair that crosses another."""
    return (
        partners[position] >= 0
        and partners[regions[REGION_FIRST, position]] != regions[REGION_LAST, position]
    )


@kernel
def find_closed_regions(partners: np.ndarray, regions: np.ndarray) -> None:
    """Run `fill_closed_regions` from Python. `regions` has shape (2, length)."""
    fill_closed_regions(partners, regions)
