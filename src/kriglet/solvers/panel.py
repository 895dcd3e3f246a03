"""The exact solver for replicates with gaps: each has some of the same stations, so one factorisation serves all.

Let V be the covariance of all stations, P its inverse, and Q the inverse for one replicate, with zeros in its gaps.
A *full* replicate misses a few stations m, and has Q = P - P S P, where S is the inverse of P at m among zeros. A
*thin* one has few stations, and inverts V at those. Either way the work is on small matrices, which go in stacks.

Columns on the *grid* have the shape (stations, replicates, count).
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from kriglet.arrays import Floats, Integers, Mask
from kriglet.domains.layout import spatial_order
from kriglet.linalg import dense
from kriglet.linalg.submatrices import Stack, Submatrices, stacks_of
from kriglet.model.effects import Setting
from kriglet.model.sampling import Sampling
from kriglet.solvers.interface import Detail, SingularCovariance, SitePlan, Sums
from kriglet.solvers.replicates import ReplicateGaussian, ReplicatePlan

# Stations that are never seen together may all but determine each other. Below this share of the field's variance,
# what cancels in the information would be larger than the rest by more than the digits allow.
_LEAST_PIVOT = 1e-6


@dataclass(frozen=True, eq=False)
class Panel:
    """Where the rows lie on the grid. A point that a replicate holds twice is two stations."""

    stations: Floats  # in spatial order
    station: Integers  # of each row
    replicate: Integers

    @classmethod
    def of(cls, sampling: Sampling) -> Self:
        layouts = sampling.layouts
        points, sizes = np.concatenate([each.points for each in layouts]), [len(each.points) for each in layouts]
        starts, counting = np.cumsum([0, *sizes[:-1]]), np.arange(len(points))
        is_first = np.r_[True, (points[1:] != points[:-1]).any(axis=1)]
        is_first[starts] = True
        keys = np.column_stack([points, counting - np.maximum.accumulate(counting * is_first)])
        order = spatial_order(keys[:, : sampling.dimension], *keys.T)
        is_new = np.r_[True, (keys[order[1:]] != keys[order[:-1]]).any(axis=1)]
        number = np.empty(len(points), dtype=np.intp)
        number[order] = np.cumsum(is_new) - 1
        station, replicate, count = *np.empty((2, len(sampling.order)), dtype=np.intp), 0
        for layout, own in zip(layouts, np.split(number, starts[1:]), strict=True):
            station[layout.rows], replicate[layout.rows] = own[:, None], count + np.arange(layout.rows.shape[1])
            count += layout.rows.shape[1]
        return cls(points[order[is_new]], station, replicate)

    @cached_property
    def counts(self) -> Integers:
        """The rows of each replicate."""
        return np.bincount(self.replicate)

    @property
    def block_sizes(self) -> Integers:
        """Of the matrix that each replicate inverts."""
        return np.minimum(self.counts, len(self.stations) - self.counts)

    @cached_property
    def is_full(self) -> Mask:
        return 2 * self.counts > len(self.stations)

    @cached_property
    def stacks(self) -> tuple[list[Stack], list[Stack]]:
        """The gaps of the full replicates, and the stations of the thin ones."""
        is_present = self.on_grid(np.ones((len(self.station), 1)))[..., 0].T > 0
        return stacks_of(~is_present & self.is_full[:, None]), stacks_of(is_present & ~self.is_full[:, None])

    def on_grid(self, columns: Floats) -> Floats:
        grid = np.zeros((len(self.stations), len(self.counts), columns.shape[1]))
        grid[self.station, self.replicate] = columns
        return grid

    def in_rows(self, grid: Floats) -> Floats:
        return grid[self.station, self.replicate]

    def by_station(self, projector: sparse.csr_array) -> sparse.csr_array | None:
        """A row for each station, if all its rows are alike."""
        any_row = np.empty(len(self.stations), dtype=np.intp)
        any_row[self.station] = np.arange(len(self.station))
        entries = (each.reshape(len(self.station), -1) for each in (projector.indices, projector.data))
        return projector[any_row] if all((each[any_row[self.station]] == each).all() for each in entries) else None


@dataclass(frozen=True, eq=False)
class PanelPlan(ReplicatePlan):
    """Kriging takes one replicate at a time, so it keeps to the plans of the layouts."""

    panel: Panel = field(kw_only=True)
    of_stations: SitePlan = field(kw_only=True)

    @classmethod
    def around(cls, plan: ReplicatePlan, panel: Panel) -> Self:
        of_stations = ReplicatePlan.site_planner(plan.solver, plan.effects, plan.blocks, None)(panel.stations)
        return cls(
            plan.solver, plan.effects, plan.sampling, plan.blocks, plan.plans, panel=panel, of_stations=of_stations
        )

    @cached_property
    def rough(self) -> Self | None:
        return super().rough if self.cheaper else None

    def arrange(self, columns: Floats) -> Any:
        return self.panel.on_grid(columns)

    def at(self, setting: Setting, noise: Floats | None = None) -> "PanelGaussian":
        assert noise is None
        return PanelGaussian(self, setting)


class PanelGaussian(ReplicateGaussian):
    def __init__(self, plan: PanelPlan, setting: Setting) -> None:
        super().__init__(plan, setting, None)
        self._panel, self._of_stations = plan.panel, plan.of_stations

    @cached_property
    def _shared(self) -> "_Shared | None":
        """None if the stations are too alike to be factorised together."""
        try:
            return _Shared(self._panel, self._of_stations, self.covariance)
        except np.linalg.LinAlgError:
            return None

    def _by_layout(self, grid: Floats) -> list[Floats]:
        return ReplicatePlan.arrange(self._plan, self._panel.in_rows(grid))

    def _dense_sums(self, columns: Any, detail: Detail) -> Sums:
        if self._shared is None:
            return super()._dense_sums(self._by_layout(columns), detail)
        return self._shared.sums(columns, detail).along(self.chain)

    def _sparse_products(self, projector: sparse.csr_array, columns: Any, detail: Detail) -> Floats:
        if self._shared is None or (by_station := self._panel.by_station(projector)) is None:
            return super()._sparse_products(projector, self._by_layout(columns), detail)
        return self._shared.sparse_products(by_station, columns, detail)

    def meat(self, columns: Floats, with_scores: bool = False) -> None:
        return None

    def inflation(self, white: Floats) -> Floats:
        return np.ones(white.shape[1])

    def whiten(self, columns: Floats) -> Floats:
        if self._shared is None:
            return super().whiten(columns)
        return self._panel.in_rows(self._shared.whiten(self._panel.on_grid(columns)))[self._order]

    def solve(self, columns: Floats) -> Floats:
        if self._shared is None:
            return super().solve(columns)
        return self._panel.in_rows(self._shared.solve(self._panel.on_grid(columns)))

    def inverse_diagonal(self) -> Floats:
        if self._shared is None:
            return super().inverse_diagonal()
        return self._panel.in_rows(self._shared.inverse_diagonal())


class _Shared:
    """The algebra on the grid. What columns hold in the gaps is ignored."""

    def __init__(self, panel: Panel, plan: SitePlan, covariance: Any) -> None:
        self._panel, self._covariance, self._whole = panel, covariance, plan.at(covariance)
        self._identity, self._full_count = np.eye(len(panel.stations)), int(panel.is_full.sum())
        self._whitening = self._whole.factor.whiten(self._identity)
        if not self._whitening.diagonal().max() ** -2 > _LEAST_PIVOT * covariance.variance:
            raise SingularCovariance
        self._precision = dense.product(self._whitening.T, self._whitening)
        self._of_effects = covariance.functions.matrix(panel.stations, panel.stations)
        self._matrix = self._of_effects + covariance.noise * self._identity
        self._gaps, self._thin = map(Submatrices, (self._precision, self._matrix), panel.stacks)

    def sums(self, grid: Floats, detail: Detail) -> Sums:
        """Gaps that hold their kriged values add nothing to a quadratic form, nor to its first derivatives."""
        whole, share = self._whole.sums(self._filled(grid), detail), self._panel.is_full.mean()
        log_det = share * whole.log_det + self._gaps.log_det + self._thin.log_det
        if detail == Detail.VALUE:
            return Sums(log_det, whole.gram)
        traces, information = np.array([np.vdot(self._inverse_sum, each) for each in self._changes]), None
        if detail == Detail.INFORMATION:
            assert whole.information is not None
            gaps = self._gaps.inverse_sum()
            ahead = [dense.product(gaps, each) for each in self._changes_of_precision]
            behind = [dense.product(self._precision, each) for each in self._changes]
            crossed = np.tensordot(ahead, behind, ([1, 2], [1, 2]))
            within = self._gaps.traces_of_products(self._changes_of_precision)
            within += self._thin.traces_of_products(self._changes)
            information = share * whole.information + (within - crossed - crossed.T) / 2
        return Sums(log_det, whole.gram, traces, whole.gram_derivatives, information)

    def sparse_products(self, projector: sparse.csr_array, grid: Floats, detail: Detail) -> Floats:
        """Z' Q [Z, columns] summed over the replicates, and then its derivatives. Z has a row for each station."""

        def both(summed: Floats, solved: Floats) -> Floats:
            return projector.T @ np.hstack([summed @ projector, solved.sum(axis=1)])

        solved = self.solve(grid)
        products = [both(self._inverse_sum, solved)]
        if detail == Detail.VALUE:
            return np.array(products)
        half = dense.product(self._precision, self._gaps.inverse_sum())
        for change, turned in zip(self._changes, self._changes_of_precision, strict=True):
            crossed = dense.product(half, turned)
            summed = self._full_count * turned - crossed - crossed.T + self._thin.inverse_sum(change)
            summed += self._between_precisions(self._gaps.inverse_sum(turned))
            products.append(-both(summed, self.solve(_times(change, solved))))
        return np.array(products)

    def solve(self, grid: Floats) -> Floats:
        return _times(self._precision, self._filled(grid))

    def whiten(self, grid: Floats) -> Floats:
        """Whitened whole, a full replicate lies in a subspace, which a rotation lays onto its own stations."""
        filled = self._filled(grid)
        white = _times(self._whitening, filled)
        for stack, root in self._gaps.roots():
            filled[stack.in_columns] -= np.linalg.solve(root + stack.of(self._whitening), white[stack.in_columns])
        white = _times(self._whitening, filled)
        for stack, root in self._thin.roots():
            white[stack.in_columns] = np.linalg.solve(root.mT, grid[stack.in_columns])
        return white

    def inverse_diagonal(self) -> Floats:
        diagonal = np.repeat(self._precision.diagonal()[:, None], len(self._panel.counts), axis=1)
        for stack, inverses in self._gaps.inverses():
            for (replicate,), members, inverse in zip(*stack, inverses, strict=True):
                rows = self._precision[members]
                diagonal[:, replicate] -= np.einsum("ij,ij->j", inverse @ rows, rows)
        for stack, inverses in self._thin.inverses():
            diagonal[stack.in_columns] = inverses.diagonal(axis1=1, axis2=2)
        return diagonal

    def _filled(self, grid: Floats) -> Floats:
        """With the kriged values in the gaps."""
        filled, is_thin = grid - self._gaps.solve(_times(self._precision, grid)), ~self._panel.is_full
        if is_thin.any():
            filled[:, is_thin] = _times(self._matrix, self._thin.solve(grid)[:, is_thin])
        return filled

    def _between_precisions(self, matrix: Floats) -> Floats:
        return dense.product(dense.product(self._precision, matrix), self._precision)

    @cached_property
    def _inverse_sum(self) -> Floats:
        """Of Q over the replicates."""
        of_full = self._full_count * self._precision - self._between_precisions(self._gaps.inverse_sum())
        return of_full + self._thin.inverse_sum()

    @cached_property
    def _changes(self) -> Sequence[Floats]:
        """The derivatives of V, along the directions that every solver takes."""
        functions, stations = self._covariance.functions, self._panel.stations
        shapes = (functions.matrix(stations, stations, which) for which in range(1, len(functions)))
        return [*shapes, self._of_effects, self._identity]

    @cached_property
    def _changes_of_precision(self) -> Sequence[Floats]:
        """The derivatives of P, negated."""
        return list(map(self._between_precisions, self._changes))


def _times(matrix: Floats, grid: Floats) -> Floats:
    return dense.product(matrix, grid.reshape(len(grid), -1)).reshape(grid.shape)
