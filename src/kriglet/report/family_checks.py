"""What held-out rows say of a family: its dispersion, its zeros, and its totals."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import special

from kriglet.confounding.analysis import Analysis
from kriglet.covariances.autoregressions import MIXING
from kriglet.covariances.parameters import NUGGET
from kriglet.model.families.family import Family
from kriglet.prediction.fitted_model import parts_of
from kriglet.prediction.held_out import leave_one_out
from kriglet.prediction.outcomes.ceiling import Ceiling
from kriglet.prediction.outcomes.choice import observation
from kriglet.prediction.outcomes.observed import normal_scores
from kriglet.prediction.outcomes.transforms import Logarithm
from kriglet.prediction.validation.family_scores import is_binary
from kriglet.prediction.validation.zeros import can_miss_zeros, count_of_zeros, describe_zeros, zero_chances
from kriglet.report.far_rows import MOST_HELD_OUT
from kriglet.wording import significant

_FALSE_ALARM, _NOTABLE_VARIANCE, _NOTABLE_BIAS = 0.01, 1.2, 0.15


def dispersion_and_zeros(analysis: Analysis, family: Family) -> tuple[list[str], list[str]]:
    """What was found of overdispersion and of zeros: first what is in order, then what is not."""
    model, findings, cautions = analysis.model, [], []
    has_dispersion = family.is_discrete and not is_binary(model)
    if not (has_dispersion or can_miss_zeros(model)):
        return [], []
    data, observed = model.observations, observation(model, parts_of(analysis))
    held_out = leave_one_out(model, analysis.estimate)
    known = ~np.isnan(held_out.mean)
    if has_dispersion:
        some = np.flatnonzero(known)[:: 1 + len(known) // MOST_HELD_OUT]
        shares = np.random.default_rng(0).random(len(some))
        variance = np.mean(normal_scores(observed, data.outcomes.take(some), [held_out.take(some)], shares) ** 2)
        checked = f"Held-out quantile residuals have a variance of {variance:.2f}, where 1 is right."
        if variance > _NOTABLE_VARIANCE and special.chdtrc(len(some), variance * len(some)) < _FALSE_ALARM:
            remedy = 'nugget="estimate"' if family.name == "binomial" else 'nugget="estimate" or another family'
            cautions.append(f"There is overdispersion that the model misses. {checked} Try {remedy}.")
        else:
            findings.append(f"{_overdispersion(analysis, family)} {checked}")
    if can_miss_zeros(model):
        chances = np.full(len(known), np.nan)
        chances[known] = zero_chances(observed, [held_out.take(known)], data.take(known))
        zeros = count_of_zeros(data, chances)
        if zeros["p"] < _FALSE_ALARM:
            better = {"poisson": "negative_binomial"}.get(family.name, "delta_gamma")
            advice = f' Try family="{better}".' * (family.name != "binomial")
            side = "many" if zeros["observed"] > zeros["expected"] else "few"
            cautions.append(f"{describe_zeros(zeros)} That is too {side} for this family.{advice}")
        elif zeros["observed"] or zeros["expected"] > 0.5:
            findings.append(describe_zeros(zeros))
    return findings, cautions


def bias_of_totals(analysis: Analysis) -> Iterator[str]:
    """Under the log link a total rests on the upper tail of the effects, which need not be normal."""
    model, data = analysis.model, analysis.model.observations
    if (ceiling := Ceiling.of(model)) is None or data.censoring is not None:
        return
    held_out = leave_one_out(model, analysis.estimate)
    known = ~np.isnan(held_out.mean)
    means = Logarithm().moments(ceiling.equivalent(held_out.take(known), data.take(known)))[0]
    errors, total = means - data.response[known], data.response[known].sum()
    if abs(errors.sum()) > max(_NOTABLE_BIAS * total, 2 * np.linalg.norm(errors)):
        is_poisson = model.family is not None and model.family.name == "poisson"
        other = 'family="negative_binomial"' if is_poisson else "another family"
        yield (
            f"Held-out predictions add up to {means.sum() / total:.2f} times the data, so totals over unsampled sites "
            f"may be off by as much. Compare {other}."
        )


def _overdispersion(analysis: Analysis, family: Family) -> str:
    values, asked = analysis.estimate.setting.values, analysis.model.specification
    if asked.nugget != 0:
        deviation = f"{significant(math.sqrt(values[NUGGET.of()]), 2)} on the {family.link.name} scale"
        size = f"with a standard deviation of {deviation}" if values[NUGGET.of()] else "which came out as zero"
        return f"Overdispersion is allowed for by each row's own effect (the nugget), {size}."
    if family.kinds:
        return f"Overdispersion is allowed for by the {family.kinds[0]}."
    if MIXING.of(0) in values:
        return "Overdispersion is allowed for by BYM2's unstructured part, as far as the mixing is below 1."
    return "There is no nugget, so only the effects allow for overdispersion."
