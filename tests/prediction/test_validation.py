import naive
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import kriglet as kg

XY = ["x", "y"]
FIXED = {"covariance": kg.Matern(1, 0.15, 1.0), "nugget": 0.1, "check_scales": False}


@pytest.mark.parametrize("options", [{}, {"folds": 3}, {"folds": 3, "hold_out": "blocks"}], ids=str)
def test_each_fold_is_kriged_from_the_rest(case, options):
    found, data = case.fit.cross_validate(refit=False, **options).predictions, case.data
    assert found.index.equals(data.index) and found["observed"].equals(data["z"])
    for fold in range(3):
        held = found["fold"] == fold
        mean, covariance = case.krige(data[held], data[~held])
        np.testing.assert_allclose(found["mean"][held], mean, atol=1e-8)
        np.testing.assert_allclose(found["se"][held] ** 2, np.diag(covariance + case.noise(data[held])), rtol=1e-8)


def test_vecchia_leaves_one_out_accurately():
    table = naive.survey(600)
    exact, found = (
        kg.fit("z ~ w", table, coords=XY, solver=solver, **FIXED).cross_validate()
        for solver in (kg.Exact(), kg.Vecchia())
    )
    assert ((found.predictions["mean"] - exact.predictions["mean"]) / exact.predictions["se"]).std() < 0.05
    np.testing.assert_allclose(found.predictions["se"], exact.predictions["se"], rtol=0.02)
    np.testing.assert_allclose(found.scores, exact.scores, rtol=0.01)


def test_leaving_one_out_survives_corrected_errors():
    """Few neighbours on dense, noisy sites, where the coefficients' errors are far from the approximation's own."""
    table = naive.survey(300, range=0.5, nugget=1).assign(soil=["clay"] * 2 + ["loam"] * 298)
    fit = kg.fit("z ~ soil", table, coords=XY, covariance=kg.Matern(1, 0.5, 1), nugget=1, solver=kg.Vecchia(8))
    found = fit.cross_validate().predictions["se"]
    exact = kg.fit("z ~ soil", table, coords=XY, covariance=fit.covariance, nugget=1).cross_validate().predictions["se"]
    np.testing.assert_allclose(found, exact, rtol=0.1)


def test_stations_and_blocks_stay_together():
    table = pd.concat([naive.survey(seed=0).assign(year=year, z=naive.survey(seed=year)["z"]) for year in (0, 1)])
    fit = kg.fit("z ~ 1", table, coords=XY, replicate="year", **FIXED)
    for options, together in (
        ({"hold_out": "stations"}, table[XY]),
        ({"hold_out": "blocks", "block_size": 0.25}, (table[XY] - table[XY].min()) // 0.25),
    ):
        found = fit.cross_validate(4, **options)
        fold = found.predictions["fold"]
        assert fold.groupby([together["x"], together["y"]]).nunique().max() == 1
        assert "240 rows in 4 folds" in repr(found)
        assert not fold.equals(fit.cross_validate(4, seed=1, **options).predictions["fold"])


def test_a_fold_keeps_the_anisotropy_of_the_sphere():
    table = naive.survey().assign(lon=lambda t: 40 * t["x"], lat=lambda t: 40 + 30 * t["y"])
    covariance = kg.Matern(1, 400, 1, kg.Anisotropy(5, 30))
    fit = kg.fit("z ~ 1", table, coords=["lon", "lat"], **FIXED | {"covariance": covariance})
    alone = fit.cross_validate(np.where(table.index == 0, 2, table.index % 2)).predictions
    np.testing.assert_allclose(alone.loc[0, "mean"], fit.cross_validate().predictions.loc[0, "mean"], rtol=1e-9)


@pytest.mark.parametrize("folds", [None, 4])
def test_a_level_that_no_other_fold_has_is_left_out(folds):
    fit = kg.fit("z ~ soil", naive.survey().assign(soil=["clay"] + ["loam"] * 119), coords=XY, **FIXED)
    with pytest.warns(kg.KrigletWarning, match="leave out row 0,"):
        found = fit.cross_validate(folds)
    assert found.predictions["mean"].count() == 119 and found.scores.notna().all()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"folds": 1}, "from 2"),
        ({"folds": 121}, "120 rows are too few"),
        ({"folds": "county"}, "label for each"),
        ({"folds": pd.Series([0, 1])}, "No fold is given for rows 2, 3"),
        ({"folds": [0] * 120}, "one fold"),
        ({"folds": [0] * 119 + [1]}, "too few rows"),
        ({"hold_out": "sites"}, "hold_out must be"),
        ({"refit": "no"}, "refit must be"),
        ({"block_size": 1}, "needs hold_out"),
        ({"hold_out": "blocks", "block_size": 0.6}, "4 blocks are too few"),
        ({"hold_out": "blocks", "block_size": 0}, "positive distance"),
    ],
)
def test_bad_folds(log_fit, options, cause):
    with pytest.raises(kg.InputError, match=cause):
        log_fit[0].cross_validate(**options)


def test_scores_follow_their_definitions():
    forecast, truth = stats.norm(1, 2), np.array([0.5, 7])
    crps = [integrate.quad(lambda x, y=y: (forecast.cdf(x) - (x > y)) ** 2, -30, 30, points=[y])[0] for y in truth]
    lower, upper = forecast.interval(0.95)
    expected = [3.25, np.sqrt(18.125), np.mean(crps), upper - lower + 40 * (7 - upper) / 2, 0.5]
    np.testing.assert_allclose(kg.score([*truth, np.nan], 1, [2, 2, 2]), expected)
    assert kg.score([1, 3], [1, 1], 0)["crps"] == 1
    for arguments, cause in (
        (([1, 2], [1, 2, 3], 1), "equally"),
        ((1, 1, -1), "negative"),
        (([], 1, 1), "No row"),
    ):
        with pytest.raises(kg.InputError, match=cause):
            kg.score(*arguments)


def test_each_fold_chooses_its_covariance_as_a_fit_to_the_rest_would(tmp_path):
    table = naive.survey(130).assign(y=lambda rows: rows["y"] / 4)
    kg.fit("z ~ w", table, coords=XY, check_scales=False).save(tmp_path / "model")
    found = kg.load(tmp_path / "model").cross_validate(table.index % 2)
    expected = kg.fit("z ~ w", table[1::2], coords=XY, check_scales=False).predict(table[::2])
    np.testing.assert_allclose(found.predictions[["mean", "se"]][::2], expected[["mean", "se"]], atol=1e-3)
    assert "chosen and estimated again without each fold" in repr(found)


def test_a_row_left_out_has_no_say_in_its_own_prediction():
    table = naive.survey(50)
    before, after = (
        kg.fit("z ~ w", rows, coords=XY, covariance=kg.Matern(smoothness=1), check_scales=False).cross_validate()
        for rows in (table, table.assign(z=table["z"] + 3 * (table.index == 9)))
    )
    np.testing.assert_allclose(*(each.predictions.loc[9, ["mean", "se"]] for each in (before, after)), rtol=1e-4)
    assert "each of 10 batches" in before.refitted and before.folds == 50
