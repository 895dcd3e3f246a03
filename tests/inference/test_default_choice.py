"""The default covariance depends neither on units, nor on single rows, nor on where a search starts."""

import math

import naive
import numpy as np
import pandas as pd
import pytest
from scipy import spatial

import kriglet as kg

XY, XYZ = ["x", "y"], ["x", "y", "z"]


def holes(horizontal, vertical, count=14, depth=10, seed=0):
    """The data, and as many new holes with what kriging with the true covariance predicts there."""
    rng, rows = np.random.default_rng(seed), count * depth
    sites = np.c_[rng.uniform(0, 600, (2 * count, 2)).repeat(depth, axis=0), np.tile(np.arange(depth), 2 * count)]
    reduced = sites / [horizontal, horizontal, vertical]
    covariance = naive.matern(reduced, reduced, 1, 1, 0.5) + 0.02 * np.eye(2 * rows)
    table = pd.DataFrame(sites, columns=XYZ).assign(v=naive.draw(covariance, rng), w=naive.draw(covariance, rng))
    best = covariance[rows:, :rows] @ np.linalg.solve(covariance[:rows, :rows], table["v"][:rows])
    return table[:rows], table[rows:].assign(best=best)


@pytest.mark.parametrize("ranges", [(300, 4), (5000, 1)], ids=str)
def test_vertical_holes_are_kriged_nearly_as_with_the_true_covariance(ranges):
    data, new = holes(*ranges)
    errors = kg.fit("v ~ 1", data, coords=XYZ).predict(new)["mean"] - new["v"]
    assert np.linalg.norm(errors) < 1.12 * np.linalg.norm(new["best"] - new["v"])


def test_the_unit_of_z_changes_only_the_vertical_ratio(tmp_path):
    (data, new), options = holes(300, 4), {"coords": XYZ, "solver": kg.Vecchia(8)}
    metres, other = (kg.fit("v ~ w", data.assign(z=unit * data["z"]), **options) for unit in (1, 3281))
    moved = new.assign(z=3281 * new["z"])
    np.testing.assert_allclose(other.predict(moved), metres.predict(new), atol=1e-6)
    pd.testing.assert_frame_equal(other.coefficients, metres.coefficients, rtol=1e-4)
    ratios = other.parameters["estimate"] / metres.parameters["estimate"]
    assert ratios["vertical_ratio"] == pytest.approx(3281) and ratios["range"] == pytest.approx(1)
    other.save(tmp_path / "model")
    pd.testing.assert_frame_equal(kg.load(tmp_path / "model").predict(moved), other.predict(moved), check_exact=True)


def test_a_given_matern_stays_isotropic_in_the_given_units():
    data, _ = holes(30, 30)
    fit = kg.fit("v ~ 1", data, coords=XYZ, covariance=kg.Matern(smoothness=0.5))
    found = fit.parameters["estimate"]
    covariance = naive.matern(data[XYZ], data[XYZ], found["variance"], found["range"], 0.5)
    expected = naive.gls(covariance + found["nugget"] * np.eye(len(data)), np.ones((len(data), 1)), data["v"].values)
    assert fit.loglik == pytest.approx(expected[2], abs=1e-5)


@pytest.mark.parametrize("cheap_rows", [2000, 0], ids=["fitted", "screened"])
def test_a_section_is_anisotropic_in_any_unit_of_depth(cheap_rows, monkeypatch):
    monkeypatch.setattr("kriglet.inference.choice.candidates._CHEAP_ROWS", cheap_rows)
    rng = np.random.default_rng(0)
    sites = np.c_[np.arange(0, 1000, 100).repeat(12), np.tile(np.arange(12), 10)]
    values = naive.draw(naive.matern(sites / [400, 2], sites / [400, 2], 1, 1, 0.5) + 0.02 * np.eye(120), rng)
    means = []
    for unit in (1e-3, 1, 30):
        table = pd.DataFrame({"x": sites[:, 0], "y": unit * sites[:, 1], "v": values})
        means.append(kg.fit("v ~ 1", table, coords=XY).predict(table.assign(x=table["x"] + 50))["mean"])
    assert np.corrcoef(means[0], values)[0, 1] > 0.8
    np.testing.assert_allclose(means[1:], [means[0]] * 2, atol=1e-3)


def test_no_rival_has_a_clearly_better_bic_on_the_meuse(meuse):
    def bic(**options):
        fit = kg.fit("log(zinc) ~ sqrt(dist) + elev + om + C(ffreq)", meuse, coords=XY, check_scales=False, **options)
        parts = fit.covariance.components
        return (3 * len(parts) + 2 * bool(parts[0].anisotropic)) * math.log(fit.n) - 2 * fit.loglik

    plain, stretched = kg.Matern(), kg.Matern(anisotropic=True)
    rivals = [bic(covariance=each) for each in (plain, stretched, plain + plain, stretched + plain)]
    assert rivals[1] < rivals[0] - 10 and bic() < min(rivals) + 2


def test_a_slip_does_not_decide_the_choice_and_is_named(meuse):
    meuse.loc[60, "zinc"] *= 100
    fit, without = (
        kg.fit("log(zinc) ~ sqrt(dist)", rows, coords=XY, check_scales=False) for rows in (meuse, meuse.drop(60))
    )
    ratio, expected = (each.parameters["estimate"].get("anisotropy_ratio", 1) for each in (fit, without))
    assert ratio == pytest.approx(expected, rel=0.01) and fit.n == 155
    assert "Far out when held out: row 60," in str(fit)


def test_far_rows_are_missed_by_their_studentised_errors():
    from kriglet.inference.far_rows import far_rows

    table = naive.survey()
    table.loc[[7, 50], "z"] += [12, -8]
    fit = kg.fit("z ~ w", table, coords=XY, covariance=kg.Matern(1, 0.15, 1), nugget=0.1, check_scales=False)
    rows, misses = far_rows(fit._model, fit._estimate.setting)
    assert list(rows) == [7, 50] and "Far out when held out: rows 7" in repr(fit.cross_validate())

    # The second miss is the t statistic of that row's own indicator, in a regression that has one for the first.
    root = np.linalg.cholesky(naive.matern(table[XY], table[XY], 1, 0.15, 1) + 0.1 * np.eye(120))
    design = np.linalg.solve(root, np.c_[naive.design_of(table, "w"), np.eye(120)[:, [7, 50]]])
    slopes, [squares], *_ = np.linalg.lstsq(design, np.linalg.solve(root, table["z"]))
    assert misses[1] == pytest.approx(-slopes[-1] / math.sqrt(np.linalg.inv(design.T @ design)[-1, -1] * squares / 116))


@pytest.mark.parametrize("seed", [0, 1])
def test_noise_free_years_over_a_persistent_part_are_fitted(seed):
    rng = np.random.default_rng(seed)
    sites = rng.random((60, 2))
    yearly = [np.sin(sites @ rng.normal(size=2) * 2 + rng.normal()) for _ in range(4)]
    table = pd.DataFrame(np.tile(sites, (4, 1)), columns=XY).assign(year=np.arange(4).repeat(60))
    table["z"] = np.concatenate(yearly) + np.tile(rng.normal(size=60), 4)
    fit = kg.fit("z ~ 1", table, coords=XY, replicate="year", persistent=True)
    np.testing.assert_allclose(fit.predict(table)["mean"], table["z"], atol=0.01)


@pytest.mark.parametrize("decimals", [3, 6])
def test_near_copies_do_not_decide_the_nugget(decimals):
    table = naive.survey(200, nugget=0.5)
    copies = table[:3].round(dict.fromkeys(XY, decimals))
    clean, fit = (
        kg.fit("z ~ w", rows, coords=XY, covariance=kg.Matern(), check_scales=False)
        for rows in (table, pd.concat([table, copies], ignore_index=True))
    )
    assert fit.n == 200
    assert fit.parameters.loc["nugget", "estimate"] == pytest.approx(clean.parameters.loc["nugget", "estimate"], 0.01)


def test_true_repeats_of_a_zero_stay_and_do_not_decide_the_nugget():
    table = naive.survey(200, nugget=0.5).assign(z=lambda rows: (rows["z"] - rows["z"].quantile(0.2)).clip(0))
    both = pd.concat([table, table[table["z"] == 0][:8]], ignore_index=True)
    clean, fit = (kg.fit("z ~ 1", rows, coords=XY, covariance=kg.Matern(smoothness=1)) for rows in (table, both))
    found = fit.parameters["estimate"]
    assert fit.n == 208 and found["nugget"] == pytest.approx(clean.parameters.loc["nugget", "estimate"])
    covariance = naive.matern(both[XY], both[XY], found["variance"], found["range"], 1) + found["nugget"] * np.eye(208)
    assert fit.loglik == pytest.approx(naive.gls(covariance, np.ones((208, 1)), both["z"].values)[2], abs=1e-5)


def test_a_factor_is_tested_alike_with_and_without_an_intercept():
    table = naive.survey().assign(z=lambda rows: rows["z"] + 3, year=lambda rows: rows.index % 4)
    with_one, without = (
        kg.fit(formula, table, coords=XY, covariance=kg.Matern(smoothness=1), check_scales=False).tests
        for formula in ("z ~ w + C(year)", "z ~ 0 + w + C(year)")
    )
    pd.testing.assert_frame_equal(without, with_one, rtol=1e-4)


def test_the_smoothed_refit_keeps_a_given_nugget_and_ignores_the_unit_of_z():
    data, _ = holes(300, 4, count=12, depth=8)
    reduced = data[XYZ].to_numpy() / [300, 300, 4]
    weights = np.exp(-np.square(reduced[:, None] - reduced).sum(axis=2))
    data = data.assign(v=5 * weights @ data["w"] / weights.sum(axis=1) + 0.1 * data["v"])
    metres, other = (
        kg.fit("v ~ w", data.assign(z=unit * data["z"]), coords=XYZ, nugget=0.001).refit_smoothed() for unit in (1, 100)
    )
    assert other.parameters.loc["nugget", "estimate"] == 0.001
    np.testing.assert_allclose(other.design, metres.design, atol=1e-4)


def test_a_choice_on_a_sample_finds_both_scales_and_ends_at_the_fit_of_all_rows():
    rng = np.random.default_rng(0)
    sites = rng.random((4200, 2))
    distances = spatial.distance.cdist(sites, sites)
    covariance = sum(size * (1 + distances / far) * np.exp(-distances / far) for size, far in ((1, 0.008), (2, 0.1)))
    table = pd.DataFrame(sites, columns=XY).assign(z=naive.draw(covariance + 0.01 * np.eye(len(sites)), rng))
    chosen, given = (
        kg.fit("z ~ 1", table, coords=XY, covariance=each, check_scales=False)
        for each in (None, kg.Matern() + kg.Matern())
    )
    assert list(chosen.parameters.index) == list(given.parameters.index)
    # The priors and the search's tolerance together cost less than chance does: a half for each of seven parameters.
    assert given.loglik - 3.5 < chosen.loglik < given.loglik + 0.1
    new = pd.DataFrame(rng.random((200, 2)), columns=XY)
    found, expected = chosen.predict(new), given.predict(new)
    assert ((found["mean"] - expected["mean"]).abs() < 0.1 * expected["se"]).all()
