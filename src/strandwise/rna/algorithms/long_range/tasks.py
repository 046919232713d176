"""Folds and ensembles under the default span limit, extended by the long-range search."""

import functools
from typing import Any

from strandwise.rna.algorithms.ensemble.listed_pseudoknots import ListedPseudoknot
from strandwise.rna.algorithms.ensemble.task import EnsembleTask
from strandwise.rna.algorithms.long_range.search import LongRangeSearch, estimate_search_cost
from strandwise.rna.algorithms.mfe import FoldTask, MfeResult, ProgressCallback
from strandwise.rna.algorithms.thread_schedule import ThreadSchedule
from strandwise.rna.model.default.grammar import DefaultModel
from strandwise.rna.model.energy_model import EnergyModel
from strandwise.rna.model.fold_input import FoldInput

MAX_SEARCH_LENGTH = 5000  # each candidate costs a nested fold, whose time is cubic
# Per cell of an (n, n) array: the pseudoloop pass and the widened pseudoknot weights.
LISTED_PSEUDOKNOT_CELL_BYTES = 56


class LongRangeFoldTask(FoldTask):
    """A fold that improves on the optimum within `max_span` where the search finds a way."""

    @functools.cached_property
    def required_bytes(self) -> int:
        return max(
            super().required_bytes, EnsembleTask(self.model, self.fold_input, 0).required_bytes
        )

    @functools.cached_property
    def estimated_cost(self) -> float:
        return super().estimated_cost + estimate_search_cost(len(self.fold_input))

    def run(
        self, schedule: ThreadSchedule, report: ProgressCallback | None = None
    ) -> MfeResult | None:
        assert isinstance(self.model, DefaultModel) and self.max_span
        optimum = super().run(schedule, report)
        search = LongRangeSearch(self.model, self.fold_input, self.max_span, schedule.threads)
        return optimum and search.improve(optimum)


class LongRangeEnsembleTask(EnsembleTask):
    """An ensemble that also holds the longer pseudoknots that the search finds."""

    @functools.cached_property
    def required_bytes(self) -> int:
        cell_bytes = LISTED_PSEUDOKNOT_CELL_BYTES * (3 if self._sample_count else 1)
        return super().required_bytes + cell_bytes * len(self.fold_input) ** 2

    @property
    def estimated_cost(self) -> float:
        return super().estimated_cost + estimate_search_cost(len(self.fold_input))

    def list_pseudoknots(self) -> list[ListedPseudoknot]:
        assert self.max_span
        nested = FoldTask(self.model, self.fold_input, 0).run(ThreadSchedule())
        return (
            LongRangeSearch(self.model, self.fold_input, self.max_span).list_pseudoknots(nested)
            if nested
            else []
        )


def _is_searched(model: EnergyModel, fold_input: FoldInput, default_span: int | None) -> bool:
    return (
        bool(default_span)
        and isinstance(model, DefaultModel)
        and len(fold_input) <= MAX_SEARCH_LENGTH
    )


def create_fold_task(
    model: EnergyModel, fold_input: FoldInput, default_span: int | None
) -> FoldTask:
    """Return the fold for a user who set no span limit."""
    task_class = LongRangeFoldTask if _is_searched(model, fold_input, default_span) else FoldTask
    return task_class(model, fold_input, default_span)


def create_ensemble_task(
    model: EnergyModel, fold_input: FoldInput, default_span: int | None, **options: Any
) -> EnsembleTask:
    """Return the ensemble for a user who set no span limit. `options` are `EnsembleTask`'s."""
    task_class = (
        LongRangeEnsembleTask if _is_searched(model, fold_input, default_span) else EnsembleTask
    )
    return task_class(model, fold_input, default_span, **options)
