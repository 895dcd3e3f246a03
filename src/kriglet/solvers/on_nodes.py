"""The solvers that a mesh, a network or a lattice admits."""

from dataclasses import dataclass

import numpy as np

from kriglet.arrays import Floats
from kriglet.covariances.nodal_process import NodalProcess
from kriglet.covariances.process import Process
from kriglet.domains.nodal import Nodal
from kriglet.errors import InputError
from kriglet.solvers.exact import DenseFactor, Exact, ExactSolver
from kriglet.solvers.interface import Solver
from kriglet.solvers.markov.solver import Markov

# Of distinct sites, and of those times the nodes.
_LARGEST_EXACT_DEFAULT, _LARGEST_EXACT = (1000, 3.5e7), (2500, 1e8)


def solver_on(nodes: Nodal, asked: Solver | None, points: Floats) -> tuple[Solver, "Markov | _ExactAmong"]:
    """The choice to report, and what sets it up for any part of these sites."""
    if not isinstance(asked, Exact | Markov | None):
        raise InputError("On a mesh, a network or a lattice the solver must be Markov() or Exact(), or left out.")
    if isinstance(asked, Markov):
        return asked, asked
    distinct = np.unique(points, axis=0) if points.shape[1] > 1 else np.unique(points)[:, None]
    most_sites, most_work = _LARGEST_EXACT if asked else _LARGEST_EXACT_DEFAULT
    if len(distinct) <= most_sites and len(distinct) * nodes.size <= most_work:
        return Exact(), _ExactAmong(distinct)
    if asked:
        raise InputError(
            f"{len(distinct):,} sites on {nodes.size:,} nodes are too many for the exact solver, which takes "
            f"{most_sites:,} sites and {most_work:.0e} pairs of a site and a node. Leave it out, or use Markov()."
        )
    return Markov(), Markov()


@dataclass(frozen=True, eq=False)
class _ExactAmong:
    sites: Floats

    def set_up(self, points: Floats, error_variance: Floats, metric: Floats | None = None) -> "ExactOnNodes":
        return ExactOnNodes(points, error_variance, metric, self.sites)


@dataclass(frozen=True)
class ExactOnNodes(ExactSolver):
    """The dense factorisation, of the covariance that the nodes imply at the sites."""

    all_sites: Floats

    def rough(self) -> "ExactOnNodes":
        return self

    def factor(self, process: Process) -> DenseFactor:
        assert isinstance(process, NodalProcess)
        process.expect(self.all_sites)
        return super().factor(process)

    def at_nodes(self, process: Process, columns: Floats) -> Floats:
        """The kriged field's scaled values."""
        assert isinstance(process, NodalProcess)
        return process.covariance_times(process.operator.basis(self.points).T @ self.factor(process).solve(columns))
