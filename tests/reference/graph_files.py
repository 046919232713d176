"""Graphs as Python dictionaries, with reference readers and writers of their file formats."""

import itertools
import re
from typing import NamedTuple

from hypothesis import strategies as st


class ReferenceGraph(NamedTuple):
    """A step is `(name, is_reverse)`. `links` has each link's overlap, in both orientations."""

    nodes: dict
    links: dict
    paths: dict


def reverse_link(link):
    return tuple((name, not reverse) for name, reverse in reversed(link))


def convert_graph(graph):
    def decode_handle(handle):
        return graph.names[handle >> 1], bool(handle & 1)

    links = zip(graph.links.sources, graph.links.targets, graph.links.overlaps, strict=True)
    return ReferenceGraph(
        {graph.names[node]: graph.sequences[node] for node in range(len(graph))},
        {
            (decode_handle(source), decode_handle(target)): overlap
            for source, target, overlap in links
        },
        {
            name: list(map(decode_handle, graph.paths[n]))
            for n, name in enumerate(graph.paths.names)
        },
    )


def read_gfa(text):
    graph = ReferenceGraph({}, {}, {})
    for record_type, *fields in filter(None, map(str.split, text.splitlines())):
        if record_type == "S":
            graph.nodes[fields[0]] = fields[1].upper()
        elif record_type == "L":
            link = (fields[0], fields[1] == "-"), (fields[2], fields[3] == "-")
            overlap = int(fields[4].strip("*M") or 0)
            graph.links[reverse_link(link)] = graph.links.setdefault(link, overlap)
        elif record_type == "P":
            steps = re.findall(r"(.+?)([+-])(?:[,;]|$)", fields[1])
            graph.paths[fields[0]] = [(name, sign == "-") for name, sign in steps]
        elif record_type == "W":
            steps = re.findall(r"([<>])([^<>]+)", fields[5])
            graph.paths["#".join(fields[:3])] = [(name, sign == "<") for sign, name in steps]
    return graph


def format_gfa_lines(graph):
    lines = [f"S\t{name}\t{sequence}" for name, sequence in graph.nodes.items()]
    for ((a, a_reverse), (b, b_reverse)), overlap in graph.links.items():
        lines.append(f"L\t{a}\t{'+-'[a_reverse]}\t{b}\t{'+-'[b_reverse]}\t{overlap}M")
    for path, steps in graph.paths.items():
        if "#" in path:
            walk = "".join("><"[reverse] + name for name, reverse in steps)
            lines.append("\t".join(["W", *path.split("#"), "0", "*", walk]))
        else:
            lines.append(
                f"P\t{path}\t{','.join(name + '+-'[reverse] for name, reverse in steps)}\t*"
            )
    return lines


@st.composite
def generate_graphs(draw, names, overlaps=(0,)):
    sequence = st.text("ACGTN", min_size=1, max_size=200)
    nodes = draw(st.dictionaries(names, sequence, min_size=1, max_size=8))
    steps = st.tuples(st.sampled_from(list(nodes)), st.booleans())
    links = {}
    for link in draw(st.lists(st.tuples(steps, steps), max_size=12)):
        links[link] = links[reverse_link(link)] = draw(st.sampled_from(overlaps))
    path_names = st.sampled_from(["x", "chr1:5-9", "a#1#c", "b#0#c"])
    return ReferenceGraph(
        nodes, links, draw(st.dictionaries(path_names, st.lists(steps, min_size=1)))
    )


def _encode_handle(step):
    return 2 * int(step[0]) + step[1]


def _list_successors(graph, name, reverse):
    return [_encode_handle(target) for source, target in graph.links if source == (name, reverse)]


def encode_varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + encode_varint(value >> 7)


def _encode_message(*fields):
    """Fields are numbered from 1. Zeros are left out."""
    return b"".join(
        encode_varint(8 * number) + encode_varint(value)
        if isinstance(value, int)
        else encode_varint(8 * number + 2) + encode_varint(len(value)) + value
        for number, value in enumerate(fields, 1)
        if value
    )


def encode_group(*items):
    return encode_varint(len(items)) + b"".join(encode_varint(len(item)) + item for item in items)


def encode_protobuf_messages(graph):
    """Return a message for each node, link and step, so that they can be shuffled."""
    messages = [
        _encode_message(_encode_message(text.encode(), 0, int(name)))
        for name, text in graph.nodes.items()
    ]
    for (a, b), overlap in graph.links.items():
        messages.append(
            _encode_message(0, _encode_message(int(a[0]), int(b[0]), a[1], b[1], overlap))
        )
    for path, steps in graph.paths.items():
        for rank, (name, reverse) in enumerate(steps, 1):
            mapping = _encode_message(_encode_message(int(name), 0, 0, reverse), 0, 0, 0, rank)
            messages.append(_encode_message(0, 0, _encode_message(path.encode(), mapping)))
    return messages


def encode_hash_graph(graph):
    def encode_integers(*values):
        return b"".join(value.to_bytes(8, "big") for value in values)

    ids = list(map(int, graph.nodes))
    content = b"(MO8" + encode_integers(max(ids), min(ids), len(graph.paths) + 1, len(ids))
    for name, sequence in graph.nodes.items():
        content += encode_integers(int(name), len(sequence)) + sequence.encode()
        for side in (_list_successors(graph, name, True), _list_successors(graph, name, False)):
            content += encode_integers(len(side), *side)
    content += encode_integers(len(graph.paths))
    for number, (path, steps) in enumerate(graph.paths.items()):
        content += b"\0" + encode_integers(number, len(path)) + path.encode()
        content += encode_integers(len(steps), *map(_encode_handle, steps))
    return content


def _encode_integers(*values):
    return b"".join(value.to_bytes(8, "little") for value in values)


def _encode_vector(values):
    width = max([*values, 1]).bit_length()
    packed, bits = sum(value << n * width for n, value in enumerate(values)), len(values) * width
    return (
        _encode_integers(len(values), bits)
        + bytes([width])
        + packed.to_bytes(-(-bits // 64) * 8, "little")
    )


def _encode_paged_vector(values, size=4):
    def encode_value(value, anchor):
        difference = value - anchor
        return value and (difference + difference // 4 + 1 if difference >= 0 else -5 * difference)

    pages = [(values[n : n + size] + [0] * size)[:size] for n in range(0, len(values), size)]
    encoded_pages = b"".join(
        _encode_vector([encode_value(value, page[0]) for value in page]) for page in pages
    )
    return (
        _encode_integers(len(values), size)
        + _encode_vector([page[0] for page in pages])
        + encoded_pages
    )


def encode_packed_graph(graph):
    def encode_ranges(texts):
        lengths = list(map(len, texts))
        return _encode_paged_vector(
            [*itertools.accumulate(lengths, initial=0)][:-1]
        ) + _encode_vector(lengths)

    ids, heads, edges = list(map(int, graph.nodes)), [], []
    for name, reverse in itertools.product(graph.nodes, (True, False)):
        heads.append(0)
        for handle in _list_successors(graph, name, reverse):
            edges += [handle, heads[-1]]
            heads[-1] = len(edges) // 2
    records = [ids.index(n) + 1 if n in ids else 0 for n in range(min(ids), max(ids) + 1)]
    content = (
        b"\xb7\x9e\xf7\x5d" + _encode_integers(max(ids), min(ids)) + _encode_paged_vector(heads)
    )
    content += encode_ranges(graph.nodes.values()) + _encode_paged_vector(edges)
    content += _encode_integers(1, len(records)) + _encode_vector(records[-1:] + records[:-1])
    content += (
        _encode_vector(list(map("ACGTN".index, "".join(graph.nodes.values()))))
        + _encode_paged_vector([]) * 4
    )
    content += (
        _encode_integers(128)
        + bytes(range(128))
        + _encode_vector(list("".join(graph.paths).encode()))
    )
    zeros, lengths = _encode_vector([0] * len(graph.paths)), list(map(len, graph.paths.values()))
    content += encode_ranges(graph.paths) + zeros * 2
    content += _encode_paged_vector([1] * len(lengths)) + _encode_paged_vector(lengths) + zeros
    for steps in graph.paths.values():
        step_links = [x for n in range(len(steps)) for x in (n, (n + 1) % len(steps) + 1)]
        for values in (step_links, list(map(_encode_handle, steps))):
            content += _encode_vector(values[:4]) + _encode_paged_vector(values[4:])
    return content + bytes(48)
