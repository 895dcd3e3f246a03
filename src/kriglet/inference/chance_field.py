"""A field that is no more than chance, and that would spoil the intercept's interval.

The restricted likelihood cannot see a field that is level across the data, since the intercept absorbs it. On pure
noise the search may therefore drift to a huge range and variance, which gain nothing and leave the intercept unknown.
"""

from dataclasses import replace

from kriglet.covariances.anisotropy import VERTICAL
from kriglet.covariances.matern import Matern, practical_range
from kriglet.inference.gls import LEAST_SPATIAL_GAIN, Estimate, estimate
from kriglet.inference.model import Model

_NO_GAIN = 0.5  # in log-likelihood
_VANISHING = 1e-8  # of the residual variance


def without_chance_field(model: Model, fitted: Estimate) -> Estimate:
    """The fit with its field's variance at the lower bound, if that field is one of these."""
    values, free, method = fitted.process.values, fitted.process.free, model.specification.method
    if set(values) - {VERTICAL} != {*Matern.PARAMETERS, "nugget"} or not {"variance", "range", "nugget"} <= set(free):
        return fitted
    is_level = practical_range(values["range"], values["smoothness"]) > model.system.extent
    if model.system.has_error_variance or fitted.spatial_gain > (LEAST_SPATIAL_GAIN if is_level else _NO_GAIN):
        return fitted
    given = {**values, "variance": _VANISHING * model.regression.residual_variance, "nugget": None}
    return replace(estimate(model.system, model.regression, given, method), at_bounds={"variance": "lower"})
