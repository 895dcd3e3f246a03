"""What a search maximises: the log-likelihood of one response, as a function of the parameters."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, Protocol

import numpy as np
from scipy import optimize

from kriglet.arrays import Floats
from kriglet.inference.generalised.objective import FamilyObjective
from kriglet.inference.generalised.regression import FamilyRegression
from kriglet.inference.likelihood import Likelihood, Method, Regression, likelihood
from kriglet.model.effects import Setting
from kriglet.solvers.interface import Detail, Plan, Sums


class Objective(Protocol):
    """It serves one search, so it may keep what makes the next evaluation cheaper."""

    @property
    def can_rescale(self) -> bool:
        """Whether the best factor on the whole covariance comes at no cost. If not, `rescale` is always None."""

    def at(self, plan: Plan, setting: Setting, detail: Detail, rescale: Floats | None = None) -> Likelihood:
        """With derivatives in the setting's free parameters. It raises a `LinAlgError` where the model is singular."""

    def independent_loglik(self) -> float:
        """The maximum for independent rows."""


def objective_of(regression: Regression, method: Method) -> Objective:
    if isinstance(regression, FamilyRegression):
        return FamilyObjective(regression, method)
    return GaussianObjective(regression, method)


class GaussianObjective:
    def __init__(self, regression: Regression, method: Method) -> None:
        self._regression, self._method = regression, method
        # A rough plan may arrange the columns in another way. Only the latest arrangement is kept.
        self._columns_for: Callable[..., Any] = lru_cache(1)(lambda plan: plan.arrange(regression.dense_columns))

    @property
    def can_rescale(self) -> bool:
        return self._regression.noise is None

    def at(self, plan: Plan, setting: Setting, detail: Detail, rescale: Floats | None = None) -> Likelihood:
        sums = plan.at(setting, self._regression.noise).sums(self._columns_for(plan), detail, self._regression.levels)
        return likelihood(sums, self._regression, self._method, rescale)

    def independent_loglik(self) -> float:
        """With the best nugget, beside any known noise."""
        regression, noise = self._regression, self._regression.noise
        if noise is None:
            sums = Sums(0.0, regression.weighted_gram(np.ones(regression.rows)))
            return likelihood(sums, regression, self._method, rescale=np.empty(0)).value

        def loss(log_share: float) -> float:
            variances = noise + regression.residual_variance * np.exp(log_share)
            sums = Sums(float(np.log(variances).sum()), regression.weighted_gram(1 / variances))
            return -likelihood(sums, regression, self._method, rescale=None).value

        return -optimize.minimize_scalar(loss, bounds=(-16, 2), options={"xatol": 1e-3}).fun
