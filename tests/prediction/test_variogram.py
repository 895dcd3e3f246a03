import naive
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.spatial.distance import cdist

import kriglet as kg

XY = ["x", "y"]


def test_both_columns_are_means_over_the_same_pairs(case):
    data, edges = case.data, [0, 0.1, 0.3, 0.6]
    covariance, design = case.field(data, data) + case.noise(data), naive.design_of(data, "w")
    inverse = np.linalg.inv(covariance)
    to_residuals = np.eye(len(data)) - design @ np.linalg.solve(design.T @ inverse @ design, design.T @ inverse)
    residuals, covariance = to_residuals @ data["z"], to_residuals @ covariance @ to_residuals.T
    i, j = np.triu_indices(len(data), 1)
    pairs = pd.DataFrame({"lag": cdist(data[XY], data[XY])[i, j], "empirical": (residuals[i] - residuals[j]) ** 2 / 2})
    pairs["fitted"] = (covariance[i, i] + covariance[j, j]) / 2 - covariance[i, j]
    if case.structure.__name__ in ("replicated", "persistent", "timed"):
        pairs = pairs[data["year"].to_numpy()[i] == data["year"].to_numpy()[j]]
    binned = pairs.groupby(pd.cut(pairs["lag"], edges, include_lowest=True), observed=True)
    np.testing.assert_allclose(case.fit.variogram(edges, directions=1), binned.mean().assign(pairs=binned.size()))


def test_sampled_pairs_show_the_anisotropy_and_a_wrong_model():
    table = pd.DataFrame(np.random.default_rng(0).random((6000, 2)), columns=XY)
    options = {"coords": XY, "nugget": 0.1, "check_scales": False}
    stretched = kg.Matern(1, 0.01, 1, kg.Anisotropy(4, 45))
    source = kg.fit("x ~ 1", table[:50], covariance=stretched, **options)
    table["z"] = source.simulate(table, conditional=False, seed=0)[0]

    bins = [0, 0.015, 0.03, 0.1, 0.5]
    right = kg.fit("z ~ 1", table, covariance=stretched, **options).variogram(bins)
    np.testing.assert_allclose(right["empirical"], right["fitted"], rtol=0.15)
    assert right.groupby("bearing")["empirical"].first().sort_values().index[[0, -1]].tolist() == [45, 135]
    wrong = kg.fit("z ~ 1", table, covariance=kg.Matern(1, 0.05, 1), **options).variogram(bins)
    assert wrong["empirical"][0] > 2 * wrong["fitted"][0]


def test_along_time_pairs_are_at_one_station():
    table = pd.DataFrame({"x": np.repeat([0, 5, 10], 20), "day": np.tile(np.arange(20), 3)})
    table["z"] = np.random.default_rng(0).standard_normal(60)
    fit = kg.fit("z ~ 1", table, coords="x", time="day", covariance=kg.Matern(1, 1, 0.5, time_range=3), nugget=0.1)
    found = fit.variogram([0.5, 1.5, 2.5], along="time")
    np.testing.assert_allclose(found["fitted"], 1.1 - np.exp(-np.array([1, 2]) / 3))
    np.testing.assert_allclose(found["empirical"], [table.groupby("x")["z"].diff(k).pow(2).mean() / 2 for k in (1, 2)])
    assert fit.plot("variogram", Figure().add_subplot(), along="time").axes[0].get_xlabel() == "time lag (units of day)"


def test_the_plot_shows_the_table(log_fit):
    fit = log_fit[0]
    [ax], table = fit.plot("variogram", Figure().add_subplot(), bins=5).axes, fit.variogram(5)
    np.testing.assert_allclose(ax.collections[0].get_offsets(), table[["lag", "empirical"]])
    np.testing.assert_allclose(ax.lines[0].get_xydata(), table[["lag", "fitted"]])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"bins": 0}, "bins must be"),
        ({"bins": [0.2, 0.1]}, "increasing"),
        ({"bins": [5, 6]}, "No pair"),
        ({"directions": 0}, "directions must be"),
        ({"along": "time"}, "needs a fit with time="),
    ],
)
def test_bad_options(log_fit, options, cause):
    with pytest.raises(kg.InputError, match=cause):
        log_fit[0].variogram(**options)
