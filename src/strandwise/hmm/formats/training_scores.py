"""Writer of the table of `hmm train --scores`."""

from collections.abc import Iterator

import numpy as np

from strandwise.columns.tsv import format_tsv_rows


def format_training_scores(
    names: list[str], scores: np.ndarray, poor_indices: set[int]
) -> Iterator[bytes]:
    """Yield TSV with each sequence's name, its score, and whether its fit is good or poor."""
    fits = ("poor" if index in poor_indices else "good" for index in range(len(names)))
    rows = zip(names, scores.tolist(), fits, strict=True)
    return format_tsv_rows(("name", "bits", "fit"), rows, {"bits": ".1f"})
