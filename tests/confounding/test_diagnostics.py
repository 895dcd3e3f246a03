"""The slope by scale, the refit, the infill path, the comparison of estimators, and their plots."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from matplotlib import pyplot
from matplotlib.figure import Figure
from scipy import spatial

import kriglet as kg

SITES = np.random.default_rng(0).uniform(0, 20, (300, 2))
ROUGH, SMOOTH = kg.Matern(1.7, 2.5, 1), kg.Matern(1.7, 2.5, 2)


def fitted(table, formula="response ~ covariate", **options):
    return kg.fit(formula, table, coords=("x", "y"), **{"covariance": kg.Matern(), **options})


@pytest.fixture(scope="module")
def mismatch():
    return kg.Scenario(SITES, ROUGH, SMOOTH, gain=kg.FractionalGain(2.5, 0.5)).draw(seed=1, replicates=8)


@pytest.fixture(scope="module")
def fit(mismatch):
    return fitted(mismatch, replicate="replicate")


@pytest.fixture(scope="module")
def confounded():
    """The effect is 1, and a smooth confounder adds to the slope over wide areas."""
    scenario = kg.Scenario(
        SITES, kg.Matern(0.01, 2.5, 2), None, confounder=SMOOTH, covariate_noise=0.5, response_noise=0.1
    )
    table = scenario.draw(seed=1)
    return table.assign(response=table["response"] + table["covariate"] - table["acting"])  # the noise acts too


def test_slope_by_scale_follows_the_true_gain(fit):
    table = fit.slope_by_scale("covariate")
    truth = (1 + (2.5 * 2 * np.pi / table.index) ** 2) ** -0.5
    assert (np.abs(table["fitted"] - truth) < table["fitted_upper"] - table["fitted_lower"]).all()
    pd.testing.assert_frame_equal(fit.slope_by_scale().loc["covariate"], table)
    with pytest.raises(kg.InputError, match=r"Intercept \(the intercept\)"):
        fit.slope_by_scale("Intercept")
    with pytest.raises(kg.InputError, match="no term 'rain'"):
        fit.slope_by_scale("rain")


def test_the_refit_restores_the_slope_also_after_loading(fit, mismatch, tmp_path):
    fit.save(tmp_path / "model")
    refit, quoted = kg.load(tmp_path / "model").refit_smoothed(), fit.coefficients.loc["covariate"]
    assert quoted["gls"] < 0.2 < quoted["broad_lower"] < refit.coefficients["gls"].iloc[1] < quoted["broad_upper"]
    assert refit.loglik > fit.loglik
    assert "refit_smoothed" in repr(fit)
    direct = fitted(mismatch, fit.smoothed_formula, replicate="replicate", check_scales=False)
    pd.testing.assert_frame_equal(refit.predict(mismatch[:5]), direct.predict(mismatch[:5]))
    with pytest.raises(kg.InputError, match="no smoothing to refit"):
        refit.refit_smoothed()


def test_the_smoothed_formula_keeps_every_other_term(mismatch):
    table = mismatch[:600].rename(columns={"covariate": "rain (mm)"}).assign(soil=["a", "b"] * 300)
    fit = fitted(table, "{response / 2} ~ 0 + `rain (mm)` + soil + soil:x + {y * 2}", replicate="replicate")
    before, after = fit.design, fit.refit_smoothed().design
    assert after.columns[0].startswith("fractional(`rain (mm)`, ")
    pd.testing.assert_frame_equal(after.iloc[:, 1:], before.iloc[:, 1:])


def test_the_infill_path_falls_to_the_full_estimate(fit):
    path = fit.infill_path().loc["covariate"]
    assert list(path.index) == [18, 37, 75, 150, 300]
    assert list(path["rows"]) == list(8 * path.index)
    assert path["estimate"].is_monotonic_decreasing
    assert path.loc[300, "upper"] == fit.coefficients.loc["covariate", "gls_upper"]


def test_the_infill_path_agrees_with_dense_algebra(confounded):
    table = confounded.sort_values(["x", "y"]).iloc[np.random.default_rng(7).permutation(300)]
    covariance = ROUGH(spatial.distance.cdist(table[["x", "y"]], table[["x", "y"]])) + 0.1 * np.eye(300)
    design, response = np.c_[np.ones(300), table["covariate"]], table["response"].to_numpy()
    weighted = np.linalg.solve(covariance[:50, :50], design[:50])
    coefficients = np.linalg.solve(weighted.T @ design[:50], weighted.T @ response[:50])
    residuals = response - design @ coefficients
    errors = residuals[280:] - covariance[280:, :280] @ np.linalg.solve(covariance[:280, :280], residuals[:280])

    path = fitted(confounded, covariance=ROUGH, nugget=0.1, check_scales=False).infill_path([50], holdout=20, seed=7)
    assert path["estimate"].to_numpy() == pytest.approx(coefficients)
    assert path["rmse"].to_numpy() == pytest.approx(np.sqrt(np.mean(errors**2)))


def test_the_infill_path_keeps_a_rare_level(confounded):
    table = confounded.assign(soil=["clay"] + ["sand"] * 298 + ["peat"])
    path = fitted(table, "response ~ covariate + soil", check_scales=False).infill_path()
    assert np.isfinite(path[["estimate", "rmse"]]).all(axis=None)


@pytest.mark.parametrize("options", [{"sizes": [2]}, {"sizes": [301]}, {"sizes": 50}, {"holdout": 0}, {"seed": "a"}])
def test_the_infill_path_refuses_bad_options(confounded, options):
    with pytest.raises(kg.InputError):
        fitted(confounded, check_scales=False).infill_path(**options)


def test_compare_under_a_smooth_confounder(confounded):
    fit = fitted(confounded)
    table, ols = fit.compare().loc["covariate"], smf.ols("response ~ covariate", confounded).fit()
    assert list(table.loc["OLS", ["lower", "upper"]]) == pytest.approx(list(ols.conf_int().loc["covariate"]))
    widths = table["upper"] - table["lower"]
    assert table.loc["RSR", "estimate"] == pytest.approx(ols.params["covariate"])
    assert (widths["RSR"] / widths["OLS"]) ** 2 == pytest.approx(fit.parameters.loc["nugget", "estimate"] / ols.scale)
    assert table.loc["OLS", "lower"] > 1  # its interval misses the effect
    assert table.loc["Spatial+", "estimate"] == pytest.approx(1, abs=0.15)
    assert list(table.loc[["GLS", "broad"], "estimate"]) == list(fit.coefficients.loc["covariate", ["gls", "broad"]])


def test_compare_says_why_a_number_is_missing(mismatch):
    table = fitted(mismatch[:300], "response ~ covariate + x", nugget=0, check_scales=False).compare()
    assert ((table["note"] != "") == table["lower"].isna()).all()
    assert table.loc[("covariate", "Spatial+"), "note"] == "location determines the covariate"
    assert table.loc[("covariate", "broad"), "note"] == "the check was turned off"


@pytest.mark.parametrize("kind", ["slope_by_scale", "infill_path", "compare"])
def test_plots_draw_on_given_or_new_axes(fit, kind):
    ax = Figure().add_subplot()
    assert fit.plot(kind, ax) is ax.figure
    assert ax.has_data() and ax.get_title().startswith("covariate")
    pyplot.switch_backend("agg")
    figure = fit.plot(kind, term="covariate")
    figure.canvas.draw()
    pyplot.close(figure)


def test_plots_refuse_unknown_names(fit):
    with pytest.raises(kg.InputError, match="'infill_path'"):
        fit.plot("infill")
    with pytest.raises(kg.InputError, match="no term 'rain'"):
        fit.plot("compare", term="rain")


def test_matplotlib_is_not_imported_with_the_fit():
    code = "import sys, kriglet; kriglet.fit; sys.exit('matplotlib' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
