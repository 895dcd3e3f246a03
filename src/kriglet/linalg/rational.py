"""Fractional powers as sums of simple fractions, each of which is one sparse solve."""

import math

import numpy as np
from scipy import linalg, special

from kriglet.arrays import Floats


def fractional_power(power: float, top: float, order: int) -> tuple[Floats, Floats]:
    """Weights and shifts with x^-power close to sum(weights / (x + shifts)) on [1, top], for 0 < power < 1.

    It interpolates at Zolotarev's points. That is nearly the best approximation in relative terms (Beckermann, Bisch
    and Luce 2022) and, unlike the best, smooth in the power. All weights and shifts are positive.
    """
    quarter = special.ellipkm1(1 / top)
    points = top * special.ellipj((np.arange(2 * order) + 0.5) * quarter / (2 * order), 1 - 1 / top)[2] ** 2
    left, right = points[::2, None], points[1::2]
    # The shifts are the eigenvalues of Loewner's pencil.
    scale = (left * right) ** ((1 + power) / 2) / (left - right)
    pencil = [scale * (left**exponent - right**exponent) for exponent in (1 - power, -power)]
    shifts = np.sort(-linalg.eigvals(*pencil).real)
    fractions = (1 + shifts) * points[:, None] ** power / (points[:, None] + shifts)
    return (1 + shifts) * np.linalg.lstsq(fractions, np.ones(len(points)), rcond=None)[0], shifts


def inverse_root(low: float, high: float, tolerance: float) -> tuple[Floats, Floats]:
    """The same for x^-1/2 on [low, high], to a relative tolerance (Hale, Higham and Trefethen 2008)."""
    order = math.ceil(math.log(4 / tolerance) * math.log(16 * high / low) / (2 * math.pi**2))
    step = special.ellipkm1(low / high) / order
    sn, cn, dn, _ = special.ellipj((np.arange(order) + 0.5) * step, 1 - low / high)
    return 2 / math.pi * step * math.sqrt(low) * dn / cn**2, low * (sn / cn) ** 2
