"""The work that growth.py times. Each is first done at a small size, so that loading the kernels does not count."""

import os
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

import kriglet as kg

XY = ["x", "y"]
warnings.simplefilter("ignore", kg.KrigletWarning)


def _options(given: bool) -> dict:
    return {"covariance": kg.Matern(), "check_scales": False} if given else {}


def _fields(sites: np.ndarray, count: int, random: np.random.Generator, scale: float = 0.1) -> np.ndarray:
    """Independent fields with a Matérn covariance of smoothness 1, as sums of random waves."""
    waves = 500
    frequencies = random.normal(size=(2, waves)) / np.sqrt(random.chisquare(2, waves)) / scale
    basis = np.cos(sites @ frequencies + random.uniform(0, 2 * np.pi, waves))
    return basis @ random.normal(size=(waves, count)) * np.sqrt(2 / waves)


def survey(rows: int, random: np.random.Generator) -> pd.DataFrame:
    table = pd.DataFrame(random.uniform(size=(rows, 2)), columns=XY)
    return table.assign(z=_fields(table.to_numpy(), 1, random)[:, 0] + 0.3 * random.normal(size=rows))


def polygons(count: int, overlapping: bool) -> list:
    """Voronoi cells that tile the unit square, or discs that cover it about three times over."""
    centres = np.random.default_rng(1).uniform(size=(count, 2))
    if overlapping:
        return list(shapely.buffer(shapely.points(centres), count**-0.5, quad_segs=4))
    square = shapely.box(0, 0, 1, 1)
    cells = shapely.get_parts(shapely.voronoi_polygons(shapely.multipoints(centres), extend_to=square))
    return list(shapely.intersection(cells, square))


def averages(rows: int, count: int, overlapping: bool, given: bool = False):
    fit = kg.fit("z ~ 1", survey(rows, np.random.default_rng(0)), coords=XY, **_options(given))
    shapes = polygons(count, overlapping)
    fit.average(over=shapes[:20])
    return lambda: fit.average(over=shapes)["se"].mean()


def stations_with_gaps(replicates: int, stations: int = 50, missing: float = 0.1) -> pd.DataFrame:
    random = np.random.default_rng(0)
    sites = random.uniform(size=(stations, 2))
    table = pd.DataFrame(np.repeat(sites, replicates, axis=0), columns=XY)
    table["day"], table["a"] = np.tile(np.arange(replicates), stations), random.normal(size=len(table))
    table["z"] = table["a"] + _fields(sites, replicates, random, 0.2).ravel() + 0.3 * random.normal(size=len(table))
    return table[random.uniform(size=len(table)) > missing]


def warm_up():
    kg.fit("z ~ a + C(level)", with_levels(1200, 50), coords=XY)
    return lambda: None


def replicates(count: int, given: bool = False):
    def fit(table: pd.DataFrame) -> float:
        return kg.fit("z ~ a", table, coords=XY, replicate="day", **_options(given)).loglik

    fit(stations_with_gaps(10))
    return partial(fit, stations_with_gaps(count))


def with_levels(rows: int, levels: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    table = survey(rows, random).assign(level=random.permutation(rows) % levels, a=random.normal(size=rows))
    return table.assign(z=table["z"] + table["a"] + random.normal(size=levels)[table["level"]])


def factor(rows: int, levels: int, given: bool = False):
    def fit(table: pd.DataFrame) -> float:
        return kg.fit("z ~ a + C(level)", table, coords=XY, **_options(given)).loglik

    fit(with_levels(1200, 50))
    return partial(fit, with_levels(rows, levels))


def sound(on_mesh: bool, given: bool):
    """The tows of 2017 in Queen Charlotte Sound, inside the outline of the survey's grid of 2 km cells."""
    folder = Path(os.environ["KRIGLET_DATA"]) / "pcod"
    tows, (x, y) = pd.read_csv(folder / "tows.csv").query("year == 2017"), pd.read_csv(folder / "grid.csv")[XY].T.values
    outline = shapely.union_all(shapely.box(x - 1, y - 1, x + 1, y + 1))

    def work() -> float:
        domain = {"domain": kg.Mesh.polygon(outline)} if on_mesh else {}
        return kg.fit("log(density + 1) ~ log(depth)", tows, coords=XY, **domain, **_options(given)).loglik

    work()
    return work


def totals(rows: int, count: int):
    """Of counts, over a grid that has 25 cells for each polygon."""
    random, side = np.random.default_rng(0), round((25 * count) ** 0.5)
    table = survey(rows, random)
    fit = kg.fit("n ~ 1", table.assign(n=random.poisson(np.exp(table["z"]))), coords=XY, family="poisson")
    ticks, shapes = (np.arange(side) + 0.5) / side, polygons(count, overlapping=False)
    grid = pd.MultiIndex.from_product([ticks, ticks], names=XY).to_frame(index=False)
    fit.total(grid[:4000], area=1, n=10)
    return lambda: fit.total(grid, area=side**-2.0, over=shapes)["se"].mean()
