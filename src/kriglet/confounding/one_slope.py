"""The test that one slope serves all scales: a variance-component score test, calibrated by sign flips.

Flipping the signs of whitened residuals keeps each one's size, so uneven noise does not raise false alarms.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import sparse

from kriglet.arrays import Floats
from kriglet.confounding.other_terms import NEGLIGIBLE, Span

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

    def __call__(self, bands: Floats, weights: Floats | float = 1.0) -> SlopeTest:
        """`weights` are each column's share in the statistic."""
        return self._test(bands, weights, self._inflation)

    def at_strongest(self, bands: Floats, weights: Floats | float = 1.0) -> SlopeTest:
        """A bound on the result that does without the inflation, which is most of the work."""
        return self._test(bands, weights, lambda directions: np.full(directions.shape[1], _LEAST_INFLATION))

    def _test(self, bands: Floats, weights: Floats | float, inflation: Callable[[Floats], Floats]) -> SlopeTest:
        bands = np.asarray(bands, dtype=float)
        directions = self._terms.leftover(bands)
        squares = np.einsum("ij,ij->j", directions, directions)
        informative = squares > NEGLIGIBLE**2 * np.einsum("ij,ij->j", bands, bands)
        if not informative.any():
            return SlopeTest(1.0, 0.0)
        shares = informative * weights / squares.clip(1e-300)
        observed = shares @ (np.square(self._residuals @ directions) / inflation(directions).clip(1e-300))
        scores = self._block_sums @ directions
        flipped = np.square(_signs()[:, : len(scores)] @ scores) @ shares
        return SlopeTest((1 + np.count_nonzero(flipped >= observed)) / (1 + FLIPS), observed / flipped.mean())


@cache
def _signs() -> Floats:
    return np.random.default_rng(0).integers(2, size=(FLIPS, _MOST_BLOCKS)) * 2.0 - 1
