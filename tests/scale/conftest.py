import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def pixels():
    """Enough sites for two shards. The response follows only the broad part of `w`."""
    x, y, *noise = np.random.default_rng(0).random((4, 6000))
    broad = np.sin(9 * x) * np.cos(7 * y)
    table = pd.DataFrame({"x": x, "y": y, "w": broad + np.sin(60 * x + 45 * y**2) / 3 + noise[0] / 20})
    return table.assign(z=broad + np.sin(11 * x * y) + noise[1], year=1990 + np.arange(6000) % 6)
