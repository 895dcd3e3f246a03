"""How good held-out predictions are when they are not normal."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from kriglet.arrays import Floats
from kriglet.formula.observations import Observations
from kriglet.inference.intervals import LEVEL, NORMAL_QUANTILE
from kriglet.inference.model import Model
from kriglet.prediction.fitted_model import Part
from kriglet.prediction.outcomes.ceiling import Ceiling
from kriglet.prediction.outcomes.choice import observation
from kriglet.prediction.outcomes.observed import Observed, scores_between
from kriglet.prediction.outcomes.outcome import COLUMNS, TAILS, Normal
from kriglet.prediction.validation.scores import normal_crps
from kriglet.prediction.validation.zeros import can_miss_zeros, zero_chances

_DRAWS, _FEWEST_EACH, _MOST_EACH = 1_000_000, 2, 2000  # for the CRPS, over all rows


def row_scores(
    model: Model, parts: Sequence[Part], rows: Observations, latent: Sequence[Normal], random: np.random.Generator
) -> pd.DataFrame:
    """Each row's prediction and how it fared. These are some of the model's rows."""
    observed, ceiling = observation(model, parts), Ceiling.of(parts[-1].model)
    outcomes, total = rows.outcomes, len(model.observations.response)
    bounded = [*latent[:-1], ceiling.equivalent(latent[-1], rows)] if ceiling else latent
    table = pd.DataFrame(np.column_stack([*observed.moments(bounded, rows), *observed.limits(latent, rows)]))
    table = table.set_axis(COLUMNS, axis=1).assign(log_score=-observed.log_density(outcomes, latent))
    if not model.family:
        miss, se = np.abs(rows.response - table["mean"].to_numpy()), table["se"].to_numpy()
        return table.assign(miss=miss / table["se"], crps=normal_crps(miss, se), covered=miss <= NORMAL_QUANTILE * se)
    below, at_most = observed.chances(outcomes, latent)
    # A count or a limit is far out only if all the chances that it spans are.
    nearest = np.abs(scores_between(below, at_most, np.clip((0.5 - below) / (at_most - below).clip(1e-300), 0, 1)))
    within = (np.minimum(at_most, TAILS[1]) - np.maximum(below, TAILS[0])) / (at_most - below).clip(1e-300)
    is_inside = (table["lower"] <= rows.response) & (rows.response <= table["upper"])
    return table.assign(
        miss=nearest,
        residual=scores_between(below, at_most, random.random(len(table))),
        covered=np.where(outcomes.is_censored, within.clip(0, 1), is_inside),
        crps=_crps(observed, rows, bounded, random, int(np.clip(_DRAWS // total, _FEWEST_EACH, _MOST_EACH))),
        zero_chance=zero_chances(observed, latent, rows) if can_miss_zeros(model) else np.nan,
    )


def family_scores(model: Model, rows: pd.DataFrame) -> pd.Series:
    """Of a censored row only the side is known, so it counts in the log score and the coverage alone."""
    data = model.observations
    rows = rows.assign(truth=data.response, is_seen=~data.outcomes.is_censored).dropna(subset="mean")
    seen = rows[rows["is_seen"]]
    misses, outside = (
        seen["truth"] - seen["mean"],
        np.maximum(seen["lower"] - seen["truth"], seen["truth"] - seen["upper"]),
    )
    scores = {"log_score": rows["log_score"].mean()}
    if is_binary(model):
        scores |= {"brier": np.square(misses).mean(), "auc": _auc(seen["truth"].to_numpy() > 0, seen["mean"])}
    return pd.Series(
        scores
        | {
            "mae": misses.abs().mean(),
            "rmse": np.sqrt(np.square(misses).mean()),
            "crps": scores["brier"] if is_binary(model) else seen["crps"].mean(),
            "interval_score": (seen["upper"] - seen["lower"] + 2 / (1 - LEVEL) * outside.clip(lower=0)).mean(),
            "coverage": rows["covered"].mean(),
        }
    )


def row_losses(model: Model, rows: pd.DataFrame) -> pd.DataFrame:
    """What each row adds to the scores."""
    data = model.observations
    squared = np.square(data.response - rows["mean"])
    seen = pd.DataFrame({"crps": squared if is_binary(model) else rows["crps"], "squared_error": squared})
    seen.loc[data.outcomes.is_censored] = np.nan
    return seen.assign(log_score=rows["log_score"].to_numpy(), covered=rows["covered"].to_numpy(dtype=float))


def is_binary(model: Model) -> bool:
    return (
        model.family is not None
        and model.family.name == "binomial"
        and bool(np.all(model.observations.outcomes.sizes == 1))
    )


def _auc(is_success: np.ndarray, chances: pd.Series) -> float:
    """The chance that a success was given a higher chance than a failure (Mann and Whitney's statistic)."""
    successes, failures = np.count_nonzero(is_success), np.count_nonzero(~is_success)
    if not successes or not failures:
        return np.nan
    return float((chances.rank().to_numpy()[is_success].mean() - (successes + 1) / 2) / failures)


def _crps(
    observed: Observed, rows: Observations, latent: Sequence[Normal], random: np.random.Generator, count: int
) -> Floats:
    """E|X - y| - E|X - X'| / 2, without bias from `count` draws of each row."""
    etas = [each.mean[:, None] + each.se[:, None] * random.standard_normal((len(each.mean), count)) for each in latent]
    draws = np.sort(observed.draw(etas, rows, random), axis=1)
    spread = draws @ (2 * np.arange(count) - count + 1) / (count * (count - 1))
    return np.abs(draws - rows.response[:, None]).mean(axis=1) - spread
