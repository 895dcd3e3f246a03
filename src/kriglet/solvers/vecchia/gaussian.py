"""Vecchia's approximation at one setting of the parameters.

Noise spoils the approximation on dense sites, and so does a sum of effects: a few neighbours no longer screen off the
rest. The likelihood's equations stay unbiased all the same. The `prior`, which approximates each effect on its own and
adds the noise afterwards, is far closer to the truth. It gives those equations their errors, and kriging its weights.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial, reduce
from itertools import chain
from operator import add
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from kriglet.arrays import Floats
from kriglet.covariances.tables.pairs import PairFunctions
from kriglet.linalg.conjugate_gradients import ConjugateGradients, dots
from kriglet.linalg.probing import mean_of_probes
from kriglet.model.effect_sum import Covariance, EffectSum, parts_of
from kriglet.runtime.workers import HERE, using
from kriglet.solvers.interface import Detail, Kriged, Kriging, SiteGaussian, Sums
from kriglet.solvers.prior import Factorised, Part, Prior
from kriglet.solvers.vecchia import conditionals
from kriglet.solvers.vecchia.factor import VecchiaFactor
from kriglet.solvers.vecchia.grouped import around_groups
from kriglet.solvers.vecchia.indicators import add_sparse_products
from kriglet.solvers.vecchia.kriging import kriging, simulated_errors
from kriglet.solvers.vecchia.matrix import ShardedMatrix
from kriglet.solvers.vecchia.shards import Parts

if TYPE_CHECKING:
    from kriglet.solvers.vecchia.solver import VecchiaPlan

_HARMLESS_NOISE = 0.2  # as a share of what a site's neighbours leave unexplained
_RIDGE = 1e-11
_LEAST_NOISE = 1e-3  # in a preconditioner, as a share of the groups' variance
# The scores' covariance is a trace, which each simulated data set estimates the better the more rows it has.
_PROBED_VALUES = 500_000
_MOST_ITERATIONS, _LEFT_OF_NOISE = 50, 1e-3


class VecchiaGaussian(SiteGaussian):
    def __init__(self, plan: "VecchiaPlan", covariance: Covariance, known_noise: Floats | None) -> None:
        self.plan, self.covariance, self._known_noise = plan, covariance, known_noise
        self.parts = parts_of(covariance, plan.points.shape[1])
        _ = covariance.functions.program  # so that threads do not each build the tables

    @property
    def noise(self) -> Floats:
        """The variance at each site, without any jitter."""
        known = np.zeros(len(self.plan.points)) if self._known_noise is None else self._known_noise
        return self.covariance.nugget + known

    @property
    def independent_noise(self) -> Floats:
        """All the variance that no other row tells of."""
        return self.noise

    @cached_property
    def factor(self) -> VecchiaFactor:  # type: ignore[override]
        shards, work = self.plan.shards, partial(conditionals.shard_weights, process=self.covariance)
        return VecchiaFactor(ShardedMatrix(shards, shards.workers.keep(work, shards.held, *self._handed_out)))

    @property
    def _handed_out(self) -> list:
        return [self.plan.shards.hand_out(each) for each in (self.plan.points, self._known_noise)]

    def sums(self, columns: Floats, detail: Detail) -> Sums:
        shards, work = self.plan.shards, partial(conditionals.shard_sums, process=self.covariance, detail=detail)
        arrays = *self._handed_out, shards.hand_out(columns), self.plan.shard_weights
        total = reduce(add, shards.workers.run(work, shards.held, *arrays))
        # A sample may miss a rare level of a factor, which would leave the Gram matrix singular.
        return replace(total, gram=total.gram * (1 + _RIDGE * np.eye(columns.shape[2]))) if self.plan.sample else total

    @using(HERE)
    def add_sparse_products(self, projector: sparse.csr_array, columns: Floats, times: float, products: Floats) -> None:
        plan, known = self.plan, self._known_noise
        places, entries = (each.reshape(len(columns), -1) for each in (projector.indices, projector.data))
        for shard, rows, weight in zip(plan.shards.held, plan.shards.members, plan.shard_weights, strict=True):
            noise = None if known is None else known[rows]
            sites = conditionals.kernel_sites(self.covariance, plan.points[rows], noise, columns[rows])
            add_sparse_products(sites, shard.sets, places[rows], entries[rows], times * weight, products)

    def prior(self, by_component: bool = False) -> Prior:
        plan = self.plan
        if plan.effects or plan.has_repeats:
            return Prior.of(self.parts, plan.points, lambda _: plan.solver, by_component)
        [field] = self.parts  # it has a value for each row, so this plan's neighbours serve it too
        fields = field.process.single_components if by_component else [field.process.without_noise]
        return Prior([Part(field.effect, _factorised(plan.at(each))) for each in fields])

    @cached_property
    def prior_by_component(self) -> Prior:
        return self.prior(by_component=True)

    @cached_property
    def simulated_errors(self) -> list[Floats]:
        return simulated_errors(self, self.prior_by_component)

    def meat(self, columns: Floats, with_scores: bool) -> Sums | None:
        if self.plan.sample or self._is_accurate:
            return None
        weights = self.factor.solve(columns.reshape(len(columns), -1))
        del self.factor  # to make room for the prior's
        gram = sum(each.T @ each for each in self._roots(weights, columns.shape[2]))
        del weights
        scores = columns.shape[1] * self._score_covariance() if with_scores and self.covariance.free else None
        return Sums(0.0, np.asarray(gram), information=scores)

    def error_root(self, white: Floats) -> Floats:
        if self._is_accurate:
            return white
        return np.vstack(list(self._roots(self.factor.whitening.times(white, transposed=True), white.shape[1])))

    def kriging(self, columns: Floats, effect: str | None = None, for_draws: bool = False) -> Kriging:
        return kriging(self, columns, effect, for_draws)

    def kriging_from_neighbors(self, columns: Floats, widening: int = 1) -> Kriging:
        """From `widening` times as many sites as the likelihood conditions on."""
        process = self.parts[0].process
        explain = self.kriging_with(columns, process.functions.first)

        def krige(targets: Floats) -> Kriged:
            means, variances = np.empty((len(targets), columns.shape[1])), process.variance_at(targets)
            for some, located in self.plan.surround(targets, widening * self.plan.count):
                kriged, explained = explain(located)
                means[some] = kriged[:, 0]
                variances[some] -= explained
            return Kriged(means, variances.clip(0))

        return krige

    def kriging_with(self, columns: Floats, cross: PairFunctions) -> Callable[[Any], tuple[Floats, Floats]]:
        sites = conditionals.kernel_sites(self.covariance, self.plan.points, self._known_noise, columns)
        return partial(conditionals.krige, sites, cross)

    def denoised(self, columns: Floats) -> Floats | None:
        if not self.averages_widely():
            return None
        search, enough = self.solving(self._whole_prior, columns), _LEFT_OF_NOISE * self.noise.sum()
        search.run(lambda: dots(search.residual, search.residual).max() < enough, _MOST_ITERATIONS)
        return columns - search.residual - self.noise[:, None] * search.solution

    def solving(self, prior: Prior, columns: Floats) -> ConjugateGradients:
        """The search for the columns times the inverse of the prior's covariance plus the noise."""
        noise = self.noise[:, None]
        return ConjugateGradients(lambda some: prior.times(some) + noise * some, self._preconditioner, columns)

    @cached_property
    def _preconditioner(self) -> Callable[[Floats], Floats]:
        plan, fields = self.plan, tuple(part for part in self.parts if part.process.components)
        if not (groups := [part for part in self.parts if not part.process.components]):
            return self.factor.solve
        projector = sparse.hstack(
            [part.effect.project(plan.points)[1] * part.own_nugget**0.5 for part in groups], "csr"
        )
        # Without the groups, rows at one site would differ by nothing unless there is some noise.
        noise = np.maximum(self.noise, _LEAST_NOISE * sum(part.own_nugget * part.effect.mean_square for part in groups))
        without = plan.solver.plan(plan.points, plan.metric, [part.effect for part in fields])
        return around_groups(without.at(EffectSum(fields), noise - self.covariance.nugget).factor, projector)

    def averages_widely(self) -> bool:
        """Whether the noise is well above what kriging leaves unknown of the field between neighbouring sites."""
        points, process, stride = self.plan.points, self.parts[0].process, 1 + len(self.plan.points) // 200
        if len(points) <= self.plan.count or not self.noise.any():
            return False
        between = self.plan.locate((points[:-1:stride] + points[1::stride]) / 2)
        explained = self.kriging_with(points[:, :0], process.functions.first)(between)[1]
        return bool(np.median(self.noise[::stride]) > 2 * np.median(process.variance_at(between[0]) - explained))

    @cached_property
    def _is_accurate(self) -> bool:
        """Whether the factor is as good as the prior."""
        if len(self.plan.points) <= self.plan.count + 1:
            return True
        share = float(np.mean(self.independent_noise * self.factor.whitening.diagonal() ** 2))
        return len(self.parts) == 1 and share <= _HARMLESS_NOISE

    @cached_property
    def _whole_prior(self) -> Prior:
        return self.prior()

    def _roots(self, weights: Floats, count: int) -> Iterator[Floats]:
        """Sets of `count` columns, whose Gram matrices add up to the true covariance of weighted sums of the data."""
        for root in chain(self._whole_prior.roots(weights), [np.sqrt(self.noise)[:, None] * weights]):
            yield root.reshape(root.size // max(count, 1), count)

    def _score_covariance(self) -> Floats:
        """The scores y' A y / 2 and y' B y / 2 have the covariance tr(A C B C) / 2, the mean of (A y)' C (B y) / 2."""
        return mean_of_probes(self._probe_scores, most=_PROBED_VALUES // len(self.plan.points))

    def _probe_scores(self, count: int, random: np.random.Generator) -> Floats:
        """(A y)' C (B y) / 2 for simulated data y, as (count, directions, directions)."""
        shards, data = self.plan.shards, self._whole_prior.draw(count, random)
        data += np.sqrt(self.noise)[:, None] * random.standard_normal(data.shape)
        work = partial(conditionals.shard_weight_derivatives, process=self.covariance)
        parts = shards.workers.run(work, shards.held, *self._handed_out, Parts(data, shards.members))
        weighed = shards.joined(parts, shards.members)
        del parts
        roots = self._roots(weighed.reshape(shards.sites, -1), weighed.shape[2])
        by_probe = (each.reshape(-1, *weighed.shape[1:]).transpose(1, 0, 2) for each in roots)
        return np.asarray(sum(each.transpose(0, 2, 1) @ each for each in by_probe)) / 2


def _factorised(gaussian: VecchiaGaussian) -> Factorised:
    def colour(columns: Floats, transposed: bool) -> Floats:
        return gaussian.factor.colour(columns, transposed)

    return Factorised(len(gaussian.plan.points), colour, gaussian.kriging_from_neighbors)
