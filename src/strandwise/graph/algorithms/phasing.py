"""Divides the reads of a pileup between two haplotypes, if they hold several."""

import math
from typing import NamedTuple

import numpy as np

from strandwise.alignment.scoring import Scoring
from strandwise.graph.algorithms.pileup import ProfiledPileup
from strandwise.graph.kernels.poa import indel_profile, variant_sites
from strandwise.graph.kernels.poa.indel_profile import NOT_SPANNED, IndelProfile
from strandwise.graph.kernels.poa.pileup import Pileup

# In nats, after the Bonferroni correction. Misalignment is more likely in reads with many gaps.
_MIN_EVIDENCE, _EVIDENCE_PER_GAP_RATE = 3.0, 60.0
_MIN_UNLINKED_FRACTION = 0.2  # of minor reads, at a site with no other
_MIN_CORRELATION = 0.6
_LINKAGE_PENALTY = 3.0  # nats for each linked site; the G-test is liberal for a few reads
_MIN_LINKAGE_FRACTION = 0.4  # of the score of a seed site against itself
_MIN_LOCUS_SPACING = 3  # intervals; closer sites may stem from one error
_MIN_STRAND_BIAS_SCORE, _MIN_IMBALANCE, _MIN_PURE_CORRELATION = 6.0, 0.8, 0.9
_MAX_SITES, _MAX_SEEDS, _MAX_ITERATIONS = 1024, 32, 50


class _VariantSites(NamedTuple):
    scores: np.ndarray
    intervals: np.ndarray
    genotypes: np.ndarray  # [site, read]: -1 for the major allele, 1 for the minor, 0 if unknown


def _genotype_reads(
    pileup: Pileup,
    symbols: np.ndarray,
    profile: IndelProfile,
    sites: np.ndarray,
    intervals: np.ndarray,
) -> np.ndarray:
    """Return `_VariantSites.genotypes` for `sites`, which lie in `intervals`."""
    genotypes = np.zeros((len(sites), len(pileup.offsets) - 1), np.float32)
    major, minor = sites["major"][:, None], sites["minor"][:, None]
    is_length = sites["measure"] != variant_sites.POINT_VARIANT
    differences = profile.differences[sites["measure"][is_length], intervals[is_length]]
    excess = np.abs(differences - major[is_length]) - np.abs(differences - minor[is_length])
    shifts = (minor - major)[is_length]
    calls = np.sign(excess) * (differences != NOT_SPANNED)
    # Long gaps that short gaps cancel are an artifact of the alignment.
    totals = profile.differences[indel_profile.ALL_GAPS, intervals[is_length]]
    minor_mean, major_mean = (
        (totals * mask).sum(1, keepdims=True) / np.maximum(mask.sum(1, keepdims=True), 1)
        for mask in (calls > 0, calls < 0)
    )
    genotypes[is_length] = calls * (2 * (minor_mean - major_mean) * shifts > shifts**2)

    positions, site_rows = np.unique(sites["position"][~is_length], return_inverse=True)
    position_rows = np.full(len(pileup.consensus) + 1, -1, np.int32)  # the last is for INSERTED
    position_rows[positions] = np.arange(len(positions))
    step_rows = position_rows.take(pileup.positions)
    steps = np.flatnonzero(step_rows >= 0)
    observed = np.full((len(positions), genotypes.shape[1]), variant_sites.NO_SYMBOL, np.int16)
    reads = np.searchsorted(pileup.offsets, steps, "right") - 1
    observed[step_rows[steps], reads] = symbols[steps]
    is_minor, is_major = (observed[site_rows] == allele[~is_length] for allele in (minor, major))
    genotypes[~is_length] = 1.0 * is_minor - is_major
    return genotypes


def _measure_association(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compare each row of `first` with each of `second`, over the reads where both are nonzero.

    Returns the correlation, and the log likelihood ratio of the G-test of independence.
    """
    sides = np.array([-1, 1])[:, None, None]
    indicators = (first == sides).astype(np.float32), (second == sides).astype(np.float32)
    tables = (indicators[0][:, None] @ indicators[1].transpose(0, 2, 1)).astype(float)
    row_sums, column_sums = tables.sum(1), tables.sum(0)
    expected = row_sums[:, None] * column_sums / np.maximum(row_sums.sum(0), 1)
    log_ratio = (tables * np.log((tables + 1e-9) / (expected + 1e-9))).sum((0, 1))
    covariance = tables[0, 0] * tables[1, 1] - tables[0, 1] * tables[1, 0]
    return covariance / np.sqrt(np.maximum(row_sums.prod(0) * column_sums.prod(0), 1)), log_ratio


def _find_strand_errors(genotypes: np.ndarray, is_reverse: np.ndarray) -> np.ndarray:
    """Return a mask of the sites at which one allele occurs in only part of one strand's reads."""
    strands = 2.0 * is_reverse[None] - 1
    (correlations,), (scores,) = _measure_association(strands, genotypes)
    imbalances = [
        np.abs(has_allele @ strands[0]) / np.maximum(has_allele.sum(1), 1)
        for has_allele in (genotypes > 0, genotypes < 0)
    ]
    is_biased = (scores >= _MIN_STRAND_BIAS_SCORE) & (np.maximum(*imbalances) >= _MIN_IMBALANCE)
    return is_biased & (np.abs(correlations) < _MIN_PURE_CORRELATION)


def _choose_seed(
    sites: _VariantSites, log_test_count: float, min_evidence: float, min_unlinked_count: int
) -> int | None:
    """Return the site with the most evidence, its own and that of linked loci, if that suffices."""
    seed_genotypes = sites.genotypes[:_MAX_SEEDS]
    correlations, linkage_scores = _measure_association(seed_genotypes, sites.genotypes)
    distances = np.abs(sites.intervals - sites.intervals[:_MAX_SEEDS, None])
    is_linked = (np.abs(correlations) >= _MIN_CORRELATION) & (distances >= _MIN_LOCUS_SPACING)
    is_linked &= linkage_scores >= _MIN_LINKAGE_FRACTION * linkage_scores.diagonal()[:, None]
    site_support = (sites.scores + linkage_scores - log_test_count - _LINKAGE_PENALTY) * is_linked
    _, loci = np.unique(sites.intervals // _MIN_LOCUS_SPACING, return_inverse=True)
    locus_support = np.zeros((loci.max() + 1, len(seed_genotypes)))
    np.maximum.at(locus_support, loci, site_support.T)
    support = locus_support.sum(0)
    minor_counts, depths = (seed_genotypes > 0).sum(1), (seed_genotypes != 0).sum(1)
    is_frequent = minor_counts >= np.maximum(_MIN_UNLINKED_FRACTION * depths, min_unlinked_count)
    evidence = support + sites.scores[:_MAX_SEEDS] - log_test_count
    evidence = np.where(is_frequent, evidence, np.minimum(evidence, support))
    return int(evidence.argmax()) if evidence.max() >= min_evidence else None


def _assign_reads(genotypes: np.ndarray, seed: int) -> np.ndarray:
    """Alternate between phasing the sites against the reads and the reads against the sites."""
    haplotypes = genotypes[seed]
    for _ in range(_MAX_ITERATIONS):
        (correlations,), (scores,) = _measure_association(haplotypes[None], genotypes)
        weights = correlations * scores * (np.abs(correlations) >= _MIN_CORRELATION)
        previous, haplotypes = haplotypes, np.sign(weights @ genotypes)
        if np.array_equal(previous, haplotypes):
            break
    return haplotypes


def phase_reads(
    state: ProfiledPileup,
    is_reverse: np.ndarray,
    scoring: Scoring,
    min_count: int,
    min_unlinked_count: int,
) -> np.ndarray | None:
    """Return each read's haplotype (-1 or 1, or 0 if undetermined), or None if there is one.

    Args:
        state: The reads, aligned to their consensus.
        is_reverse: The strand on which each read was sequenced.
        scoring: The scheme whose alphabet the reads have.
        min_count: Minimum number of reads with the minor allele of a site.
        min_unlinked_count: The same, for a site that no other site confirms.
    """
    pileup, _, profile, intervals = state
    length, alphabet = len(pileup.consensus), scoring.alphabet
    codes = np.frombuffer(bytearray(alphabet.encoding_table), np.uint8)
    symbols = np.empty(len(pileup.positions), np.int16)
    symbol_counts = np.zeros((length, len(scoring.matrix) + 2), np.int32)
    records = np.empty(3 * length, variant_sites.SITE_DTYPE)
    site_count = variant_sites.find_variant_sites(
        pileup, codes, profile, min_count, symbols, symbol_counts, np.zeros((4, 6)), records
    )
    log_test_count, scores = math.log(2 * length), records["score"][:site_count]
    gap_rate = profile.event_counts.sum() / len(pileup.positions)
    min_evidence = _MIN_EVIDENCE + _EVIDENCE_PER_GAP_RATE * gap_rate
    if not site_count or (site_count == 1 and scores[0] < log_test_count + min_evidence):
        return None
    records = records[np.argsort(-scores, kind="stable")[:_MAX_SITES]]
    site_intervals = intervals[records["position"]]
    genotypes = _genotype_reads(pileup, symbols, profile, records, site_intervals)
    sites = _VariantSites(records["score"], site_intervals, genotypes)
    if is_reverse.any():
        sites.genotypes[_find_strand_errors(sites.genotypes, is_reverse)] = 0
    seed = _choose_seed(sites, log_test_count, min_evidence, min_unlinked_count)
    return None if seed is None else _assign_reads(sites.genotypes, seed)
