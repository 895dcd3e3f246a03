"""Geometric anisotropy: ranges that differ by direction.

Ranges are multiplied by exp(S), where S is symmetric and linear in the logarithms of the stretch parameters. Unlike a
ratio and an angle, these are regular where there is no anisotropy.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import linalg

from kriglet.arrays import Floats

HORIZONTAL, VERTICAL = ("stretch_axes", "stretch_diagonals"), "stretch_vertical"
_GENERATORS = {
    "stretch_axes": np.diag([0.5, -0.5, 0]),
    "stretch_diagonals": np.array([[0, 0.5, 0], [0.5, 0, 0], [0, 0, 0]]),
    "stretch_vertical": np.diag([0, 0, 1.0]),
}


def _exponent(values: Mapping[str, float], dimension: int) -> Floats:
    total = sum((math.log(values.get(name, 1)) * each for name, each in _GENERATORS.items()), np.zeros((3, 3)))
    return -total[:dimension, :dimension]


def isotropic_map(values: Mapping[str, float], dimension: int) -> Floats:
    """M such that the covariance depends only on the distance between `site @ M`."""
    return linalg.expm(_exponent(values, dimension))


def relative_slope(values: Mapping[str, float], dimension: int, name: str) -> Floats:
    """M^-1 dM, for the derivative in the logarithm of a stretch."""
    return np.linalg.solve(
        *linalg.expm_frechet(_exponent(values, dimension), -_GENERATORS[name][:dimension, :dimension])
    )


def ratio_and_angle(values: Mapping[str, float]) -> tuple[float, float]:
    """The longest horizontal range over the shortest, and its bearing: degrees clockwise from the second axis."""
    axes, diagonals = (math.log(values[name]) for name in HORIZONTAL)
    return math.exp(math.hypot(axes, diagonals)), (90 - math.degrees(math.atan2(diagonals, axes)) / 2) % 180


def stretches_of_scales(scales: Sequence[float]) -> dict[str, float]:
    """The stretches of a field that is isotropic once each axis is multiplied by its scale."""
    first, second, third = (*scales, 1.0, 1.0)[:3]
    return {"stretch_axes": second / first, "stretch_diagonals": 1.0, VERTICAL: 1 / third}


def stretches(ratio: float, angle: float, vertical: float | None) -> dict[str, float | None]:
    doubled = math.radians(2 * (90 - angle))
    return dict(zip(_GENERATORS, (ratio ** math.cos(doubled), ratio ** math.sin(doubled), vertical), strict=True))
