"""From the fits of several responses alone to their fit together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from kriglet.covariances.coregional.component import Coregional
from kriglet.errors import InputError
from kriglet.inference.gls import Estimate
from kriglet.inference.model import Model
from kriglet.inference.responses.choice import choose
from kriglet.inference.responses.families import Renewal, pseudo_rows
from kriglet.inference.responses.given import given_field, given_nugget
from kriglet.inference.responses.marginal import processes
from kriglet.inference.responses.search import JointSearch, in_order_of_range
from kriglet.inference.responses.stacked import Stack, StackedModel, in_one_frame
from kriglet.inference.responses.starts import Starts
from kriglet.inference.sandwich import with_sandwich
from kriglet.inference.working import Working
from kriglet.io.naming import listing
from kriglet.model.dispersion import shows_scale
from kriglet.model.effects import FIELD
from kriglet.model.families.family import Family
from kriglet.solvers.planning import LARGEST_EXACT_DEFAULT, default_solver

_ROUNDING = 1e-6  # of a response's deviation
_SPARE_ROWS = 3
_MOST_TURNS, _SETTLED = 30, 0.01
# Where a field all but decides single trials, its variance can grow for ever, while nothing else changes.
_SETTLED_ON_RIDGE = 0.1


@dataclass(frozen=True)
class FittedTogether:
    model: StackedModel
    estimate: Estimate
    tried: Mapping[str, float]
    workings: Sequence[Working | None]  # for each response with a family


def fit_together(
    alone: Sequence[tuple[Model, Estimate]], components: Sequence[Coregional] | None, nugget: Any
) -> FittedTogether:
    """Without `components`, the covariance is chosen."""
    model = _stacked(alone)
    starts = Starts(model, [estimate.setting for _, estimate in alone])
    if nugget is None:
        _check_distinct(starts)
    rest, fixed = given_nugget(starts, nugget)
    rest, fixed = rest | starts.further_effects(), fixed | starts.fixed_in_further_effects()
    tried: Mapping[str, float] = {}
    if components is None:
        search = JointSearch(model, fixed, priors=True)
        start, tried = choose(search, starts, rest)
    else:
        fields, of_field = given_field(starts, components)
        search = JointSearch(model, fixed | of_field, priors=False)
        start = search.most_likely([each | rest for each in fields])
    fitted, renewal = search.finished(start, resume=components is None), Renewal(model, [each for _, each in alone])
    if any(renewal.workings):
        model, fitted = _in_turns(search, renewal, fitted)
    fitted = with_sandwich(model, fitted)
    if components is None:
        fitted = in_order_of_range(fitted, processes(model, fitted.setting.values)[FIELD])
    return FittedTogether(model, _in_own_units(model, fitted), tried, renewal.workings)


def _in_turns(search: JointSearch, renewal: Renewal, fitted: Estimate) -> tuple[StackedModel, Estimate]:
    """Renew the pseudo-data and search again, until the search has nothing left to gain."""
    own = [(a.family, a.observations) for a in search.model.stack.models if isinstance(a.family, Family)]
    has_ridge = not all(shows_scale(family, rows.outcomes, rows.design.shape[1]) for family, rows in own)
    enough = _SETTLED_ON_RIDGE if has_ridge else _SETTLED
    for _ in range(_MOST_TURNS):
        search = search.on(renewal.renewed(fitted.setting))
        held = search.held(fitted.setting)
        fitted = search.finished(fitted.setting.values, resume=True)
        if is_settled := fitted.penalised_loglik - held.penalised_loglik < enough:
            break
    # Only with the parameters from which they were made do the pseudo-data stand for the data.
    return search.model, replace(held, loglik=held.loglik + renewal.rest, converged=fitted.converged and is_settled)


def _stacked(alone: Sequence[tuple[Model, Estimate]]) -> StackedModel:
    models = [model for model, _ in alone]
    # The response with most rows gives the metric in which neighbours are found, if it has one.
    leader = max(models, key=lambda model: (model.metric is not None, len(model.observations.response)))
    shared: dict[str, Any] = {
        "persistent": next(filter(None, (model.specification.persistent for model in models)), None),
        "axis_scales": leader.specification.axis_scales,
    }
    models = in_one_frame([replace(each, specification=replace(each.specification, **shared)) for each in models])
    scales = np.sqrt([model.regression.residual_variance for model in models])
    metric = None if leader.metric is None else np.pad(leader.metric, ((0, 2), (0, 0)))
    stack = Stack(models, scales)
    stacked = StackedModel.of(stack, metric, pseudo_rows(stack, [estimate.working for _, estimate in alone]))
    if stacked.specification.solver is None and len(models) > 3:
        # The exact solver has a matrix for each parameter, and their number grows as the square of the responses.
        largest = int(LARGEST_EXACT_DEFAULT * (3 / len(models)) ** (2 / 3))
        solver = default_solver((len(layout.rows) for layout in stacked.sampling.layouts), largest)
        return replace(stacked, specification=replace(stacked.specification, solver=solver))
    return stacked


def _check_distinct(starts: Starts) -> None:
    """A response that others determine would have an infinite likelihood."""
    stack = starts.model.stack
    every, design = range(len(stack.models)), starts.model.observations.design
    rows = stack.rows_by_sample
    for some in [*combinations(every, 2), *(tuple(every[:k]) for k in range(3, len(every) + 1))]:
        shared = rows[(rows[:, some] >= 0).all(axis=1)][:, some]
        terms = np.hstack([design[shared[:, k], stack.terms_of(j)] for k, j in enumerate(some)])
        if len(shared) < terms.shape[1] + len(some) + _SPARE_ROWS:
            continue
        values, terms = starts.model.regression.columns[:, -1][shared], terms / np.abs(terms).max(axis=0).clip(1e-300)
        left = values - terms @ np.linalg.lstsq(terms, values)[0]
        _, sizes, directions = np.linalg.svd(left, full_matrices=False)
        involved = [stack.names[j] for j, weight in zip(some, directions[-1], strict=True) if abs(weight) > 1e-3]
        if sizes[-1] < _ROUNDING * np.sqrt(len(shared)) and len(involved) > 1:
            relation = "a multiple" if len(involved) == 2 else "a combination"
            raise InputError(
                f"The response {involved[-1]} is {relation} of {listing(involved[:-1])}, apart from the terms, in all "
                f"{len(shared):,} rows that have them. It holds nothing of its own: leave it out."
            )


def _in_own_units(model: StackedModel, fitted: Estimate) -> Estimate:
    """The log-likelihood of the responses before they were standardised."""
    is_restricted = model.specification.method == "reml"
    counts = [
        np.subtract(*each.observations.design.shape) if is_restricted else len(each.sites)
        for each in model.stack.models
    ]
    return replace(fitted, loglik=fitted.loglik - float(counts @ np.log(model.stack.scales)))
