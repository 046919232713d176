"""Dot products with aligned sequences, taken as one-hot vectors over (node, residue code).

`rows` is (sequences, nodes) of residue codes, with PAD_CODE for a deletion.
"""

import numpy as np

from strandwise.hmm.kernels.data_layout import CODE_COUNT, PAD_CODE
from strandwise.simd import Lanes, kernel


@kernel
def project_rows(
    lanes: Lanes, rows: np.ndarray, centroids: np.ndarray, products: np.ndarray
) -> None:
    """Set `products[n, c]` to the sum over k of `centroids[k, rows[n, k], c]`.

    `centroids` is (nodes, CODE_COUNT, clusters), with the clusters padded to whole vectors.
    """
    cluster_count = centroids.shape[2]
    for first_cluster in range(0, cluster_count, lanes.width):
        for n in range(len(rows)):
            total = lanes.splat(0)
            for k in range(rows.shape[1]):
                offset = (k * CODE_COUNT + rows[n, k]) * cluster_count + first_cluster
                total += lanes.load(centroids, offset)
            lanes.store(products, n * cluster_count + first_cluster, total)


@kernel
def count_identities(rows: np.ndarray, reference: np.ndarray, identities: np.ndarray) -> None:
    """Set `identities[n]` to the number of nodes at which row n has the residue of `reference`."""
    for n in range(len(rows)):
        row, count = rows[n], 0
        for k in range(len(reference)):
            count += (row[k] == reference[k]) & (row[k] != PAD_CODE)
        identities[n] = count


@kernel
def sum_clusters(rows: np.ndarray, labels: np.ndarray, sums: np.ndarray) -> None:
    """Add each row to `sums[:, :, labels[n]]`; `sums` is (nodes, CODE_COUNT, clusters)."""
    for k in range(rows.shape[1]):
        for n in range(len(rows)):
            sums[k, rows[n, k], labels[n]] += rows[n, k] != PAD_CODE
