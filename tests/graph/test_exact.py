import csv
import random
import re
import threading
from math import inf

import numpy as np
import pytest
from reference.graph_align import ReferenceScoring, compute_best_score
from reference.graph_align_cases import (
    align_and_check,
    generate_dna,
    generate_graph,
    get_best_score,
    mutate_sequence,
    sample_walk,
)

from strandwise import simd
from strandwise.alignment.modes import LOCAL
from strandwise.alignment.scoring import ScoringOptions
from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.errors import InputError
from strandwise.graph import simulate
from strandwise.graph.algorithms import align_scheduling, read_alignment, xdrop_extension
from strandwise.graph.algorithms.exact import block_schedule, score_pass
from strandwise.graph.algorithms.exact_alignment import ExactAligner
from strandwise.graph.algorithms.graph_cache import PreparedGraph
from strandwise.graph.formats.detection import load_graph
from strandwise.graph.kernels.hits import COLUMN_SHIFT
from strandwise.graph.model.kernel_scoring import GRAPH_DEFAULTS, AlignmentScheme
from strandwise.graph.model.sequence_graph import Graph
from strandwise.seq.alphabet import DNA
from strandwise.seq.readers import read_records
from strandwise.seq.records import Record, pack_records

MODES = ["local", "semiglobal", "global"]
SCHEMES = [
    ReferenceScoring(),
    ReferenceScoring(1, 4, 6, 1, 0),
    ReferenceScoring(1, 1, 1, 1),
    ReferenceScoring(5, 9, 3, 2, 1),
]


def compute_expected_score(graph, read, mode, scoring):
    score = compute_best_score(graph, read, mode, scoring)
    empty_score = {"local": 0, "semiglobal": -scoring.compute_gap_cost(len(read)), "global": -inf}[
        mode
    ]
    return score if score > empty_score else None


def compare_with_reference(seed, mode, scoring, max_read_length=45, max_node_length=9, max_nodes=7):
    rng = random.Random(seed)
    graph = generate_graph(rng, rng.randint(1, max_nodes), max_node_length, overlaps=seed % 3 == 0)
    reads = [mutate_sequence(rng, sample_walk(rng, graph, rng.randint(1, max_read_length)), 0.15)]
    reads += [
        generate_dna(rng, rng.randint(1, max_read_length), "ACGTN"),
        reads[0] + generate_dna(rng, 35),
    ]
    expected = [compute_expected_score(graph, read, mode, scoring) for read in reads]
    try:
        lines = align_and_check(graph, reads, scoring, mode=mode, min_score=-(10**15))
    except InputError:
        assert (mode, expected) == ("global", [None] * 3)
        return []
    assert list(map(get_best_score, lines)) == expected, seed
    return lines


@pytest.fixture
def force_layout(monkeypatch):
    def set_layout(intra_sequence):
        monkeypatch.setattr(score_pass, "_is_inter_sequence_faster", lambda *_: not intra_sequence)

    return set_layout


@pytest.mark.parametrize("mode", MODES)
def test_both_layouts_equal_the_reference_on_cyclic_bidirected_graphs(mode, force_layout):
    for seed in range(60):
        force_layout(intra_sequence=False)
        inter_sequence_lines = compare_with_reference(seed, mode, SCHEMES[seed % 4])
        force_layout(intra_sequence=True)
        assert compare_with_reference(seed, mode, SCHEMES[seed % 4]) == inter_sequence_lines


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "scoring", [ReferenceScoring(2, 900, 1200, 400), ReferenceScoring(3000, 10000, 10**6, 10**6)]
)
def test_large_penalties_do_not_overflow(mode, scoring):
    for seed in range(8):
        compare_with_reference(seed, mode, scoring)


def test_small_blocks_and_sections_equal_the_reference(monkeypatch, force_layout):
    monkeypatch.setattr(block_schedule, "BLOCK_COLUMNS", 16)
    monkeypatch.setattr(block_schedule, "SECTION_COLUMNS", 12)
    for seed in range(45):
        force_layout(intra_sequence=seed % 2)
        compare_with_reference(seed, MODES[seed // 15], SCHEMES[seed % 4], 40, 4, max_nodes=25)


def test_segments_longer_than_the_maximum_node_length():
    for seed in range(6):
        compare_with_reference(
            seed, MODES[seed % 3], ReferenceScoring(), max_read_length=90, max_node_length=150
        )


@pytest.fixture(scope="module")
def multi_block_cases():
    """Several blocks, cycles, and reads of several strips in either layout."""
    rng = random.Random(1)
    graph = generate_graph(random.Random(5), 120, 40)
    chain = Graph.from_nodes(
        {str(n): generate_dna(rng, rng.randint(1, 30)) for n in range(200)},
        [(f"{n}+", f"{n + step}+") for n in range(190) for step in (1, rng.choice([1, 2, 9]))]
        + [("60+", "50+"), ("61+", "61+"), ("3+", "199+")],
    )
    cases = []
    for item in (graph, chain):
        reads = [
            mutate_sequence(rng, sample_walk(rng, item, n), 0.1) for n in (20, 60, 100, 700, 2600)
        ]
        cases += [(item, reads, mode, align_and_check(item, reads, mode=mode)) for mode in MODES]
    return cases


@pytest.mark.parametrize("intra_sequence", [False, True])
def test_lines_are_the_same_at_every_width_in_both_layouts(
    multi_block_cases, nbytes, intra_sequence, force_layout
):
    force_layout(intra_sequence)
    with simd.override_lane_defaults(nbytes=nbytes, checked=nbytes == 128):
        for graph, reads, mode, lines in multi_block_cases:
            assert align_and_check(graph, reads, mode=mode) == lines


def test_traceback_from_checkpoints_gives_the_same_lines(multi_block_cases, monkeypatch):
    monkeypatch.setattr(xdrop_extension, "INITIAL_SLOT_COUNT", 256)
    monkeypatch.setattr(xdrop_extension, "_thread_workspaces", threading.local())
    for graph, reads, mode, lines in multi_block_cases:
        assert align_and_check(graph, reads, mode=mode) == lines


def test_a_linear_graph_agrees_with_parasail():
    parasail = pytest.importorskip("parasail")
    rng, matrix = random.Random(2), parasail.matrix_create("ACGT", 2, -4)
    sequence = generate_dna(rng, 5000)
    reads = [
        mutate_sequence(rng, sequence[start : start + n], 0.1)
        for start, n in ((0, 100), (900, 3000), (4800, 200))
    ]
    reads += [
        sequence[100:900] + generate_dna(rng, 300) + sequence[900:2000],
        sequence[:1500] + sequence[2100:4000],
    ]
    graph = Graph.from_nodes({"a": sequence})
    peers = (parasail.sw_scan_32, parasail.sg_dx_scan_32, parasail.nw_scan_32)
    for mode, peer in zip(MODES, peers, strict=True):
        scores = map(get_best_score, align_and_check(graph, reads, mode=mode, strand="forward"))
        assert list(scores) == [peer(read, sequence, 6, 2, matrix).score for read in reads]


@pytest.mark.parametrize("length", [120, 127, 130, 16_000, 33_000, 58_000])
def test_scores_widen_at_each_types_limit(length):
    repeat_unit = generate_dna(random.Random(3), 500)
    graph = Graph.from_nodes({"a": repeat_unit}, [("a+", "a+")])
    read = (repeat_unit * 120)[:length]
    assert get_best_score(align_and_check(graph, [read], strand="forward")[0]) == 2 * length


@pytest.mark.parametrize("mode", MODES)
def test_a_read_much_longer_than_the_graph(mode):
    rng = random.Random(4)
    sequence = generate_dna(rng, 300)
    read = generate_dna(rng, 4000, "N") + sequence + generate_dna(rng, 2000, "N")
    scoring = ReferenceScoring(ambiguous=-9)
    gaps = 0 if mode == "local" else scoring.compute_gap_cost(4000) + scoring.compute_gap_cost(2000)
    assert (
        get_best_score(
            align_and_check(Graph.from_nodes({"a": sequence}), [read], scoring, mode=mode)[0]
        )
        == 600 - gaps
    )


def test_a_path_names_a_segment_that_a_link_fully_overlaps():
    graph = Graph.from_nodes(
        {"a": "GATTACAGG", "b": "AGG", "c": "GGCTTCA"}, [("a+", "b+", 3), ("b+", "c+", 2)]
    )
    forward, reverse = align_and_check(graph, ["ATTACAGGCTTC", "GAAGCCTGTAAT"])
    assert forward[0][5:9] == [">a>b>c", "14", "1", "13"]
    assert reverse[0][5:9] == ["<c<b<a", "14", "1", "13"]


def test_the_forward_strand_goes_through_an_inversion():
    rng = random.Random(6)
    graph = Graph.from_nodes(
        {name: generate_dna(rng, 60) for name in "abc"},
        [("a+", "b+"), ("b+", "c+"), ("a+", "b-"), ("b-", "c+")],
    )
    reads = [graph.spell_path([0, 3, 4]), graph.spell_path([5])]
    inverted, reverse = align_and_check(graph, reads, strand="forward")
    assert (inverted[0][5], reverse) == (">a<b>c", [])


def list_reference_files(directory):
    return [file for file in sorted(directory.glob("golden/*.tsv")) if "anchored" not in file.name]


def test_scores_equal_the_reference_files(data):
    files = list_reference_files(data / "graph")
    assert len(files) == 17
    for file in files:
        rows = list(csv.DictReader(file.read_text().splitlines(), delimiter="\t"))
        row = rows[0]
        gaps = {"k": (1, 1), "4+k*2": (6, 2), "6+(k-1)*1": (6, 1)}[row["gap_cost_of_length_k"]]
        mismatch = -int(row["mismatch"])
        ambiguous_score = 0 if row["N_in_graph"] == "scores 0" else -mismatch
        scoring = ReferenceScoring(int(row["match"]), mismatch, *gaps, ambiguous_score)
        reads = {
            record.name: record.sequence for record in read_records(data / "graph" / row["reads"])
        }
        lines = align_and_check(
            load_graph(data / "graph" / row["graph"]),
            [reads[item["read"]] for item in rows],
            scoring,
            mode=re.split(" ", row["mode"])[0],
            strand=row["strands"],
        )
        assert np.array_equal(
            list(map(get_best_score, lines)), [int(record["score"]) for record in rows]
        ), file.name
        assert all("ex:i:1" in item[0] for item in lines)


TWO_PIECE_SCHEMES = [
    ReferenceScoring(gap_open2=9, gap_extend2=1),
    ReferenceScoring(5, 9, 4, 4, 1, gap_open2=12, gap_extend2=1),
]


@pytest.mark.parametrize("mode", MODES)
def test_two_piece_gap_costs_equal_the_reference(mode, force_layout):
    for seed in range(40):
        force_layout(intra_sequence=seed % 2)
        compare_with_reference(seed, mode, TWO_PIECE_SCHEMES[seed // 2 % 2], 70, 20)


@pytest.mark.parametrize("method", ["exact", "seeded"])
@pytest.mark.parametrize("size", [100, 330, 1000, 3000])
def test_a_structural_variant_is_one_gap_with_two_piece_costs(method, size):
    rng = random.Random(size)
    sequence = generate_dna(rng, 9000)
    left, right = (
        mutate_sequence(rng, part, 0.08) for part in (sequence[:3000], sequence[3000:6000])
    )
    after_deletion = mutate_sequence(rng, sequence[3000 + size : 6000 + size], 0.08)
    reads = [left + generate_dna(rng, size) + right, left + after_deletion]
    scoring = ReferenceScoring(gap_open2=25, gap_extend2=1)
    lines = align_and_check(Graph.from_nodes({"a": sequence}), reads, scoring, method=method)
    for (line,), operation in zip(lines, "ID", strict=True):
        ((length, found_operation),) = re.findall(r"(\d{2,})([ID])", line[-2])
        assert (found_operation, abs(int(length) - size) <= 8) == (operation, True)


@pytest.mark.parametrize("mode", ["local", "semiglobal"])
@pytest.mark.parametrize("scoring", [SCHEMES[0], SCHEMES[1], TWO_PIECE_SCHEMES[0]])
def test_pruning_does_not_change_any_line(mode, scoring, monkeypatch, force_layout):
    monkeypatch.setattr(block_schedule, "BLOCK_COLUMNS", 100)
    options = {"cycles": 2, "structural_variants": 5, "repeats": 0.4, "reads": 0}
    graph, rng = simulate(bases=4000, **options).graph, random.Random(7)
    reads = [
        mutate_sequence(rng, sample_walk(rng, graph, length), rng.choice([0, 0.01, 0.05, 0.15]))
        for length in [40, 100, 110, 170] * 30 + [900] * 6
    ]
    reads += [reads[1] + reads[2], generate_dna(rng, 100), reads[4] + generate_dna(rng, 60)]
    monkeypatch.setattr(read_alignment, "MIN_PRUNING_COLUMNS", 10**9)
    expected = align_and_check(graph, reads, scoring, mode=mode, method="auto")
    monkeypatch.setattr(read_alignment, "MIN_PRUNING_COLUMNS", 0)
    monkeypatch.setattr(align_scheduling, "MIN_FILTERING_BASES", 0)
    for intra_sequence in (False, True):
        force_layout(intra_sequence)
        assert align_and_check(graph, reads, scoring, mode=mode, method="auto") == expected


def test_block_filter_bounds_hold_for_optimal_alignments(monkeypatch):
    monkeypatch.setattr(block_schedule, "BLOCK_COLUMNS", 30)
    rng, scoring = random.Random(8), ScoringOptions().resolve(DNA, GRAPH_DEFAULTS)
    nodes = {str(index): generate_dna(rng, rng.randint(1, 25)) for index in range(400)}
    nodes["200"] = "ACNNGT"
    links = [(f"{n}+", f"{n + step}+") for n in range(360) for step in (1, rng.choice([1, 2, 40]))]
    graph = Graph.from_nodes(nodes, [*links, ("50+", "47+"), ("90+", "300-")])
    prepared, scheme = PreparedGraph(graph, scoring, 2), AlignmentScheme(scoring, LOCAL)
    prepared.build_index(graph)
    prepared.build_block_filter()
    sequences = [mutate_sequence(rng, sample_walk(rng, graph, 120), 0.04) for _ in range(300)]
    batch = pack_records([Record("", sequence) for sequence in sequences])
    reads = EncodedSequences.from_ragged(scoring.alphabet.encode(batch))
    aligner = ExactAligner(prepared.linearized, prepared.schedule, scheme, prepared.null_model)
    hits = aligner.align_reads(reads, np.ones(300, np.int64))
    masks = prepared.block_filter.find_candidate_blocks(
        reads.take(hits.rows["read"]), hits.rows["score"]
    )
    block_columns = prepared.linearized.arrays.starts[prepared.schedule.arrays.block_starts]
    for hit, mask in zip(hits.rows, masks, strict=True):
        columns = hits.operations[hit["operation_start"] : hit["operation_end"]] >> COLUMN_SHIFT
        assert mask[np.searchsorted(block_columns, columns, "right") - 1].all()
    assert (~masks.all(axis=1)).sum() > 100

    sequences = [mutate_sequence(rng, sample_walk(rng, graph, 600), 0.1) for _ in range(40)]
    batch = pack_records([Record("", sequence) for sequence in sequences])
    reads = EncodedSequences.from_ragged(scoring.alphabet.encode(batch))
    losses = prepared.block_filter.bound_remaining_losses(reads)[reads.starts]
    scores = aligner.align_reads(reads, np.ones(40, np.int64)).rows["score"]
    assert (scores <= 2 * reads.lengths - losses).all()
    assert losses.mean() > 20
