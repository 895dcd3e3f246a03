"""The family of a response as a part of a saved model, and back."""

from typing import Any

import numpy as np

from kriglet.covariances.names import FAMILY
from kriglet.errors import InputError
from kriglet.formula.observations import Observations
from kriglet.inference.gls import Estimate
from kriglet.inference.model import Model
from kriglet.model.families.family import Family
from kriglet.model.families.kinds import DEGREES_OF_FREEDOM, POWER
from kriglet.model.families.names import part_named
from kriglet.storage import schema

_RANGES = {POWER: (1.0, 2.0), DEGREES_OF_FREEDOM: (2.0, np.inf)}


def saved_family(model: Model) -> dict[str, Any]:
    """The keys that a saved response has for it."""
    family = model.family or part_named("gaussian")
    assert isinstance(family, Family)
    fixed = {kind.key: value for kind, value in family.values.items()}
    return {"family": family.name, "link": family.link.name, "fixed": fixed}


def loaded_family(saved: schema.Response) -> Family | None:
    try:
        family = part_named(saved.family, saved.link)
    except (KeyError, InputError):
        raise schema.Unsupported(f"the family {saved.family!r} with the link {saved.link!r}") from None
    if family.is_plain and saved.rows.censoring is None:
        return None
    kinds = {kind.key: kind for kind in family.kinds}
    return family.at({kinds[key]: value for key, value in saved.fixed.items()})


def check_family(model: Model, estimate: Estimate) -> None:
    working, (count, terms) = estimate.working, model.observations.design.shape
    if (working is None) != (model.family is None):
        raise ValueError("its family and its posterior do not fit together")
    if working is None:
        return
    shapes = {"coefficients": (terms,), "covariance_root": (terms, terms)}
    is_sound = all(
        each.dtype == np.float64 and each.shape == shapes.get(name, (count,)) for name, each in vars(working).items()
    )
    needed = (working.response, working.noise, working.coefficients, working.covariance_root)
    if not (is_sound and all(np.isfinite(each).all() for each in needed) and working.noise.min() >= 0):
        raise ValueError("its posterior is not that of a fit")
    for each in (each for each in estimate.setting.values if each.effect == FAMILY):
        lowest, highest = _RANGES.get(each.kind, (0.0, np.inf))
        if not lowest < estimate.setting.values[each] < highest:
            raise ValueError(f"its {each.kind} is out of range")


def check_parts(rows: Observations, presence: Model, positive: Model) -> None:
    """Whether the two parts of a delta model were both fitted to these rows."""
    is_present = rows.response > 0
    if not (
        presence.family == part_named("binomial")
        and np.array_equal(presence.observations.response, is_present)
        and np.array_equal(positive.observations.design, rows.design[is_present])
    ):
        raise ValueError("its two parts are not of the same data")
