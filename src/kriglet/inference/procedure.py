"""All the steps from a specification to its estimates. A fit takes them once, and cross-validation for each fold."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from kriglet.covariances.matern import Matern
from kriglet.covariances.on_domain import simplest_covariance
from kriglet.errors import InputError
from kriglet.inference.axis_scales import with_axis_scales, with_vertical_ratio
from kriglet.inference.chance_field import without_chance_field
from kriglet.inference.choice.candidates import Candidate, first_candidate
from kriglet.inference.choice.covariance import choose_covariance
from kriglet.inference.choice.steady import choose_steadily
from kriglet.inference.feasibility import check_feasible
from kriglet.inference.gls import Estimate
from kriglet.inference.model import Model
from kriglet.inference.persistence import can_persist, residuals_persist
from kriglet.inference.plausible import with_alternatives
from kriglet.inference.refinement import fit_after_pilot, fit_model
from kriglet.inference.repeated_rows import with_twins, without_twins
from kriglet.inference.unbounded import with_bounded_likelihood
from kriglet.model.dispersion import usual_nugget
from kriglet.model.families.delta import Delta


@dataclass(frozen=True)
class Fitted:
    model: Model
    estimate: Estimate
    pilot: Candidate  # the same covariance with a true likelihood, and on the rows from which it was estimated
    tried: Mapping[str, float]  # each covariance that the default choice fitted, with its BIC


def fit_as_specified(model: Model, amends: bool = True) -> Fitted:
    """Whatever the specification lists as chosen is chosen anew. Only one that `amends` kriging has alternatives."""
    asked, model = model.specification, _before_any_choice(model)
    pilot = model.pilot
    check_feasible(pilot)
    reported, single = (pilot, pilot) if model.family else without_twins(pilot)
    tried: dict[str, float] = {}
    if "covariance" not in asked.chosen:
        best = Candidate(*fit_model(single))
    else:
        best = first_candidate(single)
        may_persist = "persistent" in asked.chosen and can_persist(single)
        if may_persist and pilot is not model and residuals_persist(best.model, best.estimate):
            raise InputError(
                "Residuals at the same site are alike across replicates or times, and a taper cannot allow for that, "
                "so its intervals would be too narrow. Leave the solver out, or accept that with persistent=False."
            )
        persistent = Matern() if may_persist and pilot is model else None
        choose = choose_covariance if model.family else choose_steadily
        best, tried = choose(best, persistent, None if "nugget" in asked.chosen else asked.nugget)
    best = Candidate(best.model, with_bounded_likelihood(best.model, best.estimate))
    best = Candidate(best.model, without_chance_field(best.model, best.estimate))
    best = Candidate(best.model, best.model.with_working_model(best.estimate))
    if amends:
        best = Candidate(best.model, with_alternatives(best.model, best.estimate))
    final = fit_after_pilot(best.model, best.estimate, asked.solver)
    return Fitted(*(final if reported is single else with_twins(*final, reported)), best, tried)


def parts_of_delta(model: Model) -> dict[str, Model]:
    """Whether there is anything, in all rows; and how much, where there is. The offset belongs to the amount alone."""
    family, rows = model.family, model.observations
    assert isinstance(family, Delta)
    (_, presences), (is_positive, _) = family.split(rows.outcomes)
    presence = replace(rows, response=presences.values, offset=np.zeros(len(presences)))
    return {
        "presence": model.changed(family=family.presence).on_rows(presence),
        "positive": model.changed(family=family.amount).on_rows(rows.take(is_positive)),
    }


def _before_any_choice(model: Model) -> Model:
    asked = model.specification
    if "covariance" not in asked.chosen:
        return with_axis_scales(model)
    simplest = simplest_covariance(asked.domain)
    plain = replace(
        asked,
        covariance=simplest,
        nugget=usual_nugget(simplest, asked.family, model.observations) if "nugget" in asked.chosen else asked.nugget,
        persistent=None if "persistent" in asked.chosen else asked.persistent,
        axis_scales=None,
    )
    return with_vertical_ratio(
        model if plain == asked and model.metric is None else replace(model, specification=plain, metric=None)
    )
