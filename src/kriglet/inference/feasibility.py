"""Refusals, with their causes, of data on which a covariance cannot be estimated."""

import numpy as np

from kriglet.covariances.names import name_of
from kriglet.covariances.on_domain import check_admitted
from kriglet.errors import InputError
from kriglet.inference.identification import as_identified
from kriglet.inference.model import Model


def check_feasible(model: Model) -> None:
    observations, info = model.observations, model.observations.info
    model.remarks(observations.coordinates, observations.rows)
    check_admitted(model.specification.covariance, model.specification.domain, bool(info.time))
    for name, values in zip(info.feature_columns, observations.features.T, strict=True):
        if not np.ptp(values):
            raise InputError(f"{name!r} is the same in every row, so the covariance cannot depend on it.")
    if not np.ptp(model.sites, axis=0).any():
        raise InputError("All sites are equal, so there is no distance to learn from. Check the coordinates.")
    if not model.sampling.spacing:
        raise InputError(f"Each value of {info.replicate!r} has a single site. Is that the column of replicates?")

    parameters = as_identified(model).parameters
    free = [name_of(each, parameters) for each, value in parameters.items() if value is None]
    rows, terms = observations.design.shape
    if rows < terms + len(free):
        raise InputError(f"{rows} rows are too few to estimate {terms} coefficients and the {', '.join(free)}.")
    if model.specification.persistent and not (info.replicate or info.time):
        raise InputError("A persistent part is what replicates or times share, so it needs replicate= or time=.")

    is_noise_free = model.specification.nugget == 0 and not info.random
    for layout in model.sampling.layouts if is_noise_free else ():
        exact = layout.rows[observations.error_variance[layout.rows[:, 0]] == 0, 0]
        points = model.points[exact]
        if (repeated := ~np.diff(points, axis=0).any(axis=1)).any():
            same = np.sort(exact[(points == points[repeated.argmax()]).all(axis=1)])
            raise InputError(
                f"With the nugget fixed at 0, a site can be measured only once, but {observations.describe_rows(same)} "
                "are at the same site. Let the nugget be estimated, or name the column that tells replicates apart."
            )
