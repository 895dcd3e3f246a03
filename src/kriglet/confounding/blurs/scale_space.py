"""The ladder of blurs, which splits a field into bands, and any gain as a weighting of those bands.

Band k is the k-th blurred copy less the next, and the last band is the most blurred copy: they add up to the field.
"""

import math
from dataclasses import dataclass

import numpy as np

from kriglet.arrays import Floats, Integers
from kriglet.runtime.threads import parallel_map, spans

_TIME_RATIO = 1.6
# In squared distances to the nearest neighbour. A gain that grows with frequency needs these very short blurs.
_FIRST_TIMES = (0, 1 / 216, 1 / 72, 1 / 24)
_LEAST_REGULAR_TIME = 1 / 8
_NEAREST_OVER_SPACING = 0.47  # for random sites in the plane
_FREQUENCIES_PER_RUNG = 4
_GAINS_AT_ONCE = 128


@dataclass(frozen=True)
class Ladder:
    """No blur, then heat-kernel times from far under the distance between sites to most of the domain."""

    nearest: float  # the typical distance from a site to its nearest neighbour
    rungs: int

    @classmethod
    def between(cls, spacing: float, width: float) -> "Ladder":
        nearest = _NEAREST_OVER_SPACING * spacing
        span = (width / 1.5 / nearest) ** 2 / _LEAST_REGULAR_TIME
        return cls(nearest, len(_FIRST_TIMES) + max(7, math.ceil(math.log(span, _TIME_RATIO))))

    @property
    def times(self) -> Floats:
        regular = _LEAST_REGULAR_TIME * _TIME_RATIO ** np.arange(self.rungs - len(_FIRST_TIMES))
        return self.nearest**2 * np.r_[_FIRST_TIMES, regular]

    @property
    def longest(self) -> float:
        """The longest smoothing length that the bands can imitate."""
        return 0.67 * math.sqrt(self.times[-1])

    @property
    def few_rungs(self) -> Integers:
        """Those of enough blurred copies to follow any gain roughly."""
        return np.array([0, *range(len(_FIRST_TIMES), self.rungs - 3, 3)])

    @property
    def few_copies(self) -> Floats:
        """Those copies as weights on the bands, of shape (bands, copies)."""
        return np.tri(self.rungs)[:, self.few_rungs]

    def band_gains(self, frequencies: Floats) -> Floats:
        """Each band's gain, as (frequencies, bands)."""
        steps = np.r_[np.diff(self.times), np.inf]
        squared = np.maximum(frequencies[:, None] ** 2, 1e-300)
        return np.exp(-squared * self.times) * -np.expm1(-squared * steps)

    def weights(self, lengths: Floats, orders: Floats) -> Floats:
        """For each length and order, the weights on the bands that give (1 + (length * frequency)^2)^-order."""
        frequencies = np.geomspace(0.08 / self.longest, 16 / self.nearest, _FREQUENCIES_PER_RUNG * self.rungs)
        bands = self.band_gains(frequencies)
        bands[bands < 1e-100] = 0  # products of such numbers underflow, which is very slow
        products = (bands[:, :, None] * bands[:, None, :]).reshape(len(bands), -1)
        # The ridge keeps the weights from cancelling wildly, which would magnify the copies' own small errors.
        products[:, :: self.rungs + 1] *= 1 + 1e-7

        def fit(some: slice) -> Floats:
            gains = np.exp(-orders[some, None] * np.log1p(np.outer(lengths[some], frequencies) ** 2))
            # GLS leans on the finest scales, so a gain must be right in relative terms, also where it is tiny.
            importance = np.maximum(gains, 1e-4) ** -2.0
            normal = (importance @ products).reshape(-1, self.rungs, self.rungs)
            return np.linalg.solve(normal, ((importance * gains) @ bands)[..., None])[..., 0]

        return np.concatenate(parallel_map(fit, spans(len(lengths), _GAINS_AT_ONCE)))


def into_bands(copies: Floats) -> Floats:
    """Turn blurred copies, along axis 1, into bands in place."""
    for some in spans(len(copies), 1024):  # NumPy copies what overlaps
        copies[some, :-1] -= copies[some, 1:]
    return copies
