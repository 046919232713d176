"""Simulating, writing and reading pangenomes of 6 and 60 Mb with 90 haplotypes, and reading `.vg`.

The larger file takes 2.7 GB in the temporary directory.
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import (
    DATA_DIRECTORY,
    BenchmarkResult,
    run_program,
    run_strandwise,
    time_alternately,
)
from strandwise.graph import load_graph

_LOAD_SCRIPT = "import sys; from strandwise.graph import load_graph; print(load_graph(sys.argv[1]))"


def _benchmark_pangenome(path: Path, megabases: int) -> Iterator[BenchmarkResult]:
    options = (
        "--bases",
        megabases * 10**6,
        "--haplotypes",
        90,
        "--repeats",
        0.3,
        "--satellites",
        0.05,
    )
    variant_options = "--structural-variants", 10 * megabases, "--cycles", 2 * megabases
    (write_timing,) = time_alternately(
        lambda: run_strandwise("graph", "simulate", *options, *variant_options, "-o", path),
        repeat_count=1,
    )
    size_mb = path.stat().st_size / 1e6
    yield BenchmarkResult(
        f"graph simulate, {megabases} Mb",
        write_timing.seconds,
        peak_mb=write_timing.result.peak_mb,
        note=f"{size_mb:,.0f} MB of GFA",
    )
    (read_timing,) = time_alternately(
        lambda: run_program(sys.executable, "-c", _LOAD_SCRIPT, path), repeat_count=1
    )
    summary = read_timing.result.output.strip()
    note = f"{size_mb / read_timing.seconds:.0f} MB/s with start-up; {summary}"
    yield BenchmarkResult(
        f"load GFA, {megabases} Mb",
        read_timing.seconds,
        peak_mb=read_timing.result.peak_mb,
        note=note,
    )


def run_benchmarks() -> Iterator[BenchmarkResult]:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "graph.gfa")
        run_strandwise("graph", "simulate", "--nodes", 9000, "-o", path)
        load_graph(path)
        for megabases in (6, 60):
            yield from _benchmark_pangenome(path, megabases)
    names = (
        "graphs/HGSVC-chr22.vg",
        *(f"formats/DRB1-3123.seqwish.{x}.vg" for x in ("hash", "packed")),
    )
    for file in (DATA_DIRECTORY / "graph" / name for name in names if DATA_DIRECTORY.is_dir()):
        load_graph(file)
        (read_timing,) = time_alternately(lambda file=file: load_graph(file))
        yield BenchmarkResult(
            f"load {file.name}, in process", read_timing.seconds, note=repr(read_timing.result)
        )
