"""Estimates, for every interval up to a maximum span, of its energy as one pseudoknot.

With the default model the estimate is the free energy of all H-type pseudoknots and kissing
hairpins that span the interval, from the inside pass of the ensemble. That is several times faster
than the gap-matrix fill, and is never above the energy of the best of them. A model with no
ensemble takes the exact energies from gap-matrix fills of overlapping windows.
"""

from typing import Any

import numpy as np

from strandwise.rna.algorithms.batch_fill import FillRequest, fill_batch
from strandwise.rna.algorithms.compiler.program import PseudoknotMode
from strandwise.rna.algorithms.ensemble.loop_weights import THERMAL_ENERGY, LoopWeights
from strandwise.rna.algorithms.ensemble.partition_function import PartitionFunction
from strandwise.rna.algorithms.ensemble.task import EnsembleTask
from strandwise.rna.algorithms.mfe import FoldTask
from strandwise.rna.algorithms.windowing import iterate_windows
from strandwise.rna.model.default.grammar import DefaultModel
from strandwise.rna.model.energy_model import EnergyModel
from strandwise.rna.model.fold_input import FoldInput

# Energies and gains are in kcal/mol, and intervals are half-open.
CANDIDATE_DTYPE = np.dtype([("start", int), ("end", int), ("energy", float), ("gain", float)])
_ENSEMBLE_WINDOW_SPANS = 6


def extract_interval(fold_input: FoldInput, start: int, end: int) -> FoldInput:
    """Return an interval as a sequence of its own, with no flanking bases to dangle."""
    interval = slice(fold_input.start + start, fold_input.start + end)
    probing = None if fold_input.probing is None else fold_input.probing[interval]
    return FoldInput(fold_input.codes[interval].astype(np.uint8), 0, end - start, None, probing)


def list_windows(model: EnergyModel, fold_input: FoldInput, max_span: int) -> list[FoldInput]:
    """Return overlapping windows that together contain every interval of up to `max_span` bases."""
    if not isinstance(model, DefaultModel):
        return list(iterate_windows(fold_input, max_span))
    length, window_length = len(fold_input), _ENSEMBLE_WINDOW_SPANS * max(max_span, 50)
    starts = range(0, max(length - max_span, 1), window_length - max_span)
    return [fold_input.extract_region(x, min(x + window_length, length)) for x in starts]


def check_window_size(model: EnergyModel, window: FoldInput, max_span: int) -> int:
    """Return the bytes that a window or one of its hits needs, or raise `TooLargeError`."""
    tasks: list[FoldTask | EnsembleTask] = [FoldTask(model, window, None)]
    if isinstance(model, DefaultModel):
        longest_hit = window.extract_region(0, min(max_span, len(window)))
        tasks = [FoldTask(model, longest_hit, None), EnsembleTask(model, window, max_span)]
    for task in tasks:
        task.check_size()
    return max(task.required_bytes for task in tasks)


def _get_exterior_energy(loops: Any) -> Any:
    return loops.get_constant("knot.exterior")


def _compute_free_energies(model: DefaultModel, window: FoldInput, max_span: int) -> np.ndarray:
    """Return the free energy of a pseudoknot on each interval, indexed [start, length - 1]."""
    length, span = len(window), min(max_span, len(window))
    weights = LoopWeights(model, extract_interval(window, 0, length))
    log_weights = PartitionFunction(weights, span).fill_pseudoknots()
    log_weights += weights.evaluate(_get_exterior_energy)
    starts, diagonals = np.ogrid[:length, :span]
    ends = starts + diagonals + 1
    energies = -THERMAL_ENERGY * log_weights[np.minimum(ends, length), span - 1 - diagonals]
    return np.where(ends <= length, energies, np.inf)


def _compute_minimum_energies(
    model: EnergyModel, windows: list[FoldInput], max_span: int
) -> list[np.ndarray]:
    """Return the energies of the intervals whose best fold is one pseudoknot, indexed likewise."""
    request = FillRequest(model, PseudoknotMode.FILLED, max_span, ("w", "knot"), max_span)
    energies = []
    for fill in fill_batch(request, windows):
        best_scores = fill.diagonals["w"]
        exterior_scores = model.score_exterior_pseudoknot(np.arange(best_scores.shape[1]) + 1)
        is_pseudoknot = fill.diagonals["knot"] + exterior_scores == best_scores
        energies.append(np.where(is_pseudoknot, -best_scores / 1000, np.inf))
    return energies


def find_candidates(
    model: EnergyModel, windows: list[FoldInput], max_span: int, min_gain: float
) -> list[np.ndarray]:
    """Return each window's intervals that gain more than `min_gain` over their nested fold."""
    if isinstance(model, DefaultModel):
        estimates = [_compute_free_energies(model, window, max_span) for window in windows]
    else:
        estimates = _compute_minimum_energies(model, windows, max_span)
    nested_request = FillRequest(model, PseudoknotMode.NONE, max_span, ("w",), max_span)
    parts: list[np.ndarray] = []
    for window, energies, nested in zip(
        windows, estimates, fill_batch(nested_request, windows), strict=True
    ):
        gains = -np.maximum(nested.diagonals["w"], 0) / 1000 - energies
        offsets, diagonals = cells = np.nonzero(gains > min_gain)
        starts = window.origin + offsets
        columns = [starts, starts + diagonals + 1, energies[cells], gains[cells]]
        parts.append(np.rec.fromarrays(columns, CANDIDATE_DTYPE))
    return parts
