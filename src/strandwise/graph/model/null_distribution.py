"""The distribution of an unrelated read's best local score against a graph."""

import math
from dataclasses import dataclass

import numpy as np

FALSE_POSITIVE_RATE = 1e-5
REFERENCE_LENGTH = 200
_EULER_GAMMA = 0.5772


@dataclass(frozen=True)
class NullDistribution:
    """A Gumbel distribution whose mean grows with the read length.

    Attributes:
        mean: The mean for a read of `REFERENCE_LENGTH` residues.
        scale: The Gumbel scale, 1 / lambda.
        slope: The growth per residue in the linear regime of cheap gaps. With 0, the mean grows
            with the logarithm of the length.
    """

    mean: float
    scale: float
    slope: float

    def compute_means(self, lengths: np.ndarray) -> np.ndarray:
        if self.slope:
            return self.mean + self.slope * (lengths - REFERENCE_LENGTH)
        log_ratios = np.log(np.maximum(lengths, 1) / REFERENCE_LENGTH)
        return np.maximum(self.mean + self.scale * log_ratios, 0)

    def compute_thresholds(self, lengths: np.ndarray) -> np.ndarray:
        """Return the scores that unrelated reads reach with probability `FALSE_POSITIVE_RATE`."""
        margin = self.scale * (-math.log(FALSE_POSITIVE_RATE) - _EULER_GAMMA)
        if self.slope:
            margin = margin * np.sqrt(lengths / REFERENCE_LENGTH) + self.slope * lengths / 8
        return np.ceil(self.compute_means(lengths) + margin).astype(np.int64)
