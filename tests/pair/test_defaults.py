"""Default options give the right result on primers, masked DNA and low-complexity queries."""

import math
import random

import pytest
from reference import pair_alignment as reference
from support.pair_cases import (
    AMINO_ACIDS,
    build_dna_scheme,
    generate_sequence,
    mutate_sequence,
    reverse_complement,
)

from strandwise import pair
from strandwise.errors import InputError

IUPAC_BASES = ["RAG", "YCT", "SCG", "WAT", "KGT", "MAC", "BCGT", "DAGT", "HACT", "VACG"]


@pytest.mark.parametrize("code_and_bases", IUPAC_BASES)
def test_an_iupac_code_matches_its_bases_on_both_strands(code_and_bases):
    code, bases = code_and_bases[0], code_and_bases[1:]
    query = f"GATTACAGG{code}CCTTAGCAT"
    for base in "ACGT":
        target, expected = query.replace(code, base), 36 + (2 if base in bases else -3)
        assert pair.align(query, target).score == expected
        assert next(pair.align([reverse_complement(target)], [query.lower()])).score == expected
        assert pair.align(query, target, ambiguous=-1).score == 35


def test_iupac_codes_match_under_a_matrix_that_lacks_them(tmp_path):
    path = tmp_path / "matrix"
    path.write_text("A C G T\n5 -4 -1 -4\n-4 5 -4 -1\n-1 -4 5 -4\n-4 -1 -4 5\n")
    assert pair.align("ACGRACGNT", "ACGGACGTT", matrix=path, mode="global").score == 39


@pytest.mark.parametrize("use_waterman_eggert", [False, True])
def test_short_references_are_found_beside_a_long_one(use_waterman_eggert):
    rng = random.Random(0)
    gene, guide = generate_sequence(rng, 9000), generate_sequence(rng, 20)
    primer, site = "NNCAGYTGNCWGGATRCA", "TTCAGCTGACTGGATGCA"
    parts = [guide, reverse_complement(site), gene[100:119], gene[500:600], guide[:19]]
    test = "".join(generate_sequence(rng, 700) + "NNN" + part + "NNN" for part in parts)
    refs = [("guide", guide), ("gene", gene), ("primer", primer), ("masked", "NNNN")]
    matches = pair.scan(refs, test, waterman_eggert=use_waterman_eggert)
    expected = [("guide", "+", 40), ("primer", "-", 29), ("gene", "+", 200)]
    assert [(match.ref, match.strand, match.score) for match in matches] == expected
    assert [match.ref for match in pair.scan(refs, test, evalue=0.001)] == ["gene"]


def test_each_reference_is_scanned_exactly_at_its_own_threshold():
    rng, scheme = random.Random(1), build_dna_scheme()
    refs = [generate_sequence(rng, length) for length in (5, 300, 8)]
    test = generate_sequence(rng, 900) + mutate_sequence(rng, refs[1]) + refs[2] + refs[0]
    matches = list(pair.scan(refs, test, strand="forward"))
    for index, threshold in enumerate([10, 41, 16]):
        rows = [
            (match.test_start, match.ref_start, match.ref_end, match.test_end, match.score)
            for match in matches
            if match.ref == f"seq{index + 1}"
        ]
        assert (
            set(rows) >= set(reference.list_islands(refs[index], test, scheme, threshold)) != set()
        )
        assert min(row[-1] for row in rows) >= threshold


def test_an_empty_record_keeps_the_next_name(tmp_path):
    sequence, path = generate_sequence(random.Random(2), 80), tmp_path / "contigs.fa"
    path.write_text(f">a\n>b\n{sequence}\n>c\n>d\n>e\n{sequence}\n>f\n")
    assert [match.test for match in pair.scan(sequence, path)] == ["b", "e"]
    assert [match.ref for match in pair.scan(path, sequence)] == ["b", "e"]
    assert [match.test for match in pair.scan(sequence, path, merged_gaps=True)] == ["a", "c"]


def test_x_in_nucleotides_is_n():
    rng = random.Random(3)
    read, unrelated = "X" * 40 + generate_sequence(rng, 90), generate_sequence(rng, 90) + "X" * 40
    assert not list(pair.search(read, [unrelated], evalue=1e-3))
    alignment = pair.align(read, reverse_complement(read))
    assert (alignment.strand, alignment.cigar) == ("-", "90=")


def test_the_alphabet_is_inferred_from_both_inputs():
    peptide = "GSGSGAGSGAGSGSGAGSGAGSGSGAGSGAGS"
    for target in (peptide + "GS", "MEELLQ" + peptide):
        assert pair.align(peptide, target) == pair.align(peptide, target, alphabet="protein")
    with pytest.raises(InputError, match="--alphabet"):
        pair.align("MKWVTFLLEEQ", "ACGT" * 20)


def test_one_query_is_aligned_to_every_target(monkeypatch):
    monkeypatch.setattr("strandwise.pair.algorithms.align_scheduling.MAX_REPEATED_QUERY_BYTES", 70)
    rng = random.Random(4)
    adapter = generate_sequence(rng, 25)
    reads = [generate_sequence(rng, length) + adapter for length in (0, 5, 90, 31, 7)]
    alignments = list(pair.align(adapter, reads, mode="semiglobal"))
    assert [alignment.target_start for alignment in alignments] == [0, 5, 90, 31, 7]
    assert [(alignment.query, alignment.target) for alignment in alignments] == [
        ("seq1", f"seq{number}") for number in range(1, 6)
    ]


@pytest.mark.parametrize(
    ("alphabet", "repeat"),
    [
        *((AMINO_ACIDS, repeat) for repeat in ("N" * 25, "RS" * 15, "GPP" * 12, "EEKKEKEEK" * 4)),
        *(("ACGT", repeat) for repeat in ("A" * 30, "CA" * 20, "CAG" * 15, "TTAGGG" * 8)),
    ],
)
def test_low_complexity_is_not_significant(alphabet, repeat):
    rng = random.Random(repeat)
    query, decoy = (
        generate_sequence(rng, 100, alphabet) + repeat + generate_sequence(rng, 60, alphabet)
        for _ in "ab"
    )
    targets = [("decoy", decoy), ("homolog", query[20:70])]
    assert [hit.target for hit in pair.search(query, targets, evalue=1e-3)] == ["homolog"]
    masked, unmasked = (
        list(pair.search(query, targets, evalue=math.inf, mask=mask)) for mask in (True, False)
    )
    assert [(hit.score, hit.cigar) for hit in masked] == [(x.score, x.cigar) for x in unmasked]
    assert max(hit.evalue for hit in unmasked) < 1e-5


def test_a_fully_masked_query_keeps_its_score(caplog):
    (hit,) = pair.search("Q" * 30, ["MEL" + "Q" * 30], evalue=math.inf)
    assert (hit.score, hit.evalue > 1) == (150, True)
    assert "--no-mask" in caplog.text
