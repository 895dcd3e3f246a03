import tracemalloc

import naive
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import kriglet as kg

XY, DRAWS = ["x", "y"], 20_000
FIXED = {"covariance": kg.Matern(1, 0.15, 1.0), "nugget": 0.1, "check_scales": False}


def assert_drawn_from(drawn, mean, covariance):
    """Whitened, the draws have moments within five standard errors of a unit normal's."""
    white = np.linalg.solve(np.linalg.cholesky(covariance), drawn.to_numpy() - mean[:, None])
    identity, limit = np.eye(len(mean)), 5 / np.sqrt(drawn.shape[1])
    assert np.abs(white.mean(axis=1)).max() < limit
    assert np.abs((np.cov(white) - identity) / np.sqrt(1 + identity)).max() < limit


@pytest.mark.usefixtures("either_root")
def test_conditional_draws_follow_the_dense_formula(case):
    mean, covariance = case.krige(case.new)
    assert_drawn_from(case.fit.simulate(case.new, DRAWS, seed=0), mean, covariance + case.noise(case.new))
    assert_drawn_from(case.fit.simulate(case.new[:12], DRAWS, target="field", seed=0), mean[:12], covariance[:12, :12])


def test_unconditional_draws_follow_the_fitted_model(case):
    trend = naive.design_of(case.new, "w") @ case.fit.coefficients["gls"].to_numpy()
    covariance = case.field(case.new, case.new) + case.noise(case.new)
    assert_drawn_from(case.fit.simulate(case.new, DRAWS, conditional=False, seed=0), trend, covariance)


def test_unseen_replicates_share_only_the_coefficients():
    fit = kg.fit("z ~ 1", naive.survey().assign(year=np.arange(120) % 2), coords=XY, replicate="year", **FIXED)
    new = pd.DataFrame({"x": 0.5, "y": 0.5, "year": [7, 8, 7]})
    with pytest.warns(kg.KrigletWarning, match="not in the data"):
        drawn = fit.simulate(new, DRAWS, seed=0)
    mean, se = fit.coefficients.loc["Intercept", ["gls", "se"]]
    assert_drawn_from(drawn, np.full(3, mean), se**2 + np.array([[1.1, 0, 1], [0, 1.1, 0], [1, 0, 1.1]]))


def test_without_a_nugget_draws_pass_through_the_data():
    table = naive.survey(nugget=0)
    fit = kg.fit("z ~ w", table, coords=XY, **FIXED | {"nugget": 0})
    np.testing.assert_allclose(fit.simulate(table, 3, seed=0).sub(table["z"], axis=0), 0, atol=1e-6)


def test_the_table_and_its_seed(log_fit):
    fit, new = log_fit[0], pd.DataFrame({"x": [0.1, np.nan, 0.3], "y": 0.5}, list("aba"))
    drawn = fit.simulate(new, 4, seed=1)
    assert drawn.index.equals(new.index) and drawn.isna().sum(axis=1).tolist() == [0, 4, 0]
    original = fit.simulate(new, 4, scale="original", seed=1)
    np.testing.assert_allclose(original, 10**drawn - 2)
    assert original.attrs["scale"] == "v" and not drawn.equals(fit.simulate(new, 4, seed=2))
    assert fit.simulate(new[:0], 2).shape == (0, 2)


def test_many_sites_agree_with_predict_in_little_memory():
    fit = kg.fit("z ~ 1", naive.survey(300), coords=XY, **FIXED)
    new = pd.DataFrame(np.random.default_rng(0).random((30_000, 2)), columns=XY)
    tracemalloc.start()
    drawn = fit.simulate(new, 100, target="field", seed=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 250e6  # their covariance would take 7 GB
    predicted = fit.predict(new, target="field")
    standardised = drawn.sub(predicted["mean"], axis=0).div(predicted["se"], axis=0).to_numpy()
    assert standardised.mean() == pytest.approx(0, abs=0.03) and standardised.std() == pytest.approx(1, abs=0.02)


def test_exceedance_on_either_scale(log_fit):
    fit, new = log_fit[0], naive.survey(5, seed=2).assign(x=[0.1, 0.3, np.nan, 0.7, 0.9])
    predicted = fit.predict(new, target="field")
    truth = stats.norm.sf(np.log10(3.5), predicted["mean"], predicted["se"])
    np.testing.assert_allclose(fit.exceedance(new, np.log10(3.5), target="field"), truth)
    np.testing.assert_allclose(fit.exceedance(new, 1.5, target="field", scale="original"), truth)
    assert (fit.exceedance(new, -2, scale="original").dropna() == 1).all()


def test_bad_requests(log_fit):
    fit, new = log_fit
    for options in ({"n": 0}, {"n": 1.5}, {"seed": -1}, {"target": "median"}, {"scale": "log"}):
        with pytest.raises(kg.InputError, match=f"{next(iter(options))} must be"):
            fit.simulate(new, **options)
    with pytest.raises(kg.InputError, match=r"need 160,000\.0 GB"):
        fit.simulate(new[:2], 10**13)
    with pytest.raises(kg.InputError, match="threshold must be a number"):
        fit.exceedance(new, "high")
