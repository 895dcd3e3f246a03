"""What a fit should be read with: its cautions and its assumptions, in plain sentences."""

from collections.abc import Iterator

import numpy as np

from kriglet.confounding.analysis import Analysis
from kriglet.covariances.anisotropy import AXES
from kriglet.covariances.autoregressions import LEVEL_VARIANCE, MIXING
from kriglet.covariances.matern import RANGE, SMOOTHNESS
from kriglet.covariances.names import name_of
from kriglet.covariances.parameters import NUGGET, TIME_RANGE, VARIANCE, kinds_among
from kriglet.covariances.wendland import SUPPORT
from kriglet.domains.finite_elements.discretised import TOLERATED_ERROR
from kriglet.formula.random_terms import RandomTerm
from kriglet.formula.response_scale import response_scale
from kriglet.inference.choice.extensions import FEWEST_ROWS
from kriglet.inference.choice.smooth_residuals import are_too_smooth
from kriglet.inference.gls import LEAST_SPATIAL_GAIN
from kriglet.inference.unsettled import unsettled
from kriglet.io.advice import with_advice
from kriglet.io.naming import listing
from kriglet.report import random_terms
from kriglet.report.gaps import gap_notes
from kriglet.report.outliers import outlier_notes
from kriglet.report.similar_labels import similar_label_notes

_WITHOUT_VARIANCE = {
    "group": "the groups differ no more than the rest of the model explains, so their effects and errors are all zero",
    "varying": "the slope is the same everywhere, and the range and smoothness of its field mean nothing",
    "smooth": "the curve is a straight line",
}
_PRIORS = {
    RANGE: "a reach between the sites' spacing and their extent",
    SMOOTHNESS: "a smoothness near 1",
    NUGGET: "some noise over none",
    AXES: "little anisotropy",
    TIME_RANGE: "a range in time near the span of the times or below",
}


def cautions(analysis: Analysis) -> Iterator[str]:
    estimate, process = analysis.estimate, analysis.field
    if not estimate.converged:
        yield with_advice("The search for the covariance parameters did not converge.", "Try fixing the smoothness.")
    variance = VARIANCE.of(0)
    is_faint = variance in (*process.free, *estimate.at_bounds) and estimate.spatial_gain < LEAST_SPATIAL_GAIN
    if is_faint and analysis.model.family:
        yield "The evidence that near sites are alike is weak, so the dependence is poorly determined."
    elif is_faint:
        yield (
            "The evidence that near sites are alike is weak, so the coefficients are close to those of weighted least "
            "squares and the dependence is poorly determined."
            if analysis.model.noise is not None
            else "The residuals show no spatial dependence beyond chance, so the coefficients are close to those of "
            "ordinary least squares and the covariance parameters are poorly determined."
        )
    yield from analysis.model.observations.notes
    yield from outlier_notes(analysis)
    for column, merged in analysis.model.observations.info.learned.spellings.items():
        pairs = listing(f"{label!r} as {level!r}" for label, level in merged.items())
        yield f"Labels in {column} that differ only in how they are written were merged, by taking {pairs}."
    if are_too_smooth(analysis.model, estimate):
        yield with_advice(
            "The residuals are smoother than this autoregression allows, so the intervals may be far too narrow "
            "and the scale check may raise false alarms.",
            "Try covariance=Matern(), which estimates the smoothness.",
        )
    yield from _at_bounds(analysis)
    if estimate.spatial_gain >= LEAST_SPATIAL_GAIN and (
        names := unsettled(analysis.parameters, analysis.model.sampling.extent)
    ):
        yield (
            f"The data do not settle {listing(names, 10)}, so do not quote {'them' if names[1:] else 'it'}. "
            "Predictions near the data depend little on that."
        )
    yield from random_terms.cautions(analysis)
    model, rows = analysis.model, analysis.model.observations
    yield from model.remarks(rows.coordinates, rows.table.index)
    if estimate.spatial_gain >= LEAST_SPATIAL_GAIN:
        error = max((model.specification.domain.error(*shape) for shape in process.matern_shapes), default=0)
        if error > TOLERATED_ERROR:
            yield with_advice(
                f"Between nodes this far apart, the covariance is off by up to about {100 * error:.2g}% of the "
                "variance, which the nugget partly takes up.",
                "A smaller resolution on the domain reduces that.",
            )
    yield from gap_notes(analysis)
    yield from analysis.notes
    if analysis.ignores_persistence:
        yield with_advice(
            "Residuals at the same site are alike across replicates or times, which this model ignores, so intervals "
            "are too narrow for a covariate that is also alike.",
            "Add a persistent part, or leave the covariance out.",
        )
    if model.plan.solver.alters_covariance and process.free:
        yield (
            "One-taper estimates describe the covariance times the taper. For the covariance itself they are biased, "
            "and the coefficients' intervals rest on them; the two-taper likelihood has no such bias."
        )
    if share := estimate.setting.unresolved:
        yield f"The field includes a variance of {share * process.variance:.2g} that it has between the domain's nodes."
    if (jitter := estimate.setting.jitter) * process.variance > 0.01 * process.nugget:
        yield with_advice(
            "", f"A jitter of {jitter:g} times the variance was added to the nugget, for numerical stability."
        )
    yield from similar_label_notes(rows.info)


def _at_bounds(analysis: Analysis) -> Iterator[str]:
    at_bounds, values, field = analysis.estimate.at_bounds, analysis.estimate.setting.values, analysis.field
    kinds = {term.name: term.kind for term in analysis.model.observations.info.random}
    for each, side in ((each, at_bounds[each]) for each in values if each in at_bounds):
        variance = VARIANCE.of(each.component or 0, effect=each.effect)
        if each != variance and at_bounds.get(variance) == "lower" and (each.component is not None or not each.effect):
            continue  # the rest of a field that is not there means nothing
        meaning = each.kind.meaning_at(side)
        if each.effect in kinds and each.kind.is_variance and side == "lower":
            meaning = _WITHOUT_VARIANCE[kinds[each.effect]]
        if each == NUGGET.of() and field.matern_shapes and field.nugget:
            meaning = "it is no more than the variation that the field has between the nodes"
        yield f"The {name_of(each, values)} is at its {side} bound: {meaning}."


def _crosses_replicates(analysis: Analysis, term: RandomTerm) -> bool:
    """Whether some group has rows in several replicates."""
    if term.kind != "group":
        return False
    data = analysis.model.observations
    groups, replicate_of = data.groups[:, data.info.random.index(term)], np.zeros(len(term.levels), dtype=np.intp)
    replicate_of[groups] = data.replicate
    return bool((replicate_of[groups] != data.replicate).any())


def _in_time(analysis: Analysis) -> Iterator[str]:
    """What a field on the nodes of a domain assumes about time."""
    yield "In time the field is an autoregression of order one, with the correlation exp(-|lag| / time_range)."
    values, span = analysis.estimate.setting.values, float(np.ptp(analysis.model.sampling.times))
    for k, part in enumerate(analysis.field.components):
        if part[TIME_RANGE] > span:
            variance, time_range = (name_of(kind.of(k), values) for kind in (VARIANCE, TIME_RANGE))
            yield (
                f"The {time_range} is longer than the times span, so the field is close to a random walk. Its steps "
                f"have the variance 2 {variance} / {time_range} = {2 * part[VARIANCE] / part[TIME_RANGE]:.3g} for "
                "each unit of time."
            )


def _priors(analysis: Analysis) -> Iterator[str]:
    estimate = analysis.estimate
    kinds = kinds_among(each for each in estimate.setting.free if each.kind is not NUGGET or not each.effect)
    if estimate.log_prior is not None and (beliefs := [belief for kind, belief in _PRIORS.items() if kind in kinds]):
        yield with_advice(
            f"The covariance has weak priors, which favour {listing(beliefs, 10)}.",
            "A covariance that you give is fitted by likelihood alone.",
        )
    if estimate.alternatives:
        yield "Predictions are averaged over covariances that the data allow, so their errors include that doubt."


def assumptions(analysis: Analysis) -> Iterator[str]:
    info = analysis.model.observations.info
    process = analysis.field
    kinds = kinds_among(process.values)
    alike = ["place"] * (not info.covariance_columns) + ["direction"] * (not process.stretches)
    error = "a Gaussian field" + (f", the same in every {' and '.join(alike)}," if alike else "")
    if analysis.model.nodes:
        error = "a Whittle-Matérn field on the domain" if RANGE in kinds else "an autoregression among neighbours"
    if analysis.model.specification.nugget != 0:
        error += " plus independent noise (the nugget)"
    if info.error_variance:
        error += f" and the known variances in {info.error_variance}"
    is_latent = analysis.model.family and not analysis.model.family.is_plain
    subject = "What the terms leave of the linear predictor" if is_latent else "The error"
    yield f"{subject} is assumed to be {error.removesuffix(',')}."
    yield from _priors(analysis)
    if analysis.model.nodes and process.has_time:
        yield from _in_time(analysis)
    yield from random_terms.assumptions(analysis)
    solver = analysis.model.plan.solver
    if solver.alters_covariance or not solver.weighs_by_factor:
        yield "The coefficients' errors allow for the taper. Any choice by BIC or scale check is made without it."
    if info.replicate:
        shared = ["the persistent part"] * bool(analysis.model.specification.persistent)
        shared += [term.name for term in info.random if term.kind == "varying" or _crosses_replicates(analysis, term)]
        yield "Replicates are independent" + (f", but for {listing(shared, 10)}." if shared else ".")
    is_extensible = analysis.model.specification.domain.is_extensible
    if is_extensible and len(analysis.tried) == 1 and len(analysis.model.observations.response) >= FEWEST_ROWS:
        yield "Neither anisotropy nor a second component promised a better BIC."
    if "anisotropy_angle" in analysis.parameters.index:
        yield "The anisotropy's angle is the bearing of the longest range; ranges are geometric means over directions."
    if "dip" in analysis.parameters.index:
        unit = "be in metres" if analysis.model.specification.domain.geographic else "have the others' unit"
        yield f"The dip takes {info.coords[2]} to {unit} and to point up. For a depth, its direction is reversed."
    if info.covariance_columns:
        yield "variance_by and range_by are the factors for one standard deviation of their column."
    lengths = " or ".join(f"variance / {kind}^(2 smoothness)" for kind in (RANGE, SUPPORT) if kind in kinds)
    if lengths:
        in_theory = " in flat, unbounded space" * analysis.model.specification.domain.is_bounded
        is_listed = analysis.parameters.index.str.startswith("microergodic").any()
        yield with_advice(
            f"At the practical range the correlation is 0.05{in_theory}.", f"Microergodic: {lengths}." * int(is_listed)
        )
    if LEVEL_VARIANCE in kinds:
        yield "Each connected piece, in each replicate, has its own level. The intercept is the mean of such levels."
    elif kinds - {MIXING} == {VARIANCE, NUGGET}:
        yield "The intrinsic field is centred on each connected piece, so the intercept is these areas' own level."
    if process.values.get(MIXING.of(0)) == 1 and analysis.model.specification.nugget is None:
        yield (
            "With one row for each area, BYM2's unstructured part cannot be told from the nugget, which then holds "
            "both. Known sampling variances, as error_variance, tell an area's own effect from noise."
        )
    if any(term.kind == "smoothed" for term in info.terms):
        yield "GLS intervals take the smoothing as known, so they are too narrow if it was chosen from these data."
    if response_scale(info.parsed.response):
        yield with_advice("", f"Predictions are of {info.response_name}, unless you ask for the original scale.")
