"""The models and settings of a search, which the protein and nucleotide pipelines share."""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from strandwise.hmm.model.hit_table import ReportingThresholds
from strandwise.hmm.model.profile_hmm import Model
from strandwise.parallel import split_by_cost

SSV_P_VALUE = 0.02  # HMMER's F1
_TASK_NODES = 4000  # the total length of the models of one task


@dataclass(frozen=True)
class SearchQuery:
    """Calibrated models of one kind of alphabet, and the search's settings.

    Attributes:
        thresholds: A `database_size` of 0 stands for the size of the database that is read.
        filters: If False, every target gets a Forward score.
        bias_filter: If False, the filters are not corrected for composition.
        store_paths: Keep the alignment of each domain.
    """

    models: list[Model]
    thresholds: ReportingThresholds
    filters: bool = True
    bias_filter: bool = True
    store_paths: bool = False

    @property
    def is_nucleic(self) -> bool:
        return any(model.alphabet.is_nucleic for model in self.models[:1])

    def resolve_thresholds(self, observed_size: float) -> ReportingThresholds:
        size = self.thresholds.database_size or observed_size or 1
        return replace(self.thresholds, database_size=size)

    def split_models(self) -> list[range]:
        """Return the model indices of each task on one batch of targets."""
        node_counts = np.array([len(model) for model in self.models])
        return list(itertools.starmap(range, split_by_cost(node_counts, _TASK_NODES)))
