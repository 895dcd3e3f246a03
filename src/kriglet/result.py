"""The result of a fit."""

import os
from typing import Any

import pandas as pd

from kriglet.confounding.analysis import Analysis
from kriglet.covariances.covariance import Covariance
from kriglet.covariances.parameters import covariance_of
from kriglet.output.saved_model import write_model
from kriglet.output.summary import summary_text
from kriglet.prediction.table import Scale, Target, predictions
from kriglet.runtime.threads import single_threaded_blas


class Fit:
    """A fitted model, from `kriglet.fit` or `kriglet.load`. Print it for the summary."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self._model, self._estimate = analysis.model, analysis.estimate

    @property
    def coefficients(self) -> pd.DataFrame:
        """A row for each term. Quote `estimate`, `lower` and `upper`; the other columns show where they come from."""
        return self._analysis.coefficients.copy()

    @property
    def parameters(self) -> pd.DataFrame:
        """The covariance parameters with 95% intervals. A fixed one has no interval."""
        return self._analysis.parameters.copy()

    @property
    def tests(self) -> pd.DataFrame:
        """A joint F test for each factor, spline or other term of several columns."""
        return self._analysis.tests.copy()

    @property
    def covariance(self) -> Covariance:
        """The fitted covariance, without the nugget. Call it on distances, or pass it to another fit."""
        return covariance_of(self._estimate.process.values)

    @property
    def loglik(self) -> float:
        """The maximised log-likelihood with its constants; for REML, as nlme defines it."""
        return self._estimate.loglik

    @property
    def n(self) -> int:
        """The number of rows used."""
        return len(self._model.observations.response)

    @property
    def converged(self) -> bool:
        return self._estimate.converged

    @single_threaded_blas()
    def predict(self, new: Any, target: Target = "observation", *, scale: Scale = "model") -> pd.DataFrame:
        """Universal kriging: `mean`, `se` and the 95% limits `lower` and `upper`, on the index of `new`.

        Args:
            new: A frame or a path, with the coordinates and covariates. A row that lacks one gets NaN.
            target: ``"observation"`` includes the nugget in `se`; ``"field"`` leaves it out.
            scale: ``"original"`` undoes a logarithm of the response. ``attrs["scale"]`` names what was predicted.
        """
        sites = self._model.observations.recipe.new_sites(new, {})
        return predictions(self._model, self._estimate, sites, target, scale)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, with the rows that it was fitted to. An earlier file is replaced only on success."""
        write_model(self._analysis, path)

    def __repr__(self) -> str:
        return summary_text(self._analysis)
