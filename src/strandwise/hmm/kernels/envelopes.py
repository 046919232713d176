"""Domain envelopes from the posteriors that a domain begins or ends at each residue (Eddy 2011).

The posterior of lying in a domain is the running sum of `begins` minus that of `ends`. A region is
a run of residues where it is high, and is split into one envelope for each domain.
"""

import numpy as np

from strandwise.simd import device_function, kernel

# The columns that `find_envelopes` writes.
ENVELOPE_COLUMNS = "target", "envelope_start", "envelope_end", "region", "is_multidomain"

# HMMER's rt1 and rt2: the in-domain posterior that triggers a region, and that delimits it.
_TRIGGER_POSTERIOR, _BOUNDARY_POSTERIOR = 0.25, 0.1
# Posteriors that one domain ends before a position and another begins after it: the first marks
# the region as multidomain (HMMER's rt3), and the second splits it there.
_MULTIDOMAIN_POSTERIOR, _SPLIT_POSTERIOR = 0.2, 0.35


@device_function
def _sum_range(values: np.ndarray, start: int, stop: int) -> float:
    total = 0.0
    for i in range(start, stop):
        total += values[i]
    return total


@device_function
def _find_first_split(begins: np.ndarray, ends: np.ndarray, start: int, stop: int) -> int:
    """Return the end of the first domain in `start:stop`, or `stop` if there is only one."""
    total_begins = _sum_range(begins, start, stop)
    ended, begun, best_evidence, split = 0.0, 0.0, _SPLIT_POSTERIOR, stop
    for i in range(start, stop - 1):
        ended, begun = ended + ends[i], begun + begins[i]
        # The evidence for a split at i falls again once the second domain has begun.
        evidence = (
            min(ended, total_begins - begun, 1.0) - max(0.0, begun - 1.0) - max(0.0, ended - 1.5)
        )
        if evidence > best_evidence:
            best_evidence, split = evidence, i + 1
        elif split < stop and (evidence < best_evidence - 0.3 or ended > 1.5):
            break
    return split


@device_function
def _is_multidomain(begins: np.ndarray, ends: np.ndarray, start: int, stop: int) -> bool:
    remaining_begins, ended = _sum_range(begins, start, stop), 0.0
    for i in range(start, stop):
        ended += ends[i]
        if min(ended, remaining_begins) >= _MULTIDOMAIN_POSTERIOR:
            return True
        remaining_begins -= begins[i]
    return False


@kernel
def find_envelopes(
    offsets: np.ndarray,
    begins: np.ndarray,
    ends: np.ndarray,
    max_length: int,
    envelopes: np.ndarray,
) -> int:
    """Write one row of ENVELOPE_COLUMNS per envelope, none longer than `max_length`.

    Target n has entries `offsets[n]:offsets[n + 1]` of `begins` and `ends`. Returns the number of
    envelopes, which may exceed the capacity of `envelopes`.
    """
    envelope_count = region_count = 0
    for target in range(len(offsets) - 1):
        origin, target_end = offsets[target], offsets[target + 1]
        in_domain, start, is_triggered = 0.0, origin, False
        for i in range(origin, target_end):
            if not is_triggered and in_domain < _BOUNDARY_POSTERIOR:
                start = i
            in_domain += begins[i]
            is_triggered = is_triggered or in_domain >= _TRIGGER_POSTERIOR
            in_domain -= ends[i]
            if is_triggered and (in_domain < _BOUNDARY_POSTERIOR or i + 1 == target_end):
                is_multidomain = _is_multidomain(begins, ends, start, i + 1)
                while start <= i:
                    stop = _find_first_split(begins, ends, start, min(i + 1, start + max_length))
                    if envelope_count < len(envelopes):
                        row = envelopes[envelope_count]
                        row[0], row[1], row[2] = target, start - origin, stop - origin
                        row[3], row[4] = region_count, is_multidomain
                    envelope_count, start = envelope_count + 1, stop
                region_count, is_triggered = region_count + 1, False
    return envelope_count
