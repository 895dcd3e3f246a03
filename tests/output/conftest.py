import naive
import pytest
from matplotlib import pyplot

import kriglet as kg


@pytest.fixture(scope="session")
def survey():
    return naive.survey()


@pytest.fixture(scope="session")
def fit_fixed():
    """Fits without any search."""

    def fit(formula, table, coords=("x", "y"), range=0.15, **options):
        covariance = kg.Matern(1, range, 1, **options.pop("structure", {}))
        return kg.fit(formula, table, coords=coords, covariance=covariance, nugget=0.1, check_scales=False, **options)

    return fit


@pytest.fixture(autouse=True)
def no_windows():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")
