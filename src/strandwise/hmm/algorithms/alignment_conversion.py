"""From a multiple alignment to match columns and state paths, by hmmbuild's rules."""

from typing import NamedTuple

import numpy as np

from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.columns.ragged_array import compute_offsets
from strandwise.errors import InputError
from strandwise.hmm.algorithms.sequence_weights import (
    compute_code_counts,
    compute_position_based_weights,
)
from strandwise.hmm.kernels.data_layout import PAD_CODE, UNMATCHED
from strandwise.hmm.model.sequence_set import remove_gaps
from strandwise.seq import Alphabet, SequenceBatch
from strandwise.seq.alignments import InputAlignment
from strandwise.seq.formats.stockholm import GAP_CHARACTERS

_MIN_OCCUPANCY = 0.5  # hmmbuild's --symfrac
_MIN_SPAN_FRACTION = 0.5  # hmmbuild's --fragthresh: a row that spans less is a fragment


class AlignedPaths(NamedTuple):
    """An alignment as state paths.

    Attributes:
        sequences: The rows without gaps, compact.
        nodes: For each residue, its node or UNMATCHED.
        match_columns: For each node, its column in the alignment.
        column_count: The width of the alignment, without the insertions of an A3M file.
    """

    sequences: EncodedSequences
    nodes: np.ndarray
    match_columns: np.ndarray
    column_count: int


def _is_insert_symbol(symbols: np.ndarray) -> np.ndarray:
    return ((symbols >= ord("a")) & (symbols <= ord("z"))) | (symbols == ord("."))


def _is_a3m(rows: SequenceBatch) -> bool:
    """Return whether insertions are unpadded, which rows of equal length do not rule out."""
    if len(set(rows.lengths.tolist())) != 1:
        return True
    symbols = rows.sequences.data.reshape(len(rows), rows.lengths[0])
    is_insert = _is_insert_symbol(symbols)
    same_node_count = len(set(is_insert.sum(1).tolist())) == 1
    return same_node_count and ord(".") not in symbols and bool((is_insert != is_insert[0]).any())


def _get_column_count(rows: SequenceBatch, widths: np.ndarray) -> int:
    for index in np.flatnonzero(widths != widths[0])[:1]:
        raise InputError(
            f"{rows.get_location(index)} has {widths[index]} columns but {rows.get_name(0)} has "
            f"{widths[0]}; the sequences must be aligned (`hmm train` takes unaligned ones)"
        )
    return int(widths[0])


def _select_occupied_columns(grid: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return a mask of the columns where residues have at least half of the weight.

    The gaps before and after a fragment are missing data, and do not count.
    """
    is_residue, column_count = grid != PAD_CODE, grid.shape[1]
    starts, ends = is_residue.argmax(1), column_count - is_residue[:, ::-1].argmax(1)
    is_complete = ends - starts >= _MIN_SPAN_FRACTION * column_count
    starts[is_complete], ends[is_complete] = 0, column_count
    weights = weights * is_residue.any(1)
    changes = np.bincount(starts, weights, column_count + 1) - np.bincount(
        ends, weights, column_count + 1
    )
    occupancy = compute_code_counts(grid, weights)[:, :PAD_CODE].sum(1) / np.maximum(
        changes.cumsum()[:-1], 1e-9
    )
    return occupancy >= min(_MIN_OCCUPANCY, occupancy.max()) - 1e-9


def _get_annotated_columns(
    alignment: InputAlignment, column_count: int, is_a3m: bool
) -> np.ndarray:
    """Return a mask of the match columns that an RF line, or A2M's letter case, states."""
    rows, reference = alignment.rows, alignment.column_annotations.get("RF", "")
    if len(reference) == column_count:
        is_match = np.array([symbol not in GAP_CHARACTERS for symbol in reference])
    elif is_a3m:
        is_match = np.ones(column_count, bool)
    else:
        is_insert = _is_insert_symbol(rows.sequences.data).reshape(len(rows), column_count)
        is_match = ~is_insert[0] & (is_insert == is_insert[0]).all()
    if not is_match.any():
        raise InputError(
            f"{alignment.location}: --hand needs a '#=GC RF' line, or A2M or A3M, "
            "to mark the match columns"
        )
    return is_match


def convert_alignment(
    alignment: InputAlignment, alphabet: Alphabet, hand: bool = False
) -> AlignedPaths:
    """Choose the match columns, by occupancy or with `hand` by annotation, and derive the paths."""
    rows, symbols, offsets = (
        alignment.rows,
        alignment.rows.sequences.data,
        alignment.rows.sequences.offsets,
    )
    alphabet.encode(remove_gaps(rows))  # raises an error that names any invalid residue
    table = np.frombuffer(alphabet.encoding_table, np.uint8).copy()
    table[list(f"{GAP_CHARACTERS}*".encode())] = PAD_CODE
    codes, is_a3m = table[symbols], _is_a3m(rows)
    in_grid = (
        ~_is_insert_symbol(symbols) & (symbols != ord("*")) if is_a3m else np.ones(len(codes), bool)
    )
    if not (codes[in_grid] != PAD_CODE).any():
        raise InputError(f"{alignment.location}: there are no aligned residues")
    column_count = _get_column_count(
        rows, np.diff(compute_offsets(in_grid)[offsets]) if is_a3m else rows.lengths
    )
    grid = codes[in_grid].reshape(len(rows), column_count)
    if hand:
        is_match = _get_annotated_columns(alignment, column_count, is_a3m)
    else:
        is_match = _select_occupied_columns(grid, np.ones(len(rows)))
        weights = compute_position_based_weights(np.ascontiguousarray(grid[:, is_match]), alphabet)
        is_match = _select_occupied_columns(grid, weights)
    column_nodes = np.where(is_match, is_match.cumsum() - 1, UNMATCHED).astype(np.int32)
    nodes = np.full(len(codes), UNMATCHED, np.int32)
    nodes[in_grid] = np.tile(column_nodes, len(rows))
    residue_indices = np.flatnonzero(codes != PAD_CODE)
    lengths = np.diff(np.searchsorted(residue_indices, offsets))
    sequences = EncodedSequences.from_lengths(codes[residue_indices], lengths)
    return AlignedPaths(sequences, nodes[residue_indices], np.flatnonzero(is_match), column_count)
