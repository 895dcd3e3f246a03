"""The calls that check a fit: residuals, cross-validation, and the slope across scales."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

import pandas as pd

from kriglet.arguments import Seed, seeded_generator
from kriglet.confounding.by_scale import slope_by_scale
from kriglet.confounding.comparison import compare
from kriglet.confounding.infill import infill_path
from kriglet.confounding.smoothing.refit import smoothed_formula
from kriglet.errors import InputError
from kriglet.pipeline import refit_smoothed
from kriglet.prediction.outcomes.choice import refuse_family
from kriglet.prediction.validation.cross_validation import CrossValidation, cross_validate
from kriglet.prediction.validation.folds import HoldOut
from kriglet.prediction.validation.moran import morans_i
from kriglet.prediction.validation.residuals import Residual, fitted_values, residuals
from kriglet.prediction.variograms.variogram import Along, variogram
from kriglet.result.held import Held, computing

_FIT_APART = "fit the presences as binomial, and the positive rows by themselves"


class Checks(Held):
    @property
    @computing
    def fitted(self) -> pd.Series:
        """The expected response in each row used, with the field and all other effects. It is ``target="mean"``."""
        return fitted_values(self._analysis)

    @computing
    def residuals(self, kind: Residual | None = None, *, seed: Seed = 0) -> pd.Series:
        """One for each row used.

        Args:
            kind: ``"response"`` is the data less `fitted`, and ``"pearson"`` that over the noise's deviation.
                ``"marginal"`` is the data less the trend alone. ``"quantile"`` is the normal score of each row
                within its prediction from the other rows, and is standard normal if the model is right.
                ``"deviance"`` is as in a GLM. The default is the quantile residual under a family, or else the first.
            seed: Decides where a count or a limit falls among the quantiles that it spans.
        """
        return residuals(self._analysis, kind, seeded_generator(seed))

    @computing
    def morans_i(self, *, seed: Seed = 0) -> pd.DataFrame:
        """On a lattice, Moran's I of the `response`, of the residuals of `least_squares`, and of the `fit`'s errors.

        Each row has what is `expected` if no dependence is left, its `sd`, and `z` and `p` for an excess over that.
        """
        return morans_i(self._analysis, seeded_generator(seed))

    @computing
    def cross_validate(
        self,
        folds: Any = None,
        *,
        hold_out: HoldOut = "rows",
        block_size: float | None = None,
        refit: bool | None = None,
        seed: Seed = 0,
        client: Any = None,
    ) -> CrossValidation:
        """Predict each row without its fold. The coefficients are estimated anew, and on small data the covariance too.

        Args:
            folds: Their number, or a label for each row. By default one row is left out at a time, or else ten
                folds of stations or blocks. A two-taper fit has ten folds of rows.
            hold_out: What stays together in a fold: ``"rows"``, ``"stations"`` or square ``"blocks"``.
            block_size: A block's side, in the units of distance. The default gives about four blocks to a fold.
            refit: Whether to choose and estimate the covariance again without the held-out rows. By default that is
                done up to 500 rows, or 1,000 if the covariance was given.
            seed: Decides the folds.
            client: A Dask client, whose workers share the folds. The default is that of the fit, while it is open.
        """
        with self._on_cluster(client):
            return cross_validate(self._analysis, folds, hold_out, block_size, seeded_generator(seed), refit)

    @computing
    def variogram(
        self,
        bins: int | Sequence[float] = 15,
        *,
        directions: int | None = None,
        along: Along = "space",
        time_lags: int = 0,
        robust: bool = False,
        holes: Any = None,
    ) -> pd.DataFrame:
        """The residuals' semivariance by `lag`: `empirical`, `fitted` for the same pairs, and the number of `pairs`.

        Args:
            bins: Their number, up to a third of the data's extent, or their edges.
            directions: Into how many sectors of `bearing` to split the pairs: by default 4 if anisotropic, or else 1.
            along: ``"space"``, which in three dimensions is along the layers; ``"vertical"``; down each ``"hole"``;
                or ``"time"``. Pairs are close in the others.
            time_lags: Also pair rows that are up to so many occasions apart, and add their `time_lag`.
            robust: Use the estimator of Cressie and Hawkins, which a few wild values hardly move.
            holes: A label for each row. By default holes are told from the sites.
        """
        return variogram(self._model, self._estimate, bins, directions, along, time_lags, robust, holes)

    def slope_by_scale(self, term: str | None = None) -> pd.DataFrame:
        """The slope at each wavelength, for one term or, indexed by term first, for all that were checked.

        `slope`, `lower` and `upper` come from each scale alone; `fitted` and its limits from the fitted curve.
        """
        return slope_by_scale(self._analysis, term)

    @property
    def smoothed_formula(self) -> str:
        """The formula with the estimated smoothing applied to each covariate that depends on scale."""
        self._refuse_parts("smoothing", _FIT_APART)
        return smoothed_formula(self._analysis)

    @computing
    def refit_smoothed(self, *, check_scales: bool = False) -> Self:
        """Fit `smoothed_formula` to the same rows, for prediction. Its intervals take the smoothing as known."""
        self._refuse_parts("smoothing", _FIT_APART)
        if self._estimate.together:
            raise InputError("This is one of several responses. Fit them again, with its smoothed_formula.")
        with self._on_cluster(None):
            return type(self)(refit_smoothed(self._analysis, check_scales), client=self._client, inputs=self._inputs)

    @computing
    def infill_path(
        self, sizes: Iterable[int] | None = None, *, holdout: int | None = None, seed: Seed = 0
    ) -> pd.DataFrame:
        """GLS on nested random subsamples of the sites, indexed by term and number of sites.

        Args:
            sizes: Numbers of sites, each with all its replicates. The default halves the sites up to six times.
            holdout: How many sites to predict from all others, with each subsample's estimates, for `rmse`.
                The default is a tenth, and at most 2,000.
            seed: Decides the order in which sites join.
        """
        refuse_family(self._model, "An infill path")
        return infill_path(self._analysis, sizes, holdout, seed)

    @computing
    def compare(self) -> pd.DataFrame:
        """OLS, restricted spatial regression, GLS, Spatial+ and the broad slope, indexed by term and method."""
        refuse_family(self._model, "The comparison of estimators")
        return compare(self._analysis)
