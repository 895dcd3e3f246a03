"""Where sites go on a page, and a grid that covers them."""

from dataclasses import dataclass

import numpy as np
from scipy import spatial, special

from kriglet.arrays import Floats, Integers
from kriglet.data.axes import east_and_north, names_degrees, wrapped
from kriglet.domains.continuous import Plane, Sphere
from kriglet.domains.layout import extent
from kriglet.errors import InputError
from kriglet.estimation.model import Model

_GRID_CELLS, _LINE_CELLS = 14_000, 600
_MOST_GRID_LINES = 2000
_REACH = 0.05  # of the sites' extent: how far from them a map goes at least
_LONGEST_SHAPE = 6  # a narrower strip is stretched, or nothing on it could be seen


@dataclass(frozen=True, eq=False)
class Chart:
    model: Model
    names: tuple[str, ...]
    """The coordinates that are drawn: one along a line, or else east and north."""

    @classmethod
    def of(cls, model: Model) -> "Chart":
        coords = model.observations.recipe.coords
        if model.observations.recipe.areas:
            raise InputError(f"A map needs the sites' positions, and this model knows them only by {coords[0]}.")
        varying = [name for name, axis in zip(coords, model.observations.coordinates.T, strict=True) if np.ptp(axis)]
        return cls(model, east_and_north(varying[:2]) if len(varying) > 1 else ((varying or coords)[0],))

    def places(self, coordinates: Floats) -> Floats:
        places = coordinates[:, self._columns]
        if self._wraps:
            places[:, 0] = wrapped(places[:, 0], self._western_edge())
        return places

    def aspect(self, places: Floats) -> float | None:
        """The length on the page of a unit north, in units east; None if the map should fill its frame."""
        width, height = np.ptp(places, axis=0)
        in_degrees = self._wraps or self.model.observations.geographic or names_degrees(self.names)
        middle = places[:, 1].min() + height / 2
        aspect = 1 / max(special.cosdg(middle), 0.1) if in_degrees else 1.0
        return aspect if width / _LONGEST_SHAPE < aspect * height < width * _LONGEST_SHAPE else None

    @property
    def has_room_between_sites(self) -> bool:
        """Whether any point of the page is a site. It is not in a volume, or on a mesh, network or lattice."""
        is_open = isinstance(self.model.specification.domain, Plane | Sphere)
        return is_open and len(self.names) == len(self.model.observations.recipe.coords)

    def grid(self) -> Floats:
        """The coordinates of a regular grid's cells, except those far from every site."""
        data = self.model.observations.coordinates
        places = self.places(data)
        counts = [_LINE_CELLS]
        if len(self.names) == 2:
            width, height = np.ptp(places, axis=0)
            shape = (self.aspect(places) or width / height) * height / width
            counts = [round((_GRID_CELLS / shape) ** 0.5), round((_GRID_CELLS * shape) ** 0.5)]
        # On gridded data keep to their own lines, or the errors would beat against them in stripes.
        own = grid_counts(places)
        lines = counts if own is None else np.maximum(own, counts)
        ticks = (
            np.linspace(axis.min(), axis.max(), fine)[:: round(fine / wanted)]
            for axis, fine, wanted in zip(places.T, lines, counts, strict=True)
        )
        cells = np.column_stack([axis.ravel() for axis in np.meshgrid(*ticks)])
        if self._wraps:  # a trend tells -170 from 190 degrees, so write longitudes as the data's are
            longitudes = data[:, self._columns[0]]
            cells[:, 0] = wrapped(cells[:, 0], (longitudes.min() + longitudes.max()) / 2 - 180)
        cells = cells[:, np.argsort(self._columns)]
        if len(self.names) == 1:
            return cells

        stations = self.model.stations.points
        tree = spatial.KDTree(stations)
        spacing = np.median(tree.query(stations[:: 1 + len(stations) // 1000], [2])[0])
        reach = max(_REACH * extent(stations), 3 * spacing)
        return cells[np.isfinite(tree.query(self.model.embedding(cells), distance_upper_bound=reach)[0])]

    @property
    def _columns(self) -> list[int]:
        return [self.model.observations.recipe.coords.index(name) for name in self.names]

    @property
    def _wraps(self) -> bool:
        return isinstance(self.model.specification.domain, Sphere) and len(self.names) == 2

    def _western_edge(self) -> float:
        """Cut the globe where the data's longitudes do, unless that parts a region."""
        longitudes = self.model.observations.coordinates[:, self._columns[0]]
        around = np.unique(wrapped(longitudes, longitudes.min()))
        gaps = np.diff(around, append=around[0] + 360)
        widest = int(gaps.argmax()) if gaps.max() > gaps[-1] + 30 else -1
        return around[widest] + gaps[widest] / 2 - 360 * (widest == -1)


def grid_counts(places: Floats) -> Integers | None:
    """The columns and rows of a regular grid that the places fill a good part of, if there is one."""
    counts = []
    for axis in map(np.unique, places.T):
        if not 2 < len(axis) <= _MOST_GRID_LINES:
            return None
        steps = round(np.ptp(axis) / np.median(np.diff(axis)))
        ticks = (axis - axis[0]) / np.ptp(axis) * steps
        if np.abs(ticks - np.rint(ticks)).max() > 0.1:
            return None
        counts.append(steps + 1)
    return np.array(counts) if np.prod(counts) <= 10 * len(places) else None
