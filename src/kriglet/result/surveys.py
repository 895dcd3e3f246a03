"""The calls that serve a survey's next step: a block model, and where to sample."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from kriglet.io.exports import check_table_writable
from kriglet.io.naming import plain_index
from kriglet.io.tables.reading import Missing
from kriglet.maps.block_model import block_model
from kriglet.maps.prediction_files import write_predictions
from kriglet.prediction.next_sites import next_sites
from kriglet.prediction.table import Predictor, Scale
from kriglet.result.held import Held, computing


class Surveys(Held):
    @computing
    def predict_blocks(
        self,
        new: Any = None,
        *,
        size: float | Sequence[float],
        bounds: Sequence[float] | None = None,
        constants: Mapping[str, Any] | None = None,
        points: int | Sequence[int] | None = None,
        scale: Scale = "model",
        threshold: float | None = None,
        output: str | os.PathLike[str] | None = None,
        missing: Missing = None,
        encoding: str | None = None,
        client: Any = None,
    ) -> Any:
        """The average over each of many equal boxes: `mean`, `se`, `lower` and `upper`. The nugget averages out.

        The result is a table on the index of `new`, or without one an xarray dataset.

        Args:
            new: The blocks' centres, with any covariates, as for `predict`. By default blocks fill the `bounds`.
            size: A block's side along each coordinate, in its unit.
            bounds: The least value of each coordinate, and then the greatest. By default they hold the data.
            constants: Values that hold in every block, as in ``{"rock": "granite"}``.
            points: How many stand for a block; or how many along each axis, for a regular grid of them. By default
                they are doubled until the errors settle.
            scale: ``"original"`` averages the values themselves, when the response is their logarithm.
            threshold: Adds `exceedance`, the probability that a block's average lies above it, such as a cut-off.
            output: A NetCDF file or a table that also gets the result.
            missing: As for `predict`.
            encoding: As for `predict`.
            client: As for `predict`.
        """
        with self._on_cluster(client):
            predictor = Predictor.of(self._reading(missing, encoding)._analysis, "observation", scale)
            return block_model(predictor, new, size, bounds, constants, points, threshold, output)

    @computing
    def suggest_sites(
        self,
        candidates: Any,
        n: int,
        *,
        threshold: float | None = None,
        scale: Scale = "model",
        output: str | os.PathLike[str] | None = None,
        missing: Missing = None,
        encoding: str | None = None,
    ) -> pd.DataFrame:
        """The `n` candidates whose sampling most reduces the mean variance of the field over all candidates.

        The result has their rows, the most useful first, with the field's present `mean` and `se`.

        Args:
            candidates: Sites with their covariates, as for `predict`, such as a grid over the region.
            n: How many to choose.
            threshold: Reduce instead the doubt about where the field exceeds this value. It adds `exceedance`.
            scale: That of `threshold`, `mean` and `se`. The variance is always that of the linear predictor.
            output: A file that also gets the result.
            missing: As for `predict`.
            encoding: As for `predict`.
        """
        fit = self._reading(missing, encoding)
        if output is not None:
            check_table_writable(output, candidates)
        table = fit._model.observations.info.whole_table(candidates)
        sites = fit._sites(table)
        with self._on_cluster(None):
            found = next_sites(Predictor.of(fit._analysis, "field", scale), sites, n, threshold)
        chosen = table.iloc[np.flatnonzero(sites.complete)[found.index]]
        if output is not None:
            write_predictions(self._model, chosen, found, output)
        chosen = chosen.rename(columns={name: f"{name}_input" for name in found})
        return chosen.assign(**{name: found[name].to_numpy() for name in found}).set_axis(plain_index(chosen.index))
