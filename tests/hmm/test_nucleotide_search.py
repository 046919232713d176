import io

import numpy as np
import pyhmmer
import pytest
from reference.hmm_simulation import (
    evolve_sequence,
    generate_ancestor,
    generate_residues,
    join_residues,
)

from strandwise import hmm
from strandwise.hmm.algorithms import nucleotide_search
from strandwise.hmm.api import search as search_api
from strandwise.hmm.formats.hmmer3 import format_model
from strandwise.seq import DNA
from strandwise.seq.alphabet import reverse_complement

ANCESTOR = generate_ancestor(np.random.default_rng(0), 150, DNA)


def mutate_element(rng, substitution_rate):
    return join_residues(evolve_sequence(rng, ANCESTOR, substitution_rate, alphabet=DNA))


@pytest.fixture(scope="module")
def element():
    rng = np.random.default_rng(1)
    return hmm.train(
        [mutate_element(rng, 0.2) for _ in range(30)], name="element", align=False
    ).model


@pytest.fixture(scope="module")
def genome():
    """Two records with copies of every strength on both strands, some truncated or adjacent."""
    rng, records = np.random.default_rng(2), []
    for name in ("chr1", "chr2"):
        parts = []
        for index in range(60):
            copy = mutate_element(rng, rng.uniform(0.1, 0.55))[
                rng.integers(80) * (index % 3 == 0) :
            ]
            parts += [generate_residues(rng, rng.integers(3000) * (index % 7 > 0), DNA)]
            parts += [reverse_complement(copy) if rng.random() < 0.5 else copy]
        records.append((name, "".join(parts)))
    return records


def summarize(hits):
    return [
        (hit.target, hit.target_length, hit.strand, hit.best_domain.start, hit.best_domain.end)
        for hit in hits
    ]


def test_agrees_with_nhmmer(element, genome):
    query = pyhmmer.plan7.HMMFile(io.BytesIO(format_model(element).encode())).read()
    targets = [
        pyhmmer.easel.TextSequence(name=name, sequence=text).digitize(query.alphabet)
        for name, text in genome
    ]
    (peer_hits,) = pyhmmer.nhmmer([query], targets, cpus=1)
    hits, differences = list(hmm.search(element, genome)), []
    for peer_hit in (hit for hit in peer_hits if hit.evalue <= 1e-3):
        first, last = (
            peer_hit.best_domain.alignment.target_from,
            peer_hit.best_domain.alignment.target_to,
        )
        key, middle = (peer_hit.name, "+" if first < last else "-"), (first + last) // 2
        (hit,) = [
            x
            for x in hits
            if (x.target, x.strand) == key and x.best_domain.start < middle < x.best_domain.end
        ]
        differences.append(np.log2(hit.evalue / peer_hit.evalue))
    assert len(differences) > 80 and np.median(np.abs(differences)) < 0.5
    assert sum(hit.evalue <= 1e-3 for hit in hits) <= len(differences) + 3


@pytest.mark.parametrize("batch_bytes", [700, 1 << 21])
def test_result_does_not_depend_on_chunks(element, genome, write_fasta, monkeypatch, batch_bytes):
    expected = summarize(hmm.search(element, genome, evalue=1e-6))
    monkeypatch.setattr(nucleotide_search, "_MIN_CHUNK_STRIDE", 1)
    monkeypatch.setattr(search_api, "_BATCH_BYTES", batch_bytes)
    path = write_fasta([("empty", ""), *genome, ("short", "ACGT")])
    actual = summarize(hmm.search(element, path, evalue=1e-6, threads=3))
    assert len(actual) == len(expected) and len(set(actual) - set(expected)) <= 2


@pytest.mark.parametrize("filters", [True, False])
def test_coordinates_on_both_strands(element, filters):
    copy, rng = element.consensus.upper(), np.random.default_rng(3)
    target = copy + generate_residues(rng, 5000, DNA) + reverse_complement(copy).replace("T", "u")
    length = len(target)
    hits = list(hmm.search(element, [("t", target)], evalue=1e-6, filters=filters, alignments=True))
    assert sorted(summarize(hits)) == [
        ("t", length, "+", 0, len(copy)),
        ("t", length, "-", length - len(copy), length),
    ]
    assert [hit.best_domain.alignment.residues for hit in hits] == [copy, copy]


def test_tandem_array_gives_one_hit_per_copy(element):
    hits = hmm.search(element, element.consensus * 60)
    assert sorted(hit.best_domain.start for hit in hits) == [
        index * len(element) for index in range(60)
    ]


def test_database_size_is_in_megabases(element, genome):
    megabases = sum(len(text) for _, text in genome) / 1e6
    default, stated = (
        next(hmm.search(element, genome, database_size=size)) for size in (None, 10 * megabases)
    )
    assert stated.evalue / default.evalue == pytest.approx(10)


@pytest.mark.parametrize(
    "targets", [[], [""], ["A"], ["N" * 3_000_000], ["A" * 100_000, "AT" * 50_000]]
)
def test_no_hits(element, targets):
    assert not list(hmm.search(element, targets, evalue=0.01))


def test_command_writes_nhmmers_table(cli, element, write_fasta, tmp_path):
    hmm.write_models(element, model_file := tmp_path / "element.hmm")
    database = write_fasta(
        [("chr a b", "N" * 1000 + reverse_complement(element.consensus.upper()) + "N" * 9)]
    )
    outcome = cli(
        "hmm",
        "search",
        model_file,
        database,
        "--tblout",
        tmp_path / "t",
        "-A",
        tmp_path / "a.afa",
        "--alignments",
    )
    assert "1000-1150(-)" in outcome.out and "chr 1150 " in outcome.out
    fields = (tmp_path / "t").read_text().splitlines()[1].split()
    assert (
        " ".join(fields[:12] + fields[15:])
        == "chr - element - 1 150 1150 1001 1150 1001 1159 - a b"
    )
    assert (tmp_path / "a.afa").read_text() == f">chr/1150-1001 a b\n{element.consensus.upper()}\n"
    assert (
        "for proteins"
        in cli("hmm", "search", model_file, database, "--domtblout", tmp_path / "d").err
    )
