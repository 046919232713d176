"""Dirichlet priors for emission and transition probabilities."""

import functools
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from strandwise.errors import InputError
from strandwise.hmm.kernels.dirichlet import compute_log_beta, mix_posterior_means
from strandwise.io.files import open_text
from strandwise.simd import Lanes


@dataclass(frozen=True, eq=False, init=False)
class Mixture:
    """A Dirichlet mixture prior over residues (Sjolander et al. 1996).

    Args:
        weights: The mixture coefficient of each component. They are normalized.
        alphas: The Dirichlet parameters, (components, residues).

    Raises:
        InputError: The shapes disagree, or a value is not positive and finite.
    """

    weights: np.ndarray
    alphas: np.ndarray

    def __init__(self, weights: ArrayLike, alphas: ArrayLike) -> None:
        weight_array, alpha_array = (
            np.array(weights, float, ndmin=1),
            np.array(alphas, float, ndmin=2),
        )
        values = np.append(weight_array, alpha_array)
        is_valid = (np.isfinite(values) & (values > 0)).all()
        if weight_array.shape != alpha_array.shape[:1] or not is_valid:
            raise InputError(
                "a mixture needs one weight and one row of alphas per component, all positive"
            )
        object.__setattr__(self, "weights", weight_array / weight_array.sum())
        object.__setattr__(self, "alphas", alpha_array)

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Self:
        """Read a mixture from a text file.

        Args:
            path: A file with one line per component: its weight, then its alphas. `#` starts a
                comment.

        Returns:
            The mixture.

        Raises:
            InputError: The file cannot be read, or its lines are not such rows of numbers.
        """
        with open_text(Path(path)) as lines:
            rows = [tokens for line in lines if (tokens := line.partition("#")[0].split())]
        try:
            table = np.array(rows, float, ndmin=2)
            return cls(table[:, :1].ravel(), table[:, 1:])
        except ValueError:
            raise InputError(
                f"{path}: each line needs a weight and the same number of alphas, all positive"
            ) from None

    def compute_posterior_mean(self, counts: np.ndarray) -> np.ndarray:
        """Return the mean posterior residue probabilities for `counts`, (nodes, residues)."""
        lanes, node_count = Lanes(np.float32), len(counts)
        # At least one padding column has zero counts, and so gives the log beta of the prior.
        columns = np.zeros((counts.shape[1], lanes.round_up(node_count + 1)), np.float32)
        columns[:, :node_count] = counts.T
        log_betas = np.empty((len(self.alphas), columns.shape[1]), np.float32)
        compute_log_beta(lanes, columns, self.alphas, log_betas)
        means = np.empty(counts.shape)
        mix_posterior_means(
            np.ascontiguousarray(counts, float),
            self.weights,
            self._alphas_and_sums,
            log_betas,
            means,
        )
        return means

    @functools.cached_property
    def _alphas_and_sums(self) -> np.ndarray:
        return np.column_stack([self.alphas, self.alphas.sum(1)])


# Sjolander et al. 1996, CABIOS 12:327. Each weight is followed by alphas for ACDEFGHIKLMNPQRSTVWY.
_BLOCKS9_TABLE = """
0.178091 0.270671 0.039848 0.017576 0.016415 0.014268 0.131916 0.012391 0.022599 0.020358 0.030727
  0.015315 0.048298 0.053803 0.020662 0.023612 0.216147 0.147226 0.065438 0.003758 0.009621
0.056591 0.021465 0.010300 0.011741 0.010883 0.385651 0.016416 0.076196 0.035329 0.013921 0.093517
  0.022034 0.028593 0.013086 0.023011 0.018866 0.029156 0.018153 0.036100 0.071770 0.419641
0.0960191 0.561459 0.045448 0.438366 0.764167 0.087364 0.259114 0.214940 0.145928 0.762204 0.247320
  0.118662 0.441564 0.174822 0.530840 0.465529 0.583402 0.445586 0.227050 0.029510 0.121090
0.0781233 0.070143 0.011140 0.019479 0.094657 0.013162 0.048038 0.077000 0.032939 0.576639 0.072293
  0.028240 0.080372 0.037661 0.185037 0.506783 0.073732 0.071587 0.042532 0.011254 0.028723
0.0834977 0.041103 0.014794 0.005610 0.010216 0.153602 0.007797 0.007175 0.299635 0.010849 0.999446
  0.210189 0.006127 0.013021 0.019798 0.014509 0.012049 0.035799 0.180085 0.012744 0.026466
0.0904123 0.115607 0.037381 0.012414 0.018179 0.051778 0.017255 0.004911 0.796882 0.017074 0.285858
  0.075811 0.014548 0.015092 0.011382 0.012696 0.027535 0.088333 0.944340 0.004373 0.016741
0.114468 0.093461 0.004737 0.387252 0.347841 0.010822 0.105877 0.049776 0.014963 0.094276 0.027761
  0.010040 0.187869 0.050018 0.110039 0.038668 0.119471 0.065802 0.025430 0.003215 0.018742
0.0682132 0.452171 0.114613 0.062460 0.115702 0.284246 0.140204 0.100358 0.550230 0.143995 0.700649
  0.276580 0.118569 0.097470 0.126673 0.143634 0.278983 0.358482 0.661750 0.061533 0.199373
0.234585 0.005193 0.004039 0.006722 0.006121 0.003468 0.016931 0.003647 0.002184 0.005019 0.005990
  0.001473 0.004158 0.009055 0.003630 0.006583 0.003172 0.003690 0.002967 0.002772 0.002686
"""
_BLOCKS9_ROWS = np.array(_BLOCKS9_TABLE.split(), float).reshape(9, 21)
BLOCKS9 = Mixture(_BLOCKS9_ROWS[:, 0], _BLOCKS9_ROWS[:, 1:])

# The components are a conserved base, purines, pyrimidines and an unconserved column.
NUCLEOTIDE_MIXTURE = Mixture(
    [0.4, 0.15, 0.15, 0.3],
    [[0.2, 0.2, 0.2, 0.2], [1.5, 0.2, 1.5, 0.2], [0.2, 1.5, 0.2, 1.5], [1.5, 1.5, 1.5, 1.5]],
)

# HMMER 3.4's pseudocounts for MM, MI, MD, IM, II, DM and DD.
PROTEIN_TRANSITION_PRIOR = (0.7939, 0.0278, 0.0135, 0.1551, 0.1331, 0.9002, 0.5630)
NUCLEOTIDE_TRANSITION_PRIOR = (2.0, 0.1, 0.1, 0.12, 0.4, 0.5, 1.0)
