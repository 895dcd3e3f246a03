import tracemalloc

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import KDTree

from kriglet.linalg import fronts
from kriglet.linalg.sparse import SparsePattern
from kriglet.runtime.threads import single_threaded_blas

rng = np.random.default_rng(0)
# Sites, and the distance within which they share an entry.
DESIGNS = {
    "one site": (np.zeros((1, 2)), 1),
    "diagonal": (rng.random((150, 2)), 0),
    "line": (rng.random((400, 1)), 0.02),
    "plane": (rng.random((600, 2)), 0.1),
    "space": (rng.random((400, 3)), 0.25),
    "islands": (rng.random((500, 2)), 0.045),
    "clusters": (rng.normal(size=(400, 2)) ** 5, 0.01),
    "coincident": (np.zeros((150, 2)), 1),
}


@pytest.fixture(autouse=True)
def small_tasks(monkeypatch):
    monkeypatch.setattr(fronts, "_SMALL_WORK", 0)
    with single_threaded_blas():
        yield


def entries(points, radius):
    """Of a positive definite matrix, shuffled and in either triangle."""
    rng, size = np.random.default_rng(1), len(points)
    pairs = rng.permuted(KDTree(points).query_pairs(radius, output_type="ndarray"), axis=1)
    between = rng.uniform(-1, 0.2, len(pairs))
    diagonal = np.bincount(pairs.ravel(), np.abs(between).repeat(2), size) + rng.uniform(0.1, 1, size)
    order = rng.permutation(len(pairs) + size)
    return *(np.r_[each, np.arange(size)][order] for each in pairs.T), np.r_[between, diagonal][order]


def full(rows, columns, values):
    matrix = np.zeros((rows.max() + 1,) * 2)
    matrix[rows, columns] = matrix[columns, rows] = values
    return matrix


@pytest.mark.parametrize("guided", [True, False])
@pytest.mark.parametrize("design", DESIGNS)
def test_everything_equals_the_dense_computation(design, guided):
    points, radius = DESIGNS[design]
    rows, columns, values = entries(points, radius)
    pattern = SparsePattern(len(points), rows, columns, points if guided else None)
    factor = pattern.factorise(values)
    pattern.factorise(2 * values)  # which must leave the first factor alone
    matrix, identity = full(rows, columns, values), np.eye(len(points))
    inverse, direction = np.linalg.inv(matrix), np.random.default_rng(2).normal(size=len(values))
    slope = -inverse @ full(rows, columns, direction) @ inverse
    white = factor.whiten(identity)

    assert_allclose(factor.log_det, np.linalg.slogdet(matrix)[1], rtol=1e-13)
    assert_allclose(factor.pivots, white.diagonal() ** -2, rtol=1e-13)
    for actual, expected in [
        (factor.solve(identity), inverse),
        (white.T @ white, inverse),
        (factor.whiten(identity, transposed=True), white.T),
        (factor.colour(white), identity),
        (factor.selected_inverse(), inverse[rows, columns]),
        (factor.selected_inverse_derivative(direction), slope[rows, columns]),
    ]:
        assert_allclose(actual, expected, rtol=0, atol=1e-12 * np.abs(expected).max())


def test_entries_at_one_place_add_up():
    pattern = SparsePattern(2, np.array([0, 0, 1, 0, 1]), np.array([0, 0, 0, 1, 1]))
    assert pattern.factorise(np.array([1.0, 3, 0.5, 0.5, 2])).log_det == pytest.approx(np.log(7))


@pytest.mark.parametrize("bad", [-1, 0, np.nan, np.inf])
def test_a_matrix_that_is_not_positive_definite_is_refused(bad):
    rows, columns, values = entries(*DESIGNS["plane"])
    values[np.flatnonzero(rows == columns)[0]] = bad
    with pytest.raises(np.linalg.LinAlgError):
        SparsePattern(600, rows, columns).factorise(values)


def test_the_number_of_threads_changes_no_bit(monkeypatch):
    points, radius = DESIGNS["plane"]
    rows, columns, values = entries(points, radius)
    results = []
    for threads in 1, 3:
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        factor = SparsePattern(len(points), rows, columns, points).factorise(values)
        results.append(
            [factor.solve(np.eye(600)), factor.selected_inverse(), factor.selected_inverse_derivative(values)]
        )
    for one, other in zip(*results, strict=True):
        assert_array_equal(one, other)


@pytest.mark.parametrize("guided", [True, False])
def test_a_grid_costs_what_nested_dissection_should_and_its_memory_is_foreseen(guided, monkeypatch):
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 1)
    side = 120
    points = np.random.default_rng(3).permutation(np.indices((side, side)).reshape(2, -1).T.astype(float))
    rows, columns, values = entries(points, 1.5)
    pattern = SparsePattern(len(points), rows, columns, points if guided else None)
    assert pattern.operations < side**4 / 2  # half of what a band takes

    pattern.factorise(values)  # so that compiling is not counted
    tracemalloc.start()
    factor = pattern.factorise(values)
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert np.isfinite(factor.log_det)
    assert kept == pytest.approx(pattern.factor_bytes, rel=0.05)
    assert peak < 1.05 * (pattern.factor_bytes + pattern.workspace_bytes)
