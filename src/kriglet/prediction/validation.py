"""Cross-validation. The coefficients are estimated anew without the held-out rows; the covariance is not."""

import numbers
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from kriglet.arrays import Floats, Mask
from kriglet.errors import InputError, KrigletWarning, check_choice
from kriglet.inference.gls import Estimate
from kriglet.inference.likelihood import likelihood
from kriglet.inference.model import Model
from kriglet.prediction.folds import DEFAULT_FOLDS, HoldOut, given_folds, random_folds
from kriglet.prediction.kriging import Kriger
from kriglet.prediction.scores import score
from kriglet.prediction.subsets import restricted
from kriglet.prediction.table import COLUMNS, noise_variance, with_limits
from kriglet.runtime.progress import progress
from kriglet.solvers.interface import Detail, Piloted, Sums

_NOTHING_LEFT = 1e-9  # the share of the information on a coefficient that counts as none


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation:
    """`scores`, and the held-out `predictions`: `observed`, `mean`, `se`, `lower`, `upper` and `fold` for each row."""

    scores: pd.Series
    predictions: pd.DataFrame

    @property
    def folds(self) -> int:
        """How many there were; as many as rows if each was left out alone."""
        return self.predictions["fold"].nunique()

    def __repr__(self) -> str:
        table = self.predictions
        return (
            f"Cross-validation of {table.attrs['scale']}: {table['mean'].count():,} rows in "
            f"{self.folds:,} folds\n{self.scores.to_string(float_format='{:.4g}'.format)}"
        )


def cross_validate(
    model: Model,
    estimate: Estimate,
    folds: Any,
    hold_out: HoldOut,
    block_size: float | None,
    random: np.random.Generator,
) -> CrossValidation:
    check_choice("hold_out", hold_out, HoldOut)
    if block_size is not None and hold_out != "blocks":
        raise InputError('block_size needs hold_out="blocks".')
    data, fold, solver = model.observations, None, model.specification.solver
    has_closed_form = not isinstance(solver, Piloted) or solver.weighs_by_factor
    if folds is None and hold_out == "rows" and has_closed_form:
        mean, variance = _leave_one_out(model, estimate)
    else:
        if folds is None or isinstance(folds, numbers.Integral):
            fold = random_folds(model, DEFAULT_FOLDS if folds is None else int(folds), hold_out, block_size, random)
        elif hold_out == "rows":
            fold = given_folds(model, folds).to_numpy()
        else:
            raise InputError(f"With hold_out={hold_out!r}, folds must be a whole number.")
        (mean, variance), (code, labels) = np.empty((2, len(fold))), pd.factorize(fold)
        with progress("cross-validating", "folds", total=len(labels)) as advance:
            for held in (code == each for each in range(len(labels))):
                mean[held], variance[held] = _predict_from_rest(model, estimate, held)
                advance(1)

    if (lost := np.isnan(mean)).all():
        raise InputError("No fold can be predicted: each has a level or term that the other rows know nothing of.")
    if lost.any():
        warnings.warn(
            f"The scores leave out {data.describe_rows(lost)}, with a level or term that no other fold has.",
            KrigletWarning,
            stacklevel=4,
        )
    table = pd.DataFrame(np.column_stack(with_limits(mean, np.sqrt(variance))), data.rows, COLUMNS)
    table.insert(0, "observed", data.response)
    table["fold"], table.attrs["scale"] = np.arange(len(table)) if fold is None else fold, data.info.response_name
    return CrossValidation(score(data.response, mean, table["se"]), table)


def _leave_one_out(model: Model, estimate: Estimate) -> tuple[Floats, Floats]:
    """With P the precision left after estimating the trend, row i misses by (Py)_i / P_ii (Dubrule 1983)."""
    # The identity needs the GLS of this very factor, not one whose errors were corrected for an approximation.
    sums = model.system.sums(estimate.process, model.system.split(model.regression.columns), Detail.VALUE)
    kriger = Kriger(model, _with_coefficients(model, estimate, sums))
    factor = model.system.factor(estimate.process)
    solved, diagonal = factor.solve(kriger.columns), factor.inverse_diagonal()
    precision = diagonal - np.square(solved[:, 1:]).sum(axis=1)
    leverage = np.square(model.regression.columns[:, :-1]).sum(axis=1)
    variance = 1 / np.where(leverage < 1 - _NOTHING_LEFT, precision, np.nan)
    return model.observations.response + solved[:, 0] * variance, variance


def _predict_from_rest(model: Model, estimate: Estimate, held: Mask) -> tuple[Floats, Floats]:
    # A fold may take every row of some level with it, so keep only what the rest can estimate.
    basis = model.regression.columns[:, :-1]
    shares, directions = np.linalg.eigh(basis[~held].T @ basis[~held])
    known = shares > _NOTHING_LEFT
    if np.count_nonzero(~held) <= np.count_nonzero(known):
        raise InputError("A fold leaves too few rows to estimate the coefficients. Choose more folds.")
    data = replace(model.observations, design=basis @ directions[:, known])
    rest, new = restricted(model, ~held, data), data.take(held)
    mean, variance = Kriger(rest, _with_new_coefficients(rest, estimate))(new)

    unknown = np.square(basis[held] @ directions[:, ~known]).sum(axis=1) > _NOTHING_LEFT
    mean[unknown] = variance[unknown] = np.nan
    return mean, variance + noise_variance(estimate, new, "observation")


def _with_new_coefficients(model: Model, estimate: Estimate) -> Estimate:
    system, columns, process = model.system, model.regression.columns, replace(estimate.process, free=())
    sums = system.sums(process, system.split(columns), Detail.VALUE)
    return _with_coefficients(model, estimate, sums, system.spread(process, columns[:, :-1]))


def _with_coefficients(model: Model, estimate: Estimate, sums: Sums, spread: Sums | None = None) -> Estimate:
    regression = model.regression
    fitted = likelihood(sums, regression, model.specification.method, rescale=None)
    covariance = fitted.covariance @ spread.gram @ fitted.covariance if spread else fitted.covariance
    return replace(
        estimate,
        coefficients=np.linalg.solve(regression.triangle, fitted.coefficients),
        covariance_root=np.linalg.solve(regression.triangle, np.linalg.cholesky(covariance)),
    )
