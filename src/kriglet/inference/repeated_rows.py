"""Rows that are copies of others, as a bad join leaves them."""

from dataclasses import replace

import numpy as np

from kriglet.inference.model import Model


def without_copied_rows(model: Model) -> Model:
    """Drop the copies if every repeated site is one.

    Equal values wherever a site repeats would make the likelihood infinite at a nugget of zero, whatever the other
    rows say. Once some repeats differ, equal ones are plausible measurements, and stay.
    """
    rows = model.observations
    if model.specification.nugget is not None:
        return model
    earlier, later = [], []
    for group in model.plain_system.groups:
        repeats = np.flatnonzero(~np.diff(group.points, axis=0).any(axis=1))
        earlier += [group.rows[repeats].ravel()]
        later += [group.rows[repeats + 1].ravel()]
    originals, copies = np.concatenate(earlier), np.concatenate(later)
    are_equal = all(np.array_equal(values[originals], values[copies]) for values in (rows.response, rows.design))
    if not len(copies) or not are_equal or rows.error_variance[copies].any():
        return model
    kept = np.ones(len(rows.response), dtype=bool)
    kept[copies] = False
    return replace(model, observations=replace(rows.take(kept), copies=len(copies)))
