"""Bounded regions and surfaces."""

import os
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, Self

from kriglet.domains.continuous.spaces import EARTH_RADIUS
from kriglet.domains.finite_elements.element_domain import Boundary, ElementDomain, Options, Shape, shape_as_stated
from kriglet.domains.finite_elements.elements import Elements
from kriglet.domains.geometry.features import holds_features, read_features
from kriglet.domains.geometry.polylines import Polylines
from kriglet.domains.mesh.files import read_triangles
from kriglet.domains.mesh.region import Region
from kriglet.domains.mesh.regular_shapes import Globe, Interval
from kriglet.domains.mesh.triangulation import Triangulation
from kriglet.errors import InputError
from kriglet.io.inputs import inputs_of


class Mesh(ElementDomain):
    """Triangles in the plane or in space: `vertices` has two or three columns, and `triangles` counts them from 0.

    At the boundary the field is reflected ("neumann") or held at zero ("dirichlet"). `resolution` is the length of an
    edge, `tolerance` how far off the mesh a site may lie, and `geographic` whether the coordinates are longitude and
    latitude; lengths are then in km.
    """

    def __init__(
        self,
        vertices: Any,
        triangles: Any,
        *,
        boundary: Boundary = "neumann",
        resolution: float | None = None,
        tolerance: float | None = None,
        geographic: bool | None = None,
    ) -> None:
        super().__init__(Triangulation(vertices, triangles, geographic), Options(boundary, resolution, tolerance))

    @classmethod
    def read(cls, path: str | os.PathLike[str], **options: Any) -> Self:
        """The triangles in any file that meshio reads, such as PLY, OBJ, STL, VTK or Gmsh. Options as for `Mesh`."""
        mesh = cls(*read_triangles(path), **options)
        mesh.inputs = inputs_of(path)
        return mesh

    @classmethod
    def interval(
        cls,
        a: float,
        b: float,
        *,
        boundary: Boundary = "neumann",
        resolution: float | None = None,
        tolerance: float | None = None,
    ) -> Self:
        """The line from `a` to `b`, for sites with one coordinate."""
        return cls._of(Interval(a, b), Options(boundary, resolution, tolerance))

    @classmethod
    def polygon(
        cls,
        outline: Any,
        holes: Any = (),
        *,
        boundary: Boundary = "neumann",
        resolution: float | None = None,
        tolerance: float | None = None,
        geographic: bool | None = None,
    ) -> Self:
        """The inside of `outline` without the `holes`. Each is an array of corners, shapely, GeoJSON or a file."""
        rings, is_hole, stating = [], [], None
        holes = () if holes is None else holes
        sources = [holes] if holds_features(holes) and not isinstance(holes, list | tuple) else holes
        if not isinstance(sources, Iterable):
            raise InputError(f"holes must be a list of polygons; got {holes!r}.")
        for is_cut, source in [(False, outline), *((True, hole) for hole in sources)]:
            polygons = [[source]]
            if holds_features(source):
                features = read_features(source)
                polygons = [polygon for _, polygon in features.polygons()]
                stating = stating if is_cut else features
            for polygon in polygons:
                rings += polygon
                is_hole += [is_cut] + [not is_cut] * (len(polygon) - 1)
        region, presumes_degrees = shape_as_stated(partial(Region, rings, is_hole), geographic, stating)
        mesh = cls._of(region, Options(boundary, resolution, tolerance), presumes_degrees)
        mesh.inputs = inputs_of(outline, *sources)
        return mesh

    @classmethod
    def sphere(cls, *, resolution: float | None = None) -> Self:
        """The whole globe, for sites in longitude and latitude. Lengths are in km."""
        return cls._of(Globe(), Options(resolution=resolution))

    def elements(self, resolution: float | None = None) -> Elements:
        if isinstance(self._shape, Triangulation):
            own = self._shape.given.typical_edge
            return self._shape.elements(min(own, self.resolution or own))
        return super().elements(resolution)

    @staticmethod
    def _shape_from_state(state: Mapping[str, Any]) -> Shape:
        match state["shape"]:
            case "triangles":
                return Triangulation(state["vertices"], state["triangles"], state["geographic"])
            case "polygon":
                return Region(Polylines(state["points"], state["ring"]).split(), state["is_hole"], state["geographic"])
            case "interval":
                return Interval(state["start"], state["end"])
            case "globe":
                return Globe()
        raise ValueError("its shape is unknown.")

    def _slack(self, elements: Elements) -> float:
        # The globe bulges above a flat triangle.
        return super()._slack(elements) + self.geographic * elements.longest_edge**2 / (5 * EARTH_RADIUS)
