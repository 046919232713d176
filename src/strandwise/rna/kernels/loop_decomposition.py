"""Decomposes structures into the default model's loops, and each loop into its energy terms.

The result is a tree for each structure. Its leaves are terms, and its inner nodes take the sum or
the maximum of their children.
"""

from typing import NamedTuple

import numpy as np

from strandwise.rna.kernels import device_function, kernel
from strandwise.rna.kernels.closed_regions import (
    REGION_FIRST,
    REGION_LAST,
    fill_closed_regions,
    is_in_pseudoknot,
)

MAX_BAND_LOOP_SIZE = 6  # a larger two-loop ends a band
COMPACT_SPACER_COUNTS = (0, 1)  # bases between the two bands of a compact H-type pseudoknot

# The fields of a node, which is stored after its parent. I and J are a pair or a loop's ends.
PARENT, KIND, I, J, X, Y, NODE_SIZE = range(7)
MAX_NODES_PER_BASE = 12
# Inner nodes. A LOOP is a SUM that is reported under the name LOOP_NAMES[X].
MAXIMUM, SUM, LOOP = range(3)
# Leaves. A CONSTANT is I times the parameter CONSTANT_NAMES[X]. The others are methods of
# `LoopEnergies`, with their further arguments in X and Y.
CONSTANT, HAIRPIN, TWO_LOOP, MULTILOOP, HELIX_END, BAND_STACK, BAND_LOOP = range(3, 10)
BAND_OUTER_END, BAND_INNER_END, LINKER, JUNCTION, PSEUDOKNOT_SPAN, KIND_COUNT = range(10, 16)

LOOP_NAMES = ["stack", "bulge", "interior loop"]
LOOP_NAMES += [f"band {name}" for name in LOOP_NAMES]
LOOP_NAMES += ["hairpin", "multiloop", "exterior", "pseudoloop", "H-type pseudoloop"]
_BAND_NAMES, _HAIRPIN, _MULTILOOP, _EXTERIOR, _PSEUDOLOOP, _H_TYPE = 3, *range(6, 11)

# Each context of a closed region indexes the costs of a pseudoknot, a helix and an unpaired base.
CONSTANT_NAMES = ["knot.in_multiloop", "multiloop.helix", "multiloop.unpaired"]
CONSTANT_NAMES += ["knot.in_knot", "knot.helix", "knot.unpaired", "knot.exterior", "helix.exterior"]
CONSTANT_NAMES += ["knot.band", "helix.lone_pair"]
_IN_MULTILOOP, _IN_PSEUDOKNOT, _IN_EXTERIOR, _BAND, _LONE_PAIR = 0, 3, 6, 8, 9
_HELIX_OFFSET, _UNPAIRED_OFFSET = 1, 2


class _TreeBuilder(NamedTuple):
    partners: np.ndarray
    regions: np.ndarray
    nodes: np.ndarray
    node_count: np.ndarray


@device_function(inline=False)
def _add_node(tree: _TreeBuilder, parent: int, kind: int, i: int, j: int, x: int, y: int) -> int:
    index, tree.node_count[0] = tree.node_count[0], tree.node_count[0] + 1
    node = tree.nodes[index]
    node[PARENT], node[KIND], node[I], node[J], node[X], node[Y] = parent, kind, i, j, x, y
    return index


@device_function
def _add_constant(tree: _TreeBuilder, parent: int, constant: int, count: int) -> None:
    _add_node(tree, parent, CONSTANT, count, 0, constant, 0)


@device_function
def _find_next_paired(tree: _TreeBuilder, position: int, stop: int) -> int:
    position += 1
    while position < stop and tree.partners[position] < 0:
        position += 1
    return position


@device_function(inline=False)
def _add_loop_contents(
    tree: _TreeBuilder, parent: int, before: int, stop: int, context: int
) -> int:
    """Add the closed regions and unpaired bases after `before`, and return the position reached.

    That is `stop`, or the next base of a pseudoknot that began earlier.
    """
    position, unpaired_count = before + 1, 0
    while position < stop and not 0 <= tree.regions[REGION_FIRST, position] < position:
        if tree.partners[position] < 0:
            unpaired_count += 1
        elif is_in_pseudoknot(tree.partners, tree.regions, position):
            _add_constant(tree, parent, context, 1)
        else:
            _add_node(tree, parent, HELIX_END, position, tree.partners[position], 0, 0)
            _add_constant(tree, parent, context + _HELIX_OFFSET, 1)
        position = max(position, tree.regions[REGION_LAST, position]) + 1
    if context != _IN_EXTERIOR:
        _add_constant(tree, parent, context + _UNPAIRED_OFFSET, unpaired_count)
    return position


@device_function
def _get_two_loop_name(x: int, y: int) -> int:
    return (x > 0) + (y > 0)


@device_function
def _add_nested_loop(tree: _TreeBuilder, parent: int, i: int, j: int) -> None:
    """Add the loop closed by the pair i.j, which crosses no other."""
    partners, k = tree.partners, _find_next_paired(tree, i, j)
    x, y = k - i - 1, j - partners[k] - 1
    if k == j:
        loop = _add_node(tree, parent, LOOP, i, j, _HAIRPIN, 0)
        _add_node(tree, loop, HAIRPIN, i, j, x * (x <= 4), 0)
    elif _find_next_paired(tree, partners[k], j) == j:
        loop = _add_node(tree, parent, LOOP, i, j, _get_two_loop_name(x, y), 0)
        _add_node(tree, loop, TWO_LOOP, i, j, x, y)
    else:
        loop = _add_node(tree, parent, LOOP, i, j, _MULTILOOP, 0)
        _add_node(tree, loop, MULTILOOP, i, j, 0, 0)
        _add_loop_contents(tree, loop, i, j, _IN_MULTILOOP)
    if partners[i + 1] != j - 1 and partners[i - 1] != j + 1:  # index -1 is a separator
        _add_constant(tree, loop, _LONE_PAIR, 1)


@device_function(inline=False)
def _add_band(tree: _TreeBuilder, root: int, pseudoloop: int, i: int) -> int:
    """Add the band whose outer pair opens at `i`. Return the 5' position of its inner pair."""
    _add_constant(tree, pseudoloop, _BAND, 1)
    _add_node(tree, pseudoloop, BAND_OUTER_END, i, tree.partners[i], 0, 0)
    while True:
        j = tree.partners[i]
        k = _find_next_paired(tree, i, j)
        l = tree.partners[k]
        x, y = k - i - 1, j - l - 1
        if not (k < l < j and x + y <= MAX_BAND_LOOP_SIZE and _find_next_paired(tree, l, j) == j):
            _add_node(tree, pseudoloop, BAND_INNER_END, i, j, 0, 0)
            return i
        loop = _add_node(tree, root, LOOP, i, j, _BAND_NAMES + _get_two_loop_name(x, y), 0)
        choice = _add_node(tree, loop, MAXIMUM, 0, 0, 0, 0)
        if x + y == 0:
            _add_node(tree, choice, BAND_STACK, i, j, 0, 0)
        _add_node(tree, choice, BAND_LOOP, i, j, x, y)
        i = k


@device_function
def _add_linker(
    tree: _TreeBuilder, pseudoloop: int, linker_index: int, before: int, after: int
) -> None:
    """Add loop 1 (`linker_index` 0) or loop 3 (1) of a compact H-type pseudoknot."""
    choice = _add_node(tree, pseudoloop, MAXIMUM, 0, 0, 0, 0)
    if _find_next_paired(tree, before, after) == after:
        _add_node(tree, choice, LINKER, before, after, linker_index, 0)
    _add_loop_contents(
        tree, _add_node(tree, choice, SUM, 0, 0, 0, 0), before, after, _IN_PSEUDOKNOT
    )


@device_function
def _add_pseudoknot(tree: _TreeBuilder, root: int, first: int, strand_ends: np.ndarray) -> None:
    """Add the pseudoknot that starts at `first`. `strand_ends` is scratch, by strand start."""
    partners, last = tree.partners, tree.regions[REGION_LAST, first]
    pseudoloop, band_count = _add_node(tree, root, LOOP, first, last, _PSEUDOLOOP, 0), 0
    _add_node(tree, pseudoloop, PSEUDOKNOT_SPAN, first, last, 0, 0)
    position = first
    while position <= last:
        if tree.regions[REGION_FIRST, position] == first:
            if partners[position] > position:
                strand_ends[position] = inner = _add_band(tree, root, pseudoloop, position)
                strand_ends[partners[inner]], band_count = partners[position], band_count + 1
            position = strand_ends[position]
        position += 1
    second = partners[last]
    first_inner, second_inner = strand_ends[first], strand_ends[second]
    spacer_count = partners[first_inner] - second_inner - 1
    if band_count == 2 and spacer_count in COMPACT_SPACER_COUNTS:
        tree.nodes[pseudoloop, X] = _H_TYPE
        _add_node(tree, pseudoloop, JUNCTION, second_inner, partners[second_inner], spacer_count, 0)
        _add_linker(tree, pseudoloop, 0, first_inner, second)
        _add_linker(tree, pseudoloop, 1, partners[first], partners[second_inner])
        return
    position = first
    while position <= last:
        position = _add_loop_contents(
            tree, pseudoloop, strand_ends[position], last + 1, _IN_PSEUDOKNOT
        )


@kernel
def build_loop_trees(
    partners: np.ndarray,
    ends: np.ndarray,
    scratch: np.ndarray,
    nodes: np.ndarray,
    node_count: np.ndarray,
) -> None:
    """Write one tree per structure to `nodes`, and the number of nodes to `node_count[0]`.

    `partners` concatenates the pair tables, each followed by a separator at its position in `ends`.
    `scratch` is (3, len(partners)), and `nodes` is (MAX_NODES_PER_BASE * len(partners), NODE_SIZE).
    """
    fill_closed_regions(partners, scratch)
    tree, start = _TreeBuilder(partners, scratch, nodes, node_count), 0
    for end in ends:
        root = _add_node(tree, -1, SUM, 0, 0, 0, 0)
        exterior = _add_node(tree, root, LOOP, start, end - 1, _EXTERIOR, 0)
        _add_loop_contents(tree, exterior, start - 1, end, _IN_EXTERIOR)
        for position in range(start, end):
            if scratch[REGION_FIRST, position] != position:
                continue
            if is_in_pseudoknot(partners, scratch, position):
                _add_pseudoknot(tree, root, position, scratch[2])
            else:
                _add_nested_loop(tree, root, position, partners[position])
        start = end + 1


@kernel
def list_leaves(
    nodes: np.ndarray, leaves: np.ndarray, i: np.ndarray, j: np.ndarray, shapes: np.ndarray
) -> int:
    """Write each leaf's node index, I, J and shape, and return the number of leaves.

    The shape encodes KIND, X and Y. Each output has one element per node.
    """
    count = 0
    for index, node in enumerate(nodes):
        side_sum = node[X] + node[Y]
        shapes[count] = (side_sum * (side_sum + 1) // 2 + node[Y]) * KIND_COUNT + node[KIND]
        leaves[count], i[count], j[count] = index, node[I], node[J]
        count += node[KIND] >= CONSTANT
    return count


@kernel
def sum_tree_scores(
    nodes: np.ndarray, scores: np.ndarray, best_children: np.ndarray, is_selected: np.ndarray
) -> None:
    """Compute the inner nodes' `scores` from the leaves', and mark the nodes that contribute.

    Each array has one element per node. `best_children` must be -1. Ties go to the first child.
    """
    for index in range(len(nodes) - 1, -1, -1):
        parent = nodes[index, PARENT]
        if parent >= 0 and nodes[parent, KIND] != MAXIMUM:
            scores[parent] += scores[index]
        elif parent >= 0 and (best_children[parent] < 0 or scores[index] >= scores[parent]):
            scores[parent], best_children[parent] = scores[index], index
    for index in range(len(nodes)):
        parent = nodes[index, PARENT]
        is_selected[index] = parent < 0 or (
            is_selected[parent] and best_children[parent] in (-1, index)
        )
