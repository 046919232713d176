"""Single passes over sequences: composition, perfect scores and low-complexity windows."""

from typing import NamedTuple

import numpy as np

from strandwise.simd import kernel

NO_KMER = -1
_MASKED, _TENTATIVE = 1, 2


class WindowRule(NamedTuple):
    """A window's statistic is the sum of `weights[count]` over its distinct k-mers.

    A run of windows at or above `extension` is masked if one of them reaches `trigger`. In such a
    window, only the k-mers that occur `min_copies` times or more are masked.
    """

    window_length: int
    weights: np.ndarray
    trigger: float
    extension: float
    min_copies: int


@kernel
def count_codes(
    codes: np.ndarray, starts: np.ndarray, lengths: np.ndarray, counts: np.ndarray
) -> None:
    """Add each sequence's code counts to `counts`, of shape (sequences, alphabet size)."""
    for sequence in range(len(starts)):
        for code in codes[starts[sequence] : starts[sequence] + lengths[sequence]]:
            counts[sequence, code] += 1


@kernel
def find_max_segment_sums(
    codes: np.ndarray,
    starts: np.ndarray,
    lengths: np.ndarray,
    code_scores: np.ndarray,
    max_sums: np.ndarray,
) -> None:
    """Write each sequence's maximum segment sum of `code_scores` (Kadane's algorithm)."""
    for sequence in range(len(starts)):
        segment_sum = max_sum = 0
        for code in codes[starts[sequence] : starts[sequence] + lengths[sequence]]:
            segment_sum = max(segment_sum + code_scores[code], 0)
            max_sum = max(max_sum, segment_sum)
        max_sums[sequence] = max_sum


@kernel
def flag_repetitive_kmers(
    kmers: np.ndarray, offsets: np.ndarray, rule: WindowRule, counts: np.ndarray, flags: np.ndarray
) -> None:
    """Set `flags[p]` for each low-complexity k-mer `kmers[p]` of the records at `offsets`.

    Windows overhang the ends of a record. `counts` is zeroed scratch, indexed by k-mer.
    """
    for record in range(len(offsets) - 1):
        start, stop = offsets[record], offsets[record + 1]
        statistic, run_start, run_stop, is_triggered = 0.0, start, start, False
        for last in range(start, stop + rule.window_length):
            first = max(start, last - rule.window_length + 1)
            for position, change in ((first - 1, -1), (last, 1)):
                if start <= position < stop and kmers[position] != NO_KMER:
                    count = counts[kmers[position]]
                    statistic += rule.weights[count + change] - rule.weights[count]
                    counts[kmers[position]] += change
            if statistic >= rule.extension:
                is_triggered |= statistic >= rule.trigger
                run_start = run_start if run_stop > run_start else first
                run_stop = min(last + 1, stop)
                for position in range(first, run_stop):
                    if kmers[position] != NO_KMER and counts[kmers[position]] >= rule.min_copies:
                        flags[position] |= _TENTATIVE
            elif run_stop > run_start:
                for position in range(run_start, run_stop):
                    is_masked = flags[position] & _MASKED or (flags[position] and is_triggered)
                    flags[position] = _MASKED if is_masked else 0
                run_start, is_triggered = run_stop, False
