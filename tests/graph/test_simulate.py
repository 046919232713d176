import collections
import itertools

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from reference.graph_files import convert_graph
from reference.graph_poa import compute_edit_distance

from strandwise.errors import InputError, TooLargeError
from strandwise.graph import load_graph, simulate, stats
from strandwise.seq.alphabet import reverse_complement
from strandwise.seq.readers import read_records


def get_true_sequence(graph, read):
    subsequence = graph.spell_path(graph.paths[graph.paths.names.index(read.haplotype)])[
        read.start : read.end
    ]
    return subsequence if read.strand == "+" else reverse_complement(subsequence)


@given(
    nodes=st.integers(1, 300),
    node_length=st.sampled_from([1, 1.5, 12, 400]),
    branching=st.floats(1, 1.9),
    cycles=st.integers(0, 3),
    structural_variants=st.integers(0, 6),
    haplotypes=st.integers(1, 5),
    repeats=st.sampled_from([0, 0.5]),
    satellites=st.sampled_from([0, 0.5]),
    seed=st.integers(0, 99),
)
def test_graph_matches_options_and_reads_match_positions(**options):
    try:
        simulation = simulate(reads=4, read_length=60, error=0, **options)
    except InputError as error:
        assume("cannot hold" not in str(error))
        raise
    graph, links, actual = (
        simulation.graph,
        convert_graph(simulation.graph).links,
        stats(simulation.graph),
    )
    assert (actual.nodes, actual.paths, actual.components) == (
        options["nodes"],
        options["haplotypes"],
        1,
    )
    assert actual.bases == round(options["nodes"] * options["node_length"])
    # A walk can turn around at each of two inversions, which closes a cycle.
    assert actual.cyclic == (options["cycles"] > 0 or options["structural_variants"] >= 6)
    assert (actual.reversing_links > 0) == (options["structural_variants"] >= 3)
    assert abs(actual.links - options["branching"] * actual.nodes) < 14
    assert all(
        set(itertools.pairwise(path)) <= links.keys()
        for path in convert_graph(graph).paths.values()
    )
    for read in simulation.reads:
        assert read.sequence == get_true_sequence(graph, read)
        assert graph.spell_path(read.handles)[read.offset :].startswith(read.sequence)


def test_the_error_rate():
    simulation = simulate(reads=20, read_length=1000, error=0.08)
    errors = [
        compute_edit_distance(x.sequence, get_true_sequence(simulation.graph, x))
        for x in simulation.reads
    ]
    assert sum(errors) / 20_000 == pytest.approx(0.08, abs=0.008)


def test_repeats_and_satellites_create_repeated_kmers():
    def measure_repeat_fraction(**options):
        graph = simulate(bases=100_000, haplotypes=1, reads=0, **options).graph
        text = graph.spell_path(graph.paths[0])
        counts = collections.Counter(
            text[position : position + 16] for position in range(len(text))
        )
        return sum(count for count in counts.values() if count > 1) / len(text)

    assert measure_repeat_fraction() < 0.001
    assert 0.05 < measure_repeat_fraction(repeats=0.4) < 0.4
    assert 0.15 < measure_repeat_fraction(satellites=0.2) < 0.2


def test_command(cli, tmp_path):
    graph, reads = tmp_path / "g.gfa", tmp_path / "reads.fa"
    options = "graph", "simulate", "--nodes", 50, "--cycles", 1, "--seed", 3
    assert cli(*options, "-o", graph, "--reads", 7, "--reads-output", reads).status == 0
    expected = simulate(nodes=50, cycles=1, seed=3, reads=7)
    assert (
        convert_graph(load_graph(graph))
        == convert_graph(expected.graph)
        != convert_graph(simulate(nodes=50).graph)
    )
    assert cli(*options).out == graph.read_text()
    for record, read in zip(read_records(reads), expected.reads, strict=True):
        assert record.sequence == read.sequence
        assert record.description.startswith(
            f"{read.haplotype}:{read.start}-{read.end}:{read.strand}"
        )
    assert "--reads-output" in cli(*options, "--reads", 7).err


@pytest.mark.parametrize(
    "options",
    [
        {"nodes": 0},
        {"nodes": 5, "bases": 5},
        {"branching": 3},
        {"error": float("nan")},
        {"cycles": 999},
    ],
)
def test_bad_options(options):
    with pytest.raises(InputError):
        simulate(**options)


def test_oversized_simulation_is_rejected():
    with pytest.raises(TooLargeError, match="GB"):
        simulate(nodes=10**9, haplotypes=10**5)
