"""Likelihood-ratio tests that a slope varies over space, and that a smooth bends."""

import pandas as pd
from scipy import special

from kriglet.inference.gls import Estimate, estimate
from kriglet.inference.model import Model

_VANISHING = 1e-12
# Under the hypothesis a variance lies on its bound, and the statistic is about an even mixture of two chi-squares
# (Stram and Lee 1994). A field's range and smoothness, free to follow any chance pattern, count as one more degree.
_DEGREES = {"smooth": 1, "varying": 2}


def effect_tests(model: Model, fitted: Estimate) -> pd.DataFrame:
    """In the columns of `joint_tests`: `F` is the statistic over its degrees of freedom."""
    tests = {}
    for term in model.observations.info.random:
        if degrees := _DEGREES.get(term.kind):
            statistic = 2 * max(fitted.loglik - _loglik_without(model, fitted, term.name), 0.0)
            p = (
                special.chdtrc(degrees, statistic) + (special.chdtrc(degrees - 1, statistic) if degrees > 1 else 0)
            ) / 2
            tests[term.name] = statistic / degrees, degrees, float("inf"), p if statistic > 1e-6 else 1.0
    return pd.DataFrame.from_dict(tests, orient="index", columns=["F", "df", "denominator_df", "p"], dtype=float)


def _loglik_without(model: Model, fitted: Estimate, effect: str) -> float:
    """The plan stays the same, so that both likelihoods share any approximation."""
    values, free = fitted.setting.values, fitted.setting.free
    given = {each: None if each in free else value for each, value in values.items()}
    for each in (each for each in values if each.effect == effect):
        given[each] = _VANISHING * values[each] if each.kind.is_variance else values[each]
    return estimate(
        model.plan, model.regression, given, model.specification.method, start=values, tolerance=1e-3
    ).loglik
