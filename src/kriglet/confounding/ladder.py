"""The ladder of blurs, and any gain as a combination of its copies."""

import math
from dataclasses import dataclass

import numpy as np

from kriglet.arrays import Floats
from kriglet.domains.layout import extent, local_spacings

_TIME_RATIO = 1.6
_NEAREST_OVER_SPACING = 0.47  # for random sites in the plane
_FREQUENCIES_PER_RUNG = 5


@dataclass(frozen=True)
class Ladder:
    """No blur, then heat-kernel times from well under the distance between sites to a third of the domain."""

    nearest: float  # the typical distance from a site to its nearest neighbour
    rungs: int

    @classmethod
    def spanning(cls, points: Floats) -> "Ladder":
        nearest = _NEAREST_OVER_SPACING * float(np.median(local_spacings(points)))
        span = 8 * (extent(points) / 3 / nearest) ** 2
        return cls(nearest, 1 + max(4, math.ceil(math.log(span, _TIME_RATIO))))

    @property
    def times(self) -> Floats:
        return np.r_[0, self.nearest**2 / 8 * _TIME_RATIO ** np.arange(self.rungs - 1)]

    @property
    def bands(self) -> list[int]:
        """Enough of the copies to follow any gain roughly."""
        return [0, *range(1, self.rungs, 3)]

    @property
    def longest(self) -> float:
        """The longest smoothing length that the copies can imitate."""
        return 0.67 * math.sqrt(self.times[-1])

    def blurs(self, frequencies: Floats) -> Floats:
        """Each copy's gain, as (frequencies, rungs)."""
        return np.exp(-np.outer(frequencies**2, self.times))

    def weights(self, lengths: Floats, orders: Floats) -> Floats:
        """For each length and order, the weights on the copies that give the `fractional_gain`."""
        scaled = np.r_[0, np.geomspace(0.04 * self.nearest / self.longest, 4, _FREQUENCIES_PER_RUNG * self.rungs)]
        gains, blurs = fractional_gain(lengths, orders, scaled / self.nearest), self.blurs(scaled / self.nearest)
        # GLS leans on the finest scales, so a smoother must be right in relative terms, also where it is tiny.
        # A gain that grows without end can be followed only as far as the sites resolve.
        importance = np.maximum(gains, 1e-4) ** -2.0 * ((orders[:, None] >= 0) | (scaled <= 2))
        products = (blurs[:, :, None] * blurs[:, None, :]).reshape(len(blurs), -1)
        normal = (importance @ products).reshape(-1, self.rungs, self.rungs)
        # The ridge keeps the weights from cancelling wildly, which would magnify the copies' own small errors.
        normal[:, *np.diag_indices(self.rungs)] *= 1 + 1e-8
        return np.linalg.solve(normal, ((importance * gains) @ blurs)[..., None])[..., 0]


def fractional_gain(lengths: Floats, orders: Floats, frequencies: Floats) -> Floats:
    """(1 + (length * frequency)^2)^-order, as (candidates, frequencies)."""
    return np.exp(-orders[:, None] * np.log1p(np.outer(lengths, frequencies) ** 2))
