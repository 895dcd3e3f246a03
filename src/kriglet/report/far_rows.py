"""The note on rows that the other rows cannot explain."""

from collections.abc import Iterator

from kriglet.confounding.analysis import Analysis
from kriglet.inference.far_rows import far_rows
from kriglet.runtime.threads import single_threaded_blas

_MOST_ROWS = 20_000  # a summary must print at once; cross-validation names such rows at any size


def far_row_notes(analysis: Analysis) -> Iterator[str]:
    model = analysis.model.pilot
    if len(model.observations.response) > _MOST_ROWS:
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
