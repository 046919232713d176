"""Spherical k-means on aligned sequences, as one-hot vectors centered on the family's mean.

`rows` is (sequences, nodes) of residue codes throughout.
"""

import numpy as np

from strandwise.hmm.kernels.clustering import count_identities, project_rows, sum_clusters
from strandwise.hmm.kernels.data_layout import CODE_COUNT, PAD_CODE
from strandwise.simd import Lanes

_MAX_SAMPLE_SIZE = 2048  # sequences that the centroids are fitted to
_ITERATION_COUNT = 4


def _compute_cluster_sums(rows: np.ndarray, labels: np.ndarray, cluster_count: int) -> np.ndarray:
    padded_count = Lanes(np.float32).round_up(cluster_count)
    sums = np.zeros((rows.shape[1], CODE_COUNT, padded_count), np.float32)
    sum_clusters(rows, labels, sums)
    return sums


def _compute_dot_products(rows: np.ndarray, centroids: np.ndarray) -> np.ndarray:
    products = np.empty((len(rows), centroids.shape[2]), np.float32)
    project_rows(Lanes(np.float32), rows, centroids, products)
    return products


def _seed_clusters(
    rows: np.ndarray, mean: np.ndarray, cluster_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw dissimilar seeds as in k-means++, and label each row with its nearest seed."""
    centering = _compute_dot_products(rows, mean)[:, 0] - np.square(mean[:, :, 0]).sum() / 2
    norms = np.sqrt(np.maximum((rows != PAD_CODE).sum(1) - 2 * centering, 1e-3))
    best_cosines, labels = np.full(len(rows), -1.0), np.zeros(len(rows), int)
    identities = np.empty(len(rows))
    for label in range(cluster_count):
        cumulative_weights = np.square(np.square(np.maximum(1 - best_cosines, 1e-3))).cumsum()
        seed = np.searchsorted(cumulative_weights, rng.random() * cumulative_weights[-1])
        count_identities(rows, rows[seed], identities)
        cosines = (identities - centering - centering[seed]) / (norms * norms[seed])
        labels[cosines > best_cosines] = label
        best_cosines = np.maximum(best_cosines, cosines)
    return labels


def cluster_rows(rows: np.ndarray, cluster_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return each row's cluster label. Some clusters may be empty."""
    sample = rows[rng.permutation(len(rows))[:_MAX_SAMPLE_SIZE]]
    mean = _compute_cluster_sums(sample, np.zeros(len(sample), int), 1) / len(sample)
    labels, mean = _seed_clusters(sample, mean, cluster_count, rng), mean[:, :, :1].copy()
    for rows_to_label in [sample] * (_ITERATION_COUNT - 1) + [rows]:
        centroids = _compute_cluster_sums(sample, labels, cluster_count)
        centroids -= mean * np.bincount(labels, minlength=centroids.shape[2]).astype(np.float32)
        centroids /= np.sqrt(np.einsum("kac,kac->c", centroids, centroids) + np.float32(1e-9))
        centering = np.einsum("ka,kac->c", mean[:, :, 0], centroids)
        products = _compute_dot_products(rows_to_label, centroids) - centering
        labels = products[:, :cluster_count].argmax(1)
    return labels
