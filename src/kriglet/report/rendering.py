"""From templates and pictures to HTML."""

import io
import os
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from kriglet.errors import InputError
from kriglet.io.writing import atomic_write
from kriglet.plots.drawing import PANEL_INCHES, Picture

if TYPE_CHECKING:
    from jinja2 import Environment

_DPI = 130
# The browser sets the text, in any script. The fixed salt makes the same fit give the same page.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "kriglet", "svg.image_inline": True, "axes.titlesize": 11}
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")


@dataclass(frozen=True)
class Pictures:
    """Those of one part of a page, or the reason why it has none."""

    pictures: list[Picture] = field(default_factory=list)
    left_out: str = ""

    @classmethod
    def of(cls, pictures: Callable[[], list[Picture]]) -> "Pictures":
        try:
            return cls(pictures())
        except InputError as reason:
            return cls(left_out=str(reason))


def rendered(template: str, **values: Any) -> str:
    return _templates().get_template(template).render(values)


def write_page(page: str, path: str | os.PathLike[str]) -> None:
    with atomic_write(path) as file:
        file.write(page.encode(errors="replace"))


@cache
def _templates() -> "Environment":
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("kriglet.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["data_uri"] = _data_uri
    return environment


def _data_uri(picture: Picture) -> str:
    """Drawn without pyplot and the user's style, so that no window opens and every report looks the same."""
    from matplotlib import style
    from matplotlib.figure import Figure
    from matplotlib.layout_engine import ConstrainedLayoutEngine

    svg = io.StringIO()
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font|Matplotlib currently does not support")
        figure = picture.draw(Figure(PANEL_INCHES).add_subplot())
        ConstrainedLayoutEngine().execute(figure)  # as the figure's own engine, it would draw everything twice
        figure.savefig(svg, format="svg", dpi=_DPI, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return "data:image/svg+xml," + quote(_NOT_IN_XML.sub(" ", svg.getvalue()), safe="/+= ", errors="replace")
