"""The results of `consensus`, `stats` and `simulate`."""

import functools
import re
from dataclasses import dataclass, field

import numpy as np

from strandwise.columns.ragged_array import RaggedArray, compute_offsets
from strandwise.graph.model.partial_order import AlleleCall, PartialOrderAlignment
from strandwise.graph.model.sequence_graph import (
    Graph,
    Links,
    Paths,
    format_node_ids,
    make_names_unique,
)
from strandwise.graph.model.simulated_reads import SimulatedReadBatch
from strandwise.results import Results
from strandwise.seq.records import Record, SequenceBatch


@dataclass(frozen=True)
class Allele:
    """One allele of a set of reads.

    Attributes:
        sequence: The consensus of its reads.
        reads: The number of those reads.
        read_indices: Their 0-based indices in the set.
    """

    sequence: str
    reads: int
    read_indices: tuple[int, ...] = field(repr=False)


@dataclass(frozen=True)
class Consensus:
    """The consensus of one set of reads, with the alignment that it was computed from.

    Attributes:
        name: The file name without its extensions, or "consensus".
        sequence: The allele with the most reads, on the strand of the first read.
        reads: The number of reads of that allele. With one allele, this is `total_reads`.
        total_reads: The number of reads in the set, including empty ones.
        allele_count: The number of alleles that were found.
        alleles: Up to `max_alleles` of them, by descending read count.
    """

    name: str
    sequence: str
    reads: int
    total_reads: int
    allele_count: int
    alleles: tuple[Allele, ...] = field(repr=False)
    _batch: SequenceBatch = field(repr=False, compare=False)
    _alignment: PartialOrderAlignment = field(repr=False, compare=False)
    _calls: list[AlleleCall] = field(repr=False, compare=False)

    def list_assignments(self) -> list[tuple[str, int | None]]:
        """Return each read's name and the 1-based number of its allele, or None if it has none."""
        numbers = {read: n for n, call in enumerate(self._calls, 1) for read in call.reads.tolist()}
        return [(self._batch.get_name(read), numbers.get(read)) for read in range(self.total_reads)]

    @property
    def strands(self) -> str:
        """For each read, `-` if it was reverse-complemented and `+` otherwise."""
        return "".join("+-"[is_reverse] for is_reverse in self._alignment.is_reverse.tolist())

    def msa(self) -> list[Record]:
        """Return the multiple alignment: all reads in input order, on the consensus's strand.

        With several alleles, a record's description includes `allele=N`.
        """
        alignment, records = self._alignment, []
        for read, (name, allele) in enumerate(self.list_assignments()):
            row = np.full(alignment.columns[-1] + 1, ord("-"), np.uint8)
            nodes = alignment.get_path(read)
            row[alignment.columns[nodes]] = alignment.residues[nodes]
            notes = ["reverse complement"] if alignment.is_reverse[read] else []
            notes += [f"allele={allele}"] if allele and self.allele_count > 1 else []
            records.append(Record(name, row.tobytes().decode(), " ".join(notes)))
        return records

    def graph(self, first_node: int = 1, path_prefix: str = "") -> Graph:
        """Return the partial order graph, with one residue per node.

        Args:
            first_node: The lowest node number. It is raised until no node number equals a path
                name, because GFA has one namespace for both.
            path_prefix: Text to prepend to each path name.

        Returns:
            A graph with a path for each nonempty read, on its input strand, and then one for each
            of `alleles`: "consensus", "consensus_allele2" and so on.
        """
        alignment, residues = self._alignment, self._alignment.residues
        reads = np.flatnonzero(np.diff(alignment.offsets)).tolist()
        paths = [2 * alignment.get_path(read) for read in reads]
        is_reverse = alignment.is_reverse[reads]
        paths = [x[::-1] + 1 if flip else x for x, flip in zip(paths, is_reverse, strict=True)]
        for call in self._calls[: len(self.alleles)]:
            # An allele comes from a separate alignment, so it may need nodes of its own.
            is_new = call.nodes < 0
            paths.append(2 * np.where(is_new, len(residues) + np.cumsum(is_new) - 1, call.nodes))
            residues = np.r_[residues, np.frombuffer(call.sequence.encode(), np.uint8)[is_new]]
        allele_names = [
            "consensus",
            *(f"consensus_allele{n + 1}" for n in range(1, len(self.alleles))),
        ]
        read_names = make_names_unique(map(self._batch.get_name, reads), allele_names)
        names, node_count = [path_prefix + x for x in (*read_names, *allele_names)], len(residues)
        for number in sorted(int(name) for name in names if re.fullmatch("[0-9]{1,18}", name)):
            if first_node <= number < first_node + node_count:
                first_node = number + 1
        sources = np.concatenate([path[:-1] for path in paths])
        return Graph(
            format_node_ids(first_node + np.arange(node_count)),
            RaggedArray(residues, np.arange(node_count + 1)),
            Links.from_edges(node_count, sources, np.concatenate([path[1:] for path in paths])),
            Paths.from_steps(names, paths),
        )


@dataclass(frozen=True)
class GraphStats:
    """The size and topology of a graph. An edge and its reverse complement count once.

    Attributes:
        graph: The file name, or "" for a graph built in memory.
        nodes: Number of nodes.
        links: Number of links.
        bases: Total length of the nodes.
        paths: Number of P and W lines.
        steps: Total number of steps in those paths.
        mean_node_length: In bases.
        node_n50: The N50 of the node lengths.
        longest_node: In bases.
        components: Number of connected components.
        tips: Number of node ends with no link.
        self_loops: Number of links from a node to itself.
        reversing_links: Number of links between a forward and a reverse node.
        overlapping_links: Number of links with a nonzero overlap.
        cyclic: Whether a walk can return to a node in the same orientation.
        bases_on_cycles: Total length of the nodes on such walks.
        ambiguous_bases: Number of N and other ambiguity codes.
        jumps: Number of jumps (J lines).
    """

    graph: str
    nodes: int
    links: int
    bases: int
    paths: int
    steps: int
    mean_node_length: float
    node_n50: int
    longest_node: int
    components: int
    tips: int
    self_loops: int
    reversing_links: int
    overlapping_links: int
    cyclic: bool
    bases_on_cycles: int
    ambiguous_bases: int
    jumps: int


@dataclass(frozen=True)
class SimulatedRead:
    """A simulated read and its true position.

    Attributes:
        name: "read1", "read2" and so on.
        sequence: The read, with errors.
        haplotype: Name of the path that it was sampled from.
        start: 0-based start on the forward strand of that path.
        end: Exclusive end on the forward strand of that path.
        strand: "+" or "-".
        offset: 0-based start within the first of `handles`.
        handles: The oriented nodes that the read covers, in its own direction.
    """

    name: str
    sequence: str
    haplotype: str
    start: int
    end: int
    strand: str
    offset: int
    handles: np.ndarray = field(repr=False, compare=False)


@dataclass(frozen=True)
class Simulation:
    """A synthetic graph, and reads from its haplotypes.

    Attributes:
        graph: The graph, with a walk for each haplotype.
    """

    graph: Graph
    _batch: SimulatedReadBatch = field(repr=False, compare=False)

    @functools.cached_property
    def reads(self) -> list[SimulatedRead]:
        """The reads, with their true positions."""
        batch, step_offsets = self._batch, compute_offsets(self._batch.step_counts)
        return [
            SimulatedRead(
                name=f"read{index + 1}",
                sequence=sequence,
                haplotype=self.graph.paths.names[batch.path_indices[index]],
                start=int(batch.starts[index]),
                end=int(batch.ends[index]),
                strand="+-"[batch.is_reverse[index]],
                offset=int(batch.node_offsets[index]),
                handles=batch.handles[step_offsets[index] : step_offsets[index + 1]],
            )
            for index, sequence in enumerate(batch.sequences.tolist())
        ]

    def fasta(self) -> bytes:
        """Return the reads as FASTA, with each true position in the header."""
        return self._batch.format_fasta(self.graph)


@dataclass(frozen=True)
class GraphAlignment:
    """An alignment of a read to a walk in a graph: one line of GAF.

    Coordinates are 0-based and half-open. An unaligned read has an empty `path`, and zeros.

    Attributes:
        read: The name of the read.
        read_length: The length of the whole read.
        read_start: The start of the aligned part of the read.
        read_end: Its end.
        path: The walk in segment names, such as `>a<b`, where `<` marks a reverse step.
        path_length: The length of the sequence of `path`, with each overlap counted once.
        path_start: The start of the aligned part of that sequence.
        path_end: Its end.
        matches: The number of identical pairs. N against N is not one.
        columns: The number of alignment columns.
        mapping_quality: The Phred-scaled odds of another locus, from 0 to 60.
        score: The alignment score.
        edits: The number of mismatched, inserted and deleted residues.
        optimal: Whether it is proven that no alignment of the read scores more.
        cigar: The CIGAR along `path`, with `=` and `X` and without clips.
        cs: The differences in minimap2's short cs form, in upper case.
    """

    read: str
    read_length: int
    read_start: int
    read_end: int
    path: str
    path_length: int
    path_start: int
    path_end: int
    matches: int
    columns: int
    mapping_quality: int
    score: int
    edits: int
    optimal: bool
    cigar: str
    cs: str


@dataclass(frozen=True)
class ProjectedAlignment(GraphAlignment):
    """A `GraphAlignment` with its projection onto a reference path.

    Attributes:
        reference: The name of the path, or "" if the alignment shares no base with a reference.
        reference_strand: "+", or "-" if the read's reverse complement aligns.
        reference_start: The 0-based start on the path.
        reference_end: The end on the path.
        reference_cigar: The CIGAR along the path, with soft clips, as in SAM.
        reference_quality: `mapping_quality`, or 0 if the projection could be to another copy.
    """

    reference: str
    reference_strand: str
    reference_start: int
    reference_end: int
    reference_cigar: str
    reference_quality: int


class ProjectedResults(Results[ProjectedAlignment]):
    """A stream of projected alignments.

    Attributes:
        reference_lengths: The length of each reference path, by name.
    """

    reference_lengths: dict[str, int]


@dataclass(frozen=True)
class NodeCoverage:
    """The read depth of a node.

    Attributes:
        node: The name of the segment.
        length: Its number of bases.
        depth: The mean number of read bases aligned to each of them.
        covered: The fraction of them with a depth of at least 1.
    """

    node: str
    length: int
    depth: float
    covered: float


@dataclass(frozen=True)
class PathCoverage:
    """The read depth along a path. A node's reads count for every path that visits it.

    Attributes:
        path: The name of the path.
        length: Its number of bases.
        depth: The mean depth of its bases.
        covered: The fraction of them with a depth of at least 1.
    """

    path: str
    length: int
    depth: float
    covered: float


@dataclass(frozen=True)
class Genotype:
    """A combination of haplotypes, and how well it explains a sample.

    Attributes:
        haplotypes: One path name for each copy, in the order of the graph file.
        score: The log10 posterior probability, up to a constant of the sample.
        quality: The Phred-scaled probability that another combination is the right one, from 0
            to 99. It assumes that the sample's haplotypes are in the graph.
        reads: The number of reads that aligned to the graph.
        equal_paths: For each haplotype, the other paths that have the same sequence.
    """

    haplotypes: tuple[str, ...]
    score: float
    quality: int
    reads: int
    equal_paths: tuple[tuple[str, ...], ...]

    @property
    def haplotype1(self) -> str:
        """The first haplotype."""
        return self.haplotypes[0]

    @property
    def haplotype2(self) -> str | None:
        """The second haplotype, or None at ploidy 1."""
        return self.haplotypes[1] if len(self.haplotypes) > 1 else None
