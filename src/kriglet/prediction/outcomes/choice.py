"""Which outcome a target and a scale stand for."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from kriglet.arguments import check_choice
from kriglet.arrays import Floats
from kriglet.errors import InputError
from kriglet.formula.expressions import Call
from kriglet.formula.response_scale import ResponseScale, response_scale
from kriglet.inference.model import Model
from kriglet.model.families.delta import Delta
from kriglet.model.families.links import IDENTITY, LOG
from kriglet.prediction.fitted_model import Part
from kriglet.prediction.held_out import leave_one_out
from kriglet.prediction.outcomes.calibration import calibrated
from kriglet.prediction.outcomes.delta import DeltaLogMean, DeltaMean, DeltaSampled
from kriglet.prediction.outcomes.inverse_link import InverseLink
from kriglet.prediction.outcomes.log_student import LogStudent
from kriglet.prediction.outcomes.mixture import Mixture
from kriglet.prediction.outcomes.observed import Observed, ObservedNormal, Sampled, normal_scores
from kriglet.prediction.outcomes.original import undoing, within_range
from kriglet.prediction.outcomes.outcome import Outcome, Scale, Target
from kriglet.prediction.outcomes.transformed import Transformed
from kriglet.prediction.outcomes.transforms import Identity, Logarithm, Transform
from kriglet.runtime.workers import HERE


def outcome_for(model: Model, parts: Sequence[Part], target: Target, scale: Scale) -> Outcome:
    check_choice("target", target, Target)
    check_choice("scale", scale, Scale)
    info = model.observations.info
    if scale == "original" and not has_original_scale(model):
        offered = "a logarithm, root, logit, Box-Cox transform or normal score" if is_normal(model) else "a logarithm"
        under = "" if is_normal(model) else " under this family"
        raise InputError(f"The original scale is offered for {offered}, not for {info.response_name}{under}.")
    undoes = scale == "original" and response_scale(info.parsed.response) is not None
    if is_normal(model):
        return _normal(parts[0], target, scale, undoes)
    if scale == "link":
        return _on_link_scale(model, parts)
    observed = observation(model, parts)
    if undoes:
        assert isinstance(observed, Sampled) and info.response_log is not None
        heavy = LogStudent(info.parsed.columns[0], observed, Logarithm(*info.response_log))
        if target == "observation":
            return heavy
        return Transformed(heavy.name, heavy.averaged if target == "mean" else heavy.transform)
    if target == "observation":
        return observed
    if isinstance(observed, DeltaSampled):
        return DeltaMean(mean_name(model), observed.presence, observed.amount.expected)
    expected = _mixture(parts[0]).expected
    is_linear = expected.family.link == IDENTITY and expected.lowest == -np.inf
    return Transformed(mean_name(model), Identity() if is_linear else expected)


def observation(model: Model, parts: Sequence[Part]) -> Observed:
    """A new row as the formula writes it. For a Gaussian response, the normal that it is given must hold the noise."""
    name, parsed = model.observations.info.response_name, model.observations.info.parsed
    if is_normal(model):
        return ObservedNormal(name, Identity())
    if isinstance(model.family, Delta):
        return DeltaSampled(name, _mixture(parts[0]).expected, _mixture(parts[1]))
    if parsed.has_trials:
        name = f"{counted_name(model)} among each row's {' + '.join(each.text for each in parsed.trials)} (or one)"
    return Sampled(name, _mixture(parts[0]))


def is_normal(model: Model) -> bool:
    """Whether the response, censored or not, is the linear predictor plus Gaussian noise."""
    return model.family is None or model.family.is_plain


def refuse_family(model: Model, what: str, advice: str = "`slope_by_scale` works under every family.") -> None:
    if model.family:
        has = "censored rows" if model.family.is_plain else f"the {model.family.name} family"
        raise InputError(f"{what} needs a plain Gaussian response, and this model has {has}. {advice}")


def keeps_nugget(model: Model, target: Target, scale: Scale) -> bool:
    """Whether the nugget is a part of the linear predictor. Without other noise, it is the sampling noise itself."""
    if target == "field" or not model.has_sampling_noise:
        return False
    return target == "mean" or scale == "link" or not is_normal(model)


def counted_name(model: Model) -> str:
    """The response, or the successes of a binomial one."""
    response = model.observations.info.parsed.response
    has_trials = isinstance(response, Call) and model.observations.info.parsed.has_trials
    return response.args[0].text if isinstance(response, Call) and has_trials else response.text


def mean_name(model: Model) -> str:
    name, levels = counted_name(model), model.observations.info.response_levels
    if model.observations.info.parsed.has_trials:
        return f"mean share of {name}"
    if model.family is not None and model.family.name == "binomial":
        return f"chance of {name} = {levels[1]}" if levels else f"chance of {name}"
    return f"mean of {name}"


def has_original_scale(model: Model) -> bool:
    info, family = model.observations.info, model.family
    if response_scale(info.parsed.response) is None:
        return info.response_name in model.observations.table or bool(family and family.is_discrete)
    is_student = family is not None and family.name == "student" and family.link == IDENTITY
    return is_normal(model) or (is_student and info.response_log is not None)


def original_scale(part: Part) -> Transform:
    """Of a Gaussian response that transforms something."""
    model, estimate = part
    transform = undoing(_scale_of(model), model.observations)
    # A covariance that is fixed throughout states the whole distribution.
    if not (model.specification.calibrates_original_scale and estimate.setting.free) or transform.is_falling:
        return transform
    return HERE.remember(partial(_calibrated, transform, part), model.observations.response, estimate)


def original_name(model: Model) -> str:
    """What is predicted on the original scale."""
    found = response_scale(model.observations.info.parsed.response)
    return found.quantity if found else counted_name(model)


def original_values(model: Model) -> Floats:
    """The data, where the response transforms them."""
    return undoing(_scale_of(model), model.observations).undo(model.observations.response)


def _scale_of(model: Model) -> ResponseScale:
    found = response_scale(model.observations.info.parsed.response)
    assert found is not None
    return found


def _calibrated(transform: Transform, part: Part) -> Transform:
    data, held_out = part.model.observations, leave_one_out(part.model.pilot, part.estimate)
    values = data.response
    if data.censoring is not None:
        # A censored row takes a value that its prediction allows. Even steps through the chances need no seed.
        ranks = np.argsort(np.argsort(held_out.mean))
        shares = 0.5 + ranks * (np.sqrt(5) - 1) / 2
        scores = normal_scores(ObservedNormal("", Identity()), data.outcomes, [held_out], shares % 1)
        values = np.where(data.outcomes.is_censored, held_out.mean + scores * held_out.se, values)
    return calibrated(transform, values, held_out)


def _normal(part: Part, target: Target, scale: Scale, undoes: bool) -> Outcome:
    info, nugget = part.model.observations.info, part.estimate.expected_nugget
    name = original_name(part.model) if undoes else info.response_name
    transform, data = original_scale(part) if undoes else Identity(), part.model.observations
    if undoes and part.model.specification.calibrates_original_scale:
        transform = within_range(transform, undoing(_scale_of(part.model), data), data)
    if target == "mean" and not part.model.has_sampling_noise:
        transform = transform.averaged(nugget)
    return Transformed(name, transform, nugget if target == "observation" and scale != "link" else None)


def _on_link_scale(model: Model, parts: Sequence[Part]) -> Outcome:
    assert model.family is not None
    link = model.family.link
    name = mean_name(model) if link == IDENTITY else f"{link.name}({mean_name(model)})"
    if not isinstance(model.family, Delta):
        return Transformed(name, Identity())
    if link != LOG:
        raise InputError("A delta model has two linear predictors, which add up to one only with the log link.")
    return DeltaLogMean(name, *(_mixture(part).expected for part in parts))


def _mixture(part: Part) -> Mixture:
    family = part.model.family_at(part.estimate.setting)
    return Mixture(family, InverseLink.of(family, part.model.observations.response))
