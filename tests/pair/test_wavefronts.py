"""Wavefronts, pruned tiles and bit vectors give the same alignments as the full matrix."""

import random

import pytest
from reference import pair_alignment as reference
from support.pair_cases import (
    build_dna_scheme,
    generate_sequence,
    mutate_sequence,
    reverse_complement,
    to_reference_alignment,
)

from strandwise import pair, simd
from strandwise.errors import InputError
from strandwise.pair.algorithms import batch_alignment, checkpointed_alignment, wavefront_alignment
from strandwise.pair.kernels.wavefront_alignment import WavefrontLimits

MODES = ["local", "semiglobal", "global", "overlap"]
SCHEMES = [
    {},
    {"gap_open2": 25, "gap_extend2": 1},
    {"match": 1, "mismatch": 1, "gap_open": 1, "gap_extend": 1},
    {"match": 10, "mismatch": 40, "gap_open": 60, "gap_extend": 20, "ambiguous": -70},
    {"match": 1, "mismatch": 9, "gap_open": 3, "gap_extend": 2, "gap_open2": 5, "gap_extend2": 1},
    {"matrix": "NUC.4.4", "gap_open": 16, "gap_extend": 4},
]


def generate_pair(rng, length):
    """Return a related pair with random flanks, repeats, ambiguity codes and strand."""
    unit = generate_sequence(rng, rng.choice([1, 2, 7, 30, length, length, length]))
    core = mutate_sequence(rng, (unit * length)[:length], 0.01)
    sequences = []
    for _ in range(2):
        letters = list(mutate_sequence(rng, core, rng.choice([0, 0.005, 0.02, 0.1])) + "A")
        for _ in range(rng.choice([0, 0, 0, 1, 6])):
            start, count = rng.randrange(len(letters)), rng.choice([1, 1, 1, 20])
            letters[start : start + count] = rng.choice("NNRYB") * count
        flanks = [generate_sequence(rng, rng.choice([0, 0, 0, 1, 9, length // 2])) for _ in "lr"]
        sequences.append(flanks[0] + "".join(letters) + flanks[1])
    return reverse_complement(sequences[0]) if rng.random() < 0.3 else sequences[0], sequences[1]


@pytest.fixture
def force_method(monkeypatch):
    """A function that selects one method, and returns the pair counts left to the matrix."""
    align_by_matrix = batch_alignment.align_by_matrix

    def select_method(method):
        pending_counts = []

        def count_pending(alignments, thread_count):
            pending_counts.append(alignments.is_pending.sum() // alignments.strand_count)
            align_by_matrix(alignments, thread_count)

        monkeypatch.setattr(batch_alignment, "align_by_matrix", count_pending)
        if method != "automatic":
            min_cells = 0 if method == "wavefronts" else 1 << 30
            monkeypatch.setattr(wavefront_alignment, "MIN_CELLS_PER_RESIDUE", min_cells)
            monkeypatch.setattr(wavefront_alignment, "LIMITS", WavefrontLimits(1.0, 1e4, 1e4))
            monkeypatch.setattr(wavefront_alignment, "MAX_OFFSETS_PER_RESIDUE", 1 << 16)
        if method == "tiles":
            monkeypatch.setattr(checkpointed_alignment, "MAX_STORED_CELLS", 64 * 64)
            monkeypatch.setattr(checkpointed_alignment, "MIN_TILE_SIZE", 64)
            monkeypatch.setattr(checkpointed_alignment, "TILES_PER_SIDE", 5)
        return pending_counts

    return select_method


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("scheme_index", range(len(SCHEMES)))
def test_all_methods_agree(mode, scheme_index, force_method):
    rng = random.Random(f"{mode}{scheme_index}")
    pairs = [generate_pair(rng, length) for length in (3, 12, 40, 150, 400, 900) * 8]
    queries, targets = map(list, zip(*pairs, strict=True))
    keywords = {"mode": mode, "alphabet": "dna", **SCHEMES[scheme_index]}
    force_method("matrix")
    expected = list(pair.align(queries, targets, **keywords))
    pending_counts = force_method("wavefronts")
    assert list(pair.align(queries, targets, **keywords)) == expected
    assert sum(pending_counts) <= sum(alignment.score <= 0 for alignment in expected)
    force_method("tiles")
    assert list(pair.align(queries, targets, **keywords)) == expected


def test_wavefronts_match_the_reference_at_every_vector_width(nbytes, force_method, tmp_path):
    """The matrix is asymmetric, and has several mismatch costs."""
    rng, scheme = random.Random(nbytes), build_dna_scheme()
    scheme.matrix["A"]["G"], scheme.matrix["C"]["T"] = 1, -1
    rows = [" ".join([a, *map(str, scheme.matrix[a].values())]) for a in "ACGT"]
    (tmp_path / "matrix").write_text("\n".join(["A C G T", *rows]))
    queries = [generate_sequence(rng, length) for length in (20, 70, 130, 130)]
    targets = [mutate_sequence(rng, query, 0.15) + "ACGT" for query in queries]
    pending_counts = force_method("wavefronts")
    for mode in MODES:
        with simd.override_lane_defaults(nbytes=nbytes, checked=nbytes == 128):
            keywords = {"mode": mode, "matrix": tmp_path / "matrix", "strand": "forward"}
            alignments = list(pair.align(queries, targets, **keywords))
        for query, target, alignment in zip(queries, targets, alignments, strict=True):
            assert to_reference_alignment(alignment) == reference.align(query, target, scheme, mode)
    assert sum(pending_counts) <= 2


@pytest.mark.parametrize("mode", MODES)
def test_only_similar_pairs_use_wavefronts(mode, force_method):
    rng, pending_counts = random.Random(1), force_method("automatic")
    target = generate_sequence(rng, 6000)
    for query, expected_count in [
        (reverse_complement(target[:3000] + target[3003:] + "A"), 0),
        (generate_sequence(rng, 6000), 2),
    ]:
        list(pair.align([query] * 2, [target] * 2, mode=mode))
        assert sum(pending_counts) == expected_count


@pytest.mark.parametrize("is_two_piece", [False, True])
def test_long_pairs_agree_with_wfa2(is_two_piece):
    pywfa = pytest.importorskip("pywfa")
    rng = random.Random(2)
    query = generate_sequence(rng, 30_000)
    target = mutate_sequence(rng, query, 0.01)
    # With free matches, a mismatch costs 2(a + b), and k gap residues 2(O - E) + k(2E + a).
    costs, keywords = {"mismatch": 10, "gap_opening": 10, "gap_extension": 6}, {}
    if is_two_piece:
        costs |= {"distance": "affine2p", "gap_opening2": 48, "gap_extension2": 4}
        keywords = {"gap_open2": 25, "gap_extend2": 1}
    aligner = pywfa.WavefrontAligner(query, span="end-to-end", scope="score", **costs)
    expected = len(query) + len(target) + aligner.wavefront_align(target) // 2
    assert pair.align(query, target, mode="global", **keywords).score == expected


def test_two_piece_costs_keep_a_long_insertion_in_one_gap():
    rng = random.Random(3)
    left, inserted, right = (generate_sequence(rng, length) for length in (700, 600, 700))
    alignment = pair.align(left + inserted + right, left + right, gap_open2=25, gap_extend2=1)
    assert (alignment.score, alignment.cigar.count("I")) == (2800 - 624, 1)


def test_overlap_mode_finds_a_partial_adapter():
    read, adapter = generate_sequence(random.Random(4), 100), "AGATCGGAAGAGCACACGTC"
    alignment = pair.align(adapter, read + adapter[:9], mode="overlap")
    assert (alignment.target_start, alignment.cigar) == (100, "9=")
    assert pair.align("AAAA", "CCCC", mode="overlap", strand="forward").cigar == ""


@pytest.mark.parametrize("mode", ["global", "semiglobal"])
def test_edit_distance_matches_the_reference(mode, nbytes):
    rng, scheme = random.Random(nbytes), build_dna_scheme(0, 1, 1, 1)
    queries = [generate_sequence(rng, length) for length in (0, 1, 5, 63, 64, 65, 128, 270, 9)]
    targets = [mutate_sequence(rng, query, 0.3) for query in queries[:-1]] + [""]
    with simd.override_lane_defaults(nbytes=nbytes, checked=nbytes == 128):
        keywords = {"mode": mode, "edit_distance": True, "strand": "forward"}
        alignments = list(pair.align(queries, targets, **keywords))
    for query, target, alignment in zip(queries, targets, alignments, strict=True):
        assert to_reference_alignment(alignment) == reference.align(query, target, scheme, mode)


@pytest.mark.parametrize("mode", ["global", "semiglobal"])
def test_edit_distance_agrees_with_edlib_and_the_matrix(mode, monkeypatch, force_method):
    edlib, rng = pytest.importorskip("edlib"), random.Random(5)
    pairs = [generate_pair(rng, length) for length in (30, 256, 700, 3000) * 8]
    pairs += [(generate_sequence(rng, 3000), generate_sequence(rng, size)) for size in (3, 2500)]
    pairs.append(pairs[-2][::-1])
    queries, targets = map(list, zip(*pairs, strict=True))
    keywords = {"mode": mode, "edit_distance": True, "alphabet": "dna"}
    edlib_mode = {"global": "NW", "semiglobal": "HW"}[mode]
    forward = pair.align(queries, targets, strand="forward", **keywords)
    for (query, target), alignment in zip(pairs, forward, strict=True):
        assert -alignment.score == edlib.align(query, target, edlib_mode)["editDistance"]
    expected = list(pair.align(queries, targets, **keywords))
    for method in ("wavefronts", "matrix"):
        force_method(method)
        assert list(pair.align(queries, targets, **keywords)) == expected
        monkeypatch.setattr(batch_alignment, "align_by_edit_distance", lambda _: None)


@pytest.mark.parametrize(
    ("keywords", "expected_message"),
    [
        ({"edit_distance": True, "mode": "local"}, "global or semiglobal"),
        ({"edit_distance": True, "gap_open": 3}, "gap_open cannot be set"),
        ({"gap_open2": 20}, "both gap_open2 and gap_extend2"),
        ({"gap_open2": 2, "gap_extend2": 3}, "must not exceed gap_open2"),
    ],
)
def test_invalid_options(keywords, expected_message):
    with pytest.raises(InputError, match=expected_message):
        pair.align("ACGT", "ACGT", **keywords)
