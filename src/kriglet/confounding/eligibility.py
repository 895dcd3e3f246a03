"""Which terms the scale check applies to, and why not the others."""

import numpy as np

from kriglet.arrays import Floats
from kriglet.confounding.blurs.covariate_fields import FEWEST_SITES
from kriglet.confounding.covariate_terms import CovariateTerms, Curves, covariate_terms
from kriglet.formula.expressions import Call, columns_of, walk
from kriglet.formula.observations import Observations
from kriglet.inference.model import Model
from kriglet.model.sampling import Sampling

_FEWEST_SPARE_ROWS = 25
# Each of a covariate's columns brings about thirty bands, which take rows to estimate and memory to hold.
_MOST_COLUMNS, _ROWS_FOR_A_COLUMN, _MOST_CELLS, _ALWAYS_AFFORDED = 16, 14, 3_000_000, 4


def covariates_to_check(model: Model, sampling: Sampling) -> tuple[list[CovariateTerms], dict[int, str]]:
    """The covariates, and the reason for each column of the design that belongs to none of them."""
    info, (rows, columns) = model.observations.info, model.observations.design.shape
    reasons = {
        j: "the intercept" if term.kind == "intercept" else "a factor" for term in info.terms for j in term.columns
    }
    most = min(_MOST_COLUMNS, (rows - columns) // _ROWS_FOR_A_COLUMN, max(_MOST_CELLS // rows, _ALWAYS_AFFORDED))
    curves, covariates = Curves(model), []
    for covariate in covariate_terms(model):
        reason = _reason_not_to_check(covariate, curves.values(covariate), model.observations, sampling)
        reasons |= dict.fromkeys(covariate.columns, reason or "too many columns of one covariate for these rows")
        fitting = np.cumsum([len(term.columns) for term, _ in covariate.terms]) <= most
        if not reason and fitting.any():
            covariates.append(CovariateTerms(covariate.terms[: fitting.sum()]))
    checked = {j for covariate in covariates for j in covariate.columns}
    return covariates, {j: reason for j, reason in reasons.items() if j not in checked}


def _reason_not_to_check(
    covariate: CovariateTerms, values: Floats, observations: Observations, sampling: Sampling
) -> str | None:
    info, design = observations.info, observations.design
    smoothings = {
        tuple(
            part.text
            for part in walk(factor)
            if isinstance(part, Call) and part.function in info.parsed.extra_functions
        )
        for _, factor in covariate.terms
    }
    if len(smoothings) > 1:
        return "the formula already has it at several scales"
    if (smoothings == {()} and set(columns_of(covariate.plainest)) <= set(info.coords)) or _is_trend(
        values, observations
    ):
        return "a trend in the coordinates"
    if sampling.most_sites < FEWEST_SITES or len(design) - design.shape[1] < _FEWEST_SPARE_ROWS:
        return "too few sites"
    if sampling.dimension > 3:
        return "the sites span the globe and also have a depth"
    if not any(np.ptp(values[layout.rows], axis=0).any() for layout in sampling.layouts):
        return "the same at all sites"
    return None


def _is_trend(values: Floats, observations: Observations) -> bool:
    """A coordinate under another name or in other units."""
    some = slice(None, None, 1 + len(values) // 5000)
    axes, centred = observations.coordinates[some], values[some] - values[some].mean()
    axes = (axes - axes.mean(axis=0)) / axes.std(axis=0).clip(1e-300)
    left = centred - axes @ np.linalg.lstsq(axes, centred, rcond=None)[0]
    return bool(left @ left < 1e-8 * (centred @ centred))
