"""The kinds of plot, by name. matplotlib is imported only when one is drawn."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from kriglet.arguments import Seed, seeded_generator
from kriglet.confounding.analysis import Analysis
from kriglet.errors import InputError
from kriglet.io.naming import check_offered, listing
from kriglet.plots import coefficients as coefficient_plots
from kriglet.plots import variogram as variogram_plot
from kriglet.plots.chart import Chart
from kriglet.plots.drawing import draw_panels, new_axes
from kriglet.plots.effects import plot_effects
from kriglet.plots.gallery import Gallery
from kriglet.plots.map_layers import (
    Layer,
    data_layer,
    error_layer,
    exceedance_layer,
    prediction_layer,
    residual_layer,
    slope_layer,
)
from kriglet.plots.maps import draw_layer, with_one_scale
from kriglet.plots.slices import charts_of
from kriglet.plots.terms import plot_terms
from kriglet.plots.validation import draw_held_out, draw_quantiles
from kriglet.plots.view import View, with_units
from kriglet.prediction.columns import check_threshold
from kriglet.prediction.outcomes.choice import refuse_family
from kriglet.prediction.outcomes.outcome import Target
from kriglet.prediction.terms.term_effects import TermEffect
from kriglet.prediction.validation.cross_validation import cross_validate
from kriglet.prediction.validation.folds import HoldOut

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def _maps(layer_on: Callable[[Chart], Layer], analysis: Analysis, ax: "Axes | None", at: Any) -> "Figure":
    """Axes that are given get the first slice of a volume."""
    layers = [layer_on(chart) for chart in charts_of(analysis.model, at)[: None if ax is None else 1]]
    return draw_panels([partial(draw_layer, layer) for layer in with_one_scale(layers)], ax)


def _prediction(
    analysis: Analysis,
    ax: "Axes | None",
    new: Any = None,
    at: Any = None,
    scale: str = "model",
    over: Any = None,
    target: Target | None = None,
) -> "Figure":
    view = View.of(analysis.model, scale, None, over, target)
    return _maps(lambda chart: prediction_layer(analysis, chart, new, view), analysis, ax, at)


def _data(analysis: Analysis, ax: "Axes | None", at: Any = None, scale: str = "model", over: Any = None) -> "Figure":
    return _maps(partial(data_layer, analysis, view=View.of(analysis.model, scale, None, over)), analysis, ax, at)


def _exceedance(
    analysis: Analysis,
    ax: "Axes | None",
    threshold: float | None = None,
    new: Any = None,
    at: Any = None,
    scale: str = "model",
    over: Any = None,
    target: Target | None = None,
) -> "Figure":
    check_threshold(threshold)
    view = View.of(analysis.model, scale, threshold, over, target)
    return _maps(lambda chart: exceedance_layer(prediction_layer(analysis, chart, new, view)), analysis, ax, at)


def _error(
    analysis: Analysis,
    ax: "Axes | None",
    new: Any = None,
    term: str | None = None,
    at: Any = None,
    scale: str = "model",
    over: Any = None,
    target: Target | None = None,
) -> "Figure":
    if term is None:
        view = View.of(analysis.model, scale, None, over, target)
        return _maps(lambda chart: error_layer(prediction_layer(analysis, chart, new, view)), analysis, ax, at)
    if scale != "model" or over is not None or target is not None:
        raise InputError("The error of a varying slope takes no scale, no target and no polygons.")
    if at is not None:
        raise InputError("The error of a varying slope takes no at=. Give the sites of a slice as new=.")
    return draw_layer(error_layer(slope_layer(TermEffect.of(analysis, term), new)), ax or new_axes(1)[0])


def _validation(
    draw: Callable[..., "Figure"],
    analysis: Analysis,
    ax: "Axes | None",
    folds: Any = None,
    hold_out: HoldOut = "rows",
    block_size: float | None = None,
    refit: bool | None = None,
    seed: Seed = 0,
) -> "Figure":
    random = seeded_generator(seed)
    validation = cross_validate(analysis, folds, hold_out, block_size, random, refit)
    return draw(validation, ax or new_axes(1)[0])


def _overview(
    analysis: Analysis, ax: "Axes | None", new: Any = None, scale: str = "model", over: Any = None
) -> "Figure":
    if ax is not None:
        raise InputError("The overview has several panels. To draw on your own axes, name a kind of plot.")
    pictures = Gallery(analysis, new, view=View.of(analysis.model, scale, None, over)).overview()
    return draw_panels([each.draw for each in pictures], None)


# Each takes the analysis, the axes to draw on or None, and its own options.
KINDS: dict[str, Callable[..., "Figure"]] = {
    "overview": _overview,
    "data": _data,
    "residuals": lambda analysis, ax, at=None: _maps(partial(residual_layer, analysis), analysis, ax, at),
    "prediction": _prediction,
    "error": _error,
    "exceedance": _exceedance,
    "variogram": variogram_plot.plot_variogram,
    "cross_validation": partial(_validation, draw_held_out),
    "quantiles": partial(_validation, draw_quantiles),
    "terms": plot_terms,
    "effects": plot_effects,
    "slope_by_scale": coefficient_plots.plot_slope_by_scale,
    "infill_path": coefficient_plots.plot_infill_path,
    "compare": coefficient_plots.plot_comparison,
}


def plot(analysis: Analysis, kind: str, ax: "Axes | None", **options: Any) -> "Figure":
    if not isinstance(kind, str) or kind not in KINDS:
        raise InputError(f"There is no plot called {kind!r}. The kinds are {listing(map(repr, KINDS), len(KINDS))}.")
    analysis = with_units(analysis, options.pop("units", None))
    check_offered(f"The plot {kind!r}", options, list(inspect.signature(KINDS[kind]).parameters)[2:])
    if kind in ("infill_path", "compare"):
        refuse_family(analysis.model, f"The plot {kind!r}")
    return KINDS[kind](analysis, ax, **options)
