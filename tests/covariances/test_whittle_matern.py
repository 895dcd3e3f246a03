"""Fields on meshes and networks against the closed forms of the continuous domain."""

import naive
import nodal
import numpy as np
import pytest

import kriglet as kg
from kriglet.covariances.on_domain import process_on
from kriglet.covariances.structure import parameters_of
from kriglet.domains.continuous.spaces import EARTH_RADIUS

RANDOM = np.random.default_rng(0).random((40, 2))


def covariance(domain, names, coordinates, range_, smoothness):
    """As the Markov solver has it by default, on the nodes that a fit with this range ends on; and those nodes."""
    nodes = nodal.discretised(domain, names).for_field(range_, smoothness)
    process = process_on(nodes, parameters_of(kg.Matern(1, range_, smoothness), 0), len(names))
    basis = process.operator.basis(nodes.embedding(coordinates, names)(coordinates))
    return basis @ process.precision(kg.Markov().order).covariance_times(basis.T.toarray()), nodes


def interval(smoothness, sign=1, **options):
    """Matérn covariances with all mirror images."""
    sites, length = np.r_[0.01, 5 * RANDOM[:, 0]][:, None], 150
    found, nodes = covariance(kg.Mesh.interval(0, length, **options), ("x",), sites, 1, smoothness)
    return (
        found,
        sum(weight * naive.matern(sites, side * sites, 1, 1, smoothness) for side, weight in [(1, 1), (-1, sign)]),
        nodes,
    )


def circle(smoothness, **options):
    """Beside a long road that takes up the first nodes. The corners of the loop make no difference."""
    along = 4 * RANDOM[:, :1]
    loop = np.r_[nodal.SQUARE, nodal.SQUARE[:1]]
    sites = np.column_stack([np.interp(along[:, 0], range(5), axis) for axis in loop.T])
    found, nodes = covariance(kg.Network([loop, [[3, 0], [150, 0]]], **options), ("x", "y"), sites, 1, smoothness)
    return found, sum(naive.matern(along, along + 4 * turn, 1, 1, smoothness) for turn in range(-9, 10)), nodes


def sphere(smoothness, **options):
    range_, degrees, places = 3000, np.arange(4000), 60 * RANDOM
    found, nodes = covariance(kg.Mesh.sphere(**options), ("lon", "lat"), places, range_, smoothness)
    longitude, latitude = np.radians(places.T)
    directions = np.c_[np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)]
    spectrum = nodal.density(2, 1, range_ / EARTH_RADIUS, smoothness)(degrees * (degrees + 1))
    series = np.polynomial.legendre.legval(directions @ directions.T, spectrum * (2 * degrees + 1) / (4 * np.pi))
    return found, series, nodes


def error(found, expected, nodes):
    return np.abs(found - expected).max() / expected.max()


@pytest.mark.parametrize("smoothness", [1, 1.5, 2, 2.7])
@pytest.mark.parametrize("domain", [interval, circle, sphere])
def test_the_default_resolution_is_within_one_percent(domain, smoothness):
    assert error(*domain(smoothness)) < 0.01


@pytest.mark.parametrize("smoothness", [0.5, 0.75, 1.5])
@pytest.mark.parametrize(("domain", "edge"), [(interval, 0.4), (circle, 0.4), (sphere, 1800)])
def test_the_error_falls_at_its_rate_and_is_foretold(domain, edge, smoothness):
    coarse, fine = (domain(smoothness, resolution=each) for each in (edge, edge / 4))
    rate = np.log(error(*coarse) / error(*fine)) / np.log(coarse[2].edge / fine[2].edge)
    assert rate > 0.75 * min(2 * smoothness, 2)
    assert 0.25 < error(*fine) / fine[2].error(3000 if domain is sphere else 1, smoothness) < 1.25


def test_a_dirichlet_boundary_subtracts_the_mirror_image():
    assert error(*interval(1.5, sign=-1, boundary="dirichlet")) < 0.01


def test_a_thin_hole_parts_near_sites():
    wall = [[0.495, 0.1], [0.505, 0.1], [0.505, 0.9], [0.495, 0.9]]
    sites, correlations = np.array([[0.49, 0.5], [0.51, 0.5]]), []
    for holes in ([], [wall]):
        found = covariance(kg.Mesh.polygon(nodal.SQUARE, holes, resolution=0.025), ("x", "y"), sites, 0.1, 1)[0]
        correlations.append(found[0, 1] / np.sqrt(found[0, 0] * found[1, 1]))
    assert correlations[0] > 0.9
    assert correlations[1] < 0.01


def test_kappa_stretches_an_interval():
    sites = 5 + 2 * RANDOM[:, :1]
    medium = kg.Medium(kg.Mesh.interval(1, 10, resolution=0.01), kappa=lambda points: points[:, 0])
    found = covariance(medium, ("x",), sites, 1, 1.5)[0]
    np.testing.assert_allclose(found, naive.matern(sites**2 / 2, sites**2 / 2, 1, 1, 1.5), atol=0.005)


def test_a_constant_diffusion_is_an_anisotropy():
    diffusion, sites = np.array([[1.25, 0.75], [0.75, 1.25]]), 0.4 + 0.2 * RANDOM
    medium = kg.Medium(kg.Mesh.polygon(nodal.SQUARE, resolution=0.014), diffusion=diffusion)
    level = sites @ np.linalg.cholesky(np.linalg.inv(diffusion))
    found = covariance(medium, ("x", "y"), sites, 0.06, 2)[0]
    np.testing.assert_allclose(found, naive.matern(level, level, 1, 0.06, 2), atol=0.015)
