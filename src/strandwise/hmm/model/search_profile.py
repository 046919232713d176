"""Search profiles: a core model with entry, exit and flank weights, packed for the kernels."""

from dataclasses import dataclass, replace

import numpy as np

from strandwise.hmm.kernels import data_layout as layout
from strandwise.hmm.kernels.data_layout import DD, MD, PackedProfile
from strandwise.hmm.kernels.linear_recurrence import accumulate_backward
from strandwise.hmm.kernels.profile_packing import (
    MIN_DIVISOR,
    compute_glocal_ends,
    expand_scores,
    pack_profile,
)
from strandwise.hmm.model.background import build_degeneracy_matrix, get_standard_background
from strandwise.hmm.model.profile_hmm import Model

# The weights of a glocal profile.
FLANK_OPEN_WEIGHT = 0.1  # of a non-empty flank, relative to an empty one
MEAN_FLANK_LENGTH = 2.5  # for a sequence that is no longer than the model
FRAGMENT_WEIGHT = 3e-3  # of entering, or of leaving, at any inner node
UNIHIT_REPEAT_WEIGHT = 2.0**-20  # not zero, because the kernels' row scaling depends on it


@dataclass(frozen=True)
class SearchProfile:
    """A model configured for one alignment mode.

    Attributes:
        packed: The arrays that the kernels read.
        entry_weights: The weight of entering at each node.
        exit_weights: The weight of leaving at each node.
        fragment_weight: The part of each of those that is not a path through delete states.
        local_flank_count: The expected number of flanks and linkers among which a local profile
            divides a target's length: 3 for multihit and 2 for unihit. 0 for a glocal profile.
    """

    packed: PackedProfile
    entry_weights: np.ndarray
    exit_weights: np.ndarray
    fragment_weight: float = 0
    local_flank_count: int = 0

    @property
    def node_count(self) -> int:
        return self.packed.node_count

    def compute_flank_weights(
        self, lengths: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return `flank_loop`, `flank_exit` and `no_flank` for targets of these lengths."""
        if self.local_flank_count:
            flank_exit = self.local_flank_count / (np.maximum(lengths, 1) + self.local_flank_count)
            flank_loop, flank_exit = (
                (1 - flank_exit).astype(np.float32),
                flank_exit.astype(np.float32),
            )
            return flank_loop, flank_exit, flank_exit
        # With cheaper flanks, training would explain a distant sequence as flank and never fit it.
        mean_length = MEAN_FLANK_LENGTH + np.maximum(lengths - self.node_count, 0) / 2
        flank_loop = (mean_length / (mean_length + 1)).astype(np.float32)
        return flank_loop, FLANK_OPEN_WEIGHT / flank_loop, np.ones_like(flank_loop)

    def to_unihit(self) -> "SearchProfile":
        """Return this local profile configured for an envelope, which holds one domain."""
        packed = self.packed._replace(repeat_weight=UNIHIT_REPEAT_WEIGHT)
        return replace(self, packed=packed, local_flank_count=2)


def compute_log_odds(model: Model, background: np.ndarray | None = None) -> np.ndarray:
    """Return the match scores in nats, (nodes, CODE_COUNT). `background` defaults to HMMER's."""
    if background is None:
        background = get_standard_background(model.alphabet)
    scores = np.log(np.maximum(model.emissions, 1e-12) / background, order="C")
    all_scores = np.empty((len(model), layout.CODE_COUNT))
    expand_scores(scores, build_degeneracy_matrix(model.alphabet), all_scores)
    return all_scores


def _pack_profile(
    scores: np.ndarray,
    transitions: np.ndarray,
    entry_weights: np.ndarray,
    exit_weights: np.ndarray,
    repeat_weight: float,
) -> PackedProfile:
    node_count = len(scores)
    weights = np.empty((node_count, layout.WEIGHTS_PER_NODE), np.float32)
    odds = np.zeros((node_count + layout.NODE_BLOCK - 1, layout.CODE_COUNT), np.float32)
    odds_by_code, match_odds = (
        np.zeros(odds.shape[::-1], np.float32),
        np.exp(scores, dtype=np.float32),
    )
    pack_profile(match_odds, transitions, entry_weights, exit_weights, odds, odds_by_code, weights)
    return PackedProfile(node_count, odds.ravel(), odds_by_code, weights.ravel(), repeat_weight)


def build_glocal_profile(
    model: Model, background: np.ndarray | None = None, temperature: float = 1
) -> SearchProfile:
    """Build the profile for training and alignment: global in the model, except for fragments.

    Emission scores are divided by `temperature`.
    """
    transitions, fragment_weight = (
        model.transitions.astype(float, "C"),
        FRAGMENT_WEIGHT / len(model),
    )
    entry_weights, exit_weights = np.empty(len(model)), np.empty(len(model))
    compute_glocal_ends(transitions, fragment_weight, entry_weights, exit_weights)
    scores = compute_log_odds(model, background) / temperature
    if not model.alphabet.is_nucleic:
        scores[:, model.alphabet.symbols.index("*")] = 0  # an internal stop is an unknown residue
    packed = _pack_profile(scores, transitions, entry_weights, exit_weights, UNIHIT_REPEAT_WEIGHT)
    return SearchProfile(packed, entry_weights, exit_weights, fragment_weight)


def build_local_profile(model: Model) -> SearchProfile:
    """Build HMMER's multihit local profile. Its scores lack the final E->C factor of 1/2."""
    occupancy = np.maximum(model.occupancy, MIN_DIVISOR)
    transitions = model.transitions.astype(float, "C")
    entry_weights = occupancy / (occupancy @ np.arange(len(model), 0, -1))
    delete_exits = np.ones(len(model))  # a local path may also leave from any delete state
    accumulate_backward(delete_exits, transitions[1:, DD].copy())
    exit_weights = 1 + transitions[1:, MD] * np.append(delete_exits[1:], 0)
    packed = _pack_profile(compute_log_odds(model), transitions, entry_weights, exit_weights, 0.5)
    return SearchProfile(packed, entry_weights, exit_weights, local_flank_count=3)
