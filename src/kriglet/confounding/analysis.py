"""A whole analysis: the fitted model, its scale check, and the tables that follow from them."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from kriglet.confounding.finding import Effect, Finding
from kriglet.covariances.process import Process
from kriglet.inference.gls import Estimate
from kriglet.inference.model import Model


@dataclass(frozen=True, eq=False)
class Analysis:
    model: Model
    estimate: Estimate
    tried: Mapping[str, float]  # each covariance that the default choice fitted, with its BIC
    ignores_persistence: bool  # whether the residuals show a persistent part that the model lacks
    effect: Effect | None
    findings: Mapping[str, Finding]
    not_checked: Mapping[str, str]  # the reason, for every other coefficient
    coefficients: pd.DataFrame
    parameters: pd.DataFrame
    tests: pd.DataFrame
    notes: tuple[str, ...] = ()  # what a model from an earlier release must be read with

    @property
    def field(self) -> Process:
        return self.model.field(self.estimate.setting)
