"""Candidates with a persistent part, which all replicates or times share."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from kriglet.covariances.matern import Matern
from kriglet.covariances.names import PERSISTENT
from kriglet.covariances.parameters import (
    TIME_RANGE,
    Values,
    of_effect,
)
from kriglet.errors import TooLarge
from kriglet.inference.axis_scales import with_axis_scales
from kriglet.inference.choice.candidates import SINGULAR, Candidate, best_of, first_candidate
from kriglet.inference.choice.extensions import extensions
from kriglet.inference.effect_tests import loglik_without
from kriglet.inference.gls import Estimate, SingularFit
from kriglet.inference.model import Model
from kriglet.inference.persistence import persistent_start, residuals_persist_nearby, stations_recur, within_stations
from kriglet.inference.resolution import fit_on_finest


def chosen_within_stations(simplest: Candidate) -> list[Candidate]:
    if simplest.model.family:  # Its residuals are no response of that family.
        return []
    with suppress(*SINGULAR):
        within = first_candidate(within_stations(simplest.model, simplest.estimate))
        return [best_of([within, *extensions(within)])]
    return []


def with_persistent_part(fields: list[Candidate], rival: Candidate, persistent: Matern) -> list[Candidate]:
    """With the first of these fields with which it can be fitted."""
    for field in fields:
        with suppress(*SINGULAR):
            model = replace(rival.model, metric=field.model.metric)
            model = with_axis_scales(
                model.changed(covariance=field.model.specification.covariance, persistent=persistent)
            )
            others = {each: value for each, value in rival.estimate.setting.values.items() if each.effect}
            start = others | of_effect(field.estimate.setting.values, "")
            # Taking off each station's mean hides a short memory, and near zero a time range has no gradient.
            for each in [each for each in start if each.kind is TIME_RANGE]:
                start[each] = max(start[each], float(np.median(np.diff(model.sampling.times))) / 2)
            if stations_recur(model):
                start |= persistent_start(model, rival.estimate)
            return _within_memory(model, start, rival)
    return []


def _within_memory(model: Model, start: Values, rival: Candidate) -> list[Candidate]:
    """On nodes, a persistent part may have to make do with a sparser precision, or with fewer nodes."""
    try:
        fitted = model.estimate(start)
    except (TooLarge, SingularFit):
        if not model.nodes:
            raise
        sparsest = model.changed(persistent=Matern(smoothness=1.0 if model.nodes.dimension == 2 else 0.5))
        try:
            model, fitted = fit_on_finest(sparsest, start, None)
        except TooLarge as error:
            if residuals_persist_nearby(rival.model, rival.estimate):
                raise TooLarge(
                    "Residuals at the same place are alike across replicates or times, so without a persistent part "
                    f"the intervals would be too narrow. {error} To accept such intervals, pass persistent=False."
                ) from None
            return []
    return [Candidate(model, fitted, _head_start(model, fitted, rival))]


def _head_start(model: Model, fitted: Estimate, rival: Candidate) -> float:
    """The likelihood of the rival's covariance under this model's plan, less what it has under its own."""
    if not model.plan.solver.neighbors_kept(len(model.sites)):
        return 0.0
    like_rival = model.changed(covariance=rival.model.specification.covariance)
    persistent = {each: value for each, value in fitted.setting.values.items() if each.effect == PERSISTENT}
    start = {**rival.estimate.setting.values, **persistent}
    return loglik_without(like_rival, start, PERSISTENT, rival.tolerance / 10) - rival.estimate.penalised_loglik
