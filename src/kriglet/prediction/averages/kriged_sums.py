"""Simple kriging of weighted sums of the effects, with the variance w'Cw - c'V^-1 c (block kriging).

That is a small difference of large numbers, so V must come from the very same covariance as C and c. A sum over few
targets takes all three pair by pair. The others share a sparse prior of rows and targets, and conjugate gradients.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kriglet.arrays import Floats, Integers
from kriglet.inference.model import Model
from kriglet.linalg.conjugate_gradients import ConjugateGradients, dots
from kriglet.linalg.lanes import whole_lanes
from kriglet.model.effects import Setting
from kriglet.prediction.averages.batches import Batch
from kriglet.prediction.averages.dense_sums import DenseSums
from kriglet.prediction.joint import Joint
from kriglet.prediction.own_effects import OwnEffects
from kriglet.runtime.threads import map_within_memory, spans

_VALUES_AT_ONCE = 2_000_000
_TOLERANCE, _ROUNDING, _MOST_STEPS = 1e-3, 1e-12, 300


class KrigedSums(NamedTuple):
    means: Floats
    variances: Floats
    is_settled: bool  # if not, some variances are too large


class SumKriging:
    """From `residuals` at the model's rows. `solve` is roughly V^-1 times some columns."""

    def __init__(
        self,
        model: Model,
        setting: Setting,
        own: OwnEffects | None,
        residuals: Floats,
        solve: Callable[[Floats], Floats],
    ) -> None:
        self._model, self._setting, self._own, self._residuals, self._solve = model, setting, own, residuals, solve

    def __call__(self, points: Floats, weights: sparse.csr_array) -> KrigedSums:
        found, is_settled = np.full((2, weights.shape[0]), np.nan), True
        if self._dense:
            found = self._dense(points, weights)
        if len(rest := np.flatnonzero(np.isnan(found[1]))):
            batch = Batch.of(weights).take(rest)
            joint = Joint.of(self._model, self._setting, points[batch.targets], self._own)
            # One step makes the factors now, or each search would make its own. A column of zeros would need none.
            is_related = np.isin(np.arange(joint.rows), joint.related)
            joint.data_covariance_times(self._solve(is_related[:, None].astype(float)))

            def search(some: slice) -> bool:
                return self._search(joint, batch.weights[some].T.toarray(order="C"), rest[some], found)

            length = max(joint.size, joint.rows)
            at_once = whole_lanes(1 + _VALUES_AT_ONCE // length)
            is_settled = all(map_within_memory(search, spans(len(rest), at_once), length * at_once))
        return KrigedSums(found[0], found[1].clip(0), is_settled)

    @cached_property
    def _dense(self) -> DenseSums | None:
        """On nodes, or under a taper, the covariance of a pair is not what a formula gives."""
        solver = self._model.specification.solver
        if self._model.nodes or (solver and solver.alters_covariance):
            return None
        return DenseSums(self._model, self._setting, self._own, self._residuals)

    def _search(self, joint: Joint, weights: Floats, sums: Integers, found: Floats) -> bool:
        """Write the means and variances of these sums to `found`, and say whether they settled."""
        with_data, with_targets = joint.covariance_with_sums(weights)
        prior = dots(weights, with_targets)

        def is_close() -> bool:
            return bool((search.left <= _TOLERANCE * (prior - search.found) + _ROUNDING * prior).all())

        search = ConjugateGradients(joint.data_covariance_times, self._solve, with_data)
        is_settled = search.run(is_close, _MOST_STEPS)
        found[0, sums] = self._residuals @ (search.solution + is_settled * search.correction)
        found[1, sums] = prior - search.found - is_settled * search.left
        return is_settled
