"""`graph consensus` and pyabpoa, in process: time, errors against the true sequence, and memory."""

import sys
import tempfile
from collections.abc import Iterator

import parasail
import pyabpoa

from benchmarks.harness import (
    DATA_DIRECTORY,
    BenchmarkResult,
    measure_two_thread_speedup,
    run_program,
    time_alternately,
)
from strandwise.graph import consensus, simulate
from strandwise.seq.readers import read_records

# Prints the growth of peak memory, in MB, after a warm-up call on two short reads.
_MEMORY_SCRIPT = """
import sys, resource
{setup}
run(["ACGT" * 9, "ACGT" * 9])
reads = open(sys.argv[1]).read().split()
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
run(reads)
print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024 / 1e6)
"""
_STRANDWISE_SETUP = "from strandwise.graph import consensus as run"
_PEER_SETUP = "import pyabpoa; run = lambda reads: pyabpoa.msa_aligner().msa(reads, True, False)"

Workload = tuple[list[list[str]], list[str]]  # the read sets, and the true sequence of each


def _measure_working_memory(setup: str, reads: list[str]) -> float:
    with tempfile.NamedTemporaryFile("w") as file:
        file.write("\n".join(reads))
        file.flush()
        script = _MEMORY_SCRIPT.format(setup=setup)
        return float(run_program(sys.executable, "-c", script, file.name).output)


def _count_errors(sequences: list[str], truths: list[str]) -> int:
    matrix = parasail.matrix_create("ACGT", 0, -1)
    pairs = zip(sequences, truths, strict=True)
    return sum(-parasail.nw_scan_32(*pair, 1, 1, matrix).score for pair in pairs)


def _load_sets(prefix: str) -> Workload:
    directory = DATA_DIRECTORY / "graph/poa"
    truths = [record.sequence for record in read_records(directory / f"{prefix}.truth.fa")]
    paths = (directory / f"{prefix}.{index}.fa" for index in range(len(truths)))
    return [[record.sequence for record in read_records(path)] for path in paths], truths


def _simulate_sets(set_count: int, read_count: int, length: int, satellites: float = 0) -> Workload:
    options = {"nodes": 1, "node_length": length, "haplotypes": 1, "satellites": satellites}
    options |= {"reads": read_count, "read_length": length, "error": 0.1, "strand": "forward"}
    simulations = [simulate(seed=seed, **options) for seed in range(set_count)]
    read_sets = [[read.sequence for read in simulation.reads] for simulation in simulations]
    return read_sets, [simulation.graph.spell_path([0]) for simulation in simulations]


def _benchmark_sets(name: str, workload: Workload, with_peer: bool = True) -> BenchmarkResult:
    (read_sets, truths), peer = workload, pyabpoa.msa_aligner()
    set_count = len(read_sets)

    def run_strandwise() -> list[str]:
        return [consensus(reads, strand="forward", threads=1).sequence for reads in read_sets]

    def run_peer() -> list[str]:
        return [peer.msa(reads, True, False).cons_seq[0] for reads in read_sets]

    run_strandwise()
    timing, *peer_timings = time_alternately(run_strandwise, *[run_peer] * with_peer)
    note = f"errors in {set_count} sets: {_count_errors(timing.result, truths)}"
    memory = _measure_working_memory(_STRANDWISE_SETUP, read_sets[0])
    if not with_peer:
        return BenchmarkResult(name, timing.seconds / set_count, peak_mb=memory, note=note)
    (peer_timing,), peer_memory = peer_timings, _measure_working_memory(_PEER_SETUP, read_sets[0])
    note += f", peer {_count_errors(peer_timing.result, truths)}; peer {peer_memory:.0f} MB"
    return BenchmarkResult(
        name, timing.seconds / set_count, "pyabpoa", peer_timing.seconds / set_count, memory, note
    )


def _benchmark_diploid_sets(set_count: int = 2) -> BenchmarkResult:
    """Both programs report two alleles, which differ by about 10 small variants in 5 kb."""
    read_sets, truths, peer = [], [], pyabpoa.msa_aligner()
    for seed in range(set_count):
        options = {"nodes": 41, "node_length": 122, "branching": 1.25, "haplotypes": 2}
        simulation = simulate(
            seed=seed, reads=40, read_length=6000, error=0.03, strand="forward", **options
        )
        read_sets.append([read.sequence for read in simulation.reads])
        truths.append(
            {simulation.graph.spell_path(simulation.graph.paths[index]) for index in (0, 1)}
        )

    def run_strandwise() -> list[set[str]]:
        results = (consensus(x, max_alleles=2, strand="forward", threads=1) for x in read_sets)
        return [{allele.sequence for allele in result.alleles} for result in results]

    def run_peer() -> list[set[str]]:
        return [set(peer.msa(reads, True, False, max_n_cons=2).cons_seq) for reads in read_sets]

    run_strandwise()
    timings = time_alternately(run_strandwise, run_peer)
    exact_counts = [sum(map(len, map(set.intersection, truths, x.result))) for x in timings]
    return BenchmarkResult(
        "consensus, 40 reads of 5 kb, two alleles",
        timings[0].seconds / set_count,
        "pyabpoa",
        timings[1].seconds / set_count,
        note=f"exact alleles of {2 * set_count}: {exact_counts[0]}, peer {exact_counts[1]}",
    )


def run_benchmarks() -> Iterator[BenchmarkResult]:
    """Times are for one set, and memory is working memory."""
    if DATA_DIRECTORY.is_dir():
        yield _benchmark_sets("consensus, 30 reads of 1 kb", _load_sets("1k"))
        yield _benchmark_sets("consensus, 30 reads of 5 kb", _load_sets("5k"))
    yield _benchmark_diploid_sets()
    yield _benchmark_sets("consensus, 10 reads of 150 bp", _simulate_sets(200, 10, 150))
    yield _benchmark_sets("consensus, 1,000 reads of 500 bp", _simulate_sets(1, 1000, 500))
    satellite_sets = _simulate_sets(4, 30, 3000, satellites=0.5)
    yield _benchmark_sets("consensus, 30 reads of 3 kb, half satellite", satellite_sets)
    long_sets = _simulate_sets(1, 30, 50_000)
    yield _benchmark_sets("consensus, 30 reads of 50 kb", long_sets, with_peer=False)
    for length, copy_count in ((1000, 30), (5000, 6)):
        read_sets = _simulate_sets(10, 30, length)[0] * copy_count
        yield measure_two_thread_speedup(
            f"consensus, {len(read_sets)} sets of {length // 1000} kb",
            lambda threads, sets=read_sets: [x.sequence for x in consensus(sets, threads=threads)],
        )
