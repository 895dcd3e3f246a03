"""Geometric anisotropy: ranges that differ by direction.

Ranges are multiplied by exp(S), where S is symmetric and linear in the logarithms of the stretch parameters. Unlike a
ratio and an angle, these are regular where there is no anisotropy.

In three dimensions, layers may slope. The third coordinate is first replaced by the height above the layer through the
origin, and the stretches then apply. This shear reaches every ellipsoid that a rotation does, and unlike a rotation it
means the same in any unit of the third axis.
"""

import math
from collections.abc import Collection, Mapping
from functools import partial

import numpy as np
from scipy import special

from kriglet.arrays import Floats
from kriglet.covariances import priors
from kriglet.covariances.parameters import Given, Kind, Parameter, Penalty
from kriglet.covariances.search import Scales, Search, SignedSearch

_WIDEST_WITH_UNIT = 1e6
# A diagonal, or the globe's axis, has no unit of its own to make up for. Thinner stripes, free to take any bearing,
# can always be laid through a few like values, and would often win on noise.
_WIDEST = 20.0
_SLOPE_STEP = 0.5  # once each axis is multiplied by its scale


def _stretch(key: str) -> Kind:
    return Kind(
        key, partial(_search, key), lambda scales, *_: _as_sampled(key, scales), name="anisotropy", prior=_prior
    )


def _prior(stretch: Parameter, scales: Scales, _: Given) -> Penalty | None:
    """One for both horizontal stretches. An axis with a scale of its own may have any unit, so no stretch is mild."""
    if stretch.kind is VERTICAL:
        return None if scales.axis_scales else Penalty((stretch,), priors.of_stretches)
    if stretch.kind is DIAGONALS:
        return None
    if stretch.kind is POLAR:
        return Penalty((stretch,), priors.of_stretches)
    if _as_sampled(AXES.key, scales) != 1:
        return Penalty((stretch,), lambda _: priors.STRONG_ANISOTROPY)
    return Penalty((stretch, stretch._replace(kind=DIAGONALS)), priors.of_stretches)


def _as_sampled(key: str, scales: Scales) -> float:
    """The stretch of a field that is isotropic once each axis is multiplied by its scale."""
    first, second, third = (*(scales.axis_scales or ()), 1.0, 1.0, 1.0)[:3]
    return {AXES.key: second / first, VERTICAL.key: 1 / third}.get(key, 1.0)


def _search(key: str, scales: Scales, _: object) -> Search:
    has_unit = key == AXES.key or (key == VERTICAL.key and scales.axis_scales is not None)
    centre, reach = _as_sampled(key, scales), _WIDEST_WITH_UNIT if has_unit else _WIDEST
    return Search(centre / reach, centre * reach, 0.7)


def _slope_search(scales: Scales, _: object) -> Search:
    unit = _as_sampled(VERTICAL.key, scales)
    return SignedSearch(-_WIDEST_WITH_UNIT * unit, _WIDEST_WITH_UNIT * unit, _SLOPE_STEP * unit)


def _slope_prior(slope: Parameter, _: Scales, given: Given) -> Penalty | None:
    """Of the many slopes that are tried, one lines up the noise of some holes. Together they pay once for that."""
    is_first = slope == next(each for each in given if each.kind in SLOPES)
    return Penalty((slope,), lambda _: priors.STRONG_ANISOTROPY) if is_first else None


AXES, DIAGONALS, VERTICAL = map(_stretch, ("stretch_axes", "stretch_diagonals", "stretch_vertical"))
POLAR = _stretch("stretch_polar")  # along the globe's axis, where the third axis is taken by depth
HORIZONTAL = AXES, DIAGONALS
SLOPES = tuple(
    Kind(key, _slope_search, lambda *_: 0.0, name="dip", prior=_slope_prior) for key in ("slope_east", "slope_north")
)
"""How far a layer rises along the third axis for each unit along the first, and along the second."""
STRETCHES = (*HORIZONTAL, VERTICAL, POLAR, *SLOPES)
_GENERATORS = {
    AXES: np.diag([0.5, -0.5, 0, 0]),
    DIAGONALS: np.pad([[0, 0.5], [0.5, 0]], (0, 2)),
    VERTICAL: np.diag([0, 0, 1.0, 0]),
    POLAR: np.diag([0, 0, 0, 1.0]),
}


def kinds_along(axes: Collection[int], can_slope: bool) -> tuple[Kind, ...]:
    """The parameters of an anisotropy that acts along these axes."""
    slopes = tuple(kind for axis, kind in enumerate(SLOPES) if can_slope and axis in axes and 2 in axes)
    return HORIZONTAL * (0 in axes and 1 in axes) + (VERTICAL,) * (2 in axes) + (POLAR,) * (3 in axes) + slopes


def neutral(kind: Kind) -> float:
    """The value at which a parameter does nothing."""
    return 0.0 if kind in SLOPES else 1.0


def _exponent(values: Mapping[Kind, float], dimension: int) -> Floats:
    total = sum((math.log(values.get(kind, 1)) * each for kind, each in _GENERATORS.items()), np.zeros((4, 4)))
    return -total[:dimension, :dimension]


def _exponential(symmetric: Floats) -> Floats:
    logarithms, axes = np.linalg.eigh(symmetric)
    return (axes * np.exp(logarithms)) @ axes.T


def _shear(values: Mapping[Kind, float], dimension: int) -> Floats:
    """What levelling the layers adds to a site, as `site @ shear`."""
    shear = np.zeros((4, 4))
    shear[:2, 2] = [-values.get(kind, 0.0) for kind in SLOPES]
    return shear[:dimension, :dimension]


def levelled(sites: Floats, values: Mapping[Kind, float]) -> Floats:
    """The sites with a third coordinate that is constant along each layer."""
    return sites + sites @ _shear(values, sites.shape[1])


def isotropic_map(values: Mapping[Kind, float], dimension: int) -> Floats:
    """M such that the covariance depends only on the distance between `site @ M`."""
    return levelled(np.eye(dimension), values) @ _exponential(_exponent(values, dimension))


def stretched_spread(scatter: Floats, values: Mapping[Kind, float]) -> float:
    """The root of the trace of M' scatter M for the `isotropic_map` M, in a closed form, which is far quicker.

    It leaves out any slopes, since a dip brings the holes no further apart along a layer.
    """
    axes, diagonals = (math.log(values.get(kind, 1)) for kind in HORIZONTAL)
    size = math.hypot(axes, diagonals)
    first, second, third, fourth = (*scatter.diagonal().tolist(), 0.0, 0.0)[:4]
    tilt = (axes * (first - second) + 2 * diagonals * scatter[0, 1]) * (math.sinh(size) / size if size else 0.0)
    others = third / values.get(VERTICAL, 1) ** 2 + fourth / values.get(POLAR, 1) ** 2
    return math.sqrt(max(math.cosh(size) * (first + second) - tilt, 1e-30) + others)


def relative_derivative(values: Mapping[Kind, float], dimension: int, kind: Kind) -> Floats:
    """M^-1 dM, for the derivative in the logarithm of a stretch, or in a slope itself."""
    exponent = _exponent(values, dimension)
    if kind in SLOPES:
        return _exponential(-exponent) @ _shear({kind: 1.0}, dimension) @ _exponential(exponent)
    # For the exponent S and its change G, this is the mean of exp(-t S) G exp(t S) over t from 0 to 1.
    logarithms, axes = np.linalg.eigh(exponent)
    change = axes.T @ -_GENERATORS[kind][:dimension, :dimension] @ axes
    return axes @ (change * special.exprel(logarithms - logarithms[:, None])) @ axes.T


def ratio_and_angle(values: Mapping[Kind, float]) -> tuple[float, float]:
    """The longest horizontal range over the shortest, and its bearing: degrees clockwise from the second axis."""
    axes, diagonals = (math.log(values.get(kind, 1)) for kind in HORIZONTAL)
    return math.exp(math.hypot(axes, diagonals)), (90 - math.degrees(math.atan2(diagonals, axes)) / 2) % 180


def dip_and_direction(values: Mapping[Kind, float]) -> tuple[float, float]:
    """The layers' steepest descent in degrees below the horizontal, and its bearing."""
    east, north = (0.0 - values.get(kind, 0.0) for kind in SLOPES)
    return math.degrees(math.atan(math.hypot(east, north))), math.degrees(math.atan2(east, north)) % 360


def plunge(angle: float, dip: float, dip_direction: float) -> float:
    """By how many degrees a line in the layers descends towards the bearing `angle`."""
    return math.degrees(math.atan(special.tandg(dip) * special.cosdg(angle - dip_direction))) + 0.0


def stretches(
    ratio: float | None,
    angle: float,
    vertical: float | None,
    dip: float | None = 0.0,
    dip_direction: float = 0.0,
    polar: float | None = 1.0,
) -> dict[Kind, float | None]:
    """From the attributes of an `Anisotropy`. None marks what is to be estimated."""
    doubled = math.radians(2 * (90 - angle))
    horizontal = [None if ratio is None else ratio ** part(doubled) for part in (math.cos, math.sin)]
    slopes = [
        None if dip is None else -float(special.tandg(dip) * part(dip_direction))
        for part in (special.sindg, special.cosdg)
    ]
    return dict(zip(STRETCHES, (*horizontal, vertical, polar, *slopes), strict=True))
