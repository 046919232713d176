"""`pair.align` against the reference implementation and parasail."""

import random
import tracemalloc

import pytest
from Bio.Seq import Seq
from Bio.SeqRecord import SeqRecord
from reference import pair_alignment as reference
from support.pair_cases import (
    AMINO_ACIDS,
    build_dna_scheme,
    generate_matrix_scheme,
    generate_sequence,
    load_golden_table,
    load_sequence,
    mutate_sequence,
    reverse_complement,
    to_reference_alignment,
)

from strandwise import pair, simd
from strandwise.errors import InputError
from strandwise.pair.algorithms import (
    align_scheduling,
    checkpointed_alignment,
    target_windows,
)

MODES = ["local", "semiglobal", "global", "overlap"]


def generate_pairs(rng, alphabet, lengths):
    queries = [generate_sequence(rng, length, alphabet) for length in lengths]

    def generate_flank():
        return generate_sequence(rng, rng.choice([0, 3, 30]), alphabet)

    return queries, [
        generate_flank() + mutate_sequence(rng, item, 0.2, alphabet) + generate_flank()
        for item in queries
    ]


@pytest.fixture
def shrink_tiles(monkeypatch):
    """A function that makes pairs of 100 residues use the checkpointed matrix."""

    def apply_limits():
        monkeypatch.setattr(checkpointed_alignment, "MAX_STORED_CELLS", 64 * 64)
        monkeypatch.setattr(checkpointed_alignment, "MIN_TILE_SIZE", 64)
        monkeypatch.setattr(checkpointed_alignment, "TILES_PER_SIDE", 2)

    return apply_limits


def test_every_vector_width_matches_the_reference(nbytes, shrink_tiles):
    rng, scheme = random.Random(0), build_dna_scheme()
    queries, targets = generate_pairs(rng, "ACGT", [0, 1, 2, 20, 31, 64, 150])
    shrink_tiles()
    for mode in MODES:
        with simd.override_lane_defaults(nbytes=nbytes, checked=nbytes == 128):
            result = list(pair.align(queries, targets, mode=mode, **scheme.keywords))
        for query, target, item in zip(queries, targets, result, strict=True):
            assert to_reference_alignment(item) == reference.align(query, target, scheme, mode)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("scale", [1, 30, 800])
@pytest.mark.parametrize("is_two_piece", [False, True])
def test_random_schemes_match_the_reference(mode, scale, is_two_piece, tmp_path, shrink_tiles):
    rng = random.Random(f"{mode}{scale}{tmp_path.name}")
    scheme = generate_matrix_scheme(rng, tmp_path, scale)
    if is_two_piece:
        scheme = scheme.add_long_gap(scheme.gap_open + scale * rng.choice([1, 5, 20]), scale)
    queries, targets = generate_pairs(rng, scheme.alphabet, [0, 1, 3, 33, 65, 170])
    queries, targets = [*queries, queries[4], queries[5]], [*targets, "", targets[3]]
    expected = [reference.align(*item, scheme, mode) for item in zip(queries, targets, strict=True)]
    assert (
        list(
            map(to_reference_alignment, pair.align(queries, targets, mode=mode, **scheme.keywords))
        )
        == expected
    )
    shrink_tiles()
    assert (
        list(
            map(to_reference_alignment, pair.align(queries, targets, mode=mode, **scheme.keywords))
        )
        == expected
    )


@pytest.mark.parametrize("mode", MODES)
def test_peptides_agree_with_parasail(mode):
    parasail = pytest.importorskip("parasail")
    peer = {
        "local": parasail.sw,
        "semiglobal": parasail.sg_dx,
        "global": parasail.nw,
        "overlap": parasail.sg,
    }[mode]
    rng = random.Random(1)
    for length in [1, 1, 2, 2, 3, 4, 5, 8, 16, 17, 100, 400] * 3:
        query = generate_sequence(rng, length, AMINO_ACIDS)
        target = mutate_sequence(rng, query, 0.5, AMINO_ACIDS) or "W"
        result = pair.align(query, target, mode=mode, alphabet="protein")
        expected = peer(query, target, 12, 1, parasail.blosum62).score
        assert result.score == (max(expected, 0) if mode == "overlap" else expected)


@pytest.mark.parametrize("mode", MODES)
def test_single_pair_path_matches_the_batch_path(mode):
    rng = random.Random(2)
    queries, targets = generate_pairs(rng, "ACGT", [1, 7, 100, 100, 900, 1000])
    queries[3], queries[5], targets[5] = reverse_complement(queries[3]), "AC" * 500, "AG" * 500
    for query, target in [*zip(queries, targets, strict=True), ("MKWVTF", "mkwqvtf")]:
        assert [pair.align(query, target, mode=mode)] == list(
            pair.align([query], target, mode=mode)
        )


@pytest.mark.parametrize("kind", ["dna", "high_penalties", "matrix", "matrix", "matrix"])
def test_target_windows_change_no_result(kind, tmp_path, monkeypatch):
    rng = random.Random(tmp_path.name)
    scheme = build_dna_scheme(*[(), (9, 9, 30, 3)][kind == "high_penalties"])
    scheme = generate_matrix_scheme(rng, tmp_path) if kind == "matrix" else scheme
    keywords = {key: value for key, value in scheme.keywords.items() if key != "strand"}
    repeat, *spacers = (
        generate_sequence(rng, length, scheme.alphabet) for length in (150, 900, 1500, 400)
    )
    target = repeat.join([*spacers, ""])
    starts = [rng.randrange(len(target)) for _ in range(150)]
    queries = [
        mutate_sequence(rng, target[position:][: rng.randrange(160)], 0.1, scheme.alphabet)
        for position in starts
    ]
    queries += [generate_sequence(rng, 40, scheme.alphabet), repeat, target[:2000], ""]
    if kind != "matrix":
        queries[::3] = map(reverse_complement, queries[::3])
        queries.append(repeat[:70] + reverse_complement(repeat[:70]))
    calls = []
    monkeypatch.setattr(target_windows, "_is_windowing_faster", lambda *_: not calls.append(True))
    result = pair.align(queries, target, **keywords)
    expected = pair.align(queries, [target] * len(queries), **keywords)
    assert [(x.strand, to_reference_alignment(x)) for x in result] == [
        (x.strand, to_reference_alignment(x)) for x in expected
    ]
    assert calls


def test_the_minus_strand_has_forward_coordinates():
    target = generate_sequence(random.Random(3), 100)
    result = pair.align("NNN" + reverse_complement(target[20:50] + target[53:90]), target)
    assert (result.strand, result.query_start, result.query_end) == ("-", 3, 70)
    assert (result.target_start, result.target_end, result.score) == (20, 90, 134 - 11)
    assert pair.align("ACGT", "ACGT").strand == "+"


def test_a_gap_right_after_the_first_match():
    result = pair.align("WCCCC", "WPCCCC", gap_open=5, gap_extend=1)
    assert (result.score, result.cigar) == (11 - 5 + 36, "1=1D4=")
    assert pair.align("WPCCCC", "WCCCC", gap_open=5, gap_extend=1).cigar == "1=1I4="


@pytest.mark.parametrize("penalty", [127, 128, 255, 256, 32767, 40_000, 1_000_000])
def test_penalties_too_large_for_a_narrow_lane(penalty):
    result = pair.align(
        "AAAACGGGG", "AAAAGGGG", mode="global", gap_open=penalty, gap_extend=penalty
    )
    assert (result.score, result.cigar) == (16 - penalty, "4=1I4=")


def test_a_score_below_32_bits():
    result = pair.align("A", "A" * 5001, mode="global", gap_open=10**6, gap_extend=10**6)
    assert (result.score, result.cigar) == (2 - 5 * 10**9, "5000D1=")


def test_input_normalization():
    assert pair.align("acgu uacg\n", "ACGTTACG").cigar == "8="
    assert pair.align("N" * 500, "N" * 500).score == 0
    assert pair.align("ACNGT", "ACNGT", mode="global").cigar == "2=1X2="
    assert pair.align("MKWV*", "MKWV", mode="global").cigar == "4="
    assert pair.align(SeqRecord(Seq("ACGT"), "mine"), Seq("ACGT")).query == "mine"
    with pytest.raises(InputError, match="'!' at position 3"):
        pair.align("AC!T" + "ACGT" * 20, "ACGT")
    with pytest.raises(InputError, match="looks like a protein"):
        pair.align("MKWVTFLLEEQ", "ACGT" * 20)


def test_record_pairing(monkeypatch):
    monkeypatch.setattr(align_scheduling, "TASK_CELLS", 40)
    queries = ["ACGT" * count for count in range(1, 9)]
    result = pair.align(queries, [("only", "ACGT" * 5)], threads=3).to_dataframe()
    assert list(result.score) == [8, 16, 24, 32, 40, 40, 40, 40]
    assert set(result.target) == {"only"}
    with pytest.raises(InputError, match="record seq3 has no partner"):
        list(pair.align(queries, queries[:2]))


def test_result_does_not_depend_on_thread_count():
    rng = random.Random(4)
    query = generate_sequence(rng, 7000)
    target = mutate_sequence(rng, query)
    assert pair.align(query, target, threads=3) == pair.align(query, target, threads=1)


def test_a_50_by_100_kb_traceback_needs_little_memory():
    rng, scheme = random.Random(5), build_dna_scheme()
    target = generate_sequence(rng, 100_000)
    query = mutate_sequence(rng, target[30_000:80_000], 0.02)
    pair.align(query[:3000], target[:3000], mode="semiglobal", match=20)
    tracemalloc.start()
    result = pair.align(query, target, mode="semiglobal", **scheme.keywords)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    aligned_target = target[result.target_start : result.target_end]
    assert (
        reference.score_operations(
            query, aligned_target, reference.expand_cigar(result.cigar), scheme
        )
        == result.score
        > 65535
    )
    assert peak_bytes < 100e6


def test_reference_pairs(data):
    rows = [tuple(map(int, row)) for row in load_golden_table(data, "pairs_150x500.tsv.gz")[1]]
    query_genome, target_genome = (
        load_sequence(data, "hpylori_sjm180"),
        load_sequence(data, "hpylori_g27"),
    )
    queries, targets = zip(
        *((query_genome[a : a + 150], target_genome[b : b + 500]) for a, b, _ in rows), strict=True
    )
    result = pair.align(list(queries), list(targets), ambiguous=-3, strand="forward")
    assert [item.score for item in result] == [row[2] for row in rows]
