"""Ways in which a simulated response can follow another version of the covariate than the recorded one.

Each gain multiplies the covariate's spectrum and is 1 at frequency zero, so it keeps the broad-scale effect.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import special

from kriglet.arguments import check_number
from kriglet.arrays import Floats
from kriglet.covariances.tables import mixture, table
from kriglet.covariances.tables.pairs import PairFunctions
from kriglet.errors import InputError

# Beyond this order the mixture of Gaussians loses digits, and the gain is close to a Gaussian blur anyway.
_LARGEST_ORDER = 5
_NODES = table.nodes(np.array(table.OCTAVES, dtype=float))


@dataclass(frozen=True)
class FractionalGain:
    """The gain `(1 + (length * frequency)^2)^-order`, which adds `2 * order` to a Matérn field's smoothness."""

    length: float
    order: float

    def __post_init__(self) -> None:
        check_number("length", self.length, 0, strictly=True)
        check_number("order", self.order)
        if abs(self.order) > _LARGEST_ORDER:
            raise InputError(f"order must be within ±{_LARGEST_ORDER}; got {self.order:g}. GaussianBlur smooths more.")

    def __call__(self, frequency: Floats, dimension: int) -> Floats:
        return (1 + (self.length * frequency) ** 2) ** -self.order

    def correlations(self, range_: float, smoothness: float, dimension: int) -> PairFunctions:
        """For a Matérn field of variance 1: its covariance with its filtered image, then the image's own."""
        unit = max(range_, self.length)
        decay = smoothness + dimension / 2
        within = np.log(200) > mixture.LOG_WIDTHS  # wider Gaussians have no weight
        by_range, by_length = np.exp(mixture.LOG_WIDTHS[within]) * (unit / np.c_[[range_, self.length]]) ** 2
        step = mixture.LOG_WIDTHS[1] - mixture.LOG_WIDTHS[0]
        weights = np.zeros((2, len(within)))
        for row, order in zip(weights, (self.order, 2 * self.order), strict=True):
            # The inverse Laplace transform of a product of two powers is Kummer's function.
            kummer = special.hyp1f1(order if self.length < range_ else decay, decay + order, -abs(by_range - by_length))
            logs = smoothness * np.log(by_range) + order * np.log(by_length) - np.minimum(by_range, by_length)
            row[within] = step * kummer * np.exp(logs) / special.gamma(smoothness) / special.poch(decay, order)
            row[0] /= -np.expm1(-step * (smoothness + order))  # Narrower Gaussians form a geometric series.
        return PairFunctions.radial(mixture.tabulate(weights), dimension, unit)


@dataclass(frozen=True)
class GaussianBlur:
    """A weighted average under a Gaussian whose standard deviation along each axis is `sd`."""

    sd: float

    def __post_init__(self) -> None:
        check_number("sd", self.sd, 0, strictly=True)

    def __call__(self, frequency: Floats, dimension: int) -> Floats:
        return np.exp(-((self.sd * frequency) ** 2) / 2)

    def correlations(self, range_: float, smoothness: float, dimension: int) -> PairFunctions:
        unit = max(range_, self.sd)
        weights = mixture.matern_weights(range_ / unit, smoothness)["variance"]
        widths, weights = np.exp(mixture.LOG_WIDTHS[weights > 0]), weights[weights > 0]
        blurred = []
        for passes in (1, 2):
            # `mixture.blur` interpolates each widened Gaussian from fixed widths, and a root needs more digits.
            wider = widths + passes * (self.sd / unit) ** 2 / 2
            blurred.append(np.exp(-_NODES[..., None] / (4 * wider)) @ (weights * (widths / wider) ** (dimension / 2)))
        return PairFunctions.radial(_tabulate(blurred), dimension, unit)


@dataclass(frozen=True)
class DiscAverage:
    """The plain average within `radius`: over an interval, a disc or a ball."""

    radius: float

    def __post_init__(self) -> None:
        check_number("radius", self.radius, 0, strictly=True)

    def __call__(self, frequency: Floats, dimension: int) -> Floats:
        phase, half = np.maximum(self.radius * frequency, 1e-30), dimension / 2
        return special.gamma(half + 1) * (2 / phase) ** half * special.jv(half, phase)

    def correlations(self, range_: float, smoothness: float, dimension: int) -> PairFunctions:
        # With a power of two for the radius, the kinks at one and two radii fall between the table's pieces.
        radius = 2.0 ** min(0, math.floor(math.log2(self.radius / range_)))
        unit = self.radius / radius
        own = mixture.tabulate(mixture.matern_weights(range_ / unit, smoothness)["variance"][None])
        once = _ball_means(own, radius, dimension)
        twice = _ball_means(_tabulate([once]), radius, dimension)
        return PairFunctions.radial(_tabulate([once, twice]), dimension, unit)


TrueGain = FractionalGain | GaussianBlur | DiscAverage


def _tabulate(at_nodes: list[Floats]) -> Floats:
    values = np.array(at_nodes)
    return table.assemble(table.interpolate(values), at_zero=values[:, 0, 0, 0])


def _ball_means(tables: Floats, radius: float, dimension: int) -> Floats:
    """The mean of a tabulated radial function over a ball at each of the table's nodes, shell by shell."""
    # The tanh-sinh rule is untroubled by the singularities at the ends of each stretch.
    steps = np.arange(-32, 33) / 10
    nodes = special.expit(np.pi * np.sinh(steps))
    weights = np.pi / 10 * np.cosh(steps) * nodes * nodes[::-1]

    distance = np.sqrt(_NODES)[..., None]
    nearest, farthest = np.maximum(distance - radius, 0), distance + radius
    rim = abs(distance - radius)  # where shells begin to cross the ball's surface
    total = np.zeros(distance.shape[:-1])
    for start, stop in pairwise([nearest, rim, np.maximum(rim, radius), farthest]):
        shells = np.maximum(start + (stop - start) * nodes, 1e-100)
        # The versine of the angle, seen from the function's centre, within which a shell lies inside the ball.
        versine = ((radius - distance + shells) * (radius + distance - shells) / (2 * distance * shells)).clip(0, 2)
        if dimension == 1:
            inside = np.where(shells < radius - distance, 1.0, 0.5)
        else:
            inside = versine / 2 if dimension == 3 else np.arcsin(np.sqrt(versine / 2)) * 2 / np.pi
        values = PairFunctions.radial(tables, 1, 1.0).matrix(np.zeros((1, 1)), shells.reshape(-1, 1))
        total += (values.reshape(shells.shape) * inside * shells ** (dimension - 1) * (stop - start)) @ weights
    return total * dimension / radius**dimension
