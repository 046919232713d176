"""`pair.scan` against the reference implementation, LALIGN and stored results."""

import dataclasses
import itertools
import random

import numpy as np
import pytest
from reference import pair_alignment as reference
from support.fake_gpu import FakeGpu
from support.pair_cases import (
    build_dna_scheme,
    generate_matrix_scheme,
    generate_sequence,
    list_match_ranges,
    load_golden_scan,
    load_golden_table,
    load_sequence,
    mutate_sequence,
    reverse_complement,
)

from strandwise import pair, simd
from strandwise.alignment.scoring import ScoringOptions
from strandwise.errors import InputError
from strandwise.pair.algorithms import (
    hidden_matches,
    inter_sequence,
    scan_islands,
    scan_matches,
    scan_pipeline,
    scan_prefilter,
    scan_sweep,
    waterman_eggert,
)
from strandwise.pair.algorithms.inter_sequence import InterSequenceScorer
from strandwise.pair.formats import sequences as input_module
from strandwise.pair.kernels.inter_sequence import COARSE_TILE
from strandwise.pair.kernels.start_tracking import TILE_SIZE
from strandwise.pair.model.kernel_scoring import get_kernel_scoring
from strandwise.pair.model.padded_sequences import build_strands
from strandwise.seq import DNA, read_batches


def plant_copies(rng, ref, alphabet="ACGT", copies=3, rate=0.12):
    parts = []
    for _ in range(copies):
        start = rng.randrange(len(ref) // 2 + 1)
        fragment = ref[start : start + rng.randint(len(ref) // 4, len(ref))]
        parts += [
            generate_sequence(rng, rng.randint(0, 150), alphabet),
            mutate_sequence(rng, fragment, rate, alphabet),
        ]
    return "".join(parts)


@pytest.fixture
def only_islands(monkeypatch):
    """Skip the rounds that find hidden matches, so that a scan equals `reference.list_islands`."""
    monkeypatch.setattr(hidden_matches, "MAX_ROUNDS", 0)


@pytest.fixture
def write_stream(monkeypatch, tmp_path):
    """A function that writes test records, which the scan then reads `batch_bytes` at a time."""

    def write_records(batch_bytes, *records):
        def read_small_batches(source, **read_keywords):
            return read_batches(
                source,
                **read_keywords
                | ({"batch_bytes": batch_bytes} if "split_records" in read_keywords else {}),
            )

        monkeypatch.setattr(input_module, "read_batches", read_small_batches)
        path = tmp_path / "test.fa"
        path.write_text("".join(f">t{n}\n{item}\n" for n, item in enumerate(records)))
        return path

    return write_records


@pytest.fixture(params=["exact", "coarse"])
def prefilter_bound(request, monkeypatch):
    """Force the coarse bound, which a scan otherwise uses only on much larger inputs."""
    if request.param == "coarse":
        monkeypatch.setattr(scan_prefilter, "MIN_TRIAL_RATIO", 0)
        monkeypatch.setattr(scan_prefilter, "CELLS_PER_REGION", 0)


@pytest.mark.usefixtures("prefilter_bound", "only_islands")
def test_every_vector_width_matches_the_reference(nbytes):
    rng, scheme = random.Random(nbytes), build_dna_scheme()
    ref = generate_sequence(rng, 400)
    test = plant_copies(rng, ref) + ref + generate_sequence(rng, 200)
    with simd.override_lane_defaults(nbytes=nbytes, checked=nbytes == 128):
        matches = list_match_ranges(pair.scan(ref, test, threshold=18, **scheme.keywords))
    assert matches == reference.list_islands(ref, test, scheme, 18)
    assert len(matches) > 3


@pytest.mark.parametrize("seed", range(12))
def test_the_coarse_bound_is_never_below_the_score(seed, tmp_path):
    rng = random.Random(seed)
    scheme = generate_matrix_scheme(rng, tmp_path, 1)
    keywords = {name: value for name, value in scheme.keywords.items() if name != "strand"}
    kernel_scoring = get_kernel_scoring(ScoringOptions(**keywords), DNA, merged_gaps=seed % 2 == 1)
    query = generate_sequence(rng, 60, scheme.alphabet)
    targets = [mutate_sequence(rng, query, 0.3, scheme.alphabet) + query[:1] for _ in range(200)]
    batches = (
        kernel_scoring.scoring.alphabet.encode(next(read_batches(x))) for x in (query, targets)
    )
    encoded = [build_strands(kernel_scoring.scoring, codes, 1) for codes in batches]
    coarse = InterSequenceScorer(
        kernel_scoring, simd.Lanes(np.int8, tile=COARSE_TILE), is_coarse=True
    )
    exact = InterSequenceScorer(kernel_scoring, simd.Lanes(np.int16))
    assert (
        coarse.compute_scores(*encoded)
        >= np.minimum(exact.compute_scores(*encoded), coarse.score_limit)
    ).all()


@pytest.mark.usefixtures("prefilter_bound", "only_islands")
@pytest.mark.parametrize("seed", range(24))
def test_random_schemes_and_batch_sizes(seed, tmp_path, write_stream):
    rng = random.Random(seed)
    scale, merged_gaps = rng.choice([1, 1, 1, 40, 800]), seed % 2 == 1
    scheme = generate_matrix_scheme(rng, tmp_path, scale)
    ref = generate_sequence(rng, rng.choice([1, 30, 64, 130, 260]), scheme.alphabet)
    test = plant_copies(rng, ref, scheme.alphabet, rate=rng.choice([0.02, 0.2])) + scheme.alphabet
    threshold = scale * rng.choice([1, 12, 40, 300])
    path = write_stream(rng.choice([7, 100, 5000]), test)
    matches = pair.scan(
        ref, path, threshold=threshold, merged_gaps=merged_gaps, cigar=True, **scheme.keywords
    )
    matches = list(matches)
    assert list_match_ranges(matches) == reference.list_islands(
        ref, test, scheme, threshold, merged_gaps
    )
    for match in matches:
        path = reference.expand_cigar(match.cigar).translate(str.maketrans("ID", "DI"))
        parts = ref[match.ref_start : match.ref_end], test[match.test_start : match.test_end]
        assert reference.score_operations(*parts, path, scheme, merged_gaps) == match.score


@pytest.mark.parametrize(
    ("batch_bytes", "min_regions"), [(90, 1), (800, 1), (1 << 20, 1), (1 << 20, 999)]
)
@pytest.mark.usefixtures("only_islands")
def test_many_records_and_both_strands(batch_bytes, min_regions, write_stream, monkeypatch):
    monkeypatch.setattr(scan_pipeline, "MIN_PARALLEL_REGIONS", min_regions)
    rng, scheme = random.Random(1), build_dna_scheme()
    refs = [generate_sequence(rng, length) for length in (150, 0, 64, 9, 200)]
    tests = [
        plant_copies(rng, refs[0]),
        "",
        reverse_complement(refs[4]) + refs[2],
        refs[2][:40],
        refs[2][40:],
    ]
    expected = []
    for (test_index, test), (ref_index, ref), sign in itertools.product(
        enumerate(tests), enumerate(refs), "+-"
    ):
        strand = ref if sign == "+" else reverse_complement(ref)
        for start, ref_start, ref_end, end, score in reference.list_islands(
            strand, test, scheme, 20
        ):
            ref_start, ref_end = (
                (ref_start, ref_end) if sign == "+" else (len(ref) - ref_end, len(ref) - ref_start)
            )
            expected.append(
                (
                    f"t{test_index}",
                    start,
                    f"seq{ref_index + 1}",
                    sign,
                    ref_start,
                    ref_end,
                    end,
                    score,
                )
            )
    path = write_stream(batch_bytes, *tests)
    matches = list(pair.scan(refs, path, threshold=20, cigar=True))
    keys = ("test", "test_start", "ref", "strand", "ref_start", "ref_end", "test_end", "score")
    assert [tuple(getattr(match, key) for key in keys) for match in matches] == sorted(expected)
    for match in (match for match in matches if match.strand == "-"):
        test = reverse_complement(tests[int(match.test[1:])][match.test_start : match.test_end])
        ref = refs[int(match.ref[3:]) - 1][match.ref_start : match.ref_end]
        assert (
            reference.score_operations(test, ref, reference.expand_cigar(match.cigar), scheme)
            == match.score
        )


@pytest.mark.usefixtures("prefilter_bound")
def test_a_path_that_stays_below_the_threshold_across_many_batches(write_stream):
    rng = random.Random(2)
    ref = generate_sequence(rng, 6060)
    test = list(ref)
    for position in range(30, 6000):
        if position % 5 in (1, 3):  # three matches and two mismatches: no gain and no loss
            test[position] = "N"
    test = generate_sequence(rng, 500) + "".join(test) + generate_sequence(rng, 500)
    matches = pair.scan(ref, write_stream(700, test), threshold=150, ambiguous=-3, strand="forward")
    assert list_match_ranges(matches) == [(500, 0, 6060, 6560, 180)]


@pytest.mark.usefixtures("prefilter_bound")
def test_a_gap_as_long_as_the_score_allows(write_stream):
    rng = random.Random(3)
    ref = generate_sequence(rng, 400)
    test = "N" * 900 + ref[:200] + "N" * 197 + ref[200:] + "N" * 2000
    matches = pair.scan(ref, write_stream(50, test), threshold=401, ambiguous=-3, strand="forward")
    assert list_match_ranges(matches) == [(900, 0, 400, 1497, 401)]


def test_matches_do_not_depend_on_tasks_threads_or_renumbering(monkeypatch, write_stream):
    rng = random.Random(4)
    ref = generate_sequence(rng, 3000)
    test = plant_copies(rng, ref, copies=12, rate=0.08)
    expected = list(pair.scan(ref, write_stream(1 << 20, test), threshold=22, threads=1))
    swapped = list(pair.scan(test, ref, threshold=22, threads=1))
    assert len(expected) > 20
    monkeypatch.setattr(scan_pipeline, "TASK_CELLS", 1 << 18)
    monkeypatch.setattr(scan_pipeline, "MIN_TASK_SIDE", 512)
    monkeypatch.setattr(inter_sequence, "MAX_JOB_HEIGHT", 64)
    monkeypatch.setattr(scan_sweep, "MAX_TILES_PER_CALL", 50)
    monkeypatch.setattr(scan_sweep, "MIN_STRIPS_PER_THREAD", 2)
    monkeypatch.setattr(scan_islands, "MAX_EPOCH_LENGTH", 3 * TILE_SIZE)
    assert list(pair.scan(ref, write_stream(999, test), threshold=22, threads=3)) == expected
    assert list(pair.scan(test, ref, threshold=22, threads=2)) == swapped


@pytest.mark.usefixtures("only_islands")
def test_the_island_table_grows():
    rng, scheme = random.Random(5), build_dna_scheme()
    ref, test = generate_sequence(rng, 350), generate_sequence(rng, 350)
    matches = list_match_ranges(pair.scan(ref, test, threshold=1, **scheme.keywords))
    assert len(matches) > 16384
    assert matches == reference.list_islands(ref, test, scheme, 1)


def test_a_40_kb_read_scores_past_16_bits():
    sequence = generate_sequence(random.Random(6), 40_000)
    matches = pair.scan(sequence, "N" * 70 + sequence, threshold=60, strand="forward")
    assert list_match_ranges(matches) == [(70, 0, 40_000, 40_070, 80_000)]


def test_positions_past_32_bits(monkeypatch, write_stream):
    ref = generate_sequence(random.Random(7), 100)
    path, offset = write_stream(500, "N" * 3000 + ref + "N" * 10), 1 << 32
    read_original = input_module.read_batches

    def read_with_offset(source, **read_keywords):
        for batch in read_original(source, **read_keywords):
            yield dataclasses.replace(
                batch, residue_offset=batch.residue_offset and batch.residue_offset + offset
            )

    monkeypatch.setattr(input_module, "read_batches", read_with_offset)
    assert list_match_ranges(pair.scan(ref, path, threshold=99)) == [
        (offset + 3000, 0, 100, offset + 3100, 200)
    ]


def test_case_u_and_runs_of_n():
    ref = generate_sequence(random.Random(8), 80)
    padded = "N" * 5000 + ref + "N" * 5000
    matches = pair.scan(padded, padded.lower().replace("t", "u"), threshold=50)
    assert list_match_ranges(matches) == [(5000, 5000, 5080, 5080, 160)]
    mixed = ref[:40] + ref[40:].lower()
    assert list_match_ranges(pair.scan(ref, mixed, threshold=50, case_sensitive=True)) == [
        (0, 0, 40, 40, 80)
    ]
    matches = pair.scan("aAaaAAa", "AAAaAaaAAa", threshold=14, alphabet="aA", case_sensitive=True)
    assert list_match_ranges(matches) == [(3, 0, 7, 10, 14)]


def test_empty_inputs():
    assert not list(pair.scan("", "ACGT", threshold=1))
    assert not list(pair.scan("ACGT", "", threshold=1))
    assert not list(pair.scan([], [], threshold=1, waterman_eggert=True))
    assert not list(pair.scan("ACGT", "", threshold=1, waterman_eggert=True))


@pytest.mark.parametrize(
    ("keywords", "expected_message"),
    [
        ({"match": 3, "mismatch": 1}, "expected score negative"),
        ({"gap_open": 1, "gap_extend": 2}, "must not exceed gap_open"),
        ({"threshold": 0}, "1 or more"),
        ({"threshold": 9, "evalue": 1}, "not both"),
        ({"match": 5, "mismatch": 4, "gap_open": 2, "gap_extend": 1}, "proportion to length"),
        ({"plot": "plot.bmp"}, ".svg"),
    ],
)
def test_invalid_options(keywords, expected_message):
    with pytest.raises(InputError, match=expected_message):
        pair.scan("ACGT", "ACGT", **keywords)


def test_the_linear_phase_gives_a_warning(caplog):
    pair.scan("ACGT", "ACGT", threshold=9, match=5, mismatch=4, gap_open=10, gap_extend=1)
    assert "proportion to length" in caplog.text


@pytest.mark.parametrize(
    "scheme", [build_dna_scheme(), build_dna_scheme(1, 2, 5, 2), build_dna_scheme(5, 4, 16, 4)]
)
def test_evalues_count_chance_matches(scheme):
    rng = random.Random(9)
    matches = list(
        pair.scan(
            generate_sequence(rng, 2000),
            generate_sequence(rng, 10**6),
            evalue=300,
            **scheme.keywords,
        )
    )
    assert 0.5 < len(matches) / max(match.evalue for match in matches) < 2


@pytest.mark.parametrize("seed", range(6))
def test_waterman_eggert_equals_its_definition(seed, monkeypatch):
    monkeypatch.setattr(waterman_eggert, "TILE_SIZES", (64,))
    rng, scheme = random.Random(seed), build_dna_scheme()
    repeat_unit = generate_sequence(rng, 45)
    ref, test = (
        "".join(mutate_sequence(rng, repeat_unit, 0.08) for _ in range(3)) for _ in range(2)
    )
    expected = reference.list_waterman_eggert_matches(ref, test, scheme, 24)
    matches = pair.scan(ref, test, threshold=24, waterman_eggert=True, **scheme.keywords)
    assert len(expected) > 2
    assert sorted(list_match_ranges(matches)) == sorted(
        (j0, i0, i, j, s) for s, i0, i, j0, j, _ in expected
    )


PAIRS = ["calmodulin_cdpk3", "hpylori_repeat", "lambda_ecoli", "mito", "svep1_csmd1"]


def list_golden_rows(matches):
    return [
        (match.ref_start, match.ref_end, match.test_start, match.test_end, match.score)
        for match in matches
    ]


@pytest.mark.parametrize("name", [*PAIRS, "calmodulin_cdpk3_merged", "svep1_csmd1_merged"])
@pytest.mark.usefixtures("only_islands")
def test_reference_scans(data, name):
    ref, test, keywords, rows = load_golden_scan(data, f"scan_{name}")
    assert list_golden_rows(pair.scan(ref, test, **keywords)) == rows


@pytest.mark.parametrize("name", PAIRS)
def test_lalign_lists(data, name):
    ref, test, keywords, rows = load_golden_scan(data, f"lalign_{name}")
    matches = list_golden_rows(pair.scan(ref, test, waterman_eggert=True, **keywords))

    def is_reported(row):
        nearby_rows = (
            item
            for item in matches
            if max(abs(a - b) for a, b in zip(row, item, strict=True)) <= 15
        )
        return any(item[4] == row[4] for item in nearby_rows)

    assert max(item[4] for item in matches) == rows[0][4]
    assert sum(map(is_reported, rows)) >= 0.9 * len(rows)


def test_reference_long_pairs(data):
    for ref, test, score, _ in load_golden_table(data, "long_pairs.tsv")[1]:
        sequences, keywords = (
            (load_sequence(data, ref), load_sequence(data, test)),
            {"ambiguous": -3},
        )
        matches = pair.scan(*sequences, threshold=35, strand="forward", **keywords)
        assert max(match.score for match in matches) == int(score)
        assert pair.align(*sequences, strand="forward", **keywords).score == int(score)


def generate_repeats(rng, unit_length, copy_count):
    repeat_unit = generate_sequence(rng, unit_length)
    return [
        "".join(mutate_sequence(rng, repeat_unit, 0.05) for _ in range(copy_count))
        for _ in range(2)
    ]


@pytest.mark.parametrize("seed", range(8))
def test_no_match_stays_hidden(seed):
    rng, scheme = random.Random(seed), build_dna_scheme()
    ref, test = generate_repeats(rng, rng.choice([25, 50]), 4)
    with simd.override_lane_defaults(checked=seed == 0):
        matches = list(pair.scan(ref, test, threshold=24, cigar=True, **scheme.keywords))
    assert set(list_match_ranges(matches)) >= set(reference.list_islands(ref, test, scheme, 24))
    masked = set()
    for match in matches:
        path = reference.expand_cigar(match.cigar).translate(str.maketrans("ID", "DI"))
        parts = ref[match.ref_start : match.ref_end], test[match.test_start : match.test_end]
        assert reference.score_operations(*parts, path, scheme) == match.score
        masked |= reference.list_pairs(match.ref_start, match.test_start, path)
    assert reference.align(ref, test, scheme, "local", masked).score < 24


def test_a_copy_beside_a_stronger_match_is_reported():
    ref = generate_sequence(random.Random(10), 3000)
    test = ref + "N" * 30 + ref[2700:] + "N" * 10 + ref[2500:2600] + "N"
    assert list_match_ranges(pair.scan(ref, test)) == [
        (0, 0, 3000, 3000, 6000), (3030, 2700, 3000, 3330, 600), (3340, 2500, 2600, 3440, 200),
    ]  # fmt: skip
    assert len(list(pair.scan(ref, test, merged_gaps=True))) == 1


@pytest.mark.parametrize("segment_length", [1, 1 << 18])
def test_hidden_matches_do_not_depend_on_batches(segment_length, write_stream, monkeypatch):
    monkeypatch.setattr(scan_matches, "MIN_SEGMENT_LENGTH", segment_length)
    rng = random.Random(11)
    ref, repeats = generate_repeats(rng, 30, 4)
    spacers = [generate_sequence(rng, rng.choice([0, 20, 200, 700])) for _ in range(14)]
    records = [repeats.join(spacers), "", repeats, reverse_complement(repeats * 9)]
    results = [
        list(pair.scan(ref, write_stream(batch_bytes, *records), threshold=30, cigar=True))
        for batch_bytes in (1 << 20, 1500, 97)
    ]
    assert results[0] == results[1] == results[2]
    monkeypatch.setattr(hidden_matches, "MAX_ROUNDS", 0)
    assert set(pair.scan(ref, write_stream(500, *records), threshold=30, cigar=True)) < set(
        results[0]
    )


def test_the_prefilter_is_selective_with_a_gpu_tile(monkeypatch):
    rng, scheme = random.Random(12), get_kernel_scoring(ScoringOptions(), DNA)
    monkeypatch.setattr(inter_sequence, "get_current_device", FakeGpu)
    monkeypatch.setattr(scan_prefilter, "get_current_device", FakeGpu)
    ref, test = (
        scan_prefilter.SequenceChunk(np.array(rng.choices(range(4), k=length), np.uint8), 0, 0)
        for length in (200, 30_000)
    )
    assert len(scan_prefilter.ScanPrefilter(scheme, 50, 64).find_regions(ref, test)) < 20


@pytest.mark.parametrize(("period", "rate"), [(7, 0), (40, 0.01), (25, 0.1)])
def test_skipping_tiles_changes_no_waterman_eggert_match(period, rate, monkeypatch):
    monkeypatch.setattr(waterman_eggert, "TILE_SIZES", (64,))
    rng = random.Random(period)
    repeats = (generate_sequence(rng, period) * 100)[:600]
    ref, test = (mutate_sequence(rng, repeats, rate) for _ in range(2))
    matches = list(pair.scan(ref, test, threshold=30, waterman_eggert=True, cigar=True))
    monkeypatch.setattr("strandwise.pair.algorithms.checkpointed_alignment.MIN_PRUNED_TILES", 999)
    assert list(pair.scan(ref, test, threshold=30, waterman_eggert=True, cigar=True)) == matches
