from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special
from scipy.spatial.distance import cdist

from kriglet import InputError, Matern, theory
from kriglet.covariances.wendland import Wendland

MATERN = Matern(2, 0.2, 1.5)


@pytest.mark.parametrize("dimension", [1, 2, 3])
@pytest.mark.parametrize("covariance", [Matern(2, 0.05, 1.3), Wendland(2, 3, 0.8, 3.7), Wendland(0.5, 3, 3.1)])
def test_spectral_densities_are_hankel_transforms(covariance, dimension):
    nodes, weights = special.roots_legendre(300)
    h, weights = 3 * ((nodes + 1) / 2) ** 2, 1.5 * (nodes + 1) * weights
    z = np.array([[0.1], [2], [7]])
    kernel = z * (h / z / 2 / np.pi) ** (dimension / 2) * special.jv(dimension / 2 - 1, z * h)
    expected = kernel @ (covariance(h) * weights)
    assert_allclose(theory.spectral_density(covariance, z.ravel(), dimension), expected, rtol=1e-9)


def test_reference_values():
    assert_allclose(theory.spectral_density(Wendland(1, 1, 1.5, 4), 5), 0.00421553858839534, rtol=1e-13)
    assert_allclose(theory.spectral_density(Matern(1, 0.2, 1.5), 5), 0.00337618618558915, rtol=1e-13)
    for mu, smoothness, support in (3.25, 0.75, 3.48515664532155), (4.5, 2, 5.89369226637498):
        assert_allclose(theory.equivalent_wendland(Matern(3, 1, smoothness), mu=mu).support, support, rtol=1e-13)


@pytest.mark.parametrize(
    ("first", "second", "dimension", "expected"),
    [
        (MATERN, Matern(16, 0.4, 1.5), 3, True),
        (MATERN, Matern(16.1, 0.4, 1.5), 2, False),
        (Matern(1, 1, 1), Matern(1, 1, 1.1), 1, False),
        (Wendland(1, 1, 1, 4), Wendland(4, 2, 1, 4), 2, True),
        (Wendland(1, 1, 1, 4), Wendland(1, 1, 1, 5), 2, False),
        (Wendland(1, 1, 1, 4), Wendland(2 / 3, 1, 1, 5), 2, True),
        (Wendland(1, 1, 1, 3), Wendland(1, 1, 1, 3), 2, True),
        (MATERN, theory.equivalent_wendland(MATERN), 3, True),
        (MATERN, theory.equivalent_wendland(MATERN, support=0.3), 2, True),
        (Matern(1, 1, 0.5), Wendland(1, 2.5, 0.5, 2.5), 1, True),
        (Matern(1, 1, 0.5), Wendland(1, 2.5, 0.5, 2.5), 2, None),
    ],
)
def test_the_theorems_agree_with_steins_condition(first, second, dimension, expected):
    assert theory.equivalence(first, second, dimension).equivalent is expected
    assert theory.equivalence(second, first, dimension).equivalent is expected
    assert theory.stein_condition(first, second, dimension).holds is bool(expected)


def test_steins_condition_takes_any_densities():
    result = theory.stein_condition(lambda z: z**-3, lambda z: z**-3 + z**-4.5, start=10)
    assert result.holds
    assert_allclose([result.exponent, result.growth], [3, -1])
    assert not theory.stein_condition(lambda z: np.exp(-z), lambda z: np.exp(-z), start=1).holds


def test_prediction_errors_follow_the_dense_formulas():
    rng = np.random.default_rng(0)
    sites, targets = 5 + rng.random((150, 2)), pd.DataFrame(5 + rng.random((3, 2)), index=list("abc"))
    assumed, taper = Matern(1, 0.3, 1), Wendland(1, 0.4, 2.5, 4)
    within, across, noise = cdist(sites, sites), cdist(sites, targets), 0.01 * np.eye(150)
    covariance, cross, tapered = MATERN(within) + noise, MATERN(across), assumed(across) * taper(across)
    weights = np.linalg.solve(assumed(within) * taper(within) + noise, tapered)
    expected = {
        "true": 2 - np.diag(2 * weights.T @ cross - weights.T @ covariance @ weights),
        "presumed": 1 - np.diag(weights.T @ tapered),
        "optimal": 2 - np.diag(cross.T @ np.linalg.solve(covariance, cross)),
    }
    actual = theory.prediction_error(
        sites, targets, truth=MATERN, assumed=assumed, taper=replace(taper, variance=None), nugget=0.01
    )
    pd.testing.assert_frame_equal(actual, pd.DataFrame(expected, index=targets.index), rtol=1e-9, atol=0)


@pytest.mark.parametrize(
    ("wrong", "overstatement"),
    [
        ({"assumed": theory.equivalent_wendland(MATERN)}, 1),
        ({"taper": Wendland(1, 0.6, 1.5, 3)}, 1 + 60 / 27),  # as smooth as the field, so that the two tails add
    ],
)
def test_dense_designs_make_wrong_covariances_efficient(wrong, overstatement):
    error = theory.prediction_error(np.linspace(0, 1, 400), [0.5], truth=MATERN, **wrong).iloc[0]
    assert_allclose(error[["true", "presumed"]] / error["optimal"], [1, overstatement], rtol=0.01)


def test_the_microergodic_interval_covers_even_with_a_wrong_range():
    rng, sites, truth = np.random.default_rng(0), np.linspace(0, 1, 100), Matern(2, 0.3, 0.5)
    fields = np.linalg.cholesky(truth(sites[:, None] - sites)) @ rng.normal(size=(100, 200))
    fits = pd.DataFrame([theory.estimate_microergodic(sites, y, Matern(range=0.6, smoothness=0.5)) for y in fields.T])
    assert 0.91 < np.mean((fits["lower"] < 2 / 0.3) & (fits["upper"] > 2 / 0.3)) < 0.99
    assert fits["estimate"].std() == pytest.approx(fits["se"].mean(), rel=0.15)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: theory.microergodic(Matern(1)), "is needed"),
        (lambda: theory.spectral_density(Wendland(1, 1, 1.5, 2), 1), "at least 2.5"),
        (lambda: theory.equivalence(MATERN, MATERN, 4), "three dimensions"),
        (lambda: theory.equivalent_wendland(Matern(1, 1, 0.3)), "between 0.5"),
        (lambda: theory.equivalent_wendland(MATERN, mu=3.5), "above 3.5"),
        (lambda: theory.stein_condition(np.exp, np.exp), "give start"),
        (lambda: theory.prediction_error([0, 0, 1], [0.5], truth=MATERN), "singular"),
        (lambda: theory.prediction_error([[0, 0], [1, 1]], [0.5, 0.5], truth=MATERN), "2 columns"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize(
    "extended",
    [
        MATERN + MATERN,
        replace(MATERN, anisotropic=True),
        Wendland(1, 1, 1, time_range=2),
        replace(MATERN, range_by="a"),
    ],
)
def test_extended_covariances_are_refused(extended):
    for call in (
        lambda: theory.equivalence(MATERN, extended),
        lambda: theory.stein_condition(MATERN, extended, start=1e3),
        lambda: theory.prediction_error([0, 1], [0.5], truth=MATERN, assumed=extended),
        lambda: theory.estimate_microergodic([0, 1], [1, 2], extended),
    ):
        with pytest.raises(InputError, match="single isotropic, stationary covariance"):
            call()
