"""A Gaussian field at known points and at targets together, held as a root of their joint covariance."""

from collections.abc import Callable

import numpy as np

from kriglet.arrays import Floats, Integers, Mask
from kriglet.covariances.nodal_process import NodalProcess
from kriglet.covariances.process import JITTER, Process
from kriglet.estimation.model import Model
from kriglet.prediction.nodal_field import NodalField
from kriglet.prediction.stations import StationKriging
from kriglet.solvers.exact import Exact
from kriglet.solvers.persistent import Stations
from kriglet.solvers.seam import Piloted, Solver
from kriglet.solvers.system import System
from kriglet.solvers.vecchia.solver import Vecchia

# There is one factorisation where a fit has dozens, so it can afford more than a fit does.
LARGEST_EXACT, _NEIGHBORS = 4000, 40
_TOLERANCE, _ROUNDING, _MOST_STEPS = 1e-3, 1e-12, 100


class JointField:
    """The first `known` points are the known ones. Rows at one point of one replicate share their value."""

    def __init__(
        self, process: Process, points: Floats, replicate: Integers, known: int, solver: Solver | None = None
    ) -> None:
        distinct = Stations.among(np.column_stack([points, replicate]), process.dimension)
        points, replicate = np.ascontiguousarray(distinct.points[:, :-1]), distinct.points[:, -1].astype(np.intp)
        self._field: NodalField | _FactoredField = (
            NodalField(process, points, replicate)
            if isinstance(process, NodalProcess)
            else _FactoredField(process, points, replicate, solver)
        )
        self._distinct, self._known = Stations(points, distinct.of_row), known

    @classmethod
    def within_replicates(
        cls, model: Model, process: Process, rows: Mask, targets: Floats, replicate: Integers
    ) -> "JointField":
        """The field without its noise, known at some rows of the data."""
        solver = model.specification.solver
        return cls(
            process.without_noise,
            np.vstack([model.points[rows], targets]),
            np.r_[model.observations.replicate[rows], replicate],
            int(rows.sum()),
            solver if isinstance(solver, Piloted) and solver.alters_covariance else None,
        )

    @classmethod
    def persistent(cls, stations: StationKriging, targets: Floats) -> "JointField":
        """The persistent part, known at the stations. Its nugget belongs to the site, and so to the field."""
        sites = np.vstack([stations.points, stations.sites_of(targets)])
        return cls(stations.process, sites, np.zeros(len(sites), dtype=np.intp), len(stations.points))

    def draw(self, count: int, random: np.random.Generator) -> tuple[Floats, Floats]:
        """Columns of values at the known points, and at the targets."""
        return self._split(self._field.draw(count, random))

    def krige_sums(
        self, weights: Floats, values: Floats, noise: Floats, rough_solve: Callable[[Floats], Floats]
    ) -> tuple[Floats, Floats]:
        """The mean and variance of weighted sums over the targets, given `values` with `noise` at the known points.

        The variance, w'Cw - c'V^-1 c, is a small difference of large numbers, so V must come from the very same root
        as C and c. Conjugate gradients solve with it, steered by `rough_solve`; each step lowers the variance.
        """
        residual, with_targets = self._covariance_with(weights, start=self._known)
        prior = _dots(weights, with_targets)
        mean, variance, direction, previous = np.zeros_like(prior), prior.copy(), 0 * residual, np.ones_like(prior)
        for _ in range(_MOST_STEPS if self._known else 0):
            steered = rough_solve(residual)
            left = _dots(residual, steered)
            if (left <= _TOLERANCE * variance + _ROUNDING * prior).all():
                return mean + values @ steered, np.maximum(variance - left, 0)
            direction = steered + _ratios(left, previous) * direction
            image = self._covariance_with(direction, start=0)[0] + noise[:, None] * direction
            step = _ratios(left, _dots(direction, image))
            mean, variance = mean + step * (values @ direction), variance - step * left
            residual, previous = residual - step * image, left
        return mean, variance.clip(0)

    def _covariance_with(self, weights: Floats, start: int) -> tuple[Floats, Floats]:
        """Each point's covariance with weighted sums of the consecutive points from `start`."""
        padded = np.pad(weights, ((start, len(self._distinct.of_row) - start - len(weights)), (0, 0)))
        return self._split(self._field.covariance_times(self._distinct.totals(padded)))

    def _split(self, values: Floats) -> tuple[Floats, Floats]:
        return values[self._distinct.of_row[: self._known]], values[self._distinct.of_row[self._known :]]


class _FactoredField:
    def __init__(self, process: Process, points: Floats, replicate: Integers, solver: Solver | None) -> None:
        work = (np.unique(replicate, return_counts=True)[1] ** 3.0).sum()
        solver = solver or (Exact() if work <= LARGEST_EXACT**3 else Vecchia(_NEIGHBORS))
        jitter = JITTER * process.variance_at(points)
        system = System.set_up(
            solver, points, replicate, jitter, np.zeros(len(points)), process.dimension, process.metric
        )
        self._factor, self._size = system.factor(process), len(points)

    def draw(self, count: int, random: np.random.Generator) -> Floats:
        return self._factor.colour(random.standard_normal((self._size, count)))

    def covariance_times(self, columns: Floats) -> Floats:
        return self._factor.colour(self._factor.colour(columns, transposed=True))


def _dots(left: Floats, right: Floats) -> Floats:
    return np.einsum("ij,ij->j", left, right)


def _ratios(top: Floats, bottom: Floats) -> Floats:
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 0)
