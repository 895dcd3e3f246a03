"""Models saved by any release open and predict as they did. The files are never written again."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kriglet as kg
from kriglet.storage.schema import VERSION

FOLDER = Path(__file__).parent / "models"
PREDICTED = ["mean", "se", "lower", "upper"]


def test_every_format_version_has_models():
    assert {path.parent.name for path in FOLDER.glob("*/*.kriglet")} == {f"version_{v + 1}" for v in range(VERSION)}


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*/*.kriglet")), ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_model_opens_and_predicts_as_when_it_was_saved(path):
    fit, expected = kg.load(path), pd.read_csv(path.with_suffix(".csv"))
    assert "80 rows" in str(fit)
    # The intrinsic model is all but singular, so its seventh digit depends on the processor's BLAS kernels.
    tolerance = 1e-5 if path.stem == "intrinsic" else 1e-7
    np.testing.assert_allclose(fit.predict(expected.drop(columns=PREDICTED)), expected[PREDICTED], rtol=tolerance)
