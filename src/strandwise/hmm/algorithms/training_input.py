"""The input that all restarts of a training run share."""

import functools
from dataclasses import dataclass

import numpy as np

from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.hmm.algorithms.parameter_estimation import ParameterEstimator
from strandwise.hmm.model.expected_counts import ModelCounts
from strandwise.hmm.model.profile_hmm import Model
from strandwise.hmm.options import TrainingOptions

_MAX_BATCH_FRACTION, _MIN_BATCH_SIZE = 1 / 3, 3
_MIN_DISTINCT_COUNT = 30  # so that a set of nothing but near-copies still fills a minibatch


@dataclass(frozen=True)
class TrainingInput:
    """Non-empty sequences and the training parameters.

    Attributes:
        weights: Each sequence's weight before any reweighting by score, at most 1.
        initial_state: A model, or mean counts and their number of sequences. With None, each
            restart begins from one of the sequences.
    """

    sequences: EncodedSequences
    weights: np.ndarray
    estimator: ParameterEstimator
    options: TrainingOptions
    seed: int = 0
    initial_state: Model | tuple[ModelCounts, int] | None = None

    @property
    def effective_sequences(self) -> float:
        """The total weight of the counts against the priors."""
        limit = self.options.effective_sequences
        return self.sequences.size if limit is None else min(limit, self._small_family_limit)

    @property
    def batch_size(self) -> int:
        limit = self.options.batch
        return self.sequences.size if limit is None else min(limit, self._small_family_limit)

    @functools.cached_property
    def _small_family_limit(self) -> int:
        """A third of the sequences, with near-copies counted once.

        A model that has just been fitted to a sequence reproduces its alignment, right or wrong.
        A small family therefore gets smaller minibatches and relatively stronger priors.
        """
        count = self.sequences.size
        distinct_count = max(self.weights.sum(), min(count, _MIN_DISTINCT_COUNT))
        return max(round(distinct_count * _MAX_BATCH_FRACTION), min(count, _MIN_BATCH_SIZE))
