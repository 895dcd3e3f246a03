"""From covariance objects to parameters, and back."""

import math
from collections.abc import Collection, Sequence
from typing import Any

from kriglet.covariances import anisotropy
from kriglet.covariances.autoregressions import BYM2, CAR, SAR
from kriglet.covariances.covariance import Anisotropy, Covariance, Family, Sum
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
        known = anisotropy.stretches(**vars(asked)) if isinstance(asked, Anisotropy) else {}
        if any(value != 1 and kind not in stretches for kind, value in known.items()):
            allowed = "vertical" if anisotropy.VERTICAL in stretches else "ratio and angle"
            raise InputError(f"For these sites, an Anisotropy can set only its {allowed}.")
        is_vertical_only = isinstance(asked, Anisotropy) and asked.vertical is None and asked.ratio == 1
        parameters |= {
            kind.of(): known.get(kind) for kind in ([anisotropy.VERTICAL] if is_vertical_only else stretches)
        }
    return parameters | dict.fromkeys(covariance_covariates(covariance)) | {NUGGET.of(): nugget}


def covariance_of(parameters: Given, effect: str = "") -> Covariance:
    """The covariance object that has an effect's parameters, apart from its nugget.

    The factors of non-stationarity are always left to be estimated.
    """
    components, shared = split_components(of_effect(parameters, effect))
    stretches = {each.kind: value for each, value in shared.items() if each.kind in anisotropy.STRETCHES}
    known = {kind: value for kind, value in stretches.items() if value is not None}
    anisotropic: bool | Anisotropy = bool(stretches)
    if known or list(stretches) == [anisotropy.VERTICAL]:
        anisotropic = Anisotropy(*anisotropy.ratio_and_angle(known), stretches.get(anisotropy.VERTICAL, 1.0))
    options: dict[str, Any] = {"anisotropic": anisotropic} if anisotropic else {}
    for kind in (VARIANCE_BY, RANGE_BY):
        options[kind.key] = [each.column for each in shared if each.kind is kind]
    parts = tuple(family_of(part).with_parameters(part, **options) for part in components)
    return parts[0] if len(parts) == 1 else Sum(parts)
