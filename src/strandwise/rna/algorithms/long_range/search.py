"""Improves a span-limited fold by adding long-range crossing helices, one in each round.

As in ShapeKnots (Hajdin et al., 2013), the rest of the molecule is refolded around each candidate
helix. Every result is scored by the full model, and is kept only if its energy is lower, so the
search never does worse than the exact fold that it starts from.
"""

import itertools
from dataclasses import replace

import numpy as np

from strandwise.parallel import Runner
from strandwise.rna.algorithms.energy_evaluation import LoopDecomposition
from strandwise.rna.algorithms.ensemble.listed_pseudoknots import ListedPseudoknot
from strandwise.rna.algorithms.ensemble.loop_weights import LoopWeights
from strandwise.rna.algorithms.ensemble.partition_function import PartitionFunction
from strandwise.rna.algorithms.long_range.helices import Helix, rank_helices
from strandwise.rna.algorithms.mfe import FoldTask, MfeResult
from strandwise.rna.algorithms.thread_schedule import ThreadSchedule
from strandwise.rna.model import pair_table
from strandwise.rna.model.constraints import describe_violations
from strandwise.rna.model.default.grammar import DefaultModel
from strandwise.rna.model.fold_input import FREE, UNPAIRED, FoldInput
from strandwise.rna.model.nucleotides import UNKNOWN_BASE
from strandwise.rna.model.pair_table import NO_PARTNER

MAX_ROUNDS = 4
RANKED_HELIX_COUNT = 500
POLISHED_COUNT = 6  # the best refolds of a round
VARIED_COUNT = 6  # the best structures, whose variants an ensemble also holds


def get_candidate_count(length: int) -> int:
    """Return the number of refolds in the first round. Each later round has half as many."""
    return int(np.clip(40 * (1500 / length) ** 2, 6, 40))


def estimate_search_cost(length: int) -> float:
    """Return the approximate time, relative to a fold of 100 nt with pseudoknots."""
    return 2 * get_candidate_count(length) * ((length / 1000) ** 3 + (length / 1000) ** 2)


def _insert_helix(partners: np.ndarray, helix: Helix) -> np.ndarray:
    """Return a pair table with `helix` in place of the pairs that use its bases."""
    bases, partners = helix.list_bases(), partners.copy()
    partners[partners[bases][partners[bases] >= 0]] = NO_PARTNER
    partners[bases] = bases[::-1]
    return partners


class LongRangeSearch:
    """The search on one whole sequence, whose pseudoknots of up to `exact_span` are optimal."""

    def __init__(
        self, model: DefaultModel, fold_input: FoldInput, exact_span: int, thread_count: int = 1
    ) -> None:
        self._model, self._input, self._exact_span = model, fold_input, exact_span
        self._weights, self._thread_count = LoopWeights(model, fold_input), thread_count

    def score_structures(self, structures: list[np.ndarray]) -> np.ndarray:
        """Return each pair table's score, or -inf if the model or a constraint excludes it."""
        is_valid = (np.array(structures)[:, ~self._weights.may_be_unpaired] >= 0).all(1)
        return np.where(is_valid, self._score_pairs(structures), -np.inf)

    def _score_pairs(self, structures: list[np.ndarray]) -> np.ndarray:
        partners, offsets = pair_table.concatenate_pair_tables(structures)
        codes = np.tile(
            np.append(self._input.codes, UNKNOWN_BASE).astype(np.uint8), len(structures)
        )
        probing = self._input.probing
        probing = None if probing is None else np.tile(np.append(probing, 0), len(structures))
        is_valid = np.ones(len(structures), bool)
        for index in describe_violations(
            codes, partners, offsets, [0] * len(structures), self._model.min_pair_span, None
        ):
            partners[offsets[index] : offsets[index + 1]], is_valid[index] = NO_PARTNER, False
        scores = LoopDecomposition(
            self._model, codes, partners, offsets, probing
        ).get_total_scores()
        return np.where(is_valid, scores, -np.inf)

    def _forms_long_pseudoknot(self, partners: np.ndarray, helix: Helix) -> bool:
        if partners[helix.i] == helix.j and pair_table.get_crossing_mask(partners)[helix.i]:
            return False
        inserted = _insert_helix(partners, helix)
        return any(
            (helix.i, helix.j) in pairs and pair_table.get_pseudoknot_span(pairs) > self._exact_span
            for pairs in pair_table.list_pseudoknots(inserted)
        )

    def _refold(self, partners: np.ndarray, helix: Helix) -> np.ndarray | None:
        """Return the best nested structure around `helix` and the pseudoknots of `partners`.

        Of those pseudoknots, the first bracket level is forced, and the others are masked like
        `helix`. None if the constraints allow no such structure.
        """
        inserted, bases = _insert_helix(partners, helix), helix.list_bases()
        retained_partners = np.where(pair_table.get_crossing_mask(partners), inserted, NO_PARTNER)
        retained_partners[bases] = NO_PARTNER
        levels = np.where(
            pair_table.get_crossing_mask(retained_partners),
            pair_table.get_bracket_levels(retained_partners),
            -1,
        )
        is_masked = levels > 0
        is_masked[bases] = True
        marks = (
            np.full(len(partners), FREE)
            if self._input.constraints is None
            else self._input.constraints
        )
        marks = np.where(is_masked, UNPAIRED, np.where(levels == 0, retained_partners, marks))
        result = FoldTask(self._model, replace(self._input, constraints=marks), 0).run(
            ThreadSchedule()
        )
        return None if result is None else np.where(is_masked, inserted, result.partners)

    def _list_deletions(self, partners: np.ndarray) -> list[np.ndarray]:
        """Return `partners` without each crossing helix, and without each end pair of one."""
        first = np.flatnonzero(
            pair_table.get_crossing_mask(partners) & (partners > np.arange(len(partners)))
        )
        is_start = (np.diff(first, prepend=-2) != 1) | (np.diff(partners[first], prepend=-2) != -1)
        variants = []
        for helix in np.split(first, np.flatnonzero(is_start))[1:]:
            for bases in (helix, helix[:1], helix[-1:])[: 3 if len(helix) > 1 else 1]:
                variants.append(partners.copy())
                variants[-1][bases] = variants[-1][partners[bases]] = NO_PARTNER
        return variants

    def _polish(self, score: float, partners: np.ndarray) -> tuple[float, np.ndarray]:
        """Delete crossing pairs while that pays, since the refold gave them nested energies."""
        while variants := self._list_deletions(partners):
            scores = self.score_structures(variants)
            if scores.max() <= score:
                break
            score, partners = scores.max(), variants[scores.argmax()]
        return score, partners

    def _search(self, optimum: MfeResult) -> list[MfeResult]:
        """Return `optimum` and the best structures of each round, best first."""
        nested = PartitionFunction(self._weights, 0).compute_marginals(0.001)
        if nested is None:  # the constraints force a pseudoknot
            return [optimum]
        count, results = get_candidate_count(len(self._input)), [optimum]
        ranked = rank_helices(self._weights, nested, RANKED_HELIX_COUNT)
        for _ in range(MAX_ROUNDS):
            current = optimum.partners
            eligible = (each for each in ranked if self._forms_long_pseudoknot(current, each))
            helices = list(itertools.islice(eligible, count))
            refolds = Runner(self._thread_count).map(self._refold, current, helices)
            structures = {
                helix: partners
                for helix, partners in zip(helices, refolds, strict=True)
                if partners is not None
            }
            if not structures:
                break
            scores = dict(
                zip(structures, self.score_structures([*structures.values()]), strict=True)
            )
            helices = sorted(scores, key=lambda helix: -scores[helix])
            for helix in helices[:POLISHED_COUNT]:
                for score, partners in (
                    (scores[helix], structures[helix]),
                    self._polish(scores[helix], structures[helix]),
                ):
                    if np.isfinite(score):
                        results.append(MfeResult(int(score), partners, is_optimal=False))
            results.sort(key=lambda result: -result.score)
            if results[0] is optimum:
                break
            optimum, count = results[0], max(count // 2, 2)
            retried = helices[: count // 2 + 1]
            ranked = retried + [helix for helix in ranked if helix not in scores]
        return results

    def improve(self, optimum: MfeResult) -> MfeResult:
        """Return a structure of higher score than `optimum`, or else `optimum` itself."""
        return self._search(optimum)[0]

    def list_pseudoknots(self, nested_optimum: MfeResult) -> list[ListedPseudoknot]:
        """Return the long pseudoknots of the best structures found, and of their variants."""
        structures = [result.partners for result in self._search(nested_optimum)]
        for partners in structures[:VARIED_COUNT]:
            structures += self._list_deletions(partners)
        pseudoknots = {
            tuple(pairs): None
            for partners in structures
            for pairs in pair_table.list_pseudoknots(partners)
            if pair_table.get_pseudoknot_span(pairs) > self._exact_span
        }
        if not pseudoknots:
            return []
        scores = self._score_pairs(
            [pair_table.build_pair_table(pairs, len(self._input)) for pairs in pseudoknots]
        )
        scores -= self._model.parameters.arrays["knot.exterior"]
        return [
            ListedPseudoknot(*each)
            for each in zip(pseudoknots, scores.tolist(), strict=True)
            if each[1] > -np.inf
        ]
