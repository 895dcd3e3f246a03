"""One line for a Gaussian fit whose response calls for another family, or whose original scale was calibrated."""

from collections.abc import Iterator

import numpy as np
from scipy import optimize, special

from kriglet.arrays import Floats
from kriglet.confounding.analysis import Analysis
from kriglet.domains.layout import spatial_order
from kriglet.errors import InputError
from kriglet.formula.expressions import Column, unwrapped
from kriglet.formula.response_scale import response_scale
from kriglet.prediction.fitted_model import Part
from kriglet.prediction.held_out import leave_one_out, without
from kriglet.prediction.outcomes.choice import original_scale
from kriglet.prediction.outcomes.transforms import Warped
from kriglet.report.far_rows import MOST_HELD_OUT

_SMALL_COUNT, _MANY_ZEROS = 20, 0.1
# Tails are very heavy if a t of 3 degrees of freedom beats the normal by so much, in all and for each row.
_FREEDOM, _LEAST_GAIN, _LEAST_GAIN_EACH = 3, 6.0, 0.05


def family_advice(analysis: Analysis) -> Iterator[str]:
    model, info = analysis.model, analysis.model.observations.info
    try:
        advice = _by_values(analysis) or _by_tails(analysis)
        is_small = len(model.observations.response) <= MOST_HELD_OUT
        is_undone = is_small and response_scale(info.parsed.response) is not None
        is_warped = is_undone and isinstance(original_scale(Part(model, analysis.estimate)), Warped)
    except (ArithmeticError, InputError, np.linalg.LinAlgError):  # a covariance that only the fit's solver can take
        return
    if advice:
        yield advice
    if is_warped:
        means = "log-normal" if info.response_log else "plainly back-transformed"
        yield (
            f"Held-out errors of {info.response_name} are not normal, and {means} means would be biased. "
            "Predictions on the original scale are calibrated to the data's distribution instead."
        )


def _by_values(analysis: Analysis) -> str:
    data, info = analysis.model.observations, analysis.model.observations.info
    values, name = data.response, info.response_name
    if np.isin(values, (0, 1)).all():
        return f'{name} is 0 or 1, but was fitted as Gaussian. Use family="binomial".'
    if data.censoring is not None:
        return ""
    if info.response_log:
        factor, shift = info.response_log
        values, name = (np.exp(factor * values) - shift).round(9), info.parsed.columns[0]
    elif not isinstance(unwrapped(info.parsed.response), Column):
        return ""
    if values.min() < 0:
        return ""
    zeros, is_whole = np.mean(values == 0), bool((values == values.round()).all())
    # Measurements are often rounded too, so whole numbers must also be small, reach zero, or have an exposure.
    if is_whole and (zeros or info.parsed.offsets or (np.median(values) <= _SMALL_COUNT and not info.response_log)):
        return f'{name} looks like a count. If it is one, use family="poisson" or "negative_binomial".'
    if zeros >= _MANY_ZEROS:
        return f'{name} is 0 in {zeros:.0%} of the rows. Fit {name} itself with family="tweedie" or "delta_gamma".'
    return ""


def _by_tails(analysis: Analysis) -> str:
    model, estimate = analysis.model.pilot, analysis.estimate
    # On nodes fewer rows would spare nothing, since the factor is that of all nodes.
    if len(model.sites) > MOST_HELD_OUT and not model.family and not model.nodes:
        beyond = np.ones(len(model.sites), dtype=bool)
        beyond[spatial_order(model.sites)[:MOST_HELD_OUT]] = False
        model = without(model, beyond)
    held_out, data = leave_one_out(model, estimate), model.observations
    errors = ((data.response - held_out.mean) / held_out.se)[~data.outcomes.is_censored]
    errors = errors[np.isfinite(errors)]
    if not errors.any() or _gain_of_student(errors) < max(_LEAST_GAIN, _LEAST_GAIN_EACH * len(errors)):
        return ""
    return 'Held-out errors have very heavy tails. So that outliers cannot steer the fit, use family="student".'


def _gain_of_student(errors: Floats) -> float:
    """In log-likelihood over the normal, each with its best scale."""
    squares = errors**2 / np.mean(errors**2)
    constant = -special.betaln(_FREEDOM / 2, 0.5) - np.log(_FREEDOM) / 2

    def loss(log_variance: float) -> float:
        return log_variance / 2 + (_FREEDOM + 1) / 2 * np.log1p(squares / np.exp(log_variance) / _FREEDOM).mean()

    best = optimize.minimize_scalar(loss, bounds=(-20, 1), options={"xatol": 0.01}).fun
    return len(errors) * float(constant - best + (np.log(2 * np.pi) + 1) / 2)
