"""Tabulated functions of pairs of sites: a covariance and its derivatives, as every solver evaluates them.

A site is first mapped to its *place*: coordinates in which distance is the same in all directions, then time. In a
non-stationary model its standard deviation, its squared range and the covariates that drive them follow.

A function is a sum of terms. Each looks up a table at a weighted squared distance q, and may multiply by a factor
that the chain rule brings. Sites with different ranges are joined as by Paciorek and Schervish (2006).

For a sum of effects, their places stand side by side, and each term says which columns are its own.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kriglet.arrays import Floats
from kriglet.covariances.evaluation.runs import Run, evaluate, make_scratch
from kriglet.covariances.evaluation.terms import NO_DERIVATIVES, Bundled, Listing, Term, Total, bundled, listing_of
from kriglet.linalg.lanes import LANES, advance, aligned_empty, filled, lanes_of, whole_lanes
from kriglet.runtime.compilation import compiled
from kriglet.runtime.threads import parallel_map, spans

__all__ = ["PairFunctions", "Term"]

_AT_ONCE = 48  # vectors of pairs, whose keys and values are held in the fastest cache


@dataclass(frozen=True)
class PairFunctions:
    tables: Floats
    functions: Sequence[Sequence[Term]]
    place: Callable[[Floats], Floats]
    totals: Sequence[Total] = ()

    @classmethod
    def radial(cls, tables: Floats, dimension: int, unit: float) -> "PairFunctions":
        """Each table as a function of the distance, measured in `unit`."""
        return cls(tables, [[Term(k, np.full(dimension, unit**-2.0))] for k in range(len(tables))], np.asarray)

    def __len__(self) -> int:
        return len(self.functions)

    @property
    def first(self) -> "PairFunctions":
        return replace(self, functions=self.functions[:1], totals=())

    @cached_property
    def listing(self) -> Listing:
        return listing_of(self.tables, self.functions)

    @cached_property
    def program(self) -> tuple[Listing, Bundled]:
        """The `listing`, and the form in which all derivatives are evaluated together."""
        return self.listing, bundled(self.tables, self.functions, self.totals) if len(self) > 1 else NO_DERIVATIVES

    def matrix(self, rows: Floats, columns: Floats, which: int = 0) -> Floats:
        """Function `which` between each site of `rows` and each of `columns`."""
        down, width, listing = np.require(self.place(rows), float, ["C", "W"]), whole_lanes(len(columns)), self.listing
        across, result = aligned_empty(width // LANES, down.shape[1], LANES), aligned_empty(len(rows), width)
        padded = (down if columns is rows else self.place(columns)).take(np.arange(width), axis=0, mode="clip")
        across[:] = padded.reshape(-1, LANES, down.shape[1]).transpose(0, 2, 1)

        def fill(some: slice) -> None:
            site = aligned_empty(down.shape[1], LANES)
            _fill(listing, which, down[some], across, site, make_scratch(_AT_ONCE), result[some])

        parallel_map(fill, spans(len(rows), max(1, 2**18 // max(width, 1))))
        return result[:, : len(columns)]


@compiled
def _fill(
    listing: Listing, which: int, down: Floats, across: Floats, site: Floats, scratch: Floats, result: Floats
) -> None:
    width = down.shape[1]
    for row in range(len(down)):
        for i in range(width):
            lanes_of(site)[i] = filled(down[row, i])
        for start in range(0, len(across), _AT_ONCE):
            count, right = min(_AT_ONCE, len(across) - start), advance(lanes_of(across), start * width)
            out = advance(lanes_of(result), row * len(across) + start)
            evaluate(listing, which, Run(lanes_of(site), 0, right, width, count, count), lanes_of(scratch), out)
