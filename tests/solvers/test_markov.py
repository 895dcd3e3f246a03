"""Both solvers on meshes, networks and lattices, against dense formulas."""

from dataclasses import dataclass
from functools import cache

import nodal
import numpy as np
import pytest

import kriglet as kg
from kriglet.covariances.on_domain import dependence_intervals, process_on
from kriglet.linalg import rational, spectrum
from kriglet.solvers.interface import Detail
from kriglet.solvers.markov.solver import LEAST_NOISE
from kriglet.solvers.on_nodes import solver_on

MATERN = {"variance": 2.0, "range": 0.3}
CASES = {
    "whole": ("square", MATERN | {"smoothness": 2.0, "nugget": 0.1}, ["smoothness"]),
    "fractional": ("square", MATERN | {"smoothness": 1.3, "nugget": 0.1}, []),
    "rough network": ("star", MATERN | {"smoothness": 0.3, "nugget": 0.1}, []),
    "sum": (
        "star",
        {"variance_1": 1.0, "range_1": 0.1, "smoothness_1": 0.5, "variance_2": 2.0, "range_2": 0.5}
        | {"smoothness_2": 1.2, "nugget": 0.1},
        ["smoothness_1"],
    ),
    "noisy CAR": ("lattice", {"variance": 2.0, "car_dependence": 0.2, "nugget": 0.1}, []),
    "CAR with gaps": ("lattice", {"variance": 2.0, "car_dependence": -0.2, "nugget": 0.0}, ["nugget"]),
    "SAR with gaps": ("lattice", {"variance": 2.0, "sar_dependence": 0.7, "nugget": 0.0}, ["nugget"]),
    "complete SAR": ("complete", {"variance": 2.0, "sar_dependence": 0.7, "nugget": 0.0}, ["nugget"]),
    "noisy intrinsic": ("archipelago", {"variance": 2.0, "nugget": 0.1}, []),
    "intrinsic with gaps": ("archipelago", {"variance": 2.0, "nugget": 0.0}, ["nugget"]),
    "complete intrinsic": ("complete archipelago", {"variance": 2.0, "nugget": 0.0}, ["nugget"]),
}


@cache
def layout(name):
    """The nodes, sites and targets."""
    rng = np.random.default_rng(1)
    if name == "square":
        nodes, points = nodal.discretised(kg.Mesh.polygon(nodal.SQUARE, resolution=0.1)), rng.random((70, 2))
    elif name == "star":
        ends = np.array([[1, 0], [0, 1], [-0.6, -0.6]])
        nodes = nodal.discretised(kg.Network([[[0, 0], end] for end in ends], resolution=0.03, boundary="dirichlet"))
        points = rng.random((70, 1)) * ends[rng.integers(3, size=70)]
    else:
        lattice = nodal.archipelago() if "archipelago" in name else nodal.grid_lattice(9, islands=2)
        nodes, points = nodal.discretised(lattice), rng.permutation(83)[:, None] * 1.0
    return nodes, points[: None if "complete" in name else 60], points[55:]


@dataclass
class Case:
    name: str
    solver: object

    def __post_init__(self):
        where, self.values, fixed = CASES[self.name]
        self.nodes, self.points, self.targets = layout(where)
        self.free = tuple(name for name in self.values if name not in fixed)
        self.process = process_on(self.nodes, self.values, self.points.shape[1], self.free)
        self.known = np.linspace(0, self.values["nugget"], len(self.points))
        self.ready = solver_on(self.nodes, self.solver, self.points)[1].set_up(self.points, self.known)
        self.columns = np.random.default_rng(2).normal(size=(len(self.points), 2, 3))
        self.is_markov = isinstance(self.solver, kg.Markov)
        is_rational = self.is_markov and any(name.startswith("smoothness") for name in self.free)
        self.tolerance = 1e-3 if is_rational else 2e-6

    def field(self, left, right, **changes):
        values = self.values | changes
        del values["nugget"]
        if not self.process.matern_shapes:
            areas = (points[:, 0].astype(int) for points in (left, right))
            whole = nodal.autoregression(self.nodes.lattice, **values)
            if "intrinsic" in self.name and not self.values["nugget"]:
                whole += values["variance"] * nodal.piece_means(self.nodes.lattice)
            return whole[np.ix_(*areas)]
        parts = [nodal.density(self.nodes.dimension, *each) for each in np.reshape(list(values.values()), (-1, 3))]
        return nodal.spectral(self.nodes, left, right, lambda eigenvalues: sum(part(eigenvalues) for part in parts))

    def covariance(self, **changes):
        values = self.values | changes
        least = self.is_markov * (values["nugget"] > 0) * LEAST_NOISE * self.process.with_values(values).variance
        return self.field(self.points, self.points, **changes) + np.diag(values["nugget"] + least + self.known)

    def slope(self, name, step=1e-5):
        value, interval = self.values[name], dependence_intervals(self.nodes, self.values).get(name)
        if interval:
            up, down = (interval.value(interval.position(value) + h) for h in (step, -step))
        else:
            up, down = (value + h if name == "nugget" else value * np.exp(h) for h in (step, -step))
        return (self.covariance(**{name: up}) - self.covariance(**{name: down})) / (2 * step)

    def assert_close(self, found, expected):
        np.testing.assert_allclose(found, expected, atol=self.tolerance * np.abs(expected).max(), rtol=0)


@pytest.fixture(params=[kg.Exact(), kg.Markov(order=6)], ids=str)
def solver(request):
    return request.param


@pytest.fixture(params=CASES)
def case(request, solver):
    return Case(request.param, solver)


def test_sums_and_their_derivatives(case):
    inverse = np.linalg.inv(case.covariance())
    relative = inverse @ np.array([case.slope(name) for name in case.free])

    def gram(matrix):
        return sum(each.T @ matrix @ each for each in case.columns.transpose(1, 0, 2))

    for detail in Detail:
        sums = case.ready.sums(case.process, case.columns, detail).along(case.process.chain)
        case.assert_close(sums.log_det, -2 * np.linalg.slogdet(inverse)[1])
        case.assert_close(sums.gram, gram(inverse))
    case.assert_close(sums.log_det_derivatives, 2 * np.trace(relative, axis1=1, axis2=2))
    case.assert_close(sums.gram_derivatives, [-gram(each @ inverse) for each in relative])
    case.assert_close(sums.information, np.einsum("aij,bji", relative, relative))


def test_factor(case):
    inverse, columns, factor = np.linalg.inv(case.covariance()), case.columns[:, 0], case.ready.factor(case.process)
    case.assert_close(factor.solve(columns), inverse @ columns)
    case.assert_close(factor.inverse_diagonal(), inverse.diagonal())
    case.tolerance += 2e-4 * case.is_markov  # twice the root's own tolerance
    case.assert_close(factor.whiten(columns).T @ factor.whiten(columns), columns.T @ inverse @ columns)
    case.assert_close(factor.colour(factor.whiten(columns)), columns)


def test_kriging(case):
    process, targets, columns = case.process, case.targets, case.columns[:, 0]
    cross, prior = case.field(targets, case.points), case.field(targets, targets).diagonal()
    weights = np.linalg.solve(case.covariance(), cross.T).T
    means, explained = case.ready.kriging(process, columns, process.functions.first)(case.ready.locate(targets))
    case.assert_close(process.variance_at(targets), prior)
    case.assert_close(means[:, 0], weights @ columns)
    case.assert_close(prior - case.ready.remaining(process, targets, explained), (weights * cross).sum(axis=1))


@pytest.mark.parametrize("name", CASES)
def test_draws_have_the_covariance(name):
    case, count = Case(name, kg.Markov()), 4000
    drawn = case.process.operator.basis(case.targets) @ case.process.precision().draw(count, np.random.default_rng(3))
    expected = case.field(case.targets, case.targets)
    errors = np.sqrt((np.outer(expected.diagonal(), expected.diagonal()) + expected**2) / count)
    assert (np.abs(drawn @ drawn.T / count - expected) < 4.5 * errors).all()


def test_information_from_simulated_data_is_close():
    nodes, points = (
        nodal.discretised(kg.Mesh.polygon(nodal.SQUARE, resolution=0.05)),
        np.random.default_rng(4).random((300, 2)),
    )
    values = {"variance": 1.0, "range": 0.1, "smoothness": 1.4, "nugget": 0.05}
    process = process_on(nodes, values, 2, tuple(values))
    exact, simulated = (
        solver_on(nodes, solver, points)[1]
        .set_up(points, np.zeros(300))
        .sums(process, np.ones((300, 1, 1)), Detail.INFORMATION)
        for solver in (kg.Exact(), kg.Markov())
    )
    errors = [np.linalg.inv(each.information).diagonal() ** 0.5 for each in (simulated, exact)]
    np.testing.assert_allclose(*errors, rtol=0.15)


@pytest.mark.parametrize("power", [1e-4, 0.2, 0.5, 0.9, 1 - 1e-4])
@pytest.mark.parametrize(("order", "top"), [(1, 10), (2, 100), (3, 1e3), (3, 1e6), (6, 360), (6, 1e6)])
def test_rational_approximation_meets_zolotarevs_bound(power, order, top):
    weights, shifts = rational.fractional_power(power, top, order)
    x = np.geomspace(1, top, 500)
    error = np.abs((weights / (x[:, None] + shifts)).sum(axis=1) * x**power - 1).max()
    assert min(weights.min(), shifts.min()) > 0
    assert error < 8 * np.exp(-2 * np.pi**2 * order / np.log(16 * top))


def test_spectrum_of_a_large_grid():
    adjacency, waves = nodal.grid_lattice(60).adjacency, 2 * np.cos(np.pi * np.arange(1, 61) / 61)
    eigenvalues = np.add.outer(waves, waves)
    np.testing.assert_allclose(spectrum.extremes(adjacency), [eigenvalues.min(), eigenvalues.max()], rtol=1e-6)
    points, weights = spectrum.quadrature(adjacency)
    assert np.log1p(-0.24 * points) @ weights == pytest.approx(np.log1p(-0.24 * eigenvalues).sum(), rel=0.01)
