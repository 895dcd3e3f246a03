"""Dense formulas for fields on nodes, by eigenvectors and plain inverses."""

import numpy as np
from scipy import special
from scipy.sparse import csgraph

import kriglet as kg
from kriglet.domains.choice import domain_for

SQUARE = np.array([[0, 0], [1, 0], [1, 1], [0, 1.0]])


def discretised(domain, names=("x", "y"), sites=100):
    return domain_for(domain, names, None, sites)


def spectral(nodes, left, right, gain):
    """gain(minus the Laplacian) between two sets of points."""
    values, vectors = np.linalg.eigh(nodes.laplacian.matrix.matrix.toarray())
    left, right = (nodes.laplacian.basis(points) @ vectors for points in (left, right))
    return left * gain(values.clip(0)) @ right.T


def density(dimension, variance, range, smoothness):
    alpha = smoothness + dimension / 2
    peak = variance * special.gamma(alpha) / special.gamma(smoothness) * (4 * np.pi * range**2) ** (dimension / 2)
    return lambda eigenvalues: peak * (1 + range**2 * eigenvalues) ** -alpha


def grid_lattice(side, islands=0):
    cells = np.arange(side**2).reshape(side, side)
    pairs = np.r_[np.c_[cells[1:].ravel(), cells[:-1].ravel()], np.c_[cells[:, 1:].ravel(), cells[:, :-1].ravel()]]
    return kg.Lattice(pairs, np.arange(side**2 + islands))


def archipelago():
    """83 areas: a square of 49, a square of 25, a chain of 5, a pair and two islands."""
    pairs = [np.transpose(grid_lattice(side).adjacency.nonzero()) + first for side, first in ((7, 0), (5, 49))]
    return kg.Lattice(np.vstack([*pairs, np.c_[74:78, 75:79], [79, 80]]), np.arange(83))


def piece_means(lattice):
    """The matrix that averages over each connected piece of several areas."""
    piece = csgraph.connected_components(lattice.adjacency)[1]
    same = np.equal.outer(piece, piece)
    return same / same.sum(axis=1) * (same.sum(axis=1) > 1)


def autoregression(lattice, variance, car_dependence=None, sar_dependence=None):
    weights = lattice.adjacency.toarray()
    if car_dependence is None and sar_dependence is None:
        islands = np.diag(weights.sum(axis=1) == 0)
        return variance * np.linalg.pinv(np.diag(weights.sum(axis=1)) - weights + islands, 1e-10, hermitian=True)
    if sar_dependence is None:
        return variance * np.linalg.inv(np.eye(len(weights)) - car_dependence * weights)
    spread = np.linalg.inv(np.eye(len(weights)) - sar_dependence * weights / weights.sum(axis=1).clip(1)[:, None])
    return variance * spread @ spread.T
