"""The steps of a fit, from a model as it was specified to all that a result holds."""

import pandas as pd

from kriglet.confounding.analysis import Analysis, joined
from kriglet.confounding.finding import DEPENDS, INCONCLUSIVE, Effect
from kriglet.confounding.intercept import with_central_intercept
from kriglet.confounding.quoting import quote
from kriglet.confounding.scale_check import ScaleCheck, check_scales
from kriglet.confounding.size_limits import check_size_of_fit, check_size_of_scale_check
from kriglet.confounding.smoothing.refit import smoothed_model
from kriglet.inference.effect_tests import effect_tests
from kriglet.inference.feasibility import check_feasible
from kriglet.inference.intervals import coefficient_table, joint_tests
from kriglet.inference.model import Model
from kriglet.inference.moving_coefficients import with_moving_coefficients
from kriglet.inference.overdispersion import fit_with_best_overdispersion
from kriglet.inference.parameter_table import parameter_table
from kriglet.inference.persistence import residuals_persist
from kriglet.inference.procedure import parts_of_delta
from kriglet.inference.sandwich import with_sandwich
from kriglet.model.families.delta import Delta
from kriglet.prediction.gap_weights import with_stacking


def analyse(model: Model, check: bool, effect: Effect | None) -> Analysis:
    if isinstance(model.family, Delta):
        return joined(model, {name: analyse(part, check, effect) for name, part in parts_of_delta(model).items()})

    # Refuse what cannot be done, before any long work.
    check_size_of_fit(pilot := model.pilot)
    check_feasible(pilot)
    if check:
        check_size_of_scale_check(pilot)

    amends = check and effect != "fine"  # Otherwise predictions are those of plain universal kriging.

    # Choose what was left open, maximise the likelihood, and allow for the solver's approximation.
    fitted = fit_with_best_overdispersion(model, amends)
    model, estimate = fitted.model, with_sandwich(fitted.model, fitted.estimate)
    estimate = with_moving_coefficients(model, estimate) if model.family else estimate

    # Ask of each covariate whether one slope serves all scales. That needs a true likelihood, so it uses the pilot.
    info, design = model.observations.info, model.observations.design
    scales = ScaleCheck(dict.fromkeys(range(design.shape[1]), "the check was turned off"))
    working, on_link_scale = fitted.pilot.model.working(fitted.pilot.estimate)
    if check:
        scales = check_scales(working, on_link_scale.setting)
    gls = coefficient_table(estimate, info.column_names, len(design))
    coefficients, findings = quote(gls, scales, effect)

    # Learn what serves a map in gaps, where neither the slopes nor the constant between near sites need hold.
    if amends:
        estimate = with_stacking(model, estimate, coefficients["verdict"].isin([DEPENDS, INCONCLUSIVE]).any())
        coefficients = with_central_intercept(coefficients, model, estimate, gls["df"])

    # Make the tables.
    joint = {term.name: term.columns for term in info.terms if len(term.columns) > 1 or term.kind == "factor"}
    return Analysis(
        model=model,
        estimate=estimate,
        tried=fitted.tried,
        ignores_persistence="persistent" not in model.specification.chosen
        and residuals_persist(working, on_link_scale),
        effect=effect,
        findings=findings,
        not_checked={info.column_names[j]: scales.reasons[j] for j in sorted(scales.reasons)},
        coefficients=coefficients,
        parameters=parameter_table(estimate, model),
        tests=pd.concat([joint_tests(estimate, joint, design), effect_tests(model, estimate)]),
        scales=scales,
    )


def refit_smoothed(analysis: Analysis, check: bool) -> Analysis:
    """A covariance that was chosen to fit the mismatch is chosen again."""
    return analyse(smoothed_model(analysis), check, None)
