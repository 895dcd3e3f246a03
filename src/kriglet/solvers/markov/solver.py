"""Likelihoods and kriging from a sparse precision (Rue and Held 2005), with gradients by selected inversion."""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from kriglet.arrays import Floats
from kriglet.covariances.nodal_process import NodalProcess
from kriglet.covariances.pairs import PairFunctions
from kriglet.covariances.precision import Block
from kriglet.covariances.process import Process
from kriglet.domains.operator import Operator
from kriglet.errors import InputError
from kriglet.solvers.interface import Detail, Kriging, SiteSolver, Sums, gram_over_replicates
from kriglet.solvers.markov.factor import MarkovFactor
from kriglet.solvers.markov.posterior import Pinned, Posterior, Readings

# Noise, as a share of the field's variance, below which the data's precision would drown the field's in rounding.
LEAST_NOISE = 1e-6
# In a solve. A rough solver is stricter, so that the full one can go on from wherever it stops.
_LARGEST_ERROR = 1e-3
MOST_ORDER, _ROUGH_ORDER = 6, 2
_EXACT_INFORMATION_SITES, _MANY_SITES = 200, 20_000
_PROBES, _PROBES_FOR_MANY = 32, 4


@dataclass(frozen=True)
class Markov:
    """The solver for many sites on a mesh, a network or a lattice. A fractional smoothness is approximated by a sum
    of `order` fields that have sparse precisions; the time grows with the cube of the order."""

    order: int = 3

    def __post_init__(self) -> None:
        if not isinstance(self.order, numbers.Integral) or not 1 <= self.order <= MOST_ORDER:
            raise InputError(f"order must be a whole number from 1 to {MOST_ORDER}; got {self.order!r}.")

    def set_up(self, points: Floats, error_variance: Floats, metric: Floats | None = None) -> "MarkovSolver":
        return MarkovSolver(points, error_variance, int(self.order))

    def __str__(self) -> str:
        return "Markov"


@dataclass(frozen=True, eq=False)
class MarkovSolver(SiteSolver):
    points: Floats
    error_variance: Floats
    order: int
    is_rough: bool = False
    _readings: dict[Operator, Readings] = field(default_factory=dict, repr=False)

    def rough(self) -> "MarkovSolver":
        return self if self.is_rough else replace(self, order=min(self.order, _ROUGH_ORDER), is_rough=True)

    def factor(self, process: Process) -> MarkovFactor:
        return MarkovFactor(self._posterior(process))

    def sums(self, process: Process, columns: Floats, detail: Detail) -> Sums:
        (sites, replicates, count), posterior = columns.shape, self._posterior(process)
        assert isinstance(process, NodalProcess)
        precision, flat = posterior.precision, columns.reshape(sites, -1)
        gram = partial(gram_over_replicates, count)

        # As a sum of squares at their minimum, the Gram matrix feels errors in the mean only to second order.
        mean = posterior.mean(flat)
        solved = posterior.solved(flat, mean)
        squares = gram(mean, precision.times(mean)) + gram(solved, posterior.noise[:, None] * solved)
        directions = [] if detail == Detail.VALUE else [*process.precision_slopes(self.order), precision.scaling]
        information: Floats | None
        if self.is_rough and isinstance(posterior, Pinned) and posterior.is_complete:
            log_det, traces, information = _without_factorising(posterior, directions)
        else:
            log_det, traces = posterior.log_det, [posterior.log_det_slope(each) for each in directions]
            information = _information(posterior, directions) if detail == Detail.INFORMATION else None
        if not directions:
            return Sums(replicates * log_det, squares)

        has_noise = bool(posterior.noise.any())
        traces.append(float(posterior.inverse_diagonal().sum()) if has_noise else 0.0)
        gram_slopes = [*(gram(mean, precision.times(mean, each)) for each in directions), -gram(solved, solved)]
        with_least_noise = np.eye(len(traces))
        with_least_noise[-2, -1] = has_noise * LEAST_NOISE * process.variance
        information = None if information is None else replicates * information
        sums = Sums(replicates * log_det, squares, replicates * np.array(traces), np.array(gram_slopes), information)
        return sums.along(with_least_noise)

    def locate(self, targets: Floats, widely: bool = False) -> Floats:
        return targets

    def kriging(self, process: Process, columns: Floats, cross: PairFunctions) -> Kriging:
        """`cross` must be the covariance itself. The second result is the remaining variance."""
        posterior, at_nodes = self._posterior(process), self.at_nodes(process, columns)
        operator = posterior.precision.operator

        def krige(targets: Floats) -> tuple[Floats, Floats]:
            readings = Readings(operator, operator.basis(targets))
            return (readings.basis @ at_nodes)[:, None], posterior.variance(readings)

        return krige

    def remaining(self, process: Process, targets: Floats, explained: Floats) -> Floats:
        return explained.clip(0)

    def at_nodes(self, process: Process, columns: Floats) -> Floats:
        """The kriged field's scaled values."""
        return self._posterior(process).mean(columns).sum(axis=0)

    def _posterior(self, process: Process) -> Posterior:
        """The latest on each operator is kept, with its factor."""
        if not isinstance(process, NodalProcess):
            raise InputError("The Markov solver needs a Mesh, a Network or a Lattice as the domain.")
        operator, key = process.operator, (self, dict(process.values), process.free, process.jitter)
        latest = operator.kept.pop(Posterior, None)
        if latest is None or latest[0] != key:
            del latest
            if operator not in self._readings:
                self._readings[operator] = Readings(operator, operator.basis(self.points))
            readings, precision = self._readings[operator], process.precision(self.order)
            is_exact = not (process.values["nugget"] or "nugget" in process.free or self.error_variance.any())
            if is_exact and readings.are_single and len(precision.blocks) == 1:
                latest = key, Pinned(precision, readings)
            else:
                noise = process.noise + LEAST_NOISE * process.variance + self.error_variance
                latest = key, Posterior(precision, readings, noise, _LARGEST_ERROR / (1 + 4 * self.is_rough))
        operator.kept[Posterior] = latest
        return latest[1]


def _information(posterior: Posterior, directions: Sequence[Sequence[Block]]) -> Floats:
    """Fisher's information is the mean of (dV V^-1 y)' V^-1 (dV V^-1 y) / 2 over data y from the model. A few sets
    of simulated data give it well; on few sites, the columns of a root of V give it exactly."""
    precision, basis, factor = posterior.precision, posterior.readings.basis, MarkovFactor(posterior)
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
    """When every node is seen without noise, the log-determinant, its slopes and roughly the information are sums
    over the operator's eigenvalues."""
    precision = posterior.precision
    [block], (points, weights) = precision.blocks, precision.operator.matrix.quadrature
    ends = np.array([np.ones(len(points)), points])
    values = block.factors @ ends
    slopes = np.zeros((len(directions) + 1, len(points)))
    for row, [slope] in zip(slopes, directions, strict=False):
        row[:] = -slope.level - (slope.factors @ ends / values).sum(axis=0)
    log_det = posterior.log_gain - precision.log_det_without_factors - np.log(values).sum(axis=0) @ weights
    return float(log_det), (slopes[:-1] @ weights).tolist(), (slopes * weights) @ slopes.T / 2
