"""Products with the indicators of stations. Whitened, these have a few entries in each row, and are never formed."""

import numpy as np

from kriglet.arrays import Floats, Integers
from kriglet.runtime.compilation import compiled
from kriglet.runtime.threads import parallel_map, spans
from kriglet.solvers.vecchia.conditionals import whiten
from kriglet.solvers.vecchia.kernels import Sites

_SETS_AT_ONCE = 2048


def add_indicator_products(sites: Sites, sets: Integers, station: Integers, times: float, products: Floats) -> None:
    """One shard's part of `SiteSolver.add_indicator_products`."""
    versions, stations, width = products.shape
    for some in spans(len(sets), _SETS_AT_ONCE):
        weights, whitened, _ = whiten(sites, sets[some], versions - 1, (versions, sets.shape[1]))
        white = np.concatenate([weights, whitened], axis=1).transpose(0, 2, 1).copy()
        places = np.hstack([station[sets[some]], np.tile(np.arange(stations, width), (white.shape[1], 1))])

        def add(k: int, white: Floats = white, places: Integers = places) -> None:
            _add_products(white[0], white[k] * (-times if k else times / 2), places, sets.shape[1], products[k])

        parallel_map(add, range(versions))


@compiled
def _add_products(left: Floats, right: Floats, places: Integers, size: int, out: Floats) -> None:
    """Each row's `left right' + right left'`, of which the first `size` rows go to their places in `out`."""
    for row in range(len(places)):
        for i in range(size):
            line, of_left, of_right = out[places[row, i]], left[row, i], right[row, i]
            for j in range(places.shape[1]):
                line[np.uint64(places[row, j])] += of_left * right[row, j] + of_right * left[row, j]
