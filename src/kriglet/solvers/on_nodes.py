"""For how many sites of a mesh, a network or a lattice the covariance can be formed as a dense matrix."""

import numpy as np

from kriglet.arrays import Floats
from kriglet.domains.nodal import Nodal
from kriglet.errors import InputError

# Of distinct sites, and of those times the nodes.
_LARGEST_BY_DEFAULT, _LARGEST = (1000, 3.5e7), (2500, 1e8)
_MOST_ROWS = 6000  # for which the default prefers dense algebra to a sparse factor that is dearer still
# A fractional smoothness has three parts, and a cut must be two or three nodes deep in each.
_PARTS, _CUT_DEPTH = 3, 7
_SPARSE_OVERHEAD = 5  # for the smaller cuts, and for the selected inverse that a gradient needs


def distinct_sites(points: Floats) -> Floats:
    return np.unique(points, axis=0) if points.shape[1] > 1 else np.unique(points)[:, None]


def is_cheap_when_exact(nodes: Nodal, sites: Floats, rows_at_once: int, maps: int = 1) -> bool:
    """`maps` counts the values at each node that the Markov solver would factorise together, as for its times."""
    count = len(distinct_sites(sites))
    if max(count, rows_at_once // 2) <= _LARGEST_BY_DEFAULT[0] and count * nodes.size <= _LARGEST_BY_DEFAULT[1]:
        return True
    is_possible = count <= _LARGEST[0] and count * nodes.size <= _LARGEST[1] and rows_at_once <= _MOST_ROWS
    return maps > 1 and is_possible and rows_at_once**3 < _sparse_work(nodes, maps)


def _sparse_work(nodes: Nodal, maps: int) -> float:
    """Roughly, where dense work is the cube of the rows. The cuts run through space, or else between maps."""
    through_space = (_CUT_DEPTH * maps) ** 3 * nodes.size ** max(1, 3 - 3 / nodes.dimension)
    return _SPARSE_OVERHEAD * min(through_space, maps * float(_PARTS * nodes.size) ** 3)


def check_exact_on(nodes: Nodal, count: int) -> None:
    most_sites, most_work = _LARGEST
    if count > most_sites or count * nodes.size > most_work:
        raise InputError(
            f"{count:,} sites on {nodes.size:,} nodes are too many for the exact solver, which takes "
            f"{most_sites:,} sites and {most_work:.0e} pairs of a site and a node. Leave it out, or use Markov()."
        )
