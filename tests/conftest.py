import os
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import settings

from kriglet.runtime.threads import single_threaded_blas

settings.register_profile("repeatable", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("repeatable")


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
