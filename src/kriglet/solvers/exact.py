"""The dense Cholesky factorisation, with no approximation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from operator import add
from typing import Any

import numpy as np

from kriglet.arrays import Floats
from kriglet.covariances.tables.pairs import PairFunctions
from kriglet.errors import InputError
from kriglet.linalg import dense
from kriglet.model.effect_sum import Covariance, parts_of
from kriglet.model.effects import Effect
from kriglet.model.sampling import Sampling
from kriglet.runtime.threads import parallel_map, spans
from kriglet.solvers.interface import (
    SMALLEST_PIVOT,
    Detail,
    Factor,
    Kriged,
    Kriging,
    SingularCovariance,
    SiteGaussian,
    SitePlan,
    Solver,
    Sums,
    gram_over_replicates,
)
from kriglet.solvers.on_nodes import check_exact_on, distinct_sites
from kriglet.solvers.vecchia.solver import Vecchia

MOST_SITES = 15_000
_MATRICES_HELD = 6
_QUICK_SITES = 300


@dataclass(frozen=True)
class Exact(Solver):
    """No approximation. Time grows with the cube of the number of sites, and memory with its square."""

    def plan(self, points: Floats, metric: Floats | None = None, effects: Sequence[Effect] = ()) -> SitePlan:
        _check_size(len(points))
        return ExactPlan(points, metric, effects)

    def on_nodes(self, sampling: Sampling) -> Solver:
        assert sampling.nodes
        points = distinct_sites(np.concatenate([layout.points for layout in sampling.layouts]))
        check_exact_on(sampling.nodes, len(distinct_sites(points[:, : sampling.dimension])))
        return _ExactOnNodes(points)

    def __str__(self) -> str:
        return "exact"


def _check_size(sites: int) -> None:
    if sites > MOST_SITES:
        gigabytes = _MATRICES_HELD * 8 * sites**2 / 1e9
        raise InputError(
            f"The exact solver would need about {gigabytes:,.0f} GB of memory for {sites:,} sites, and "
            f"takes at most {MOST_SITES:,}. Leave the solver out, or use Vecchia()."
        )


@dataclass(frozen=True, eq=False)
class _ExactOnNodes(Solver):
    """It factorises the covariance that the nodes imply at the sites."""

    all_points: Floats

    def plan(self, points: Floats, metric: Floats | None = None, effects: Sequence[Effect] = ()) -> SitePlan:
        _check_size(len(points))
        return ExactPlan(points, metric, effects, self.all_points)


@dataclass(frozen=True, eq=False)
class ExactPlan(SitePlan):
    points: Floats
    metric: Floats | None
    effects: Sequence[Effect]
    on_nodes: Floats | None = None  # the points of all layouts, whose covariances are best found together

    def rough(self) -> SitePlan:
        is_slow = len(self.points) > _QUICK_SITES and self.on_nodes is None
        return Vecchia().plan(self.points, self.metric, self.effects) if is_slow else self

    def at(self, covariance: Covariance, noise: Floats | None = None) -> "ExactGaussian":
        if self.on_nodes is not None:
            covariance.expect(self.on_nodes)
        return ExactGaussian(
            self.points, covariance, covariance.noise + (np.zeros(len(self.points)) if noise is None else noise)
        )


@dataclass(frozen=True)
class DenseFactor(Factor):
    lower: Floats

    def whiten(self, columns: Floats) -> Floats:
        return dense.solve_triangular(self.lower, columns)

    def colour(self, columns: Floats, transposed: bool = False) -> Floats:
        root = np.tril(self.lower)
        return dense.product(root.T if transposed else root, columns)

    def solve(self, columns: Floats) -> Floats:
        return dense.solve_triangular(self.lower, self.whiten(columns), transposed=True)

    def inverse_diagonal(self) -> Floats:
        return dense.inverse_diagonal(self.lower)


class ExactGaussian(SiteGaussian):
    adds_noise_exactly = True

    def __init__(self, points: Floats, covariance: Covariance, noise: Floats) -> None:
        self._points, self._covariance, self._noise = points, covariance, noise

    @cached_property
    def factor(self) -> DenseFactor:  # type: ignore[override]
        return DenseFactor(self._cholesky())

    def _cholesky(self) -> Floats:
        matrix = self._covariance.functions.matrix(self._points, self._points)
        matrix[np.diag_indices(len(matrix))] += self._noise
        try:
            lower = dense.cholesky(matrix)
        except np.linalg.LinAlgError:
            raise SingularCovariance from None
        if not lower.diagonal().min() ** 2 > SMALLEST_PIVOT * self._covariance.variance:
            raise SingularCovariance
        return lower

    def sums(self, columns: Floats, detail: Detail) -> Sums:
        (sites, replicates, count), functions, noise = columns.shape, self._covariance.functions, self._noise
        gram = partial(gram_over_replicates, count)
        lower = self.factor.lower if "factor" in vars(self) else self._cholesky()
        whitened = dense.solve_triangular(lower, columns.reshape(sites, -1))
        log_det = 2 * replicates * np.log(lower.diagonal()).sum()
        if detail == Detail.VALUE:
            return Sums(log_det, gram(whitened, whitened))

        solved, inverse = dense.solve_triangular(lower, whitened, transposed=True), dense.inverse(lower)
        del lower
        traces, gram_derivatives, relative_derivatives = [], [], []
        for which in range(1, len(functions)):
            change = functions.matrix(self._points, self._points, which)
            traces.append(np.einsum("ij,ij", inverse, change))
            gram_derivatives.append(-gram(solved, change @ solved))
            if detail == Detail.INFORMATION:
                relative_derivatives.append(dense.product(inverse, change))

        # The effects' covariance is V less its noise, so the last two directions need no further matrix.
        traces += [sites - noise @ inverse.diagonal(), inverse.trace()]
        gram_derivatives += [gram(solved, noise[:, None] * solved) - gram(whitened, whitened), -gram(solved, solved)]
        information = None
        if detail == Detail.INFORMATION:
            field = inverse * -noise
            field[np.diag_indices(sites)] += 1
            information = replicates / 2 * dense.traces_of_products([*relative_derivatives, field, inverse])
        return Sums(
            log_det, gram(whitened, whitened), replicates * np.array(traces), np.array(gram_derivatives), information
        )

    def kriging(self, columns: Floats, effect: str | None = None, for_draws: bool = False) -> Kriging:
        parts = [
            each for each in parts_of(self._covariance, self._points.shape[1]) if effect in (None, each.effect.name)
        ]

        def covariances(targets: Floats, _: int) -> Floats:
            return reduce(add, (part.covariance(targets, self._points) for part in parts))

        explain = self._kriging(columns, covariances, 1, not for_draws)

        def krige(targets: Floats) -> Kriged:
            means, explained = explain(targets)
            prior = 0.0 if for_draws else sum(part.variance_at(targets) for part in parts)
            return Kriged(means[:, 0], np.maximum(prior - explained, 0))

        return krige

    def kriging_with(self, columns: Floats, cross: PairFunctions) -> Callable[[Any], tuple[Floats, Floats]]:
        return self._kriging(
            columns, lambda targets, which: cross.matrix(targets, self._points, which), len(cross), True
        )

    def at_nodes(self, columns: Floats) -> Floats:
        process: Any = self._covariance
        return process.covariance_times(process.operator.basis(self._points).T @ self.factor.solve(columns))

    def _kriging(
        self, columns: Floats, cross: Callable[[Floats, int], Floats], functions: int, explain: bool
    ) -> Callable[[Floats], tuple[Floats, Floats]]:
        factor = self.factor
        weights = factor.solve(columns)

        def krige(targets: Floats) -> tuple[Floats, Floats]:
            means, explained = np.empty((len(targets), functions, columns.shape[1])), np.zeros(len(targets))

            def fill(some: slice) -> None:
                for which in range(functions):
                    covariances = cross(targets[some], which)
                    means[some, which] = covariances @ weights
                    if which == 0 and explain:
                        explained[some] = np.square(factor.whiten(covariances.T)).sum(axis=0)

            parallel_map(fill, spans(len(targets), max(dense.TILE, 2**17 // len(self._points))))
            return means, explained

        return krige
