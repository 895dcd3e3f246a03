"""Intervals and tests. Satterthwaite's degrees of freedom allow for the covariance having been estimated."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy import special

from kriglet.arrays import Floats
from kriglet.covariances import anisotropy, wendland
from kriglet.covariances.matern import SMOOTHNESS_LIMITS, practical_range
from kriglet.covariances.names import DEPENDENCES, kind_of
from kriglet.covariances.on_domain import dependence_intervals
from kriglet.covariances.parameters import join_components, split_components
from kriglet.domains.nodal import Nodal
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
    directions = contrasts / np.linalg.norm(contrasts, axis=1, keepdims=True)
    slopes = np.einsum("kij,ci,cj->ck", estimate.relative_slopes, directions, directions, optimize=True)
    spread = ((slopes @ parameter_covariance(estimate)) * slopes).sum(axis=1)
    if not estimate.process.free:
        return np.full(len(contrasts), np.inf)
    # The formula is linear in the parameters. That fails for a field that barely shows, and gives far too few.
    is_faint = estimate.spatial_gain < LEAST_SPATIAL_GAIN or estimate.at_bounds.get("variance") == "lower"
    return np.maximum(2 / spread.clip(1e-300), _FEWEST_DF_OF_FAINT_FIELD if is_faint else 1).clip(max=residual_df)


def coefficient_table(
    estimate: Estimate, names: Sequence[str], rows: int, inflation: Floats | float = 1.0
) -> pd.DataFrame:
    se = np.linalg.norm(estimate.covariance_root, axis=1) * np.sqrt(inflation)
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


def parameter_table(estimate: Estimate, nodes: Nodal | None = None) -> pd.DataFrame:
    """Wald intervals, on the log scale except for a nugget, an angle or a dependence. What is fixed has none."""
    values, covariance = estimate.process.values, parameter_covariance(estimate)
    reported = _reported(values)
    is_linear = np.array([kind_of(name) in ("nugget", "anisotropy_angle", *DEPENDENCES) for name in reported])
    centre = np.array(list(reported.values()))

    slopes = np.zeros((len(reported), len(covariance)))
    for k, name in enumerate(estimate.process.free):
        if kind_of(name) in ("nugget", *DEPENDENCES):
            slopes[list(reported).index(name), k] = 1
            continue
        moved = np.array(list(_reported({**values, name: values[name] * math.exp(1e-7)}).values()))
        turned = moved - centre - 180 * np.rint((moved - centre) / 180)
        slopes[:, k] = np.where(is_linear, turned, np.log(moved.clip(1e-300) / centre.clip(1e-300))) / 1e-7
    margins = NORMAL_QUANTILE * np.sqrt(((slopes @ covariance) * slopes).sum(axis=1).clip(0))
    margins = np.outer(np.where(slopes.any(axis=1), margins, np.nan), [-1, 1])
    with np.errstate(over="ignore", invalid="ignore"):
        limits = np.where(is_linear[:, None], centre[:, None] + margins, centre[:, None] * np.exp(margins))

    for row, name, value in zip(limits, reported, centre, strict=True):
        is_wendland = name.replace("smoothness", "support") in values
        bounds = {
            "smoothness": wendland.SMOOTHNESS_LIMITS if is_wendland else SMOOTHNESS_LIMITS,
            "anisotropy_ratio": (1, np.inf),
            "anisotropy_angle": (value - 90, value + 90),
        }
        row[:] = row.clip(*bounds.get(kind_of(name), (0, np.inf)))
    for name, interval in dependence_intervals(nodes, values).items():
        row = list(reported).index(name)
        limits[row] = [interval.value(interval.position(values[name]) + margin) for margin in margins[row]]
    table = pd.DataFrame(np.c_[centre, limits], index=list(reported), columns=["estimate", "lower", "upper"])
    return table.rename(dict.fromkeys(DEPENDENCES, "dependence"))


def _reported(values: Mapping[str, float]) -> dict[str, float]:
    """The parameters as users read them, then what follows from them."""
    components, shared = split_components(values)
    reported = join_components(components, {})
    if anisotropy.HORIZONTAL[0] in shared:
        reported["anisotropy_ratio"], reported["anisotropy_angle"] = anisotropy.ratio_and_angle(shared)
    others = {name: value for name, value in shared.items() if name not in anisotropy.HORIZONTAL}
    reported |= {name.replace(anisotropy.VERTICAL, "vertical_ratio"): value for name, value in others.items()}
    return reported | join_components([_derived(part) if "smoothness" in part else {} for part in components], {})


def _derived(part: Mapping[str, float]) -> dict[str, float]:
    length, smoothness = part.get("support") or part["range"], part["smoothness"]
    if "support" in part:
        reach = length * wendland.practical_share(smoothness, part.get("mu"))
    else:
        reach = practical_range(length, smoothness)
    logarithm = math.log(part["variance"]) - 2 * smoothness * math.log(length)
    return {"practical_range": reach, "microergodic": math.exp(min(logarithm, 700))}
