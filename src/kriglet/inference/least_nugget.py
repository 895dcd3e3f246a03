"""The least nugget that a mesh or network allows.

Between its nodes the model's field is linear and the real one is not. The nugget has to take up the difference, but
near sites share it, so the likelihood makes too little room for it. GLS then trusts contrasts within a cell that the
model holds to be free of error, and its intervals are far too narrow.
"""

import warnings

import numpy as np

from kriglet.arrays import Floats
from kriglet.covariances.matern import correlation
from kriglet.covariances.parameters import NUGGET, VARIANCE
from kriglet.covariances.process import Process
from kriglet.errors import KrigletWarning
from kriglet.model.sampling import Sampling
from kriglet.solvers.interface import Gaussian

_MOST_POINTS = 2000
# Of the residual variance. A field that the nodes miss by more says little about its own variance.
_LARGEST_SHARE = 0.05


def least_nugget(sampling: Sampling, process: Process, residual_variance: float) -> float:
    """The variance that the nodes leave out of the field, on average over the sites."""
    if sampling.nodes is None or not process.matern_shapes:
        return 0.0

    def semivariance(distances: Floats) -> Floats:
        parts = [
            part[VARIANCE] * (1 - correlation(distances / range_, smoothness))
            for part, (range_, smoothness) in zip(process.components, process.matern_shapes, strict=True)
        ]
        return np.sum(parts, axis=0)

    points = np.concatenate([layout.points[:, : sampling.dimension] for layout in sampling.layouts])
    missed = sampling.nodes.unresolved(points[:: 1 + len(points) // _MOST_POINTS], semivariance)
    return min(float(missed.mean()), _LARGEST_SHARE * residual_variance)


def warn_if_nugget_is_too_small(
    sampling: Sampling, gaussian: Gaussian, process: Process, residual_variance: float
) -> None:
    """A fixed nugget below the least does harm once the other sites seem to give a site more closely than that."""
    if NUGGET.of() in process.free or process.noise >= (least := least_nugget(sampling, process, residual_variance)):
        return
    if least * gaussian.inverse_diagonal().max() > 1:
        warnings.warn(
            f"The nugget is fixed at {process.nugget:g}, but between its nodes the domain misses a variance "
            f"of about {least:.2g}. Near sites then count for too much, and the intervals may be far too narrow. "
            "Let the nugget be estimated, or give the domain a smaller resolution.",
            KrigletWarning,
            stacklevel=2,
        )
