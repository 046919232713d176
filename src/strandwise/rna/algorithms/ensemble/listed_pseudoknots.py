"""Pseudoknots of any span and topology, each given by the list of its crossing pairs.

The weight of one is that of its pairs alone, times, for each of its loops, the weight of all nested
structures in that loop relative to the unpaired loop. Loops within a band stay unpaired.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from strandwise.rna.algorithms.ensemble.loop_weights import LOG_WEIGHT_PER_SCORE, LoopWeights
from strandwise.rna.algorithms.ensemble.nested_grammar import Segment
from strandwise.rna.algorithms.ensemble.nested_pass import NestedPass, PairProbabilities
from strandwise.rna.algorithms.ensemble.pseudoknot_pass import (
    get_linker_function,
    get_unpaired_energy,
)
from strandwise.rna.kernels.ensemble.pseudoknots import MAX_COMPACT_SPACER
from strandwise.rna.kernels.loop_decomposition import MAX_BAND_LOOP_SIZE


class ListedPseudoknot(NamedTuple):
    """`score` is that of a structure with only `pairs`, less the cost of the exterior context."""

    pairs: tuple[tuple[int, int], ...]
    score: float


def _list_loops(pairs: Sequence[tuple[int, int]]) -> list[tuple[int, int, str]]:
    """Return (start, stop, name) for each loop: "band" within a band, else as in LOOP_NAMES."""
    partners = dict(pairs)
    following = dict(itertools.pairwise(sorted(itertools.chain(*pairs))))
    names = dict.fromkeys(following, "loop")
    for i, j in pairs:
        k = following[i]
        if (
            k in partners
            and following.get(l := partners[k]) == j
            and k - i + j - l - 2 <= MAX_BAND_LOOP_SIZE
        ):
            names[i] = names[l] = "band"
    pseudoloops = [before for before, name in names.items() if name == "loop"]
    if (
        len(pseudoloops) == 3
        and following[pseudoloops[1]] - pseudoloops[1] - 1 <= MAX_COMPACT_SPACER
    ):
        names[pseudoloops[0]], names[pseudoloops[2]] = "loop1", "loop3"
    return [
        (before + 1, following[before], name)
        for before, name in names.items()
        if following[before] > before + 1
    ]


class ListedPseudoknotPass:
    """The weights of `pseudoknots`, from a pseudoloop pass over the whole sequence."""

    def __init__(
        self, weights: LoopWeights, pseudoloops: NestedPass, pseudoknots: Sequence[ListedPseudoknot]
    ) -> None:
        self._weights, self._pseudoloops = weights, pseudoloops
        self._pairs = [np.array(each.pairs) for each in pseudoknots]
        self._stops = np.array([pairs.max() + 1 for pairs in self._pairs])
        self._spans = self._stops - [pairs.min() for pairs in self._pairs]
        loops = [
            (index, *loop)
            for index, each in enumerate(pseudoknots)
            for loop in _list_loops(each.pairs)
        ]
        self._owners, start, stop, names = map(np.array, zip(*loops, strict=True))
        unpaired = weights.evaluate(get_unpaired_energy) * (stop - start)
        for name in ("loop1", "loop3"):
            linker = weights.evaluate(get_linker_function(name), start, stop)
            unpaired = np.where(names == name, np.maximum(unpaired, linker), unpaired)
        branched = pseudoloops.get_log_weights(Segment.PSEUDOLOOP, start, stop) - unpaired
        branched[names == "band"] = -np.inf
        may_be_unpaired = weights.must_pair_sums[start] == weights.must_pair_sums[stop]
        totals = np.logaddexp(branched, np.where(may_be_unpaired, 0, -np.inf))
        self._loop_cells = np.column_stack([start, stop])
        self._branch_probabilities = np.exp(branched - np.where(np.isfinite(totals), totals, 0))
        self._log_weights = LOG_WEIGHT_PER_SCORE * np.array([each.score for each in pseudoknots])
        np.add.at(self._log_weights, self._owners, totals)
        self._shares = np.empty(0)  # of each pseudoknot in the weight of its segment

    def add_log_weights(self, log_weights: np.ndarray) -> np.ndarray:
        """Return the result of `PseudoknotPass.fill_inside`, widened to hold these pseudoknots."""
        padding = max(0, self._spans.max() - log_weights.shape[1])
        log_weights = np.pad(log_weights, ((0, 0), (padding, 0)), constant_values=-np.inf)
        np.logaddexp.at(log_weights, (self._stops, -self._spans), self._log_weights)
        totals = log_weights[self._stops, -self._spans]
        self._shares = np.exp(self._log_weights - np.where(np.isfinite(totals), totals, 0))
        return log_weights

    def fill_outside(self, segment_probabilities: np.ndarray) -> PairProbabilities:
        """Return the probabilities of the crossing pairs, and seed the loops' outside pass."""
        probabilities = self._shares * segment_probabilities[self._stops, -self._spans]
        cells, indices = np.unique(self._loop_cells, axis=0, return_inverse=True)
        loop_probabilities = np.bincount(
            indices, probabilities[self._owners] * self._branch_probabilities
        )
        self._pseudoloops.set_probabilities(
            Segment.PSEUDOLOOP, cells[:, 0], cells[:, 1], loop_probabilities
        )
        i, j = np.concatenate(self._pairs).T
        pair_probabilities = probabilities.repeat([len(pairs) for pairs in self._pairs])
        return PairProbabilities.from_pairs(i, j, pair_probabilities, self._weights.length)

    def sample(self, cells: np.ndarray, samples: np.ndarray, rng: np.random.Generator) -> None:
        """Add a random pseudoknot with its loops on each of `cells`, as in `NestedPass.sample`."""
        branched_loops: list[tuple[int, int, int]] = []
        for sample, start, stop in cells.tolist():
            shares = self._shares * ((self._stops == stop) & (self._spans == stop - start))
            index = rng.choice(len(shares), p=shares / shares.sum())
            samples[sample, self._pairs[index]] = self._pairs[index][:, ::-1]
            loops = np.flatnonzero(self._owners == index)
            loops = loops[rng.random(len(loops)) < self._branch_probabilities[loops]]
            branched_loops += [(sample, *cell) for cell in self._loop_cells[loops].tolist()]
        loop_cells = np.array(branched_loops, np.int64).reshape(-1, 3)
        self._pseudoloops.sample(Segment.PSEUDOLOOP, loop_cells, samples, rng)
