"""Marks tandem repeats: short periods by direct comparison, and long ones by recurring k-mers."""

import numpy as np

from strandwise.simd import kernel

MAX_SHORT_PERIOD = 16
_REPEAT_KMER_LENGTH, _MAX_LONG_PERIOD = 16, 1000
_HASH_MULTIPLIER = 0x2545F4914F6CDD1D
KMER_TABLE_SIZE = 2048


@kernel
def mark_tandem_repeats(sequence: np.ndarray, kmer_table: np.ndarray, marks: np.ndarray) -> None:
    """Set `marks[i]` to the number of tandem repeat tracts that contain `sequence[i]`.

    `marks` has one spare entry. It and `kmer_table` ([KMER_TABLE_SIZE, 2]) must be zeroed.
    """
    for period in range(1, MAX_SHORT_PERIOD + 1):
        run_length = 0
        for position in range(period, len(sequence)):
            run_length = (run_length + 1) * (sequence[position] == sequence[position - period])
            if run_length >= max(period, 2):
                marks[position - run_length - period + 1] += 1
                marks[position + 1] -= 1
    kmer = 0
    for position in range(len(sequence)):
        # Each residue is shifted out of the hash after _REPEAT_KMER_LENGTH steps.
        kmer = (kmer << 64 // _REPEAT_KMER_LENGTH) + sequence[position] * _HASH_MULTIPLIER
        slot = (kmer * _HASH_MULTIPLIER >> 40) & (KMER_TABLE_SIZE - 1)
        previous_start = kmer_table[slot, 1] - _REPEAT_KMER_LENGTH + 1
        is_near = position - kmer_table[slot, 1] <= _MAX_LONG_PERIOD
        if kmer_table[slot, 0] == kmer and previous_start >= 0 and is_near:
            marks[previous_start] += 1
            marks[position + 1] -= 1
        kmer_table[slot, 0], kmer_table[slot, 1] = kmer, position
    for position in range(1, len(marks)):
        marks[position] += marks[position - 1]
