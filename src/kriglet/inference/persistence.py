"""Whether a station's errors persist from one replicate or time to the next, judged from a fit that ignores it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from kriglet.arrays import Floats, Integers
from kriglet.covariances.names import PERSISTENT, persistent_part
from kriglet.inference.gls import Estimate, estimate_roughly
from kriglet.inference.likelihood import Regression
from kriglet.inference.model import Model
from kriglet.solvers.system import System

_FEWEST_STATIONS = 8
_CLEAR_Z = 3.0


@dataclass(frozen=True)
class Persistence:
    """The correlation of two whitened residuals at one station."""

    correlation: float
    stations: Integers  # of the whitened rows

    @classmethod
    def of(cls, model: Model, fitted: Estimate) -> "Persistence | None":
        """None unless stations recur across replicates or times, and their residuals are clearly alike."""
        info = model.observations.info
        if not (info.replicate or info.time):
            return None
        stations = model.stations.of_row[model.system.order]
        visits = np.bincount(stations)
        pairs = float(visits @ (visits - 1)) / 2
        if len(visits) < _FEWEST_STATIONS or pairs < len(visits) / 2:
            return None
        residuals = model.observations.residuals(fitted.coefficients)
        white = model.system.whitening(fitted.process)(residuals[:, None])[:, 0]
        correlation = (np.square(np.bincount(stations, white)).sum() - white @ white) / (2 * pairs * np.mean(white**2))
        return cls(float(correlation), stations) if correlation * math.sqrt(pairs) > _CLEAR_Z else None

    def inflation(self, pulls: Floats) -> Floats:
        """The factor by which persistence raises the variance of each `pulls[:, k] @ whitened` (Moulton 1986)."""
        shared = np.array([np.square(np.bincount(self.stations, pull)).sum() for pull in pulls.T])
        return np.maximum(1 + self.correlation * (shared / np.square(pulls).sum(axis=0) - 1), 1)


def coefficient_inflation(model: Model, fitted: Estimate, persistence: Persistence) -> Floats:
    root = fitted.covariance_root
    return persistence.inflation(model.system.whitening(fitted.process)(model.observations.design @ root) @ root.T)


def within_stations(model: Model, fitted: Estimate) -> Model:
    """A model of the residuals less each station's mean."""
    residuals = model.observations.residuals(fitted.coefficients)
    deviations = residuals - _station_means(model, residuals)[model.stations.of_row]
    return replace(
        model, observations=replace(model.observations, design=np.ones((len(residuals), 1)), response=deviations)
    )


def persistent_start(model: Model, fitted: Estimate) -> dict[str, float]:
    """Starting values for the persistent part that `model` has, from the stations' mean residuals."""
    means = _station_means(model, model.observations.residuals(fitted.coefficients))
    zeros = np.zeros(len(means))
    scales, parameters = model.specification.axis_scales, persistent_part(model.parameters)
    layout = model.stations.points, zeros.astype(int), zeros, means
    metric = None if scales is None else np.diag(scales)
    system = System.set_up(None, *layout, metric=metric, nodes=model.nodes, axis_scales=scales)
    rough = estimate_roughly(system, Regression.of(1 + zeros[:, None], means), parameters)
    return {PERSISTENT + name: value for name, value in rough.process.values.items()}


def _station_means(model: Model, values: Floats) -> Floats:
    return np.bincount(model.stations.of_row, values) / np.bincount(model.stations.of_row)
