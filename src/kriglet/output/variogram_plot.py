"""The plot of the residuals' variogram."""

from typing import TYPE_CHECKING, Any, cast

from kriglet.confounding.analysis import Analysis
from kriglet.output.coefficient_plots import distance_units, new_axes
from kriglet.prediction.variogram import variogram

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")


def plot_variogram(analysis: Analysis, ax: "Axes | None", **options: Any) -> "Figure":
    table, recipe = variogram(analysis.model, analysis.estimate, **options), analysis.model.observations.recipe
    ax = ax or new_axes(1)[0]
    by_bearing = "bearing" in table
    for place, (bearing, rows) in enumerate(table.groupby("bearing") if by_bearing else [(0, table)]):
        colour, areas = _COLOURS[place % len(_COLOURS)], 6 + 30 * (rows["pairs"] / table["pairs"].max()) ** 0.5
        label = f"{bearing:g}\N{DEGREE SIGN}" if by_bearing else "residuals"
        ax.scatter(rows["lag"], rows["empirical"], areas, color=colour, label=label)
        ax.plot(rows["lag"], rows["fitted"], color=colour, lw=1.2)
    ax.plot([], [], color="#555555" if by_bearing else colour, lw=1.2, label="fitted model")

    lag = f"distance ({distance_units(analysis)})"
    if options.get("along") == "time":
        lag = f"time lag ({'days' if recipe.has_dates else f'units of {recipe.time}'})"
    ax.set(xlabel=lag, ylabel="semivariance", title=f"Residuals of {recipe.response_name}")
    ax.set(xlim=(0, None), ylim=(0, 1.08 * table[["empirical", "fitted"]].max(axis=None)))
    ax.legend(frameon=False, fontsize="small")
    ax.spines[["top", "right"]].set_visible(False)
    return cast("Figure", ax.figure)
