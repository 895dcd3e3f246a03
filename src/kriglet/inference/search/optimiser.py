"""Fisher scoring within bounds. Near the optimum, secant updates learn the curvature that the data really have.

A step that gains far less than it promised is damped (Levenberg 1944; Marquardt 1963). That shortens it where the data
say little, as along the ridges of a sum of fields, and leaves it whole where they say much.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from scipy import optimize

from kriglet.arrays import Floats
from kriglet.inference.likelihood import Likelihood
from kriglet.linalg.equilibration import unit_diagonal_scales
from kriglet.solvers.interface import Detail

MOST_STEPS = 100
_SHORT_STEP = 0.2
_POOR, _GOOD = 0.5, 0.75  # a step's gain, as a share of what it promised
_DAMPING_RATIO, _NO_DAMPING, _MOST_TRIALS = 4, 0.01, 12
# When no step helps, rounding error has taken over; the fit has converged if no more than this was promised.
_GAIN_LOST_IN_ROUNDING = 0.01


@dataclass(frozen=True)
class Point:
    position: Floats
    likelihood: Likelihood


class Box(Protocol):
    lower: Floats
    upper: Floats
    longest_step: Floats
    is_linear: Floats  # 1 for a parameter taken as it is, 0 for a logarithm


@dataclass(frozen=True)
class Optimum:
    point: Point
    curvature: Floats
    converged: bool


Evaluate = Callable[[Floats, Detail], Point | None]


def maximise(
    evaluate: Evaluate, start: Point, box: Box, tolerance: float, curvature: Floats | None = None, probes: bool = False
) -> Optimum:
    """Climb until a step promises less than `tolerance`. `evaluate` gives None where the model is singular.

    With `probes`, long steps are tried by their values alone, which pays where derivatives cost far more.
    """
    point, damping = start, 0.0
    if curvature is None:
        curvature = start.likelihood.information
    assert curvature is not None
    for _ in range(MOST_STEPS):
        trial, promised, damping, is_short = _advance(evaluate, point, curvature, box, damping, tolerance, probes)
        if trial is None:
            return Optimum(point, curvature, converged=promised < _GAIN_LOST_IN_ROUNDING + 10 * tolerance)
        before, after = point.likelihood, trial.likelihood
        assert before.gradient is not None and after.gradient is not None
        step, change = trial.position - point.position, before.gradient - after.gradient
        if is_short:
            curvature = _secant(curvature, step, change)
        else:
            assert after.information is not None
            # The information is what the model expects. Real data can bend far more sharply, and the step shows that.
            change += (after.information - (curvature if before.information is None else before.information)) @ step / 2
            is_sharper = step @ change > step @ after.information @ step
            curvature = _secant(after.information, step, change) if is_sharper else after.information
        point = trial
    return Optimum(point, curvature, converged=promised < _GAIN_LOST_IN_ROUNDING)


class _Advance(NamedTuple):
    point: Point | None  # a higher one, with its derivatives
    promised: float  # by the first step that was tried
    damping: float  # for the next step
    is_short: bool


def _advance(
    evaluate: Evaluate, point: Point, curvature: Floats, box: Box, damping: float, tolerance: float, probes: bool
) -> _Advance:
    gradient = point.likelihood.gradient
    assert gradient is not None
    size = np.where(box.is_linear, point.position + unit_diagonal_scales(curvature), 1.0)
    weights = np.minimum(size, box.longest_step) ** -2.0

    def proposal(damping: float) -> tuple[Floats, float]:
        step = _best_step(point.position, gradient, curvature + np.diag(damping * weights), box)
        return step, float(gradient @ step - step @ curvature @ step / 2)

    # Damping that is left from earlier steps must not end the search.
    while (first := proposal(damping))[1] < _DAMPING_RATIO * tolerance and damping:
        damping = damping / _DAMPING_RATIO if damping > _NO_DAMPING else 0.0
    best, highest = _Advance(None, first[1], damping, False), 0.0
    for turn in range(_MOST_TRIALS):
        step, promised = proposal(damping) if turn else first
        if promised < (max(tolerance, 1e-8) if turn else tolerance):
            break
        is_short = bool(np.abs(step / size).max() < _SHORT_STEP)
        detail = Detail.GRADIENT if is_short else Detail.VALUE if probes else Detail.INFORMATION
        trial = evaluate(point.position + step, detail)
        gained = trial.likelihood.value - point.likelihood.value if trial else -np.inf
        if best.point and gained <= highest:
            break
        tried_with, length = damping, float(step @ (weights * step))
        if gained > _GOOD * promised:
            damping /= _DAMPING_RATIO
        elif not gained > _POOR * promised:  # Add the curvature that was missing, but shorten the step only so much.
            missing = 2 * (promised - gained) / length
            damping = min(_DAMPING_RATIO * (damping + promised / length), max(2 * damping, missing))
        if trial and gained > 0:
            goes_on = detail is Detail.VALUE and damping > tried_with
            best, highest = _Advance(trial, first[1], tried_with if goes_on else damping, is_short), gained
            if not goes_on:
                break
    if best.point and probes and not best.is_short:
        if highest < tolerance:  # The promise was empty, and so slight a gain is not worth its derivatives.
            return best._replace(point=None, promised=highest)
        return best._replace(point=evaluate(best.point.position, Detail.INFORMATION))
    return best


def _best_step(position: Floats, gradient: Floats, curvature: Floats, box: Box) -> Floats:
    """The maximum of the quadratic model, within the bounds and the longest steps."""
    lower = np.clip(box.lower - position, -box.longest_step, 0)
    upper = np.clip(box.upper - position, 0, box.longest_step)
    unit = np.maximum(np.abs(curvature.diagonal()), 1e-9 * (1 - box.is_linear)) ** -0.5
    values, vectors = np.linalg.eigh(curvature * np.outer(unit, unit))
    roots = np.sqrt(np.abs(values) + 1e-11)
    target = vectors.T @ (gradient * unit) / roots
    solution = optimize.lsq_linear((vectors * roots).T, target, (lower / unit, upper / unit), method="bvls")
    return np.clip(solution.x * unit, lower, upper)


def _secant(curvature: Floats, step: Floats, change: Floats) -> Floats:
    """The BFGS update, with Powell's damping to keep it positive definite."""
    expected = curvature @ step
    if not step @ expected > 0:
        return curvature
    if step @ change < 0.2 * step @ expected:
        share = 0.8 * (step @ expected) / (step @ (expected - change))
        change = share * change + (1 - share) * expected
    return curvature + np.outer(change, change) / (step @ change) - np.outer(expected, expected) / (step @ expected)
