"""Data without noise, at sites between the nodes."""

import naive
import nodal
import numpy as np
import pandas as pd
import pytest

import kriglet as kg


@pytest.mark.parametrize("dimension", [1, 2])
def test_what_the_nodes_miss_is_the_error_of_interpolation(dimension):
    mesh = kg.Mesh.interval(0, 1, resolution=0.1) if dimension == 1 else kg.Mesh.polygon(nodal.SQUARE, resolution=0.2)
    nodes = nodal.discretised(kg.Medium(mesh, kappa=2), ("x", "y")[:dimension])
    corners = nodes.elements.nodes
    points = np.r_[corners[:3], np.random.default_rng(0).random((20, dimension))]
    everywhere = np.r_[points, corners]
    misses = np.c_[np.eye(len(points)), -nodes.elements.basis(nodes.elements.locate(points, str)).toarray()]
    expected = (misses @ naive.matern(everywhere, everywhere, 1, 0.2, 1.7) @ misses.T).diagonal()
    found = nodes.unresolved(points, lambda distances: 1 - kg.Matern(1, 0.4, 1.7)(distances))
    np.testing.assert_allclose(found, expected, atol=1e-12)


def test_the_slopes_standard_error_is_its_true_one():
    rng, mesh = np.random.default_rng(0), kg.Mesh.interval(-5, 25, resolution=0.1)
    sites, ratios = 20 * rng.random((80, 1)), []
    rough, smooth = (naive.matern(sites, sites, 1, 1, smoothness) for smoothness in (0.5, 1.5))
    options = {"coords": "x", "domain": mesh, "covariance": kg.Matern(smoothness=1.5), "check_scales": False}
    for _ in range(3):
        covariate, error = (np.linalg.cholesky(each) @ rng.normal(size=80) for each in (rough, smooth))
        table = pd.DataFrame({"x": sites[:, 0], "c": covariate, "v": covariate + error})
        fit = kg.fit("v ~ c", table, **options)
        variance, range_, smoothness, nugget = fit.parameters["estimate"][:4]
        assumed = nodal.spectral(fit._model.nodes, sites, sites, nodal.density(1, variance, range_, smoothness))
        design = np.c_[np.ones(80), covariate]
        solved = np.linalg.solve(assumed + nugget * np.eye(80), design)
        weights = np.linalg.solve(design.T @ solved, solved.T)[1]
        ratios.append(np.sqrt(weights @ smooth @ weights) / fit.coefficients.loc["c", "se"])
    assert 0.7 < min(ratios) <= max(ratios) < 1.3
    assert "the field has between the nodes" in " ".join(str(fit).split())


def test_a_nugget_fixed_at_zero_is_warned_of_where_sites_share_a_cell():
    mesh, covariance = kg.Mesh.interval(0, 1, resolution=0.02), kg.Matern(1, 0.3, 0.5)
    table = pd.DataFrame({"x": [0.11, 0.45, 0.71, 0.91, 0.9101], "v": [0, 1, 0, -1, -1.01]})
    kg.fit("v ~ 1", table[:4], coords="x", domain=mesh, covariance=covariance, nugget=0)
    with pytest.warns(kg.KrigletWarning, match="far too narrow"):
        kg.fit("v ~ 1", table, coords="x", domain=mesh, covariance=covariance, nugget=0)
