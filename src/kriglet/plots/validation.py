"""Plots of cross-validation."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special

from kriglet.arrays import Floats
from kriglet.plots.drawing import BLUE, GREY, ORANGE, finished
from kriglet.plots.maps import dot_style
from kriglet.prediction.outcomes.outcome import TAILS
from kriglet.prediction.validation.cross_validation import CrossValidation

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_ROWS_IN_GROUP, _MOST_GROUPS = 40, 15
_SKEWED = 6  # the greatest value over the mean


def draw_held_out(validation: CrossValidation, ax: "Axes") -> "Figure":
    table, name = validation.predictions.dropna(), validation.predictions.attrs["scale"]
    if "auc" in validation.scores:
        return _draw_reliability(table, name, ax)
    limits = table.get("censored", pd.Series(False, table.index)).to_numpy()
    for rows, colour, label in ((table[~limits], BLUE, None), (table[limits], ORANGE, "censored, at the limit")):
        if len(rows):
            ax.scatter(
                rows["mean"], rows["observed"], color=colour, alpha=0.6, label=label, **dot_style(2 * len(table))
            )
    if limits.any():
        ax.legend(frameon=False, fontsize="small")
    if "log_score" in table and _is_skewed(table):
        for scale in (ax.set_xscale, ax.set_yscale):
            scale("function", functions=(_signed_root, lambda root: root * np.abs(root)))
        ends = [0, 1.05 * table[["mean", "observed"]].max(axis=None)]
        ticks = [0, *(float(f"{ends[1] * share**2:.1g}") for share in (0.15, 0.3, 0.5, 0.7, 0.9))]
        ax.plot(ends, ends, color=GREY, lw=0.8)
        ax.set(xticks=ticks, yticks=ticks, xlim=(0, 1.05 * table["mean"].max()), ylim=(-ends[1] / 4000, ends[1]))
        scales = " (square-root scales)"
    else:
        ax.axline((table["mean"].mean(),) * 2, slope=1, color=GREY, lw=0.8)
        scales = ""
    ax.set(xlabel=f"predicted when held out{scales}", ylabel="observed", title=f"Cross-validation of {name}")
    return finished(ax)


def draw_quantiles(validation: CrossValidation, ax: "Axes") -> "Figure":
    table = validation.predictions.dropna()
    has_family = "residual" in table
    errors = np.sort(table["residual"] if has_family else (table["observed"] - table["mean"]) / table["se"])
    normal = special.ndtri((np.arange(len(errors)) + 0.5) / len(errors))
    ax.scatter(normal, errors, color=BLUE, **dot_style(min(2 * len(errors), 1000)))
    ax.axline((0, 0), slope=1, color=GREY, lw=0.8)
    label = "randomised quantile residual" if has_family else "error / standard error"
    ax.set(xlabel="normal quantile", ylabel=label, title="Held-out errors")
    return finished(ax)


def _draw_reliability(table: pd.DataFrame, name: str, ax: "Axes") -> "Figure":
    """Zeros and ones against their chances would be two rows of dots, so groups of rows show their shares."""
    count = int(np.clip(len(table) // _ROWS_IN_GROUP, 2, _MOST_GROUPS))
    groups = table.groupby(table["mean"].rank(method="first").sub(1) * count // len(table))
    chances, successes, rows = groups["mean"].mean(), groups["observed"].sum(), groups.size()
    lower, upper = (special.betaincinv(successes + 0.5, rows - successes + 0.5, each) for each in TAILS)
    ax.vlines(chances, lower, upper, color=BLUE, lw=1)
    ax.scatter(chances, successes / rows, color=BLUE, s=20)
    ax.axline((0, 0), slope=1, color=GREY, lw=0.8)
    ax.set(xlabel="chance when held out", ylabel="share observed, 95% interval", title=f"Cross-validation of {name}")
    return finished(ax)


def _is_skewed(table: pd.DataFrame) -> bool:
    observed = table["observed"]
    return bool(min(observed.min(), table["mean"].min()) >= 0 and observed.max() > _SKEWED * observed.mean())


def _signed_root(values: Floats) -> Floats:
    return np.sign(values) * np.sqrt(np.abs(values))
