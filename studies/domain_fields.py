"""Domains for the scale study, with fields that are simulated on far finer nodes than a fit gets.

Each has about the size of the planar box, in ranges.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

import kriglet as kg
from kriglet.arrays import Floats
from kriglet.domains.choice import domain_for
from kriglet.domains.nodal import Nodal
from kriglet.linalg.rational import fractional_power

Generator = np.random.Generator


@dataclass(frozen=True)
class Setting:
    domain: object
    coords: tuple[str, ...]
    truth: Nodal
    place: Callable[[int, Generator], Floats]
    unit: float = 1.0  # of length

    def smoothed(self, values: Floats, length: float, order: float) -> Floats:
        """(1 - length^2 Laplacian)^-order of scaled values at the true nodes, for an order above 0."""
        matrix, squared = self.truth.laplacian.matrix, (self.unit * length) ** 2
        for _ in range(int(order)):
            values = matrix.factor(1.0, squared).solve(values)
        if not order % 1:
            return values
        fractions = zip(*fractional_power(order % 1, 1 + squared * matrix.bound, 8), strict=True)
        return sum(weight * matrix.factor(1 + shift, squared).solve(values) for weight, shift in fractions)

    def fields(self, covariance: kg.Matern, orders: list[float], count: int, rng: Generator) -> list[Floats]:
        """The same draws under gains of each order, whose length is the range."""
        half, smoothness = self.truth.dimension / 2, covariance.smoothness
        peak = math.gamma(smoothness + half) / math.gamma(smoothness) * (4 * math.pi) ** half
        peak *= covariance.variance * (self.unit * covariance.range) ** (2 * half)
        noise = math.sqrt(peak) * rng.standard_normal((self.truth.size, count))
        return [self.smoothed(noise, covariance.range, (smoothness + half) / 2 + order) for order in orders]

    def errors(self, covariance: kg.Matern | kg.CAR, count: int, rng: Generator) -> Floats:
        if isinstance(covariance, kg.Matern):
            return self.fields(covariance, [0], count, rng)[0]
        precision = np.eye(self.truth.size) - covariance.dependence * self.truth.lattice.adjacency.toarray()
        root = np.linalg.cholesky(precision / covariance.variance)
        return np.linalg.solve(root.T, rng.standard_normal((self.truth.size, count)))

    def sites(self, count: int, rng: Generator) -> tuple[pd.DataFrame, Floats]:
        """Their table, and the matrix that reads the true nodes there."""
        coordinates = self.place(count, rng)
        points = self.truth.embedding(coordinates, self.coords)(coordinates)
        return pd.DataFrame(coordinates, columns=self.coords), self.truth.laplacian.basis(points)


def _on_elements(make: Callable[..., object], coords: tuple[str, ...], resolution: float, sites: int) -> Setting:
    truth = domain_for(make(resolution=resolution), coords, False, sites)
    elements = truth.elements

    def place(count: int, rng: Generator) -> Floats:
        cells = rng.choice(elements.cells, count, p=elements.sizes / elements.sizes.sum())
        return np.einsum("nk,nke->ne", rng.dirichlet(np.ones(cells.shape[1]), count), elements.nodes[cells])

    # The fits share their first nodes, to save setting them up in every run.
    return Setting(domain_for(make(), coords, False, sites), coords, truth, place)


@cache
def surface(sites: int) -> Setting:
    """A torus of 1,500 vertices."""
    around, across = np.indices((60, 25))
    corners = [((around + i) % 60 * 25 + (across + j) % 25).ravel() for i, j in ((0, 0), (1, 0), (1, 1), (0, 1))]
    triangles = np.r_[np.transpose(corners[:3]), np.transpose(corners[2:] + corners[:1])]
    u, v = 2 * np.pi * around.ravel() / 60, 2 * np.pi * across.ravel() / 25
    ring = 4.2 + 1.8 * np.cos(v)
    vertices = np.c_[ring * np.cos(u), ring * np.sin(u), 1.8 * np.sin(v)]
    return _on_elements(lambda **options: kg.Mesh(vertices, triangles, **options), ("x", "y", "z"), 0.15, sites)


@cache
def network(sites: int) -> Setting:
    """Crooked streets, three each way, with loops and dead ends."""
    crossings = 4.5 * np.indices((5, 5)).transpose(1, 2, 0) + np.random.default_rng(0).uniform(-1, 1, (5, 5, 2))
    lines = [*crossings[1:-1], *crossings.transpose(1, 0, 2)[1:-1]]
    return _on_elements(lambda **options: kg.Network(lines, **options), ("x", "y"), 0.01, sites)


@cache
def globe(sites: int) -> Setting:
    def place(count: int, rng: Generator) -> Floats:
        return np.c_[rng.uniform(-180, 180, count), np.degrees(np.arcsin(rng.uniform(-1, 1, count)))]

    coords = ("lon", "lat")
    return Setting(kg.Sphere(), coords, domain_for(kg.Mesh.sphere(resolution=150), coords, True, sites), place, 1300)


@cache
def lattice(sites: int) -> Setting:
    """The smallest square of areas that holds the sites."""
    side = math.ceil(sites**0.5)
    cells = np.arange(side**2).reshape(side, side)
    pairs = np.r_[np.c_[cells[1:].ravel(), cells[:-1].ravel()], np.c_[cells[:, 1:].ravel(), cells[:, :-1].ravel()]]
    graph = domain_for(kg.Lattice(pairs), ("id",), False, sites)
    return Setting(graph, ("id",), graph, lambda count, rng: np.arange(count)[:, None], side / 17)
