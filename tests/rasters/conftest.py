import pytest
from gridded import KNOWN

import kriglet as kg
from kriglet.io.rasters import grid


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(grid, "TILE", 16)


@pytest.fixture(scope="module")
def plain(data):
    """A fit without covariates to the module's own `data`, with north named first."""
    return kg.fit("z ~ 1", data, coords=("y", "x"), **KNOWN)
