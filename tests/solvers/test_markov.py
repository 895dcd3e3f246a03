"""Both solvers on meshes, networks and lattices, against dense formulas."""

from dataclasses import dataclass
from functools import cache

import nodal
import numpy as np
import pytest

import kriglet as kg
from kriglet.covariances.autoregressions import CAR_DEPENDENCE, SAR_DEPENDENCE, dependence_interval
from kriglet.covariances.matern import SMOOTHNESS
from kriglet.covariances.parameters import NUGGET, TIME_RANGE, VARIANCE, split_components
from kriglet.covariances.structure import parameters_of
from kriglet.linalg import rational, spectrum
from kriglet.model.effects import Effect, Setting
from kriglet.model.sampling import Sampling
from kriglet.solvers.interface import Detail
from kriglet.solvers.markov.solver import LEAST_NOISE
from kriglet.solvers.prior import Prior

TIMES, NEW_TIMES = np.array([0, 1, 3.5]), np.array([-1, 0, 0.4, 1, 3, 3.5, 6])
FIRST_SMOOTHNESS = [SMOOTHNESS.of(0)]
# Where, the covariance, the nugget, and what is fixed beside a nugget of zero.
CASES = {
    "whole": ("square", kg.Matern(2.0, 0.3, 2.0), 0.1, FIRST_SMOOTHNESS),
    "fractional": ("square", kg.Matern(2.0, 0.3, 1.3), 0.1, []),
    "rough network": ("star", kg.Matern(2.0, 0.3, 0.3), 0.1, []),
    "sum": ("star", kg.Matern(1.0, 0.1, 0.5) + kg.Matern(2.0, 0.5, 1.2), 0.1, FIRST_SMOOTHNESS),
    "noisy CAR": ("lattice", kg.CAR(2.0, 0.2), 0.1, []),
    "CAR with gaps": ("lattice", kg.CAR(2.0, -0.2), 0.0, []),
    "SAR with gaps": ("lattice", kg.SAR(2.0, 0.7), 0.0, []),
    "complete SAR": ("complete", kg.SAR(2.0, 0.7), 0.0, []),
    "noisy intrinsic": ("archipelago", kg.CAR(2.0, intrinsic=True, level_variance=0), 0.1, []),
    "intrinsic with gaps": ("archipelago", kg.CAR(2.0, intrinsic=True, level_variance=0), 0.0, []),
    "complete intrinsic": ("complete archipelago", kg.CAR(2.0, intrinsic=True, level_variance=0), 0.0, []),
    "sum in time": (
        "star",
        kg.Matern(1.0, 0.1, 0.5, time_range=0.7) + kg.Matern(2.0, 0.5, 1.2, time_range=5),
        0.1,
        FIRST_SMOOTHNESS,
    ),
    "SAR with gaps in time": ("lattice", kg.SAR(2.0, 0.7, time_range=2), 0.0, []),
    "complete CAR in time": ("complete", kg.CAR(2.0, 0.2, time_range=2), 0.0, []),
    "noisy intrinsic in time": ("archipelago", kg.CAR(2.0, intrinsic=True, level_variance=0, time_range=2), 0.1, []),
    "intrinsic with gaps in time": (
        "archipelago",
        kg.CAR(2.0, intrinsic=True, level_variance=0, time_range=2),
        0.0,
        [],
    ),
    "all but a random walk": ("lattice", kg.CAR(2.0, 0.2, time_range=1e6), 0.1, []),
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


def site_plan(solver, nodes, points, dimension):
    return solver.on_nodes(Sampling.of(points, dimension=dimension, nodes=nodes)).plan(points)


@dataclass
class Case:
    name: str
    solver: object

    def __post_init__(self):
        where, covariance, nugget, fixed = CASES[self.name]
        self.nodes, self.points, self.targets = layout(where)
        self.dimension, has_time = self.points.shape[1], bool(covariance.components[0].time_range)
        if has_time:
            times = TIMES[:2] if "complete" in where else TIMES
            every = np.column_stack([np.repeat(self.points, len(times), axis=0), np.tile(times, len(self.points))])
            self.points = every if "complete" in where else every[np.arange(len(every)) % 4 > 0]
            self.targets = np.column_stack([self.targets, np.resize(NEW_TIMES, len(self.targets))])
        self.values = parameters_of(covariance, nugget, has_time=has_time)
        self.free = tuple(each for each, value in self.values.items() if value and each not in fixed)
        self.part = Effect.field_on(self.points.shape[1], self.dimension).at(
            Setting(self.values, self.free), self.nodes
        )
        self.process, self.known = self.part.process, np.linspace(0, nugget, len(self.points))
        plan = site_plan(self.solver, self.nodes, self.points, self.dimension)
        self.gaussian = plan.at(self.process, self.known if nugget else None)
        self.columns = np.random.default_rng(2).normal(size=(len(self.points), 2, 3))
        self.is_markov = isinstance(self.solver, kg.Markov)
        is_rational = self.is_markov and any(each.kind is SMOOTHNESS for each in self.free)
        self.tolerance = 1e-3 if is_rational else 2e-6

    def field(self, left, right, values=None):
        total = 0
        for part in split_components(values or self.values)[0]:
            time_range = part.pop(TIME_RANGE, None)
            in_time = np.exp(-np.abs(left[:, -1:] - right[:, -1]) / time_range) if time_range else 1
            total += in_time * self.in_space(left[:, : self.dimension], right[:, : self.dimension], part)
        return total

    def in_space(self, left, right, part):
        if SMOOTHNESS in part:
            return nodal.spectral(self.nodes, left, right, nodal.density(self.nodes.dimension, *part.values()))
        whole = nodal.autoregression(self.nodes.lattice, **{kind.key: value for kind, value in part.items()})
        if "intrinsic" in self.name and not self.values[NUGGET.of()]:
            whole += part[VARIANCE] * nodal.piece_means(self.nodes.lattice)
        return whole[np.ix_(left[:, 0].astype(int), right[:, 0].astype(int))]

    def covariance(self, values=None):
        values = values or self.values
        nugget, variance = values[NUGGET.of()], sum(values[each] for each in values if each.kind is VARIANCE)
        least = self.is_markov * (nugget > 0) * LEAST_NOISE * variance
        return self.field(self.points, self.points, values) + np.diag(nugget + least + self.known)

    def slope(self, parameter, step=1e-5):
        value = self.values[parameter]
        if parameter.kind in (CAR_DEPENDENCE, SAR_DEPENDENCE):
            interval = dependence_interval(parameter.kind, self.nodes)
            moved = (interval.value(interval.position(value) + h) for h in (step, -step))
        else:
            moved = (value + h if parameter.kind is NUGGET else value * np.exp(h) for h in (step, -step))
        up, down = (self.covariance(self.values | {parameter: each}) for each in moved)
        return (up - down) / (2 * step)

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
        sums = case.gaussian.sums(case.columns, detail).along(case.process.chain)
        case.assert_close(sums.log_det, -2 * np.linalg.slogdet(inverse)[1])
        case.assert_close(sums.gram, gram(inverse))
    case.assert_close(sums.log_det_derivatives, 2 * np.trace(relative, axis1=1, axis2=2))
    case.assert_close(sums.gram_derivatives, [-gram(each @ inverse) for each in relative])
    case.assert_close(sums.information, np.einsum("aij,bji", relative, relative))


def test_factor(case):
    inverse, columns, factor = np.linalg.inv(case.covariance()), case.columns[:, 0], case.gaussian.factor
    case.assert_close(factor.solve(columns), inverse @ columns)
    case.assert_close(factor.inverse_diagonal(), inverse.diagonal())
    case.tolerance += 2e-4 * case.is_markov  # twice the root's own tolerance
    case.assert_close(factor.whiten(columns).T @ factor.whiten(columns), columns.T @ inverse @ columns)
    case.assert_close(factor.colour(factor.whiten(columns)), columns)


def test_kriging(case):
    process, targets, columns = case.process, case.targets, case.columns[:, 0]
    cross, prior = case.field(targets, case.points), case.field(targets, targets).diagonal()
    weights = np.linalg.solve(case.covariance(), cross.T).T
    means, variances = case.gaussian.kriging(columns)(targets)
    case.assert_close(process.variance_at(targets), prior)
    case.assert_close(means, weights @ columns)
    case.assert_close(prior - variances, (weights * cross).sum(axis=1))


@pytest.mark.parametrize("name", CASES)
def test_draws_have_the_covariance(name):
    case, count = Case(name, kg.Markov()), 4000
    prior = Prior.of([case.part], case.targets, None)
    drawn = prior.draw(count, np.random.default_rng(3))
    expected = case.field(case.targets, case.targets)
    errors = np.sqrt((np.outer(expected.diagonal(), expected.diagonal()) + expected**2) / count)
    assert (np.abs(drawn @ drawn.T / count - expected) < 4.5 * errors).all()
    case.assert_close(prior.times(np.eye(len(expected))), expected)


def test_products_among_scattered_times():
    case, rng = Case("noisy intrinsic in time", kg.Markov()), np.random.default_rng(5)
    points = np.column_stack([rng.integers(83, size=150), 10 * rng.random(150)])
    case.assert_close(Prior.of([case.part], points, None).times(np.eye(150)), case.field(points, points))


def test_information_from_simulated_data_is_close():
    nodes, points = (
        nodal.discretised(kg.Mesh.polygon(nodal.SQUARE, resolution=0.05)),
        np.random.default_rng(4).random((300, 2)),
    )
    values = parameters_of(kg.Matern(1.0, 0.1, 1.4), 0.05)
    process = Effect.field_on(2).at(Setting(values, tuple(values)), nodes).process
    exact, simulated = (
        site_plan(solver, nodes, points, 2).at(process).sums(np.ones((300, 1, 1)), Detail.INFORMATION)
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
