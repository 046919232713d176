"""Profile HMM kernels and `hmm search` against HMMER, and the memory use of training."""

import gzip
import logging
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyhmmer

from benchmarks.harness import (
    DATA_DIRECTORY,
    BenchmarkResult,
    measure_two_thread_speedup,
    run_program,
    run_strandwise,
    time_alternately,
)
from strandwise import hmm
from strandwise.hmm.algorithms.sharding import compute_sharded_expectation, compute_sharded_scores
from strandwise.hmm.model.search_profile import build_glocal_profile
from strandwise.hmm.model.sequence_set import SequenceSet
from strandwise.seq import read_batches

HMM_DIRECTORY = DATA_DIRECTORY / "hmm"
PROTEOME = HMM_DIRECTORY / "db" / "ecoli_k12_UP000000625.fa.gz"
MODEL_PATHS = [
    HMM_DIRECTORY / "hmms" / f"{name}.hmm"
    for name in ("globins4", "fn3", "Pkinase", "LuxC", "RRM_1")
]
PROTEOME_COPIES = 100
# pyhmmer does not expose a single pass, so these are HMMER 3.4's cells/s from hmmer-kernels.tsv.
HMMER_RATES = {"Forward": 0.84e9, "Forward-Backward with expected counts": 0.35e9}

_PEER_SEARCH_SCRIPT = """
import sys, pyhmmer
models = [pyhmmer.plan7.HMMFile(path).read() for path in sys.argv[2:]]
targets = pyhmmer.easel.SequenceFile(sys.argv[1], digital=True).read_block()
print(sum(len(hits.reported) for hits in pyhmmer.hmmsearch(models, targets, cpus=1)))
"""


def _measure_kernels(family_name: str, node_count: int) -> Iterator[BenchmarkResult]:
    path = HMM_DIRECTORY / "families" / f"{family_name}.1000.fa.gz"
    options = hmm.TrainingOptions(length=node_count, surgery_every=0, cycles=10)
    profile = build_glocal_profile(hmm.train(path, options, restarts=1, align=False).model)
    targets = SequenceSet.from_records(next(read_batches(path))).encoded
    cell_count, weights = targets.lengths.sum() * node_count, np.ones(targets.size)
    timings = time_alternately(
        lambda: compute_sharded_scores(profile, targets),
        lambda: compute_sharded_expectation(profile, targets, weights),
        repeat_count=7,
    )
    for (title, rate), timing in zip(HMMER_RATES.items(), timings, strict=True):
        note = f"{cell_count / timing.seconds / 1e9:.2f} G cells/s"
        yield BenchmarkResult(
            f"{title}, {node_count} nodes",
            timing.seconds,
            "HMMER 3.4, recorded",
            cell_count / rate,
            note=note,
        )


def _measure_search_in_process(
    title: str, model_paths: list[Path], database: Path
) -> BenchmarkResult:
    """The peer's targets are already in memory, while our time includes reading them."""
    models = [hmm.read_model(path) for path in model_paths]
    peer_models = [pyhmmer.plan7.HMMFile(path).read() for path in model_paths]
    peer_targets = pyhmmer.easel.SequenceFile(database, digital=True).read_block()
    timing, peer_timing = time_alternately(
        lambda: list(hmm.search(models, database, threads=1)),
        lambda: list(pyhmmer.hmmsearch(peer_models, peer_targets, cpus=1)),
    )
    scores = {(hit.model, hit.target): hit.score for hit in timing.result}
    differences = np.array(
        [
            abs(scores.get((hits.query.name, hit.name), np.inf) - hit.score)
            for hits in peer_timing.result
            for hit in hits
            if hit.evalue <= 0.01
        ]
    )
    note = (
        f"{np.isfinite(differences).mean():.1%} of its {len(differences)} hits at E ≤ 0.01, "
        f"{(differences <= 1).mean():.1%} within 1 bit"
    )
    return BenchmarkResult(
        f"`hmm.search`, {title}", timing.seconds, "pyhmmer", peer_timing.seconds, note=note
    )


def _measure_searches(directory: Path) -> Iterator[BenchmarkResult]:
    proteome, database = gzip.decompress(PROTEOME.read_bytes()), directory / "database.fa"
    database.write_bytes(proteome * 20)
    yield _measure_search_in_process("5 models against 20 proteomes", MODEL_PATHS, database)

    trained_paths, options = [], hmm.TrainingOptions(cycles=20, effective_sequences=10)
    for path in sorted(HMM_DIRECTORY.glob("families/*.1000.fa.gz")):
        trained_paths.append(directory / f"{path.name}.hmm")
        hmm.write_models(hmm.train(path, options, restarts=1, align=False).model, trained_paths[-1])
    database.write_bytes(proteome)
    yield _measure_search_in_process(
        "16 trained models against a proteome", trained_paths, database
    )

    database.write_bytes(proteome * PROTEOME_COPIES)
    (models := directory / "models.hmm").write_text(
        "".join(path.read_text() for path in MODEL_PATHS)
    )
    command = "hmm", "search", models, database, "--threads"
    timing, peer_timing = time_alternately(
        lambda: run_strandwise(*command, 1),
        lambda: run_program(sys.executable, "-c", _PEER_SEARCH_SCRIPT, database, *MODEL_PATHS),
        repeat_count=1,
    )
    note = f"{timing.result.output.count('sp|')} hits; the peer {int(peer_timing.result.output)}"
    title = f"`hmm search`, 5 models against {PROTEOME_COPIES} proteomes"
    yield BenchmarkResult(
        title, timing.seconds, "pyhmmer", peer_timing.seconds, timing.result.peak_mb, note
    )
    yield measure_two_thread_speedup(
        title, lambda threads: run_strandwise(*command, threads).output
    )


def _measure_large_training(directory: Path) -> BenchmarkResult:
    text = gzip.decompress((HMM_DIRECTORY / "families" / "PF13561.10000.fa.gz").read_bytes())
    (sequences := directory / "large.fa").write_bytes(text * 10)
    outputs = "-o", directory / "large.hmm", "--alignment", directory / "large.afa"
    (timing,) = time_alternately(
        lambda: run_strandwise("hmm", "train", sequences, *outputs, "--threads", 1), repeat_count=1
    )
    return BenchmarkResult(
        "`hmm train --alignment`, 100,770 sequences", timing.seconds, peak_mb=timing.result.peak_mb
    )


def run_benchmarks() -> Iterator[BenchmarkResult]:
    logging.getLogger("strandwise").setLevel(logging.ERROR)
    yield from _measure_kernels("PF13365", 150)
    yield from _measure_kernels("PF00476", 400)
    with tempfile.TemporaryDirectory() as directory:
        yield from _measure_searches(Path(directory))
        yield _measure_large_training(Path(directory))
