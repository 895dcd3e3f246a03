"""Every solver, set so that it approximates nothing, against dense formulas."""

from dataclasses import replace

import naive
import numpy as np
import pytest

import kriglet as kg
from kriglet.covariances.process import Process
from kriglet.solvers.interface import Detail, SingularCovariance

SITES = 141  # more than a tile, and no multiple of the vector width
VALUES = {"variance": 2.0, "range": 0.2, "smoothness": 1.3, "nugget": 0.1}


FLAT_TAPER = kg.Wendland(support=1e9, smoothness=2.5)
SOLVERS = [kg.Exact(), kg.Vecchia(SITES), kg.Tapered(FLAT_TAPER), kg.Tapered(FLAT_TAPER, "one-taper")]


@pytest.fixture(params=SOLVERS, ids=str)
def solver(request):
    return request.param


@pytest.fixture(params=[1, 2, 3])
def case(request, solver):
    rng = np.random.default_rng(request.param)
    points, known = rng.random((SITES, request.param)), rng.random(SITES) / 10
    points[7] = points[3]

    def covariance(nugget, **shape):
        return naive.matern(points, points, **shape) + np.diag(nugget + known)

    process = Process(VALUES, request.param, tuple(VALUES))
    return solver.set_up(points, known), process, covariance, points, rng.normal(size=(SITES, 2, 3))


def test_sums_and_their_derivatives(case):
    ready, process, covariance, _, columns = case
    inverse = np.linalg.inv(covariance(**VALUES))
    slopes = []
    for name, value in VALUES.items():
        up, down = (value + h if name == "nugget" else value * np.exp(h) for h in (1e-5, -1e-5))
        slopes.append((covariance(**VALUES | {name: up}) - covariance(**VALUES | {name: down})) / 2e-5)
    relative = inverse @ np.array(slopes)

    def gram(matrix):
        return sum(each.T @ matrix @ each for each in columns.transpose(1, 0, 2))

    for detail in Detail:
        sums = ready.sums(process, columns, detail).along(process.chain)
        assert sums.log_det == pytest.approx(-2 * np.linalg.slogdet(inverse)[1], rel=1e-11)
        np.testing.assert_allclose(sums.gram, gram(inverse), rtol=1e-9)
    np.testing.assert_allclose(sums.log_det_slopes, 2 * np.trace(relative, axis1=1, axis2=2), rtol=1e-6)
    np.testing.assert_allclose(sums.gram_slopes, [-gram(each @ inverse) for each in relative], rtol=1e-6, atol=1e-5)
    np.testing.assert_allclose(sums.information, np.einsum("aij,bji", relative, relative), rtol=1e-6)


def test_products_with_indicators(case):
    ready, process, _, _, columns = case
    station, columns = np.arange(SITES) ** 2 % 7, columns[:, 0]  # three stations have no site
    expected = ready.sums(process, np.hstack([np.eye(7)[station], columns])[:, None], Detail.GRADIENT)
    products = np.ones((1 + len(expected.gram_slopes), 7, 10))
    ready.add_indicator_products(process, station, columns, 2, products)
    np.testing.assert_allclose(products - 1, 2 * np.r_[[expected.gram], expected.gram_slopes][:, :7], atol=1e-8)


def test_factor(case):
    ready, process, covariance, _, columns = case
    inverse, columns, factor = np.linalg.inv(covariance(**VALUES)), columns[:, 0], ready.factor(process)
    np.testing.assert_allclose(factor.solve(columns), inverse @ columns, atol=1e-9)
    np.testing.assert_allclose(factor.whiten(columns).T @ factor.whiten(columns), columns.T @ inverse @ columns)
    np.testing.assert_allclose(factor.colour(factor.whiten(columns)), columns, atol=1e-9)
    np.testing.assert_allclose(factor.colour(factor.colour(inverse @ columns, transposed=True)), columns, atol=1e-9)
    np.testing.assert_allclose(factor.inverse_diagonal(), inverse.diagonal())


def test_kriging(case):
    ready, process, covariance, points, columns = case
    targets = np.vstack([points[:2], np.random.default_rng(9).random((11, points.shape[1])) * 2])
    cross = naive.matern(targets, points, 2.0, 0.2, 1.3)
    weights = np.linalg.solve(covariance(**VALUES), cross.T).T
    means, explained = ready.kriging(process, columns[:, 0], process.functions.first)(ready.locate(targets))
    np.testing.assert_allclose(means[:, 0], weights @ columns[:, 0], atol=1e-10)
    np.testing.assert_allclose(explained, (weights * cross).sum(axis=1), atol=1e-10)


def test_a_singular_covariance_is_reported(solver):
    points = np.array([[0.0], [0.5], [0.5], [1.0]])
    process = replace(Process(VALUES, 1), values=VALUES | {"nugget": 0.0})
    with pytest.raises(SingularCovariance):
        solver.set_up(points, np.zeros(4)).sums(process, np.ones((4, 1, 1)), Detail.VALUE)
