"""Stations: the sites that are measured again and again, though their coordinates may be read anew each time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse, spatial

from kriglet.arrays import Floats, Integers
from kriglet.domains.layout import extent
from kriglet.model.distinct import Distinct

_ROUNDING = 1e-9  # of the data's extent
_REACHES = 0.2 / 2.0 ** np.arange(6)  # as shares of the distance between the sites of one occasion
# Twice the reach finds four times as many twins by chance, but hardly more if the twins are readings of one station.
_MOST_GROWTH = 1.3
_NEAREST, _MOST_STRAYS = 4, 0.02


@dataclass(frozen=True, eq=False)
class Stations(Distinct):
    """A station stands at one of its own readings."""

    radii: Floats  # within which a new site counts as that station

    @classmethod
    def exact(cls, sites: Floats) -> "Stations":
        """Each distinct site is a station."""
        distinct = Distinct.among(sites)
        return cls(distinct.points, distinct.of_row, np.full(len(distinct.points), _ROUNDING * extent(sites)))

    @classmethod
    def recognised(cls, sites: Floats, occasion: Integers) -> "Stations":
        """Sites of different occasions are one station if they are far closer together than chance would have them."""
        exact = cls.exact(sites)
        count = len(exact.points)
        if count <= _NEAREST:
            return exact
        gaps, nearest = spatial.KDTree(exact.points).query(exact.points, range(2, 2 + _NEAREST))
        room = exact._room(sites, occasion)
        shares = gaps / np.minimum(room[:, None], room[nearest])
        twins = [np.count_nonzero(shares[:, 0] < reach) for reach in (2 * _REACHES[0], *_REACHES)]
        for reach in (reach for k, reach in enumerate(_REACHES) if twins[k] < _MOST_GROWTH * twins[k + 1]):
            site, which = np.nonzero(shares < reach)
            found = exact._merged(_connected(count, site, nearest[site, which]), reach * room)
            # Sites along a track are all near the next one too, but they form a chain and no clump.
            if np.mean(found.radii[found.of_row] > 2 * reach * room[exact.of_row]) < _MOST_STRAYS:
                return found
        return exact

    def nearest(self, sites: Floats) -> Floats:
        """The sites, with those that are at a station put exactly there."""
        gaps, station = self._tree.query(sites, distance_upper_bound=2 * self.radii.max())
        station = station.clip(max=len(self.points) - 1)
        return np.where((gaps <= self.radii[station])[:, None], self.points[station], sites)

    @cached_property
    def _tree(self) -> spatial.KDTree:
        return spatial.KDTree(self.points)

    def _room(self, sites: Floats, occasion: Integers) -> Floats:
        """For each station, the distance to the nearest other one that was measured on the same occasion."""
        visits = np.unique(occasion * len(self.points) + self.of_row)
        when, station = np.divmod(visits, len(self.points))
        width = extent(sites)
        gaps = spatial.KDTree(apart := np.column_stack([self.points[station], 2 * width * when])).query(apart, [2])[0]
        # Occasions with a single site, as scattered times are, say nothing. The typical spacing then stands in.
        room = np.full(len(self.points), width / len(self.points) ** (1 / min(sites.shape[1], 2)))
        np.minimum.at(room, station, gaps[:, 0])
        return room

    def _merged(self, station: Integers, reach: Floats) -> "Stations":
        """`station` joins near readings. Many readings can fall into separate clumps, so those are joined in turn."""
        first = np.unique(station, return_index=True)[1]
        pairs = spatial.KDTree(self.points[first]).query_pairs(np.median(reach), output_type="ndarray")
        gaps = np.linalg.norm(np.subtract(*self.points[first[pairs.T]]), axis=1)
        pairs = pairs[gaps < reach[first[pairs]].min(axis=1, initial=np.inf)]
        station = _connected(len(first), *pairs.T)[station]
        first = np.unique(station, return_index=True)[1]
        radii = self.radii[first]
        np.maximum.at(radii, station, 2 * np.linalg.norm(self.points - self.points[first[station]], axis=1))
        return Stations(self.points[first], station[self.of_row], radii)


def _connected(count: int, left: Integers, right: Integers) -> Integers:
    """A number for each of so many things, which is the same for those that a chain of these pairs joins."""
    from scipy.sparse import csgraph

    links = sparse.coo_array((np.ones(len(left)), (left, right)), (count, count))
    return csgraph.connected_components(links, directed=False)[1]
