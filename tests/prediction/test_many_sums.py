"""Sums in batches, and from the rows around them."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import kriglet as kg
from kriglet.covariances.tables.pairs import PairFunctions
from kriglet.prediction import joint
from kriglet.prediction.averages import batches, dense_sums

XY = ["x", "y"]


def cells(side):
    """A grid, in blocks of four by four."""
    row, column = np.divmod(np.arange(side**2), side)
    return pd.DataFrame({"x": (row + 0.5) / side, "y": (column + 0.5) / side, "block": row // 4 * side + column // 4})


def noisy_survey(rows, noise):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.random((rows, 2)), columns=XY)
    return table.assign(z=np.sin(9 * table["x"]) + np.cos(14 * table["y"]) + random.normal(0, noise, rows))


@pytest.fixture
def in_small_batches(monkeypatch):
    monkeypatch.setattr(batches, "_FEWEST_TARGETS", 200)
    monkeypatch.setattr(batches, "_TARGETS_FOR_EACH_ROW", 0)


@pytest.mark.parametrize(
    ("noise", "nugget", "gap"), [(0.2, 0.04, 0.0), (2, 4, 0.0), (1, 0.04, 0.3)], ids=["plain", "noisy", "misfit-in-gap"]
)
def test_the_rows_around_a_sum_give_the_error_of_all(noise, nugget, gap, monkeypatch):
    table, new = (
        noisy_survey(1200, noise).query(f"(x - 0.5)**2 + (y - 0.5)**2 > {gap**2}"),
        cells(40).query("y < 0.5 < 2 * x"),
    )
    fit = kg.fit("z ~ 1", table, coords=XY, covariance=kg.Matern(1, 0.1, 1.5), nugget=nugget, solver=kg.Exact())
    expected = fit.average(new, by="block", target="field")
    monkeypatch.setattr(dense_sums, "LARGEST_EXACT_DEFAULT", 0)
    monkeypatch.setattr(joint, "LARGEST_EXACT", 1000)
    found = fit.average(new, by="block", target="field")
    assert not found.equals(expected)
    np.testing.assert_allclose(found[["mean", "se"]], expected[["mean", "se"]], rtol=0.01)


def test_the_pairs_that_are_computed_grow_with_the_sums(log_fit, in_small_batches, monkeypatch):
    pairs, matrix = [], PairFunctions.matrix

    def counted(self, rows, columns, which=0):
        pairs[-1] += len(rows) * len(columns)
        return matrix(self, rows, columns, which)

    monkeypatch.setattr(PairFunctions, "matrix", counted)
    for side in (20, 60):
        pairs.append(0)
        log_fit[0].average(cells(side), by="block")
    assert pairs[1] <= 9 * pairs[0]


def test_batches_of_draws_give_the_errors_of_one(log_fit, request):
    options = {"by": "block", "area": 1, "n": 4000}
    whole = log_fit[0].total(cells(24), **options)
    request.getfixturevalue("in_small_batches")
    found = log_fit[0].total(cells(24), **options)
    np.testing.assert_allclose(found["mean"], whole["mean"])
    np.testing.assert_allclose(found["se"], whole["se"], rtol=0.08)
    assert not found.equals(whole)


def test_batches_hold_each_sum_once_and_keep_overlapping_ones_together(in_small_batches):
    places = cells(40)[XY].to_numpy()
    apart = sparse.csr_array((np.arange(1600.0) + 1, (cells(40)["block"], np.arange(1600))))
    rebuilt = np.zeros(apart.shape)
    for batch in batches.in_batches(apart, places, rows=0):
        assert len(batch.targets) <= 200
        rebuilt[np.ix_(batch.sums, batch.targets)] += batch.weights.toarray()
    np.testing.assert_array_equal(rebuilt, apart.toarray())
    assert len(list(batches.in_batches(sparse.csr_array(np.ones((5, 1600))), places, rows=0))) == 1
