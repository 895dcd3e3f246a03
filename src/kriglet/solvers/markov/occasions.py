"""The occasions on which a field has values at the nodes: each replicate, at each of its times."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from kriglet.arrays import Floats, Integers, Mask
from kriglet.covariances.nodal.time_precision import renewed_share
from kriglet.model.effects import Effect


class Bridge(NamedTuple):
    """The field at any moment is a weighted sum of the field on two occasions, plus a field that is independent."""

    occasions: Integers  # the last one up to that moment and the first after it, as (points, 2)
    weights: Floats  # as (points, 2); zero where the replicate has no such occasion
    unexplained: Floats  # the independent field's variance, as a share of the whole field's


@dataclass(frozen=True, eq=False)
class Occasions:
    moments: np.ndarray  # replicate + i time, since numpy sorts and searches complex numbers as such pairs

    @classmethod
    def among(cls, effect: Effect, points: Floats) -> Self:
        return cls(np.unique(moments_of(effect, points)))

    def __len__(self) -> int:
        return len(self.moments)

    @cached_property
    def lags(self) -> Floats:
        """The time since the occasion before. It is infinite for the first of each replicate."""
        steps = np.diff(self.moments)
        return np.r_[np.inf, np.where(steps.real == 0, steps.imag, np.inf)]

    @property
    def follows(self) -> Mask:
        """Which occasions depend on the one before."""
        return np.isfinite(self.lags)

    def bridge(self, moments: np.ndarray, time_range: float) -> Bridge:
        """An autoregression is Markov, so the occasions on either side say all that there is to know."""
        around = np.searchsorted(self.moments, moments, side="right")[:, None] + [-1, 0]
        occasions = around.clip(0, len(self) - 1)
        steps = self.moments[occasions] - moments[:, None]
        lags = np.where((around == occasions) & (steps.real == 0), np.abs(steps.imag) / time_range, np.inf)
        renewed, overall = renewed_share(lags), renewed_share(lags.sum(axis=1))
        return Bridge(occasions, np.exp(-lags) * renewed[:, ::-1] / overall[:, None], renewed.prod(axis=1) / overall)


def moments_of(effect: Effect, points: Floats) -> np.ndarray:
    """On nodes, the only column of an effect's index beyond space is the time."""
    moments = np.zeros(len(points), dtype=complex)
    if effect.across is not None:
        moments.real = points[:, effect.across]
    if len(effect.index) > effect.dimension:
        moments.imag = points[:, effect.index[effect.dimension]]
    return moments
