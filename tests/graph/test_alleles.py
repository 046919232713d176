import csv
import re
from random import Random

import numpy as np
import pytest
from reference.graph_poa import generate_sequence, mutate_sequence

from strandwise.errors import InputError
from strandwise.graph import consensus, load_graph, stats
from strandwise.seq.alphabet import reverse_complement
from strandwise.seq.readers import read_records
from strandwise.seq.records import Record

# The central parts of a major and a minor allele.
VARIANTS = {
    "substitution": ("GATCA", "GAGCA"),
    "deletion": ("GATCAG", "GATAG"),
    "trinucleotide_unit": ("CAG" * 20, "CAG" * 21),
    "long_repeat": ("CAG" * 64, "CAG" * 60),
    "dinucleotide": ("AC" * 22, "AC" * 24),
    "homopolymer": ("C" + "A" * 12 + "G", "C" + "A" * 16 + "G"),
    "minisatellite": ("GATTACAGGCTTCAGTCCATGACTAG" * 7, "GATTACAGGCTTCAGTCCATGACTAG" * 6),
    "insertion": ("", generate_sequence(Random(0), 200)),
}


@pytest.fixture
def rng():
    return Random(1)


def add_flanks(rng, centers):
    left, right = generate_sequence(rng, 200), generate_sequence(rng, 200)
    return [left + center + right for center in centers]


def substitute_bases(sequence, positions):
    return "".join(
        reverse_complement(base) if index in positions else base
        for index, base in enumerate(sequence)
    )


def sample_reads(rng, alleles, counts, error_rate=0.03):
    """Return shuffled reads of both strands, the first one forward, and the allele of each."""
    labels = [index for index, count in enumerate(counts) for _ in range(count)]
    rng.shuffle(labels)
    reads = [mutate_sequence(rng, alleles[label], error_rate) for label in labels]
    reads[1::2] = map(reverse_complement, reads[1::2])
    return reads, np.array(labels)


def list_sequences(result):
    return [allele.sequence for allele in result.alleles]


@pytest.mark.parametrize("mode", ["semiglobal", "global"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_two_alleles_are_recovered_exactly(rng, variant, mode):
    alleles = add_flanks(rng, VARIANTS[variant])
    reads, labels = sample_reads(rng, alleles, (24, 16))
    result = consensus(reads, max_alleles=3, mode=mode)
    assert list_sequences(result) == alleles
    assigned = np.array([allele - 1 for _, allele in result.list_assignments()])
    assert (assigned != labels).sum() <= 3
    graph = result.graph()
    assert [graph.spell_path(graph.paths[index]) for index in range(42)] == reads + alleles
    assert not stats(graph).cyclic


@pytest.mark.parametrize(
    ("center", "read_count", "error_rate"),
    [("", 40, 0.03), ("", 30, 0.1), ("", 300, 0.06), ("CAG" * 60, 16, 0.03), ("AC" * 30, 40, 0.05)],
)
def test_one_allele_is_not_split(rng, center, read_count, error_rate):
    for _ in range(5):
        alleles = add_flanks(rng, [center])
        reads, _ = sample_reads(rng, alleles, [read_count], error_rate)
        result = consensus(reads, max_alleles=2)
        assert (list_sequences(result), result.reads) == (alleles, read_count)


def test_homopolymer_slippage_is_not_an_allele(rng):
    alleles = add_flanks(rng, ["C" + "A" * 14 + "G", "C" + "A" * 13 + "G"])
    assert list_sequences(consensus(sample_reads(rng, alleles, (27, 13), 0.002)[0])) == alleles[:1]


def test_an_error_on_one_strand_is_not_an_allele(rng):
    truth, artifact = add_flanks(rng, VARIANTS["substitution"])
    reads = [truth] * 42 + [reverse_complement(x) for x in [truth] * 18 + [artifact] * 24]
    result = consensus([mutate_sequence(rng, read, 0.02) for read in reads])
    assert (result.sequence, result.allele_count) == (truth, 1)


def test_the_default_is_a_true_allele_where_pooling_gives_a_mosaic(rng, caplog):
    ancestor = generate_sequence(rng, 500)
    alleles = [substitute_bases(ancestor, range(start, 450, 90)) for start in (20, 50, 80)]
    reads, _ = sample_reads(rng, alleles, (16, 13, 11))
    result = consensus(reads)
    assert (list_sequences(result), result.allele_count) == (alleles[:1], 3)
    assert "has 3 alleles" in caplog.text
    assert list_sequences(consensus(reads, max_alleles=3)) == alleles
    assert consensus(reads, merge_alleles=True).sequence == ancestor


def test_unrelated_amplicons_are_separated_from_each_other_and_from_outliers(rng):
    amplicons = [generate_sequence(rng, 300) for _ in range(3)]
    reads = [generate_sequence(rng, 300), ""]
    reads += [mutate_sequence(rng, amplicons[index], 0.01) for index in [0, 1, 2] * 6 + [0, 0, 1]]
    result = consensus(reads, max_alleles=5)
    assert list_sequences(result) == amplicons
    assert [allele for _, allele in result.list_assignments()[:5]] == [None, None, 1, 2, 3]


def test_partial_reads_are_phased_through_their_overlaps(rng):
    first = generate_sequence(rng, 2000)
    alleles = [first, substitute_bases(first, range(100, 1950, 150))]
    reads = [
        mutate_sequence(rng, allele[start : start + 800], 0.02)
        for start in (0, 400, 800, 1200)
        for allele in [alleles[0]] * 10 + [alleles[1]] * 8
    ]
    assert list_sequences(consensus(reads, max_alleles=4)) == alleles


@pytest.mark.parametrize("mode", ["semiglobal", "global"])
@pytest.mark.parametrize("error", ["GAGCA", "GATGCA"])
@pytest.mark.parametrize(("good_count", "bad_count"), [(2, 3), (10, 14)])
def test_low_quality_bases_are_outweighed(rng, error, good_count, bad_count, mode):
    truth, erroneous = add_flanks(rng, ["GATCA", error])
    quality = "I" * 201 + "$" * 3 + "I" * (len(erroneous) - 204)
    reads = [Record("good", truth, quality="I" * len(truth))] * good_count
    reads += [Record("bad", reverse_complement(erroneous), quality=quality[::-1])] * bad_count
    result = consensus(reads, mode=mode)
    assert (result.sequence, result.allele_count) == (truth, 1)
    assert consensus([read.sequence for read in reads], mode=mode).sequence == erroneous


def test_short_and_repetitive_reads_give_consistent_paths(rng):
    for _ in range(150):
        unit = generate_sequence(rng, rng.randint(1, 4))
        alleles = [
            unit * rng.randint(1, 25) + generate_sequence(rng, rng.choice([0, 9])) for _ in "ab"
        ]
        reads = [unit, *sample_reads(rng, alleles, (5, 4), 0.1)[0]]
        result = consensus(reads, max_alleles=9, mode=rng.choice(["global", "semiglobal"]))
        graph = result.graph()
        paths = [graph.spell_path(graph.paths[index]) for index in range(len(graph.paths))]
        assert paths == [*filter(None, reads), *list_sequences(result)]


def test_command_writes_each_allele_with_its_reads(cli, rng, tmp_path):
    alleles = add_flanks(rng, VARIANTS["insertion"])
    reads, labels = sample_reads(rng, alleles, (12, 8), 0.02)
    fasta, msa, gfa, table = (tmp_path / name for name in ("x.fa", "m.fa", "g.gfa", "a.tsv"))
    fasta.write_text("".join(f">r{index}\n{read}\n" for index, read in enumerate(reads)))
    major = f">x reads=12 allele=1 alleles=2 total=20\n{alleles[0]}\n"
    completed = cli("graph", "consensus", fasta)
    assert (completed.status, completed.out) == (0, major)
    assert "--max-alleles 2" in completed.err
    outputs = "--msa", msa, "--gfa", gfa, "--assignments", table
    completed = cli("graph", "consensus", fasta, "--max-alleles", 2, *outputs)
    assert completed.out == f"{major}>x_allele2 reads=8 allele=2 alleles=2 total=20\n{alleles[1]}\n"
    expected = [str(label + 1) for label in labels]
    rows = csv.DictReader(table.read_text().splitlines(), delimiter="\t")
    assert [row["allele"] for row in rows] == expected
    assert [re.search("allele=(.)", row.description)[1] for row in read_records(msa)] == expected
    assert load_graph(gfa).paths.names[-2:] == ("consensus", "consensus_allele2")


def test_real_tandem_repeat_has_two_alleles_and_real_noisy_reads_have_one(data):
    result = consensus(data / "graph/poa/abpoa-heter.fq", max_alleles=3)
    assert [(allele.reads, len(allele.sequence)) for allele in result.alleles] == [
        (8, 768),
        (7, 606),
    ]
    assert consensus(data / "graph/poa/spoa-sample.fastq.gz").allele_count == 1


@pytest.mark.parametrize("options", [{"max_alleles": 0}, {"max_alleles": 2, "merge_alleles": True}])
def test_invalid_options(options):
    with pytest.raises(InputError, match="max_alleles"):
        consensus(["ACGT"], **options)
