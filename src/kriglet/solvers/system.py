"""A solver applied to all rows: independent replicates, of which those at the same sites share the work."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from itertools import chain
from operator import add
from typing import Self

import numpy as np

from kriglet.arrays import Floats, Integers
from kriglet.covariances.on_domain import process_on
from kriglet.covariances.process import Process
from kriglet.domains.layout import extent, scaled, spatial_order
from kriglet.domains.nodal import Nodal
from kriglet.runtime.threads import spans
from kriglet.runtime.workers import HERE, Result, current_workers
from kriglet.solvers.exact import Exact
from kriglet.solvers.interface import Detail, Factor, SiteSolver, Solver, Sums
from kriglet.solvers.on_nodes import solver_on
from kriglet.solvers.vecchia.solver import Vecchia

# The default is exact while all factorisations together cost no more than one of this many sites.
LARGEST_EXACT_DEFAULT = 1000
_VALUES_AT_ONCE = 4_000_000


def default_solver(site_counts: Iterable[int]) -> Solver:
    return Exact() if sum(count**3 for count in site_counts) <= LARGEST_EXACT_DEFAULT**3 else Vecchia()


@dataclass(frozen=True)
class Group:
    """Replicates observed at the same sites, with the same error variances."""

    rows: Integers  # (sites, replicates), the sites in spatial order
    replicates: Integers
    points: Floats
    solver: SiteSolver


@dataclass(frozen=True)
class System:
    solver: Solver
    groups: list[Group]
    has_error_variance: bool
    dimension: int  # how many of the points' columns are spatial
    nodes: Nodal | None = field(default=None, kw_only=True)  # the domain, if fields live on its nodes
    # A factor for each spatial axis. The order of the rows, `extent` and `spacing` are those of the scaled sites.
    axis_scales: tuple[float, ...] | None = field(default=None, kw_only=True)

    @classmethod
    def set_up(
        cls,
        solver: Solver | None,
        points: Floats,
        replicate: Integers,
        error_variance: Floats,
        response: Floats,
        dimension: int | None = None,
        metric: Floats | None = None,
        nodes: Nodal | None = None,
        axis_scales: tuple[float, ...] | None = None,
    ) -> "System":
        """`response` only orders the rows at a repeated site, so that the table's own order never matters."""
        dimension = dimension or points.shape[1]
        order = spatial_order(scaled(points[:, :dimension], axis_scales), *points.T[dimension:], response)
        order = order[np.argsort(replicate[order], kind="stable")]
        alike: dict[bytes, list[Integers]] = {}
        for rows in np.split(order, np.flatnonzero(np.diff(replicate[order])) + 1):
            key = points[rows].tobytes() + error_variance[rows].tobytes() if len(rows) < len(order) else b""
            alike.setdefault(key, []).append(rows)
        layouts = [np.column_stack(each) for each in alike.values()]

        if nodes is None:
            solver = maker = solver or default_solver(map(len, layouts))
        else:
            solver, maker = solver_on(nodes, solver, points)
        groups = []
        for rows in layouts:
            sites = points[rows[:, 0]]
            ready = maker.set_up(sites, error_variance[rows[:, 0]], metric)
            groups.append(Group(rows, replicate[rows[0]], sites, ready))
        return cls(solver, groups, bool(error_variance.any()), dimension, nodes=nodes, axis_scales=axis_scales)

    def process(self, values: Mapping[str, float], free: tuple[str, ...] = (), jitter: float = 0.0) -> Process:
        return process_on(self.nodes, values, self.dimension, free, jitter)

    @cached_property
    def order(self) -> Integers:
        """The rows in the order in which `whitening` returns them."""
        return np.concatenate([group.rows.ravel() for group in self.groups])

    @cached_property
    def extent(self) -> float:
        if self.nodes:
            return self.nodes.extent
        sites = np.concatenate([group.points[:, : self.dimension] for group in self.groups])
        return extent(scaled(sites, self.axis_scales))

    @property
    def densest(self) -> Group:
        """The group with most rows in each replicate."""
        return max(self.groups, key=lambda group: len(group.rows))

    @cached_property
    def most_sites(self) -> int:
        """The distinct sites of the replicate that has most."""
        return max(np.diff(group.points, axis=0).any(axis=1).sum() + 1 for group in self.groups)

    @cached_property
    def spacing(self) -> float:
        """A typical distance from a site to the next one in its replicate; zero if each has a single site."""
        moves = np.concatenate([np.diff(group.points[:, : self.dimension], axis=0) for group in self.groups])
        steps = np.linalg.norm(scaled(moves, self.axis_scales), axis=1)
        if self.nodes and steps.any():
            return self.nodes.scales(self.densest.points)[0]
        return float(np.median(steps[steps > 0])) if steps.any() else 0.0

    @cached_property
    def times(self) -> Floats:
        """The distinct times, in order, if the points have a time."""
        return np.unique(np.concatenate([group.points[:, self.dimension] for group in self.groups]))

    @cached_property
    def rough(self) -> Self | None:
        """A much cheaper approximation on which to start an optimisation, if there is one."""
        groups = [replace(group, solver=group.solver.rough()) for group in self.groups]
        changed = any(new.solver is not old.solver for new, old in zip(groups, self.groups, strict=True))
        return replace(self, groups=groups) if changed else None

    def split(self, columns: Floats) -> list[Floats]:
        """Columns in the form that `sums` takes."""
        return [columns[group.rows] for group in self.groups]

    def sums(self, process: Process, split_columns: list[Floats], detail: Detail) -> Sums:
        """The sums over all replicates, with derivatives in the process's free parameters."""
        parts = self._for_each_group(partial(_group_sums, process=process, detail=detail), split_columns)
        return reduce(add, parts).along(process.chain)

    def spread(self, process: Process, columns: Floats) -> Sums | None:
        """The covariance of the estimating equations over all replicates, unless `sums` gives it."""
        split_columns = self.split(columns)
        parts = self._for_each_group(partial(_group_spread, process=process), split_columns)
        if not any(parts):
            return None
        plain = (
            part or group.solver.sums(process, each, Detail.VALUE)
            for part, group, each in zip(parts, self.groups, split_columns, strict=True)
        )
        return reduce(add, plain).along(process.chain)

    def factor(self, process: Process) -> "SystemFactor":
        """The factor of the covariance within replicates."""
        return SystemFactor(self, [group.solver.factor(process) for group in self.groups])

    def whitening(self, process: Process) -> "Whitening":
        factor = self.factor(process)
        return Whitening(factor.whiten, factor.inflation)

    def _for_each_group(
        self, work: Callable[[SiteSolver, Floats], Result], split_columns: list[Floats]
    ) -> list[Result]:
        """A cluster gets whole groups, unless one has most of the rows: its solver then shares out the sites."""
        solvers, sizes = [group.solver for group in self.groups], [group.rows.size for group in self.groups]
        if (workers := current_workers()) is HERE or self.nodes or 2 * max(sizes) > sum(sizes):
            return _apply(work, solvers, split_columns)
        batches = spans(len(solvers), -(-len(solvers) // workers.tasks))
        held = workers.remember(lambda: workers.send([solvers[some] for some in batches]), self)
        columns = workers.remember(lambda: workers.send([split_columns[some] for some in batches]), split_columns[0])
        return list(chain.from_iterable(workers.run(partial(_apply, work), held, columns)))


def _apply(
    work: Callable[[SiteSolver, Floats], Result], solvers: list[SiteSolver], columns: list[Floats]
) -> list[Result]:
    return list(map(work, solvers, columns))


def _group_sums(solver: SiteSolver, columns: Floats, process: Process, detail: Detail) -> Sums:
    return solver.sums(process, columns, detail)


def _group_spread(solver: SiteSolver, columns: Floats, process: Process) -> Sums | None:
    return solver.spread(process, columns)


@dataclass(frozen=True)
class Whitening:
    """Call it on columns to whiten them. The result's rows are in the system's order."""

    apply: Callable[[Floats], Floats]
    # For each whitened column c, the true variance of c' (whitened data) over c'c: 1 but for the approximation.
    inflation: Callable[[Floats], Floats]

    def __call__(self, columns: Floats) -> Floats:
        return self.apply(columns)


@dataclass(frozen=True)
class SystemFactor:
    """The groups' factors as one. Columns have a row for each observation."""

    system: System
    factors: list[Factor]

    def whiten(self, columns: Floats) -> Floats:
        """The result's rows are in the system's order."""
        return self._by_group(columns, lambda factor, some: factor.whiten(some))

    def colour(self, columns: Floats, transposed: bool = False) -> Floats:
        """A root of the covariance, or its transpose, times the columns. Both have the observations' order."""
        return self._in_row_order(self._by_group(columns, lambda factor, some: factor.colour(some, transposed)))

    def solve(self, columns: Floats) -> Floats:
        return self._in_row_order(self._by_group(columns, lambda factor, some: factor.solve(some)))

    def inverse_diagonal(self) -> Floats:
        diagonal = np.empty(len(self.system.order))
        for group, factor in zip(self.system.groups, self.factors, strict=True):
            diagonal[group.rows] = factor.inverse_diagonal()[:, None]
        return diagonal

    def inflation(self, white: Floats) -> Floats:
        blocks = spans(white.shape[1], max(4, _VALUES_AT_ONCE // len(white)))
        return np.concatenate([self._inflation(white[:, some]) for some in blocks])

    def _inflation(self, white: Floats) -> Floats:
        parts = np.split(white, np.cumsum([group.rows.size for group in self.system.groups[:-1]], dtype=int))
        variances = np.zeros(white.shape[1])
        for group, factor, part in zip(self.system.groups, self.factors, parts, strict=True):
            root = factor.true_root(part.reshape(len(group.rows), -1)).reshape(-1, white.shape[1])
            variances += np.einsum("ij,ij->j", root, root)
        return variances / np.einsum("ij,ij->j", white, white).clip(1e-300)

    def _in_row_order(self, columns: Floats) -> Floats:
        reordered = np.empty(columns.shape)
        reordered[self.system.order] = columns
        return reordered

    def _by_group(self, columns: Floats, apply: Callable[[Factor, Floats], Floats]) -> Floats:
        parts = [
            apply(factor, columns[group.rows].reshape(len(group.rows), -1)).reshape(group.rows.size, -1)
            for group, factor in zip(self.system.groups, self.factors, strict=True)
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)
