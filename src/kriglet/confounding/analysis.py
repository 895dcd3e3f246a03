"""A whole analysis: the fitted model, its scale check, and the tables that follow from them."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from kriglet.confounding.eligibility import reasons_not_to_check
from kriglet.confounding.finding import Effect, Finding, quoted_coefficients
from kriglet.confounding.scale_check import check_scales
from kriglet.estimation import inference
from kriglet.estimation.gls import Estimate, gain_over_independence
from kriglet.estimation.model import Model


@dataclass(frozen=True, eq=False)
class Analysis:
    model: Model
    estimate: Estimate
    spatial_gain: float  # in log-likelihood, over independent errors
    effect: Effect | None
    findings: Mapping[str, Finding]
    not_checked: Mapping[str, str]  # the reason, for every other coefficient
    coefficients: pd.DataFrame
    parameters: pd.DataFrame
    tests: pd.DataFrame


def analyse(model: Model, check: bool, effect: Effect | None) -> Analysis:
    model.check_sites()
    estimate = model.estimate()
    observations = model.observations
    names, rows = observations.recipe.column_names, len(observations.response)

    findings, reasons = {}, dict.fromkeys(range(len(names)), "the check was turned off")
    if check:
        flat = model.specification.domain.flatten(model.points)
        reasons = reasons_not_to_check(observations, model.system, flat)
        covariates = [j for j in range(len(names)) if j not in reasons]
        if covariates and flat is not None:
            findings = check_scales(model, estimate.process, flat, covariates)
        reasons |= {j: "no spatial structure" for j in covariates if j not in findings}
    named = {names[j]: finding for j, finding in findings.items()}

    joint = {t.name: t.columns for t in observations.recipe.terms if len(t.columns) > 1 or t.kind == "factor"}
    return Analysis(
        model=model,
        estimate=estimate,
        spatial_gain=gain_over_independence(estimate, model.regression, model.specification.method),
        effect=effect,
        findings=named,
        not_checked={names[j]: reasons[j] for j in sorted(reasons)},
        coefficients=quoted_coefficients(inference.coefficient_table(estimate, names, rows), named, effect),
        parameters=inference.parameter_table(estimate),
        tests=inference.joint_tests(estimate, joint, rows),
    )
