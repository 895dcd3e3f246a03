"""A model's specification, and the model once it is set up for some observations."""

import math
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from kriglet.arrays import Floats
from kriglet.covariances import anisotropy
from kriglet.covariances.covariance import Covariance
from kriglet.covariances.matern import Matern
from kriglet.covariances.names import PERSISTENT
from kriglet.covariances.parameters import NUGGET, Kind, Parameter, Values, in_effect
from kriglet.covariances.process import Process
from kriglet.covariances.structure import check_valid, covariance_covariates, parameters_of
from kriglet.domains.continuous.spaces import Embedding
from kriglet.domains.domain import Domain
from kriglet.domains.layout import extent, scaled
from kriglet.domains.nodal import Nodal
from kriglet.formula.design_info import NewSites
from kriglet.formula.observations import Observations
from kriglet.inference.generalised.first_sample import SAMPLE_TOLERANCE, SAMPLED_ROWS, first_sample
from kriglet.inference.generalised.posterior import on_link_scale, with_working_model
from kriglet.inference.generalised.regression import FamilyRegression
from kriglet.inference.gls import Estimate, SingularFit, estimate
from kriglet.inference.likelihood import Method, Regression
from kriglet.io.naming import describe_rows
from kriglet.model.assembly import Assembly, Frame
from kriglet.model.dispersion import own_parameters
from kriglet.model.effects import Effect, Setting
from kriglet.model.families.delta import Delta
from kriglet.model.families.family import Family
from kriglet.model.families.kinds import NOISE_VARIANCE
from kriglet.model.sampling import Sampling
from kriglet.model.stations import Stations
from kriglet.runtime.workers import HERE
from kriglet.solvers.interface import Gaussian, Plan, Solver
from kriglet.solvers.planning import Purpose, plan_effects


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
    recognises_stations: bool = True  # whether sites that all but coincide on different occasions are one station
    calibrates_original_scale: bool = True  # whether held-out errors that are not normal may amend that scale
    family: Family | Delta | None = None  # None is a Gaussian response with the identity link and no censored row

    def __post_init__(self) -> None:
        if not all(0 < scale < math.inf for scale in self.axis_scales or ()):
            raise ValueError("the scales of the axes must be positive")
        if not isinstance(self.chosen, tuple) or set(self.chosen) - {"covariance", "nugget", "persistent", "family"}:
            raise ValueError("only the covariance, the nugget, the persistent part and the family can be chosen")


@dataclass(frozen=True, eq=False)
class Model:
    specification: Specification
    observations: Observations
    metric: Floats | None = None  # in which a solver finds neighbours, once the covariance is roughly known
    origin: Observations | None = None  # the rows that gave the `frame`, if they are not these
    # Only a working model has this: the variance of its effects at most. Its pseudo-data do not show that.
    typical_variance: float | None = None

    def __reduce__(self) -> tuple:
        return Model, tuple(getattr(self, each.name) for each in fields(self))  # the rest is rebuilt

    def changed(self, **changes: Any) -> "Model":
        """The model with these fields of its specification replaced. Cached parts that do not depend on them stay."""
        model = replace(self, specification=replace(self.specification, **changes))
        changed = {name for name, value in changes.items() if value != getattr(self.specification, name)}
        kept = {name for name, causes in _DEPENDS_ON.items() if not changed & {"domain", *causes}}
        vars(model).update({name: value for name, value in vars(self).items() if name in kept})
        return model

    def on_rows(self, observations: Observations) -> "Model":
        """The model on other rows. It keeps its frame, such as the directions in which an anisotropy was estimated."""
        model = replace(self, observations=observations, origin=self.frame.observations)
        vars(model)["frame"] = self.frame
        return model

    @property
    def pilot(self) -> "Model":
        """The model on which a covariance is chosen and scales are checked: they need a true likelihood."""
        solver = self.specification.solver
        return self.changed(solver=None) if solver and solver.needs_pilot_on(self.nodes) else self

    @property
    def family(self) -> Family | Delta | None:
        return self.specification.family

    def family_at(self, setting: Setting) -> Family:
        """With values for its parameters. A delta model has a family for each of its parts instead."""
        family = self.family
        assert isinstance(family, Family)
        own = {each.kind: setting.values[each] for each in own_parameters(family)}
        return family.at({NOISE_VARIANCE: setting.values[NUGGET.of()]} if family.is_plain else own)

    @property
    def has_sampling_noise(self) -> bool:
        """Whether rows have noise beside the nugget, which is then their own effect."""
        return self.noise is not None or not (self.family is None or self.family.is_plain)

    @property
    def nodes(self) -> Nodal | None:
        """The domain, if fields live on its nodes."""
        return self.specification.domain.nodes

    @cached_property
    def frame(self) -> Frame:
        asked = self.specification
        return Frame(asked.domain, self.origin or self.observations, asked.recognises_stations)

    @property
    def embedding(self) -> Embedding:
        return self.frame.embedding

    @cached_property
    def sites(self) -> Floats:
        """The rows' positions in space."""
        return self.embedding(self.observations.coordinates)

    @cached_property
    def box(self) -> Floats:
        """The lowest and the highest corner of the sites."""
        return np.array([(axis.min(), axis.max()) for axis in self.sites.T]).T

    @cached_property
    def stations(self) -> Stations:
        return self.frame.stations_among(self.observations, self.sites) if self.origin else self.frame.stations

    @cached_property
    def _assembly(self) -> Assembly:
        columns = [each.column for each in covariance_covariates(self.specification.covariance)]
        return Assembly(self.frame, self.sites.shape[1], columns, self.specification.persistent is not None)

    @property
    def effects(self) -> list[Effect]:
        """The field comes first."""
        return self._assembly.effects

    @cached_property
    def points(self) -> Floats:
        """The rows as the effects read them."""
        return self._assembly.points(self.observations, self.sites)

    def points_of(self, rows: NewSites | Observations) -> Floats:
        return self._assembly.points(rows, self.embedding(rows.coordinates))

    def field(self, setting: Setting) -> Process:
        return self.effects[0].at(setting, self.nodes).process

    def remarks(self, coordinates: Floats, rows: pd.Index) -> list[str]:
        """What the domain repaired, or moved of these sites. One that it cannot place is an error."""
        names = self.observations.info.coords
        return self.specification.domain.remarks(coordinates, names, partial(describe_rows, rows))

    @cached_property
    def stretches(self) -> tuple[Kind, ...]:
        """The parameters that an anisotropy has on these sites."""
        domain = self.specification.domain
        return anisotropy.kinds_along(domain.stretchable_axes(self.sites), can_slope=domain.is_flat)

    @property
    def parameters(self) -> dict[Parameter, float | None]:
        """Those of all effects. None marks what is to be estimated."""
        asked, has_time = self.specification, bool(self.observations.info.time)
        check_valid(asked.covariance, self.sites.shape[1] + has_time)
        parameters = parameters_of(asked.covariance, asked.nugget, self.stretches, has_time)
        # Nothing says that a third axis has the unit of the others, for any of the fields.
        vertical = anisotropy.VERTICAL.of()
        stretched = {vertical: None} if asked.axis_scales and vertical in parameters else {}
        for effect in self.effects[1:]:
            if effect.name == PERSISTENT and asked.persistent:
                # Unless sites recur, a value for each station is only more noise.
                recurs = len(self.frame.stations.points) < len(self.frame.stations.of_row)
                own = (
                    parameters_of(asked.persistent, None if recurs or not asked.recognises_stations else 0.0)
                    | stretched
                )
            else:
                # On bounded nodes a free smoothness runs off to a field of one or two broad patterns, which is beyond
                # what can be factorised and has far too narrow intervals. The squared operator is the usual choice.
                slope = Matern(smoothness=2 - self.nodes.dimension / 2 if self.nodes else None)
                own = parameters_of(slope, 0.0) | stretched if effect.dimension else {NUGGET.of(): None}
            parameters |= in_effect(own, effect.name)
        if isinstance(self.family, Family):
            parameters |= {each: self.family.values.get(each.kind) for each in own_parameters(self.family)}
        return parameters

    @property
    def metric_in_use(self) -> Floats | None:
        """`metric`, or until there is one, that of the scaled axes. None stands for plain distance."""
        scales, dimension, columns = self.specification.axis_scales, self.sites.shape[1], len(self.effects[0].index)
        if self.metric is not None or (columns == dimension and scales is None):
            return self.metric
        weights = list(scales or [1.0] * dimension)
        if self.observations.info.time:  # until its range is known, time is taken to be as long as space is wide
            weights.append(extent(scaled(self.sites, scales)) / float(np.ptp(self.points[:, dimension]) or 1))
        return np.eye(columns, len(weights)) * weights

    @cached_property
    def sampling(self) -> Sampling:
        """Of the field."""
        field, rows, scales = self.effects[0], self.observations, self.specification.axis_scales
        replicate = None if field.across is None else rows.replicate
        return Sampling.of(field.places(self.points), replicate, rows.response, field.dimension, self.nodes, scales)

    @cached_property
    def plan(self) -> Plan:
        data = self.points, self.sampling, self.observations.response, self.metric_in_use, self.noise
        purpose = Purpose.FAMILY if self.family else Purpose.WORKING if self.typical_variance else Purpose.GAUSSIAN
        plan: Any = plan_effects(self.specification.solver, self.effects, *data, purpose)
        return plan.starting_on(lambda: None) if not self.family and self.regression.is_wide else plan

    @property
    def noise(self) -> Floats | None:
        """The known variance of each row, if there are any that add to the nugget."""
        known = self.observations.error_variance
        return known if known.any() and (self.family is None or self.family.is_plain) else None

    @cached_property
    def regression(self) -> Regression:
        if isinstance(self.family, Family):
            return FamilyRegression.under(self.family, self.observations, self.noise)
        return self.regression_on(self.observations.design)

    def regression_on(self, design: Floats) -> Regression:
        """Of the Gaussian response on other terms."""
        return Regression.of(design, self.observations.adjusted, self.noise, self.typical_variance)

    def with_working_model(self, fitted: Estimate) -> Estimate:
        """Under a family, the coefficients and the posterior that these rows give with the parameters held."""
        if not isinstance(regression := self.regression, FamilyRegression):
            return fitted
        return with_working_model(self.plan, regression, fitted, self.specification.method)

    def working(self, fitted: Estimate) -> tuple["Model", Estimate]:
        """The fit as a Gaussian one on the link scale. Without a family, that is the fit itself."""
        return HERE.remember(partial(self._working, fitted), self, fitted) if self.family else (self, fitted)

    def _working(self, fitted: Estimate) -> tuple["Model", Estimate]:
        working = fitted.working or self.with_working_model(fitted).working
        assert working is not None
        seen = {"response": working.response, "error_variance": working.noise, "trials": None, "censoring": None}
        rows = replace(self.observations, **seen)  # type: ignore[arg-type]
        asked = replace(self.specification, family=None, solver=self.specification.solver or self.plan.solver)
        model = replace(self, specification=asked, observations=rows)
        model = replace(model, typical_variance=self.regression.residual_variance)
        vars(model).update({name: getattr(self, name) for name in ("frame", "sites", "_assembly", "points")})
        return model, on_link_scale(fitted, working)

    def gaussian(self, setting: Setting) -> Gaussian:
        """The covariance of the rows, without derivatives. Under a family, only the `working` model has one."""
        assert self.family is None
        return self.plan.at(replace(setting, free=()), self.noise)

    @property
    def has_priors(self) -> bool:
        """A covariance that the user gives keeps its plain likelihood."""
        return "covariance" in self.specification.chosen

    def estimate(self, start: Values | None = None, **options: Any) -> Estimate:
        method, options = self.specification.method, {"priors": self.has_priors} | options
        if start is None and self.family and not self.nodes and len(self.sites) > 2 * SAMPLED_ROWS:
            with suppress(SingularFit, np.linalg.LinAlgError):  # A sample may lack a level, or any event.
                sample = self.on_rows(self.observations.take(first_sample(self.sampling.order)))
                start = sample.estimate(priors=options["priors"], tolerance=SAMPLE_TOLERANCE).setting.values
                options |= {"resume": True}
        return estimate(self.plan, self.regression, self.parameters, method, start=start, **options)


# What is kept of a model, and the parts of the specification that outdate it.
_DEPENDS_ON: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("frame", "sites", "box", "stations", "stretches"), ()),
    "regression": ("family",),
    **dict.fromkeys(("_assembly", "points"), ("persistent",)),
    "sampling": ("axis_scales",),
    "plan": ("persistent", "axis_scales", "solver", "family"),
}
