import numpy as np
import pytest
from scipy import sparse

from kriglet.linalg.schur import InverseProducts


@pytest.mark.parametrize("count", [1, 13])
def test_products_with_many_inverses_follow_the_dense_formula(count):
    """A grid in two unconnected halves, a row of B that is empty, and a number of matrices that fills no lanes."""
    random, side = np.random.default_rng(0), 17
    steps = sparse.diags_array([1.0, -1.0], offsets=[0, 1], shape=(side - 1, side)).toarray()
    path, cut = steps.T @ steps, np.delete(steps, 9, axis=0).T @ np.delete(steps, 9, axis=0)
    matrix = np.kron(path, np.eye(side)) + np.kron(np.eye(side), cut)
    vectors = random.normal(size=(count, side**2)) * (random.random((count, side**2)) < 0.02)
    vectors[5:6] = 0
    (rows, columns), weights = np.nonzero(np.tril(matrix)), np.geomspace(1e-3, 1e4, 11)

    products = InverseProducts(rows, columns, None, sparse.csr_array(vectors))
    found = products(1.0 * (rows == columns), matrix[rows, columns], weights)
    expected = [vectors @ np.linalg.solve(np.eye(side**2) + weight * matrix, vectors.T) for weight in weights]
    np.testing.assert_allclose(found, np.array(expected)[:, np.tri(count, dtype=bool)], atol=1e-10)
