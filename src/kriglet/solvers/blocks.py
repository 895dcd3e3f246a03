"""The rows that no effect ties to the others, which a solver takes one block at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kriglet.arrays import Floats, Integers
from kriglet.model.effects import Effect
from kriglet.model.sampling import Sampling


class Blocks(NamedTuple):
    """How the rows of some effects fall into independent blocks."""

    effects: Sequence[Effect]  # the field comes first

    @property
    def label(self) -> int | None:
        """The column of the label across which all the effects are independent, if there is one."""
        return across.pop() if len(across := {effect.across for effect in self.effects}) == 1 else None

    def labels(self, points: Floats) -> Integers | None:
        return None if self.label is None else points[:, self.label].astype(np.intp)

    def points(self, points: Floats) -> Floats:
        """The points as a solver gets them. What it does not read is zero, so that equal blocks look equal."""
        if len(self.effects) == 1:
            return self.effects[0].places(points)
        used = set().union(*(effect.columns for effect in self.effects)) - {self.label}
        return points * np.isin(np.arange(points.shape[1]), list(used))

    def sampling(self, points: Floats, response: Floats | None, like: Sampling) -> Sampling:
        shared = like.dimension, like.nodes, like.axis_scales
        return Sampling.of(self.points(points), self.labels(points), response, *shared)
