"""From covariance objects to parameters, and back."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from kriglet.covariances import anisotropy
from kriglet.covariances.autoregressions import BYM2, CAR, SAR
from kriglet.covariances.covariance import Anisotropy, Covariance, Family, Sum
from kriglet.covariances.evaluation.terms import MOST_AXES
from kriglet.covariances.matern import Matern
from kriglet.covariances.parameters import (
    NUGGET,
    RANGE_BY,
    TIME_RANGE,
    VARIANCE_BY,
    Given,
    Kind,
    Parameter,
    join_components,
    of_effect,
    split_components,
)
from kriglet.covariances.wendland import Wendland
from kriglet.errors import InputError
from kriglet.io.naming import listing


def family_of(kinds: Collection[Kind]) -> type[Family]:
    """The first family that has all of a component's parameters."""
    own = set(kinds) - {TIME_RANGE}
    return next(family for family in (CAR, SAR, BYM2, Matern, Wendland) if own <= set(family.KINDS.values()))


def covariance_covariates(covariance: Covariance) -> list[Parameter]:
    """The parameters of non-stationarity, each of which names a column."""
    found = (
        kind.of(column=column)
        for kind in (VARIANCE_BY, RANGE_BY)
        for part in covariance.components
        for column in getattr(part, kind.key)
    )
    return list(dict.fromkeys(found))


def check_valid(covariance: Covariance, axes: int) -> None:
    """Refuse what is no covariance on so many axes of space and time."""
    if axes > MOST_AXES:
        raise InputError(
            "Sites all over the globe can have a depth or a time, but not both. Fit one region at a time, or make "
            "each period a replicate."
        )
    # Joining sites of different ranges needs a correlation that is valid in every dimension.
    dimension = math.inf if any(part.range_by for part in covariance.components) else axes
    for part in covariance.components:
        part.check_dimension(dimension)


def parameters_of(
    covariance: Covariance, nugget: float | None, stretches: Sequence[Kind] = (), has_time: bool = False
) -> dict[Parameter, Any]:
    """None marks what is to be estimated. `stretches` are those that the domain allows."""
    parts = covariance.components
    parameters = join_components([part.own_parameters for part in parts], {})
    if has_time:
        parameters |= {TIME_RANGE.of(k): part.time_range for k, part in enumerate(parts)}
    elif any(part.time_range for part in parts):
        raise InputError("The covariance has a time_range, so the fit needs time= to name the column of times.")
    for asked in {part.anisotropic for part in parts} - {False}:
        if not stretches:
            raise InputError("Sites on a line have only one direction, so the covariance cannot be anisotropic.")
        given = _stretches_of(asked, stretches) if isinstance(asked, Anisotropy) else dict.fromkeys(stretches)
        parameters |= {kind.of(): value for kind, value in given.items()}
    return parameters | dict.fromkeys(covariance_covariates(covariance)) | {NUGGET.of(): nugget}


def _stretches_of(asked: Anisotropy, allowed: Sequence[Kind]) -> dict[Kind, float | None]:
    """Level layers have no slopes among their parameters. Beside an estimated vertical ratio, nor has anything idle."""
    values = anisotropy.stretches(**vars(asked))
    active = {kind for kind, value in values.items() if value != anisotropy.neutral(kind)}
    if asked.dip is None and set(anisotropy.SLOPES) & set(allowed):  # a section has only one of the two
        active -= set(anisotropy.SLOPES) - set(allowed)
    if not active <= set(allowed):
        words = dict(zip(anisotropy.STRETCHES, ("ratio", "angle", "vertical", "polar", "dip", "dip"), strict=True))
        offered = listing(dict.fromkeys(words[kind] for kind in allowed))
        section = " Their dip must lie within their section." * (len(set(anisotropy.SLOPES) & set(allowed)) == 1)
        raise InputError(f"For these sites, an Anisotropy can set only its {offered}.{section}")
    is_kept = {
        **dict.fromkeys(anisotropy.HORIZONTAL, asked.vertical is not None or asked.ratio != 1),
        anisotropy.VERTICAL: True,
        anisotropy.POLAR: asked.polar != 1,
        **dict.fromkeys(anisotropy.SLOPES, asked.dip != 0),
    }
    return {kind: values[kind] for kind in allowed if is_kept[kind]}


def anisotropy_of(stretches: Mapping[Kind, float | None]) -> bool | Anisotropy:
    """What a family takes as `anisotropic`, to have just these parameters."""
    known = {kind: value for kind, value in stretches.items() if value is not None}
    if not known and stretches.keys() <= set(anisotropy.HORIZONTAL):
        return bool(stretches)
    free = stretches.keys() - known.keys()
    ratio, angle = (None, 0.0) if anisotropy.AXES in free else anisotropy.ratio_and_angle(known)
    dip, direction = (None, 0.0) if free & set(anisotropy.SLOPES) else anisotropy.dip_and_direction(known)
    vertical, polar = (stretches.get(kind, 1.0) for kind in (anisotropy.VERTICAL, anisotropy.POLAR))
    return Anisotropy(ratio, angle, vertical, dip, direction, polar)


def covariance_of(parameters: Given, effect: str = "") -> Covariance:
    """The covariance object that has an effect's parameters, apart from its nugget.

    The factors of non-stationarity are always left to be estimated.
    """
    components, shared = split_components(of_effect(parameters, effect))
    stretches = {each.kind: value for each, value in shared.items() if each.kind in anisotropy.STRETCHES}
    anisotropic = anisotropy_of(stretches)
    options: dict[str, Any] = {"anisotropic": anisotropic} if anisotropic else {}
    for kind in (VARIANCE_BY, RANGE_BY):
        options[kind.key] = [each.column for each in shared if each.kind is kind]
    parts = tuple(family_of(part).with_parameters(part, **options) for part in components)
    return parts[0] if len(parts) == 1 else Sum(parts)
