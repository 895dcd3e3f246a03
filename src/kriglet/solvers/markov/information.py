"""Fisher's information on the parameters, tr(V^-1 dV V^-1 dV) / 2, without forming V. The noise comes last."""

from collections.abc import Iterator, Sequence

import numpy as np

from kriglet.arrays import Floats
from kriglet.runtime.threads import spans
from kriglet.solvers.markov.factor import MarkovFactor
from kriglet.solvers.markov.latent import Direction
from kriglet.solvers.markov.nodes import NodesGivenData, Pinned

_EXACT_INFORMATION_SITES, _MANY_SITES = 200, 20_000
_PROBES, _PROBES_FOR_MANY = 32, 4
_VALUES_AT_ONCE = 20_000_000


def information_of(posterior: NodesGivenData, directions: Sequence[Direction]) -> Floats:
    """It is the mean of (dV V^-1 y)' V^-1 (dV V^-1 y) / 2 over data y from the model. A few sets of simulated data
    give it well; on few sites, the columns of a root of V give it exactly."""
    information = np.zeros((len(directions) + 1,) * 2)
    for data in _simulated(posterior, 1 + _VALUES_AT_ONCE // (posterior.latent.size * len(information))):
        mean = posterior.mean(data)
        changes = [posterior.basis @ posterior.latent.covariance_change(each, mean) for each in directions]
        changes.append(posterior.solved(data, mean))
        solved = np.hsplit(posterior.solve(np.hstack(changes)), len(changes))
        information += np.tensordot(changes, solved, ([1, 2], [1, 2]))
    return (information + information.T) / 4


def _simulated(posterior: NodesGivenData, at_once: int) -> Iterator[Floats]:
    """Batches of columns y, whose products y y' add up to V, or nearly."""
    sites = len(posterior.noise)
    if sites <= _EXACT_INFORMATION_SITES:
        times, identity = MarkovFactor(posterior).times, np.eye(sites)
        root = np.linalg.cholesky(np.hstack([times(identity[:, some]) for some in spans(sites, at_once)]))
        yield from (root[:, some] for some in spans(sites, at_once))
        return
    count, random = _PROBES if sites < _MANY_SITES else _PROBES_FOR_MANY, np.random.default_rng(0)
    for some in spans(count, at_once):
        noise = np.sqrt(posterior.noise)[:, None] * random.standard_normal((sites, some.stop - some.start))
        yield (posterior.basis @ posterior.latent.draw(noise.shape[1], random) + noise) / np.sqrt(count)


def sums_over_eigenvalues(posterior: Pinned, directions: Sequence[Direction]) -> tuple[float, list[float], Floats]:
    """When every node is seen once without noise, the log-determinant, its derivatives and roughly the information are
    sums over the operator's eigenvalues. A quadrature gives those without any factorisation."""
    precision = posterior.term.in_space
    [block], (points, weights) = precision.blocks, precision.operator.matrix.quadrature
    ends = np.array([np.ones(len(points)), points])
    values = block.factors @ ends  # each factor a + b * eigenvalue, as (factors, points)
    derivatives = np.zeros((len(directions) + 1, len(points)))
    for row, direction in zip(derivatives, directions, strict=False):
        [derivative] = direction.change.blocks or ()
        row[:] = -derivative.level - (derivative.factors @ ends / values).sum(axis=0)
    log_det = posterior.log_gain - precision.log_det_without_factors - np.log(values).sum(axis=0) @ weights
    return float(log_det), (derivatives[:-1] @ weights).tolist(), (derivatives * weights) @ derivatives.T / 2
