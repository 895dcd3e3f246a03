"""What the migration must say of models from 0.1.0. test_earlier_models.py checks their predictions."""

from pathlib import Path

import pandas as pd
import pytest

import kriglet as kg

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
