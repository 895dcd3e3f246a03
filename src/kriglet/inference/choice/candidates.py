"""A covariance in the default choice: how closely it is fitted, and what BIC makes of it.

On many rows a candidate is fitted on the solver's rough plan, which sees a weighted sample, and then judged by its
likelihood on all rows. Only the winner is finished.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from kriglet.covariances.names import PERSISTENT
from kriglet.covariances.parameters import Values
from kriglet.inference.gls import (
    LEAST_SPATIAL_GAIN,
    Estimate,
    SingularFit,
    estimate_roughly,
    loglik_at,
    misfits_all_rows,
)
from kriglet.inference.model import Model
from kriglet.inference.objective import objective_of
from kriglet.inference.persistence import stations_recur
from kriglet.inference.refinement import fit_model, fit_roughly, in_order_of_range
from kriglet.inference.search.ascent import FEW_PARAMETERS
from kriglet.runtime.workers import HERE, Workers, current_workers
from kriglet.solvers.interface import Detail

NARROW_LOSS = 1.5  # in BIC's price of one parameter
SINGULAR = (SingularFit, np.linalg.LinAlgError)  # a candidate that raises one of these is skipped
_CHEAP_ROWS, _MOST_ROWS_IN_JOB = 2000, 200_000
# What the winner's search may leave of the log-likelihood, for each parameter. Chance alone moves it by 0.5 for each.
_LEFT_EACH = 0.2
SLIGHT_GAIN = 1e-3  # in log-likelihood for each row; it shortens the errors of predictions by a thousandth
# On real data, a sample's estimates lose up to about this much log-likelihood on all rows. Beyond so many rows, a wrong
# call that close changes the errors of predictions by less than 0.3%.
_LOST_BY_SAMPLE, _CLOSE_CALLS_MATTER = 150, 50_000

Start = Values | None  # None stands for the starts of a model that the user gives


@dataclass(frozen=True)
class Candidate:
    model: Model
    estimate: Estimate
    # What Vecchia's likelihood gains or loses only because this model's rows have other neighbours than its rivals'.
    head_start: float = 0.0
    is_finished: bool = True  # if not, its likelihood is that of all rows, but a little below its maximum
    on_sample: float | None = None  # the penalised log-likelihood that it reached on the rough plan, if it ended there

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
        """A persistent part pays only the price of a 5% test, since leaving one out makes intervals too narrow.

        That is not so at scattered sites and times, where the field's own range in time can stand in for it.
        """
        free = self.estimate.setting.free
        persistent = sum(each.effect == PERSISTENT for each in free)
        if persistent and self.model.observations.info.time and not stations_recur(self.model):
            persistent = 0
        price = self.penalty * (len(free) - persistent) + LEAST_SPATIAL_GAIN * bool(persistent)
        return 2 * (price - self.estimate.penalised_loglik + self.head_start)


def best_of(candidates: Sequence[Candidate]) -> Candidate:
    return min(candidates, key=lambda each: each.bic)


def is_cheap(model: Model) -> bool:
    return model.regression.rows < _CHEAP_ROWS


def workers_for_candidates(model: Model) -> Workers:
    """A worker that fits a candidate must first order all rows and find their neighbours again.

    On very many rows that costs more than the fit to the sample. Candidates then stay in this process, and only their
    passes over all rows go to the workers, in shards. A family has no shards.
    """
    return current_workers() if model.family or model.regression.rows <= _MOST_ROWS_IN_JOB else HERE


def winner_tolerance(model: Model, parameters: int) -> float | None:
    """Where steps are dear, the winner's search does not crawl along ridges. None stands for the usual tolerance."""
    return _LEFT_EACH * parameters if parameters > FEW_PARAMETERS and not is_cheap(model) else None


def first_candidate(model: Model) -> Candidate:
    """The simplest model. It is finished at once where it has no extensions."""
    if is_cheap(model) or not model.specification.domain.is_extensible:
        return Candidate(*fit_model(model))
    return _unfinished(model, None)


def finished(candidate: Candidate) -> Candidate:
    if candidate.is_finished:
        return candidate
    model, setting = candidate.model, candidate.estimate.setting
    tolerance = winner_tolerance(model, len(setting.free))
    try:
        model, fitted = in_order_of_range(model, model.estimate(setting.values, resume=True, tolerance=tolerance))
    except SINGULAR:
        if candidate.on_sample is None:  # It was already fitted on all rows, only less closely.
            return candidate
        model, fitted = fit_model(model)
    return replace(candidate, model=model, estimate=fitted, is_finished=True)


def is_in_doubt(rival: Candidate, base: Candidate) -> bool:
    """Whether only finished fits can tell which is better: it is a close call, or the sample and all rows disagree."""
    if rival.on_sample is None or base.on_sample is None:
        return False
    if abs(rival.bic - base.bic) / 2 < _LOST_BY_SAMPLE and base.model.regression.rows < _CLOSE_CALLS_MATTER:
        return True
    loses = rival.bic >= base.bic
    # Another order of the sites gives another sample.
    if not np.array_equal(rival.model.metric, base.model.metric):  # type: ignore[arg-type]
        return loses
    price = base.penalty * (len(rival.estimate.setting.free) - len(base.estimate.setting.free))
    lead = rival.on_sample - base.on_sample - price
    return lead > SLIGHT_GAIN * base.model.regression.rows if loses else lead < 0


def rival_of(base: Candidate, model: Model, starts: Sequence[Start], is_promising: bool = False) -> Candidate | None:
    """The likelihood has local optima. On very many rows, a further start is tried only if the earlier ones lose."""
    if is_cheap(model):
        return _from_all_starts(base, model, starts, is_promising)
    fits: list[Candidate] = []
    for start in starts:
        with suppress(*SINGULAR):
            fits.append(_unfinished(model, start))
            # A search that is blind at one start needs them all.
            if fits[-1].bic < base.bic and None not in starts and model.regression.rows >= _CLOSE_CALLS_MATTER:
                break
    return best_of(fits) if fits else None


def _unfinished(model: Model, start: Start) -> Candidate:
    model, sampled = fit_roughly(model, start)
    candidate = Candidate(model, _on_all_rows(model, sampled), 0.0, False, sampled.penalised_loglik)
    if misfits_all_rows(model.plan, model.regression, sampled.spatial_gain, candidate.estimate.spatial_gain):
        return Candidate(*fit_model(model, start, candidate.tolerance), is_finished=False)
    return candidate


def _on_all_rows(model: Model, sampled: Estimate) -> Estimate:
    objective = objective_of(model.regression, model.specification.method)
    try:
        loglik = objective.at(model.plan, replace(sampled.setting, free=()), Detail.VALUE).value
    except np.linalg.LinAlgError:  # a field so smooth that some sites outside the sample all but determine others
        loglik = -math.inf
    return replace(sampled, loglik=loglik, spatial_gain=loglik - objective.independent_loglik())


def _from_all_starts(base: Candidate, model: Model, starts: Sequence[Start], is_promising: bool) -> Candidate | None:
    """Take the best of rough fits, and go on with it unless it clearly loses."""
    if is_promising and len(starts) == 1:
        return Candidate(*fit_model(model, starts[0], base.tolerance), is_finished=False)
    if not (fits := _rough_fits(model, starts)):
        return None
    fitted = max(fits, key=lambda each: each.penalised_loglik)
    if not is_promising:
        loglik = loglik_at(model.plan, model.regression, fitted.setting, model.specification.method)
        rough = Candidate(model, replace(fitted, loglik=loglik), is_finished=False)
        if rough.bic > base.bic + 2 * base.penalty * NARROW_LOSS:
            return rough
        if None not in starts:
            fitted = max([fitted, *_rough_fits(model, [None])], key=lambda each: each.penalised_loglik)
    return Candidate(*fit_model(model, fitted.setting.values, base.tolerance), is_finished=False)


def _rough_fits(model: Model, starts: Sequence[Start]) -> list[Estimate]:
    fits = []
    for start in starts:
        with suppress(*SINGULAR):
            fits.append(estimate_roughly(model.plan, model.regression, model.parameters, start, priors=True))
    return fits
