"""Where sites go on a page, and a grid that covers them."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import spatial, special

from kriglet.arrays import Floats, Integers, Mask
from kriglet.domains.layout import extent
from kriglet.inference.model import Model
from kriglet.io.axes import east_and_north, names_degrees, wrapped
from kriglet.io.naming import listing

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
        coords = model.observations.info.coords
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
        middle = places[:, 1].min() + height / 2
        aspect = 1 / max(special.cosdg(middle), 0.1) if self._in_degrees else 1.0
        return aspect if width / _LONGEST_SHAPE < aspect * height < width * _LONGEST_SHAPE else None

    @property
    def has_room_between_sites(self) -> bool:
        """Whether `grid` can cover the page with sites. In a volume it cannot."""
        return not self.unseen

    @property
    def unseen(self) -> list[str]:
        return [name for name in self.model.observations.info.coords if name not in self.names]

    @property
    def omission(self) -> str:
        """The end of a caption."""
        return f" All values of {listing(self.unseen)} are drawn together." if self.unseen else ""

    def columns_of(self, coordinates: Floats) -> dict[str, np.ndarray]:
        """The coordinates as the columns of a table of new sites."""
        return dict(zip(self.model.observations.info.coords, coordinates.T, strict=True))

    def grid(self) -> Floats:
        """The coordinates of a regular grid's cells, except those far from every site."""
        places = self.places(self.model.observations.coordinates)
        counts = self._counts(places)
        # On gridded data keep to their own lines, or the errors would beat against them in stripes.
        own = grid_counts(places)
        lines = counts if own is None else np.maximum(own, counts)
        cells = self._cells(
            np.linspace(axis.min(), axis.max(), fine)[:: round(fine / wanted)]
            for axis, fine, wanted in zip(places.T, lines, counts, strict=True)
        )
        return cells if len(self.names) == 1 else self._near_sites(cells)

    def shows(self, coordinates: Floats) -> Mask:
        """Which of these sites belong on the page."""
        return np.ones(len(coordinates), dtype=bool)

    def whereabouts(self, coordinates: Floats) -> str:
        """The end of a title, which says where the sites that are shown lie off the page."""
        return ""

    @property
    def is_downward(self) -> bool:
        """Whether the second coordinate grows down the page."""
        return False

    def _on_page(self, points: Floats) -> Floats:
        return points

    def _near_sites(self, cells: Floats) -> Floats:
        stations = np.unique(self._on_page(self.model.stations.points), axis=0)
        tree = spatial.KDTree(stations)
        spacing = np.median(tree.query(stations[:: 1 + len(stations) // 1000], [2])[0])
        reach = max(_REACH * extent(stations), 3 * spacing)
        return cells[np.isfinite(tree.query(self._on_page(self.model.embedding(cells)), distance_upper_bound=reach)[0])]

    def _counts(self, places: Floats) -> list[int]:
        """The columns and rows of a grid over these places whose cells look square."""
        if len(self.names) == 1:
            return [_LINE_CELLS]
        width, height = np.ptp(places, axis=0)
        shape = (self.aspect(places) or width / height) * height / width
        return [round((_GRID_CELLS / shape) ** 0.5), round((_GRID_CELLS * shape) ** 0.5)]

    def _cells(self, ticks: Iterable[Floats]) -> Floats:
        cells = np.column_stack([axis.ravel() for axis in np.meshgrid(*ticks)])
        return self._like_data(cells[:, np.argsort(self._columns)])

    def _like_data(self, coordinates: Floats) -> Floats:
        """A trend tells -170 from 190 degrees, so write longitudes as the data's are."""
        if self._wraps:
            longitudes = self.model.observations.coordinates[:, east := self._columns[0]]
            coordinates[:, east] = wrapped(coordinates[:, east], (longitudes.min() + longitudes.max()) / 2 - 180)
        return coordinates

    @property
    def _columns(self) -> list[int]:
        return [self.model.observations.info.coords.index(name) for name in self.names]

    @property
    def _in_degrees(self) -> bool:
        return bool(self._wraps or self.model.observations.geographic or names_degrees(self.names))

    @property
    def _wraps(self) -> bool:
        return self.model.specification.domain.geographic and len(self.names) == 2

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
