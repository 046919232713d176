import numpy as np
import pytest

from strandwise.simd.matmul import matmul


@pytest.mark.parametrize("shape", [(0, 3, 2), (5, 20, 32), (3, 7, 65), (2, 1, 1)])
def test_matmul_matches_numpy(shape):
    rng, (rows, inner, columns) = np.random.default_rng(0), shape
    left, right = rng.random((rows, inner), np.float32), rng.random((columns, inner)).T
    np.testing.assert_allclose(matmul(left, right), left @ right)
