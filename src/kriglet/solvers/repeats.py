"""Rows at the same point, such as the children of one village, reduced to their mean around any solver.

With m rows at a point and noise of variance t in each, their mean has the noise t / m, and their deviations from it
are independent of all else. That is exact. It spares the exact solver most of its work, and keeps Vecchia's neighbours
from all being rows of one site.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kriglet.arrays import Floats, Integers
from kriglet.model.effect_sum import Covariance
from kriglet.solvers.interface import (
    SMALLEST_PIVOT,
    Detail,
    Factor,
    Kriging,
    SingularCovariance,
    SiteGaussian,
    SitePlan,
    Sums,
    gram_over_replicates,
)

_LEAST_SPARED = 0.2  # of the rows


def first_rows(points: Floats) -> Integers:
    """Where each run of equal points starts; or every row, if so few repeat that reducing them is not worth it."""
    firsts = np.flatnonzero(np.r_[True, (points[1:] != points[:-1]).any(axis=1)])
    return firsts if len(firsts) <= (1 - _LEAST_SPARED) * len(points) else np.arange(len(points))


def plan_with_repeats(plan: Callable[[Floats], SitePlan], points: Floats) -> SitePlan:
    """The points are in spatial order, so that equal ones are adjacent."""
    if len(firsts := first_rows(points)) == len(points):
        return plan(points)
    return _RepeatsPlan(plan(points[firsts]), firsts, np.diff(firsts, append=len(points)))


@dataclass(frozen=True, eq=False)
class _RepeatsPlan(SitePlan):
    of_means: SitePlan
    firsts: Integers
    counts: Integers

    def rough(self) -> SitePlan:
        return self if (rough := self.of_means.rough()) is self.of_means else replace(self, of_means=rough)

    def at(self, covariance: Covariance, noise: Floats | None = None) -> SiteGaussian:
        assert noise is None, "rows with noise of their own are not reduced"
        return _RepeatsGaussian(self, covariance)

    def sum(self, columns: Floats) -> Floats:
        return np.add.reduceat(columns, self.firsts)

    def mean(self, columns: Floats) -> Floats:
        return (self.sum(columns).T / self.counts).T

    def spread(self, columns: Floats) -> Floats:
        """From the points to their rows."""
        return np.repeat(columns, self.counts, axis=0)

    def deviations(self, columns: Floats) -> Floats:
        return columns - self.spread(self.mean(columns))


class _RepeatsGaussian(SiteGaussian, Factor):
    """A whitened column holds the whitened deviations, plus each point's whitened mean spread evenly over its rows."""

    def __init__(self, plan: _RepeatsPlan, covariance: Covariance) -> None:
        self._plan, self._covariance, self._noise = plan, covariance, covariance.noise
        self._counts, self._spare = plan.counts[:, None], int(plan.counts.sum()) - len(plan.counts)

    @cached_property
    def _means(self) -> SiteGaussian:
        if not self._noise > SMALLEST_PIVOT * self._covariance.variance:
            raise SingularCovariance
        return self._plan.of_means.at(self._covariance, self._covariance.nugget * (1 / self._plan.counts - 1))

    @property
    def factor(self) -> Factor:  # type: ignore[override]
        return self

    def sums(self, columns: Floats, detail: Detail) -> Sums:
        (_, replicates, count), noise = columns.shape, self._noise
        found, deviations = self._means.sums(self._plan.mean(columns), detail), self._plan.deviations(columns)
        squares, spare = gram_over_replicates(count, deviations, deviations) / noise, replicates * self._spare
        log_det = found.log_det + spare * np.log(noise) + replicates * np.log(self._counts).sum()
        if found.log_det_derivatives is None or found.gram_derivatives is None:
            return Sums(log_det, found.gram + squares)
        # The last direction must be the means' share of the noise, over t. That is their whole covariance less the
        # effects', which is the direction before. Along the whole covariance, all derivatives are known.
        points, traces, grams = replicates * len(self._counts), found.log_det_derivatives, found.gram_derivatives
        traces = np.r_[traces[:-1], points]
        information = None if found.information is None else found.information.copy()
        if information is not None:
            information[-1] = information[:, -1] = traces / 2
        chain = np.eye(len(traces))
        chain[-1, -2:] = np.array([-1, 1]) / noise
        between = Sums(log_det, found.gram, traces, np.r_[grams[:-1], [-found.gram]], information).along(chain)
        last = np.eye(len(traces))[-1] / noise
        within = Sums(0.0, squares, spare * last, -np.multiply.outer(last, squares), spare * np.outer(last, last) / 2)
        return between + within

    def meat(self, columns: Floats, with_scores: bool) -> Sums | None:
        if (found := self._means.meat(self._plan.mean(columns), with_scores)) is None:
            return None
        deviations, scores = self._plan.deviations(columns), found.information
        if scores is not None:  # the deviations tell nearly all that is known of the noise
            scores = scores.copy()
            scores[-1] *= (share := np.mean(1 / self._counts))
            scores[:, -1] *= share
            scores[-1, -1] += columns.shape[1] * self._spare / (2 * self._noise**2)
        squares = gram_over_replicates(columns.shape[2], deviations, deviations) / self._noise
        return Sums(0.0, found.gram + squares, information=scores)

    def error_root(self, white: Floats) -> Floats:
        return np.vstack([self._plan.deviations(white), self._means.error_root(self._white_means(white))])

    def kriging(self, columns: Floats, effect: str | None = None, for_draws: bool = False) -> Kriging:
        return self._means.kriging(self._plan.mean(columns), effect, for_draws)

    def whiten(self, columns: Floats) -> Floats:
        of_means = self._means.factor.whiten(self._plan.mean(columns)) / np.sqrt(self._counts)
        return self._plan.deviations(columns) / np.sqrt(self._noise) + self._plan.spread(of_means)

    def colour(self, columns: Floats, transposed: bool = False) -> Floats:
        of_means: Floats
        if transposed:
            of_means = self._means.factor.colour(self._plan.sum(columns), transposed) / np.sqrt(self._counts)
        else:
            of_means = self._means.factor.colour(self._white_means(columns))
        return self._plan.deviations(columns) * np.sqrt(self._noise) + self._plan.spread(of_means)

    def solve(self, columns: Floats) -> Floats:
        of_means = self._means.factor.solve(self._plan.mean(columns)) / self._counts
        return self._plan.deviations(columns) / self._noise + self._plan.spread(of_means)

    def inverse_diagonal(self) -> Floats:
        counts = self._plan.counts
        return self._plan.spread(self._means.factor.inverse_diagonal() / counts**2 + (1 - 1 / counts) / self._noise)

    def _white_means(self, white: Floats) -> Floats:
        return self._plan.sum(white) / np.sqrt(self._counts)
