"""What a fit should be read with: its cautions and its assumptions, in plain sentences."""

from collections.abc import Iterator

from kriglet.confounding.analysis import Analysis
from kriglet.covariances.names import DEPENDENCES, kind_of
from kriglet.domains.finite_elements.discretised import TOLERATED_ERROR
from kriglet.domains.lattice.area_graph import AreaGraph
from kriglet.inference.choice import FEWEST_ROWS
from kriglet.inference.gls import LEAST_SPATIAL_GAIN
from kriglet.inference.smooth_residuals import are_too_smooth
from kriglet.io.naming import listing
from kriglet.report.outliers import outlier_notes
from kriglet.report.similar_labels import similar_label_notes
from kriglet.solvers.tapered.taper import Tapered

_AT_BOUND = {
    ("nugget", "lower"): "the data show no such independent noise",
    ("variance", "lower"): "its range and smoothness mean nothing",
    ("variance", "upper"): "it acts as a smooth trend",
    ("range", "lower"): "it cannot be told from independent noise",
    ("range", "upper"): "it trades off against the variance, and the data say little about the intercept",
    ("support", "lower"): "it cannot be told from independent noise",
    ("support", "upper"): "it trades off against the variance, and the data say little about the intercept",
    ("smoothness", "lower"): "it is as rough as its family allows, and may be rougher still",
    ("smoothness", "upper"): "it may be smoother still",
    ("time_range", "lower"): "different times are as good as independent",
    ("time_range", "upper"): "it hardly changes over time",
}


def _tapering(analysis: Analysis) -> str | None:
    solver = analysis.model.specification.solver
    return solver.likelihood if isinstance(solver, Tapered) and solver.taper else None


def cautions(analysis: Analysis) -> Iterator[str]:
    estimate, process = analysis.estimate, analysis.estimate.process
    if not estimate.converged:
        yield "The search for the covariance parameters did not converge. Try fixing the smoothness."
    if "variance" in (*process.free, *estimate.at_bounds) and estimate.spatial_gain < LEAST_SPATIAL_GAIN:
        yield (
            "The residuals show no spatial dependence beyond chance, so the coefficients are close to those of "
            "ordinary least squares and the covariance parameters are poorly determined."
        )
    yield from analysis.model.observations.notes
    yield from outlier_notes(analysis)
    for column, merged in analysis.model.observations.info.learned.spellings.items():
        pairs = listing(f"{label!r} as {level!r}" for label, level in merged.items())
        yield f"Labels in {column} that differ only in how they are written were merged, by taking {pairs}."
    if are_too_smooth(analysis.model, estimate):
        yield (
            "The residuals are smoother than this autoregression allows, so the intervals may be far too narrow "
            "and the scale check may raise false alarms. Try covariance=Matern(), which estimates the smoothness."
        )
    has_no_field = estimate.at_bounds.get("variance") == "lower"
    for name, side in ({"variance": "lower"} if has_no_field else estimate.at_bounds).items():
        meaning = _AT_BOUND.get((kind_of(name), side), "the data do not settle it")
        if name == "nugget" and analysis.model.nodes and process.matern_shapes and process.values[name]:
            meaning = "it is no more than the variation that the field has between the nodes"
        shown = "anisotropy" if kind_of(name) == "stretch" else "dependence" if name in DEPENDENCES else name
        yield f"The {shown} is at its {side} bound: {meaning}."
    model, rows = analysis.model, analysis.model.observations
    yield from model.remarks(rows.coordinates, rows.table.index)
    if model.nodes and estimate.spatial_gain >= LEAST_SPATIAL_GAIN:
        error = max((model.nodes.error(*shape) for shape in process.matern_shapes), default=0)
        if error > TOLERATED_ERROR:
            yield (
                f"Between nodes this far apart, the covariance is off by up to about {100 * error:.2g}% of the "
                "variance, which the nugget partly takes up. A smaller resolution on the domain reduces that."
            )
    if analysis.persistence == "ignored":
        yield (
            "Residuals at the same site are alike across replicates or times, which this model ignores, so intervals "
            "are too narrow for a covariate that is also alike. Add a persistent part, or leave the covariance out."
        )
    elif analysis.persistence:
        yield (
            "Residuals at the same site are alike across replicates or times. That is not modelled (too "
            "many sites, a taper, or no gain in BIC), so the coefficients' intervals were widened to allow for it; "
            "joint tests and predictions were not."
        )
    if _tapering(analysis) == "one-taper" and process.free:
        yield (
            "One-taper estimates describe the covariance times the taper. For the covariance itself they are biased, "
            "and the coefficients' intervals rest on them; the two-taper likelihood has no such bias."
        )
    if process.jitter * process.variance > 0.01 * process.values["nugget"]:
        yield f"A jitter of {process.jitter:g} times the variance was added to the nugget, for numerical stability."
    yield from similar_label_notes(rows.info)


def assumptions(analysis: Analysis) -> Iterator[str]:
    info = analysis.model.observations.info
    process = analysis.estimate.process
    kinds = {kind_of(name) for name in process.values}
    alike = ["place"] * (not info.drivers) + ["direction"] * ("stretch" not in kinds)
    error = "a Gaussian field" + (f", the same in every {' and '.join(alike)}," if alike else "")
    if analysis.model.nodes:
        error = "a Whittle-Matérn field on the domain" if "range" in kinds else "an autoregression among neighbours"
    if analysis.model.specification.nugget != 0:
        error += " plus independent noise (the nugget)"
    if info.error_variance:
        error += f" and the known variances in {info.error_variance}"
    yield f"The error is assumed to be {error.removesuffix(',')}."
    if _tapering(analysis):
        yield "The coefficients' errors allow for the taper. Any choice by BIC or scale check is made without it."
    if info.replicate:
        yield "Replicates are independent" + (", but for the persistent part." if process.persistent else ".")
    is_extensible = analysis.model.specification.domain.is_extensible
    if is_extensible and len(analysis.tried) == 1 and len(analysis.model.observations.response) >= FEWEST_ROWS:
        yield "Neither anisotropy nor a second component promised a better BIC."
    if "anisotropy_angle" in analysis.parameters.index:
        yield "The anisotropy's angle is the bearing of the longest range; ranges are geometric means over directions."
    if info.drivers:
        yield "variance_by and range_by are the factors for one standard deviation of their column."
    lengths = " or ".join(f"variance / {kind}^(2 smoothness)" for kind in ("range", "support") if kind in kinds)
    if lengths:
        in_theory = " in flat, unbounded space" if analysis.model.nodes else ""
        yield f"At the practical range the correlation is 0.05{in_theory}. Microergodic: {lengths}."
    if not kinds & {"smoothness", *DEPENDENCES} and isinstance(graph := analysis.model.nodes, AreaGraph):
        yield (
            "The intrinsic model leaves the overall level free, so the intercept has no meaningful interval."
            if graph.has_free_levels
            else "The intrinsic field is centred on each connected piece, so the intercept is these areas' own level."
        )
    if any(term.kind == "smoothed" for term in info.terms):
        yield "GLS intervals take the smoothing as known, so they are too narrow if it was chosen from these data."
    if info.response_log:
        yield f"Predictions are of {info.response_name}, unless you ask for the original scale."
