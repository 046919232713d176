"""RNA ensembles, compared with ViennaRNA's nested partition function and pair probabilities."""

import functools
import tempfile
from collections.abc import Iterator
from pathlib import Path

import RNA

from benchmarks.harness import BenchmarkResult, time_alternately
from strandwise import rna
from tests.support.input_generator import InputGenerator


def _run_viennarna(sequence: str) -> float:
    """Return the ensemble energy. Its weights are scaled for -0.3 kcal/mol per base."""
    compound = RNA.fold_compound(sequence)
    compound.exp_params_rescale(-0.3 * len(sequence))
    return compound.pf()[1]


def _benchmark_long_range(inputs: InputGenerator) -> BenchmarkResult:
    fold = functools.partial(rna.fold, inputs.generate_sequence(500), threads=1)
    searched, limited = time_alternately(fold, lambda: fold(max_knot_span=100), repeat_count=1)
    title = "Fold 500 nt with the long-range search, in process"
    return BenchmarkResult(title, searched.seconds, "span 100 alone", limited.seconds)


def run_benchmarks() -> Iterator[BenchmarkResult]:
    with tempfile.TemporaryDirectory() as directory:
        inputs = InputGenerator(Path(directory))
        rna.ensemble(inputs.generate_sequence(50), threads=1)
        for length, has_knots, repeat_count in (
            (100, True, 9),
            (200, True, 5),
            (1000, True, 1),
            (1000, False, 1),
        ):
            sequence = inputs.generate_sequence(length).replace("T", "U")
            ours, peer = time_alternately(
                functools.partial(rna.ensemble, sequence, knots=has_knots, threads=1),
                functools.partial(_run_viennarna, sequence),
                repeat_count=repeat_count,
            )
            variant = "with pseudoknots" if has_knots else "nested"
            title = f"Ensemble of {length:,} nt, {variant}, in process"
            yield BenchmarkResult(title, ours.seconds, "ViennaRNA, nested", peer.seconds)
        yield _benchmark_long_range(inputs)
