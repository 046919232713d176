import gzip
import itertools
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import graph_files as reference

from strandwise.errors import InputError
from strandwise.graph import load_graph

GRAPHS = reference.generate_graphs(st.integers(1, 300).map(str))
SMALL_GRAPH = reference.read_gfa("S 3 ACGT\nS 5 GG\nL 3 + 5 - 0M\nL 5 + 5 + 0M\nP p 3+,5-,5- *")
ENCODERS = {
    "untagged": lambda graph: reference.encode_group(*reference.encode_protobuf_messages(graph)),
    "tagged": lambda graph: reference.encode_group(
        b"VG", *reference.encode_protobuf_messages(graph)
    ),
    "hash": reference.encode_hash_graph,
    "packed": reference.encode_packed_graph,
}


@pytest.fixture
def load_bytes(tmp_path):
    def load(content):
        (tmp_path / "g.vg").write_bytes(content)
        return load_graph(tmp_path / "g.vg")

    return load


@pytest.mark.parametrize("encoding", ENCODERS)
@given(GRAPHS)
def test_each_encoding(load_bytes, encoding, graph):
    assert reference.convert_graph(load_bytes(ENCODERS[encoding](graph))) == graph


@given(reference.generate_graphs(st.integers(1, 2**60).map(str), [0, 300]), st.randoms())
def test_messages_in_any_order_repeated_and_in_many_gzip_members(load_bytes, graph, rng):
    messages = reference.encode_protobuf_messages(graph)
    messages += rng.choices(messages, k=3)
    rng.shuffle(messages)
    groups = [
        reference.encode_group(b"VG"),
        *(reference.encode_group(b"VG", message) for message in messages),
    ]
    assert reference.convert_graph(load_bytes(b"".join(map(gzip.compress, groups)))) == graph


def test_an_encoding_wrapped_in_a_tagged_stream(load_bytes):
    inner = reference.encode_hash_graph(SMALL_GRAPH)
    assert (
        reference.convert_graph(
            load_bytes(reference.encode_group(b"HashGraph", inner[:50], inner[50:]))
        )
        == SMALL_GRAPH
    )


@pytest.mark.parametrize("encoding", ENCODERS)
def test_truncation_at_any_offset_is_detected(load_bytes, encoding):
    content = ENCODERS[encoding](SMALL_GRAPH)
    for size in range(4, len(content)):
        with pytest.raises(InputError, match=r"g\.vg, byte [\d,]+: .*truncated"):
            load_bytes(content[:size])


@pytest.mark.parametrize("encoding", ENCODERS)
@settings(max_examples=300)
@given(
    st.lists(
        st.tuples(st.floats(0, 0.99), st.binary(min_size=1, max_size=2) | st.just(b"\xff" * 9)),
        max_size=3,
    )
)
def test_corrupt_file_loads_or_raises_input_error(load_bytes, encoding, edits):
    content = bytearray(ENCODERS[encoding](SMALL_GRAPH))
    for fraction, noise in edits:
        position = int(fraction * len(content))
        content[position : position + len(noise)] = noise
    try:
        graph = load_bytes(content)
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert 0 < graph.lengths.min() <= graph.base_count <= 8 * len(content)
        assert all(0 <= x < 2 * len(graph) for x in [*graph.paths.steps, *graph.links.targets])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"GBZ \1\0\0\0", "GBZ.*vg convert"),
        (b"\xf6\xf5\x96\xa1\0\0", "XG.*vg convert"),
        (reference.encode_group(b"XG", b"\0\1"), "XG.*vg convert"),
        (reference.encode_group(b"GAM", b"\0\1"), "GAM"),
        (b"\x28\x11\x5c\x8f\0", "memory-mapped"),
        (bytes(1000), "unrecognized binary format"),
        (b"(MO8" + bytes(24) + b"\0\0\xff\xff\xff\xff\xff\xff" + bytes(99), "truncated"),
        (
            reference.encode_group(*reference.encode_protobuf_messages(SMALL_GRAPH)[1:]),
            "edge refers to node 3",
        ),
    ],
)
def test_unsupported_content_is_identified(load_bytes, content, message):
    with pytest.raises(InputError, match=message):
        load_bytes(content)


@pytest.mark.parametrize(
    ("name", "equivalent"),
    [
        ("graphs/cactus-brca2.vg", "graphs/cactus-brca2.gfa.gz"),
        ("graphs/cactus-brca2.pg", "graphs/cactus-brca2.gfa.gz"),
        ("formats/hla_b.vg", "formats/hla_b.gfa"),
        *(
            (f"formats/{stem}.{encoding}.vg", equivalent)
            for encoding in ("hash", "packed")
            for stem, equivalent in (
                ("DRB1-3123.seqwish", "graphs/DRB1-3123.seqwish.gfa.gz"),
                ("x.inv.edited", "formats/x.inv.gfa"),
                ("self_loops", "formats/self_loops.vg"),
                ("all.edited", "formats/all.vg"),
            )
        ),
    ],
)
def test_encodings_of_real_graphs_agree(data, name, equivalent):
    actual, expected = (
        reference.convert_graph(load_graph(data / "graph" / file)) for file in (name, equivalent)
    )
    assert actual == expected


@pytest.mark.parametrize("stem", ["all", "self_loops", "no_heads", "reversing_edge"])
def test_real_files_equal_their_json(data, stem):
    expected = json.loads((data / f"graph/formats/{stem}.json").read_text())
    links = {
        ((str(edge["from"]), "from_start" in edge), (str(edge["to"]), "to_end" in edge))
        for edge in expected["edge"]
    }
    graph = reference.convert_graph(load_graph(data / f"graph/formats/{stem}.vg"))
    assert graph.nodes == {str(node["id"]): node["sequence"] for node in expected["node"]}
    assert graph.links.keys() == links | set(map(reference.reverse_link, links))


@pytest.mark.parametrize("name", ["HGSVC-chr22.vg", "snp1kg-brca2-unsorted.vg"])
def test_real_paths_stored_out_of_order_follow_links(data, name):
    graph = reference.convert_graph(load_graph(data / "graph/graphs" / name))
    (steps,) = graph.paths.values()
    assert len(steps) > 4000
    assert set(itertools.pairwise(steps)) <= graph.links.keys()
