"""`genotype`: the combination of a graph's haplotypes that best explains a sample."""

import logging
import math
from typing import Any

import numpy as np

from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.columns.ragged_array import concatenate_ragged, gather_ranges
from strandwise.errors import InputError
from strandwise.graph.algorithms.genotype_search import GenotypeSearch, compute_genotype_qualities
from strandwise.graph.algorithms.haplotype_likelihoods import (
    SampleReads,
    compute_log_likelihoods,
    group_equal_sequences,
)
from strandwise.graph.api.align import start_alignment
from strandwise.graph.formats.detection import GraphSource, load_graph
from strandwise.graph.model.path_coordinates import require_paths, spell_paths
from strandwise.graph.model.sequence_graph import Graph
from strandwise.graph.options import AlignOptions
from strandwise.graph.results import Genotype
from strandwise.parallel import Progress, Runner
from strandwise.results import Results
from strandwise.seq.readers import Sequences

MAX_PLOIDY = 16


def _recruit_reads(graph: Graph, reads: Sequences, runner: Runner) -> SampleReads:
    """Return the reads that align to the graph, trimmed to the span of their alignments."""
    options = AlignOptions(
        method="seeded", mode="local", min_score=None, unaligned=False, strand=None
    )
    aligner, batches = start_alignment(
        graph, reads, options, runner, {"alphabet": "dna"}, log_unaligned=False
    )
    chunks, identity_count, column_count = [], 0, 0
    for batch in batches:
        rows = batch.rows
        first_hits = np.flatnonzero(np.diff(rows["read"], prepend=-1))
        starts = np.minimum.reduceat(rows["start"], first_hits)
        lengths = np.maximum.reduceat(rows["end"], first_hits) - starts
        starts += batch.reads.starts[rows["read"][first_hits]]
        chunks.append(gather_ranges(batch.reads.codes, starts, lengths))
        identity_count += int(batch.cigars.identities.sum())
        column_count += int(
            (batch.cigars.identities + batch.cigars.mismatches + batch.cigars.gaps).sum()
        )
    if not column_count:
        raise InputError(
            f"no read of the sample aligned to {graph.source or 'the graph'}, so it has no "
            "genotype; check that the reads and the graph are of the same locus"
        )
    recruited = EncodedSequences.from_ragged(concatenate_ragged(chunks))
    return SampleReads(recruited, aligner.scheme, 1 - identity_count / column_count)


def genotype(
    graph: GraphSource,
    reads: Sequences,
    *,
    ploidy: int = 2,
    top: int = 5,
    threads: int | None = None,
    cluster: Any = None,
) -> Results[Genotype]:
    """Rank the combinations of a graph's haplotypes by how well they explain a sample.

    Each path of the graph is a haplotype, and paths with equal sequences count as one. The reads
    that align to the graph are realigned to each haplotype; other reads are ignored.

    Args:
        graph: The path of a graph file, or a graph from `load_graph`.
        reads: The short or long reads of one sample, as for `align`.
        ploidy: The number of haplotypes in a genotype, from 1 to 16.
        top: The number of genotypes to return, or 0 for all that were evaluated.
        threads: The number of threads. The default is the number of usable cores.
        cluster: The address of a Dask scheduler, or a Dask client.

    Returns:
        The genotypes, best first.

    Raises:
        InputError: An option or an input is invalid, the graph has no paths, or no read aligns.
    """
    if not 1 <= ploidy <= MAX_PLOIDY:
        raise InputError(f"ploidy must be from 1 to {MAX_PLOIDY}, not {ploidy}")
    if top < 0:
        raise InputError(f"top must be at least 0, not {top}")
    runner, graph = Runner(threads, cluster=cluster), load_graph(graph)
    require_paths(graph, "genotyping")
    sample = _recruit_reads(graph, reads, runner)
    spelled, _ = spell_paths(graph, range(len(graph.paths)))
    sequences = [spelled[index] for index in range(len(spelled))]
    groups = group_equal_sequences(sequences)
    haplotypes = [sequences[group[0]] for group in groups]
    read_count = len(sample.reads.lengths)
    logging.getLogger("strandwise").info(
        "%s reads aligned, with %.1f%% errors; comparing %s distinct haplotypes",
        *(f"{read_count:,}", 100 * sample.error_rate, f"{len(groups):,}"),
    )
    log_likelihoods = np.empty((len(groups), read_count))
    with Progress("genotyping", len(groups), "haplotypes") as progress:
        for index, row in enumerate(runner.map(compute_log_likelihoods, sample, haplotypes)):
            log_likelihoods[index] = row
            progress.advance(1)
    lengths = np.array([max(len(sequence) - sequence.count("N"), 1) for sequence in haplotypes])
    frequencies = np.array(list(map(len, groups))) / len(sequences)
    ranked = GenotypeSearch(log_likelihoods, lengths, frequencies).rank_genotypes(ploidy)
    qualities = compute_genotype_qualities(np.array([score for _, score in ranked])).tolist()
    names = [[graph.paths.names[index] for index in group] for group in groups]
    genotypes = (
        Genotype(
            haplotypes=tuple(names[index][0] for index in indices),
            score=score / math.log(10),
            quality=quality,
            reads=read_count,
            equal_paths=tuple(tuple(names[index][1:]) for index in indices),
        )
        for (indices, score), quality in zip(ranked[: top or None], qualities, strict=False)
    )
    return Results(Genotype, genotypes)
