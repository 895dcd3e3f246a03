"""A bound on the tail that decides a mean under the log link.

Far beyond the data's covariates the linear predictor may have a deviation of 6. The mean of its exponential then comes
from chances of one in a billion, lies a thousand times above its own 95% interval, and swamps any total.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from kriglet.arrays import Floats
from kriglet.inference.intervals import NORMAL_QUANTILE
from kriglet.inference.model import Model
from kriglet.model.families.family import Family
from kriglet.model.families.links import LOG
from kriglet.prediction.outcomes.outcome import Normal, Rows

_BEYOND_DATA = 100  # times the greatest rate in the data
_OUT_OF_REACH = 7  # standard deviations


@dataclass(frozen=True)
class Ceiling:
    """A rate ends at 100 times the greatest in the data, or at the end of its 95% interval if that is higher."""

    log_rate: float

    @classmethod
    def of(cls, model: Model) -> "Ceiling | None":
        family, data = model.family, model.observations
        if not (isinstance(family, Family) and family.link == LOG and family.range[1] == math.inf):
            return None
        is_positive = data.response > 0
        greatest = (np.log(data.response[is_positive]) - data.offset[is_positive]).max()
        return cls(float(greatest) + math.log(_BEYOND_DATA))

    def at(self, latent: Normal, rows: Rows) -> Floats:
        return np.maximum(self.log_rate + rows.offset, latent.mean + NORMAL_QUANTILE * latent.se)

    def equivalent(self, latent: Normal, rows: Rows) -> Normal:
        """The normal whose exponential has the mean and variance of the bounded one."""
        room, se = self.at(latent, rows) - latent.mean, latent.se
        some = np.flatnonzero((room < (_OUT_OF_REACH + 2 * se) * se) & (se > 1e-4))
        z, se = room[some] / se[some], se[some]
        first, second = (
            np.logaddexp((k * se) ** 2 / 2 + special.log_ndtr(z - k * se), k * z * se + special.log_ndtr(-z))
            for k in (1, 2)
        )
        mean, variance = latent.mean.copy(), latent.variance.copy()
        variance[some] = (second - 2 * first).clip(0)
        mean[some] += first - variance[some] / 2
        return Normal(mean, variance)
