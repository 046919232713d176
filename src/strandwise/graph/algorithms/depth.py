"""Accumulates the read depth of each base of a graph."""

import itertools
from collections.abc import Sequence

import numpy as np

from strandwise.columns.ragged_array import compute_offsets, expand_ranges
from strandwise.errors import InputError
from strandwise.graph.model.path_alignment import PathAlignment
from strandwise.graph.model.path_coordinates import LinkTable, compute_step_ends
from strandwise.graph.model.sequence_graph import Graph, compute_link_keys


def _flatten_rows(rows: Sequence[list[int]]) -> tuple[np.ndarray, np.ndarray]:
    offsets = compute_offsets(np.fromiter(map(len, rows), np.int64, len(rows)))
    return np.fromiter(itertools.chain.from_iterable(rows), np.int64, offsets[-1]), offsets


class DepthCounter:
    """Counts, for each base of a graph, the read bases that are aligned to it on either strand."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._links, self._lengths = graph, LinkTable(graph), graph.lengths
        self._depth_changes = np.zeros(graph.base_count + 1, np.int32)

    def build_mismatch_error(self, alignment: PathAlignment, cause: str) -> InputError:
        """Return the error for an alignment that does not fit the graph."""
        return InputError(
            f"{alignment.location}: {cause}; the alignments were made for another graph than "
            f"{self._graph.source or 'this one'}"
        )

    def _get_checked_overlaps(
        self, alignments: Sequence[PathAlignment], handles: np.ndarray, offsets: np.ndarray
    ) -> np.ndarray:
        overlaps, jumps = self._links.get_step_overlaps(handles, offsets), self._graph.jumps
        steps = np.flatnonzero(overlaps < 0)
        jump_keys = compute_link_keys(jumps.sources, jumps.targets)
        steps = steps[~np.isin(compute_link_keys(handles[steps - 1], handles[steps]), jump_keys)]
        if len(steps):
            link = "".join(map(self._graph.format_handle, handles[steps[0] - 1 :][:2].tolist()))
            alignment = alignments[int(np.searchsorted(offsets, steps[0], "right")) - 1]
            raise self.build_mismatch_error(alignment, f"the graph has no link {link}")
        return overlaps

    def add_alignments(
        self, alignments: Sequence[PathAlignment], walks: Sequence[list[int]]
    ) -> None:
        """Add `alignments`, whose paths have the handles `walks`.

        Raises:
            InputError: A path is not a walk of the stated length, or its coordinates are invalid.
        """
        handles, offsets = _flatten_rows(walks)
        lengths = self._lengths[handles >> 1]
        ends = compute_step_ends(lengths, self._get_checked_overlaps(alignments, handles, offsets))
        path_starts, step_ends = ends[offsets], ends[1:]
        intervals = []
        for alignment, length in zip(alignments, np.diff(path_starts).tolist(), strict=True):
            if alignment.path_length != length:
                cause = f"the path has {length:,} bases, not {alignment.path_length:,}"
                raise self.build_mismatch_error(alignment, cause)
            intervals.append(bounds := alignment.list_covered_intervals())
            if not 0 <= bounds[0] <= bounds[-2] <= bounds[-1] <= length:
                raise InputError(
                    f"{alignment.location}: the start, end and CIGAR do not fit within the path"
                )
        flat_bounds, bound_offsets = _flatten_rows(intervals)
        flat_bounds += np.repeat(path_starts[:-1], np.diff(bound_offsets))
        starts, stops = flat_bounds.reshape(-1, 2).T

        # Cut each interval at the steps. A base in an overlap counts for both of its segments.
        step_starts = step_ends - lengths
        first_steps = np.asarray(np.searchsorted(step_ends, starts, "right"))
        end_steps = np.searchsorted(np.maximum.accumulate(step_starts), stops)
        step_counts = np.maximum(end_steps - first_steps, 0)
        steps = expand_ranges(first_steps, step_counts)
        first, last = (
            np.clip(np.repeat(positions, step_counts) - step_starts[steps], 0, lengths[steps])
            for positions in (starts, stops)
        )
        is_reverse, node_starts = (
            handles[steps] & 1,
            self._graph.sequences.offsets[handles[steps] >> 1],
        )
        one = np.int32(1)
        np.add.at(
            self._depth_changes,
            node_starts + np.where(is_reverse, lengths[steps] - last, first),
            one,
        )
        np.subtract.at(
            self._depth_changes,
            node_starts + np.where(is_reverse, lengths[steps] - first, last),
            one,
        )

    def summarize_nodes(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each node's mean depth, and the fraction of its bases that have any depth."""
        depths = np.cumsum(self._depth_changes[:-1], dtype=np.int32)
        starts = self._graph.sequences.offsets[:-1]
        totals, covered = (
            np.add.reduceat(row, starts, dtype=np.int64) for row in (depths, depths > 0)
        )
        return totals / self._lengths, covered / self._lengths

    def summarize_paths(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each path's length, and the length-weighted means of `summarize_nodes` on it."""
        paths, (node_depths, node_fractions) = self._graph.paths, self.summarize_nodes()
        lengths = np.zeros(len(paths), np.int64)
        means = np.zeros((2, len(paths)))
        for index in range(len(paths)):
            nodes = paths[index] >> 1
            overlaps = self._links.get_step_overlaps(paths[index], np.array([0, len(nodes)]))
            weights = np.diff(compute_step_ends(self._lengths[nodes], overlaps))
            lengths[index] = weights.sum()
            means[:, index] = node_depths[nodes] @ weights, node_fractions[nodes] @ weights
        means /= np.maximum(lengths, 1)
        return lengths, means[0], means[1]
