"""The search finds a known maximum, also where the information understates how sharply the function bends."""

from types import SimpleNamespace

import numpy as np
import pytest

from kriglet.inference.likelihood import Likelihood
from kriglet.inference.search.optimiser import Point, maximise
from kriglet.solvers.interface import Detail


def climb(function, start, probes):
    """The optimum, and how often derivatives were asked for."""
    details, ones = [], np.ones(len(start))

    def evaluate(position, detail):
        details.append(detail)
        value, gradient, information = function(position)
        derivatives = (None, None, None) if detail == Detail.VALUE else (gradient, None, information)
        return Point(position, Likelihood(value, 1.0, np.empty(0), np.empty((0, 0)), *derivatives))

    box = SimpleNamespace(lower=-9 * ones, upper=9 * ones, longest_step=ones, is_linear=0 * ones)
    optimum = maximise(evaluate, evaluate(np.array(start), Detail.INFORMATION), box, 1e-10, probes=probes)
    return optimum, np.count_nonzero(details)


@pytest.mark.parametrize("probes", [False, True])
def test_a_curved_ridge_is_followed_to_its_top(probes):
    def rosenbrock(at):
        errors, jacobian = np.array([10 * (at[1] - at[0] ** 2), 1 - at[0]]), np.array([[-20 * at[0], 10], [-1, 0]])
        return -errors @ errors / 2, -errors @ jacobian, jacobian.T @ jacobian

    optimum, _ = climb(rosenbrock, [-1.2, 1.0], probes)
    assert optimum.converged and optimum.point.position == pytest.approx([1, 1], abs=1e-4)


@pytest.mark.parametrize("probes", [False, True])
def test_one_direction_that_bends_far_more_than_expected_does_not_hold_up_the_others(probes):
    expected, real = np.array([1e4, 1e3, 1.0]), np.array([1e4, 1e3, 30.0])
    optimum, passes = climb(lambda at: (-real @ at**2 / 2, -real * at, np.diag(expected)), [0.5, -0.5, 0.3], probes)
    assert optimum.converged and np.abs(optimum.point.position).max() < 1e-4 and passes <= 8
