import random
from itertools import pairwise, product

import pytest
from reference.graph_align_cases import (
    align_and_check,
    generate_dna,
    get_best_score,
    mutate_sequence,
)

from strandwise.graph.model.sequence_graph import Graph


def build_tangled_graph(kind, flank_length):
    """Return left -> tangle -> right, and the two flanks. The tangle spells (almost) anything."""
    rng = random.Random(1)
    flanks = {"left": generate_dna(rng, flank_length), "right": generate_dna(rng, flank_length)}
    if kind == "acyclic":
        layers = [[f"{index}{base}" for base in "ACGT"] for index in range(100)]
        nodes = {name: name[-1] for layer in layers for name in layer}
        layers = [["left"], *layers, ["right"]]
        edges = [edge for first, second in pairwise(layers) for edge in product(first, second)]
    else:
        nodes = {f"t{index}": generate_dna(rng, rng.randint(1, 2)) for index in range(60)}
        degree = {"universal": 30, "sparse": 4}[kind]
        edges = [(name, other) for name in nodes for other in rng.sample(list(nodes), degree)]
        edges += [("left", "t0"), ("t1", "right")]
    graph = Graph.from_nodes(flanks | nodes, [(f"{a}+", f"{b}+") for a, b in edges])
    return graph, flanks["left"], flanks["right"]


@pytest.mark.parametrize("kind", ["universal", "sparse", "acyclic"])
@pytest.mark.parametrize("method", ["auto", "seeded"])
def test_reads_outside_a_tangle_align_confidently(kind, method):
    graph, left, right = build_tangled_graph(kind, 3000)
    rng = random.Random(2)
    reads = [
        left[500:580],
        mutate_sequence(rng, left[900:1050], 0.05),
        mutate_sequence(rng, right[99:999], 0.1),
    ]
    lines = align_and_check(graph, reads, method=method)
    assert [[(line[5], line[11]) for line in read_lines] for read_lines in lines] == [
        [(">left", "60")],
        [(">left", "60")],
        [(">right", "60")],
    ]


@pytest.mark.parametrize("kind", ["universal", "sparse", "acyclic"])
@pytest.mark.parametrize("flank_length", [1000, 100_000])
@pytest.mark.parametrize("mode", ["local", "semiglobal"])
def test_unrelated_reads_get_no_confident_line(kind, flank_length, mode):
    graph, _, _ = build_tangled_graph(kind, flank_length)
    rng = random.Random(3)
    reads = [generate_dna(rng, length) for length in (40, 100, 150, 400) for _ in range(4)]
    lines = align_and_check(graph, reads, method="auto", mode=mode)
    assert {line[11] for read_lines in lines for line in read_lines} <= {"0"}


def test_exact_method_keeps_the_optimum_and_prefers_a_tie_outside_the_tangle():
    graph, left, _ = build_tangled_graph("universal", 1000)
    noisy, perfect = align_and_check(
        graph, [mutate_sequence(random.Random(4), left[:200], 0.05), left[300:400]]
    )
    assert (get_best_score(noisy), noisy[0][11]) == (2 * int(noisy[0][1]), "0")
    assert (perfect[0][5], perfect[0][11]) == (">left", "60")
    assert "ex:i:1" in perfect[0]


def test_read_through_a_tangle_is_one_confident_line():
    graph, left, right = build_tangled_graph("acyclic", 1000)
    read = left[-200:] + generate_dna(random.Random(5), 100) + right[:200]
    ((line,),) = align_and_check(graph, [read], method="auto")
    assert (line[2], line[3], line[11]) == ("0", "500", "60")
