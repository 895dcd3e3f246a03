"""Each covariate's effect, with its band and its partial residuals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from kriglet.arrays import Floats, Integers
from kriglet.confounding.analysis import Analysis
from kriglet.errors import InputError
from kriglet.formula.design import Term
from kriglet.io.naming import listing
from kriglet.io.tables.levels import find_levels, level_codes
from kriglet.model.families.links import IDENTITY
from kriglet.plots.drawing import (
    BLUE,
    COLOURS,
    GREY,
    MOST_PANELS,
    ORANGE,
    Picture,
    draw_panels,
    finished,
    shortened,
)
from kriglet.plots.maps import dot_style
from kriglet.prediction.outcomes.choice import counted_name, mean_name
from kriglet.prediction.outcomes.outcome import with_limits
from kriglet.prediction.terms.partial_effects import PartialEffects, term_groups

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_DOTS, _MOST_CORNERS, _MOST_NAMES = 5000, 400, 25


def plot_terms(analysis: Analysis, ax: "Axes | None", term: str | None = None) -> "Figure":
    pictures = term_pictures(analysis, term)
    if len(pictures) > (MOST_PANELS if ax is None else 1):
        raise InputError(f"There is no room for {len(pictures)} panels. Choose one with term=.")
    return draw_panels([each.draw for each in pictures], ax)


def term_pictures(analysis: Analysis, term: str | None = None) -> list[Picture]:
    """`term` names a term or a covariate, after its part if the model has two."""
    pictures: list[Picture] = []
    known, wanted = [], "".join(str(term).split())
    for name, part in (analysis.parts or {"": analysis}).items():
        effects, random = PartialEffects(part), part.model.observations.info.random
        for terms in term_groups(part.model):
            columns = {j for each in terms for j in each.columns}
            smooths = [each.name for each in random if each.kind == "smooth" and each.fixed_column in columns]
            names = [*smooths, *(each.name for each in terms), *sorted(terms[-1].variables)]
            known += names
            if term is None or wanted in {
                "".join(f"{lead}{each}".split()) for each in names for lead in ("", f"{name}:")
            }:
                title = " + ".join(smooths or [each.name for each in terms]) + f" ({name})" * bool(name)
                panel = _Panel(part, effects, terms, title)
                pictures.append(Picture(panel.draw, panel.caption))
    if not known:
        raise InputError("The formula has no covariates, so there is no term to plot.")
    if not pictures:
        raise InputError(
            f"There is no term {term!r} to plot. Choose among {listing(map(repr, dict.fromkeys(known)), 10)}."
        )
    return pictures


@dataclass(frozen=True, eq=False)
class _Panel:
    analysis: Analysis
    effects: PartialEffects
    terms: Sequence[Term]
    title: str

    @property
    def caption(self) -> str:
        return (
            f"The effect of {listing(self._variables)} with all else fixed, less its average over the data. Each dot "
            "adds what the formula leaves unexplained in one row. Dots that bend away suggest another shape."
        )

    def draw(self, ax: "Axes") -> "Figure":
        data, family = self.analysis.model.observations, self.analysis.model.family
        mean, se = self.effects.of(self.terms)
        labelled = [name for name in self._variables if self._is_label(name)]
        measured = [name for name in self._variables if name not in labelled]
        if not measured:
            self._draw_levels(ax, mean, se, *self._levels(labelled))
            ax.set(xlabel=":".join(labelled))
        elif len(measured) == 1 and self.terms[0].kind != "smoothed" and len(self._levels(labelled)[1]) <= len(COLOURS):
            self._draw_curves(ax, data.table[measured[0]].to_numpy(dtype=float), mean, se, *self._levels(labelled))
            ax.set(xlabel=data.info.labelled(measured[0]))
        else:
            is_single = len(self._columns) == 1
            self._draw_curves(ax, data.design[:, self._columns[0]] if is_single else mean, mean, se, *self._levels([]))
            ax.set(xlabel=self.terms[0].name if is_single else "the terms' sum")
        has_link = family is not None and family.link != IDENTITY
        name = (
            f"{family.link.name}({mean_name(self.analysis.model)})"
            if family and has_link
            else data.info.labelled(counted_name(self.analysis.model))
        )
        ax.axhline(0, color=GREY, lw=0.6)
        ax.set(ylabel=f"effect on {name}, 95% {'band' if measured else 'interval'}", title=self.title)
        if ax.get_legend_handles_labels()[0]:
            for text in ax.legend(frameon=False, fontsize="small").get_texts():
                text.set(parse_math=False, usetex=False)
        return finished(ax)

    @property
    def _variables(self) -> list[str]:
        return list(dict.fromkeys(name for term in self.terms for name in sorted(term.variables)))

    @property
    def _columns(self) -> list[int]:
        return [j for term in self.terms for j in term.columns]

    def _is_label(self, name: str) -> bool:
        data = self.analysis.model.observations
        return name in data.info.parsed.categorical_columns or data.table[name].dtype.kind not in "iuf"

    def _levels(self, names: Sequence[str]) -> tuple[Integers, list[str]]:
        """Each row's combination of the labels, in the factors' own order."""
        table = self.analysis.model.observations.table
        if not names:
            return np.zeros(len(table), dtype=np.intp), [""]
        levels = [find_levels(table[name]) for name in names]
        codes = np.column_stack([level_codes(table[name], each) for name, each in zip(names, levels, strict=True)])
        found, code = np.unique(codes, axis=0, return_inverse=True)
        return code.ravel(), [":".join(str(each[k]) for each, k in zip(levels, row, strict=True)) for row in found]

    def _draw_dots(self, ax: "Axes", x: Floats, mean: Floats, colours: Any) -> None:
        some = np.random.default_rng(0).permutation(len(x))[:_MOST_DOTS]
        colours = np.broadcast_to(colours, len(x))[some].tolist()
        ax.scatter(x[some], (mean + self.effects.residuals)[some], c=colours, alpha=0.4, **dot_style(3 * len(some)))

    def _draw_curves(self, ax: "Axes", x: Floats, mean: Floats, se: Floats, level: Integers, names: list[str]) -> None:
        self._draw_dots(ax, x, mean, np.array(COLOURS)[level] if len(names) > 1 else GREY)
        table = pd.DataFrame(dict(zip(("x", "mean", "se", "lower", "upper"), (x, *with_limits(mean, se)), strict=True)))
        if is_disputed := (broad := self._at_quoted_slopes()) is not None:
            table["broad"] = broad
        for k, name in enumerate(names):
            rows = table[level == k]
            rows = rows.groupby(np.round(_MOST_CORNERS * (rows["x"] - x.min()) / (np.ptp(x) or 1))).mean()
            ax.fill_between(rows["x"], rows["lower"], rows["upper"], color=COLOURS[k], alpha=0.25, lw=0)
            ax.plot(
                rows["x"], rows["mean"], color=COLOURS[k], label=shortened(name) or ("GLS" if is_disputed else None)
            )
            if is_disputed:
                colour, label = ORANGE if len(names) == 1 else COLOURS[k], None if k else "over wide areas, as quoted"
                ax.plot(rows["x"], rows["broad"], "--", color=colour, label=label)

    def _at_quoted_slopes(self) -> Floats | None:
        """None if those are the slopes of GLS."""
        table = self.analysis.coefficients.iloc[self._columns]
        if np.allclose(table["estimate"], table["gls"], atol=0):
            return None
        design = self.analysis.model.observations.design[:, self._columns]
        return (design - design.mean(axis=0)) @ table["estimate"].to_numpy()

    def _draw_levels(self, ax: "Axes", mean: Floats, se: Floats, level: Integers, names: list[str]) -> None:
        self._draw_dots(ax, level + np.random.default_rng(0).uniform(-0.25, 0.25, len(level)), mean, GREY)
        first, places = np.unique(level, return_index=True)[1], np.arange(len(names))
        lower, upper = with_limits(mean[first], se[first])[2:]
        ax.vlines(places, lower, upper, color=BLUE, lw=np.clip(60 / len(names), 1, 5))
        ax.hlines(mean[first], places - 0.3, places + 0.3, color=BLUE)
        every = -(-len(names) // _MOST_NAMES)
        labels = [shortened(name) for name in names[::every]]
        slant: dict[str, Any] = {"rotation": 60, "ha": "right"} if len(labels) * max(map(len, labels)) > 40 else {}
        ax.set_xticks(places[::every], labels, parse_math=False, usetex=False, **slant)
