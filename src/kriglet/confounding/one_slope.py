"""The test that one slope serves all scales: a variance-component score test, calibrated by sign flips.

Flipping the signs of whitened residuals keeps each one's size, so uneven noise does not raise false alarms.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy import sparse

from kriglet.arrays import Floats
from kriglet.confounding.other_terms import NEGLIGIBLE, Span
from kriglet.linalg.conjugate_gradients import dots

FLIPS = 3999
_MOST_BLOCKS = 512
_LEAST_INFLATION = 0.5  # no approximation overstates a variance by more than this factor's inverse


@dataclass(frozen=True)
class SlopeTest:
    p: float
    strength: float  # orders the results that the flips cannot tell apart

    @property
    def rank(self) -> tuple[float, float]:
        """The clearest mismatch sorts first."""
        return self.p, -self.strength


class OneSlopeTest:
    """Takes whitened columns, with the rows in spatial order, and their `Gaussian.inflation`."""

    def __init__(self, terms: Span, response: Floats, inflation: Callable[[Floats], Floats]) -> None:
        self._terms, self._inflation = terms, inflation
        self._residuals = terms.leftover(response)
        leverage = np.einsum("ij,ij->i", terms.basis, terms.basis)
        unshrunk = self._residuals / np.sqrt(np.maximum(1 - leverage, 1e-8))
        # Neighbouring rows flip together, which bounds the cost.
        rows, blocks = len(response), min(len(response), _MOST_BLOCKS)
        self._block_sums = sparse.csr_array((unshrunk, np.arange(rows), np.arange(blocks + 1) * rows // blocks))

    def __call__(self, bands: Floats, weights: Floats | float = 1.0, on_terms: Floats | None = None) -> SlopeTest:
        """`weights` are each column's share in the statistic. `on_terms` are the bands' coordinates, if known."""
        directions = self._terms.basis @ (self._terms.basis.T @ bands if on_terms is None else on_terms)
        np.subtract(bands, directions, out=directions)
        shares = _shares(weights, dots(directions, directions), dots(bands, bands))
        if not shares.any():
            return SlopeTest(1.0, 0.0)
        squares = np.square(self._residuals @ directions) / self._inflation(directions).clip(1e-300)
        return _against_flips(squares, self._block_sums @ directions, shares)

    def at_strongest(self, bands: Floats, weights: Floats | float = 1.0) -> SlopeTest:
        """A bound on the result that does without the inflation, which is most of the work."""
        bands = np.asarray(bands, dtype=float)
        on_terms, whole = self._terms.basis.T @ bands, dots(bands, bands)
        shares = _shares(weights, whole - dots(on_terms, on_terms), whole)
        if not shares.any():
            return SlopeTest(1.0, 0.0)
        scores = self._block_sums @ bands - self._block_sums_of_terms @ on_terms
        return _against_flips(np.square(self._residuals @ bands) / _LEAST_INFLATION, scores, shares)

    @cached_property
    def _block_sums_of_terms(self) -> Floats:
        return self._block_sums @ self._terms.basis


def _shares(weights: Floats | float, left: Floats, whole: Floats) -> Floats:
    """From each column's squared length, and what the terms leave of it."""
    return (left > NEGLIGIBLE**2 * whole) * weights / left.clip(1e-300)


def _against_flips(squares: Floats, scores: Floats, shares: Floats) -> SlopeTest:
    """`squares` are those of the columns' scores, and `scores` their parts in each block."""
    observed, flipped = squares @ shares, np.square(_signs()[:, : len(scores)] @ scores) @ shares
    return SlopeTest((1 + np.count_nonzero(flipped >= observed)) / (1 + FLIPS), observed / flipped.mean())


@cache
def _signs() -> Floats:
    return np.random.default_rng(0).integers(2, size=(FLIPS, _MOST_BLOCKS)) * 2.0 - 1
