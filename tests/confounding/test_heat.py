"""The fast heat kernels against dense ones, and the paper's three outcomes on a surface and a network."""

import nodal
import numpy as np
import pandas as pd
import pytest
from numpy.polynomial import legendre

import kriglet as kg
from kriglet.confounding.blurs import blurring
from kriglet.confounding.blurs.heat import heat_on
from kriglet.confounding.blurs.scale_space import into_bands
from kriglet.covariances.on_domain import process_on
from kriglet.covariances.structure import parameters_of
from kriglet.domains.continuous.spaces import EARTH_RADIUS
from kriglet.domains.layout import spatial_order

LOOP = [np.r_[nodal.SQUARE, nodal.SQUARE[:1]], [[1, 1], [1.5, 1.5], [1.5001, 1.5]]]


def assert_same_bands(fast, dense, covariance, tolerance):
    """Whitened by a smooth error, as GLS sees them."""
    root = np.linalg.cholesky(covariance)
    fast, dense = (np.linalg.solve(root, into_bands(each)) for each in (fast, dense))
    assert np.linalg.norm(fast - dense, axis=0).max() < tolerance * np.linalg.norm(dense, axis=0).max()


@pytest.mark.parametrize(
    "domain",
    [kg.Mesh.polygon(nodal.SQUARE, resolution=0.07), kg.Network(LOOP, resolution=0.03), nodal.grid_lattice(12)],
    ids=repr,
)
def test_heat_on_nodes(domain):
    nodes, rng = nodal.discretised(domain), np.random.default_rng(0)
    points = nodes.elements.nodes[::2] if hasattr(nodes, "elements") else np.arange(100.0)[:, None]
    points = points[spatial_order(points)]
    heat, values = heat_on(nodes, points), rng.normal(size=(len(points), 1))
    shape, times = {"variance": 1.0, "range": nodes.extent / 8, "smoothness": 1.2}, heat.ladder(points).times
    process = process_on(nodes, parameters_of(kg.Matern(**shape), 0.01), points.shape[1])
    fast = heat.blurring(points, points, times)(process, values)

    density = nodal.density(nodes.dimension, **shape)
    blurred = [
        nodal.spectral(nodes, points, points, lambda each, t=t: density(each) * np.exp(-t * each)) for t in times
    ]
    dense = np.hstack(blurred @ np.linalg.solve(blurred[0] + 0.01 * np.eye(len(points)), values))
    error = nodal.spectral(nodes, points, points, nodal.density(nodes.dimension, 1, shape["range"], 2.5))
    assert_same_bands(fast[..., 0], dense, error, 1e-5)


@pytest.mark.parametrize("most_dense", [1200, 0])
def test_heat_on_the_globe(monkeypatch, most_dense):
    monkeypatch.setattr(blurring, "MOST_EXACT_SITES", most_dense)
    monkeypatch.setattr(blurring, "_NEIGHBORS", {2: 150})  # all sites, which leaves only the heat kernel's error
    rng = np.random.default_rng(1)
    degrees = np.c_[rng.uniform(0, 360, 150), np.degrees(np.arcsin(rng.uniform(-1, 1, 150)))]
    points = kg.Sphere().embedding(degrees, ("lon", "lat"))(degrees)
    points = points[spatial_order(points)]
    directions, covariance = points / EARTH_RADIUS + [0, 0, 1], kg.Matern(1, 2500, 1.5)
    chords = np.linalg.norm(points[:, None] - points, axis=2)
    weights = np.linalg.solve(np.linalg.cholesky(covariance(chords)).T, rng.normal(size=150))

    heat = heat_on(kg.Sphere(), points)
    times, process = heat.ladder(points).times, process_on(None, parameters_of(covariance, 0), 3, jitter=1e-10)
    fast = heat.blurring(points, points, times)(process, (covariance(chords) @ weights)[:, None])

    heights, shares = legendre.leggauss(600)
    orders, samples = np.arange(300), covariance(EARTH_RADIUS * np.sqrt(2 - 2 * heights))
    series = (orders + 0.5) * ((shares * samples) @ legendre.legvander(heights, 299))
    by_degree = np.einsum("ijl,j->il", legendre.legvander(directions @ directions.T, 299), weights) * series
    dense = by_degree @ np.exp(-np.outer(orders * (orders + 1), times) / EARTH_RADIUS**2)
    assert_same_bands(fast[..., 0], dense, kg.Matern(1, 2500, 2)(chords), 1e-3)


@pytest.mark.parametrize("domain", [kg.Mesh.sphere(resolution=900), kg.Network(LOOP, resolution=0.008)], ids=repr)
def test_the_three_outcomes_under_infill(domain):
    """With the error known, GLS tends to the truth, to zero or to infinity."""
    names = ("lon", "lat") if domain.geographic else ("x", "y")
    nodes, rng = nodal.discretised(domain, names), np.random.default_rng(2)
    eigenvalues, vectors = np.linalg.eigh(nodes.laplacian.matrix.matrix.toarray())
    points, range_ = rng.permutation(nodes.elements.nodes), nodes.extent / 3
    modes, coordinates = nodes.laplacian.basis(points) @ vectors, points
    if domain.geographic:
        x, y, z = points.T
        probe = nodes.embedding(points, names)(np.zeros((1, 2)))[0]
        coordinates = np.degrees(
            np.c_[np.arctan2(y, x) - np.arctan2(probe[1], probe[0]), np.arctan2(z + EARTH_RADIUS, np.hypot(x, y))]
        )
    covariate, error = rng.normal(size=(2, nodes.size))

    def field(smoothness, noise):
        return modes @ (noise * (1 + range_**2 * eigenvalues) ** (-smoothness / 2 - nodes.dimension / 4))

    def path(recorded, acting):
        table = pd.DataFrame(coordinates, columns=names).assign(c=field(recorded, covariate))
        table["v"] = field(acting, covariate) + field(1, error)
        options = {"covariance": kg.Matern(None, range_, 1), "nugget": 0, "check_scales": False}
        fits = (kg.fit("v ~ c", table[:size], coords=names, domain=nodes, **options) for size in (480, 30))
        return [fit.coefficients.loc["c", "gls"] for fit in fits]

    (right, _), (rough, few_rough), (smooth, few_smooth) = path(0.5, 0.5), path(0.5, 1.5), path(1.5, 0.5)
    assert right == pytest.approx(1, abs=0.05)
    assert abs(rough) < min(0.1, abs(few_rough))
    assert smooth > max(10, 2 * few_smooth)
