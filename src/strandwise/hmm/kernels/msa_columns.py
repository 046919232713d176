"""Conversion of state paths to the columns of a multiple alignment.

`nodes` has one entry per residue: its node, UNMATCHED, or `ALIGNED_INSERT - c` for an inserted
residue that has been assigned column c of its insertion. Sequence n has entries
`offsets[n]:offsets[n + 1]`. Insert slot k lies before node k, and the flanks are the outer slots.
"""

from typing import Any

import numpy as np

from strandwise.hmm.kernels.data_layout import UNMATCHED
from strandwise.simd import device_function, kernel

ALIGNED_INSERT = UNMATCHED - 1


@device_function
def _find_insertion(
    nodes: np.ndarray, start: int, sequence_start: int, sequence_end: int, slot_count: int
) -> Any:
    """Return the end and the slot of the possibly empty run of unmatched residues at `start`."""
    end = start
    while end < sequence_end and nodes[end] < 0:
        end += 1
    if start == sequence_start:
        return end, 0
    return end, slot_count - 1 if end == sequence_end else nodes[start - 1] + 1


@kernel
def list_insertions(
    nodes: np.ndarray,
    offsets: np.ndarray,
    min_length: int,
    slot_widths: np.ndarray,
    insertions: np.ndarray,
) -> int:
    """Widen `slot_widths` to fit every insertion, and list those of at least `min_length` residues.

    Writes rows of (slot, start, length) to `insertions`, flanks included. Returns their number,
    which may exceed its capacity.
    """
    count = 0
    for sequence in range(len(offsets) - 1):
        start, sequence_end = offsets[sequence], offsets[sequence + 1]
        while start < sequence_end:
            end, slot = _find_insertion(
                nodes, start, offsets[sequence], sequence_end, len(slot_widths)
            )
            if end > start:
                aligned_width = ALIGNED_INSERT - nodes[end - 1] + 1
                slot_widths[slot] = max(slot_widths[slot], end - start, aligned_width)
                if end - start >= min_length:
                    if count < len(insertions):
                        row = insertions[count]
                        row[0], row[1], row[2] = slot, start, end - start
                    count += 1
            start = end + 1
    return count


@kernel
def assign_columns(
    nodes: np.ndarray, offsets: np.ndarray, slot_starts: np.ndarray, columns: np.ndarray
) -> None:
    """Store the column of residue i in `columns[i - offsets[0]]`.

    An unaligned flank is justified towards the domain. An unaligned insertion is split in half, one
    half justified left and the other right, as in HMMER.
    """
    slot_count, origin = len(slot_starts) - 1, offsets[0]
    for sequence in range(len(offsets) - 1):
        start, sequence_end = offsets[sequence], offsets[sequence + 1]
        while start < sequence_end:
            end, slot = _find_insertion(nodes, start, offsets[sequence], sequence_end, slot_count)
            length = end - start
            left_count = 0 if slot == 0 else length if slot == slot_count - 1 else (length + 1) // 2
            for i in range(start, end):
                if nodes[i] != UNMATCHED:
                    columns[i - origin] = slot_starts[slot] + ALIGNED_INSERT - nodes[i]
                elif i - start < left_count:
                    columns[i - origin] = slot_starts[slot] + i - start
                else:
                    columns[i - origin] = slot_starts[slot + 1] - 1 - (end - i)
            if end < sequence_end:
                columns[end - origin] = slot_starts[nodes[end] + 1] - 1
            start = end + 1


@kernel
def scatter_symbols(
    offsets: np.ndarray,
    columns: np.ndarray,
    nodes: np.ndarray,
    symbols: np.ndarray,
    translation: np.ndarray,
    rows: np.ndarray,
) -> None:
    """Write each residue's entry of `symbols` to its column of `rows`, (sequences, columns).

    `translation` is (2, 256): row 0 translates matched residues, and row 1 inserted ones.
    """
    for sequence in range(len(offsets) - 1):
        for i in range(offsets[sequence], offsets[sequence + 1]):
            rows[sequence, columns[i - offsets[0]]] = translation[int(nodes[i] < 0), symbols[i]]
