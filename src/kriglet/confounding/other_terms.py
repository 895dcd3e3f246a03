"""Least squares that clears a covariate and the response of the model's other terms."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from kriglet.arrays import Floats, Mask

NEGLIGIBLE = 1e-6  # of a column's length: what is left of a copy that only repeats the design


@dataclass(frozen=True)
class Span:
    """Some long columns, as `basis @ coordinates`. Any subset of them is then a problem in a few coordinates."""

    basis: Floats  # orthonormal
    coordinates: Floats

    @classmethod
    def of(cls, design: Floats) -> "Span":
        return cls(*linalg.qr(design, mode="economic", check_finite=False))

    def leftover(self, columns: Floats) -> Floats:
        fitted = self.basis @ (self.basis.T @ columns)
        return np.subtract(columns, fitted, out=fitted)

    def joined(self, further: Floats) -> "Span":
        """The basis grows by those of the further columns that add something to it."""
        # The second pass removes the rounding errors of the first, which matter where little is left.
        rotation, triangle = linalg.qr(self.leftover(self.leftover(further)), mode="economic", check_finite=False)
        adds = _stand_out(triangle.diagonal(), further)
        basis = np.hstack([self.basis, rotation @ linalg.qr(triangle[:, adds], mode="economic")[0]])
        return Span(basis, np.hstack([np.pad(self.coordinates, ((0, adds.sum()), (0, 0))), basis.T @ further]))

    def within(self, kept: Mask, terms: int) -> Floats:
        """In coordinates, an orthonormal basis of the `kept` columns. The first `terms` of all are independent."""
        design, further = (self.coordinates[:, some][:, kept[some]] for some in (slice(terms), slice(terms, None)))
        return linalg.qr(extended(design, [further]), mode="economic")[0]


def extended(design: Floats, extras: list[Floats]) -> Floats:
    """The design with those of the extra columns that add something to it."""
    if not sum(each.shape[1] for each in extras):
        return design
    further = np.hstack(extras)
    return np.hstack([design, further[:, independent_columns(design, further)]])


def independent_columns(design: Floats, further: Floats) -> Mask:
    """Which `further` columns add something to the design and to those before them."""
    triangle = linalg.qr(np.hstack([design, further]), mode="raw", check_finite=False)[1]
    return _stand_out(triangle.diagonal()[design.shape[1] :], further)


def _stand_out(left: Floats, columns: Floats) -> Mask:
    """`left` is what a QR factorisation leaves of each column. Few rows cut it short."""
    return np.pad(np.abs(left), (0, columns.shape[1] - len(left))) > NEGLIGIBLE * np.linalg.norm(columns, axis=0)


class Cleared:
    """A covariate's whitened columns, cleared of the other terms and of their own inaccurate combinations.

    That is `columns @ kept - terms.basis @ on_others @ kept`, which is never formed. The last column is the response.
    `others` is an orthonormal basis in the coordinates of `terms`, and `inaccurate` has a row for each column.
    """

    def __init__(self, columns: Floats, terms: Span, others: Floats, inaccurate: Floats) -> None:
        self._columns, self._basis = columns, terms.basis
        self.on_terms = terms.basis.T @ columns
        # The other terms may explain nearly all of the response, and a Gram matrix would lose the rest.
        explained = others @ (others.T @ self.on_terms[:, -1])
        columns[:, -1] -= terms.basis @ explained
        self.on_terms[:, -1] -= explained
        self._on_others, whole = others @ (others.T @ self.on_terms), columns.T @ columns
        # In a root of the Gram matrix, what is cleared goes to zero and not below.
        lengths = np.sqrt(whole.diagonal().clip(1e-300))
        values, vectors = np.linalg.eigh((whole - self._on_others.T @ self._on_others) / np.outer(lengths, lengths))
        root = (vectors * np.sqrt(values.clip(0))).T * lengths
        self._kept = np.eye(len(whole))
        self.taken = others.shape[1]  # degrees of freedom
        for each in inaccurate.T:
            left = root @ each
            if (square := left @ left) > NEGLIGIBLE**2 * (each @ whole @ each):
                slopes = left @ root / square
                self._kept -= np.outer(self._kept @ each, slopes)
                root -= np.outer(left, slopes)
                self.taken += 1
        self.gram = root.T @ root

    def times(self, weights: Floats) -> Floats:
        weights = self._kept @ weights
        return self._columns @ weights - self._basis @ (self._on_others @ weights)

    def effect(self, coefficients: Floats) -> Floats:
        """Of the columns as they were, with the inaccurate combinations fitted to what these coefficients leave."""
        return self._columns[:, :-1] @ (self._kept @ np.r_[coefficients, -1.0])[:-1]
