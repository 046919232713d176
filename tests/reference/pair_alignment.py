"""Slow reference implementations that define the results of `strandwise.pair`.

A scheme has `matrix[row_letter][column_letter]`, `gap_open`, `gap_extend` and `long_gap`.
"""

import itertools
import re
from typing import NamedTuple

NEGATIVE_INFINITY = -(10**15)


class ReferenceAlignment(NamedTuple):
    """`operations` has one of M, I and D for each alignment column."""

    score: int
    row_start: int
    row_end: int
    column_start: int
    column_end: int
    operations: str


def list_gap_pieces(scheme):
    return [(scheme.gap_open, scheme.gap_extend), *filter(None, [scheme.long_gap])]


def compute_gap_cost(scheme, length):
    return min(gap_open + (length - 1) * extend for gap_open, extend in list_gap_pieces(scheme))


def fill_matrices(rows, columns, scheme, mode, masked=()):
    """Return Gotoh's H and the best vertical gap state F, as dictionaries keyed by (i, j)."""
    scores, best_vertical = {}, {}
    pieces = [(*piece, {}, {}) for piece in list_gap_pieces(scheme)]
    for i, j in itertools.product(range(len(rows) + 1), range(len(columns) + 1)):
        can_start = {"local": True, "overlap": not (i and j), "semiglobal": not i}.get(
            mode, not (i or j)
        )
        options = [0 if can_start else NEGATIVE_INFINITY]
        for gap_open, gap_extend, vertical, horizontal in pieces:
            for gaps, source in ((vertical, (i - 1, j)), (horizontal, (i, j - 1))):
                opened = scores.get(source, NEGATIVE_INFINITY) - gap_open
                gaps[i, j] = max(opened, gaps.get(source, NEGATIVE_INFINITY) - gap_extend)
                options.append(gaps[i, j])
        if i and j and (i, j) not in masked:
            options.append(scores[i - 1, j - 1] + scheme.matrix[rows[i - 1]][columns[j - 1]])
        scores[i, j], best_vertical[i, j] = max(options), max(options[1 : 2 * len(pieces) : 2])
    return scores, best_vertical


def align(rows, columns, scheme, mode, masked=()):
    """Return the optimal alignment under the documented tie rule."""
    scores, vertical = fill_matrices(rows, columns, scheme, mode, masked)
    ends = {
        "local": list(scores),
        "semiglobal": [(len(rows), j) for j in range(len(columns) + 1)],
        "overlap": [(i, j) for i, j in scores if not i + j or i == len(rows) or j == len(columns)],
        "global": [(len(rows), len(columns))],
    }
    i, j = end = max(ends[mode], key=scores.get)
    operations = ""
    while {"local": scores[i, j], "overlap": i and j, "semiglobal": i}.get(mode, i or j):
        if i and j and (i, j) not in masked:
            substitution = scheme.matrix[rows[i - 1]][columns[j - 1]]
            if scores[i, j] == scores[i - 1, j - 1] + substitution:
                i, j, operations = i - 1, j - 1, "M" + operations
                continue
        is_vertical = vertical[i, j] == scores[i, j]
        for length in itertools.count(1):
            source = (i - length, j) if is_vertical else (i, j - length)
            if scores[source] - compute_gap_cost(scheme, length) == scores[i, j]:
                break
        (i, j), operations = source, "DI"[is_vertical] * length + operations
    return ReferenceAlignment(scores[end], i, end[0], j, end[1], operations)


def list_pairs(i, j, operations):
    """Return the cells in which a path from (i, j) pairs two residues."""
    cells = set()
    for operation in operations:
        i, j = i + (operation != "D"), j + (operation != "I")
        if operation == "M":
            cells.add((i, j))
    return cells


def list_waterman_eggert_matches(rows, columns, scheme, threshold):
    """Take the best local alignment, mask its residue pairs, and repeat."""
    masked, alignments = set(), []
    while (alignment := align(rows, columns, scheme, "local", masked)).score >= threshold:
        alignments.append(alignment)
        masked |= list_pairs(alignment.row_start, alignment.column_start, alignment.operations)
    return alignments


def list_islands(ref, test, scheme, threshold, merged_gaps=False):
    """Return the sorted (test start, ref start, ref end, test end, score) of each island.

    A path is (score, test start, ref start), so `max` applies the tie rule.
    """

    def add_score(path, score):
        return path[0] + score, path[1], path[2]

    def advance_gap(cell, state):
        gap = max(cell[1:]) if merged_gaps else cell[state]
        return max(add_score(cell[0], -scheme.gap_open), add_score(gap, -scheme.gap_extend))

    no_path, peaks = (NEGATIVE_INFINITY, 0, 0), {}
    column = [((0, 0, i), no_path, no_path) for i in range(len(ref) + 1)]
    for j, test_letter in enumerate(test, 1):
        previous_column, column = column, [((0, j, 0), no_path, no_path)]
        for i, ref_letter in enumerate(ref, 1):
            horizontal, vertical = advance_gap(previous_column[i], 1), advance_gap(column[-1], 2)
            paired = add_score(previous_column[i - 1][0], scheme.matrix[ref_letter][test_letter])
            path = max((0, j, i), paired, horizontal, vertical)
            column.append((path, horizontal, vertical))
            if path[0] >= threshold and path[0] > peaks.get(path[1:], (0, 0, 0))[2]:
                peaks[path[1:]] = (i, j, path[0])
    return sorted((*start, *peak) for start, peak in peaks.items())


def expand_cigar(cigar):
    """Return one of M, I and D for each alignment column."""
    runs = re.findall(r"(\d+)([=XID])", cigar)
    return "".join((symbol if symbol in "ID" else "M") * int(count) for count, symbol in runs)


def score_operations(rows, columns, operations, scheme, merged_gaps=False):
    """Return the score of a path, which must consume both sequences."""
    rows, columns, score, previous = list(rows)[::-1], list(columns)[::-1], 0, "M"
    for operation in operations:
        if operation == "M":
            score += scheme.matrix[rows.pop()][columns.pop()]
        else:
            (rows if operation == "I" else columns).pop()
            is_extension = previous == operation or (merged_gaps and previous != "M")
            score -= scheme.gap_extend if is_extension else scheme.gap_open
        previous = operation
    assert not rows and not columns
    return score
