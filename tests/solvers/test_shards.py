"""However the sites are cut into shards, the factor is that of the dense conditional densities."""

import gc

import naive
import numpy as np
import pytest
from scipy.spatial.distance import cdist

import kriglet as kg
from kriglet.covariances.process import Process
from kriglet.covariances.structure import parameters_of
from kriglet.runtime.workers import HERE
from kriglet.solvers.interface import Detail
from kriglet.solvers.vecchia import shards
from kriglet.solvers.vecchia.tree import SiteTree

SITES, NEIGHBORS = 500, 4
PROCESS = Process(parameters_of(kg.Matern(1, 0.1, 0.8), 0.3), 2)


def dense_whitening(points, covariance):
    tree = SiteTree(points)
    order, whitening = tree.rows[np.argsort(tree.max_min.ranks)], np.zeros(covariance.shape)
    for rank, site in enumerate(order):
        near = order[:rank][np.argsort(cdist(points[[site]], points[order[:rank]])[0])[:NEIGHBORS]]
        weights = np.linalg.solve(covariance[np.ix_(near, near)], covariance[near, site])
        whitening[site, [*near, site]] = (
            np.r_[-weights, 1] / (covariance[site, site] - weights @ covariance[near, site]) ** 0.5
        )
    return whitening


@pytest.mark.parametrize(("count", "width"), [(1, 3), (2, 8), (8, 19)])
def test_the_sharded_factor_is_the_dense_one(monkeypatch, count, width):
    monkeypatch.setattr(shards, "_ROOT_OF_SITES_PER_SHARD", SITES**0.5 / count)
    assert len(shards.shard_positions(SITES)) == count
    rng = np.random.default_rng(count)
    points, columns, errors = rng.random((SITES, 2)), rng.normal(size=(SITES, width)), rng.random(SITES) / 5
    field, noise = naive.matern(points, points, 1, 0.1, 0.8), np.diag(0.3 + errors)
    whitening, of_field = dense_whitening(points, field + noise), dense_whitening(points, field)
    gaussian = kg.Vecchia(NEIGHBORS).plan(points).at(PROCESS, errors)
    factor, solved = gaussian.factor, whitening.T @ whitening @ columns

    def assert_close(found, expected, tolerance=1e-10):
        np.testing.assert_allclose(found, expected, atol=tolerance * np.abs(expected).max(), rtol=0)

    assert_close(factor.whiten(columns), whitening @ columns)
    assert_close(factor.solve(columns), solved)
    assert_close(factor.colour(columns), np.linalg.solve(whitening, columns))
    assert_close(factor.colour(columns, transposed=True), np.linalg.solve(whitening.T, columns))
    assert_close(factor.inverse_diagonal(), np.square(whitening).sum(axis=0))
    sums = gaussian.sums(columns[:, None], Detail.VALUE)
    assert_close(sums.log_det, -2 * np.log(whitening.diagonal()).sum())
    assert_close(sums.gram, columns.T @ solved)
    better = np.linalg.inv(of_field.T @ of_field) + noise
    meat = gaussian.meat(columns[:, None], with_scores=False)
    assert_close(meat.gram, solved.T @ better @ solved, 1e-7)  # less its jitter


def test_shards_go_with_their_fit():
    gc.collect()
    before = len(HERE._remembered)
    fit = kg.fit("z ~ w", naive.survey(80), coords=("x", "y"), solver=kg.Vecchia(5))
    assert len(HERE._remembered) > before
    del fit
    gc.collect()
    assert len(HERE._remembered) == before
