"""Cross-validation. The coefficients are estimated without the held-out rows; on small data the covariance too."""

import math
import numbers
import warnings
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from kriglet.arguments import check_choice
from kriglet.errors import InputError, KrigletWarning
from kriglet.inference.far_rows import far_limit
from kriglet.inference.model import Model
from kriglet.prediction.fitted_model import FittedModel, parts_of
from kriglet.prediction.outcomes.choice import counted_name
from kriglet.prediction.outcomes.outcome import COLUMNS, Normal
from kriglet.prediction.validation.family_scores import family_scores, row_losses, row_scores
from kriglet.prediction.validation.folds import DEFAULT_FOLDS, HoldOut, given_folds, random_folds
from kriglet.prediction.validation.jobs import Folding
from kriglet.prediction.validation.scores import score
from kriglet.prediction.validation.zeros import can_miss_zeros, count_of_zeros, describe_zeros

# Refitting is affordable up to these sizes. Beyond them, a held-out row has little say in the covariance anyway.
_MOST_ROWS_TO_CHOOSE, _MOST_ROWS_TO_ESTIMATE, _MOST_NODES = 500, 1000, 2000
_MOST_REFITS = 20  # more folds than this share ten refits
_KEPT = "The covariance is that of the full fit."
_OTHERS = " The other responses of a held-out row were kept.", " The other responses of a held-out row were hidden too."


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation:
    """`scores`, and the held-out `predictions`: `observed`, `mean`, `se`, `lower`, `upper` and `fold` for each row.

    Under a family the rows also have their `log_score` and their randomised quantile `residual`. If any is
    `censored`, that column marks it, and `observed` holds its limit.
    """

    scores: pd.Series
    predictions: pd.DataFrame
    refitted: str = _KEPT
    """A sentence on whether the covariance was found again without the held-out rows."""
    far_out: str = ""
    """The rows, if any, that were missed by more standard errors than chance explains."""
    log_score: float = math.nan
    """The mean of minus the log density of the held-out rows. It compares families for one response."""
    zeros: pd.Series | None = None
    """For a family with zeros: how many were `observed` and `expected`, the 95% limits of that, and `p`."""
    losses: pd.DataFrame = field(default_factory=pd.DataFrame)
    """For each row: its `crps`, `squared_error` and `log_score`, and whether it was `covered`."""

    @property
    def folds(self) -> int:
        """How many there were; as many as rows if each was left out alone."""
        return self.predictions["fold"].nunique()

    def __repr__(self) -> str:
        table = self.predictions
        zeros = "" if self.zeros is None else f"\n{describe_zeros(self.zeros)}"
        return (
            f"Cross-validation of {table.attrs['scale']}: {table['mean'].count():,} rows in "
            f"{self.folds:,} folds\n{self.scores.to_string(float_format='{:.4g}'.format)}\n{self.refitted}{zeros}"
        ) + (self.far_out and f"\nFar out when held out: {self.far_out}. Check that the values are real.")


def cross_validate(
    fit: FittedModel,
    folds: Any,
    hold_out: HoldOut,
    block_size: float | None,
    random: np.random.Generator,
    refit: bool | None = None,
) -> CrossValidation:
    check_choice("hold_out", hold_out, HoldOut)
    if not isinstance(refit, bool | None):
        raise InputError(f"refit must be True or False; got {refit!r}.")
    if block_size is not None and hold_out != "blocks":
        raise InputError('block_size needs hold_out="blocks".')
    fit = _with_hiding(fit, hold_out)
    model, together = fit.model, fit.estimate.together
    data, fold, solver = model.observations, None, model.specification.solver
    has_closed_form = (solver is None or solver.weighs_by_factor) and not (together and together.hides_others)
    if folds is not None or hold_out != "rows" or not has_closed_form:
        if folds is None or isinstance(folds, numbers.Integral):
            fold = random_folds(model, DEFAULT_FOLDS if folds is None else int(folds), hold_out, block_size, random)
        elif hold_out == "rows":
            fold = given_folds(model, folds).to_numpy()
        else:
            raise InputError(f"With hold_out={hold_out!r}, folds must be a whole number.")
    code = np.arange(len(data.response)) if fold is None else pd.factorize(fold)[0]
    count = int(code.max()) + 1
    if together:
        if refit:
            raise InputError("With several responses, cross-validation keeps the covariance of the full fit.")
        refit = False
    refits = any(each.estimate.setting.free for each in parts_of(fit)) and (
        _can_afford_refits(model) if refit is None else refit
    )
    # Many folds are dealt to batches. A fold is predicted from all others, with a covariance fitted without its batch.
    batch = np.zeros_like(code)
    if refits:
        batch = code if count <= _MOST_REFITS else random.permutation(count)[code] % DEFAULT_FOLDS

    folding, failures, found = Folding(data, parts_of(fit), None if fold is None else code, batch, refits), 0, []
    for unseen, refitted, latent in folding.batches():
        failures += refits and refitted is None
        if (known := unseen & ~np.isnan(latent).any(axis=(0, 1))).any():
            normals = [Normal(*each[:, known]) for each in latent]
            scored = row_scores(model, refitted or folding.parts, data.take(known), normals, random)
            found.append(scored.set_axis(np.flatnonzero(known)))

    if not found:
        raise InputError("No fold can be predicted: each has a level or term that the other rows know nothing of.")
    rows = pd.concat(found).reindex(range(len(code))).set_axis(data.rows)
    if (lost := rows["mean"].isna().to_numpy()).any():
        warnings.warn(
            f"The scores leave out {data.describe_rows(lost)}, with a level or term that no other fold has.",
            KrigletWarning,
            stacklevel=4,
        )
    table = rows[[*COLUMNS, *["log_score", "residual"] * bool(model.family)]].copy()
    table.insert(0, "observed", data.response)
    if data.censoring is not None:
        table["censored"] = data.outcomes.is_censored
    table["fold"], table.attrs["scale"] = np.arange(len(table)) if fold is None else fold, counted_name(model)
    scores = family_scores(model, rows) if model.family else score(data.response, rows["mean"], rows["se"])
    sentence = _describe_refits(model, count, int(batch.max()) + 1, failures) if refits else _KEPT
    sentence += _OTHERS[bool(together.hides_others)] if together else ""
    zeros = count_of_zeros(data, rows["zero_chance"].to_numpy()) if can_miss_zeros(model) else None
    return CrossValidation(
        scores, table, sentence, _far_out(model, rows), float(rows["log_score"].mean()), zeros, row_losses(model, rows)
    )


def _with_hiding(fit: Any, hold_out: HoldOut) -> FittedModel:
    """Unless the user has said otherwise, a station or a block is hidden with all its responses."""
    if (together := fit.estimate.together) is None or together.hides_others is not None:
        return fit
    return replace(fit, estimate=replace(fit.estimate, together=replace(together, hides_others=hold_out != "rows")))


def _can_afford_refits(model: Model) -> bool:
    most = _MOST_ROWS_TO_CHOOSE if model.specification.chosen else _MOST_ROWS_TO_ESTIMATE
    return len(model.observations.response) <= most and model.specification.domain.size <= _MOST_NODES


def _describe_refits(model: Model, folds: int, batches: int, failures: int) -> str:
    how = "chosen and estimated" if model.specification.chosen else "estimated"
    without = "each fold" if batches == folds else f"each of {batches} batches of folds"
    but = f" That failed for {failures} of them, which kept that of the full fit." if failures else ""
    return f"The covariance was {how} again without {without}.{but}"


def _far_out(model: Model, rows: pd.DataFrame) -> str:
    misses, data = np.nan_to_num(rows["miss"].to_numpy()), model.observations
    far = np.flatnonzero(misses > far_limit(len(misses), len(misses) - data.design.shape[1]))
    return data.describe_rows(far[np.argsort(-misses[far])]) if len(far) else ""
