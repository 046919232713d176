"""Forward and Viterbi scores in linear memory. The recurrence is in `forward_backward.py`."""

from typing import Any

import numpy as np

from strandwise.hmm.kernels.data_layout import PackedProfile, PackedTargets, split_scratch
from strandwise.hmm.kernels.forward_backward import run_forward, run_viterbi
from strandwise.simd import Lanes, kernel


def _build_score_kernel(run_pass: Any) -> Any:
    @kernel
    def score_targets(
        lanes: Lanes,
        worker_index: int,
        worker_count: int,
        profile: PackedProfile,
        targets: PackedTargets,
        scratch: np.ndarray,
        scratch_size: int,
        mantissas: np.ndarray,
        exponents: np.ndarray,
    ) -> None:
        """Store the odds of target n as `mantissas[n] * 2 ** exponents[n]`.

        `scratch` has `scratch_size` elements for each worker.
        """
        float_mode = lanes.flush_denormals()
        states, _, specials, matrix = split_scratch(
            lanes, scratch, worker_index * scratch_size, profile.node_count, targets.max_length
        )
        for group in range(worker_index, targets.group_count, worker_count):
            group_start = group * lanes.width
            total, exponent = run_pass(
                lanes, profile, targets, group_start, states, specials, matrix, 0
            )
            lanes.store(mantissas, group_start, total)
            lanes.with_dtype(np.int32).store(exponents, group_start, exponent)
        lanes.restore_denormals(float_mode)

    return score_targets


compute_forward_scores = _build_score_kernel(run_forward)
compute_viterbi_scores = _build_score_kernel(run_viterbi)
