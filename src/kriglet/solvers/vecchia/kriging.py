"""Kriging from all the data, under Vecchia's approximation.

Conjugate gradients give the mean of each effect, and of each of its components, at the data's own sites. Those means
are free of noise and of each other, so near sites carry them to any target. No target depends on the others.

One field takes its error from pooled cells, and on a rough plan its mean too.
A sum of effects takes its error from a fixed set of simulated data sets.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from kriglet.arrays import Floats
from kriglet.covariances.parameters import NUGGET
from kriglet.errors import InputError
from kriglet.runtime.threads import parallel_map, spans
from kriglet.solvers.interface import Kriged, Kriging
from kriglet.solvers.prior import Part, Prior
from kriglet.solvers.vecchia.pooling import pooled

if TYPE_CHECKING:
    from kriglet.solvers.vecchia.gaussian import VecchiaGaussian

_WIDENING = 2  # where near sites do not screen off the rest, errors come from this many times as many
# What the search leaves of a column's squared length under V^-1. For data, that length is about the number of rows.
_LEFT, _MOST_STEPS = 1e-6, 300
# A smooth residual is short under V^-1, yet all of it is an error in the means. So the squares of the residuals, each
# over what its row's neighbours leave unexplained, must add up to no more than this share of that length too.
_LEFT_AT_SITES = 1e-5
_LEFT_AT_WORST = 1e-4  # what may be left once the steps have run out
_SIMULATED_VALUES, _FEWEST_SIMULATIONS, _MOST_SIMULATIONS = 2_000_000, 64, 256
_COLUMNS_AT_ONCE = 16


def kriging(gaussian: "VecchiaGaussian", columns: Floats, effect: str | None, for_draws: bool) -> Kriging:
    if len(gaussian.parts) > 1:
        return _of_effects(gaussian, columns, effect, for_draws)
    plan, process = gaussian.plan, gaussian.parts[0].process
    if gaussian.averages_widely():
        cells = pooled(process, plan.points, plan.snap(plan.points), gaussian.noise)
        without_nugget = replace(process, values={**process.values, NUGGET.of(): 0.0}, free=())
        on_cells = plan.solver.plan(cells.averaging @ plan.points, plan.metric).at(without_nugget, cells.noise)
        errors = on_cells.kriging_from_neighbors(cells.averaging @ columns, _WIDENING)
    elif len(process.components) > 1 and len(plan.points) > plan.count:  # the short ones act as noise on the long
        errors = gaussian.kriging_from_neighbors(columns, _WIDENING)
    else:
        return gaussian.kriging_from_neighbors(columns)
    return errors if for_draws or plan.sample else with_mean_from_all(gaussian, columns, errors)


def with_mean_from_all(gaussian: "VecchiaGaussian", columns: Floats, errors: Kriging) -> Kriging:
    prior = gaussian.prior_by_component
    mean = _sum_of(prior.parts, _expected(gaussian, prior, columns[:, :1]))

    def krige(targets: Floats) -> Kriged:
        kriged = errors(targets)
        kriged.means[:, :1] = mean(targets).means
        return kriged

    return krige


def _of_effects(gaussian: "VecchiaGaussian", columns: Floats, effect: str | None, for_draws: bool) -> Kriging:
    prior, count = gaussian.prior_by_component, columns.shape[1]
    values = _expected(gaussian, prior, columns)
    if not for_draws:
        values = [np.hstack(pair) for pair in zip(values, gaussian.simulated_errors, strict=True)]
    wanted = [k for k, part in enumerate(prior.parts) if effect in (None, part.effect.name)]
    total = _sum_of([prior.parts[k] for k in wanted], [values[k] for k in wanted])

    def krige(targets: Floats) -> Kriged:
        means, variances = total(targets)
        return Kriged(means[:, :count], variances + np.square(means[:, count:]).sum(axis=1))

    return krige


def simulated_errors(gaussian: "VecchiaGaussian", prior: Prior) -> list[Floats]:
    """For each part, columns E such that E E' estimates the covariance of its values given the data."""
    noise, random = gaussian.noise, np.random.default_rng(0)
    count = int(np.clip(_SIMULATED_VALUES // len(noise), _FEWEST_SIMULATIONS, _MOST_SIMULATIONS))
    truths = [part.values.draw(count, random) / np.sqrt(count) for part in prior.parts]
    data = np.sqrt(noise / count)[:, None] * random.standard_normal((len(noise), count))
    for part, truth in zip(prior.parts, truths, strict=True):
        data += part.to_rows(truth)
    for truth, expected in zip(truths, _expected(gaussian, prior, data), strict=True):
        truth -= expected
    return truths


def _expected(gaussian: "VecchiaGaussian", prior: Prior, columns: Floats) -> list[Floats]:
    """The mean of each part's values, given each column as the data."""
    precisions = gaussian.factor.whitening.diagonal() ** 2

    def solve(some: slice) -> list[Floats]:
        search = gaussian.solving(prior, columns[:, some])

        def is_close() -> bool:
            at_sites = np.einsum("i,ij,ij->j", precisions, search.residual, search.residual)
            return bool((np.maximum(search.left / _LEFT, at_sites / _LEFT_AT_SITES) <= search.found).all())

        # Where there is no noise, rounding can keep the residuals at the sites from falling further.
        if not search.run(is_close, _MOST_STEPS) and (search.left > _LEFT_AT_WORST * search.found).any():
            raise InputError(
                f"Kriging from all the data did not settle in {_MOST_STEPS:,} steps. Fit with more neighbours, or with "
                "a nugget above zero."
            )
        return [part.covariance_with(search.solution) for part in prior.parts]

    # The first block makes the factors, which the others then share.
    first, *rest = spans(columns.shape[1], _COLUMNS_AT_ONCE)
    return [np.hstack(blocks) for blocks in zip(solve(first), *parallel_map(solve, rest), strict=True)]


def _sum_of(parts: Sequence[Part], values: Sequence[Floats]) -> Kriging:
    """The parts at any targets, given their values."""
    krigings = [part.kriging(own) for part, own in zip(parts, values, strict=True)]

    def krige(targets: Floats) -> Kriged:
        means, variances = krigings[0](targets)
        for other in krigings[1:]:
            kriged = other(targets)
            means += kriged.means
            variances += kriged.variances
        return Kriged(means, variances)

    return krige
