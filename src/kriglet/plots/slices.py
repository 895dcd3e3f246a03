"""Maps of a volume: level slices and upright sections."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from kriglet.arguments import check_number
from kriglet.arrays import Floats, Mask
from kriglet.errors import InputError
from kriglet.inference.model import Model
from kriglet.io.axes import east_and_north, wrapped
from kriglet.io.naming import listing
from kriglet.plots.chart import Chart
from kriglet.plots.domain_charts import chart_of
from kriglet.prediction.variograms.pairing import is_solid

_SHARE_IN_LEVEL, _SHARE_IN_SECTION = 0.05, 0.2  # of the rows, where they do not lie on a grid


@dataclass(frozen=True, eq=False)
class Slice(Chart):
    at: float
    """The value of the one coordinate that is not drawn."""

    @property
    def has_room_between_sites(self) -> bool:
        return True

    @property
    def omission(self) -> str:
        return ""

    @property
    def is_downward(self) -> bool:
        return not self._is_level and bool(re.search("depth|pressure", self.names[1], re.IGNORECASE))

    def aspect(self, places: Floats) -> float | None:
        return super().aspect(places) if self._is_level or not self.model.specification.domain.geographic else None

    def shows(self, coordinates: Floats) -> Mask:
        """The nearest plane of sites if it fills the page, and otherwise a slab."""
        away = np.abs(self._beside(coordinates))
        in_plane = coordinates[:, self._across] == coordinates[away.argmin(), self._across]
        if all(len(np.unique(axis)) > 1 for axis in coordinates[in_plane][:, self._columns].T):
            return in_plane
        return away <= np.quantile(away, _SHARE_IN_LEVEL if self._is_level else _SHARE_IN_SECTION, method="higher")

    def whereabouts(self, coordinates: Floats) -> str:
        values = coordinates[np.argsort(self._beside(coordinates))[[0, -1]], self._across]
        return (
            f"\n{self.unseen[0]} = {' to '.join(dict.fromkeys(f'{each:.7g}' for each in values.round(self._decimals)))}"
        )

    def _beside(self, coordinates: Floats) -> Floats:
        offsets = coordinates[:, self._across] - self.at
        is_longitude = self.model.specification.domain.geographic and self.unseen[0] == self._east
        return wrapped(offsets, -180) if is_longitude else offsets

    def _near_sites(self, cells: Floats) -> Floats:
        return super()._near_sites(cells) if self._is_level else cells

    def _on_page(self, points: Floats) -> Floats:
        return np.delete(points, 2, axis=1)

    def _cells(self, ticks: Iterable[Floats]) -> Floats:
        drawn = np.column_stack([axis.ravel() for axis in np.meshgrid(*ticks)])
        cells = np.full((len(drawn), 3), self.at)
        cells[:, self._columns] = drawn
        return self._like_data(cells)

    @property
    def _decimals(self) -> int:
        return 3 - int(np.floor(np.log10(np.ptp(self.model.observations.coordinates[:, self._across]) or 1)))

    @property
    def _across(self) -> int:
        return self.model.observations.info.coords.index(self.unseen[0])

    @property
    def _east(self) -> str:
        return east_and_north(self.model.observations.info.coords[:2])[0]

    @property
    def _is_level(self) -> bool:
        return self._across == 2

    @property
    def _wraps(self) -> bool:
        return self.model.specification.domain.geographic and self.names[0] == self._east


def charts_of(model: Model, at: Any = None) -> list[Chart]:
    """The slices that `at` names. By default a volume is cut through its middle, once level and once upright."""
    coords, sites = model.observations.info.coords, model.observations.coordinates
    if not is_solid(model):
        if at is not None:
            raise InputError("at= chooses a slice, so it needs three coordinates, of which the third varies.")
        return [chart_of(model)]
    east, north = east_and_north(coords[:2])
    if at is None:
        spans = {name: np.ptp(sites[:, coords.index(name)]) for name in (north, east)}
        if not any(spans.values()):
            return [chart_of(model)]
        cut = [coords[2]] * all(spans.values()) + [min(spans, key=spans.__getitem__)]
        at = {name: np.quantile(sites[:, coords.index(name)], 0.5, method="lower") for name in cut}
    if not isinstance(at, Mapping) or not at or not at.keys() <= set(coords):
        raise InputError(f"at must give values for some of {listing(coords)}, as in {{{coords[2]!r}: 10}}; got {at!r}.")
    slices: list[Chart] = []
    for name, values in at.items():
        names = tuple(each for each in (east, north, coords[2]) if each != name)
        if not all(np.ptp(sites[:, coords.index(each)]) for each in names):
            raise InputError(f"The sites do not spread over a slice at one {name}.")
        for value in np.atleast_1d(np.array(values, dtype=object)):
            check_number(f"The {name} of a slice", value)
            slices.append(Slice(model, names, float(value)))
    if not slices:
        raise InputError("at must name at least one slice.")
    return slices
