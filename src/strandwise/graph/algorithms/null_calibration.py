"""Measures null scores by aligning a fixed set of random reads to a sample of the graph.

Branching and cheap gaps raise these scores above what Karlin-Altschul statistics give for strings.
"""

import math

import numpy as np

from strandwise.alignment.modes import LOCAL
from strandwise.alignment.scoring import Scoring
from strandwise.columns.encoded_sequences import EncodedSequences
from strandwise.columns.ragged_array import compute_offsets, expand_ranges
from strandwise.graph.algorithms.exact.block_schedule import build_block_schedule
from strandwise.graph.algorithms.exact.score_pass import find_best_nodes
from strandwise.graph.model.kernel_scoring import AlignmentScheme
from strandwise.graph.model.linearized_graph import LinearizedGraph
from strandwise.graph.model.null_distribution import REFERENCE_LENGTH, NullDistribution

WINDOW_COUNT, WINDOW_COLUMNS = 8, 2048
READS_PER_LENGTH, SHORT_LENGTH = 64, 50
TANGLE_READ_LENGTHS = np.array([16, 32, 64, 128, 256])
_PSEUDOCOUNT = 10


def _sample_nodes(starts: np.ndarray) -> np.ndarray:
    """Return the nodes of evenly spaced windows. Node n has columns `starts[n]:starts[n + 1]`."""
    if starts[-1] <= WINDOW_COUNT * WINDOW_COLUMNS:
        return np.arange(len(starts) - 1)
    window_starts = np.arange(WINDOW_COUNT) * (starts[-1] // WINDOW_COUNT)
    first, end = np.searchsorted(starts[:-1], [window_starts, window_starts + WINDOW_COLUMNS])
    return expand_ranges(first, end - first)


def _score_random_reads(
    graph: LinearizedGraph, nodes: np.ndarray, scoring: Scoring, lengths: np.ndarray
) -> np.ndarray:
    """Return the local scores, on the subgraph of `nodes`, of reads with its composition."""
    subgraph, components = graph.extract_subgraph(nodes)
    counts = np.bincount(subgraph.codes, minlength=len(scoring.is_unambiguous)) + _PSEUDOCOUNT
    counts *= scoring.is_unambiguous
    codes = np.random.default_rng(0).choice(len(counts), lengths.sum(), p=counts / counts.sum())
    _, scores = find_best_nodes(
        build_block_schedule(subgraph, components),
        AlignmentScheme(scoring, LOCAL),
        EncodedSequences.from_lengths(codes.astype(np.uint8), lengths),
        min_secondary_scores=lengths * scoring.max_score,
        intra_sequence=False,
    )
    return np.maximum(scores[:, 0], 0)


def measure_tangle_scores(
    graph: LinearizedGraph, nodes: np.ndarray, scoring: Scoring
) -> np.ndarray:
    """Return the mean plus 3 SD of the null scores in a tangle, for `TANGLE_READ_LENGTHS`."""
    sample = nodes[_sample_nodes(compute_offsets(graph.get_node_lengths(nodes)))]
    lengths = np.repeat(TANGLE_READ_LENGTHS, READS_PER_LENGTH // 2)
    scores = _score_random_reads(graph, sample, scoring, lengths)
    scores = scores.reshape(len(TANGLE_READ_LENGTHS), -1)
    return scores.mean(axis=1) + 3 * scores.std(axis=1)


def fit_null_distribution(
    graph: LinearizedGraph, scoring: Scoring, tangle_nodes: np.ndarray
) -> NullDistribution:
    """Fit the null distribution of the graph outside its tangles, by the method of moments."""
    sample = _sample_nodes(graph.arrays.starts)
    sample = outside if len(outside := np.setdiff1d(sample, tangle_nodes)) else sample[:1]
    lengths = np.repeat([SHORT_LENGTH, REFERENCE_LENGTH], READS_PER_LENGTH)
    short_scores, long_scores = _score_random_reads(graph, sample, scoring, lengths).reshape(2, -1)
    scale = math.sqrt(3 * (short_scores.var() + long_scores.var())) / math.pi
    scale = max(scale, 0.75 * scoring.max_score, 0.5)  # one more match is at most 4 times rarer
    growth = long_scores.mean() - short_scores.mean()
    is_linear = growth > 2 * scale * math.log(REFERENCE_LENGTH / SHORT_LENGTH)
    size_ratio = graph.column_count / graph.get_node_lengths(sample).sum()
    return NullDistribution(
        mean=float(long_scores.mean() + scale * math.log(size_ratio)),
        scale=scale,
        slope=float(growth / (REFERENCE_LENGTH - SHORT_LENGTH) * is_linear),
    )
