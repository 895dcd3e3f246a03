"""Drawing a layer: as a curve, on areas or a surface, or else as points or, if they are many or regular, as cells."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from kriglet.arrays import Floats
from kriglet.io.axes import east_and_north
from kriglet.plots.chart import grid_counts
from kriglet.plots.domain_charts import ElementChart, LatticeChart, SurfaceChart
from kriglet.plots.domains import draw_areas, draw_lines, draw_outlines, draw_surface
from kriglet.plots.drawing import BLUE, GREY, finished
from kriglet.plots.map_layers import Layer
from kriglet.prediction.outcomes.outcome import with_limits

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.cm import ScalarMappable
    from matplotlib.figure import Figure

_MOST_POINTS = 10_000
_ROWS_PER_CELL, _MOST_CELLS_ACROSS = 8, 300
_TAIL = 0.005  # the share of values beyond each end of the colours, so that outliers cannot wash a map out
_SKEWED = 4  # the top of the colours over the mean
_COLOURS = {"values": "viridis", "residuals": "RdBu_r", "errors": "magma_r", "chances": "RdYlBu_r"}


def draw_layer(layer: Layer, ax: "Axes") -> "Figure":
    from kriglet.plots.ticks import SpacedLocator

    chart, places = layer.chart, layer.chart.places(layer.coordinates)
    labelled = chart.model.observations.info.labelled
    if len(chart.names) == 1:
        _draw_along_line(ax, places[:, 0], layer)
    else:
        colours, beyond = _colour_scale(layer)
        picture = _draw_on_domain(ax, layer, places, colours)
        bar = ax.figure.colorbar(picture, cax=ax.inset_axes((1.03, 0, 0.04, 1)), extend=beyond)
        bar.outline.set_visible(False)
        if layer.view.outlines is not None and chart.names == east_and_north(chart.model.observations.info.coords[:2]):
            view = ax.get_xlim(), ax.get_ylim()
            draw_outlines(ax, layer.view.outlines)
            ax.set(xlim=view[0], ylim=view[1])
        ax.set(ylabel=labelled(chart.names[1]), aspect=chart.aspect(ax.dataLim.get_points()) or "auto")
        if chart.is_downward:
            ax.yaxis.set_inverted(True)
        ax.locator_params(nbins=4)
        ax.xaxis.set_major_locator(SpacedLocator(ax))
        ax.ticklabel_format(useOffset=False, scilimits=(-5, 8))
    ax.set(xlabel=labelled(chart.names[0]), title=layer.title)
    return finished(ax)


def with_one_scale(layers: list[Layer]) -> list[Layer]:
    """Slices can be compared only if a colour means the same in all."""
    values = np.concatenate([layer.values for layer in layers])
    return [replace(layer, coloured=values) for layer in layers]


def dot_style(count: int) -> dict[str, Any]:
    """Dots become pixels even in a vector format, which keeps a file small and the rows' values out of it."""
    return {"s": np.clip(6000 / count, 3, 36), "lw": 0, "rasterized": True}


def _draw_along_line(ax: "Axes", positions: Floats, layer: Layer) -> None:
    if layer.kind in ("errors", "chances") or layer.se is not None:
        order = np.argsort(positions)
        ax.plot(positions[order], layer.values[order], color=BLUE, lw=1.2, rasterized=True)
    else:
        ax.scatter(positions, layer.values, color=BLUE, **dot_style(2 * len(positions)))
    if layer.se is not None:
        lower, upper = (each[order] for each in layer.limits or with_limits(layer.values, layer.se)[2:])
        ax.fill_between(positions[order], lower, upper, color=BLUE, alpha=0.2, lw=0, rasterized=True, label="95% band")
        ax.legend(frameon=False, fontsize="small")
    if layer.kind != "values":
        ax.axhline(0, color=GREY, lw=0.6)


def _colour_scale(layer: Layer) -> tuple[dict[str, Any], str]:
    """The colours with their limits, and the ends at which values go beyond them."""
    from matplotlib.colors import Normalize, PowerNorm

    values = layer.values if layer.coloured is None else layer.coloured
    low = float(np.quantile(values, _TAIL, method="lower"))
    high = float(np.quantile(values, 1 - _TAIL, method="higher"))
    if layer.kind == "residuals":
        low, high = -max(-low, high), max(-low, high)
    if (lacking := layer.least_span - (high - low)) > 0:
        low, high = low - lacking / 2, high + lacking / 2
    if layer.kind == "chances":
        low, high = 0.0, 1.0
    beyond = ("neither", "min", "max", "both")[int(layer.values.min() < low) + 2 * int(layer.values.max() > high)]
    # On a straight scale, a few great catches would leave all the rest in one colour.
    is_skewed = layer.is_amount and low >= 0 and high > _SKEWED * values.mean()
    return {
        "cmap": _COLOURS[layer.kind],
        "norm": PowerNorm(0.5, low, high) if is_skewed else Normalize(low, high),
    }, beyond


def _draw_on_domain(ax: "Axes", layer: Layer, places: Floats, colours: dict[str, Any]) -> "ScalarMappable":
    match layer.chart:
        case SurfaceChart() as chart:
            return draw_surface(ax, chart, layer.coordinates, layer.values, colours)
        case LatticeChart(lattice=lattice) if lattice.polygons:
            return draw_areas(ax, lattice.polygons, layer.coordinates[:, 0], layer.values, colours)
        case ElementChart() as chart if len(lines := chart.lines()):
            draw_lines(ax, lines, is_border=chart.nodes.dimension == 2, is_wide=layer.kind == "errors")
            picture = _draw_on_plane(ax, places, layer.values, colours)
            ax.use_sticky_edges = False
            ax.autoscale()  # an image narrows the view to itself
            return picture
    return _draw_on_plane(ax, places, layer.values, colours)


def _draw_on_plane(ax: "Axes", places: Floats, values: Floats, colours: dict[str, Any]) -> "ScalarMappable":
    counts = grid_counts(places)
    if counts is None and len(values) <= _MOST_POINTS:
        outline: dict[str, Any] = {"lw": 0.25, "edgecolors": GREY} if len(values) <= 1000 else {}
        return ax.scatter(places[:, 0], places[:, 1], c=values, **dot_style(len(values)) | outline, **colours)
    if counts is None:
        counts = np.full(2, min(round((len(values) / _ROWS_PER_CELL) ** 0.5), _MOST_CELLS_ACROSS))
        ax.annotate("means in cells", (1, 0), (0, -24), "axes fraction", "offset points", ha="right", fontsize="small")
    margins = np.ptp(places, axis=0) / (counts - 1) / 2
    edges = np.column_stack([places.min(axis=0) - margins, places.max(axis=0) + margins])
    totals, rows = (np.histogramdd(places, counts.tolist(), edges.tolist(), weights=each)[0] for each in (values, None))
    means = np.divide(totals, rows, out=np.full(rows.shape, np.nan), where=rows > 0)
    return ax.imshow(means.T, origin="lower", extent=tuple(edges.ravel()), interpolation="nearest", **colours)
