"""Intervals and tests. Satterthwaite's degrees of freedom allow for the covariance having been estimated."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from kriglet.arrays import Floats
from kriglet.covariances.names import PERSISTENT
from kriglet.covariances.parameters import VARIANCE
from kriglet.inference.gls import LEAST_SPATIAL_GAIN, Estimate

LEVEL = 0.95
_FEWEST_DF_OF_FAINT_FIELD = 8
NORMAL_QUANTILE = float(special.ndtri((1 + LEVEL) / 2))


def parameter_covariance(estimate: Estimate) -> Floats:
    """The inverse information. A combination that the data cannot tell gets a huge variance rather than an error."""
    unit = np.abs(estimate.information.diagonal()).clip(1e-150) ** -0.5
    values, vectors = np.linalg.eigh(estimate.information * np.outer(unit, unit))
    return (vectors / values.clip(1e-12)) @ vectors.T * np.outer(unit, unit)


def _degrees_of_freedom(estimate: Estimate, contrasts: Floats, residual_df: int) -> Floats:
    """For each row of `contrasts`, given as a combination of the columns of the covariance's root."""
    if not estimate.setting.free:
        return np.full(len(contrasts), np.inf)
    directions = contrasts / np.linalg.norm(contrasts, axis=1, keepdims=True)
    derivatives = np.einsum("kij,ci,cj->ck", estimate.relative_derivatives, directions, directions, optimize=True)
    # A slope's field often barely shows. Its range and smoothness then have errors far too wide for a linear formula.
    kept = [each.kind.is_variance or each.effect in ("", PERSISTENT) for each in estimate.setting.free]
    covariance = parameter_covariance(replace(estimate, information=estimate.information[np.ix_(kept, kept)]))
    variances = ((derivatives[:, kept] @ covariance) * derivatives[:, kept]).sum(axis=1)
    # The formula is linear in the parameters. That fails for a field that barely shows, and gives far too few.
    is_faint = estimate.spatial_gain < LEAST_SPATIAL_GAIN or estimate.at_bounds.get(VARIANCE.of(0)) == "lower"
    return np.maximum(2 / variances.clip(1e-300), _FEWEST_DF_OF_FAINT_FIELD if is_faint else 1).clip(max=residual_df)


def coefficient_table(estimate: Estimate, names: Sequence[str], rows: int) -> pd.DataFrame:
    se = np.linalg.norm(estimate.covariance_root, axis=1)
    df = _degrees_of_freedom(estimate, estimate.covariance_root, rows - len(names))
    margin = special.stdtrit(df, (1 + LEVEL) / 2) * se
    values = estimate.coefficients
    table = {"estimate": values, "se": se, "lower": values - margin, "upper": values + margin}
    return pd.DataFrame({**table, "p": 2 * special.stdtr(df, -np.abs(values / se)), "df": df}, index=list(names))


def joint_tests(estimate: Estimate, terms: Mapping[str, Sequence[int]], design: Floats) -> pd.DataFrame:
    """Wald F tests that a term makes no difference, with Fai and Cornelius's (1996) degrees of freedom."""
    tests = {}
    for name, columns in terms.items():
        tested = np.eye(design.shape[1])[list(columns)]
        # In a formula without an intercept, a factor's columns add up to one. They then carry the overall level,
        # which is no effect of the factor, so the test is that they are equal rather than zero.
        if np.allclose(design @ tested.sum(axis=0), 1, rtol=0, atol=1e-9):
            tested = tested[1:] - tested[0]
        if not (count := len(tested)):
            continue
        left, errors, contrasts = np.linalg.svd(tested @ estimate.covariance_root, full_matrices=False)
        statistic = np.mean(np.square(tested @ estimate.coefficients @ left / errors))
        each = _degrees_of_freedom(estimate, contrasts, len(design) - len(estimate.coefficients))
        if np.isinf(each).all():
            df, p = np.inf, special.chdtrc(count, count * statistic)
        else:
            df = 2 + 1 / np.mean(1 / (each - 2)) if each.min() > 2 else each.min()
            p = special.fdtrc(count, df, statistic)
        tests[name] = (statistic, count, df, p)
    return pd.DataFrame.from_dict(tests, orient="index", columns=["F", "df", "denominator_df", "p"], dtype=float)
