"""What a fit found of each term and of the dependence, in plain sentences."""

import math
from collections.abc import Iterator

from kriglet.confounding.analysis import Analysis
from kriglet.confounding.finding import DEPENDS, INCONCLUSIVE
from kriglet.covariances.matern import practical_range
from kriglet.covariances.parameters import NUGGET
from kriglet.inference.gls import LEAST_SPATIAL_GAIN
from kriglet.inference.unsettled import unsettled
from kriglet.io.naming import listing
from kriglet.report.scale_findings import rounded_interval, with_interval
from kriglet.wording import distance_units, p_value, significant

_SCALES = {"gls": "between near sites", "broad": "over wide areas"}


def term_findings(analysis: Analysis) -> Iterator[str]:
    """A sentence for each term. One that shares a variable with another, as in an interaction, has no plain reading."""
    info, entangled = analysis.model.observations.info, []
    parts_of_others = {term.fixed_column for term in info.random}
    for term in (term for term in info.terms if term.kind != "intercept"):
        if any(term.variables & other.variables for other in info.terms if other is not term):
            entangled.append(term.name)
        elif term.name in analysis.tests.index:
            p = analysis.tests.loc[term.name, "p"]
            differs = "differs" if p < 0.05 else "does not clearly differ"
            yield f"{info.response_name} {differs} with {term.name} ({p_value('p', p)})."
        elif term.columns[0] not in parts_of_others:
            yield _slope(analysis, info.column_names[term.columns[0]])
        elif not _has_curve(analysis, term.columns[0]):
            yield _slope(analysis, info.column_names[term.columns[0]], on_average=True)
    if entangled:
        yield f"{listing(entangled, 10)} share variables, so their coefficients must be read together."
    yield from (random_term_finding(analysis, number) for number in range(len(info.random)))


def _has_curve(analysis: Analysis, column: int) -> bool:
    """Whether a smooth of this column clearly bends. It may then rise and fall, and one slope would mislead."""
    terms = analysis.model.observations.info.random
    return any(
        term.kind == "smooth" and term.fixed_column == column and analysis.tests.loc[term.name, "p"] < 0.05
        for term in terms
    )


def random_term_finding(analysis: Analysis, number: int) -> str:
    """How much groups differ, whether a slope varies, or whether a curve bends."""
    info = analysis.model.observations.info
    term, covariate = info.random[number], info.parsed.random[number].covariate
    name = covariate.text if covariate else ""
    if term.kind == "group":
        variance = analysis.parameters.loc[f"{term.name} variance"]
        deviation, lower, upper = (significant(math.sqrt(variance[each])) for each in ("estimate", "lower", "upper"))
        quantity = f"their slope on {name}" if name else f"their level of {info.response_name}"
        groups = f"{len(term.levels):,} groups of {term.name}"
        if analysis.estimate.at_bounds.get(NUGGET.of(effect=term.name)) == "lower":
            return f"The {groups} show no difference in {quantity}."
        differ = "differ" if variance["lower"] > 0 else "may differ"
        interval = f"95% interval {lower} to {upper}"
        return f"The {groups} {differ} in {quantity}, with a standard deviation of {deviation} ({interval})."
    p = analysis.tests.loc[term.name, "p"]
    test = p_value("p", p)
    if term.kind == "varying":
        if p < 0.05 and _ends_between_sites(analysis, term.name):
            return (
                f"The slope on {name} differs from site to site ({test}), but with no spatial pattern. Noise that "
                f"grows as {name} departs from its mean would look the same."
            )
        if p < 0.05:
            return (
                f"The slope on {name} varies over space ({test}). Its coefficient is the level about which it varies."
            )
        return f"The slope on {name} does not clearly vary over space ({test}), so one slope may serve everywhere."
    if p < 0.05:
        return (
            f"The curve of {info.response_name} against {name} bends ({test}). Its coefficient is only the slope of "
            "the closest straight line, so read the curve itself."
        )
    return f"The curve of {info.response_name} against {name} does not clearly bend ({test}), so a line may serve."


def _ends_between_sites(analysis: Analysis, name: str) -> bool:
    """Whether this effect's field is as good as independent from one site to the next."""
    model = analysis.model
    effect = next(each for each in model.effects if each.name == name)
    shapes = effect.at(analysis.estimate.setting, model.nodes).process.matern_shapes
    return all(practical_range(*shape) < model.sampling.spacing / 2 for shape in shapes)


def _slope(analysis: Analysis, name: str, on_average: bool = False) -> str:
    row, response = analysis.coefficients.loc[name], analysis.model.observations.info.response_name
    sentence = f"The data do not settle whether {response} rises or falls with {name}"
    if row["lower"] > 0 or row["upper"] < 0:
        sentence = f"{response} is {'higher' if row['lower'] > 0 else 'lower'} where {name} is higher"
    which = "" if row["verdict"] != DEPENDS else "gls" if analysis.effect == "fine" else "broad"
    slope, lower, upper = rounded_interval(row, which)
    units = analysis.model.observations.info.units
    slope += f" {units[response]}" if response in units and not analysis.model.family else ""
    step = units.get(name, "unit")
    sentence += f": the {'overall ' * on_average}slope is {slope} for each {step} (95% interval {lower} to {upper})."
    if which:
        other = "broad" if which == "gls" else "gls"
        sentence += f" That is the slope {_SCALES[which]}; {_SCALES[other]} it is {with_interval(row, other)}."
    elif row["verdict"] == INCONCLUSIVE and not analysis.effect:
        sentence += " The interval allows for a sign that the slope changes with scale."
    elif name in analysis.not_checked:
        sentence += " It was not checked across scales."
    return sentence


def dependence_findings(analysis: Analysis) -> Iterator[str]:
    parameters = analysis.parameters
    reaches = parameters.loc[parameters.index.str.startswith("practical_range"), "estimate"]
    if not len(reaches) or analysis.estimate.spatial_gain < LEAST_SPATIAL_GAIN:
        return
    if reaches.idxmax() not in unsettled(parameters, analysis.model.sampling.extent):
        reach = f"{significant(float(f'{reaches.max():.2g}'))} {distance_units(analysis)}"
        yield f"What the terms leave unexplained is alike at near sites, up to a distance of about {reach}."
    elif not analysis.model.observations.info.random:  # the gain over independent errors may all be due to those
        yield "What the terms leave unexplained is alike at near sites, but the data do not settle up to what distance."
