"""The resolution that a fit chooses for itself."""

import naive
import numpy as np
import pandas as pd
import pytest

import kriglet as kg
from kriglet.domains.finite_elements import discretised


def table_of(count, range_, smoothness, noise):
    rng = np.random.default_rng(0)
    sites = rng.random((count, 1))
    covariance = naive.matern(sites, sites, 1, range_, smoothness) + noise**2 * np.eye(count)
    return pd.DataFrame({"x": sites[:, 0], "v": np.linalg.cholesky(covariance) @ rng.normal(size=count)})


def test_sites_that_crowd_into_one_cell_get_finer_nodes(monkeypatch):
    monkeypatch.setattr(discretised, "_FIRST_NODES", 100)
    monkeypatch.setattr(discretised, "MOST_DEFAULT_NODES", 2000)
    table, options = table_of(30, 0.15, 1.5, 0.1), {"coords": "x", "covariance": kg.Matern(1, smoothness=1.5)}
    fit = kg.fit("v ~ 1", table, domain=kg.Mesh.interval(-50, 50), solver=kg.Markov(), **options)
    assert fit.loglik == pytest.approx(kg.fit("v ~ 1", table, **options).loglik, abs=1)
    assert "taken for noise" not in " ".join(str(fit).split())
    coarse = kg.fit("v ~ 1", table, domain=kg.Mesh.interval(-50, 50, resolution=1), **options)
    assert "taken for noise" in " ".join(str(coarse).split())


@pytest.mark.parametrize("range_", [None, 0.1])
def test_a_smooth_field_gets_nodes_on_which_it_can_be_factorised(range_):
    table, options = (
        table_of(40, 0.1, 3.5, 0.1),
        {"coords": "x", "covariance": kg.Matern(1, range_, 3.5), "nugget": 0.01},
    )
    fit = kg.fit("v ~ 1", table, domain=kg.Mesh.interval(-0.5, 1.5), solver=kg.Markov(), **options)
    assert fit.converged
    assert fit.loglik == pytest.approx(kg.fit("v ~ 1", table, **options).loglik, abs=0.1)
