"""Parser for the probability lines of a HMMER3 text model, where nearly all of its bytes are."""

import math
from typing import Any, NamedTuple

import numpy as np

from strandwise.columns.kernels.number_parser import parse_float
from strandwise.hmm.kernels.data_layout import DD, DM, IM, TRANSITION_COUNT
from strandwise.simd import device_function, kernel

SUCCESS, BAD_EMISSIONS, BAD_TRANSITIONS, BAD_SUM, BAD_NODE_NUMBER, EXTRA_LINE = range(6)
ANNOTATION_FIELDS = 5  # after the match emissions: MAP, CONS, RF, MM and CS in format 3/f
SUM_TOLERANCE = 0.02

_NEWLINE, _SPACE = b"\n "


class NodeArrays(NamedTuple):
    """The outputs of `parse_nodes`.

    Attributes:
        emissions: (nodes, residues) probabilities.
        transitions: (nodes + 1, TRANSITION_COUNT) probabilities.
        annotations: (ANNOTATION_FIELDS, nodes): the first byte of each annotation field.
        column_map: (nodes,): the first annotation field as a number, or 0.
    """

    emissions: np.ndarray
    transitions: np.ndarray
    annotations: np.ndarray
    column_map: np.ndarray


@device_function
def _skip_spaces(text: np.ndarray, offset: int) -> int:
    while text[np.uint64(offset)] <= _SPACE and text[np.uint64(offset)] != _NEWLINE:
        offset += 1
    return offset


@device_function
def _find_next_line(text: np.ndarray, offset: int) -> int:
    """Return the first token of the next non-blank line, or the terminator's final line feed."""
    while text[np.uint64(offset)] != _NEWLINE:
        offset += 1
    while text[np.uint64(offset)] <= _SPACE and offset < len(text) - 1:
        offset += 1
    return offset


@device_function
def _parse_probabilities(text: np.ndarray, offset: int, row: np.ndarray) -> Any:
    """Fill `row` from negative logarithms. Return the next offset and whether all were valid."""
    for column in range(len(row)):
        value, offset = parse_float(text, _skip_spaces(text, offset))
        if text[np.uint64(offset)] > _SPACE or np.isnan(value):
            return offset, False
        row[column] = math.exp(-max(value, -1.0))
    return offset, True


@device_function
def _is_normalized(row: np.ndarray, start: int, stop: int) -> bool:
    total = 0.0
    for column in range(start, stop):
        total += row[column]
    return abs(total - 1) < SUM_TOLERANCE


@device_function
def _parse_annotations(text: np.ndarray, offset: int, node: int, arrays: NodeArrays) -> int:
    value = parse_float(text, _skip_spaces(text, offset))[0]
    arrays.column_map[node] = value if 0 < value < 2**31 else 0
    for field in range(ANNOTATION_FIELDS):
        offset = _skip_spaces(text, offset)
        arrays.annotations[field, node] = text[np.uint64(offset)]
        while text[np.uint64(offset)] > _SPACE:
            offset += 1
    return offset


@kernel(disable_loop_optimization=True)
def parse_nodes(text: np.ndarray, start: int, arrays: NodeArrays) -> tuple[int, int, int]:
    """Parse the lines that follow the one containing `text[start]`, up to the `//` line.

    These are the begin state's insert emissions and transitions, then each node's match emissions,
    insert emissions and transitions. Insert emissions are skipped. `text` ends with a line feed.
    Returns a status, the offset of the last line that was read, and the node number.
    """
    offset, node_count = start, len(arrays.emissions)
    for node in range(node_count + 1):
        if node:
            line = _find_next_line(text, offset)
            number, offset = parse_float(text, line)
            if number != node:
                return BAD_NODE_NUMBER, line, node
            emissions = arrays.emissions[node - 1]
            offset, is_valid = _parse_probabilities(text, offset, emissions)
            if not (is_valid and _is_normalized(emissions, 0, len(emissions))):
                return BAD_SUM if is_valid else BAD_EMISSIONS, line, node
            offset = _parse_annotations(text, offset, node - 1, arrays)
        line, transitions = (
            _find_next_line(text, _find_next_line(text, offset)),
            arrays.transitions[node],
        )
        offset, is_valid = _parse_probabilities(text, line, transitions)
        if not is_valid:
            return BAD_TRANSITIONS, line, node
        if node == 0:
            transitions[DM], transitions[DD] = 1, 0  # the begin state has no delete state
        is_valid = _is_normalized(transitions, 0, IM) and _is_normalized(transitions, IM, DM)
        if not (is_valid and _is_normalized(transitions, DM, TRANSITION_COUNT)):
            return BAD_SUM, line, node
    line = _find_next_line(text, offset)
    return SUCCESS if text[line] == ord("/") else EXTRA_LINE, line, node_count
