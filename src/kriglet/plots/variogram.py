"""The plot of the residuals' variogram."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from kriglet.confounding.analysis import Analysis
from kriglet.plots.drawing import COLOURS, GREY, finished, new_axes
from kriglet.prediction.variograms.pairing import is_solid
from kriglet.prediction.variograms.variogram import Along, variogram
from kriglet.wording import distance_units

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def plot_variogram(
    analysis: Analysis,
    ax: "Axes | None",
    bins: int | Sequence[float] = 15,
    directions: int | None = None,
    along: Along = "space",
    time_lags: int = 0,
    robust: bool = False,
    holes: Any = None,
) -> "Figure":
    table = variogram(analysis.model, analysis.estimate, bins, directions, along, time_lags, robust, holes)
    return draw_variogram(analysis, table, along, ax or new_axes(1)[0])


def draw_variogram(analysis: Analysis, table: pd.DataFrame, along: Along, ax: "Axes") -> "Figure":
    info = analysis.model.observations.info
    words = {"time_lag": "time lag {:,g}", "bearing": "{:g}\N{DEGREE SIGN}"}
    keys = [name for name in words if name in table]
    for place, (values, rows) in enumerate(table.groupby(keys) if keys else [((), table)]):
        colour, areas = COLOURS[place % len(COLOURS)], 6 + 30 * (rows["pairs"] / table["pairs"].max()) ** 0.5
        label = (
            ", ".join(words[name].format(float(f"{value:.4g}")) for name, value in zip(keys, values, strict=True))
            or "residuals"
        )
        ax.scatter(rows["lag"], rows["empirical"], areas, color=colour, label=label)
        ax.plot(rows["lag"], rows["fitted"], color=colour, lw=1.2)
    ax.plot([], [], color=GREY if keys else colour, lw=1.2, label="fitted model")

    ax.set(xlabel=_lag(analysis, along), ylabel="semivariance", title=f"Residuals of {info.response_name}")
    ax.set(xlim=(0, None), ylim=(0, 1.08 * table[["empirical", "fitted"]].max(axis=None)))
    ax.legend(frameon=False, fontsize="small", loc="lower right")
    return finished(ax)


def _lag(analysis: Analysis, along: Along) -> str:
    info, domain = analysis.model.observations.info, analysis.model.specification.domain
    if along == "time":
        return f"time lag ({'days' if info.has_dates else f'units of {info.time}'})"
    if along != "space":
        return f"{'vertical distance' if along == 'vertical' else 'distance down the hole'} (units of {info.coords[2]})"
    if not is_solid(analysis.model):
        return f"{'straight-line ' * domain.is_bounded}distance ({distance_units(analysis)})"
    units = "km" if domain.geographic else f"units of {' and '.join(info.coords[:2])}"
    return f"horizontal distance{' along the layers' * ('dip' in analysis.parameters.index)} ({units})"
