"""The calls that predict at new sites."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from kriglet.arguments import Seed, seeded_generator
from kriglet.confounding.smoothing.terms import smoothers
from kriglet.io.gridded import in_form_of
from kriglet.io.naming import plain_index
from kriglet.io.tables.reading import Missing
from kriglet.maps.domain_shapes import lines_as_sites, network_lines
from kriglet.maps.partitions import is_folder_to_folder, predict_partitions
from kriglet.maps.prediction_files import sites_to_write, write_predictions
from kriglet.prediction.averages.groups import groups_to_average, groups_to_total
from kriglet.prediction.averages.sums import sums
from kriglet.prediction.columns import Columns
from kriglet.prediction.outcomes.choice import has_original_scale
from kriglet.prediction.simulation import simulations
from kriglet.prediction.table import Predictor, Scale, Target, check_threshold, predictions, warn_if_on_other_scale
from kriglet.prediction.terms.term_effects import TermEffect
from kriglet.prediction.terms.varying_slopes import SlopePredictor
from kriglet.result.held import Held, computing

if TYPE_CHECKING:
    from xarray import Dataset


class Predictions(Held):
    @computing
    def predict(
        self,
        new: Any,
        target: Target = "observation",
        *,
        scale: Scale = "model",
        threshold: float | None = None,
        quantiles: float | Sequence[float] | None = None,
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
                effect, and otherwise it is the field. Under a family it is the risk or density, offset included; for
                the binomial, the chance in one trial.
            scale: ``"original"`` undoes a transform of the response, and ``"link"`` gives the linear predictor.
                ``attrs["scale"]`` names what was predicted.
            threshold: Adds `exceedance`, the probability of a value above this one on `scale`.
            quantiles: Such as ``[0.1, 0.9]``, which adds the columns `q10` and `q90`.
            output: A file that also gets the result, beside the columns and geometry of `new`. If `new` is a folder
                of Parquet files, this may be a new folder; only the number of predictions is then returned.
                ``"project.gpkg:map"`` adds or replaces one layer or sheet. An input is never replaced.
                Sites on a regular grid can go to a GeoTIFF or NetCDF file.
            missing: The codes for a missing value in `new`, as for `kriglet.fit`. The default is those of the fit.
            encoding: That of `new`, if it is a text file. One that is not in Unicode has the fit's by default.
            client: A Dask client. The default is that of the fit, while it is open.
        """
        warn_if_on_other_scale(self._model, threshold, scale)
        columns, fit = Columns.of(threshold, quantiles), self._reading(missing, encoding)
        with self._on_cluster(client):
            predictor = Predictor.of(fit._analysis, target, scale)
            if output is not None and is_folder_to_folder(new, output):
                return predict_partitions(predictor, new, output, columns)
            table = new if output is None else sites_to_write(fit._model, new, output, columns.names)
            predicted = predictions(predictor, fit._sites(table), columns)
        if output is not None:
            write_predictions(self._model, table, predicted, output)
        return in_form_of(new, predicted.set_axis(plain_index(predicted.index)))

    @computing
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
        threshold: float | None = None,
        quantiles: float | Sequence[float] | None = None,
        mask: Any = None,
        term: str | None = None,
        missing: Missing = None,
        client: Any = None,
    ) -> "Dataset | None":
        """`predict` at the centres of a raster's cells: an xarray dataset, or nothing if it goes to `output`.

        Args:
            template: A raster whose grid the map takes. Its cells without data stay empty, and its variables or
                bands serve as the covariates of the same names. A table of sites on a regular grid will do too.
            resolution: Instead of a template, the side of a cell in the units of the coordinates.
            bounds: West, south, east and north, with `resolution`. By default the data's, or the domain's.
            crs: The reference system of the data's coordinates, if the fit does not know it.
            covariates: A raster for each covariate, as in ``{"elevation": "dem.tif"}``, on any grid.
            constants: Values that hold in every cell, as in ``{"year": 1995}``. One may be a list, and the map
                then has a layer for each of its values.
            output: A GeoTIFF or NetCDF file, written a tile at a time.
            threshold: Adds `exceedance`, as for `predict`.
            quantiles: As for `predict`.
            mask: Polygons, a greatest distance from the data, or a raster that is not zero. Other cells stay empty.
            term: A varying slope, such as ``"varying(x)"``, to map instead of the response. It needs no covariates.
            missing: Codes that the covariates' rasters hold but do not declare. The default is those of the fit.
            client: As for `predict`.
        """
        from kriglet.maps.surroundings import with_surroundings
        from kriglet.maps.tiles import MapRequest, predict_raster

        analysis = self._reading(missing, None)._analysis
        refine = None
        if term is None:
            warn_if_on_other_scale(self._model, threshold, scale)
            predictor = Predictor.of(analysis, target, scale)
            refine = partial(with_surroundings, analysis, target, scale)
        else:
            predictor = SlopePredictor(TermEffect.of(analysis, term), target, scale)
        covariates, constants = ({} if each is None else each for each in (covariates, constants))
        request = MapRequest(template, resolution, bounds, crs, covariates, constants, mask)
        with self._on_cluster(client):
            return predict_raster(predictor, request, Columns.of(threshold, quantiles), output, refine)

    @computing
    def lines(self, length: float | None = None) -> Any:
        """A network's own lines as new sites: a GeoDataFrame of short stretches, each with its `line` and `length`.

        Args:
            length: That of the longest stretch, in the units of distance. The default is the network's resolution.
        """
        return network_lines(self._model, length)

    @computing
    def exceedance(
        self,
        new: Any,
        threshold: float,
        *,
        target: Target = "observation",
        scale: Scale = "model",
        missing: Missing = None,
        encoding: str | None = None,
        client: Any = None,
    ) -> Any:
        """The probability at each row of a value above `threshold`, which is on `scale`. See `predict`."""
        check_threshold(threshold)
        warn_if_on_other_scale(self._model, threshold, scale)
        sites = self._reading(missing, encoding)._sites(new)
        with self._on_cluster(client):
            predicted = predictions(Predictor.of(self._analysis, target, scale), sites, Columns(threshold))
        return in_form_of(new, predicted["exceedance"].set_axis(plain_index(predicted.index)))

    @computing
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
        client: Any = None,
    ) -> pd.DataFrame:
        """`n` joint draws at the rows of `new`, one in each column. See `predict` for the other arguments.

        Conditional draws have the mean and `se` of `predict`. Unconditional ones are fresh data from the fitted
        model, with the coefficients at their GLS estimates.
        """
        sites, random = self._reading(missing, encoding)._sites(new), seeded_generator(seed)
        with self._on_cluster(client):
            draws = simulations(Predictor.of(self._analysis, target, scale), sites, n, bool(conditional), random)
        draws.index = plain_index(draws.index)
        return draws

    @computing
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
        client: Any = None,
    ) -> pd.DataFrame:
        """Averages over groups of sites or over polygons: `mean`, `se`, `lower`, `upper` and the number of `sites`.

        Args:
            new: The sites, as for `predict`. If left out, the polygons are filled with points.
            by: A column of `new`, or a label for each row, that says which sites go together.
            over: Polygons, as shapely geometries, a GeoDataFrame, a file or a GeoJSON mapping. The nugget averages out.
            weights: A column of `new`, or a weight for each row, such as area or population.
            target: As for `predict`.
            scale: ``"original"`` averages the values themselves, when the response transforms them.
            threshold: Adds `exceedance`, the probability that the average lies above this value on `scale`.
            n: How many draws give all but the mean, on the original scale or under a family.
            seed: For those draws.
            missing: As for `predict`. With ``[]``, a group may be called ``NA``.
            encoding: As for `predict`.
            client: As for `predict`.
        """
        model = self._reading(missing, encoding)._model
        new = lines_as_sites(model, new)
        groups = groups_to_average(model, smoothers(model.specification.domain), new, by, over, weights)
        warn_if_on_other_scale(self._model, threshold, scale)
        with self._on_cluster(client):
            return sums(Predictor.of(self._analysis, target, scale), groups, threshold, n, seeded_generator(seed))

    @computing
    def total(
        self,
        new: Any,
        *,
        area: Any = None,
        by: Any = None,
        over: Any = None,
        target: Target = "observation",
        scale: Scale | None = None,
        threshold: float | None = None,
        covariance: bool = False,
        n: int = 1000,
        seed: Seed = 0,
        missing: Missing = None,
        encoding: str | None = None,
        client: Any = None,
    ) -> pd.DataFrame:
        """Sums over groups of sites, such as tonnes, cases or a yearly index. See `average` for the other arguments.

        Args:
            new: The sites, as for `predict`.
            area: What each row stands for: a number, a column or a value for each row. It multiplies the response,
                and the noise averages out over it. Without one, each row is a single new observation.
            scale: By default the original one, if the response has one.
            covariance: Adds a column `cov(label)` for each total, with its covariance with the others.
        """
        model = self._reading(missing, encoding)._model
        new = lines_as_sites(model, new)
        groups = groups_to_total(model, smoothers(model.specification.domain), new, by, over, area)
        if scale is None:
            scale = "original" if has_original_scale(model) else "model"
        with self._on_cluster(client):
            predictor = Predictor.of(self._analysis, target, scale)
            return sums(predictor, groups, threshold, n, seeded_generator(seed), bool(covariance))
