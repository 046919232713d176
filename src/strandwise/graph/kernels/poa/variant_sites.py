"""Finds the sites at which more reads share a difference than sequencing errors would explain.

Error rates are estimated from the same reads. A site's score is the negative natural logarithm of
a Chernoff bound on its p-value, under a binomial whose rate varies from site to site.
"""

import math

import numpy as np

from strandwise.graph.kernels.poa.indel_profile import (
    ALL_GAPS,
    DELETION,
    INSERTION,
    NOT_SPANNED,
    IndelProfile,
)
from strandwise.graph.kernels.poa.pileup import INSERTED, Pileup
from strandwise.simd import device_function, kernel

POINT_VARIANT, NO_SYMBOL = -1, -1
# For a POINT_VARIANT, `major` and `minor` are symbols. For a length variant, `measure` is
# ALL_GAPS or LONG_GAPS, and they are the two alleles' median length differences.
SITE_DTYPE = np.dtype(
    [
        ("score", np.float64),
        *((name, np.int64) for name in ("position", "measure", "major", "minor")),
    ]
)
MIN_SITE_SCORE = 3.0
# Shape parameters of the gamma distribution of error rates over sites. Lower is more dispersed.
_POINT_SHAPE, _LENGTH_SHAPE = 1.5, 4.0
_MAX_ERROR_FRACTION = 0.25  # a more frequent residue is left out of the error rate
_PRIOR_INTERVAL_LENGTH = 20
# Minimum slippage rates per unit of homopolymer load: absolute, and relative to the indel rate.
_MIN_SLIPPAGE_RATE, _MIN_RELATIVE_SLIPPAGE = 0.0025, 0.1


@device_function(inline=False)
def _score_site(count: int, depth: int, error_rate: float, shape: float) -> float:
    """Return min over r of depth * KL(count / depth || r) + shape * (r/e - 1 - ln(r/e)), nearly.

    e is `error_rate`, and r is taken as its posterior mean.
    """
    fraction = count / depth
    if fraction <= error_rate:
        return 0.0
    rate = (count + shape) / (depth + shape / error_rate)
    divergence = count * math.log(fraction / rate)
    divergence += (depth - count) * math.log((1 - fraction) / (1 - rate))
    return divergence + shape * (rate / error_rate - 1 - math.log(rate / error_rate))


@device_function
def _estimate_substitution_rate(residue_counts: np.ndarray) -> float:
    error_count, total = 0, 1
    for counts in residue_counts:
        depth, major = counts.sum(), counts.argmax()
        for code, count in enumerate(counts):
            error_count += count * (code != major and count <= max(_MAX_ERROR_FRACTION * depth, 1))
        total += depth
    return (error_count + 0.1) / total


@device_function
def _compute_poisson_tail(mean: float, minimum: int) -> float:
    """Return an upper bound on P(X >= `minimum`) that is tight for a small `mean`."""
    if mean >= minimum:
        return 1.0
    log_probability = minimum * math.log(mean) - mean - math.lgamma(minimum + 1)
    return math.exp(log_probability) / (1 - mean / (minimum + 1))


@device_function(inline=False)
def _count_beyond(differences: np.ndarray, sign: int, threshold: int) -> int:
    """Return the number of spanning reads with `sign * difference >= threshold`."""
    count = 0
    for difference in differences:
        count += (difference != NOT_SPANNED) & (sign * difference >= threshold)
    return count


@device_function(inline=False)
def _select_ranked(differences: np.ndarray, sign: int, rank: int) -> int:
    """Return the `rank`-th largest `sign * difference`, counting from 1, by bisection."""
    low, high = 0, 1
    while _count_beyond(differences, sign, low) < rank:
        low, high = 2 * low - 1, low
    while _count_beyond(differences, sign, high) >= rank:
        low, high = high, 2 * high + 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (
            (middle, high) if _count_beyond(differences, sign, middle) >= rank else (low, middle)
        )
    return low


@device_function(inline=False)
def _test_length_shift(
    differences: np.ndarray,
    depth: int,
    min_count: int,
    sign: int,
    min_shift: int,
    means: tuple[float, float],
) -> tuple[float, int, int]:
    """Test for reads that are longer (`sign` 1) or shorter (-1) than the median by some shift.

    `means` is the expected number of errors per read, of one residue and of several. The length of
    the latter has the tail (2 / shift)^2. Returns the best score, and the two median differences.
    """
    short_mean, long_mean = means
    median = _select_ranked(differences, sign, depth // 2 + 1)
    best_score, best_count, shift = 0.0, 0, min_shift
    while True:
        count = _count_beyond(differences, sign, median + shift)
        if count < min_count:
            break
        long_tail = long_mean * min(4 / shift**2, 1)
        long_tail = max(long_tail, _compute_poisson_tail(long_mean, (shift + 1) // 2))
        error_rate = _compute_poisson_tail(short_mean, shift) + long_tail
        score = _score_site(count, depth, error_rate, _LENGTH_SHAPE)
        if score > best_score:
            best_score, best_count = score, count
        shift += max(shift // 3, 1)
    if best_score < MIN_SITE_SCORE:
        return 0.0, 0, 0
    major = _select_ranked(differences, sign, (depth + best_count + 1) // 2)
    return best_score, sign * major, sign * _select_ranked(differences, sign, (best_count + 1) // 2)


@device_function
def _get_exposures(profile: IndelProfile, interval: int, direction: int) -> tuple[float, ...]:
    """Return the interval's terms of the sums from which `_find_length_sites` estimates rates."""
    depth, load = float(profile.depths[interval]), profile.homopolymer_loads[interval]
    residue_count = depth * (profile.starts[interval + 1] - profile.starts[interval])
    short_count = float(profile.event_counts[interval, 0, direction])
    long_count = float(profile.event_counts[interval, 1, direction])
    if load:
        return 0.0, 0.0, short_count, residue_count, depth * load, long_count
    return short_count, residue_count, 0.0, 0.0, 0.0, long_count


@device_function
def _estimate_indel_rates(
    sums: np.ndarray, depth: int, prior_rate: float
) -> tuple[float, float, float]:
    """Return the rates of short gaps and of long gaps per residue, and of slippage per load."""
    plain_count, plain_size, run_count, run_size = sums[0], sums[1], sums[2], sums[3]
    prior_size = _PRIOR_INTERVAL_LENGTH * depth
    short_rate = (plain_count + prior_rate * prior_size) / (plain_size + prior_size)
    long_rate = (sums[5] + 0.1 * prior_rate * prior_size) / (plain_size + run_size + prior_size)
    # The excess in intervals with homopolymers, less its standard error.
    excess = run_count - short_rate * run_size - math.sqrt(2 * run_count)
    min_slippage = max(min(_MIN_SLIPPAGE_RATE, 3 * short_rate), _MIN_RELATIVE_SLIPPAGE * short_rate)
    return short_rate, long_rate, max(excess / (sums[4] + depth), min_slippage)


@device_function
def _find_length_sites(
    profile: IndelProfile, min_count: int, prior_rate: float, sums: np.ndarray, sites: np.ndarray
) -> int:
    site_count = 0
    for direction, sign in enumerate((1, -1)):
        totals, others = sums[2 * direction], sums[2 * direction + 1]
        for interval in range(len(profile.depths)):
            for index, term in enumerate(_get_exposures(profile, interval, direction)):
                totals[index] += term
        for interval, depth in enumerate(profile.depths):
            events = profile.event_counts[interval]
            if (
                depth < 2 * min_count
                or events[0, 0] + events[0, 1] + events[1, 0] + events[1, 1] < min_count
            ):
                continue
            # A true variant must not raise the error rate that it is tested against.
            for index, term in enumerate(_get_exposures(profile, interval, direction)):
                others[index] = max(totals[index] - term, 0)
            short_rate, long_rate, slippage_rate = _estimate_indel_rates(others, depth, prior_rate)
            length = profile.starts[interval + 1] - profile.starts[interval]
            slippage = slippage_rate * profile.homopolymer_loads[interval]
            site = sites[site_count]
            site.score = 0.0
            for measure in range(2):
                short_mean = slippage + (short_rate * length if measure == ALL_GAPS else short_rate)
                differences, means = (
                    profile.differences[measure, interval],
                    (short_mean, long_rate * length),
                )
                score, major, minor = _test_length_shift(
                    differences, depth, min_count, sign, 1 + measure, means
                )
                if score > site.score:
                    site.score, site.position, site.measure = (
                        score,
                        profile.starts[interval],
                        measure,
                    )
                    site.major, site.minor = major, minor
            site_count += site.score > 0
    return site_count


@device_function
def _assign_symbols(
    pileup: Pileup, codes: np.ndarray, code_count: int, symbols: np.ndarray
) -> None:
    """Set each step's code, or `code_count` + the direction of a gap after it."""
    positions, is_masked = pileup.positions, pileup.is_masked
    for read in range(len(pileup.offsets) - 1):
        start, stop = pileup.offsets[read], pileup.offsets[read + 1]
        last_aligned = stop - 1
        while last_aligned > start and positions[last_aligned] == INSERTED:
            last_aligned -= 1
        for step in range(start, stop):
            position, symbol = positions[step], int(codes[pileup.residues[step]])
            if position == INSERTED or is_masked[step]:
                symbol = NO_SYMBOL
            elif step < last_aligned and not is_masked[step + 1]:
                if positions[step + 1] > position + 1:
                    symbol = code_count + DELETION
                elif positions[step + 1] == INSERTED:
                    symbol = code_count + INSERTION
            symbols[step] = symbol


@device_function
def _get_run_length(sequence: np.ndarray, start: int, step: int) -> int:
    """Return the length of the homopolymer that extends from `start` in the direction `step`."""
    stop = start
    while 0 <= stop < len(sequence) and sequence[stop] == sequence[start]:
        stop += step
    return abs(stop - start)


@device_function
def _estimate_point_error_rate(
    pileup: Pileup,
    position: int,
    direction: int,
    depth: int,
    substitution_rate: float,
    sums: np.ndarray,
) -> float:
    """Return the rate of a gap in `direction` after `position`, or for -1, of a substitution."""
    consensus = pileup.consensus
    rate, long_rate, slippage = _estimate_indel_rates(
        sums[2 * (direction % 2)], depth, substitution_rate
    )
    right_length = _get_run_length(consensus, position + 1, 1)
    if direction >= 0:  # gaps are left-aligned, so this one lies in any repeat that follows
        repeat_end = position + 1
        while pileup.repeat_counts[repeat_end]:
            repeat_end += 1
        return (
            long_rate * (repeat_end - position)
            + rate * max(right_length, 1)
            + slippage * max(right_length - 2, 0) ** 2
        )
    # Opposite slippage in two adjacent homopolymers looks like a substitution between them.
    left_length = _get_run_length(consensus, position - 1, -1)
    is_boundary = (
        min(left_length, right_length) > 1 and consensus[position - 1] != consensus[position + 1]
    )
    return substitution_rate / 3 + is_boundary * slippage * (left_length - 1) * (right_length - 1)


@kernel
def find_variant_sites(
    pileup: Pileup,
    codes: np.ndarray,
    profile: IndelProfile,
    min_count: int,
    symbols: np.ndarray,
    symbol_counts: np.ndarray,
    sums: np.ndarray,
    sites: np.ndarray,
) -> int:
    """Write the sites of at least MIN_SITE_SCORE and `min_count` minor reads. Return their number.

    `codes` is the code of each ASCII residue. `symbols` ([step]) receives the alleles of the point
    variants. `sites` needs at least two entries for each interval, and limits the result. The
    zeroed workspace is `symbol_counts` ([position, code count + 2]) and `sums` ([4, 6]).
    """
    code_count = symbol_counts.shape[1] - 2
    _assign_symbols(pileup, codes, code_count, symbols)
    for step, symbol in enumerate(symbols):
        if symbol != NO_SYMBOL:
            symbol_counts[pileup.positions[step], symbol] += 1
    substitution_rate = _estimate_substitution_rate(symbol_counts[:, :code_count])
    site_count = _find_length_sites(profile, min_count, substitution_rate, sums, sites)
    for position, counts in enumerate(symbol_counts):
        depth, major = counts.sum(), counts.argmax()
        for symbol, count in enumerate(counts):
            if symbol == major or count < min_count or site_count == len(sites):
                continue
            direction = max(symbol, major, code_count - 1) - code_count
            error_rate = _estimate_point_error_rate(
                pileup, position, direction, depth, substitution_rate, sums
            )
            score = _score_site(count, depth, error_rate, _POINT_SHAPE)
            if score >= MIN_SITE_SCORE:
                site = sites[site_count]
                site.score, site.position, site.measure = score, position, POINT_VARIANT
                site.major, site.minor = major, symbol
                site_count += 1
    return site_count
