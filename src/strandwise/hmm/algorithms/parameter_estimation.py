"""The maximization step of Baum-Welch: mean posterior estimates from counts and priors."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from strandwise.errors import InputError
from strandwise.hmm.kernels.data_layout import DD, DM, IM, MD, MM, TRANSITION_COUNT
from strandwise.hmm.model import dirichlet_priors as priors
from strandwise.hmm.model.background import get_standard_background
from strandwise.hmm.model.expected_counts import ModelCounts
from strandwise.hmm.model.profile_hmm import TRANSITION_GROUPS, Model
from strandwise.hmm.options import TrainingOptions
from strandwise.seq import Alphabet

# Entry (a, b) is 1 if transitions a and b leave the same state.
_SAME_SOURCE_STATE = np.zeros((TRANSITION_COUNT, TRANSITION_COUNT))
for _group in TRANSITION_GROUPS:
    _SAME_SOURCE_STATE[_group, _group] = 1


@dataclass(frozen=True)
class ParameterEstimator:
    """The background and the priors of a training run."""

    alphabet: Alphabet
    background: np.ndarray
    emission_prior: priors.Mixture
    emission_confidence: float
    transition_pseudocounts: np.ndarray

    @classmethod
    def from_options(cls, options: TrainingOptions, alphabet: Alphabet) -> Self:
        """Fill in the defaults for `alphabet`, and scale the priors by their confidences."""
        standard_background = get_standard_background(alphabet)
        mixture, transition_prior = priors.BLOCKS9, priors.PROTEIN_TRANSITION_PRIOR
        if alphabet.is_nucleic:
            mixture, transition_prior = (
                priors.NUCLEOTIDE_MIXTURE,
                priors.NUCLEOTIDE_TRANSITION_PRIOR,
            )
        mixture = options.emission_prior or mixture
        background = np.array(
            standard_background if options.background is None else options.background, float
        )
        if not len(background) == mixture.alphas.shape[1] == len(standard_background):
            raise InputError(
                f"background and emission_prior need {len(standard_background)} numbers per row "
                f"for {alphabet.name}, not {len(background)} and {mixture.alphas.shape[1]}"
            )
        pseudocounts = np.array(
            transition_prior if options.transition_prior is None else options.transition_prior,
            float,
        )
        pseudocounts *= options.transition_confidence
        pseudocounts[[MM, IM, DM]] *= options.match_bias
        background /= background.sum()
        return cls(alphabet, background, mixture, options.emission_confidence, pseudocounts)

    @classmethod
    def from_model(cls, model: Model) -> Self:
        """Return the default priors, with the background that `model` was trained with."""
        estimator = cls.from_options(TrainingOptions(), model.alphabet)
        return replace(estimator, background=model.get_background())

    @property
    def has_default_protein_emission_prior(self) -> bool:
        is_blocks9 = np.array_equal(self.emission_prior.alphas, priors.BLOCKS9.alphas)
        return is_blocks9 and self.emission_confidence == 1

    def estimate_emissions(self, counts: np.ndarray) -> np.ndarray:
        return self.emission_prior.compute_posterior_mean(counts / self.emission_confidence)

    def estimate_transitions(self, counts: np.ndarray) -> np.ndarray:
        transitions = counts + self.transition_pseudocounts
        transitions[-1, MD] = 0  # there is no delete state after the last node, nor in node 0
        transitions[[0, -1], DD] = 0
        return transitions / (transitions @ _SAME_SOURCE_STATE)

    def estimate_model(self, counts: ModelCounts) -> Model:
        emissions = self.estimate_emissions(counts.emissions)
        return Model("", self.alphabet, emissions, self.estimate_transitions(counts.transitions))

    def compute_log_prior(self, model: Model) -> float:
        """Return the prior's term of the EM objective in bits. It is exact for one Dirichlet."""
        alphas = self.emission_prior.weights @ self.emission_prior.alphas * self.emission_confidence
        log_transitions = np.log2(np.where(model.transitions > 0, model.transitions, 1))
        emission_term = (np.log2(model.emissions) @ alphas).sum()
        return float(emission_term + (log_transitions @ self.transition_pseudocounts).sum())
