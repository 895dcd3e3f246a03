"""The default covariance: one Matérn and its extensions, each with a persistent part or without, by BIC.

A lattice has candidates of its own.
"""

import math

from kriglet.covariances import names
from kriglet.covariances.matern import Matern
from kriglet.inference.choice.candidates import Candidate, best_of, finished, workers_for_candidates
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
    simplest = first if persistent is None else finished(first)
    tried.insert(0, simplest)
    if persistent is None:
        best = _best_field(first, simplest, tried)
    else:
        best = _best_with_persistent_part(persistent, first, simplest, tried)
    scores: dict[str, float] = {}
    for each in tried:
        name = names.describe(each.estimate.setting.values)
        scores[name] = min(float(each.bic), scores.get(name, math.inf))
    return best, scores


def _best_field(first: Candidate, simplest: Candidate, tried: list[Candidate]) -> Candidate:
    """The best of `first` and its extensions, finished. `simplest` is the same model, and may be finished already.

    All that it fits is added to `tried`.
    """
    tried += (extended := extensions(first))
    winner = best_of([first, *extended])
    tried.append(finished(simplest if is_alike(winner, first) and simplest.is_finished else winner))
    return tried[-1]


def _best_with_persistent_part(
    persistent: Matern, first: Candidate, simplest: Candidate, tried: list[Candidate]
) -> Candidate:
    """As `_best_field`, but each field that could win is also tried with the persistent part."""
    if stations_recur(simplest.model):
        # The deviations from the stations' means tell of the field far more cheaply than the whole model.
        tried += with_persistent_part([*chosen_within_stations(simplest), simplest], simplest, persistent)
        if (best := best_of(tried)) is simplest:
            return _best_field(first, simplest, tried)
        if residuals_persist(simplest.model, simplest.estimate):
            return best
        # The persistent part may have won by its richer field alone.
        field = _best_field(first, simplest, tried)
        bases = [field] if field.bic < best.bic else []
    else:
        field = _best_field(first, simplest, tried)
        bases = [simplest] if field is simplest else [simplest, field]
    start = workers_for_candidates(simplest.model).start
    for job in [start(with_persistent_part, [base], base, persistent) for base in bases]:
        tried += job()
    return best_of(tried)
