"""Kriging the gaps in a stack of images: the trend, the pixels that choose the covariance, and the prediction."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from kriglet.arrays import Floats, Integers, Mask
from kriglet.covariances import names
from kriglet.covariances.matern import Matern
from kriglet.domains.choice import Domain
from kriglet.domains.continuous.spaces import Plane, Sphere
from kriglet.errors import InputError
from kriglet.formula.observations import Observations, read_observations
from kriglet.inference.choice.candidates import first_candidate
from kriglet.inference.choice.covariance import choose_covariance
from kriglet.inference.feasibility import check_feasible
from kriglet.inference.gls import Estimate
from kriglet.inference.model import Model, Specification
from kriglet.inference.persistence import can_persist
from kriglet.inference.sandwich import with_sandwich
from kriglet.io.tables.reading import Reading
from kriglet.prediction.table import Predictor
from kriglet.runtime.threads import spans

if TYPE_CHECKING:
    from kriglet.io.rasters.grid import Grid

MOST_TO_ESTIMATE_FROM = 150_000
_PATCH_SIDES, _LONGEST_PATCH = (1, 4, 12), 4  # in pixels, and in layers
_FEWEST_FOR_TREND, _MOST_LAYER_MEANS = 30, 24
_GAPS_AT_ONCE = 250_000


def krige_gaps(stack: Floats, gaps: Mask, grid: "Grid", times: Floats) -> tuple[Floats, Floats, str]:
    """The mean and standard error in each gap, and the model in words. Arrays run by layer, row and column."""

    def table(layers: Integers, rows: Integers, columns: Integers) -> pd.DataFrame:
        return pd.DataFrame({"x": grid.x.centres[columns], "y": grid.y.centres[rows], "time": times[layers]})

    observed, wanted = np.nonzero(~np.isnan(stack)), np.nonzero(gaps)
    if not len(observed[0]):
        raise InputError("No pixel has data, so there is nothing to fill from.")
    observations = _with_trend(table(*observed).assign(value=stack[observed]), times[wanted[0]], grid.is_geographic)
    if observations.info.time is None and len(times) > 1:
        raise InputError("Only one time has data, so how the images change with time cannot be estimated.")

    model, fitted = _fit(observations, observed, Sphere() if grid.is_geographic else Plane())
    predictor = Predictor(model, fitted, "observation", "model")

    mean, se = np.empty((2, len(wanted[0])))
    for some in spans(len(mean), _GAPS_AT_ONCE):
        predicted = predictor(observations.info.new_sites(table(*(each[some] for each in wanted)), {}))
        mean[some], se[some] = predicted["mean"], predicted["se"]
    return mean, se, f"Kriged as {observations.info.formula}, with {names.describe(fitted.setting.values)}."


def _fit(observations: Observations, pixels: Sequence[Integers], domain: Domain) -> tuple[Model, Estimate]:
    """A model of all pixels. A very large image chooses and estimates its covariance on a part of them."""
    some = _patches(pixels, MOST_TO_ESTIMATE_FROM)
    simplest = Model(Specification(domain, Matern(), None, None, "reml"), observations.take(some))
    check_feasible(simplest)
    best, _ = choose_covariance(first_candidate(simplest), Matern() if can_persist(simplest) else None)
    fitted = with_sandwich(best.model, best.estimate, with_scores=False)
    # Coefficients from some pixels serve for all: their own uncertainty enters the standard errors.
    return (best.model if some.all() else best.model.on_rows(observations)), fitted


def _with_trend(pixels: pd.DataFrame, gap_times: Floats, geographic: bool) -> Observations:
    """The fullest trend that the pixels support."""
    times = pixels["time"].unique()
    terms = [axis for axis in "xy" if np.ptp(pixels[axis])]
    if geographic and np.ptp(pixels["x"]) > 180:  # a plane in longitude would tear where the globe closes
        terms = []
    if 1 < len(times) <= _MOST_LAYER_MEANS and np.isin(gap_times, times).all():
        terms.append("C(time)")  # whole images are often warmer or brighter than their neighbours
    elif len(times) > 2:
        terms.append("time")
    time = "time" if len(times) > 1 else None
    # The caller has already taken the codes for missing values out of the image, so every number here is real.
    read = partial(read_observations, source=pixels, coords=("x", "y"), time=time, reading=Reading.of([], None))
    if terms and len(pixels) >= _FEWEST_FOR_TREND * len(terms):
        with suppress(InputError):  # The pixels lie on a slanting line, or the trend leaves nothing to krige.
            return read(f"value ~ {' + '.join(terms)}")
    return read("value ~ 1")


def _patches(pixels: Sequence[Integers], about: int) -> Mask:
    """Pixels in random patches of several sizes: large ones show the short ranges, and lone pixels the long."""
    layers, rows, columns = pixels
    if len(rows) <= about:
        return np.ones(len(rows), dtype=bool)
    rng, share = np.random.default_rng(0), about / len(rows) / len(_PATCH_SIDES)
    chosen = np.diff(layers, prepend=-1) > 0  # a pixel of every layer, for its mean
    for side in _PATCH_SIDES:
        patch = layers // min(side, _LONGEST_PATCH), rows // side, columns // side
        chosen |= (rng.random([each.max() + 1 for each in patch]) < share)[patch]
    return chosen
