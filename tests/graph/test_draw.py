import io
import itertools
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import graph_files as reference

from strandwise.errors import InputError
from strandwise.graph import Graph, align, draw, load_graph, save_graph, simulate
from strandwise.graph.api import draw as draw_module
from strandwise.graph.formats.gfa_reader import read_gfa
from strandwise.graph.plotting import scene
from strandwise.graph.plotting.highlight import resolve_alignment
from strandwise.graph.plotting.node_layout import compute_layout

BUBBLES = Graph.from_nodes(
    {"a": "ACGT", "b": "G", "$c&": "T", "d": "CCCC", "e": "AA", "f": "TTT", "g": "G"},
    [(x + "+", y + "+") for x, y in ("ab", ("a", "$c&"), "bd", ("$c&", "d"), "de", "ef", "fg")],
    {"ref": ["a+", "b+", "d+", "e+", "f+", "g+"]},
)


def get_node_names(figure):
    return {text.get_text() for axes in figure.axes for text in axes.texts[1::2]}


def get_highlighted_names(figure):
    """Return the names of the nodes with orange boxes."""
    return {
        name.get_text()
        for axes in figure.axes
        for name, color in zip(axes.texts[1::2], axes.collections[0].get_facecolor(), strict=True)
        if color[0] == 1
    }


def assert_no_overlaps(graph):
    """No two nodes touch, and no link runs along a level through a node."""
    layout = compute_layout(graph, graph.lengths)
    for level in np.unique(layout.node_levels):
        left, right = (
            np.sort(side[layout.node_levels == level]) for side in (layout.left, layout.right)
        )
        assert (left[1:] > right[:-1]).all()
        start, stop = np.sort(layout.link_ends[:, layout.link_levels == level], axis=0)
        assert (np.searchsorted(right, start, "right") >= np.searchsorted(left, stop)).all()


@given(reference.generate_graphs(st.integers(0, 20).map(str)))
def test_any_small_graph_is_laid_out(reference_graph):
    text = "\n".join(reference.format_gfa_lines(reference_graph)).encode()
    assert_no_overlaps(read_gfa(text, io.BufferedReader(io.BytesIO()), ""))


def test_a_large_graph_is_wrapped_into_rows():
    graph = simulate(nodes=3000, cycles=3, structural_variants=9, reads=0).graph
    assert_no_overlaps(graph)
    limits = [axes.get_xlim() for axes in draw(graph, path="sample1#0#sim").axes]
    assert len(limits) > 10
    assert all(above[1] == below[0] for above, below in itertools.pairwise(limits))


@pytest.mark.parametrize("name", ["DRB1-3123", "DRB1-3123.tangled", "chr6.C4"])
def test_real_graphs(data, name):
    assert_no_overlaps(load_graph(data / f"graph/graphs/{name}.gfa.gz"))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"region": "ref:3-6", "context": 0}, {"a", "b", "$c&", "d"}),
        ({"region": "ref:9-11"}, {"d", "e", "f"}),
        ({"region": "g, f", "context": 0}, {"f", "g"}),
        ({"alignment": "<g<f", "zoom": True}, {"e", "f", "g"}),
    ],
)
def test_regions(options, expected):
    assert get_node_names(draw(BUBBLES, **options)) == expected


def test_a_region_of_a_walk_or_of_rgfa(tmp_path):
    segments = "S a AC SN:Z:chr SO:i:10 SR:i:0\nS b GT SN:Z:chr SO:i:12 SR:i:0\nL a + b + *\n"
    (tmp_path / "g.gfa").write_text(segments + "W s 0 c 1000 1004 >a>b")
    for region in ("chr:12-13", "s#0#c:1,002-1,003"):
        assert get_node_names(draw(tmp_path / "g.gfa", region=region, context=0)) == {"b"}


def test_alignments_and_paths_are_highlighted(tmp_path):
    rest = "\t9\t0\t9\t9\t9\t60\n"
    gaf = f"none\t9\t*\t*\t*\t*{rest}one\t9\t0\t9\t+\t>a>$c&{rest}two\t9\t0\t9\t+\t<e<d{rest}"
    (tmp_path / "a.gaf").write_text(gaf)
    assert get_highlighted_names(draw(BUBBLES, alignment=tmp_path / "a.gaf")) == {"a", "$c&"}
    assert get_highlighted_names(draw(BUBBLES, alignment=tmp_path / "a.gaf", read="two")) == {
        "d",
        "e",
    }
    assert get_highlighted_names(draw(BUBBLES, path="ref")) == set("abdefg")


def test_result_of_align_is_highlighted():
    (actual,) = align(BUBBLES, ["CGTTCCC"], method="exact", min_score=1)
    assert get_highlighted_names(draw(BUBBLES, alignment=actual)) == {"a", "$c&", "d"}


def test_too_many_nodes(monkeypatch):
    for module in (scene, draw_module):
        monkeypatch.setattr(module, "MAX_PLOT_NODES", 5)
    with pytest.raises(InputError, match="choose a region"):
        draw(BUBBLES)
    assert get_node_names(draw(BUBBLES, alignment=">g")) == {"f", "g"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"region": "chr1:1-2"}, "its paths are ref"),
        ({"region": "ref:90-99"}, "beyond the end"),
        ({"path": "other"}, "no path named 'other'; its 1 paths include ref"),
        ({"alignment": ">chr1:5-8"}, "chr1:5-8, which is not a node"),
        ({"zoom": True}, "zoom requires"),
        ({"output": "picture.jpg"}, "svg"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        draw(BUBBLES, **options)


def test_command_keeps_names_as_text(cli, tmp_path):
    save_graph(BUBBLES, tmp_path / "$x$.gfa")
    assert cli("graph", "draw", tmp_path / "$x$.gfa", "-o", tmp_path / "g.svg").status == 0
    texts = set(ElementTree.parse(tmp_path / "g.svg").getroot().itertext())
    assert {"$c&", "ACGT", "$x$.gfa: 7 nodes, 7 links, 16 bases"} <= texts


@pytest.mark.parametrize(
    "tag", ["cg:Z:20=45I60=2D8=50D10=", f"cs:Z::19*ac+{'a' * 45}:60-tt:8-{'c' * 50}:10"]
)
@pytest.mark.parametrize(
    ("walk", "insertion", "deletion"),
    [
        (">a>b", [[0.25, 0.25]], [[0.95, 1], [0, 0.45]]),
        ("<b<a", [[0.75, 0.75]], [[0.05, 0], [1, 0.55]]),
    ],
)
def test_long_gaps_are_shown(tmp_path, tag, walk, insertion, deletion):
    graph = Graph.from_nodes({"a": "AC" * 50, "b": "GT" * 50}, [("a+", "b+")])
    gaf = tmp_path / "a.gaf"
    gaf.write_text(f"r\t143\t0\t143\t+\t{walk}\t200\t5\t155\t98\t195\t60\t{tag}\n")
    gaps = resolve_alignment(graph, gaf, None).gaps
    assert [gap.length for gap in gaps] == [45, -50]
    np.testing.assert_allclose(gaps[0].ranges, insertion)
    np.testing.assert_allclose(gaps[1].ranges, deletion)
    figure = draw(graph, alignment=gaf)
    assert {"+45 bp", "-50 bp"} <= {text.get_text() for text in figure.axes[0].texts}
    assert {"insertion", "deletion"} <= {text.get_text() for text in figure.legends[0].texts}
