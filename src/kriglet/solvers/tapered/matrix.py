"""S, the tapered covariance of the observations, with its factor and its derivatives."""

from functools import cached_property

import numpy as np
from scipy import sparse

from kriglet.arrays import Floats
from kriglet.covariances.anisotropy import STRETCHES
from kriglet.covariances.parameters import TIME_RANGE
from kriglet.covariances.process import Process
from kriglet.covariances.tables.listed_pairs import at_pairs
from kriglet.covariances.tables.pairs import PairFunctions
from kriglet.covariances.wendland import SUPPORT
from kriglet.errors import InputError
from kriglet.runtime.memory import memory_budget
from kriglet.solvers.interface import SMALLEST_PIVOT, Factor, SingularCovariance
from kriglet.solvers.tapered.pattern import Pattern, TooWide

_ROOM_TO_GROW, _MOST_SLACK = 1.1, 1.35  # of a pattern, over a support that is being estimated


class Sparsity:
    """The pattern that a taper gives to the sites or, without one, the covariance's own support."""

    def __init__(self, points: Floats, process: Process, taper: Process | None) -> None:
        bounding, self.points, self._taper = taper or process, points, taper
        assert bounding.support_map is not None
        moves = any(each.kind in (SUPPORT, TIME_RANGE, *STRETCHES) for each in bounding.free)
        self._map = bounding.support_map / (_ROOM_TO_GROW if moves else 1)
        try:
            self.pattern = Pattern.within_memory(self._scaled(points))
        except TooWide as found:
            support = max(map(bounding.length, bounding.components))
            raise InputError(
                f"A support of {support:.3g} gives about {found.entries_per_row:,.0f} entries in each of "
                f"{len(points):,} rows, and the sparse factor would not fit in the {memory_budget() / 1e9:.2g} GB of "
                f"memory allowed for it. A support of {support * found.radius:.2g} would fit; Vecchia() takes any."
            ) from None
        self.taper = at_pairs(taper.functions, points, points, self.pattern.pairs) if taper else 1.0

    def suits(self, process: Process) -> bool:
        """Whether the pattern holds all of the process's pairs, and not many more."""
        if self._taper:
            return True
        assert process.support_map is not None
        axes = self._map.shape[1]
        shares = np.linalg.svd(np.linalg.solve(process.support_map[:axes], self._map[:axes]), compute_uv=False)
        return shares.max() <= 1 + 1e-14 and shares.min() * _MOST_SLACK > 1

    def within(self, functions: PairFunctions, which: int) -> Floats:
        return at_pairs(functions, self.points, self.points, self.pattern.pairs, which) * self.taper

    def across(self, functions: PairFunctions, targets: Floats) -> list[sparse.csr_array]:
        """Each function, tapered, as (targets, sites)."""
        pairs, shape = self.pattern.near(self._scaled(targets)), (len(targets), len(self.points))
        taper = at_pairs(self._taper.functions, targets, self.points, pairs) if self._taper else 1.0
        return [
            sparse.csr_array((at_pairs(functions, targets, self.points, pairs, which) * taper, tuple(pairs)), shape)
            for which in range(len(functions))
        ]

    def _scaled(self, points: Floats) -> Floats:
        return points[:, : len(self._map)] @ self._map


class TaperedMatrix(Factor):
    """Matrices are given by their entries on the pattern."""

    def __init__(self, sparsity: Sparsity, process: Process, error_variance: Floats) -> None:
        self.sparsity, self.pattern, self._process = sparsity, sparsity.pattern, process
        self._field, self._noise = sparsity.within(process.functions, 0), process.noise + error_variance
        try:
            self.factor = self.pattern.symbolic.factorise(self._field + self.pattern.diagonal(self._noise))
        except np.linalg.LinAlgError:
            raise SingularCovariance from None
        if not self.factor.pivots.min() > SMALLEST_PIVOT * process.variance:
            raise SingularCovariance

    def whiten(self, columns: Floats) -> Floats:
        return self.factor.whiten(columns)

    def colour(self, columns: Floats, transposed: bool = False) -> Floats:
        return self.factor.colour(columns, transposed)

    def solve(self, columns: Floats) -> Floats:
        return self.factor.solve(columns)

    def inverse_diagonal(self) -> Floats:
        return self.inverse[: self.pattern.size].copy()

    @cached_property
    def inverse(self) -> Floats:
        return self.factor.selected_inverse()

    @cached_property
    def derivatives(self) -> list[Floats]:
        """The derivatives of S along the directions that `Process.chain` describes."""
        functions = self._process.functions
        shapes = [self.sparsity.within(functions, which) for which in range(1, len(functions))]
        return [*shapes, self._field, self.pattern.diagonal(1.0)]

    @cached_property
    def inverse_derivatives(self) -> list[Floats]:
        *shapes, field, identity = self.derivatives
        along = self.factor.selected_inverse_derivative
        by_nugget = along(identity)
        # The field is S less its noise, which saves a pass if the noise is even.
        by_field = along(field) if np.ptp(self._noise) else -self.inverse - self._noise[0] * by_nugget
        return [*map(along, shapes), by_field, by_nugget]
