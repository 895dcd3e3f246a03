"""What each map shows: values at places, with words that say exactly what they are."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from kriglet.arguments import seeded_generator
from kriglet.arrays import Floats, Mask
from kriglet.confounding.analysis import Analysis
from kriglet.confounding.smoothing.terms import smoothers
from kriglet.errors import InputError
from kriglet.formula.design_info import DesignInfo, NewSites
from kriglet.formula.expressions import Call
from kriglet.formula.observations import Observations
from kriglet.inference.model import Model
from kriglet.io.naming import listing
from kriglet.model.families.links import LOG
from kriglet.plots.chart import Chart
from kriglet.plots.domain_charts import chart_of
from kriglet.plots.grid_sites import grid_table, grid_with_mean_terms
from kriglet.plots.slices import Slice
from kriglet.plots.time_slices import slice_label, time_slice
from kriglet.plots.view import AS_FITTED, View
from kriglet.prediction.outcomes.choice import counted_name, is_normal, mean_name, original_name, original_values
from kriglet.prediction.relatedness import warn_if_unrelated
from kriglet.prediction.table import Predictor, Target
from kriglet.prediction.terms.term_effects import TermEffect
from kriglet.prediction.validation.residuals import residuals as rows_residuals

Kind = Literal["values", "residuals", "errors", "chances"]
_LEAST_SPAN_OF_ERRORS = 0.4  # of their median


@dataclass(frozen=True, eq=False)
class Layer:
    kind: Kind
    chart: Chart
    coordinates: Floats
    values: Floats
    title: str
    caption: str
    se: Floats | None = None
    least_span: float = 0.0  # of the colours, so that differences which mean nothing do not fill the scale
    is_amount: bool = False  # whether skewed values may get colours by their square root
    coloured: Floats | None = None  # the values that set the colours, if they are shared with other layers
    limits: tuple[Floats, Floats] | None = None  # along a line, if they are not those of a normal
    chances: Floats | None = None  # of exceeding the view's threshold
    view: View = AS_FITTED


def data_layer(analysis: Analysis, chart: Chart, view: View = AS_FITTED) -> Layer:
    data = analysis.model.observations
    name, values, is_rate = counted_name(analysis.model), data.response, _is_per_unit(analysis.model)
    if view.is_original:
        name, values = original_name(analysis.model), original_values(analysis.model)
    if is_rate:
        name, values = f"{name} {_per_unit(data.info)}", values / np.exp(data.offset)
    if data.trials is not None:
        name, values = f"share of {name}", values / data.trials
    caption = f"The values of {name} that were observed." + " A censored row shows its limit." * (
        data.censoring is not None
    )
    layer = _at_sites("values", chart, values, data.info.labelled(name), caption)
    return replace(layer, is_amount=view.is_original or not is_normal(analysis.model), view=view)


def residual_layer(analysis: Analysis, chart: Chart) -> Layer:
    data = analysis.model.observations
    if analysis.model.family:
        scores = np.nan_to_num(rows_residuals(analysis, "quantile", seeded_generator(0)).to_numpy())
        caption = (
            "Randomised quantile residuals of rows that were held out. Under the right model they form no patches."
        )
        return _at_sites("residuals", chart, scores, "Quantile residuals", caption)
    residuals, trend = data.residuals(analysis.estimate.coefficients), "the trend that GLS fits"
    for number in range(len(data.info.random)):
        residuals = residuals - TermEffect(analysis.model, analysis.estimate, number).in_rows()
    if data.info.random:
        trend += f" and the effects of {listing((term.name for term in data.info.random), 10)}"
    caption = f"The data less {trend}. Patches of one sign are what the spatial field describes."
    return _at_sites("residuals", chart, residuals, "Residuals", caption)


def prediction_layer(analysis: Analysis, chart: Chart, new: Any, view: View = AS_FITTED) -> Layer:
    """At the new sites, or else the most that the model can say without them."""
    model, data, info = analysis.model, analysis.model.observations, analysis.model.observations.info
    name, is_risk = info.response_name, not is_normal(model)
    if is_risk:
        name = f"{counted_name(model)} {_per_unit(info)}" if _is_per_unit(model) else mean_name(model)
    if view.is_original:
        name = original_name(model)
    needed = replace(info, parsed=replace(info.parsed, offsets=())) if _is_per_unit(model) else info
    unknown = [each for each in needed.new_columns if each not in (*info.coords, info.replicate, info.time)]
    label, lacks_covariance = info.labelled(name), bool(set(info.covariance_columns) & set(unknown))
    title, transforms = f"Predicted {label}", smoothers(model.specification.domain)
    target: Target = "mean" if is_risk else "observation"
    sites: NewSites | Observations

    if new is not None:
        sites, caption = info.new_sites(new, transforms), f"Kriging of {name} at the new sites that were given."
        if not len(sites.design):
            raise InputError(f"No new site has values for all of {listing(map(repr, info.new_columns), 12)}.")
        warn_if_unrelated(model, sites)
    elif is_risk and (info.areas or not chart.has_room_between_sites or lacks_covariance):
        sites, title = data.take(time_slice(info, data)), f"Fitted {label}"
        caption = "The posterior mean at the data's own sites, with the covariates and all effects."
    elif not chart.has_room_between_sites or lacks_covariance or (unknown and _has_every_area(model)):
        sites, title = data.take(time_slice(info, data)), f"{label} without its noise"
        target = "mean" if view.is_original else "field"
        caption = "The trend plus the field, at the data's own sites."
        caption += f" A map of {name} elsewhere needs new sites." * (not info.areas)
    elif unknown:
        if view.threshold is not None:
            raise InputError(f"A map of exceedance needs new sites with {listing(unknown)}.")
        sites, title = grid_with_mean_terms(chart), f"{label} at average covariates"
        target = "mean" if is_risk or view.is_original else "field"
        caption = (
            f"This is the spatial field alone, added to the trend's average. It is no prediction of {name}: that "
            f"needs new sites with {listing(unknown)}."
        )
    else:
        sites = info.new_sites(grid_table(chart, chart.grid()), transforms)
        where = "all over the domain" if model.specification.domain.is_bounded else "on a grid around the sites"
        caption = f"Kriging of {name} {where}."

    if _is_per_unit(model):
        if view.target == "observation":
            raise InputError("With an exposure, maps show the rate. Use predict_raster for new observations.")
        sites = replace(sites, offset=np.zeros(len(sites.offset)))
    if view.target not in (None, target):
        target, title = view.target or target, f"{title}, {view.target}"
    predictor = Predictor.of(analysis, target, "original" if view.is_original else "model")
    mean, se = predictor.moments(latent := predictor.latent(sites), sites)
    shown = _shown(chart, sites)
    of_groups = sites.groups[shown][:, [term.kind == "group" for term in info.random]]
    if (of_groups < 0).any():
        caption += " Where a site's group is unknown, the error includes the variation between groups."
    title, caption = title + slice_label(info, sites, shown), caption + _omissions(chart, shown)
    title += chart.whereabouts(sites.coordinates[shown])
    least_span = float(np.median(se[shown])) / 5
    layer = Layer("values", chart, sites.coordinates[shown], mean[shown], title, caption, se[shown], least_span)
    if len(chart.names) == 1:
        lower, upper = predictor.outcome.limits(latent, sites)
        layer = replace(layer, limits=(lower[shown], upper[shown]))
    if view.threshold is not None:
        layer = replace(layer, chances=predictor.outcome.chance_above(view.threshold, latent, sites)[shown])
    return replace(layer, is_amount=is_risk or view.is_original, view=view)


def exceedance_layer(prediction: Layer) -> Layer:
    assert prediction.chances is not None
    threshold = f"{prediction.view.threshold:g}"
    return replace(
        prediction,
        kind="chances",
        values=prediction.chances,
        title=f"Chance above {threshold}\n{prediction.title.removeprefix('Predicted ')}",
        caption=f"The probability of a value above {threshold}. Near 0.5 the data cannot tell.",
        se=None,
        limits=None,
        is_amount=False,
    )


def _has_every_area(model: Model) -> bool:
    """On a lattice the covariates are then known everywhere. With no noise, the map would repeat the data."""
    has_all = model.observations.info.areas and len(model.stations.points) == model.specification.domain.size
    return bool(has_all and (model.has_sampling_noise or model.specification.nugget != 0))


def slope_layer(effect: TermEffect, new: Any) -> Layer:
    """A varying slope at the new sites, or else wherever the chart has room."""
    model, info = effect.model, effect.model.observations.info
    if effect.term.kind != "varying":
        raise InputError(f"Only a varying slope has a map. The plot 'effects' shows {effect.term.name} with intervals.")
    chart = chart_of(model)
    if new is None:
        places = chart.grid() if chart.has_room_between_sites else model.observations.coordinates
    elif not len(places := info.term_values(effect.number, new, smoothers(model.specification.domain))[2]):
        raise InputError(f"No new site has values for all of {listing(map(repr, info.coords))}.")
    mean, se = effect.mean_and_se(places)
    caption = f"How much {info.response_name} changes with each unit of {effect.covariate}, from place to place."
    kind: Kind = "residuals" if mean.min() < 0 < mean.max() else "values"  # where the sign changes, white is zero
    title = f"Slope on {effect.covariate}"
    return Layer(kind, chart, places, mean, title, caption + chart.omission, se, least_span=float(np.median(se)))


def error_layer(prediction: Layer) -> Layer:
    assert prediction.se is not None
    title, caption = (
        f"{prediction.title}\nstandard error",
        "About two standard errors to each side make a 95% interval.",
    )
    if prediction.is_amount:
        caption = "The error of a skewed quantity grows with the quantity, and its intervals reach further upwards."
    # Errors that differ by a few percent are the same for every purpose, and must not fill the scale of colours.
    span = float(np.median(prediction.se)) * _LEAST_SPAN_OF_ERRORS
    if np.ptp(prediction.se) < span / 4:
        caption += " The error is about the same everywhere."
    return replace(
        prediction,
        kind="errors",
        values=prediction.se,
        title=title,
        caption=caption,
        se=None,
        limits=None,
        least_span=span,
    )


def _is_per_unit(model: Model) -> bool:
    """Whether the offset is an exposure. A map of counts would then mostly show how large the exposures are."""
    return bool(model.family and model.family.link == LOG and model.observations.info.parsed.offsets)


def _per_unit(info: DesignInfo) -> str:
    exposures = [
        each.args[0].text if isinstance(each, Call) and each.function == "log" else f"exp({each.text})"
        for each in info.parsed.offsets
    ]
    return " ".join(f"/ {each}" if each.isidentifier() else f"/ ({each})" for each in exposures)


def _at_sites(kind: Kind, chart: Chart, values: Floats, title: str, caption: str) -> Layer:
    data = chart.model.observations
    shown = _shown(chart, data)
    title, caption = title + slice_label(data.info, data, shown), caption + _omissions(chart, shown)
    title += chart.whereabouts(data.coordinates[shown])
    coordinates, values = data.coordinates[shown], values[shown]
    places = chart.places(coordinates) if isinstance(chart, Slice) else coordinates
    site = pd.DataFrame(places).groupby(list(range(places.shape[1])), sort=False).ngroup().to_numpy()
    if len(chart.names) > 1 and site.max() + 1 < len(site):  # the last row at a site would hide the others
        first = np.unique(site, return_index=True)[1]
        coordinates, values = coordinates[first], np.bincount(site, values) / np.bincount(site)
        caption += " A site with several rows shows their mean."
    return Layer(kind, chart, coordinates, values, title, caption)


def _shown(chart: Chart, rows: NewSites | Observations) -> Mask:
    shown = time_slice(chart.model.observations.info, rows)
    shown[shown] = chart.shows(rows.coordinates[shown])
    return shown


def _omissions(chart: Chart, shown: Mask) -> str:
    some = "" if shown.all() else f" Shown are {shown.sum():,} of the {len(shown):,} rows."
    return some + chart.omission
