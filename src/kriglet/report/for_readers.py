"""What a page adds for a reader who will not run the model, and what it spares that reader."""

import re
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from kriglet.arguments import seeded_generator
from kriglet.confounding.analysis import Analysis
from kriglet.confounding.smoothing.terms import smoothers
from kriglet.errors import KrigletWarning
from kriglet.formula.response_scale import response_scale
from kriglet.io.advice import without_advice
from kriglet.plots.map_layers import Layer
from kriglet.plots.view import View
from kriglet.prediction.averages.groups import groups_to_average
from kriglet.prediction.averages.polygons import Polygons
from kriglet.prediction.averages.sums import sums
from kriglet.prediction.fitted_model import parts_of
from kriglet.prediction.outcomes.choice import is_normal, original_name, original_values, outcome_for
from kriglet.prediction.outcomes.outcome import Normal
from kriglet.prediction.table import Predictor
from kriglet.prediction.validation.cross_validation import CrossValidation
from kriglet.report.summary import Summary, Table
from kriglet.wording import significant

_DRAWS, _LIKELY = 1000, 0.9
_OPTION = re.compile(r" \(effect=\w+\)|, as you chose with effect=\w+|; solver: .*")
_CODE = re.compile(r"""\bfit\.\w|\(--\w|\b[a-z_]+=["'\[A-Z]""")


def without_workings(summary: Summary) -> Summary:
    """A reader cannot call the model again, and has no use for the parameter that only theory needs."""
    kept = [row for row in summary.parameters.rows if "microergodic" not in row[0]]
    texts: dict[str, Any] = {
        name: [text for each in getattr(summary, name) if (text := _plain(each))]
        for name in ("facts", "scale_check", "cautions", "assumptions")
    }
    return replace(summary, parameters=replace(summary.parameters, rows=kept), **texts)


def _plain(text: str) -> str:
    """A saved note is bare text, so any later sentence that holds code is taken for advice too."""
    first, *others = re.split(r"(?<=\.) ", _OPTION.sub("", without_advice(text)))
    return " ".join([first, *(each for each in others if not _CODE.search(each))])


def units_in_words(analysis: Analysis) -> list[str]:
    units = analysis.model.observations.info.units
    return [f"Units: {'; '.join(f'{name} in {unit}' for name, unit in units.items())}"] if units else []


def factors(analysis: Analysis) -> Table | None:
    """The coefficients of a logarithm, as what they multiply the quantity by."""
    model = analysis.model
    found, table = response_scale(model.observations.info.parsed.response), analysis.coefficients
    if not found or found.core != "log" or min(found.inner.slope, found.outer.slope) <= 0 or not is_normal(model):
        return None
    # A level is no factor, and one column of a curve or an interaction cannot change alone.
    terms = model.observations.info.terms
    alone = [one for one in terms if sum(bool(one.variables & two.variables) for two in terms) == 1]
    columns = [j for term in alone if term.kind != "spline" for j in term.columns if terms[0].kind == "intercept"]
    with np.errstate(over="ignore"):
        table = np.exp(table.iloc[columns][["estimate", "lower", "upper"]] / found.outer.slope)
    shift = found.inner.intercept / found.inner.slope
    quantity = f"{found.quantity} {'+' if shift > 0 else '-'} {abs(shift):g}" if shift else found.quantity
    return Table.of(f"What one unit of each term multiplies {quantity} by, with 95% intervals", table)


def original_accuracy(analysis: Analysis, validation: CrossValidation, view: View) -> list[str]:
    model, table = analysis.model, validation.predictions
    if not view.is_original or model.family:
        return []
    known, name = table["mean"].notna().to_numpy(), original_name(model)
    # A held-out prediction already holds the noise.
    held_out = Normal(table["mean"].to_numpy()[known], table["se"].to_numpy()[known] ** 2)
    outcome = outcome_for(model, parts_of(analysis), "field", "original")
    means, truth = outcome.moments([held_out], model.observations.take(known))[0], original_values(model)[known]
    miss, spread = (_amount(analysis, each) for each in (np.sqrt(np.square(means - truth).mean()), truth.std(ddof=1)))
    return [f"For {name} itself, the typical miss is {miss}, against a standard deviation of {spread}."]


def exceedance_findings(layers: list[Layer]) -> list[str]:
    if not layers:
        return []
    chances, threshold = np.concatenate([layer.values for layer in layers]), layers[0].view.threshold
    return [
        f"A value above {threshold:g} is more likely than not at {np.mean(chances > 0.5):.0%} of the {len(chances):,} "
        f"mapped sites. Its chance is over {_LIKELY:.0%} at {np.mean(chances > _LIKELY):.0%} of them, and under "
        f"{1 - _LIKELY:.0%} at {np.mean(chances < 1 - _LIKELY):.0%}."
    ]


@dataclass(frozen=True)
class Areas:
    """The averages over a reader's polygons."""

    table: Table
    cautions: list[str]

    @classmethod
    def of(cls, analysis: Analysis, new: Any, over: Any, view: View) -> "Areas":
        model, info = analysis.model, analysis.model.observations.info
        predictor = Predictor.of(
            analysis, "observation" if is_normal(model) else "mean", "original" if view.is_original else "model"
        )
        with warnings.catch_warnings(record=True, action="always", category=KrigletWarning) as caught:
            by = None if new is None else info.replicate or info.time
            groups = groups_to_average(model, smoothers(model.specification.domain), new, by, over, None)
            table = sums(predictor, groups, view.threshold, _DRAWS, seeded_generator(0))
        names = _names(Polygons.read(over, model).attributes)
        labels = [f"{names[each[0]]}, {by} = {each[1]}" if by else names[each] for each in table.index]
        table = table.drop(columns="sites").set_axis(labels)
        if view.threshold is not None:
            table[f"chance above {view.threshold:g}"] = table.pop("exceedance").map(_chance)
        title = f"Average {info.labelled(predictor.quantity)} in each polygon, with 95% intervals"
        return cls(Table.of(title, table), [str(each.message) for each in caught or ()])


def _chance(value: float) -> str:
    return "" if np.isnan(value) else "<0.01" if value < 0.01 else ">0.99" if value > 0.99 else f"{value:.2f}"


def _names(attributes: pd.DataFrame) -> dict[Any, str]:
    """From the first column of text that tells the polygons apart, or else from their index."""
    texts = (column for _, column in attributes.items() if pd.api.types.infer_dtype(column) == "string")
    names = next((column for column in texts if column.is_unique and column.notna().all()), attributes.index)
    return dict(zip(attributes.index, map(str, names), strict=True))


def _amount(analysis: Analysis, value: float) -> str:
    unit = analysis.model.observations.info.units.get(original_name(analysis.model), "")
    return f"{significant(value)} {unit}".strip()
