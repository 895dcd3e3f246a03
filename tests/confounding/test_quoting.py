"""What the table quotes, and that covariates are checked in whatever terms they stand."""

import numpy as np
import pandas as pd
import pytest

import kriglet as kg
from kriglet.confounding.finding import Examined, Finding
from kriglet.confounding.gain_posterior import GainEvidence
from kriglet.confounding.quoting import quote
from kriglet.confounding.scale_check import ScaleCheck

XY = ("x", "y")
SITES = np.random.default_rng(0).uniform(0, 18, (250, 2))


def drawn(seed=1, **options):
    table = kg.Scenario(SITES, kg.Matern(1.7, 2.5, 1), kg.Matern(1.7, 2.5, 2), **options).draw(seed=seed)
    return table.assign(soil=np.random.default_rng(seed).choice(["a", "b"], len(table)))


def fitted(terms, table, **options):
    return kg.fit(f"response ~ {terms}", table, coords=XY, covariance=kg.Matern(), **options)


def assert_columns_agree(table):
    assert ((table["lower"] < table["estimate"]) & (table["estimate"] < table["upper"])).all()
    assert ((table["p"] < 0.05) == (table["lower"] * table["upper"] > 0)).all()
    assert ((table["upper"] - table["lower"]) / table["se"]).drop("Intercept", errors="ignore").between(3.9, 4.6).all()


@pytest.fixture(scope="module")
def mismatch():
    table = drawn(gain=kg.FractionalGain(2.5, 0.5))
    return table.assign(covariate=table["covariate"] + 10, acting=table["acting"] + 10, response=table["response"] + 10)


def quoted(scale_p, broad, lower, upper):
    gls = {"estimate": 1.0, "se": 0.2, "lower": 0.6, "upper": 1.4, "p": 1e-6, "df": 60.0}
    found = Finding(scale_p, broad, lower, upper, 0.01, 1.0, 0.5, True, pd.DataFrame())
    check = ScaleCheck({}, (Examined([0], [found], np.eye(1), np.eye(1)),))
    return quote(pd.DataFrame(gls, index=["a"]), check, None)[0]


def test_without_a_sign_against_it_gls_is_quoted_however_wide_broad_is():
    row = quoted(0.93, 1.2, -3, 6).loc["a"]
    assert row["verdict"] == "stable" and list(row[:5]) == [1.0, 0.2, 0.6, 1.4, 1e-6]


def test_a_borderline_test_does_not_reverse_a_clear_slope():
    assert list(quoted(0.0075, -4, -10, -1).loc["a", ["verdict", "estimate", "lower"]]) == ["inconclusive", 1.0, -10]


def test_a_borderline_test_widens_the_interval_and_keeps_the_estimate():
    table = quoted(0.0475, 3.19, 0.8, 6)
    assert list(table.loc["a", ["verdict", "estimate", "lower", "upper"]]) == ["inconclusive", 1.0, 0.6, 6]
    assert_columns_agree(table)


@pytest.mark.parametrize(
    "terms", ["covariate", "covariate * soil", "covariate + I(covariate**2)", "bs(covariate, df=4)"]
)
def test_the_quoted_equation_regains_the_slope_and_passes_through_the_data(mismatch, terms):
    fit = fitted(terms, mismatch)
    table, design = fit.coefficients, fit._analysis.model.observations.design
    assert list(table["verdict"] == "depends on scale") == ["covariate" in name for name in table.index]
    assert_columns_agree(table)
    near, wide = (design @ table[column] for column in ("gls", "estimate"))
    assert 3 * np.polyfit(mismatch["covariate"], near, 1)[0] < np.polyfit(mismatch["covariate"], wide, 1)[0] < 2
    # An interaction with a covariate near 10 must move the factor's own coefficient too.
    assert (mismatch["response"] - wide).groupby(mismatch["soil"]).mean().abs().max() < 0.3
    assert np.mean(mismatch["response"] - wide) == pytest.approx(0, abs=1e-8)
    assert "fractional(covariate, " in fit.smoothed_formula and fit.refit_smoothed().loglik > fit.loglik + 10


def test_both_equations_are_printed_each_with_its_own_intervals(mismatch):
    fit = fitted("covariate", mismatch)
    for text, column in zip(str(fit).split("\n\n")[1:3], ("broad", "gls"), strict=True):
        printed = np.array([line.split()[1:5] for line in text.splitlines()[2:]], dtype=float)[:, [0, 2, 3]]
        np.testing.assert_allclose(printed, fit.coefficients[[column, f"{column}_lower", f"{column}_upper"]], rtol=1e-3)
    assert "Coefficients between near sites" not in str(fitted("covariate", mismatch, effect="broad"))


def test_a_real_interaction_is_recovered_over_wide_areas(mismatch):
    table = mismatch.assign(response=mismatch["response"] + 0.5 * (mismatch["soil"] == "b") * mismatch["acting"])
    found = fitted("covariate * soil", table).coefficients
    slope, further = found.loc["covariate"], found.loc["covariate:soil[T.b]"]
    assert further["gls_upper"] < 0.5 and further["broad_lower"] < 0.5 < further["broad_upper"]
    assert slope["broad_lower"] < 1 < slope["broad_upper"]


def test_two_spellings_of_one_model_give_one_answer(mismatch):
    raw, orthogonal = (fitted(terms, mismatch) for terms in ("covariate + I(covariate**2)", "poly(covariate, 2)"))
    one, other = (
        each._analysis.model.observations.design @ each.coefficients["estimate"] for each in (raw, orthogonal)
    )
    assert np.std(one - other) < 0.1 * np.std(one)


@pytest.mark.parametrize("terms", ["s(covariate)", "varying(covariate)", "poly(covariate, 2) * soil", "covariate * x"])
def test_other_terms_do_not_switch_the_check_off(mismatch, terms):
    table = fitted(terms, mismatch).coefficients
    assert (table["verdict"][table.index.str.contains("covariate")] == "depends on scale").all()


def test_nearly_collinear_powers_do_not_hide_a_mismatch(mismatch):
    table = fitted("covariate + I(covariate**2)", mismatch.assign(covariate=mismatch["covariate"] + 5000)).coefficients
    assert list(table["verdict"][1:]) == ["depends on scale"] * 2


def test_a_smooth_is_checked_where_it_has_no_overall_slope():
    table = drawn(gain=kg.FractionalGain(2.5, 0.5), effect=0)
    bend = (table["acting"] - table["acting"].mean()) ** 2
    assert (
        fitted("s(covariate)", table.assign(response=table["response"] + bend)).coefficients["scale_p"].iloc[1] < 0.01
    )


def test_a_right_model_with_an_interaction_quotes_gls():
    table = fitted("covariate * soil", drawn(response_noise=0.3)).coefficients
    assert list(table["verdict"]) == ["not checked", "stable", "not checked", "stable"]
    assert table["estimate"].equals(table["gls"].rename("estimate"))


def test_several_slopes_under_one_gain_match_least_squares():
    rng = np.random.default_rng(0)
    bands, weights = 30 * rng.normal(size=(200, 3, 4)), rng.random(4)
    response = bands @ weights @ [0.3, -0.2, 0.1] + rng.normal(size=200)
    columns = np.c_[bands.reshape(200, -1), response]
    scores = GainEvidence(columns.T @ columns, 197).score(weights[None])
    slopes, squares = np.linalg.lstsq(design := bands @ weights, response, rcond=None)[:2]
    np.testing.assert_allclose(scores.slopes[0], slopes, rtol=1e-3)
    np.testing.assert_allclose(scores.covariances[0], squares / 197 * np.linalg.inv(design.T @ design), rtol=1e-2)


def test_organic_matter_on_the_meuse_is_quoted_as_gls_has_it(meuse):
    table = kg.fit("log(lead) ~ sqrt(dist) + om", meuse, coords=XY).coefficients
    assert table.loc["om", "verdict"] == "stable"
    assert list(table.loc["om", ["lower", "upper"]]) == pytest.approx([0.016, 0.071], abs=0.002)
    assert_columns_agree(table)


def test_a_suspect_that_proves_stable_keeps_its_slope_beside_one_that_moves(real_data):
    """Summers are cooler by about 8 degrees for each kilometre of height, at every scale."""
    summers, stations = (pd.read_csv(real_data / f"colorado/{name}.csv") for name in ("summers", "stations"))
    table = summers.query("year > 1985").merge(stations, on="site")
    options = {"replicate": "year", "covariance": kg.Matern(1, 400, 1.3), "persistent": kg.Matern(12, 220, 3.5)}
    found = kg.fit("tmax ~ elev + precip", table, coords=("lon", "lat"), **options).coefficients
    assert found.loc["precip", "verdict"] == "depends on scale" and found.loc["elev", "scale_p"] < 0.05
    assert -0.009 < found.loc["elev", "lower"] < found.loc["elev", "upper"] < -0.007
