"""`pair scan` as a whole command, on one thread and one strand, against parasail's one score."""

import gzip
import shlex
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import parasail

from benchmarks.harness import BenchmarkResult, run_program, run_strandwise, time_alternately
from benchmarks.pair_support import (
    FORWARD_STRAND_OPTIONS,
    PAIR_DATA,
    format_rates,
    generate_sequence,
    load_sequence,
    parse_scores,
    select_parasail_scorer,
    write_fasta,
)

ALPHABET_32 = "ABCDEFGHIJKLMNOPQRSTUVWXYZ!$%&+="


def _plant_matches(ref: str, test: str) -> str:
    """Insert four fragments of `ref`, too short to saturate parasail's int8 scores."""
    step = len(test) // 5
    for number in range(1, 5):
        fragment = ref[len(ref) * number // 8 :][: 30 + 5 * number]
        test = test[: number * step] + fragment + test[number * step + len(fragment) :]
    return test


def _measure_record_scan(
    directory: Path, title: str, ref: str, test: str, *options: object, **scheme
) -> BenchmarkResult:
    files = (
        write_fasta(directory / "ref.fa", ref, line_width=80),
        write_fasta(directory / "test.fa", test, line_width=80),
    )
    # parasail is faster with the shorter load_sequence as its query.
    short, long = sorted((ref, test), key=len)
    name, score = select_parasail_scorer(short, [long[: 10**8 // len(short)]], **scheme)
    command = (
        "pair",
        "scan",
        *files,
        "--threshold",
        60,
        "--threads",
        1,
        *FORWARD_STRAND_OPTIONS,
        *options,
    )
    ours, peer = time_alternately(
        lambda: run_strandwise(*command), lambda: score(long), repeat_count=1
    )
    scores_agree = max(parse_scores(ours.result.output)) == peer.result
    rates = format_rates(len(ref) * len(test), ours.seconds, peer.seconds, scores_agree)
    return BenchmarkResult(title, ours.seconds, name, peer.seconds, ours.result.peak_mb, rates)


def _measure_piped_reads(directory: Path) -> BenchmarkResult:
    ref, copies = load_sequence("ecoli_mg1655")[4_033_554:4_035_054], 50
    text = gzip.decompress((PAIR_DATA / "illumina_150bp.fq.gz").read_bytes())
    (directory / "reads.fq").write_bytes(text * copies)
    reads = text.decode().splitlines()[1::4] * copies
    name, score = select_parasail_scorer(ref, reads[:1000])
    scan = [
        sys.executable,
        "-m",
        "strandwise",
        "pair",
        "scan",
        write_fasta(directory / "ref.fa", ref),
        "-",
    ]
    scan += ["--threshold", 40, "--threads", 1, "--ambiguous", 0, *FORWARD_STRAND_OPTIONS]
    pipeline = f"cat {shlex.quote(str(directory / 'reads.fq'))} | {shlex.join(map(str, scan))}"
    ours, peer = time_alternately(
        lambda: run_program("sh", "-c", pipeline), lambda: [*map(score, reads)], repeat_count=1
    )
    scores_agree = {item for item in peer.result if item >= 40} <= set(
        parse_scores(ours.result.output)
    )
    rates = format_rates(len(ref) * sum(map(len, reads)), ours.seconds, peer.seconds, scores_agree)
    title = f"scan: 1.5 kb against {len(reads):,} piped reads"
    return BenchmarkResult(title, ours.seconds, name, peer.seconds, ours.result.peak_mb, rates)


def run_benchmarks() -> Iterator[BenchmarkResult]:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        tiny = write_fasta(directory / "tiny.fa", generate_sequence(100, 0))
        for merged in ((), ("--merged-gaps",)):
            run_strandwise("pair", "scan", tiny, tiny, *merged)
        for length, test_length in ((150, 300_000_000), (10_000, 18_000_000), (10**6, 180_000)):
            ref = generate_sequence(length, 1)
            test = _plant_matches(ref, generate_sequence(test_length, 2))
            yield _measure_record_scan(directory, f"scan: {length:,} x {test_length:,}", ref, test)
        yield _measure_piped_reads(directory)
        ref = generate_sequence(10**7, 3, ALPHABET_32)
        test = _plant_matches(ref, generate_sequence(18_000, 4, ALPHABET_32))
        yield _measure_record_scan(
            directory, "scan: 32 letters, merged gaps, 10,000,000 x 18,000", ref, test,
            "--alphabet", ALPHABET_32, "--merged-gaps",
            matrix=parasail.matrix_create(ALPHABET_32, 2, -3),
        )  # fmt: skip
