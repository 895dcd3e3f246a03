"""The latent values, given observations of them.

The data are y = A x + noise, with A = Z E. With the prior precision Q and the noise's variances D, their covariance is
V = A Q^-1 A' + D, and x has the precision P = Q + A' D^-1 A given them. Observations of single nodes without any noise
pin those nodes instead, and P is what Q has on the others.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from kriglet.arrays import Floats
from kriglet.linalg.thin import Cholesky
from kriglet.linalg.updated import UpdatedFactor
from kriglet.solvers.interface import SingularCovariance
from kriglet.solvers.markov.latent import Direction, Latent
from kriglet.solvers.markov.layout import Layout, check_size
from kriglet.solvers.markov.links import Links, Projector
from kriglet.solvers.markov.terms import FieldTerm, Index

# A precision of high degree on a fine mesh loses digits. Beyond this condition number, a test solve checks the factor.
SAFE_CONDITION = 1e11
_LARGEST_ERROR = 0.01


@dataclass(frozen=True, eq=False)
class Observed:
    """How the data read the values, whatever the parameters."""

    indices: Sequence[Index]
    projector: Projector

    @cached_property
    def links(self) -> Links:
        return Links.of(self.indices, self.projector)

    @cached_property
    def products(self) -> sparse.csr_array:
        """Of shape (rows, links). Its transpose takes the diagonal of D^-1 to the entries of Z' D^-1 Z."""
        return self.links.products(self.projector)[0]


class NodesGivenData:
    """`noise` is positive at every row. Columns of data have the shape (rows, count)."""

    def __init__(self, latent: Latent, observed: Observed, noise: Floats) -> None:
        self.latent, self.observed, self.noise = latent, observed, noise
        if noise.any():
            check_size(latent)
        self.basis = observed.projector.basis
        """Z."""

    @property
    def log_det(self) -> float:
        """Of V. It is log |P| - log |Q| + log |D|."""
        return self._factor.log_det - self.latent.log_det + float(np.log(self.noise).sum())

    def mean(self, columns: Floats) -> Floats:
        """P^-1 A' D^-1 columns: the expected x, given each column as the data."""
        return self._factor.solve(self.latent.repeated(self._weighted.T @ columns))

    def solved(self, columns: Floats, mean: Floats) -> Floats:
        """V^-1 columns, given their `mean`."""
        left = self.basis @ self.latent.summed(mean)
        return np.divide(np.subtract(columns, left, out=left), self.noise[:, None], out=left)

    def solve(self, columns: Floats) -> Floats:
        return self.solved(columns, self.mean(columns))

    def variance(self, projector: Projector) -> Floats:
        """Of what these rows read. Those that read a pair of values without a link each need a sparse solve."""
        on_links = self._on_links
        products, is_linked = self.observed.links.products(projector)
        variances = products @ on_links
        if not is_linked.all():
            variances[~is_linked] = self._factor.inverse_forms(self.latent.reading(projector.basis[~is_linked]))
        return variances

    def inverse_diagonal(self) -> Floats:
        """Of V^-1 = D^-1 - D^-1 A P^-1 A' D^-1."""
        return (1 - self.observed.products @ self._on_links / self.noise) / self.noise

    def log_det_derivative(self, direction: Direction) -> float:
        """tr(P^-1 dQ) - tr(Q^-1 dQ)."""
        number, layout = direction.term, self.layout
        trace = self._inverse[layout.priors[number]] @ layout.entries(
            number, self.latent.terms[number], direction.change
        )
        if self._factor.lost.nnz:
            trace += self._factor.log_det_derivative(self._update(direction))
        return float(trace) - self.latent.log_det_derivative(direction)

    @cached_property
    def layout(self) -> Layout:
        return Layout.of(self.latent, self.observed.links)

    @cached_property
    def _weighted(self) -> sparse.csr_array:
        """D^-1 Z."""
        basis = self.basis
        entries = basis.data / np.repeat(self.noise, np.diff(basis.indptr))
        return sparse.csr_array((entries, basis.indices, basis.indptr), basis.shape)

    def _prior_entries(self) -> Floats:
        return np.concatenate([self.layout.entries(*each) for each in enumerate(self.latent.terms)])

    @cached_property
    def _factor(self) -> UpdatedFactor:
        if not self.rounding_error < _LARGEST_ERROR:
            raise SingularCovariance
        layout = self.layout
        return UpdatedFactor(self._sparse_factor, self._update(), layout.rows, layout.columns, layout.pieces)

    def _update(self, direction: Direction | None = None) -> sparse.csr_array:
        return self.latent.update(direction)

    @cached_property
    def _sparse_factor(self) -> Cholesky:
        of_data = self.observed.products.T @ (1 / self.noise)
        return self.layout.pattern.factorise(np.r_[self._prior_entries(), of_data[self.layout.links]])

    @cached_property
    def rounding_error(self) -> float:
        """The mean error with which a solve recovers a constant. Rounding harms the broadest patterns first."""
        latent = self.latent
        if not self.noise.any() or max(term.condition for term in latent.terms) <= SAFE_CONDITION:
            return 0.0
        ones = np.ones((latent.size, 1))
        for term, own in zip(latent.terms, latent.spans, strict=True):
            if term.update().nnz:  # the sparse factor alone does not hold this term's level
                ones[own] = 0
        seen = self.basis.T @ (self.basis @ latent.summed(ones) / self.noise[:, None])
        errors = np.abs(self._sparse_factor.solve(latent.times(ones) + latent.repeated(seen)) - ones)
        return float(np.max([errors[own].mean() for own in latent.spans]))

    @cached_property
    def _inverse(self) -> Floats:
        """P^-1 on the layout, with each entry counted as often as it occurs."""
        return self.layout.both_sides * self._factor.selected_inverse()

    @cached_property
    def _on_links(self) -> Floats:
        """The same for the values' covariance E P^-1 E', on the links."""
        return np.bincount(self.layout.links, self._inverse[self.layout.prior.stop :]).astype(float)


class Pinned(NodesGivenData):
    """A single field of one part, seen without noise at some nodes. P holds the identity in their place."""

    def __init__(self, latent: Latent, observed: Observed) -> None:
        super().__init__(latent, observed, np.zeros(len(observed.projector.places)))
        self._nodes, self._gains = self.basis.indices, self.basis.data[:, None]  # row i is its node times its gain
        self._is_free = np.ones(latent.size, dtype=bool)
        self._is_free[self._nodes] = False
        self.is_complete = not self._is_free.any()
        if not self.is_complete:
            check_size(latent)

    @property
    def term(self) -> FieldTerm:
        [term] = self.latent.terms
        assert isinstance(term, FieldTerm)
        return term

    @property
    def log_det(self) -> float:
        return (0.0 if self.is_complete else self._factor.log_det) - self.latent.log_det + self.log_gain

    @property
    def log_gain(self) -> float:
        return 2 * float(np.log(self._gains).sum())

    def mean(self, columns: Floats) -> Floats:
        mean = np.zeros((len(self._is_free), columns.shape[1]))
        mean[self._nodes] = columns / self._gains
        return mean if self.is_complete else mean - self._factor.solve(self._is_free[:, None] * self.latent.times(mean))

    def solved(self, columns: Floats, mean: Floats) -> Floats:
        return self.latent.times(mean)[self._nodes] / self._gains

    def variance(self, projector: Projector) -> Floats:
        return np.zeros(len(projector.places)) if self.is_complete else super().variance(projector)

    def inverse_diagonal(self) -> Floats:
        """V^-1 is Q on the pinned nodes, less what the free ones take from it: a Schur complement."""
        whole = sparse.kron(self.term.in_space.matrix(), self.term.in_time.matrix, format="csr")
        diagonal = whole.diagonal()[self._nodes]
        coupling = sparse.csr_array(whole[self._nodes] @ sparse.diags_array(1.0 * self._is_free))
        if len(coupled := np.flatnonzero(abs(coupling).sum(axis=1))):
            diagonal[coupled] -= self._sparse_factor.inverse_forms(coupling[coupled])
        update = self.latent.update()[self._nodes]
        if not self.is_complete:
            update = update @ self._factor.root - coupling @ self._factor.lost
        return (diagonal + update.power(2).sum(axis=1)) / self._gains[:, 0] ** 2

    def log_det_derivative(self, direction: Direction) -> float:
        return -self.latent.log_det_derivative(direction) if self.is_complete else super().log_det_derivative(direction)

    @cached_property
    def _joins_free(self) -> Floats:
        """1 for each entry of the layout between two free nodes, and else 0."""
        return 1.0 * (self._is_free[self.layout.rows] & self._is_free[self.layout.columns])

    def _update(self, direction: Direction | None = None) -> sparse.csr_array:
        return sparse.csr_array(sparse.diags_array(1.0 * self._is_free) @ self.latent.update(direction))

    @cached_property
    def _sparse_factor(self) -> Cholesky:
        layout = self.layout
        on_diagonal = (layout.rows == layout.columns)[layout.prior.stop :]
        return layout.pattern.factorise(
            np.r_[
                self._prior_entries() * self._joins_free[layout.prior],
                on_diagonal * (1 - self._joins_free[layout.prior.stop :]),
            ]
        )

    @cached_property
    def _inverse(self) -> Floats:
        return self._joins_free * self.layout.both_sides * self._factor.selected_inverse()
