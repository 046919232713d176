"""Lower bounds on the cost of an alignment, from exact seeds (the A*PA seed heuristic).

The row sequence is cut into disjoint k-mers, the seeds. A seed that occurs nowhere in the column
sequence needs an edit, so the absent seeds below a row bound the cost that remains from that row
(Groot Koerkamp and Ivanov 2024). The seeds that do occur bound the diagonals on which a cheap
alignment can start. Costs are those of `wavefront_fill`, and diagonal = column - row.
"""

import math
from typing import NamedTuple

import numpy as np

from strandwise.simd import Buffer, device_function

MIN_SEED_LENGTH = 8
SEED_SPECIFICITY_BITS = 6  # a seed occurs in a random column sequence with probability 2**-6
SLOTS_PER_SEED = 8
NOT_FOUND = -(1 << 30)
_EMPTY_SLOT = -1
_HASH_MULTIPLIER = 0x1E3779B97F4A7C15


class Seeds(NamedTuple):
    """The seeds of one pair.

    `absent_counts[t]` is the number of absent seeds with index t or more. `min_diagonals[t]` and
    `max_diagonals[t]` span the occurrences of seed t, and are `NOT_FOUND` if it has none.
    """

    length: int
    seed_count: int
    absent_counts: Buffer
    min_diagonals: Buffer
    max_diagonals: Buffer


@device_function
def choose_seed_length(column_count: int, bits_per_residue: int) -> int:
    bit_count = math.log2(column_count) + SEED_SPECIFICITY_BITS
    return max(MIN_SEED_LENGTH, math.ceil(bit_count / bits_per_residue))


@device_function
def _find_slot(slots: np.ndarray, slot_mask: int, keys: np.ndarray, key: int) -> np.uint64:
    """Return the slot that holds `key`, or else an empty one (open addressing)."""
    slot = np.uint64((key * _HASH_MULTIPLIER >> 32) & slot_mask)
    while slots[slot] != _EMPTY_SLOT and keys[np.uint32(slots[slot])] != key:
        slot = np.uint64((np.int64(slot) + 1) & slot_mask)
    return slot


@device_function(inline=False)
def locate_seeds(
    rows: Buffer,
    columns: Buffer,
    column_count: int,
    bits_per_residue: int,
    unambiguous_codes: int,
    slots: np.ndarray,
    keys: np.ndarray,
    seeds: Seeds,
) -> None:
    """Fill the arrays of `seeds` in one pass over `columns`.

    A seed with an ambiguity code is neither absent nor found. Keys keep `bits_per_residue` bits
    of each code; a collision can only weaken the bounds. `slots` (2 * SLOTS_PER_SEED for each
    seed) and `keys` (one for each seed) are scratch.
    """
    length, count, absent_counts, min_diagonals, max_diagonals = seeds
    code_mask, key_mask = (1 << bits_per_residue) - 1, (1 << bits_per_residue * length) - 1
    slot_mask = 1
    while slot_mask < SLOTS_PER_SEED * count:
        slot_mask = 2 * slot_mask + 1
    for slot in range(slot_mask + 1):
        slots[slot] = _EMPTY_SLOT
    # Until the last loop, equal seeds share the entries of the first one, diagonals are columns,
    # and absent_counts holds the index of that first seed.
    for seed in range(count):
        key, is_unambiguous = 0, 1
        for row in range(seed * length, (seed + 1) * length):
            key = key << bits_per_residue | rows[row] & code_mask
            is_unambiguous &= unambiguous_codes >> rows[row]
        absent_counts[seed], min_diagonals[seed] = _EMPTY_SLOT, NOT_FOUND
        if is_unambiguous:
            slot = _find_slot(slots, slot_mask, keys, key)
            if slots[slot] == _EMPTY_SLOT:
                slots[slot], keys[seed] = seed, key
            absent_counts[seed] = slots[slot]
    key = 0
    for column in range(column_count):
        key = (key << bits_per_residue | columns[column] & code_mask) & key_mask
        seed = slots[_find_slot(slots, slot_mask, keys, key)]
        if seed != _EMPTY_SLOT:
            max_diagonals[seed] = column + 1 - length
            if min_diagonals[seed] == NOT_FOUND:
                min_diagonals[seed] = column + 1 - length
    absent_counts[count] = absent_counts[count + 1] = 0
    for seed in range(count - 1, -1, -1):
        first_seed = absent_counts[seed]
        is_found = first_seed != _EMPTY_SLOT and min_diagonals[first_seed] != NOT_FOUND
        absent_counts[seed] = absent_counts[seed + 1] + (first_seed != _EMPTY_SLOT and not is_found)
        min_diagonals[seed] = min_diagonals[first_seed] - seed * length if is_found else NOT_FOUND
        max_diagonals[seed] = max_diagonals[first_seed] - seed * length if is_found else NOT_FOUND


@device_function(inline=False)
def count_at_least(diagonals: Buffer, count: int, threshold: int) -> int:
    total = 0
    for seed in range(count):
        total += diagonals[seed] >= threshold
    return total


@device_function(inline=False)
def select_diagonal(diagonals: Buffer, count: int, rank: int, low: int, high: int) -> int:
    """Return the `rank`-th largest of `diagonals`, by bisection of the range [low, high]."""
    while low < high:
        middle = (low + high + 1) >> 1
        if count_at_least(diagonals, count, middle) >= rank:
            low = middle
        else:
            high = middle - 1
    return low
