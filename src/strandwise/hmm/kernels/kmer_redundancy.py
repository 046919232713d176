"""An alignment-free estimate of how many near-copies each sequence has."""

import numpy as np

from strandwise.simd import device_function, kernel

_BITS_PER_RESIDUE = 5
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # unsigned, since signed overflow is undefined


@device_function
def _get_bucket(kmer: int, table: np.ndarray) -> np.int64:
    return np.int64(np.uint64(kmer) * _HASH_MULTIPLIER >> np.uint64(36)) & (len(table) - 1)


@kernel
def find_median_kmer_counts(
    codes: np.ndarray,
    starts: np.ndarray,
    lengths: np.ndarray,
    kmer_length: int,
    table: np.ndarray,
    histogram: np.ndarray,
    medians: np.ndarray,
) -> None:
    """Store, for each sequence, the median number of occurrences of its k-mers in all sequences.

    `table` is a zeroed hash table of counts, whose size is a power of two. Counts saturate at
    `len(histogram) - 1`. A sequence shorter than `kmer_length`, which is at most 12, gets 1.
    """
    mask = (1 << _BITS_PER_RESIDUE * kmer_length) - 1
    for n in range(len(starts)):
        kmer = 0
        for i in range(lengths[n]):
            kmer = (kmer << _BITS_PER_RESIDUE | codes[starts[n] + i]) & mask
            if i >= kmer_length - 1:
                bucket = _get_bucket(kmer, table)
                table[bucket] = min(table[bucket] + 1, len(histogram) - 1)
    for n in range(len(starts)):
        kmer = 0
        for count in range(len(histogram)):
            histogram[count] = 0
        for i in range(lengths[n]):
            kmer = (kmer << _BITS_PER_RESIDUE | codes[starts[n] + i]) & mask
            if i >= kmer_length - 1:
                histogram[table[_get_bucket(kmer, table)]] += 1
        median, cumulative_count = 1, histogram[1]
        while 2 * cumulative_count < lengths[n] - kmer_length + 1:
            median += 1
            cumulative_count += histogram[median]
        medians[n] = median
