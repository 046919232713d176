import gzip
import io
import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import graph_files as reference

from strandwise import simd
from strandwise.errors import InputError
from strandwise.graph import Graph, align, load_graph, save_graph, simulate, stats
from strandwise.graph.formats.gfa_reader import read_gfa
from strandwise.graph.formats.gfa_writer import format_gfa
from strandwise.graph.model.sequence_graph import Walk

NAMES = st.integers(0, 20).map(str) | st.from_regex(r"[a-c0-9é+_.-]{1,6}|x{70}[01]", fullmatch=True)
GRAPHS = reference.generate_graphs(NAMES, [0, 0, 3, 500])
CLEAN_GFA = (
    "H\tVN:Z:1.1\nS\ta\tACGT\nS\tb\tGG\nL\ta\t+\tb\t-\t0M\nP\tp\ta+,b-\t*\nW\ts\t1\tc\t0\t6\t>a<b\n"
)


def parse_gfa(text, **options):
    content = text.encode() if isinstance(text, str) else text
    return read_gfa(b"", io.BufferedReader(io.BytesIO(content)), "g.gfa", **options)


@given(GRAPHS, st.randoms(), st.integers(1, 300), st.sampled_from(["\n", "\r\n", "\r"]))
def test_line_order_and_chunk_size_do_not_matter(nbytes, graph, rng, chunk_bytes, ending):
    lines = reference.format_gfa_lines(graph)
    rng.shuffle(lines)
    with simd.override_lane_defaults(nbytes=nbytes, checked=nbytes == 128):
        loaded_graph = parse_gfa(ending.join(lines), chunk_bytes=chunk_bytes)
    assert reference.convert_graph(loaded_graph) == graph
    assert list(reference.convert_graph(loaded_graph).nodes) == [
        x.split()[1] for x in lines if x[0] == "S"
    ]


@given(GRAPHS)
def test_written_gfa_round_trips(graph):
    text = b"".join(format_gfa(parse_gfa("\n".join(reference.format_gfa_lines(graph))))).decode()
    assert reference.read_gfa(text) == graph
    assert 2 * text.count("\nL") == len(graph.links) + sum(
        reference.reverse_link(x) == x for x in graph.links
    )


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN_GFA.split("\n", 1)[1],
        CLEAN_GFA.replace("\t", " "),
        CLEAN_GFA.replace("\t", "   "),
        CLEAN_GFA.replace("\n", " \t\r\n\n  "),
        CLEAN_GFA.replace("ACGT", "acgt\tLN:i:4\tXX:Z:two words"),
        CLEAN_GFA.replace("\t0M", ""),
        CLEAN_GFA.replace("0M", "*"),
        CLEAN_GFA.replace("0M", "OM"),
        CLEAN_GFA.replace("0M", "RC:i:3"),
        CLEAN_GFA.replace("b-\t*", "b-,\t4M,2M"),
        CLEAN_GFA + "# S\tc\tA\nJ\ta\t+\ta\t+\t*\nC\ta\t+\tb\t+\t0\t2M\nQ\tq\t>a\nSee you\n",
        CLEAN_GFA + "L\tb\t+\ta\t-\t0M",
    ],
)
def test_formatting_variants_give_the_same_graph(text, tmp_path):
    (tmp_path / "a b.txt").write_bytes(gzip.compress(text.encode()))
    assert reference.convert_graph(load_graph(tmp_path / "a b.txt")) == reference.read_gfa(
        CLEAN_GFA
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("L\ta\t+\tz\t+\t0M", "segment z has no S line"),
        ("W\ts\t2\tc\t0\t1\t>a>z", "segment z has no S line"),
        ("S\tz\t*\tLN:i:9", "segment z has no sequence"),
        ("S\tz\t\tLN:i:9", "segment z has no sequence"),
        ("S\ta\tT", "segment a is also on line 2"),
        ("L\ta\t+\tb\t+\t2M1D1M", "insertions or deletions"),
        ("L\ta\t+\tb\t+\t-2M", "overlap must be"),
        ("L\ta\t+\tb\t+\t99999999999999999999999M", "overlap must be"),
        ("L\ta\t+\tb", "L line has too few fields"),
        ("L\ta\tb\t+\t+\t0M", "orientations"),
        ("P\tq\ta+,b\t*", "steps must have"),
        ("W\ts\t2\tc\t0\t1\ta>b", "steps must have"),
        ("W\ts\t2\tc\tx\t1\t>a", "a W line needs"),
        ("S\tz\t*", "segment z has no sequence"),
        ("J\ta\t+\tz\t+\t5", "segment z has no S line"),
        ("J\ta\t+\tb\t+\t5M", "jump distance"),
        ("H\tVN:Z:2.0", "GFA 2"),
        ("S\tz\t4\tACGT", "GFA 2"),
    ],
)
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_malformed_line_is_reported(line, message, ending):
    with pytest.raises(InputError, match=rf"g\.gfa, line 7: .*{message}.*; "):
        parse_gfa((CLEAN_GFA + line + "\n").replace("\n", ending), chunk_bytes=5)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no segments"),
        (b"@read\nACGT\n+\nIIII\n", "FASTQ reads, not a graph"),
        (b">a\nACGT\n>a x\nAC\n", "two records have this name"),
        (b">a\n>b\nAC\n", "record a: a node needs a sequence"),
        (b"GFAZ\5\0\0\0" + bytes(40), "gfaz decompress"),
        (gzip.compress(b"BAM\1\0\0\0\0"), "BAM or CRAM file, not a graph"),
        (b"@HD\tVN:1.6\n", "SAM"),
        (b"##fileformat=VCFv4.2\n", "vg construct"),
        (b"r\t9\t0\t9\t+\t>a\t9\t0\t9\t9\t9\t60\n", "GAF"),
        (b"LOCUS       X 10 bp\n", "GenBank"),
        (b'{"node": [{"id": 1}]}', "vg view -J"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "unrecognized binary format"),
        (CLEAN_GFA.encode("utf-16"), "UTF-16"),
        (gzip.compress(CLEAN_GFA.encode())[:-12], "truncated"),
    ],
)
def test_foreign_formats_are_identified(content, message, tmp_path):
    (tmp_path / "g.gfa").write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_graph(tmp_path / "g.gfa")


@settings(max_examples=400)
@given(
    st.lists(
        st.tuples(
            st.integers(0, 100), st.integers(0, 3), st.text("SLPW\t\n\r <>+-,*0Ma:\xe9", max_size=3)
        ),
        max_size=5,
    )
)
def test_corrupt_text_loads_or_raises_input_error(edits):
    text = CLEAN_GFA.replace("GG", "GG\tSN:Z:c\tSO:i:4")
    for position, removed, added in edits:
        text = text[:position] + added + text[position + removed :]
    try:
        with simd.override_lane_defaults(nbytes=128, checked=True):
            graph = parse_gfa(text, chunk_bytes=16)
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert graph.lengths.min() > 0
        assert max([*graph.paths.steps, *graph.links.targets, 0]) < 2 * len(graph)
        assert len(graph.paths.offsets) == len(graph.paths) + 1


def test_walks_and_rgfa_tags_round_trip(tmp_path):
    text = "H\tVN:Z:1.1\nS\tx\tAC\tSN:Z:x\tSO:i:7\tSR:i:0\nS\tb\tG\nW\ts\t1\tc\t5\t8\t>x<b\n"
    graph = pickle.loads(pickle.dumps(parse_gfa(text)))
    assert graph.paths.walks == {0: Walk("s", "1", "c", 5, 8)}
    assert graph.paths.names == ("s#1#c:5-8",)
    assert graph.rgfa_tags.names == ("x",)
    assert graph.rgfa_tags.offsets.tolist() == [7, -1]
    save_graph(graph, tmp_path / "g.gfa")
    assert (tmp_path / "g.gfa").read_text() == text
    assert len(load_graph(tmp_path / "g.gfa", paths=False).paths) == 0


def test_name_table_grows():
    graph = reference.convert_graph(simulate(nodes=20_000, haplotypes=1, reads=0).graph)
    text = "\n".join(reversed(reference.format_gfa_lines(graph))) + f"\nS\t{'long' * 99_999}\tA"
    assert reference.convert_graph(parse_gfa(text)) == reference.read_gfa(text)


def test_spell_path_includes_each_overlap_once():
    graph = Graph.from_nodes(
        {"a": "acctt", "b": "TCAAGG", "c": "GA"}, [("a+", "b-", 4), ("b-", "c+", 2)]
    )
    assert graph.spell_path([0, 3, 4]) == "ACCTTGA"
    assert graph.format_handle(3) == "<b"


def test_real_files(data):
    files = sorted(data.glob("graph/*/*gfa*"))
    assert len(files) > 20
    for path in files:
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        graph = load_graph(path)
        assert reference.convert_graph(graph) == reference.read_gfa(content.decode()), path.name


ANNOTATED_GFA = """\
H\tVN:Z:1.2\tRS:Z:ref
S\ta\tACGT\tdp:f:3.5\tXX:Z:two words
S\tb\tGG
S\tc\tT\tLN:i:1
L\tb\t-\ta\t-\t1M\tL1:i:1\tL2:i:3
L\tb\t+\tc\t+\t0M
J\ta\t+\tb\t+\t100
J\tc\t-\ta\t+\t*\tSC:i:1
J\tb\t-\tc\t+\t-7
P\tlinked\ta+,b+\t*\tXY:i:2
P\tscaffold\tc-;a+;b+,c+\t.,100J,0M
P\tgapped\ta+;b+\t*
W\ts\t1\tc\t0\t3\t>b>c\tWT:Z:x
C\ta\t+\tc\t+\t3\t1M
# comment
"""


@pytest.mark.parametrize("chunk_bytes", [7, 1000])
def test_jumps_tags_and_other_lines_round_trip(chunk_bytes):
    graph = parse_gfa(ANNOTATED_GFA, chunk_bytes=chunk_bytes)
    assert b"".join(format_gfa(graph)).decode() == ANNOTATED_GFA
    assert (stats(graph).jumps, stats(graph).links) == (3, 2)
    lines = ANNOTATED_GFA.splitlines()
    reordered = parse_gfa("\n".join(reversed(lines)), chunk_bytes=chunk_bytes)
    assert sorted(b"".join(format_gfa(reordered)).decode().splitlines()) == sorted(lines)


def test_tags_survive_growth_of_the_name_table():
    text = "H\tVN:Z:1.0\n" + "".join(f"S\t{n}\tA\tRC:i:{n}\tSN:Z:c{n}\n" for n in range(5000))
    assert b"".join(format_gfa(parse_gfa("S\tx\tA\n" + text))).decode() == text.replace(
        "\n", "\nS\tx\tA\n", 1
    )


def test_invalid_gfa_from_the_first_release_loads_and_is_saved_as_valid_gfa(tmp_path):
    names = "1", "r\x01x", "\x02", "*", "\x00"
    text = "H\tVN:Z:1.0\nS\t1\tM\nS\t2\t*\nL\t1\t+\t2\t+\t0M\n"
    (tmp_path / "g.gfa").write_text(text + "".join(f"P\t{x}\t1+,2+\t*\n" for x in names))
    graph = load_graph(tmp_path / "g.gfa")
    assert graph.paths.names == names
    assert {graph.spell_path(graph.paths[index]) for index in range(len(names))} == {"M*"}
    saved = parse_gfa(b"".join(format_gfa(graph)))
    assert saved.paths.names == ("1.2", "r%01x", "%02", "%2A", "%00")


def test_conflicting_overlaps_are_reported(caplog):
    graph = parse_gfa("S a ACGT\nS b GTAA\nL a + b + 2M\nL b - a - 1M\n")
    assert graph.spell_path([0, 2]) == "ACGTAA"
    assert "<b<a, 2M is used and not 1M" in caplog.text


def test_fasta_is_a_graph_of_one_node_for_each_record(tmp_path):
    text = "\ufeff>chr1 first\r\nacgtacggattaca\r\nGGCATCAGT\r\n>2\r\nTTGACC\r\n"
    (tmp_path / "g.fa.gz").write_bytes(gzip.compress(text.encode()))
    graph = load_graph(tmp_path / "g.fa.gz")
    nodes = {"chr1": "ACGTACGGATTACAGGCATCAGT", "2": "TTGACC"}
    assert reference.convert_graph(graph) == (nodes, {}, {name: [(name, False)] for name in nodes})
    (alignment,) = align(graph, ["GATGCCTGTAATCC"], method="exact", min_score=1)
    assert (alignment.path, alignment.cigar) == ("<chr1", "14=")
