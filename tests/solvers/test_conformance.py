"""Every solver, set so that it approximates nothing, with every kind of effect, against dense formulas."""

from dataclasses import dataclass
from functools import cached_property

import naive
import nodal
import numpy as np
import pytest

import kriglet as kg
from kriglet.covariances.matern import SMOOTHNESS
from kriglet.covariances.parameters import NUGGET, TIME_RANGE, in_effect, of_effect
from kriglet.covariances.structure import parameters_of
from kriglet.model.effects import Effect, Setting
from kriglet.model.sampling import Sampling
from kriglet.model.spline import PenalisedSpline
from kriglet.solvers import integrated, planning
from kriglet.solvers.interface import Detail, SingularCovariance

SITES, REPLICATES = 47, 3  # the rows are more than a tile, and no multiple of the vector width
ROWS = SITES * REPLICATES
FLAT_TAPER = kg.Wendland(support=1e9, smoothness=2.5)
SOLVERS = {
    "exact": kg.Exact(),
    "vecchia": kg.Vecchia(ROWS),
    "two-taper": kg.Tapered(FLAT_TAPER),
    "one-taper": kg.Tapered(FLAT_TAPER, "one-taper"),
    "exact on a mesh": kg.Exact(),
    "markov": kg.Markov(),
    "exact on a lattice": kg.Exact(),
    "markov on a lattice": kg.Markov(),
}
ON_NODES = list(SOLVERS)[4:]
REPLICATE, GROUP, OTHER_GROUP, COVARIATE = range(-4, 0)
FURTHER = {
    "lasting": (kg.Matern(0.7, 0.3, 1.0), 0.2),
    "group": (None, 0.5),
    "slope": (None, 0.3),
    "varying": (kg.Matern(0.4, 0.5, 1.0), 0.0),
    "smooth": (None, 0.6),
}


@dataclass
class Case:
    solver: str
    further: tuple = ()
    dimension: int = 2
    has_time: bool = False
    has_repeats: bool = False

    @cached_property
    def nodes(self):
        if "lattice" in self.solver:
            return nodal.discretised(nodal.grid_lattice(7, islands=1))
        if self.solver in ON_NODES:
            return nodal.discretised(kg.Mesh.polygon(3 * nodal.SQUARE - 1, resolution=0.4))
        return None

    def points(self, seed):
        """The replicates share their sites, one of which is there twice."""
        rng = np.random.default_rng(seed)
        sites = rng.random((SITES, self.dimension))
        sites = np.floor(self.nodes.size * sites) if "lattice" in self.solver else sites
        sites[7] = sites[3]
        sites = sites[np.arange(SITES) ** 2 % 17] if self.has_repeats else sites
        if self.has_time:  # the data's times are uneven, and new sites also have times between and beyond them
            sites = np.column_stack([sites, rng.choice([-1, 0, 0.3, 1, 2, 5] if seed else [0, 1, 3], SITES)])
        others = np.arange(ROWS) // SITES, rng.integers(9, size=ROWS), rng.integers(5, size=ROWS), rng.normal(size=ROWS)
        return np.column_stack([np.tile(sites, (REPLICATES, 1)), *others])

    @cached_property
    def data(self):
        return self.points(0)

    @cached_property
    def noise(self):
        """Two replicates share theirs. Repeated rows are reduced to their means only if they have none."""
        if self.has_repeats:
            return None
        return np.random.default_rng(1).random((2, SITES))[[0, 1, 0]].ravel() / 10

    @cached_property
    def spline(self):
        return PenalisedSpline.for_values(self.data[:, COVARIATE], 6)

    @cached_property
    def effects(self):
        space, axes = tuple(range(self.dimension)), self.dimension + self.has_time
        replicate, group, other, covariate = axes + np.arange(4)
        known = [
            Effect("", tuple(range(axes)), self.dimension, across=int(replicate)),
            Effect("lasting", space, self.dimension),
            Effect("group", (int(group),)),
            Effect("slope", (int(other),), multiplier=int(covariate)),
            Effect("varying", space, self.dimension, multiplier=int(covariate)),
            Effect("smooth", (int(covariate),), spline=self.spline),
        ]
        return [each for each in known if each.name in ("", *self.further)]

    @cached_property
    def setting(self):
        field = kg.Matern(2.0, 0.2, 1.0 if self.nodes else 1.3, time_range=1.5 if self.has_time else None)
        values = parameters_of(field, 0.1, has_time=self.has_time)
        for name in self.further:
            covariance, nugget = FURTHER[name]
            values |= in_effect(parameters_of(covariance, nugget) if covariance else {NUGGET.of(): nugget}, name)
        # On nodes, only a whole power of the operator has an exactly sparse precision.
        return Setting(
            values, tuple(each for each in values if values[each] and not (self.nodes and each.kind is SMOOTHNESS))
        )

    @cached_property
    def plan(self):
        places, replicate = self.effects[0].places(self.data), self.data[:, REPLICATE].astype(int)
        sampling = Sampling.of(places, replicate, dimension=self.dimension, nodes=self.nodes)
        return planning.plan_effects(SOLVERS[self.solver], self.effects, self.data, sampling, noise=self.noise)

    @cached_property
    def gaussian(self):
        return self.plan.at(self.setting, self.noise)

    def between(self, a, b, values, only=None):
        def same(columns):
            return (a[:, None, columns] == b[:, columns]).all(axis=2)

        def field(name):
            shape, left, right = (
                list(of_effect(values, name).values())[:3],
                a[:, : self.dimension],
                b[:, : self.dimension],
            )
            if self.nodes:
                return nodal.spectral(self.nodes, left, right, nodal.density(2, *shape))
            return naive.matern(left, right, *shape)

        def nugget(name):
            return values[NUGGET.of(effect=name)]

        products = np.outer(a[:, COVARIATE], b[:, COVARIATE])
        lags = np.abs(a[:, [self.dimension]] - b[:, self.dimension])
        in_time = np.exp(-lags / values[TIME_RANGE.of(0)]) if self.has_time else 1
        terms = {
            "": lambda: field("") * in_time * same([REPLICATE]),
            "lasting": lambda: field("lasting") + nugget("lasting") * same(list(range(self.dimension))),
            "group": lambda: nugget("group") * same([GROUP]),
            "slope": lambda: nugget("slope") * same([OTHER_GROUP]) * products,
            "varying": lambda: field("varying") * products,
            "smooth": lambda: nugget("smooth") * self.spline(a[:, COVARIATE]) @ self.spline(b[:, COVARIATE]).T,
        }
        return sum(terms[name]() for name in ("", *self.further) if only in (None, name))

    def covariance(self, values):
        return self.between(self.data, self.data, values) + np.diag(
            values[NUGGET.of()] + (np.zeros(ROWS) if self.noise is None else self.noise)
        )

    @cached_property
    def inverse(self):
        return np.linalg.inv(self.covariance(self.setting.values))

    @property
    def tolerance(self):
        """Markov adds a millionth of the variance to the noise, and fields on nodes are sums of resolvents."""
        return 2e-4 if self.nodes else 1e-7


ALONE = [(solver, (), 2, "alone") for solver in list(SOLVERS)[:6]]
ALONE += [(solver, (), dimension, "alone") for solver in list(SOLVERS)[:4] for dimension in (1, 3)]
INTEGRATED = [
    (solver, tuple(FURTHER), 2, way) for solver in list(SOLVERS)[:6] if solver != "two-taper" for way in ("few", "many")
]
SUMMED = [(solver, tuple(FURTHER), 2, "summed") for solver in ("exact", "vecchia", "exact on a mesh", "markov")]
SUMMED += [("vecchia", ("group", "varying"), 3, "summed"), ("exact", ("lasting",), 2, "many")]
ON_A_LATTICE = [("markov on a lattice", ("lasting",), 1, "many"), ("markov on a lattice", tuple(FURTHER), 1, "summed")]
IN_TIME = [
    (solver, further, 1 if "lattice" in solver else 2, True, way)
    for solver, further, way in [
        *((solver, (), "alone") for solver in ON_NODES),
        ("exact on a lattice", tuple(FURTHER), "summed"),
        ("markov on a lattice", tuple(FURTHER), "summed"),
        ("markov", ("lasting", "group"), "summed"),
    ]
]

REPEATED = [
    (solver, further, 2, False, True, way)
    for solver in ("exact", "vecchia")
    for further, way in [((), "alone"), (tuple(FURTHER), "many"), (("lasting",), "summed")]
]


@pytest.fixture(
    params=ALONE + INTEGRATED + SUMMED + ON_A_LATTICE + IN_TIME + REPEATED,
    ids=lambda each: (
        f"{each[0]}-{each[2]}d-{len(each[1])}-{each[-1]}" + {5: "-in time", 6: "-repeats"}.get(len(each), "")
    ),
    scope="module",
)
def case(request):
    """The effects beside the field are integrated as dense columns ("few") or sparse ones ("many"), or summed."""
    *arguments, way = request.param
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(integrated, "FEW_VALUES", 1000 if way == "few" else 0)
        patch.setattr(planning, "_FEWEST_ROWS_EACH", 1000 if way == "summed" else 0)
        patch.setattr(planning, "MOST_INTEGRATED", 0 if way == "summed" else planning.MOST_INTEGRATED)
        found = Case(*arguments)
        _ = found.plan
    return found


COLUMNS = np.random.default_rng(2).normal(size=(ROWS, 3))


def close(found, expected, tolerance):
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def test_sums_and_their_derivatives(case):
    values, changes = case.setting.values, []
    for each in case.setting.free:
        up, down = (values[each] + h if each.kind is NUGGET else values[each] * np.exp(h) for h in (1e-5, -1e-5))
        changes.append((case.covariance(values | {each: up}) - case.covariance(values | {each: down})) / 2e-5)
    relative = case.inverse @ np.array(changes)
    for detail in Detail:
        sums = case.gaussian.sums(case.plan.arrange(COLUMNS), detail)
        assert sums.log_det == pytest.approx(-np.linalg.slogdet(case.inverse)[1], abs=ROWS * case.tolerance / 10)
        close(sums.gram, COLUMNS.T @ case.inverse @ COLUMNS, case.tolerance / 10)
    close(sums.log_det_derivatives, np.trace(relative, axis1=1, axis2=2), case.tolerance)
    close(sums.gram_derivatives, -COLUMNS.T @ relative @ case.inverse @ COLUMNS, case.tolerance)

    expected = np.einsum("aij,bji", relative, relative) / 2
    unit = np.outer(*[expected.diagonal() ** -0.5] * 2)
    # Around integrated effects, the information on the other effects' parameters is approximate.
    inner = [effect.name for effect in case.plan.inner.effects] if hasattr(case.plan, "inner") else []
    error, is_inner = (sums.information - expected) * unit, [each.effect in inner for each in case.setting.free]
    is_approximate = np.outer(is_inner, is_inner)
    assert np.abs(error[~is_approximate]).max() < 10 * case.tolerance
    assert np.abs(error).max() < 0.1


def test_solves(case):
    gaussian, white = case.gaussian, case.gaussian.whiten(COLUMNS)
    close(gaussian.solve(COLUMNS), case.inverse @ COLUMNS, case.tolerance)
    close(white.T @ white, COLUMNS.T @ case.inverse @ COLUMNS, 2 * case.tolerance)
    close(gaussian.inverse_diagonal(), case.inverse.diagonal(), case.tolerance)
    close(gaussian.inflation(white), np.ones(3), case.tolerance)
    if not case.further:
        close(gaussian.colour(gaussian.colour(case.inverse @ COLUMNS, transposed=True)), COLUMNS, 5 * case.tolerance)


def test_kriging(case):
    new = case.points(5)[::9]
    new[0, REPLICATE], new[1, GROUP] = -1, -1
    targets, values = np.vstack([case.data[::50], new]), case.setting.values
    # Under Vecchia's approximation a sum of effects is conditioned by conjugate gradients, and its errors simulated.
    is_iterative = case.solver == "vecchia" and len(getattr(case.plan, "inner", case.plan).effects) > 1
    for only in (None, *case.further):
        cross, prior = case.between(targets, case.data, values, only), case.between(targets, targets, values, only)
        means, variances = case.gaussian.kriging(COLUMNS, only)(targets)
        close(means, cross @ case.inverse @ COLUMNS, 0.01 if is_iterative else case.tolerance)
        expected = np.diag(prior - cross @ case.inverse @ cross.T)
        np.testing.assert_allclose(variances, expected, rtol=0.3 if is_iterative else 10 * case.tolerance)
        close(
            case.gaussian.kriging(COLUMNS, only, for_draws=True)(targets).means, means, 0.01 if is_iterative else 1e-9
        )


@pytest.mark.parametrize("solver", list(SOLVERS)[:4])
def test_a_singular_covariance_is_reported(solver):
    plan = planning.plan_field(SOLVERS[solver], np.array([[0.0], [0.5], [0.5], [1.0]]))
    with pytest.raises(SingularCovariance):
        plan.at(Setting(parameters_of(kg.Matern(2.0, 0.2, 1.3), 0.0))).sums(plan.arrange(np.ones((4, 1))), Detail.VALUE)
