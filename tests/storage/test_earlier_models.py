"""Models saved by any release open and predict as they did. The files are never written again."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kriglet as kg
from kriglet.storage.schema import VERSION

FOLDER = Path(__file__).parent / "models"
PREDICTED = ["mean", "se", "lower", "upper"]
# test_version_1.py checks what these are called today.
RENAMED = ("left_side", "merged_labels", "truth_values")


def facts_and_tables(summary):
    """The wording of the advice may improve."""
    return [part for part in summary.strip().split("\n\n") if not part.startswith(("Scale check", "Notes"))]


def dense_kriging(fit, new):
    """Universal kriging at the saved estimates, from the whole covariance matrix."""
    model, estimate, sites = fit._model, fit._estimate, fit._sites(new)
    effects = [effect.at(estimate.setting, model.nodes) for effect in model.effects]
    points, rows = np.vstack([model.points, model.points_of(sites)]), model.observations
    whole = sum(each.covariance(points, points) for each in effects) + effects[0].process.noise * np.eye(len(points))
    cross = whole[fit.n :, : fit.n]
    weights = np.linalg.solve(whole[: fit.n, : fit.n] + np.diag(rows.error_variance), cross.T).T
    mean = sites.design @ estimate.coefficients + weights @ rows.residuals(estimate.coefficients)
    loadings = (sites.design - weights @ rows.design) @ estimate.covariance_root
    return mean, np.sqrt(whole.diagonal()[fit.n :] - (weights * cross).sum(axis=1) + np.square(loadings).sum(axis=1))


def test_every_format_version_has_models():
    assert {path.parent.name for path in FOLDER.glob("*/*.kriglet")} == {f"version_{v + 1}" for v in range(VERSION)}


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*/*.kriglet")), ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_model_opens_and_predicts_as_when_it_was_saved(path, tmp_path):
    fit, expected = kg.load(path), pd.read_csv(path.with_suffix(".csv"))
    new, summary = expected.drop(columns=PREDICTED), str(fit)
    predicted = fit.predict(new)
    assert "80 rows" in summary
    if path.stem not in RENAMED:
        assert facts_and_tables(summary) == facts_and_tables(path.with_suffix(".txt").read_text(encoding="utf-8"))

    if "solver: Vecchia" in summary:
        # A release may choose the neighbours better, so it need only be as near the exact answer, to 2% of the error.
        mean, se = dense_kriging(fit, new)
        for column, exact in ("mean", mean), ("se", se):
            today, then = (np.abs((table[column] - exact) / se).mean() for table in (predicted, expected))
            assert today < then + 0.02
    elif path == FOLDER / "version_1" / "persistent_mesh.kriglet":
        # The errors of 0.1.0 were wrong here: it took the persistent part's variance in unbounded space for the mesh's.
        np.testing.assert_allclose(predicted["mean"], expected["mean"], rtol=1e-7)
        np.testing.assert_allclose(predicted["se"], dense_kriging(fit, new)[1], rtol=1e-7)
    else:
        np.testing.assert_allclose(predicted, expected[PREDICTED], rtol=1e-7)

    fit.save(tmp_path / "again.kriglet")
    pd.testing.assert_frame_equal(kg.load(tmp_path / "again.kriglet").predict(new), predicted, check_exact=True)
