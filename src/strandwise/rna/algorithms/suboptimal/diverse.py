"""Structures that differ from each other, by Zuker's (1989) method.

Each cell of the nested fill, and so each base pair and each pseudoknot, has a best structure that
contains it. These are visited in order of energy, and kept if far from all those kept so far.
"""

import heapq
import itertools

import numpy as np

from strandwise.rna.algorithms.suboptimal.derivation_graph import Cell, DerivationGraph
from strandwise.rna.model.pair_table import NO_PARTNER


def compute_pair_distances(structures: np.ndarray, partners: np.ndarray) -> np.ndarray:
    """Return the number of pairs in only one of `partners` and each row of `structures`."""
    differs = structures != partners
    return ((differs & (structures >= 0)).sum(-1) + (differs & (partners >= 0)).sum(-1)) // 2


def list_diverse_structures(
    graph: DerivationGraph, count: int, max_loss: int, min_distance: int, initial: list[np.ndarray]
) -> list[np.ndarray]:
    """Extend the pair tables `initial` to at most `count`, pairwise `min_distance` or more apart.

    This is Dijkstra's algorithm from the root, up to a total loss of `max_loss`. A heap entry is an
    edge with the structure that reached its cell, whose interval the edge's children replace.
    """
    selected, seen = np.array(initial, int).reshape(-1, graph.length), set()
    visited: set[Cell] = set()
    order = itertools.count()
    unpaired = np.full(graph.length, NO_PARTNER)
    heap = [(0, next(order), graph.root, [graph.root], unpaired)]
    while heap and len(selected) < count:
        loss, _, cell, children, parent_partners = heapq.heappop(heap)
        new_children = [child for child in children if child not in visited]
        if not new_children:
            continue
        partners = parent_partners.copy()
        partners[cell[2] : cell[3] + 1] = NO_PARTNER
        for i, j in graph.list_pairs(cell):
            partners[i], partners[j] = j, i
        for child in children:
            graph.trace_back(child, partners)
        if (key := hash(partners.tobytes())) not in seen:
            seen.add(key)
            if (compute_pair_distances(selected, partners) >= min_distance).all():
                selected = np.vstack([selected, partners])
        visited.update(new_children)
        for child in itertools.filterfalse(graph.is_pseudoknot, new_children):
            for edge in graph.list_edges(child, max_loss - loss):
                if not visited.issuperset(edge.children):
                    heapq.heappush(
                        heap, (loss + edge.loss, next(order), child, edge.children, partners)
                    )
    return list(selected)
