"""How the rows lie: the sites of each replicate, and the distances and times that they span."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kriglet.arrays import Floats, Integers
from kriglet.covariances.search import Scales
from kriglet.domains.layout import extent, scaled, spatial_order
from kriglet.domains.nodal import Nodal
from kriglet.model.effects import Effect

_MOST_AVERAGED = 2000


@dataclass(frozen=True)
class Layout:
    """Replicates that were observed at the same points."""

    rows: Integers  # as (sites, replicates), with the sites in spatial order
    replicates: Integers  # their labels
    points: Floats


@dataclass(frozen=True, eq=False)
class Sampling:
    layouts: list[Layout]
    dimension: int  # how many of the points' columns, from the first, are spatial
    nodes: Nodal | None = None  # the domain, if fields live on its nodes
    axis_scales: tuple[float, ...] | None = None  # the order and the distances are those of the sites times these

    @classmethod
    def of(
        cls,
        points: Floats,
        replicate: Integers | None = None,
        response: Floats | None = None,
        dimension: int | None = None,
        nodes: Nodal | None = None,
        axis_scales: tuple[float, ...] | None = None,
    ) -> "Sampling":
        """`response` only orders the rows at a repeated site, so that the table's own order never matters."""
        dimension, last = dimension or points.shape[1], [] if response is None else [response]
        order = spatial_order(scaled(points[:, :dimension], axis_scales), *points.T[dimension:], *last)
        if replicate is None:
            return cls(
                [Layout(order[:, None], np.zeros(1, dtype=np.intp), points[order])], dimension, nodes, axis_scales
            )
        order = order[np.argsort(replicate[order], kind="stable")]
        alike: dict[bytes, list[Integers]] = {}
        for rows in np.split(order, np.flatnonzero(np.diff(replicate[order])) + 1):
            alike.setdefault(points[rows].tobytes() if len(rows) < len(order) else b"", []).append(rows)
        layouts = [
            Layout(rows, replicate[rows[0]], points[rows[:, 0]]) for rows in map(np.column_stack, alike.values())
        ]
        return cls(layouts, dimension, nodes, axis_scales)

    @cached_property
    def order(self) -> Integers:
        """All rows, layout by layout and then site by site."""
        return np.concatenate([layout.rows.ravel() for layout in self.layouts])

    @cached_property
    def extent(self) -> float:
        if self.nodes:
            return self.nodes.extent
        sites = np.concatenate([layout.points[:, : self.dimension] for layout in self.layouts])
        return extent(scaled(sites, self.axis_scales))

    @property
    def densest(self) -> Layout:
        """The layout with most rows in each replicate."""
        return max(self.layouts, key=lambda layout: len(layout.rows))

    @cached_property
    def most_sites(self) -> int:
        """The distinct sites of the replicate that has most."""
        return max(np.diff(layout.points, axis=0).any(axis=1).sum() + 1 for layout in self.layouts)

    @cached_property
    def spacing(self) -> float:
        """A typical distance from a site to the next one in its replicate; zero if each has a single site."""
        moves = np.concatenate([np.diff(layout.points[:, : self.dimension], axis=0) for layout in self.layouts])
        steps = np.linalg.norm(scaled(moves, self.axis_scales), axis=1)
        if self.nodes and steps.any():
            return self.nodes.scales(np.ascontiguousarray(self.densest.points[:, : self.dimension]))[0]
        return float(np.median(steps[steps > 0])) if steps.any() else 0.0

    @cached_property
    def times(self) -> Floats:
        """The distinct times, in order, if the points have a time."""
        return np.unique(np.concatenate([layout.points[:, self.dimension] for layout in self.layouts]))

    def unresolved(self, semivariance: Callable[[Floats], Floats]) -> float:
        """The variance that the domain's nodes leave out of such a field, on average over the sites."""
        if self.nodes is None:
            return 0.0
        sites = np.concatenate([layout.points[:, : self.dimension] for layout in self.layouts])
        return float(self.nodes.unresolved(sites[:: 1 + len(sites) // _MOST_AVERAGED], semivariance).mean())

    def scales(self, effect: Effect, residual_variance: float, has_time: bool) -> Scales:
        variance, times = residual_variance / effect.mean_square, self.times if has_time else None
        return Scales(variance, self.spacing, self.extent, self.dimension, times, self.axis_scales, self.nodes)
