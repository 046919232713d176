"""`pair.align` of similar sequences against WFA2 and edlib, in process, with CIGARs."""

from collections.abc import Iterator

import edlib
import numpy as np
import pywfa

from benchmarks.harness import BenchmarkResult, time_alternately
from benchmarks.pair_support import format_agreement, generate_sequence, load_sequence
from strandwise import pair

# The default scheme with free matches: 2(a + b), 2(O - E) and 2E + a.
WFA_COSTS = {"mismatch": 10, "gap_opening": 10, "gap_extension": 6}


def generate_pair(length: int, divergence: float) -> tuple[str, str]:
    """Return part of H. pylori or E. coli, and a copy in which a third of the edits are indels."""
    rng, genome = np.random.default_rng(length), "hpylori_g27" if length < 10**6 else "ecoli_mg1655"
    target = load_sequence(genome)[:length]
    letters = list(target)
    for position in rng.choice(length, int(length * divergence), replace=False):
        other = rng.choice([base for base in "ACGT" if base != target[position]])
        letters[position] = rng.choice(
            [other, other + target[position], ""], p=[4 / 6, 1 / 6, 1 / 6]
        )
    return "".join(letters), target


def _run_wfa2(query: str, target: str) -> int:
    aligner = pywfa.WavefrontAligner(query, span="end-to-end", **WFA_COSTS)
    score = aligner.wavefront_align(target)
    return aligner.cigarstring and len(query) + len(target) + score // 2


def _measure_affine(length: int, divergence: float) -> Iterator[BenchmarkResult]:
    query, target = generate_pair(length, divergence)

    def align_globally() -> int:
        return pair.align(query, target, mode="global", strand="forward", threads=1).score

    align_globally()
    ours, local, peer = time_alternately(
        align_globally,
        lambda: pair.align(query, target, threads=1).score,
        lambda: _run_wfa2(query, target),
        repeat_count=7 if length < 10**6 else 3,
    )
    title, note = f"{length:,} bp at {divergence:.1%}", format_agreement(ours.result == peer.result)
    yield BenchmarkResult(f"align: global, {title}", ours.seconds, "WFA2", peer.seconds, note=note)
    yield BenchmarkResult(
        f"align: local, both strands, {title}", local.seconds, "our global mode", ours.seconds
    )


def _measure_edit_distance(title: str, queries: list[str], targets: list[str]) -> BenchmarkResult:
    def align_all() -> list[int]:
        alignments = pair.align(queries, targets, edit_distance=True, strand="forward", threads=1)
        return [-alignment.score for alignment in alignments]

    align_all()
    ours, peer = time_alternately(
        align_all,
        lambda: [
            edlib.align(*x, task="path")["editDistance"] for x in zip(queries, targets, strict=True)
        ],
    )
    note = format_agreement(ours.result == peer.result)
    return BenchmarkResult(
        f"edit distance: {title}", ours.seconds, "edlib", peer.seconds, note=note
    )


def run_benchmarks() -> Iterator[BenchmarkResult]:
    for length, divergence in ((10_000, 0.03), (100_000, 0.01), (2_000_000, 0.001)):
        yield from _measure_affine(length, divergence)
    for length, divergence, count in ((150, 0.05, 10_000), (10_000, 0.1, 20), (100_000, 0.01, 3)):
        query, target = generate_pair(length, divergence)
        title = f"{count:,} pairs of {length:,} bp at {divergence:.0%}"
        yield _measure_edit_distance(title, [query] * count, [target] * count)
    unrelated = ([generate_sequence(30_000, seed)] for seed in (1, 2))
    yield _measure_edit_distance("unrelated, 30,000 bp", *unrelated)
