"""Replicates with gaps, against dense formulas."""

import naive
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import kriglet as kg
from kriglet.covariances.structure import parameters_of
from kriglet.model.effects import Setting
from kriglet.solvers import planning
from kriglet.solvers.interface import Detail
from kriglet.solvers.panel import PanelPlan

XY, STATIONS, DAYS = ["x", "y"], 14, 30
VALUES = parameters_of(kg.Matern(1.3, 0.3, 0.8), 0.2)


def with_gaps():
    """Days that range from whole to nearly empty. One station is there twice."""
    random = np.random.default_rng(0)
    sites = pd.DataFrame(random.random((STATIONS, 2)), columns=XY)
    sites.iloc[3] = sites.iloc[5]
    table = sites.assign(lasting=random.normal(size=STATIONS)).merge(pd.DataFrame({"day": range(DAYS)}), how="cross")
    table = table[random.random(len(table)) > table["day"] / (DAYS + 3)].sample(frac=1, random_state=0)
    return table.assign(w=random.normal(size=len(table)), z=table["lasting"] + random.normal(size=len(table)))


def gaussian_and_matrix(table, setting):
    plan = planning.plan_field(None, table[XY].to_numpy(), day := table["day"].to_numpy())
    assert isinstance(plan, PanelPlan)
    matrix = naive.matern(table[XY], table[XY], 1.3, 0.3, 0.8) * (day[:, None] == day) + 0.2 * np.eye(len(table))
    return plan, plan.at(setting), matrix


def test_a_panel_solves_and_whitens_as_the_dense_matrix_does():
    table = with_gaps()
    _, gaussian, matrix = gaussian_and_matrix(table, Setting(VALUES))
    inverse, identity = np.linalg.inv(matrix), np.eye(len(table))
    white = gaussian.whiten(identity)
    np.testing.assert_allclose(gaussian.solve(identity), inverse, atol=1e-7)
    np.testing.assert_allclose(white.T @ white, inverse, atol=1e-7)
    np.testing.assert_allclose(gaussian.inverse_diagonal(), inverse.diagonal(), atol=1e-7)


@pytest.mark.parametrize("grouped_by", ["lasting", "day"])
def test_a_panels_sums_are_those_of_its_layouts(grouped_by, monkeypatch):
    table, setting = with_gaps(), Setting(VALUES, tuple(VALUES))
    plan, gaussian, matrix = gaussian_and_matrix(table, setting)
    group = pd.factorize(table[grouped_by if grouped_by == "day" else "x"])[0]
    leading = sparse.csr_array((np.ones(len(group)), (np.arange(len(group)), group)))
    columns = table[["w", "z"]].to_numpy()
    found = gaussian.sums(plan.arrange(columns), Detail.INFORMATION, leading)
    assert found.log_det == pytest.approx(np.linalg.slogdet(matrix)[1])

    monkeypatch.setattr(planning, "_MOST_STATIONS", 0)
    apart = planning.plan_field(None, table[XY].to_numpy(), table["day"].to_numpy())
    expected = apart.at(setting).sums(apart.arrange(np.hstack([leading.toarray(), columns])), Detail.INFORMATION)
    for name, value in vars(expected).items():
        np.testing.assert_allclose(getattr(found, name), value, atol=1e-8, err_msg=name)


def test_stations_too_alike_for_one_factor_are_taken_by_layout():
    """A station was moved by a hair, and there is no nugget."""
    table = with_gaps().drop_duplicates([*XY, "day"])
    table["x"] += 1e-9 * (table["day"] % 2)
    plan = planning.plan_field(kg.Exact(), table[XY].to_numpy(), day := table["day"].to_numpy())
    found = plan.at(Setting(parameters_of(kg.Matern(1, 0.1, 1.5), 0.0))).solve(table[["z"]].to_numpy())
    matrix = naive.matern(table[XY], table[XY], 1, 0.1, 1.5) * (day[:, None] == day)
    assert isinstance(plan, PanelPlan)
    np.testing.assert_allclose(matrix @ found, table[["z"]], atol=1e-5)
