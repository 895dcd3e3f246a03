import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kriglet.covariances.process import Process
from kriglet.covariances.structure import parameters_of
from kriglet.covariances.wendland import Wendland
from kriglet.covariances.wendland_correlation import correlation
from kriglet.errors import InputError

rng = np.random.default_rng(0)
CORNERS = [(0, 1), (0, 100), (1e-9, 1.5), (0.5, 1.5), (9.5, 10.5), (9.5, 100)]
RANDOM = [(kappa, (kappa + 1) * (100 / (kappa + 1)) ** rng.random()) for kappa in 9.5 * rng.random(12) ** 2]


def exact(r, kappa, mu):
    """The hypergeometric form, which shares nothing with the quadrature."""
    gamma, rest = mpmath.gamma, 1 - r * r
    level = gamma(0.5) * gamma(2 * kappa + mu + 1) / gamma(kappa + 0.5) / gamma(kappa + mu + 1) / 2 ** (2 * kappa + mu)
    return level * rest ** (kappa + mu) * mpmath.hyp2f1(mu / 2, (mu + 1) / 2, kappa + mu + 1, rest)


def computed(r, kappa, mu):
    return correlation(float(r * r), float(1 - r * r), kappa=kappa, mu=mu)


@pytest.mark.parametrize(("kappa", "mu"), CORNERS + RANDOM)
def test_values_match_mpmath_with_their_digits_at_both_ends(kappa, mu):
    with mpmath.workdps(70):
        near = [mpmath.mpf(each) for each in 10 ** np.random.default_rng(int(1e3 * mu)).uniform(-4, 0, 4)]
        for r in [*near, *(1 - each for each in near), near[0] ** 3, near[1] ** 6, 1 - near[2] ** 6]:
            expected, actual = float(exact(r, mpmath.mpf(kappa), mpmath.mpf(mu))), computed(r, kappa, mu).value
            assert abs(actual - expected) < 1e-14
            assert abs(actual - expected) < 1e-12 * expected + 1e-300


@pytest.mark.parametrize(("kappa", "mu"), CORNERS + RANDOM[:4])
def test_derivatives_match_mpmath(kappa, mu):
    with mpmath.workdps(50):
        k, m, step = mpmath.mpf(kappa), mpmath.mpf(mu), mpmath.mpf("1e-22")
        for r in map(mpmath.mpf, [1e-6, 0.03, 0.4, 0.999]):
            moved = exact(r / (1 + step), k, m), exact(r, k + step, m), exact(r, k, m + step)
            expected = [float((each - exact(r, k, m)) / step) for each in moved]
            assert_allclose(computed(r, kappa, mu)[1:], expected, rtol=0, atol=1e-13)


@pytest.mark.parametrize(
    ("mu", "kappa", "expected"),
    [
        (3, 0, [0.729, 0.125, 0.001]),
        (3.25, 0.25, [0.815145435956949, 0.133080952894899, 5.36235276662657e-4]),
        (3.5, 0.5, [0.855699829716969, 0.129439588543807, 2.61463068637371e-4]),
        (4, 1, [0.885735, 0.109375, 5.5e-5]),
        (4.5, 1.5, [0.891717634875440, 0.0865043079333663, 1.07415764138784e-5]),
        (5, 2, [0.889632234, 0.06640625, 2.026e-6]),
    ],
)
def test_reference_values(mu, kappa, expected):
    assert_allclose(Wendland(3, 10, kappa + 0.5, mu)([1, -5, 9]) / 3, expected, rtol=1e-13)


@pytest.mark.parametrize(("kappa", "mu"), CORNERS + RANDOM)
def test_the_table_matches_mpmath_up_to_the_end_of_the_support(kappa, mu):
    near = 10 ** np.random.default_rng(int(1e3 * mu)).uniform(-4, 0, 5)
    r = np.r_[near, 1 - near, near**4, 1 - near**3, np.nextafter(0.5**0.5, [0, 1]), 0.5**0.5]
    values = parameters_of(Wendland(1.0, 1.0, kappa + 0.5, mu), 0.0)
    tabulated = Process(values, 1).functions.matrix(np.zeros((1, 1)), np.r_[r, 0, 1, 1.5, 1e9][:, None])[0]
    with mpmath.workdps(50):
        expected = [float(exact(mpmath.mpf(each), mpmath.mpf(kappa), mpmath.mpf(mu))) for each in r]
    assert_allclose(tabulated[:-4], expected, rtol=0, atol=1e-12)
    assert_array_equal(tabulated[-4:], [1, 0, 0, 0])


def test_the_ends_are_exact_and_shapes_are_kept():
    assert_array_equal(Wendland(2, 3, 1.2)([[0, 3], [np.inf, np.nan]]), [[2, 0], [0, np.nan]])
    assert_array_equal(correlation([0, 1, 4], [1, 0, -3], kappa=0.3, mu=2), [[1, 0, 0], *np.zeros((3, 3))])
    assert Wendland(2, 3, 1.2)(1).shape == ()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Wendland(smoothness=0.4), "between 0.5 and 10"),
        (lambda: Wendland(support=-1), "support must be"),
        (lambda: Wendland(mu=0.9), "at least 1 "),
        (lambda: Wendland(smoothness=1.5, mu=2.5).check_dimension(3), "at least 3 "),
        (lambda: Wendland(variance=1, smoothness=1)(0.5), r"given its support\."),
    ],
)
def test_refusals(call, message):
    with pytest.raises(InputError, match=message):
        call()
