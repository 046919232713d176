"""The alignments of a search's domains, in columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.columns.ragged_array import expand_ranges


@dataclass(frozen=True)
class DomainPaths:
    """The residues of each domain from its first match to its last, concatenated.

    Attributes:
        lengths: The number of residues of each domain.
        codes: The residue codes. A nucleotide domain is given on its own strand.
        nodes: Each residue's node, or UNMATCHED.
        posterior_codes: The posterior of that assignment in tenths.
    """

    lengths: np.ndarray
    codes: np.ndarray
    nodes: np.ndarray
    posterior_codes: np.ndarray

    @classmethod
    def concatenate(cls, parts: Sequence["DomainPaths"]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    @property
    def sequences(self) -> EncodedSequences:
        return EncodedSequences.from_lengths(self.codes, self.lengths)

    def take(self, indices: np.ndarray) -> "DomainPaths":
        lengths = self.lengths[indices]
        residues = expand_ranges(self.sequences.starts[indices], lengths)
        return DomainPaths(
            lengths, self.codes[residues], self.nodes[residues], self.posterior_codes[residues]
        )
