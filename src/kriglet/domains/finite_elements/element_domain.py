"""What meshes and networks share: their options, the choice of an edge length, and the treatment of stray sites."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, Protocol, Self

import numpy as np

from kriglet.arguments import check_choice, is_finite_number
from kriglet.arrays import Floats, Mask
from kriglet.domains.continuous.spaces import longitude_first
from kriglet.domains.finite_elements.elements import DescribeRows, Elements, Located
from kriglet.domains.geometry.features import Features
from kriglet.domains.geometry.space import Space, could_be_degrees
from kriglet.errors import InputError
from kriglet.io.axes import names_degrees
from kriglet.io.inputs import Inputs
from kriglet.io.naming import listing

Boundary = Literal["neumann", "dirichlet"]

MOST_NODES = 4_000_000
_DEFAULT_NODES, _FEWEST_NODES = 2000, 100


class Shape(Protocol):
    """A geometry that can be cut into elements."""

    space: Space
    dimension: int
    size: float
    """The length or area."""
    tolerance: float
    """How far off it a site may lie, unless the user says."""
    has_boundary: bool
    repairs: tuple[str, ...]

    def elements(self, edge: float) -> Elements: ...

    def outline(self) -> Floats:
        """The border of an area, or else the lines themselves: (segments, 2, axes), in its own coordinates."""

    def describe(self) -> str: ...

    def to_state(self) -> dict[str, Any]:
        """What it was made from."""


@dataclass(frozen=True)
class Options:
    boundary: Boundary = "neumann"
    resolution: float | None = None
    tolerance: float | None = None

    def __post_init__(self) -> None:
        check_choice("boundary", self.boundary, Boundary)
        for name in ("resolution", "tolerance"):
            if (value := getattr(self, name)) is not None:
                if not is_finite_number(value) or value <= 0:
                    raise InputError(f"{name} must be a positive length; got {value!r}.")
                object.__setattr__(self, name, float(value))


class ElementDomain(ABC):
    inputs: Inputs = ()
    """The files that it was read from."""

    def __init__(self, shape: Shape, options: Options, presumes_degrees: bool = False) -> None:
        if options.boundary == "dirichlet" and not shape.has_boundary:
            raise InputError("boundary='dirichlet' needs a boundary, and this domain has none.")
        self._shape, self._options = shape, options
        self.boundary, self.resolution = options.boundary, options.resolution
        self.tolerance = options.tolerance or shape.tolerance
        self.dimension, self.size, self.repairs = shape.dimension, shape.size, shape.repairs
        self.geographic = bool(shape.space.geographic)
        self.presumes_degrees = presumes_degrees
        """Whether the sites have yet to confirm that it is geographic."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.describe()}>"

    def describe(self) -> str:
        held = ", the field held at 0 on the boundary" if self.boundary == "dirichlet" else ""
        return f"{self._shape.describe()}{held}, distances in " + (
            "km" if self.geographic else "the coordinates' units"
        )

    def for_sites(self, names: Sequence[str], geographic: bool | None = None) -> Self:
        """This domain, in the sites' kind of coordinates unless its own source or the user said which it has.

        `geographic` is what the sites' reference system says, if they have one.
        """
        space, in_degrees = self._shape.space, names_degrees(names) if geographic is None else geographic
        if self.geographic and geographic is False and not self.presumes_degrees:
            raise InputError(
                "The domain is in longitude and latitude, but the sites' reference system is projected. "
                "Convert one to the other's system, as with to_crs()."
            )
        if self.presumes_degrees and in_degrees:
            confirmed = copy.copy(self)
            confirmed.presumes_degrees = False
            return confirmed
        if self.presumes_degrees and geographic is None:
            raise InputError(
                "The domain is GeoJSON without a reference system, which should mean longitude and latitude, but the "
                f"sites' {listing(map(repr, names))} are not named so. If both are in degrees, give the domain "
                "geographic=True (--geographic); if they are planar, geographic=False (--no-geographic)."
            )
        if self.presumes_degrees or (space.geographic is None and in_degrees and could_be_degrees(space.vertices)):
            return self.from_state(self.to_state() | {"geographic": in_degrees})
        return self

    def elements(self, resolution: float | None = None) -> Elements:
        """Elements with edges of about the user's resolution, or else this one."""
        default, coarsest = ((self.size / count) ** (1 / self.dimension) for count in (_DEFAULT_NODES, _FEWEST_NODES))
        edge = self.resolution or min(resolution or default, coarsest)
        check_node_count(self.size / edge if self.dimension == 1 else self.size / edge / edge / math.sin(math.pi / 3))
        return self._shape.elements(edge)

    def outline(self, names: Sequence[str]) -> Floats:
        """The border of a mesh, or the lines of a network, as (segments, 2, axes) in the sites' coordinates."""
        segments = self._shape.outline()
        if not self.geographic:
            return segments
        segments[:, 1, 0] -= 360 * np.round((segments[:, 1, 0] - segments[:, 0, 0]) / 360)
        return segments[:, :, longitude_first(names)]

    def covers(self, elements: Elements, coordinates: Floats, names: Sequence[str], corners: Floats | None) -> Mask:
        """Which sites lie on the domain. Next to none would lie on lines or on a surface in space, so there it is
        enough to be within the tolerance, and no further off than the site's corner if it is the centre of a cell."""
        points, reach = self.to_space(coordinates, names), np.array(self.tolerance)
        if self.dimension == len(names):
            reach = np.array(self._slack(elements))
        elif corners is not None and len(names) == 2:
            reach = np.linalg.norm(self.to_space(corners, names) - points, axis=1).clip(max=self.tolerance)
        return elements.locate(points, lambda some: f"{len(some):,} cells").moved <= reach

    def to_space(self, coordinates: Floats, names: Sequence[str]) -> Floats:
        return self._shape.space.place(coordinates, names)

    def locate(self, elements: Elements, coordinates: Floats, names: Sequence[str], describe: DescribeRows) -> Located:
        """The nearest place on the domain to each site. A site further off than `tolerance` is an error."""
        located = elements.locate(self.to_space(coordinates, names), describe)
        located = replace(located, moved=np.where(located.moved > self._slack(elements), located.moved, 0))
        if (outside := located.moved > self.tolerance).any():
            unit = self._shape.space.unit
            raise InputError(
                f"The {type(self).__name__.lower()} does not reach {describe(np.flatnonzero(outside))}: the furthest "
                f"lies {located.moved.max():.3g}{unit} off it, and up to {self.tolerance:.3g}{unit} is allowed. "
                "Are the coordinates in the domain's reference system, order and units? If so, drop these rows, or "
                "give the domain a larger tolerance to move them onto it."
            )
        return located

    def to_state(self) -> dict[str, Any]:
        """A flat mapping of JSON values and arrays."""
        return {**self._shape.to_state(), **asdict(self._options), "geographic": self._shape.space.geographic}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        with reading_state():
            options = Options(state["boundary"], state["resolution"], state["tolerance"])
            return cls._of(cls._shape_from_state(state), options)

    @classmethod
    def _of(cls, shape: Shape, options: Options, presumes_degrees: bool = False) -> Self:
        domain = cls.__new__(cls)
        ElementDomain.__init__(domain, shape, options, presumes_degrees)
        return domain

    @staticmethod
    @abstractmethod
    def _shape_from_state(state: Mapping[str, Any]) -> Shape: ...

    def _slack(self, elements: Elements) -> float:
        """How far a site that is on the domain can seem to be from its elements."""
        return 1e-14 * float(np.abs(elements.nodes).max())


def shape_as_stated(
    build: Callable[[bool | None], Shape], geographic: bool | None, source: Features | None
) -> tuple[Shape, bool]:
    """The shape in the coordinates that the user or else its source states, and whether degrees are only presumed."""
    if geographic is not None or source is None:
        return build(geographic), False
    if not source.is_presumed:
        return build(source.geographic), False
    with suppress(InputError):  # a planar shape need not make sense on the globe
        return build(True), True
    return build(None), False


def check_node_count(count: float) -> None:
    if count > MOST_NODES:
        needed = f"about {count:,.0f}" if count < 1e15 else "countless"
        raise InputError(
            f"This resolution needs {needed} nodes, and the limit is {MOST_NODES:,}. "
            "Give the domain a larger resolution, which is the length of an edge."
        )


@contextmanager
def reading_state() -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f"The saved domain is damaged: {error}") from error
