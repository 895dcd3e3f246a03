"""For how many sites of a mesh, a network or a lattice the covariance can be formed as a dense matrix."""

import numpy as np

from kriglet.arrays import Floats
from kriglet.domains.nodal import Nodal
from kriglet.errors import InputError

# Of distinct sites, and of those times the nodes.
_LARGEST_BY_DEFAULT, _LARGEST = (1000, 3.5e7), (2500, 1e8)


def distinct_sites(points: Floats) -> Floats:
    return np.unique(points, axis=0) if points.shape[1] > 1 else np.unique(points)[:, None]


def is_cheap_when_exact(nodes: Nodal, sites: Floats, rows_at_once: int) -> bool:
    count = len(distinct_sites(sites))
    return max(count, rows_at_once // 2) <= _LARGEST_BY_DEFAULT[0] and count * nodes.size <= _LARGEST_BY_DEFAULT[1]


def check_exact_on(nodes: Nodal, count: int) -> None:
    most_sites, most_work = _LARGEST
    if count > most_sites or count * nodes.size > most_work:
        raise InputError(
            f"{count:,} sites on {nodes.size:,} nodes are too many for the exact solver, which takes "
            f"{most_sites:,} sites and {most_work:.0e} pairs of a site and a node. Leave it out, or use Markov()."
        )
