"""Points that stand for a polygon, or for the part of a mesh or network that lies in it."""

from functools import cached_property
from typing import Any

import numpy as np
import shapely
from scipy import special

from kriglet.arrays import Floats
from kriglet.domains.continuous.spaces import longitude_first
from kriglet.domains.geometry.polylines import Polylines
from kriglet.domains.geometry.segments import spread_along
from kriglet.domains.geometry.topology import runs
from kriglet.inference.model import Model

_LEAST_SHARE = 0.01  # of a polygon on the mesh, down to which that part still gets all its points


class PolygonPoints:
    def __init__(self, model: Model) -> None:
        self._domain, self._names = model.specification.domain, model.observations.info.coords
        self._axes = longitude_first(self._names)

    def __call__(self, shape: Any, count: int) -> Floats:
        """x, y and weight of about so many points."""
        if self._domain.is_linear:
            return self._along_lines(shape, count)
        cells = self._over_area(shape, count)
        if not self._domain.is_bounded:
            return cells
        cells = self._on_domain(cells)
        share = max(len(cells) / count, _LEAST_SHARE)
        return cells if share > 0.5 else self._on_domain(self._over_area(shape, count / share))

    def _over_area(self, shape: Any, count: float) -> Floats:
        x, y, area = np.vstack([_cells(part, np.sqrt(shape.area / count)) for part in shapely.get_parts(shape)]).T
        return np.column_stack([x, y, area * special.cosdg(y) if self._domain.geographic else area])

    def _on_domain(self, cells: Floats) -> Floats:
        return cells[self._domain.covers(cells[:, self._axes], self._names)]

    def _along_lines(self, shape: Any, count: int) -> Floats:
        _, south, _, north = shape.bounds
        northings = self._segments[:, :, 1]
        near = self._segments[(northings.max(axis=1) >= south) & (northings.min(axis=1) <= north)]
        if self._domain.geographic:
            near[:, :, 0] -= 360 * np.round((near[:, :1, 0] - shape.centroid.x) / 360)
        lines = shapely.linestrings(near)
        parts = shapely.get_parts(shapely.intersection(shape, lines[shapely.intersects(shape, lines)]))
        if not shapely.length(parts).any():
            return np.empty((0, 3))
        inside = Polylines(*shapely.get_coordinates(parts, return_index=True))
        points, directions = spread_along(inside.points[inside.segments()[0]], count)
        if self._domain.geographic:
            directions[:, 0] *= special.cosdg(points[:, 1])
        return np.column_stack([points, np.linalg.norm(directions, axis=1)])

    @cached_property
    def _segments(self) -> Floats:
        return self._domain.outline(self._names)[:, :, self._axes]


def _cells(part: Any, step: float) -> Floats:
    """x, y and area of cells about `step` wide. They are cut from lines across the part, so a sliver gets its share."""
    west, south, east, north = part.bounds
    lines = int(np.ceil((north - south) / step))
    heights = south + (np.arange(lines) + 0.5) * (north - south) / lines
    crossings = shapely.intersection(part, shapely.linestrings([west, east], np.column_stack([heights, heights])))
    left, y, right, _ = shapely.bounds(shapely.get_parts(crossings)).T
    counts = np.ceil((right - left) / step).astype(np.intp)
    segment, place = runs(counts)
    widths = (right - left)[segment] / counts[segment]
    return np.column_stack([left[segment] + (place + 0.5) * widths, y[segment], widths * part.area / widths.sum()])
