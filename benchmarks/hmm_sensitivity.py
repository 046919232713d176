"""Held-out family members that a trained model finds, against hmmbuild on a FAMSA alignment.

The emission network was fitted to these families. docs/hmm.md gives cross-validated figures.
"""

import functools
import logging
from collections.abc import Iterator

import numpy as np
import pyhmmer

from benchmarks.harness import BenchmarkResult
from benchmarks.hmm_families import align_with_famsa, load_families
from strandwise import hmm

AMINO = pyhmmer.easel.Alphabet.amino()
MAX_EVALUE, DATABASE_SIZE = 1e-3, 1e6
DESIGNS = ("30 nearest relatives", "40 random members", "40 members and 160 near-copies")


def digitize(sequences: list[str]) -> list:
    return [
        pyhmmer.easel.TextSequence(name=str(index), sequence=text).digitize(AMINO)
        for index, text in enumerate(sequences)
    ]


def split_family(
    sequences: list[str], design: str, rng: np.random.Generator
) -> tuple[list[str], list[str]]:
    """Return a training set and the held-out members."""
    indices = rng.choice(len(sequences), 40, replace=False).tolist()
    query = sorted((sequences[index] for index in indices[:5]), key=len)[3]
    if design == DESIGNS[0]:
        (hits,) = pyhmmer.phmmer(digitize([query]), digitize(sequences), cpus=1, F1=1e-3, F3=1e-4)
        indices = [int(hit.name) for hit in hits][:30]
    training_set = [sequences[index] for index in indices]
    for _ in range(160 if design == DESIGNS[2] else 0):
        substitutes = rng.choice(list(AMINO.symbols[:20]), len(query))
        training_set.append(
            "".join(np.where(rng.random(len(query)) < 0.03, substitutes, list(query)))
        )
    return training_set, [text for index, text in enumerate(sequences) if index not in indices]


@functools.cache
def _get_builder() -> pyhmmer.plan7.Builder:
    return pyhmmer.plan7.Builder(AMINO)


def count_peer_hits(training_set: list[str], targets: list[str]) -> int:
    rows = [
        pyhmmer.easel.TextSequence(name=str(index), sequence=row)
        for index, row in enumerate(align_with_famsa(training_set))
    ]
    msa = pyhmmer.easel.TextMSA(name="family", sequences=rows).digitize(AMINO)
    model = _get_builder().build_msa(msa, pyhmmer.plan7.Background(AMINO))[0]
    (hits,) = pyhmmer.hmmsearch(model, digitize(targets), cpus=1, E=MAX_EVALUE, Z=DATABASE_SIZE)
    return len(hits.reported)


def count_hits(training_set: list[str], targets: list[str]) -> int:
    model = hmm.train(training_set, align=False, threads=1).model
    return len(
        list(hmm.search(model, targets, evalue=MAX_EVALUE, database_size=DATABASE_SIZE, threads=1))
    )


def run_benchmarks() -> Iterator[BenchmarkResult]:
    logging.getLogger("strandwise").setLevel(logging.ERROR)
    families = load_families(1000)
    for design in DESIGNS:
        rng = np.random.default_rng(1)
        splits = [split_family(family.sequences, design, rng) for family in families]
        count, peer_count = (
            sum(counter(*split) for split in splits) for counter in (count_hits, count_peer_hits)
        )
        note = f"{count:,} members; peer {peer_count:,} ({count / peer_count - 1:+.1%})"
        yield BenchmarkResult(f"Sensitivity, {design}", None, "FAMSA, hmmbuild", note=note)
