"""HMMER's bias filter: Forward through a two-state HMM of biased composition (Eddy 2011)."""

import math

import numpy as np

from strandwise.simd import kernel


@kernel
def score_biased_null(
    codes: np.ndarray,
    starts: np.ndarray,
    lengths: np.ndarray,
    odds: np.ndarray,
    mean_biased_length: float,
    bits: np.ndarray,
) -> None:
    """Store each target's log odds under the two-state model in `bits`.

    The background state N has odds 1, and the biased state C has `odds`, (CODE_COUNT,). With
    p = 1 / (target length + 1) and q = 1 / (`mean_biased_length` + 1):

        N[i] = N[i - 1] * (1 - p) + C[i - 1] * odds[x[i]] * q
        C[i] = N[i - 1] * p + C[i - 1] * odds[x[i]] * (1 - q)
    """
    exit_probability = 1 / (mean_biased_length + 1)
    for target in range(len(starts)):
        entry_probability = 1 / (lengths[target] + 1)
        background, biased, scale_bits = 0.999, 0.001, 0.0
        for i in range(lengths[target]):
            biased *= odds[codes[starts[target] + i]]
            flow = biased * exit_probability - background * entry_probability
            background, biased = background + flow, biased - flow
            if background > 1e100:
                background, biased = background * 1e-100, biased * 1e-100
                scale_bits += math.log2(1e100)
        bits[target] = scale_bits + math.log2(background + biased)
