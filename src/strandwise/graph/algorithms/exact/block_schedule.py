"""The order of the score pass, and where it stores the last columns of nodes.

The graph is cut into blocks that fit in cache, and each block is swept once for each strip of rows.
A node's last column gets a slot only if a node other than the next one needs it. A *strip slot*
holds one strip and is used within a block; a *full slot* holds every strip. Cycles are swept again
in *sections*, so only the columns that pass between sections must persist.
"""

from dataclasses import dataclass

import numpy as np

from strandwise.columns.ragged_array import expand_row_indices
from strandwise.graph.kernels.block_schedule import (
    CROSSES_BLOCKS,
    FEEDS_CYCLE,
    STARTS_COMPONENT,
    ScheduleArrays,
    allocate_slots,
)
from strandwise.graph.kernels.graph_arrays import GraphArrays
from strandwise.graph.model.linearized_graph import build_adjacency

BLOCK_COLUMNS = 512
SECTION_COLUMNS, MAX_SECTIONS = 128, 1 << 14


@dataclass(frozen=True, eq=False)
class BlockSchedule:
    """A graph with its schedule for the score pass."""

    graph: GraphArrays
    arrays: ScheduleArrays
    strip_slot_count: int
    full_slot_count: int
    max_block_columns: int
    back_edges_per_column: float


def _find_section_starts(
    graph: GraphArrays, components: np.ndarray, is_cyclic: np.ndarray
) -> np.ndarray:
    """Return each section's first node, then the node count. Back edges join section borders."""
    sources, targets = expand_row_indices(graph.successor_offsets), graph.successors
    node_count, cyclic_columns = len(components), int(np.diff(graph.starts)[is_cyclic].sum())
    section_columns = max(SECTION_COLUMNS, cyclic_columns // MAX_SECTIONS)
    is_start = np.append(np.diff(graph.starts[:-1] // section_columns, prepend=-1) > 0, True)
    is_start[:node_count] |= components == np.arange(node_count)
    is_start[targets[targets <= sources]] = is_start[sources[targets <= sources] + 1] = True
    return np.flatnonzero(is_start)


def _assign_slots(
    needs_slot: np.ndarray, first_uses: np.ndarray, last_uses: np.ndarray, slots: np.ndarray
) -> int:
    """Write the slots of the nodes in the mask `needs_slot`. Returns the number of slots."""
    nodes = np.flatnonzero(needs_slot)[np.argsort(first_uses[needs_slot], kind="stable")]
    free_slots, assigned = np.empty((2, len(nodes)), np.int32)
    order = np.argsort(last_uses[nodes], kind="stable")
    slot_count = allocate_slots(first_uses[nodes], last_uses[nodes], order, free_slots, assigned)
    slots[nodes] = assigned
    return slot_count


def build_block_schedule(graph: GraphArrays, components: np.ndarray) -> BlockSchedule:
    """Schedule `graph`. `components[n]` is the first node of node n's strong component."""
    node_count = len(components)
    nodes = np.arange(node_count, dtype=np.int32)
    sources, targets = expand_row_indices(graph.successor_offsets), graph.successors
    component_sizes = np.bincount(components, minlength=node_count)[components]
    is_cyclic = component_sizes > 1
    is_cyclic[sources[sources == targets]] = True

    def has_outgoing_edge(edge_mask: np.ndarray) -> np.ndarray:
        return np.bincount(sources[edge_mask], minlength=node_count) > 0

    component_starts = np.flatnonzero(components == nodes)
    starts_block = np.diff(graph.starts[component_starts] // BLOCK_COLUMNS, prepend=-1) > 0
    block_starts = np.append(component_starts[starts_block], node_count)
    section_starts = _find_section_starts(graph, components, is_cyclic)
    blocks, sections = expand_row_indices(block_starts), expand_row_indices(section_starts)
    is_crossing = blocks[sources] != blocks[targets]
    crosses_blocks = has_outgoing_edge(is_crossing)
    leaves_section = (sections[sources] != sections[targets]) | (targets <= sources)
    # A column that passes between the sections of a cycle is reread, so it lives through the cycle.
    is_persistent = has_outgoing_edge(leaves_section & (is_cyclic[sources] | is_cyclic[targets]))
    needs_slot = is_persistent | has_outgoing_edge(targets != sources + 1)

    last_uses = nodes.copy()
    has_successor = np.diff(graph.successor_offsets) > 0
    last_successors = targets[graph.successor_offsets[1:][has_successor] - 1]
    last_uses[has_successor] = np.maximum(nodes[has_successor], last_successors)
    last_uses = np.where(is_persistent, (components + component_sizes - 1)[last_uses], last_uses)
    first_uses = np.where(is_persistent, components, nodes)
    slots = np.full(node_count, -1, np.int32)
    strip_slot_count = _assign_slots(needs_slot & ~crosses_blocks, first_uses, last_uses, slots)
    full_slot_count = _assign_slots(crosses_blocks, first_uses, last_uses, slots)

    flags = (is_persistent & is_cyclic) * FEEDS_CYCLE + crosses_blocks * CROSSES_BLOCKS
    flags += (components == nodes) * STARTS_COMPONENT
    return BlockSchedule(
        graph,
        ScheduleArrays(
            block_starts,
            flags.astype(np.uint8),
            slots,
            section_starts,
            sections,
            *build_adjacency(
                len(block_starts) - 1, blocks[targets[is_crossing]], sources[is_crossing]
            ),
            *build_adjacency(len(block_starts) - 1, blocks[crosses_blocks], nodes[crosses_blocks]),
        ),
        strip_slot_count,
        full_slot_count,
        max_block_columns=int(np.diff(graph.starts[block_starts]).max()),
        back_edges_per_column=(targets <= sources).sum() / len(graph.codes),
    )
