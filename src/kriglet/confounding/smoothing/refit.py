"""The same model again, with the smoothing that the scale check estimated."""

from collections import Counter
from dataclasses import replace

from kriglet.confounding.analysis import Analysis
from kriglet.confounding.blurs.heat import heat_on
from kriglet.confounding.covariate_terms import covariate_terms, is_spline
from kriglet.confounding.finding import DEPENDS, Finding
from kriglet.confounding.smoothing.band_filter import longest_length
from kriglet.confounding.smoothing.terms import smoothers
from kriglet.domains.layout import scaled
from kriglet.errors import InputError
from kriglet.formula.expressions import Call, Column, Expression
from kriglet.inference.model import Model


def smoothed_formula(analysis: Analysis) -> str:
    """The formula with each covariate that depends on scale inside `fractional`."""
    info, mismatched = analysis.model.observations.info, _mismatched(analysis)
    if not mismatched:
        return info.formula
    heat = heat_on(analysis.model.specification.domain, analysis.model.sites)
    scales = analysis.model.specification.axis_scales
    width = heat.extent(scaled(heat.chart(analysis.model.sites), scales))
    # The check blurred along the scaled axes, and the formula gives its length along the first.
    first, *others = scales or (1.0,)
    ratios = "".join(f", {axis}_ratio={first / each:.6g}" for axis, each in zip("yz", others, strict=False))

    def spelled(factor: Expression) -> str:
        if factor.text not in mismatched:
            return _as_factor(factor)
        found = mismatched[factor.text]
        # Order 0, which only removes the nugget, has no length. The margin allows for the rounding.
        length = min(found.length or 1, 0.999 * longest_length(width, found.order)) / first
        options = f"{length:.4g}, {found.order:.4g}, denoise={found.denoise}{ratios}"
        if not (isinstance(factor, Call) and is_spline(factor)):
            return f"fractional({_as_argument(factor)}, {options})"
        # A basis has several columns, so its argument is smoothed instead.
        function, rest = factor.text.split("(", 1)
        return f"{function}(fractional({factor.args[0].text}, {options}){rest.removeprefix(factor.args[0].text)}"

    terms = [":".join(map(spelled, term)) for term in info.parsed.terms if term]
    # A slope that varies or differs between groups must stay a slope on the same values as its constant part.
    random = [
        replace(term, covariate=Call(spelled(term.covariate), "fractional", (term.covariate,)))
        if term.covariate and term.covariate.text in mismatched
        else term
        for term in info.parsed.random
    ]
    rest = replace(info.parsed, random=tuple(random)).other_terms
    no_intercept = [] if () in info.parsed.terms else ["0"]
    return f"{_as_factor(info.parsed.response)} ~ {' + '.join(no_intercept + terms + rest)}"


def smoothed_model(analysis: Analysis) -> Model:
    if not _mismatched(analysis):
        raise InputError(f'No term has the verdict "{DEPENDS}", so there is no smoothing to refit with.')
    model = analysis.model
    observations = model.observations.with_formula(smoothed_formula(analysis), smoothers(model.specification.domain))
    return replace(model, observations=observations)


def _mismatched(analysis: Analysis) -> dict[str, Finding]:
    """The finding for each factor of a covariate that depends on scale."""
    names, covariates = analysis.model.observations.info.column_names, covariate_terms(analysis.model)
    owners = Counter(j for covariate in covariates for j in covariate.columns)
    mismatched: dict[str, Finding] = {}
    for covariate in covariates:
        # An interaction of two covariates has the verdict of the worse one, so it speaks for neither.
        name = names[min(covariate.columns, key=owners.__getitem__)]
        if analysis.coefficients.loc[name, "verdict"] == DEPENDS:
            mismatched |= {factor.text: analysis.findings[name] for _, factor in covariate.terms}
    return mismatched


def _as_argument(factor: Expression) -> str:
    needs_quotes = isinstance(factor, Column) and factor.text == factor.name and not factor.name.isidentifier()
    return f"`{factor.text}`" if needs_quotes else factor.text


def _as_factor(factor: Expression) -> str:
    """Bare arithmetic goes in braces, where it is not read as an algebra of terms."""
    is_plain = isinstance(factor, Column) or isinstance(getattr(factor, "function", None), str)
    return _as_argument(factor) if is_plain else f"{{{factor.text}}}"
