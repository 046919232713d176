"""The result of partial order alignment, in flat arrays."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from strandwise.graph.kernels.poa.polishing import AlignedReads


@dataclass(frozen=True, eq=False)
class PartialOrderAlignment:
    """Nodes of one residue, numbered in topological order, and each read's path through them."""

    residues: np.ndarray  # [node], in ASCII
    columns: np.ndarray  # [node]: the column in the multiple alignment
    steps: np.ndarray  # the node of each residue of each read, on the aligned strand
    offsets: np.ndarray  # [read + 1], into `steps`
    weights: np.ndarray  # parallel to `steps`, from the base qualities; empty if there are none
    components: np.ndarray  # [read]: reads with different labels are unrelated
    is_reverse: np.ndarray  # [read]
    scores: np.ndarray  # [read]: against the graph of the reads that were added before it
    consensus_path: np.ndarray

    def get_path(self, read: int) -> np.ndarray:
        """Return the nodes of one read."""
        return self.steps[self.offsets[read] : self.offsets[read + 1]]

    @property
    def aligned_reads(self) -> AlignedReads:
        """The arrays that kernels take."""
        return AlignedReads(self.residues, self.columns, self.steps, self.offsets, self.weights)

    @property
    def consensus(self) -> str:
        """The sequence of `consensus_path`."""
        return self.residues[self.consensus_path].tobytes().decode()


class AlleleCall(NamedTuple):
    """One allele of a set of reads."""

    sequence: str
    nodes: np.ndarray  # for each residue, its node in the graph of the whole set, or -1
    reads: np.ndarray  # indices, in ascending order
