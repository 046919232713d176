"""The small neural networks that turn a column pair's features into a probability."""

import functools
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from strandwise.simd.matmul import matmul

WEIGHTS_PATH = Path(__file__).with_name("classifier.json")


@dataclass(frozen=True)
class PairNetwork:
    """A network with one hidden layer of rectified linear units and a logistic output.

    Attributes:
        hidden_weights: Shape (feature_count, unit_count).
        hidden_biases: Shape (unit_count,).
        output_weights: Shape (unit_count,).
        output_bias: A scalar array.
    """

    hidden_weights: np.ndarray
    hidden_biases: np.ndarray
    output_weights: np.ndarray
    output_bias: np.ndarray

    def predict(self, features: np.ndarray) -> np.ndarray:
        """Return a probability for each row of `features`."""
        hidden = np.maximum(matmul(features, self.hidden_weights) + self.hidden_biases, 0)
        log_odds = (hidden * self.output_weights).sum(1) + self.output_bias
        return 0.5 + 0.5 * np.tanh(log_odds / 2)


@functools.cache
def load_networks() -> list[PairNetwork]:
    """Return the packaged network of each round."""
    rounds = json.loads(WEIGHTS_PATH.read_text("utf-8"))
    return [PairNetwork(**{name: np.array(x) for name, x in arrays.items()}) for arrays in rounds]
