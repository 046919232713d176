import csv

from strandwise.graph import Graph, stats
from strandwise.graph.results import GraphStats


def test_statistics_of_a_small_graph():
    nodes = {"a": "ACGTNN", "b": "GG", "c": "T", "d": "ACG", "alone": "C"}
    links = [("a+", "b+"), ("b+", "a+", 1), ("b+", "c-"), ("c+", "c-"), ("d+", "d+")]
    assert stats(Graph.from_nodes(nodes, links, {"p": ["a+", "b+"]})) == GraphStats(
        graph="",
        nodes=5,
        links=5,
        bases=13,
        paths=1,
        steps=2,
        mean_node_length=2.6,
        node_n50=3,
        longest_node=6,
        components=3,
        tips=3,
        self_loops=2,
        reversing_links=2,
        overlapping_links=1,
        cyclic=True,
        bases_on_cycles=11,
        ambiguous_bases=2,
        jumps=0,
    )


def test_command(cli, tmp_path):
    (tmp_path / "g.gfa").write_text("S\t1\tAC\nS\t2\tG\nL\t1\t+\t2\t-\t*\n")
    completed = cli("graph", "stats", tmp_path / "g.gfa", tmp_path / "g.gfa")
    first, second = csv.DictReader(completed.out.splitlines(), delimiter="\t")
    assert first == second
    assert (first["nodes"], first["mean_node_length"], first["cyclic"]) == ("2", "1.5", "no")


def test_every_shared_graph(data):
    rows = list(
        csv.DictReader((data / "graph/GRAPHS.tsv").read_text().splitlines(), delimiter="\t")
    )
    assert len(rows) > 40
    for row in rows:
        result = stats(data / "graph" / row["file"])
        on_cycles = round(100 * result.bases_on_cycles / result.bases)
        actual = (
            result.nodes,
            result.links,
            result.bases,
            result.paths,
            on_cycles,
            result.reversing_links,
        )
        columns = "nodes", "edges", "bases", "paths", "pct_bases_on_cycles", "reversing_edges"
        assert actual == tuple(int(row[column]) for column in columns), row["file"]
        assert result.cyclic == (row["cyclic"] == "yes")
