"""Fit on nodes that are fine enough for the sites and the field, and coarse enough to be factorised."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from kriglet.covariances.matern import SMOOTHNESS
from kriglet.covariances.nodal_process import NodalProcess
from kriglet.covariances.parameters import Values
from kriglet.domains.nodal import Nodal
from kriglet.errors import InputError
from kriglet.inference.gls import LEAST_SPATIAL_GAIN, Estimate
from kriglet.inference.identification import as_identified
from kriglet.inference.model import Model
from kriglet.solvers.markov.nodes import SAFE_CONDITION
from kriglet.solvers.markov.solver import Markov

_MOST_REFINEMENTS = 3
_CLEAR_DIFFERENCE = 1.0  # in log-likelihood; a smaller one is no reason to give up a converged fit


def fit_at_resolution(model: Model, start: Values | None, tolerance: float | None) -> tuple[Model, Estimate]:
    model = as_identified(model)
    if model.nodes is None:
        return model, model.estimate(start, tolerance=tolerance)
    model = _on(model, model.nodes.for_spacing(model.sampling.spacing))
    if isinstance(model.plan.solver, Markov):  # a smooth field's precision loses its digits on fine nodes
        model, fitted = _refined(*_coarsened(*_first_fit(model, start, tolerance)))
    else:
        model, fitted = _refined(model, model.estimate(start, tolerance=tolerance))
    return model, fitted


def _first_fit(model: Model, start: Values | None, tolerance: float | None) -> tuple[Model, Estimate]:
    """On the finest nodes on which the covariance is not singular."""
    try:
        return model, model.estimate(start, tolerance=tolerance)
    except InputError:
        for coarser in _ever_coarser(model):
            with suppress(InputError):
                return coarser, coarser.estimate(start, tolerance=tolerance)
        raise


def _coarsened(model: Model, fitted: Estimate) -> tuple[Model, Estimate]:
    """If rounding may have stopped the search, go on with coarser nodes, and keep those that explain the data best."""
    if not _may_have_stopped_short(model, fitted):
        return model, fitted
    for coarser in _ever_coarser(model):
        with suppress(InputError):
            further = coarser.estimate(fitted.setting.values)
            if further.loglik > fitted.loglik + _CLEAR_DIFFERENCE * fitted.converged:
                model, fitted = coarser, further
            if not _may_have_stopped_short(coarser, further) or further.loglik < fitted.loglik - _CLEAR_DIFFERENCE:
                break
    return model, fitted


def _refined(model: Model, fitted: Estimate) -> tuple[Model, Estimate]:
    """Refit on finer nodes for as long as the fitted ranges ask for them."""
    for _ in range(_MOST_REFINEMENTS):
        if fitted.setting.free and fitted.spatial_gain < LEAST_SPATIAL_GAIN:
            break  # the range means nothing
        nodes = model.nodes
        assert nodes
        for range_, smoothness in model.field(fitted.setting).matern_shapes:
            nodes = nodes.for_field(range_, smoothness)
        if nodes is model.nodes:
            break
        model = _on(model, nodes)
        fitted = model.estimate(fitted.setting.values)
    return model, fitted


def _may_have_stopped_short(model: Model, fitted: Estimate) -> bool:
    """A search that creeps up to what can be factorised may seem to converge there."""
    process = model.field(fitted.setting)
    assert isinstance(process, NodalProcess)
    # Just beyond the fitted smoothness, the precision may have a higher degree.
    smoother = {each: 1.01 * process.values[each] for each in process.free if each.kind is SMOOTHNESS}
    return replace(process, values={**process.values, **smoother}).precision().condition > SAFE_CONDITION


def _ever_coarser(model: Model) -> Iterator[Model]:
    while model.nodes and (nodes := model.nodes.coarser()):
        yield (model := _on(model, nodes))


def _on(model: Model, nodes: Nodal) -> Model:
    return model if nodes is model.nodes else replace(model, specification=replace(model.specification, domain=nodes))
