"""One sequence's list of suboptimal structures, as a task for the scheduler."""

import functools
from collections.abc import Iterator

import numpy as np

from strandwise.errors import InputError
from strandwise.rna.algorithms.energy_evaluation import LoopDecomposition
from strandwise.rna.algorithms.mfe import FoldTask, MfeResult, ProgressCallback
from strandwise.rna.algorithms.suboptimal.derivation_graph import DerivationGraph
from strandwise.rna.algorithms.suboptimal.diverse import (
    compute_pair_distances,
    list_diverse_structures,
)
from strandwise.rna.algorithms.suboptimal.k_best import list_best_structures
from strandwise.rna.algorithms.thread_schedule import ThreadSchedule
from strandwise.rna.model.default.grammar import DefaultModel, ExhaustiveDefaultModel
from strandwise.rna.model.energy_model import EnergyModel
from strandwise.rna.model.fold_input import FoldInput
from strandwise.rna.model.nucleotides import UNKNOWN_BASE
from strandwise.rna.model.pair_table import NO_PARTNER, concatenate_pair_tables

MAX_SUBOPTIMAL_COUNT = 1000
DEFAULT_DIVERSE_ENERGY_RANGE = 10.0  # kcal/mol
_MAX_LOSS_PER_BASE = 10_000  # exceeds the spread of all structures' scores

_get_exhaustive_model = functools.lru_cache(4)(ExhaustiveDefaultModel)


def validate_suboptimal_options(
    model: EnergyModel, count: int, min_distance: int | None, energy_range: float | None
) -> None:
    """Raise InputError unless these are valid arguments of `SuboptimalTask`."""
    if not isinstance(model, DefaultModel):
        raise InputError(
            "suboptimal needs the default model, which gives each structure one energy"
        )
    if not 1 <= count <= MAX_SUBOPTIMAL_COUNT:
        raise InputError(f"suboptimal must be from 1 to {MAX_SUBOPTIMAL_COUNT:,}, not {count}")
    for name, value in (("min_distance", min_distance), ("energy_range", energy_range)):
        if value is not None and not value >= 0:
            raise InputError(f"{name} must be at least 0, not {value}")


def _iterate_loss_limits(first: int, last: int) -> Iterator[int]:
    """Yield growing limits. A search's cost is exponential in its limit, so the steps are small."""
    while first < last:
        yield first
        first += first // 4 + 300
    yield last


class SuboptimalTask:
    """Lists up to `count` distinct structures of one sequence, in order of energy.

    Args:
        model: The default model, or one with other parameters.
        fold_input: The sequence, with its constraints and probing scores.
        max_span: The maximum pseudoknot length: 0 for none, or None for no limit.
        count: The maximum number of structures, the optimum included.
        min_distance: The minimum number of base pairs by which any two structures differ. 0 or 1
            gives exactly the `count` best. The default is a tenth of the length, from 4 to 20.
        energy_range: The maximum energy above the optimum, in kcal/mol. The default is unlimited
            for an exact list, and DEFAULT_DIVERSE_ENERGY_RANGE otherwise.
    """

    def __init__(
        self,
        model: EnergyModel,
        fold_input: FoldInput,
        max_span: int | None,
        *,
        count: int,
        min_distance: int | None = None,
        energy_range: float | None = None,
    ) -> None:
        assert isinstance(model, DefaultModel)
        self._model, self._count = model, count
        length = len(fold_input)
        self._min_distance = min(max(length // 10, 4), 20) if min_distance is None else min_distance
        self._is_exact = self._min_distance <= 1
        fill_model = _get_exhaustive_model(model.text) if self._is_exact else model
        self.fold_task = FoldTask(fill_model, fold_input, max_span)
        if energy_range is None:
            energy_range = np.inf if self._is_exact else DEFAULT_DIVERSE_ENERGY_RANGE
        self._max_loss = round(min(1000 * energy_range, _MAX_LOSS_PER_BASE * length))

    @property
    def estimated_cost(self) -> float:
        return 2 * self.fold_task.estimated_cost

    @property
    def required_bytes(self) -> int:
        return self.fold_task.required_bytes

    def check_size(self) -> None:
        self.fold_task.check_size()

    def run(
        self, schedule: ThreadSchedule, report: ProgressCallback | None = None
    ) -> list[MfeResult]:
        """Return the structures from the optimum on, or none if the constraints cannot be met."""
        fold_input = self.fold_task.fold_input
        open_chain = [np.full(len(fold_input), NO_PARTNER)] * fold_input.allows_open_chain
        structures = open_chain
        if len(fold_input) > self._model.min_pair_span:
            unpaired_score = (
                None if self._is_exact else int(self._model.parameters.arrays["knot.unpaired"])
            )
            with DerivationGraph(self.fold_task, schedule, report, unpaired_score) as graph:
                if (best_score := graph.fill()) is not None:
                    structures = self._search(graph, best_score, open_chain)
        results = sorted(self._score_structures(structures), key=lambda result: -result.score)
        return [
            result
            for result in results[: self._count]
            if result.score >= results[0].score - self._max_loss
        ]

    def _search(
        self, graph: DerivationGraph, best_score: int, open_chain: list[np.ndarray]
    ) -> list[np.ndarray]:
        """Widen the energy range until it holds enough structures.

        The grammar does not derive the open chain, so `open_chain` lists it if it is allowed.
        """
        initial = open_chain if best_score <= 0 else []
        max_loss = max(0, self._max_loss + best_score * bool(initial))
        for loss_limit in _iterate_loss_limits(300 if self._is_exact else 2000, max_loss):
            if self._is_exact:
                structures = list_best_structures(graph, self._count, loss_limit)
            else:
                structures = list_diverse_structures(
                    graph, self._count, loss_limit, self._min_distance, initial
                )
            if len(structures) >= self._count:
                break
        if self._is_exact:
            return open_chain + structures
        distances = (compute_pair_distances(np.array(structures), chain) for chain in open_chain)
        return open_chain * all(x.min() >= self._min_distance for x in distances) + structures

    def _score_structures(self, structures: list[np.ndarray]) -> list[MfeResult]:
        """Score by loops, since Zuker's method may reach a structure by a suboptimal derivation."""
        if not structures:
            return []
        fold_input = self.fold_task.fold_input
        region = slice(fold_input.start, fold_input.stop)
        codes = np.tile(np.append(fold_input.codes[region], UNKNOWN_BASE), len(structures))
        probing = None
        if fold_input.probing is not None:
            probing = np.tile(np.append(fold_input.probing[region], 0), len(structures))
        loops = LoopDecomposition(self._model, codes, *concatenate_pair_tables(structures), probing)
        return list(map(MfeResult, loops.get_total_scores().tolist(), structures))
