"""What all covariance families share: they add, and their parameters may be given or left to be estimated."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from kriglet.arguments import is_finite_number
from kriglet.arrays import Floats
from kriglet.covariances.anisotropy import plunge
from kriglet.covariances.parameters import TIME_RANGE, Kind
from kriglet.errors import InputError

MOST_COMPONENTS = 6


def check_parameter(name: str, value: object, *, zero_allowed: bool = False) -> None:
    """A parameter is None, to be estimated, or a positive number."""
    if value is None:
        return
    if not is_finite_number(value) or not (1e-100 < float(value) < 1e100 or (zero_allowed and value == 0)):
        wanted = "zero or a positive number" if zero_allowed else "a positive number"
        raise InputError(f"{name} must be {wanted}, or left out to be estimated; got {value!r}.")


@dataclass(frozen=True)
class Anisotropy:
    """An anisotropy. An attribute that is None is estimated, together with its direction if it has one.

    Bearings are in degrees clockwise from north, or from the second axis. The third axis points up.

    Args:
        ratio: The longest horizontal range over the shortest. In layers that dip, it is that seen from above.
        angle: The bearing of the longest range.
        vertical: Multiplies the range along a third axis, or along the globe's.
        dip: The layers' steepest descent, in degrees below the horizontal.
        dip_direction: The bearing of that descent.
        polar: Multiplies the range along the globe's axis, for sites all over the globe that also have a depth.

    >>> round(Anisotropy(ratio=3, angle=45, vertical=0.1, dip=20, dip_direction=90).plunge, 1)
    14.4
    """

    ratio: float | None = 1.0
    angle: float = 0.0
    vertical: float | None = 1.0
    dip: float | None = 0.0
    dip_direction: float = 0.0
    polar: float | None = 1.0

    def __post_init__(self) -> None:
        for name in ("ratio", "vertical", "polar"):
            if (value := getattr(self, name)) is not None and not (is_finite_number(value) and 1e-30 <= value <= 1e30):
                raise InputError(f"{name} must be a positive number; got {value!r}.")
        for name in ("angle", "dip_direction"):
            if not is_finite_number(value := getattr(self, name)):
                raise InputError(f"{name} must be a number of degrees; got {value!r}.")
        if self.dip is not None and not (is_finite_number(self.dip) and 0 <= self.dip < 90):
            raise InputError(
                f"dip must be at least 0 and under 90 degrees; got {self.dip!r}. Upright layers need only a ratio, "
                "with their strike as the angle."
            )

    @property
    def plunge(self) -> float | None:
        """By how many degrees the longest range descends towards `angle`. It is negative if it rises."""
        if self.ratio is None or self.dip is None:
            return None
        return plunge(self.angle, self.dip, self.dip_direction)

    def __repr__(self) -> str:
        hidden = ("dip", "dip_direction") * (self.dip == 0) + ("polar",) * (self.polar == 1)
        return (
            f"Anisotropy({', '.join(f'{name}={value!r}' for name, value in vars(self).items() if name not in hidden)})"
        )


class Covariance:
    """One family, or a sum of them made with `+`."""

    @property
    def components(self) -> tuple["Family", ...]:
        raise NotImplementedError

    @property
    def parameters(self) -> dict[str, float | None]:
        """By name, and in a sum with the component's number. None stands for one that is left to be estimated."""
        return {
            f"{kind}_{number}" if len(self.components) > 1 else str(kind): value
            for number, part in enumerate(self.components, start=1)
            for kind, value in part.own_parameters.items()
        }

    def __add__(self, other: "Covariance") -> "Sum":
        return Sum(self.components + other.components) if isinstance(other, Covariance) else NotImplemented

    def __call__(self, distance: ArrayLike) -> Floats:
        """The covariance at a distance in space, for a mean direction and mean covariates."""
        if missing := [name for name, value in self.parameters.items() if value is None]:
            raise InputError(f"This covariance cannot be evaluated until it is given its {', '.join(missing)}.")
        distances = np.abs(np.asarray(distance, dtype=float))
        return np.sum([part.at(distances) for part in self.components], axis=0)


@dataclass(frozen=True, repr=False)
class Family(Covariance):
    """One component. The components of a sum share any anisotropy, `variance_by` and `range_by`."""

    TITLE: ClassVar[str]
    KINDS: ClassVar[dict[str, Kind]]
    """The kind of parameter that each of the family's own attributes is."""

    _: KW_ONLY
    time_range: float | None = None
    variance_by: str | Sequence[str] = ()
    range_by: str | Sequence[str] = ()

    if TYPE_CHECKING:  # each family has this field, after its own parameters

        @property
        def anisotropic(self) -> bool | Anisotropy: ...

    def __post_init__(self) -> None:
        for name in (*self.KINDS, "time_range"):
            self._check(name, getattr(self, name))
        if not isinstance(self.anisotropic, bool | Anisotropy):
            raise InputError(f"anisotropic must be True, False or an Anisotropy; got {self.anisotropic!r}.")
        for option in ("variance_by", "range_by"):
            given = getattr(self, option)
            columns = tuple(given) if isinstance(given, list | tuple) else (given,)
            if not all(isinstance(column, str) for column in columns):
                raise InputError(f"{option} must name one or more columns; got {given!r}.")
            object.__setattr__(self, option, columns)

    @property
    def components(self) -> tuple["Family", ...]:
        return (self,)

    @property
    def own_parameters(self) -> dict[Kind, float | None]:
        return {kind: getattr(self, name) for name, kind in self.KINDS.items()}

    @classmethod
    def with_parameters(cls, parameters: Mapping[Kind, float | None], **options: Any) -> Self:
        attributes = cls.KINDS | {"time_range": TIME_RANGE}
        given: dict[str, Any] = {name: parameters[kind] for name, kind in attributes.items() if kind in parameters}
        return cls(**given, **options)

    @classmethod
    def title_of(cls, kinds: Collection[Kind]) -> str:
        """What a component with these parameters is called."""
        return cls.TITLE

    @classmethod
    def implied(cls, values: Mapping[Kind, float]) -> dict[str, float]:
        """The quantities that follow from a component's parameters and are worth reporting, by name."""
        return {}

    def _check(self, name: str, value: object) -> None:
        check_parameter(name, value)

    @property
    def is_extended(self) -> bool:
        """Whether it depends on more than the distance in space."""
        return bool(self.anisotropic or self.time_range or self.variance_by or self.range_by)

    def check_dimension(self, dimension: float) -> None:
        """Refuse parameters with which this is no covariance in so many dimensions, whatever is left to estimate."""

    def __repr__(self) -> str:
        own_first = dict.fromkeys(self.KINDS) | vars(self)
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in own_first.items() if value)})"

    def at(self, distances: Floats) -> Floats:
        raise NotImplementedError


def microergodic(variance: float, length: float, smoothness: float) -> float:
    """The one combination of variance and range that dense sites in a bounded domain can settle (Zhang 2004)."""
    return math.exp(min(math.log(variance) - 2 * smoothness * math.log(length), 700))


@dataclass(frozen=True)
class Sum(Covariance):
    """The covariance of a sum of independent fields."""

    parts: tuple[Family, ...]

    def __post_init__(self) -> None:
        if len(self.parts) > MOST_COMPONENTS:
            raise InputError(f"A sum takes at most {MOST_COMPONENTS} covariances; two or three are usual.")
        if len({part.anisotropic for part in self.parts} - {False}) > 1:
            raise InputError("The components of a sum share one anisotropy, but these were given different ones.")

    @property
    def components(self) -> tuple[Family, ...]:
        return self.parts

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.parts))
