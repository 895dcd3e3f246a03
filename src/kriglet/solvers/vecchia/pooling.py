"""Noisy sites, pooled into cells over which the field hardly varies.

A cell's mean tells nearly all that its sites do, and it has so little noise that a few neighbours screen off the
rest again. Kriging from near cells therefore has nearly the error of kriging from all sites.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from kriglet.arrays import Floats
from kriglet.covariances.process import Process
from kriglet.covariances.tables.listed_pairs import at_pairs
from kriglet.solvers.vecchia.tree import SiteTree

# The field's semivariance from a cell's centre to its sites, over the variance of the noise in the cell's mean.
_MOST_LOSS = 0.1


class Cells(NamedTuple):
    averaging: sparse.csr_array  # as (cells, sites); a site counts by its precision
    noise: Floats  # the variance of each cell's mean


def pooled(process: Process, points: Floats, places: Floats, noise: Floats) -> Cells:
    """The largest nodes of a k-d tree on the `places` that lose little. Nodes are joined in pairs, from the leaves."""
    tree = SiteTree(places, leaf_size=2)
    precisions = 1 / noise[tree.rows].clip(1e-12 * process.variance)
    weights, centres, losses = precisions, points[tree.rows], np.zeros(len(points))
    firsts = tree.edges[:-1]  # of each node, among the nodes of the level below
    starts_cell = np.ones(len(points), dtype=bool)
    edges = np.arange(len(points))  # the position at which each node starts
    while True:
        parent = np.repeat(np.arange(len(firsts)), np.diff(firsts, append=len(weights)))
        totals = np.add.reduceat(weights, firsts)
        middles = np.add.reduceat(weights[:, None] * centres, firsts) / totals[:, None]
        covariances = at_pairs(process.functions, centres, middles, np.array([np.arange(len(parent)), parent]))
        semivariances = (process.variance_at(centres) + process.variance_at(middles)[parent]) / 2 - covariances
        losses = np.add.reduceat(losses + weights * semivariances.clip(0), firsts)
        is_cell = losses <= _MOST_LOSS
        starts_cell[edges[is_cell[parent] & (firsts[parent] != np.arange(len(parent)))]] = False
        if len(totals) == 1 or not is_cell.any():
            break
        weights, centres, edges, firsts = totals, middles, edges[firsts], np.arange(0, len(totals), 2)
    starts = np.flatnonzero(starts_cell)
    totals = np.add.reduceat(precisions, starts)
    shares = precisions / np.repeat(totals, np.diff(starts, append=len(points)))
    averaging = sparse.csr_array((shares, tree.rows, np.r_[starts, len(points)]), (len(starts), len(points)))
    return Cells(averaging, np.add.reduceat(shares**2 * noise[tree.rows], starts))
