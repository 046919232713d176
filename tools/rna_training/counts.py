"""Expected parameter counts: the gradient of an ensemble's free energy."""

from typing import Any

import numpy as np

from strandwise.rna.algorithms.ensemble.loop_weights import LoopFunction, LoopWeights
from strandwise.rna.algorithms.ensemble.partition_function import PartitionFunction
from strandwise.rna.model.default.grammar import DefaultModel
from strandwise.rna.model.default.loop_energies import LoopEnergies
from strandwise.rna.model.fold_input import FoldInput
from strandwise.rna.model.nucleotides import (
    CODE_COUNT,
    PAIR_CODES,
    UNKNOWN_BASE,
    encode_bases,
    encode_kmers,
)
from tools.rna_training.parameters import TWO_PAIR_TABLES, ParameterSpace

MIN_COUNT = 1e-6
STEM_BUDGET_FACTOR = 0.35  # a shorter list of stems saves half of the time
Terms = list[tuple[Any, Any]]  # parameter indices with their multiplicities


class _IndexSource:
    """The source of loop energies that returns the parameters used instead of their values."""

    def __init__(self, tables: dict[str, np.ndarray], codes: np.ndarray) -> None:
        self._tables, self._codes = tables, np.append(codes, [UNKNOWN_BASE] * 2)

    def get_constant(self, table: str, *index: Any) -> Terms:
        return [(self._tables[table][index], 1)]

    def get_by_bases(self, table: str, *positions: Any) -> Terms:
        return self.get_constant(table, *(self._codes[position] for position in positions))

    def get_by_size(self, table: str, size: Any) -> Terms:
        return self.get_constant(table, np.minimum(size, len(self._tables[table]) - 1))

    def sum_by_base(self, table: str, before: Any, after: Any) -> Terms:
        sums = (self._codes == np.arange(UNKNOWN_BASE)[:, None]).cumsum(1)
        return list(zip(self._tables[table], sums[:, after - 1] - sums[:, before], strict=False))

    def get_special_hairpin(self, i: Any, size: int) -> Terms:
        return self.get_constant(f"hairpins {size}", encode_kmers(self._codes, size + 2)[i])

    def get_probing_score(self, i: Any, j: Any) -> Terms:
        return []


class ParameterCounter:
    """Computes how often an ensemble uses each parameter of a `ParameterSpace`."""

    def __init__(self, space: ParameterSpace) -> None:
        self._size = space.size
        self._constant_indices: dict[LoopFunction, list[int]] = {}
        self._tables: dict[
            str, np.ndarray
        ] = {}  # indexed as the model's arrays; -1 is no parameter
        for key, indices in space.indices.items():
            section, _, name = key.rpartition(".")
            if section == "by_pair":
                pair_count = 2 if key in TWO_PAIR_TABLES else 1
                table = np.full((CODE_COUNT,) * (indices.ndim + pair_count), -1)
                known_bases = (slice(UNKNOWN_BASE),) * (indices.ndim - pair_count)
                for pairs in np.ndindex(indices.shape[:pair_count]):
                    table[sum((PAIR_CODES[pair] for pair in pairs), ()) + known_bases] = indices[
                        pairs
                    ]
                indices = table
            elif section == "by_base":
                indices = np.append(indices, -1)
            self._tables[name if section.startswith("by_") else key] = indices
        for size in (3, 4):
            table = np.full((CODE_COUNT,) * (size + 2), -1)
            for loop, index in zip(space.hairpins, space.indices["hairpins"], strict=True):
                if len(loop) == size + 2:
                    table[encode_bases(loop)] = index
            self._tables[f"hairpins {size}"] = table.ravel()

    def compute_counts(
        self,
        model: DefaultModel,
        fold_input: FoldInput,
        max_span: int,
        pair_log_weights: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return the expected count of each parameter in the ensemble."""
        loops, totals = (
            LoopEnergies(_IndexSource(self._tables, fold_input.codes)),
            np.zeros(self._size + 1),
        )

        def record(function: LoopFunction, counts: Any, positions: tuple[np.ndarray, ...]) -> None:
            if not positions:
                if function not in self._constant_indices:
                    self._constant_indices[function] = [int(index) for index, _ in function(loops)]
                for index in self._constant_indices[function]:
                    totals[index] += counts
                return
            is_used = np.flatnonzero(counts > MIN_COUNT)
            counts = counts[is_used]
            for indices, multiplicity in function(loops, *(each[is_used] for each in positions)):
                if np.ndim(indices):
                    np.add.at(totals, indices, counts * multiplicity)
                else:
                    totals[indices] += (counts * multiplicity).sum()

        weights = LoopWeights(model, fold_input, pair_log_weights, record)
        PartitionFunction(
            weights, max_span, stem_budget_factor=STEM_BUDGET_FACTOR
        ).compute_marginals(1)
        return totals[:-1]
