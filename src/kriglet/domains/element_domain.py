"""What meshes and networks share: their options, the choice of an edge length, and the treatment of stray sites."""

import math
import numbers
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, Protocol, Self

import numpy as np

from kriglet.arrays import Floats
from kriglet.domains.continuous import Sphere, choose_domain
from kriglet.domains.elements import DescribeRows, Elements, Located
from kriglet.domains.space import Space, could_be_degrees
from kriglet.errors import InputError, check_choice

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
                if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 < float(value) < math.inf:
                    raise InputError(f"{name} must be a positive length; got {value!r}.")
                object.__setattr__(self, name, float(value))


class ElementDomain(ABC):
    def __init__(self, shape: Shape, options: Options) -> None:
        if options.boundary == "dirichlet" and not shape.has_boundary:
            raise InputError("boundary='dirichlet' needs a boundary, and this domain has none.")
        self._shape, self._options = shape, options
        self.boundary, self.resolution = options.boundary, options.resolution
        self.tolerance = options.tolerance or shape.tolerance
        self.dimension, self.size, self.repairs = shape.dimension, shape.size, shape.repairs
        self.geographic = bool(shape.space.geographic)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.describe()}>"

    def describe(self) -> str:
        held = ", the field held at 0 on the boundary" if self.boundary == "dirichlet" else ""
        return f"{self._shape.describe()}{held}, distances in " + (
            "km" if self.geographic else "the coordinates' units"
        )

    def for_sites(self, names: Sequence[str], geographic: bool | None = None) -> Self:
        """This domain, read as longitude and latitude if the sites are and its own source did not say."""
        space = self._shape.space
        if space.geographic is None and could_be_degrees(space.vertices):
            in_degrees = isinstance(choose_domain(None, names, geographic), Sphere)
            return self.from_state(self.to_state() | {"geographic": True}) if in_degrees else self
        return self

    def elements(self, resolution: float | None = None) -> Elements:
        """Elements with edges of about the user's resolution, or else this one."""
        default, coarsest = ((self.size / count) ** (1 / self.dimension) for count in (_DEFAULT_NODES, _FEWEST_NODES))
        edge = self.resolution or min(resolution or default, coarsest)
        check_node_count(self.size / edge if self.dimension == 1 else self.size / edge**2 / math.sin(math.pi / 3))
        return self._shape.elements(edge)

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
                "Are the coordinates in the domain's order and units? If so, drop these rows, or give the domain "
                "a larger tolerance to move them onto it."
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
    def _of(cls, shape: Shape, options: Options) -> Self:
        domain = cls.__new__(cls)
        ElementDomain.__init__(domain, shape, options)
        return domain

    @staticmethod
    @abstractmethod
    def _shape_from_state(state: Mapping[str, Any]) -> Shape: ...

    def _slack(self, elements: Elements) -> float:
        """How far a site that is on the domain can seem to be from its elements."""
        return 1e-14 * float(np.abs(elements.nodes).max())


def check_node_count(count: float) -> None:
    if count > MOST_NODES:
        raise InputError(
            f"This resolution needs about {count:,.0f} nodes, and the limit is {MOST_NODES:,}. "
            "Give the domain a larger resolution, which is the length of an edge."
        )


@contextmanager
def reading_state() -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f"The saved domain is damaged: {error}") from error
