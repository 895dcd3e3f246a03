"""Fitted models of every structure, each beside its covariance written out densely."""

from dataclasses import dataclass

import naive
import numpy as np
import pandas as pd
import pytest

import kriglet as kg
from kriglet.prediction import joint
from kriglet.prediction.averages import dense_sums

XY, ROWS, NEW = ["x", "y"], 90, 24


def isotropic(a, b, _):
    return naive.matern(a[XY], b[XY], 1, 0.15, 1)


def stretched_sum(a, b, _):
    a, b = (each[XY] * [0.5, 2] for each in (a, b))
    return naive.matern(a, b, 0.5, 0.05, 0.5) + naive.matern(a, b, 1, 0.3, 1.5)


def same(a, b, columns):
    return (a[columns].to_numpy()[:, None] == b[columns].to_numpy()).all(axis=2)


def replicated(a, b, values):
    return isotropic(a, b, values) * same(a, b, ["year"])


def persistent(a, b, values):
    lasting = naive.matern(a[XY], b[XY], 0.7, 0.1, 0.5) + values["persistent_nugget"] * same(a, b, XY)
    return replicated(a, b, values) + lasting


def timed(a, b, _):
    return naive.matern(*(each[[*XY, "year"]] / [0.15, 0.15, 1.5] for each in (a, b)), 1, 1, 1)


def uneven(a, b, values):
    deviations = (values["variance_by:u"] ** (each["u"].to_numpy() / 2) for each in (a, b))
    return isotropic(a, b, values) * np.outer(*deviations)


PLAIN, STRETCH = kg.Matern(1, 0.15, 1), kg.Anisotropy(4, 90)
STRUCTURES = {
    isotropic: {"covariance": PLAIN, "error_variance": "known"},
    stretched_sum: {"covariance": kg.Matern(0.5, 0.05, 0.5, STRETCH) + kg.Matern(1, 0.3, 1.5, STRETCH)},
    replicated: {"covariance": PLAIN, "replicate": "year"},
    persistent: {"covariance": PLAIN, "replicate": "year", "persistent": kg.Matern(0.7, 0.1, 0.5)},
    timed: {"covariance": kg.Matern(1, 0.15, 1, time_range=1.5), "time": "year"},
    uneven: {"covariance": kg.Matern(1, 0.15, 1, variance_by=["u"]), "solver": kg.Vecchia(ROWS)},
}


@dataclass
class Case:
    fit: kg.Fit
    data: pd.DataFrame
    new: pd.DataFrame
    structure: object

    def field(self, a, b):
        return self.structure(a, b, self.fit.parameters["estimate"])

    def noise(self, rows):
        return np.diag(0.1 + rows["known"].to_numpy() * (self.structure is isotropic))

    def krige(self, new, data=None):
        """The mean and covariance of trend plus field."""
        data = self.data if data is None else data
        return naive.universal_kriging(
            *(self.field(data, data) + self.noise(data), self.field(data, new), self.field(new, new)),
            *(naive.design_of(data, "w"), data["z"], naive.design_of(new, "w")),
        )


@pytest.fixture(scope="session", params=STRUCTURES, ids=lambda structure: structure.__name__)
def case(request):
    """Stations with gaps in four years. The new rows need three, and some are at stations or share a new site."""
    rng = np.random.default_rng(1)
    stations, elsewhere = naive.survey(30), naive.survey(8, seed=1)
    data = stations.merge(pd.DataFrame({"year": range(4)}), how="cross").sample(ROWS, random_state=0)
    data["z"] += rng.standard_normal(30)[data.index // 4] + 0.5 * (1 + data["x"]) * rng.standard_normal(ROWS)
    data["u"], data["known"] = (data["x"] - data["x"].mean()) / data["x"].std(ddof=0), rng.random(ROWS) / 5
    new = pd.concat([stations[:4], elsewhere] * 2).assign(year=rng.integers(0, 3, NEW), w=rng.normal(2, 2, NEW))
    new["u"], new["known"] = rng.uniform(-1, 1, NEW), rng.random(NEW) / 5
    fit = kg.fit("z ~ w", data, coords=XY, nugget=0.1, check_scales=False, **STRUCTURES[request.param])
    return Case(fit, data, new, request.param)


@pytest.fixture(params=["dense", "sparse"])
def either_root(request, monkeypatch):
    """Take small problems along the path of large ones too. Gives the relative error allowed in a deviation."""
    if request.param == "dense":
        return 1e-6
    monkeypatch.setattr(joint, "LARGEST_EXACT", 0)
    monkeypatch.setattr(dense_sums, "MOST_TARGETS", 0)
    return 0.01


@pytest.fixture(scope="session")
def log_fit():
    table = naive.survey().assign(v=lambda t: np.exp(t["z"] / 4))
    fit = kg.fit("log10(v + 2) ~ 1", table, coords=XY, covariance=kg.Matern(0.05, 0.15, 1), nugget=0.02)
    return fit, table
