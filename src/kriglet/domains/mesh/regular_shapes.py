"""The interval and the globe, which are cut evenly."""

import math
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from scipy import constants, spatial

from kriglet.arrays import Floats
from kriglet.domains.continuous.spaces import EARTH_RADIUS
from kriglet.domains.finite_elements.elements import Elements
from kriglet.domains.geometry.polylines import as_points
from kriglet.domains.geometry.space import EARTH_CENTRE, Space, onto_globe
from kriglet.domains.geometry.topology import weld
from kriglet.domains.mesh.triangulation import EDGE_TOLERANCE
from kriglet.errors import InputError

_MEAN_EDGE = 1.21 * EARTH_RADIUS  # of an icosahedron on the globe, times the number of parts that its edges are cut in


class Interval:
    dimension, has_boundary = 1, True
    repairs: tuple[str, ...] = ()

    def __init__(self, start: float, end: float) -> None:
        self.space = Space(as_points([[start], [end]], "The ends of the interval", (1,)), geographic=False)
        self._start, self._end = self.space.vertices[:, 0].tolist()
        if self._start >= self._end:
            raise InputError(f"An interval must start before it ends; got {start} and {end}.")
        self.size = self._end - self._start
        self.tolerance = EDGE_TOLERANCE * self.size

    def elements(self, edge: float) -> Elements:
        count = max(2, math.ceil(self.size / edge - 1e-9))
        nodes = np.linspace(self._start, self._end, count + 1)[:, None]
        return Elements(nodes, np.arange(count)[:, None] + [0, 1], np.arange(count + 1) % count == 0)

    def outline(self) -> Floats:
        return self.space.vertices[None]

    def describe(self) -> str:
        return f"the interval from {self._start:g} to {self._end:g}"

    def to_state(self) -> dict[str, Any]:
        return {"shape": "interval", "start": self._start, "end": self._end}


class Globe:
    dimension, has_boundary = 2, False
    repairs: tuple[str, ...] = ()
    size, tolerance = 4 * math.pi * EARTH_RADIUS**2, math.inf
    # These points make the third axis that of the poles.
    space = Space(np.array([[0.0, 0], [0, 90], [0, -90]]), geographic=True)

    def elements(self, edge: float) -> Elements:
        """A subdivided icosahedron: cut in up to eight parts, then halved, so that any edge is met closely."""
        halvings = max(0, math.ceil(math.log2(_MEAN_EDGE / edge / 8)))
        parts = math.ceil(_MEAN_EDGE / edge / 2**halvings)
        corners = np.array(
            [np.roll([0, a, b * constants.golden], k) for a, b, k in product((1, -1), (1, -1), range(3))]
        )
        weights = np.array([(i, j, parts - i - j) for i in range(parts + 1) for j in range(parts + 1 - i)])
        points = weld((weights @ corners[spatial.ConvexHull(corners).simplices]).reshape(-1, 3), 1e-6)[0]
        nodes = onto_globe(EARTH_CENTRE + points)
        elements = Elements(nodes, spatial.ConvexHull(nodes).simplices.astype(np.intp), np.zeros(len(nodes), bool))
        for _ in range(halvings):
            elements = elements.refined()
            elements = replace(elements, nodes=onto_globe(elements.nodes))
        return elements

    def outline(self) -> Floats:
        return np.empty((0, 2, 2))

    def describe(self) -> str:
        return "a mesh of the globe"

    def to_state(self) -> dict[str, Any]:
        return {"shape": "globe"}
