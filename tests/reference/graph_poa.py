"""Reference partial order alignment, and read generators for the consensus tests."""

import itertools
import math

import pytest


def compute_optimal_score(residues, paths, read, scoring, free_ends, allowed_nodes=None):
    """Align a whole read to the graph of `paths`, whose nodes are in topological order.

    With `allowed_nodes`, residue j must be aligned to one of the nodes `allowed_nodes[j]`, or be
    inserted if there are none.
    """
    start, size = -1, len(read) + 1
    predecessors = {node: {start} if free_ends else set() for node in range(len(residues))}
    for path in paths:
        for source, target in itertools.pairwise([start, *path]):
            predecessors[target].add(source)
    code = scoring.alphabet.encoding_table
    gaps = [(scoring.gap_open, scoring.gap_extend), *filter(None, [scoring.long_gap])]
    scores, deletions = {}, {}
    for node in range(start, len(residues)):
        scores[node], insertions = [-math.inf] * size, dict.fromkeys(gaps, -math.inf)
        for j in range(size):
            candidates = [0] if node == start and j == 0 else []
            sources = predecessors.get(node, ())
            if j and sources and (allowed_nodes is None or node in allowed_nodes[j - 1]):
                substitution = int(scoring.matrix[code[residues[node]], code[ord(read[j - 1])]])
                candidates += [scores[source][j - 1] + substitution for source in sources]
            for gap in gaps:
                opened = [scores[source][j] - gap[0] for source in sources]
                extended = [deletions[source, j, gap] - gap[1] for source in sources]
                deletions[node, j, gap] = max(opened + extended, default=-math.inf)
                if j and not (allowed_nodes and allowed_nodes[j - 1]):
                    insertions[gap] = max(insertions[gap] - gap[1], scores[node][j - 1] - gap[0])
                else:
                    insertions[gap] = -math.inf
                candidates += [deletions[node, j, gap], insertions[gap]]
            scores[node][j] = max(candidates)
    return max(scores[node][-1] for node in (scores if free_ends else [path[-1] for path in paths]))


def generate_sequence(rng, length, residues="ACGT"):
    return "".join(rng.choices(residues, k=length))


def mutate_sequence(rng, sequence, error_rate, residues="ACGT"):
    """Add errors that are 40% substitutions, 25% insertions and 35% deletions."""

    def mutate_residue(residue):
        substitute = rng.choice(residues.replace(residue, ""))
        return rng.choices([substitute, residue + rng.choice(residues), ""], [40, 25, 35])[0]

    return "".join(
        mutate_residue(residue) if rng.random() < error_rate else residue for residue in sequence
    )


def compute_edit_distance(first, second):
    parasail = pytest.importorskip("parasail")
    return -parasail.nw_scan_32(first, second, 1, 1, parasail.matrix_create("ACGT", 0, -1)).score
