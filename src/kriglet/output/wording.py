"""What a fit found, assumed and should be read with, in plain sentences."""

from collections.abc import Iterator

from kriglet.confounding.analysis import Analysis
from kriglet.confounding.finding import DEPENDS, STABLE
from kriglet.covariances.names import DEPENDENCES, kind_of
from kriglet.data.naming import listing
from kriglet.domains.area_graph import AreaGraph
from kriglet.domains.discretised import TOLERATED_ERROR
from kriglet.estimation.choice import FEWEST_ROWS
from kriglet.estimation.gls import LEAST_SPATIAL_GAIN
from kriglet.output.outliers import outlier_notes
from kriglet.output.smooth_residuals import smoothness_notes
from kriglet.prediction.validation import CrossValidation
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


def significant(value: float, digits: int = 3) -> str:
    """Rounded for reading, without an exponent for everyday sizes."""
    return f"{value:.0f}" if 10 ** (digits - 1) <= abs(value) < 1e7 else f"{value:.{digits}g}"


def distance_units(analysis: Analysis) -> str:
    coords = ", ".join(analysis.model.observations.recipe.coords)
    if analysis.model.observations.recipe.areas:
        return "steps between neighbours"
    return "km" if analysis.model.specification.domain.geographic else f"units of {coords}"


def effects(analysis: Analysis) -> Iterator[str]:
    """A sentence for each term. One that shares a variable with another, as in an interaction, has no plain reading."""
    recipe, entangled = analysis.model.observations.recipe, []
    for term in (term for term in recipe.terms if term.kind != "intercept"):
        if any(term.variables & other.variables for other in recipe.terms if other is not term):
            entangled.append(term.name)
        elif term.name in analysis.tests.index:
            p = analysis.tests.loc[term.name, "p"]
            differs = "differs" if p < 0.05 else "does not clearly differ"
            yield f"{recipe.response_name} {differs} with {term.name} ({_p_value('p', p)})."
        else:
            yield _slope(analysis, recipe.column_names[term.columns[0]])
    if entangled:
        yield f"{listing(entangled, 10)} share variables, so their coefficients must be read together."


def _slope(analysis: Analysis, name: str) -> str:
    row, response = analysis.coefficients.loc[name], analysis.model.observations.recipe.response_name
    slope, lower, upper = (significant(row[column]) for column in ("estimate", "lower", "upper"))
    sentence = f"The data do not settle whether {response} rises or falls with {name}"
    if row["lower"] > 0 or row["upper"] < 0:
        sentence = f"{response} is {'higher' if row['lower'] > 0 else 'lower'} where {name} is higher"
    sentence += f": the slope is {slope} for each unit (95% interval {lower} to {upper})."
    if row["verdict"] == DEPENDS:
        scale = "between near sites" if analysis.effect == "fine" else "over wide areas"
        sentence += f" That is the slope {scale}; it changes with scale."
    elif name in analysis.not_checked:
        sentence += " It was not checked across scales."
    return sentence


def dependence(analysis: Analysis) -> Iterator[str]:
    estimates = analysis.parameters["estimate"]
    reaches = estimates[estimates.index.map(kind_of) == "practical_range"]
    if len(reaches) and analysis.estimate.spatial_gain >= LEAST_SPATIAL_GAIN:
        reach = f"{significant(float(f'{reaches.max():.2g}'))} {distance_units(analysis)}"
        yield f"What the terms leave unexplained is alike at near sites, up to a distance of about {reach}."


def holding_out(validation: CrossValidation) -> str:
    return "leave-one-out" if validation.folds == len(validation.predictions) else f"{validation.folds}-fold"


def accuracy(validation: CrossValidation) -> str:
    scores, table = validation.scores, validation.predictions.dropna()
    return (
        f"Each of {len(table):,} rows was predicted from other rows, by {holding_out(validation)} cross-validation. "
        f"The typical miss (RMSE) is {significant(scores['rmse'])}, against a standard deviation of "
        f"{significant(table['observed'].std())} in {table.attrs['scale']}, and the 95% intervals hold "
        f"{scores['coverage']:.1%} of the values."
    )


def _p_value(name: str, p: float) -> str:
    return f"{name} < 0.001" if p < 0.001 else f"{name} = {p:.2g}"


def scale_findings(analysis: Analysis) -> list[str]:
    sentences, spanned = [], False
    for name in analysis.findings:
        row = analysis.coefficients.loc[name]
        fine, broad = (
            f"{significant(row[which])} ({significant(row[f'{which}_lower'])} to {significant(row[f'{which}_upper'])})"
            for which in ("gls", "broad")
        )
        test = _p_value("scale_p", row["scale_p"])
        if row["verdict"] == STABLE:
            sentences.append(f"{name} is stable: its slope over wide areas, {broad}, agrees with GLS ({test}).")
            continue
        spanned = True
        verdict = "depends on scale" if row["verdict"] == DEPENDS else "may or may not have one slope at all scales"
        sentences.append(f"{name} {verdict} ({test}). Over wide areas: {broad}. Between near sites (GLS): {fine}.")

    if analysis.effect and analysis.findings:
        which = "wide areas" if analysis.effect == "broad" else "near sites"
        sentences.append(f"The table quotes the slope for {which}, as you chose with effect={analysis.effect}.")
    elif spanned:
        sentences += [
            "Data cannot say which of the two slopes is the effect, so the table's interval spans both.",
            "Quote the slope over wide areas (effect=broad) if the response follows the covariate's surroundings, "
            "or the covariate is noisy, or smoother than what really acts.",
            "Quote the slope between near sites (effect=fine) if the covariate acts at the site itself and is well "
            "measured there, while something unmeasured may vary with it over wide areas.",
        ]

    by_reason: dict[str, list[str]] = {}
    recipe = analysis.model.observations.recipe
    for term in recipe.terms:
        reason = analysis.not_checked.get(recipe.column_names[term.columns[0]])
        if reason and term.kind != "intercept":
            by_reason.setdefault(reason, []).append(term.name)
    return sentences + [f"Not checked: {listing(names, 10)} ({reason})." for reason, names in by_reason.items()]


def next_steps(analysis: Analysis) -> Iterator[str]:
    if (analysis.coefficients["verdict"] == DEPENDS).any():
        yield "fit.refit_smoothed(), or kriglet refit, fits again with the smoothing that the check estimated."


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
    yield from outlier_notes(analysis)
    yield from smoothness_notes(analysis)
    has_no_field = estimate.at_bounds.get("variance") == "lower"
    for name, side in ({"variance": "lower"} if has_no_field else estimate.at_bounds).items():
        meaning = _AT_BOUND.get((kind_of(name), side), "the data do not settle it")
        if name == "nugget" and analysis.model.nodes and process.matern_shapes and process.values[name]:
            meaning = "it is no more than the variation that the field has between the nodes"
        shown = "anisotropy" if kind_of(name) == "stretch" else "dependence" if name in DEPENDENCES else name
        yield f"The {shown} is at its {side} bound: {meaning}."
    model, rows = analysis.model, analysis.model.observations
    yield from model.remarks(rows.coordinates, rows.rows)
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


def assumptions(analysis: Analysis) -> Iterator[str]:
    recipe = analysis.model.observations.recipe
    process = analysis.estimate.process
    kinds = {kind_of(name) for name in process.values}
    alike = ["place"] * (not recipe.drivers) + ["direction"] * ("stretch" not in kinds)
    error = "a Gaussian field" + (f", the same in every {' and '.join(alike)}," if alike else "")
    if analysis.model.nodes:
        error = "a Whittle-Matérn field on the domain" if "range" in kinds else "an autoregression among neighbours"
    if analysis.model.specification.nugget != 0:
        error += " plus independent noise (the nugget)"
    if recipe.error_variance:
        error += f" and the known variances in {recipe.error_variance}"
    yield f"The error is assumed to be {error.removesuffix(',')}."
    if _tapering(analysis):
        yield "The coefficients' errors allow for the taper. Any choice by BIC or scale check is made without it."
    if recipe.replicate:
        yield "Replicates are independent" + (", but for the persistent part." if process.persistent else ".")
    is_extensible = analysis.model.specification.domain.is_extensible
    if is_extensible and len(analysis.tried) == 1 and len(analysis.model.observations.response) >= FEWEST_ROWS:
        yield "Neither anisotropy nor a second component promised a better BIC."
    if "anisotropy_angle" in analysis.parameters.index:
        yield "The anisotropy's angle is the bearing of the longest range; ranges are geometric means over directions."
    if recipe.drivers:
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
    if any(term.kind == "smoothed" for term in recipe.terms):
        yield "GLS intervals take the smoothing as known, so they are too narrow if it was chosen from these data."
    if recipe.response_log:
        yield f"Predictions are of {recipe.response_name}, unless you ask for the original scale."
