"""Dense formulas for fields on nodes, by eigenvectors and plain inverses."""

import numpy as np
from scipy import special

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


def autoregression(lattice, variance, car_dependence=None, sar_dependence=None):
    weights = lattice.adjacency.toarray()
    if sar_dependence is None:
        return variance * np.linalg.inv(np.eye(len(weights)) - car_dependence * weights)
    spread = np.linalg.inv(np.eye(len(weights)) - sar_dependence * weights / weights.sum(axis=1).clip(1)[:, None])
    return variance * spread @ spread.T
