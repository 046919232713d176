"""A bidirected sequence graph in flat arrays.

Nodes are numbered from 0 in file order. A *handle* is a node with an orientation:
`2 * node + is_reverse`, so `handle ^ 1` is the same node on the opposite strand.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from strandwise.columns.ragged_array import RaggedArray, compute_offsets, expand_row_indices
from strandwise.columns.row_formatter import format_columns
from strandwise.columns.string_array import StringArray
from strandwise.errors import InputError
from strandwise.seq.alphabet import reverse_complement
from strandwise.seq.records import SequenceBatch

MAX_NODE_COUNT = 2**30 - 1  # so that a handle fits in 32 bits


def format_node_ids(numbers: np.ndarray) -> RaggedArray:
    """Return non-negative integers as decimal node names."""
    return format_columns("{}", numbers).to_ragged()


def make_names_unique(names: Iterable[str], reserved: Iterable[str] = ()) -> Iterator[str]:
    """Yield the names, adding the suffix .2, .3, ... to those that repeat or are `reserved`."""
    counts = dict.fromkeys(reserved, 1)
    for name in names:
        unique_name = name
        while unique_name in counts:
            counts[name] += 1
            unique_name = f"{name}.{counts[name]}"
        counts[unique_name] = 1
        yield unique_name


def compute_link_keys(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return an int64 key for each link that only the link and its reverse complement share."""
    sources, targets = sources.astype(np.int64), targets.astype(np.int64)
    return np.minimum(sources << 32 | targets, (targets ^ 1) << 32 | sources ^ 1)


@dataclass(frozen=True, eq=False)
class Links:
    """The successors of handle h are `targets[offsets[h]:offsets[h + 1]]`, in ascending order.

    Each link a -> b is stored with its reverse complement b^1 -> a^1, so the predecessors of h are
    the flipped successors of h^1. With an overlap of n, the first n bases of the target repeat the
    end of the source. Assemblers write overlaps as long as a node, and longer.
    """

    offsets: np.ndarray  # int64, two for each node and one more
    targets: np.ndarray  # int32
    overlaps: np.ndarray  # int32, parallel to `targets`

    @classmethod
    def from_edges(
        cls,
        node_count: int,
        sources: np.ndarray,
        targets: np.ndarray,
        overlaps: np.ndarray | None = None,
    ) -> Self:
        """Build from handle pairs on either strand. A repeated link keeps its first overlap."""
        sources, targets = sources.astype(np.int64), targets.astype(np.int64)
        keys = np.stack([sources << 32 | targets, (targets ^ 1) << 32 | sources ^ 1], 1).ravel()
        if overlaps is not None and overlaps.any():
            keys, first_indices = np.unique(keys, return_index=True)
            overlaps = overlaps[first_indices >> 1].astype(np.int32)
        else:
            keys.sort()
            keys = keys[np.diff(keys, prepend=-1) != 0]
            overlaps = np.zeros(len(keys), np.int32)
        degrees = np.bincount(keys >> 32, minlength=2 * node_count)
        return cls(compute_offsets(degrees), keys.astype(np.int32), overlaps)

    @property
    def sources(self) -> np.ndarray:
        """The source handle of each entry of `targets`."""
        return expand_row_indices(self.offsets)

    def get_canonical_edges(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each link's source, target and overlap once, on the forward strand if possible."""
        sources, targets = self.sources, self.targets
        is_reversing = (sources ^ targets) & 1 == 1
        is_canonical = np.where(is_reversing, sources <= targets ^ 1, sources & 1 == 0)
        return sources[is_canonical], targets[is_canonical], self.overlaps[is_canonical]

    def get_successors(self, handle: int) -> np.ndarray:
        """Return the handles that `handle` links to."""
        return self.targets[self.offsets[handle] : self.offsets[handle + 1]]

    def get_overlap(self, source: int, target: int) -> int | None:
        """Return the overlap of a link, or None if there is no such link."""
        indices = self.offsets[source] + np.flatnonzero(self.get_successors(source) == target)
        return int(self.overlaps[indices[0]]) if len(indices) else None


class Walk(NamedTuple):
    """The metadata fields of a W line. `start` and `end` are None for `*`."""

    sample: str
    haplotype: str
    contig: str
    start: int | None = None
    end: int | None = None

    @property
    def name(self) -> str:
        """`sample#haplotype#contig`, with the range if it does not begin at 0."""
        contig_name = f"{self.sample}#{self.haplotype}#{self.contig}"
        return f"{contig_name}:{self.start}-{self.end}" if self.start else contig_name


@dataclass(frozen=True, eq=False)
class Paths:
    """P and W lines: path n is the handles `steps[offsets[n]:offsets[n + 1]]`.

    Consecutive steps need not be linked: a path may jump, and files are not always consistent.
    """

    names: tuple[str, ...] = ()
    steps: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int32))
    offsets: np.ndarray = field(default_factory=lambda: np.zeros(1, np.int64))
    walks: Mapping[int, Walk] = field(default_factory=dict)  # the W lines, by path index
    # Ascending indices into `steps` of the steps that a jump (`;` in a P line) leads to.
    jump_steps: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))

    @classmethod
    def from_steps(cls, names: Iterable[str], steps: list[np.ndarray]) -> Self:
        """Build from one array of handles for each path."""
        all_steps = np.concatenate([np.zeros(0, np.int32), *steps], dtype=np.int32)
        return cls(
            tuple(names), all_steps, compute_offsets(np.array(list(map(len, steps)), np.int64))
        )

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int) -> np.ndarray:
        return self.steps[self.offsets[index] : self.offsets[index + 1]]

    def get_jump_steps(self, index: int) -> np.ndarray:
        """Return the indices, within path `index`, of the steps that a jump leads to."""
        start, stop = np.searchsorted(self.jump_steps, self.offsets[index : index + 2])
        return self.jump_steps[start:stop] - self.offsets[index]


@dataclass(frozen=True, eq=False)
class RgfaTags:
    """rGFA's tags for each node: `names[name_indices[node]]` is SN. A missing tag is -1."""

    names: tuple[str, ...]
    name_indices: np.ndarray
    offsets: np.ndarray  # SO
    ranks: np.ndarray  # SR


@dataclass(frozen=True, eq=False)
class EdgeRecords:
    """L or J lines in file order and orientation, as parallel arrays."""

    sources: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int32))  # handles
    targets: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int32))
    # The overlap of a link, or the distance of a jump.
    lengths: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    tags: RaggedArray = field(default_factory=lambda: RaggedArray.from_strings([]))


@dataclass(frozen=True, eq=False)
class GfaAnnotations:
    """GFA content that no algorithm uses, kept for `save_graph`. Each field begins with its tab."""

    header_tags: bytes
    segment_tags: RaggedArray  # for each node
    tagged_links: EdgeRecords
    path_fields: Mapping[int, str]  # the fields after the steps, by path index
    other_lines: bytes  # comments, containments and unknown record types


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """A bidirected sequence graph. `len(graph)` is its node count.

    Attributes:
        names: The name of each node.
        sequences: The forward sequence of each node, in upper case and never empty.
        links: The adjacency lists of the handles, `2 * node + is_reverse`.
        paths: The paths and walks. `paths[n]` is the handles of the path `paths.names[n]`.
        rgfa_tags: The stable coordinates of an rGFA file, or None.
        source: The file name, for messages.
        jumps: The J lines. They are gaps, which no alignment crosses.
        annotations: The tags and other records that `save_graph` writes back, or None.
    """

    names: RaggedArray
    sequences: RaggedArray
    links: Links
    paths: Paths = field(default_factory=Paths)
    rgfa_tags: RgfaTags | None = None
    source: str = ""
    jumps: EdgeRecords = field(default_factory=EdgeRecords)
    annotations: GfaAnnotations | None = None

    @classmethod
    def from_nodes(
        cls,
        nodes: Mapping[str, str],
        links: Iterable[tuple[str, str] | tuple[str, str, int]] = (),
        paths: Mapping[str, Iterable[str]] | None = None,
    ) -> Self:
        """Build a small graph from Python values.

        Args:
            nodes: The sequence of each node, by name, such as `{"a": "AC", "b": "T"}`.
            links: Pairs of oriented nodes, such as `("a+", "b-")`, with an optional overlap.
            paths: The oriented nodes of each path, by name, such as `{"p": ["a+", "b-"]}`.

        Returns:
            The graph.

        Raises:
            InputError: There is no node, a sequence is empty, or an oriented node is invalid.
        """
        if not nodes or not all(nodes.values()):
            raise InputError("a graph needs at least one node, and each node a sequence")
        node_indices = {name: node for node, name in enumerate(nodes)}

        def parse_step(step: str) -> int:
            if step[:-1] not in node_indices or step[-1] not in "+-":
                raise InputError(f"{step!r} must be a node's name followed by + or -")
            return 2 * node_indices[step[:-1]] + (step[-1] == "-")

        rows = [(parse_step(link[0]), parse_step(link[1]), sum(link[2:])) for link in links]
        paths = paths or {}
        path_steps = [np.fromiter(map(parse_step, steps), int) for steps in paths.values()]
        return cls(
            RaggedArray.from_strings(list(nodes)),
            RaggedArray.from_strings([sequence.upper() for sequence in nodes.values()]),
            Links.from_edges(len(nodes), *np.array(rows, np.int64).reshape(-1, 3).T),
            Paths.from_steps(paths, path_steps),
        )

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return f"Graph({len(self)} nodes, {self.base_count} bases, {len(self.paths)} paths)"

    @property
    def lengths(self) -> np.ndarray:
        """The length of each node."""
        return np.diff(self.sequences.offsets)

    @property
    def base_count(self) -> int:
        """The total length of the nodes."""
        return int(self.sequences.offsets[-1])

    @property
    def batch(self) -> SequenceBatch:
        """The nodes as sequence records, for alphabet inference and encoding."""
        return SequenceBatch(self.names, self.sequences, source=self.source)

    def drop_paths(self) -> Self:
        """Return a copy without paths and annotations, which is cheaper to send to a worker."""
        return replace(self, paths=Paths(), annotations=None)

    def index_node_names(self) -> dict[str, int]:
        """Return a mapping from node name to node index."""
        return {name: node for node, name in enumerate(StringArray.from_rows(self.names).tolist())}

    def format_handle(self, handle: int) -> str:
        """Return `handle` in the notation of GAF and W lines: `>name` or `<name`."""
        return "><"[handle & 1] + self.names[handle >> 1]

    def spell_path(self, handles: Iterable[int]) -> str:
        """Return the sequence of a walk along `handles`, with each overlap included once."""
        parts, previous = [], None
        has_overlaps = self.links.overlaps.any()
        for handle in handles:
            sequence, overlap = self.sequences[handle >> 1], None
            if has_overlaps and previous is not None:
                overlap = self.links.get_overlap(previous, handle)
            parts.append((reverse_complement(sequence) if handle & 1 else sequence)[overlap:])
            previous = handle
        return "".join(parts)
