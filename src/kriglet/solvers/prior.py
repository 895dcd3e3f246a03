"""The effects before any data, at some rows: their draws, and products with their covariance.

Each effect is handled on its own, at its distinct points and without noise. That is where Vecchia's approximation
is at its best, since a few neighbours then screen off the rest. The sum can be multiplied with, but not factorised.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import cast

import numpy as np
import pandas as pd
from scipy import sparse

from kriglet.arrays import Floats
from kriglet.covariances.nodal.process import NodalProcess
from kriglet.covariances.process import JITTER, Process
from kriglet.model.effects import FIELD, Effect, EffectProcess, Setting
from kriglet.model.sampling import Sampling
from kriglet.solvers.blocks import Blocks
from kriglet.solvers.interface import Kriged, Kriging, Solver
from kriglet.solvers.nodal_prior import OnNodes
from kriglet.solvers.replicates import ReplicatePlan
from kriglet.solvers.values import Values


@dataclass(frozen=True)
class Part:
    """An effect, or a component of one. The rows get `projector @ values`; without a projector, the values."""

    effect: Effect
    values: Values
    projector: sparse.csr_array | None = None

    def loaded(self, effect: Effect, points: Floats) -> "Part":
        """Independent values of the same kind, under an effect that differs only in its multipliers."""
        assert self.projector is not None
        return Part(effect, self.values, sparse.csr_array(self.projector * effect.multipliers(points)[:, None]))

    def to_rows(self, values: Floats) -> Floats:
        return values if self.projector is None else self.projector @ values

    def from_rows(self, columns: Floats) -> Floats:
        return columns if self.projector is None else self.projector.T @ columns

    def covariance_with(self, weights: Floats) -> Floats:
        """Of the values with weighted sums over the rows."""
        return self.values.times(self.from_rows(weights))

    def kriging(self, values: Floats) -> Kriging:
        """At other rows, given the values."""
        krige = self.values.kriging(values)

        def at_rows(targets: Floats) -> Kriged:
            (means, variances), multipliers = krige(self.effect.keys(targets)), self.effect.multipliers(targets)
            return Kriged(means * multipliers[:, None], variances * multipliers**2)

        return at_rows


@dataclass(frozen=True)
class Prior:
    parts: Sequence[Part]

    @classmethod
    def of(
        cls,
        effects: Sequence[EffectProcess],
        points: Floats,
        solver_for: Callable[[list[int]], Solver],
        by_component: bool = False,
    ) -> "Prior":
        """`solver_for` chooses by the numbers of sites that are factorised together."""
        parts: list[Part] = []
        for each in effects:
            effect, process = each.effect, each.process
            if effect.has_samples:
                for latent, loadings in each.latent_effects():
                    own = cls.of([latent], points, solver_for).parts
                    parts += own if loadings is None else [a.loaded(b, points) for a in own for b in loadings]
                continue
            keys, projector = effect.project(points)
            if each.own_nugget or not process.components:
                parts.append(Part(effect, Independent(keys, each.own_nugget), projector))
            if isinstance(process, NodalProcess):
                parts.append(
                    Part(effect, OnNodes(effect.on_keys, cast(NodalProcess, process.without_noise), keys), projector)
                )
            elif process.components:
                fields = process.single_components if by_component else [process.without_noise]
                factorised = _factorised(effect.on_keys, fields, process.metric, keys, solver_for)
                parts += [Part(effect, values, projector) for values in factorised]
        return cls(parts)

    def draw(self, count: int, random: np.random.Generator) -> Floats:
        return reduce(np.add, (part.to_rows(part.values.draw(count, random)) for part in self.parts))

    def times(self, columns: Floats) -> Floats:
        """The covariance of the rows, times the columns."""
        return reduce(np.add, (part.to_rows(part.covariance_with(columns)) for part in self.parts))

    def roots(self, weights: Floats) -> Iterator[Floats]:
        """Sets of columns, whose Gram matrices add up to the covariance of the weighted sums over the rows."""
        return (part.values.root(part.from_rows(weights)) for part in self.parts)


@dataclass(frozen=True)
class Factorised(Values):
    """A field, by a root of its covariance."""

    size: int
    colour: Callable[[Floats, bool], Floats]
    kriging: Callable[[Floats], Kriging]  # type: ignore[assignment]

    def draw(self, count: int, random: np.random.Generator) -> Floats:
        return self.colour(random.standard_normal((self.size, count)), False)

    def times(self, columns: Floats) -> Floats:
        return self.colour(self.root(columns), False)

    def root(self, columns: Floats) -> Floats:
        return self.colour(columns, True)


def _factorised(
    effect: Effect, fields: list[Process], metric: Floats, keys: Floats, solver_for: Callable[[list[int]], Solver]
) -> Iterator[Factorised]:
    """The fields share one plan."""
    blocks = Blocks([field := replace(effect, name=FIELD)])
    sampling = Sampling.of(blocks.points(keys), blocks.labels(keys), dimension=effect.dimension)
    solver = solver_for([len(layout.rows) for layout in sampling.layouts])
    plan = ReplicatePlan.of(solver, [field], sampling, sampling, metric)
    for process in fields:
        # Where covariates raise the variance, the jitter must rise with it.
        jitter = JITTER * process.variance_at(effect.places(keys)) if process.covariates else None
        gaussian = plan.at(Setting(process.values, jitter=JITTER), jitter)
        yield Factorised(len(keys), gaussian.colour, gaussian.kriging)


@dataclass(frozen=True)
class Independent(Values):
    keys: Floats
    variance: float

    def draw(self, count: int, random: np.random.Generator) -> Floats:
        return self.root(random.standard_normal((len(self.keys), count)))

    def times(self, columns: Floats) -> Floats:
        return self.variance * columns

    def root(self, columns: Floats) -> Floats:
        return self.variance**0.5 * columns

    def kriging(self, columns: Floats) -> Kriging:
        known = pd.MultiIndex.from_arrays(self.keys.T)

        def look_up(keys: Floats) -> Kriged:
            found = known.get_indexer(pd.MultiIndex.from_arrays(keys.T))
            return Kriged(columns[found] * (found >= 0)[:, None], self.variance * (found < 0))

        return look_up
