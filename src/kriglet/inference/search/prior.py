"""The joint prior of a model's free parameters, with its derivatives in their positions."""

import itertools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from kriglet.arrays import Floats
from kriglet.covariances.parameters import Parameter, Penalty, Values
from kriglet.covariances.priors import LEAST_SHARE
from kriglet.inference.likelihood import Likelihood
from kriglet.inference.search.space import SearchSpace

_STEP = 1e-4


class Prior:
    def __init__(self, space: SearchSpace) -> None:
        self._space, self._penalties = space, space.penalties()

    def log_density(self, values: Values) -> float:
        """Up to a constant, which makes its highest value about zero."""
        return -sum(each.of(*(values[name] for name in each.reads)) for each in self._penalties)

    def derivatives(self, values: Values) -> tuple[Floats, Floats]:
        """The gradient of the log density, and its curvature, which is made positive where it is not."""
        count = len(self._space.free)
        gradient, curvature = np.zeros(count), np.zeros((count, count))
        for penalty in self._penalties:
            moving = [each for each in penalty.reads if each in self._space.free]
            first, second = _differences(*self._near(penalty, moving, values))
            where = [self._space.free.index(each) for each in moving]
            gradient[where] -= first
            curvature[np.ix_(where, where)] += second
        return gradient, curvature

    def added_to(self, found: Likelihood, values: Values) -> Likelihood:
        found = replace(found, value=found.value + self.log_density(values))
        if found.gradient is None:
            return found
        gradient, curvature = self.derivatives(values)
        information = None if found.information is None else found.information + curvature
        return replace(found, gradient=found.gradient + gradient, information=information)

    def _near(self, penalty: Penalty, moving: list[Parameter], values: Values) -> tuple[Callable, Floats]:
        """The penalty after so many small steps in each position, and the lengths of those steps."""
        at = [values[each] for each in penalty.reads]
        total = sum(values[each] for each in penalty.reads if each.kind.is_variance)
        places = [penalty.reads.index(each) for each in moving]
        searches = [self._space.searches[self._space.free.index(each)] for each in moving]
        steps = [
            _STEP * (at[k] + LEAST_SHARE * total if search.is_linear else 1)
            for k, search in zip(places, searches, strict=True)
        ]

        def moved(*moves: tuple[int, int]) -> float:
            there = at.copy()
            for k, side in moves:
                there[places[k]] = searches[k].moved(there[places[k]], side * steps[k])
            return penalty.of(*there)

        return moved, np.array(steps)


def _differences(moved: Callable, steps: Floats) -> tuple[Floats, Floats]:
    centre = moved()
    up, down = (np.array([moved((k, side)) for k in range(len(steps))]) for side in (1, -1))
    bends = up + down - 2 * centre
    second = np.diag(bends)
    for i, j in itertools.combinations(range(len(steps)), 2):
        together = moved((i, 1), (j, 1)) + moved((i, -1), (j, -1)) - 2 * centre
        second[i, j] = second[j, i] = (together - bends[i] - bends[j]) / 2
    values, vectors = np.linalg.eigh(second)
    return (up - down) / (2 * steps), (vectors * values.clip(0)) @ vectors.T / np.outer(steps, steps)
