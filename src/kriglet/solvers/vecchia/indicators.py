"""Products with the sparse projector Z of some effects. Whitened, it has few entries in a row, and is never formed."""

import numpy as np

from kriglet.arrays import Floats, Integers
from kriglet.runtime.compilation import compiled
from kriglet.runtime.threads import parallel_map, spans
from kriglet.solvers.vecchia.conditionals import whiten
from kriglet.solvers.vecchia.kernels import Sites

_SETS_AT_ONCE = 2048


def add_sparse_products(
    sites: Sites, sets: Integers, places: Integers, entries: Floats, times: float, products: Floats
) -> None:
    """One shard's part of `SiteGaussian.add_sparse_products`. Row i of Z has `entries[i]` at `places[i]`."""
    versions, values, width = products.shape
    for some in spans(len(sets), _SETS_AT_ONCE):
        members, count = sets[some], some.stop - some.start
        weights, whitened, _ = whiten(sites, members, versions - 1, (versions, sets.shape[1]))
        of_projector = (weights.transpose(0, 2, 1)[..., None] * entries[members]).reshape(versions, count, -1)
        white = np.ascontiguousarray(np.concatenate([of_projector, whitened.transpose(0, 2, 1)], axis=2))
        where = np.hstack([places[members].reshape(count, -1), np.tile(np.arange(values, width), (count, 1))])

        def add(k: int, white: Floats = white, where: Integers = where) -> None:
            size = where.shape[1] - (width - values)
            _add_products(white[0], white[k] * (-times if k else times / 2), where, size, products[k])

        parallel_map(add, range(versions))


@compiled
def _add_products(left: Floats, right: Floats, places: Integers, size: int, out: Floats) -> None:
    """Each row's `left right' + right left'`, of which the first `size` rows go to their places in `out`."""
    for row in range(len(places)):
        for i in range(size):
            line, of_left, of_right = out[places[row, i]], left[row, i], right[row, i]
            for j in range(places.shape[1]):
                line[np.uint64(places[row, j])] += of_left * right[row, j] + of_right * left[row, j]
