"""Seeded mapping on real graphs: speed, coverage, loss against the exact method, mapping quality.

minigraph is the peer where it is on PATH. Both sides are timed without loading and indexing.
"""

import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import DATA_DIRECTORY, BenchmarkResult, run_program, time_alternately
from strandwise.graph import Simulation, align, load_graph, save_graph, simulate
from strandwise.graph.algorithms.simulation.reads import sample_reads
from strandwise.graph.formats.gaf import format_gaf
from strandwise.seq.readers import read_records

GRAPH_DIRECTORY = DATA_DIRECTORY / "graph"
GRAPHS = {
    "DRB1-3123.gfa.gz": "DRB1-3123",
    "LPA.gfa.gz": "LPA",
    "chr6.C4.gfa.gz": "chr6.C4",
    "chr20-1mb-1kgp.gfa.gz": "chr20-1mb-1kgp",
    "HGSVC-chr22.vg": "HGSVC-chr22",
    "HGSVC-chr22.unchopped.gfa.gz": "HGSVC-chr22",
}
EXACT_CELLS = 8e10  # for the sample of each graph's reads
SHORT_READ_COUNT = 20_000


def map_to_gaf(graph, reads, threads=1):
    results = align(graph, reads, method="seeded", threads=threads)
    return b"".join(map(format_gaf, results.iter_batches())).decode()


def get_best_lines(gaf):
    lines = [line.split("\t") for line in gaf.splitlines()]
    return {fields[0]: fields for fields in reversed(lines)}


def count_covered_reads(gaf):
    """Count the reads with one alignment over 95% of their length."""
    lines = [line.split("\t", 4) for line in gaf.splitlines()]
    return len({item[0] for item in lines if int(item[3]) - int(item[2]) >= 0.95 * int(item[1])})


def _time_minigraph(graph, file, directory):
    gfa, empty_reads = Path(directory, "graph.gfa"), Path(directory, "empty.fa")
    save_graph(graph.drop_paths(), gfa)
    empty_reads.write_text(">none\nACGT\n")
    mapping, loading = time_alternately(
        *(
            lambda item=item: run_program("minigraph", "-t1", "-xlr", "--vc", gfa, item)
            for item in (file, empty_reads)
        ),
        repeat_count=1,
    )
    return mapping.seconds - loading.seconds, count_covered_reads(mapping.result.output)


def _benchmark_long_reads(name, graph, file, directory) -> BenchmarkResult:
    records = list(read_records(file))
    map_to_gaf(graph, records[:1])
    (timing,) = time_alternately(lambda: map_to_gaf(graph, file))
    bases, lines = sum(len(item.sequence) for item in records), get_best_lines(timing.result)
    sample = records[
        : int(np.clip(EXACT_CELLS / (2 * graph.base_count * bases) * len(records), 4, 64))
    ]
    near_optimal_count = sum(
        best.read in lines and int(lines[best.read][12][5:]) >= 0.99 * best.score
        for best in align(graph, sample, method="exact")
    )
    note = (
        f"{bases / timing.seconds / 1e6:.1f} Mb/s; "
        f"{count_covered_reads(timing.result)} of {len(records)} covered; "
        f"{near_optimal_count} of {len(sample)} within 1% of exact"
    )
    workload = f"graph align seeded, 5-10 kb reads on {name}, in process"
    if not shutil.which("minigraph"):
        return BenchmarkResult(workload, timing.seconds, note=note)
    peer_seconds, covered_count = _time_minigraph(graph, file, directory)
    return BenchmarkResult(
        workload,
        timing.seconds,
        "minigraph",
        peer_seconds,
        note=f"{note}; minigraph covers {covered_count}",
    )


def is_mismapped(graph, read, fields):
    """Return whether an alignment has none of the graph bases that the read came from."""
    lengths = np.diff(graph.sequences.offsets[(read.handles >> 1)[:, None] + [0, 1]]).ravel()
    true_starts = np.cumsum(lengths) - lengths - read.offset
    truth = dict(
        zip(map(graph.format_handle, read.handles.tolist()), true_starts.tolist(), strict=True)
    )
    steps = re.findall("[<>][^<>]+", fields[5])
    if len(steps) == 1 and steps[0] in truth:  # within a long segment, the offset matters
        start = truth[steps[0]] + int(fields[7])
        return not -len(read.sequence) < start < len(read.sequence)
    return truth.keys().isdisjoint(steps)


def _benchmark_short_reads(name, graph) -> BenchmarkResult:
    batch = sample_reads(np.random.default_rng(1), graph, SHORT_READ_COUNT, 150, 0.05, 2)
    reads = Simulation(graph, batch).reads
    reads = [read for read in reads if "N" not in graph.spell_path(read.handles.tolist())]
    records = [(read.name, read.sequence) for read in reads]
    map_to_gaf(graph, records[:1])
    (timing,) = time_alternately(lambda: map_to_gaf(graph, records), repeat_count=1)
    lines = get_best_lines(timing.result)
    confident = [item for item in reads if item.name in lines and int(lines[item.name][11]) >= 30]
    misplaced_count = sum(is_mismapped(graph, read, lines[read.name]) for read in confident)
    note = (
        f"{150 * len(reads) / timing.seconds / 1e6:.1f} Mb/s; "
        f"{len(lines) / len(reads):.2%} aligned; "
        f"{misplaced_count} misplaced of {len(confident):,} at quality 30 or more"
    )
    workload = f"graph align seeded, {len(reads):,} reads of 150 bp on {name}, in process"
    return BenchmarkResult(workload, timing.seconds, note=note)


def run_benchmarks() -> Iterator[BenchmarkResult]:
    with tempfile.TemporaryDirectory() as directory:
        for name, reads in GRAPHS.items():
            graph = load_graph(GRAPH_DIRECTORY / "graphs" / name)
            yield _benchmark_long_reads(
                name, graph, GRAPH_DIRECTORY / "bench" / f"{reads}.map.fa.gz", directory
            )
            if len(graph.paths):
                yield _benchmark_short_reads(name, graph)
    options = {"cycles": 5, "structural_variants": 20, "repeats": 0.3, "satellites": 0.05}
    yield _benchmark_short_reads(
        "2 Mb with repeats", simulate(bases=2_000_000, reads=0, **options).graph
    )
