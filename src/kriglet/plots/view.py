"""What a reader asked to see: units, a scale, a threshold and polygons."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from kriglet.arrays import Floats
from kriglet.confounding.analysis import Analysis, with_info
from kriglet.domains.geometry.polylines import Polylines
from kriglet.errors import InputError
from kriglet.formula.response_scale import response_scale
from kriglet.inference.model import Model
from kriglet.io.naming import listing, suggestion
from kriglet.prediction.averages.polygons import Polygons
from kriglet.prediction.columns import check_threshold
from kriglet.prediction.outcomes.choice import has_original_scale, is_normal, original_name
from kriglet.prediction.outcomes.outcome import Target


@dataclass(frozen=True, eq=False)
class View:
    is_original: bool = False
    """Whether a transform of the response is undone."""
    threshold: float | None = None
    outlines: Floats | None = None
    """The borders of the polygons, in the shape (segments, 2 ends, east and north)."""
    target: Target | None = None
    """What is predicted. Without a target, each map takes the most that it can show."""

    @classmethod
    def of(
        cls,
        model: Model,
        scale: str | None,
        threshold: float | None = None,
        over: Any = None,
        target: Target | None = None,
    ) -> "View":
        """Without a scale, the original one if there is one."""
        if scale not in (None, "model", "original"):
            raise InputError(f"scale must be 'model' or 'original'; got {scale!r}.")
        if scale == "original" and not has_original_scale(model):
            raise InputError(f"{model.observations.info.response_name} has no original scale to show.")
        if threshold is not None:
            check_threshold(threshold)
        is_transformed = response_scale(model.observations.info.parsed.response) is not None
        undoes = scale != "model" and is_transformed and has_original_scale(model)
        return cls(undoes, threshold, None if over is None else _outlines(Polygons.read(over, model)), target)


AS_FITTED = View()


def with_units(analysis: Analysis, units: Any) -> Analysis:
    """`units` is that of the response, or a mapping from columns. That of the first coordinate serves distances."""
    if units is None:
        return analysis
    model, info = analysis.model, analysis.model.observations.info
    quantity = original_name(model) if has_original_scale(model) or not is_normal(model) else info.response_name
    units = {quantity: units} if isinstance(units, str) else units
    if not isinstance(units, Mapping) or not all(isinstance(each, str) and each.strip() for each in units.values()):
        raise InputError(f"units must be text, or a mapping from columns to text such as {{'x': 'm'}}; got {units!r}.")
    units = {name or quantity: unit for name, unit in units.items()}
    known = list(dict.fromkeys([quantity, *info.parsed.columns, *info.new_columns]))
    for name in units:
        if name not in known:
            hint = suggestion(str(name), known)
            raise InputError(f"The model has no {name!r} to give a unit.{hint} It has {listing(map(repr, known), 12)}.")
    if shared := next((units[name] for name in info.coords[:2] if name in units), None):
        units = dict.fromkeys(info.coords[:2], shared) | units
    return with_info(analysis, units=units)


def _outlines(polygons: Polygons) -> Floats:
    import shapely

    rings = Polylines(
        *shapely.get_coordinates(shapely.get_rings(shapely.get_parts(polygons.shapes)), return_index=True)
    )
    return np.asarray(rings.points[rings.segments()[0]])
