"""A solver applied to all rows: independent replicates, of which those at the same sites share the work."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add

import numpy as np

from kriglet.arrays import Floats, Integers
from kriglet.covariances.process import Process
from kriglet.domains.layout import extent, spatial_order
from kriglet.solvers.exact import Exact
from kriglet.solvers.seam import Detail, SiteSolver, Solver, Sums
from kriglet.solvers.vecchia.solver import Vecchia

# The default is exact while all factorisations together cost no more than one of this many sites.
LARGEST_EXACT_DEFAULT = 1000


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

    @classmethod
    def set_up(
        cls, solver: Solver | None, points: Floats, replicate: Integers, error_variance: Floats, response: Floats
    ) -> "System":
        """`response` only orders the rows at a repeated site, so that the table's own order never matters."""
        order = spatial_order(points, response)
        order = order[np.argsort(replicate[order], kind="stable")]
        alike: dict[bytes, list[Integers]] = {}
        for rows in np.split(order, np.flatnonzero(np.diff(replicate[order])) + 1):
            key = points[rows].tobytes() + error_variance[rows].tobytes() if len(rows) < len(order) else b""
            alike.setdefault(key, []).append(rows)
        layouts = [np.column_stack(each) for each in alike.values()]

        if solver is None:
            solver = Exact() if sum(len(rows) ** 3 for rows in layouts) <= LARGEST_EXACT_DEFAULT**3 else Vecchia()
        groups = []
        for rows in layouts:
            sites = points[rows[:, 0]]
            groups.append(Group(rows, replicate[rows[0]], sites, solver.set_up(sites, error_variance[rows[:, 0]])))
        return cls(solver, groups, bool(error_variance.any()))

    @property
    def dimension(self) -> int:
        return self.groups[0].points.shape[1]

    @cached_property
    def extent(self) -> float:
        return extent(np.concatenate([group.points for group in self.groups]))

    @cached_property
    def spacing(self) -> float:
        """A typical distance from a site to the next one in its replicate; zero if each has a single site."""
        steps = np.concatenate([np.linalg.norm(np.diff(group.points, axis=0), axis=1) for group in self.groups])
        return float(np.median(steps[steps > 0])) if steps.any() else 0.0

    @cached_property
    def rough(self) -> "System | None":
        """A much cheaper approximation on which to start an optimisation, if there is one."""
        groups = [replace(group, solver=group.solver.rough()) for group in self.groups]
        changed = any(new.solver is not old.solver for new, old in zip(groups, self.groups, strict=True))
        return replace(self, groups=groups) if changed else None

    def split(self, columns: Floats) -> list[Floats]:
        return [columns[group.rows] for group in self.groups]

    def sums(self, process: Process, split_columns: list[Floats], detail: Detail) -> Sums:
        """The sums over all replicates, with derivatives in the process's free parameters."""
        pairs = zip(self.groups, split_columns, strict=True)
        return reduce(add, (group.solver.sums(process, columns, detail) for group, columns in pairs)).along(
            process.chain
        )

    def whitening(self, process: Process) -> Callable[[Floats], Floats]:
        """Factorise, and return the map from columns to whitened columns, whose rows are in spatial order."""
        factors = [group.solver.factor(process) for group in self.groups]

        def whiten(columns: Floats) -> Floats:
            parts = [
                factor.whiten(some.reshape(len(some), -1)).reshape(some.shape[0] * some.shape[1], -1)
                for factor, some in zip(factors, self.split(columns), strict=True)
            ]
            return parts[0] if len(parts) == 1 else np.concatenate(parts)

        return whiten
