"""The likelihood of each read under each haplotype, from its alignment to that haplotype."""

import math
from dataclasses import dataclass

import numpy as np

from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.graph.algorithms.graph_cache import PreparedGraph
from strandwise.graph.algorithms.read_alignment import ReadAligner
from strandwise.graph.kernels.hits import HitBatch
from strandwise.graph.model.kernel_scoring import AlignmentScheme
from strandwise.graph.model.sequence_graph import Graph
from strandwise.graph.options import AlignOptions
from strandwise.parallel import split_by_cost
from strandwise.seq.alphabet import reverse_complement

MIN_ERROR_RATE = 0.002
REPEAT_KMER_LENGTH = 32
CHUNK_BASES = 1_000_000
_OPTIONS = AlignOptions(method="seeded", mode="local", min_score=1, unaligned=False, strand=None)


@dataclass(frozen=True)
class SampleReads:
    """The reads of a sample that align to the graph, with the scheme that scores them."""

    reads: EncodedSequences
    scheme: AlignmentScheme
    error_rate: float

    @property
    def nats_per_point(self) -> float:
        """The scale that makes a mismatch cost its log odds at the sample's error rate."""
        error_rate = max(self.error_rate, MIN_ERROR_RATE)
        return math.log(3 * (1 - error_rate) / error_rate + 1) / self.scheme.mismatch_cost


def group_equal_sequences(sequences: list[str]) -> list[list[int]]:
    """Return the indices of each set of non-empty sequences that are equal on either strand."""
    groups: dict[str, list[int]] = {}
    for index, sequence in enumerate(sequences):
        if sequence:
            groups.setdefault(min(sequence, reverse_complement(sequence)), []).append(index)
    return list(groups.values())


def _count_kmer_copies(codes: np.ndarray) -> np.ndarray:
    """Return how often the k-mer that starts at each column occurs among all of `codes`."""
    kmers, length = np.append(codes & 3, np.zeros(REPEAT_KMER_LENGTH)).astype(np.uint64), 1
    while length < REPEAT_KMER_LENGTH:
        kmers = kmers[:-length] << np.uint64(2 * length) | kmers[length:]
        length *= 2
    _, indices, counts = np.unique(kmers, return_inverse=True, return_counts=True)
    return counts[indices]


def _estimate_copy_numbers(kmer_copies: np.ndarray, hits: HitBatch) -> np.ndarray:
    """Return the copy number of the rarest k-mer in each hit's interval of the haplotype."""
    starts = hits.get_first_columns()
    ends = np.maximum(hits.get_last_columns() + 2 - REPEAT_KMER_LENGTH, starts + 1)
    order = np.argsort(starts)  # keeps the unused ranges between the intervals short
    copy_numbers = np.empty(len(starts))
    bounds = np.stack([starts[order], ends[order]], axis=1).ravel()
    copy_numbers[order] = np.minimum.reduceat(kmer_copies, bounds)[::2]
    return copy_numbers


def compute_log_likelihoods(sample: SampleReads, haplotype: str) -> np.ndarray:
    """Return the log of each read's likelihood summed over the positions of `haplotype`.

    The values omit a constant for each read. A read in an exact repeat counts once for each copy.
    """
    graph, reads = Graph.from_nodes({"haplotype": haplotype}), sample.reads
    prepared = PreparedGraph(graph, sample.scheme.scoring, strand_count=2)
    prepared.build_index(graph)
    aligner = ReadAligner(prepared, sample.scheme, _OPTIONS)
    kmer_copies = _count_kmer_copies(prepared.linearized.arrays.codes)
    log_likelihoods = np.zeros(len(reads.lengths))
    for start, stop in split_by_cost(reads.lengths, CHUNK_BASES):
        hits = aligner.align_reads(reads.take(slice(start, stop)).compact())
        if not len(hits.rows):
            continue
        hits = hits.take(np.lexsort((-hits.rows["score"], hits.rows["read"])))
        hits = hits.take(np.diff(hits.rows["read"], prepend=-1) > 0)
        values = sample.nats_per_point * hits.rows["score"]
        values += np.log(_estimate_copy_numbers(kmer_copies, hits))
        log_likelihoods[start + hits.rows["read"]] = values
    return log_likelihoods
