"""The kinds of plot, by name. matplotlib is imported only when one is drawn."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from kriglet.confounding.analysis import Analysis
from kriglet.data.naming import listing
from kriglet.errors import InputError
from kriglet.output import coefficient_plots, variogram_plot

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Each takes the analysis, the axes to draw on or None, and its own options.
KINDS: dict[str, Callable[..., "Figure"]] = {
    "slope_by_scale": coefficient_plots.plot_slope_by_scale,
    "infill_path": coefficient_plots.plot_infill_path,
    "compare": coefficient_plots.plot_comparison,
    "variogram": variogram_plot.plot_variogram,
}


def plot(analysis: Analysis, kind: str, ax: "Axes | None", **options: Any) -> "Figure":
    if not isinstance(kind, str) or kind not in KINDS:
        raise InputError(f"There is no plot called {kind!r}. The kinds are {listing(map(repr, KINDS), len(KINDS))}.")
    return KINDS[kind](analysis, ax, **options)
