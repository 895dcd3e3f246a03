"""The data and some targets together, before anything is known of either."""

from dataclasses import dataclass, replace

import numpy as np

from kriglet.arrays import Floats, Integers
from kriglet.inference.model import Model
from kriglet.model.effects import Setting
from kriglet.prediction.own_effects import OwnEffects
from kriglet.solvers.interface import Solver
from kriglet.solvers.planning import default_solver
from kriglet.solvers.prior import Prior

# There is one factorisation where a fit has dozens, so it can afford more than a fit does.
LARGEST_EXACT, _NEIGHBORS = 4000, 40


@dataclass(frozen=True)
class Joint:
    """Columns for the data have a row for every observation. Those of unrelated replicates are zero."""

    prior: Prior  # of the related rows, and then the targets
    related: Integers
    noise: Floats  # of the related rows, as one column
    rows: int
    size: int

    @classmethod
    def of(
        cls, model: Model, setting: Setting, targets: Floats, own: OwnEffects | None = None, with_data: bool = True
    ) -> "Joint":
        field, solver = model.effects[0], model.specification.solver
        is_related = np.full(len(model.points), with_data)
        if len(model.effects) == 1 and field.across is not None:
            is_related &= np.isin(model.points[:, field.across], targets[:, field.across])
        related, setting = np.flatnonzero(is_related), replace(setting, free=())
        effects = [effect.at(setting, model.nodes) for effect in model.effects]

        def solver_for(sizes: list[int]) -> Solver:
            return solver if solver and solver.alters_covariance else default_solver(sizes, LARGEST_EXACT, _NEIGHBORS)

        parts = list(Prior.of(effects, np.vstack([model.points[related], targets]), solver_for).parts)
        noise = model.observations.error_variance[related] + effects[0].process.noise
        if own:
            parts.append(own.part(related, targets))
            noise = (noise - own.variance).clip(0)
        return cls(Prior(parts), related, noise[:, None], len(model.points), len(related) + len(targets))

    def draw(self, count: int, random: np.random.Generator) -> tuple[Floats, Floats]:
        """Columns of data, with their noise, and of the effects at the targets."""
        values = self.prior.draw(count, random)
        values[: len(self.related)] += np.sqrt(self.noise) * random.standard_normal((len(self.related), count))
        return self._split(values)

    def covariance_with_sums(self, weights: Floats) -> tuple[Floats, Floats]:
        """Of the data, and of the targets, with weighted sums over the targets."""
        return self._split(self.prior.times(np.pad(weights, ((len(self.related), 0), (0, 0)))))

    def data_covariance_times(self, columns: Floats) -> Floats:
        own = columns[self.related]
        product = self.prior.times(np.pad(own, ((0, self.size - len(own)), (0, 0))))
        product[: len(own)] += self.noise * own
        return self._split(product)[0]

    def _split(self, values: Floats) -> tuple[Floats, Floats]:
        at_data = np.zeros((self.rows, values.shape[1]))
        at_data[self.related] = values[: len(self.related)]
        return at_data, values[len(self.related) :]
