"""`rna scan` with default options: SARS-CoV-2, and PseudoBase pseudoknots in random flanks."""

import random
from collections.abc import Iterator

from benchmarks.harness import DATA_DIRECTORY, BenchmarkResult, time_alternately
from strandwise import rna

FRAMESHIFT_PSEUDOKNOT = 13_474, 13_542
FLANK_LENGTH, MAX_SEQUENCE_LENGTH = 100, 100
MIN_CROSSING_F1 = 0.75  # for a pseudoknot to count as correct


def _benchmark_genome() -> BenchmarkResult:
    path, (start, end) = DATA_DIRECTORY / "rna" / "sars_cov_2.fa.gz", FRAMESHIFT_PSEUDOKNOT
    (timing,) = time_alternately(lambda: list(rna.scan(path, threads=1)), repeat_count=1)
    is_match = [abs(hit.start - start) <= 2 and abs(hit.end - end) <= 2 for hit in timing.result]
    rank = is_match.index(True) + 1 if any(is_match) else "none"
    note = f"three-stem pseudoknot in row {rank} of {len(is_match)}"
    return BenchmarkResult("Scan SARS-CoV-2, in process", timing.seconds, note=note)


def _is_listed(reference: rna.Structure) -> bool:
    rng = random.Random(reference.sequence)
    left, right = ("".join(rng.choices("ACGU", k=FLANK_LENGTH)) for _ in range(2))
    expected = {(i + FLANK_LENGTH, j + FLANK_LENGTH) for i, j in reference.crossing_pairs}
    for hit in rna.read(rna.scan(left + reference.sequence + right, shuffles=0, threads=1)):
        actual = {(hit.start + i, hit.start + j) for i, j in hit.crossing_pairs}
        if 2 * len(actual & expected) >= MIN_CROSSING_F1 * (len(actual) + len(expected)):
            return True
    return False


def _benchmark_planted_pseudoknots() -> BenchmarkResult:
    """Plant each record that folds correctly alone."""
    references = [
        reference
        for reference in rna.read(DATA_DIRECTORY / "rna" / "pseudobase.dbn")
        if len(reference.sequence) <= MAX_SEQUENCE_LENGTH
        and (rna.compare(rna.fold(reference.sequence), reference).crossing_f1 or 0)
        >= MIN_CROSSING_F1
    ]
    (timing,) = time_alternately(lambda: sum(map(_is_listed, references)), repeat_count=1)
    note = f"{timing.result} of {len(references)} listed"
    return BenchmarkResult("Scan planted PseudoBase pseudoknots", timing.seconds, note=note)


def run_benchmarks() -> Iterator[BenchmarkResult]:
    yield _benchmark_genome()
    yield _benchmark_planted_pseudoknots()
