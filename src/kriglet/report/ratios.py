"""Rate and odds ratios: the exponentials of coefficients, under the links that give them a meaning."""

import numpy as np
import pandas as pd

from kriglet.arrays import Floats
from kriglet.confounding.analysis import Analysis
from kriglet.confounding.finding import DEPENDS
from kriglet.formula.design import Term
from kriglet.model.families.family import Family
from kriglet.report.coefficient_lines import near_equation, quoted_equation

_WIDE = 100  # units in a standard deviation


def printed_ratios(analysis: Analysis) -> pd.DataFrame:
    """The ratios of the printed equation. A slope that depends on scale gets a line for each scale."""
    found = _ratios(analysis, quoted_equation(analysis))
    if (near := near_equation(analysis)).empty:
        return found
    differs = analysis.coefficients.loc[found.index, "verdict"] == DEPENDS
    wide = found.rename(index={name: f"{name}, over wide areas" for name in found.index[differs]})
    return pd.concat([wide, _ratios(analysis, near)[differs].rename(index="{}, between near sites".format)])


def ratios(analysis: Analysis) -> pd.DataFrame:
    if analysis.parts:
        return pd.concat([ratios(part).rename(index=f"{name}: {{}}".format) for name, part in analysis.parts.items()])
    return _ratios(analysis, analysis.coefficients)


def _ratios(analysis: Analysis, coefficients: pd.DataFrame) -> pd.DataFrame:
    """For the coefficients that compare two things with all else fixed."""
    family, info = analysis.model.family, analysis.model.observations.info
    terms = [
        term for term in info.terms if isinstance(family, Family) and family.ratio_name and _compares(analysis, term)
    ]
    columns = [column for term in terms for column in term.columns]
    steps = np.array([_step(analysis.model.observations.design[:, column]) for column in columns])
    quoted = coefficients.iloc[columns][["estimate", "lower", "upper"]]
    with np.errstate(over="ignore"):
        return quoted.mul(steps, axis=0).apply(np.exp).assign(per=steps)


def _step(values: Floats) -> float:
    """One unit, unless that is more than the data span or is lost in them. Then a power of ten that they show."""
    if np.ptp(values) >= 1 and values.std() < _WIDE:
        return 1.0
    return float(10 ** np.round(np.log10(values.std() or 1.0)))


def _compares(analysis: Analysis, term: Term) -> bool:
    """Not so for a level, nor for one of the columns of a curve, which cannot change alone."""
    data = analysis.model.observations
    is_level = np.allclose(data.design[:, list(term.columns)].sum(axis=1), 1)
    is_alone = sum(other.variables == term.variables for other in data.info.terms) == 1
    is_smooth = any(each.kind == "smooth" and each.fixed_column in term.columns for each in data.info.random)
    is_basis = len(term.columns) > 1 and term.kind != "factor" and len(term.variables) == 1
    return is_alone and not (is_level or is_smooth or is_basis)
