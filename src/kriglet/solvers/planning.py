"""From effects and rows to a plan: which effects are integrated out, and which solver takes the others."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from enum import Enum, auto
from functools import partial
from typing import Any

import numpy as np

from kriglet.arrays import Floats, Integers
from kriglet.domains.nodal import Nodal
from kriglet.errors import InputError
from kriglet.model.effects import Effect
from kriglet.model.sampling import Sampling
from kriglet.runtime.workers import HERE
from kriglet.solvers.blocks import Blocks
from kriglet.solvers.exact import Exact
from kriglet.solvers.integrated import Integrated, IntegratedPlan
from kriglet.solvers.interface import Plan, SitePlan, Solver
from kriglet.solvers.latent.plan import LatentPlan
from kriglet.solvers.markov.occasions import Occasions
from kriglet.solvers.markov.solver import Markov
from kriglet.solvers.on_nodes import is_cheap_when_exact
from kriglet.solvers.panel import Panel, PanelPlan
from kriglet.solvers.repeats import first_rows
from kriglet.solvers.replicates import ReplicatePlan
from kriglet.solvers.vecchia.solver import Vecchia

LARGEST_EXACT_DEFAULT = 1000
# Integrating costs the cube of the number of values in time, and that number for each row of a replicate in memory.
MOST_INTEGRATED, _MOST_ENTRIES, _FEWEST_ROWS_EACH = 1200, 2e7, 3
# Beside Vecchia's approximation a sum of effects is far quicker beyond so many values, unless each has many rows.
_MOST_BESIDE_VECCHIA, _MANY_ROWS_EACH = 500, 12
_QUICK_VALUES = 200  # beyond these, the first steps of a search leave the effects to Vecchia's approximation
# Under a family, Vecchia's approximation takes groups into its own factor, unless they are as few as this.
_FEWEST_LATENT = 9
# Measured costs, in units in which the exact solver's is the cube of the sites: of any layout, however small; of a row
# under Vecchia's approximation; and in a panel, of a cube, and of each replicate and pair of stations.
_WORK_OF_LAYOUT, _WORK_OF_NEIGHBORS, _WORK_OF_CUBE, _WORK_OF_FILLING = 1e6, 2e4, 3, 8
_MOST_STATIONS = 2000
_QUICK_SITES, _WORK_OF_INTEGRATING = 300, 10


class Purpose(Enum):
    """What a plan is for. Under a family, each row has a positive noise of its own, or else the nugget."""

    GAUSSIAN = auto()
    FAMILY = auto()  # the likelihood under a family, for which the noise changes from step to step
    WORKING = auto()  # the Gaussian model that such a fit ends as


def default_solver(site_counts: Iterable[int], largest: int = LARGEST_EXACT_DEFAULT, neighbors: int = 30) -> Solver:
    """Exact, while all factorisations together cost no more than one of the `largest` number of sites."""
    return Exact() if sum(int(count) ** 3 for count in site_counts) <= largest**3 else Vecchia(neighbors)


def solver_for_many(nodes: Nodal | None) -> Solver:
    """The default where the exact solver is too dear."""
    return Vecchia() if nodes is None else Markov()


def plan_field(
    solver: Solver | None,
    points: Floats,
    replicate: Integers | None = None,
    response: Floats | None = None,
    nodes: Nodal | None = None,
) -> Plan:
    """For one field in space, and nothing else."""
    field = Effect.field_on(points.shape[1], across=None if replicate is None else points.shape[1])
    sampling = Sampling.of(points, replicate, response, nodes=nodes)
    return _plan_blocks(solver, [field], sampling, sampling, None, None)


def plan_sites(points: Floats, nodes: Nodal) -> SitePlan:
    """The default for one set of sites on a domain of nodes."""
    sampling = Sampling.of(points, nodes=nodes)
    return _solver_for(sampling, None).on_nodes(sampling).plan(points)


def plan_effects(
    solver: Solver | None,
    effects: Sequence[Effect],
    points: Floats,
    sampling: Sampling,
    response: Floats | None = None,
    metric: Floats | None = None,
    noise: Floats | None = None,
    purpose: Purpose = Purpose.GAUSSIAN,
) -> Plan:
    """`sampling` is that of the field, which comes first. The plan holds only for `noise` that is None if this is."""
    further = [Integrated(effect, *effect.project(points)) for effect in effects[1:]]

    def planned(solver: Solver | None, integrated: list[Integrated]) -> Any:
        names = {each.effect.name for each in integrated}
        kept = [effect for effect in effects if effect.name not in names]
        blocks = Blocks(kept).sampling(points, response, sampling) if len(kept) > 1 else sampling
        plan = _plan_blocks(solver, kept, sampling, blocks, metric, noise, purpose)
        many = sum(len(each.keys) for each in integrated if not each.is_few)
        if many > _QUICK_VALUES and not sampling.nodes:
            return IntegratedPlan(
                plan, integrated, lambda: planned(Vecchia(), [each for each in integrated if each.is_few])
            )
        return IntegratedPlan(plan, integrated) if integrated else plan

    def latent(solver: Vecchia) -> Any:
        dense = [each for each in further if each.effect.spline or len(each.keys) < _FEWEST_LATENT]
        kept = [effect for effect in effects if not any(effect is each.effect for each in dense)]
        plan: Any = LatentPlan(solver, kept, sampling, points, metric)
        return IntegratedPlan(plan, dense) if dense else plan

    if purpose is Purpose.FAMILY:
        if isinstance(solver, Vecchia) and not sampling.nodes:
            return latent(solver)
        noise = np.arange(len(points), dtype=float)  # No two replicates will share a factorisation.
        if not sampling.nodes:
            return _exact_or_latent(solver, effects, further, points, sampling, partial(planned, Exact()), latent)
    if not further:
        return planned(solver, [])
    for_field = solver or _solver_for(sampling, noise, effects[:1], purpose)
    if _panel_for(solver, sampling, noise, purpose):
        for_field = Exact()
    return planned(solver, _to_integrate(further, sampling, for_field))


def _exact_or_latent(
    solver: Solver | None,
    effects: Sequence[Effect],
    further: list[Integrated],
    points: Floats,
    sampling: Sampling,
    exact: Callable[[list[Integrated]], Any],
    latent: Callable[[Vecchia], Plan],
) -> Plan:
    """Under a family every step factorises anew, so the exact solver integrates effects out only if that is cheaper."""

    def work(integrated: list[Integrated]) -> float:
        kept = [effect for effect in effects if not any(effect is each.effect for each in integrated)]
        layouts = Blocks(kept).sampling(points, None, sampling).layouts if len(kept) > 1 else sampling.layouts
        values = sum(len(each.keys) for each in integrated if not each.is_few)
        cubes = sum(len(first_rows(layout.points)) ** 3 * len(layout.replicates) for layout in layouts)
        return cubes + _WORK_OF_INTEGRATING * values**2 * (len(points) + values)

    integrated = min([each for each in further if each.is_few], further, key=work)
    if solver is None and work(integrated) > LARGEST_EXACT_DEFAULT**3:
        return latent(Vecchia())
    plan = exact(integrated)
    # The exact solver's own rough plan approximates the response, which will not do under heavy noise.
    return plan.starting_on((lambda: latent(Vecchia())) if work(integrated) > _QUICK_SITES**3 else lambda: None)


def _plan_blocks(
    solver: Solver | None,
    effects: Sequence[Effect],
    sampling: Sampling,
    blocks: Sampling,
    metric: Floats | None,
    noise: Floats | None,
    purpose: Purpose = Purpose.GAUSSIAN,
) -> ReplicatePlan:
    if panel := _panel_for(solver, blocks, noise, purpose):
        return PanelPlan.around(ReplicatePlan.of(Exact(), effects, sampling, blocks, metric), panel)
    solver = solver or _solver_for(blocks, noise, effects, purpose)
    # Known noise makes the reduction dearer, but neighbours that all lie at one site would tell nothing of the field.
    reduces = _reduces_repeats(blocks, None if solver.neighbors_kept(len(blocks.order)) else noise, purpose)
    return ReplicatePlan.of(solver, effects, sampling, blocks, metric, reduces and solver.sums_effects)


def _panel_for(solver: Solver | None, blocks: Sampling, noise: Floats | None, purpose: Purpose) -> Panel | None:
    """The replicates as a panel with gaps, if that is less work than a factor for each layout."""
    if len(blocks.layouts) < 2 or noise is not None or purpose is not Purpose.GAUSSIAN:
        return None
    sizes = np.array([len(layout.rows) for layout in blocks.layouts], dtype=float)
    if blocks.nodes:
        solver = solver or _solver_for(blocks, None)
    if not isinstance(solver, Exact | None) or sizes.max() > _MOST_STATIONS:
        return None
    panel = HERE.remember(partial(Panel.of, blocks), blocks)
    stations, blocks_cubed = len(panel.stations), float((panel.block_sizes**3).sum())
    together = _WORK_OF_CUBE * (2 * stations**3 + blocks_cubed) + _WORK_OF_FILLING * stations**2 * len(panel.counts)
    is_exact = solver or isinstance(default_solver(sizes), Exact)
    apart = _WORK_OF_LAYOUT * len(sizes) + (sizes**3 if is_exact else _WORK_OF_NEIGHBORS * sizes).sum()
    return panel if together < apart and stations <= _MOST_STATIONS else None


def _reduces_repeats(blocks: Sampling, noise: Floats | None, purpose: Purpose) -> bool:
    """On nodes, rows at one site already cost no more than one."""
    return (noise is None or purpose is not Purpose.GAUSSIAN) and blocks.nodes is None


def _to_integrate(further: list[Integrated], sampling: Sampling, solver: Solver) -> list[Integrated]:
    """All effects if that is affordable and spares work, and else those with so few values that they cost nothing."""
    values, rows = sum(len(each.keys) for each in further), len(sampling.order)
    most = max(_MOST_BESIDE_VECCHIA, rows // _MANY_ROWS_EACH) if solver.neighbors_kept(rows) else MOST_INTEGRATED
    is_affordable = values <= min(most, MOST_INTEGRATED) and values * len(sampling.densest.rows) <= _MOST_ENTRIES
    if not solver.sums_effects:
        if further and not (is_affordable and solver.weighs_by_factor):
            raise InputError(
                f"The solver ({solver}) cannot take the effect {further[0].effect.name!r}. A two-taper fit "
                f"has only the field, and a one-taper fit at most {MOST_INTEGRATED:,} further values. Leave the "
                "solver out."
            )
        return further
    if isinstance(solver, Markov):
        # A sparse precision takes further values cheaply. What costs is to tie replicates into one factorisation.
        spares_work = rows > len(sampling.densest.rows)
    else:
        spares_work = rows >= _FEWEST_ROWS_EACH * values or rows > LARGEST_EXACT_DEFAULT * 2
    return further if is_affordable and spares_work else [each for each in further if each.is_few]


def _solver_for(
    blocks: Sampling, noise: Floats | None, effects: Sequence[Effect] = (), purpose: Purpose = Purpose.GAUSSIAN
) -> Solver:
    sizes = []
    for layout in blocks.layouts:
        size = len(first_rows(layout.points) if _reduces_repeats(blocks, noise, purpose) else layout.rows)
        sizes += [size] * (1 if noise is None else len({noise[rows].tobytes() for rows in layout.rows.T}))
    if blocks.nodes is None:
        return default_solver(sizes)
    points = np.concatenate([layout.points for layout in blocks.layouts])
    # The maps of node values that one sparse factorisation would hold. Alone, the field's replicates are kept apart.
    fields = [replace(effects[0], across=None)] if len(effects) == 1 else [each for each in effects if each.dimension]
    maps = sum(len(Occasions.among(each, blocks.densest.points)) for each in fields)
    is_cheap = is_cheap_when_exact(blocks.nodes, points[:, : blocks.dimension], max(sizes), maps)
    return Exact() if is_cheap else Markov()
