"""Fisher's information on the parameters, tr(V^-1 dV V^-1 dV) / 2, without forming V. The noise comes last."""

from collections.abc import Sequence

import numpy as np

from kriglet.arrays import Floats
from kriglet.solvers.markov.factor import MarkovFactor
from kriglet.solvers.markov.latent import Direction
from kriglet.solvers.markov.nodes import NodesGivenData, Pinned

_EXACT_INFORMATION_SITES, _MANY_SITES = 200, 20_000
_PROBES, _PROBES_FOR_MANY = 32, 4


def information_of(posterior: NodesGivenData, directions: Sequence[Direction]) -> Floats:
    """It is the mean of (dV V^-1 y)' V^-1 (dV V^-1 y) / 2 over data y from the model. A few sets of simulated data
    give it well; on few sites, the columns of a root of V give it exactly."""
    latent, basis, sites = posterior.latent, posterior.basis, len(posterior.noise)
    if sites <= _EXACT_INFORMATION_SITES:
        data = np.linalg.cholesky(MarkovFactor(posterior).times(np.eye(sites)))
    else:
        count, random = _PROBES if sites < _MANY_SITES else _PROBES_FOR_MANY, np.random.default_rng(0)
        noise = np.sqrt(posterior.noise)[:, None] * random.standard_normal((sites, count))
        data = (basis @ latent.draw(count, random) + noise) / np.sqrt(count)
    mean = posterior.mean(data)
    changes = [*(basis @ latent.covariance_change(each, mean) for each in directions), posterior.solved(data, mean)]
    solved = np.hsplit(posterior.solve(np.hstack(changes)), len(changes))
    information = np.tensordot(changes, solved, ([1, 2], [1, 2]))
    return (information + information.T) / 4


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
