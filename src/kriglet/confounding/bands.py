"""Covariates split into bands of scale, which add up to them. The bands are made anew whenever they are wanted."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from kriglet.arrays import Floats, Integers
from kriglet.confounding.blurs.blurred_covariates import BlurredCovariate
from kriglet.confounding.blurs.scale_space import Ladder
from kriglet.confounding.other_terms import NEGLIGIBLE, Span
from kriglet.inference.model import Model
from kriglet.runtime.threads import spans

_BANDS_IN_GROUP = 3
# In the test: that of the first direction, as a squared t, and the weight of a smooth's bend beside it.
_HEAD_START, _SHARE_OF_BEND = 10, 0.25


@dataclass(frozen=True)
class Bands:
    """A covariate's columns of the design, recombined into uncorrelated directions and split by scale.

    The first direction is the closest to the covariate itself. Each is scaled so that, once kriged, it would explain
    all of the response's spread with a slope of 1.
    """

    covariate: BlurredCovariate
    ladder: Ladder
    mixing: Floats  # from the directions' slopes to those of the curves
    remainders: dict[int, Floats]  # for some curves, the part of their mean that the other terms cannot absorb
    pivot: Floats  # how all coefficients move with the columns' slopes, if the fit at the covariate's mean is to stay
    others: Floats  # an orthonormal basis of the other terms, in the coordinates of the model's regression

    @classmethod
    def of(cls, model: Model, covariate: BlurredCovariate, ladder: Ladder) -> "Bands":
        design, in_design, count = model.observations.design, covariate.in_design, len(covariate.curves)
        others, regression = np.delete(np.arange(design.shape[1]), in_design), model.regression
        basis = regression.columns[:, :-1]
        rotation, triangle = linalg.qr(regression.triangle[:, others], mode="economic", check_finite=False)

        def cleared(values: Floats) -> Floats:
            return values - basis @ (rotation @ (rotation.T @ (basis.T @ values)))

        # The other terms absorb a curve's mean times its multiplier. What they cannot absorb joins the widest band.
        pivot, remainders = np.eye(design.shape[1])[:, in_design], {}
        for k, curve in enumerate(covariate.curves[: len(in_design)]):
            multiplier = np.ones(len(design)) if curve.multiplier is None else curve.multiplier
            absorbed = rotation.T @ (basis.T @ multiplier)
            pivot[others, k] = -curve.sample_mean * np.linalg.solve(triangle, absorbed)
            left = multiplier - basis @ (rotation @ absorbed)
            if np.linalg.norm(left) > NEGLIGIBLE * np.linalg.norm(multiplier):
                remainders[k] = curve.sample_mean * left

        curves = cls(covariate, ladder, np.eye(count), remainders, pivot, rotation)
        kriged = linalg.qr(cleared(curves._combined(np.zeros(1, dtype=int), np.eye(2, 1))), mode="r")[0][:count]
        explained = regression.projection - rotation @ (rotation.T @ regression.projection)
        mixing = np.linalg.inv(kriged) * math.hypot(*explained, np.linalg.norm(regression.columns[:, -1]))
        if count > 1:
            itself = np.linalg.lstsq(cleared(design[:, in_design]), cleared(covariate.values), rcond=None)[0]
            mixing = mixing @ linalg.qr((kriged[:, : len(in_design)] @ itself)[:, None])[0]
        return replace(curves, mixing=mixing)

    @property
    def in_design(self) -> list[int]:
        return self.covariate.in_design

    @property
    def to_slopes(self) -> Floats:
        """From the directions' slopes to those of the design's columns."""
        return self.mixing[: len(self.in_design)]

    @property
    def directions(self) -> int:
        return len(self.mixing)

    def copies(self) -> Floats:
        """A few blurred copies of each direction."""
        rungs = self.ladder.few_rungs
        return self._combined(rungs, np.eye(len(rungs) + 1, len(rungs)))

    def columns(self) -> Floats:
        """Each direction's bands and its nugget, which is what kriging leaves of it; then a spare column."""
        rungs = self.ladder.rungs
        differences = np.eye(rungs + 1) - np.eye(rungs + 1, k=-1)
        differences[rungs, rungs - 1], differences[0, rungs] = 0, -1
        return self._combined(np.arange(rungs), differences, spare=1)

    def plain_gram(self, model: Model, columns: Floats) -> Floats:
        """Of the first direction's bands and nugget, with the other terms taken out."""
        first = columns[:, : self.ladder.rungs + 1]
        projection = self.others.T @ (model.regression.columns[:, :-1].T @ first)
        return first.T @ first - projection.T @ projection

    @property
    def to_copies(self) -> Floats:
        """The weights on the `columns` that give the `copies`."""
        return self._for_each_direction(np.pad(self.ladder.few_copies, ((0, 1), (0, 0))))

    def _combined(self, rungs: Integers, weights: Floats, spare: int = 0) -> Floats:
        """For each direction, combinations of its copies at these rungs and of itself."""

        padding = (0, 0), (0, spare)
        single = np.pad(self.mixing[0, 0] * weights, padding)

        def combine(block: Floats, rows: Integers) -> Floats:
            for k, remainder in self.remainders.items():
                block[:, k] += remainder[rows, None]
            if self.directions == 1:
                return block[:, 0] @ single
            combined = (self.mixing.T @ block).reshape(-1, len(weights)) @ weights
            return np.pad(combined.reshape(len(block), -1), padding)

        return self.covariate.columns(rungs, self.directions * weights.shape[1] + spare, combine)

    def inaccurate(self, first_accurate: int) -> Floats:
        """Weights on the columns that give each nugget and groups of the finest bands, if any band is inaccurate."""
        identity = np.eye(self.ladder.rungs + 1)
        groups = [identity[:, some].sum(axis=1) for some in spans(first_accurate, _BANDS_IN_GROUP)]
        return self._for_each_direction(np.column_stack([identity[:, -1], *groups]) if groups else identity[:, :0])

    def _for_each_direction(self, weights: Floats) -> Floats:
        """From weights on one direction's bands and nugget to weights on all columns."""
        return np.pad(np.kron(np.eye(self.directions), weights), ((0, 1), (0, 0)))

    def gls(self, white_design: Span, white_response: Floats) -> Floats | None:
        """The directions' slopes and their errors, if there are several. GLS has none for the bend of a smooth."""
        if not 1 < self.directions == len(self.in_design):
            return None
        root = np.linalg.solve(self.to_slopes, np.linalg.inv(white_design.coordinates)[self.in_design])
        return np.array([root @ (white_design.basis.T @ white_response), np.linalg.norm(root, axis=1)])

    def shares_in_test(self, gls: Floats | None) -> Floats:
        """For each of the `copies`. Idle interactions and powers must not drown a mismatch of the main effect.

        So a direction counts by its squared t under GLS, which is independent of the residuals that are tested.
        """
        further = self.directions - 1
        if gls is None:
            shares = np.r_[1, np.full(further, _SHARE_OF_BEND)]
        else:
            shares = np.square(gls[0] / gls[1]) + np.r_[_HEAD_START, np.full(further, 1 / further)]
        return np.repeat(shares / shares.max(), self.ladder.few_copies.shape[1])
