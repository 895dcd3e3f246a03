"""Blurred copies of a covariate: krige it, then apply the heat kernel to the kriged field."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from kriglet.arrays import Floats, Integers
from kriglet.confounding.blurs.copies import Copies
from kriglet.confounding.blurs.denoising import Denoising
from kriglet.covariances.process import Process
from kriglet.covariances.tables.pairs import PairFunctions
from kriglet.domains.continuous.globe_grid import GlobeGrid
from kriglet.domains.continuous.heat_grid import HeatGrid
from kriglet.domains.layout import extent, local_spacings
from kriglet.linalg.lanes import LANES
from kriglet.runtime.threads import spans
from kriglet.runtime.workers import Held, current_workers
from kriglet.solvers.exact import Exact
from kriglet.solvers.interface import SitePlan
from kriglet.solvers.vecchia.solver import Vecchia, VecchiaPlan

MOST_EXACT_SITES = 1200
_NEIGHBORS = {1: 30, 2: 30, 3: 50}
_FINEST_STEP, _COARSEST_ACCURATE_STEP = 0.48, 1.3  # of the grid, in site spacings
_MOST_ROUNDS, _TARGETS_IN_ROUND = 16, 25_000
_KRIGED_BLUR = 0.25  # time in squared grid steps; what goes onto the grid has no detail that the grid would alias


class Blurs:
    """Blurs fields that are observed at some points, for each of some times, and reads them at some targets."""

    first_accurate = 0
    """Where the sites crowd more than any affordable grid, copies before this one are approximate."""
    together = 4 * LANES
    """How many covariates are best blurred at once."""

    def __call__(self, process: Process, values: Floats) -> Floats:
        """From centred values as (points, replicates) to copies as (targets, times, replicates)."""
        return self.copies(process, values).held.transpose(1, 2, 0)

    def copies(self, process: Process, values: Floats, is_compact: bool = False) -> Copies:
        raise NotImplementedError


class Blurring(Blurs):
    """In continuous space. The `points` must be in spatial order.

    On few sites this is exact. On many, a short blur is kriged from each target's neighbours; for the longer
    ones the field is kriged onto a grid once, and filtered there.
    """

    FINEST_STEP = _FINEST_STEP
    blurred: Callable[..., PairFunctions] = staticmethod(Process.blurred)

    def __init__(
        self,
        points: Floats,
        targets: Floats,
        times: Floats,
        known: SitePlan | None = None,
        dimension: int | None = None,
    ) -> None:
        """A `known` plan lends its neighbours, if it is the one that would be made."""
        self._points, self._times, self._targets = points, times, targets
        self._direct, self._grid = len(times), None
        self._dimension = dimension or points.shape[1]
        dense = len(points) <= MOST_EXACT_SITES or not extent(points)
        self._plan = (Exact() if dense else Vecchia(_NEIGHBORS[self._dimension])).plan(points)
        self._denoising = None
        if isinstance(self._plan, VecchiaPlan):
            self._plan = known if isinstance(known, VecchiaPlan) and _are_alike(known, self._plan) else self._plan
            self._denoising = Denoising(self._plan)
        self._workers = current_workers(0 if dense else len(points))
        self._held_plan = self._workers.send([self._plan])
        self._located = self._locate(targets)
        spacing = None if dense else float(np.quantile(local_spacings(points, self._dimension), 0.1))
        if (grid := self._grid_for(spacing)) is None:
            return

        self._direct = int(np.searchsorted(times, grid.least_time + _KRIGED_BLUR * grid.step**2))
        if spacing and grid.step > _COARSEST_ACCURATE_STEP * spacing:
            self.first_accurate = self._direct
        if self._direct < len(times):
            head_start = _KRIGED_BLUR * grid.step**2
            rest = times[self._direct :] - head_start
            filter_for = cache(lambda which, is_reused: grid.filter(rest[list(which)], targets, is_reused))
            self._grid = head_start, self._locate(grid.nodes()), filter_for

    def _grid_for(self, spacing: float | None) -> HeatGrid | GlobeGrid | None:
        """`spacing` is that of the denser sites, or None if they are few enough to krige exactly."""
        if spacing is None:
            return None
        points, (count, dimension) = self._points, self._points.shape
        reach = 3 * extent(points)
        grid = HeatGrid(points, self.FINEST_STEP * spacing, reach)
        while grid.size > (most := max((dimension + 0.2) * count, 75_000 * dimension)):
            grid = HeatGrid(points, grid.step * max(1.05, math.pow(grid.size / most, 1 / dimension)), reach)
        return grid

    def copies(self, process: Process, values: Floats, is_compact: bool = False) -> Copies:
        if self._denoising and (denoised := self._denoising(process, values)) is not None:
            process, values = process.without_noise, denoised
        held_values, direct, targets = self._workers.send([values]), self._direct, len(self._targets)
        short: Iterable[Floats] = [np.empty((targets, 0, values.shape[1]))]
        if direct:
            short = self._krige(process, held_values, self._times[:direct], self._located)
        if self._grid is None:
            return Copies.of(short, targets, is_compact)
        head_start, nodes, filter_for = self._grid
        on_grid = np.concatenate([*self._krige(process, held_values, np.array([head_start]), nodes)])[:, 0]

        def longer(field: int, times: Integers, out: Floats) -> None:
            filter_for(tuple(times), is_compact or on_grid.shape[1] > 1)(on_grid[:, field], out)

        return Copies.of(short, targets, is_compact, longer, len(self._times) - direct)

    def _locate(self, targets: Floats) -> list[Held]:
        count = self._workers.tasks * min(_MOST_ROUNDS, 1 + len(targets) // _TARGETS_IN_ROUND)
        pieces = [targets[some] for some in spans(len(targets), -(-len(targets) // count))]
        return self._workers.keep(_locate, self._held_plan * len(pieces), pieces)

    def _krige(self, process: Process, values: list[Held], times: Floats, located: list[Held]) -> Iterator[Floats]:
        """For successive targets, in rounds, so that the results need never be held all at once."""
        work = partial(_krige, process=process, blurred=self.blurred, times=tuple(times))
        for some in spans(len(located), self._workers.tasks):
            count = some.stop - some.start
            yield from self._workers.run(work, self._held_plan * count, values * count, located[some])


def _are_alike(one: VecchiaPlan, other: VecchiaPlan) -> bool:
    arrays = ((one.points, other.points), (one.metric, other.metric))
    return one.count == other.count and not one.effects and all(np.array_equal(*pair) for pair in arrays)


def _locate(plan: SitePlan, targets: Floats) -> Any:
    return plan.locate(targets)


def _krige(
    plan: SitePlan,
    values: Floats,
    located: Any,
    process: Process,
    blurred: Callable[..., PairFunctions],
    times: tuple,
) -> Floats:
    return plan.at(process).kriging_with(values, blurred(process, times))(located)[0]
