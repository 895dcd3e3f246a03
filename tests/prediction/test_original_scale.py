"""The original scale of a logarithm whose errors are far from normal."""

from dataclasses import replace

import naive
import numpy as np
import pandas as pd
import pytest

import kriglet as kg
from kriglet.prediction.outcomes.transforms import Logarithm, Warped
from kriglet.result import Fit

XY = ["x", "y"]


def survey(count, seed=0):
    """A percentage that is zero at about half the sites."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.random((count, 2)), columns=XY)
    field = np.linalg.cholesky(naive.matern(table, table, 1, 0.15, 0.5)) @ rng.standard_normal(count)
    return table.assign(p=np.clip(25 * (field - field.mean() + rng.normal(0, 0.5, count)), 0, 90), field=field)


def fit_to(table, response="log(p + 0.01)"):
    return kg.fit(f"{response} ~ 1", table, coords=XY, covariance=kg.Matern(smoothness=0.5))


@pytest.fixture(scope="module")
def zeros():
    table = survey(500)
    return fit_to(table[:250]), table[250:]


@pytest.mark.parametrize("rows", [50, 250])
def test_the_mean_of_a_percentage_with_many_zeros_is_credible(rows):
    table = survey(500)
    fit, new = fit_to(table[:rows]), table[250:]
    plain, predicted = fit.predict(new), fit.predict(new, scale="original")
    assert np.exp(plain["mean"] + plain["se"] ** 2 / 2).mean() > 5 * new["p"].mean()
    assert predicted["mean"].mean() == pytest.approx(new["p"].mean(), rel=0.25)
    assert predicted["upper"].max() < 150 and predicted["lower"].min() > -1e-9
    without_sites = np.mean((table["p"][:rows].mean() - new["p"]) ** 2)
    assert np.mean((predicted["mean"] - new["p"]) ** 2) < 1.01 * without_sites


@pytest.mark.parametrize("target", ["observation", "mean", "field"])
def test_draws_sums_exceedance_and_rasters_agree_with_the_calibrated_prediction(zeros, target):
    (fit, new), options = (zeros[0], zeros[1][:20]), {"scale": "original", "target": target}
    predicted, draws = fit.predict(new, threshold=10, **options), fit.simulate(new, 60_000, seed=0, **options)
    assert draws.mean(axis=1).to_numpy() == pytest.approx(predicted["mean"], rel=0.03, abs=0.15)
    assert draws.std(axis=1).to_numpy() == pytest.approx(predicted["se"], rel=0.08, abs=0.1)
    assert (draws > 10).mean(axis=1).to_numpy() == pytest.approx(predicted["exceedance"], abs=0.015)
    assert fit.average(new, **options)["mean"].item() == pytest.approx(predicted["mean"].mean())
    cells = fit.predict_raster(resolution=0.3, **options).to_dataframe().reset_index()
    assert cells["mean"].to_numpy() == pytest.approx(fit.predict(cells[XY], **options)["mean"])


def test_the_expected_value_has_the_mean_of_a_new_observation(zeros, log_fit):
    for fit, new in (zeros, log_fit):
        one, expected = (fit.predict(new[:30], target, scale="original") for target in ("observation", "mean"))
        assert expected["mean"].to_numpy() == pytest.approx(one["mean"], rel=0.01, abs=0.02)
        assert (expected["se"] < one["se"]).all()


def test_the_chance_of_more_than_zero_is_about_the_share_of_such_values(zeros):
    fit, new = zeros
    assert fit.exceedance(new, 0, scale="original").mean() == pytest.approx((new["p"] > 0).mean(), abs=0.08)


@pytest.mark.parametrize("slip", [1, 100])
def test_normal_errors_keep_the_log_normal_mean_even_beside_one_wild_value(slip):
    table = survey(200)
    table["v"] = np.exp(table["field"] / 2 + np.random.default_rng(1).normal(0, 0.25, 200))
    table.loc[5, "v"] *= slip
    fit = fit_to(table, "log(v)")
    plain = fit.predict(table)
    expected = np.exp(plain["mean"] + plain["se"] ** 2 / 2)
    assert fit.predict(table, scale="original")["mean"].to_numpy() == pytest.approx(expected)


def test_a_saved_model_keeps_its_way_back_to_the_original_scale(zeros, tmp_path):
    fit, new = zeros
    earlier = Fit(replace(fit._analysis, model=fit._model.changed(calibrates_original_scale=False)))
    plain = earlier.predict(new)
    assert earlier.predict(new, scale="original")["mean"].to_numpy() == pytest.approx(
        np.exp(plain["mean"] + plain["se"] ** 2 / 2) - 0.01
    )
    for each in (fit, earlier):
        each.save(tmp_path / "p.kriglet")
        loaded = kg.load(tmp_path / "p.kriglet")
        pd.testing.assert_frame_equal(loaded.predict(new, scale="original"), each.predict(new, scale="original"))


def test_a_warped_transform_is_undone_beyond_its_knots_too():
    warped = Warped(Logarithm(2, 1), np.array([0.0, 1, 3]), np.array([0.0, 0.2, 1]), (0.5, 0.25))
    values = np.linspace(-3, 7, 21)
    assert warped.apply(warped.undo(values)) == pytest.approx(values, abs=1e-9)


def test_an_interval_that_reaches_down_to_the_zeros_holds_them(zeros):
    fit, new = zeros
    predicted = fit.predict(new, scale="original")
    assert new["p"].between(predicted["lower"], predicted["upper"]).mean() > 0.9
    share = (fit.simulate(new, 20, scale="original", seed=0) == 0).to_numpy().mean()
    assert share == pytest.approx((new["p"] == 0).mean(), abs=0.1)


def test_a_threshold_that_can_only_be_on_the_original_scale_gets_a_warning(log_fit):
    fit, table = log_fit
    with pytest.warns(kg.KrigletWarning, match='one of v, pass scale="original"') as caught:
        fit.predict(table[:3], threshold=400)
    assert caught[0].filename == __file__


def test_a_plot_of_exceedance_takes_the_target(log_fit):
    from matplotlib.figure import Figure

    (fit, table), ax = log_fit, Figure().add_subplot()
    options = {"threshold": 1.5, "scale": "original", "target": "field"}
    fit.plot("exceedance", ax, new=table[:20], **options)
    assert np.asarray(ax.collections[0].get_array()) == pytest.approx(fit.predict(table[:20], **options)["exceedance"])
    assert ax.get_title() == "Chance above 1.5\nv, field"
