"""Minimizers (Roberts et al. 2004): the k-mers with the lowest hash in some window of k-mers."""

from strandwise.graph.kernels.integer_casts import to_int64
from strandwise.simd import Buffer, Lanes, device_function

KMER_LENGTH, WINDOW_SIZE = 15, 8
WINDOW_OVERHANG = KMER_LENGTH + WINDOW_SIZE - 2  # the bases of a window after its first
AMBIGUOUS_BASE = 4
SCRATCH_PADDING = 96  # elements beyond the sequence length: a window and a vector

_NO_HASH = 0xFFFFFFFF
_MULTIPLIERS = 0x9E3779B1, 0x85EBCA6B, 0x2C1B3C6D


@device_function
def compute_index_key(kmer_hash: int) -> int:
    """Map a minimizer's hash, which is biased low, bijectively to a uniform 32-bit key."""
    return to_int64(kmer_hash) * _MULTIPLIERS[2] & 0xFFFFFFFF


@device_function(inline=False)
def find_minimizers(
    lanes: Lanes, bases: Buffer, length: int, hashes: Buffer, window_minima: Buffer, ends: Buffer
) -> int:
    """Write the position of each minimizer's last base to `ends`, and return their count.

    `bases` are 0 to 3 or AMBIGUOUS_BASE. The lanes and the other buffers are uint32, of
    `length + SCRATCH_PADDING` elements. `hashes[WINDOW_SIZE + end]` is the hash of a minimizer.
    """
    kmer = valid_count = 0
    for index in range(WINDOW_SIZE):
        hashes[index] = _NO_HASH
    for index in range(length):
        kmer = (kmer << 2 | bases[index] & 3) & (4**KMER_LENGTH - 1)
        valid_count = valid_count + 1 if bases[index] < AMBIGUOUS_BASE else 0
        hashes[WINDOW_SIZE + index] = kmer if valid_count >= KMER_LENGTH else _NO_HASH
    for index in range(WINDOW_SIZE + length, length + SCRATCH_PADDING):
        hashes[index] = _NO_HASH
    for index in range(WINDOW_SIZE, WINDOW_SIZE + length, lanes.width):
        kmers = lanes.load(hashes, index)
        mixed = (kmers + 1) * _MULTIPLIERS[0]
        mixed = (mixed ^ mixed >> 15) * _MULTIPLIERS[1]
        lanes.store(hashes, index, lanes.select(kmers == _NO_HASH, _NO_HASH, mixed))
    for index in range(0, length + WINDOW_SIZE, lanes.width):
        minimum = lanes.load(hashes, index)
        for offset in range(1, WINDOW_SIZE):
            minimum = min(minimum, lanes.load(hashes, index + offset))
        lanes.store(window_minima, index, minimum)
    count = 0
    for index in range(0, length, lanes.width):
        max_minimum = lanes.load(window_minima, index + 1)
        for offset in range(2, WINDOW_SIZE + 1):
            max_minimum = max(max_minimum, lanes.load(window_minima, index + offset))
        kmer_hashes = lanes.load(hashes, WINDOW_SIZE + index)
        is_minimizer = (kmer_hashes == max_minimum) & (kmer_hashes != _NO_HASH)
        count += lanes.compress(ends, count, lanes.iota() + index, is_minimizer)
    return count
