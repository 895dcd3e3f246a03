"""Least squares that clears a covariate and the response of the model's other terms."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from kriglet.arrays import Floats, Mask
from kriglet.runtime.threads import spans

NEGLIGIBLE = 1e-6  # of a column's length: what is left of a copy that only repeats the design
_ROWS_AT_ONCE = 4096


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
    """A covariate's whitened columns, cleared in place of the other terms and of their own inaccurate combinations.

    `others` is an orthonormal basis in the coordinates of `terms`. `inaccurate` has a row for each column.
    """

    def __init__(self, columns: Floats, terms: Span, others: Floats, inaccurate: Floats) -> None:
        self.columns, self._basis = columns, terms.basis
        self._on_basis = others @ (others.T @ (terms.basis.T @ columns))
        whole = columns @ inaccurate
        self._subtract(terms.basis, self._on_basis)
        self._own, self._inaccurate = Span(whole[:, :0], np.empty((0, 0))), inaccurate[:, :0]
        if inaccurate.size:
            left = columns @ inaccurate
            adds = _stand_out(linalg.qr(left, mode="raw", check_finite=False)[1].diagonal(), whole)
            self._own, self._inaccurate = Span.of(left[:, adds]), inaccurate[:, adds]
        self._on_own = self._own.basis.T @ columns
        self._subtract(self._own.basis, self._on_own)
        self.taken = others.shape[1] + len(self._on_own)
        """The degrees of freedom that this has cost."""

    def effect(self, coefficients: Floats) -> Floats:
        """Of the columns as they were. The last is the response, which decides the inaccurate part's coefficients."""
        residual = self._on_own[:, -1] - self._on_own @ coefficients
        whole = coefficients + self._inaccurate @ np.linalg.solve(self._own.coordinates, residual)
        taken = self._own.basis @ self._on_own[:, -1] + self._basis @ (self._on_basis @ whole)
        return self.columns @ coefficients + taken

    def _subtract(self, basis: Floats, coefficients: Floats) -> None:
        for some in spans(len(basis), _ROWS_AT_ONCE) if coefficients.size else ():
            self.columns[some] -= basis[some] @ coefficients
