"""The posterior of the trend and the effects: means, variances and draws of linear functions of them.

This is universal kriging. The coefficients' error is written as *loadings* times independent unit normals. Given the
coefficients, the effects are kriged from the residuals, and the loadings are kriged along with them.

A default fit amends each target's mean and variance. Sums and draws follow: they take the amended means, and kriging's
errors, each scaled to its amended variance.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kriglet.arrays import Floats, Integers
from kriglet.covariances.parameters import NUGGET
from kriglet.domains.layout import spatial_order
from kriglet.errors import KrigletWarning
from kriglet.formula.design_info import NewSites
from kriglet.formula.observations import Observations
from kriglet.inference.gls import Estimate
from kriglet.inference.model import Model
from kriglet.inference.stacking import CoarseFit
from kriglet.model.effects import FIELD
from kriglet.prediction.averages.batches import in_batches
from kriglet.prediction.averages.kriged_sums import KrigedSums, SumKriging
from kriglet.prediction.coarse_fits import Thinning
from kriglet.prediction.draws import Errors, Sampler
from kriglet.prediction.joint import Joint
from kriglet.prediction.mixture import members, mixed
from kriglet.prediction.own_effects import OwnEffects
from kriglet.runtime.progress import progress
from kriglet.runtime.threads import parallel_map, spans
from kriglet.runtime.workers import HERE, current_workers
from kriglet.solvers.interface import Gaussian, Kriging

_MOST_TARGETS, _MOST_VALUES = 50_000, 2_000_000  # at once


class Targets(NamedTuple):
    """Each is `offset + design @ coefficients`, plus the effects at its point."""

    points: Floats
    design: Floats
    offset: Floats

    @classmethod
    def of(cls, model: Model, rows: NewSites | Observations) -> "Targets":
        return cls(model.points_of(rows), rows.design, rows.offset)

    def take(self, some: Integers | slice) -> "Targets":
        return Targets(self.points[some], self.design[some], self.offset[some])


class Moments(NamedTuple):
    mean: Floats
    variance: Floats
    plain_variance: Floats  # that of universal kriging with the estimated covariance

    @property
    def scale(self) -> Floats:
        """What turns the error of universal kriging into one of the amended variance."""
        ones = np.ones_like(self.variance)
        return np.sqrt(np.divide(self.variance, self.plain_variance, out=ones, where=self.plain_variance > 0))


@dataclass(frozen=True, eq=False)
class Posterior:
    model: Model
    estimate: Estimate
    effect: str | None = None  # if set, targets have only this effect
    keeps_nugget: bool = False  # whether the nugget is a site's own effect, and so a part of the targets
    is_rough: bool = False  # whether near sites may stand in for all, which lengthens the errors by a few percent

    def __reduce__(self) -> tuple:
        return Posterior, (self.model, self.estimate, self.effect, self.keeps_nugget, self.is_rough)

    def moments(self, targets: Targets) -> tuple[Floats, Floats]:
        """Each target's mean and variance."""
        return self._all_moments(targets)[:2]

    def moments_of_sums(self, targets: Targets, weights: sparse.csr_array) -> tuple[Floats, Floats]:
        """For each row of `weights`, the weighted sum of the targets' means, and its mean squared error."""
        tiles, by_target = self._tiles(targets.points, current_workers(len(targets.points)).tasks), weights.tocsc()
        results = current_workers(len(targets.points)).stream(Posterior._terms_of_sums, self, map(targets.take, tiles))
        scale, sums = np.empty(len(targets.points)), np.zeros((weights.shape[0], 1 + self._from_design.shape[1]))
        with progress("predicting", "sites", total=len(scale)) as advance:
            for tile, (scale[tile], terms) in zip(tiles, results, strict=True):
                sums += by_target[:, tile] @ terms
                advance(len(tile))
        weights = sparse.csr_array(weights * scale)
        kriged, unexplained = self._kriged_sums(targets.points, weights)
        best = weights @ (targets.offset + targets.design @ self.estimate.coefficients) + kriged
        # An approximate solver leaves errors in the means that are slight at a site, but need not average out.
        return sums[:, 0], np.square(sums[:, 2:]).sum(axis=1) + unexplained + (sums[:, 1] - best) ** 2

    def sampler(self, targets: Targets, conditional: bool = True) -> Sampler:
        """Unconditional draws are of fresh effects, with the coefficients at their estimates."""
        count, prepare = len(targets.points), partial(self._errors, targets, conditional)
        if not conditional:
            trend = targets.offset + targets.design @ self.estimate.coefficients
            return Sampler(trend, None, np.ones(count), count, prepare)
        found = self._all_moments(targets)
        return Sampler(found.mean, found.variance, found.scale, len(self.model.points) + count, prepare)

    def _errors(self, targets: Targets, conditional: bool) -> Errors:
        """Conditional ones are those that kriging makes on simulated copies of the data (Matheron's rule)."""
        joint = Joint.of(self.model, self.estimate.setting, targets.points, self._own_effects, with_data=conditional)
        if not conditional:
            return lambda count, random: joint.draw(count, random)[1]
        tiles, root = self._tiles(targets.points), self.estimate.covariance_root

        def draw(count: int, random: np.random.Generator) -> Floats:
            data, values = joint.draw(count, random)
            coefficients = root @ random.standard_normal((len(root), count))
            values += targets.design @ coefficients
            kriging = self._kriging_of(data + self.model.observations.design @ coefficients, for_draws=True)
            for tile in tiles:
                values[tile] -= kriging(targets.points[tile]).means
            return values

        return draw

    @cached_property
    def gaussian(self) -> Gaussian:
        """With several effects, kriging's errors may be dear to set up, so they are kept with the fit."""
        model, setting = self.model, self.estimate.setting
        if len(model.effects) > 1:
            return HERE.remember(partial(model.gaussian, setting), model, self.estimate)
        if self.is_rough and model.plan.solver.neighbors_kept(len(model.sites)) and model.plan.rough:
            return model.plan.rough.at(replace(setting, free=()), model.noise)
        return model.gaussian(setting)

    @cached_property
    def _from_design(self) -> Floats:
        """The coefficients, then their loadings."""
        return np.column_stack([self.estimate.coefficients, self.estimate.covariance_root])

    @cached_property
    def columns(self) -> Floats:
        """At the data: the expected trend less the response, then the trend's loadings."""
        columns = self.model.observations.design @ self._from_design
        columns[:, 0] -= self.model.observations.adjusted
        return columns

    @cached_property
    def _own_effects(self) -> OwnEffects | None:
        setting = self.estimate.setting
        has_any = self.keeps_nugget or (setting.unresolved and self.effect in (None, FIELD))
        return OwnEffects(self.model, setting, self.keeps_nugget) if has_any else None

    @cached_property
    def _kriging(self) -> Kriging:
        return self._kriging_of(self.columns, for_draws=False)

    def _kriging_of(self, columns: Floats, for_draws: bool) -> Kriging:
        kriging = self.gaussian.kriging(columns, self.effect, for_draws)
        return self._own_effects.kriging(self.gaussian, columns, kriging) if self._own_effects else kriging

    def _tiles(self, points: Floats, fewest: int = 1) -> list[Integers]:
        """Targets that are near each other and, as far as can be, in one replicate."""
        if not len(points):
            return []
        field = self.model.effects[0]
        order = spatial_order(points[:, : field.dimension])
        if field.across is not None:
            order = order[np.argsort(points[order, field.across], kind="stable")]
        size = min(_MOST_TARGETS, 1 + _MOST_VALUES // self._from_design.shape[1], -(-len(order) // fewest))
        return [order[some] for some in spans(len(order), size)]

    def _loadings(self, targets: Targets) -> tuple[Floats, Floats]:
        """Each target's mean followed by its error's loadings; and the rest of its error's variance."""
        kriged, rest = self._kriging(targets.points)
        loadings = targets.design @ self._from_design - kriged
        loadings[:, 0] += targets.offset
        return loadings, rest

    @cached_property
    def _members(self) -> list["Posterior"]:
        return [replace(self, estimate=each) for each in members(self.model, self.estimate)]

    @cached_property
    def _coarse_maps(self) -> list["CoarseMap"]:
        stacking = self.estimate.stacking
        return CoarseMap.of(self.model, self.estimate, stacking.fits) if stacking else []

    def _all_moments(self, targets: Targets) -> Moments:
        found, workers = np.empty((len(Moments._fields), len(targets.points))), current_workers(len(targets.points))
        tiles = self._tiles(targets.points, workers.tasks)
        results = workers.stream(Posterior._moments, self, map(targets.take, tiles))
        with progress("predicting", "sites", total=len(targets.points)) as advance:
            for tile, result in zip(tiles, results, strict=True):
                found[:, tile] = result
                advance(len(tile))
        return Moments(*found)

    def _moments(self, targets: Targets) -> Moments:
        return self._amended(targets, *self._loadings(targets))

    def _amended(self, targets: Targets, loadings: Floats, rest: Floats) -> Moments:
        plain = loadings[:, 0], np.square(loadings[:, 1:]).sum(axis=1) + rest
        if not self.estimate.alternatives:
            return self._stacked(targets, Moments(*plain, plain[1]))
        averaged = mixed(self.estimate, (each._moments(targets)[:2] for each in self._members))
        return self._stacked(targets, Moments(*averaged, plain[1]))

    def _stacked(self, targets: Targets, found: Moments) -> Moments:
        if self.effect is not None or (stacking := self.estimate.stacking) is None:
            return found
        of_field = (found.plain_variance - self.keeps_nugget * self.estimate.setting.values[NUGGET.of()]).clip(0)
        mean, isolation = found.mean.copy(), np.sqrt(of_field)
        for coarse, weights in zip(self._coarse_maps, stacking.weights_at(isolation), strict=True):
            if len(some := np.flatnonzero(weights)):
                mean[some] += weights[some] * (coarse.means(targets.take(some)) - found.mean[some])
        share = np.divide(of_field, found.plain_variance, out=np.zeros_like(of_field), where=of_field > 0)
        return found._replace(mean=mean, variance=found.variance * (1 + share * (stacking.inflation_at(isolation) - 1)))

    def _terms_of_sums(self, targets: Targets) -> tuple[Floats, Floats]:
        """Each target's scale; and its amended mean, followed by its scaled plain mean and loadings."""
        loadings, rest = self._loadings(targets)
        found = self._amended(targets, loadings, rest)
        return found.scale, np.column_stack([found.mean, found.scale[:, None] * loadings])

    @cached_property
    def _sum_kriging(self) -> SumKriging:
        given = self.model, self.estimate.setting, self._own_effects, -self.columns[:, 0]
        return SumKriging(*given, self.gaussian.solve)

    def _kriged_batch(self, batch: tuple[Floats, sparse.csr_array]) -> KrigedSums:
        return self._sum_kriging(*batch)

    def _kriged_sums(self, points: Floats, weights: sparse.csr_array) -> Floats:
        """The means and variances of simple kriging, as two rows."""
        found, is_settled = np.zeros((2, weights.shape[0])), True
        batches = list(in_batches(weights, points[:, : self.model.effects[0].dimension], len(self.model.points)))
        pieces = ((points[each.targets], each.weights) for each in batches)
        results = current_workers().stream(Posterior._kriged_batch, self, pieces)
        with progress("averaging", "groups", total=weights.shape[0]) as advance:
            for batch, kriged in zip(batches, results, strict=True):
                found[:, batch.sums], is_settled = kriged[:2], is_settled and kriged.is_settled
                advance(len(batch.sums))
        if not is_settled:
            message = "Some standard errors of averages were still falling when the search ended, and are too large."
            warnings.warn(message, KrigletWarning, stacklevel=6)
        return found


class CoarseMap(NamedTuple):
    residuals: list[Posterior]  # from each sample of the rows
    trend: Floats

    @classmethod
    def of(cls, model: Model, estimate: Estimate, fits: Sequence[CoarseFit]) -> list["CoarseMap"]:
        thinning, maps = Thinning(model), []
        for fit in fits:
            simple = replace(
                estimate.plain, setting=fit.setting, coefficients=np.empty(0), covariance_root=np.empty((0, 0))
            )
            maps.append(cls([Posterior(each, simple) for each, _ in thinning.samples(fit.share)], thinning.trend))
        return maps

    def means(self, targets: Targets) -> Floats:
        of_residuals = Targets(targets.points, targets.design[:, :0], targets.offset + targets.design @ self.trend)
        return np.mean(parallel_map(lambda each: each._loadings(of_residuals)[0][:, 0], self.residuals), axis=0)
