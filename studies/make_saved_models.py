"""Write the small models that stand for the current file format in the tests, with what they predict.

Run it when the format gets a new version. It never replaces a model: files from every release must keep opening.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import kriglet as kg
from kriglet.storage.saved_model import VERSION

FOLDER = Path(__file__).parent.parent / "tests" / "storage" / "models" / f"version_{VERSION}"
ROWS, NEW = 80, 6
SQUARE = [[0, 0], [1, 0], [1, 1], [0, 1]]
STAR = np.array([[[0, 0], end] for end in ([1, 0], [0, 1], [-0.6, -0.6])])


def survey(sites: np.ndarray) -> pd.DataFrame:
    rng, row = np.random.default_rng(1), np.arange(len(sites))
    rain, error = kg.RandomField(sites, kg.Matern(1, 0.3, 1.5)).draw(rng, replicates=2).T
    soil, depth = np.array(["clay", "peat", "sand"])[row % 3], rng.random(len(row)).clip(0.1, 0.9)
    growth = 20 + rain + (soil == "peat") + depth**2 + error + rng.normal(0, 0.2, len(row))
    table = pd.DataFrame(sites, columns=["x", "y"]).assign(rain=rain, soil=soil, depth=depth, growth=growth)
    return table.assign(year=2000 + row % 2, day=pd.Timestamp("2000-05-01") + pd.to_timedelta(row % 4, "D"), known=0.01)


def models() -> Iterator[tuple[str, str, pd.DataFrame, dict[str, Any]]]:
    rng, row = np.random.default_rng(0), np.arange(ROWS + NEW)
    sites = rng.random((len(row), 2))
    plane, matern = survey(sites), kg.Matern(smoothness=1.5)
    globe = plane.assign(lon=40 * plane["x"], lat=30 * plane["y"])
    on_globe = {"coords": ("lon", "lat"), "covariance": matern}

    yield "terms", "log(growth) ~ scale(rain) + C(soil) + bs(depth, df=4)", plane, {"check_scales": True}
    yield "smoothers", "growth ~ blur(rain, 0.1) + lowess(depth, 0.6)", plane, {"covariance": matern}
    replicated = {"replicate": "year", "persistent": matern, "covariance": matern, "error_variance": "known"}
    yield "persistent", "growth ~ rain", survey(sites[row // 2]), replicated
    in_time = kg.Matern(smoothness=1.5, anisotropic=True) + kg.Matern(0.1, 0.05, 0.5)
    yield "time", "growth ~ rain", plane, {"time": "day", "covariance": in_time, "solver": kg.Vecchia(10)}
    driven = kg.Matern(smoothness=1.5, variance_by="depth", range_by="rain")
    yield "driven", "growth ~ 1", plane, {"covariance": driven, "method": "ml"}
    yield "sphere", "growth ~ rain", globe, on_globe | {"solver": kg.Tapered(entries=20)}
    yield "wendland", "growth ~ rain", plane, {"covariance": kg.Wendland(support=0.5), "solver": kg.Tapered()}

    lake = kg.Medium(kg.Mesh.polygon(SQUARE, resolution=0.2), kappa=lambda points: 1 + points[:, 0])
    yield "polygon", "growth ~ rain", plane, {"domain": lake, "covariance": matern, "solver": kg.Markov(2)}
    triangles = kg.Mesh(SQUARE, [[0, 1, 2], [0, 2, 3]], resolution=0.3)
    yield "triangles", "growth ~ rain", plane, {"domain": triangles, "covariance": matern}
    line = {"coords": "x", "domain": kg.Mesh.interval(-1, 2, resolution=0.1, boundary="dirichlet")}
    yield "interval", "growth ~ rain", plane, line | {"covariance": matern}
    yield "globe", "growth ~ rain", globe, on_globe | {"domain": kg.Mesh.sphere(resolution=2500)}
    roads = {"domain": kg.Network(STAR.tolist(), resolution=0.1), "covariance": matern}
    yield "network", "growth ~ rain", survey(sites[:, :1] * STAR[row % 3, 1]), roads

    cells = np.column_stack(np.divmod(row, 9))
    areas = survey(cells / 9).assign(area=row)
    lattice = {"coords": "area", "domain": kg.Lattice(np.argwhere(np.abs(cells[:, None] - cells).sum(axis=2) == 1))}
    yield "car", "growth ~ rain", areas, lattice | {"covariance": kg.CAR()}
    yield "intrinsic", "growth ~ rain", areas, lattice | {"covariance": kg.CAR(intrinsic=True), "nugget": "estimate"}
    yield "sar", "growth ~ rain", areas, lattice | {"covariance": kg.SAR(), "solver": kg.Markov()}


if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    for name, formula, table, options in models():
        if not (path := FOLDER / f"{name}.kriglet").exists():
            fit = kg.fit(formula, table[:ROWS], **{"coords": ("x", "y"), "check_scales": False} | options)
            new = table[ROWS:].drop(columns="growth")
            new.join(fit.predict(new)).to_csv(path.with_suffix(".csv"), index=False)
            fit.save(path)
