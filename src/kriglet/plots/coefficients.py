"""Plots of the coefficients, with a panel for each term."""

import math
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from kriglet.arguments import Seed
from kriglet.confounding.analysis import Analysis
from kriglet.confounding.by_scale import slope_by_scale
from kriglet.confounding.comparison import compare
from kriglet.confounding.infill import infill_path
from kriglet.errors import InputError
from kriglet.io.naming import listing
from kriglet.plots.drawing import BLUE, GREY, MOST_PANELS, ORANGE, finished, new_axes
from kriglet.wording import distance_units, significant

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_LABEL_ROOM = 52  # characters along a panel's axis
_WIDEST_SHOWN = 2  # times the span of zero and the fitted band


def plot_slope_by_scale(analysis: Analysis, ax: "Axes | None", term: str | None = None) -> "Figure":
    units = distance_units(analysis)

    def draw(ax: "Axes", name: str, table: pd.DataFrame) -> None:
        quoted, wavelengths = analysis.coefficients.loc[name], table.index
        ax.fill_between(wavelengths, table["fitted_lower"], table["fitted_upper"], color=BLUE, alpha=0.2, lw=0)
        ax.plot(wavelengths, table["fitted"], color=BLUE, label="fitted curve, 95% band")
        ax.axhline(quoted["gls"], color=ORANGE, ls="--", label="GLS")
        ax.axhline(0, color=GREY, lw=0.6)
        # Fix the view first: the free slopes at the extreme scales can be uncertain enough to flatten all else.
        shown = [0, quoted["gls"], *table["fitted_lower"], *table["fitted_upper"]]
        narrow = table[table["upper"] - table["lower"] <= _WIDEST_SHOWN * np.ptp(shown)]
        shown += [*narrow["lower"], *narrow["upper"]]
        low, high = ax.set_ylim(min(shown) - 0.15 * np.ptp(shown), max(shown) + 0.15 * np.ptp(shown))
        for edge, marker, beyond in ((low, "v", table["slope"] < low), (high, "^", table["slope"] > high)):
            ax.scatter(wavelengths[beyond], np.full(beyond.sum(), edge), 16, GREY, marker=marker, clip_on=False)
        margins = table["upper"] - table["slope"]
        ax.errorbar(
            wavelengths,
            table["slope"],
            margins,
            fmt="o",
            ms=4,
            lw=1,
            color=GREY,
            ecolor="0.65",
            label="each scale alone",
        )
        ax.set(
            xscale="log",
            xlabel=f"wavelength ({units})",
            ylabel="slope",
            title=f"{name}: {quoted['verdict']}",
        )
        _label_x(ax, wavelengths, [significant(float(f"{each:.2g}")) for each in wavelengths])
        ax.legend(edgecolor="none", fontsize="small")

    table = slope_by_scale(analysis, None) if term is None else pd.concat({term: slope_by_scale(analysis, term)})
    return _panels(table, term, ax, draw)


def plot_infill_path(
    analysis: Analysis,
    ax: "Axes | None",
    term: str | None = None,
    sizes: Iterable[int] | None = None,
    holdout: int | None = None,
    seed: Seed = 0,
) -> "Figure":
    def draw(ax: "Axes", name: str, table: pd.DataFrame) -> None:
        ax.fill_between(table.index, table["lower"], table["upper"], color=ORANGE, alpha=0.2, lw=0)
        ax.plot(table.index, table["estimate"], "o-", ms=4, color=ORANGE)
        ax.axhline(0, color=GREY, lw=0.6)
        ax.set(xscale="log", xlabel="sites, and hold-out RMSE", ylabel="GLS estimate, 95% interval", title=name)
        _label_x(ax, table.index, [f"{sites:,}\n{significant(rmse)}" for sites, rmse in table["rmse"].items()])

    return _panels(infill_path(analysis, sizes, holdout, seed), term, ax, draw)


def plot_comparison(analysis: Analysis, ax: "Axes | None", term: str | None = None) -> "Figure":
    def draw(ax: "Axes", name: str, table: pd.DataFrame) -> None:
        places = np.arange(len(table))
        colours = [{"GLS": ORANGE, "broad": BLUE}.get(method, GREY) for method in table.index]
        ax.axvline(0, color=GREY, lw=0.6)
        ax.hlines(places, table["lower"], table["upper"], colors=colours, lw=2)
        ax.scatter(table["estimate"], places, c=colours, zorder=3)
        style: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": "small", "color": GREY}
        for place, row in enumerate(table.itertuples()):
            below = 0 if math.isnan(row.estimate) else 0.3
            ax.text(0.5, place + below, row.note, transform=ax.get_yaxis_transform(), **style)
        ax.set_yticks(places, table.index)
        ax.set(ylim=(len(table) - 0.4, -0.6), xlabel="estimate, 95% interval", title=name)

    return _panels(compare(analysis), term, ax, draw)


def _panels(
    table: pd.DataFrame, term: str | None, ax: "Axes | None", draw: Callable[["Axes", str, pd.DataFrame], None]
) -> "Figure":
    """`table` has the term as the first level of its index."""
    names = list(table.index.unique(0))
    if term is not None and term not in names:
        raise InputError(f"There is no term {term!r} to plot. The terms are {listing(map(repr, names), 10)}.")
    names = [term] if term else [name for name in names if name != "Intercept"] or names
    if len(names) > (MOST_PANELS if ax is None else 1):
        raise InputError(f"There is no room for {len(names)} panels. Choose one, as in term={names[0]!r}.")

    for panel, name in zip(new_axes(len(names)) if ax is None else [ax], names, strict=True):
        draw(panel, name, table.xs(name))
        figure = finished(panel)
    return figure


def _label_x(ax: "Axes", positions: pd.Index, labels: list[str]) -> None:
    widest = max(len(line) for label in labels for line in label.split("\n"))
    every = math.ceil(len(labels) / min(8, _LABEL_ROOM // (widest + 2)))
    ax.set_xticks(positions[::-every], labels[::-every])
    ax.minorticks_off()
