import numpy as np
import pandas as pd
import pytest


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
