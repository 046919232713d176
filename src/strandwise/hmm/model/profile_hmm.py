"""The core Plan 7 profile HMM, as a HMMER3 file stores it."""

from dataclasses import dataclass, field

import numpy as np

from strandwise.hmm.kernels.data_layout import DD, DM, IM, MI, MM
from strandwise.hmm.kernels.length_distribution import find_length_quantile
from strandwise.hmm.kernels.linear_recurrence import accumulate_backward
from strandwise.hmm.model.background import get_canonical_residues, get_standard_background
from strandwise.seq import Alphabet

# The columns of the transitions out of a match, an insert and a delete state. Each sums to 1.
TRANSITION_GROUPS = (slice(MM, IM), slice(IM, DM), slice(DM, DD + 1))

_MAX_LENGTH_TAIL_PROBABILITY = 1e-7


@dataclass(frozen=True)
class ScoreStatistics:
    """The distributions of the bit scores of random sequences: a file's STATS lines.

    Attributes:
        msv_mu: The Gumbel location of ungapped scores.
        viterbi_mu: The Gumbel location of Viterbi scores.
        forward_tau: The location of the exponential tail of Forward scores.
        lambda_: The slope of all three, per bit.
    """

    msv_mu: float
    viterbi_mu: float
    forward_tau: float
    lambda_: float

    def compute_p_values(self, scores: np.ndarray) -> np.ndarray:
        """Return the probability that a random sequence reaches each Forward score."""
        return np.exp(-self.lambda_ * np.maximum(scores - self.forward_tau, 0))

    def compute_forward_threshold(self, p_value: float) -> float:
        """Return the Forward score that has this P-value."""
        if p_value >= 1:
            return -np.inf
        return self.forward_tau - np.log(max(p_value, 1e-320)) / self.lambda_

    def compute_msv_threshold(self, p_value: float) -> float:
        """Return the ungapped score that has this P-value."""
        return self.msv_mu - np.log(-np.log1p(-p_value)) / self.lambda_


@dataclass(frozen=True, eq=False)
class Model:
    """A profile HMM. Its `len` is its number of nodes. Insert states emit the background.

    Attributes:
        name: The NAME line.
        alphabet: DNA, RNA or protein.
        emissions: Match emission probabilities, (nodes, residues).
        transitions: Transition probabilities, (nodes + 1, 7). Row 0 is the begin state, and the
            columns are MM, MI, MD, IM, II, DM and DD.
        accession: The ACC line.
        description: The DESC line.
        sequences: The number of training sequences, if known.
        effective_sequences: The total weight that they had against the priors, if known.
        statistics: The parameters of its E-values, or None if it is not calibrated.
        cutoffs: Pfam's GA, TC and NC thresholds in bits, each for a sequence and for a domain.
        background: The frequencies that it was trained with, or None for the standard ones.
        max_length: The MAXL line of the file that it was read from, if any.
        has_composition: False for a file without a COMPO line, which disables the bias filter.
        annotations: The CONS, RF, MM and CS lines by tag, each with one character per node.
        column_map: Each node's column, from 1, in the alignment that it was built from.
    """

    name: str
    alphabet: Alphabet = field(repr=False)
    emissions: np.ndarray = field(repr=False)
    transitions: np.ndarray = field(repr=False)
    accession: str = ""
    description: str = ""
    sequences: int | None = None
    effective_sequences: float | None = None
    statistics: ScoreStatistics | None = field(default=None, repr=False)
    cutoffs: dict[str, tuple[float, float]] = field(default_factory=dict, repr=False)
    background: np.ndarray | None = field(default=None, repr=False)
    max_length: int | None = field(default=None, repr=False)
    has_composition: bool = field(default=True, repr=False)
    annotations: dict[str, str] = field(default_factory=dict, repr=False)
    column_map: np.ndarray | None = field(default=None, repr=False)

    def __len__(self) -> int:
        return len(self.emissions)

    @property
    def consensus(self) -> str:
        """Each node's consensus residue, in upper case where it is highly conserved."""
        return self.annotations.get("CONS") or self.format_consensus(self.emissions.argmax(1))

    def format_consensus(self, codes: np.ndarray) -> str:
        """Return one residue per node, in upper case if its emission probability is high."""
        residues, probabilities = (
            get_canonical_residues(self.alphabet),
            self.emissions[np.arange(len(self)), codes],
        )
        is_conserved = probabilities >= (0.9 if self.alphabet.is_nucleic else 0.5)
        indices = codes + len(residues) * ~is_conserved
        return "".join((residues + residues.lower())[index] for index in indices.tolist())

    @property
    def information(self) -> np.ndarray:
        """Each match state's relative entropy to the standard background, in bits."""
        odds = np.maximum(self.emissions, 1e-30) / get_standard_background(self.alphabet)
        return (self.emissions * np.log2(odds)).sum(1)

    @property
    def occupancy(self) -> np.ndarray:
        """The probability that a path through the whole model uses each match state."""
        transitions = self.transitions[-2::-1].astype(float)  # last node first
        factors = transitions[:, MM] + transitions[:, MI] - transitions[:, DM]
        occupancy = np.append(transitions[:, DM], 1)
        accumulate_backward(occupancy, np.append(factors, 0))
        return occupancy[-2::-1]

    @property
    def composition(self) -> np.ndarray:
        """The mean residue frequencies of the sequences that it emits, insertions included."""
        occupancy, transitions = self.occupancy, self.transitions
        insert_lengths = transitions[:, MI] / np.maximum(transitions[:, IM], 1e-6)
        inserted_count = np.append(1, occupancy) @ insert_lengths
        counts = occupancy @ self.emissions + inserted_count * get_standard_background(
            self.alphabet
        )
        return counts / counts.sum()

    def get_background(self) -> np.ndarray:
        """Return the residue frequencies that inserts and flanks emit in an alignment."""
        if self.background is None:
            return get_standard_background(self.alphabet)
        return self.background

    def get_statistics(self) -> ScoreStatistics:
        """Return `statistics`, which must be set."""
        assert self.statistics is not None, f"{self.name} is not calibrated"
        return self.statistics

    def get_max_length(self) -> int:
        """Return HMMER's MAXL: a length that all but 1e-7 of its sequences stay under."""
        if self.max_length is not None:
            return self.max_length
        length_limit = max(len(self), min(20 * len(self), 100_000))
        transitions, states = self.transitions[1:].astype(float), np.zeros((len(self), 3))
        return find_length_quantile(transitions, _MAX_LENGTH_TAIL_PROBABILITY, length_limit, states)
