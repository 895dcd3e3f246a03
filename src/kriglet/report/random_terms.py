"""Notes on groups, varying slopes and smooths: what the data cannot tell of them, and what they assume."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from kriglet.confounding.analysis import Analysis
from kriglet.covariances.names import PERSISTENT
from kriglet.covariances.parameters import NUGGET, Parameter
from kriglet.formula.roles import RandomKind
from kriglet.inference.intervals import parameter_covariance
from kriglet.io.naming import listing

_FEWEST_GROUPS = 6
_CONFOUNDED = -0.9  # the correlation between two estimates of variance at which little but their sum is known


def names_of(analysis: Analysis, kind: RandomKind) -> list[str]:
    return [term.name for term in analysis.model.observations.info.random if term.kind == kind]


def group_counts(analysis: Analysis) -> Iterator[str]:
    info = analysis.model.observations.info
    counts = {
        ":".join(factor.args[0].text for factor in written.groups): len(term.levels)
        for written, term in zip(info.parsed.random, info.random, strict=True)
        if written.groups
    }
    if counts:
        yield "Groups: " + "; ".join(f"{count:,} by {name}" for name, count in counts.items())


def cautions(analysis: Analysis) -> Iterator[str]:
    for term in analysis.model.observations.info.random:
        if term.kind == "group" and len(term.levels) < _FEWEST_GROUPS:
            yield (
                f"{term.name} has only {len(term.levels)} groups, too few to settle their variance. Predictions for a "
                "new group depend on it. If only these groups matter, make them a factor with C()."
            )
    yield from _confounded(analysis)


def _confounded(analysis: Analysis) -> Iterator[str]:
    """Variances that trade off against each other, as when most groups have one row, or each is a patch of sites."""
    terms, free = {term.name for term in analysis.model.observations.info.random}, analysis.estimate.setting.free
    if not terms:
        return
    covariance = parameter_covariance(analysis.estimate)
    errors = np.sqrt(covariance.diagonal())
    variances = [k for k, each in enumerate(free) if each.kind.is_variance]
    for one, other in combinations(variances, 2):
        pair = free[one], free[other]
        is_relevant = pair[0].effect != pair[1].effect and terms & {each.effect for each in pair}
        if is_relevant and covariance[one, other] < _CONFOUNDED * errors[one] * errors[other]:
            yield (
                f"The data can hardly tell {_called(pair[1])} from {_called(pair[0])}: the more variance one has, "
                "the less has the other. Their sum is better known than either."
            )


def _called(variance: Parameter) -> str:
    if variance.effect:
        return "the persistent part" if variance.effect == PERSISTENT else variance.effect
    return "the nugget" if variance.kind is NUGGET else "the spatial field"


def assumptions(analysis: Analysis) -> Iterator[str]:
    info = analysis.model.observations.info
    if groups := names_of(analysis, "group"):
        yield (
            f"The effects of {listing(groups, 10)} are normal about zero, and unrelated to each other and to the "
            "covariates. A new site in an unknown group gets zero, with the groups' variance added to its error."
        )
    for term in info.random:
        covariate = info.column_names[term.fixed_column] if term.fixed_column is not None else ""
        if term.kind == "varying":
            yield (
                f"{term.name} is the coefficient of {covariate} plus a Matérn field of its own, unrelated to the "
                f"error. That field multiplies the difference of {covariate} from its mean."
            )
        elif term.kind == "smooth":
            yield (
                f"{term.name} is a penalised cubic spline, straight beyond the data. The coefficient of {covariate} is "
                "the slope of the line closest to the curve. The term's variance measures the departure from that line."
            )
    if info.parsed.offsets:
        yield f"The coefficient of {listing((each.text for each in info.parsed.offsets), 10)} is fixed at 1."
