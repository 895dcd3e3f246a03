"""Many rows at each site, each with its own error variance."""

import numpy as np
import pandas as pd
import pytest

import kriglet as kg


@pytest.mark.parametrize("formula", ["z ~ w", "z ~ w + (1 | g)"])
def test_vecchia_is_exact_when_its_neighbours_span_all_sites(formula):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((25, 2))[rng.integers(25, size=300)], columns=["x", "y"])
    table = table.assign(w=rng.normal(size=300), g=rng.integers(70, size=300), known=rng.uniform(0, 2, 300))
    signal = np.sin(5 * table["x"]) + np.cos(4 * table["y"]) + rng.normal(size=70)[table["g"]]
    table["z"] = signal + table["w"] + rng.normal(0, np.sqrt(table["known"] + 0.5))
    options = {"coords": ("x", "y"), "covariance": kg.Matern(smoothness=0.5), "error_variance": "known"}
    exact, near = (kg.fit(formula, table, solver=each, **options) for each in (kg.Exact(), kg.Vecchia()))
    assert near.loglik == pytest.approx(exact.loglik, abs=1e-6)
    np.testing.assert_allclose(near.coefficients[["estimate", "se"]], exact.coefficients[["estimate", "se"]], rtol=1e-3)
    np.testing.assert_allclose(near.parameters, exact.parameters, rtol=0.02)
    np.testing.assert_allclose(near.predict(table[:5]), exact.predict(table[:5]), atol=1e-3)
    left_out = [fit.cross_validate(refit=False).predictions for fit in (near, exact)]
    np.testing.assert_allclose(*left_out, atol=1e-3)
