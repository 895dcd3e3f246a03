"""The pattern of the nodes' precision given the data. It depends on the blocks' degrees, and not on the sites."""

from collections.abc import Sequence
from functools import reduce
from operator import matmul

import numpy as np
from scipy import sparse

from kriglet.arrays import Floats
from kriglet.covariances.precision import Precision
from kriglet.domains.operator import Operator
from kriglet.errors import InputError
from kriglet.linalg.sparse import SparsePattern

MOST_BYTES = 4e9
_LAYOUTS_KEPT = 3


class Layout:
    """First the entries of each block, then those that join the parts at linked nodes."""

    def __init__(self, operator: Operator, degrees: tuple[int, ...]) -> None:
        shifted, size, parts = operator.matrix, operator.matrix.size, len(degrees)
        powers, places = operator.powers(max(degrees)), []
        self._powers = []
        for part, degree in enumerate(degrees):
            rows, columns = sparse.tril(reduce(matmul, [shifted.structure] * degree)).coords
            self._powers.append(np.array([power[rows, columns] for power in powers[: degree + 1]]))
            places.append((rows + part * size, columns + part * size))
        self.prior = slice(sum(len(rows) for rows, _ in places))

        links = []
        for first, second in np.ndindex(parts, parts):
            links.append(np.flatnonzero((shifted.rows > shifted.columns) | (first >= second)))
            places.append((shifted.rows[links[-1]] + first * size, shifted.columns[links[-1]] + second * size))
        self.links = np.concatenate(links)
        self.rows, self.columns = np.hstack(places)
        self.both_sides = 2.0 - (self.rows == self.columns)
        points = None if shifted.points is None else np.tile(shifted.points, (parts, 1))
        self.pattern = SparsePattern(parts * size, self.rows, self.columns, points)
        if (needed := self.pattern.factor_bytes + self.pattern.workspace_bytes) > MOST_BYTES:
            raise InputError(
                f"This model would need about {needed / 1e9:,.0f} GB of memory on {size:,} nodes. Fix the smoothness "
                "at 1 (on a network, 0.5 or 1.5), use Markov(order=1), or choose a coarser resolution."
            )

    @classmethod
    def of(cls, precision: Precision) -> "Layout":
        kept = precision.operator.kept.setdefault(cls, {})
        if (layout := kept.pop(precision.degrees, None)) is None:
            layout = cls(precision.operator, precision.degrees)
        kept[precision.degrees] = layout
        while len(kept) > _LAYOUTS_KEPT:
            del kept[next(iter(kept))]
        return layout

    def entries(self, polynomials: Sequence[Floats]) -> Floats:
        return np.concatenate([each @ powers for each, powers in zip(polynomials, self._powers, strict=True)])
