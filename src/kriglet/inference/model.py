"""A model's specification, and the model once it is set up for some observations."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from kriglet.arrays import Floats
from kriglet.covariances import anisotropy
from kriglet.covariances.covariance import Covariance
from kriglet.covariances.matern import Matern
from kriglet.covariances.names import PERSISTENT
from kriglet.covariances.parameters import check_valid, drivers, named_parameters
from kriglet.domains.choice import Domain, nodes_of
from kriglet.domains.continuous.spaces import Embedding
from kriglet.domains.layout import extent, scaled
from kriglet.domains.nodal import Nodal
from kriglet.errors import InputError
from kriglet.formula.design_info import NewSites
from kriglet.formula.observations import Observations
from kriglet.inference.gls import Estimate, estimate
from kriglet.inference.likelihood import Method, Regression
from kriglet.io.naming import describe_rows
from kriglet.solvers.interface import Piloted, Solver
from kriglet.solvers.persistent import MOST_STATIONS, PersistentSystem, Stations
from kriglet.solvers.system import System


@dataclass(frozen=True)
class Specification:
    """What was asked for. A parameter that is None is estimated; a solver that is None is chosen by size."""

    domain: Domain
    covariance: Covariance
    nugget: float | None
    solver: Solver | None
    method: Method
    persistent: Matern | None = None
    axis_scales: tuple[float, ...] | None = None  # what takes the axes' units out of the search; see `axis_scales.py`
    chosen: tuple[str, ...] = ()  # which of the fields above the user left to be chosen from the data

    def __post_init__(self) -> None:
        if not all(0 < scale < math.inf for scale in self.axis_scales or ()):
            raise ValueError("the scales of the axes must be positive")
        if not isinstance(self.chosen, tuple) or not set(self.chosen) <= {"covariance", "nugget", "persistent"}:
            raise ValueError("only the covariance, the nugget and the persistent part can be chosen")


@dataclass(frozen=True, eq=False)
class Model:
    specification: Specification
    observations: Observations
    metric: Floats | None = None  # in which a solver finds neighbours, once the covariance is roughly known

    def __reduce__(self) -> tuple:
        return Model, (self.specification, self.observations, self.metric)  # the rest is rebuilt when needed

    def changed(self, **changes: object) -> "Model":
        """The model with another stationary part of the specification, without setting the solver up again."""
        model = replace(self, specification=replace(self.specification, **changes))  # type: ignore[arg-type]
        if not changes.keys() & {"solver", "axis_scales"}:
            vars(model).update(
                {name: value for name, value in vars(self).items() if name in _INDEPENDENT_OF_COVARIANCE}
            )
        return model

    def on_rows(self, observations: Observations) -> "Model":
        """The model on other rows. It keeps its frame of directions, in which an anisotropy was estimated."""
        model = replace(self, observations=observations)
        vars(model)["embedding"] = self.embedding
        return model

    @property
    def pilot(self) -> "Model":
        """The model on which a covariance is chosen and scales are checked: they need a true likelihood."""
        return self.changed(solver=None) if isinstance(self.specification.solver, Piloted) and not self.nodes else self

    @property
    def nodes(self) -> Nodal | None:
        """The domain, if fields live on its nodes."""
        return nodes_of(self.specification.domain)

    @cached_property
    def embedding(self) -> Embedding:
        return self.specification.domain.embedding(self.observations.coordinates, self.observations.info.coords)

    @cached_property
    def sites(self) -> Floats:
        """The rows' positions in space."""
        return self.embedding(self.observations.coordinates)

    @cached_property
    def box(self) -> Floats:
        """The lowest and the highest corner of the sites."""
        return np.array([(axis.min(), axis.max()) for axis in self.sites.T]).T

    @cached_property
    def points(self) -> Floats:
        """The rows as a `Process` sees them."""
        return self.points_of(self.observations) if self.observations.features.size else self.sites

    def points_of(self, rows: NewSites | Observations) -> Floats:
        info = self.observations.info
        driving = [
            bool(info.time) + list(info.drivers).index(name) for name in drivers(self.specification.covariance).values()
        ]
        return np.hstack([self.embedding(rows.coordinates), rows.features[:, [0] * bool(info.time) + driving]])

    def remarks(self, coordinates: Floats, rows: pd.Index) -> list[str]:
        """What the domain repaired, or moved of these sites. One that it cannot place is an error."""
        names = self.observations.info.coords
        return self.nodes.remarks(coordinates, names, partial(describe_rows, rows)) if self.nodes else []

    @cached_property
    def stretches(self) -> tuple[str, ...]:
        """The parameters that an anisotropy has on these sites."""
        axes = self.specification.domain.stretchable_axes(self.sites)
        return anisotropy.HORIZONTAL * ({0, 1} <= axes) + (anisotropy.VERTICAL,) * (2 in axes)

    @property
    def parameters(self) -> dict[str, float | None]:
        asked, has_time = self.specification, bool(self.observations.info.time)
        check_valid(asked.covariance, self.sites.shape[1] + has_time)
        named = named_parameters(asked.covariance, asked.nugget, self.stretches, has_time)
        persistent = {**asked.persistent.parameters, "nugget": None} if asked.persistent else {}
        if persistent and asked.axis_scales and anisotropy.VERTICAL in named:
            persistent[anisotropy.VERTICAL] = None
        return named | {PERSISTENT + name: value for name, value in persistent.items()}

    @cached_property
    def stations(self) -> Stations:
        return Stations.among(self.sites)

    @property
    def metric_in_use(self) -> Floats | None:
        """`metric`, or until there is one, that of the scaled axes. None stands for plain distance."""
        scales, dimension = self.specification.axis_scales, self.sites.shape[1]
        if self.metric is not None or (self.points is self.sites and scales is None):
            return self.metric
        weights = list(scales or [1.0] * dimension)
        if self.observations.info.time:  # until its range is known, time is taken to be as long as space is wide
            weights.append(extent(scaled(self.sites, scales)) / float(np.ptp(self.points[:, dimension]) or 1))
        return np.eye(self.points.shape[1], len(weights)) * weights

    @cached_property
    def plain_system(self) -> System:
        """The system without any persistent part."""
        rows, asked = self.observations, self.specification
        data = self.points, rows.replicate, rows.error_variance, rows.response
        return System.set_up(
            asked.solver, *data, self.sites.shape[1], self.metric_in_use, self.nodes, asked.axis_scales
        )

    @cached_property
    def system(self) -> System:
        if self.specification.persistent is None:
            return self.plain_system
        if not self.stations.can_persist(self.plain_system):
            raise InputError(
                f"A persistent part takes at most {MOST_STATIONS:,} distinct sites, and fewer with very many rows; "
                f"these data have {len(self.stations.points):,}."
            )
        return PersistentSystem.around(self.plain_system, self.stations)

    @cached_property
    def regression(self) -> Regression:
        return Regression.of(self.observations.design, self.observations.response)

    def estimate(self, start: Mapping[str, float] | None = None, **options: Any) -> Estimate:
        method = self.specification.method
        return estimate(self.system, self.regression, self.parameters, method, start=start, **options)


_INDEPENDENT_OF_COVARIANCE = ("embedding", "sites", "points", "stretches", "stations", "plain_system", "regression")
