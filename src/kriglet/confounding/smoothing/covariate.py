"""A covariate's values on a chart, in replicates that are smoothed apart."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kriglet.arrays import Floats, Integers
from kriglet.confounding.blurs.heat import Heat
from kriglet.domains.layout import spatial_order
from kriglet.solvers.interface import Plan
from kriglet.solvers.planning import plan_field


@dataclass(frozen=True, eq=False)
class Covariate:
    points: Floats
    replicate: Integers
    values: Floats  # NaN at a new site that has none
    heat: Heat

    @cached_property
    def plan(self) -> Plan:
        return plan_field(None, self.points, self.replicate, self.values, self.heat.nodes)

    @property
    def width(self) -> float:
        return self.heat.extent(self.points)

    @cached_property
    def rows_by_replicate(self) -> dict[int, Integers]:
        """Each replicate's rows, in spatial order."""
        order = spatial_order(self.points, self.values)
        order = order[np.argsort(self.replicate[order], kind="stable")]
        codes, starts = np.unique(self.replicate[order], return_index=True)
        return dict(zip(codes.tolist(), np.split(order, starts[1:]), strict=True))

    def check_varies(self) -> None:
        if not any(np.ptp(self.values[rows]) for rows in self.rows_by_replicate.values()):
            raise ValueError("the covariate is constant over the sites, so there is nothing to smooth.")
