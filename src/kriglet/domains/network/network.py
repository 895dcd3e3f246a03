"""Roads, rivers and other metric graphs."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, Self

import numpy as np

from kriglet.arrays import Floats, Integers
from kriglet.domains.finite_elements.element_domain import (
    Boundary,
    ElementDomain,
    Options,
    Shape,
    reading_state,
    shape_as_stated,
)
from kriglet.domains.finite_elements.elements import Elements
from kriglet.domains.geometry.features import holds_features, read_features, saved_system
from kriglet.domains.geometry.polylines import Polylines, as_points, numbered
from kriglet.domains.geometry.space import Space
from kriglet.domains.geometry.topology import distinct_edges, pieces, weld
from kriglet.domains.layout import extent
from kriglet.domains.network.linear_referencing import LinearReference
from kriglet.domains.network.stretches import cut
from kriglet.errors import InputError
from kriglet.io.inputs import inputs_of

# As fractions of the extent.
_SAME_VERTEX = 1e-9
_TOLERANCE = 0.05

_STEP_DEGREES = 0.05  # the chord of such a step stays within a metre of the globe


class Network(ElementDomain):
    """Lines that join wherever they share a vertex: arrays of points, shapely, GeoJSON, a GeoDataFrame or a file.

    Sites are moved to the nearest line. The options are those of `Mesh`; the boundary is the dead ends.
    """

    crs: str | None = None
    """That of the lines, if their source stated one."""

    def __init__(
        self,
        lines: Any,
        *,
        boundary: Boundary = "neumann",
        resolution: float | None = None,
        tolerance: float | None = None,
        geographic: bool | None = None,
    ) -> None:
        features = read_features(lines) if holds_features(lines) else None
        build = partial(_Lines, features.lines() if features else lines)
        shape, presumes_degrees = shape_as_stated(build, geographic, features)
        super().__init__(shape, Options(boundary, resolution, tolerance), presumes_degrees)
        self.inputs, self.crs = inputs_of(lines), features.crs if features else None

    def stretches(self, longest: float) -> tuple[Polylines, Integers, Floats, Floats]:
        """The lines cut into equal stretches; and each stretch's line, middle and length."""
        assert isinstance(self._shape, _Lines)
        return cut(self._shape.drawn, self._shape.space, longest)

    def to_state(self) -> dict[str, Any]:
        return super().to_state() | ({"crs": self.crs} if self.crs else {})

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        network = super().from_state(state)
        with reading_state():
            network.crs = saved_system(state)
        return network

    @staticmethod
    def _shape_from_state(state: Mapping[str, Any]) -> Shape:
        return _Lines(Polylines(state["points"], state["line"]).split(), state["geographic"])


class _Lines:
    dimension = 1

    def __init__(self, lines: Any, geographic: bool | None) -> None:
        lines = list(lines) if isinstance(lines, Iterable) else []
        if not lines:
            raise InputError("A network needs lines: a list of arrays of points, GeoJSON, a GeoDataFrame or a path.")
        self._lines = Polylines.of([as_points(line, f"Line {i}", (2, 3)) for i, line in enumerate(lines)])
        self.space = Space(self._lines.points, geographic)
        self.drawn = drawn = self._lines.densified(_STEP_DEGREES) if geographic else self._lines
        points = self.space.place(drawn.points)
        self.tolerance = _TOLERANCE * extent(points)

        vertices, vertex_of = weld(points, _SAME_VERTEX * extent(points))
        segments, line = drawn.segments()
        segments = vertex_of[segments]
        real = segments[:, 0] != segments[:, 1]
        if not real.any():
            raise InputError("None of the lines has any length.")
        distinct, which, _ = distinct_edges(segments[real])
        faults = {
            "Segments without length were dropped from": np.union1d(line[~real], np.setdiff1d(drawn.line, line)),
            "Segments that repeat an earlier one were dropped from": np.unique(
                np.delete(line[real], np.unique(which, return_index=True)[1])
            ),
        }
        self.repairs = tuple(f"{what} {numbered('line', where)}." for what, where in faults.items() if len(where))
        self._reference = LinearReference(vertices, distinct)
        self._pieces = len(np.unique(pieces(distinct, len(vertices))[distinct]))
        self.size, self.has_boundary = (
            float(self._reference.distance[-1]),
            bool(self._reference.segments.boundary.any()),
        )

    def elements(self, edge: float) -> Elements:
        return self._reference.elements(edge)

    def outline(self) -> Floats:
        return self.drawn.points[self.drawn.segments()[0]]

    def describe(self) -> str:
        apart = f" in {self._pieces:,} pieces" if self._pieces > 1 else ""
        return f"a network of length {self.size:,.6g}{apart}"

    def to_state(self) -> dict[str, Any]:
        return {"points": self._lines.points, "line": self._lines.line}
