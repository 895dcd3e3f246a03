"""The parameters as users read them, with their intervals."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from kriglet.arrays import Floats
from kriglet.covariances import anisotropy
from kriglet.covariances.matern import RANGE
from kriglet.covariances.names import FAMILY, name_of
from kriglet.covariances.parameters import NUGGET, VARIANCE, Given, Parameter, Values, of_effect, split_components
from kriglet.covariances.search import LinearSearch, Search, StrictSearch
from kriglet.covariances.structure import family_of
from kriglet.covariances.wendland import SUPPORT
from kriglet.formula.random_terms import RandomTerm
from kriglet.inference.gls import Estimate
from kriglet.inference.intervals import LEVEL, NORMAL_QUANTILE, parameter_covariance
from kriglet.inference.model import Model
from kriglet.inference.search.space import SearchSpace

_STEP = 1e-7
_FEWEST_DF_OF_SMOOTH = 3  # its first few functions hold nearly all of its variance
_WIDEST_MARGIN = math.log(1e4)  # a limit that is further off only says that there is none
_POSITIVE = Search(0.0, math.inf, 1.0)


class _Row(NamedTuple):
    name: str
    value: float
    scale: Search = _POSITIVE  # on whose positions the interval is symmetric


class _Angle(Search):
    """A bearing, whose interval spans at most the turn after which it repeats."""

    def position(self, value: float) -> float:
        return self.lower + (value - self.lower) % (self.upper - self.lower)

    def value(self, position: float) -> float:
        return min(max(position, self.lower), self.upper)


class _Inclination(Search):
    """Degrees below the horizontal. The interval is symmetric for the slope, which has the unit of the third axis."""

    def position(self, value: float) -> float:
        return math.tan(math.radians(value))

    def value(self, position: float) -> float:
        return max(math.degrees(math.atan(position)), self.lower)


def parameter_table(estimate: Estimate, model: Model) -> pd.DataFrame:
    """Most intervals are symmetric on the scale on which their parameter was searched for. What is fixed has none."""
    values, free = estimate.setting.values, estimate.setting.free
    given = {each: None if each in free else value for each, value in values.items()}
    space = SearchSpace(given, model.plan, 1.0, {each: values[each] for each in values if each.effect == FAMILY})
    # A nugget has no scale of its own here, so none of it counts as rounding.
    searches = {
        each: LinearSearch(0.0, math.inf, math.inf, 0.0) if search.is_linear else search
        for each, search in zip(space.free, space.searches, strict=True)
    }
    rows = list(_reported(values, searches, given_by_user := model.parameters))
    derivatives = np.zeros((len(rows), len(free)))
    for k, each in enumerate(free):
        if searches[each].is_linear:
            derivatives[[row.name for row in rows].index(name_of(each, values)), k] = 1
            continue
        # The step goes inwards, since some parameters are not valid beyond their bounds.
        position = searches[each].position(values[each])
        step = _STEP if position < np.mean(searches[each].bounds) else -_STEP
        step *= searches[each].step if each.kind in anisotropy.SLOPES else 1  # a slope has the axes' units
        moved = _reported({**values, each: searches[each].value(position + step)}, searches, given_by_user)
        derivatives[:, k] = [_change(row, other.value) / step for row, other in zip(rows, moved, strict=True)]
    errors = np.sqrt(((derivatives @ _covariance_within_limits(estimate, space)) * derivatives).sum(axis=1).clip(0))
    terms = model.observations.info.random
    term_of = {name_of(NUGGET.of(effect=term.name), values): term for term in terms if term.kind != "varying"}
    table, of_absent_field = [], _of_absent_fields(estimate, model)
    for row, error, own in zip(rows, errors, derivatives, strict=True):
        if row.name in of_absent_field:
            limits = [_moved(row, -math.inf), _moved(row, math.inf)]
        elif not own.any():
            limits = [math.nan, math.nan]
        elif row.name in term_of:
            limits = _chi_squared_limits(term_of[row.name], row.value, error)
        else:
            limits = [_moved(row, side * NORMAL_QUANTILE * error) for side in (-1, 1)]
        table.append([row.value, *limits])
    return pd.DataFrame(table, index=[row.name for row in rows], columns=["estimate", "lower", "upper"], dtype=float)


def _covariance_within_limits(estimate: Estimate, space: SearchSpace) -> Floats:
    """A smoothness is no less certain than its limits make it. Its error would otherwise pass into the range's."""
    covariance = parameter_covariance(estimate)
    for k, search in enumerate(space.searches):
        if isinstance(search, StrictSearch):
            most = (np.ptp(search.bounds) / (2 * NORMAL_QUANTILE)) ** 2
            if (own := covariance[k, k]) > most:
                information = estimate.information.copy()
                information[k, k] += 1 / most - 1 / own
                covariance = parameter_covariance(estimate := replace(estimate, information=information))
    return covariance


def _of_absent_fields(estimate: Estimate, model: Model) -> set[str]:
    """The rows of a field whose variance has vanished, but for those that the user fixed. They may be anything."""
    values, names = estimate.setting.values, set()
    for each, given in model.parameters.items():
        variance = VARIANCE.of(each.component, effect=each.effect)
        if given is None and estimate.at_bounds.get(variance) == "lower":
            names.add(name_of(each, values))
            if each.kind in (RANGE, SUPPORT):
                names |= {name_of(each, values, word) for word in ("practical_range", "microergodic")}
    return names


def _chi_squared_limits(term: RandomTerm, variance: float, error: float) -> list[float]:
    """For the variance among a few values, which may well be far larger than its estimate, but not far smaller.

    With equal groups, that variance plus the noise in a group's mean is estimated by a multiple of a chi-squared
    variable. The standard error tells how large that sum is. A smooth gets Satterthwaite's degrees of freedom.
    """
    df = len(term.levels) - 1 if term.kind == "group" else max(2 * (variance / error) ** 2, _FEWEST_DF_OF_SMOOTH)
    with_noise = error * math.sqrt(df / 2)
    quantiles = special.chdtri(df, [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    return [max(variance + with_noise * (df / each - 1), 0.0) for each in quantiles]


def _change(row: _Row, value: float) -> float:
    return 0.0 if value == row.value else row.scale.position(value) - row.scale.position(row.value)


def _moved(row: _Row, margin: float) -> float:
    if type(row.scale) in (Search, StrictSearch) and abs(margin) > _WIDEST_MARGIN:
        margin *= math.inf
    try:
        return row.scale.value(row.scale.position(row.value or (0.0 if row.scale.is_linear else 1e-300)) + margin)
    except OverflowError:
        return row.scale.upper if isinstance(row.scale, StrictSearch) else math.inf


def _reported(values: Values, searches: dict[Parameter, Search], given: Given) -> Iterator[_Row]:
    """Each effect's parameters, and then what follows from the field's."""
    for effect in dict.fromkeys(each.effect for each in values):
        own = [each for each in values if each.effect == effect]
        stretches = {each.kind: values[each] for each in own if each.kind in anisotropy.STRETCHES}
        plain = [each for each in own if each.kind not in stretches]
        may_lack = len(plain) > 1 if effect else any(each.effect == FAMILY for each in values)
        if may_lack and (nugget := NUGGET.of(effect=effect)) in plain and not (values[nugget] or nugget in searches):
            plain.remove(nugget)  # a further field that has none, or a family with a dispersion of its own
        rows = [_Row(name_of(each, values), values[each], searches.get(each, _POSITIVE)) for each in plain]
        of_components = sorted((each.component, k) for k, each in enumerate(plain) if each.component is not None)
        yield from (rows[k] for _, k in of_components)
        if anisotropy.AXES in stretches:
            ratio, angle = anisotropy.ratio_and_angle(stretches)
            yield _Row("anisotropy_ratio", ratio, StrictSearch(1.0, math.inf, 1.0))
            yield _Row("anisotropy_angle", angle, _Angle(angle - 90, angle + 90, 1.0))
        if anisotropy.VERTICAL in stretches:
            yield _Row(
                name_of(anisotropy.VERTICAL.of(effect=effect), values, "vertical_ratio"), stretches[anisotropy.VERTICAL]
            )
        if anisotropy.POLAR in stretches:
            yield _Row("polar_ratio", stretches[anisotropy.POLAR])
        if not stretches.keys().isdisjoint(anisotropy.SLOPES):
            dip, direction = anisotropy.dip_and_direction(stretches)
            yield _Row("dip", dip, _Inclination(0.0, 90.0, 1.0))
            yield _Row("dip_direction", direction, _Angle(direction - 180, direction + 180, 1.0))
            if anisotropy.AXES in stretches:
                yield _Row("plunge", anisotropy.plunge(angle, dip, direction), _Inclination(-90.0, 90.0, 1.0))
        yield from (row for row, each in zip(rows, plain, strict=True) if each.component is None)
    for k, part in enumerate(split_components(of_effect(values, ""))[0]):
        family = family_of(part)
        implied, smoothness = family.implied(part), family.KINDS.get("smoothness")
        if smoothness and given.get(smoothness.of(k)) is None:
            del implied["microergodic"]  # its very unit depends on the smoothness, so its size would mean nothing
        for word, value in implied.items():
            yield _Row(name_of(next(iter(part)).of(k), values, word), value)
