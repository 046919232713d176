"""Loading, indexing and mapping on simulated chromosomes of 90 haplotypes, from 1 Mb to 60 Mb.

The largest GFA takes 2.7 GB of the temporary directory, and the whole run a few minutes.
"""

import json
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.graph_map import count_covered_reads, map_to_gaf
from benchmarks.harness import REPOSITORY_ROOT, BenchmarkResult, run_program
from strandwise.graph import load_graph, save_graph, simulate
from strandwise.graph.warmup import compile_alignment_kernels

MEGABASES = (1, 6, 20, 60)
READ_COUNT, READ_LENGTH = 600, 8000


def _time_stages(gfa, fasta):
    """Print the time of each stage. Runs in a subprocess, so that peak memory can be measured."""
    compile_alignment_kernels()
    times = [time.perf_counter()]
    graph = load_graph(gfa)
    times.append(time.perf_counter())
    map_to_gaf(graph, [next(iter(fasta.read_text().splitlines()[1:]))])
    times.append(time.perf_counter())
    gaf = map_to_gaf(graph, fasta)
    times.append(time.perf_counter())
    print(json.dumps([times[n + 1] - times[n] for n in range(3)] + [count_covered_reads(gaf)]))


def _write_inputs(megabases, gfa, fasta):
    simulation = simulate(
        bases=megabases * 10**6,
        haplotypes=90,
        cycles=2 * megabases,
        structural_variants=10 * megabases,
        repeats=0.3,
        satellites=0.05,
        reads=READ_COUNT,
        read_length=READ_LENGTH,
        error=0.07,
    )
    save_graph(simulation.graph, gfa)
    fasta.write_bytes(simulation.fasta())


def _benchmark_size(megabases, gfa, fasta) -> BenchmarkResult:
    code = f"import sys; sys.path[0] = {str(REPOSITORY_ROOT)!r}; "
    code += "import benchmarks.graph_map_scale as m; m._time_stages(*map(m.Path, sys.argv[1:]))"
    process = run_program(sys.executable, "-c", code, gfa, fasta)
    loading, indexing, mapping, covered_count = json.loads(process.output)
    megabytes = gfa.stat().st_size / 1e6
    note = (
        f"GFA of {megabytes:,.0f} MB at {megabytes / loading:.0f} MB/s; "
        f"indexed in {indexing:.1f} s; "
        f"then {READ_COUNT * READ_LENGTH / mapping / 1e6:.1f} Mb/s on one "
        f"thread; {covered_count} of {READ_COUNT} covered"
    )
    workload = f"graph align seeded, load and index {megabases} Mb"
    return BenchmarkResult(workload, loading + indexing, peak_mb=process.peak_mb, note=note)


def run_benchmarks() -> Iterator[BenchmarkResult]:
    with tempfile.TemporaryDirectory() as directory:
        files = Path(directory, "graph.gfa"), Path(directory, "reads.fa")
        for megabases in MEGABASES:
            _write_inputs(megabases, *files)
            yield _benchmark_size(megabases, *files)
