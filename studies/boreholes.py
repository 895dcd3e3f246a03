"""Samples down holes, drawn from an exponential field with a variance of 1 and a nugget of 0.05."""

import numpy as np
import pandas as pd
from scipy import linalg
from scipy.spatial import distance

AXES, NUGGET, ROWS = ["x", "y", "z"], 0.05, 900


def draw_holes(
    sites: np.ndarray, reduced: np.ndarray, random: np.random.Generator
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The data, and the new holes with what ordinary kriging with the true covariance predicts there.

    `reduced` holds the sites in units of the ranges.
    """
    covariance = np.exp(-distance.cdist(reduced, reduced)) + NUGGET * np.eye(len(sites))
    values = linalg.cholesky(covariance, lower=True) @ random.normal(size=len(sites))
    table, known = pd.DataFrame(sites, columns=AXES).assign(value=values), slice(ROWS)
    of_values, of_ones = linalg.solve(covariance[known, known], np.c_[values[known], np.ones(ROWS)], assume_a="pos").T
    mean = of_values.sum() / of_ones.sum()
    return table[known], table[ROWS:].assign(best=mean + covariance[ROWS:, known] @ (of_values - mean * of_ones))
