"""Matching of predicted structures with references, and their base pair accuracy."""

import dataclasses
import itertools
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from strandwise.errors import InputError
from strandwise.rna.model.constraints import normalize_sequence
from strandwise.rna.model.pair_table import concatenate_pair_tables, get_crossing_mask
from strandwise.rna.results import Comparison, Structure


class ReferenceMatcher:
    """Finds each prediction's reference: by name and sequence, or else by sequence alone.

    Where several references qualify, successive predictions take them in rotation.
    """

    def __init__(self, references: Iterable[Structure]) -> None:
        self._references = list(references)
        # The key (None, sequence) lists the references of that sequence under any name.
        self._indices: dict[tuple[str | None, str], list[int]] = defaultdict(list)
        for index, reference in enumerate(self._references):
            sequence = normalize_sequence(reference.sequence)
            self._indices[reference.name, sequence].append(index)
            self._indices[None, sequence].append(index)
        self._use_counts: Counter[tuple[str | None, str]] = Counter()
        self._predictions: dict[int, Structure] = {}

    def find_reference(self, prediction: Structure) -> Structure:
        """Return the reference of `prediction`, or raise `InputError` if there is none."""
        sequence = normalize_sequence(prediction.sequence)
        for key in ((prediction.name, sequence), (None, sequence)):
            if indices := self._indices.get(key):
                index = indices[self._use_counts[key] % len(indices)]
                self._use_counts[key] += 1
                self._predictions[index] = prediction
                return self._references[index]
        raise InputError(f"record {prediction.name}: {self._describe_mismatch(prediction)}")

    def iterate_unused(self) -> Iterator[tuple[Structure | None, Structure]]:
        """Yield (prediction of the same name and sequence, or None; unused reference)."""
        for index, reference in enumerate(self._references):
            if index not in self._predictions:
                first_index = self._indices[reference.name, normalize_sequence(reference.sequence)][
                    0
                ]
                yield self._predictions.get(first_index), reference

    def _describe_mismatch(self, prediction: Structure) -> str:
        reference = next((x for x in self._references if x.name == prediction.name), None)
        if reference is None:
            return "no reference has its name or sequence"
        actual, expected = map(normalize_sequence, (prediction.sequence, reference.sequence))
        matches = [a == b for a, b in itertools.zip_longest(actual, expected)]
        return (
            f"its {len(actual)} bases differ from the reference's {len(expected)} "
            f"at position {matches.index(False) + 1}"
        )


def _compute_metrics(
    predicted_count: int, reference_count: int, correct_count: int
) -> tuple[float, float, float]:
    """Return sensitivity, PPV and F1. Two structures with no pairs agree perfectly."""
    if predicted_count + reference_count == 0:
        return 1.0, 1.0, 1.0
    return (
        correct_count / max(reference_count, 1),
        correct_count / max(predicted_count, 1),
        2 * correct_count / (predicted_count + reference_count),
    )


def compare_structures(matches: Sequence[tuple[Structure, Structure]]) -> Iterator[Comparison]:
    """Yield the accuracy of each (prediction, reference), under the prediction's name."""
    predicted, offsets = concatenate_pair_tables([pair[0].partners for pair in matches])
    reference, _ = concatenate_pair_tables([pair[1].partners for pair in matches])
    positions = np.arange(len(predicted))
    opens_predicted, opens_reference = predicted > positions, reference > positions

    def count_pairs(in_prediction: np.ndarray, in_reference: np.ndarray) -> list[list[int]]:
        masks = [
            in_prediction,
            in_reference,
            in_prediction & in_reference & (predicted == reference),
        ]
        return np.add.reduceat(masks, offsets[:-1], axis=1, dtype=np.int64).T.tolist()

    all_counts = count_pairs(opens_predicted, opens_reference)
    crossing_counts = count_pairs(
        opens_predicted & get_crossing_mask(predicted),
        opens_reference & get_crossing_mask(reference),
    )
    for (prediction, _), counts, crossing in zip(matches, all_counts, crossing_counts, strict=True):
        crossing_metrics = _compute_metrics(*crossing) if any(crossing) else (None, None, None)
        yield Comparison(prediction.name, *_compute_metrics(*counts), *crossing_metrics)


def score_missing_prediction(reference: Structure) -> Comparison:
    """Return the accuracy, 0, of a reference that has no prediction."""
    crossing = 0.0 if reference.crossing_pairs else None
    return Comparison(reference.name, 0.0, 0.0, 0.0, crossing, crossing, crossing)


def average_comparisons(comparisons: Sequence[Comparison]) -> Comparison:
    """Return a row named "mean", with each metric's mean over the rows that have it."""
    means: list[Any] = []
    for metric in dataclasses.fields(Comparison)[1:]:
        values = [x for row in comparisons if (x := getattr(row, metric.name)) is not None]
        means.append(statistics.fmean(values) if values else None)
    return Comparison("mean", *means)
