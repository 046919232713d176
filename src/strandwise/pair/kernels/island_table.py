"""A hash table from each path start to the best cell that it has reached: its island's peak."""

from typing import NamedTuple

import numpy as np

from strandwise.simd import Lanes, device_function, kernel

START_ID, SCORE, COLUMN, ROW = range(4)  # the columns of `IslandTable.peaks`
PEAK_FIELDS = 4
PEAK_COUNT, MAX_START_ID, WRITER_COUNT, NEXT_TICKET, SERVED_TICKET = range(5)  # of `counters`
_HASH_MULTIPLIER = 0x1E3779B97F4A7C15


class IslandTable(NamedTuple):
    """`peaks` has the shape (capacity, PEAK_FIELDS), and the capacity is a power of 2.

    `slots` (2 * capacity) uses linear probing. An entry is 0, or a row of `peaks` plus 1.
    """

    slots: np.ndarray
    peaks: np.ndarray
    counters: np.ndarray


@device_function
def _find_slot(table: IslandTable, start_id: int) -> int:
    mask = len(table.slots) - 1
    slot = (start_id * _HASH_MULTIPLIER >> 32) & mask
    while table.slots[slot] and table.peaks[table.slots[slot] - 1, START_ID] != start_id:
        slot = (slot + 1) & mask
    return slot


@device_function
def may_overflow(table: IslandTable, peaks_per_writer: int) -> bool:
    """Return whether the table would overflow if each writer added `peaks_per_writer` peaks."""
    new_count = peaks_per_writer * table.counters[WRITER_COUNT]
    return table.counters[PEAK_COUNT] + new_count > len(table.peaks)


@device_function
def has_peak(table: IslandTable, start_id: int) -> bool:
    return table.slots[_find_slot(table, start_id)] != 0


@device_function
def get_peak_score(table: IslandTable, start_id: int) -> int:
    entry = table.slots[_find_slot(table, start_id)]
    return table.peaks[entry - 1, SCORE] if entry else 0


@device_function(inline=False, disable_loop_optimization=True)
def record_peak(
    lanes: Lanes, table: IslandTable, start_id: int, score: int, column: int, row: int
) -> int:
    """Keep the higher score, then the earlier column, then the earlier row. Return that score.

    Writers hold a ticket lock. A reader may miss the latest write, which only costs it time.
    """
    peaks, counters, needs_lock = table.peaks, table.counters, table.counters[WRITER_COUNT] > 1
    if needs_lock:
        ticket = lanes.atomic_add(counters, NEXT_TICKET, 1)
        while lanes.atomic_load(counters, SERVED_TICKET) != ticket:  # held briefly: no cancel
            lanes.pause()
    slot = _find_slot(table, start_id)
    if not table.slots[slot]:
        peaks[counters[PEAK_COUNT], START_ID], peaks[counters[PEAK_COUNT], SCORE] = start_id, 0
        counters[PEAK_COUNT] += 1
        counters[MAX_START_ID] = max(counters[MAX_START_ID], start_id)
        lanes.atomic_add(table.slots, slot, counters[PEAK_COUNT])
    peak = peaks[table.slots[slot] - 1]
    if (-score, column, row) < (-peak[SCORE], peak[COLUMN], peak[ROW]):
        peak[SCORE], peak[COLUMN], peak[ROW] = score, column, row
    score = peak[SCORE]
    if needs_lock:
        lanes.atomic_add(counters, SERVED_TICKET, 1)
    return score


@kernel(disable_loop_optimization=True)
def _insert_peaks(lanes: Lanes, table: IslandTable, peaks: np.ndarray) -> None:
    for index in range(len(peaks)):
        peak = peaks[index]
        record_peak(lanes, table, peak[START_ID], peak[SCORE], peak[COLUMN], peak[ROW])


def build_island_table(peaks: np.ndarray, free_count: int) -> IslandTable:
    """Return a table of `peaks`, with capacity for at least `free_count` more."""
    capacity = 1 << (len(peaks) + free_count).bit_length()
    counters = np.zeros(SERVED_TICKET + 1, np.int64)
    counters[WRITER_COUNT] = 1
    slots = np.zeros(2 * capacity, np.int32)
    table = IslandTable(slots, np.empty((capacity, PEAK_FIELDS), np.int64), counters)
    if len(peaks):
        _insert_peaks(Lanes(np.int64), table, peaks)
    return table
