"""The dense Cholesky factorisation, with no approximation."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from kriglet.arrays import Floats
from kriglet.covariances.pairs import PairFunctions
from kriglet.covariances.process import Process
from kriglet.errors import InputError
from kriglet.linalg import dense
from kriglet.runtime.threads import parallel_map, spans
from kriglet.solvers.interface import (
    SMALLEST_PIVOT,
    Detail,
    Factor,
    Kriging,
    SingularCovariance,
    SiteSolver,
    Sums,
    gram_over_replicates,
)
from kriglet.solvers.vecchia.solver import Vecchia

MOST_SITES = 15_000
_MATRICES_HELD = 6
_QUICK_SITES = 300


@dataclass(frozen=True)
class Exact:
    """No approximation. Time grows with the cube of the number of sites, and memory with its square."""

    def set_up(self, points: Floats, error_variance: Floats, metric: Floats | None = None) -> "ExactSolver":
        if len(points) > MOST_SITES:
            gigabytes = _MATRICES_HELD * 8 * len(points) ** 2 / 1e9
            raise InputError(
                f"The exact solver would need about {gigabytes:,.0f} GB of memory for {len(points):,} sites, and "
                f"takes at most {MOST_SITES:,}. Leave the solver out, or use Vecchia()."
            )
        return ExactSolver(points, error_variance, metric)

    def __str__(self) -> str:
        return "exact"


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
        return dense.inverse(self.lower).diagonal().copy()


@dataclass(frozen=True)
class ExactSolver(SiteSolver):
    points: Floats
    error_variance: Floats
    metric: Floats | None

    def rough(self) -> SiteSolver:
        return (
            Vecchia().set_up(self.points, self.error_variance, self.metric) if len(self.points) > _QUICK_SITES else self
        )

    def factor(self, process: Process) -> DenseFactor:
        matrix = process.functions.matrix(self.points, self.points)
        matrix[np.diag_indices(len(matrix))] += process.noise + self.error_variance
        try:
            lower = dense.cholesky(matrix)
        except np.linalg.LinAlgError:
            raise SingularCovariance from None
        if not lower.diagonal().min() ** 2 > SMALLEST_PIVOT * process.variance:
            raise SingularCovariance
        return DenseFactor(lower)

    def sums(self, process: Process, columns: Floats, detail: Detail) -> Sums:
        sites, replicates, count = columns.shape
        gram = partial(gram_over_replicates, count)
        lower = self.factor(process).lower
        whitened = dense.solve_triangular(lower, columns.reshape(sites, -1))
        log_det = 2 * replicates * np.log(lower.diagonal()).sum()
        if detail == Detail.VALUE:
            return Sums(log_det, gram(whitened, whitened))

        solved, inverse = dense.solve_triangular(lower, whitened, transposed=True), dense.inverse(lower)
        del lower
        traces, gram_slopes, relative_slopes = [], [], []
        for which in range(1, len(process.functions)):
            slope = process.functions.matrix(self.points, self.points, which)
            traces.append(np.einsum("ij,ij", inverse, slope))
            gram_slopes.append(-gram(solved, slope @ solved))
            if detail == Detail.INFORMATION:
                relative_slopes.append(dense.product(inverse, slope))

        # The field's covariance is V less its noise, so the last two directions need no further matrix.
        noise = process.noise + self.error_variance
        traces += [sites - noise @ inverse.diagonal(), inverse.trace()]
        gram_slopes += [gram(solved, noise[:, None] * solved) - gram(whitened, whitened), -gram(solved, solved)]
        information = None
        if detail == Detail.INFORMATION:
            field = inverse * -noise
            field[np.diag_indices(sites)] += 1
            information = replicates / 2 * dense.traces_of_products([*relative_slopes, field, inverse])
        return Sums(
            log_det, gram(whitened, whitened), replicates * np.array(traces), np.array(gram_slopes), information
        )

    def locate(self, targets: Floats, widely: bool = False) -> Floats:
        return targets

    def kriging(self, process: Process, columns: Floats, cross: PairFunctions) -> Kriging:
        factor = self.factor(process)
        weights = factor.solve(columns)

        def krige(targets: Floats) -> tuple[Floats, Floats]:
            means, explained = np.empty((len(targets), len(cross), columns.shape[1])), np.empty(len(targets))

            def fill(some: slice) -> None:
                for which in range(len(cross)):
                    covariances = cross.matrix(targets[some], self.points, which)
                    means[some, which] = covariances @ weights
                    if which == 0:
                        explained[some] = np.square(factor.whiten(covariances.T)).sum(axis=0)

            parallel_map(fill, spans(len(targets), max(dense.TILE, 2**17 // len(self.points))))
            return means, explained

        return krige
