"""Charts of meshes, networks and lattices, which know the domain's own shape."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from kriglet.arrays import Floats
from kriglet.domains.choice import lattice_of
from kriglet.domains.finite_elements.discretised import Discretised
from kriglet.domains.finite_elements.elements import Elements
from kriglet.domains.geometry.segments import spread_along
from kriglet.domains.lattice.area_graph import AreaGraph
from kriglet.domains.lattice.lattice import Lattice
from kriglet.errors import InputError
from kriglet.inference.model import Model
from kriglet.io.axes import east_and_north
from kriglet.plots.chart import Chart

_POINTS_ON_LINES, _FEWEST_FACETS = 8000, 8000


def can_be_charted(model: Model) -> bool:
    lattice = lattice_of(model.specification.domain)
    return lattice is None or lattice.positions is not None


def chart_of(model: Model) -> Chart:
    if not can_be_charted(model):
        raise InputError("A map needs to know where the areas lie. Give the lattice polygons or positions.")
    make = _CHARTS.get(type(domain := model.specification.domain))
    return make(model, domain) if make else Chart.of(model)


def _of_lattice(model: Model, domain: AreaGraph) -> Chart:
    return LatticeChart(model, ("x", "y"), domain.lattice)


def _of_elements(model: Model, domain: Discretised) -> Chart:
    coords = model.observations.info.coords
    if len(coords) < 3:
        return ElementChart(model, east_and_north(coords) if len(coords) == 2 else coords, domain)
    thinnest = coords[np.ptp(domain.elements.nodes, axis=0).argmin()]
    kind = SurfaceChart if domain.dimension == 2 else ElementChart
    return kind(model, east_and_north([name for name in coords if name != thinnest]), domain)


_CHARTS: dict[type, Callable[[Model, Any], Chart]] = {AreaGraph: _of_lattice, Discretised: _of_elements}


@dataclass(frozen=True, eq=False)
class ElementChart(Chart):
    """A flat mesh, the globe or a network."""

    nodes: Discretised

    @property
    def has_room_between_sites(self) -> bool:
        return True

    def lines(self) -> Floats:
        """The border of a mesh, or the lines of a network, as segments on the page."""
        segments = self.places(self._outline.reshape(-1, self._outline.shape[2])).reshape(-1, 2, len(self.names))
        return segments[np.ptp(segments[:, :, 0], axis=1) < 180] if self._wraps else segments

    def grid(self) -> Floats:
        coords = self.model.observations.info.coords
        if self.nodes.dimension < len(coords):
            return self._like_data(spread_along(self._outline, _POINTS_ON_LINES)[0])
        corners = self.lines().reshape(-1, len(self.names))
        if not len(corners):
            corners = np.array([[self._western_edge(), -90], [self._western_edge() + 360, 90]])
        ends = zip(corners.min(axis=0), corners.max(axis=0), self._counts(corners), strict=True)
        cells = self._cells([np.linspace(low, high, 2 * count + 1)[1::2] for low, high, count in ends])
        return cells[self.nodes.covers(cells, coords)]

    @cached_property
    def _outline(self) -> Floats:
        return self.nodes.outline(self.model.observations.info.coords)


@dataclass(frozen=True, eq=False)
class SurfaceChart(ElementChart):
    """A surface in space, seen along the axis on which it is thinnest."""

    @property
    def omission(self) -> str:
        side = "high" if self.towards.sum() > 0 else "low"
        return f" The surface is seen from {side} {self.unseen[0]}, and may hide parts of itself."

    @property
    def towards(self) -> Floats:
        """The direction of the viewer, on the side from which the picture is no mirror image."""
        return np.cross(*np.eye(3)[sorted(self._columns)])

    @cached_property
    def facets(self) -> Elements:
        """Triangles small enough to be drawn in one colour each."""
        facets = self.nodes.elements
        for _ in range(math.ceil(math.log(_FEWEST_FACETS / len(facets.cells), 4))):
            facets = facets.refined()
        return facets

    def grid(self) -> Floats:
        return self.facets.nodes


@dataclass(frozen=True, eq=False)
class LatticeChart(Chart):
    lattice: Lattice

    @property
    def has_room_between_sites(self) -> bool:
        return True

    @property
    def unseen(self) -> list[str]:
        return []

    def places(self, coordinates: Floats) -> Floats:
        assert self.lattice.positions is not None
        return self.lattice.positions[coordinates[:, 0].astype(np.intp)]

    def grid(self) -> Floats:
        return np.arange(len(self.lattice.ids), dtype=float)[:, None]

    def columns_of(self, coordinates: Floats) -> dict[str, np.ndarray]:
        ids = np.array(self.lattice.ids, dtype=object)
        return {self.model.observations.info.coords[0]: ids[coordinates[:, 0].astype(np.intp)]}

    @property
    def _in_degrees(self) -> bool:
        return self.lattice.geographic
