"""Converts a scoring scheme to the costs of the wavefront kernels, where that is possible."""

import functools
import math

import numpy as np

from strandwise.alignment.modes import LOCAL, OVERLAP
from strandwise.pair.kernels.seed_bound import MIN_SEED_LENGTH
from strandwise.pair.kernels.striped_rows import TABLE_WIDTH
from strandwise.pair.kernels.wavefront_fill import EXTEND, OPEN, WavefrontCosts
from strandwise.pair.model.kernel_scoring import KernelScoring

MAX_STEP_COST = 128  # each unit of cost is a wavefront, so larger costs favour the matrix


@functools.lru_cache(64)
def build_wavefront_costs(scheme: KernelScoring, mode: int) -> WavefrontCosts | None:
    """Return the costs, or None unless all identities share the scheme's highest score."""
    scoring, is_unambiguous = scheme.scoring, scheme.is_unambiguous
    match, size = scoring.max_score, scoring.alphabet.size
    substitutions = match - scoring.matrix.astype(np.int64)
    is_mismatch = np.outer(is_unambiguous, is_unambiguous) & ~np.eye(size, dtype=bool)
    if scheme.merged_gaps or match < 0 or substitutions.diagonal()[is_unambiguous].any():
        return None
    pieces = np.array([(scoring.gap_open, scoring.gap_extend), *filter(None, [scoring.long_gap])])
    unit = math.gcd(match, *substitutions.reshape(-1).tolist(), *pieces.reshape(-1).tolist())
    match, substitutions, pieces = match // unit, substitutions // unit, pieces // unit
    states = [((o + match, e + match, -1), (o, e, 1)) for o, e in pieces.tolist()]
    gaps, mismatches = np.array(states).reshape(-1, 3), substitutions[is_mismatch]
    max_step = int(max(gaps[:, OPEN].max(), substitutions.max()))
    clip_costs = [match] if mode in (LOCAL, OVERLAP) else []
    # A deletion breaks one seed. An insertion of two residues can break two, and a longer insertion
    # or an unaligned end breaks one more for each seed length.
    insertions, deletions = gaps[::2], gaps[1::2]
    two_residue_cost = int((insertions[:, OPEN] + insertions[:, EXTEND]).min())
    cost_per_row = int(min([insertions[:, EXTEND].min(), *clip_costs]))
    seed_cost = int(min(mismatches.min(initial=max_step), deletions[:, OPEN].min()))
    seed_cost = min(seed_cost, two_residue_cost // 2, MIN_SEED_LENGTH * cost_per_row)
    if not (len(mismatches) and seed_cost >= 1 and max_step <= MAX_STEP_COST):
        return None
    drift_cost = min(
        deletions[:, OPEN].min() - seed_cost,
        deletions[:, EXTEND].min(),
        two_residue_cost / 2 - seed_cost,
        cost_per_row - seed_cost / MIN_SEED_LENGTH,
    )
    tables = np.zeros((2, TABLE_WIDTH, TABLE_WIDTH), np.int32)
    tables[:, :size, :size] = substitutions, substitutions.T
    residue_count = 4 if scoring.alphabet.is_nucleic else int(is_unambiguous.sum())
    return WavefrontCosts(
        unit=unit,
        match=match,
        mismatch=int(mismatches.max()),
        max_substitution=int(substitutions.max()),
        has_one_mismatch_cost=bool(mismatches.min() == mismatches.max()),
        max_step=max_step,
        seed_cost=seed_cost,
        drift_cost=float(drift_cost),
        bits_per_residue=residue_count.bit_length() - 1,
        unambiguous_codes=scheme.costs.unambiguous_codes,
        substitutions=tables,
        gaps=gaps,
    )
