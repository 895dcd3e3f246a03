"""Draws of the response at new sites.

A draw is conditioned on the data by kriging (Matheron's rule): it is the prediction, plus the error that the same
prediction makes on a simulated copy of the data.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from kriglet.arguments import check_count
from kriglet.arrays import Floats
from kriglet.errors import InputError
from kriglet.formula.design_info import NewSites
from kriglet.inference.gls import Estimate
from kriglet.inference.model import Model
from kriglet.prediction.fields import JointField
from kriglet.prediction.kriging import Kriger
from kriglet.prediction.relatedness import warn_if_unrelated
from kriglet.prediction.stations import StationKriging
from kriglet.prediction.table import Scale, Target, check_request, logarithm_to_undo, noise_variance, scale_name
from kriglet.runtime.memory import memory_budget
from kriglet.runtime.progress import progress
from kriglet.runtime.threads import spans

_MOST_VALUES, _FEWEST_AT_ONCE = 16_000_000, 16  # each batch of draws repeats the kriging, so none should be tiny


def simulations(
    model: Model,
    estimate: Estimate,
    new: NewSites,
    count: int,
    conditional: bool,
    target: Target,
    scale: Scale,
    random: np.random.Generator,
) -> pd.DataFrame:
    check_request(model, target, scale)
    count = check_count("n", count, least=1)
    if (size := 8 * count * len(new.index)) > memory_budget():
        raise InputError(
            f"{count:,} draws at {len(new.index):,} sites need {size / 1e9:,.1f} GB, more than the "
            f"{memory_budget() / 1e9:.2g} GB allowed. Draw them in several calls, each with its own seed."
        )
    if conditional:
        warn_if_unrelated(model, new)
    values, logarithm = np.full((len(new.index), count), np.nan), logarithm_to_undo(model, scale)
    noise = noise_variance(estimate, new, target)
    for some, drawn in draws(model, estimate, new, noise, count, random, conditional):
        values[new.complete, some] = np.exp(logarithm[0] * drawn) - logarithm[1] if logarithm else drawn
    table = pd.DataFrame(values, new.index, pd.RangeIndex(count, name="draw"), copy=False)
    table.attrs["scale"] = scale_name(model, scale)
    return table


def draws(
    model: Model,
    estimate: Estimate,
    new: NewSites,
    noise: Floats,
    count: int,
    random: np.random.Generator,
    conditional: bool = True,
) -> Iterator[tuple[slice, Floats]]:
    """Batches of draws at the complete rows, with independent `noise` of that variance: which draws, their values."""
    if not len(new.design):
        return
    simulator = _Simulator(model, estimate, new, conditional)
    at_once = max(_FEWEST_AT_ONCE, _MOST_VALUES // (len(new.design) + len(model.points)))
    with progress("simulating", "draws", total=count) as advance:
        for some in spans(count, at_once):
            values = simulator(some.stop - some.start, random)
            if noise.any():
                values += np.sqrt(noise)[:, None] * random.standard_normal(values.shape)
            yield some, values
            advance(values.shape[1])


class _Simulator:
    def __init__(self, model: Model, estimate: Estimate, new: NewSites, conditional: bool) -> None:
        process, data = estimate.process, model.observations
        self._new, self._targets, self._coefficients = new, model.points_of(new), estimate.coefficients
        self._kriger = Kriger(model, estimate) if conditional else None
        self._rows = np.isin(data.replicate, new.replicate) & conditional
        self._data_noise = np.sqrt(process.noise + data.error_variance[self._rows, None])
        self._field = JointField.within_replicates(model, process, self._rows, self._targets, new.replicate)
        self._persistent = None
        if process.persistent:
            self._persistent = JointField.persistent(StationKriging(model, process.persistent), self._targets)

    def __call__(self, count: int, random: np.random.Generator) -> Floats:
        at_data, values = self._field.draw(count, random)
        if self._persistent:
            at_stations, persistent = self._persistent.draw(count, random)
            values += persistent
        if (kriger := self._kriger) is None:
            return values + (self._new.design @ self._coefficients)[:, None]

        # The expected trend once, plus its loadings times unit normals.
        mixture = np.vstack([np.ones(count), random.standard_normal((kriger.columns.shape[1] - 1, count))])
        values += self._new.design @ (kriger.from_design @ mixture[: kriger.from_design.shape[1]])
        if kriger.stations:
            values += kriger.stations.interpolate(kriger.at_stations @ mixture - at_stations, self._targets)
        columns = kriger.columns @ mixture
        columns[self._rows] += at_data + self._data_noise * random.standard_normal(at_data.shape)
        for some, kriged, _ in kriger.pieces(columns, self._targets, self._new.replicate):
            values[some] -= kriged
        return values
