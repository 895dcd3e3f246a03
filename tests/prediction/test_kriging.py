import tracemalloc

import naive
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import kriglet as kg

XY = ["x", "y"]
FIXED = {"covariance": kg.Matern(1, 0.15, 1.0), "nugget": 0.1}


def test_meuse_agrees_with_gstat(meuse, real_data):
    fit = kg.fit("log(zinc) ~ sqrt(dist)", meuse, coords=XY, covariance=kg.Matern(0.15, 150, 1.3), nugget=0.05)
    found = fit.predict(pd.read_csv(real_data / "meuse" / "meuse_grid.csv")).iloc[[0, 499, 999, 1999, 3102]]
    means = [7.016498080, 6.377782193, 5.531135298, 6.741354554, 7.031596117]
    np.testing.assert_allclose(found["mean"], means, atol=1e-8, rtol=0)
    variances = [0.151240607, 0.077167935, 0.088199894, 0.088747456, 0.123290416]
    np.testing.assert_allclose(found["se"] ** 2, variances, atol=1e-8, rtol=0)


@pytest.mark.parametrize("solver", [kg.Exact(), kg.Vecchia(50)], ids=str)
def test_universal_kriging_with_replicates(solver):
    table = naive.survey(90).assign(year=np.arange(90) % 2)
    new = naive.survey(20, seed=1).assign(year=np.arange(20) % 3).set_axis(list("ab") * 10)
    fit = kg.fit("z ~ w", table, coords=XY, replicate="year", solver=solver, **FIXED)

    def field(a, b):
        return naive.matern(a[XY], b[XY], 1, 0.15, 1) * (a["year"].to_numpy()[:, None] == b["year"].to_numpy())

    mean, covariance = naive.universal_kriging(
        field(table, table) + 0.1 * np.eye(90),
        *(field(table, new), field(new, new)),
        *(naive.design_of(table, "w"), table["z"], naive.design_of(new, "w")),
    )
    for target, noise in (("observation", 0.1), ("field", 0)):
        with pytest.warns(kg.KrigletWarning, match="6 new rows .* 'year'"):
            found = fit.predict(new, target=target)
        assert found.index.equals(new.index) and list(found) == ["mean", "se", "lower", "upper"]
        np.testing.assert_allclose(found["mean"], mean, atol=1e-10)
        np.testing.assert_allclose(found["se"] ** 2, covariance.diagonal() + noise, atol=1e-10)


def test_errors_grow_with_the_coefficients_uncertainty():
    fit = kg.fit("z ~ w + x", naive.survey(), coords=XY, **FIXED)
    se = fit.predict(pd.DataFrame({"x": [0.5, 0.5, 5, 50], "y": 0.5, "w": [0, 100, 0, 0]}))["se"]
    assert se[1] == pytest.approx(100 * fit.coefficients.loc["w", "se"], rel=0.02)
    assert se[3] == pytest.approx(49.5 * fit.coefficients.loc["x", "se"], rel=0.02)
    assert se[0] < 1 < se[2] < se[3]


@pytest.mark.parametrize(("response", "base", "shift"), [("log(v)", np.e, 0), ("log10(v + 2)", 10, 2)])
def test_the_original_scale_is_log_normal(response, base, shift):
    table = naive.survey().assign(v=lambda t: np.exp(t.z))
    fit, new = kg.fit(f"{response} ~ w", table, coords=XY), naive.survey(5, seed=2)
    logs, original = fit.predict(new), fit.predict(new, scale="original")
    truth = stats.lognorm(logs["se"] * np.log(base), -shift, base ** logs["mean"])
    np.testing.assert_allclose(original.T, [truth.mean(), truth.std(), truth.ppf(0.025), truth.ppf(0.975)])
    assert (logs.attrs["scale"], original.attrs["scale"]) == (response, "v")
    assert f"Predictions are of {response}" in str(fit)


def test_a_million_new_sites_need_little_memory():
    fit = kg.fit("z ~ 1", naive.survey(100), coords=XY, **FIXED)
    new = pd.DataFrame(np.random.default_rng(0).random((1_000_000, 2)), columns=XY)
    tracemalloc.start()
    found = fit.predict(new)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 250e6  # all covariances at once would take 800 MB
    np.testing.assert_allclose(found[-3:], fit.predict(new[-3:]), rtol=1e-12)
