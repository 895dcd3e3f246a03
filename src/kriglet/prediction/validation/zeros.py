"""Whether the data have as many zeros as the family expects of rows that it has not seen."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special

from kriglet.arrays import Floats
from kriglet.formula.observations import Observations
from kriglet.inference.intervals import NORMAL_QUANTILE
from kriglet.inference.model import Model
from kriglet.model.families.family import Family
from kriglet.prediction.outcomes.observed import Observed
from kriglet.prediction.outcomes.outcome import Normal


def can_miss_zeros(model: Model) -> bool:
    """A delta model, or one of single trials, fits the zeros themselves. Censoring hides which rows are zeros."""
    family, data = model.family, model.observations
    if not isinstance(family, Family) or not family.reaches_bounds or data.censoring is not None:
        return False
    return family.range[1] > 1 or bool(np.any(data.outcomes.sizes > 1))


def zero_chances(observed: Observed, latent: Sequence[Normal], rows: Observations) -> Floats:
    return 1 - observed.chance_above(0.0, latent, rows)


def count_of_zeros(data: Observations, chances: Floats) -> pd.Series:
    """The limits take the rows as independent. Held-out errors partly cancel, so false alarms are rarer than 5%."""
    known = ~np.isnan(chances)
    count, chances = int(np.count_nonzero(data.response[known] == 0)), chances[known]
    expected, deviation = float(chances.sum()), float(np.sqrt(chances @ (1 - chances)))
    # Half a count is the correction for continuity.
    margin, excess = NORMAL_QUANTILE * deviation + 0.5, max(abs(count - expected) - 0.5, 0)
    limits = {"lower": max(math.ceil(expected - margin), 0), "upper": min(math.floor(expected + margin), len(chances))}
    p = 2 * special.ndtr(-excess / max(deviation, 1e-150))
    return pd.Series({"observed": count, "expected": expected, **limits, "p": p})


def describe_zeros(zeros: pd.Series) -> str:
    return (
        f"Zeros: {zeros['observed']:,.0f}, where the model expects {zeros['expected']:,.1f} of held-out rows "
        f"(95% interval {zeros['lower']:,.0f} to {zeros['upper']:,.0f})."
    )
