"""The work of a cross-validation, cut into jobs: the folds, or the batches of them that share a refit."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from kriglet.arrays import Floats, Integers, Mask
from kriglet.errors import InputError, KrigletWarning
from kriglet.formula.observations import Observations
from kriglet.inference.procedure import fit_as_specified
from kriglet.prediction.fitted_model import Part, rows_of_part
from kriglet.prediction.gap_weights import with_stacking
from kriglet.prediction.held_out import each_from_the_others, from_the_rest, without
from kriglet.runtime.progress import progress
from kriglet.runtime.workers import current_workers


@dataclass(frozen=True, eq=False)
class Folding:
    data: Observations
    parts: list[Part]
    fold: Integers | None  # of each row; None leaves out one row at a time
    batch: Integers  # of each row; without refits there is only one
    refits: bool

    def batches(self) -> Iterator[tuple[Mask, list[Part] | None, Floats]]:
        """For each batch: its rows; any refit without them; and their predictions as (parts, 2, all rows)."""
        latent, jobs = np.full((len(self.parts), 2, len(self.batch)), np.nan), range(self._job.max() + 1)
        with progress("cross-validating", "rows", total=len(self.batch)) as advance:
            for job, (refitted, found) in enumerate(current_workers().stream(Folding._predict, self, jobs)):
                latent[:, :, self._job == job] = found
                advance(found.shape[2])
                if self.refits or job == jobs[-1]:
                    yield self.batch == (job if self.refits else 0), refitted, latent

    @property
    def _job(self) -> Integers:
        return self.batch if self.refits or self.fold is None else self.fold

    def _predict(self, job: int) -> tuple[list[Part] | None, Floats]:
        unseen = self._job == job
        refitted = _fitted_without(self.data, self.parts, unseen) if self.refits else None
        parts = refitted or self.parts
        if self.fold is None:
            return refitted, np.array(each_from_the_others(self.data, parts))[:, :, unseen]
        own, found = self.fold[unseen], np.empty((len(parts), 2, np.count_nonzero(unseen)))
        for fold in np.unique(own):
            found[:, :, own == fold] = from_the_rest(self.data, parts, self.fold == fold)
        return refitted, found


def _fitted_without(data: Observations, parts: list[Part], unseen: Mask) -> list[Part] | None:
    """The models of all rows, with the covariances that fits to the other rows find. None if they support no fit."""
    found = []
    for number, (model, whole) in enumerate(parts):
        rest = without(model, unseen[rows_of_part(data, number)])
        try:
            with warnings.catch_warnings(action="ignore", category=KrigletWarning):  # the full fit has given them
                # A fold amends universal kriging in the ways that the full fit does.
                fitted = fit_as_specified(rest, amends=bool(whole.alternatives))
                estimate = fitted.estimate
                if whole.stacking:
                    estimate = with_stacking(fitted.model, estimate, doubts_slopes=True)
        except InputError:
            return None
        found.append(Part(fitted.model.on_rows(model.observations), replace(estimate, working=None)))
    return found
