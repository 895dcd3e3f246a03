"""The pictures of a fit that a report or an overview shows, with their captions.

Each method raises an `InputError` with the reason if its pictures do not apply.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

from kriglet.arguments import seeded_generator
from kriglet.confounding.analysis import Analysis
from kriglet.confounding.by_scale import slope_by_scale
from kriglet.covariances.parameters import NUGGET
from kriglet.errors import InputError
from kriglet.plots.coefficients import plot_slope_by_scale
from kriglet.plots.domain_charts import can_be_charted
from kriglet.plots.drawing import Picture
from kriglet.plots.effects import effect_pictures
from kriglet.plots.map_layers import Layer, data_layer, error_layer, exceedance_layer, prediction_layer, residual_layer
from kriglet.plots.maps import draw_layer, with_one_scale
from kriglet.plots.slices import charts_of
from kriglet.plots.terms import term_pictures
from kriglet.plots.validation import draw_held_out, draw_quantiles
from kriglet.plots.variogram import draw_variogram
from kriglet.plots.view import AS_FITTED, View
from kriglet.prediction.validation.cross_validation import CrossValidation, cross_validate
from kriglet.prediction.validation.folds import DEFAULT_FOLDS
from kriglet.prediction.variograms.variogram import Along, kinds_of_lag, variogram

_SLOPES_IN_OVERVIEW, _EFFECTS_IN_OVERVIEW, _MOST_TERMS = 2, 4, 8
_SEPARATIONS = {"space": "in space", "vertical": "in height", "hole": "down a hole", "time": "in time"}


class Gallery:
    def __init__(self, analysis: Analysis, new: Any, has_maps: bool = True, view: View = AS_FITTED) -> None:
        self._analysis, self.new, self.view = analysis, new, view
        # A fault in the user's own sites is an error, never a reason to leave a part out.
        is_given = has_maps and (new is not None or view.threshold is not None) and can_be_charted(analysis.model)
        self._given = self._predictions(new) if is_given else None

    def slopes(self) -> list[Picture]:
        """The terms with the clearest sign of a mismatch come first."""
        analysis = self._analysis
        terms = sorted(slope_by_scale(analysis, None).index.unique("term"), key=lambda t: analysis.findings[t].scale_p)
        caption = "The slope on {} for patterns of each size. A level curve means that one slope serves all scales."
        return [Picture(partial(plot_slope_by_scale, analysis, term=term), caption.format(term)) for term in terms]

    def maps(self) -> list[Picture]:
        predictions = self._given or self._predictions(None)
        # Holes show best in a section, and a few depths at many stations on a level.
        data = [data_layer(self._analysis, each.chart, self.view) for each in predictions]
        fullest = max(data, key=lambda layer: len(layer.values))
        layers = [fullest, residual_layer(self._analysis, fullest.chart)]
        if self._given or not self._is_all_known():
            errors = with_one_scale([error_layer(each) for each in predictions])
            layers += [layer for pair in zip(with_one_scale(predictions), errors, strict=True) for layer in pair]
        return [Picture(partial(draw_layer, layer), layer.caption) for layer in layers + self.exceedance]

    @property
    def exceedance(self) -> list[Layer]:
        return [exceedance_layer(each) for each in self._given or () if each.chances is not None]

    def terms(self) -> list[Picture]:
        return term_pictures(self._analysis)[:_MOST_TERMS]

    def effects(self, number: int) -> list[Picture]:
        """The pictures of one random term."""
        parts = self._analysis.parts or {"": self._analysis}
        term = self._analysis.model.observations.info.random[number]
        if term.kind == "group" and self._analysis.estimate.at_bounds.get(NUGGET.of(effect=term.name)) == "lower":
            raise InputError(f"The groups of {term.name} show no difference.")
        return [each for name, part in parts.items() for each in effect_pictures(part, number, self.new, name)]

    def variogram(self, along: Along = "space") -> list[Picture]:
        table = variogram(self._analysis.model, self._analysis.estimate, along=along)
        caption = (
            f"Half the mean squared difference between residuals, by their separation {_SEPARATIONS[along]}, and "
            "what the fitted model expects of the same pairs. Larger dots rest on more pairs."
        )
        return [Picture(partial(draw_variogram, self._analysis, table, along), caption)]

    @cached_property
    def validation(self) -> CrossValidation:
        return cross_validate(self._analysis, None, "rows", None, seeded_generator(0))

    @cached_property
    def at_new_stations(self) -> CrossValidation | None:
        """Where stations have several rows, a held-out row keeps the others, which a new station does not have."""
        model = self._analysis.model
        if len(model.stations.points) == len(model.stations.of_row):
            return None
        folds = min(DEFAULT_FOLDS, len(model.stations.points))
        try:
            return cross_validate(self._analysis, folds, "stations", None, seeded_generator(0))
        except InputError:  # too few stations to spare any
            return None

    def held_out(self) -> list[Picture]:
        first = "Each row against its prediction from other rows."
        second = "The dots follow the line if the errors are normal, and as large as the model says."
        if "auc" in self.validation.scores:
            first = "Rows in groups by the chance that other rows gave them, and the share of successes in each group."
        if self._analysis.model.family:
            second = "The dots follow the line if the family describes the rows that were held out."
        draws = draw_held_out, draw_quantiles
        return [
            Picture(partial(draw, self.validation), text) for draw, text in zip(draws, (first, second), strict=True)
        ]

    def overview(self) -> list[Picture]:
        pictures = []
        parts: list[tuple[Callable[[], list[Picture]], int]]
        lags = [along for along in kinds_of_lag(self._analysis.model) if along != "time"]
        parts = [(self.maps, 6), *((partial(self.variogram, along), 1) for along in lags)]
        parts += [(self.held_out, 1), (self.slopes, _SLOPES_IN_OVERVIEW)]
        terms = self._analysis.model.observations.info.random[:_EFFECTS_IN_OVERVIEW]
        parts += [(partial(self.effects, number), 1) for number in range(len(terms))]
        for part, most in parts:
            with suppress(InputError):
                pictures += part()[:most]
        return pictures

    def _predictions(self, new: Any) -> list[Layer]:
        return [prediction_layer(self._analysis, chart, new, self.view) for chart in charts_of(self._analysis.model)]

    def _is_all_known(self) -> bool:
        """With data for every area of a lattice, and no noise in them, a prediction would only repeat them."""
        model, data = self._analysis.model, self._analysis.model.observations
        is_exact = not (self._analysis.field.nugget or model.has_sampling_noise or model.family)
        return bool(data.info.areas and is_exact and len(model.stations.points) == model.specification.domain.size)
