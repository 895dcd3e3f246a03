"""Lines and rings, stored end to end in one array."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kriglet.arrays import Floats, Integers
from kriglet.domains.geometry.topology import runs
from kriglet.errors import InputError
from kriglet.io.naming import listing


def numbered(noun: str, numbers: Any) -> str:
    """'triangle 7', 'triangles 7 and 12'."""
    return f"{noun}{'' if len(numbers) == 1 else 's'} {listing(numbers)}"


def as_points(values: Any, name: str, widths: Sequence[int]) -> Floats:
    """A table of finite coordinates, with one of these numbers of columns."""
    expected = f"{name} must be a table of numbers with {' or '.join(map(str, widths))} columns"
    try:
        points = np.array(values, dtype=float)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{expected}.") from error
    if points.ndim != 2 or points.shape[1] not in widths or not len(points):
        raise InputError(f"{expected}; got the shape {points.shape}.")
    if not np.isfinite(points).all():
        rows = np.flatnonzero(~np.isfinite(points).all(axis=1))
        raise InputError(f"{name} must be finite, unlike {numbered('point', rows)} (counting from 0).")
    return points


@dataclass(frozen=True, eq=False)
class Polylines:
    points: Floats
    line: Integers
    """The line of each point; it never decreases."""

    @classmethod
    def of(cls, lines: Sequence[Floats]) -> "Polylines":
        if len({line.shape[1] for line in lines}) > 1:
            raise InputError("Some lines have two coordinates for each point, and some have three.")
        return cls(np.concatenate(lines), runs(np.array([len(line) for line in lines]))[0])

    def split(self) -> list[Floats]:
        return np.split(self.points, np.flatnonzero(np.diff(self.line)) + 1)

    def closed(self) -> "Polylines":
        """As rings that end where they start."""
        after = np.r_[np.flatnonzero(np.diff(self.line)) + 1, len(self.line)]
        first = np.r_[0, after[:-1]]
        is_open = (self.points[first] != self.points[after - 1]).any(axis=1)
        order = np.insert(np.arange(len(self.line)), after[is_open], first[is_open])
        return Polylines(self.points[order], self.line[order])

    def segments(self) -> tuple[Integers, Integers]:
        """Each two successive points, and their line."""
        first = np.flatnonzero(np.diff(self.line) == 0)
        return np.column_stack([first, first + 1]), self.line[first]

    def densified(self, degrees: float) -> "Polylines":
        """With steps of at most this size, straight in longitude and latitude, and the short way round."""
        first, steps = self.segments()[0][:, 0], np.zeros_like(self.points)
        steps[first] = self.points[first + 1] - self.points[first]
        steps[:, 0] -= 360 * np.round(steps[:, 0] / 360)
        counts = 1 + (np.linalg.norm(steps, axis=1) / degrees).astype(np.intp)
        point, place = runs(counts)
        return Polylines(self.points[point] + steps[point] * (place / counts[point])[:, None], self.line[point])
