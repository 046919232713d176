"""Minimises the examples' loss plus a Gaussian prior, under linear constraints.

The optimiser is stochastic natural gradient descent. Its metric is the empirical Fisher matrix plus
the prior's precision, each step is projected onto the constraints in that metric, and the result is
the average of the last two thirds of the iterates.
"""

import logging

import numpy as np
from scipy import linalg, optimize

from strandwise.rna.model.default.grammar import DefaultModel
from tools.rna_training.counts import ParameterCounter
from tools.rna_training.examples import Example
from tools.rna_training.parameters import ParameterSpace

BATCH_SIZE, LEARNING_RATE, PRIOR_WEIGHT = 32, 3.0, 2.5
MAX_LEVERAGE = 2.0  # longer steps are shortened, which keeps the descent stable
# In examples: how often the metric is recomputed, and from how many recent gradients.
METRIC_INTERVAL, MIN_METRIC_EXAMPLES, MAX_METRIC_EXAMPLES = 800, 320, 3000

logger = logging.getLogger(__name__)


class _Metric:
    """The inverse of a precision matrix, with the projection onto `constraints @ values >= 0`."""

    def __init__(self, precision: np.ndarray, constraints: np.ndarray) -> None:
        self.inverse, self._constraints = linalg.inv(precision, assume_a="pos"), constraints
        self._directions = self.inverse @ constraints.T
        self._factor = linalg.cholesky(
            constraints @ self._directions + 1e-9 * np.eye(len(constraints))
        )

    def project(self, values: np.ndarray) -> np.ndarray:
        """Return the nearest feasible point, by non-negative least squares on the dual problem."""
        target = -linalg.solve_triangular(self._factor, self._constraints @ values, trans="T")
        return values + self._directions @ optimize.nnls(self._factor, target)[0]


def _draw_examples(examples: list[Example], count: int, rng: np.random.Generator) -> list[Example]:
    """Draw in proportion to the weights, by systematic sampling, and in random order."""
    sums = np.cumsum([example.weight for example in examples])
    indices = np.searchsorted(sums / sums[-1], (np.arange(count) + rng.random()) / max(count, 1))
    return [examples[index] for index in rng.permutation(indices)]


def fit_parameters(
    space: ParameterSpace,
    examples: list[Example],
    initial_values: np.ndarray,
    draw_count: int,
    gradients: list[np.ndarray],
    has_pseudoknots: bool = True,
) -> np.ndarray:
    """Return the parameter vector after `draw_count` examples.

    Args:
        gradients: Recent gradients of single examples, which define the metric. The fit appends
            its own, so the list of one fit can start the next.
        has_pseudoknots: If False, only the nested terms are fitted, which is faster.
    """
    rng, counter, values = np.random.default_rng(0), ParameterCounter(space), initial_values
    prior_precision = PRIOR_WEIGHT * linalg.inv(space.build_prior_covariance(), assume_a="pos")
    total_weight, constraints = (
        sum(each.weight for each in examples),
        space.build_constraint_matrix(),
    )

    def add_gradients(batch: list[Example]) -> np.ndarray:
        model = DefaultModel(space.format_toml(values))
        gradients.extend(each.compute_gradient(model, counter, has_pseudoknots) for each in batch)
        return np.array(gradients[len(gradients) - len(batch) :])

    add_gradients(_draw_examples(examples, max(0, MIN_METRIC_EXAMPLES - len(gradients)), rng))
    drawn, iterates = _draw_examples(examples, draw_count, rng), []
    for start in range(0, draw_count, BATCH_SIZE):
        if start % METRIC_INTERVAL == 0:
            logger.info("%d of %d examples", start, draw_count)
            del gradients[:-MAX_METRIC_EXAMPLES]
            recent = np.array(gradients)
            metric = _Metric(
                total_weight * recent.T @ recent / len(recent) + prior_precision, constraints
            )
        batch_gradients = add_gradients(drawn[start : start + BATCH_SIZE])
        steps = batch_gradients @ metric.inverse
        leverages = (steps * batch_gradients).sum(1, keepdims=True)
        steps /= np.sqrt(np.maximum(1, leverages / MAX_LEVERAGE))
        prior_step = metric.inverse @ (prior_precision @ (values - space.prior_mean)) / total_weight
        values = metric.project(values - LEARNING_RATE * (steps + prior_step).sum(0))
        iterates.append(values)
    return np.mean(iterates[len(iterates) // 3 :], 0)
