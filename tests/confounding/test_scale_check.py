"""The scale check on data whose truth is known. `studies/scale_check.py` measures its error rates."""

import naive
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kriglet as kg
from kriglet.confounding.blurs import blurred_covariates, blurring
from kriglet.confounding.blurs.covariate_fields import CovariateField, fit_fields
from kriglet.confounding.blurs.denoising import Denoising
from kriglet.confounding.blurs.heat import Heat
from kriglet.confounding.blurs.scale_space import Ladder
from kriglet.confounding.one_slope import OneSlopeTest
from kriglet.confounding.other_terms import Span
from kriglet.covariances.process import Process
from kriglet.covariances.structure import parameters_of
from kriglet.domains.layout import spatial_order
from kriglet.inference.gls import LEAST_SPATIAL_GAIN
from kriglet.solvers.planning import plan_field

XY = ("x", "y")
ROUGH, SMOOTH, GAIN = kg.Matern(1.7, 2.5, 1), kg.Matern(1.7, 2.5, 2), kg.FractionalGain(2.5, 0.5)


def scenario(count=300, dimension=2, **options):
    return kg.Scenario(np.random.default_rng(0).uniform(0, 18, (count, dimension)), ROUGH, SMOOTH, **options)


def checked(table, **options):
    return kg.fit("response ~ covariate", table, **{"coords": XY} | options).coefficients.loc["covariate"]


@pytest.fixture(scope="module")
def mismatch():
    return scenario(gain=GAIN).draw(seed=1)


@given(st.floats(0.3, 20), st.floats(-1, 30))
def test_weights_on_the_bands_give_the_gain(length, order):
    ladder, frequencies = Ladder(1.0, 28), np.geomspace(0.01, 5, 50)
    gain = (1 + (length * frequencies) ** 2) ** -order
    imitation = ladder.band_gains(frequencies) @ ladder.weights(np.array([length]), np.array([order]))[0]
    np.testing.assert_allclose(imitation, gain, rtol=0.03, atol=3e-5)


@pytest.mark.parametrize(("dimension", "nugget"), [(1, 0), (2, 0), (2, 0.5)])
def test_the_grid_agrees_with_dense_blurring_as_gls_sees_it(dimension, nugget, monkeypatch):
    rng = np.random.default_rng(0)
    points = rng.uniform(0, 18, (1300, dimension))
    points = points[spatial_order(points)]
    values = naive.draw(naive.matern(points, points, 1, 2.5, 1) + nugget * np.eye(1300), rng, 1)
    process = Process(parameters_of(kg.Matern(1, 2.5, 1), nugget), dimension, jitter=1e-10)
    times = Heat(kg.Plane()).ladder(points).times[:-6]
    fast = blurring.Blurring(points, points, times)(process, values)[..., 0]
    monkeypatch.setattr(blurring, "MOST_EXACT_SITES", 2000)
    dense = blurring.Blurring(points, points, times)(process, values)[..., 0]
    root = np.linalg.cholesky(naive.matern(points, points, 1, 2.5, 2) + 1e-9 * np.eye(1300))
    error, size = (np.linalg.norm(np.linalg.solve(root, each), axis=0) for each in (fast - dense, dense))
    assert ((error / size) ** 2 < 0.03).all()  # the share by which a slope on one copy would shrink


def test_sign_flips_keep_their_level_under_uneven_noise():
    rng = np.random.default_rng(0)
    design, bands = rng.normal(size=(200, 2)), rng.normal(size=(200, 5))
    noise = np.abs(bands[:, 0]) + 0.1
    p = np.array(
        [OneSlopeTest(Span.of(design), noise * rng.normal(size=200), lambda _: np.ones(5))(bands).p for _ in range(600)]
    )
    assert 0.025 < np.mean(p < 0.05) < 0.08


def test_the_right_model_is_stable_and_quotes_gls():
    table = scenario().draw(seed=1)
    row, plain = checked(table), checked(table, check_scales=False)
    assert row["verdict"] == "stable" and plain["verdict"] == "not checked" and np.isnan(plain["broad"])
    assert list(row[:5]) == list(plain[:5]) and row["broad"] == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(("count", "dimension"), [(300, 1), (300, 2), (1500, 2)])
def test_a_smoothed_effect_is_found_where_gls_vanishes(count, dimension):
    row = checked(scenario(count, dimension, gain=GAIN).draw(seed=1), coords=XY[:dimension])
    assert row["verdict"] == "depends on scale" and row["gls_upper"] < 0.2 and row["scale_p"] < 0.01
    assert row["estimate"] == row["broad"] and row["broad_lower"] < 1 < row["broad_upper"]
    assert (row["lower"], row["upper"]) == (min(row["gls_lower"], row["broad_lower"]), row["broad_upper"])
    assert (row["p"] < 0.05) == (row["lower"] > 0)


def test_an_assumed_scale_narrows_the_answer(mismatch):
    for effect, column in (("broad", "broad"), ("fine", "gls")):
        row = checked(mismatch, effect=effect)
        assert list(row[["estimate", "lower", "upper"]]) == list(row[[column, f"{column}_lower", f"{column}_upper"]])


def test_only_the_mismatched_one_of_correlated_covariates_is_flagged(mismatch):
    other = 0.6 * mismatch["covariate"] + 0.8 * scenario().draw(seed=2)["covariate"]
    table = mismatch.assign(other=other, response=mismatch["response"] - other)
    found = kg.fit("response ~ other + covariate", table, coords=XY).coefficients
    assert list(found["verdict"]) == ["not checked", "stable", "depends on scale"]
    assert found.loc["other", "broad"] == pytest.approx(-1, abs=0.06)


def test_replicates_narrow_the_interval_and_time_blurs_in_space_only():
    tables = [scenario(150, gain=GAIN).draw(seed=1, replicates=count) for count in (2, 12)]
    few, many = (checked(table, replicate="replicate", covariance=kg.Matern()) for table in tables)
    assert many["broad_upper"] - many["broad_lower"] < 0.7 * (few["broad_upper"] - few["broad_lower"])
    timed = checked(tables[1], time="replicate", covariance=kg.Matern())
    assert timed["verdict"] == "depends on scale" and timed["broad"] == pytest.approx(many["broad"], abs=many["se"])


def test_a_region_of_the_sphere_is_checked_like_its_map(mismatch):
    table = mismatch.assign(lon=30 + mismatch["x"] / 20 / np.cos(np.radians(45.45)), lat=45 + mismatch["y"] / 20)
    on_sphere, on_map = (checked(table, coords=each, covariance=kg.Matern()) for each in (("lon", "lat"), XY))
    assert on_sphere["broad"] == pytest.approx(on_map["broad"], rel=0.05)


def test_what_cannot_be_checked_says_why(mismatch):
    rng = np.random.default_rng(0)
    table = mismatch.assign(noise=rng.normal(size=300), east=1000 * mismatch["x"], soil=rng.choice(["a", "b"], 300))
    fit = kg.fit("response ~ noise + east + soil + covariate + blur(covariate, 2)", table, coords=XY)
    assert (fit.coefficients["verdict"] == "not checked").all()
    pd.testing.assert_series_equal(fit.coefficients["estimate"], fit.coefficients["gls"], check_names=False)
    text = " ".join(str(fit).split())
    for reason in ("noise (no spatial structure)", "east (a trend", "soil (a factor)", "at several scales"):
        assert reason in text
    assert "too few sites" in str(kg.fit("response ~ covariate", mismatch[:25], coords=XY))


def test_on_many_sites_noise_has_no_structure_and_a_faint_field_has():
    rng = np.random.default_rng(0)
    sites = rng.random((6000, 2))
    plan = plan_field(None, sites)
    assert plan.rough  # which sees only a sample
    for noise in rng.normal(size=(4, 6000)):
        assert CovariateField.fit(plan, noise, 2).evidence < LEAST_SPATIAL_GAIN
        assert CovariateField.fit(plan, noise + 0.3 * np.sin(9 * sites[:, 0]), 2).evidence > 20


def test_spikes_that_the_sample_misses_do_not_hide_a_field():
    sites = np.random.default_rng(0).random((6000, 2))
    plan = plan_field(None, sites)
    values = np.sin(9 * sites[:, 0]) * np.cos(7 * sites[:, 1])
    values[2] = 30
    assert CovariateField.fit(plan, values, 2).evidence > 2000


def test_only_covariates_that_vary_alike_share_a_covariance():
    rng = np.random.default_rng(0)
    sites = rng.random((11_000, 2))
    first, second = kg.RandomField(sites, kg.Matern(1, 0.02, 1)).draw(rng, 2).T
    noise = rng.normal(size=(4, len(sites)))
    values = [first + 0.3 * noise[0], 40 * (second + 0.3 * noise[1]) + 7, first + noise[2], noise[3]]
    one, scaled, noisier, plain = fit_fields(plan_field(None, sites), values, 2)
    assert one.process is scaled.process and noisier.process is not one.process
    assert scaled.scale**2 * scaled.process.nugget == pytest.approx(12**2, rel=0.1)
    assert scaled.mean == pytest.approx(7, abs=10) and scaled.evidence == pytest.approx(one.evidence, rel=0.15)
    assert plain.evidence < LEAST_SPATIAL_GAIN


def test_compact_copies_give_the_same_answer(mismatch, monkeypatch):
    columns = ["scale_p", "broad", "broad_lower", "broad_upper"]
    double = checked(mismatch, covariance=kg.Matern())[columns]
    monkeypatch.setattr(blurred_covariates, "_MOST_HELD_WHOLE", 0)
    assert list(checked(mismatch, covariance=kg.Matern())[columns]) == pytest.approx(list(double), rel=1e-3)


def clustered_sites(count, rng):
    widths = np.geomspace(0.001, 0.1, 10)[cluster := rng.integers(10, size=count)]
    return rng.random((10, 2))[cluster] + widths[:, None] * rng.normal(size=(count, 2))


@pytest.mark.parametrize("smoothness", [0.5, 2])
def test_denoising_gives_the_dense_posterior_mean(smoothness):
    rng = np.random.default_rng(0)
    points = clustered_sites(900, rng)
    points = points[spatial_order(points)]
    field = naive.matern(points, points, 1, 0.2, smoothness)
    values = naive.draw(field + 2 * np.eye(900), rng, 2)
    means = Denoising(kg.Vecchia().plan(points))(Process(parameters_of(kg.Matern(1, 0.2, smoothness), 2), 2), values)
    np.testing.assert_allclose(means, field @ np.linalg.solve(field + 2 * np.eye(900), values), atol=0.03)


def test_on_crowded_sites_a_mismatch_leaves_the_other_slopes_alone():
    rng = np.random.default_rng(0)
    sites = clustered_sites(3000, rng)
    *fields, error = kg.RandomField(sites, kg.Matern(1, 0.03, 1.5)).draw(rng, 4).T
    a, b, c = fields + 0.5 * rng.normal(size=(3, 3000))
    response = 5 * fields[0] + b + c + error + 0.1 * rng.normal(size=3000)
    table = pd.DataFrame(sites, columns=XY).assign(a=a, b=b, c=c, response=response)
    found = kg.fit("response ~ a + b + c", table, coords=XY, covariance=kg.Matern(smoothness=1.5)).coefficients
    assert found.loc["a", "verdict"] == "depends on scale"
    assert list(found.loc[["b", "c"], "estimate"]) == pytest.approx([1, 1], abs=0.03)
