"""Reads GAF in segment names, or in the stable coordinates of an rGFA graph."""

import bisect
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from strandwise.errors import InputError
from strandwise.graph.model.path_alignment import PathAlignment
from strandwise.graph.model.sequence_graph import Graph
from strandwise.io.files import get_display_name, open_text

_STEP = re.compile(r"[<>][^<>]*")
_STABLE_STEP = re.compile(r"([<>])(.+):(\d+)-(\d+)")
_CS_OPERATION = re.compile(r":(\d+)|\*..|([=-])([A-Za-z]+)")
_MANDATORY_FIELDS = 12


class PathParser:
    """Converts the path field of GAF to handles."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._handles = {graph.format_handle(handle): handle for handle in range(2 * len(graph))}

    @cached_property
    def _stable_segments(self) -> dict[str, list[tuple[int, int]]]:
        """The (offset, node) pairs of each stable sequence, in ascending order."""
        segments: dict[str, list[tuple[int, int]]] = {}
        if tags := self._graph.rgfa_tags:
            columns = tags.offsets.tolist(), range(len(self._graph)), tags.name_indices.tolist()
            for offset, node, sequence in sorted(zip(*columns, strict=True)):
                if sequence >= 0:
                    segments.setdefault(tags.names[sequence], []).append((offset, node))
        return segments

    def _parse_step(self, step: str) -> list[int]:
        if step in self._handles:
            return [self._handles[step]]
        match = _STABLE_STEP.fullmatch(step)
        if segments := self._stable_segments.get(match[2] if match else step):
            if match:
                first, end = (bisect.bisect(segments, (int(match[n]), -1)) for n in (3, 4))
                segments = segments[first:end]
            handles = [2 * node for _, node in segments]
            if handles:
                return [handle ^ 1 for handle in handles[::-1]] if step[0] == "<" else handles
        raise ValueError(f"the graph has no segment {step.lstrip('<>')!r}")

    def parse_path(self, path: str) -> list[int]:
        """Return the handles of `path`, or raise a ValueError that names an unknown step."""
        steps = _STEP.findall(path) if path.startswith((">", "<")) else [path]
        try:
            return [self._handles[step] for step in steps]
        except KeyError:
            return [handle for step in steps for handle in self._parse_step(step)]


def _convert_cs_to_cigar(cs: str) -> str:
    """Return the operations of a cs string that consume the path, as M and D."""
    return "".join(
        f"{count or len(residues) or 1}{'D' if sign == '-' else 'M'}"
        for count, sign, residues in _CS_OPERATION.findall(cs)
    )


def read_gaf(path: Path) -> Iterator[PathAlignment]:
    """Yield the alignments of a GAF file, except for unaligned reads and secondary lines.

    Raises:
        InputError: A line is not GAF.
    """
    source = get_display_name(path)
    with open_text(path) as lines:
        for line_number, line in enumerate(lines, 1):
            fields = line.rstrip("\r\n").split("\t")
            if not line.strip() or (line[0] in "@#" and len(fields) < _MANDATORY_FIELDS):
                continue
            location = f"{source}, line {line_number}"
            if len(fields) < _MANDATORY_FIELDS or fields[4] not in ("+", "-", "*"):
                raise InputError(
                    f"{location}: expected GAF, with {_MANDATORY_FIELDS} tab-separated fields and "
                    "a strand in the fifth"
                )
            tags = {field[:2]: field[5:] for field in fields[_MANDATORY_FIELDS:]}
            if fields[5] == "*" or tags.get("tp") == "S":
                continue
            try:
                length, start, end, quality = (int(fields[index]) for index in (6, 7, 8, 11))
            except ValueError:
                raise InputError(f"{location}: fields 7, 8, 9 and 12 must be integers") from None
            cigar = tags.get("cg") or _convert_cs_to_cigar(tags.get("cs", ""))
            yield PathAlignment(location, fields[5], length, start, end, quality, cigar)
