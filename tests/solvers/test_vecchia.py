import os
import subprocess
import sys

import naive
import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import kriglet as kg
from kriglet.covariances.anisotropy import AXES, DIAGONALS
from kriglet.covariances.process import Process
from kriglet.covariances.structure import parameters_of
from kriglet.solvers.interface import Detail
from kriglet.solvers.vecchia.search import nearest
from kriglet.solvers.vecchia.tree import SiteTree

layouts = st.builds(
    lambda count, dimension, levels: np.random.default_rng(count).integers(levels, size=(count, dimension)) * 1.0,
    st.integers(1, 300),
    st.integers(1, 3),
    st.sampled_from([2, 12, 10**6]),  # few levels give ties and repeated sites
)


def max_min_ranks(points):
    tree = SiteTree(points)
    return tree.max_min.ranks[np.argsort(tree.rows)]


@given(layouts)
def test_each_site_in_the_order_is_the_farthest_from_those_before(points):
    ranks = max_min_ranks(points)
    assert sorted(ranks) == list(range(len(points)))
    ordered = points[np.argsort(ranks)]
    gaps = np.minimum.accumulate(cdist(ordered, ordered), axis=0)
    for rank in range(1, len(points)):
        assert gaps[rank - 1, rank] == gaps[rank - 1].max()


@given(layouts)
def test_neighbours_are_the_nearest_earlier_sites(points):
    tree = SiteTree(points).max_min
    points, ranks = tree.points, tree.ranks
    found = nearest(tree, points, ranks, 7)
    distances = np.c_[np.where(ranks < ranks[:, None], cdist(points, points), np.inf), np.full(found.shape, np.inf)]
    np.testing.assert_array_equal(np.take_along_axis(distances, found, axis=1), np.sort(distances)[:, :7])


def test_few_neighbours_give_the_product_of_conditional_densities():
    rng = np.random.default_rng(0)
    points, values = rng.random((200, 2)), rng.normal(size=200)
    covariance = naive.matern(points, points, 1, 0.1, 0.8) + 0.05 * np.eye(200)
    order = np.argsort(max_min_ranks(points))
    log_det = squares = 0
    for rank, site in enumerate(order):
        near = order[:rank][np.argsort(cdist(points[[site]], points[order[:rank]])[0])[:6]]
        weights = np.linalg.solve(covariance[np.ix_(near, near)], covariance[near, site])
        variance = covariance[site, site] - weights @ covariance[near, site]
        log_det, squares = log_det + np.log(variance), squares + (values[site] - weights @ values[near]) ** 2 / variance
    process = Process(parameters_of(kg.Matern(1, 0.1, 0.8), 0.05), 2)
    sums = kg.Vecchia(6).plan(points).at(process).sums(values[:, None, None], Detail.VALUE)
    assert (sums.log_det, sums.gram[0, 0]) == pytest.approx((log_det, squares), rel=1e-10)


@pytest.mark.parametrize(("components", "columns", "sites"), [(1, 2, 20), (2, 7, 21), (3, 11, 20), (4, 19, 21)])
def test_all_earlier_neighbours_give_the_exact_derivatives(components, columns, sites):
    """The cases cover each width of a bundle, part-filled blocks, and both ways to weigh the columns."""
    rng = np.random.default_rng(0)
    parts = [kg.Matern(1, 0.1, 0.8), kg.Matern(3, 0.5, 1.5), kg.Matern(1e-6, 0.02, 2.5), kg.Matern(0.5, 2, 0.4)]
    values = parameters_of(sum(parts[1:components], parts[0]), 0.05) | {AXES.of(): 1.4, DIAGONALS.of(): 0.8}
    process, points = Process(values, 2, tuple(values)), rng.random((sites, 2))
    data, noise = rng.normal(size=(sites, 1, columns)), rng.random(sites) / 10
    exact, found = (
        solver.plan(points).at(process, noise).sums(data, Detail.INFORMATION) for solver in (kg.Exact(), kg.Vecchia())
    )
    sizes = np.sqrt(exact.information.diagonal())
    np.testing.assert_allclose(found.gram, exact.gram, atol=1e-10)
    np.testing.assert_allclose(found.log_det_derivatives, exact.log_det_derivatives, rtol=1e-9)
    np.testing.assert_allclose(((found.gram_derivatives - exact.gram_derivatives).T / sizes), 0, atol=1e-9)
    np.testing.assert_allclose((found.information - exact.information) / np.outer(sizes, sizes), 0, atol=1e-9)


def test_all_earlier_neighbours_give_the_exact_fit():
    table = naive.survey(70)
    exact, vecchia = (kg.fit("z ~ w", table, coords=("x", "y"), solver=each) for each in (kg.Exact(), kg.Vecchia(70)))
    assert vecchia.loglik == pytest.approx(exact.loglik, abs=1e-8)
    np.testing.assert_allclose(vecchia.parameters, exact.parameters, rtol=1e-5)
    np.testing.assert_allclose(vecchia.predict(table[:9] + 0.01), exact.predict(table[:9] + 0.01), rtol=1e-6)


_ANALYSIS = """
import numpy as np, kriglet as kg
for count, covariance in ((390, None), (5000, kg.Matern())):
    x, y, noise, rough = np.random.default_rng(0).random((4, count))
    w = np.sin(9 * x) * np.cos(7 * y) + rough / 5
    table = dict(x=x, y=y, w=w, z=w + np.sin(11 * x * y) + noise)
    fit = kg.fit("z ~ w", table, coords=("x", "y"), covariance=covariance)
    print(fit.loglik.hex(), fit.coefficients.to_csv(), fit.predict(table).to_csv())
"""


@pytest.mark.long
def test_the_thread_count_changes_no_digit(monkeypatch, capsys):
    environment = os.environ | {"NUMBA_NUM_THREADS": "3", "OPENBLAS_NUM_THREADS": "3"}
    on_three = subprocess.check_output([sys.executable, "-c", _ANALYSIS], env=environment, text=True)
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 1)
    exec(_ANALYSIS, {})
    assert capsys.readouterr().out.split() == on_three.split()


def test_errors_on_dense_noisy_sites_are_those_of_the_estimator_used():
    table = naive.survey(1500, range=0.5, smoothness=2, nugget=0.05).assign(wave=lambda t: np.cos(9 * t.x))
    model = {"covariance": kg.Matern(1, 0.5, 2), "nugget": 0.05, "solver": kg.Vecchia(15), "check_scales": False}
    fit = kg.fit("z ~ w + wave", table, coords=("x", "y"), **model)
    design, sites = naive.design_of(table, "w", "wave"), table[["x", "y"]]
    weights = fit._model.gaussian(fit._estimate.setting).solve(design)
    claimed = np.linalg.inv(design.T @ weights)
    truth = claimed @ weights.T @ (naive.matern(sites, sites, 1, 0.5, 2) + 0.05 * np.eye(1500)) @ weights @ claimed
    assert claimed[0, 0] < 0.7 * truth[0, 0]
    np.testing.assert_allclose(fit.coefficients["se"], truth.diagonal() ** 0.5, rtol=0.05)


def test_means_of_a_smooth_field_on_dense_sites_are_as_good_as_exact_ones():
    rng, covariance = np.random.default_rng(0), kg.Matern(1, 0.2, 2.5)
    sites = rng.random((4000, 2))
    table = {"x": sites[:, 0], "y": sites[:, 1]}
    table["z"] = kg.RandomField(sites, covariance).draw(rng)[:, 0] + rng.normal(0, 0.1, 4000)
    new, model = naive.survey(200, seed=1), {"coords": ("x", "y"), "covariance": covariance, "nugget": 0.01}
    exact, found = (
        kg.fit("z ~ 1", table, solver=solver, **model).predict(new, "field") for solver in (kg.Exact(), kg.Vecchia())
    )
    assert np.mean(np.square((found["mean"] - exact["mean"]) / exact["se"])) < 0.02  # the share of extra squared error
