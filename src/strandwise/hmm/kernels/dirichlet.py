"""The log beta functions that weight the components of a Dirichlet mixture, one node per lane."""

import math
from typing import Any

import numpy as np

from strandwise.simd import Lanes, device_function, kernel

_SQRT_HALF_BITS = 0x3F3504F3  # sqrt(1/2) as a float32


@device_function
def _compute_log(lanes: Lanes, x: Any) -> Any:
    """With x = m * 2^e and m near 1, log(m) = 2 * artanh((m - 1) / (m + 1)), as a series."""
    bits = lanes.with_dtype(np.int32).bitcast(x)
    exponent = (bits - _SQRT_HALF_BITS) >> 23
    mantissa = lanes.bitcast(bits - (exponent << 23))
    z = (mantissa - 1) / (mantissa + 1)
    square = z * z
    series = ((square * (2 / 7) + 2 / 5) * square + 2 / 3) * square + 2
    return lanes.convert(exponent) * math.log(2) + z * series


@device_function
def _compute_log_gamma(lanes: Lanes, x: Any) -> Any:
    """Return log Gamma(x) up to a constant, within about 1e-5, by Stirling's series at x + 3."""
    y = x + 3
    inverse = 1 / y
    correction = inverse * (1 / 12 - inverse * inverse * (1 / 360))
    stirling = (y - 0.5) * _compute_log(lanes, y) - y + correction
    return stirling - _compute_log(lanes, x * (x + 1) * (x + 2))


@kernel
def compute_log_beta(
    lanes: Lanes, counts: np.ndarray, alphas: np.ndarray, log_betas: np.ndarray
) -> None:
    """Set `log_betas[c, k]` to log B(counts[:, k] + alphas[c]), up to a constant.

    `counts` is (residues, nodes), with the nodes padded to whole vectors. `alphas` is
    (components, residues).
    """
    alphabet_size, node_count = counts.shape
    for component in range(len(alphas)):
        for first_node in range(0, node_count, lanes.width):
            total = log_product = lanes.splat(0)
            for residue in range(alphabet_size):
                count = lanes.load(counts, residue * node_count + first_node)
                parameter = count + alphas[component, residue]
                total += parameter
                log_product += _compute_log_gamma(lanes, parameter)
            log_beta = log_product - _compute_log_gamma(lanes, total)
            lanes.store(log_betas, component * node_count + first_node, log_beta)


@kernel
def mix_posterior_means(
    counts: np.ndarray,
    weights: np.ndarray,
    alphas: np.ndarray,
    log_betas: np.ndarray,
    means: np.ndarray,
) -> None:
    """Average the components' posterior means, weighted by their posterior probabilities.

    `counts` and `means` are (nodes, residues). `log_betas` is from `compute_log_beta`, with the
    value for zero counts in its last column. `alphas` has each row's sum as an extra column.
    """
    residue_count = counts.shape[1]
    for k in range(len(counts)):
        best = -np.inf
        for component in range(len(weights)):
            best = max(best, log_betas[component, k] - log_betas[component, -1])
        count_sum, total = counts[k].sum(), 0.0
        for residue in range(residue_count):
            means[k, residue] = 0
        for component in range(len(weights)):
            posterior = weights[component] * math.exp(
                log_betas[component, k] - log_betas[component, -1] - best
            )
            factor = posterior / (count_sum + alphas[component, residue_count])
            total += posterior
            for residue in range(residue_count):
                means[k, residue] += factor * (counts[k, residue] + alphas[component, residue])
        for residue in range(residue_count):
            means[k, residue] /= total
