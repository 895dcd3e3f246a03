"""Write the small models that stand for a file format in the tests, with their summaries and what they predict.

The models go to the folder of the version that the kriglet in use writes, so an earlier release can add to its own.
Existing ones are kept, since files from every release must keep opening. Until a version is released, `--replace`
writes its models again.
"""

import json
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import kriglet as kg

FOLDER = Path(__file__).parent.parent / "tests" / "storage" / "models"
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


def islands() -> tuple[pd.DataFrame, dict[str, Any]]:
    """Two chains of areas and one area alone, in four years."""
    row = np.arange(ROWS + NEW)
    area = row % 22
    table = survey(np.column_stack([area / 22, row // 22 / 10])).assign(area=area, year=2000 + row // 22)
    pairs = [(k, k + 1) for k in range(20) if k != 11]
    return table, {"coords": "area", "domain": kg.Lattice(pairs, ids=range(22))}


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
    stations, given = survey(sites[row // 4]), {"persistent": matern, "covariance": matern}
    yield "persistent_in_time", "growth ~ rain", stations, given | {"time": "day"}
    yield "persistent_vecchia", "growth ~ rain", stations, given | {"replicate": "day", "solver": kg.Vecchia(8)}
    lasting = stations.assign(growth=stations["growth"] + 2 * rng.normal(size=len(row))[row // 4])
    yield "persistent_chosen", "growth ~ rain", lasting, {"replicate": "day"}
    yield "persistence_ignored", "growth ~ rain", lasting, {"replicate": "day", "covariance": matern}
    in_time = kg.Matern(smoothness=1.5, anisotropic=True) + kg.Matern(0.1, 0.05, 0.5)
    yield "time", "growth ~ rain", plane, {"time": "day", "covariance": in_time, "solver": kg.Vecchia(10)}
    mixed = kg.Matern(smoothness=2.5, anisotropic=kg.Anisotropy(2, 30)) + kg.Wendland(support=0.3, mu=5)
    yield "sum", "growth ~ rain", plane, {"covariance": mixed, "nugget": 0.05}
    stretched = {"coords": ("x", "y", "depth"), "covariance": kg.Matern(smoothness=1.5, anisotropic=True)}
    yield "anisotropic", "growth ~ rain", plane, stretched
    yield "vecchia", "growth ~ rain", plane, {"solver": kg.Vecchia(15), "check_scales": True, "effect": "broad"}
    one_taper = kg.Tapered(kg.Wendland(support=0.6), "one-taper")
    yield "one_taper", "growth ~ rain", plane, {"covariance": matern, "solver": one_taper}
    driven = kg.Matern(smoothness=1.5, variance_by="depth", range_by="rain")
    yield "driven", "growth ~ 1", plane, {"covariance": driven, "method": "ml"}
    yield "sphere", "growth ~ rain", globe, on_globe | {"solver": kg.Tapered(entries=20)}
    yield "wendland", "growth ~ rain", plane, {"covariance": kg.Wendland(support=0.5), "solver": kg.Tapered()}

    lake = kg.Medium(kg.Mesh.polygon(SQUARE, resolution=0.2), kappa=lambda points: 1 + points[:, 0])
    yield "polygon", "growth ~ rain", plane, {"domain": lake, "covariance": matern, "solver": kg.Markov(2)}
    triangles = kg.Mesh(SQUARE, [[0, 1, 2], [0, 2, 3]], resolution=0.3)
    yield "triangles", "growth ~ rain", plane, {"domain": triangles, "covariance": matern}
    yield "persistent_mesh", "growth ~ rain", stations, given | {"replicate": "day", "domain": triangles}
    line = {"coords": "x", "domain": kg.Mesh.interval(-1, 2, resolution=0.1, boundary="dirichlet")}
    yield "interval", "growth ~ rain", plane, line | {"covariance": matern}
    yield "globe", "growth ~ rain", globe, on_globe | {"domain": kg.Mesh.sphere(resolution=2500)}
    roads = {"domain": kg.Network(STAR.tolist(), resolution=0.1), "covariance": matern}
    yield "network", "growth ~ rain", survey(sites[:, :1] * STAR[row % 3, 1]), roads

    cells = np.column_stack(np.divmod(row, 9))
    areas = survey(cells / 9).assign(area=row)
    lattice = {"coords": "area", "domain": kg.Lattice(np.argwhere(np.abs(cells[:, None] - cells).sum(axis=2) == 1))}
    yield "car", "growth ~ rain", areas, lattice | {"covariance": kg.CAR()}
    yield "centred_car", "growth ~ rain", areas, lattice | {"covariance": kg.CAR(intrinsic=True), "nugget": "estimate"}
    table, pieces = islands()
    yield "pieces", "growth ~ rain", table, pieces | {"covariance": kg.CAR(intrinsic=True), "replicate": "year"}
    yield "sar", "growth ~ rain", areas, lattice | {"covariance": kg.SAR(), "solver": kg.Markov()}


def models_of_version_1() -> Iterator[tuple[str, str, pd.DataFrame, dict[str, Any]]]:
    """Release 0.1.0 widened the intervals where it could not model what persists."""
    rng, station = np.random.default_rng(3), np.arange(ROWS + NEW) // 4
    table = survey(rng.random((len(station), 2))[station])
    table["growth"] += 2 * rng.normal(size=len(station))[station]
    yield "widened", "growth ~ rain", table, {"replicate": "day", "solver": kg.Tapered(entries=10)}


def models_of_version_2() -> Iterator[tuple[str, str, pd.DataFrame, dict[str, Any]]]:
    rng, row = np.random.default_rng(2), np.arange(ROWS + NEW)
    sites, matern = rng.random((len(row), 2)), kg.Matern(smoothness=1.5)
    plane = survey(sites)
    plots = plane.assign(plot=row % 12, growth=plane["growth"] + rng.normal(size=12)[row % 12])
    grouped = "growth ~ rain + (1 | soil/plot) + (0 + depth | plot) + offset(depth)"
    yield "groups", grouped, plots, {"covariance": matern}
    curved = plane.assign(growth=plane["growth"] + 2 * plane["x"] * plane["rain"] + np.sin(8 * plane["depth"]))
    yield "varying", "growth ~ varying(rain) + s(depth, k=6)", curved, {"covariance": matern}
    read_anew = survey(sites[row // 2] + rng.normal(0, 1e-5, sites.shape))
    yield "stations", "growth ~ rain", read_anew, {"replicate": "year", "persistent": matern, "covariance": matern}
    coarse = {"domain": kg.Mesh.polygon(SQUARE, resolution=0.2), "covariance": kg.Matern(1, 0.2, 1.5), "nugget": 0}
    yield "between_nodes", "growth ~ rain", plane, coarse
    yield "depths", "growth ~ rain", plane.assign(z=100 * plane["depth"]), {"coords": ("x", "y", "z")}

    table, pieces = islands()
    yield "bym2", "growth ~ rain", table, pieces | {"covariance": kg.BYM2(), "replicate": "year"}
    yield "lattice_in_time", "growth ~ rain", table, pieces | {"covariance": kg.BYM2(), "time": "year"}
    mesh = {"domain": kg.Mesh.polygon(SQUARE, resolution=0.2), "covariance": matern, "solver": kg.Markov()}
    yield "mesh_in_time", "growth ~ rain + (1 | plot)", plots, mesh | {"time": "day"}

    level = plane["growth"] - plane["growth"].mean()
    successes = plane.assign(growth=rng.binomial(20, 1 / (1 + np.exp(-level))), seeds=20)
    yield "trials", "cbind(growth, seeds - growth) ~ rain", successes, {"covariance": matern, "family": "binomial"}
    amounts = plane.assign(growth=rng.gamma(2 * rng.poisson(np.exp(level / 2))))
    yield "delta", "growth ~ rain + offset(depth)", amounts, {"covariance": matern, "family": "delta_gamma"}
    readings = plane.assign(growth=plane["growth"].astype(str).mask(plane["growth"] < 20, "< 20"))
    yield "censored", "log(growth) ~ rain", readings, {"covariance": matern}


def format_version() -> int:
    fit = kg.fit("growth ~ 1", survey(np.random.default_rng(0).random((20, 2))), coords=("x", "y"))
    with tempfile.TemporaryDirectory() as folder:
        fit.save(path := Path(folder) / "model.kriglet")
        with zipfile.ZipFile(path) as archive:
            return json.loads(archive.read("model.json"))["version"]


if __name__ == "__main__":
    version = format_version()
    (folder := FOLDER / f"version_{version}").mkdir(parents=True, exist_ok=True)
    for name, formula, table, options in (
        *models(),
        *(models_of_version_2() if version >= 2 else models_of_version_1()),
    ):
        if not (path := folder / f"{name}.kriglet").exists() or "--replace" in sys.argv:
            fit = kg.fit(formula, table[:ROWS], **{"coords": ("x", "y"), "check_scales": False} | options)
            new = table[ROWS:].drop(columns="growth")
            new.join(fit.predict(new)).to_csv(path.with_suffix(".csv"), index=False)
            path.with_suffix(".txt").write_text(f"{fit}\n", encoding="utf-8")
            fit.save(path)
