"""How often `graph consensus` recovers exactly the alleles of a simulated set of reads."""

import time
from collections.abc import Iterator
from random import Random

from benchmarks.harness import BenchmarkResult
from strandwise.graph import consensus
from tests.reference.graph_poa import generate_sequence, mutate_sequence

_SET_COUNT, _FLANK_LENGTH, _ERROR_RATE = 100, 200, 0.03
# The central part of each allele.
_VARIANTS = {
    "one allele": [""],
    "one allele, (CAG)60": ["CAG" * 60],
    "one substitution": ["A", "G"],
    "1 bp deletion": ["C", ""],
    "3 bp deletion": ["GTC", ""],
    "200 bp insertion": ["", generate_sequence(Random(0), 200)],
    "(CAG)20 and (CAG)21": ["CAG" * 20, "CAG" * 21],
    "(AC)22 and (AC)24": ["AC" * 22, "AC" * 24],
    "(AC)15 and (AC)16": ["AC" * 15, "AC" * 16],
    "A12 and A16": ["A" * 12, "A" * 16],
    "A10 and A12": ["A" * 10, "A" * 12],
    "A8 and A9": ["A" * 8, "A" * 9],
}


def run_benchmarks() -> Iterator[BenchmarkResult]:
    """Each set has 24 reads of one allele and 16 of the other. Times are for one set."""
    rng = Random(0)
    consensus(["ACGT"] * 6)
    for name, centers in _VARIANTS.items():
        exact_count, seconds = 0, 0.0
        for _ in range(_SET_COUNT):
            left, right = (generate_sequence(rng, _FLANK_LENGTH) for _ in range(2))
            alleles = [left + center + right for center in rng.sample(centers, len(centers))]
            templates = rng.sample([alleles[0]] * 24 + [alleles[-1]] * 16, 40)
            reads = [mutate_sequence(rng, template, _ERROR_RATE) for template in templates]
            start = time.process_time()
            result = consensus(reads, max_alleles=40, threads=1)
            seconds += time.process_time() - start
            exact_count += sorted(allele.sequence for allele in result.alleles) == sorted(alleles)
        note = f"exact in {exact_count} of {_SET_COUNT} sets"
        yield BenchmarkResult(f"alleles, {name}", seconds / _SET_COUNT, note=note)
