"""The result of a fit."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar, cast

import pandas as pd

from kriglet.arguments import Seed, seeded_generator
from kriglet.confounding.analysis import Analysis
from kriglet.confounding.by_scale import slope_by_scale
from kriglet.confounding.comparison import compare
from kriglet.confounding.infill import infill_path
from kriglet.confounding.smoothing.refit import smoothed_formula
from kriglet.confounding.smoothing.terms import smoothers
from kriglet.covariances.conventions import matern_to
from kriglet.covariances.covariance import Covariance
from kriglet.covariances.structure import covariance_of
from kriglet.formula.design_info import NewSites
from kriglet.io.gridded import in_form_of
from kriglet.io.inputs import Inputs, protecting
from kriglet.io.naming import plain_index
from kriglet.io.tables.reading import Missing, Reading
from kriglet.maps.partitions import is_folder_to_folder, predict_partitions
from kriglet.maps.prediction_files import sites_to_write, write_predictions
from kriglet.maps.varying_slopes import SlopePredictor
from kriglet.pipeline import refit_smoothed
from kriglet.plots.kinds import plot
from kriglet.prediction.averages import averages
from kriglet.prediction.folds import HoldOut
from kriglet.prediction.groups import find_groups
from kriglet.prediction.simulation import simulations
from kriglet.prediction.table import Predictor, Scale, Target, check_threshold, predictions
from kriglet.prediction.term_effects import TermEffect
from kriglet.prediction.validation import CrossValidation, cross_validate
from kriglet.prediction.variogram import Along, variogram
from kriglet.report.page import notebook_html, write_report
from kriglet.report.summary import Summary
from kriglet.runtime.cluster import is_open, on_cluster
from kriglet.runtime.memory import reporting_lack_of_memory
from kriglet.runtime.threads import single_threaded_blas
from kriglet.storage.saved_model import blaming_file, write_model

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from xarray import Dataset

_Method = TypeVar("_Method", bound=Callable[..., Any])


def _computing(method: _Method) -> _Method:
    @wraps(method)
    def guarded(self: "Fit", *arguments: Any, **options: Any) -> Any:
        with single_threaded_blas(), blaming_file(self._file), protecting(*self._inputs), reporting_lack_of_memory():
            return method(self, *arguments, **options)

    return cast(_Method, guarded)


class Fit:
    """A fitted model, from `kriglet.fit` or `kriglet.load`. Print it for the summary."""

    def __init__(
        self,
        analysis: Analysis,
        file: str | os.PathLike[str] | None = None,
        client: Any = None,
        inputs: Inputs = (),
    ) -> None:
        self._analysis, self._file, self._client = analysis, file, client
        self._inputs = inputs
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
        """A joint F test for each factor, spline or other term of several columns.

        The rows of ``varying(x)`` and ``s(x)`` test whether the slope varies and whether the curve bends.
        """
        return self._analysis.tests.copy()

    @property
    def covariance(self) -> Covariance:
        """The fitted covariance, without the nugget. Call it on distances, or pass it to another fit."""
        return covariance_of(self._estimate.setting.values)

    def matern_for(self, package: str) -> dict[str, float]:
        """The fitted Matérn and nugget under the names and conventions of a package, such as ``"spmodel"``."""
        return matern_to(package, self.covariance, self._analysis.field.nugget)

    @property
    def design(self) -> pd.DataFrame:
        """The value of each term, smoothed ones included, in the rows used."""
        observations = self._model.observations
        return pd.DataFrame(observations.design, observations.rows, list(observations.info.column_names), copy=True)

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

    @_computing
    def predict(
        self,
        new: Any,
        target: Target = "observation",
        *,
        scale: Scale = "model",
        threshold: float | None = None,
        output: str | os.PathLike[str] | None = None,
        missing: Missing = None,
        encoding: str | None = None,
        client: Any = None,
    ) -> Any:
        """Universal kriging: `mean`, `se` and the 95% limits `lower` and `upper`, on the index of `new`.

        Args:
            new: A frame or a path, with the coordinates and covariates. A row that lacks one gets NaN.
                For an xarray object, the result is a dataset with its dimensions.
            target: ``"observation"`` includes the nugget in `se`; ``"field"`` leaves it out. ``"mean"`` is the
                expected value of a new observation: with an `error_variance` it keeps the nugget as the site's own
                effect, and otherwise it is the field.
            scale: ``"original"`` undoes a logarithm of the response. ``attrs["scale"]`` names what was predicted.
            threshold: Adds `exceedance`, the probability of a value above this one on `scale`.
            output: A file that also gets the result, beside the columns and geometry of `new`. If `new` is a folder
                of Parquet files, this may be a new folder; only the number of predictions is then returned.
                ``"project.gpkg:map"`` adds or replaces one layer or sheet. An input is never replaced.
            missing: The codes for a missing value in `new`, as for `kriglet.fit`. The default is those of the fit.
            encoding: That of `new`, if it is a text file. One that is not in Unicode has the fit's by default.
            client: A Dask client. The default is that of the fit, while it is open.
        """
        if threshold is not None:
            check_threshold(threshold)
        fit = self._reading(missing, encoding)
        with self._on_cluster(client):
            if output is not None and is_folder_to_folder(new, output):
                return predict_partitions(Predictor(fit._model, self._estimate, target, scale), new, output, threshold)
            table = new if output is None else sites_to_write(fit._model, new, output)
            predicted = predictions(self._model, self._estimate, fit._sites(table), target, scale, threshold)
        if output is not None:
            write_predictions(self._model, table, predicted, output)
        return in_form_of(new, predicted.set_axis(plain_index(predicted.index)))

    @_computing
    def predict_raster(
        self,
        template: Any = None,
        *,
        resolution: float | None = None,
        bounds: Sequence[float] | None = None,
        crs: Any = None,
        covariates: Mapping[str, Any] | None = None,
        constants: Mapping[str, Any] | None = None,
        output: str | os.PathLike[str] | None = None,
        target: Target = "observation",
        scale: Scale = "model",
        term: str | None = None,
        missing: Missing = None,
        client: Any = None,
    ) -> "Dataset | None":
        """`predict` at the centres of a raster's cells: an xarray dataset, or nothing if it goes to `output`.

        Args:
            template: A raster whose grid the map takes. Its cells without data stay empty, and its variables or
                bands serve as the covariates of the same names.
            resolution: Instead of a template, the side of a cell in the units of the coordinates.
            bounds: West, south, east and north, with `resolution`. By default the data's, or the domain's.
            crs: The reference system of the data's coordinates, if the fit does not know it.
            covariates: A raster for each covariate, as in ``{"elevation": "dem.tif"}``, on any grid.
            constants: Values that hold in every cell, as in ``{"year": 1995}``.
            output: A GeoTIFF or NetCDF file, written a tile at a time.
            term: A varying slope, such as ``"varying(x)"``, to map instead of the response. It needs no covariates.
            missing: Codes that the covariates' rasters hold but do not declare. The default is those of the fit.
            client: As for `predict`.
        """
        from kriglet.maps.tiles import predict_raster

        model = self._reading(missing, None)._model
        if term is None:
            predictor = Predictor(model, self._estimate, target, scale)
        else:
            predictor = SlopePredictor(TermEffect.of(model, self._estimate, term), target, scale)
        covariates, constants = ({} if each is None else each for each in (covariates, constants))
        with self._on_cluster(client):
            return predict_raster(predictor, template, resolution, bounds, crs, covariates, constants, output)

    @_computing
    def exceedance(
        self,
        new: Any,
        threshold: float,
        *,
        target: Target = "observation",
        scale: Scale = "model",
        missing: Missing = None,
        encoding: str | None = None,
    ) -> Any:
        """The probability at each row of a value above `threshold`, which is on `scale`. See `predict`."""
        check_threshold(threshold)
        sites = self._reading(missing, encoding)._sites(new)
        with self._on_cluster(None):
            predicted = predictions(self._model, self._estimate, sites, target, scale, threshold)
        return in_form_of(new, predicted["exceedance"].set_axis(plain_index(predicted.index)))

    @_computing
    def simulate(
        self,
        new: Any,
        n: int = 1,
        *,
        conditional: bool = True,
        target: Target = "observation",
        scale: Scale = "model",
        seed: Seed = None,
        missing: Missing = None,
        encoding: str | None = None,
    ) -> pd.DataFrame:
        """`n` joint draws at the rows of `new`, one in each column. See `predict` for the other arguments.

        Conditional draws have the mean and `se` of `predict`. Unconditional ones are fresh data from the fitted
        model, with the coefficients at their GLS estimates.
        """
        sites, random = self._reading(missing, encoding)._sites(new), seeded_generator(seed)
        draws = simulations(self._model, self._estimate, sites, n, bool(conditional), target, scale, random)
        draws.index = plain_index(draws.index)
        return draws

    @_computing
    def average(
        self,
        new: Any = None,
        *,
        by: Any = None,
        over: Any = None,
        weights: Any = None,
        target: Target = "observation",
        scale: Scale = "model",
        threshold: float | None = None,
        n: int = 1000,
        seed: Seed = 0,
        missing: Missing = None,
        encoding: str | None = None,
    ) -> pd.DataFrame:
        """Averages over groups of sites or over polygons: `mean`, `se`, `lower`, `upper` and the number of `sites`.

        Args:
            new: The sites, as for `predict`. If left out, the polygons are filled with points.
            by: A column of `new`, or a label for each row, that says which sites go together.
            over: Polygons, as shapely geometries, a GeoDataFrame, a file or a GeoJSON mapping. The nugget averages out.
            weights: A column of `new`, or a weight for each row, such as area or population.
            target: As for `predict`.
            scale: ``"original"`` averages the values themselves, when the response is their logarithm.
            threshold: Adds `exceedance`, the probability that the average lies above this value on `scale`.
            n: How many draws give all but the mean on the original scale. The model scale needs none.
            seed: For those draws.
            missing: As for `predict`. With ``[]``, a group may be called ``NA``.
            encoding: As for `predict`.
        """
        model = self._reading(missing, encoding)._model
        groups = find_groups(model, smoothers(model.specification.domain), new, by, over, weights)
        return averages(self._model, self._estimate, groups, target, scale, threshold, n, seeded_generator(seed))

    @_computing
    def effects(
        self, term: str | None = None, new: Any = None, *, missing: Missing = None, encoding: str | None = None
    ) -> Any:
        """One term's effect: `mean`, `se` and the 95% limits `lower` and `upper`.

        Args:
            term: As the formula has it. ``"(1 | plot)"`` gives each group's effect, ``"varying(x)"`` the slope with its
                constant included, and ``"s(x)"`` the curve, which averages zero over the data. It may be left out if
                the formula has only one such term.
            new: Rows with the group, the coordinates or the covariate. The default is the groups, the fitted rows, or
                100 even steps of the covariate.
            missing: As for `predict`.
            encoding: As for `predict`.
        """
        model = self._reading(missing, encoding)._model
        table = TermEffect.of(model, self._estimate, term).table(new, smoothers(model.specification.domain))
        return table if new is None else in_form_of(new, table.set_axis(plain_index(table.index)))

    @_computing
    def cross_validate(
        self,
        folds: Any = None,
        *,
        hold_out: HoldOut = "rows",
        block_size: float | None = None,
        refit: bool | None = None,
        seed: Seed = 0,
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
        """
        return cross_validate(self._model, self._estimate, folds, hold_out, block_size, seeded_generator(seed), refit)

    @_computing
    def variogram(
        self, bins: int | Sequence[float] = 15, *, directions: int | None = None, along: Along = "space"
    ) -> pd.DataFrame:
        """The residuals' semivariance by `lag`: `empirical`, `fitted` for the same pairs, and the number of `pairs`.

        Args:
            bins: Their number, up to a third of the data's extent, or their edges.
            directions: Into how many sectors of `bearing` to split the pairs: by default 4 if anisotropic, or else 1.
            along: ``"space"`` or ``"time"``. Pairs are close in the other.
        """
        return variogram(self._model, self._estimate, bins, directions, along)

    def slope_by_scale(self, term: str | None = None) -> pd.DataFrame:
        """The slope at each wavelength, for one term or, indexed by term first, for all that were checked.

        `slope`, `lower` and `upper` come from each scale alone; `fitted` and its limits from the fitted curve.
        """
        return slope_by_scale(self._analysis, term)

    @property
    def smoothed_formula(self) -> str:
        """The formula with the estimated smoothing applied to each covariate that depends on scale."""
        return smoothed_formula(self._analysis)

    @_computing
    def refit_smoothed(self, *, check_scales: bool = False) -> "Fit":
        """Fit `smoothed_formula` to the same rows, for prediction. Its intervals take the smoothing as known."""
        with self._on_cluster(None):
            return Fit(refit_smoothed(self._analysis, check_scales), client=self._client, inputs=self._inputs)

    @_computing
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
        return infill_path(self._analysis, sizes, holdout, seed)

    @_computing
    def compare(self) -> pd.DataFrame:
        """OLS, restricted spatial regression, GLS, Spatial+ and the broad slope, indexed by term and method."""
        return compare(self._analysis)

    @_computing
    def plot(self, kind: str = "overview", ax: "Axes | None" = None, **options: Any) -> "Figure":
        """Draw the main pictures in one figure, or one kind of picture.

        Args:
            kind: The maps ``"data"``, ``"residuals"``, ``"prediction"`` and ``"error"``; ``"variogram"``;
                ``"cross_validation"`` and its errors' ``"quantiles"``; or, with a panel for each term,
                ``"effects"``, ``"slope_by_scale"``, ``"infill_path"`` and ``"compare"``.
            ax: The matplotlib axes for a single panel; by default a new figure is made.
            options: ``new``, ``missing`` and ``encoding``, as for `report`; ``term``, to draw only that one, or
                the ``"error"`` of a varying slope; and the arguments of the method whose table is drawn.
        """
        fit = self._reading(options.pop("missing", None), options.pop("encoding", None))
        return plot(fit._analysis, kind, ax, **options)

    @_computing
    def report(
        self,
        path: str | os.PathLike[str],
        new: Any = None,
        *,
        title: str | None = None,
        missing: Missing = None,
        encoding: str | None = None,
    ) -> None:
        """Write one self-contained HTML page: findings, tables, maps, checks and methods, but no rows of data.

        Args:
            path: The page. An earlier file is replaced only on success.
            new: Sites with covariates, as for `predict`, for the maps of prediction and error.
            title: The heading.
            missing: As for `predict`.
            encoding: As for `predict`.
        """
        write_report(self._reading(missing, encoding)._analysis, path, new, title)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, with the rows that it was fitted to. An earlier file is replaced only on success."""
        with protecting(*self._inputs):
            write_model(self._analysis, path, self._inputs)

    def __repr__(self) -> str:
        return str(Summary.of(self._analysis))

    def _repr_html_(self) -> str:
        return notebook_html(self._analysis)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_client": None}

    def _on_cluster(self, client: Any) -> AbstractContextManager[None]:
        return on_cluster(self._client if client is None and is_open(self._client) else client)

    def _reading(self, missing: Missing, encoding: str | None) -> "Fit":
        """The same fit, which reads new sites with these codes and this encoding."""
        if missing is None and encoding is None:
            return self
        observations, info = self._model.observations, self._model.observations.info
        reading = replace(Reading.of(missing, encoding), of_fit=info.reading.of_fit)
        model = replace(self._model, observations=replace(observations, info=replace(info, reading=reading)))
        vars(model).update(vars(self._model) | vars(model))  # What the model has cached, such as its solver, holds.
        return Fit(replace(self._analysis, model=model), self._file, self._client, self._inputs)

    def _sites(self, new: Any) -> NewSites:
        return self._model.observations.info.new_sites(new, smoothers(self._model.specification.domain))
