import csv
import random
import re

import numpy as np
import pytest
from reference.graph_align import parse_path
from reference.graph_align_cases import generate_graph, mutate_sequence, sample_walk

from strandwise.graph import align, coverage

GFA = "S\ta\tACGT\nS\tb\tGG\nS\tc\tTTTTT\nL\ta\t+\tb\t+\t0M\nL\tb\t+\tc\t-\t0M\n"
PATHS = "P\tfull\ta+,b+,c-\t*\nP\tshort\ta+\t*\n"


def format_line(path, length, start, end, *tags, quality=60):
    fields = ["r", 9, 0, 9, "+", path, length, start, end, 9, 9, quality, *tags]
    return "\t".join(map(str, fields)) + "\n"


@pytest.fixture
def run_coverage(cli, tmp_path):
    def run_command(gaf, *options, gfa=GFA + PATHS):
        (tmp_path / "g.gfa").write_text(gfa)
        (tmp_path / "a.gaf").write_text(gaf)
        return cli("graph", "coverage", tmp_path / "g.gfa", tmp_path / "a.gaf", *options)

    return run_command


def get_depths(output):
    return [float(row["depth"]) for row in csv.DictReader(output.splitlines(), delimiter="\t")]


def test_depth_of_nodes_and_paths(run_coverage):
    gaf = format_line(">a>b<c", 11, 2, 7) + format_line("<b<a", 6, 1, 6, quality=3)
    gaf += format_line(">a", 4, 0, 4, "tp:A:S") + "u\t5\t0\t0\t*\t*\t0\t0\t0\t0\t0\t0\n\n"
    assert run_coverage(gaf).out.splitlines() == [
        "node\tlength\tdepth\tcovered",
        "a\t4\t1.500\t1.000",
        "b\t2\t1.500\t1.000",
        "c\t5\t0.200\t0.200",
    ]
    assert get_depths(run_coverage(gaf, "--min-quality=10").out) == [0.5, 1, 0.2]
    assert run_coverage(gaf.replace("\n", "\r\n"), "--paths").out.splitlines()[1:] == [
        "full\t11\t0.909\t0.636",
        "short\t4\t1.500\t1.000",
    ]


@pytest.mark.parametrize("tag", ["cg:Z:2=1X1I3D5M", "cs:Z::2*gt+a-tgg:5"])
def test_deletions_do_not_count(run_coverage, tag):
    assert get_depths(run_coverage(format_line(">a>b<c", 11, 0, 11, tag)).out) == [0.75, 0, 1]


def test_overlapping_bases_count_for_both_segments(run_coverage):
    gfa = "S\ta\tACGTAC\nS\tb\tACGG\nL\ta\t+\tb\t+\t2M\n"
    assert get_depths(run_coverage(format_line(">a>b", 8, 0, 8), gfa=gfa).out) == [1, 1]


def test_depth_equals_a_count_for_each_base_on_cyclic_graphs():
    for seed in range(10):
        rng = random.Random(seed)
        graph = generate_graph(rng, 10, 30)
        reads = [mutate_sequence(rng, sample_walk(rng, graph, 120), 0.1) for _ in range(20)]
        alignments = list(align(graph, reads, min_score=1, alphabet="dna"))
        expected = np.zeros(len(graph))
        for alignment in alignments:
            nodes = np.array(parse_path(graph, alignment.path)) >> 1
            base_nodes = iter(np.repeat(nodes, graph.lengths[nodes])[alignment.path_start :])
            for count, operation in re.findall(r"(\d+)([=XD])", alignment.cigar):
                for _ in range(int(count)):
                    expected[next(base_nodes)] += operation != "D"
        depths = [node.depth for node in coverage(graph, alignments)]
        assert np.allclose(depths, expected / graph.lengths)


@pytest.mark.parametrize(
    ("gaf", "expected_message"),
    [
        (format_line(">a>x", 6, 0, 5), "line 1: the graph has no segment 'x'; the alignments"),
        (
            format_line(">a", 4, 0, 4) + format_line(">a>c", 9, 0, 5),
            "line 2: the graph has no link",
        ),
        (format_line(">a>b", 7, 0, 5), "the path has 6 bases, not 7; the alignments"),
        (format_line(">a>b", 6, 0, 7), "do not fit within the path"),
        (format_line(">a>b", 6, "x", 5), "must be integers"),
        (">read\nACGT\n", "expected GAF"),
        ("u\t5\t0\t0\t*\t*\t0\t0\t0\t0\t0\t0\n", "has no aligned read"),
        ("", "has no aligned read"),
    ],
)
def test_invalid_alignments_are_rejected(run_coverage, gaf, expected_message):
    status, out, err = run_coverage(gaf)
    assert (status, out) == (2, "")
    assert expected_message in err


def test_depth_by_path_requires_paths(run_coverage):
    assert "has no paths" in run_coverage(format_line(">a", 4, 0, 4), "--paths", gfa=GFA).err


def test_stable_coordinates_equal_segment_coordinates(data):
    graph, directory = data / "graph/graphs/MT.gfa", data / "graph/formats"
    stable, segments = (
        list(coverage(graph, directory / f"minigraph-MT.{kind}.gaf"))
        for kind in ("stable", "segments")
    )
    assert stable == segments
    assert any(node.depth for node in stable)
