import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial import KDTree

from kriglet.linalg.sparse import SparsePattern
from kriglet.linalg.thin import ThinPattern


def matrix_on(points, radius):
    """Its entries in either triangle, and the whole of it."""
    rng, size = np.random.default_rng(1), len(points)
    pairs = rng.permuted(KDTree(points).query_pairs(radius, output_type="ndarray"), axis=1)
    between = rng.uniform(-1, 0.2, len(pairs))
    values = np.r_[between, np.bincount(pairs.ravel(), np.abs(between).repeat(2), size) + 0.1]
    rows, columns = (np.r_[each, np.arange(size)] for each in pairs.T)
    whole = np.zeros((size, size))
    whole[rows, columns] = whole[columns, rows] = values
    return rows, columns, values, whole


@pytest.mark.parametrize("guided", [True, False])
def test_on_streets_everything_equals_the_dense_computation(guided):
    points = np.indices((41, 41)).reshape(2, -1).T.astype(float)
    points = np.random.default_rng(0).permutation(np.r_[points[(points % 10 == 0).any(axis=1)], [[99.0, 99.0]]])
    rows, columns, values, whole = matrix_on(points, 2.1)
    pattern = ThinPattern.of(len(points), rows, columns, points if guided else None)
    assert isinstance(pattern, ThinPattern)
    factor, inverse, identity = pattern.factorise(values), np.linalg.inv(whole), np.eye(len(points))
    white, vectors = factor.whiten(identity), sparse.random_array((50, len(points)), density=0.01, format="csr", rng=0)
    for actual, expected in [
        (factor.log_det, np.linalg.slogdet(whole)[1]),
        (factor.solve(identity), inverse),
        (white.T @ white, inverse),
        (factor.whiten(identity, transposed=True), white.T),
        (factor.selected_inverse(), inverse[rows, columns]),
        (factor.inverse_forms(vectors), (vectors @ inverse @ vectors.T).diagonal()),
    ]:
        assert_allclose(actual, expected, rtol=1e-12, atol=1e-12)
    with pytest.raises(np.linalg.LinAlgError):
        pattern.factorise(np.r_[values[:-1], -1])


def test_a_thick_factor_is_left_to_dense_blocks():
    points = np.random.default_rng(0).random((300, 3))
    rows, columns, *_ = matrix_on(points, 0.5)
    assert isinstance(ThinPattern.of(300, rows, columns, points), SparsePattern)
