"""The refusal, before any long work, of an analysis that is too large. The bytes are measured peaks."""

import numpy as np

from kriglet.confounding.eligibility import candidate_columns
from kriglet.errors import InputError
from kriglet.estimation.model import Model
from kriglet.runtime.memory import check_memory
from kriglet.runtime.workers import HERE, current_workers
from kriglet.solvers.vecchia.solver import Vecchia

MOST_ROWS = 2**31 - 1
_AT_START, _EACH_ROW, _EACH_TERM, _EACH_NEIGHBOR = 3e8, 110, 70, 22
_SHARE_ON_BORDERS = 0.3  # of the neighbours; a cluster holds the rest
_CHECK, _EACH_CHECKED = 650, 600
_ROWS_TO_SCREEN, _CLEAR_SCORE = 100_000, 4


def check_size(model: Model, check_scales: bool) -> None:
    observations, solver = model.observations, model.specification.solver
    rows, terms = observations.design.shape
    if rows > MOST_ROWS:
        raise InputError(f"A fit takes at most {MOST_ROWS:,} rows; these data have {rows:,}.")
    # The other solvers judge their own needs. Replicates at the same sites share their neighbours.
    solver = solver or (None if model.nodes else Vecchia())
    sites = rows / (1 + observations.replicate.max())
    neighbors = min(solver.neighbors, sites) if isinstance(solver, Vecchia) else 0
    is_alone = current_workers() is HERE
    held = sites * neighbors * _EACH_NEIGHBOR * (1 if is_alone else _SHARE_ON_BORDERS)
    needed, what = (
        _AT_START + rows * (_EACH_ROW + terms * _EACH_TERM) + held,
        f"A fit of {terms} terms to {rows:,} rows",
    )
    remedy = "Use fewer rows or neighbours" + ", or a cluster" * is_alone + "."
    check_memory(needed, what + (f" with {neighbors:,.0f} neighbours" if neighbors else ""), remedy)
    if check_scales and (covariates := _spatial_covariates(model)):
        check_memory(
            needed + rows * (_CHECK + covariates * _EACH_CHECKED),
            f"{what}, with the scale check,",
            "Check the scales on a random sample of the rows, and fit all of them with the check turned off.",
        )


def _spatial_covariates(model: Model) -> int:
    """How many will surely be checked, since they are alike at successive sites."""
    rows = max(model.plain_system.groups, key=lambda group: len(group.rows)).rows[:_ROWS_TO_SCREEN, 0]
    values = model.observations.design[np.ix_(rows, candidate_columns(model.observations))]
    values = values - values.mean(axis=0)
    alike, spread = (values[1:] * values[:-1]).sum(axis=0), np.square(values).sum(axis=0)
    return np.count_nonzero(alike * len(rows) ** 0.5 > _CLEAR_SCORE * spread)
