"""A function of place that is known only by its values at some points, as in a saved model."""

from functools import cached_property

import numpy as np
from scipy import spatial

from kriglet.arrays import Floats


class Tabulated:
    """Exact at the points, and elsewhere the value at the nearest one."""

    def __init__(self, points: Floats, values: Floats) -> None:
        if np.shape(values)[:1] != (len(points),):
            raise ValueError("a medium's values do not match its points")
        self._points, self._values = points, values

    def __call__(self, points: Floats) -> Floats:
        return self._values[self._tree.query(points)[1]]

    @cached_property
    def _tree(self) -> spatial.KDTree:
        return spatial.KDTree(self._points)
