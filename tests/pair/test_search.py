"""`pair.search` against parasail and the reference implementation, and its E-values."""

import math
import random

import numpy as np
import pytest
from reference import pair_alignment as reference
from support.pair_cases import (
    AMINO_ACIDS,
    build_dna_scheme,
    generate_matrix_scheme,
    generate_sequence,
    load_golden_table,
    mutate_sequence,
    reverse_complement,
)

from strandwise import pair, simd
from strandwise.alignment.scoring import ScoringOptions
from strandwise.pair.algorithms import (
    batch_alignment,
    database_search,
    inter_sequence,
    karlin_altschul,
    separate_hits,
    top_hits,
)
from strandwise.pair.model.kernel_scoring import KernelScoring
from strandwise.seq import PROTEIN, read_records
from strandwise.simd.device import Device

ALL_HITS = {"top": 0, "evalue": math.inf, "max_hsps": 1}


def get_scores(hits):
    return {(hit.query, hit.target): hit.score for hit in hits}


def generate_family(rng):
    """Return queries, targets of which many overflow int8, and parasail's positive scores."""
    parasail = pytest.importorskip("parasail")
    queries = [generate_sequence(rng, length, AMINO_ACIDS) for length in (1, 70, 300)]
    targets = [generate_sequence(rng, rng.randint(0, 150), AMINO_ACIDS) for _ in range(150)]
    targets += [mutate_sequence(rng, queries[2], 0.2, AMINO_ACIDS) for _ in range(70)]
    targets += [queries[1], generate_sequence(rng, 9000, AMINO_ACIDS)]
    expected = {
        (f"seq{query_number}", f"seq{target_number}"): parasail.sw_scan_32(
            query, target, 12, 1, parasail.blosum62
        ).score
        for query_number, query in enumerate(queries, 1)
        for target_number, target in enumerate(targets, 1)
        if target
    }
    return queries, targets, {key: score for key, score in expected.items() if score}


def test_every_vector_width_agrees_with_parasail(nbytes):
    queries, targets, expected = generate_family(random.Random(nbytes))
    with simd.override_lane_defaults(nbytes=nbytes, checked=nbytes == 128):
        assert get_scores(pair.search(queries, targets, **ALL_HITS)) == expected


class GpuShapedDevice(Device):
    """A CPU device with a GPU's vector width, tile and several workers."""

    integer_types = (np.int16, np.int32)

    def get_lanes(self, dtype):
        return simd.Lanes(dtype, 128, True, 16)

    def choose_worker_count(self, jobs, scratch_bytes):
        return min(jobs, 3)


def test_jobs_shared_among_workers(monkeypatch):
    rng = random.Random(1)
    queries, targets, expected = generate_family(rng)
    ref = generate_sequence(rng, 300)
    test = "".join(generate_sequence(rng, 3000) + mutate_sequence(rng, ref) for _ in range(9))
    matches = list(pair.scan(ref, test, threshold=25))
    monkeypatch.setattr(inter_sequence, "PARTITION_LENGTH", 32)
    monkeypatch.setattr(inter_sequence, "get_current_device", GpuShapedDevice)
    monkeypatch.setattr(batch_alignment, "get_current_device", GpuShapedDevice)
    assert get_scores(pair.search(queries, targets, **ALL_HITS)) == expected
    assert list(pair.scan(ref, test, threshold=25)) == matches


@pytest.mark.parametrize("scale", [1, 1, 1, 12, 800])
def test_random_schemes(scale, tmp_path):
    rng = random.Random(tmp_path.name)
    scheme = generate_matrix_scheme(rng, tmp_path, scale)
    query = generate_sequence(rng, 50, scheme.alphabet)
    targets = [mutate_sequence(rng, query, rng.random() / 2, scheme.alphabet) for _ in range(70)]
    hits = list(pair.search(query, targets, **ALL_HITS, **scheme.keywords))
    expected = [reference.align(query, target, scheme, "local") for target in targets]
    ranked = sorted((-item[0], number) for number, item in enumerate(expected) if item[0])
    assert [hit.target for hit in hits] == [f"seq{number + 1}" for _, number in ranked]
    assert [reference.expand_cigar(hit.cigar) for hit in hits] == [
        expected[number][5] for _, number in ranked
    ]


def test_hits_do_not_depend_on_tasks_or_threads(monkeypatch):
    queries, targets, _ = generate_family(random.Random(2))
    queries, targets = ["", *queries], targets * 2
    expected = list(pair.search(queries, targets, top=7, threads=1))
    assert [hit.query for hit in expected].count("seq4") == 7
    monkeypatch.setattr("strandwise.pair.api.search.DATABASE_BATCH_BYTES", 3000)
    monkeypatch.setattr(database_search, "SCORING_TASK_CELLS", 1 << 20)
    monkeypatch.setattr(top_hits, "MIN_PRUNING_BYTES", 1)
    assert list(pair.search(queries, targets, top=7, threads=3)) == expected


def test_nucleotides_on_both_strands_and_past_16_bits():
    rng = random.Random(3)
    read = generate_sequence(rng, 20_000)
    hits = pair.search(
        read, [generate_sequence(rng, 900), read[50:300], reverse_complement(read)], evalue=1e-9
    )
    actual = [(hit.target, hit.strand, hit.query_start, hit.score) for hit in hits]
    assert actual == [("seq3", "-", 0, 40_000), ("seq2", "+", 50, 500)]


def test_empty_inputs():
    assert not list(pair.search([], ["MKWV"]))
    assert not list(pair.search("MKWV", []))
    assert not list(pair.search("MKWV", ["", ""]))


@pytest.mark.parametrize(
    ("matrix", "gap_open", "gap_extend", "lambda_"),
    [("BLOSUM62", 12, 1, 0.267), ("BLOSUM62", 11, 2, 0.279), ("PAM250", 16, 2, 0.182)],
)
def test_simulation_finds_blasts_lambda(matrix, gap_open, gap_extend, lambda_):
    scoring = ScoringOptions(matrix=matrix, gap_open=gap_open, gap_extend=gap_extend).resolve(
        PROTEIN
    )
    assert karlin_altschul.simulate_parameters(KernelScoring(scoring)).lambda_ == pytest.approx(
        lambda_, rel=0.05
    )


def count_chance_hits(queries, targets, rng, **keywords):
    shuffled = ["".join(rng.sample(item, len(item))) for item in targets]
    return len(list(pair.search(queries, shuffled, top=0, evalue=1, **keywords))) / len(queries)


@pytest.mark.parametrize("alphabet", ["ACGT", "AACGTT", AMINO_ACIDS])
def test_about_one_chance_hit_has_an_evalue_of_one(alphabet):
    rng = random.Random(4)
    queries = [generate_sequence(rng, rng.randint(50, 400), alphabet) for _ in range(100)]
    targets = [generate_sequence(rng, rng.randint(50, 600), alphabet) for _ in range(1000)]
    actual = count_chance_hits(queries, targets, rng)
    assert 0.4 < actual < 2


@pytest.mark.parametrize("keywords", [{}, {"matrix": "PAM250", "gap_open": 16, "gap_extend": 2}])
def test_evalues_hold_on_a_shuffled_real_database(data, keywords):
    targets = [item.sequence for item in read_records(data / "pair" / "swissprot_sample.fa.gz")]
    actual = count_chance_hits(targets[::40], targets, random.Random(5), mask=False, **keywords)
    assert 0.5 < actual < 2


@pytest.mark.parametrize(
    ("database", "matrix", "gaps"),
    [("swissprot_sample", "BLOSUM62", (12, 1)), ("proteome_938293", "PAM250", (16, 2))],
)
def test_reference_scores(data, database, matrix, gaps):
    header_lines, rows = load_golden_table(data, f"search_{database}_{matrix}.tsv.gz")
    queries_by_name = {item.name: item for item in read_records(data / "pair" / "queries20.fa.gz")}
    queries = [queries_by_name[name] for name in header_lines[-1].split("\t")[1:]]
    keywords = {
        "matrix": data / "pair" / "matrices" / matrix,
        "gap_open": gaps[0],
        "gap_extend": gaps[1],
    }
    actual = get_scores(
        pair.search(queries, data / "pair" / f"{database}.fa.gz", **ALL_HITS, **keywords)
    )
    for target, *expected in rows:
        assert [actual.get((query.name, target), 0) for query in queries] == list(
            map(int, expected)
        )


@pytest.mark.parametrize(("mismatch", "gap_open"), [(2, 3), (3, 3), (9, 1), (20, 4)])
def test_adjacent_gaps_score_as_in_parasail(mismatch, gap_open):
    parasail = pytest.importorskip("parasail")
    rng = random.Random(mismatch)
    query = generate_sequence(rng, 60)
    targets = [mutate_sequence(rng, query, 0.3) + "ACGT" for _ in range(200)]
    matrix = parasail.matrix_create("ACGT", 1, -mismatch)
    scheme = {"match": 1, "mismatch": mismatch, "gap_open": gap_open, "gap_extend": 1}
    actual = get_scores(pair.search(query, targets, strand="forward", **scheme, **ALL_HITS))
    assert actual == {
        ("seq1", f"seq{number}"): parasail.sw(query, target, gap_open, 1, matrix).score
        for number, target in enumerate(targets, 1)
    }


def list_disjoint_hits(query, target, scheme, min_score, offset=0):
    """Return (score, start, end) of the best alignment, and recursively of those beside it."""
    best = reference.align(query, target, scheme, "local")
    if best.score < min_score:
        return []
    start, end = best.column_start, best.column_end
    left = list_disjoint_hits(query, target[:start], scheme, min_score, offset)
    right = list_disjoint_hits(query, target[end:], scheme, min_score, offset + end)
    return [*left, (best.score, offset + start, offset + end), *right]


@pytest.mark.parametrize("seed", range(3))
def test_separate_hits_match_their_definition(seed, monkeypatch):
    monkeypatch.setattr(inter_sequence, "MIN_CHUNK_STEP", 1)
    monkeypatch.setattr(separate_hits, "MIN_CHUNK_STEP", 1)
    rng, scheme = random.Random(seed), build_dna_scheme()
    query = generate_sequence(rng, 30)
    target = "".join(
        mutate_sequence(rng, query) + generate_sequence(rng, rng.choice([0, 0, 5, 300]))
        for _ in range(7)
    )
    hits = list(pair.search(query, target, max_hsps=0, evalue=0.1, mask=False, **scheme.keywords))
    expected = list_disjoint_hits(query, target, scheme, hits[-1].score)
    assert sorted((x.score, x.target_start, x.target_end) for x in hits) == sorted(expected)
    assert len(hits) > 4
    assert list(pair.search(query, target, max_hsps=3, mask=False, **scheme.keywords)) == hits[:3]


def test_each_copy_in_a_genome_is_a_hit_by_default():
    rng = random.Random(6)
    gene, primer = generate_sequence(rng, 400) + "A" * 40, generate_sequence(rng, 15)
    copies = [gene[100:300], reverse_complement(gene), "A" * 60, gene, primer, primer]
    genome = "".join(generate_sequence(rng, 30_000) + "NNNNN" + copy + "NNNNN" for copy in copies)
    queries = [("gene", gene), ("primer", primer)]
    hits = pair.search(queries, [("plasmid", gene[:300]), ("genome", genome)], evalue=0.1)
    assert [(hit.target, hit.strand, hit.score) for hit in hits] == [
        ("genome", "+", 880), ("genome", "-", 880), ("genome", "+", 400), ("plasmid", "+", 600),
        ("genome", "+", 30), ("genome", "+", 30),
    ]  # fmt: skip
    assert len(list(pair.search(gene, genome, max_hsps=1))) == 1
