import numpy as np
import pytest

from kriglet.solvers.latent import incomplete
from kriglet.solvers.vecchia.sparse_rows import multiply, substitute


@pytest.mark.parametrize("width", [1, 2, 3, 7, 8, 9, 11, 16])
def test_sparse_products_and_solves_take_any_number_of_columns(width):
    random, count = np.random.default_rng(width), 12
    sets = (np.arange(count, dtype=np.int32)[:, None] - np.array([5, 2, 0], np.int32)).clip(-1)
    weights = (random.random(sets.shape) + np.array([0, 0, 1])) * (sets >= 0)
    dense, columns = np.zeros((count, count)), random.standard_normal((count, width))
    np.add.at(dense, (np.arange(count)[:, None], sets), weights)
    for transposed, matrix in ((False, dense), (True, dense.T)):
        multiply(sets, weights, transposed, columns, product := np.zeros(columns.shape))
        np.testing.assert_allclose(product, matrix @ columns)
        substitute(sets, weights, np.arange(count), transposed, product)
        np.testing.assert_allclose(product, columns)
    incomplete.solve(3 * np.arange(count + 1), sets.ravel(), weights.ravel(), solved := dense.T @ dense @ columns)
    np.testing.assert_allclose(solved, columns)
