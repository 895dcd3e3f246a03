"""Anisotropy and further components, added for as long as BIC improves.

Where a fit is cheap, each extension is fitted from several starts, and one that narrowly loses is extended too. On
many rows a score test tells what an extension is likely to gain, and only promising ones are fitted.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kriglet.arrays import Floats
from kriglet.covariances import anisotropy
from kriglet.covariances.matern import RANGE, SMOOTHNESS
from kriglet.covariances.parameters import (
    TIME_RANGE,
    VARIANCE,
    Parameter,
    Values,
    join_components,
    split_components,
)
from kriglet.covariances.structure import covariance_of
from kriglet.inference.axis_scales import with_axis_scales
from kriglet.inference.choice.candidates import (
    NARROW_LOSS,
    SINGULAR,
    Candidate,
    Start,
    best_of,
    finished,
    is_cheap,
    is_in_doubt,
    rival_of,
    workers_for_candidates,
)
from kriglet.inference.choice.layers import sloping_start
from kriglet.inference.gls import loglik_at
from kriglet.inference.intervals import parameter_covariance
from kriglet.inference.objective import objective_of
from kriglet.linalg.equilibration import unit_diagonal_scales
from kriglet.solvers.interface import Detail

_MOST_CHOSEN, FEWEST_ROWS = 4, 60
_PROMISING = 0.5  # of the gain that BIC demands
_CLEAR_DIP = 4  # times the gain that BIC demands, by Wald's test
_BLIND_ERROR = 0.5  # the standard error of a log stretch beyond which a score test sees nothing
_PROBED_RATIOS, _PROBED_BEARINGS = (3, 10), range(0, 180, 30)
_CHANCE_GAIN = 1.0  # in log-likelihood over independent errors; one Matérn often gains as much on pure noise
_RANGE_RATIO = 4
_VANISHING = 1e-14  # the variance, as a share of the field's, at which a new component is tested
_FIRST_SHARE = 0.05  # of the residual variance, for a new component to which the score test gives none

_Step = Callable[[Candidate], Candidate | None]


class _Waiting(NamedTuple):
    base: Candidate
    step: _Step
    job: Callable[[], Candidate | None]


def extensions(simplest: Candidate) -> list[Candidate]:
    """Extend the best model that has not been extended yet, until none is left that is close to the best of all."""
    model = simplest.model
    if model.regression.rows < FEWEST_ROWS or not model.specification.domain.is_extensible:
        return []
    slack = 2 * simplest.penalty * NARROW_LOSS * is_cheap(model)
    steps = _with_dip, _with_anisotropy, _with_component, _without_dip
    found, workers = [simplest], workers_for_candidates(model)

    def started(base: Candidate, step: _Step) -> _Waiting:
        return _Waiting(base, step, workers.start(step, base))

    # A cluster works ahead on all that is waiting. The results are taken in the same order, so the same model wins.
    waiting = [started(simplest, step) for step in steps]
    while waiting:
        waiting.sort(key=lambda each: each.base.bic)
        base, _, job = waiting.pop(0)
        if base.bic > best_of(found).bic + slack:
            break
        with suppress(*SINGULAR):
            if (candidate := job()) is None or _is_chance(candidate, simplest):
                continue
            if is_in_doubt(candidate, base):
                candidate, closer = finished(candidate), finished(base)
                waiting = [started(closer, each.step) if each.base is base else each for each in waiting]
                found.append(closer)
            # The same structure can be reached along two paths. Only its best fit is extended.
            if not any(is_alike(each, candidate) and each.bic < candidate.bic + 1 for each in found):
                waiting = [each for each in waiting if not is_alike(each.base, candidate)]
                if candidate.bic <= best_of(found).bic + slack:
                    waiting += [started(candidate, step) for step in steps]
            found.append(candidate)
    return found[1:]


def is_alike(one: Candidate, other: Candidate) -> bool:
    return one.estimate.setting.values.keys() == other.estimate.setting.values.keys()


def _is_chance(candidate: Candidate, simplest: Candidate) -> bool:
    """Whether it wins only because the simplest model pays for a field that is not there.

    Among all thin stripes that can be laid through pure noise, some join a few like values.
    """
    added = len(candidate.estimate.setting.free) - len(simplest.estimate.setting.free)
    is_faint = candidate.estimate.spatial_gain < _CHANCE_GAIN + added * simplest.penalty
    return is_faint and candidate.bic < simplest.bic


def _with_dip(base: Candidate) -> Candidate | None:
    """It comes before the anisotropy, since dipping layers would pass for stripes along their strike."""
    model, values = base.model, dict(base.estimate.setting.values)
    level = {kind.of(): 0.0 for kind in model.stretches if kind in anisotropy.SLOPES and kind.of() not in values}
    if not level:
        return None
    extended = model.changed(covariance=covariance_of(model.parameters | dict.fromkeys(level)))
    scores, information = _efficient_scores(base, values | level, list(level))
    is_promising = bool(scores @ np.linalg.pinv(information) @ scores / 2 > _PROMISING * len(level) * base.penalty)
    fits = [rival_of(base, extended, [values | level])] if is_promising else []
    if sloping := sloping_start(extended, base.estimate.setting, list(level)):
        fits.append(rival_of(base, sloping[0], [sloping[1]]))
    return min(filter(None, fits), key=lambda each: each.bic, default=None)


def _without_dip(base: Candidate) -> Candidate | None:
    """A dip may have stood in for something that was added after it."""
    free, values = base.estimate.setting.free, base.estimate.setting.values
    where = [k for k, each in enumerate(free) if each.kind in anisotropy.SLOPES]
    if not where:
        return None
    slopes, covariance = np.array([values[free[k]] for k in where]), parameter_covariance(base.estimate)
    if slopes @ np.linalg.pinv(covariance[np.ix_(where, where)]) @ slopes / 2 > _CLEAR_DIP * len(where) * base.penalty:
        return None
    level = {each: value for each, value in base.model.parameters.items() if each.kind not in anisotropy.SLOPES}
    start = {each: values[each] for each in level}
    return rival_of(base, base.model.changed(covariance=covariance_of(level)), [start], is_promising=True)


def _with_anisotropy(base: Candidate) -> Candidate | None:
    model, values = base.model, dict(base.estimate.setting.values)
    if not (
        level := {
            kind.of(): 1.0 for kind in model.stretches if kind.of() not in values and kind not in anisotropy.SLOPES
        }
    ):
        return None
    extended = with_axis_scales(model.changed(covariance=covariance_of(model.parameters | dict.fromkeys(level))))
    scores, information = _efficient_scores(base, values | level, list(level))
    is_promising = bool(scores @ np.linalg.pinv(information) @ scores / 2 > _PROMISING * len(level) * base.penalty)
    starts: list[Start] = [values | level] if is_promising or is_cheap(model) else []
    if is_cheap(model):
        starts += _stretched(base, level)
    # Near isotropy there is nothing to see if the field links the sites along one direction alone, as down the holes
    # of a section, or if the axes have different units. The search must then start from the sampling's own scales.
    is_blind = np.linalg.eigvalsh(information).min() < _BLIND_ERROR**-2
    if is_blind or extended.specification.axis_scales != model.specification.axis_scales:
        starts.append(None)
    return rival_of(base, extended, starts)


def _stretched(base: Candidate, level: Values) -> list[Start]:
    """The most likely of some strong anisotropies, as a start that is far from isotropy."""
    if anisotropy.AXES.of() not in level:
        return []
    model, setting = base.model, base.estimate.setting
    probes = []
    for ratio in _PROBED_RATIOS:
        for bearing in _PROBED_BEARINGS:
            stretches = anisotropy.stretches(ratio, bearing, 1.0)
            values = {**setting.values, **{each: stretches[each.kind] or 1.0 for each in level}}
            with suppress(*SINGULAR):
                probe = replace(setting, values=values)
                probes.append((loglik_at(model.plan.rough or model.plan, model.regression, probe, "reml"), values))
    return [max(probes, key=lambda each: each[0])[1]] if probes else []


def _with_component(base: Candidate) -> Candidate | None:
    components, shared = split_components(base.model.parameters)
    if len(components) >= _MOST_CHOSEN or not (starts := _component_starts(base)):
        return None
    model = base.model.changed(covariance=covariance_of(join_components([*components, components[0]], shared)))
    return rival_of(base, model, starts)


def _component_starts(base: Candidate) -> list[Start]:
    process, sampling = base.model.field(base.estimate.setting), base.model.sampling
    components, shared = split_components(base.estimate.setting.values)
    rungs = max(2, round(math.log(sampling.extent / sampling.spacing, _RANGE_RATIO)))
    extras = [
        {VARIANCE: _VANISHING * process.variance, RANGE: float(length), SMOOTHNESS: 1.5}
        for length in np.geomspace(sampling.spacing / 2, sampling.extent / 6, rungs)
    ]
    if process.has_time:
        durations = components[0][TIME_RANGE], float(np.ptp(sampling.times))
        extras = [extra | {TIME_RANGE: duration} for extra in extras for duration in durations]

    variances = [VARIANCE.of(len(components) + k) for k in range(len(extras))]
    scores, information = _efficient_scores(base, join_components(components + extras, shared), variances)
    steps = scores.clip(0) / information.diagonal().clip(1e-300)
    gains = steps * scores / 2
    least = -math.inf if is_cheap(base.model) else _PROMISING * len(extras[0]) * base.penalty
    if not len(promising := np.flatnonzero(gains > least)):
        return []
    # Neighbouring ranges lead to the same optimum, so start from the best and from the one farthest from it.
    best, total = int(gains.argmax()), base.model.regression.residual_variance
    starts: list[Start] = []
    for k in dict.fromkeys([best, promising[np.abs(promising - best).argmax()]]):
        variance = min(steps[k] * extras[k][VARIANCE], total) or _FIRST_SHARE * total
        starts.append(join_components([*components, extras[k] | {VARIANCE: variance}], shared))
    return starts


def _efficient_scores(base: Candidate, values: Values, new: list[Parameter]) -> tuple[Floats, Floats]:
    """The scores and information of `new` parameters, less what the old ones would absorb."""
    model, fitted = base.model, base.estimate
    old = [each for each in fitted.setting.free if each not in fitted.at_bounds]
    setting = replace(fitted.setting, values=values, free=(*old, *new))
    plan = model.plan if is_cheap(model) else model.plan.rough or model.plan  # that on which the base was fitted
    found = objective_of(model.regression, model.specification.method).at(plan, setting, Detail.INFORMATION)
    assert found.gradient is not None and found.information is not None
    unit = unit_diagonal_scales(found.information)
    scores, information, k = found.gradient * unit, found.information * np.outer(unit, unit), len(old)
    absorbed = information[k:, :k] @ np.linalg.pinv(information[:k, :k], rcond=1e-10)
    left = information[k:, k:] - absorbed @ information[:k, k:] + 1e-9 * np.eye(len(new))
    return (scores[k:] - absorbed @ scores[:k]) / unit[k:], left / np.outer(unit[k:], unit[k:])
