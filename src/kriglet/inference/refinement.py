"""Fit a given model to the end: neighbours in the fitted metric, and components in the order of their ranges."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from kriglet.arrays import Floats
from kriglet.covariances.anisotropy import STRETCHES
from kriglet.covariances.parameters import Values, join_components, kinds_among, split_components
from kriglet.covariances.process import Process
from kriglet.covariances.structure import covariance_of
from kriglet.inference.axis_scales import with_axis_scales
from kriglet.inference.gls import Estimate, estimate_roughly
from kriglet.inference.model import Model
from kriglet.inference.resolution import fit_at_resolution
from kriglet.solvers.interface import Solver

_TOLERATED_DISTORTION = 1.5
_MOST_ROUNDS = 3


def fit_model(model: Model, start: Values | None = None, tolerance: float | None = None) -> tuple[Model, Estimate]:
    """The model may come back with a new metric, or with the components of its sum in another order."""
    model = with_axis_scales(model)
    if _needs_metric(model):
        model, rough = _in_own_metric(model, start)
        start = rough.setting.values
    return in_order_of_range(*fit_at_resolution(model, start, tolerance))


def fit_roughly(model: Model, start: Values | None) -> tuple[Model, Estimate]:
    """As `fit_model`, on a domain without nodes, but on the rough plan alone."""
    return in_order_of_range(*_in_own_metric(with_axis_scales(model), start))


def _needs_metric(model: Model) -> bool:
    is_stretched = model.observations.info.time or kinds_among(model.parameters) & set(STRETCHES)
    return bool(is_stretched) and not model.nodes  # no solver on nodes looks for neighbours


def _in_own_metric(model: Model, start: Values | None) -> tuple[Model, Estimate]:
    for _ in range(_MOST_ROUNDS):
        rough = estimate_roughly(model.plan, model.regression, model.parameters, start, model.has_priors)
        start, process = rough.setting.values, model.field(rough.setting)
        if not _needs_metric(model) or _distortion(model, process) < _TOLERATED_DISTORTION:
            break
        model = replace(model, metric=_rounded(process.metric, model.effects[0].places(model.points)))
    return model, rough


def in_order_of_range(model: Model, fitted: Estimate) -> tuple[Model, Estimate]:
    process, setting = model.field(fitted.setting), fitted.setting
    order = np.argsort(list(map(process.length, process.components)), kind="stable")
    if (np.diff(order) > 0).all():
        return model, fitted

    def reordered(parameters: Mapping) -> dict:
        components, shared = split_components(parameters)
        return join_components([components[k] for k in order], shared)

    model = model.changed(covariance=covariance_of(reordered(model.parameters)))
    was = reordered({name: name for name in setting.values})
    free = tuple(name for name, value in model.parameters.items() if value is None)
    moved = [setting.free.index(was[name]) for name in free]
    return model, replace(
        fitted,
        setting=replace(setting, values={name: setting.values[was[name]] for name in model.parameters}, free=free),
        at_bounds={name: fitted.at_bounds[was[name]] for name in free if was[name] in fitted.at_bounds},
        relative_derivatives=fitted.relative_derivatives[moved],
        information=fitted.information[np.ix_(moved, moved)],
    )


def fit_after_pilot(pilot: Model, fitted: Estimate, solver: Solver | None) -> tuple[Model, Estimate]:
    """Go on from the fit of `Model.pilot` to that with the solver which was asked for."""
    if not (solver and solver.needs_pilot):
        return pilot, fitted
    model = pilot.changed(solver=solver.settled(pilot.sampling.densest.points, pilot.field(fitted.setting)))
    return model, model.estimate(fitted.setting.values)


def _distortion(model: Model, process: Process) -> float:
    """By what factor the metric in use misjudges one direction against another."""
    axes = process.metric.shape[1]
    if model.metric is None and process.has_time:
        return np.inf
    in_use = np.eye(axes) if model.metric_in_use is None else model.metric_in_use[:axes]
    return float(np.linalg.cond(np.linalg.solve(in_use, process.metric[:axes])))


def _rounded(metric: Floats, points: Floats) -> Floats:
    """Keep three digits, whatever the units. On regular sites the last digits would decide ties among neighbours."""
    spans = np.array([[np.ptp(axis) or 1.0] for axis in points.T])
    size = np.abs(metric * spans).max()
    fractions, exponents = np.frexp(metric * spans / size)
    return np.ldexp(np.rint(1024 * fractions) / 1024, exponents) * size / spans
