"""The plot of the residuals' variogram."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pandas as pd

from kriglet.confounding.analysis import Analysis
from kriglet.plots.drawing import BLUE, GREY, ORANGE, finished, new_axes
from kriglet.prediction.variogram import Along, variogram
from kriglet.wording import distance_units

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_COLOURS = (BLUE, ORANGE, "#009E73", "#CC79A7", "#E69F00", "#56B4E9")


def plot_variogram(
    analysis: Analysis,
    ax: "Axes | None",
    bins: int | Sequence[float] = 15,
    directions: int | None = None,
    along: Along = "space",
) -> "Figure":
    table = variogram(analysis.model, analysis.estimate, bins, directions, along)
    return draw_variogram(analysis, table, along, ax or new_axes(1)[0])


def draw_variogram(analysis: Analysis, table: pd.DataFrame, along: Along, ax: "Axes") -> "Figure":
    info = analysis.model.observations.info
    by_bearing = "bearing" in table
    for place, (bearing, rows) in enumerate(table.groupby("bearing") if by_bearing else [(0, table)]):
        colour, areas = _COLOURS[place % len(_COLOURS)], 6 + 30 * (rows["pairs"] / table["pairs"].max()) ** 0.5
        label = f"{bearing:g}\N{DEGREE SIGN}" if by_bearing else "residuals"
        ax.scatter(rows["lag"], rows["empirical"], areas, color=colour, label=label)
        ax.plot(rows["lag"], rows["fitted"], color=colour, lw=1.2)
    ax.plot([], [], color=GREY if by_bearing else colour, lw=1.2, label="fitted model")

    kind = "straight-line " * analysis.model.specification.domain.is_bounded
    lag = f"{kind}distance ({distance_units(analysis)})"
    if along == "time":
        lag = f"time lag ({'days' if info.has_dates else f'units of {info.time}'})"
    ax.set(xlabel=lag, ylabel="semivariance", title=f"Residuals of {info.response_name}")
    ax.set(xlim=(0, None), ylim=(0, 1.08 * table[["empirical", "fitted"]].max(axis=None)))
    ax.legend(frameon=False, fontsize="small")
    return finished(ax)
