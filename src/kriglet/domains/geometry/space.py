"""The Euclidean space in which a mesh or network lies: its own coordinates, or km around a place on the globe."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kriglet.arrays import Floats
from kriglet.domains.continuous.spaces import EARTH_RADIUS, Sphere, longitude_first
from kriglet.errors import InputError

EARTH_CENTRE = np.array([0, 0, -EARTH_RADIUS])
DEGREE_LIMITS = (360, 90)
_DEGREES = ("longitude", "latitude")


def could_be_degrees(points: Floats) -> bool:
    return points.shape[1] == 2 and bool((np.abs(points) <= DEGREE_LIMITS).all())


def onto_globe(points: Floats) -> Floats:
    outward = points - EARTH_CENTRE
    return EARTH_CENTRE + EARTH_RADIUS * outward / np.linalg.norm(outward, axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Space:
    vertices: Floats
    """The domain's own, as given."""
    geographic: bool | None
    """None if nobody has said; the coordinates are then taken as they are."""

    def __post_init__(self) -> None:
        if not isinstance(self.geographic, bool | np.bool_ | None):
            raise InputError(f"geographic must be True or False; got {self.geographic!r}.")
        if self.geographic and not could_be_degrees(self.vertices):
            raise InputError("The domain's coordinates are not longitude and latitude. Pass geographic=False.")

    @property
    def unit(self) -> str:
        """To follow a length."""
        return " km" if self.geographic else ""

    def place(self, coordinates: Floats, names: Sequence[str] = _DEGREES) -> Floats:
        if coordinates.shape[1] != self.vertices.shape[1]:
            needed = "longitude and latitude" if self.geographic else f"{self.vertices.shape[1]} for each point"
            raise InputError(f"coords must match the domain's coordinates, {needed}; got {', '.join(names)}.")
        if not self.geographic:
            return np.ascontiguousarray(coordinates, dtype=float)
        return Sphere().embedding(self.vertices[:, longitude_first(names)], names)(coordinates)
