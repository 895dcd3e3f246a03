"""The refusal, before any long work, of an analysis that is too large. The bytes are measured peaks."""

from kriglet.confounding.eligibility import candidate_count
from kriglet.errors import InputError
from kriglet.estimation.model import Model
from kriglet.runtime.memory import check_memory
from kriglet.runtime.workers import HERE, current_workers
from kriglet.solvers.vecchia.solver import Vecchia

MOST_ROWS = 2**31 - 1
_AT_START, _EACH_ROW, _EACH_TERM, _EACH_NEIGHBOR = 3e8, 150, 60, 15
_SHARE_ON_BORDERS = 0.3  # of the neighbours; a cluster holds the rest
_CHECK, _EACH_CHECKED = 900, 480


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
    if check_scales and (covariates := candidate_count(observations)):
        check_memory(
            needed + rows * (_CHECK + covariates * _EACH_CHECKED),
            f"{what}, with the scale check,",
            "Check the scales on a random sample of the rows, and fit all of them with the check turned off.",
        )
