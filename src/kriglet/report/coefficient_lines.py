"""The coefficients as they are printed: one equation, or two where the scale matters."""

import numpy as np
import pandas as pd

from kriglet.confounding.analysis import Analysis
from kriglet.confounding.finding import DEPENDS, INCONCLUSIVE
from kriglet.confounding.quoting import Line
from kriglet.inference.intervals import NORMAL_QUANTILE, coefficient_table
from kriglet.report.scale_findings import has_two_equations

_NUMBERS = ["estimate", "se", "lower", "upper", "p"]


def quoted_equation(analysis: Analysis) -> pd.DataFrame:
    """Beside a second equation, a slope over wide areas has its own interval, and not the span of both."""
    table = analysis.coefficients[[*_NUMBERS, "verdict"]].copy()
    if not (analysis.effect or table.empty):
        # A span is lopsided, and the estimate over its `se` would seem to contradict `p`. Release 0.1.0 stored GLS's.
        is_width = np.isclose(table["upper"] - table["lower"], 2 * NORMAL_QUANTILE * table["se"], atol=0)
        table["se"] = table["se"].mask(is_width & (table["verdict"] == INCONCLUSIVE))
    if has_two_equations(analysis):
        for name, found in analysis.findings.items():
            if table.loc[name, "verdict"] == DEPENDS or table.loc[name, "estimate"] == found.broad:
                table.loc[name, _NUMBERS] = list(vars(Line.broad(found)).values())
    return table


def near_equation(analysis: Analysis) -> pd.DataFrame:
    """The equation of GLS, if it is not the quoted one."""
    if not has_two_equations(analysis):
        return pd.DataFrame()
    rows = analysis.model.observations
    return coefficient_table(analysis.estimate, rows.info.column_names, len(rows.design))[_NUMBERS]
