"""The pairs of sites within a support: how many there are, whether they fit in memory, and sums over them.

Here sites are in coordinates in which the support is 1. A symmetric matrix on the pairs is a vector of *entries*: its
diagonal, then one triangle.
"""

import numpy as np
from scipy import spatial

from kriglet.arrays import Floats, Integers
from kriglet.domains.layout import extent
from kriglet.linalg.sparse import SparsePattern
from kriglet.runtime.compilation import compiled
from kriglet.runtime.memory import memory_budget

_SAMPLE = 1000
_BYTES_PER_PAIR = 130  # its indices, and its entry in each matrix of a likelihood's derivatives
_FACTORS_HELD = 3  # the derivative of the selected inverse takes twice the factor's memory
_TRIAL_ENTRIES = 40


class TooWide(Exception):
    """The factor would not fit in memory; with a support `radius` times as long, it would."""

    def __init__(self, entries_per_row: float, radius: float) -> None:
        self.entries_per_row, self.radius = entries_per_row, radius


class Crowding:
    """Counts neighbours around a sample of the sites, without listing them."""

    def __init__(self, sites: Floats) -> None:
        self.tree = spatial.KDTree(sites, balanced_tree=False)
        self._sample = spatial.KDTree(sites[:: 1 + len(sites) // _SAMPLE])

    def entries_per_row(self, radius: float | Floats) -> Floats:
        return self._sample.count_neighbors(self.tree, radius) / self._sample.n

    def radius_for(self, entries: float) -> float:
        """The mean over rows is held to `entries`, not counting repeats of a site. So a cluster shortens the radius."""
        wanted, longest = entries + self.entries_per_row(0.0) - 1, extent(self.tree.data)
        if wanted >= self.tree.n:
            return 2 * longest
        nearest = self.tree.query(self._sample.data, [int(wanted) + 1])[0]
        radius = nearest[nearest > 0].min(initial=longest)
        while self.entries_per_row(radius) < wanted:
            radius *= 2
        # Whole octaves first, in case of repeats; then 1% at a time. The odd step keeps clear of a grid's distances.
        while self.entries_per_row(radius / 2) > wanted:
            radius /= 2
        radii = radius * 0.99 ** (np.arange(70, -1, -1) + 0.3)
        return float(radii[max(np.searchsorted(self.entries_per_row(radii), wanted, side="right") - 1, 0)])


class Pattern:
    def __init__(self, sites: Floats, crowding: Crowding, radius: float = 1.0) -> None:
        self.tree, self.size = crowding.tree, len(sites)
        near = self.tree.query_pairs(radius, output_type="ndarray")
        self.pairs = np.empty((2, self.size + len(near)), dtype=np.int32)
        self.pairs[:, : self.size], self.pairs[:, self.size :] = np.arange(self.size), near.T
        self.symbolic = SparsePattern(self.size, self.pairs[0], self.pairs[1], sites)

    @classmethod
    def within_memory(cls, sites: Floats) -> "Pattern":
        crowding, budget = Crowding(sites), memory_budget()
        entries = float(crowding.entries_per_row(1.0))
        # A pair is two entries, which leaves as much again for the factor: about the least that it takes.
        most_entries = budget / (_BYTES_PER_PAIR * len(sites))
        if entries <= most_entries and (pattern := cls(sites, crowding)).bytes <= budget:
            return pattern
        # Memory grows no faster than the entries do, so a narrow support gives a safe bound for a wider one.
        trial = min(_TRIAL_ENTRIES, entries, most_entries / 2)
        share = budget / cls(sites, crowding, crowding.radius_for(trial)).bytes
        raise TooWide(entries, crowding.radius_for(min(0.8 * trial * min(share, share**2), entries / 2)))

    @property
    def bytes(self) -> int:
        held = _FACTORS_HELD * (self.symbolic.factor_bytes + self.symbolic.workspace_bytes)
        return held + _BYTES_PER_PAIR * self.pairs.shape[1]

    def diagonal(self, values: Floats | float) -> Floats:
        entries = np.zeros(self.pairs.shape[1])
        entries[: self.size] = values
        return entries

    def trace(self, first: Floats, second: Floats) -> float:
        """That of the product of two matrices."""
        return 2 * float(first @ second) - float(first[: self.size] @ second[: self.size])

    def multiply(self, entries: Floats, columns: Floats) -> Floats:
        columns = np.require(columns, float, ["C", "W"])
        product = entries[: self.size, None] * columns
        _add_off_diagonal(self.pairs, entries, columns, product)
        return product

    def near(self, targets: Floats) -> Integers:
        """The pairs of a target and a site within the support."""
        found = spatial.KDTree(targets).sparse_distance_matrix(self.tree, 1.0, output_type="ndarray")
        return np.array([found["i"], found["j"]], dtype=np.int32)


@compiled
def _add_off_diagonal(pairs: Integers, entries: Floats, columns: Floats, product: Floats) -> None:
    for e in range(len(columns), len(entries)):
        i, j = np.uint32(pairs[0, e]), np.uint32(pairs[1, e])
        for k in range(columns.shape[1]):
            product[i, k] += entries[e] * columns[j, k]
            product[j, k] += entries[e] * columns[i, k]
