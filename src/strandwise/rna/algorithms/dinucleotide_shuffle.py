"""Shuffles that preserve dinucleotide counts (Altschul and Erickson, 1985)."""

import itertools
import random

import numpy as np


def shuffle_dinucleotides(codes: np.ndarray, rng: random.Random) -> np.ndarray:
    """Return a uniformly random Eulerian path through the dinucleotide multigraph of `codes`."""
    bases = codes.tolist()
    successors: dict[int, list[int]] = {base: [] for base in bases}
    for base, successor in itertools.pairwise(bases):
        successors[base].append(successor)
    while True:
        for edges in successors.values():
            rng.shuffle(edges)
        # The path uses every edge if and only if the edges that leave each vertex last, here those
        # at index 0, form a tree rooted at the final base.
        connected = {bases[-1]}
        for _ in successors:
            connected |= {x for x, edges in successors.items() if edges and edges[0] in connected}
        if len(connected) == len(successors):
            break
    path = bases[:1]
    while successors[path[-1]]:
        path.append(successors[path[-1]].pop())
    return np.array(path, codes.dtype)
