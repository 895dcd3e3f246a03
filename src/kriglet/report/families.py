"""What the summary says of a family: its link, ratios, censored rows, overdispersion and zeros."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kriglet.confounding.analysis import Analysis
from kriglet.covariances.names import FAMILY
from kriglet.formula.expressions import Call, columns_of
from kriglet.io.naming import listing
from kriglet.model.families.family import Family
from kriglet.model.families.links import IDENTITY, LOG
from kriglet.prediction.outcomes.choice import is_normal, mean_name
from kriglet.prediction.outcomes.observed import trials_of
from kriglet.report.family_advice import family_advice
from kriglet.report.family_checks import bias_of_totals, dispersion_and_zeros
from kriglet.report.ratios import printed_ratios
from kriglet.report.summary import Summary, Table
from kriglet.runtime.threads import single_threaded_blas

_TITLES = {"gaussian": "Gaussian", "poisson": "Poisson", "tweedie": "Tweedie", "student": "Student's t"}
_VARIANCES = {
    "negative_binomial": "The variance is mean + mean^2 / size.",
    "gamma": "The variance is mean^2 / shape.",
    "tweedie": "The variance is dispersion * mean^power.",
    "beta": "The variance is mean * (1 - mean) / (1 + precision).",
    "lognormal": "log_variance is the variance of the logarithm.",
    "student": "The noise is scale times a t variable.",
}


@single_threaded_blas()
def summaries(analysis: Analysis) -> dict[str, Summary]:
    """The summaries by their headings. Only a delta model has two, and only those have headings."""
    if not analysis.parts:
        return {"": _summary(analysis)}
    return {part_heading(analysis, name): _summary(part, name) for name, part in analysis.parts.items()}


def summary_text(analysis: Analysis) -> str:
    found = summaries(analysis)
    sections = [f"{heading}\n{'=' * len(heading)}\n{each}" if heading else str(each) for heading, each in found.items()]
    return "\n\n".join([*delta_facts(analysis), *sections])


def delta_facts(analysis: Analysis) -> Iterator[str]:
    if analysis.parts and analysis.model.family:
        name = analysis.model.observations.info.response_name
        yield (
            f"Family: {analysis.model.family.name}, in two independent parts; log-likelihood {analysis.loglik:.2f}\n"
            f"The mean of {name} is the chance of a presence times the mean of a positive value."
        )


def link_findings(analysis: Analysis) -> Iterator[str]:
    """How to read the slopes of one linear predictor."""
    family = analysis.model.family
    if isinstance(family, Family) and family.link != IDENTITY and len(analysis.coefficients) > 1:
        exponential = f" The exponential of a slope is the {family.ratio_name}." * bool(family.ratio_name)
        yield f"Slopes are on the {family.link.name} scale.{exponential}"


def part_heading(analysis: Analysis, part: str) -> str:
    name = analysis.model.observations.info.response_name
    return f"presence: whether {name} is above 0" if part == "presence" else f"positive: {name}, where it is above 0"


def title_of(family: Family) -> str:
    return _TITLES.get(family.name, family.name.replace("_", " "))


def _summary(analysis: Analysis, part: str = "") -> Summary:
    plain, family = Summary.of(analysis), analysis.model.family
    if not isinstance(family, Family):
        return replace(plain, cautions=[*family_advice(analysis), *plain.cautions])
    findings, cautions = dispersion_and_zeros(analysis, family)
    first, *others = plain.facts
    parameters = plain.parameters
    if any(each.effect == FAMILY for each in analysis.estimate.setting.values):
        parameters = replace(parameters, title=parameters.title.replace("), with", ") and family, with"))
    plural = family.ratio_name.replace("ratio", "ratios").capitalize()
    return replace(
        plain,
        facts=[first, f"Family: {title_of(family)}, with the {family.link.name} link", *_counts(analysis), *others],
        ratios=Table.of(f"{plural}, with 95% intervals", printed_ratios(analysis)),
        parameters=parameters,
        cautions=[
            *cautions,
            *bias_of_totals(analysis),
            *(family_advice(analysis) if family.is_plain else ()),
            *plain.cautions,
        ],
        assumptions=[*findings, *_assumptions(analysis, family, part), *plain.assumptions],
    )


def _counts(analysis: Analysis) -> Iterator[str]:
    data = analysis.model.observations
    outcomes = data.outcomes
    if "family" in analysis.model.specification.chosen:
        yield 'Chosen in place of Poisson with a nugget, as the counts are clumped; nugget="estimate" keeps that'
    if data.censoring is not None:
        sides = {"below": outcomes.is_censored & ~outcomes.is_above, "above": outcomes.is_above}
        told = listing(f"{np.count_nonzero(rows):,} {side} a limit" for side, rows in sides.items() if rows.any())
        yield f"Censored: {np.count_nonzero(outcomes.is_censored):,} rows ({outcomes.is_censored.mean():.0%}); {told}"
    elif analysis.model.family and analysis.model.family.name == "binomial":
        yield f"Successes: {data.response.sum():,.0f} in {trials_of(data).sum():,.0f} trials"


def _assumptions(analysis: Analysis, family: Family, part: str) -> Iterator[str]:
    model, info = analysis.model, analysis.model.observations.info
    if model.observations.censoring is not None:
        yield "A censored row counts by the chance of a value beyond its limit."
    if model.observations.outcomes.excludes_zero.any():
        yield "Zeros are shown, so a count below a limit is taken to be at least 1."
    if is_normal(model):
        return
    mean = "chance of a presence" if part == "presence" else mean_name(model)
    predictor = mean if family.link == IDENTITY else f"{family.link.name}({mean})"
    yield (
        f"Coefficients and variances are those of {predictor}. Given that, rows are independent, and the likelihood "
        f"is approximated. {_VARIANCES.get(family.name, '')}"
    ).strip()
    if info.parsed.offsets and part == "presence":
        yield "The offset belongs to the positive part alone."
    elif info.parsed.offsets and family.link == LOG:
        exposures = listing(columns_of(*info.parsed.offsets))
        is_logarithm = all(isinstance(each, Call) and each.function == "log" for each in info.parsed.offsets)
        rate = f" For the rate or the relative risk, give new sites a value of 1 in {exposures}." * is_logarithm
        yield f"Predictions include the offset.{rate}"
