"""How good normal predictions are. The CRPS and the interval score are those of Gneiting and Raftery (2007)."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from kriglet.arrays import Floats
from kriglet.errors import InputError
from kriglet.inference.intervals import LEVEL, NORMAL_QUANTILE


def normal_crps(miss: Floats, se: Floats) -> Floats:
    z = np.divide(miss, se, out=np.full(len(se), np.inf), where=se > 0)
    return miss * special.erf(z / np.sqrt(2)) + se * (np.sqrt(2) * np.exp(-(z**2) / 2) - 1) / np.sqrt(np.pi)


def score(truth: ArrayLike, mean: ArrayLike, se: ArrayLike) -> pd.Series:
    """`mae`, `rmse`, `crps`, and the `interval_score` and `coverage` of the 95% interval. All but the last are losses.

    The arguments are matched by position. Rows in which any of them is NaN are left out.

    >>> score([1, 2], mean=[1, 5], se=1)[["mae", "coverage"]].tolist()
    [1.5, 0.5]
    """
    try:
        columns = np.array(np.broadcast_arrays(*(np.ravel(each) for each in (truth, mean, se))), dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"truth, mean and se must be numbers, and equally many ({error}).") from None
    truth, mean, se = columns[:, ~np.isnan(columns).any(axis=0)]
    if not len(truth):
        raise InputError("No row has a truth, a mean and an se, so there is nothing to score.")
    if (se < 0).any():
        raise InputError("se cannot be negative.")

    miss, margin = np.abs(truth - mean), NORMAL_QUANTILE * se
    return pd.Series(
        {
            "mae": miss.mean(),
            "rmse": np.sqrt(np.mean(miss**2)),
            "crps": normal_crps(miss, se).mean(),
            "interval_score": np.mean(2 * margin + 2 / (1 - LEVEL) * np.maximum(miss - margin, 0)),
            "coverage": np.mean(miss <= margin),
        }
    )
