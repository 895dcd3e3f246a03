"""From a formula's terms and a fit's options to effects, and from rows to the points that those effects read.

| Asked for                 | The effect                                                             |
|---------------------------|------------------------------------------------------------------------|
| always                    | the field, on space and any time; independent across any replicates    |
| `persistent=`             | a field on the stations, plus an independent value for each            |
| `(1 | g)`, `(0 + x | g)`  | an independent value for each group, with the multiplier x             |
| `varying(x)`              | a field on space, with the multiplier x less its mean                  |
| `s(x)`                    | independent coefficients of a spline in x                              |
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kriglet.arrays import Floats, Integers
from kriglet.covariances.names import PERSISTENT
from kriglet.domains.choice import Domain
from kriglet.domains.continuous.spaces import Embedding
from kriglet.formula.design_info import NewSites
from kriglet.formula.observations import Observations
from kriglet.model.effects import FIELD, Effect
from kriglet.model.spline import PenalisedSpline
from kriglet.model.stations import Stations

Rows = NewSites | Observations
_Reader = Callable[[Rows, Floats], np.ndarray]  # from rows, and their sites, to one or more columns of their points


@dataclass(frozen=True, eq=False)
class Frame:
    """What is learned once from the fitted rows, and then holds for any subset of them and for new sites."""

    domain: Domain
    observations: Observations
    recognises_stations: bool

    @cached_property
    def embedding(self) -> Embedding:
        return self.domain.embedding(self.observations.coordinates, self.observations.info.coords)

    @cached_property
    def stations(self) -> Stations:
        return self.stations_among(self.observations, self.embedding(self.observations.coordinates))

    def stations_among(self, rows: Observations, sites: Floats) -> Stations:
        info = rows.info
        if not self.recognises_stations or info.areas or not (info.replicate or info.time):
            return Stations.exact(sites)
        return Stations.recognised(sites, occasions(rows))

    @cached_property
    def splines(self) -> dict[str, PenalisedSpline]:
        terms = zip(self.observations.info.random, self.observations.multipliers.T, strict=True)
        return {term.name: PenalisedSpline.for_values(x, term.basis_size) for term, x in terms if term.kind == "smooth"}


def occasions(rows: Observations) -> Integers:
    """A number for each pair of a replicate and a time."""
    if not rows.info.time:
        return rows.replicate
    times, moment = np.unique(rows.features[:, 0], return_inverse=True)
    return np.unique(rows.replicate * len(times) + moment, return_inverse=True)[1]


def _multiplier_of(term: int, centre: float) -> _Reader:
    return lambda rows, _: rows.multipliers[:, term] - centre


def _group_of(term: int) -> _Reader:
    return lambda rows, _: rows.groups[:, term]


class Assembly:
    """A model's effects, and how to read from any rows the columns that those effects name."""

    def __init__(self, frame: Frame, dimension: int, covariates: list[str], is_persistent: bool) -> None:
        """`covariates` are the columns on which the field's covariance depends, in the order of its parameters."""
        data, info, space = frame.observations, frame.observations.info, tuple(range(dimension))
        self._readers: list[_Reader] = [lambda _, sites: sites]
        self._width = dimension
        features = [0] * bool(info.time) + [
            bool(info.time) + list(info.covariance_columns).index(name) for name in covariates
        ]
        index = space + self._add(lambda rows, _: rows.features[:, features], len(features))
        [across] = self._add(lambda rows, _: rows.replicate) if info.replicate else [None]
        self.effects = [Effect(FIELD, index, dimension, across)]
        if is_persistent:
            stations = self._add(lambda _, sites: frame.stations.nearest(sites), dimension)
            self.effects.append(Effect(PERSISTENT, stations, dimension))
        for k, term in enumerate(info.random):
            covariate = data.multipliers[:, k]
            # A slope that varies about the covariate's zero would depend on where that zero is, as with kelvins.
            centre = float(covariate.mean()) if term.kind == "varying" else 0.0
            [column] = self._add(_multiplier_of(k, centre))
            mean_square = float(np.mean(np.square(covariate - centre)))
            if term.kind == "smooth":
                self.effects.append(Effect(term.name, (column,), spline=frame.splines[term.name]))
            elif term.kind == "varying":
                self.effects.append(Effect(term.name, space, dimension, multiplier=column, mean_square=mean_square))
            else:
                groups = self._add(_group_of(k))
                self.effects.append(Effect(term.name, groups, multiplier=column, mean_square=mean_square))

    def points(self, rows: Rows, sites: Floats) -> Floats:
        return np.column_stack([read(rows, sites) for read in self._readers]) if len(self._readers) > 1 else sites

    def _add(self, read: _Reader, count: int = 1) -> tuple[int, ...]:
        """Append columns to the points, and say which they are."""
        self._readers += [read] * bool(count)
        self._width += count
        return tuple(range(self._width - count, self._width))
