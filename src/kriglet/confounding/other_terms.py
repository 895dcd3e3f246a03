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


def take_out(columns: Floats, basis: Floats, on_basis: Floats, first_accurate: int, rungs: int) -> int:
    """Clear `Bands.columns` of `basis @ on_basis`, and of the nuggets and bands that are inaccurate. Count those."""

    def subtract(basis: Floats, coefficients: Floats) -> None:
        for some in spans(len(columns), _ROWS_AT_ONCE):
            columns[some] -= basis[some] @ coefficients

    def inaccurate() -> Floats:
        each = columns[:, :-1].reshape(len(columns), -1, rungs + 1)
        fine = np.add.reduceat(each[..., :first_accurate], range(0, first_accurate, 3), 2)
        return np.hstack([each[..., -1], fine.reshape(len(columns), -1)])

    lengths = np.linalg.norm(inaccurate(), axis=0) if first_accurate else None
    subtract(basis, on_basis)
    if lengths is None:
        return 0
    left = inaccurate()
    adds = np.abs(linalg.qr(left, mode="raw", check_finite=False)[1].diagonal()) > NEGLIGIBLE * lengths
    own = linalg.qr(left[:, adds], mode="economic", check_finite=False)[0]
    subtract(own, own.T @ columns)
    return own.shape[1]
