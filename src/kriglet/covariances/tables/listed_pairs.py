"""Pair functions at a list of pairs, as a sparse matrix needs them."""

import numpy as np

from kriglet.arrays import Floats, Integers
from kriglet.covariances.evaluation.runs import Run, evaluate, make_scratch
from kriglet.covariances.evaluation.terms import Listing
from kriglet.covariances.tables.pairs import PairFunctions
from kriglet.linalg.lanes import LANES, advance, aligned_zeros, lanes_of, whole_lanes
from kriglet.runtime.compilation import compiled
from kriglet.runtime.threads import parallel_map, spans

_VECTORS = 32  # of pairs, gathered at a time
_PIECE = 2**18


def at_pairs(functions: PairFunctions, left: Floats, right: Floats, pairs: Integers, which: int = 0) -> Floats:
    """Function `which` between `left[i]` and `right[j]`, for each column (i, j) of `pairs`."""
    left, right = (np.require(functions.place(points), float, ["C", "W"]) for points in (left, right))
    listing, result = functions.listing, aligned_zeros(whole_lanes(pairs.shape[1]))

    def fill(some: slice) -> None:
        places, scratch = aligned_zeros(2 * _VECTORS, left.shape[1], LANES), make_scratch(_VECTORS)
        _fill(listing, which, left, right, pairs[0, some], pairs[1, some], places, scratch, result[some.start :])

    parallel_map(fill, spans(pairs.shape[1], _PIECE))
    return result[: pairs.shape[1]]


@compiled
def _fill(
    listing: Listing,
    which: int,
    left: Floats,
    right: Floats,
    firsts: Integers,
    seconds: Integers,
    places: Floats,
    scratch: Floats,
    result: Floats,
) -> None:
    gathered, width = lanes_of(places), left.shape[1]
    for start in range(0, len(firsts), _VECTORS * LANES):
        count = min(_VECTORS * LANES, len(firsts) - start)
        for e in range(count):
            for k in range(width):
                places[e // LANES, k, e % LANES] = left[firsts[start + e], k]
                places[_VECTORS + e // LANES, k, e % LANES] = right[seconds[start + e], k]
        vectors = -(-count // LANES)
        run = Run(gathered, width, advance(gathered, _VECTORS * width), width, vectors, vectors)
        evaluate(listing, which, run, lanes_of(scratch), advance(lanes_of(result), start // LANES))
