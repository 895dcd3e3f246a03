"""Moran's I on a lattice, with weights that add up to one for each area."""

import numpy as np
import pandas as pd
from scipy import sparse, special

from kriglet.arrays import Floats
from kriglet.covariances.parameters import NUGGET
from kriglet.errors import InputError
from kriglet.inference.model import Model
from kriglet.model.families.delta import Delta
from kriglet.prediction.draws import Draws
from kriglet.prediction.fitted_model import FittedModel, Part, parts_of
from kriglet.prediction.posterior import Posterior, Targets
from kriglet.runtime.workers import HERE, using

_DRAWN_VALUES, _FEWEST_DRAWS, _MOST_DRAWS = 5_000_000, 99, 499


def morans_i(fit: FittedModel, random: np.random.Generator) -> pd.DataFrame:
    if fit.model.specification.domain.neighbours is None:
        advice = "map the quantile residuals" if fit.model.family else "the variogram shows the same"
        raise InputError(f"Moran's I needs the neighbours of a lattice. Elsewhere, {advice}.")
    tables = [_table(part, random) for part in parts_of(fit)]
    return pd.concat(tables, keys=list(fit.parts), names=["part"]) if fit.parts else tables[0]


def _table(part: Part, random: np.random.Generator) -> pd.DataFrame:
    model, data = part.model, part.model.observations
    averaging, weights = _cells(model)
    assert not isinstance(model.family, Delta)
    values = averaging @ (
        data.adjusted if model.family is None else model.family.start_eta(data.outcomes) - data.offset
    )
    draws = int(np.clip(_DRAWN_VALUES // len(data.response), _FEWEST_DRAWS, _MOST_DRAWS))
    rows = {
        "response": _of_least_squares(values, np.ones((len(values), 1)), weights),
        "least_squares": _of_least_squares(values, averaging @ data.design, weights),
        "fit": _of_fit(part, averaging, weights, draws, random),
    }
    table = pd.DataFrame.from_dict(rows, "index", columns=["moran", "expected", "sd"]).rename_axis("of")
    z = (table["moran"] - table["expected"]) / table["sd"]
    table = table.assign(z=z, p=special.ndtr(-z))
    # Student's t allows for the chance error of a mean and a deviation that come from draws.
    table.loc["fit", "p"] = special.stdtr(draws - 1, -z["fit"] / np.sqrt(1 + 1 / draws))
    return table


def _cells(model: Model) -> tuple[sparse.csr_array, sparse.csr_array]:
    """The means over the rows of each area at each time or replicate, and the weights between those."""
    data, neighbours = model.observations, model.specification.domain.neighbours
    assert neighbours is not None
    labels = np.column_stack([data.replicate, data.features[:, : bool(data.info.time)]])
    occasion, size = np.unique(labels, axis=0, return_inverse=True)[1].ravel(), neighbours.shape[0]
    keys, cell, counts = np.unique(
        occasion * size + data.coordinates[:, 0].astype(np.intp), return_inverse=True, return_counts=True
    )
    one, area = sparse.csr_array(neighbours[keys % size]).nonzero()
    wanted = keys[one] // size * size + area
    other = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    one, other = (each[keys[other] == wanted] for each in (one, other))
    if not len(one):
        raise InputError("No two neighbouring areas both have data, so Moran's I has no pair.")
    weights = sparse.csr_array((1 / np.bincount(one)[one], (one, other)), (len(keys), len(keys)))
    averaging = sparse.csr_array((1 / counts[cell], (cell, np.arange(len(cell)))))
    return averaging, sparse.csr_array((weights + weights.T) * (len(keys) / (2 * weights.sum())))


def _statistic(residuals: Floats, weights: sparse.csr_array) -> Floats:
    with np.errstate(invalid="ignore"):
        return (residuals * (weights @ residuals)).sum(axis=0) / np.square(residuals).sum(axis=0)


def _of_least_squares(values: Floats, design: Floats, weights: sparse.csr_array) -> tuple[float, float, float]:
    """With Cliff and Ord's exact moments for independent normal errors."""
    lengths = np.linalg.norm(design, axis=0)
    basis, sizes, _ = np.linalg.svd(design / np.where(lengths, lengths, 1), full_matrices=False)
    basis = basis[:, sizes > 1e-10 * sizes.max(initial=0)]
    if (freedom := len(values) - basis.shape[1]) < 2:
        return np.nan, np.nan, np.nan
    lagged = weights @ basis
    inner = basis.T @ lagged
    mean = -np.trace(inner) / freedom
    squares = weights.power(2).sum() - 2 * np.square(lagged).sum() + np.square(inner).sum()
    variance = (2 * squares + np.trace(inner) ** 2) / (freedom * (freedom + 2)) - mean**2
    return float(_statistic(values - basis @ (basis.T @ values), weights)), mean, np.sqrt(max(variance, 0))


def _of_fit(
    part: Part, averaging: sparse.csr_array, weights: sparse.csr_array, count: int, random: np.random.Generator
) -> tuple[float, float, float]:
    """Of each row's error when it is held out. Neighbours predict each other, so their errors are opposed even if the
    model is right, and what to expect is found on data drawn from the model."""
    model, estimate = part.model.working(part.estimate)
    posterior, data = Posterior(model, estimate.plain), model.observations
    solve, design = posterior.gaussian.solve, np.linalg.qr(data.design)[0]
    solved = solve(design)
    gain = np.linalg.solve(design.T @ solved, solved.T)
    precision = (posterior.gaussian.inverse_diagonal() - (solved * gain.T).sum(axis=1)).clip(0)
    unit = np.divide(1, np.sqrt(precision), out=np.zeros_like(precision), where=precision > 1e-9 * np.median(precision))

    def statistic(columns: Floats) -> Floats:
        return _statistic(averaging @ (unit[:, None] * solve(columns - design @ (gain @ columns))), weights)

    noise = np.sqrt(estimate.setting.values[NUGGET.of()] + data.error_variance + np.zeros(len(design)))[:, None]

    def of_fresh_data(latent: list[Floats], random: np.random.Generator) -> Floats:
        return statistic(latent[0] - data.offset[:, None] + noise * random.standard_normal(latent[0].shape))

    with using(HERE):  # The statistic holds a factorisation, which is too large to send.
        draws = Draws([posterior.sampler(Targets.of(model, data), conditional=False)])
        drawn = np.concatenate([each for _, each in draws.batches(of_fresh_data, count, random)])
    return float(statistic(data.adjusted[:, None])[0]), drawn.mean(), drawn.std(ddof=1)
