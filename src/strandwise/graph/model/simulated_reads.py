"""Simulated reads with their true positions, in columns."""

from dataclasses import dataclass

import numpy as np

from strandwise.columns.ragged_array import compute_offsets
from strandwise.columns.row_formatter import format_rows
from strandwise.columns.string_array import StringArray
from strandwise.graph.model.sequence_graph import Graph


@dataclass(frozen=True)
class SimulatedReadBatch:
    """The fields of `SimulatedRead`, with one row for each read."""

    sequences: StringArray
    path_indices: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    is_reverse: np.ndarray
    node_offsets: np.ndarray
    step_counts: np.ndarray
    handles: np.ndarray  # `step_counts[read]` for each read, concatenated

    def format_fasta(self, graph: Graph) -> bytes:
        """Return FASTA whose headers give the haplotype range, the first node and the offset."""
        first_handles = self.handles[compute_offsets(self.step_counts)[:-1]]
        signs = StringArray.from_rows("+-")
        return format_rows(
            ">read{} {}:{}-{}:{} node={}{} offset={}\n{}\n",
            np.arange(1, len(first_handles) + 1),
            StringArray.from_rows(graph.paths.names)[self.path_indices],
            self.starts,
            self.ends,
            signs[self.is_reverse],
            StringArray.from_rows(graph.names)[first_handles >> 1],
            signs[first_handles & 1],
            self.node_offsets,
            self.sequences,
        )
