"""The default covariance: one Matérn, then anisotropy and further components for as long as BIC improves.

A score test costs one pass over the data and tells what an extension is likely to gain. Only promising ones
are fitted. On a lattice the default is CAR, and a Matérn is tried if the residuals are too smooth for that.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from kriglet.arrays import Floats
from kriglet.covariances import names
from kriglet.covariances.matern import Matern
from kriglet.covariances.parameters import covariance_of, join_components, split_components
from kriglet.inference.gls import Estimate, estimate_roughly
from kriglet.inference.likelihood import likelihood
from kriglet.inference.model import Model
from kriglet.inference.persistence import persistent_start, within_stations
from kriglet.inference.refinement import fit_model, in_order_of_range
from kriglet.inference.smooth_residuals import are_too_smooth
from kriglet.solvers.interface import Detail

_MOST_CHOSEN, FEWEST_ROWS = 4, 60
_PROMISING = 0.5  # of the gain that BIC demands
_RANGE_RATIO = 4
_VANISHING = 1e-14  # the variance, as a share of the field's, at which a new component is tested


@dataclass(frozen=True)
class Candidate:
    model: Model
    estimate: Estimate

    @property
    def penalty(self) -> float:
        """The gain in log-likelihood that BIC asks of one parameter."""
        return math.log(self.model.regression.rows) / 2

    @property
    def tolerance(self) -> float:
        """How closely a rival need be maximised. Where a step is dear, only the winner is finished."""
        return min(1e-4 * self.model.regression.rows, self.penalty)

    @property
    def bic(self) -> float:
        return 2 * (self.penalty * len(self.estimate.process.free) - self.estimate.loglik)


def choose_covariance(
    simplest: Candidate, persistent: Matern | None, nugget: float | None = None
) -> tuple[Candidate, dict[str, float]]:
    """The best model, and the BIC of each one that was fitted. `persistent` is a part to try; `nugget` the user's."""
    tried = [simplest]
    if are_too_smooth(simplest.model, simplest.estimate):
        tried.append(Candidate(*fit_model(simplest.model.changed(covariance=Matern(), nugget=nugget))))
        simplest = min(tried, key=lambda each: each.bic)
    if persistent is None:
        best = _grown_and_finished(simplest, tried)
    else:
        # The part that varies is chosen on the deviations from each station's mean, which is far cheaper.
        within = Candidate(*fit_model(within_stations(simplest.model, simplest.estimate)))
        within = _grow(within, [])
        model = replace(simplest.model, metric=within.model.metric)
        model = model.changed(covariance=within.model.specification.covariance, persistent=persistent)
        start = {**within.estimate.process.values, **persistent_start(simplest.model, simplest.estimate)}
        tried.append(Candidate(model, model.estimate(start)))
        best = tried[-1] if tried[-1].bic < simplest.bic else _grown_and_finished(simplest, tried)
    return best, {names.describe(each.estimate.process.values): each.bic for each in tried}


def _grown_and_finished(simplest: Candidate, tried: list[Candidate]) -> Candidate:
    best = _grow(simplest, tried)
    if best is not simplest:
        fitted = best.model.estimate(best.estimate.process.values, resume=True)
        tried.append(best := Candidate(*in_order_of_range(best.model, fitted)))
    return best


def _grow(best: Candidate, tried: list[Candidate]) -> Candidate:
    improved = best.model.regression.rows >= FEWEST_ROWS and best.model.specification.domain.is_extensible
    while improved:
        improved = False
        for extend in (_with_anisotropy, _with_component):
            if (candidate := extend(best)) is not None:
                tried.append(candidate)
                if candidate.bic < best.bic:
                    best, improved = candidate, True
    return best


def _with_anisotropy(base: Candidate) -> Candidate | None:
    model, values = base.model, dict(base.estimate.process.values)
    if not model.stretches or model.stretches[0] in values:
        return None
    level = dict.fromkeys(model.stretches, 1.0)
    scores, information = _efficient_scores(base, values | level, {name: name for name in values}, list(level))
    if scores @ np.linalg.pinv(information) @ scores / 2 < _PROMISING * len(level) * base.penalty:
        return None
    extended = model.changed(covariance=covariance_of(model.parameters | dict.fromkeys(level)))
    return Candidate(*fit_model(extended, values | level, base.tolerance))


def _with_component(base: Candidate) -> Candidate | None:
    """The likelihood has local optima, so the new component starts from several ranges."""
    components, shared = split_components(base.model.parameters)
    if len(components) >= _MOST_CHOSEN or not (starts := list(_component_starts(base))):
        return None
    model = base.model.changed(covariance=covariance_of(join_components([*components, components[0]], shared)))
    fits = [estimate_roughly(model.system, model.regression, model.parameters, start) for start in starts]
    return Candidate(*fit_model(model, max(fits, key=lambda each: each.loglik).process.values, base.tolerance))


def _component_starts(base: Candidate) -> Iterator[dict[str, float]]:
    process, system = base.estimate.process, base.model.system
    components, shared = split_components(process.values)
    rungs = max(2, round(math.log(system.extent / system.spacing, _RANGE_RATIO)))
    extras = [
        {"variance": _VANISHING * process.variance, "range": float(length), "smoothness": 1.5}
        for length in np.geomspace(system.spacing / 2, system.extent / 6, rungs)
    ]
    if process.has_time:
        durations = components[0]["time_range"], float(np.ptp(system.times))
        extras = [extra | {"time_range": duration} for extra in extras for duration in durations]

    suffixes = names.numbered(len(components) + len(extras))
    old_names = split_components({name: name for name in process.values})
    renamed = join_components([*old_names[0], *[{}] * len(extras)], old_names[1])
    variances = [f"variance{suffix}" for suffix in suffixes[len(components) :]]
    scores, information = _efficient_scores(base, join_components(components + extras, shared), renamed, variances)
    steps = scores.clip(0) / information.diagonal().clip(1e-300)
    gains = steps * scores / 2
    promising = np.flatnonzero(gains > _PROMISING * len(extras[0]) * base.penalty)
    if not len(promising):
        return
    # Neighbouring ranges lead to the same optimum, so start from the best and from the one farthest from it.
    best = int(gains.argmax())
    for k in dict.fromkeys([best, promising[np.abs(promising - best).argmax()]]):
        variance = min(steps[k] * extras[k]["variance"], base.model.regression.residual_variance)
        yield join_components([*components, extras[k] | {"variance": variance}], shared)


def _efficient_scores(
    base: Candidate, values: Mapping[str, float], old_names: Mapping[str, str], new: list[str]
) -> tuple[Floats, Floats]:
    """The scores and information of `new` parameters, less what the old ones would absorb."""
    model, fitted = base.model, base.estimate
    old = [name for name, was in old_names.items() if was in fitted.process.free and was not in fitted.at_bounds]
    process = replace(fitted.process, values=values, free=(*old, *new))
    sums = model.system.sums(process, model.system.split(model.regression.columns), Detail.INFORMATION)
    found = likelihood(sums, model.regression, model.specification.method, rescale=None)
    assert found.gradient is not None and found.information is not None
    unit = np.abs(found.information.diagonal()).clip(1e-300) ** -0.5
    scores, information, k = found.gradient * unit, found.information * np.outer(unit, unit), len(old)
    absorbed = information[k:, :k] @ np.linalg.pinv(information[:k, :k], rcond=1e-10)
    left = information[k:, k:] - absorbed @ information[:k, k:] + 1e-9 * np.eye(len(new))
    return (scores[k:] - absorbed @ scores[:k]) / unit[k:], left / np.outer(unit[k:], unit[k:])
