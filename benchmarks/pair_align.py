"""`pair align` against parasail with a CIGAR, on one thread and one strand."""

import gzip
import tempfile
from collections.abc import Iterator
from pathlib import Path

import parasail

from benchmarks.harness import BenchmarkResult, run_strandwise, time_alternately
from benchmarks.pair_support import (
    DNA_MATRIX,
    FORWARD_STRAND_OPTIONS,
    PAIR_DATA,
    format_agreement,
    load_sequence,
    parse_scores,
    write_fasta,
)
from strandwise import pair

COPY_COUNT, CALL_COUNT = 26, 20_000
VARIANTS = ["sw_trace_striped_16", "sw_trace_scan_16", "sw_trace_striped_sat"]


def _run_parasail(name: str, pairs: list[tuple[str, str]]) -> list[int]:
    function, scores = getattr(parasail, name), []
    for query, target in pairs:
        result = function(query, target, 7, 2, DNA_MATRIX)
        scores.append(result.cigar.decode and result.score)
    return scores


def _select_fastest_variant(pairs: list[tuple[str, str]]) -> str:
    timings = time_alternately(
        *(lambda name=name: _run_parasail(name, pairs[:1000]) for name in VARIANTS)
    )
    return min(zip([item.seconds for item in timings], VARIANTS, strict=True))[1]


def _build_result(
    title: str, count: int, name: str, ours, peer, scores_agree: bool, peak_mb=None
) -> BenchmarkResult:
    rates = f"{ours.seconds / count * 1e6:.1f} against {peer.seconds / count * 1e6:.1f} us a pair"
    rates += f"; {format_agreement(scores_agree)}"
    return BenchmarkResult(title, ours.seconds, f"parasail {name}", peer.seconds, peak_mb, rates)


def _measure_shared_target(query_genome: str, target_genome: str) -> BenchmarkResult:
    """In process, against parasail's score alone: reads of one strain on 30 kb of the other."""
    reads, target = (
        [query_genome[start : start + 150] for start in range(0, 30_000, 20)],
        target_genome[:30_000],
    )
    names = "sw_striped_16", "sw_striped_sat"

    def create_peer_call(name: str):
        return lambda: [getattr(parasail, name)(x, target, 7, 2, DNA_MATRIX).score for x in reads]

    ours, *peer_timings = time_alternately(
        lambda: [x.score for x in pair.align(reads, target, strand="forward", threads=1)],
        *map(create_peer_call, names),
    )
    peer, name = min(zip(peer_timings, names, strict=True), key=lambda item: item[0].seconds)
    title = "align: 150 bp reads to one target of 30 kb"
    return _build_result(title, len(reads), name, ours, peer, ours.result == peer.result)


def run_benchmarks() -> Iterator[BenchmarkResult]:
    query_genome, target_genome = (
        load_sequence("hpylori_sjm180").replace("N", "A"),
        load_sequence("hpylori_g27"),
    )
    lines = gzip.decompress(
        (PAIR_DATA / "golden" / "pairs_150x500.tsv.gz").read_bytes()
    ).splitlines()
    starts = [map(int, line.split()[:2]) for line in lines[3:]]
    pairs = [
        (query_genome[a : a + 150], target_genome[b : b + 500]) for a, b in starts
    ] * COPY_COUNT
    name = _select_fastest_variant(pairs)
    with tempfile.TemporaryDirectory() as directory:
        queries, targets = zip(*pairs, strict=True)
        files = (
            write_fasta(Path(directory, "q"), *queries),
            write_fasta(Path(directory, "t"), *targets),
        )
        run_strandwise("pair", "align", *[write_fasta(Path(directory, "tiny"), "ACGT")] * 2)
        ours, peer = time_alternately(
            lambda: run_strandwise(
                "pair", "align", *files, "--threads", 1, *FORWARD_STRAND_OPTIONS
            ),
            lambda: _run_parasail(name, pairs),
            repeat_count=1,
        )
    scores_agree, title = (
        parse_scores(ours.result.output) == peer.result,
        "align: 150 x 500 with CIGAR",
    )
    yield _build_result(title, len(pairs), name, ours, peer, scores_agree, ours.result.peak_mb)

    yield _measure_shared_target(query_genome, target_genome)

    pairs = [(query[:100], target[175:275]) for query, target in pairs[:CALL_COUNT]]
    name = _select_fastest_variant(pairs)
    pair.align(*pairs[0])
    ours, peer = time_alternately(
        lambda: [pair.align(query, target, strand="forward").score for query, target in pairs],
        lambda: _run_parasail(name, pairs),
    )
    yield _build_result(
        "align: 100 x 100 calls", CALL_COUNT, name, ours, peer, ours.result == peer.result
    )
