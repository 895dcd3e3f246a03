"""Under Vecchia's approximation, kriging still conditions on all the data."""

from dataclasses import replace

import naive
import numpy as np
import pandas as pd
import pytest

import kriglet as kg
from kriglet.prediction.posterior import Posterior, Targets
from kriglet.solvers import planning
from kriglet.solvers.vecchia import kriging

XY = ["x", "y"]


def exponential(a, b, range_):
    return np.exp(-naive.cdist(a, b) / range_)


def smooth(a, b, range_):
    return (1 + naive.cdist(a, b) / range_) * exponential(a, b, range_)


@pytest.mark.parametrize("nugget", [0.05, 10])
@pytest.mark.parametrize("has_short_part", [False, True])
def test_noise_and_a_gap_leave_the_error_of_exact_kriging(nugget, has_short_part):
    rng = np.random.default_rng(0)
    sites, targets = rng.random((2500, 2)), rng.random((300, 2))
    sites = sites[np.linalg.norm(sites - 0.4, axis=1) > 0.1]

    def field(a, b):
        return smooth(a, b, 0.15) + has_short_part * 0.2 * exponential(a, b, 0.01)

    covariance = field(sites, sites) + nugget * np.eye(len(sites))
    table, ones = pd.DataFrame(sites, columns=XY).assign(z=naive.draw(covariance, rng)), np.ones((len(sites), 1))
    mean, errors = naive.universal_kriging(
        covariance, field(sites, targets), field(targets, targets), ones, table.z, ones[:300]
    )
    given = kg.Matern(0.2, 0.01, 0.5) + kg.Matern(1, 0.15, 1.5) if has_short_part else kg.Matern(1, 0.15, 1.5)
    fit, new = kg.fit("z ~ 1", table, coords=XY, covariance=given, nugget=nugget), pd.DataFrame(targets, columns=XY)
    found = fit.predict(new, target="field")
    assert np.mean((found["mean"] - mean) ** 2) < 0.05 * errors.diagonal().mean()
    assert np.mean(found["se"] ** 2) == pytest.approx(errors.diagonal().mean(), rel=0.05)
    pd.testing.assert_frame_equal(fit.predict(new[::7], target="field"), found[::7], rtol=1e-9)


@pytest.mark.parametrize("kind", ["stations", "scattered groups"])
def test_many_values_are_kriged_as_if_they_were_integrated_out(kind, monkeypatch):
    rng = np.random.default_rng(1)
    year, station = np.divmod(np.arange(1500), 250)
    sites = rng.random((250, 2))[station] if kind == "stations" else rng.random((1500, 2))
    shared = smooth(sites, sites, 0.1) + 0.5 * np.equal.outer(station, station)
    yearly = (kind == "stations") * 0.3 * exponential(sites, sites, 0.3) * np.equal.outer(year, year)
    table = pd.DataFrame(sites, columns=XY).assign(
        year=year, g=station, z=naive.draw(shared + yearly + 0.1 * np.eye(1500), rng)
    )
    held = (rng.random(1500) < 0.1) | (station < 10)
    formula, options = (
        ("z ~ 1", {"replicate": "year", "persistent": True}) if kind == "stations" else ("z ~ (1 | g)", {})
    )
    covariance = kg.Matern(smoothness=0.5 if kind == "stations" else 1.5)
    fit = kg.fit(formula, table[~held], coords=XY, covariance=covariance, solver=kg.Exact(), **options)
    exact = fit.predict(table[held], target="field")

    monkeypatch.setattr(planning, "MOST_INTEGRATED", 100)
    model = replace(fit._model, specification=replace(fit._model.specification, solver=kg.Vecchia()))
    assert len(model.plan.effects) == 2 and not hasattr(model.plan, "integrated")
    mean, variance = Posterior(model, fit._estimate).moments(Targets.of(model, fit._sites(table[held])))
    assert np.mean((mean - exact["mean"]) ** 2 / exact["se"] ** 2) < 0.01
    assert np.mean(variance / exact["se"] ** 2) == pytest.approx(1, abs=0.05)
    np.testing.assert_allclose(np.sqrt(variance), exact["se"], rtol=0.2)


def test_the_search_leaves_nothing_in_the_means_of_many_groups(monkeypatch):
    rng = np.random.default_rng(2)
    sites, group = rng.random((8000, 2)), rng.integers(400, size=8000)
    values = 3 * np.sin(20 * sites).prod(axis=1) + rng.normal(0, 0.7, 400)[group] + rng.normal(0, 0.3, 8000)
    monkeypatch.setattr(planning, "MOST_INTEGRATED", 100)
    table = pd.DataFrame(sites, columns=XY).assign(g=group, z=values)
    fit = kg.fit("z ~ (1 | g)", table, coords=XY, covariance=kg.Matern(smoothness=1.5))
    residuals = (values - fit.coefficients["estimate"].iloc[0])[:, None]
    model, setting = fit._model, fit._estimate.setting

    def means():
        return model.gaussian(setting).kriging(residuals, "(1 | g)", True)(model.points).means

    usual = means()
    monkeypatch.setattr(kriging, "_LEFT_AT_SITES", 1e-14)
    assert np.abs(usual - means()).max() < 0.002 * 0.3 / 20**0.5
