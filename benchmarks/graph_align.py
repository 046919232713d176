"""Exact sequence-to-graph alignment with traceback, beside parasail's scores on a linear sequence.

One strand and vg's scheme. A cell is one base of a read against one base of the graph.
"""

import random
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import parasail

from benchmarks.graph_layouts import VG_SCORING, ScorePassBenchmark
from benchmarks.harness import (
    DATA_DIRECTORY,
    BenchmarkResult,
    measure_two_thread_speedup,
    run_strandwise,
    time_alternately,
)
from strandwise.graph import align, load_graph
from strandwise.seq.readers import read_records

GRAPH_DIRECTORY = DATA_DIRECTORY / "graph"
OPTIONS = [f"--{name.replace('_', '-')}={value}" for name, value in VG_SCORING.items()]
OPTIONS += ["--method=exact", "--strand=forward", "--quiet"]
CELL_COUNT = 6e10  # about 5 s of parasail
PEER_SAMPLE_STEP = (
    5  # parasail's time is proportional to the reads, so it aligns only every fifth one
)


def _load_reads(name):
    return [record.sequence for record in read_records(GRAPH_DIRECTORY / "bench" / name)]


def _repeat_reads(reads, graph, cell_count):
    return reads * max(1, round(cell_count / graph.base_count / sum(map(len, reads))))


def _run_parasail(reads, sequence):
    matrix = parasail.matrix_create("ACGT", 1, -4)
    for read in reads:
        parasail.sw_striped_profile_16(parasail.profile_create_16(read, matrix), sequence, 6, 1)


def _benchmark_command(name, kind, directory) -> Iterator[BenchmarkResult]:
    file = GRAPH_DIRECTORY / "graphs" / f"{name}.gfa.gz"
    graph = load_graph(file)
    reads = _repeat_reads(_load_reads(f"{name}.{kind}.fa"), graph, CELL_COUNT)
    fasta = Path(directory, "reads.fa")
    fasta.write_text("".join(f">{index}\n{read}\n" for index, read in enumerate(reads)))
    sequence, sample = graph.sequences.data.tobytes().decode(), reads[::PEER_SAMPLE_STEP]
    cell_count = graph.base_count * sum(map(len, reads))

    def run_command():
        return run_strandwise("graph", "align", file, fasta, *OPTIONS, "--threads=1")

    timing, peer = time_alternately(run_command, lambda: _run_parasail(sample, sequence))
    peer_seconds = peer.seconds * sum(map(len, reads)) / sum(map(len, sample))
    reference_rows = (
        (GRAPH_DIRECTORY / "golden" / f"{name}.{kind}.local-affine.tsv")
        .read_text()
        .splitlines()[1:]
    )
    lines = timing.result.output.splitlines()
    scores_agree = all(
        f"\tAS:i:{row.split()[1]}\t" in line
        for row, line in zip(reference_rows, lines, strict=False)
    )
    note = (
        f"{cell_count / timing.seconds / 1e9:.1f} GCUPS "
        f"against {cell_count / peer_seconds / 1e9:.1f}; "
        f"reference scores {'agree' if scores_agree else 'DIFFER'}"
    )
    workload = f"graph align exact, {len(reads):,} {kind} reads on {name}"
    yield BenchmarkResult(
        workload, timing.seconds, "parasail, scores only", peer_seconds, timing.result.peak_mb, note
    )


def _compute_exact_scores(graph, reads, threads=1):
    options = {"method": "exact", "strand": "forward", "threads": threads}
    return [alignment.score for alignment in align(graph, reads, **options, **VG_SCORING)]


def _sample_reads(graph, length, cell_count, error_rate=0.05):
    """Yield reads from the paths of `graph`, with substitutions at `error_rate`."""
    rng, paths = random.Random(0), [graph.paths[n] for n in range(min(8, len(graph.paths)))]
    forward = [path[::-1] ^ 1 if np.mean(path & 1) > 0.5 else path for path in paths]
    sequences = [
        sequence for path in forward if len(sequence := graph.spell_path(path.tolist())) > length
    ]
    for _ in range(round(cell_count / graph.base_count / length / 32) * 32):
        sequence = rng.choice(sequences)
        start = rng.randrange(len(sequence) - length)
        bases = sequence[start : start + length]
        yield "".join(
            rng.choice("ACGT") if rng.random() < error_rate * 4 / 3 else item for item in bases
        )


def _benchmark_cycles_and_threads() -> Iterator[BenchmarkResult]:
    graphs = [
        load_graph(GRAPH_DIRECTORY / "graphs" / f"{item}.gfa.gz")
        for item in ("chr6.C4", "cactus-brca2")
    ]
    for length in (150, 7000):
        jobs = [(graph, list(_sample_reads(graph, length, 2e10))) for graph in graphs]
        for graph, reads in jobs:
            _compute_exact_scores(graph, reads[:1])
        timings = time_alternately(*(lambda job=job: _compute_exact_scores(*job) for job in jobs))
        cyclic, acyclic = (
            graph.base_count * length * len(reads) / timing.seconds / 1e9
            for (graph, reads), timing in zip(jobs, timings, strict=True)
        )
        note = f"{cyclic:.1f} GCUPS, {cyclic / acyclic:.2f} of the {acyclic:.1f} on acyclic BRCA2"
        workload = f"graph align exact, {length:,} bp reads on cyclic C4, in process"
        yield BenchmarkResult(workload, timings[0].seconds, note=note)
    graph = load_graph(GRAPH_DIRECTORY / "graphs" / "DRB1-3123.gfa.gz")
    for kind in ("short", "long"):
        reads = _repeat_reads(_load_reads(f"DRB1-3123.{kind}.fa"), graph, 4e10)
        title = f"graph align exact, {kind} reads on DRB1"
        yield measure_two_thread_speedup(
            title, lambda threads, reads=reads: _compute_exact_scores(graph, reads, threads)
        )


def _benchmark_layouts() -> Iterator[BenchmarkResult]:
    graph = load_graph(GRAPH_DIRECTORY / "graphs" / "DRB1-3123.gfa.gz")
    benchmark = ScorePassBenchmark(
        graph, read_records(GRAPH_DIRECTORY / "bench" / "DRB1-3123.long.fa")
    )
    functions = benchmark.get_layout_functions()
    expected = [function() for function in functions.values()][0]  # noqa: RUF015 (warms each up)
    for name, timing in zip(functions, time_alternately(*functions.values()), strict=True):
        rate = benchmark.cell_count / timing.seconds / 1e9
        note = f"{rate:.1f} GCUPS; scores {'agree' if timing.result == expected else 'DIFFER'}"
        yield BenchmarkResult(
            f"graph score pass, long reads on DRB1: {name}", timing.seconds, note=note
        )


def _benchmark_pruning() -> Iterator[BenchmarkResult]:
    """Accurate reads, for which a seeded lower bound prunes most of the matrix."""
    graph = load_graph(GRAPH_DIRECTORY / "graphs" / "DRB1-3123.gfa.gz")
    long_reads = list(_sample_reads(graph, 5000, 3e10, error_rate=0.005))
    _compute_exact_scores(graph, long_reads[:4])
    (timing,) = time_alternately(lambda: _compute_exact_scores(graph, long_reads))
    rate = graph.base_count * 5000 * len(long_reads) / timing.seconds / 1e9
    workload = "graph align exact, 5 kb reads at 0.5% error on DRB1, in process"
    yield BenchmarkResult(workload, timing.seconds, note=f"{rate:.1f} GCUPS")

    short_reads = list(_sample_reads(graph, 150, 4e10, error_rate=0.003))
    list(align(graph, short_reads[:500]))
    auto, seeded = time_alternately(
        *(
            lambda method=method: list(align(graph, short_reads, method=method, threads=1))
            for method in ("auto", "seeded")
        )
    )
    workload = f"graph align auto, {len(short_reads):,} reads of 150 bp on DRB1, in process"
    note = f"{auto.seconds / seeded.seconds:.1f} times the seeded method's time"
    yield BenchmarkResult(workload, auto.seconds, note=note)


def run_benchmarks() -> Iterator[BenchmarkResult]:
    with tempfile.TemporaryDirectory() as directory:
        for name in ("DRB1-3123", "cactus-brca2"):
            for kind in ("short", "long"):
                yield from _benchmark_command(name, kind, directory)
    yield from _benchmark_cycles_and_threads()
    yield from _benchmark_pruning()
    yield from _benchmark_layouts()
