"""The score of a hit, and the selection of the best hit and its alternatives at each locus."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from strandwise.rna.model.constraints import normalize_sequence

# These weights separate PseudoBase pseudoknots from those of random sequences, which tend to be
# long and loosely paired. All are in kcal/mol, or kcal/mol per base.
ENERGY_WEIGHT, LENGTH_PENALTY = 0.5, 0.12
# RT ln of a likelihood ratio. A slippery site lies at this distance from 1 in 100 random positions,
# and is assumed for 1 in 5 true pseudoknots.
SLIPPERY_SITE_BONUS = 1.8
MAX_ALTERNATIVE_SCORE_DEFICIT = 4.0

# X XXY YYZ, where Y is A or U and Z is not G (Brierley et al., 1992).
_SLIPPERY_SITE = re.compile(r"(?=(?:AAA|CCC|GGG|UUU)(?:AAA|UUU)[ACU])")
SLIPPERY_SITE_LENGTH = 7
# The usual spacers of 5 to 9 bases, and one more either way for a frayed or extended first stem.
MIN_SPACER, MAX_SPACER = 4, 10
# Estimates are folded if an end differs by this much from each better one, and few better ones have
# both ends within a third of their length.
_MIN_END_DISTANCE, _MAX_VARIANT_COUNT = 4, 3
_BUCKET_LENGTH = 128


@dataclass(frozen=True)
class Hit:
    """A half-open interval on one strand that folds into a pseudoknot. Energies are in kcal/mol.

    `spacer` is the distance from a slippery site upstream. A hit that is only estimated has no
    `pairs`, which are otherwise positions along the strand.
    """

    start: int
    end: int
    energy: float
    gain: float
    spacer: int | None
    dot_bracket: str = ""
    pairs: frozenset[tuple[int, int]] = frozenset()

    @property
    def score(self) -> float:
        bonus = 0 if self.spacer is None else SLIPPERY_SITE_BONUS
        stability = -ENERGY_WEIGHT * self.energy - LENGTH_PENALTY * (self.end - self.start)
        return round(self.gain + stability + bonus, 3)


class SelectedHit(NamedTuple):
    """A hit, and its rank at its locus: 0 for the best, and from 1 for the alternatives."""

    hit: Hit
    alternative: int


def find_spacers(sequence: str) -> dict[int, int]:
    """Return the spacer length for each start position at frameshifting distance from a site."""
    return {
        site.start() + SLIPPERY_SITE_LENGTH + spacer: spacer
        for site in _SLIPPERY_SITE.finditer(normalize_sequence(sequence))
        for spacer in range(MIN_SPACER, MAX_SPACER + 1)
    }


class _OverlapIndex:
    """Selected hits, in the order of their selection, with a look-up by position."""

    def __init__(self) -> None:
        self.hits: list[Hit] = []
        self._buckets: dict[int, list[int]] = defaultdict(list)

    @staticmethod
    def _get_keys(hit: Hit) -> range:
        return range(hit.start // _BUCKET_LENGTH, (hit.end - 1) // _BUCKET_LENGTH + 1)

    def add(self, hit: Hit) -> None:
        for key in self._get_keys(hit):
            self._buckets[key].append(len(self.hits))
        self.hits.append(hit)

    def find_overlapping(self, hit: Hit) -> list[Hit]:
        indices = sorted({index for key in self._get_keys(hit) for index in self._buckets[key]})
        return [x for i in indices if (x := self.hits[i]).start < hit.end and hit.start < x.end]


def _sort_by_score(hits: Iterable[Hit]) -> list[Hit]:
    return sorted(hits, key=lambda hit: (-hit.score, hit.end - hit.start, hit.start))


def select_estimates(estimates: Iterable[Hit], max_count: int | None = None) -> list[Hit]:
    """Return the estimates that are worth folding, by descending score.

    One whose ends are near those of a better one mostly differs in the outer pairs of its stems.
    """
    selected = _OverlapIndex()
    for hit in _sort_by_score(estimates):
        competitors = [
            other
            for other in selected.find_overlapping(hit)
            if hit.spacer is None or other.spacer is not None
        ]
        distances = [max(abs(hit.start - x.start), abs(hit.end - x.end)) for x in competitors]
        variant_count = sum(3 * distance < hit.end - hit.start for distance in distances)
        if not competitors or (
            min(distances) >= _MIN_END_DISTANCE
            and variant_count < _MAX_VARIANT_COUNT
            and competitors[0].score - hit.score <= MAX_ALTERNATIVE_SCORE_DEFICIT
        ):
            selected.add(hit)
        if len(selected.hits) == max_count:
            break
    return selected.hits


def _have_similar_pairs(a: Hit, b: Hit) -> bool:
    return 3 * len(a.pairs & b.pairs) > 2 * max(len(a.pairs), len(b.pairs))


def select_hits(hits: Iterable[Hit], max_alternative_count: int) -> list[SelectedHit]:
    """Select folded hits greedily: by descending score, then shortest, then leftmost.

    A hit that overlaps no best hit is the best of a new locus. Otherwise it is an alternative at
    the highest-scoring locus that it overlaps, if it is nearly as good and shares at most two
    thirds of its pairs with any selected hit. The first hit after a slippery site need be neither,
    because a ribosome on that site unfolds any competitor that starts further upstream.
    """
    index, selected = _OverlapIndex(), []
    alternative_counts: dict[Hit, int] = {}  # for the best hit of each locus
    for hit in _sort_by_score(hits):
        overlapping = index.find_overlapping(hit)
        best = next((other for other in overlapping if other in alternative_counts), None)
        is_first_at_site = hit.spacer is not None and not any(
            other.spacer is not None and other.start - other.spacer == hit.start - hit.spacer
            for other in overlapping
        )
        if not is_first_at_site and any(_have_similar_pairs(hit, x) for x in overlapping):
            continue
        if best is None:
            alternative_counts[hit] = 0
        elif alternative_counts[best] < max_alternative_count and (
            is_first_at_site or best.score - hit.score <= MAX_ALTERNATIVE_SCORE_DEFICIT
        ):
            alternative_counts[best] += 1
        else:
            continue
        index.add(hit)
        selected.append(SelectedHit(hit, alternative_counts[best or hit]))
    return selected
