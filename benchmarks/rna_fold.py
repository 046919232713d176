"""RNA folding, compared with PKNOTS (if it is on PATH) and ViennaRNA."""

import functools
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import RNA

from benchmarks.harness import (
    BenchmarkResult,
    measure_two_thread_speedup,
    run_program,
    run_strandwise,
    time_alternately,
)
from strandwise import rna
from tests.support.input_generator import InputGenerator

SEQUENCE_100_NT = (
    "AAAGCGGCACUUGUGAAGUGUUCCCCACGCCGCUUGGGUCUUCUGUGUUG"
    "UUCGCGUGGUGCUGAGACAAAGCACGCCAUAAGGCCAAAAAAAGGCCCAU"
)


def _time_pknots(inputs: InputGenerator) -> tuple[float | None, str]:
    """Return the time and output of PKNOTS on SEQUENCE_100_NT, or (None, "") if it is absent."""
    if not shutil.which("pknots"):
        return None, ""
    input_path = inputs.write_fasta("pknots.fa", [SEQUENCE_100_NT])
    output_path = inputs.directory / "pknots.out"
    (timing,) = time_alternately(
        lambda: run_program("pknots", "-k", input_path, output_path), repeat_count=1
    )
    return timing.seconds, output_path.read_text()


def _benchmark_model(
    model: str, inputs: InputGenerator, pknots_seconds: float | None, pknots_output: str
) -> Iterator[BenchmarkResult]:
    fold = functools.partial(rna.fold, model=model, threads=1)
    fold(SEQUENCE_100_NT)
    sequences = (
        SEQUENCE_100_NT,
        inputs.generate_sequence(100),
        inputs.generate_sequence(100, "GC"),
        "GC" * 50,
    )
    fixed, uniform, gc_only, gc_repeat = time_alternately(
        *(functools.partial(fold, sequence) for sequence in sequences), repeat_count=5
    )
    note = ""
    if pknots_output and model == "pknots":
        note = "same energy" if f"{fixed.result.energy:.2f}" in pknots_output else "energies DIFFER"
    peer = "PKNOTS" if pknots_seconds else ""
    yield BenchmarkResult(
        f"Fold 100 nt, {model}, in process", fixed.seconds, peer, pknots_seconds, note=note
    )
    for title, timing in (("of G and C", gc_only), ("GC repeat", gc_repeat)):
        yield BenchmarkResult(
            f"Fold 100 nt {title}, {model}", timing.seconds, "random bases", uniform.seconds
        )
    sequence = inputs.generate_sequence(150)
    yield measure_two_thread_speedup(
        f"fold 150 nt, {model}", lambda thread_count: fold(sequence, threads=thread_count)
    )
    for length, max_span in ((200, 200), (300, 300), (1000, 100)):
        path = inputs.write_fasta("long.fa", [inputs.generate_sequence(length)])
        options = ["--model", model, "--max-knot-span", max_span, "--threads", 1]
        (timing,) = time_alternately(
            functools.partial(run_strandwise, "rna", "fold", path, *options), repeat_count=1
        )
        title = f"Fold {length} nt at span {max_span}, {model}"
        yield BenchmarkResult(title, timing.seconds, peak_mb=timing.result.peak_mb)


def _benchmark_nested_fold(inputs: InputGenerator) -> BenchmarkResult:
    sequence = inputs.generate_sequence(1000, "ACGU")
    timing, peer_timing = time_alternately(
        lambda: rna.fold(sequence, knots=False, threads=1), lambda: RNA.fold(sequence)
    )
    title = "Fold 1,000 nt, no pseudoknots, in process"
    return BenchmarkResult(title, timing.seconds, "ViennaRNA", peer_timing.seconds)


def _benchmark_suboptimal(inputs: InputGenerator) -> BenchmarkResult:
    sequences = [inputs.generate_sequence(100, "ACGU") for _ in range(8)]
    timing, baseline = time_alternately(
        lambda: list(rna.fold(sequences, suboptimal=5, threads=1)),
        lambda: list(rna.fold(sequences, threads=1)),
    )
    title = "Five alternative folds of 8 sequences of 100 nt"
    return BenchmarkResult(title, timing.seconds, "the optimum alone", baseline.seconds)


def _benchmark_startup(inputs: InputGenerator) -> BenchmarkResult:
    path = inputs.write_fasta("short.fa", [inputs.generate_sequence(30)])
    timing, baseline = time_alternately(
        lambda: run_strandwise("rna", "fold", path),
        lambda: run_program(sys.executable, "-c", "import numba"),
        repeat_count=7,
        wall_time=True,
    )
    return BenchmarkResult(
        "Fold 30 nt, whole command", timing.seconds, "import numba", baseline.seconds
    )


def run_benchmarks() -> Iterator[BenchmarkResult]:
    with tempfile.TemporaryDirectory() as directory:
        inputs = InputGenerator(Path(directory))
        pknots_seconds, pknots_output = _time_pknots(inputs)
        for model in ("pknots", "default"):
            yield from _benchmark_model(model, inputs, pknots_seconds, pknots_output)
        yield _benchmark_nested_fold(inputs)
        yield _benchmark_suboptimal(inputs)
        yield _benchmark_startup(inputs)
