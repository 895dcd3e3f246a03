"""Errors with a part that persists: one value at each station, shared by all its replicates or times.

The covariance is D + Z K Z', with D that of a plain system, K the stations' own and Z the rows' stations. Taken as
regressors, the stations have GLS estimates with covariance N = (Z' D^-1 Z)^-1. The likelihood is that of the
residuals about these estimates, times that of the estimates under K + N. Any solver can supply D.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace

import numpy as np
from scipy import sparse

from kriglet.arrays import Floats, Integers
from kriglet.covariances.process import Process
from kriglet.domains.layout import spatial_order
from kriglet.linalg import dense
from kriglet.runtime.workers import HERE, using
from kriglet.solvers.interface import Detail, Sums, directions_for
from kriglet.solvers.system import System, Whitening

MOST_STATIONS = 1200
_MOST_WORK = 3e10  # a step's multiplications for each parameter


@dataclass(frozen=True)
class Stations:
    """The distinct sites, and each row's."""

    points: Floats
    of_row: Integers

    @classmethod
    def among(cls, points: Floats, dimension: int | None = None) -> "Stations":
        """Only the first `dimension` columns are spatial; by default all are."""
        dimension = dimension or points.shape[1]
        order = spatial_order(points[:, :dimension], *points.T[dimension:])
        is_new = np.r_[True, np.diff(points[order], axis=0).any(axis=1)]
        of_row = np.empty(len(points), dtype=np.intp)
        of_row[order] = np.cumsum(is_new) - 1
        return cls(points[order[is_new]], of_row)

    def totals(self, columns: Floats) -> Floats:
        """Z' columns."""
        rows = len(self.of_row)
        return sparse.csc_array((np.ones(rows), self.of_row, np.arange(rows + 1)), (len(self.points), rows)) @ columns

    def can_persist(self, system: System) -> bool:
        work = sum(len(group.rows) * len(np.unique(self.of_row[group.rows[:, 0]])) ** 2 for group in system.groups)
        return len(self.points) <= MOST_STATIONS and work <= _MOST_WORK

    def covariance(self, process: Process) -> Floats:
        return process.functions.matrix(self.points, self.points) + process.noise * np.eye(len(self.points))

    def slopes(self, process: Process) -> Floats:
        """The covariance's derivative in each free parameter."""
        field, *shapes = (process.functions.matrix(self.points, self.points, k) for k in range(len(process.functions)))
        return np.tensordot(process.chain, [*shapes, field, np.eye(len(field))], 1)


@dataclass(frozen=True)
class PersistentSystem(System):
    stations: Stations

    @classmethod
    def around(cls, system: System, stations: Stations) -> "PersistentSystem":
        return cls(**{each.name: getattr(system, each.name) for each in fields(System)}, stations=stations)

    def sums(self, process: Process, split_columns: list[Floats], detail: Detail) -> Sums:
        persistent, count = process.persistent, len(self.stations.points)
        assert persistent is not None
        within = self._with_stations(process, split_columns, detail)
        noise, log_det = _invert(within.gram[:count, :count])
        estimates = noise @ within.gram[:count, count:]
        precision, log_det_between = _invert(self.stations.covariance(persistent) + noise)
        weighted = precision @ estimates
        log_det += within.log_det + log_det_between
        gram = within.gram[count:, count:] - within.gram[count:, :count] @ estimates + estimates.T @ weighted
        if within.gram_slopes is None or within.log_det_slopes is None or detail == Detail.VALUE:
            return Sums(log_det, gram)

        own = len(within.gram_slopes)
        noise_relative = [-dense.product(each[:count, :count], noise) for each in within.gram_slopes]  # N^-1 dN
        slopes = self.stations.slopes(persistent)
        shrinkage = dense.product(precision, noise)
        relative = [
            *(dense.product(shrinkage, each) for each in noise_relative),
            *(dense.product(precision, each) for each in slopes),
        ]

        log_det_slopes = np.array([np.trace(each) for each in relative])
        log_det_slopes[:own] += within.log_det_slopes - [np.trace(each) for each in noise_relative]
        cleaned = np.vstack([noise @ weighted - estimates, np.eye(len(gram))])  # columns less their persistent part
        gram_slopes = np.concatenate([cleaned.T @ within.gram_slopes @ cleaned, -weighted.T @ slopes @ weighted])
        if within.information is None:
            return Sums(log_det, gram, log_det_slopes, gram_slopes)
        # Exact if all replicates share their sites; with gaps it slightly overstates what is known of D.
        information = dense.traces_of_products(relative) / 2
        if own:
            information[:own, :own] += within.information - dense.traces_of_products(noise_relative) / 2
        return Sums(log_det, gram, log_det_slopes, gram_slopes, information)

    def effects(self, process: Process) -> "StationEffects":
        assert process.persistent is not None
        nothing = self.split(np.empty((len(self.stations.of_row), 0)))
        root = np.linalg.cholesky(self.stations.covariance(process.persistent))
        gains, vectors = np.linalg.eigh(root.T @ self._products(process, nothing, Detail.VALUE)[0] @ root)
        return StationEffects(self.stations, root @ vectors, gains.clip(0), self.factor(process).solve)

    def spread(self, process: Process, columns: Floats) -> None:
        """The stations' part, which is exact, decides the errors of smooth terms."""

    def whitening(self, process: Process) -> Whitening:
        effects, whiten = self.effects(process), self.factor(process).whiten
        # This share of each mode is to go: 1 - (1 + gain)^-1/2, over the gain.
        roots = np.sqrt(1 + effects.gains)

        def apply(columns: Floats) -> Floats:
            return whiten(columns - effects.filter(columns, 1 / (roots * (1 + roots)))[self.stations.of_row])

        return Whitening(apply, lambda white: np.ones(white.shape[1]))

    @using(HERE)  # the products are too large to send
    def _with_stations(self, process: Process, split_columns: list[Floats], detail: Detail) -> Sums:
        """The plain system's sums for Z followed by the columns."""
        plain, products = super().sums(process, split_columns, detail), self._products(process, split_columns, detail)

        def bordered(top: Floats, corner: Floats) -> Floats:
            return np.block([[top], [top[..., top.shape[-2] :].mT, corner]])

        if plain.gram_slopes is not None:
            slopes = np.tensordot(process.chain, products[1:], 1)
            plain = replace(plain, gram_slopes=bordered(slopes, plain.gram_slopes))
        return replace(plain, gram=bordered(products[0], plain.gram))

    def _products(self, process: Process, split_columns: list[Floats], detail: Detail) -> Floats:
        count, width = len(self.stations.points), split_columns[0].shape[2]
        products = np.zeros((1 + directions_for(process, detail), count, count + width))
        for group, columns in zip(self.groups, split_columns, strict=True):
            # Z is the same in each replicate, so it need meet only their mean.
            station, mean = self.stations.of_row[group.rows[:, 0]], columns.mean(axis=1)
            group.solver.add_indicator_products(process, station, mean, columns.shape[1], products)
        return products


@dataclass(frozen=True)
class StationEffects:
    """The persistent values as `modes` times independent unit normals, measured with precision `gains`."""

    stations: Stations
    modes: Floats
    gains: Floats
    solve_within: Callable[[Floats], Floats]

    def filter(self, columns: Floats, weights: Floats) -> Floats:
        return (self.modes * weights) @ (self.modes.T @ self.stations.totals(self.solve_within(columns)))

    def expected(self, columns: Floats) -> Floats:
        """The persistent values' mean, given each column as the data."""
        return self.filter(columns, 1 / (1 + self.gains))

    @property
    def error_root(self) -> Floats:
        """Times its transpose, the covariance about that mean."""
        return self.modes / np.sqrt(1 + self.gains)


def _invert(matrix: Floats) -> tuple[Floats, float]:
    lower = dense.cholesky(matrix.copy())
    return dense.inverse(lower), 2 * np.log(lower.diagonal()).sum()
