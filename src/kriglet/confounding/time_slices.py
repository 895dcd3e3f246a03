"""The sets of rows within which a covariate is a field in space alone, and so can be blurred."""

from dataclasses import replace

import numpy as np

from kriglet.covariances.process import Process
from kriglet.domains.layout import scaled
from kriglet.inference.model import Model
from kriglet.solvers.system import System

_FEWEST_AT_A_TIME, _FEWEST_IN_A_PERIOD = 30, 200


def snapshots_of(model: Model, process: Process) -> System:
    """Each replicate at each time. Scattered times are pooled into periods about as long as the range in time."""
    rows, scales = model.observations, model.specification.axis_scales
    sites, no_errors = scaled(model.sites, scales), np.zeros(len(rows.response))
    if not process.has_time:
        if scales:
            return System.set_up(None, sites, rows.replicate, no_errors, rows.response)
        if rows.error_variance.any():  # these are the response's, not a covariate's
            model = replace(model, observations=replace(rows, error_variance=no_errors))
        return model.plain_system
    times, moment = np.unique(rows.features[:, 0], return_inverse=True)
    per_replicate = len(moment) / (1 + rows.replicate.max())
    if per_replicate < _FEWEST_AT_A_TIME * len(times):
        shortest = min(process.values[f"time_range{suffix}"] for suffix in process.suffixes)
        periods = max(1, int(min(np.ptp(times) / shortest, per_replicate / _FEWEST_IN_A_PERIOD)))
        moment = np.searchsorted(np.quantile(moment, np.arange(1, periods) / periods), moment)
    labels = rows.replicate * len(times) + moment
    return System.set_up(None, sites, labels, no_errors, rows.response)
