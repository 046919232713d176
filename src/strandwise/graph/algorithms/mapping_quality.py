"""Mapping quality: the Phred-scaled odds that a read belongs to another locus."""

import numpy as np

from strandwise.graph.kernels.hits import HitBatch, mark_intersecting_hits
from strandwise.graph.model.kernel_scoring import (
    MAX_MAPPING_QUALITY,
    QUALITY_PER_MISMATCH,
    AlignmentScheme,
)


def compute_mapping_qualities(
    scheme: AlignmentScheme, hits: HitBatch, primaries: np.ndarray, null_scores: np.ndarray
) -> np.ndarray:
    """Return the mapping quality of each hit.

    A secondary hit competes with its primary hit if it aligns at least half of the same residues,
    none of them to the same column. Its odds fall by `QUALITY_PER_MISMATCH` for each mismatch by
    which it trails. The null score competes likewise.

    Args:
        scheme: The scores of the hits.
        hits: Primary and secondary hits.
        primaries: For each hit, the index of its primary hit, or its own index.
        null_scores: For each hit, the expected score of an unrelated read.
    """

    def compute_odds(score_differences: np.ndarray) -> np.ndarray:
        phred = score_differences * (QUALITY_PER_MISMATCH / scheme.mismatch_cost)
        return 10 ** (-np.clip(phred, 0, 2 * MAX_MAPPING_QUALITY) / 10)

    secondaries = np.flatnonzero(primaries != np.arange(len(primaries)))
    primary, secondary = hits.rows[primaries[secondaries]], hits.rows[secondaries]
    differences = primary["score"] - secondary["score"]
    overlaps = np.minimum(primary["end"], secondary["end"])
    overlaps -= np.maximum(primary["start"], secondary["start"])
    is_ignored = 2 * overlaps < primary["end"] - primary["start"]
    is_ignored |= (differences > scheme.secondary_margin) | (secondary["is_tangle_artifact"] > 0)
    mark_intersecting_hits(hits.operations, primary, secondary, is_ignored)

    odds = compute_odds(hits.rows["score"] - null_scores)
    np.add.at(odds, primaries[secondaries[~is_ignored]], compute_odds(differences[~is_ignored]))
    odds[hits.rows["is_tangle_artifact"] > 0] = 1
    return np.clip(np.rint(-10 * np.log10(odds)), 0, MAX_MAPPING_QUALITY).astype(np.int64)
