"""The choice of covariance, checked against the rows that lie far out, so that none of them decides it.

One wrong value can be explained away by a field of thin stripes, or by a component of its own, and BIC rewards that.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from kriglet.covariances import anisotropy, names
from kriglet.covariances.matern import Matern
from kriglet.covariances.structure import covariance_of
from kriglet.errors import InputError
from kriglet.inference.choice.candidates import Candidate, first_candidate
from kriglet.inference.choice.covariance import choose_covariance
from kriglet.inference.far_rows import far_limit, far_rows
from kriglet.inference.feasibility import check_feasible
from kriglet.inference.refinement import fit_model

# A miss is gross if it is unlikely even for heavy tails, as Student's t has with so few degrees of freedom.
_HEAVY_TAILS, _UNLIKELY = 6, 0.05
# How far the other rows may disagree with a choice: in BIC, and as a factor on its anisotropy. A gross miss is taken
# for a slip. A lesser one may well be real, so it takes very strong evidence to overrule the choice of all rows.
_BESIDE_GROSS_MISS, _BESIDE_LESSER_MISS = (2.0, 2.0), (10.0, 4.0)
# On many rows, some always lie far out. One counts if it has this share of all the squared standardised errors.
_WEIGHTY_SHARE = 0.02


def choose_steadily(
    simplest: Candidate, persistent: Matern | None, nugget: float | None
) -> tuple[Candidate, dict[str, float]]:
    """As `choose_covariance`. If the other rows disagree with the choice, theirs holds, and the BICs are theirs."""
    best, tried = choose_covariance(simplest, persistent, nugget)
    model, count = simplest.model, simplest.model.regression.rows
    if not model.specification.domain.is_extensible and len(tried) == 1:
        return best, tried
    with suppress(InputError, np.linalg.LinAlgError):  # the other rows may not support a fit
        rows, misses = far_rows(model, simplest.estimate.setting)
        is_weighty = misses**2 > _WEIGHTY_SHARE * count
        gross = rows[is_weighty & (misses > far_limit(count, _HEAVY_TAILS, _UNLIKELY))]
        if not len(gross) and (best.model is simplest.model or not is_weighty.any()):
            return best, tried
        aside, leeway = (gross, _BESIDE_GROSS_MISS) if len(gross) else (rows[is_weighty], _BESIDE_LESSER_MISS)
        others = model.on_rows(model.observations.take(~np.isin(np.arange(count), aside)))
        check_feasible(others)
        steady, steady_tried = choose_covariance(first_candidate(others), persistent, nugget)
        if not _agrees(best, steady, steady_tried, *leeway):
            return _on_all_rows(steady, simplest), steady_tried
    return best, tried


def _agrees(best: Candidate, steady: Candidate, steady_tried: dict[str, float], bic: float, stretch: float) -> bool:
    values, dimension = best.estimate.setting.values, best.model.sites.shape[1]
    if steady_tried.get(names.describe(values), np.inf) > steady.bic + bic:
        return False
    maps = [
        anisotropy.isotropic_map(each.model.field(each.estimate.setting).stretches, dimension)
        for each in (best, steady)
    ]
    return bool(np.linalg.cond(np.linalg.solve(*maps)) < stretch)


def _on_all_rows(steady: Candidate, simplest: Candidate) -> Candidate:
    """The anisotropy is held, because the far rows would bend it. They do count for everything else."""
    values = steady.estimate.setting.values
    held = {each: values[each] for each in values if each.kind in anisotropy.STRETCHES}
    model = replace(steady.model, observations=simplest.model.observations)
    return Candidate(*fit_model(model.changed(covariance=covariance_of(model.parameters | held))))
