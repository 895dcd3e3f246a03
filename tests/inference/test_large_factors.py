"""A factor with many levels goes to the solver as sparse columns."""

import naive
import numpy as np
import pytest

import kriglet as kg
from kriglet.formula import levels

XY = ["x", "y"]


@pytest.mark.parametrize("solver", [kg.Exact(), kg.Vecchia(10)], ids=str)
@pytest.mark.parametrize("formula", ["z ~ w + C(level)", "z ~ 0 + C(level):w + (1 | few) + (1 | many)"])
def test_a_large_factor_gives_the_same_fit_in_sparse_form(formula, solver, monkeypatch):
    row = np.arange(300)
    table = naive.survey(300).assign(level=row % 45, few=row % 7, many=row % 71)
    table["z"] += np.sin(table["few"]) + np.cos(table["many"])
    options = {"coords": XY, "covariance": kg.Matern(smoothness=1), "solver": solver, "check_scales": False}
    found = kg.fit(formula, table, **options)
    monkeypatch.setattr(levels, "_FEWEST", 100)
    expected = kg.fit(formula, table, **options)
    assert found.loglik == pytest.approx(expected.loglik, abs=1e-4)
    columns = ["gls", "se", "lower"]
    np.testing.assert_allclose(found.coefficients[columns], expected.coefficients[columns], rtol=2e-3, atol=1e-4)


def test_a_term_that_a_large_factor_explains_is_named():
    table = naive.survey(300).assign(level=np.arange(300) % 45, height=lambda t: 5e6 + np.sqrt(t["level"]))
    with pytest.raises(kg.InputError, match="collinear: height is a combination"):
        kg.fit("z ~ C(level) + height", table, coords=XY)
