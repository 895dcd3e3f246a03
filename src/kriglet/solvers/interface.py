"""What every solver offers. Estimation, prediction and the scale check use nothing else.

Columns have the shape (sites, replicates, count): replicates at the same sites share one factorisation.
V stands for the covariance of one replicate's observations, as the solver approximates it.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Protocol, runtime_checkable

import numpy as np

from kriglet.arrays import Floats, Integers
from kriglet.covariances.pairs import PairFunctions
from kriglet.covariances.process import Process

# A conditional variance below this share of the field's variance is mostly rounding error.
SMALLEST_PIVOT = 1e-12


class SingularCovariance(np.linalg.LinAlgError):
    """Some observation is determined by the others, to rounding."""


class Detail(IntEnum):
    """How much `sums` must return. A solver may return more when that costs nothing."""

    VALUE = 0
    GRADIENT = 1
    INFORMATION = 2


def gram_over_replicates(count: int, left: Floats, right: Floats) -> Floats:
    """left' right, where a row holds the `count` columns of each replicate in turn."""
    shape = left.size // max(count, 1), count
    return left.reshape(shape).T @ right.reshape(shape)


def directions_for(process: Process, detail: Detail) -> int:
    """How many derivatives a solver takes."""
    return 0 if detail == Detail.VALUE else process.chain.shape[1]


@dataclass(frozen=True)
class Sums:
    """All that a likelihood needs. Sums add over replicates and shards."""

    log_det: float
    gram: Floats  # columns' V^-1 columns
    log_det_slopes: Floats | None = None  # derivatives, by direction first
    gram_slopes: Floats | None = None
    information: Floats | None = None  # tr(V^-1 dV V^-1 dV) / 2

    def __add__(self, other: "Sums") -> "Sums":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Sums(*(None if a is None or b is None else a + b for a, b in pairs))  # type: ignore[arg-type]

    def along(self, chain: Floats) -> "Sums":
        """Take the derivatives along the combinations in the rows of `chain`."""
        if self.log_det_slopes is None or self.gram_slopes is None:
            return self
        information = None if self.information is None else chain @ self.information @ chain.T
        gram_slopes = np.tensordot(chain, self.gram_slopes, 1)
        return Sums(self.log_det, self.gram, chain @ self.log_det_slopes, gram_slopes, information)


class Factor(Protocol):
    """V at fixed parameters. Its columns have the shape (sites, count)."""

    def whiten(self, columns: Floats) -> Floats:
        """W columns, where W'W = V^-1."""

    def colour(self, columns: Floats, transposed: bool = False) -> Floats:
        """W^-1 columns, which gives white noise the covariance V; or W^-T columns."""

    def solve(self, columns: Floats) -> Floats:
        """V^-1 columns."""

    def inverse_diagonal(self) -> Floats:
        """The diagonal of V^-1."""

    def true_root(self, white: Floats) -> Floats:
        """Columns whose Gram matrix is the covariance of `white' W y` without approximation."""
        return white


class Kriging(Protocol):
    def __call__(self, located: Any, /) -> tuple[Floats, Floats]:
        """c' V^-1 columns as (targets, functions, count), and c' V^-1 c for the first function.

        A solver that knows the remaining variance more directly may give that instead, and overrides `remaining`.
        """


class SiteSolver(Protocol):
    """A solver set up for one set of sites, with a known error variance at each."""

    def sums(self, process: Process, columns: Floats, detail: Detail) -> Sums:
        """Derivatives are along the directions that `Process.chain` describes."""

    def add_indicator_products(
        self, process: Process, station: Integers, columns: Floats, times: float, products: Floats
    ) -> None:
        """Add `times` Z' V^-1 [Z, columns] to `products[0]`, and its derivatives to any further ones.

        Z has a column of indicators for each station.
        """
        present, among = np.unique(station, return_inverse=True)
        both = np.hstack([np.eye(len(present))[among], columns])
        sums = self.sums(process, both[:, None], Detail.GRADIENT if len(products) > 1 else Detail.VALUE)
        found = sums.gram[None] if sums.gram_slopes is None else np.concatenate([sums.gram[None], sums.gram_slopes])
        where = np.r_[present, products.shape[1] : products.shape[2]]
        products[:, present[:, None], where] += times * found[:, : len(present)]

    def spread(self, process: Process, columns: Floats) -> Sums | None:
        """The covariance of the estimating equations, or None if `sums` gives it, as a true likelihood does.

        With M the matrix by which `sums` weighs the data, and C their covariance without approximation, `gram` is
        columns' M C M columns, any `gram_slopes` hold M fixed, and any `information` is the covariance of the scores.
        """
        return None

    def factor(self, process: Process) -> Factor: ...

    def rough(self) -> "SiteSolver":
        """A much cheaper solver for the first steps of an optimisation, or this one."""

    def locate(self, targets: Floats, widely: bool = False) -> Any:
        """Prepare new sites for `kriging`, whatever the parameters; `widely` if they may lie in large gaps."""

    def kriging(self, process: Process, columns: Floats, cross: PairFunctions) -> Kriging:
        """Condition on columns of shape (sites, count); `cross` gives c, a target's covariance with the sites."""

    def remaining(self, process: Process, targets: Floats, explained: Floats) -> Floats:
        """The field's variance given the data, from the second result of `kriging`."""
        return np.maximum(process.variance_at(targets) - explained, 0)


class Solver(Protocol):
    """A choice of approximation: the value that users pass as `solver=`."""

    def set_up(self, points: Floats, error_variance: Floats, metric: Floats | None = None) -> SiteSolver:
        """Sites count as near when they are near in `points @ metric`."""


@runtime_checkable
class Piloted(Solver, Protocol):
    """A solver whose settings follow from a first fit, made with the default solver."""

    @property
    def alters_covariance(self) -> bool:
        """Whether the estimates describe V itself, and not what it approximates, so that draws must come from V."""

    @property
    def weighs_by_factor(self) -> bool:
        """Whether estimates and predictions are the best ones under the V of its `Factor`."""

    def settled(self, points: Floats, process: Process) -> Solver:
        """The solver with all of its settings, for sites like these and a covariance like this."""
