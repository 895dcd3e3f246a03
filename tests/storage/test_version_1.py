"""What the migration must say of models from 0.1.0. test_earlier_models.py checks their predictions."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import kriglet as kg
from kriglet.state import pack, unpack
from kriglet.storage.archive import read_archive, write_archive

FOLDER = Path(__file__).parent / "models" / "version_1"


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("left_side", "after ~ a + b"),
        ("truth_values", "log(after) ~ 0 + flag + scale(b * ((flag & a) > 0.5))"),
        ("merged_labels", "'West Wood' as 'Westwood'"),
        ("widened", "the coefficients' intervals were widened to allow for it"),
        ("persistence_ignored", "alike across replicates or times, which this model ignores"),
        ("terms", "log(growth) ~ scale(rain) + C(soil) + bs(depth, df=4)"),
    ],
)
def test_a_model_says_what_was_fitted_and_can_be_saved_again(name, shown, tmp_path):
    fit, new = kg.load(FOLDER / f"{name}.kriglet"), pd.read_csv(FOLDER / f"{name}.csv")
    assert shown in " ".join(str(fit).split())
    fit.save(tmp_path / "again.kriglet")
    again = kg.load(tmp_path / "again.kriglet")
    assert str(again) == str(fit)
    pd.testing.assert_frame_equal(again.predict(new), fit.predict(new))


def test_parameters_get_their_addresses():
    first, second = kg.load(FOLDER / "sum.kriglet").covariance.components
    assert (type(first), first.smoothness) == (kg.Matern, 2.5)
    assert (type(second), second.support, second.mu) == (kg.Wendland, 0.3, 5)
    assert (first.anisotropic.ratio, first.anisotropic.angle) == pytest.approx((2, 30))


def test_a_site_beside_a_station_is_not_taken_for_it():
    fit = kg.load(FOLDER / "persistent_chosen.kriglet")
    station = fit._model.observations.table.iloc[:1]
    at, beside = (fit.predict(station.assign(x=station["x"] + step), "field")["se"].item() for step in (0, 1e-6))
    assert not fit._model.specification.recognises_stations
    assert beside > at


def test_the_largest_persistent_fit_is_still_exact(tmp_path):
    """The file is a small one with its rows swapped for 1,200 stations in 20 years."""
    document, arrays = read_archive(FOLDER / "persistent.kriglet")
    content, rng, years = unpack(document["content"], arrays), np.random.default_rng(0), 20
    sites, residuals = rng.random((1200, 2)), rng.normal(size=(years, 1200))
    (x, y), year, zeros = np.tile(sites, (years, 1)).T, np.repeat(np.arange(years), 1200), np.zeros(residuals.size)
    intercept = content["estimate"]["coefficients"][0]
    columns = {"growth": intercept + residuals.ravel(), "rain": zeros, "x": x, "y": y, "year": year, "known": zeros}
    content["observations"] |= {
        "table": {"index": np.arange(len(x)), "index_name": None, "columns": columns},
        "response": columns["growth"],
        "design": np.column_stack([zeros + 1, zeros]),
        "coordinates": np.column_stack([x, y]),
        "features": np.empty((len(x), 0)),
        "replicate": year,
        "error_variance": zeros,
    }
    document["recipe"]["replicate_labels"] = list(range(years))
    write_archive(tmp_path / "m", document | {"content": pack(content, arrays)}, arrays)
    new = pd.DataFrame(rng.random((5, 2)), columns=["x", "y"]).assign(rain=0.0, year=3)
    predicted = kg.load(tmp_path / "m").predict(new, "field")["mean"]

    # In a full panel, the stations' means and the departures from them are independent.
    values, distances = content["process"]["values"], cdist(np.vstack([new[["x", "y"]], sites]), sites)
    (lasting_new, lasting), (yearly_new, yearly) = (
        np.split(values[f"{part}variance"] * (1 + (h := distances / values[f"{part}range"])) * np.exp(-h), [len(new)])
        for part in ("persistent_", "")
    )
    yearly, means = yearly + values["nugget"] * np.eye(len(sites)), residuals.mean(axis=0)
    from_means = (lasting_new + yearly_new / years) @ np.linalg.solve(lasting + yearly / years, means)
    from_departures = yearly_new @ np.linalg.solve(yearly, residuals[3] - means)
    np.testing.assert_allclose(predicted - intercept, from_means + from_departures, atol=1e-6)
