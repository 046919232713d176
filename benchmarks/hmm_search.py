"""Many models, nucleotide search and iterative search, against HMMER."""

import gzip
import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyhmmer

from benchmarks.harness import DATA_DIRECTORY, BenchmarkResult, time_alternately
from benchmarks.hmm import HMM_DIRECTORY, MODEL_PATHS, PROTEOME
from benchmarks.hmm_families import load_families
from strandwise import hmm
from strandwise.seq import Record, read_records

MAX_EVALUE = 1e-3


def _read_peer_targets(
    path: Path, alphabet: pyhmmer.easel.Alphabet
) -> pyhmmer.easel.DigitalSequenceBlock:
    with pyhmmer.easel.SequenceFile(path, digital=True, alphabet=alphabet) as file:
        return file.read_block()


def _measure_many_models(directory: Path) -> BenchmarkResult:
    (models := directory / "many.hmm").write_text(
        "".join(path.read_text() for path in MODEL_PATHS[:3]) * 500
    )
    protein = next(record for record in read_records(PROTEOME) if len(record.sequence) > 400)
    (database := directory / "one.fa").write_text(f">{protein.name}\n{protein.sequence}\n")

    def run_peer() -> list:
        targets = _read_peer_targets(database, pyhmmer.easel.Alphabet.amino())
        with pyhmmer.plan7.HMMFile(models) as queries:
            return list(pyhmmer.hmmsearch(queries, targets, cpus=1))

    list(hmm.search(MODEL_PATHS[0], database))
    timing, peer_timing = time_alternately(
        lambda: list(hmm.search(models, database, threads=1)), run_peer
    )
    title = "`hmm.search`, 1,500 models against one protein, reading included"
    return BenchmarkResult(title, timing.seconds, "pyhmmer", peer_timing.seconds)


def _measure_nucleotide_search(title: str, model_path: Path, database: Path) -> BenchmarkResult:
    def run_peer() -> pyhmmer.plan7.TopHits:
        with pyhmmer.plan7.HMMFile(model_path) as file:
            query = file.read()
        return next(pyhmmer.nhmmer([query], _read_peer_targets(database, query.alphabet), cpus=1))

    list(hmm.search(model_path, hmm.read_model(model_path).consensus))
    timing, peer_timing = time_alternately(
        lambda: list(hmm.search(model_path, database, threads=1)), run_peer, repeat_count=1
    )
    is_found = []
    for peer_hit in (hit for hit in peer_timing.result.reported if hit.evalue <= MAX_EVALUE):
        first, last = (
            peer_hit.best_domain.alignment.target_from,
            peer_hit.best_domain.alignment.target_to,
        )
        key = peer_hit.name, "+" if first < last else "-"
        domains = (hit.best_domain for hit in timing.result if (hit.target, hit.strand) == key)
        is_found.append(
            any(
                domain.start < max(first, last) and domain.end >= min(first, last)
                for domain in domains
            )
        )
    own_count = sum(hit.evalue <= MAX_EVALUE for hit in timing.result)
    note = (
        f"{sum(is_found)} of its {len(is_found)} hits at E ≤ {MAX_EVALUE}; {own_count} of our own"
    )
    return BenchmarkResult(
        f"`hmm.search`, {title}", timing.seconds, "nhmmer (pyhmmer)", peer_timing.seconds, note=note
    )


def _measure_nucleotide_searches(directory: Path) -> Iterator[BenchmarkResult]:
    human = next(read_records(HMM_DIRECTORY / "tutorial" / "dna_target.fa.gz")).sequence
    (database := directory / "human.fa").write_text(f">chr1\n{human * 30}\n")
    yield _measure_nucleotide_search(
        "MADE1 against 10 Mb of human DNA", HMM_DIRECTORY / "hmms" / "MADE1.hmm", database
    )

    (genome := directory / "ecoli.fa").write_bytes(
        gzip.decompress((DATA_DIRECTORY / "pair" / "ecoli_mg1655.fa.gz").read_bytes())
    )
    chromosome = next(read_records(genome)).sequence
    for title, start, end in (("a tRNA", 225_380, 225_457), ("16S rRNA", 223_770, 225_312)):
        model = hmm.iterate(chromosome[start:end], genome, iterations=3, threads=1).model
        hmm.write_models(model, model_path := directory / "element.hmm")
        yield _measure_nucleotide_search(f"{title} against *E. coli*", model_path, genome)


def _measure_iteration(directory: Path) -> BenchmarkResult:
    """Each query is one family's member. The decoys are the reversed proteome."""
    families, rng, alphabet = (
        load_families(1000),
        np.random.default_rng(0),
        pyhmmer.easel.Alphabet.amino(),
    )
    lines = [
        f">decoy_{index}\n{record.sequence[::-1]}\n"
        for index, record in enumerate(read_records(PROTEOME))
    ] * 4
    lines = [line.replace("_", f"_{index}_", 1) for index, line in enumerate(lines)]
    for family in families:
        lines += [
            f">{family.name[:7]}_{index}\n{text}\n"
            for index, text in enumerate(family.sequences[:150])
        ]
    (database := directory / "database.fa").write_text("".join(lines))
    queries = [
        Record(family.name[:7], sorted(rng.choice(family.sequences[150:], 3), key=len)[1])
        for family in families
    ]

    def run_peer() -> list[list[str]]:
        targets = _read_peer_targets(database, alphabet)
        encoded = [
            pyhmmer.easel.TextSequence(name=query.name, sequence=query.sequence).digitize(alphabet)
            for query in queries
        ]
        results = pyhmmer.hmmer.jackhmmer(
            encoded, targets, cpus=1, incE=MAX_EVALUE, incdomE=MAX_EVALUE
        )
        return [[hit.name for hit in result.hits if hit.evalue <= MAX_EVALUE] for result in results]

    def run_iterate() -> list[list[str]]:
        results = hmm.iterate(queries, database, threads=1)
        return [
            [hit.target for hit in result.hits if hit.evalue <= MAX_EVALUE] for result in results
        ]

    def describe_hits(names_by_query: list[list[str]]) -> str:
        pairs = [
            (query.name, name)
            for query, names in zip(queries, names_by_query, strict=True)
            for name in names
        ]
        member_count = sum(name.startswith(family) for family, name in pairs)
        return (
            f"{member_count:,} members, {sum(name.startswith('decoy') for _, name in pairs)} decoys"
        )

    timing, peer_timing = time_alternately(run_iterate, run_peer, repeat_count=1)
    note = f"{describe_hits(timing.result)}; peer {describe_hits(peer_timing.result)}"
    title = f"`hmm.iterate`, {len(queries)} queries against {len(lines):,} proteins"
    return BenchmarkResult(
        title, timing.seconds, "jackhmmer (pyhmmer)", peer_timing.seconds, note=note
    )


def run_benchmarks() -> Iterator[BenchmarkResult]:
    logging.getLogger("strandwise").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as directory:
        yield _measure_many_models(Path(directory))
        yield from _measure_nucleotide_searches(Path(directory))
        yield _measure_iteration(Path(directory))
