"""Functions of distance h as mixtures of the Gaussians exp(-h^2 / (4 width)), on a fixed ladder of widths.

A Matérn correlation is such a mixture with gamma weights. In this form derivatives, sums and the heat
kernel act on the weights alone, and a whole look-up table is one small matrix product.
"""

import math
from functools import cache

import numpy as np
from scipy import special

from kriglet.arrays import Floats
from kriglet.covariances.tables import table

_STEPS_PER_OCTAVE = 4  # the trapezoid rule in log(width) is then exact to rounding, up to smoothness 10
_STEP = np.log(2) / _STEPS_PER_OCTAVE
# A Gaussian is 0 at squared distances 8 octaves above its width, and 1 at 56 octaves below. From 5 octaves below, seven
# terms of its power series give it to rounding.
_NARROWER, _WIDER, _SERIES_FROM, _POWERS = 8, 56, 5, np.arange(7)
_WINDOW = (_NARROWER + _SERIES_FROM) * _STEPS_PER_OCTAVE
LOG_WIDTHS = _STEP * np.arange(
    (table.OCTAVES.start - _NARROWER) * _STEPS_PER_OCTAVE, (table.OCTAVES.stop + _WIDER) * _STEPS_PER_OCTAVE
)
# Inverse powers of the widths within an octave, and across the octaves. Those are centred, to stay in a float's range.
_BEYOND = np.arange((len(LOG_WIDTHS) - _WINDOW) // _STEPS_PER_OCTAVE)
_POWERS_WITHIN = np.exp2(-np.outer(np.arange(_STEPS_PER_OCTAVE) / _STEPS_PER_OCTAVE, _POWERS))
_POWERS_ACROSS = np.exp2(np.outer(len(_BEYOND) // 2 - _BEYOND, _POWERS))


def matern_weights(range_: float, smoothness: float) -> dict[str, Floats]:
    """Weights of the correlation ("variance") and of its derivatives in log range and log smoothness."""
    log_ratio = LOG_WIDTHS - 2 * np.log(range_)
    ratio = np.exp(log_ratio)
    log_weights = smoothness * log_ratio - ratio - special.gammaln(smoothness)
    weights = np.where(log_weights > -80, _STEP * np.exp(np.maximum(log_weights, -80)), 0.0)
    by_name = {
        "variance": weights,
        "range": weights * 2 * (ratio - smoothness),
        "smoothness": weights * smoothness * (log_ratio - special.digamma(smoothness)),
    }
    # A rough field has weight below the ladder. It shows only at distance zero, as the narrowest rung does.
    for name, each in by_name.items():
        each[0] += (name == "variance") - each.sum()
    return by_name


def blur(weights: Floats, time: float, dimension: int) -> Floats:
    """Apply exp(time * Laplacian): each Gaussian widens by `time` and keeps its integral."""
    if time == 0:
        return weights
    log_widths = np.logaddexp(LOG_WIDTHS, np.log(time))
    moved = weights * np.exp(dimension / 2 * (LOG_WIDTHS - log_widths))
    # The new widths fall between rungs; a Gaussian is smooth in log(width), so interpolate it from those near.
    rung, fraction = np.divmod((log_widths[moved != 0] - LOG_WIDTHS[0]) / _STEP, 1)
    stencil = np.arange(-5, 7)
    barycentric = (-1.0) ** stencil * special.binom(len(stencil) - 1, np.arange(len(stencil)))
    shares = barycentric / (fraction.clip(1e-30)[:, None] - stencil)
    shares *= (moved[moved != 0] / shares.sum(axis=1))[:, None]
    rungs = (rung.astype(int)[:, None] + stencil).clip(0, len(weights) - 1)
    return np.bincount(rungs.ravel(), shares.ravel(), len(weights)).astype(float)


@cache
def _octave_coefficients() -> Floats:
    """One octave of the table of each Gaussian in the window, and of each term in the series of the first one beyond.

    Every octave looks alike, shifted along the ladder.
    """
    widths = np.exp2(np.arange(_WINDOW + 1) / _STEPS_PER_OCTAVE - _NARROWER)
    exponents = -table.nodes(np.zeros(1)) / (4 * widths[:, None, None])
    series = [exponents[-1] ** power / math.factorial(power) for power in _POWERS.tolist()]
    return table.interpolate(np.concatenate([np.exp(exponents[:-1]), series])).reshape(_WINDOW + len(series), -1)


def tabulate(weights: Floats) -> Floats:
    """Look-up tables of the mixtures in the rows of `weights`."""
    count, octaves = len(weights), len(table.OCTAVES)
    shares = np.empty((count, octaves, _WINDOW + len(_POWERS)))
    windows = np.lib.stride_tricks.sliding_window_view(weights, _WINDOW, axis=1)
    shares[..., :_WINDOW] = windows[:, : octaves * _STEPS_PER_OCTAVE : _STEPS_PER_OCTAVE]
    # All the Gaussians beyond a window count only through their moments.
    by_octave = weights[:, _WINDOW:].reshape(count, -1, _STEPS_PER_OCTAVE) @ _POWERS_WITHIN
    moments = np.cumsum((by_octave * _POWERS_ACROSS)[:, ::-1], axis=1)[:, ::-1]
    shares[..., _WINDOW:] = moments[:, :octaves] / _POWERS_ACROSS[:octaves]
    return table.assemble(shares @ _octave_coefficients(), at_zero=weights[:, ::-1].cumsum(axis=1)[:, -1])
