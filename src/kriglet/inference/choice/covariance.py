"""The default covariance: one Matérn and its extensions, each with a persistent part or without, by BIC.

A lattice has candidates of its own.
"""

import math

from kriglet.covariances import names
from kriglet.covariances.matern import Matern
from kriglet.inference.choice.candidates import (
    Candidate,
    best_of,
    finished,
    workers_for_candidates,
)
from kriglet.inference.choice.extensions import extensions, is_alike
from kriglet.inference.choice.lattice import lattice_candidates
from kriglet.inference.choice.persistent import chosen_within_stations, with_persistent_part
from kriglet.inference.persistence import residuals_persist, stations_recur


def choose_covariance(
    simplest: Candidate, persistent: Matern | None, nugget: float | None = None
) -> tuple[Candidate, dict[str, float]]:
    """The best model, and the BIC of each one that was fitted. `persistent` is a part to try; `nugget` the user's."""
    tried = [Candidate(*each) for each in lattice_candidates(simplest.model, simplest.estimate, nugget)] or [simplest]
    first = best_of(tried)
    # A model with a persistent part is fitted on all rows, so its rivals must be too.
    best = simplest = first if persistent is None else finished(first)
    tried.insert(0, simplest)
    bases, is_open = [simplest], True
    # Where stations recur, the deviations from their means tell of the field far more cheaply than the whole model.
    if persistent is not None and stations_recur(simplest.model):
        tried += with_persistent_part([*chosen_within_stations(simplest), simplest], simplest, persistent)
        best, bases = best_of(tried), []
        if best is simplest:
            persistent = None
        else:  # It may have won by its richer field alone.
            is_open = not residuals_persist(simplest.model, simplest.estimate)
    if is_open:
        tried += (extended := extensions(first))
        winner = best_of([first, *extended])
        tried.append(plain := finished(simplest if is_alike(winner, first) and simplest.is_finished else winner))
        if best is simplest or plain.bic < best.bic:
            best, bases = plain, bases + [plain] * (plain is not simplest)
    if persistent is not None:
        start = workers_for_candidates(simplest.model).start
        for job in [start(with_persistent_part, [base], base, persistent) for base in bases]:
            tried += job()
        best = best_of(tried)
    scores: dict[str, float] = {}
    for each in tried:
        name = names.describe(each.estimate.setting.values)
        scores[name] = min(float(each.bic), scores.get(name, math.inf))
    return best, scores
