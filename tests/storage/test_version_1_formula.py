"""Models that 0.1.0 fitted to another formula than the one typed. test_earlier_models.py checks their predictions."""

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
