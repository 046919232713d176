"""The coordinates and sequences of walks through a graph."""

from collections.abc import Sequence

import numpy as np

from strandwise.columns.ragged_array import RaggedArray, compute_offsets, gather_ranges
from strandwise.errors import InputError
from strandwise.graph.model.sequence_graph import Graph
from strandwise.seq.alphabet import reverse_complement

_MAX_LISTED_NAMES = 5


def require_paths(graph: Graph, purpose: str) -> None:
    """Raise an InputError that names `purpose` if the graph has no paths."""
    if not len(graph.paths):
        raise InputError(
            f"{graph.source or 'the graph'} has no paths (P or W lines), which {purpose} requires"
        )


def find_path_indices(graph: Graph, names: Sequence[str]) -> list[int]:
    """Return the index of each named path, or raise an InputError that lists similar names."""
    path_names = graph.paths.names
    for name in names:
        if name not in path_names:
            similar = [other for other in path_names if name in other] or path_names
            listed = ", ".join(similar[:_MAX_LISTED_NAMES])
            raise InputError(
                f"{graph.source or 'the graph'} has no path named {name!r}; "
                f"its {len(path_names):,} paths include {listed}"
            )
    return [path_names.index(name) for name in names]


class LinkTable:
    """Looks up the overlaps of many links at once."""

    def __init__(self, graph: Graph) -> None:
        links = graph.links
        self._keys = np.append(links.sources.astype(np.int64) << 32 | links.targets, 2**63 - 1)
        self._overlaps = np.append(links.overlaps, 0)

    def get_step_overlaps(self, handles: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Return each step's overlap with the step before it: 0 for a first step, -1 if unlinked.

        Walk n is `handles[offsets[n]:offsets[n + 1]]`.
        """
        keys = np.roll(handles, 1).astype(np.int64) << 32 | handles
        indices = np.searchsorted(self._keys, keys)
        overlaps = np.where(self._keys[indices] == keys, self._overlaps[indices], -1)
        overlaps[offsets[:-1][np.diff(offsets) > 0]] = 0
        return overlaps


def compute_step_ends(node_lengths: np.ndarray, overlaps: np.ndarray) -> np.ndarray:
    """Return 0, then the end of each step in the concatenated sequence of the walks."""
    return compute_offsets(node_lengths - np.clip(overlaps, 0, node_lengths))


def spell_paths(graph: Graph, indices: Sequence[int]) -> tuple[RaggedArray, list[np.ndarray]]:
    """Return the sequences of the paths at `indices`, and for each path the ends of its steps."""
    links, lengths, node_offsets = LinkTable(graph), graph.lengths, graph.sequences.offsets
    forward = graph.sequences.data.tobytes()
    both_strands = np.frombuffer(forward + reverse_complement(forward.decode()).encode(), np.uint8)
    sequences, step_ends = [], []
    for index in indices:
        handles = graph.paths[index]
        nodes, overlaps = (
            handles >> 1,
            links.get_step_overlaps(handles, np.array([0, len(handles)])),
        )
        ends = compute_step_ends(lengths[nodes], overlaps)
        stops = np.where(
            handles & 1, len(both_strands) - node_offsets[nodes], node_offsets[nodes + 1]
        )
        sequences.append(gather_ranges(both_strands, stops - np.diff(ends), np.diff(ends)).data)
        step_ends.append(ends[1:])
    offsets = compute_offsets(np.array([len(sequence) for sequence in sequences]))
    return RaggedArray(np.concatenate(sequences), offsets), step_ends
