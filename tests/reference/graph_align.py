"""Reference sequence-to-graph alignment, and a consistency check for GAF lines."""

import collections
import re
from dataclasses import dataclass
from itertools import pairwise, product
from math import inf

COMPLEMENT = str.maketrans("ACGTN", "TGCAN")


@dataclass(frozen=True)
class ReferenceScoring:
    match: int = 2
    mismatch: int = 4
    gap_open: int = 6
    gap_extend: int = 2
    ambiguous: int = -1
    gap_open2: int | None = None
    gap_extend2: int | None = None

    @property
    def gap_pieces(self):
        second = [(self.gap_open2, self.gap_extend2)] if self.gap_open2 else []
        return [(self.gap_open, self.gap_extend), *second]

    def score_pair(self, a, b):
        return self.ambiguous if "N" in (a, b) else self.match if a == b else -self.mismatch

    def compute_gap_cost(self, length):
        return min(gap_open + (length - 1) * extend for gap_open, extend in self.gap_pieces)


def get_handle_sequence(graph, handle):
    residues = graph.sequences[handle >> 1]
    return residues.translate(COMPLEMENT)[::-1] if handle & 1 else residues


def _iter_entry_cells(graph, handle, visited):
    """Yield each (handle, offset) that can follow `handle`, skipping fully overlapped handles."""
    for target in graph.links.get_successors(handle).tolist():
        overlap = graph.links.get_overlap(handle, target)
        if overlap < graph.lengths[target >> 1]:
            yield target, overlap
        elif target not in visited:
            visited.add(target)
            yield from _iter_entry_cells(graph, target, visited)


def compute_best_score(graph, read, mode="local", scoring=None, strands=2):
    """Gotoh's recurrence row by row, with deletions relaxed until none improves."""
    scoring = scoring or ReferenceScoring()
    handles = range(0, 2 * len(graph), 3 - strands)
    residues = {
        (handle, offset): base
        for handle in handles
        for offset, base in enumerate(get_handle_sequence(graph, handle))
    }
    predecessors = {cell: [(cell[0], cell[1] - 1)] if cell[1] else [] for cell in residues}
    sinks, has_predecessor = [], set()
    for handle in handles:
        last = handle, int(graph.lengths[handle >> 1]) - 1
        entries = [entry for entry in _iter_entry_cells(graph, handle, set()) if entry in residues]
        has_predecessor.update(graph.links.get_successors(handle).tolist())
        sinks += [] if entries else [last]
        for entry in entries:
            predecessors[entry].append(last)
    for cell in residues:
        if mode != "global" or (cell[1] == 0 and cell[0] not in has_predecessor):
            predecessors[cell].append("start")

    previous_scores, pieces = dict.fromkeys([*residues, "start"], -inf), scoring.gap_pieces
    insertions, best = collections.defaultdict(lambda: -inf), 0
    for row in range(len(read) + 1):
        scores = {"start": 0 if row == 0 or mode == "local" else -scoring.compute_gap_cost(row)}
        deletions = collections.defaultdict(lambda: -inf)
        for cell, residue in residues.items():
            diagonal = max((previous_scores[other] for other in predecessors[cell]), default=-inf)
            scores[cell] = diagonal + scoring.score_pair(residue, read[row - 1]) if row else -inf
            for piece in pieces:
                gap = max(previous_scores[cell] - piece[0], insertions[cell, piece] - piece[1])
                insertions[cell, piece], scores[cell] = gap, max(scores[cell], gap)
        changed = True
        while changed:
            changed = False
            for cell, piece in product(residues, pieces):
                for other in predecessors[cell]:
                    gap = max(scores[other] - piece[0], deletions[other, piece] - piece[1])
                    if gap > deletions[cell, piece]:
                        deletions[cell, piece], scores[cell] = gap, max(scores[cell], gap)
                        changed = True
        previous_scores, best = scores, max(best, *scores.values())
    if mode == "local":
        return best
    return max(
        (previous_scores[cell] for cell in (sinks if mode == "global" else residues)), default=-inf
    )


def parse_path(graph, path, node_indices=None):
    node_indices = node_indices or {graph.names[node]: node for node in range(len(graph))}
    return [
        2 * node_indices[name] + (orientation == "<")
        for orientation, name in re.findall("([<>])([^<>]+)", path)
    ]


def check_gaf_line(graph, read, line, scoring=None, node_indices=None):
    """Assert that a GAF line describes a real alignment, and return its score."""
    scoring, fields = scoring or ReferenceScoring(), line.rstrip("\n").split("\t")
    length, start, end = map(int, fields[1:4])
    path_length, path_start, path_end, matches, columns, quality = map(int, fields[6:12])
    tags = {tag[:2]: tag[5:] for tag in fields[12:]}
    assert len(tags) == len(fields[12:])
    assert (length, fields[4]) == (len(read), "+")
    assert 0 <= quality <= 60
    handles = parse_path(graph, fields[5], node_indices)
    path_sequence = get_handle_sequence(graph, handles[0])
    assert path_start < len(path_sequence)
    for source, target in pairwise(handles):
        overlap = graph.links.get_overlap(source, target)
        assert overlap is not None
        assert path_end > len(path_sequence) or target != handles[-1] or handles.count(target) > 1
        path_sequence += get_handle_sequence(graph, target)[overlap:]
    assert path_length == len(path_sequence)

    row, column, score, match_count, column_count, cs = start, path_start, 0, 0, 0, ""
    for count, operation in re.findall(r"(\d+)([=XID])", tags["cg"]):
        count = int(count)
        graph_part, read_part = path_sequence[column : column + count], read[row : row + count]
        if operation in "=X":
            pairs = list(zip(graph_part, read_part, strict=True))
            assert all((a == b != "N") == (operation == "=") for a, b in pairs)
            score += sum(scoring.score_pair(a, b) for a, b in pairs)
            cs += f":{count}" if operation == "=" else "".join(f"*{a}{b}" for a, b in pairs)
        else:
            score -= scoring.compute_gap_cost(count)
            cs += f"+{read_part}" if operation == "I" else f"-{graph_part}"
        row, column = row + count * (operation != "D"), column + count * (operation != "I")
        match_count, column_count = match_count + count * (operation == "="), column_count + count
    assert (row, column, match_count, column_count) == (end, path_end, matches, columns)
    assert end <= length
    assert path_end <= path_length
    assert (int(tags["AS"]), int(tags["NM"]), tags["cs"]) == (score, column_count - match_count, cs)
    return score
