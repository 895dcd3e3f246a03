"""Weighted sums over targets, in batches of sums that lie near each other.

Work on a batch passes over its own targets only, so the whole grows with the number of sums and not with its square.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from kriglet.arrays import Floats, Integers

# Each batch repeats some work on the rows, so it has more targets than there are rows, and is never small.
_FEWEST_TARGETS, _TARGETS_FOR_EACH_ROW = 16_000, 2
_MOST_REPEATED = 1.5  # if two halves hold this many times the whole's targets, the sums overlap too much to be parted


@dataclass(frozen=True)
class Batch:
    sums: Integers
    targets: Integers
    weights: sparse.csr_array  # as (sums, targets), without an empty row or column

    @classmethod
    def of(cls, weights: sparse.csr_array) -> Self:
        return cls(np.arange(weights.shape[0]), np.arange(weights.shape[1]), weights).take(slice(None))

    def take(self, some: Integers | slice) -> Self:
        """Some of the sums, less any that is empty."""
        weights = self.weights[some]
        used, columns = np.unique(weights.indices, return_inverse=True)
        kept = np.flatnonzero(np.diff(weights.indptr))
        weights = sparse.csr_array((weights.data, columns, np.r_[0, weights.indptr[kept + 1]]), (len(kept), len(used)))
        return type(self)(self.sums[some][kept], self.targets[used], weights)

    def halves(self, places: Floats) -> list[Self]:
        """Cut across the longest side. `places` has a row for each of all targets."""
        sizes = abs(self.weights)
        centres = sizes @ places[self.targets] / sizes.sum(axis=1)[:, None]
        return [self.take(some) for some in np.array_split(np.argsort(centres[:, np.ptp(centres, 0).argmax()]), 2)]


def in_batches(weights: sparse.csr_array, places: Floats, rows: int) -> Iterator[Batch]:
    """For a model with so many rows. Empty sums are in no batch."""
    waiting = [Batch.of(weights)]
    while waiting:
        batch = waiting.pop()
        is_large = len(batch.sums) > 1 and len(batch.targets) > max(_FEWEST_TARGETS, _TARGETS_FOR_EACH_ROW * rows)
        halves = batch.halves(places) if is_large else []
        if halves and sum(len(each.targets) for each in halves) < _MOST_REPEATED * len(batch.targets):
            waiting += halves
        elif len(batch.sums):
            yield batch
