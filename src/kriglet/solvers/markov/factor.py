"""The observations' covariance V = A Q^-1 A' + D, which is never formed."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from kriglet.arrays import Floats
from kriglet.linalg.rational import inverse_root
from kriglet.solvers.interface import Factor
from kriglet.solvers.markov.nodes import NodesGivenData

_ROOT_TOLERANCE = 1e-4
_POWER_STEPS, _POWER_MARGIN = 8, 3.0
_KEPT_BYTES = 1.5e9


class MarkovFactor(Factor):
    """V has no sparse triangular root. Its symmetric inverse root is a sum of inverses of V plus a little more
    noise, V^-1/2 = sum of weight * (V + shift I)^-1, each of which is one more sparse factorisation."""

    def __init__(self, posterior: NodesGivenData) -> None:
        self._posterior, self._kept = posterior, dict[float, NodesGivenData]()

    def times(self, columns: Floats) -> Floats:
        posterior, basis = self._posterior, self._posterior.basis
        return basis @ posterior.latent.covariance_times(basis.T @ columns) + posterior.noise[:, None] * columns

    def solve(self, columns: Floats) -> Floats:
        return self._posterior.solve(columns)

    def whiten(self, columns: Floats) -> Floats:
        whitened, solved, reached = np.zeros(columns.shape), None, 0.0
        for weight, shift, noisier in self._noisier():
            try:
                solved, reached = noisier.solve(columns), shift
            except np.linalg.LinAlgError:
                # With this much noise the data no longer steady the precision. The last solve that worked differs
                # only in the very broadest patterns, to which it gives too little weight.
                if solved is None:
                    raise
            whitened += weight * reached / shift * solved
        return whitened

    def colour(self, columns: Floats, transposed: bool = False) -> Floats:
        return self.times(self.whiten(columns))

    def inverse_diagonal(self) -> Floats:
        return self._posterior.inverse_diagonal()

    def _noisier(self) -> Iterator[tuple[float, float, NodesGivenData]]:
        posterior, (weights, shifts) = self._posterior, self._root
        keep = len(shifts) * posterior.layout.pattern.factor_bytes <= _KEPT_BYTES
        for weight, shift in zip(weights, shifts, strict=True):
            noisier = NodesGivenData(posterior.latent, posterior.observed, posterior.noise + shift)
            yield weight, shift, self._kept.setdefault(shift, noisier) if keep else noisier

    @cached_property
    def _root(self) -> tuple[Floats, Floats]:
        return inverse_root(1 / self._bound(self.solve), self._bound(self.times), _ROOT_TOLERANCE)

    def _bound(self, multiply: Callable[[Floats], Floats]) -> float:
        """On the largest eigenvalue, by power iteration with a margin."""
        vector: Floats = np.random.default_rng(0).standard_normal((len(self._posterior.noise), 1))
        for _ in range(_POWER_STEPS):
            vector = multiply(vector / np.linalg.norm(vector))
        return _POWER_MARGIN * float(np.linalg.norm(vector))
