"""How sites lie, described so that units, offsets and row order make no difference."""

from dataclasses import dataclass

import numpy as np
from scipy import spatial, special

from kriglet.arrays import Floats, Integers

_SNAP_BITS = 26  # squared distances between snapped sites are then exact, so ties stay ties
_KEY_BITS = 16


def extent(points: Floats) -> float:
    """The diagonal of the bounding box."""
    return float(np.linalg.norm([np.ptp(axis) for axis in points.T]))


def scaled(sites: Floats, axis_scales: tuple[float, ...] | None) -> Floats:
    return sites if axis_scales is None else sites * axis_scales


def spreads(points: Floats) -> Floats:
    """The mean absolute deviation along each axis. Unlike the bounding box, it is not set by a single site."""
    return np.array([np.abs(axis - axis.mean()).mean() if np.ptp(axis) else 0.0 for axis in points.T])


def local_spacings(points: Floats, dimension: int | None = None) -> Floats:
    """Around a sample of the distinct sites, the step of the regular grid that is as dense as they are.

    `dimension` is that of a curve or surface on which they lie.
    """
    distinct = points[np.r_[True, np.diff(points, axis=0).any(axis=1)]]  # in spatial order, repeats are adjacent
    dimension, neighbors = dimension or points.shape[1], min(12, len(distinct) - 1)
    tree = spatial.KDTree(distinct, leafsize=64, balanced_tree=False, compact_nodes=False)
    radii = tree.query(distinct[:: 1 + len(distinct) // 2000], [neighbors + 1])[0][:, 0]
    unit_ball = np.pi ** (dimension / 2) / special.gamma(dimension / 2 + 1)
    return radii * (unit_ball / max(neighbors, 1)) ** (1 / dimension)


@dataclass(frozen=True)
class Snapping:
    """Rounds sites to a fine lattice, so that rounding errors in the coordinates cannot break a grid's ties."""

    corner: Floats
    step: float

    @classmethod
    def around(cls, points: Floats) -> "Snapping":
        longest_side = max(float(np.ptp(axis)) for axis in points.T)
        return cls(np.array([axis.min() for axis in points.T]), (longest_side or 1.0) / 2**_SNAP_BITS)

    def __call__(self, points: Floats) -> Floats:
        return np.rint((points - self.corner) / self.step)


def spatial_order(points: Floats, *tie_breakers: Floats) -> Integers:
    """An order that depends on the rows' values alone and keeps near sites near in memory (Morton's)."""
    snapped = Snapping.around(points)(points).astype(np.int64)
    dimension = points.shape[1]
    bits = np.arange(_KEY_BITS // 2)
    spread_byte = ((np.arange(256)[:, None] >> bits & 1) << bits * dimension).sum(axis=1)
    keys = np.zeros(len(points), dtype=np.int64)
    for axis, cells in enumerate(np.minimum(snapped.T >> _SNAP_BITS - _KEY_BITS, 2**_KEY_BITS - 1)):
        keys |= (spread_byte[cells & 255] | spread_byte[cells >> 8] << len(bits) * dimension) << axis
    order = np.argsort(keys)

    # A full lexicographic sort is slow, and only rows that share a cell need it.
    same = keys[order[1:]] == keys[order[:-1]]
    shared = np.flatnonzero(np.r_[same, False] | np.r_[False, same])
    rows = order[shared]
    order[shared] = rows[np.lexsort((*(each[rows] for each in tie_breakers[::-1]), *snapped[rows].T, keys[rows]))]
    return order
