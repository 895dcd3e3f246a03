"""Fits that have little to go on: a few groups, no noise to tell repeated rows apart, or no field at all."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import kriglet as kg

OPTIONS = {"coords": ("x", "y"), "check_scales": False}


def noise(count, seed, groups=6):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.random((count, 2)), columns=["x", "y"]).assign(z=rng.normal(size=count))
    group = np.arange(count) % groups
    return table.assign(g=group, grouped=table["z"] + 2 * rng.normal(size=groups)[group])


def test_the_interval_for_equal_groups_is_that_of_their_mean_square():
    table, no_field = noise(120, 0), kg.Matern(variance=1e-10, range=0.1, smoothness=0.5)
    fit = kg.fit("grouped ~ (1 | g)", table, covariance=no_field, nugget=1, **OPTIONS)
    between = table.groupby("g")["grouped"].mean().var()
    expected = between * 5 / np.array([5, *stats.chi2.ppf([0.975, 0.025], 5)]) - 1 / 20
    np.testing.assert_allclose(fit.parameters.loc["(1 | g) variance"], expected, rtol=1e-4)


def test_a_few_groups_do_not_stand_in_for_the_nugget_of_repeated_sites():
    table = noise(80, 1, groups=7)
    table[["x", "y"]] = np.tile(table[["x", "y"]][:40], (2, 1))
    with pytest.raises(kg.InputError, match=r"nugget fixed at 0.* are at the same site"):
        kg.fit("grouped ~ (1 | g)", table, covariance=kg.Matern(), nugget=0, **OPTIONS)


def test_rows_at_one_site_may_differ_by_their_groups_alone():
    table = noise(60, 1)
    table.loc[1, ["x", "y"]] = table.loc[0, ["x", "y"]]
    fit = kg.fit("grouped ~ (1 | g)", table, covariance=kg.Matern(smoothness=0.5), nugget=0, **OPTIONS)
    effects = fit.effects()["mean"]
    assert effects[1] - effects[0] == pytest.approx(table["grouped"][1] - table["grouped"][0], abs=1e-5)


@pytest.mark.parametrize("formula", ["z ~ 1", "grouped ~ (1 | g)"])
def test_pure_noise_seldom_passes_for_a_field_that_ends_between_the_sites(formula):
    fits = [kg.fit(formula, noise(100, seed), covariance=kg.Matern(), **OPTIONS) for seed in range(12)]
    assert sum(fit.parameters.loc["nugget", "estimate"] < 0.1 for fit in fits) <= 1
