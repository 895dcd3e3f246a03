"""A whole analysis: the fitted model, its scale check, and the tables that follow from them."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from kriglet.confounding.eligibility import reasons_not_to_check
from kriglet.confounding.finding import Effect, Finding, quoted_coefficients
from kriglet.confounding.scale_check import check_scales
from kriglet.confounding.size_limits import check_size_of_fit, check_size_of_scale_check
from kriglet.confounding.time_slices import snapshots_of
from kriglet.covariances.matern import Matern
from kriglet.inference import intervals as inference
from kriglet.inference.chance_field import without_chance_field
from kriglet.inference.choice import Candidate, choose_covariance
from kriglet.inference.feasibility import check_feasible
from kriglet.inference.gls import Estimate
from kriglet.inference.model import Model
from kriglet.inference.persistence import Persistence, coefficient_inflation
from kriglet.inference.refinement import fit_after_pilot, fit_model
from kriglet.inference.repeated_rows import without_copied_rows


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
    solver, pilot = model.specification.solver, model.pilot
    check_size_of_fit(pilot)
    check_feasible(pilot)
    if check:
        check_size_of_scale_check(pilot)
    model, may_persist = without_copied_rows(pilot), try_persistent and pilot is model
    best = Candidate(*fit_model(model))
    tried: dict[str, float] = {}
    persistence = None if model.specification.persistent else Persistence.of(best.model, best.estimate)
    if choose:
        addable = may_persist and persistence is not None and model.stations.can_persist(best.model.system)
        best, tried = choose_covariance(best, Matern() if addable else None, nugget)
        if best.model.specification.persistent:
            persistence = None
    model, estimate = best.model, without_chance_field(best.model, best.estimate)
    final_model, final = fit_after_pilot(model, estimate, solver)
    # Persistence that the default found but did not model is allowed for in the intervals, in a simpler way.
    unmodelled = persistence if choose and try_persistent else None
    inflation = coefficient_inflation(model, estimate, unmodelled) if unmodelled else 1.0

    observations = model.observations
    names, rows = observations.info.column_names, len(observations.response)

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
    return Analysis(
        model=final_model,
        estimate=final,
        tried=tried,
        persistence="allowed for" if unmodelled else "ignored" if persistence else None,
        effect=effect,
        findings=named,
        not_checked={names[j]: reasons[j] for j in sorted(reasons)},
        coefficients=quoted_coefficients(inference.coefficient_table(final, names, rows, inflation), named, effect),
        parameters=inference.parameter_table(final, model.nodes),
        tests=inference.joint_tests(final, joint, rows),
    )
