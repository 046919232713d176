"""Detection of base pairs and pseudoknots that no energy model can derive."""

import numpy as np

from strandwise.rna.kernels import device_function, kernel
from strandwise.rna.kernels.closed_regions import (
    REGION_FIRST,
    REGION_LAST,
    fill_closed_regions,
    is_in_pseudoknot,
)

VALID, NONCANONICAL_PAIR, HAIRPIN_TOO_SHORT, SPAN_TOO_LONG, OUTSIDE_RIVAS_EDDY_CLASS = range(5)
# The scratch array holds the closed regions, then a circular linked list of strands.
_PREVIOUS_STRAND, _NEXT_STRAND, _PARTNER_STRAND, SCRATCH_ROW_COUNT = range(2, 6)


@device_function
def _is_in_rivas_eddy_class(partners: np.ndarray, scratch: np.ndarray, first: int) -> bool:
    """Return whether gap matrices can derive the pseudoknot that starts at `first`.

    Each base pair starts as a part with two strands. Two parts collapse into one if their strands
    are adjacent twice, and collapsing greedily never blocks a derivation (Condon et al., 2004).
    The pseudoknot is in the class if at most two parts remain.
    """
    previous, following = scratch[_PREVIOUS_STRAND], scratch[_NEXT_STRAND]
    partner, last = scratch[_PARTNER_STRAND], scratch[REGION_LAST, first]
    strand_count, tail = 0, last
    for position in range(first, last + 1):
        if scratch[REGION_FIRST, position] == first:
            previous[position], following[tail] = tail, position
            partner[position] = partners[position]
            strand_count, tail = strand_count + 1, position
    strand, failure_count = first, 0
    while strand_count > 4 and failure_count < strand_count:
        neighbor = following[strand]
        a, b = partner[strand], partner[neighbor]
        is_enclosed = following[neighbor] == a > neighbor
        if strand < neighbor and (is_enclosed or following[a] == b > a or following[b] == a > b):
            retained, merged = (b, a) if is_enclosed else (min(a, b), max(a, b))
            for removed in (neighbor, merged):
                following[previous[removed]] = following[removed]
                previous[following[removed]] = previous[removed]
            partner[strand], partner[retained] = retained, strand
            strand_count, failure_count = strand_count - 2, 0
        else:
            strand, failure_count = neighbor, failure_count + 1
    return strand_count <= 4


@device_function
def _check_pair(
    codes: np.ndarray, partners: np.ndarray, can_pair: np.ndarray, min_pair_span: int, i: int
) -> int:
    if i < partners[i] and not can_pair[codes[i], codes[partners[i]]]:
        return NONCANONICAL_PAIR
    return HAIRPIN_TOO_SHORT if i < partners[i] < i + min_pair_span else VALID


@device_function
def _check_pseudoknot(partners: np.ndarray, scratch: np.ndarray, max_span: int, i: int) -> int:
    if scratch[REGION_FIRST, i] != i or not is_in_pseudoknot(partners, scratch, i):
        return VALID
    if scratch[REGION_LAST, i] - i >= max_span:
        return SPAN_TOO_LONG
    return VALID if _is_in_rivas_eddy_class(partners, scratch, i) else OUTSIDE_RIVAS_EDDY_CLASS


@kernel
def find_violations(
    codes: np.ndarray,
    partners: np.ndarray,
    offsets: np.ndarray,
    can_pair: np.ndarray,
    min_pair_span: int,
    max_span: int,
    scratch: np.ndarray,
    violations: np.ndarray,
) -> None:
    """Find the first invalid base pair, or else the first invalid pseudoknot, of each structure.

    Args:
        codes: The concatenated sequences, each followed by one separator position.
        partners: The pair table over `codes`.
        offsets: The start of each structure in `codes`, of shape (structure count + 1,).
        can_pair: Whether two base codes form a canonical pair.
        min_pair_span: The minimum j - i of a base pair.
        max_span: The maximum length of a pseudoknot.
        scratch: Scratch space of shape (`SCRATCH_ROW_COUNT`, len(codes)).
        violations: Output of shape (structure count, 3), initialised to `VALID`: the violation
            code, and the first and last position of the base pair or pseudoknot.
    """
    fill_closed_regions(partners, scratch)
    for index in range(len(violations)):
        violation, i, last = VALID, offsets[index] - 1, offsets[index + 1] - 2
        while violation == VALID and i < last:
            i += 1
            violation = _check_pair(codes, partners, can_pair, min_pair_span, i)
        i = i if violation else offsets[index] - 1
        while violation == VALID and i < last:
            i += 1
            violation = _check_pseudoknot(partners, scratch, max_span, i)
        if violation:
            violations[index, 0], violations[index, 1] = violation, i
            is_pair = violation < SPAN_TOO_LONG
            violations[index, 2] = partners[i] if is_pair else scratch[REGION_LAST, i]
