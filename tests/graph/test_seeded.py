import random
from itertools import pairwise

import numpy as np
import pytest
from reference.graph_align import ReferenceScoring, parse_path
from reference.graph_align_cases import (
    align_and_check,
    generate_dna,
    generate_graph,
    get_best_score,
    mutate_sequence,
    sample_walk,
)

from strandwise import simd
from strandwise.alignment.scoring import ScoringOptions
from strandwise.graph import load_graph, simulate
from strandwise.graph.algorithms.graph_cache import prepare_graph
from strandwise.graph.kernels.minimizers import (
    KMER_LENGTH,
    SCRATCH_PADDING,
    WINDOW_SIZE,
    find_minimizers,
)
from strandwise.graph.model.kernel_scoring import GRAPH_DEFAULTS
from strandwise.graph.model.sequence_graph import Graph
from strandwise.seq.alphabet import DNA, reverse_complement
from strandwise.seq.readers import read_records
from strandwise.simd import Lanes, kernel


@kernel
def collect_minimizers(lanes, bases, hashes, window_minima, minimizer_ends):
    scratch = lanes.buffer(hashes), lanes.buffer(window_minima), lanes.buffer(minimizer_ends)
    return find_minimizers(lanes, lanes.buffer(bases), len(bases), *scratch)


def test_minimizers_have_the_lowest_hash_of_each_window(nbytes):
    bases = np.random.default_rng(0).choice(5, 700, p=[0.2475] * 4 + [0.01]).astype(np.uint8)
    hashes, window_minima, minimizer_ends = np.zeros((3, len(bases) + SCRATCH_PADDING), np.uint32)
    count = collect_minimizers(
        Lanes(np.uint32, nbytes, checked=True), bases, hashes, window_minima, minimizer_ends
    )
    ends = [
        end
        for end in range(KMER_LENGTH - 1, len(bases))
        if bases[end + 1 - KMER_LENGTH : end + 1].max() < 4
    ]
    assert len({hashes[WINDOW_SIZE + end] for end in ends}) == len(ends)
    windows = [
        [item for item in ends if start <= item < start + WINDOW_SIZE]
        for start in range(len(bases))
    ]
    expected = {
        min(window, key=lambda end: hashes[WINDOW_SIZE + end]) for window in windows if window
    }
    assert minimizer_ends[:count].tolist() == sorted(expected)


@pytest.fixture(scope="module")
def pangenome():
    options = {"cycles": 4, "structural_variants": 9, "repeats": 0.1}
    return simulate(bases=30_000, reads=24, read_length=2500, error=0.08, **options)


@pytest.mark.parametrize("mode", ["local", "semiglobal"])
@pytest.mark.parametrize("paths", [True, False])
def test_long_reads_score_as_with_the_exact_method(pangenome, mode, paths):
    graph = pangenome.graph if paths else pangenome.graph.drop_paths()
    reads = [read.sequence for read in pangenome.reads]
    seeded = align_and_check(graph, reads, method="seeded", mode=mode)
    assert [len(lines) for lines in seeded] == [1] * len(reads)
    for lines, exact in zip(seeded, align_and_check(graph, reads, mode=mode), strict=True):
        assert 0.99 * get_best_score(exact) <= get_best_score(lines) <= get_best_score(exact)
        assert "ex:i:1" in exact[0]
        assert "ex:i:1" not in lines[0]


def test_lines_are_the_same_at_every_width(pangenome, nbytes):
    reads = [read.sequence[:length] for read in pangenome.reads[:6] for length in (100, 2000)]
    expected = align_and_check(pangenome.graph.drop_paths(), reads, method="seeded")
    with simd.override_lane_defaults(nbytes=nbytes, checked=nbytes == 128):
        assert align_and_check(pangenome.graph.drop_paths(), reads, method="seeded") == expected


def test_random_graphs_with_overlaps_never_score_above_the_optimum():
    equal_count = 0
    for seed in range(40):
        rng = random.Random(seed)
        graph = generate_graph(rng, 12, 60, overlaps=seed % 2 == 0)
        reads = [mutate_sequence(rng, sample_walk(rng, graph, 400), 0.05) for _ in range(3)]
        lines_by_method = (
            align_and_check(graph, reads, method=item, min_score=1) for item in ("seeded", "exact")
        )
        for seeded, exact in zip(*lines_by_method, strict=True):
            assert (get_best_score(seeded) or 0) <= get_best_score(exact)
            equal_count += get_best_score(seeded) == get_best_score(exact)
    assert equal_count >= 95


def test_graph_of_single_base_nodes():
    sequence = generate_dna(random.Random(1), 3000)
    nodes = {str(start): base for start, base in enumerate(sequence)} | {"x": "A"}
    links = [(f"{a}+", f"{a + 1}+") for a in range(len(sequence) - 1)] + [
        ("5+", "x+"),
        ("x+", "7+"),
    ]
    for method in ("seeded", "exact"):
        ((line,),) = align_and_check(
            Graph.from_nodes(nodes, links), [sequence[100:2100]], method=method
        )
        assert line[5] == "".join(f">{start}" for start in range(100, 2100))
        assert "ex:i:1" in line


@pytest.fixture(scope="module")
def chromosome():
    """A chain of segments, with two copies of one region and a satellite."""
    rng = random.Random(2)
    duplicate, repeat_unit = generate_dna(rng, 1000), generate_dna(rng, 171)
    satellite = "".join(mutate_sequence(rng, repeat_unit, 0.005) for _ in range(200))
    parts = [
        generate_dna(rng, 20_000),
        duplicate,
        generate_dna(rng, 5000),
        duplicate,
        generate_dna(rng, 5000),
        satellite,
    ]
    names = [f"part{index}" for index in range(len(parts))]
    links = [(f"{a}+", f"{b}+") for a, b in pairwise(names)]
    return Graph.from_nodes(dict(zip(names, parts, strict=True)), links), parts


@pytest.mark.parametrize("size", [25, 120, 400, 1500])
def test_a_gap_that_the_graph_lacks_is_bridged(chromosome, size):
    (graph, parts), rng = chromosome, random.Random(size)
    left, right = parts[0][1000:4000], parts[0][4000:9000]
    reads = [left + generate_dna(rng, size) + right[:3000], left + right[size : size + 3000]]
    reads = [mutate_sequence(rng, read, 0.04) for read in (*reads, *map(reverse_complement, reads))]
    seeded = align_and_check(graph, reads, method="seeded")
    assert [len(lines) for lines in seeded] == [1] * 4
    for lines, exact in zip(seeded, align_and_check(graph, reads), strict=True):
        assert get_best_score(lines) >= 0.99 * get_best_score(exact)


@pytest.mark.parametrize(("length", "method"), [(200, "auto"), (200, "seeded"), (2000, "auto")])
def test_a_chimera_is_split_whichever_method_runs(chromosome, length, method):
    graph, parts = chromosome
    fragments = [parts[2][:length], reverse_complement(parts[0][500 : 500 + 2 * length])]
    read = "".join([*fragments, parts[0][15_000 : 15_000 + length // 2]])
    (lines,) = align_and_check(graph, [read], method=method)
    assert [line[5][-6:] for line in lines] == ["<part0", ">part2", ">part0"]
    starts = [int(line[2]) for line in lines]
    assert np.allclose(starts, [length, 0, 3 * length], atol=12)
    assert ["ex:i:1" in line for line in lines] == [(length, method) == (200, "auto"), False, False]
    assert len(align_and_check(graph, [read])[0]) == 1


@pytest.mark.parametrize("method", ["exact", "seeded"])
def test_mapping_quality_follows_the_margin_over_a_second_locus(method):
    rng = random.Random(3)
    sequences = [generate_dna(rng, 150) for _ in range(6)]
    nodes = {}
    for count, sequence in enumerate(sequences):
        copy = list(sequence)
        for start in range(count):
            copy[40 + 15 * start] = reverse_complement(copy[40 + 15 * start])
        nodes |= {f"true{count}": sequence, f"copy{count}": "".join(copy)}
    lines = align_and_check(Graph.from_nodes(nodes), sequences, method=method)
    assert [int(read_lines[0][11]) for read_lines in lines] == [0, 15, 30, 45, 60, 60]


def test_confident_short_reads_map_to_their_true_locus():
    options = {"repeats": 0.3, "satellites": 0.05, "structural_variants": 6}
    simulation = simulate(bases=200_000, reads=1500, read_length=150, **options)
    graph = simulation.graph
    node_indices = {graph.names[node]: node for node in range(len(graph))}
    lines = align_and_check(graph, [read.sequence for read in simulation.reads], method="seeded")
    assert sum(map(bool, lines)) >= 0.99 * len(lines)
    confident = [
        (item[0], read) for item, read in zip(lines, simulation.reads, strict=True) if item
    ]
    confident = [(line, read) for line, read in confident if int(line[11]) >= 30]
    misplaced_count = sum(
        set(parse_path(graph, item[5], node_indices)).isdisjoint(read.handles)
        for item, read in confident
    )
    assert len(confident) > 1200
    assert misplaced_count <= 1


def test_unrelated_and_repetitive_reads_get_no_confident_line(chromosome):
    (graph, parts), rng = chromosome, random.Random(4)
    reads = [
        generate_dna(rng, 20_000),
        "N" * 5000,
        parts[0][:10],
        "A" * 5000,
        parts[5][171:471] * 30,
    ]
    *unaligned, satellite = align_and_check(graph, reads, method="seeded")
    assert unaligned == [[]] * 4
    assert all(line[5].endswith("part5") for line in satellite)
    assert align_and_check(graph, [parts[1][100:900]], method="seeded")[0][0][11] == "0"


def test_large_gap_penalties_split_a_read(chromosome):
    graph, parts = chromosome
    read = parts[0][:700] + parts[0][701:1000]
    (lines,) = align_and_check(
        graph, [read], ReferenceScoring(2, 9000, 10**6, 10**5), method="seeded"
    )
    assert [get_best_score([line]) // 20 for line in lines] == [70, 29]


def test_the_index_is_built_only_when_a_read_needs_it():
    graph = Graph.from_nodes({"a": generate_dna(random.Random(5), 100_000)})
    sequence, scoring = graph.sequences[0], ScoringOptions().resolve(DNA, GRAPH_DEFAULTS)
    align_and_check(graph, [sequence[:500]], method="auto")
    assert prepare_graph(graph, scoring, 2).index is None
    short, long = align_and_check(
        graph, [sequence[:400] + "N", sequence[:600] + "N"], method="auto"
    )
    assert prepare_graph(graph, scoring, 2).index is not None
    assert ("ex:i:1" in short[0], "ex:i:1" in long[0]) == (True, False)


@pytest.mark.parametrize("name", ["DRB1-3123.gfa.gz", "chr6.C4.gfa.gz", "HGSVC-chr22.vg"])
def test_real_long_reads_align_from_end_to_end(data, name):
    file = (
        data / "graph" / "bench" / f"{name.removesuffix('.gfa.gz').removesuffix('.vg')}.map.fa.gz"
    )
    reads = [record.sequence for record in read_records(file)][:20]
    lines = align_and_check(load_graph(data / "graph" / "graphs" / name), reads, method="seeded")
    assert all(int(item[0][3]) - int(item[0][2]) >= 0.95 * int(item[0][1]) for item in lines)


def test_the_correct_copy_of_a_duplication_is_found_when_the_other_starts_better():
    rng = random.Random(6)
    head, other, shared, tail = (generate_dna(rng, n) for n in (3000, 3000, 4000, 6000))
    damaged = shared[:-400] + mutate_sequence(rng, shared[-400:], 0.08)
    graph = Graph.from_nodes(
        {"head": head, "right": damaged, "other": other, "wrong": shared, "tail": tail},
        [("head+", "right+"), ("right+", "tail+"), ("other+", "wrong+"), ("wrong+", "tail+")],
    )
    read = head + shared + tail
    reads = [read, reverse_complement(read)]
    seeded = align_and_check(graph, reads, method="seeded")
    assert [[item[5] for item in lines] for lines in seeded] == [
        [">head>right>tail"],
        ["<tail<right<head"],
    ]
    assert list(map(get_best_score, seeded)) == list(
        map(get_best_score, align_and_check(graph, reads))
    )


def test_reads_with_high_error_align_end_to_end(chromosome):
    (graph, parts), rng = chromosome, random.Random(7)
    reads = [
        mutate_sequence(rng, parts[0][start : start + 5000], 0.24)
        for start in range(0, 15_000, 1000)
    ]
    lines = align_and_check(graph, reads, method="seeded")
    assert all(int(item[0][3]) - int(item[0][2]) > 4700 for item in lines)


@pytest.mark.parametrize("lengths", [(30, 30), (400, 32), (3500, 60), (100,) * 12])
def test_each_part_of_a_read_across_unlinked_segments_is_reported(lengths):
    rng = random.Random(8)
    segments = {f"contig{index}": generate_dna(rng, length) for index, length in enumerate(lengths)}
    (lines,) = align_and_check(
        Graph.from_nodes(segments), ["".join(segments.values())], method="seeded"
    )
    assert sorted(line[5][1:] for line in lines) == sorted(segments)


def test_auto_finds_reads_that_are_shorter_than_a_minimizer_window(monkeypatch):
    monkeypatch.setattr("strandwise.graph.algorithms.read_alignment.MAX_AUTO_EXACT_CELLS", 1000)
    sequence = generate_dna(random.Random(9), 5000)
    reads = [sequence[start : start + 14 + start % 8] for start in range(0, 4000, 41)]
    lines = align_and_check(Graph.from_nodes({"a": sequence}), reads, method="auto")
    assert list(map(get_best_score, lines)) == [2 * len(read) for read in reads]


def test_a_deletion_is_bridged_past_a_long_unused_branch():
    rng = random.Random(10)
    nodes = {
        name: generate_dna(rng, length)
        for name, length in zip("abcd", (2000, 900, 2400, 2000), strict=True)
    }
    graph = Graph.from_nodes(nodes, [("a+", "b+"), ("a+", "c+"), ("b+", "d+"), ("c+", "d+")])
    ((line,),) = align_and_check(graph, [nodes["a"] + nodes["d"]], method="seeded")
    assert (line[5], "900D" in line[-2]) == (">a>b>d", True)
