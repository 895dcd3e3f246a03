import numpy as np
import pytest

from kriglet.covariances.matern import Matern
from kriglet.errors import InputError
from kriglet.theory import paciorek_bias

COUNT = 40
SITES = np.random.default_rng(0).uniform(0, 10, (COUNT, 2))
DISTANCES = np.linalg.norm(SITES[:, None] - SITES, axis=-1)
COVARIATE = np.random.default_rng(1).normal(3, 1, COUNT)
BROAD, FINE = Matern(2.0, 3.0, 1.5), Matern(0.5, 0.4, 0.5)
MODEL = {
    "confounded": BROAD,
    "unconfounded": FINE,
    "correlation": -0.6,
    "confounder_sd": 1.5,
    "confounder_effect": 0.8,
    "response_noise": 0.5,
    "covariate_mean": 3.0,
}
CORRELATIONS = BROAD(DISTANCES) / 2
RESIDUAL = (0.8 * 1.5) ** 2 * CORRELATIONS + 0.5**2 * np.eye(COUNT)


def slope_weights(covariate, covariance):
    design = np.column_stack([np.ones(COUNT), covariate])
    weighted = np.linalg.solve(covariance, design)
    return np.linalg.solve(design.T @ weighted, weighted.T)[1]


def test_matches_the_published_form():
    share = 2.0 / 2.5
    mixing = np.linalg.inv(share * np.eye(COUNT) + (1 - share) * FINE(DISTANCES) / 0.5 @ np.linalg.inv(CORRELATIONS))
    factors = [share * slope_weights(COVARIATE, each) @ mixing @ (COVARIATE - 3) for each in (np.eye(COUNT), RESIDUAL)]
    bias = paciorek_bias(SITES, COVARIATE, **MODEL)
    assert [bias.ols, bias.gls] == pytest.approx(np.multiply(factors, -0.6 * 0.8 * 1.5 / np.sqrt(2)))


def test_matches_simulated_errors_of_estimation():
    rng, root, surprises, biases = np.random.default_rng(2), np.linalg.cholesky(CORRELATIONS), [], []
    fine_root = np.linalg.cholesky(FINE(DISTANCES))
    for _ in range(150):
        shared, other = rng.normal(size=(2, COUNT)) @ root.T
        covariate = 3 + np.sqrt(2) * shared + fine_root @ rng.normal(size=COUNT)
        biases.append(paciorek_bias(SITES, covariate, **MODEL).gls)
        surprises.append(slope_weights(covariate, RESIDUAL) @ (0.8 * 1.5 * (-0.6 * shared + 0.8 * other)) - biases[-1])
    assert abs(np.mean(surprises)) < 4 * np.std(surprises) / np.sqrt(150) < abs(np.mean(biases)) / 3


def test_with_one_scale_a_spatial_fit_does_not_help():
    bias = paciorek_bias(SITES, COVARIATE, **MODEL | {"unconfounded": None})
    assert [bias.ols, bias.gls] == pytest.approx(2 * [-0.6 * 0.8 * 1.5 / np.sqrt(2)])


@pytest.mark.parametrize(
    ("covariate", "change", "cause"),
    [
        (COVARIATE, {"correlation": 1.2}, "between -1 and 1"),
        (COVARIATE, {"confounded": Matern()}, "all given"),
        (np.ones(COUNT), {}, "constant"),
    ],
)
def test_bad_input_names_its_cause(covariate, change, cause):
    with pytest.raises(InputError, match=cause):
        paciorek_bias(SITES, covariate, **MODEL | change)
