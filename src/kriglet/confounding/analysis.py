"""A whole analysis: the fitted model, its scale check, and the tables that follow from them."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from kriglet.confounding.eligibility import reasons_not_to_check
from kriglet.confounding.finding import Effect, Finding, quoted_coefficients
from kriglet.confounding.scale_check import check_scales
from kriglet.confounding.size_limits import check_size_of_fit, check_size_of_scale_check
from kriglet.confounding.time_slices import snapshots_of
from kriglet.inference import intervals as inference
from kriglet.inference.feasibility import check_feasible
from kriglet.inference.gls import Estimate
from kriglet.inference.model import Model
from kriglet.inference.persistence import coefficient_inflation
from kriglet.inference.procedure import fit_as_specified


@dataclass(frozen=True, eq=False)
class Analysis:
    model: Model
    estimate: Estimate
    tried: Mapping[str, float]  # each covariance that the default choice fitted, with its BIC
    persistence: str | None  # found in the residuals of a model without it: "allowed for" or "ignored"
    effect: Effect | None
    findings: Mapping[str, Finding]
    not_checked: Mapping[str, str]  # the reason, for every other coefficient
    coefficients: pd.DataFrame
    parameters: pd.DataFrame
    tests: pd.DataFrame


def analyse(
    model: Model,
    check: bool,
    effect: Effect | None,
    choose: bool = False,
    try_persistent: bool = False,
    nugget: float | None = None,
) -> Analysis:
    """With `choose`, the model's covariance is only the simplest of those to choose from, with that `nugget`."""
    check_size_of_fit(pilot := model.pilot)
    check_feasible(pilot)
    if check:
        check_size_of_scale_check(pilot)
    if choose:
        chosen = {"covariance": True, "nugget": nugget != model.specification.nugget, "persistent": try_persistent}
        model = model.changed(chosen=tuple(name for name, is_chosen in chosen.items() if is_chosen))
    fitted = fit_as_specified(model if choose else model.changed(chosen=()))
    model, estimate, persistence = fitted.pilot.model, fitted.pilot.estimate, fitted.persistence
    # Persistence that the default found but did not model is allowed for in the intervals, in a simpler way.
    unmodelled = persistence if choose and try_persistent else None
    inflation = coefficient_inflation(model, estimate, unmodelled) if unmodelled else 1.0

    observations = model.observations
    names = observations.info.column_names

    findings, reasons = {}, dict.fromkeys(range(len(names)), "the check was turned off")
    if check:
        snapshots = snapshots_of(model, estimate.process)
        reasons = reasons_not_to_check(observations, snapshots)
        covariates = [j for j in range(len(names)) if j not in reasons]
        if covariates:
            findings = check_scales(model, estimate.process, snapshots, covariates, unmodelled)
        reasons |= {j: "no spatial structure" for j in covariates if j not in findings}
    named = {names[j]: finding for j, finding in findings.items()}

    joint = {t.name: t.columns for t in observations.info.terms if len(t.columns) > 1 or t.kind == "factor"}
    final, design = fitted.estimate, fitted.model.observations.design
    return Analysis(
        model=fitted.model,
        estimate=fitted.estimate,
        tried=fitted.tried,
        persistence="allowed for" if unmodelled else "ignored" if persistence else None,
        effect=effect,
        findings=named,
        not_checked={names[j]: reasons[j] for j in sorted(reasons)},
        coefficients=quoted_coefficients(
            inference.coefficient_table(final, names, len(design), inflation), named, effect
        ),
        parameters=inference.parameter_table(final, model.nodes),
        tests=inference.joint_tests(final, joint, design),
    )
