"""Covariates split into bands of scale, which add up to them."""

import numpy as np

from kriglet.arrays import Floats
from kriglet.confounding.heat import Heat
from kriglet.confounding.scale_space import Ladder, into_bands
from kriglet.confounding.smoothed_covariates import CovariateField
from kriglet.inference.gls import LEAST_SPATIAL_GAIN
from kriglet.runtime.progress import progress
from kriglet.solvers.interface import Plan


def split_covariates(
    plan: Plan, heat: Heat, flat: Floats, design: Floats, covariates: list[int], ladder: Ladder
) -> tuple[dict[int, Floats], int]:
    """Each covariate's bands, its nugget (what kriging leaves of it) and a spare column; the first accurate band."""
    with progress("checking scales", "covariates", total=2 * len(covariates)) as advance:
        fields = {}
        for j in covariates:
            field = CovariateField.fit(plan, design[:, j], flat.shape[1])
            if field.evidence > LEAST_SPATIAL_GAIN:
                fields[j] = field
            advance(1 if j in fields else 2)

        bands: dict[int, Floats] = {j: np.empty((len(design), ladder.rungs + 2)) for j in fields}
        first_accurate = 0
        for layout in plan.sampling.layouts if fields else ():
            sites = flat[layout.rows[:, 0]]
            blurring = heat.blurring(sites, sites, ladder.times)
            first_accurate = max(first_accurate, blurring.first_accurate)
            blurred = {}
            for j, field in fields.items():
                blurred[j] = blurring(field.process, design[layout.rows, j] - field.mean)
                advance(layout.rows.size / len(design))
            del blurring  # its neighbours take as much memory as the bands
            for j, field in fields.items():
                bands[j][layout.rows, -2] = design[layout.rows, j] - field.mean - blurred[j][:, 0]
                bands[j][layout.rows, :-2] = into_bands(blurred.pop(j)).transpose(0, 2, 1)

    if np.ptp(design[:, 0]):  # no intercept absorbs the mean
        for j, field in fields.items():
            bands[j][:, -3] += field.mean
    return bands, first_accurate
