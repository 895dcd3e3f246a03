"""Sums, anisotropy, time and non-stationarity in every solver, against formulas written out pair by pair."""

import naive
import numpy as np
import pytest

import kriglet as kg
from kriglet.covariances import anisotropy
from kriglet.covariances.parameters import KINDS
from kriglet.covariances.process import Process
from kriglet.solvers.interface import Detail

SUM = {"variance_1": 1.0, "range_1": 0.1, "smoothness_1": 0.7, "variance_2": 2.0, "range_2": 0.5, "smoothness_2": 2.2}
ONE = {"variance": 1.5, "range": 0.3, "smoothness": 1.2}
STRETCH = {"stretch_axes": 1.7, "stretch_diagonals": 0.6}
TIME = {"time_range_1": 0.8, "time_range_2": 0.2}
DRIVERS = {"variance_by:a": 1.4, "range_by:b": 0.6}
COMPACT = {"variance": 1.5, "support": 0.7, "smoothness": 0.8}
MIXED = {"variance_1": 1.0, "support_1": 0.5, "smoothness_1": 1.2, "mu_1": 4.0} | dict(list(SUM.items())[3:])
CASES = {
    "sum": (SUM, 2),
    "anisotropic": (ONE | STRETCH, 2),
    "non-stationary": (ONE | DRIVERS, 2),
    "time on a line": (ONE | {"time_range": 0.4}, 1),
    "everything": (SUM | TIME | STRETCH | {"stretch_vertical": 2.0} | DRIVERS, 3),
    "Wendland": (COMPACT | STRETCH | {"time_range": 0.9, "variance_by:b": 1.4}, 2),
    "Wendland and Matérn": (MIXED | STRETCH, 2),
    "Wendland and Matérn in time": (MIXED | TIME, 3),
}


def parameter(name, among):
    """The typed parameter for a name in the cases above."""
    name, _, column = name.partition(":")
    key, suffix = (name[:-2], name[-2:]) if name[-1].isdigit() else (name, "")
    if column or key == "nugget" or key.startswith("stretch"):
        return KINDS[key].of(column=column)
    family = kg.Wendland if f"support{suffix}" in among else kg.Matern
    return family.KINDS.get(key, KINDS[key]).of(int(suffix == "_2"))


def written_out(values, dimension, points):
    space = points[:, :dimension].copy()
    if "stretch_axes" in values:
        ratio, angle = anisotropy.ratio_and_angle({kind: values[kind.key] for kind in anisotropy.HORIZONTAL})
        along = np.array([np.sin(np.radians(angle)), np.cos(np.radians(angle))])
        space[:, :2] = np.c_[space[:, :2] @ along / ratio**0.5, space[:, :2] @ [along[1], -along[0]] * ratio**0.5]
        space[:, 2:] /= values.get("stretch_vertical", 1)
    deviation = values.get("variance_by:a", 1) ** (points[:, -2] / 2)
    deviation *= values.get("variance_by:b", 1) ** (points[:, -1] / 2)
    local = values.get("range_by:b", 1) ** points[:, -1]
    joint = (local[:, None] ** 2 + local**2) / 2

    total = 0
    for suffix in ("_1", "_2") if "variance_1" in values else ("",):
        scaled = space / values.get(f"range{suffix}", values.get(f"support{suffix}"))
        if f"time_range{suffix}" in values:
            scaled = np.c_[scaled, points[:, dimension] / values[f"time_range{suffix}"]]
        distances = np.linalg.norm(scaled[:, None] - scaled, axis=2) / joint**0.5
        unit = values[f"variance{suffix}"], 1, values[f"smoothness{suffix}"]
        if f"support{suffix}" in values:  # called directly it uses no table, and is held to mpmath elsewhere
            shape = kg.Wendland(*unit, values.get(f"mu{suffix}"))(distances)
        else:
            shape = naive.matern(distances.reshape(-1, 1), [[0]], *unit)
        total = total + shape.reshape(joint.shape) * (np.outer(local, local) / joint) ** (scaled.shape[1] / 2)
    return total * np.outer(deviation, deviation) + values["nugget"] * np.eye(len(points))


@pytest.mark.parametrize("solver", [kg.Exact(), kg.Vecchia(30), kg.Tapered(kg.Wendland(1, 1e9, 2.5))], ids=str)
@pytest.mark.parametrize(("values", "dimension"), CASES.values(), ids=CASES)
def test_likelihood_sums_and_derivatives(solver, values, dimension):
    values, rng = values | {"nugget": 0.1}, np.random.default_rng(0)
    width = dimension + any("time" in name for name in values) + sum(":" in name for name in values)
    points, column = rng.random((30, width)), rng.normal(size=30)
    free = [name for name in values if name != "mu_1"]
    typed = {parameter(name, values): value for name, value in values.items()}
    process = Process(typed, dimension, tuple(parameter(name, values) for name in free))
    sums = (
        solver.plan(points, process.metric)
        .at(process)
        .sums(column[:, None, None], Detail.GRADIENT)
        .along(process.chain)
    )

    def dense(values):
        covariance = written_out(values, dimension, points)
        return np.array([np.linalg.slogdet(covariance)[1], column @ np.linalg.solve(covariance, column)])

    np.testing.assert_allclose([sums.log_det, sums.gram[0, 0]], dense(values), rtol=1e-10)
    np.testing.assert_allclose(process.variance_at(points) + 0.1, written_out(values, dimension, points).diagonal())
    for k, name in enumerate(free):
        value = values[name]
        up, down = (dense(values | {name: value + h if name == "nugget" else value * np.exp(h)}) for h in (1e-5, -1e-5))
        np.testing.assert_allclose(
            [sums.log_det_derivatives[k], sums.gram_derivatives[k, 0, 0]], (up - down) / 2e-5, rtol=1e-6
        )


def test_a_sum_is_callable():
    total = kg.Matern(1, 2, 0.5) + kg.Matern(3, 5, 1.5)
    assert total(4) == pytest.approx(np.exp(-2) + 3 * 1.8 * np.exp(-0.8))
