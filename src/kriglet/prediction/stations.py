"""Carry a persistent part from the stations, where the data tell of it, to other sites."""

import numpy as np
from scipy import linalg, spatial

from kriglet.arrays import Floats, Integers, Mask
from kriglet.covariances.process import Process
from kriglet.inference.model import Model
from kriglet.runtime.threads import spans

_SAME_STATION = 1e-9  # of the data's extent
_AT_ONCE = 2000


class StationKriging:
    def __init__(self, model: Model, persistent: Process) -> None:
        self.process, self.points = persistent, model.stations.points
        self._factor = linalg.cho_factor(model.stations.covariance(persistent))
        self._tree, self._tolerance = spatial.KDTree(self.points), _SAME_STATION * model.system.extent

    def solve(self, columns: Floats) -> Floats:
        return linalg.cho_solve(self._factor, columns)

    def cross(self, targets: Floats) -> Floats:
        """The covariance with the stations. A target at a station shares that station's own nugget."""
        sites, nearest, at_station = self._locate(targets)
        cross = self.process.functions.matrix(sites, self.points)
        cross[at_station, nearest[at_station]] += self.process.noise
        return cross

    def interpolate(self, columns: Floats, targets: Floats) -> Floats:
        solved = self.solve(columns)
        return np.vstack([self.cross(targets[some]) @ solved for some in spans(len(targets), _AT_ONCE)])

    def sites_of(self, targets: Floats) -> Floats:
        """The targets' places in space, with those at a station put exactly there."""
        sites, nearest, at_station = self._locate(targets)
        return np.where(at_station[:, None], self.points[nearest], sites)

    def _locate(self, targets: Floats) -> tuple[Floats, Integers, Mask]:
        sites = targets[:, : self.process.dimension]
        gaps, nearest = self._tree.query(sites)
        return sites, nearest, gaps <= self._tolerance
