"""A chordal Matérn covariance under the globe's heat kernel, for times far below the squared radius.

Of the Gaussians in its mixture, the narrow ones blur as on the tangent plane, and the wide ones have short Legendre
series.
"""

import numpy as np
from scipy import special

from kriglet.covariances.process import Process
from kriglet.covariances.tables import mixture, table
from kriglet.covariances.tables.pairs import PairFunctions
from kriglet.domains.continuous.spaces import EARTH_RADIUS

_NARROW, _DEGREES = 1e-3, 200  # a width in squared radii, and the terms that the series of any wider one needs


def blurred_on_globe(process: Process, times: tuple[float, ...]) -> PairFunctions:
    [(range_, smoothness)], scaled = process.matern_shapes, np.array(times) / EARTH_RADIUS**2
    weights = process.variance * mixture.matern_weights(range_ / EARTH_RADIUS, smoothness)["variance"]
    is_wide = (np.log(_NARROW) < mixture.LOG_WIDTHS) & (weights > 0)
    tables = mixture.tabulate(np.array([mixture.blur(weights * ~is_wide, time, 2) for time in scaled]))

    degrees, concentrations = np.arange(_DEGREES), np.exp(-mixture.LOG_WIDTHS[is_wide]) / 2
    bessels = np.sqrt(np.pi / 2 / concentrations) * special.ive(degrees[:, None] + 0.5, concentrations)
    series = (2 * degrees + 1) * (bessels @ weights[is_wide]) * np.exp(-np.outer(scaled, degrees * (degrees + 1)))
    cosines = 1 - table.nodes(np.array(table.OCTAVES, dtype=float)).clip(max=4) / 2
    values = np.tensordot(series, np.polynomial.legendre.legvander(cosines, _DEGREES - 1), (1, 3))
    tables += table.assemble(table.interpolate(values), at_zero=series.sum(axis=1))
    return PairFunctions.radial(tables, 3, EARTH_RADIUS)
