"""Parameters and their defaults. The command line imports this module without loading Numba."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from strandwise.errors import InputError

if TYPE_CHECKING:
    from strandwise.hmm.model.dirichlet_priors import Mixture

DEFAULT_RESTARTS = 1
DEFAULT_ITERATIONS = 5
# The default --incE of hmmsearch and of jackhmmer.
INCLUSION_EVALUE, ITERATION_INCLUSION_EVALUE = 0.01, 0.001

_VALID_RANGES = {
    "cycles": (0, math.inf),
    "batch": (1, math.inf),
    "step": (0.01, 1),
    "length": (1, 100_000),
    "emission_confidence": (1e-3, 1e6),
    "transition_confidence": (1e-3, 1e6),
    "effective_sequences": (1e-3, 1e9),
    "match_bias": (1e-3, 1e3),
    "surgery_every": (0, math.inf),
    "drop_below": (0, 1),
    "grow_above": (0.01, 1),
    "temperature": (1, 100),
    "noise": (0, 1e6),
    "cooling": (0, 1),
    "weighting": (0, 10),
    "relative_entropy": (0.01, 10),
}
_VALID_LENGTHS = {"background": (4, 20), "transition_prior": (7,)}


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """The parameters of `train`. The defaults suit most families.

    Attributes:
        cycles: The number of Baum-Welch iterations.
        batch: The minibatch size, limited to a third of the sequences. None uses all of them.
        step: The fraction of the running counts that each minibatch replaces.
        length: The initial number of nodes. The default is that of a long, typical sequence.
        background: The frequencies that inserts and flanks emit, in the order
            ACDEFGHIKLMNPQRSTVWY or ACGT. The default is Swiss-Prot's, or uniform.
        emission_prior: The default is Blocks9 for protein, and four components for nucleotides.
        emission_confidence: A factor on the weight of the emission prior against the counts.
        transition_prior: Pseudocounts for MM, MI, MD, IM, II, DM and DD. The default is HMMER's.
        transition_confidence: A factor on the transition pseudocounts.
        match_bias: A factor on the pseudocounts of transitions into match states.
        effective_sequences: The total weight of the counts against the priors, limited to a third
            of the number of sequences. None gives each sequence a weight of 1.
        surgery_every: The number of cycles between model surgeries. 0 keeps the length fixed.
        drop_below: Surgery removes a node that less than this fraction of the sequences spanning
            it match.
        grow_above: Surgery turns an insertion into nodes if more than this fraction of the
            sequences have it.
        temperature: Simulated annealing: the initial divisor of the emission scores.
        noise: Simulated annealing: the initial weight of random counts, in sequences.
        cooling: The factor by which `noise` and `temperature - 1` decay in each cycle.
        weighting: A sequence is sampled in proportion to 2 ** (-weighting * bits per residue).
        entropy_weighting: Re-estimate the model for search, with weighted sequences and a target
            `relative_entropy`. If False, or if `effective_sequences` is None, the result is the
            sharper model of the last cycle.
        relative_entropy: That target, in bits per node. The default is 0.57 for protein and 0.62
            for nucleotides, and more for short models.
        subfamilies: Align each cluster of similar sequences with a model adapted to it.

    Raises:
        InputError: A value is out of range.
    """

    cycles: int = 55
    batch: int | None = 64
    step: float = 0.7
    length: int | None = None
    background: Sequence[float] | None = None
    emission_prior: "Mixture | None" = None
    emission_confidence: float = 1.0
    transition_prior: Sequence[float] | None = None
    transition_confidence: float = 1.0
    match_bias: float = 1.0
    effective_sequences: float | None = 30.0
    surgery_every: int = 5
    drop_below: float = 0.5
    grow_above: float = 0.5
    temperature: float = 1.0
    noise: float = 0.0
    cooling: float = 0.8
    weighting: float = 2.0
    entropy_weighting: bool = True
    relative_entropy: float | None = None
    subfamilies: bool = True

    def __post_init__(self) -> None:
        for name, (minimum, maximum) in _VALID_RANGES.items():
            value = getattr(self, name)
            if value is not None and not minimum <= value <= maximum:
                limits = (
                    f"at least {minimum}"
                    if maximum == math.inf
                    else f"from {minimum:g} to {maximum:g}"
                )
                raise InputError(f"{name} must be {limits}, not {value}")
        for name, lengths in _VALID_LENGTHS.items():
            values = getattr(self, name)
            if values is not None and not (
                len(values) in lengths and all(0 < x < math.inf for x in values)
            ):
                raise InputError(f"{name} needs {' or '.join(map(str, lengths))} positive numbers")
