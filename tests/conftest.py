import gc
import os
from pathlib import Path

import naive
import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

import kriglet as kg
from kriglet.runtime.threads import single_threaded_blas

settings.register_profile("repeatable", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("repeatable")


def pytest_collection_finish():
    """The imported libraries stay to the end, so the garbage collector need not go through them again and again."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _one_blas_thread():
    """Tests run side by side, and BLAS threads that wait for a core make small matrices a hundred times slower."""
    with single_threaded_blas():
        yield


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("KRIGLET_DATA")
    if not folder:
        pytest.skip("KRIGLET_DATA is not set")
    return Path(folder)


@pytest.fixture
def meuse(real_data):
    return pd.read_csv(real_data / "meuse" / "meuse.csv")


@pytest.fixture
def sites():
    rng = np.random.default_rng(0)
    n = 60
    return pd.DataFrame(
        {
            "x": rng.uniform(0, 100, n),
            "y": rng.uniform(0, 100, n),
            "z": rng.lognormal(size=n),
            "a": rng.uniform(1, 2, n),
            "b": rng.normal(size=n),
            "soil": np.resize(["clay", "loam", "sand"], n),
            "zone": np.resize([10, 2, 2, 1, 1], n),
        },
        index=range(100, 100 + n),
    )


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
