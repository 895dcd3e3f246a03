import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special

import kriglet as kg
from kriglet.covariances.matern import RANGE, SMOOTHNESS, practical_range
from kriglet.covariances.process import Process
from kriglet.covariances.structure import parameters_of


def exact(ratio, smoothness):
    ratio, smoothness = mpmath.mpf(ratio), mpmath.mpf(smoothness)
    return 2 ** (1 - smoothness) / mpmath.gamma(smoothness) * ratio**smoothness * mpmath.besselk(smoothness, ratio)


def process(smoothness, dimension=1, free=()):
    return Process(parameters_of(kg.Matern(1.0, 1.0, smoothness), 0.0), dimension, free)


def looked_up(functions, distances, which=0, dimension=1):
    return functions.matrix(np.zeros((1, dimension)), np.outer(distances, np.eye(dimension)[0]), which)[0]


@pytest.mark.parametrize("smoothness", [0.1, 0.23, 0.5, 1, 1.2, 2.5, 4, 7.7, 10])
def test_table_and_call_agree_with_mpmath(smoothness):
    rng = np.random.default_rng(1)
    distances = np.r_[np.geomspace(1e-20, 1e3, 40), rng.uniform(0, 25, 60)]
    with mpmath.workdps(25):
        truth = [1.0, *(float(exact(each, smoothness)) for each in distances)]
    distances = np.r_[0, distances]
    assert np.abs(looked_up(process(smoothness).functions, distances) - truth).max() < 1e-12
    assert np.abs(kg.Matern(1, 1, smoothness)(distances) - truth).max() < 1e-12


@given(st.floats(0.1, 10), st.floats(1e-3, 20))
def test_derivative_tables_agree_with_mpmath(smoothness, distance):
    functions = process(smoothness, free=(RANGE.of(0), SMOOTHNESS.of(0))).functions
    with mpmath.workdps(20):
        in_range = mpmath.diff(lambda log: exact(distance / mpmath.exp(log), smoothness), 0, h=1e-6)
        in_smoothness = mpmath.diff(lambda log: exact(distance, smoothness * mpmath.exp(log)), 0, h=1e-6)
    assert looked_up(functions, [distance], 1)[0] == pytest.approx(float(in_range), abs=1e-9)
    assert looked_up(functions, [distance], 2)[0] == pytest.approx(float(in_smoothness), abs=1e-9)


@pytest.mark.parametrize(("smoothness", "time"), [(0.5, 0.01), (1, 0.3), (2.5, 4)])
def test_blur_agrees_with_the_hankel_transform(smoothness, time):
    def spectrum(z, distance):
        return 2 * smoothness * z * special.j0(z * distance) * np.exp(-time * z * z) / (1 + z * z) ** (smoothness + 1)

    distances = [0, 0.3, 2]
    truth = [integrate.quad(spectrum, 0, 7 / time**0.5, args=(each,), limit=200)[0] for each in distances]
    blurred = process(smoothness, dimension=2).blurred((time,))
    assert looked_up(blurred, distances, dimension=2) == pytest.approx(truth, abs=1e-7)


@given(st.floats(0.1, 10))
def test_practical_range_has_correlation_five_percent(smoothness):
    assert float(exact(practical_range(3.0, smoothness) / 3, smoothness)) == pytest.approx(0.05, abs=1e-10)


@pytest.mark.parametrize("arguments", [{"range": 0}, {"variance": -1}, {"smoothness": 11}, {"range": "2"}])
def test_invalid_parameters_are_named(arguments):
    with pytest.raises(kg.InputError, match=next(iter(arguments))):
        kg.Matern(**arguments)


def test_a_partial_covariance_cannot_be_called():
    with pytest.raises(kg.InputError, match="variance, smoothness"):
        kg.Matern(range=1)(0.5)
