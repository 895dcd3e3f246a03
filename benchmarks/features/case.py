"""The simulated data of one cell of the grid, in every form that a feature takes. Files are made once and kept."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from scipy import fft, ndimage, spatial, special

from kriglet.io.exports import write_table

LAYOUTS, COVARIATES = ("uniform", "clustered", "gridded"), (2, 30)
XY, RANGE, SMOOTHNESS, TRIALS = ("x", "y"), 0.03, 1.5, 10
_CELLS, _CLUSTERS, _MOST_STATIONS, _PRESENT = 1024, 40, 400, 0.9
_ACROSS = 5  # squares to average over


@dataclass(frozen=True)
class Case:
    """Sites in the unit square. Each covariate is a field plus noise; `w1` acts without its noise."""

    rows: int
    layout: str
    covariates: int
    home: Path

    @property
    def names(self):
        return [f"w{k + 1}" for k in range(self.covariates)]

    def formula(self, response="z", term=None):
        return f"{response} ~ {' + '.join(filter(None, [*self.names, term]))}"

    @property
    def side(self):
        return round(self.rows**0.5)

    @cached_property
    def table(self):
        return self._at(self._sites(self.rows), seed=1)

    @cached_property
    def new(self):
        """As many new sites, all over the square."""
        table = self._at(np.random.default_rng(2).random((self.rows, 2)), seed=3).drop(columns="z")
        return table.assign(part=(table.x * _ACROSS // 1 * _ACROSS + table.y * _ACROSS // 1).astype(int))

    @cached_property
    def panel(self):
        """Stations in years, with a tenth of the rows missing, and an error that partly persists."""
        rng, sites = np.random.default_rng(4), self._sites(min(self.rows // 10, _MOST_STATIONS))
        year, station = np.divmod(np.sort(rng.permutation(int(self.rows / _PRESENT))[: self.rows]), len(sites))
        table = self._at(sites[station], seed=5).assign(year=year)
        # Each year sees another stretch of one field.
        return table.assign(z=table.z + _values(-2, sites[station] / 4 + np.outer(year, [0.0131, 0.0047])))

    @cached_property
    def grouped(self):
        """Groups of about twenty rows, scattered at random, each with an effect."""
        rng = np.random.default_rng(7)
        group = rng.integers(self.rows // 20, size=self.rows)
        return self.table.assign(group=group, z=self.table.z + 0.7 * rng.standard_normal(self.rows // 20)[group])

    @cached_property
    def varying(self):
        """The slope of `w2` is a field."""
        slope = 0.5 * _values(-4, self.table[list(XY)].to_numpy() / 3)
        return self.table.assign(z=self.table.z + slope * self.table.w2)

    @cached_property
    def curved(self):
        return self.table.assign(z=self.table.z + np.sin(2 * self.table.w2))

    @cached_property
    def squared(self):
        return self.table.assign(z=self.table.z**2)

    @cached_property
    def uncertain(self):
        """Each row has a further error, whose variance is known."""
        rng = np.random.default_rng(9)
        variance = rng.gamma(2, 0.1, self.rows)
        return self.table.assign(variance=variance, z=self.table.z + rng.normal(0, variance**0.5))

    @cached_property
    def outcomes(self):
        """A response of each family, all with the same linear predictor."""
        rng, table = np.random.default_rng(10), self.table.drop(columns="z")
        eta = (0.8 * table.w1 - 0.5 + _values(-1, table[list(XY)].to_numpy())).to_numpy()
        mean, chance = np.exp(eta), special.expit(eta)
        measured = eta + 0.3 * rng.standard_normal(self.rows)
        return table.assign(
            present=rng.binomial(1, chance),
            infected=rng.binomial(TRIALS, chance),
            count=rng.poisson(mean),
            clumped=rng.poisson(mean * rng.gamma(2, 1 / 2, self.rows)),
            amount=mean * rng.gamma(4, 1 / 4, self.rows),
            catch=rng.gamma(rng.poisson(2 * mean**0.5), mean**0.5 / 2),
            share=rng.beta(20 * chance, 20 * (1 - chance)).clip(1e-6, 1 - 1e-6),
            wild=eta + 0.3 * rng.standard_t(3, self.rows),
            censored=np.where(measured < -1, "<-1", measured.round(4).astype(str)),
        )

    @cached_property
    def several(self):
        """Two more responses, which share some of the first one's field. That one is missing in half of the rows."""
        rng, sites = np.random.default_rng(11), self.table[list(XY)].to_numpy()
        shared, noise = _values(-1, sites), 0.3 * rng.standard_normal((2, self.rows))
        others = {f"z{k + 2}": self.table.w2 + shared + 0.7 * _values(-6 - k, sites) + noise[k] for k in range(2)}
        return self.table.assign(
            z=self.table.z.mask(rng.random(self.rows) < 0.5), present=self.outcomes.present, **others
        )

    @cached_property
    def grid(self):
        """The response and the covariates as a raster with a cell for each row."""
        ticks = (np.arange(self.side) + 0.5) / self.side
        cells = self._at(np.stack(np.meshgrid(ticks, ticks[::-1]), axis=-1).reshape(-1, 2), seed=6)
        layers = {name: (("y", "x"), cells[name].to_numpy().reshape(self.side, -1)) for name in ("z", *self.names)}
        return xr.Dataset(layers, {"x": ticks, "y": ticks[::-1]})

    @cached_property
    def image(self):
        """Clouds hide a quarter of it."""
        clouds = _field(-3)[np.ix_(*[np.arange(self.side) * _CELLS // 2 // self.side] * 2)]
        return self.grid["z"].where(clouds < np.quantile(clouds, 0.75))

    @cached_property
    def stack(self):
        """Four days, each a quarter of the image, with its clouds."""
        half = self.side // 2
        days = self.image.to_numpy()[: 2 * half, : 2 * half].reshape(2, half, 2, half).swapaxes(1, 2)
        axes = {"time": np.arange(4), "y": self.image.y[:half], "x": self.image.x[:half]}
        return xr.DataArray(days.reshape(4, half, half), axes, name="z")

    @cached_property
    def holes(self):
        """Twenty samples down each hole, through layers that dip."""
        sites, depth = self._sites(self.rows // 20).repeat(20, axis=0), np.tile(np.arange(20) / 100, self.rows // 20)
        table, layer = self._at(sites, seed=8).assign(depth=depth), depth - 0.36 * sites[:, 0]
        return table.assign(z=table.z + 2 * _values(-5, np.column_stack([layer, sites[:, 1] / 10])))

    @property
    def casts(self):
        return self.holes.assign(x=10 * self.holes.x, y=10 * self.holes.y, depth=1000 * self.holes.depth)

    @property
    def on_globe(self):
        return self.table.assign(x=360 * self.table.x - 180, y=np.degrees(np.arcsin(2 * self.table.y - 1)))

    @property
    def areas(self):
        return self.table.assign(id=self.table.index, count=self.outcomes["count"])

    @cached_property
    def yearly_areas(self):
        """The areas of a case with a tenth of the rows, each in ten years."""
        sites, rng = self.tenth.table[list(XY)].to_numpy(), np.random.default_rng(12)
        year, area = np.divmod(np.arange(self.rows), len(sites))
        table = self._at(sites[area], seed=13).assign(id=area, year=year)
        return table.assign(z=table.z + rng.normal(0, 0.3, (10, len(sites))).cumsum(axis=0).ravel())

    @cached_property
    def tenth(self):
        return replace(self, rows=self.rows // 10)

    @cached_property
    def pairs(self):
        """Each area's neighbours are those of its site in the Delaunay triangulation."""
        triangles = spatial.Delaunay(self.table[list(XY)], qhull_options="QJ").simplices
        ends = np.sort(np.r_[triangles[:, :2], triangles[:, 1:], triangles[:, ::2]], axis=1)
        return pd.DataFrame(ends, columns=["from", "to"]).drop_duplicates()

    @cached_property
    def on_streets(self):
        """The sites, moved onto the nearest of the streets that run east."""
        return self.table.assign(y=(self.table.y * 20).round() / 20)

    @cached_property
    def on_line(self):
        return self._at(self._sites(self.rows) * [1, 0], seed=14)

    @property
    def streets(self):
        ticks = np.arange(21) / 20
        east = [np.column_stack([ticks, np.full(21, each)]) for each in ticks]
        return [*east, *(line[:, ::-1] for line in east)]

    @property
    def squares(self):
        corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]])
        rings = [((corners + at) / _ACROSS).tolist() for at in np.ndindex(_ACROSS, _ACROSS)]
        shapes = [{"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [ring]}} for ring in rings]
        return {"type": "FeatureCollection", "features": shapes}

    def file(self, name="table", suffix=".csv"):
        return self.kept(name + suffix, lambda path: write_table(getattr(self, name), path))

    def netcdf(self, name="grid"):
        return self.kept(f"{name}.nc", lambda path: getattr(self, name).to_netcdf(path))

    @cached_property
    def unsaved(self):
        """Fits that have just been timed, by name. Other features start from them, and so need not fit again."""
        return {}

    def output(self, suffix):
        self.home.mkdir(parents=True, exist_ok=True)
        return self.home / f"output{suffix}"

    def kept(self, name, make):
        """The path of one of this case's files. `make` writes it there if it is missing."""
        path = self.home / f"{self.layout}-{self.rows}-{self.covariates}" / name
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            make(path)
        return path

    def _sites(self, count):
        rng = np.random.default_rng(0)
        if self.layout == "gridded":
            side = int(np.ceil(count**0.5))
            return (np.column_stack(np.divmod(np.arange(count), side)) + 0.5) / side
        if self.layout == "uniform":
            return rng.random((count, 2))
        centres, widths = rng.random((_CLUSTERS, 2)), np.geomspace(0.003, 0.1, _CLUSTERS)
        cluster = rng.integers(_CLUSTERS, size=count)
        return (centres[cluster] + widths[cluster, None] * rng.standard_normal((count, 2))) % 1

    def _at(self, sites, seed):
        rng = np.random.default_rng(seed)
        fields = np.array([_values(k, sites) for k in range(self.covariates)])
        noise = rng.standard_normal((self.covariates + 1, len(sites)))
        measured = fields + 0.5 * noise[1:]
        response = 3 * fields[0] + measured[1:].sum(axis=0) + _values(-1, sites) + 0.3 * noise[0]
        return pd.DataFrame(
            {"x": sites[:, 0], "y": sites[:, 1], "z": response} | dict(zip(self.names, measured, strict=True))
        )


def _values(number, sites):
    return ndimage.map_coordinates(_field(number), sites.T * _CELLS, output=float, order=1, mode="grid-wrap")


@cache
def _field(number):
    """A periodic Matérn field of variance 1 on a fine grid."""
    squared = fft.fftfreq(_CELLS, 1 / _CELLS)[:, None] ** 2 + fft.rfftfreq(_CELLS, 1 / _CELLS) ** 2
    white = fft.rfft2(np.random.default_rng(100 + number).standard_normal((_CELLS, _CELLS)))
    field = fft.irfft2(white * (1 + (2 * np.pi * RANGE) ** 2 * squared) ** (-(SMOOTHNESS + 1) / 2))
    return (field / field.std()).astype(np.float32)
