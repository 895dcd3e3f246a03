"""From covariance objects to named parameters, and back."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from kriglet.covariances import anisotropy, names
from kriglet.covariances.autoregressions import autoregression_of
from kriglet.covariances.covariance import Anisotropy, Covariance, Sum
from kriglet.covariances.matern import Matern
from kriglet.covariances.wendland import Wendland
from kriglet.errors import InputError


def drivers(covariance: Covariance) -> dict[str, str]:
    """The column behind each parameter of non-stationarity."""
    return {
        f"{option}:{column}": column
        for option in ("variance_by", "range_by")
        for part in covariance.components
        for column in getattr(part, option)
    }


def check_valid(covariance: Covariance, axes: int) -> None:
    """Refuse what is no covariance on so many axes of space and time."""
    # Joining sites of different ranges needs a correlation that is valid in every dimension.
    dimension = math.inf if any(part.range_by for part in covariance.components) else axes
    for part in covariance.components:
        part.check_dimension(dimension)


def named_parameters(
    covariance: Covariance, nugget: float | None, stretches: Sequence[str], has_time: bool
) -> dict[str, float | None]:
    """None marks what is to be estimated. `stretches` are those that the domain allows."""
    parts, parameters = covariance.components, covariance.parameters
    if has_time:
        suffixes = names.numbered(len(parts))
        parameters |= {f"time_range{suffix}": part.time_range for part, suffix in zip(parts, suffixes, strict=True)}
    elif any(part.time_range for part in parts):
        raise InputError("The covariance has a time_range, so the fit needs time= to name the column of times.")

    for asked in {part.anisotropic for part in parts} - {False}:
        if not stretches:
            raise InputError("Sites on a line have only one direction, so the covariance cannot be anisotropic.")
        known = anisotropy.stretches(**vars(asked)) if isinstance(asked, Anisotropy) else {}
        if any(value != 1 and name not in stretches for name, value in known.items()):
            allowed = "vertical" if anisotropy.VERTICAL in stretches else "ratio and angle"
            raise InputError(f"For these sites, an Anisotropy can set only its {allowed}.")
        is_vertical_only = isinstance(asked, Anisotropy) and asked.vertical is None and asked.ratio == 1
        parameters |= {name: known.get(name) for name in ([anisotropy.VERTICAL] if is_vertical_only else stretches)}
    return parameters | dict.fromkeys(drivers(covariance)) | {"nugget": nugget}


def covariance_of(parameters: Mapping[str, float | None]) -> Covariance:
    """The inverse, but for the nugget. The factors of non-stationarity are always left to be estimated."""
    stretches = {name: value for name, value in parameters.items() if name.startswith("stretch")}
    known = {name: value for name, value in stretches.items() if value is not None}
    anisotropic: bool | Anisotropy = bool(stretches)
    if known or list(stretches) == [anisotropy.VERTICAL]:
        level = dict.fromkeys(anisotropy.HORIZONTAL, 1.0)
        anisotropic = Anisotropy(*anisotropy.ratio_and_angle(level | known), stretches.get(anisotropy.VERTICAL, 1.0))
    shared: dict[str, Any] = {"anisotropic": anisotropic}
    for option in ("variance_by", "range_by"):
        shared[option] = [name.removeprefix(f"{option}:") for name in parameters if names.kind_of(name) == option]
    components: list[dict[str, Any]] = split_components(parameters)[0]
    if "smoothness" not in components[0]:
        return autoregression_of(components[0])
    parts = tuple((Wendland if "support" in part else Matern)(**part, **shared) for part in components)
    return parts[0] if len(parts) == 1 else Sum(parts)


def split_components(
    parameters: Mapping[str, names.Value],
) -> tuple[list[dict[str, names.Value]], dict[str, names.Value]]:
    """Each component's parameters without their suffix, and the parameters that belong to none."""
    shared, components = dict(parameters), []
    for suffix in names.suffixes(parameters):
        kinds = [kind for kind in names.OF_COMPONENT if kind + suffix in parameters]
        components.append({kind: shared.pop(kind + suffix) for kind in kinds})
    return components, shared


def join_components(
    components: Sequence[Mapping[str, names.Value]], shared: Mapping[str, names.Value]
) -> dict[str, names.Value]:
    pairs = zip(components, names.numbered(len(components)), strict=True)
    return {kind + suffix: value for part, suffix in pairs for kind, value in part.items()} | dict(shared)
