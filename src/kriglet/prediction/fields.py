"""A Gaussian field at known points and at targets together, held as a root of their joint covariance."""

import numpy as np

from kriglet.arrays import Floats, Integers, Mask
from kriglet.covariances.nodal_process import NodalProcess
from kriglet.covariances.process import JITTER, Process
from kriglet.inference.model import Model
from kriglet.prediction.nodal_field import NodalField
from kriglet.prediction.stations import StationKriging
from kriglet.solvers.exact import Exact
from kriglet.solvers.interface import Piloted, Solver
from kriglet.solvers.persistent import Stations
from kriglet.solvers.system import System
from kriglet.solvers.vecchia.factor import VecchiaFactor
from kriglet.solvers.vecchia.solver import Vecchia

# There is one factorisation where a fit has dozens, so it can afford more than a fit does.
LARGEST_EXACT, _NEIGHBORS = 4000, 40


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

    def covariance_with_known(self, weights: Floats) -> Floats:
        """Of the known points with weighted sums over them."""
        return self._field.covariance_times(self.totals(weights, of_targets=False))[
            self._distinct.of_row[: self._known]
        ]

    def covariance_with_sums(self, weights: Floats) -> tuple[Floats, Floats]:
        """Of the known points, and of the targets, with weighted sums over the targets."""
        return self._split(self._field.covariance_times(self.totals(weights, of_targets=True)))

    def sparse_parts(self) -> list[tuple[Integers, VecchiaFactor]] | None:
        """Each replicate's distinct points and their factor, if the root is Vecchia's."""
        return self._field.sparse_parts() if isinstance(self._field, _FactoredField) else None

    def totals(self, columns: Floats, of_targets: bool) -> Floats:
        """From rows for the known points, or for the targets, to sums at the distinct points."""
        rows = self._distinct.of_row[self._known :] if of_targets else self._distinct.of_row[: self._known]
        return Stations(self._distinct.points, rows).totals(columns)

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

    def sparse_parts(self) -> list[tuple[Integers, VecchiaFactor]] | None:
        pairs = zip(self._factor.system.groups, self._factor.factors, strict=True)
        parts = [
            (rows, factor) for group, factor in pairs if isinstance(factor, VecchiaFactor) for rows in group.rows.T
        ]
        return parts or None
