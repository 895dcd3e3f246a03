"""The least nugget that a mesh or network allows.

Between its nodes the model's field is linear and the real one is not. The nugget has to take up the difference, but
near sites share it, so the likelihood makes too little room for it. GLS then trusts contrasts within a cell that the
model holds to be free of error, and its intervals are far too narrow.
"""

import numpy as np

from kriglet.arrays import Floats
from kriglet.covariances.matern import correlation
from kriglet.covariances.process import Process
from kriglet.solvers.system import System

_MOST_POINTS = 2000
# Of the residual variance. A field that the nodes miss by more says little about its own variance.
_LARGEST_SHARE = 0.05


def least_nugget(system: System, process: Process, residual_variance: float) -> float:
    """The variance that the nodes leave out of the field, on average over the sites."""
    if system.nodes is None or not process.matern_shapes:
        return 0.0

    def semivariance(distances: Floats) -> Floats:
        parts = [
            process.values[f"variance{suffix}"] * (1 - correlation(distances / range_, smoothness))
            for suffix, (range_, smoothness) in zip(process.suffixes, process.matern_shapes, strict=True)
        ]
        return np.sum(parts, axis=0)

    points = np.concatenate([group.points for group in system.groups])
    missed = system.nodes.unresolved(points[:: 1 + len(points) // _MOST_POINTS], semivariance)
    return min(float(missed.mean()), _LARGEST_SHARE * residual_variance)
