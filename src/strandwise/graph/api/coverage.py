"""`coverage`: the read depth of a graph's nodes or paths."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal, overload

from strandwise.columns.string_array import StringArray
from strandwise.errors import InputError
from strandwise.graph.algorithms.depth import DepthCounter
from strandwise.graph.formats.detection import GraphSource, load_graph
from strandwise.graph.formats.gaf_reader import PathParser, read_gaf
from strandwise.graph.model.path_alignment import PathAlignment
from strandwise.graph.model.path_coordinates import require_paths
from strandwise.graph.model.sequence_graph import Graph
from strandwise.graph.results import GraphAlignment, NodeCoverage, PathCoverage
from strandwise.io.files import get_display_name
from strandwise.parallel import Progress, group_by_cost
from strandwise.results import Results

BATCH_CHARACTERS = 1 << 19

Alignments = str | os.PathLike[str] | Iterable[GraphAlignment]


def _convert_alignments(alignments: Iterable[GraphAlignment]) -> Iterator[PathAlignment]:
    for item in alignments:
        if item.path:
            coordinates = item.path_length, item.path_start, item.path_end
            yield PathAlignment(
                f"read {item.read}", item.path, *coordinates, item.mapping_quality, item.cigar
            )


def _count_depth(graph: Graph, alignments: Alignments, min_quality: int) -> DepthCounter:
    if isinstance(alignments, str | os.PathLike):
        source, records = get_display_name(Path(alignments)), read_gaf(Path(alignments))
    else:
        source, records = "the input", _convert_alignments(alignments)
    counter, parser, count = DepthCounter(graph), PathParser(graph), 0

    def parse_walk(record: PathAlignment) -> list[int]:
        try:
            return parser.parse_path(record.path)
        except ValueError as error:
            raise counter.build_mismatch_error(record, str(error)) from None

    selected = (record for record in records if record.mapping_quality >= min_quality)
    with Progress("counting", unit="alignments") as progress:
        for batch in group_by_cost(selected, BATCH_CHARACTERS, lambda item: len(item.path) + 50):
            counter.add_alignments(batch, list(map(parse_walk, batch)))
            count += len(batch)
            progress.advance(len(batch))
    if not count:
        condition = f" with a mapping quality of at least {min_quality}" if min_quality else ""
        raise InputError(f"{source} has no aligned read{condition}")
    return counter


@overload
def coverage(
    graph: GraphSource,
    alignments: Alignments,
    *,
    paths: Literal[False] = False,
    min_quality: int = 0,
) -> Results[NodeCoverage]: ...
@overload
def coverage(
    graph: GraphSource, alignments: Alignments, *, paths: Literal[True], min_quality: int = 0
) -> Results[PathCoverage]: ...
@overload
def coverage(
    graph: GraphSource, alignments: Alignments, *, paths: bool, min_quality: int = 0
) -> Results[NodeCoverage] | Results[PathCoverage]: ...
def coverage(
    graph: GraphSource, alignments: Alignments, *, paths: bool = False, min_quality: int = 0
) -> Results[NodeCoverage] | Results[PathCoverage]:
    """Compute the read depth of each node or path of a graph.

    A base is covered by each read base that is aligned to it, on either strand. Deletions and
    secondary alignments do not count.

    Args:
        graph: The path of a graph file, or a graph from `load_graph`.
        alignments: The path of a GAF file from any aligner, or the results of `align`.
        paths: Whether to report the graph's paths instead of its nodes.
        min_quality: Alignments with a lower mapping quality are ignored.

    Returns:
        One result for each node or path, in the order of the graph file.

    Raises:
        InputError: The alignments are invalid or were made for another graph, none is aligned, or
            `paths` is set and the graph has none.
    """
    graph = load_graph(graph, paths=paths)
    if paths:
        require_paths(graph, "depth by path")
    counter = _count_depth(graph, alignments, min_quality)
    result_type: Any = PathCoverage if paths else NodeCoverage
    values: tuple[Any, ...]
    if paths:
        values = StringArray.from_rows(graph.paths.names), *counter.summarize_paths()
    else:
        values = StringArray.from_rows(graph.names), graph.lengths, *counter.summarize_nodes()
    columns = dict(zip(result_type.__dataclass_fields__, values, strict=True))
    return Results.from_batches(
        result_type, [columns], lambda _: map(result_type, *(column.tolist() for column in values))
    )
