"""What each solver offers for one set of sites, set so that it approximates nothing, against dense formulas."""

import naive
import numpy as np
import pytest
from scipy import sparse

import kriglet as kg
from kriglet.covariances.process import Process
from kriglet.covariances.structure import parameters_of

SITES = 141  # more than a tile, and no multiple of the vector width
VALUES = {"variance": 2.0, "range": 0.2, "smoothness": 1.3, "nugget": 0.1}
FLAT_TAPER = kg.Wendland(support=1e9, smoothness=2.5)
SOLVERS = [kg.Exact(), kg.Vecchia(SITES), kg.Tapered(FLAT_TAPER), kg.Tapered(FLAT_TAPER, "one-taper")]
COLUMNS = np.random.default_rng(0).normal(size=(SITES, 3))


@pytest.fixture(params=SOLVERS, ids=str)
def solver(request):
    return request.param


@pytest.fixture(params=[1, 2, 3])
def case(request, solver):
    rng = np.random.default_rng(request.param)
    points, known = rng.random((SITES, request.param)), rng.random(SITES) / 10
    points[7] = points[3]

    def inverse(nugget, **shape):
        return np.linalg.inv(naive.matern(points, points, **shape) + np.diag(nugget + known))

    values = parameters_of(kg.Matern(2.0, 0.2, 1.3), 0.1)
    process = Process(values, request.param, tuple(values))
    return solver.plan(points).at(process, known), process, inverse


def test_colouring_undoes_whitening(case):
    factor = case[0].factor
    np.testing.assert_allclose(factor.colour(factor.whiten(COLUMNS)), COLUMNS, atol=1e-9)


@pytest.mark.parametrize("with_slopes", [False, True], ids=["groups", "groups and slopes"])
def test_sparse_products_and_their_derivatives(case, with_slopes):
    gaussian, process, inverse = case
    projector = np.eye(7)[np.arange(SITES) ** 2 % 7]  # three groups have no site
    if with_slopes:
        projector = np.hstack([projector, np.eye(4)[np.arange(SITES) % 4] * np.cos(np.arange(SITES))[:, None]])

    def expected(**changes):
        return 2 * projector.T @ inverse(**VALUES | changes) @ np.hstack([projector, COLUMNS])

    products = np.ones((1 + process.chain.shape[1], *expected().shape))
    gaussian.add_sparse_products(sparse.csr_array(projector), COLUMNS, 2, products)
    np.testing.assert_allclose(products[0] - 1, expected(), rtol=1e-9, atol=1e-8)
    for found, (name, value) in zip(np.tensordot(process.chain, products[1:] - 1, 1), VALUES.items(), strict=True):
        up, down = (expected(**{name: value + h if name == "nugget" else value * np.exp(h)}) for h in (1e-5, -1e-5))
        np.testing.assert_allclose(found, (up - down) / 2e-5, rtol=1e-6, atol=1e-5)
