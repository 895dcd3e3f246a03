"""Scales that put parameters on one footing, so that a pseudo-inverse drops none because of its unit."""

import numpy as np

from kriglet.arrays import Floats


def unit_diagonal_scales(matrix: Floats) -> Floats:
    """u such that `matrix * outer(u, u)` has ones on its diagonal, wherever that is not zero."""
    return np.asarray(np.abs(matrix.diagonal()).clip(1e-300) ** -0.5)
