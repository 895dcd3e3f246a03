"""Universal kriging: the best linear unbiased prediction, with the coefficients' uncertainty in its error.

The coefficients, and any persistent values at the stations, are uncertain together. Their errors are written as
*loadings* times independent unit normals. What is left is a field that is independent between replicates.
"""

from collections.abc import Iterator

import numpy as np

from kriglet.arrays import Floats, Integers
from kriglet.domains.layout import spatial_order
from kriglet.formula.design_info import NewSites
from kriglet.formula.observations import Observations
from kriglet.inference.gls import Estimate
from kriglet.inference.model import Model
from kriglet.prediction.stations import StationKriging
from kriglet.runtime.progress import progress
from kriglet.runtime.threads import spans
from kriglet.runtime.workers import current_workers
from kriglet.solvers.interface import Kriging
from kriglet.solvers.persistent import PersistentSystem

_MOST_TARGETS, _MOST_VALUES = 50_000, 2_000_000  # at once


class Kriger:
    def __init__(self, model: Model, estimate: Estimate) -> None:
        self._model, self._process, system = model, estimate.process, model.system
        self.from_design = np.column_stack([estimate.coefficients, estimate.covariance_root])
        """The coefficients, then their loadings."""
        self.columns = model.observations.design @ self.from_design
        """At the data: the expected trend less the response, then the trend's loadings."""
        self.columns[:, 0] -= model.observations.response
        self.stations = None
        if isinstance(system, PersistentSystem) and self._process.persistent:
            effects = system.effects(self._process)
            self.stations = StationKriging(model, self._process.persistent)
            self.at_stations = np.hstack([-effects.expected(self.columns), effects.error_root])
            """The expected persistent values, then their loadings."""
            self.columns = self._widened(self.columns) + self.at_stations[system.stations.of_row]
        self._last_kriging: dict[int, Kriging] = {}

    def __getstate__(self) -> dict:
        return vars(self) | {"_last_kriging": {}}

    def __call__(self, new: NewSites | Observations) -> tuple[Floats, Floats]:
        """The mean and variance of trend plus field at each row."""
        targets, workers = self._model.points_of(new), current_workers(len(new.design))
        mean, variance = np.empty((2, len(targets)))
        if not len(targets):
            return mean, variance
        order = self._in_order(targets, new.replicate)
        tiles = [order[some] for some in spans(len(order), min(_MOST_TARGETS, -(-len(order) // workers.tasks)))]
        results = workers.stream(Kriger._tile, self, ((targets[t], new.design[t], new.replicate[t]) for t in tiles))
        with progress("predicting", "sites", total=len(targets)) as advance:
            for tile, result in zip(tiles, results, strict=True):
                mean[tile], variance[tile] = result
                advance(len(tile))
        return mean, variance

    def _tile(self, rows: tuple[Floats, Floats, Integers]) -> tuple[Floats, Floats]:
        mean, variance = np.empty((2, len(rows[0])))
        for some, loadings, rest in self._loadings(*rows):
            mean[some], variance[some] = loadings[:, 0], np.square(loadings[:, 1:]).sum(axis=1) + rest
        return mean, variance

    def loadings(self, new: NewSites | Observations) -> Iterator[tuple[Integers, Floats, Floats]]:
        """In pieces: which rows; their prediction, then its error's loadings; and the rest of its error's variance."""
        with progress("predicting", "sites", total=len(new.design)) as advance:
            for piece in self._loadings(self._model.points_of(new), new.design, new.replicate):
                yield piece
                advance(len(piece[0]))

    def _loadings(
        self, targets: Floats, design: Floats, replicate: Integers
    ) -> Iterator[tuple[Integers, Floats, Floats]]:
        for some, kriged, remaining in self.pieces(self.columns, targets, replicate):
            trend, unrelated = self.trend(targets[some], design[some])
            yield some, trend - kriged, unrelated + remaining

    def trend(self, targets: Floats, design: Floats) -> tuple[Floats, Floats]:
        """The expected trend and its loadings; and the persistent variance that no station's value explains."""
        trend = design @ self.from_design
        if self.stations is None:
            return trend, np.zeros(len(targets))
        persistent, cross = self.stations.process, self.stations.cross(targets)
        weights = self.stations.solve(cross.T).T
        unrelated = persistent.variance + persistent.noise - (weights * cross).sum(axis=1)
        return self._widened(trend) + weights @ self.at_stations, unrelated.clip(0)

    def pieces(
        self, columns: Floats, targets: Floats, replicate: Integers
    ) -> Iterator[tuple[Integers, Floats, Floats]]:
        """Simple kriging of columns of data, in bounded memory: which targets, their values, the variance left."""
        if not len(targets):
            return
        process, at_once = self._process, min(_MOST_TARGETS, 1 + _MOST_VALUES // columns.shape[1])
        replicate = replicate.clip(-1)  # those without data are all predicted alike
        order = self._in_order(targets, replicate)
        sources = {
            code: (group.solver, rows)
            for group in self._model.system.groups
            for rows, code in zip(group.rows.T, group.replicates, strict=True)
        }
        for wanted in np.split(order, np.flatnonzero(np.diff(replicate[order])) + 1):
            parts = [wanted[piece] for piece in spans(len(wanted), at_once)]
            if replicate[wanted[0]] not in sources:
                yield from (
                    (some, np.zeros((len(some), columns.shape[1])), process.variance_at(targets[some]))
                    for some in parts
                )
                continue
            solver, rows = sources[code := replicate[wanted[0]]]
            is_own = columns is self.columns  # tile after tile conditions on these
            if not is_own or (kriging := self._last_kriging.get(code)) is None:
                kriging = solver.kriging(process, columns[rows], process.functions.first)
                self._last_kriging = {code: kriging} if is_own else {}
            for some in parts:
                kriged, explained = kriging(solver.locate(targets[some], widely=True))
                yield some, kriged[:, 0], solver.remaining(process, targets[some], explained)

    def _in_order(self, targets: Floats, replicate: Integers) -> Integers:
        order = spatial_order(targets[:, : self._process.dimension])
        return order[np.argsort(replicate[order], kind="stable")]

    def _widened(self, columns: Floats) -> Floats:
        return np.pad(columns, ((0, 0), (0, len(self._model.stations.points))))
