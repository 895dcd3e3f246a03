"""What all plots share: colours, new axes, and the finish."""

import math
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "#555555"
COLOURS = (BLUE, ORANGE, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
MOST_PANELS = 12
PANEL_INCHES = (5.6, 4.2)
_LONGEST_NAME, _LONGEST_LINE = 24, 50


@dataclass(frozen=True)
class Picture:
    draw: Callable[["Axes"], "Figure"]
    caption: str


def new_axes(count: int) -> list["Axes"]:
    from matplotlib import pyplot

    columns = min(count, 2)
    rows = math.ceil(count / columns)
    figure = pyplot.figure(figsize=(PANEL_INCHES[0] * columns, PANEL_INCHES[1] * rows), layout="constrained")
    return [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def draw_panels(draws: Sequence[Callable[["Axes"], "Figure"]], ax: "Axes | None") -> "Figure":
    """Each on a panel of a new figure. Axes that are given get only the first."""
    for draw, panel in zip(draws, new_axes(len(draws)) if ax is None else [ax], strict=False):
        figure = draw(panel)
    return figure


def shortened(label: object) -> str:
    """Labels often differ only at their ends, so the middle goes."""
    text, half = str(label), _LONGEST_NAME // 2
    return text if len(text) <= _LONGEST_NAME else f"{text[: half - 1]}\N{HORIZONTAL ELLIPSIS}{text[-half:]}"


def finished(ax: "Axes") -> "Figure":
    """Every plot ends here, so that a name such as `$x_{$` is drawn as it is spelt and never read as TeX."""
    for text in (ax.title, ax.yaxis.label):
        text.set_text("\n".join(textwrap.fill(line, _LONGEST_LINE) for line in text.get_text().split("\n")))
    for text in (ax.title, ax.xaxis.label, ax.yaxis.label, *ax.texts):
        text.set(parse_math=False, usetex=False)
    ax.spines[["top", "right"]].set_visible(False)
    return cast("Figure", ax.figure)
