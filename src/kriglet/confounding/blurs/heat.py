"""Each kind of domain's own heat kernel, behind what the scale check and the smoothers need of it."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from kriglet.arrays import Floats
from kriglet.confounding.blurs.blurring import Blurring, Blurs
from kriglet.confounding.blurs.copies import Copies
from kriglet.confounding.blurs.scale_space import Ladder
from kriglet.covariances.globe_blur import blurred_on_globe
from kriglet.covariances.process import Process
from kriglet.domains.continuous.globe_grid import GlobeGrid
from kriglet.domains.continuous.spaces import EARTH_RADIUS
from kriglet.domains.domain import Domain
from kriglet.domains.layout import extent, local_spacings
from kriglet.domains.nodal import Nodal
from kriglet.linalg.resolvents import heat
from kriglet.solvers.interface import SitePlan
from kriglet.solvers.planning import plan_sites

_GLOBE_DEGREES = (48, 320)


@dataclass(frozen=True)
class Heat:
    """In flat space. Its methods take points from `chart`, in spatial order."""

    domain: Domain
    nodes: Nodal | None = None
    has_straight_lines: ClassVar[bool] = True
    """Whether distances on the chart are the true ones."""

    def chart(self, sites: Floats) -> Floats:
        if (flat := self.domain.flatten(sites)) is None:
            raise ValueError("these sites lie too far from the fitted ones to be smoothed on one map.")
        return flat

    def dimension(self, points: Floats) -> int:
        return points.shape[1]

    def extent(self, points: Floats) -> float:
        return extent(points)

    def ladder(self, points: Floats) -> Ladder:
        return Ladder.between(float(np.median(local_spacings(points, self.dimension(points)))), extent(points))

    def blurring(self, points: Floats, targets: Floats, times: Floats, known: SitePlan | None = None) -> Blurs:
        """`known` is any plan that has been made for these sites."""
        return Blurring(points, targets, times, known)


def heat_on(domain: Domain, sites: Floats) -> Heat:
    """The one place that says which kernel goes with which kind of domain."""
    if nodes := domain.nodes:
        return _NodalHeat(domain, nodes.for_covariates())
    if sites.shape[1] > 3:
        raise ValueError("sites that have a depth can be smoothed within a region, but not all over the globe.")
    return _GlobalHeat(domain) if domain.flatten(sites) is None else Heat(domain)


class _GlobalHeat(Heat):
    has_straight_lines = False

    def chart(self, sites: Floats) -> Floats:
        return sites

    def dimension(self, points: Floats) -> int:
        return 2

    def blurring(self, points: Floats, targets: Floats, times: Floats, known: SitePlan | None = None) -> Blurs:
        return _GlobalBlurring(points, targets, times, known, dimension=2)


class _GlobalBlurring(Blurring):
    """Short blurs are kriged directly, and longer ones act on the spherical harmonics of the kriged field."""

    blurred = staticmethod(blurred_on_globe)

    def _grid_for(self, spacing: float | None) -> GlobeGrid:
        wanted = math.pi * EARTH_RADIUS / (self.FINEST_STEP * spacing) if spacing else 0
        return GlobeGrid(int(np.clip(wanted, *_GLOBE_DEGREES)))


class _NodalHeat(Heat):
    nodes: Nodal
    has_straight_lines = False

    def chart(self, sites: Floats) -> Floats:
        return sites

    def dimension(self, points: Floats) -> int:
        return self.nodes.dimension

    def extent(self, points: Floats) -> float:
        return self.nodes.scales(points)[1]

    def ladder(self, points: Floats) -> Ladder:
        return Ladder.between(*self.nodes.scales(points))

    def blurring(self, points: Floats, targets: Floats, times: Floats, known: SitePlan | None = None) -> Blurs:
        return _NodalBlurring(self.nodes, points, targets, times)


class _NodalBlurring(Blurs):
    """Krige onto the nodes, and let heat flow between them."""

    together = 4  # all their copies are made at once, in double precision

    def __init__(self, nodes: Nodal, points: Floats, targets: Floats, times: Floats) -> None:
        self._plan = plan_sites(points, nodes).rough()
        self._laplacian, self._read, self._times = nodes.laplacian.matrix, nodes.laplacian.basis(targets), times

    def copies(self, process: Process, values: Floats, is_compact: bool = False) -> Copies:
        at_nodes = self._plan.at(process).at_nodes(values)
        return Copies.of([heat(self._laplacian, at_nodes, self._times, self._read)], self._read.shape[0], is_compact)
