"""Plots of cross-validation."""

from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from kriglet.plots.drawing import BLUE, GREY, finished
from kriglet.plots.maps import dot_style
from kriglet.prediction.validation import CrossValidation

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def draw_held_out(validation: CrossValidation, ax: "Axes") -> "Figure":
    table, name = validation.predictions.dropna(), validation.predictions.attrs["scale"]
    ax.scatter(table["mean"], table["observed"], color=BLUE, alpha=0.6, **dot_style(2 * len(table)))
    ax.axline((table["mean"].mean(),) * 2, slope=1, color=GREY, lw=0.8)
    ax.set(xlabel="predicted when held out", ylabel="observed", title=f"Cross-validation of {name}")
    return finished(ax)


def draw_quantiles(validation: CrossValidation, ax: "Axes") -> "Figure":
    table = validation.predictions.dropna()
    errors = np.sort((table["observed"] - table["mean"]) / table["se"])
    normal = special.ndtri((np.arange(len(errors)) + 0.5) / len(errors))
    ax.scatter(normal, errors, color=BLUE, **dot_style(min(2 * len(errors), 1000)))
    ax.axline((0, 0), slope=1, color=GREY, lw=0.8)
    ax.set(xlabel="normal quantile", ylabel="error / standard error", title="Held-out errors")
    return finished(ax)
