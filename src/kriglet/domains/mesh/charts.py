"""Flat maps that keep angles, so that triangles which are good on the map are good on the domain."""

import numpy as np
from scipy import linalg, special

from kriglet.arrays import Floats
from kriglet.domains.continuous.spaces import EARTH_RADIUS
from kriglet.domains.geometry.segments import cross
from kriglet.domains.geometry.space import EARTH_CENTRE
from kriglet.errors import InputError

_WIDEST_DEGREES = 110


class Shift:
    """Centres the plane on the points, so that large offsets cost no precision."""

    def __init__(self, points: Floats) -> None:
        self._centre = (points.min(axis=0) + points.max(axis=0)) / 2

    def flatten(self, points: Floats) -> Floats:
        return points - self._centre

    def restore(self, flat: Floats) -> Floats:
        return flat + self._centre

    def swept_areas(self, starts: Floats, ends: Floats) -> Floats:
        """The signed area on the domain between the map's origin and each segment."""
        return cross(starts, ends) / 2


class Stereographic:
    """True to scale in the middle of the points, and larger than life elsewhere."""

    def __init__(self, points: Floats) -> None:
        outward = (points - EARTH_CENTRE) / EARTH_RADIUS
        middle = outward.mean(axis=0)
        if (outward @ middle).min() <= np.linalg.norm(middle) * special.cosdg(_WIDEST_DEGREES):
            raise InputError("The polygon spans too much of the globe. Use Mesh.sphere(), or triangles of your own.")
        self._axes = np.column_stack([linalg.null_space(middle[None]), middle / np.linalg.norm(middle)])

    def flatten(self, points: Floats) -> Floats:
        turned = (points - EARTH_CENTRE) @ self._axes
        return 2 * turned[:, :2] / (1 + turned[:, 2:] / EARTH_RADIUS)

    def restore(self, flat: Floats) -> Floats:
        square = np.square(flat / (2 * EARTH_RADIUS)).sum(axis=1, keepdims=True)
        return EARTH_CENTRE + np.hstack([flat, EARTH_RADIUS * (1 - square)]) / (1 + square) @ self._axes.T

    def swept_areas(self, starts: Floats, ends: Floats) -> Floats:
        return 2 * EARTH_RADIUS**2 * np.arctan2(cross(starts, ends), 4 * EARTH_RADIUS**2 + np.vecdot(starts, ends))
