"""Genotyping accuracy and time on diploid samples simulated from the paths of HLA graphs."""

import random
import time
from collections.abc import Iterator

from benchmarks.harness import DATA_DIRECTORY, BenchmarkResult
from strandwise.graph import genotype, load_graph
from strandwise.seq.alphabet import reverse_complement

GRAPHS = ("B-3106", "DRB1-3123")
READ_TYPES = ((150, 0.01), (3000, 0.07))
SAMPLE_COUNT, TOTAL_DEPTH = 10, 15


def _add_errors(rng, sequence, rate):
    """Substitute, insert or delete each base with a total probability of `rate`."""

    def mutate_base(base):
        other = rng.choice([symbol for symbol in "ACGT" if symbol != base])
        return rng.choice([other, other, base + other, ""])

    return "".join(mutate_base(base) if rng.random() < rate else base for base in sequence)


def _sample_reads(rng, haplotype, length, error_rate):
    """Yield reads at an even depth; those that overhang an end are truncated."""
    for _ in range(round(TOTAL_DEPTH / 2 * (len(haplotype) + length) / length)):
        start = rng.randint(1 - length, len(haplotype) - 1)
        read = _add_errors(rng, haplotype[max(start, 0) : start + length], error_rate) or "N"
        yield reverse_complement(read) if rng.random() < 0.5 else read


def measure_accuracy(graph, length, error_rate, sample_count=SAMPLE_COUNT):
    """Return the quality of each call with whether it is right, and the CPU seconds per sample."""
    rng, sequences = random.Random(0), {}
    for index, name in enumerate(graph.paths.names):
        sequence = graph.spell_path(graph.paths[index].tolist())
        sequences[name] = min(sequence, reverse_complement(sequence))
    calls, seconds = [], 0.0
    for _ in range(sample_count):
        truth = sorted(rng.choices(list(sequences.values()), k=2))
        reads = [read for item in truth for read in _sample_reads(rng, item, length, error_rate)]
        start = time.process_time()
        best = next(genotype(graph, reads, threads=1))
        seconds += time.process_time() - start
        calls.append((best.quality, sorted(map(sequences.get, best.haplotypes)) == truth))
    return calls, seconds / sample_count


def run_benchmarks() -> Iterator[BenchmarkResult]:
    for name in GRAPHS:
        graph = load_graph(DATA_DIRECTORY / "graph" / "graphs" / f"{name}.gfa.gz")
        for length, error_rate in READ_TYPES:
            calls, seconds = measure_accuracy(graph, length, error_rate)
            workload = f"graph genotype, {length:,} bp reads at 15x on {name}, in process"
            right_count = sum(is_right for _, is_right in calls)
            yield BenchmarkResult(workload, seconds, note=f"{right_count} of {len(calls)} right")
