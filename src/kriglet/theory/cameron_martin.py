"""A covariate's Cameron-Martin norm on growing designs: whether it is rough or smooth beside the error."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from kriglet.arguments import Seed, check_number, seeded_generator
from kriglet.arrays import Floats
from kriglet.covariances.matern import Matern
from kriglet.covariances.process import Process
from kriglet.errors import InputError
from kriglet.model.effects import Setting
from kriglet.runtime.threads import single_threaded_blas
from kriglet.scenarios.scenario import matern_process, site_points
from kriglet.solvers.exact import Exact
from kriglet.solvers.interface import Detail, SingularCovariance, Solver
from kriglet.solvers.planning import plan_field
from kriglet.solvers.vecchia.solver import Vecchia
from kriglet.theory.arguments import sample_sizes, vector
from kriglet.theory.eigenbasis import estimator_moments


def cameron_martin_path(
    sites: ArrayLike | pd.DataFrame,
    covariate: ArrayLike,
    error: Matern,
    *,
    nugget: float = 0.0,
    acting: ArrayLike | None = None,
    sizes: Sequence[int] | None = None,
    seed: Seed = 0,
    solver: Solver | None = None,
) -> pd.DataFrame:
    """`x' V^-1 x` on nested random subsets of the sites, with V the error's covariance and no intercept.

    It rises to the covariate's squared Cameron-Martin norm, which is infinite for a rough covariate. The table
    has a row for each size n, with the `squared_norm`, its `growth` as a power of n since the row before, and the
    `mean` and `variance` of the GLS estimate when the response is `acting` (by default the covariate) plus error.
    """
    check_number("nugget", nugget, 0)
    if not isinstance(solver, Exact | Vecchia | None):
        raise InputError(f"solver must be Exact() or Vecchia(); got {solver!r}.")
    points = site_points(sites)
    process = matern_process(error, points.shape[1], nugget)
    recorded = vector("covariate", covariate, len(points))
    columns = np.column_stack([recorded, recorded if acting is None else vector("acting", acting, len(points))])
    counts, order = sample_sizes(sizes, len(points)), seeded_generator(seed).permutation(len(points))
    with single_threaded_blas():
        # The largest comes first, because it is the likeliest to be refused.
        grams = [_gram(process, points[order[:n]], columns[order[:n]], solver) for n in counts[::-1]]
    norms, products = np.array(grams)[::-1, 0].T
    table = estimator_moments(pd.Index(counts, name="n"), norms, products)
    table.insert(0, "squared_norm", norms)
    table.insert(1, "growth", np.r_[np.nan, np.diff(np.log(norms)) / np.diff(np.log(counts))])
    return table


def _gram(process: Process, points: Floats, columns: Floats, solver: Solver | None) -> Floats:
    plan = plan_field(solver, points, response=columns[:, 0])
    try:
        return plan.at(Setting(process.values)).sums(plan.arrange(columns), Detail.VALUE).gram
    except SingularCovariance:
        raise InputError(
            f"The error's covariance is singular at {len(points):,} sites: some coincide, or lie too close for so "
            "smooth a field. Give a small nugget, or smaller sizes."
        ) from None
