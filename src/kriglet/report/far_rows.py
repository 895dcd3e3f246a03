"""The note on rows that the other rows cannot explain."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from kriglet.confounding.analysis import Analysis
from kriglet.inference.far_rows import far_limit, far_rows
from kriglet.prediction.fitted_model import parts_of
from kriglet.prediction.held_out import leave_one_out
from kriglet.prediction.outcomes.choice import observation
from kriglet.runtime.threads import single_threaded_blas

MOST_HELD_OUT = 20_000
"""Beyond so many rows a summary spares what it can of its checks, to print at once. Cross-validation takes all."""

_SUSPECTS = 500


def far_row_notes(analysis: Analysis) -> Iterator[str]:
    model = analysis.model.pilot
    if len(model.observations.response) > MOST_HELD_OUT:
        return
    if model.family:
        yield from _under_family(analysis)
        return
    try:
        with single_threaded_blas():
            rows, misses = far_rows(model, analysis.estimate.setting)
    except (ArithmeticError, ValueError):  # a covariance that only the fit's own solver can factorise
        return
    if len(rows):
        yield (
            f"Far out when held out: {model.observations.describe_rows(rows)}, missed by up to {misses.max():.0f} "
            "standard errors. Check that the values are real."
        )


def _under_family(analysis: Analysis) -> Iterator[str]:
    model, data = analysis.model, analysis.model.observations
    held_out, observed = leave_one_out(model, analysis.estimate), observation(model, parts_of(analysis))
    # Tail chances are dear, so only the rows with the lowest densities get them.
    known = np.flatnonzero(~np.isnan(held_out.mean))
    densities = observed.log_density(data.outcomes.take(known), [held_out.take(known)])
    suspects = known[np.argsort(densities)[:_SUSPECTS]]
    below, at_most = observed.chances(data.outcomes.take(suspects), [held_out.take(suspects)])
    tails = np.minimum(at_most, 1 - below)
    far = np.flatnonzero(tails < special.ndtr(-far_limit(len(known), max(len(known) - data.design.shape[1], 1))))
    if len(far):
        rows = data.describe_rows(suspects[far[np.argsort(tails[far])]])
        yield f"Far out when held out: {rows}. Check that the values are real."
