import numpy as np
import pytest

from kriglet.errors import InputError
from kriglet.theory import EigenbasisModel


@pytest.mark.parametrize(
    ("smoothness", "expected"),
    [
        (1, [0.0421, 0.0013]),
        (3, [9.3784, 149.1512]),
        (3.5, [11.6583, 75.7897]),
        (4, [10.0732, 20.7661]),
        (5, [7.6671, 7.9699]),
    ],
)
def test_reference_means(smoothness, expected):
    eigenvalues = 1.0 + np.arange(1, 10**6 + 1)
    model = EigenbasisModel(eigenvalues ** (-(smoothness + 1) / 2), eigenvalues**-1.5, eigenvalues**-3)
    assert model.path([1000, 10**6])["mean"].tolist() == pytest.approx(expected, abs=5e-5)


@pytest.mark.parametrize(("count", "expected"), [(1000, 0.27), (10**6, 0.087)])
def test_a_nugget_slows_the_fall(count, expected):
    model = EigenbasisModel.matern(count, covariate=1, acting=2, error=2, nugget=1 / count)
    assert model.path()["mean"][count] == pytest.approx(expected, rel=0.02)


def test_estimates_are_weighted_least_squares_with_the_stated_moments():
    model = EigenbasisModel.matern(50, covariate=3.5, acting=2, error=2, effect=-1.5)
    rng = np.random.default_rng(0)
    responses = np.array([model.draw(rng)[:30] for _ in range(4000)])
    sd = np.sqrt(model.error_variance[:30])
    estimates = np.linalg.lstsq((model.covariate[:30] / sd)[:, None], (responses / sd).T)[0][0]
    mean, variance = model.path([30]).loc[30]
    assert model.estimate(responses[0]) == pytest.approx(estimates[0])
    assert estimates.mean() == pytest.approx(mean, abs=4 * np.sqrt(variance / 4000))
    assert estimates.var() == pytest.approx(variance, rel=4 * np.sqrt(2 / 4000))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: EigenbasisModel([1, 2], [1], [1, 1]), "acting must be one column of 2"),
        (lambda: EigenbasisModel([1, 2], [1, 2], [1, 0]), "above 0"),
        (lambda: EigenbasisModel([0, 2], [1, 2], [1, 1]).path([1, 2]), "zero in the first 1"),
        (lambda: EigenbasisModel([1, 2], [1, 2], [1, 1]).path([3]), "from 1 to 2"),
        (lambda: EigenbasisModel([1], [1], [1]).estimate([1, 2]), "response has 2"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
