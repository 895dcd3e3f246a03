"""What every solver offers. Estimation, prediction and the scale check use nothing else.

A *plan* holds what follows from geometry alone: orders, neighbours, patterns. At a setting of the parameters, and
with any known noise, it gives a *Gaussian*: V, the covariance of the observations as the solver approximates it.

A `Plan` and a `Gaussian` cover all rows. A solver itself need only handle one set of sites, as a `SitePlan` and a
`SiteGaussian`; replicates and effects with few values are added around those, once for all solvers.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse

from kriglet.arrays import Floats
from kriglet.covariances.process import Process
from kriglet.covariances.tables.pairs import PairFunctions
from kriglet.domains.nodal import Nodal
from kriglet.errors import InputError
from kriglet.model.effect_sum import Covariance
from kriglet.model.effects import Effect, Setting
from kriglet.model.sampling import Sampling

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


def directions_for(process: Covariance, detail: Detail) -> int:
    """How many derivatives a solver takes."""
    return 0 if detail == Detail.VALUE else process.chain.shape[1]


@dataclass(frozen=True)
class Sums:
    """All that a likelihood needs. Sums add over replicates and shards."""

    log_det: float
    gram: Floats  # columns' V^-1 columns, as (count, count)
    log_det_derivatives: Floats | None = None  # as (directions,)
    gram_derivatives: Floats | None = None  # as (directions, count, count)
    information: Floats | None = None  # tr(V^-1 dV V^-1 dV) / 2

    def __add__(self, other: "Sums") -> "Sums":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Sums(*(None if a is None or b is None else a + b for a, b in pairs))  # type: ignore[arg-type]

    def along(self, chain: Floats) -> "Sums":
        """Take the derivatives along the combinations in the rows of `chain`."""
        return Sums(
            self.log_det,
            self.gram,
            None if self.log_det_derivatives is None else chain @ self.log_det_derivatives,
            None if self.gram_derivatives is None else np.tensordot(chain, self.gram_derivatives, 1),
            None if self.information is None else chain @ self.information @ chain.T,
        )


class Kriged(NamedTuple):
    means: Floats  # c' V^-1 columns, as (targets, count), where c is a target's covariance with the rows
    variances: Floats  # what the rows leave unknown of each target, without its noise


Kriging = Callable[[Floats], Kriged]
"""Simple kriging of some columns of data at any points."""


class Factor(Protocol):
    """Operations with V. Columns have the shape (rows, count)."""

    def whiten(self, columns: Floats) -> Floats:
        """W columns, where W'W = V^-1."""

    def colour(self, columns: Floats, transposed: bool = False) -> Floats:
        """W^-1 columns, which gives white noise the covariance V; or W^-T columns."""

    def solve(self, columns: Floats) -> Floats:
        """V^-1 columns."""

    def inverse_diagonal(self) -> Floats:
        """The diagonal of V^-1."""


class SiteGaussian:
    """V for one set of sites. The factor is made on first use."""

    factor: Factor
    adds_noise_exactly = False
    """Whether V is the noise plus a matrix that does not depend on it, and `inverse_diagonal` is cheap."""

    def sums(self, columns: Floats, detail: Detail) -> Sums:
        """Columns have the shape (sites, replicates, count). Derivatives are along the directions of `chain`."""
        raise NotImplementedError

    def kriging(self, columns: Floats, effect: str | None = None, for_draws: bool = False) -> Kriging:
        """Of the sum of all effects, or of one `effect`, from columns of shape (sites, count).

        The first column holds the data. The others only describe errors, so an approximation may treat them more
        cheaply. `for_draws` says that all are of that kind, and that no variance will be read.
        """
        raise NotImplementedError

    def add_sparse_products(self, projector: sparse.csr_array, columns: Floats, times: float, products: Floats) -> None:
        """Add `times` Z' V^-1 [Z, columns] to `products[0]`, and its derivatives to any further ones.

        Z, the `projector`, has equally many entries in every row.
        """
        present = np.unique(projector.indices)
        both = np.hstack([projector[:, present].toarray(), columns])
        sums = self.sums(both[:, None], Detail.GRADIENT if len(products) > 1 else Detail.VALUE)
        found = sums.gram[None] if len(products) == 1 else np.concatenate([sums.gram[None], sums.gram_derivatives])
        where = np.r_[present, products.shape[1] : products.shape[2]]
        products[:, present[:, None], where] += times * found[:, : len(present)]

    def meat(self, columns: Floats, with_scores: bool) -> Sums | None:
        """The covariance of the estimating equations, or None if `sums` gives it, as a true likelihood does.

        With M the matrix by which `sums` weighs the data, and C their covariance without approximation, `gram` is
        columns' M C M columns, any `gram_derivatives` hold M fixed, and any `information` is the scores' covariance.
        """
        return None

    def error_root(self, white: Floats) -> Floats:
        """Columns whose Gram matrix is the covariance of `white' W y`, without approximation."""
        return white

    def kriging_with(self, columns: Floats, cross: PairFunctions) -> Callable[[Any], tuple[Floats, Floats]]:
        """For other quantities than the field, whose covariances c with the sites are the functions of `cross`.

        At targets from `SitePlan.locate` it gives c' V^-1 columns, as (targets, functions, count), and c' V^-1 c
        for the first function.
        """
        raise NotImplementedError

    def denoised(self, columns: Floats) -> Floats | None:
        """The field's mean at the sites, if `kriging_with` would miss much by averaging over too few of them."""
        return None

    def at_nodes(self, columns: Floats) -> Floats:
        """The kriged field's scaled values, on a domain of nodes."""
        raise NotImplementedError


class SitePlan:
    """A solver set up for one set of sites, in spatial order."""

    def at(self, covariance: Covariance, noise: Floats | None = None) -> SiteGaussian:
        """`noise` is a variance for each site, which adds to the nugget."""
        raise NotImplementedError

    def rough(self) -> "SitePlan":
        """A much cheaper plan for the first steps of an optimisation, or this one."""
        return self

    def locate(self, targets: Floats) -> Any:
        """Prepare new sites for `kriging_with`, whatever the parameters."""
        return targets


class Solver:
    """A choice of approximation: the value that users pass as `solver=`."""

    sources = ""
    """The works to cite for it."""
    alters_covariance = False
    """Whether the estimates describe V itself, and not what it approximates, so that draws must come from V."""
    weighs_by_factor = True
    """Whether estimates and predictions are the best ones under the V of its `Factor`."""
    needs_pilot = False
    """Whether its settings follow from a first fit, made with the default solver."""
    sums_effects = True
    """Whether it takes a sum of effects as its covariance, and not only the field."""

    starts_on_sample = True
    """Whether its rough plan may leave rows out, and not only be a coarser approximation."""
    limits_resolution = False
    """Whether it may fail on fine nodes, where coarser ones would do."""

    def needs_pilot_on(self, nodes: Nodal | None) -> bool:
        """On nodes, such a solver is refused at once instead."""
        return self.needs_pilot and nodes is None

    def is_near_its_limit(self, process: Process) -> bool:
        """Whether rounding may have stopped a search that ended at this process."""
        return False

    def plan(self, points: Floats, metric: Floats | None = None, effects: Sequence[Effect] = ()) -> SitePlan:
        """Sites count as near when they are near in `places @ metric`. Without `effects`, it is for a `Process`."""
        raise NotImplementedError

    def on_nodes(self, sampling: Sampling) -> "Solver":
        """What makes the plans for these layouts on a mesh, a network or a lattice."""
        raise InputError("On a mesh, a network or a lattice the solver must be Markov() or Exact(), or left out.")

    def settled(self, points: Floats, process: Process) -> "Solver":
        """The solver with all of its settings, for sites like these and a covariance like this."""
        return self

    def neighbors_kept(self, sites: int) -> int:
        """For each site. A solver that keeps none judges its own need of memory."""
        return 0


class Gaussian(Protocol):
    """V for all rows. Columns have a row for each observation, in the observations' own order."""

    def sums(self, columns: Any, detail: Detail, leading: sparse.csr_array | None = None) -> Sums:
        """For columns from `Plan.arrange`, with derivatives in the free parameters.

        Any `leading` columns stand before those. They have equally many entries in every row.
        """

    def with_noise(self, noise: Floats) -> "Gaussian":
        """The same effects with another known noise. It may take over work that this one has done."""

    def meat(self, columns: Floats, with_scores: bool = False) -> Sums | None:
        """As `SiteGaussian.meat`."""

    def solve(self, columns: Floats) -> Floats:
        """V^-1 columns."""

    def inverse_diagonal(self) -> Floats:
        """The diagonal of V^-1."""

    def whiten(self, columns: Floats) -> Floats:
        """W columns, where W'W = V^-1. The result's rows are in spatial order."""

    def in_row_order(self, columns: Floats) -> Floats:
        """Whitened columns, with their rows put back in the observations' order."""

    def inflation(self, white: Floats) -> Floats:
        """For each whitened column c, the true variance of c' W y over c'c. It is 1 but for the approximation."""

    def kriging(self, columns: Floats, effect: str | None = None, for_draws: bool = False) -> Kriging:
        """As `SiteGaussian.kriging`."""


class Plan(Protocol):
    """A solver set up for all rows and all effects."""

    @property
    def solver(self) -> Solver: ...

    @property
    def effects(self) -> Sequence[Effect]:
        """The field comes first."""

    @property
    def sampling(self) -> Sampling:
        """Of the field."""

    def at(self, setting: Setting, noise: Floats | None = None) -> Gaussian:
        """`noise` is a variance for each row, which adds to the nugget."""

    def arrange(self, columns: Floats) -> Any:
        """Columns in the form that `Gaussian.sums` takes, so that a search need not rearrange them at every step."""

    @property
    def rough(self) -> "Plan | None":
        """A much cheaper approximation on which to start an optimisation, if there is one."""
