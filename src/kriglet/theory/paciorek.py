"""The bias from an unmeasured spatial confounder, by the scales at which the covariate varies (Paciorek 2010)."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from kriglet.arguments import check_number
from kriglet.arrays import Floats
from kriglet.covariances.matern import Matern
from kriglet.covariances.process import JITTER
from kriglet.errors import InputError
from kriglet.linalg import dense
from kriglet.runtime.threads import single_threaded_blas
from kriglet.scenarios.scenario import MOST_DENSE_SITES, matern_process, site_points
from kriglet.theory.arguments import vector


@dataclass(frozen=True)
class Bias:
    """The expected estimate less the true effect, given the covariate, in a regression with an intercept."""

    ols: float
    gls: float


def paciorek_bias(
    sites: ArrayLike | pd.DataFrame,
    covariate: ArrayLike,
    *,
    confounded: Matern,
    unconfounded: Matern | None,
    correlation: float,
    confounder_sd: float,
    response_noise: float,
    confounder_effect: float = 1.0,
    covariate_mean: float = 0.0,
) -> Bias:
    """The bias when the covariate is `covariate_mean` plus two independent fields, of which one is confounded.

    The confounder has the range and smoothness of the `confounded` field, and the given `correlation` with it.
    It enters the response times `confounder_effect`, beside white noise of standard deviation `response_noise`.
    GLS uses the covariance of those two terms.
    """
    for name, value in ("confounder_effect", confounder_effect), ("covariate_mean", covariate_mean):
        check_number(name, value)
    for name, value in ("confounder_sd", confounder_sd), ("response_noise", response_noise):
        check_number(name, value, 0)
    check_number("correlation", correlation)
    if abs(correlation) > 1:
        raise InputError(f"correlation must lie between -1 and 1; got {correlation:g}.")
    points = site_points(sites)
    if len(points) > MOST_DENSE_SITES:
        raise InputError(
            f"Paciorek's bias takes at most {MOST_DENSE_SITES:,} sites; got {len(points):,}. Use a sample."
        )
    recorded = vector("covariate", covariate, len(points))
    if not np.ptp(recorded):
        raise InputError("The covariate is constant, so it has no slope.")

    process = matern_process(confounded, points.shape[1])
    loading = confounder_effect * confounder_sd / np.sqrt(process.variance)
    if loading == 0:
        return Bias(0.0, 0.0)
    with single_threaded_blas():
        shared = process.functions.matrix(points, points)
        part = (recorded - covariate_mean)[:, None]
        if unconfounded is not None:
            own = matern_process(unconfounded, points.shape[1]).functions.matrix(points, points)
            part = shared @ _solve(shared + own, 0.0, part)  # the confounded field, kriged from the covariate
        design = np.column_stack([np.ones(len(points)), recorded - recorded.mean()])
        ols, gls = (
            correlation * loading * np.linalg.solve(weights.T @ design, weights.T @ part)[1].item()
            for weights in (design, _solve(loading**2 * shared, response_noise**2, design))
        )
    return Bias(float(ols), float(gls))


def _solve(covariance: Floats, nugget: float, columns: Floats) -> Floats:
    covariance[np.diag_indices(len(covariance))] += nugget + JITTER * covariance[0, 0]
    lower = dense.cholesky(covariance)
    return dense.solve_triangular(lower, dense.solve_triangular(lower, columns), transposed=True)
