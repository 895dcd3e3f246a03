"""Likelihoods and kriging from a sparse precision (Rue and Held 2005), with gradients by selected inversion."""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from kriglet.arrays import Floats
from kriglet.covariances.nodal_process import NodalProcess
from kriglet.covariances.parameters import NUGGET
from kriglet.covariances.precision import Block
from kriglet.domains.operator import Operator
from kriglet.errors import InputError
from kriglet.model.effect_sum import Covariance
from kriglet.model.effects import Effect
from kriglet.model.sampling import Sampling
from kriglet.solvers.interface import (
    Detail,
    Kriged,
    Kriging,
    SiteGaussian,
    SitePlan,
    Solver,
    Sums,
    gram_over_replicates,
)
from kriglet.solvers.markov.factor import MarkovFactor
from kriglet.solvers.markov.nodes import NodesGivenData, Pinned, Projector

# Noise, as a share of the field's variance, below which the data's precision would drown the field's in rounding.
LEAST_NOISE = 1e-6
# In a solve. A rough solver is stricter, so that the full one can go on from wherever it stops.
_LARGEST_ERROR = 1e-3
MOST_ORDER, _ROUGH_ORDER = 6, 2
_EXACT_INFORMATION_SITES, _MANY_SITES = 200, 20_000
_PROBES, _PROBES_FOR_MANY = 32, 4


@dataclass(frozen=True)
class Markov(Solver):
    """The solver for many sites on a mesh, a network or a lattice. A fractional smoothness is approximated by a sum
    of `order` fields that have sparse precisions; the time grows with the cube of the order."""

    order: int = 3
    sums_effects = False

    def __post_init__(self) -> None:
        if not isinstance(self.order, numbers.Integral) or not 1 <= self.order <= MOST_ORDER:
            raise InputError(f"order must be a whole number from 1 to {MOST_ORDER}; got {self.order!r}.")

    def plan(self, points: Floats, metric: Floats | None = None, effects: Sequence[Effect] = ()) -> SitePlan:
        return MarkovPlan(points, int(self.order))

    def on_nodes(self, sampling: Sampling) -> Solver:
        return self

    def __str__(self) -> str:
        return "Markov"


@dataclass(frozen=True, eq=False)
class MarkovPlan(SitePlan):
    points: Floats
    order: int
    is_rough: bool = False
    projectors: dict[Operator, Projector] = field(default_factory=dict, repr=False)

    def rough(self) -> "MarkovPlan":
        return self if self.is_rough else replace(self, order=min(self.order, _ROUGH_ORDER), is_rough=True)

    def at(self, covariance: Covariance, noise: Floats | None = None) -> "MarkovGaussian":
        if not isinstance(covariance, NodalProcess):
            raise InputError("The Markov solver needs a Mesh, a Network or a Lattice as the domain.")
        return MarkovGaussian(self, covariance, noise)


class MarkovGaussian(SiteGaussian):
    def __init__(self, plan: MarkovPlan, process: NodalProcess, noise: Floats | None) -> None:
        self._plan, self._process, self._noise = plan, process, noise

    @cached_property
    def factor(self) -> MarkovFactor:  # type: ignore[override]
        return MarkovFactor(self._posterior())

    def sums(self, columns: Floats, detail: Detail) -> Sums:
        (sites, replicates, count), posterior, process = columns.shape, self._posterior(), self._process
        precision, flat = posterior.precision, columns.reshape(sites, -1)
        gram = partial(gram_over_replicates, count)

        # As a sum of squares at their minimum, the Gram matrix feels errors in the mean only to second order.
        mean = posterior.mean(flat)
        solved = posterior.solved(flat, mean)
        squares = gram(mean, precision.times(mean)) + gram(solved, posterior.noise[:, None] * solved)
        directions = (
            [] if detail == Detail.VALUE else [*process.precision_derivatives(self._plan.order), precision.scaling]
        )
        information: Floats | None
        if self._plan.is_rough and isinstance(posterior, Pinned) and posterior.is_complete:
            log_det, traces, information = _without_factorising(posterior, directions)
        else:
            log_det, traces = posterior.log_det, [posterior.log_det_derivative(each) for each in directions]
            information = _information(posterior, directions) if detail == Detail.INFORMATION else None
        if not directions:
            return Sums(replicates * log_det, squares)

        has_noise = bool(posterior.noise.any())
        traces.append(float(posterior.inverse_diagonal().sum()) if has_noise else 0.0)
        gram_derivatives = [*(gram(mean, precision.times(mean, each)) for each in directions), -gram(solved, solved)]
        with_least_noise = np.eye(len(traces))
        with_least_noise[-2, -1] = has_noise * LEAST_NOISE * process.variance
        information = None if information is None else replicates * information
        sums = Sums(
            replicates * log_det, squares, replicates * np.array(traces), np.array(gram_derivatives), information
        )
        return sums.along(with_least_noise)

    def kriging(self, columns: Floats, effect: str | None = None, for_draws: bool = False) -> Kriging:
        posterior, at_nodes = self._posterior(), self.at_nodes(columns)
        operator = posterior.precision.operator

        def krige(targets: Floats) -> Kriged:
            projector = Projector(operator, operator.basis(targets))
            variances = np.zeros(len(targets)) if for_draws else posterior.variance(projector).clip(0)
            return Kriged(projector.basis @ at_nodes, variances)

        return krige

    def at_nodes(self, columns: Floats) -> Floats:
        return self._posterior().mean(columns).sum(axis=0)

    def _posterior(self) -> NodesGivenData:
        """The latest on each operator is kept, with its factor."""
        plan, process, known = self._plan, self._process, self._noise
        operator = process.operator
        key = plan, dict(process.values), process.free, process.jitter, None if known is None else known.tobytes()
        latest = operator.kept.pop(NodesGivenData, None)
        if latest is None or latest[0] != key:
            del latest
            if operator not in plan.projectors:
                plan.projectors[operator] = Projector(operator, operator.basis(plan.points))
            projector, precision = plan.projectors[operator], process.precision(plan.order)
            is_exact = not (process.nugget or NUGGET.of() in process.free) and known is None
            if is_exact and projector.are_single and len(precision.blocks) == 1:
                latest = key, Pinned(precision, projector)
            else:
                noise = np.full(len(plan.points), process.noise + LEAST_NOISE * process.variance)
                noise += 0.0 if known is None else known
                latest = key, NodesGivenData(precision, projector, noise, _LARGEST_ERROR / (1 + 4 * plan.is_rough))
        operator.kept[NodesGivenData] = latest
        return latest[1]


def _information(posterior: NodesGivenData, directions: Sequence[Sequence[Block]]) -> Floats:
    """Fisher's information is the mean of (dV V^-1 y)' V^-1 (dV V^-1 y) / 2 over data y from the model. A few sets
    of simulated data give it well; on few sites, the columns of a root of V give it exactly."""
    precision, basis, factor = posterior.precision, posterior.projector.basis, MarkovFactor(posterior)
    sites = len(posterior.noise)
    if sites <= _EXACT_INFORMATION_SITES:
        data = np.linalg.cholesky(factor.times(np.eye(sites)))
    else:
        count, random = _PROBES if sites < _MANY_SITES else _PROBES_FOR_MANY, np.random.default_rng(0)
        noise = np.sqrt(posterior.noise)[:, None] * random.standard_normal((sites, count))
        data = (basis @ precision.draw(count, random) + noise) / np.sqrt(count)
    mean = posterior.mean(data)
    of_shape = [-precision.solve(precision.times(mean, each)) for each in directions[:-1]]
    changes = [*(basis @ each.sum(axis=0) for each in (*of_shape, mean)), posterior.solved(data, mean)]
    solved = np.hsplit(factor.solve(np.hstack(changes)), len(changes))
    information = np.tensordot(changes, solved, ([1, 2], [1, 2]))
    return (information + information.T) / 4


def _without_factorising(posterior: Pinned, directions: Sequence[Sequence[Block]]) -> tuple[float, list[float], Floats]:
    """When every node is seen without noise, the log-determinant, its derivatives and roughly the information are sums
    over the operator's eigenvalues."""
    precision = posterior.precision
    [block], (points, weights) = precision.blocks, precision.operator.matrix.quadrature
    ends = np.array([np.ones(len(points)), points])
    values = block.factors @ ends
    derivatives = np.zeros((len(directions) + 1, len(points)))
    for row, [derivative] in zip(derivatives, directions, strict=False):
        row[:] = -derivative.level - (derivative.factors @ ends / values).sum(axis=0)
    log_det = posterior.log_gain - precision.log_det_without_factors - np.log(values).sum(axis=0) @ weights
    return float(log_det), (derivatives[:-1] @ weights).tolist(), (derivatives * weights) @ derivatives.T / 2
