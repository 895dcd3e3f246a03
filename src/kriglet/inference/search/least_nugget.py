"""The variance that a mesh or network misses.

Between its nodes the model's field is linear and the real one is not. If nothing takes up the difference, GLS trusts
contrasts within a cell that the model holds to be free of error, and its intervals are far too narrow. An estimated
nugget is therefore kept above that variance. What a fixed nugget leaves of it is independent variation of the field.
"""

import numpy as np

from kriglet.arrays import Floats
from kriglet.covariances.matern import correlation
from kriglet.covariances.parameters import VARIANCE
from kriglet.covariances.process import Process
from kriglet.model.sampling import Sampling

_ROUNDING = 1e-6  # of the variance; what may seem to be missed at sites that are nodes
# Of the residual variance. A field that the nodes miss by more says little about its own variance.
_LARGEST_SHARE = 0.05


def least_nugget(sampling: Sampling, process: Process, residual_variance: float) -> float:
    return min(_missed(sampling, process), _LARGEST_SHARE * residual_variance)


def unresolved_share(sampling: Sampling, process: Process) -> float:
    """What the nugget does not cover of the missed variance, as a share of the field's."""
    share = (_missed(sampling, process) - process.nugget) / process.variance
    return share if share > _ROUNDING else 0.0


def _missed(sampling: Sampling, process: Process) -> float:
    if not process.matern_shapes:
        return 0.0

    def semivariance(distances: Floats) -> Floats:
        parts = [
            part[VARIANCE] * (1 - correlation(distances / range_, smoothness))
            for part, (range_, smoothness) in zip(process.components, process.matern_shapes, strict=True)
        ]
        return np.sum(parts, axis=0)

    return sampling.unresolved(semivariance)
