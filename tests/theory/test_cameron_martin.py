import numpy as np
import pytest

from kriglet.covariances.matern import Matern
from kriglet.errors import InputError
from kriglet.scenarios.scenario import RandomField
from kriglet.theory import cameron_martin_path

ERROR = Matern(1.5, 2.0, 1.5)
SITES = np.random.default_rng(0).uniform(0, 10, (800, 2))


def test_last_row_is_the_dense_quadratic_form():
    sites = SITES[:100]
    covariate, acting = np.random.default_rng(1).normal(size=(2, 100))
    weights = np.linalg.solve(ERROR(np.linalg.norm(sites[:, None] - sites, axis=-1)) + 0.1 * np.eye(100), covariate)
    path = cameron_martin_path(sites, covariate, ERROR, nugget=0.1, acting=acting)
    norm = weights @ covariate
    assert path.index.tolist() == [25, 50, 100]
    assert path.loc[100, ["squared_norm", "mean", "variance"]].tolist() == pytest.approx(
        [norm, weights @ acting / norm, 1 / norm]
    )


def test_a_smooth_covariate_reaches_its_norm_on_a_large_design():
    # For the exponential covariance on [0, 1] the squared norm is f(0)^2 + the integral of (f' + f)^2 / 2.
    sites = np.linspace(0, 1, 20_000)
    path = cameron_martin_path(sites, np.exp(sites), Matern(1, 1, 0.5), sizes=[20, 200, 20_000])
    assert path["squared_norm"].is_monotonic_increasing
    assert path["squared_norm"][20_000] == pytest.approx(np.e**2, rel=1e-6)


def test_a_draw_of_the_error_itself_grows_like_n():
    path = cameron_martin_path(SITES, RandomField(SITES, ERROR).draw(seed=2)[:, 0], ERROR, sizes=[200, 800])
    assert path["squared_norm"][800] == pytest.approx(800, abs=4 * np.sqrt(2 * 800))
    assert path["growth"][800] == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize(
    ("sites", "covariate", "cause"),
    [([0, 0, 1], [1, 2, 3], "singular"), ([0, 1], [1, 2, 3], "column of 2"), ([0, 1], [0, 0], "is zero")],
)
def test_bad_input_names_its_cause(sites, covariate, cause):
    with pytest.raises(InputError, match=cause):
        cameron_martin_path(sites, covariate, ERROR)
