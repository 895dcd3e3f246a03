"""Pictures of one term's effect: groups with their intervals, the maps of a varying slope, or a smooth's curve."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from kriglet.confounding.analysis import Analysis
from kriglet.confounding.smoothing.terms import smoothers
from kriglet.model.families.links import IDENTITY
from kriglet.plots.domain_charts import can_be_charted
from kriglet.plots.drawing import BLUE, GREY, ORANGE, Picture, draw_panels, finished, shortened
from kriglet.plots.map_layers import error_layer, slope_layer
from kriglet.plots.maps import dot_style, draw_layer
from kriglet.prediction.outcomes.choice import counted_name
from kriglet.prediction.terms.term_effects import TermEffect, part_of_term, term_number

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_NAMED_GROUPS, _MOST_MARKS = 25, 2000


def plot_effects(analysis: Analysis, ax: "Axes | None", term: str | None = None, new: Any = None) -> "Figure":
    """All terms, unless one is named. Axes that are given get the term's first picture."""
    count, parts = len(analysis.model.observations.info.random), analysis.parts or {"": analysis}
    numbers: Sequence[int] = range(count)
    if not count or term is not None or ax is not None:
        part, term = part_of_term(analysis, term) if count else (analysis, term)
        parts, numbers = {name: each for name, each in parts.items() if each is part}, [term_number(part.model, term)]
    pictures = [each for name, part in parts.items() for k in numbers for each in effect_pictures(part, k, new, name)]
    return draw_panels([each.draw for each in pictures], ax)


def effect_pictures(analysis: Analysis, number: int, new: Any, part: str = "") -> list[Picture]:
    """`new` says where to map a varying slope. `part` is the analysis's name, if it is a part of a delta model."""
    pictures, family = _pictures(analysis, number, new), analysis.model.family
    scale = f"{family.link.name} scale" if family and family.link != IDENTITY else ""
    if not scale and not part:
        return pictures

    def draw(picture: Picture, ax: "Axes") -> "Figure":
        figure = picture.draw(ax)
        ax.set_title(f"{ax.get_title()} ({', '.join(filter(None, [part, scale]))})")
        return figure

    return [Picture(partial(draw, each), each.caption) for each in pictures]


def _pictures(analysis: Analysis, number: int, new: Any) -> list[Picture]:
    effect = TermEffect(*analysis.working, number)
    if effect.term.kind == "varying" and not can_be_charted(analysis.model):
        [ids] = analysis.model.observations.info.coords
        areas = analysis.model.observations.table[[ids]].drop_duplicates()
        table = effect.table(areas, {}).set_axis(pd.Index(areas[ids]))
        caption = (
            f"The slope on {effect.covariate} in each area, in order. A map needs the areas' polygons or positions."
        )
        return [Picture(partial(_draw_ranked, effect, table, "areas", f"slope on {effect.covariate}"), caption)]
    if effect.term.kind == "varying":
        slope = slope_layer(effect, new)
        return [Picture(partial(draw_layer, layer), layer.caption) for layer in (slope, error_layer(slope))]
    table = effect.table(None, smoothers(analysis.model.specification.domain))
    if effect.term.kind == "smooth":
        caption = (
            f"How the response changes with {effect.covariate} when all else is fixed, less its average over the "
            "data. The marks below show where the data lie."
        )
        return [Picture(partial(_draw_curve, effect, table), caption)]
    caption = (
        f"How far each of the {len(table):,} groups of {effect.term.name} departs from the rest of the model, in "
        "order. A group with few rows is drawn towards zero. Orange intervals leave out zero."
    )
    quantity = f"departure from the slope on {effect.covariate}" if effect.covariate else "effect"
    return [Picture(partial(_draw_ranked, effect, table, "groups", quantity), caption)]


def _draw_ranked(effect: TermEffect, table: pd.DataFrame, units: str, quantity: str, ax: "Axes") -> "Figure":
    table, ranks = table.sort_values("mean", kind="stable"), np.arange(1, len(table) + 1)
    colours = np.where((table["lower"] > 0) | (table["upper"] < 0), ORANGE, BLUE).tolist()
    # Thousands of intervals merge into a band, whose shade shows how many reach each value.
    width, alpha = np.clip(150 / len(table), 0.4, 2), np.clip(600 / len(table), 0.05, 0.7)
    ax.hlines(ranks, table["lower"], table["upper"], colors=colours, lw=width, alpha=alpha, rasterized=True)
    ax.scatter(table["mean"], ranks, color="black", zorder=3, **dot_style(15 * len(table)))
    ax.axvline(0, color=GREY, lw=0.6)
    if len(table) <= _MOST_NAMED_GROUPS:
        ax.set_yticks(ranks, map(shortened, table.index), fontsize="small", parse_math=False, usetex=False)
        ax.set(ylabel=table.index.name, ylim=(0.4, len(table) + 0.6))
    else:
        ax.set(ylabel=f"rank among {len(table):,} {units}")
    ax.set(xlabel=f"{quantity}, 95% interval", title=effect.term.name)
    return finished(ax)


def _draw_curve(effect: TermEffect, table: pd.DataFrame, ax: "Axes") -> "Figure":
    data = effect.model.observations
    ax.fill_between(table.index, table["lower"], table["upper"], color=BLUE, alpha=0.2, lw=0)
    ax.plot(table.index, table["mean"], color=BLUE)
    ax.axhline(0, color=GREY, lw=0.6)
    marks = np.sort(data.multipliers[:, effect.number])[:: 1 + len(data.response) // _MOST_MARKS]
    ax.vlines(marks, 0, 0.025, color=GREY, lw=0.5, alpha=0.4, transform=ax.get_xaxis_transform(), rasterized=True)
    ax.set(
        xlabel=data.info.labelled(str(effect.covariate)),
        ylabel=f"effect on {counted_name(effect.model)}, 95% band",
        title=effect.term.name,
    )
    return finished(ax)
