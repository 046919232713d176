"""`strandwise pair` on two threads against one, in process, and a scan's memory."""

import shlex
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.harness import (
    BenchmarkResult,
    measure_two_thread_speedup,
    run_program,
    run_strandwise,
    time_alternately,
)
from benchmarks.pair_support import (
    PAIR_DATA,
    generate_sequence,
    load_sequence,
    parse_scores,
    write_fasta,
)
from strandwise import pair
from strandwise.seq import read_records

# Writes one record on one line, from argv[1] copies of the file argv[2].
_STREAM_SCRIPT = (
    "import sys; out, block = sys.stdout.buffer, open(sys.argv[2], 'rb').read();"
    "out.write(b'>stream\\n'); out.writelines([block] * int(sys.argv[1]))"
)


def _measure_threads(
    title: str, run: Callable[..., Iterator[object]], *inputs: object
) -> BenchmarkResult:
    return measure_two_thread_speedup(title, lambda threads: list(run(*inputs, threads=threads)))


def _measure_piped_scan(directory: Path, megabytes: int) -> BenchmarkResult:
    ref = generate_sequence(150, 1)
    (directory / "block").write_text(generate_sequence(10**6 - 150, 2) + ref)
    source = [sys.executable, "-c", _STREAM_SCRIPT, megabytes, directory / "block"]
    scan = [
        sys.executable,
        "-m",
        "strandwise",
        "pair",
        "scan",
        write_fasta(directory / "ref", ref),
        "-",
    ]
    pipeline = " | ".join(
        shlex.join(map(str, part)) for part in (source, [*scan, "--threshold", 60])
    )
    (run,) = time_alternately(
        lambda: run_program("sh", "-c", pipeline), repeat_count=1, wall_time=True
    )
    match_note = f"{len(parse_scores(run.result.output))} of {megabytes} matches"
    return BenchmarkResult(
        f"scan: 150 x {megabytes} MB piped",
        run.seconds,
        peak_mb=run.result.peak_mb,
        note=match_note,
    )


def run_benchmarks() -> Iterator[BenchmarkResult]:
    g27, sjm180 = load_sequence("hpylori_g27"), load_sequence("hpylori_sjm180")
    unrelated = generate_sequence(100_000, 1), generate_sequence(400_000, 2)
    yield _measure_threads("scan of unrelated DNA", pair.scan, *unrelated)
    yield _measure_threads("scan of related DNA", pair.scan, g27[:100_000], sjm180[:100_000])
    proteins = (
        list(read_records(PAIR_DATA / f"{stem}.fa.gz"))
        for stem in ("queries20", "swissprot_sample")
    )
    yield _measure_threads("search", pair.search, *proteins)
    pairs = (
        [item[start : start + 1000] for start in range(0, 10**6, 200)] for item in (g27, sjm180)
    )
    yield _measure_threads("align of 1 kb pairs", pair.align, *pairs)
    yield _measure_threads("align of 50 x 100 kb", pair.align, [g27[:50_000]], [sjm180[:100_000]])
    with tempfile.TemporaryDirectory() as name:
        directory, ref = Path(name), generate_sequence(10**7, 3)
        files = (
            write_fasta(directory / "long", ref, line_width=80),
            write_fasta(directory / "test", ref[5000:10_000]),
        )
        (run,) = time_alternately(
            lambda: run_strandwise("pair", "scan", *files), repeat_count=1, wall_time=True
        )
        yield BenchmarkResult(
            "scan: 10,000,000 x 5,000, both strands", run.seconds, peak_mb=run.result.peak_mb
        )
        yield _measure_piped_scan(directory, 100)
        yield _measure_piped_scan(directory, 1000)
