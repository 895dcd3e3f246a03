"""The values at the nodes, given observations of them.

With a prior precision Q, a basis A and noise of variance D, their precision is P = Q + A' D^-1 A. Observations of
single nodes without any noise pin those nodes instead, and P is what Q has on the others.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from kriglet.arrays import Floats
from kriglet.covariances.precision import Block, Precision
from kriglet.domains.operator import Operator
from kriglet.linalg.sparse import SparseFactor
from kriglet.linalg.updated import UpdatedFactor
from kriglet.solvers.interface import SingularCovariance
from kriglet.solvers.markov.layout import Layout

# A precision of high degree on a fine mesh loses digits. Beyond this condition number, see how many are left.
SAFE_CONDITION = 1e11


@dataclass(frozen=True, eq=False)
class Projector:
    """How some sites see the nodes."""

    operator: Operator
    basis: sparse.csr_array

    @cached_property
    def products(self) -> sparse.csr_array:
        return self.operator.matrix.products(self.basis)

    @cached_property
    def are_single(self) -> bool:
        """Whether each site sees one node, and has it to itself."""
        return bool((np.diff(self.basis.indptr) == 1).all() and np.bincount(self.basis.indices).max() == 1)


class NodesGivenData:
    """`noise` is positive at every site. Columns of data have the shape (sites, count)."""

    def __init__(self, precision: Precision, projector: Projector, noise: Floats, largest_error: float = 0.01) -> None:
        self.precision, self.projector, self.noise, self._largest_error = precision, projector, noise, largest_error

    @property
    def log_det(self) -> float:
        """Of the observations' covariance V."""
        return self._factor.log_det - self.precision.log_det + float(np.log(self.noise).sum())

    def mean(self, columns: Floats) -> Floats:
        """Each part's expected values, as (parts, nodes, count)."""
        return self._solve(self.precision.repeated(self.projector.basis.T @ (columns / self.noise[:, None])))

    def solved(self, columns: Floats, mean: Floats) -> Floats:
        """V^-1 columns, given their `mean`."""
        return (columns - self.projector.basis @ mean.sum(axis=0)) / self.noise[:, None]

    def solve(self, columns: Floats) -> Floats:
        return self.solved(columns, self.mean(columns))

    def variance(self, projector: Projector) -> Floats:
        """Of the field at these sites."""
        return self._on_links @ projector.products

    def inverse_diagonal(self) -> Floats:
        """Of V^-1."""
        return (1 - self.variance(self.projector) / self.noise) / self.noise

    def log_det_derivative(self, derivatives: Sequence[Block]) -> float:
        layout, pairs = self._layout, zip(self.precision.blocks, derivatives, strict=True)
        change = layout.entries([block.polynomial_derivative(derivative) for block, derivative in pairs])
        of_update = derivatives[0].level * (1 - 1 / self._factor.gains).sum()
        return float(self._inverse[layout.prior] @ change + of_update) - self.precision.log_det_derivative(derivatives)

    @cached_property
    def _layout(self) -> Layout:
        return Layout.of(self.precision)

    def _prior_entries(self) -> Floats:
        return self._layout.entries([block.polynomial() for block in self.precision.blocks])

    @cached_property
    def _factor(self) -> UpdatedFactor:
        return UpdatedFactor(self._sparse_factor, self._update, self._layout.rows, self._layout.columns)

    @property
    def _update(self) -> sparse.csr_array:
        return self.precision.update

    @cached_property
    def _sparse_factor(self) -> SparseFactor:
        of_data = self.projector.products @ (1 / self.noise)
        factor = self._layout.pattern.factorise(np.r_[self._prior_entries(), of_data[self._layout.links]])
        if self.precision.condition > SAFE_CONDITION:
            basis, ones = self.projector.basis, self.precision.repeated(np.ones((self.projector.basis.shape[1], 1)))
            image = self.precision.times(ones) + basis.T @ (basis @ ones.sum(axis=0) / self.noise[:, None])
            if not np.abs(factor.solve(image.reshape(-1, 1)) - 1).mean() < self._largest_error:
                raise SingularCovariance
        return factor

    def _solve(self, columns: Floats) -> Floats:
        return self._factor.solve(columns.reshape(-1, columns.shape[2])).reshape(columns.shape)

    @cached_property
    def _inverse(self) -> Floats:
        """P^-1 on the layout, with each entry counted as often as it occurs."""
        return self._layout.both_sides * self._factor.selected_inverse()

    @cached_property
    def _on_links(self) -> Floats:
        return np.bincount(self._layout.links, self._inverse[self._layout.prior.stop :]).astype(float)


class Pinned(NodesGivenData):
    """One part, seen without noise at some nodes. P holds the identity in their place."""

    def __init__(self, precision: Precision, projector: Projector) -> None:
        super().__init__(precision, projector, np.zeros(projector.basis.shape[0]))
        self._nodes, self._gains = projector.basis.indices, projector.basis.data[:, None]
        self._is_free = np.ones(precision.operator.matrix.size, dtype=bool)
        self._is_free[self._nodes] = False
        self.is_complete = not self._is_free.any()

    @property
    def log_det(self) -> float:
        return (0.0 if self.is_complete else self._factor.log_det) - self.precision.log_det + self.log_gain

    @property
    def log_gain(self) -> float:
        return 2 * float(np.log(self._gains).sum())

    def mean(self, columns: Floats) -> Floats:
        mean = np.zeros((1, len(self._is_free), columns.shape[1]))
        mean[0, self._nodes] = columns / self._gains
        return mean if self.is_complete else mean - self._solve(self._is_free[:, None] * self.precision.times(mean))

    def solved(self, columns: Floats, mean: Floats) -> Floats:
        return self.precision.times(mean)[0, self._nodes] / self._gains

    def variance(self, projector: Projector) -> Floats:
        return np.zeros(projector.basis.shape[0]) if self.is_complete else super().variance(projector)

    def inverse_diagonal(self) -> Floats:
        """The diagonal of Q less what the free nodes take from it."""
        whole = self.precision.matrix()
        diagonal = whole.diagonal()[self._nodes]
        coupling = sparse.csc_array(sparse.diags_array(1.0 * self._is_free) @ whole[:, self._nodes])
        coupled = np.flatnonzero(abs(coupling).sum(axis=0))
        for some in np.array_split(coupled, 1 + len(coupled) * len(self._is_free) // 10**7) if len(coupled) else ():
            diagonal[some] -= np.square(self._sparse_factor.whiten(coupling[:, some].toarray())).sum(axis=0)
        update = self.precision.update[self._nodes]
        if not self.is_complete:
            update = update.multiply(self._factor.gains**-0.5) - coupling.T @ self._factor.lost
        return (diagonal + update.power(2).sum(axis=1)) / self._gains[:, 0] ** 2

    def log_det_derivative(self, derivatives: Sequence[Block]) -> float:
        return (
            -self.precision.log_det_derivative(derivatives)
            if self.is_complete
            else super().log_det_derivative(derivatives)
        )

    @cached_property
    def _joins_free(self) -> Floats:
        return 1.0 * (self._is_free[self._layout.rows] & self._is_free[self._layout.columns])

    @property
    def _update(self) -> sparse.csr_array:
        return sparse.csr_array(sparse.diags_array(1.0 * self._is_free) @ self.precision.update)

    @cached_property
    def _sparse_factor(self) -> SparseFactor:
        layout = self._layout
        on_diagonal = (layout.rows == layout.columns)[layout.prior.stop :]
        return layout.pattern.factorise(
            np.r_[
                self._prior_entries() * self._joins_free[layout.prior],
                on_diagonal * (1 - self._joins_free[layout.prior.stop :]),
            ]
        )

    @cached_property
    def _inverse(self) -> Floats:
        return self._joins_free * self._layout.both_sides * self._factor.selected_inverse()
