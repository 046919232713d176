"""The tail of the distribution of the lengths that a profile HMM emits."""

import numpy as np

from strandwise.hmm.kernels.data_layout import DD, DM, II, IM, MD, MI, MM
from strandwise.simd import kernel


@kernel
def find_length_quantile(
    transitions: np.ndarray, tail_probability: float, length_limit: int, states: np.ndarray
) -> int:
    """Return the least L with P(length >= L) < `tail_probability`, or `length_limit`.

    This is HMMER's MAXL (Wheeler and Eddy 2013). Paths start in the first match state. With
    M, I and D the probabilities of being in each state after L residues:

        M[L, k] = M[L-1, k-1] * MM + I[L-1, k-1] * IM + D[L-1, k-1] * DM
        I[L, k] = M[L-1, k] * MI + I[L-1, k] * II
        D[L, k] = M[L, k-1] * MD + D[L, k-1] * DD

    `transitions` is (nodes, 7), without the begin state. `states` is a zeroed (nodes, 3) buffer.
    """
    node_count = len(transitions)
    for length in range(1, length_limit):
        incoming, delete, emitting = 1.0 if length == 1 else 0.0, 0.0, 0.0
        for k in range(node_count):
            row, match = transitions[k], incoming if incoming > 1e-30 else 0.0
            incoming = states[k, 0] * row[MM] + states[k, 1] * row[IM] + states[k, 2] * row[DM]
            insert = states[k, 0] * row[MI] + states[k, 1] * row[II] if k + 1 < node_count else 0.0
            states[k, 0], states[k, 1], states[k, 2] = match, insert * (insert > 1e-30), delete
            delete = match * row[MD] + delete * row[DD]
            delete *= delete > 1e-30  # denormal values are slow
            emitting += match + insert
        if emitting < tail_probability:
            return length
    return length_limit
