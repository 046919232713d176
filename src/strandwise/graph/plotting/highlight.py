"""Resolves the alignment that a plot highlights to handles of the graph."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from strandwise.errors import InputError
from strandwise.graph.model.sequence_graph import Graph
from strandwise.graph.plotting.region_selection import compute_walk_offsets
from strandwise.graph.results import GraphAlignment
from strandwise.io.files import get_display_name, open_text

MIN_LONG_GAP_LENGTH = 30
_CIGAR_OPERATION = re.compile(r"([0-9]{1,18})([MIDN=X])")
_CS_OPERATION = re.compile(r"([:*=+-])((?<=:)[0-9]{1,18}|(?<!:)[A-Za-z]+)")
_CS_CODES = {"+": "I", "-": "D"}
_GAF_STEP = re.compile(r"([<>])([^<>]+)")


class LongGap(NamedTuple):
    """An insertion in the read (a positive `length`) or a deletion (negative)."""

    length: int
    nodes: np.ndarray
    ranges: np.ndarray  # [node, 2]: the affected part, in fractions of the node's forward strand


class Highlight(NamedTuple):
    """A named walk to emphasize in a plot, with the long gaps of an alignment to it."""

    name: str
    handles: np.ndarray
    gaps: tuple[LongGap, ...] = ()


def _parse_operations(tags: list[str]) -> list[tuple[int, str]]:
    """Return the (length, CIGAR operation) pairs of a GAF record's cg tag, or else its cs tag."""
    values = {tag[:5]: tag[5:] for tag in tags}
    if "cg:Z:" in values:
        return [(int(length), code) for length, code in _CIGAR_OPERATION.findall(values["cg:Z:"])]
    return [
        (int(text) if code == ":" else 1 if code == "*" else len(text), _CS_CODES.get(code, "M"))
        for code, text in _CS_OPERATION.findall(values.get("cs:Z:", ""))
    ]


def _locate_long_gaps(
    graph: Graph, handles: np.ndarray, position: int, operations: list[tuple[int, str]]
) -> Iterator[LongGap]:
    """Yield the long gaps of an alignment that starts at `position` in the walk `handles`."""
    step_ends, node_lengths = compute_walk_offsets(graph, handles)[1:], graph.lengths
    for length, code in operations:
        end = position if code == "I" else position + length
        if code in "ID" and length >= MIN_LONG_GAP_LENGTH and end <= step_ends[-1]:
            last_step = step_ends.searchsorted(end)
            steps = np.arange(
                min(step_ends.searchsorted(position, "right"), last_step), last_step + 1
            )
            nodes = handles[steps] >> 1
            distances = step_ends[steps, None] - [position, end]  # to the end of each step
            ranges = np.clip(distances / node_lengths[nodes, None], 0, 1)
            ranges = np.where(handles[steps, None] & 1, ranges, 1 - ranges)
            yield LongGap(length if code == "I" else -length, nodes, ranges)
        position = end


def _find_gaf_record(path: Path, read: str | None) -> list[str]:
    """Return the fields of the file's first alignment, or of the first alignment of `read`."""
    source = get_display_name(path)
    with open_text(path) as lines:
        for line_number, line in enumerate(lines, 1):
            fields = line.rstrip("\n").split("\t")
            if not line.strip() or (line[0] in "@#" and len(fields) < 12):
                continue
            if len(fields) < 12:
                raise InputError(
                    f"{source}, line {line_number}: expected the 12 or more columns of GAF, but "
                    f"found {len(fields)}"
                )
            if fields[5] != "*" and read in (None, fields[0]):
                if not fields[7].isdecimal():
                    raise InputError(f"{source}, line {line_number}: column 8 must be an offset")
                return fields
    raise InputError(f"{source}: no alignment{f' of {read}' if read else 's'}; check the name")


def resolve_alignment(
    graph: Graph, alignment: GraphAlignment | str | os.PathLike[str], read: str | None
) -> Highlight:
    """Convert a result of `align`, steps such as `>1<2`, or a GAF file to a highlight."""
    if isinstance(alignment, GraphAlignment):
        name, walk = alignment.read, alignment.path
        start, operations = alignment.path_start, _parse_operations([f"cg:Z:{alignment.cigar}"])
    elif isinstance(alignment, str) and alignment.startswith((">", "<")):
        name, walk, start, operations = "alignment", alignment, 0, []
    else:
        fields = _find_gaf_record(Path(alignment), read)
        name, walk = fields[0], fields[5]
        start, operations = int(fields[7]), _parse_operations(fields[12:])
    node_indices, steps = graph.index_node_names(), _GAF_STEP.findall(walk)
    unknown_names = [node for _, node in steps if node not in node_indices] if steps else [walk]
    if unknown_names:
        raise InputError(
            f"{name} is aligned to {unknown_names[0]}, which is not a node of this graph; give the "
            "graph that it was aligned to, and GAF with segment names (minigraph's --vc)"
        )
    handles = np.array([2 * node_indices[node] + (sign == "<") for sign, node in steps])
    return Highlight(name, handles, tuple(_locate_long_gaps(graph, handles, start, operations)))
