"""The curve of `s(x)`: a natural cubic spline, penalised by its integrated squared second derivative.

The penalty leaves a straight line free, which is a fixed term. The rest is written so that the penalty is the sum of
the squared coefficients. They are then independent values with one variance, as a group's effects are (Wood 2017).
"""

from dataclasses import dataclass

import numpy as np

from kriglet.arrays import Floats

DEFAULT_KNOTS = 20


@dataclass(frozen=True, eq=False)
class PenalisedSpline:
    knots: Floats
    heights: Floats  # of each basis function at the knots, as (knots, functions)

    @classmethod
    def for_values(cls, values: Floats, knots: int | None = None) -> "PenalisedSpline":
        """Over these values each function is orthogonal to every straight line, and their squares sum to about 1."""
        distinct = np.unique(values)
        places = np.quantile(distinct, np.linspace(0, 1, min(knots or DEFAULT_KNOTS, len(distinct))))
        # With h the gaps, second differences D f = B f'' at the inner knots, and the penalty is f' D' B^-1 D f.
        gaps = np.diff(places) / np.ptp(places)
        differences = np.diff(np.diff(np.eye(len(places)), axis=0) / gaps[:, None], axis=0)
        band = np.diag((gaps[:-1] + gaps[1:]) / 3) + np.diag(gaps[1:-1] / 6, 1) + np.diag(gaps[1:-1] / 6, -1)
        heights = np.linalg.pinv(differences) @ np.linalg.cholesky(band)
        basis, centre, spread = cls(places, heights)(values), values.mean(), values.std()
        level, tilt = basis.mean(axis=0), (values - centre) / spread @ basis / len(values)
        heights = heights - level - np.outer((places - centre) / spread, tilt)
        return cls(places, heights / np.sqrt(np.square(cls(places, heights)(values)).sum(axis=1).mean()))

    def __call__(self, values: Floats) -> Floats:
        """The basis, as (values, functions). Beyond the outer knots each function goes on as a straight line."""
        from scipy.interpolate import CubicSpline

        curve, within = CubicSpline(self.knots, self.heights, bc_type="natural"), values.clip(*self.knots[[0, -1]])
        return np.asarray(curve(within) + (values - within)[:, None] * curve(within, 1))
