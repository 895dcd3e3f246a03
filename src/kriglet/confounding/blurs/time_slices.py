"""The sets of rows within which a covariate is a field in space alone, and so can be blurred."""

import numpy as np

from kriglet.covariances.parameters import TIME_RANGE
from kriglet.covariances.process import Process
from kriglet.domains.domain import Domain
from kriglet.domains.layout import scaled
from kriglet.inference.model import Model
from kriglet.solvers.interface import Plan
from kriglet.solvers.planning import plan_field

_FEWEST_AT_A_TIME, _FEWEST_IN_A_PERIOD = 30, 200


def time_slices(model: Model, process: Process, domain: Domain) -> Plan:
    """Each replicate at each time. Scattered times are pooled into periods about as long as the range in time."""
    rows, scales = model.observations, model.specification.axis_scales
    sites, nodes = scaled(model.sites, scales), domain.for_covariates().nodes
    if not process.has_time:
        is_the_models = len(model.effects) == 1 and not (scales or process.covariates) and nodes is model.nodes
        return model.plan if is_the_models else plan_field(None, sites, rows.replicate, rows.response, nodes)
    times, moment = np.unique(rows.features[:, 0], return_inverse=True)
    per_replicate = len(moment) / (1 + rows.replicate.max())
    if per_replicate < _FEWEST_AT_A_TIME * len(times):
        shortest = min(part[TIME_RANGE] for part in process.components)
        periods = max(1, int(min(np.ptp(times) / shortest, per_replicate / _FEWEST_IN_A_PERIOD)))
        moment = np.searchsorted(np.quantile(moment, np.arange(1, periods) / periods), moment)
    labels = rows.replicate * len(times) + moment
    return plan_field(None, sites, labels, rows.response, nodes)
