"""Whole fits on nodes with time or with many further values, against dense algebra."""

import time
from functools import cache

import nodal
import numpy as np
import pandas as pd
import pytest

import kriglet as kg
from kriglet.solvers import integrated, planning
from kriglet.solvers.markov import layout

SIDE, YEARS = 6, [2000, 2001, 2002, 2005]
LATTICE = nodal.grid_lattice(SIDE)
ON_LATTICE = {"coords": "area", "domain": LATTICE, "check_scales": False}


def car_in_time(left, right, variance=1.0, dependence=0.2, time_range=3.0):
    in_space = nodal.autoregression(LATTICE, variance, dependence)[np.ix_(left["area"], right["area"])]
    return in_space * np.exp(
        -np.abs(np.subtract.outer(*(each["year"].to_numpy() for each in (left, right)))) / time_range
    )


def rows_in(years, seed=0):
    rows = pd.MultiIndex.from_product([years, range(SIDE**2)], names=["year", "area"]).to_frame(index=False)
    return rows.assign(x=np.random.default_rng(seed).normal(size=len(rows)))


def with_response(rows, covariance, seed=1):
    return rows.assign(
        y=1 + rows["x"] + np.linalg.cholesky(covariance) @ np.random.default_rng(seed).normal(size=len(rows))
    )


def design(rows):
    return np.column_stack([np.ones(len(rows)), rows["x"]])


def restricted_loglik(data, covariance):
    x, inverse = design(data), np.linalg.inv(covariance)
    residuals = data["y"] - x @ np.linalg.solve(x.T @ inverse @ x, x.T @ inverse @ data["y"])
    log_dets = np.linalg.slogdet(covariance)[1] + np.linalg.slogdet(x.T @ inverse @ x)[1]
    return -(log_dets + residuals @ inverse @ residuals + (len(x) - 2) * np.log(2 * np.pi)) / 2


def universal_kriging(data, new, covariance, cross, prior):
    """The means and their errors' covariance."""
    system = np.block([[covariance, design(data)], [design(data).T, np.zeros((2, 2))]])
    right = np.hstack([cross, design(new)])
    weights = np.linalg.solve(system, right.T).T
    return weights[:, :-2] @ data["y"], prior - weights @ right.T


@cache
def panel():
    """Years are missing, and so are some areas in each year."""
    rows = rows_in(YEARS).sample(frac=0.8, random_state=0).reset_index(drop=True)
    return with_response(rows, car_in_time(rows, rows) + 0.2 * np.eye(len(rows)))


@pytest.mark.parametrize("solver", [kg.Exact(), kg.Markov()], ids=str)
def test_a_fit_in_time_maximises_the_dense_likelihood_and_predicts_unseen_years(solver):
    data, new = panel(), rows_in([1998, 2001, 2003.5, 2009], seed=2)
    fit = kg.fit("y ~ x", data, time="year", covariance=kg.CAR(), nugget=0.2, solver=solver, **ON_LATTICE)
    best = fit.parameters.loc[["variance", "dependence", "time_range"], "estimate"].to_numpy()

    def covariance(values):
        return car_in_time(data, data, *values) + 0.2 * np.eye(len(data))

    assert fit.loglik == pytest.approx(restricted_loglik(data, covariance(best)), abs=1e-3)
    for step in np.r_[np.eye(3), -np.eye(3)]:
        assert restricted_loglik(data, covariance(best * (1 + step / 50))) < restricted_loglik(data, covariance(best))

    pieces = covariance(best), car_in_time(new, data, *best), car_in_time(new, new, *best)
    means, errors = universal_kriging(data, new, *pieces)
    errors += 0.2 * np.eye(len(new))
    predicted, by_year = fit.predict(new), pd.get_dummies(new["year"]).to_numpy().T / SIDE**2
    np.testing.assert_allclose(predicted[["mean", "se"]].T, [means, errors.diagonal() ** 0.5], atol=1e-4)
    averages = fit.average(new, by="year")
    np.testing.assert_allclose(averages["mean"], by_year @ means, atol=1e-4)
    np.testing.assert_allclose(averages["se"] ** 2, np.diag(by_year @ errors @ by_year.T), rtol=2e-3)
    drawn = by_year @ fit.simulate(new, 2000, seed=0).to_numpy()
    expected = by_year @ errors @ by_year.T
    assert np.abs((np.cov(drawn) - expected) / np.outer(*[expected.diagonal() ** 0.5] * 2)).max() < 0.13


@pytest.mark.parametrize("time_range", [1e3, 1e6, 1e9])
def test_a_long_time_range_is_a_random_walk(time_range):
    data = panel()
    covariance = kg.CAR(1.0, 0.2, time_range=time_range)
    fit = kg.fit("y ~ x", data, time="year", covariance=covariance, nugget=0.5, solver=kg.Markov(), **ON_LATTICE)
    dense = car_in_time(data, data, time_range=time_range) + 0.5 * np.eye(len(data))
    assert fit.loglik == pytest.approx(restricted_loglik(data, dense), abs=1e-3)
    assert "close to a random walk" in " ".join(str(fit).split())


@pytest.fixture
def nothing_integrated(monkeypatch):
    """As with thousands of stations or groups."""
    monkeypatch.setattr(planning, "MOST_INTEGRATED", 0)
    monkeypatch.setattr(integrated, "FEW_VALUES", 0)


@pytest.mark.filterwarnings("ignore:36 new rows have a value of 'year'")
def test_groups_and_a_persistent_part_beyond_what_is_integrated(nothing_integrated):
    data = rows_in(range(6)).assign(group=np.random.default_rng(3).permutation(6 * SIDE**2) % 70)
    new, nodes = rows_in([2, 9], seed=4).assign(group=np.arange(2 * SIDE**2)), nodal.discretised(LATTICE)

    def between(left, right, station=0.5, group=0.5):
        same = {name: np.equal.outer(left[name].to_numpy(), right[name].to_numpy()) for name in ("area", "group")}
        areas = (each[["area"]].to_numpy(float) for each in (left, right))
        lasting = nodal.spectral(nodes, *areas, nodal.density(2, 0.7, 1.5, 1.0))
        return car_in_time(left, right, time_range=1e-9) + lasting + station * same["area"] + group * same["group"]

    data = with_response(data, between(data, data))
    model = {"covariance": kg.CAR(1.0, 0.2), "persistent": kg.Matern(0.7, 1.5, 1.0), "nugget": 0.1}
    fit = kg.fit("y ~ x + (1 | group)", data, replicate="year", solver=kg.Markov(), **model, **ON_LATTICE)
    best = fit.parameters.loc[["persistent_nugget", "(1 | group) variance"], "estimate"].to_numpy()
    at_best, *around = (
        restricted_loglik(data, between(data, data, *(best + step / 50)) + 0.1 * np.eye(len(data)))
        for step in np.r_[np.zeros((1, 2)), np.eye(2), -np.eye(2)]
    )
    assert fit.loglik == pytest.approx(at_best, abs=1e-3)
    assert at_best > max(around)
    covariance = between(data, data, *best) + 0.1 * np.eye(len(data))
    means, errors = universal_kriging(data, new, covariance, between(new, data, *best), between(new, new, *best))
    np.testing.assert_allclose(fit.predict(new)[["mean", "se"]].T, [means, (errors.diagonal() + 0.1) ** 0.5], atol=1e-4)


@pytest.mark.parametrize("persists", [False, True])
def test_a_persistent_part_that_is_too_large_is_left_out_only_if_nothing_persists(
    nothing_integrated, monkeypatch, persists
):
    monkeypatch.setattr(layout, "MOST_BYTES", 1e5)
    rows = rows_in(range(8))
    lasting = np.equal.outer(rows["area"].to_numpy(), rows["area"].to_numpy())
    data = with_response(rows, car_in_time(rows, rows, time_range=1e-9) + persists * lasting)
    options = {"replicate": "year", "solver": kg.Markov(), **ON_LATTICE, "domain": nodal.grid_lattice(SIDE)}
    if persists:
        with pytest.raises(kg.InputError, match=r"would be too narrow.*GB of memory.*persistent=False"):
            kg.fit("y ~ x", data, **options)
    else:
        assert "persistent_variance" not in kg.fit("y ~ x", data, **options).parameters.index


def test_both_solvers_recover_a_very_smooth_slope_on_a_mesh():
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.random((180, 2)), columns=["u", "v"]).assign(x=rng.normal(size=180))
    slope = 1 + np.cos(3 * data["v"])
    data["y"] = slope * data["x"] + np.sin(6 * data["u"]) + 0.2 * rng.normal(size=180)
    model = {"domain": kg.Mesh.polygon(nodal.SQUARE, resolution=0.1), "covariance": kg.Matern(smoothness=1)}
    exact, sparse = (
        kg.fit("y ~ varying(x)", data, coords=("u", "v"), solver=solver, check_scales=False, **model)
        for solver in (kg.Exact(), kg.Markov())
    )
    found = sparse.effects("varying(x)", data)
    assert sparse.converged
    np.testing.assert_allclose(found, exact.effects("varying(x)", data), atol=2e-3)
    assert slope.between(found["lower"], found["upper"]).mean() > 0.9


def test_very_many_distinct_times_are_refused_at_once():
    rng = np.random.default_rng(5)
    data = pd.DataFrame(rng.random((20_000, 4)), columns=["u", "v", "t", "y"])
    start = time.process_time()
    with pytest.raises(kg.InputError, match=r"20,000 distinct times\. Round the times"):
        kg.fit("y ~ 1", data, coords=("u", "v"), time="t", domain=kg.Mesh.polygon(nodal.SQUARE))
    assert time.process_time() - start < 10


def test_the_default_finds_a_short_memory_beside_a_persistent_part():
    """Over three years, the deviations from each area's mean are negatively correlated, and suggest no memory."""
    lattice, rng = nodal.grid_lattice(20), np.random.default_rng(0)
    in_time = np.linalg.cholesky(0.4 ** np.abs(np.subtract.outer(range(3), range(3))))
    field = in_time @ rng.normal(size=(3, 400)) @ np.linalg.cholesky(nodal.autoregression(lattice, 1.0, 0.24)).T
    data = pd.MultiIndex.from_product([range(3), range(400)], names=["year", "area"]).to_frame(index=False)
    data["y"] = (field + 1.5 * rng.normal(size=400)).ravel()
    fit = kg.fit("y ~ 1", data, coords="area", domain=lattice, time="year", solver=kg.Markov())
    assert np.exp(-1 / fit.parameters.loc["time_range", "estimate"]) == pytest.approx(0.4, abs=0.2)
