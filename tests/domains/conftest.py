import json
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.sparse import linalg

from kriglet.io.naming import describe_rows


@pytest.fixture
def rows():
    return partial(describe_rows, pd.RangeIndex(10**7))


@pytest.fixture
def spectrum():
    def lowest(elements, count, dirichlet=False, diffusion=None):
        free = ~(elements.boundary & dirichlet)
        stiffness, mass = elements.stiffness(diffusion)[free][:, free], sparse.diags_array(elements.mass()[free])
        shift, start = -(elements.sizes.sum() ** (-2 / elements.dimension)), np.random.default_rng(0).random(free.sum())
        return np.sort(linalg.eigsh(stiffness, count + 4, mass, sigma=shift, v0=start)[0])[:count]

    return lowest


@pytest.fixture
def restored():
    def through_json(domain):
        state = domain.to_state()
        plain = {key: value for key, value in state.items() if not isinstance(value, np.ndarray)}
        return type(domain).from_state(state | json.loads(json.dumps(plain, allow_nan=False)))

    return through_json
