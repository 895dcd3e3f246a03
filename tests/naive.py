"""Textbook formulas on dense matrices, sharing no code with kriglet, and data drawn from them."""

import numpy as np
import pandas as pd
from scipy import special
from scipy.spatial.distance import cdist

# The Bessel function of any order is slow, so the usual smoothnesses have their own forms.
_CORRELATIONS = {
    0.5: lambda r: np.exp(-r),
    1: lambda r: r * special.k1(r),
    1.5: lambda r: (1 + r) * np.exp(-r),
    2: lambda r: r * special.k1(r) + r**2 * special.k0(r) / 2,
    2.5: lambda r: (1 + r + r**2 / 3) * np.exp(-r),
}


def matern(a, b, variance, range, smoothness):
    r = np.maximum(cdist(a, b) / range, 1e-300)
    if smoothness in _CORRELATIONS:
        value = _CORRELATIONS[smoothness](r)
    else:
        each, place = np.unique(r, return_inverse=True)
        with np.errstate(all="ignore"):
            value = 2 ** (1 - smoothness) / special.gamma(smoothness) * each**smoothness * special.kv(smoothness, each)
        value = value[place.reshape(r.shape)]
    return variance * np.where(r > 1e-300, value, 1.0)


def gls(covariance, design, response, method="reml"):
    """Coefficients, their covariance and the log-likelihood."""
    inverse = np.linalg.inv(covariance)
    precision = design.T @ inverse @ design
    coefficients = np.linalg.solve(precision, design.T @ inverse @ response)
    residual = response - design @ coefficients
    deviance = len(response) * np.log(2 * np.pi) + np.linalg.slogdet(covariance)[1] + residual @ inverse @ residual
    if method == "reml":
        deviance += np.linalg.slogdet(precision)[1] - design.shape[1] * np.log(2 * np.pi)
    return coefficients, np.linalg.inv(precision), -deviance / 2


def universal_kriging(covariance, cross, prior, design, response, new_design):
    """Mean and covariance from the bordered system. `cross` is (data, new)."""
    zeros = np.zeros((design.shape[1], design.shape[1]))
    right = np.vstack([cross, new_design.T])
    weights = np.linalg.solve(np.block([[covariance, design], [design.T, zeros]]), right)
    return weights[: len(response)].T @ response, prior - weights.T @ right


def draw(covariance, rng, count=None):
    root = np.linalg.cholesky(covariance + 1e-10 * np.eye(len(covariance)))
    return root @ rng.standard_normal((len(root), count) if count else len(root))


def survey(count=120, seed=0, dimension=2, range=0.15, smoothness=1.0, nugget=0.1):
    """z = 1 + 2 w + field + noise, at random sites in the unit square; w has no spatial structure."""
    rng = np.random.default_rng(seed)
    sites, w = rng.random((count, dimension)), rng.standard_normal(count)
    error = draw(matern(sites, sites, 1, range, smoothness) + nugget * np.eye(count), rng)
    return pd.DataFrame(sites, columns=["x", "y", "h"][:dimension]).assign(w=w, z=1 + 2 * w + error)


def design_of(table, *columns):
    return np.column_stack([np.ones(len(table)), *(table[name] for name in columns)])


def wendland(a, b, support, mu=3):
    """That of smoothness 1.5."""
    r = np.minimum(cdist(a, b) / support, 1)
    return (1 - r) ** (mu + 1) * (1 + (mu + 1) * r)
