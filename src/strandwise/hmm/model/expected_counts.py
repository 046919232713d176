"""Emission and transition counts: the sufficient statistics of a profile HMM."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from strandwise.hmm.kernels import data_layout as layout
from strandwise.hmm.kernels.data_layout import DD, DM, II, IM, MD, MI, MM, TRANSITION_COUNT
from strandwise.hmm.model.background import build_degeneracy_matrix
from strandwise.hmm.model.profile_hmm import Model
from strandwise.hmm.model.search_profile import SearchProfile
from strandwise.seq import Alphabet
from strandwise.simd.matmul import matmul


@dataclass(frozen=True)
class Expectation:
    """The result of a Baum-Welch expectation step. The counts are weighted by sequence.

    Attributes:
        emission_counts: (nodes, CODE_COUNT).
        transition_counts: (nodes, COUNTS_PER_NODE): entries, and transitions out of match states.
        bits: Each sequence's Forward score.
        flank_lengths: (sequences, 2): the expected lengths of the left and right flanks.
    """

    emission_counts: np.ndarray
    transition_counts: np.ndarray
    bits: np.ndarray
    flank_lengths: np.ndarray


@dataclass(frozen=True)
class ModelCounts:
    """Counts with the shapes of a model's `emissions` and `transitions`: sums, or means."""

    emissions: np.ndarray
    transitions: np.ndarray

    def __len__(self) -> int:
        return len(self.emissions)

    def __add__(self, other: "ModelCounts") -> "ModelCounts":
        return ModelCounts(self.emissions + other.emissions, self.transitions + other.transitions)

    def __mul__(self, factor: float) -> "ModelCounts":
        return ModelCounts(self.emissions * factor, self.transitions * factor)

    @property
    def match_counts(self) -> np.ndarray:
        return self.emissions.sum(1)

    @property
    def delete_counts(self) -> np.ndarray:
        return self.transitions[1:, DM] + self.transitions[1:, DD]

    @classmethod
    def from_model(cls, model: Model) -> Self:
        """Return the mean counts of the sequences that `model` emits."""
        occupancy, transitions = np.append(1, model.occupancy)[:, None], model.transitions.copy()
        transitions[:, :IM] *= occupancy
        transitions[:, IM:DM] *= transitions[:, [MI]] / np.maximum(transitions[:, [IM]], 1e-3)
        transitions[:, DM:] *= 1 - occupancy
        return cls(model.emissions * occupancy[1:], transitions)

    @classmethod
    def from_expectation(
        cls, expectation: Expectation, profile: SearchProfile, alphabet: Alphabet
    ) -> Self:
        """Complete the kernel's counts, which leave match states, by conservation of flow."""
        counts, match_counts = expectation.transition_counts, expectation.emission_counts.sum(1)
        transitions = np.zeros((len(counts) + 1, TRANSITION_COUNT))
        nodes = transitions[1:]
        nodes[:, MM], nodes[:, MD] = counts[:, layout.MATCH_STEPS], counts[:, layout.DELETE_OPENS]
        nodes[:, MI] = nodes[:, IM] = counts[:, layout.INSERT_OPENS]
        nodes[:, II] = counts[:, layout.INSERTED_RESIDUES] - nodes[:, MI]
        entries, exits = counts[:, layout.ENTRIES], counts[:, layout.EXITS]
        nodes[:-1, DM] = match_counts[1:] - entries[1:] - nodes[:-1, MM] - nodes[:-1, IM]
        # An entry or exit that is not a fragment's passes through the delete states on its side.
        entries = entries * (1 - profile.fragment_weight / profile.entry_weights)
        exits = exits * (1 - profile.fragment_weight / profile.exit_weights)
        transitions[0, MM], transitions[0, MD] = entries[0], entries[1:].sum()
        transitions[-1, MM] = exits[-1]
        nodes[:-1, DM] += entries[1:]
        nodes[:-1, MD] += exits[:-1]
        nodes[:, DD] = np.cumsum(transitions[:-1, MD] - nodes[:, DM])
        transitions[-1, DM], transitions[-1, DD] = transitions[-1, DD], 0
        emissions = matmul(expectation.emission_counts, build_degeneracy_matrix(alphabet))
        return cls(emissions, np.maximum(transitions, 0))
