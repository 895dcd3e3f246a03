"""Which terms the scale check applies to, and why not the others."""

from collections import Counter

import numpy as np

from kriglet.arrays import Floats
from kriglet.formula.observations import Observations
from kriglet.model.sampling import Sampling

FEWEST_SITES, FEWEST_SPARE_ROWS = 30, 25
_NOT_A_COVARIATE = {
    "intercept": "the intercept",
    "factor": "a factor",
    "spline": "a curve of several columns",
    "interaction": "an interaction",
}


def reasons_not_to_check(observations: Observations, sampling: Sampling) -> dict[int, str]:
    """The reason for each column of the design that cannot be checked."""
    info, design = observations.info, observations.design
    shared = Counter(variable for term in info.terms for variable in term.variables)

    reasons = {}
    for term in info.terms:
        values = design[:, term.columns[0]]
        if term.kind in _NOT_A_COVARIATE:
            reason = _NOT_A_COVARIATE[term.kind]
        elif any(each.kind == "smooth" and each.fixed_column in term.columns for each in info.random):
            reason = "the linear part of a smooth"
        elif (term.kind != "smoothed" and term.variables <= set(info.coords)) or _is_trend(values, observations):
            reason = "a trend in the coordinates"
        elif any(shared[variable] > 1 for variable in term.variables - set(info.coords)):
            reason = "its variable is in another term too"
        elif sampling.most_sites < FEWEST_SITES or len(design) - design.shape[1] < FEWEST_SPARE_ROWS:
            reason = "too few sites"
        elif not any(np.ptp(values[layout.rows], axis=0).any() for layout in sampling.layouts):
            reason = "the same at all sites"
        else:
            continue
        reasons.update(dict.fromkeys(term.columns, reason))
    return reasons


def _is_trend(values: Floats, observations: Observations) -> bool:
    """A coordinate under another name or in other units."""
    some = slice(None, None, 1 + len(values) // 5000)
    axes, centred = observations.coordinates[some], values[some] - values[some].mean()
    axes = (axes - axes.mean(axis=0)) / axes.std(axis=0).clip(1e-300)
    left = centred - axes @ np.linalg.lstsq(axes, centred, rcond=None)[0]
    return bool(left @ left < 1e-8 * (centred @ centred))
