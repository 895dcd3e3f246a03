"""The variograms and cross-variograms of several responses, against the fitted model."""

from collections.abc import Sequence
from functools import partial
from itertools import combinations
from typing import TYPE_CHECKING

import pandas as pd

from kriglet.confounding.joint_analysis import JointAnalysis
from kriglet.errors import InputError
from kriglet.plots.drawing import BLUE, GREY, Picture, finished, shortened
from kriglet.prediction.variograms.cross_variogram import cross_variogram
from kriglet.wording import distance_units

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_PICTURES = 15
_CAPTION = "The dots follow the line if the model is right about how the two responses go together at each distance."


def cross_variogram_tables(analysis: JointAnalysis, bins: int | Sequence[float]) -> dict[tuple[str, str], pd.DataFrame]:
    """For each pair of responses that has one."""
    found, names, reasons = {}, list(analysis.responses), []
    for first, second in combinations(range(len(names)), 2):
        try:
            found[names[first], names[second]] = cross_variogram(analysis.model, analysis.estimate, first, second, bins)
        except InputError as reason:
            reasons.append(reason)
    if not found:
        raise reasons[0]
    return found


def cross_variogram_pictures(analysis: JointAnalysis, bins: int | Sequence[float] = 15) -> list[Picture]:
    """Of many pairs, those that are most closely correlated."""
    tables, total = cross_variogram_tables(analysis, bins), analysis.correlations.loc["total", "estimate"].abs()
    shown = sorted(tables, key=lambda pair: -total[pair])[:_MOST_PICTURES]
    units = distance_units(next(iter(analysis.responses.values())))
    return [Picture(partial(_draw, table, pair, units), _CAPTION) for pair, table in tables.items() if pair in shown]


def _draw(table: pd.DataFrame, pair: tuple[str, str], units: str, ax: "Axes") -> "Figure":
    areas = 6 + 30 * (table["pairs"] / table["pairs"].max()) ** 0.5
    ax.axhline(0, color=GREY, lw=0.6)
    ax.scatter(table["lag"], table["empirical"], areas, color=BLUE, label="residuals")
    ax.plot(table["lag"], table["fitted"], color=BLUE, lw=1.2, label="fitted model")
    title = " and ".join(map(shortened, pair))
    ax.set(xlabel=f"distance ({units})", ylabel="cross-semivariance", title=title, xlim=(0, None))
    ax.legend(frameon=False, fontsize="small")
    return finished(ax)
