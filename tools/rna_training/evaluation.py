"""The accuracy figures of docs/rna-model.md."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from strandwise.rna.algorithms.ensemble.task import EnsembleSolution, EnsembleTask
from strandwise.rna.algorithms.mfe import FoldTask
from strandwise.rna.algorithms.thread_schedule import ThreadSchedule
from strandwise.rna.model.energy_model import EnergyModel
from strandwise.rna.model.fold_input import FoldInput
from strandwise.rna.model.pair_table import list_crossing_pairs, list_pairs
from tools.rna_training.datasets import MAX_LENGTH, Reference


def _get_task_arguments(reference: Reference) -> tuple[FoldInput, int | None]:
    length = len(reference.sequence)
    return FoldInput(reference.codes, 0, length), None if length <= MAX_LENGTH else 100


def compute_ensembles(model: EnergyModel, references: list[Reference]) -> list[EnsembleSolution]:
    return [EnsembleTask(model, *_get_task_arguments(each)).run() for each in references]


def compute_folds(model: EnergyModel, references: list[Reference]) -> list[np.ndarray]:
    return [
        FoldTask(model, *_get_task_arguments(each)).run(ThreadSchedule()).partners
        for each in references
    ]


def compute_f1(predicted: Iterable[tuple[int, int]], expected: Iterable[tuple[int, int]]) -> float:
    predicted, expected = set(predicted), set(expected)
    return (
        2 * len(predicted & expected) / (len(predicted) + len(expected))
        if predicted or expected
        else 1.0
    )


def compute_mean_f1(references: list[Reference], predictions: list[np.ndarray]) -> float:
    """Return the mean over sequences."""
    pairs = zip(references, predictions, strict=True)
    return np.mean(
        [compute_f1(list_pairs(partners), list_pairs(each.partners)) for each, partners in pairs]
    )


def _average_families(references: list[Reference], values: list) -> tuple[np.ndarray, np.ndarray]:
    """Return the families' means of `values`: those with a pseudoknot, and the others."""
    families = defaultdict(list)
    for reference, value in zip(references, values, strict=True):
        families[reference.family].append(value)
    knotted = {reference.family for reference in references if reference.has_pseudoknot}
    is_knotted = np.array([family in knotted for family in families])
    means = np.array([np.mean(members, 0) for members in families.values()])
    return means[is_knotted], means[~is_knotted]


def summarize_families(
    references: list[Reference], predictions: list[np.ndarray]
) -> dict[str, float]:
    """Return the means over families of each family's mean."""
    rows = []
    for reference, partners in zip(references, predictions, strict=True):
        crossing, expected = list_crossing_pairs(partners), list_crossing_pairs(reference.partners)
        f1 = compute_f1(list_pairs(partners), list_pairs(reference.partners))
        rows.append((f1, compute_f1(crossing, expected) if expected else 0.0, bool(crossing)))
    knotted, nested = (means.mean(0) for means in _average_families(references, rows))
    return {
        "F1 pseudoknotted": knotted[0],
        "F1 crossing": knotted[1],
        "F1 nested": nested[0],
        "false pseudoknots": nested[2],
    }


def compute_family_auc(references: list[Reference], ensembles: list[EnsembleSolution]) -> float:
    """Return how often a pseudoknotted family has a higher `knot_probability` than a nested one."""
    knotted, nested = _average_families(references, [each.knot_probability for each in ensembles])
    return (knotted[:, None] > nested).mean()


def compute_calibration_error(
    references: list[Reference], ensembles: list[EnsembleSolution]
) -> float:
    """Return the mean of |frequency - probability| over the nine bins from 0.1 to 1."""
    probabilities = np.concatenate([each.probabilities for each in ensembles])
    is_correct = np.concatenate(
        [
            reference.partners[ensemble.pairs[:, 0]] == ensemble.pairs[:, 1]
            for reference, ensemble in zip(references, ensembles, strict=True)
        ]
    )
    bins = np.minimum(10 * probabilities, 9).astype(int)
    return np.abs(np.bincount(bins, is_correct - probabilities) / np.bincount(bins))[1:].mean()
