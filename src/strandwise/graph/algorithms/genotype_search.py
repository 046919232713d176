"""Ranks the multisets of haplotypes by their posterior probability.

Reads start uniformly over the bases of a genotype G, so with l(r, h) from haplotype_likelihoods.py

    P(r | G) = (sum over h in G of l(r, h)) / (sum over h in G of length(h))

The prior of G is its Hardy-Weinberg probability, with the frequencies of the graph's paths.
"""

import math
from collections.abc import Iterable

import numpy as np

# A read's likelihood under any haplotype is at least this fraction of its best. That limits the
# influence of a read from a paralog, or of one that seeds failed to align.
MIN_RELATIVE_LIKELIHOOD = 1e-10
MAX_EVALUATIONS = 2 * 10**8  # genotypes times distinct reads, for each added haplotype
MIN_BEAM_WIDTH = 8
MAX_GENOTYPE_QUALITY = 99

HaplotypeIndices = tuple[int, ...]


class GenotypeSearch:
    """A beam search that is exhaustive when the number of genotypes allows it.

    Args:
        log_likelihoods: Shape (haplotypes, reads).
        lengths: The length of each haplotype.
        frequencies: The prior probability of each haplotype.
    """

    def __init__(
        self, log_likelihoods: np.ndarray, lengths: np.ndarray, frequencies: np.ndarray
    ) -> None:
        self._log_frequencies = np.log(frequencies)
        relative = log_likelihoods - log_likelihoods.max(axis=0)
        relative = np.maximum(relative, np.log(MIN_RELATIVE_LIKELIHOOD))
        distinct_reads, self._read_counts = np.unique(relative, axis=1, return_counts=True)
        self._likelihoods, self._lengths = np.exp(distinct_reads), lengths / lengths.mean()
        evaluations_per_prefix = self._likelihoods.size + 100 * len(lengths)
        self._beam_width = max(MIN_BEAM_WIDTH, MAX_EVALUATIONS // evaluations_per_prefix)

    def _extend_prefixes(
        self, prefixes: Iterable[HaplotypeIndices]
    ) -> dict[HaplotypeIndices, float]:
        """Return the log joint probability of each prefix with each haplotype added."""
        scores = {}
        for prefix in prefixes:
            sums = self._likelihoods + self._likelihoods[list(prefix)].sum(axis=0)
            lengths = self._lengths + self._lengths[list(prefix)].sum()
            totals = np.log(sums / lengths[:, None]) @ self._read_counts
            copies = np.bincount(np.array(prefix, int), minlength=len(lengths))
            # The multinomial probability of the prefix, then its factor for one more haplotype.
            totals += math.lgamma(len(prefix) + 2) + copies @ self._log_frequencies
            totals -= sum(math.lgamma(prefix.count(haplotype) + 1) for haplotype in set(prefix))
            totals += self._log_frequencies - np.log(copies + 1)
            for haplotype, total in enumerate(totals.tolist()):
                scores[tuple(sorted((*prefix, haplotype)))] = total
        return scores

    def rank_genotypes(self, ploidy: int) -> list[tuple[HaplotypeIndices, float]]:
        """Return the evaluated genotypes with their log joint probabilities, best first."""

        def sort_genotypes(scores: dict[HaplotypeIndices, float]) -> list[HaplotypeIndices]:
            return sorted(scores, key=lambda genotype: (-round(scores[genotype], 6), genotype))

        scores: dict[HaplotypeIndices, float] = {(): 0.0}
        for _ in range(ploidy):
            prefixes = sort_genotypes(scores)[: self._beam_width]
            scores = self._extend_prefixes(prefixes)
        extended = set(prefixes)
        while True:  # replace one haplotype of the best genotypes, until none is left to try
            ranked = sort_genotypes(scores)
            subsets = {
                genotype[:index] + genotype[index + 1 :]
                for genotype in ranked[:MIN_BEAM_WIDTH]
                for index in range(ploidy)
            }
            if subsets <= extended:
                return [(genotype, scores[genotype]) for genotype in ranked]
            scores |= self._extend_prefixes(sorted(subsets - extended))
            extended |= subsets


def compute_genotype_qualities(log_probabilities: np.ndarray) -> np.ndarray:
    """Return the Phred-scaled posterior error of each genotype."""
    weights = np.exp(log_probabilities - log_probabilities.max())
    errors = np.maximum(1 - weights / weights.sum(), 10 ** (-MAX_GENOTYPE_QUALITY / 10))
    return np.rint(-10 * np.log10(errors)).astype(np.int64)
