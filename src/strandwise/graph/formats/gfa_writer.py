"""Writer for GFA 1.x. The header gives the lowest version that can represent the graph."""

import logging
import os
import string
import urllib.parse
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from strandwise.columns.ragged_array import take_rows
from strandwise.columns.row_formatter import format_columns, format_rows
from strandwise.columns.string_array import StringArray
from strandwise.graph.kernels.gfa_parser import UNKNOWN_DISTANCE
from strandwise.graph.model.sequence_graph import (
    EdgeRecords,
    Graph,
    compute_link_keys,
    make_names_unique,
)
from strandwise.io.atomic_write import open_binary_output
from strandwise.io.files import ENCODING_ERRORS
from strandwise.parallel import Progress

_BLOCK_ROW_COUNT = 1 << 18

_logger = logging.getLogger("strandwise")


def _split_into_blocks(row_count: int) -> Iterator[np.ndarray]:
    for start in range(0, row_count, _BLOCK_ROW_COUNT):
        yield np.arange(start, min(start + _BLOCK_ROW_COUNT, row_count))


def _get_handle_columns(
    graph: Graph, handles: np.ndarray, signs: str = "+-"
) -> tuple[StringArray, StringArray]:
    """Return the segment name and the orientation sign of each handle."""
    return StringArray.from_rows(graph.names)[handles >> 1], StringArray.from_rows(signs)[
        handles & 1
    ]


def _format_header(graph: Graph) -> bytes:
    has_jumps = len(graph.jumps.sources) or len(graph.paths.jump_steps)
    version = b"1.2" if has_jumps else b"1.1" if graph.paths.walks else b"1.0"
    tags = graph.annotations.header_tags.split(b"\t")[1:] if graph.annotations else []
    # A tag may occur once on a line, so repeated tags get H lines of their own.
    separator = b"\t" if len({tag[:2] for tag in tags}) == len(tags) else b"\nH\t"
    return separator.join([b"H\tVN:Z:" + version, *tags]) + b"\n"


def _format_segments(graph: Graph) -> Iterator[bytes]:
    columns = [StringArray.from_rows(graph.names), StringArray.from_rows(graph.sequences)]
    template = "S\t{}\t{}\n"
    if graph.annotations:
        columns.append(StringArray.from_rows(graph.annotations.segment_tags))
        template = "S\t{}\t{}{}\n"
    for nodes in _split_into_blocks(len(graph)):
        yield format_rows(template, *(column[nodes] for column in columns))


def _format_edges(
    graph: Graph,
    template: str,
    sources: np.ndarray,
    targets: np.ndarray,
    *columns: np.ndarray | StringArray,
) -> Iterator[bytes]:
    for rows in _split_into_blocks(len(sources)):
        yield format_rows(
            template,
            *_get_handle_columns(graph, sources[rows]),
            *_get_handle_columns(graph, targets[rows]),
            *(column[rows] for column in columns),
        )


def _format_links(graph: Graph) -> Iterator[bytes]:
    """Links with tags keep their orientation, because tags such as L1 and L2 depend on it."""
    sources, targets, overlaps = graph.links.get_canonical_edges()
    tagged = graph.annotations.tagged_links if graph.annotations else EdgeRecords()
    if len(tagged.sources):
        template, tags = "L\t{}\t{}\t{}\t{}\t{}M{}\n", StringArray.from_rows(tagged.tags)
        yield from _format_edges(
            graph, template, tagged.sources, tagged.targets, tagged.lengths, tags
        )
        tagged_keys = compute_link_keys(tagged.sources, tagged.targets)
        is_untagged = ~np.isin(compute_link_keys(sources, targets), tagged_keys)
        sources, targets, overlaps = (x[is_untagged] for x in (sources, targets, overlaps))
    yield from _format_edges(graph, "L\t{}\t{}\t{}\t{}\t{}M\n", sources, targets, overlaps)


def _format_jumps(graph: Graph) -> Iterator[bytes]:
    jumps = graph.jumps
    distances = StringArray.from_rows(
        ["*" if x == UNKNOWN_DISTANCE else str(x) for x in jumps.lengths.tolist()]
    )
    template, tags = "J\t{}\t{}\t{}\t{}\t{}{}\n", StringArray.from_rows(jumps.tags)
    return _format_edges(graph, template, jumps.sources, jumps.targets, distances, tags)


def _escape_name(name: str) -> str:
    """Percent-encode what the GFA name pattern `[!-)+-<>-~][!-~]*` excludes."""
    escaped = urllib.parse.quote(name, safe=string.punctuation, errors=ENCODING_ERRORS) or "path"
    return f"%{ord(escaped[0]):02X}{escaped[1:]}" if escaped[0] in "*=" else escaped


def _choose_path_names(graph: Graph) -> dict[int, str]:
    """Return a valid name for each P line, by path index. Segments share the namespace of paths."""
    names = {i: name for i, name in enumerate(graph.paths.names) if i not in graph.paths.walks}
    if not names:
        return {}
    escaped_names = [_escape_name(name) for name in names.values()]
    # Decode only the segment names that could collide: a graph may have millions.
    segment_names = StringArray.from_rows(graph.names)
    may_collide = np.isin(
        segment_names.data[segment_names.starts], [ord(name[0]) for name in escaped_names]
    ) & (segment_names.lengths >= min(map(len, escaped_names)))
    valid_names = list(make_names_unique(escaped_names, segment_names[may_collide].tolist()))
    renamed = [pair for pair in zip(names.values(), valid_names, strict=True) if pair[0] != pair[1]]
    if renamed:
        _logger.warning(
            "renamed %d path(s), such as %r to %r: GFA names must be unique printable ASCII",
            len(renamed),
            *renamed[0],
        )
    return dict(zip(names, valid_names, strict=True))


def _format_paths(graph: Graph) -> Iterator[bytes]:
    paths, handles = graph.paths, np.arange(2 * len(graph))
    path_names = _choose_path_names(graph)
    path_fields = graph.annotations.path_fields if graph.annotations else {}
    if paths.walks:
        walk_steps = format_columns(
            "{}{}", *_get_handle_columns(graph, handles, "><")[::-1]
        ).to_ragged()
    if path_names:
        path_steps = format_columns("{}{},", *_get_handle_columns(graph, handles)).to_ragged()
    with Progress("writing paths", len(paths.steps), "steps") as progress:
        for index in range(len(paths)):
            suffix = path_fields.get(index, "")
            if walk := paths.walks.get(index):
                prefix = "\t".join(["W", *("*" if field is None else str(field) for field in walk)])
                step_bytes = take_rows(walk_steps, paths[index]).data
            else:
                prefix, steps = f"P\t{path_names[index]}", take_rows(path_steps, paths[index])
                steps.data[steps.offsets[paths.get_jump_steps(index)] - 1] = ord(";")
                step_bytes = steps.data[:-1]
                if not suffix or suffix[3:4] == ":":  # the overlaps column was not stored
                    suffix = "\t*" + suffix
            yield b"%s\t%s%s\n" % (
                prefix.encode("utf-8", ENCODING_ERRORS),
                step_bytes.data if len(step_bytes) else b"*",
                suffix.encode("utf-8", ENCODING_ERRORS),
            )
            progress.advance(len(paths[index]))


def format_gfa(graph: Graph, header: bool = True) -> Iterator[bytes]:
    """Yield the graph's GFA text in chunks, with an H line unless `header` is False."""
    if header:
        yield _format_header(graph)
    yield from _format_segments(graph)
    yield from _format_links(graph)
    yield from _format_jumps(graph)
    yield from _format_paths(graph)
    if graph.annotations and graph.annotations.other_lines:
        yield graph.annotations.other_lines + b"\n"


def save_graph(graph: Graph, path: str | os.PathLike[str]) -> None:
    """Write a graph as GFA, with every record and tag of the GFA file that it was read from.

    Path names that GFA forbids are percent-encoded or given a numeric suffix, with a warning.

    Args:
        graph: The graph.
        path: The output file, which is compressed if it ends in .gz, .bz2, .xz or .zst; or "-".

    Raises:
        InputError: The file cannot be written.
    """
    with open_binary_output(Path(path)) as stream:
        stream.writelines(format_gfa(graph))
