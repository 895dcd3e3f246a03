"""Fisher scoring within bounds. Near the optimum, secant updates learn the curvature that the data really have."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import optimize

from kriglet.arrays import Floats
from kriglet.inference.likelihood import Likelihood
from kriglet.linalg.equilibration import unit_diagonal_scales
from kriglet.solvers.interface import Detail

MOST_STEPS = 100
_SHORT_STEP = 0.2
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


def maximise(
    evaluate: Callable[[Floats, Detail], Point | None],
    start: Point,
    box: Box,
    tolerance: float,
    curvature: Floats | None = None,
) -> Optimum:
    """Climb until a step promises less than `tolerance`. `evaluate` gives None where the model is singular."""
    point, radius = start, 1.0
    if curvature is None:
        curvature = start.likelihood.information
    for _ in range(MOST_STEPS):
        gradient = point.likelihood.gradient
        assert gradient is not None and curvature is not None
        step = _best_step(point.position, gradient, curvature, box, radius)
        promised = float(gradient @ step - step @ curvature @ step / 2)
        if promised < tolerance * radius:
            return Optimum(point, curvature, converged=True)

        size = np.where(box.is_linear, point.position + unit_diagonal_scales(curvature), 1.0)
        length, fraction = np.abs(step / size).max(), 1.0
        while True:
            short = fraction * length < _SHORT_STEP
            trial = evaluate(point.position + fraction * step, Detail.GRADIENT if short else Detail.INFORMATION)
            if trial is not None and trial.likelihood.value > point.likelihood.value:
                break
            fraction /= 3
            if fraction < 1e-4 or promised * fraction < max(tolerance, 1e-8):
                return Optimum(point, curvature, converged=promised < _GAIN_LOST_IN_ROUNDING + 10 * tolerance)

        assert trial.likelihood.gradient is not None
        if short:
            curvature = _secant(curvature, trial.position - point.position, gradient - trial.likelihood.gradient)
        else:
            curvature = trial.likelihood.information
        gained = trial.likelihood.value - point.likelihood.value
        radius = max(radius / 2, 0.01) if fraction < 1 or gained < promised / 4 else min(2 * radius, 1.0)
        point = trial
    assert curvature is not None
    return Optimum(point, curvature, converged=promised < _GAIN_LOST_IN_ROUNDING)


def _best_step(position: Floats, gradient: Floats, curvature: Floats, box: Box, radius: float) -> Floats:
    """The maximum of the quadratic model, within the bounds and the trusted distance."""
    lower = np.clip(box.lower - position, -radius * box.longest_step, 0)
    upper = np.clip(box.upper - position, 0, radius * box.longest_step)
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
