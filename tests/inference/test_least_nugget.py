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


@pytest.mark.parametrize("solver", [kg.Exact(), kg.Markov()], ids=str)
def test_with_the_nugget_fixed_at_zero_the_stated_errors_are_the_true_ones(solver, tmp_path):
    rng, mesh = np.random.default_rng(0), kg.Mesh.interval(-5, 25, resolution=0.2)
    sites = 20 * rng.random((160, 1))
    rough, smooth = (naive.matern(sites, sites, 1, 1, smoothness) for smoothness in (0.5, 1.5))
    covariate, error = (np.linalg.cholesky(each) @ rng.normal(size=160) for each in (rough, smooth))
    table = pd.DataFrame({"x": sites[:, 0], "c": covariate, "v": covariate + error})
    options = {"coords": "x", "domain": mesh, "nugget": 0, "solver": solver, "check_scales": False}
    fit = kg.fit("v ~ c", table[:100], covariance=kg.Matern(smoothness=1.5), **options)
    assert fit.parameters.loc["nugget", "estimate"] == 0

    # The slope is linear in the data, so the true covariance gives its true error.
    density = nodal.density(1, *fit.parameters["estimate"][:3])
    assumed = nodal.spectral(fit._model.nodes, sites[:100], sites[:100], density)
    assumed += fit._analysis.estimate.setting.unresolved * fit.covariance.variance * np.eye(100)
    design = np.c_[np.ones(100), covariate[:100]]
    solved = np.linalg.solve(assumed, design)
    weights = np.linalg.solve(design.T @ solved, solved.T)[1]
    assert weights @ table["v"][:100] == pytest.approx(fit.coefficients.loc["c", "gls"], abs=1e-3)
    assert 0.7 < np.sqrt(weights @ smooth[:100, :100] @ weights) / fit.coefficients.loc["c", "se"] < 1.3

    predicted = fit.predict(table, target="field")
    np.testing.assert_allclose(predicted["mean"][:100], table["v"][:100], atol=1e-8)
    assert table["v"].between(predicted["lower"], predicted["upper"])[100:].mean() > 0.9
    drawn = fit.simulate(table[90:], 2000, seed=0, target="field")
    np.testing.assert_allclose(drawn.std(axis=1), predicted["se"][90:], rtol=0.07, atol=1e-3)
    fit.save(tmp_path / "model")
    pd.testing.assert_frame_equal(kg.load(tmp_path / "model").predict(table, target="field"), predicted)


def test_nothing_is_added_for_sites_that_are_nodes():
    table = pd.DataFrame({"x": [0.1, 0.4, 0.7, 0.9], "v": [0, 1, 0, -1]})
    options = {"coords": "x", "domain": kg.Mesh.interval(0, 1, resolution=0.1), "covariance": kg.Matern(1, 0.3, 0.5)}
    at_nodes, between = (kg.fit("v ~ 1", each, nugget=0, **options) for each in (table, table + 0.03))
    assert "between the domain's nodes" not in " ".join(str(at_nodes).split())
    assert "between the domain's nodes" in " ".join(str(between).split())
