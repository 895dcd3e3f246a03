"""Intervals and tests. Satterthwaite's degrees of freedom allow for the covariance having been estimated."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd
from scipy import special

from kriglet.arrays import Floats
from kriglet.covariances.matern import SMOOTHNESS_LIMITS, practical_range
from kriglet.estimation.gls import Estimate

LEVEL = 0.95
NORMAL_QUANTILE = float(special.ndtri((1 + LEVEL) / 2))


def parameter_covariance(estimate: Estimate) -> Floats:
    """The inverse information. A combination that the data cannot tell gets a huge variance rather than an error."""
    unit = np.abs(estimate.information.diagonal()).clip(1e-150) ** -0.5
    values, vectors = np.linalg.eigh(estimate.information * np.outer(unit, unit))
    return (vectors / values.clip(1e-12)) @ vectors.T * np.outer(unit, unit)


def _degrees_of_freedom(estimate: Estimate, contrasts: Floats, residual_df: int) -> Floats:
    """For each row of `contrasts`, given as a combination of the columns of the covariance's root."""
    directions = contrasts / np.linalg.norm(contrasts, axis=1, keepdims=True)
    slopes = np.einsum("kij,ci,cj->ck", estimate.relative_slopes, directions, directions, optimize=True)
    spread = ((slopes @ parameter_covariance(estimate)) * slopes).sum(axis=1)
    if not estimate.process.free:
        return np.full(len(contrasts), np.inf)
    return np.clip(2 / spread.clip(1e-300), 1, residual_df)


def coefficient_table(estimate: Estimate, names: Sequence[str], rows: int) -> pd.DataFrame:
    se = np.linalg.norm(estimate.covariance_root, axis=1)
    df = _degrees_of_freedom(estimate, estimate.covariance_root, rows - len(names))
    margin = special.stdtrit(df, (1 + LEVEL) / 2) * se
    values = estimate.coefficients
    table = {"estimate": values, "se": se, "lower": values - margin, "upper": values + margin}
    return pd.DataFrame({**table, "p": 2 * special.stdtr(df, -np.abs(values / se)), "df": df}, index=list(names))


def joint_tests(estimate: Estimate, terms: Mapping[str, Sequence[int]], rows: int) -> pd.DataFrame:
    """Wald F tests that all of a term's coefficients are zero, with Fai and Cornelius's (1996) degrees of freedom."""
    tests = {}
    for name, columns in terms.items():
        left, errors, contrasts = np.linalg.svd(estimate.covariance_root[list(columns)], full_matrices=False)
        statistic = np.mean(np.square(estimate.coefficients[list(columns)] @ left / errors))
        each = _degrees_of_freedom(estimate, contrasts, rows - len(estimate.coefficients))
        if np.isinf(each).all():
            df, p = np.inf, special.chdtrc(len(columns), len(columns) * statistic)
        else:
            df = 2 + 1 / np.mean(1 / (each - 2)) if each.min() > 2 else each.min()
            p = special.fdtrc(len(columns), df, statistic)
        tests[name] = (statistic, len(columns), df, p)
    return pd.DataFrame.from_dict(tests, orient="index", columns=["F", "df", "denominator_df", "p"], dtype=float)


_DERIVED: dict[str, Callable[[Mapping[str, float]], float]] = {
    "practical_range": lambda values: math.log(practical_range(values["range"], values["smoothness"])),
    "microergodic": lambda values: math.log(values["variance"]) - 2 * values["smoothness"] * math.log(values["range"]),
}


def parameter_table(estimate: Estimate) -> pd.DataFrame:
    """Wald intervals, on the log scale except for the nugget. What is fixed has none."""
    process, covariance = estimate.process, parameter_covariance(estimate)
    rows = {}
    for name in ("variance", "range", "smoothness", "nugget"):
        value, margin = process.values[name], math.nan
        if name in process.free:
            margin = NORMAL_QUANTILE * math.sqrt(covariance.diagonal()[process.free.index(name)])
        if name == "nugget":
            rows[name] = (value, np.maximum(value - margin, 0.0), value + margin)
        else:
            rows[name] = _around(value, margin)
    rows["smoothness"] = tuple(np.clip(rows["smoothness"], *SMOOTHNESS_LIMITS))
    for name, logarithm in _DERIVED.items():
        moved = [
            [{**process.values, each: process.values[each] * math.exp(h)} for h in (1e-5, -1e-5)]
            for each in process.free
        ]
        slopes = np.array([(logarithm(up) - logarithm(down)) / 2e-5 for up, down in moved])
        margin = NORMAL_QUANTILE * math.sqrt(max(slopes @ covariance @ slopes, 0)) if slopes.any() else math.nan
        rows[name] = _around(math.exp(logarithm(process.values)), margin)
    return pd.DataFrame.from_dict(rows, orient="index", columns=["estimate", "lower", "upper"])


def _around(value: float, log_margin: float) -> tuple[float, float, float]:
    with np.errstate(over="ignore"):
        return value, value * np.exp(-log_margin), value * np.exp(log_margin)
