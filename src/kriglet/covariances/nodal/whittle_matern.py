"""The Whittle-Matérn field: the solution u of (1 - range^2 Laplacian)^(alpha/2) u = noise, on any domain.

With alpha = smoothness + dimension / 2 and the noise scaled to suit, it has the Matérn covariance in flat space far
from any boundary. For a fractional alpha its precision is that of Bolin, Simas and Xiong (2024).
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from kriglet.arrays import Floats, Integers
from kriglet.covariances.matern import RANGE, SMOOTHNESS
from kriglet.covariances.nodal.precision import Block
from kriglet.covariances.nodal.process import NodalProcess
from kriglet.covariances.parameters import VARIANCE, Kind, Values, split_components
from kriglet.domains.operator import Operator
from kriglet.linalg.rational import fractional_power

_OFF_WHOLE = 1e-4  # the blocks change their degree at a whole alpha, so derivatives are taken just above it
_TOP_EIGENVALUE = 12  # per dimension and squared edge; only stray tiny cells have larger ones


@dataclass(frozen=True)
class WhittleMatern(NodalProcess):
    @property
    def operator(self) -> Operator:
        return self.domain.laplacian

    def covariance_times(self, columns: Floats, which: int = 0) -> Floats:
        return self.domain.resolvents.apply(self._weights[which], columns)

    def variance_at(self, points: Floats) -> Floats:
        return self.domain.resolvents.quadratic_forms(self._weights[0], self.operator.basis(points))

    def expect(self, points: Floats) -> None:
        known = self.operator.kept.get(_Expected)
        if known is None or known.positions(points) is None:
            points = np.unique(points, axis=0)
            self.operator.kept[_Expected] = _Expected(points, self.domain.resolvents.among(self.operator.basis(points)))

    def expected(self, rows: Floats, columns: Floats, which: int) -> Floats | None:
        known = self.operator.kept.get(_Expected)
        if known is None or (down := known.positions(rows)) is None or (across := known.positions(columns)) is None:
            return None
        if known not in self._combined:
            self._combined[known] = known.weighted(self._weights)
        return self._combined[known][which][known.places[down][:, across]]

    @cached_property
    def _combined(self) -> dict["_Expected", Floats]:
        return {}

    @cached_property
    def _weights(self) -> Floats:
        """On the resolvents, for each of `functions`."""
        resolvents, dimension = self.domain.resolvents, self.domain.dimension
        total, tolerated = np.zeros((2, len(resolvents.samples)))
        derivatives, least = {}, math.inf
        for k, part in enumerate(self.components):
            smoothness, scaled = part[SMOOTHNESS], part[RANGE] ** 2 * resolvents.samples
            alpha, peak = smoothness + dimension / 2, math.exp(self._log_peak(part))
            density = peak * (1 + scaled) ** -alpha
            digammas = special.digamma(alpha) - special.digamma(smoothness)
            derivatives[VARIANCE.of(k)] = density
            derivatives[RANGE.of(k)] = density * (dimension - 2 * alpha * scaled / (1 + scaled))
            derivatives[SMOOTHNESS.of(k)] = density * smoothness * (digammas - np.log1p(scaled))
            total += density
            least = min(least, 1 / (2 * alpha * part[RANGE] ** 2))
            # GLS leans on the finest scales, so the tail must be right in relative terms, as far as rounding allows.
            tolerated += density + peak * (1e-2 * (1 + scaled) ** -2.5 + 1e-10)
        functions = np.array([total, *(derivatives[each] for each in self.shape_parameters)])
        return resolvents.weights(functions, tolerated, least)

    @cached_property
    def _usable_values(self) -> Values:
        values = dict(self.values)
        for each in (each for each in self.free if each.kind is SMOOTHNESS):
            alpha = values[each] + self.domain.dimension / 2
            if abs(gap := alpha - round(alpha)) < _OFF_WHOLE * alpha:
                values[each] += _OFF_WHOLE * alpha - gap
        return values

    def _log_peak(self, part: Mapping[Kind, float]) -> float:
        """The logarithm of the spectral density at frequency zero."""
        variance, range_, smoothness = part[VARIANCE], part[RANGE], part[SMOOTHNESS]
        half = self.domain.dimension / 2
        gammas = math.lgamma(smoothness + half) - math.lgamma(smoothness)
        return math.log(variance) + gammas + half * math.log(4 * math.pi * range_**2)

    def _blocks(self, values: Values, order: int) -> list[Block]:
        dimension, blocks = self.domain.dimension, []
        top = min(self.operator.matrix.bound, _TOP_EIGENVALUE * dimension / self.domain.edge**2)
        for part in split_components(values)[0]:
            level, squared = -self._log_peak(part), part[RANGE] ** 2
            alpha = part[SMOOTHNESS] + dimension / 2
            if abs(alpha - round(alpha)) < _OFF_WHOLE / 10:
                blocks.append(Block(level, np.array([[1, squared]] * round(alpha))))
                continue
            # On a narrower interval, the higher orders could not be told apart in rounding.
            for weight, shift in zip(*fractional_power(alpha % 1, 10.0 * order**2 + squared * top, order), strict=True):
                factors = [[1, squared]] * int(alpha) + [[1, squared / (1 + shift)]]
                blocks.append(Block(level + math.log((1 + shift) / weight), np.array(factors)))
        return blocks


class _Expected:
    """The resolvents among some sites."""

    def __init__(self, points: Floats, weighted: Callable[[Floats], Floats]) -> None:
        self.weighted, self._numbers = weighted, {point: k for k, point in enumerate(map(tuple, points.tolist()))}
        index = np.arange(len(points), dtype=np.int32)
        later, earlier = np.maximum.outer(index, index), np.minimum.outer(index, index)
        self.places = later * (later + 1) // 2 + earlier

    def positions(self, points: Floats) -> Integers | None:
        found = np.array([self._numbers.get(point, -1) for point in map(tuple, points.tolist())], dtype=np.intp)
        return None if (found < 0).any() else found
