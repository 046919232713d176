"""The K best distinct structures of an ambiguous grammar.

As in Wuchty et al. (1999), a top-down search finds the cells that take part in a derivation within
an energy range. A bottom-up pass then keeps each cell's K best structures (Huang and Chiang, 2005).
Structures are bit sets of pairs, so the many derivations of one structure merge in every cell.
"""

import graphlib
import heapq

import numpy as np

from strandwise.errors import TooLargeError
from strandwise.rna.algorithms.suboptimal.derivation_graph import Cell, DerivationGraph, Edge
from strandwise.rna.model.pair_table import build_pair_table

# Bounds the memory of a search, at about 300 bytes for each edge and 150 for each list entry.
MAX_STORED_ITEMS = 3_000_000

_Ranking = list[tuple[int, int]]  # (loss, bit set of pairs), in ascending order


def _check_item_count(item_count: int) -> None:
    if item_count > MAX_STORED_ITEMS:
        raise TooLargeError(
            f"its exact list of best structures needs over {MAX_STORED_ITEMS:,} partial "
            "results; lower --suboptimal or --energy-range, or use a --min-distance of 2 or more"
        )


def _explore(
    graph: DerivationGraph, max_loss: int
) -> tuple[dict[Cell, int], dict[Cell, list[Edge]]]:
    """Return the loss that each reachable cell may still add, and its edges within that loss.

    This is Dijkstra's algorithm from the root, with the edges' losses as distances.
    """
    budgets, edges, heap, edge_count = {graph.root: max_loss}, {}, [(-max_loss, graph.root)], 0
    while heap:
        _, cell = heapq.heappop(heap)
        if cell in edges:
            continue
        edges[cell] = graph.list_edges(cell, budgets[cell])
        _check_item_count(edge_count := edge_count + len(edges[cell]))
        for loss, children in edges[cell]:
            budget = budgets[cell] - loss
            for child in children:
                if budget > budgets.get(child, -1):
                    budgets[child] = budget
                    heapq.heappush(heap, (-budget, child))
    return budgets, edges


def _combine(first: _Ranking, second: _Ranking, max_loss: int, count: int) -> _Ranking:
    """Return the best unions of a structure from each list. The lists cover disjoint bases."""
    unions = []
    for rank, (loss, pairs) in enumerate(first, 1):
        for other_loss, other_pairs in second[: count // rank]:
            if loss + other_loss > max_loss:
                break
            unions.append((loss + other_loss, pairs | other_pairs))
    return sorted(unions)[:count]


def list_best_structures(graph: DerivationGraph, count: int, max_loss: int) -> list[np.ndarray]:
    """Return the pair tables of the best `count` structures within `max_loss` of the optimum."""
    budgets, edges = _explore(graph, max_loss)
    dependencies = {
        cell: {child for edge in edges[cell] for child in edge.children} for cell in edges
    }
    pair_bits: dict[tuple[int, int], int] = {}
    rankings: dict[Cell, _Ranking] = {}
    entry_count = 0
    for cell in graphlib.TopologicalSorter(dependencies).static_order():
        own_pairs = sum(
            1 << pair_bits.setdefault(pair, len(pair_bits)) for pair in graph.list_pairs(cell)
        )
        losses: dict[int, int] = {}
        for edge_loss, children in edges.pop(cell):
            ranking = [(edge_loss, own_pairs)]
            for child in children:
                ranking = _combine(ranking, rankings[child], budgets[cell], count)
            for loss, pairs in ranking:
                losses[pairs] = min(loss, losses.get(pairs, loss))
        rankings[cell] = sorted(zip(losses.values(), losses, strict=True))[:count]
        _check_item_count(entry_count := entry_count + len(rankings[cell]))
    return [
        build_pair_table(
            [pair for pair, bit in pair_bits.items() if pairs >> bit & 1], graph.length
        )
        for _, pairs in rankings[graph.root]
    ]
