"""Conversion of a model's probabilities to the arrays of a `PackedProfile`.

Training repeats this in every cycle, and a search for every model. `transitions` is (nodes + 1, 7)
with the begin state in row 0, and `weights` is (nodes, WEIGHTS_PER_NODE).
"""

import math

import numpy as np

from strandwise.hmm.kernels.data_layout import (
    DD,
    DELETE_EXTEND,
    DELETE_OPEN,
    DM,
    ENTRY,
    EXIT,
    II,
    IM,
    INSERT_EXTEND,
    INSERT_OPEN,
    MD,
    MI,
    MM,
)
from strandwise.simd import kernel

MIN_DIVISOR = 1e-6  # the floor of the probabilities that others are divided by


@kernel
def compute_glocal_ends(
    transitions: np.ndarray,
    fragment_weight: float,
    entry_weights: np.ndarray,
    exit_weights: np.ndarray,
) -> None:
    """Store the weights of B->D...D->M[k] and of M[k]->D...D->E, each plus `fragment_weight`."""
    node_count = len(entry_weights)
    entry_weights[0] = transitions[0, MM] + fragment_weight
    exit_weights[node_count - 1] = transitions[node_count, MM] + fragment_weight
    prefix_deleted, suffix_deleted = transitions[0, MD], 1.0
    for row in range(1, node_count):
        entry_weights[row] = prefix_deleted * transitions[row, DM] + fragment_weight
        prefix_deleted *= transitions[row, DD]
        mirrored_row = node_count - row
        exit_weights[mirrored_row - 1] = (
            transitions[mirrored_row, MD] * suffix_deleted + fragment_weight
        )
        suffix_deleted *= transitions[mirrored_row, DD]


@kernel
def pack_profile(
    match_odds: np.ndarray,
    transitions: np.ndarray,
    entry_weights: np.ndarray,
    exit_weights: np.ndarray,
    odds: np.ndarray,
    odds_by_code: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Fold each state's transition to the next match into the weights (`forward_backward.py`).

    `match_odds` is (nodes, CODE_COUNT). `odds` and its transpose get those times MM.
    """
    node_count = len(weights)
    for k in range(node_count):
        row, node_weights = transitions[k + 1], weights[k]
        match_to_match = max(row[MM], MIN_DIVISOR)
        next_delete_to_match = (
            max(transitions[k + 2, DM], MIN_DIVISOR) if k + 1 < node_count else 0.0
        )
        node_weights[ENTRY] = entry_weights[k]
        node_weights[INSERT_OPEN] = row[MI] * row[IM] / match_to_match
        node_weights[INSERT_EXTEND] = row[II]
        node_weights[DELETE_OPEN] = row[MD] * next_delete_to_match / match_to_match
        node_weights[DELETE_EXTEND] = row[DD] * next_delete_to_match / max(row[DM], MIN_DIVISOR)
        node_weights[EXIT] = exit_weights[k] / match_to_match
        for code in range(match_odds.shape[1]):
            odds[k, code] = odds_by_code[code, k] = match_odds[k, code] * np.float32(match_to_match)


@kernel
def expand_scores(residue_scores: np.ndarray, degeneracy: np.ndarray, scores: np.ndarray) -> None:
    """Widen log odds from (nodes, residues) to `scores`, (nodes, CODE_COUNT).

    A degenerate code gets the mean of its residues' scores under its row of `degeneracy`, and a
    code whose row is zero gets minus infinity.
    """
    residue_count = residue_scores.shape[1]
    for code in range(scores.shape[1]):
        initial_score = 0.0 if degeneracy[code].sum() > 0 else -math.inf
        for k in range(len(scores)):
            scores[k, code] = initial_score
        for residue in range(residue_count):
            probability = degeneracy[code, residue]
            if probability > 0:
                for k in range(len(scores)):
                    scores[k, code] += probability * residue_scores[k, residue]
