"""The coefficients on ever denser subsamples of the sites, as in Tables 2 and 3 of Bolin and Wallin (2024)."""

import math
import numbers
from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy import linalg

from kriglet.arguments import Seed, seeded_generator
from kriglet.arrays import Integers
from kriglet.confounding.analysis import Analysis
from kriglet.errors import InputError
from kriglet.formula.identifiability import check_identifiable
from kriglet.inference.feasibility import check_feasible
from kriglet.inference.gls import Estimate
from kriglet.inference.intervals import coefficient_table
from kriglet.inference.model import Model
from kriglet.inference.sandwich import with_sandwich
from kriglet.prediction.posterior import Posterior, Targets
from kriglet.prediction.subsets import restricted
from kriglet.runtime.progress import progress

_MOST_SIZES, _FEWEST_SITES, _FEWEST_SPARE_ROWS = 7, 15, 25
_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.1, 2000


def infill_path(
    analysis: Analysis, sizes: Iterable[int] | None = None, holdout: int | None = None, seed: Seed = 0
) -> pd.DataFrame:
    """Subsamples take rows of the full design, so a smoothed covariate means the same in all of them."""
    model, observations = analysis.model, analysis.model.observations
    if not observations.info.terms:
        raise InputError("The formula has no term whose coefficient could be followed.")
    site = np.unique(observations.coordinates, axis=0, return_inverse=True)[1].ravel()
    total = int(site.max()) + 1
    sizes = _halvings(total, *observations.design.shape) if sizes is None else _checked_sizes(sizes, total)
    if holdout is None:
        holdout = min(math.ceil(_HELD_OUT_SHARE * total), _MOST_HELD_OUT)
    if not isinstance(holdout, numbers.Integral) or not 1 <= holdout <= total / 2:
        raise InputError(f"holdout must be a number of sites from 1 to {total // 2:,}; got {holdout!r}.")

    turn = _turns(model, site, sizes[0], seeded_generator(seed))
    # The last sites to join are held out, so only the largest subsamples have seen them.
    rest, held = restricted(model, turn < total - holdout), observations.take(turn >= total - holdout)
    tables = {}
    with progress("infill path", "sites", total=sum(sizes)) as advance:
        for size in sizes:
            chosen = turn < size
            part = model if size == total else restricted(model, chosen)
            estimate = analysis.estimate if size == total else _estimate(part, size)
            errors = held.response - Posterior(rest, estimate).moments(Targets.of(rest, held))[0]
            table = coefficient_table(estimate, observations.info.column_names, int(chosen.sum()))
            tables[size] = table[["estimate", "se", "lower", "upper"]].assign(
                rmse=math.sqrt(np.mean(errors**2)), rows=chosen.sum(), converged=estimate.converged
            )
            advance(size)
    path = pd.concat(tables, names=["sites", "term"]).swaplevel()
    return path.loc[list(observations.info.column_names)]


def _halvings(sites: int, rows: int, terms: int) -> list[int]:
    fewest = max(_FEWEST_SITES, (2 * terms + _FEWEST_SPARE_ROWS) * sites / rows)
    sizes = [size for halved in range(_MOST_SIZES) if (size := sites >> halved) >= fewest]
    if len(sizes) < 2:
        raise InputError(
            f"{sites} sites are too few for an infill path of this model; it takes {2 * math.ceil(fewest)}."
        )
    return sizes[::-1]


def _checked_sizes(sizes: Iterable[int], total: int) -> list[int]:
    listed = list(sizes) if isinstance(sizes, Iterable) else []
    if not listed or not all(isinstance(size, numbers.Integral) and 2 <= size <= total for size in listed):
        raise InputError(f"sizes must be a list of numbers of sites, each from 2 to {total:,}; got {sizes!r}.")
    return sorted(set(map(int, listed)))


def _turns(model: Model, site: Integers, smallest: int, random: np.random.Generator) -> Integers:
    """For each row, when its site joins: at random, but a rare level of a factor must be there from the start."""
    order, basis = random.permutation(site.max() + 1), model.regression.columns[:, :-1]
    first = basis[np.isin(site, order[:smallest])]
    if np.linalg.matrix_rank(first, tol=1e-8) < basis.shape[1]:
        needed = linalg.qr(basis.T, mode="r", pivoting=True)[1][: basis.shape[1]]
        order = pd.unique(np.r_[site[needed], order])
    return np.argsort(order)[site]


def _estimate(model: Model, size: int) -> Estimate:
    observations, info = model.observations, model.observations.info
    try:
        check_identifiable(observations.design, info.column_names, observations.adjusted, info.response_name)
        check_feasible(model)
        return with_sandwich(model, model.estimate())
    except InputError as error:
        raise InputError(f"The model cannot be fitted to {size:,} sites; choose larger sizes. {error}") from error
