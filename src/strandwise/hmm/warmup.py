"""Compilation of every kernel of this engine, by running each on a tiny input."""

import tempfile
from pathlib import Path

import numpy as np

from strandwise.hmm.api.align import align
from strandwise.hmm.api.model_files import write_models
from strandwise.hmm.api.search import search
from strandwise.hmm.api.train import train
from strandwise.hmm.kernels.ssv_filter import MAX_VECTOR_COUNT, build_ssv_kernel
from strandwise.hmm.options import TrainingOptions
from strandwise.simd import Lanes

_DOMAIN = "MKVLAAGIWHCDEFNPQRSTYMKWVLC"


def warmup() -> None:
    sequences = [_DOMAIN] * 8 + [_DOMAIN[:13] + "GS" * 10 + _DOMAIN[13:]] * 2
    model = train(sequences, TrainingOptions(cycles=2), threads=1).model
    list(align(model, sequences, viterbi=True, threads=1))
    list(search(train(["ACGGTCAT" * 4], threads=1).model, "ACGGTCAT" * 4, threads=1))
    with tempfile.TemporaryDirectory() as directory:
        write_models(model, path := Path(directory, "model.hmm"))
        list(search(path, _DOMAIN * 2, threads=1))
    scores, codes, no_targets = (
        np.empty((0, 0), np.int8),
        np.empty(0, np.uint8),
        np.empty(0, np.int64),
    )
    for vector_count in range(1, MAX_VECTOR_COUNT + 1):
        build_ssv_kernel(vector_count)(
            Lanes(np.int8), scores, 1, codes, no_targets, no_targets, False, np.empty(0, np.int8)
        )
