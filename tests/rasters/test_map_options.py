"""Thresholds, quantiles, masks, stacks of dates, tables on a grid, and grids in text."""

import naive
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
import xarray as xr
from command_line import invoke
from gridded import KNOWN, UTM, centres, north_up, write_tiff
from scipy import spatial, stats

import kriglet as kg

pytestmark = pytest.mark.usefixtures("small_tiles")
AREA = {"resolution": 50, "bounds": (0, 0, 1000, 1000)}
TRIANGLE = shapely.Polygon([(10, 10), (910, 10), (10, 710)])


@pytest.fixture(scope="module")
def data():
    table = naive.survey(60)
    return table.assign(x=1000 * table.x, y=1000 * table.y, year=2000 + np.arange(60) % 3)


@pytest.fixture(scope="module")
def yearly(data):
    return kg.fit("z ~ w", data, coords=("x", "y"), replicate="year", **KNOWN)


@pytest.fixture
def table():
    """A disc of cells, shuffled, with coordinates rounded as in a file."""
    x, y = (each.ravel() for each in np.meshgrid(np.arange(20) * 100 / 3, np.arange(9) * 70.0))
    cells = pd.DataFrame({"x": x.round(1), "y": y, "w": np.sin(x / 90)})
    return cells[np.hypot(x - 330, y - 280) < 340].sample(frac=1, random_state=0)


def test_exceedance_and_quantiles_are_those_of_each_cells_distribution(data):
    fit = kg.fit("log(v) ~ 1", data.assign(v=np.exp(data.z)), coords=("x", "y"), **KNOWN)
    logs = fit.predict_raster(**AREA)
    found = fit.predict_raster(**AREA, scale="original", threshold=3, quantiles=[0.1, 0.975])
    truth = stats.lognorm(logs["se"], scale=np.exp(logs["mean"]))
    assert list(found) == ["mean", "se", "lower", "upper", "exceedance", "q10", "q97.5"]
    np.testing.assert_allclose(found["exceedance"], truth.sf(3))
    np.testing.assert_allclose(found["q10"], truth.ppf(0.1))
    np.testing.assert_allclose(found["q97.5"], found["upper"])


@pytest.mark.parametrize("family", ["poisson", "delta_gamma"])
def test_quantiles_under_a_family_agree_with_its_exceedance(data, family):
    counts = data.assign(z=np.random.default_rng(0).poisson(np.exp(0.5 + 0.4 * (data.z - data.z.mean()))))
    fit = kg.fit("z ~ 1", counts, coords=("x", "y"), family=family, covariance=KNOWN["covariance"], check_scales=False)
    [value] = fit.predict(data[:1], quantiles=0.8)["q80"]
    assert fit.exceedance(data[:1], value + 1e-3).item() <= 0.2 <= fit.exceedance(data[:1], value - 1e-3).item()


def test_masks_empty_exactly_the_cells_outside(plain, data, tmp_path):
    whole = plain.predict_raster(**AREA)["mean"]
    x, y = np.meshgrid(whole.x, whole.y)
    near = spatial.distance.cdist(np.c_[x.ravel(), y.ravel()], data[["x", "y"]]).min(axis=1).reshape(x.shape) <= 60
    marks = write_tiff(tmp_path / "land.tif", (x > 400).astype("uint8"), north_up(0, 1000, 50), crs=None)
    for mask, kept in ((TRIANGLE, shapely.contains_xy(TRIANGLE, x, y)), (60, near), (marks, x > 400)):
        np.testing.assert_allclose(plain.predict_raster(**AREA, mask=mask)["mean"], whole.where(kept))


def test_a_mask_is_in_km_on_the_sphere_and_polygons_are_converted(data):
    import geopandas

    sites = data.assign(lon=9 + data.x / 1000, lat=60 + data.y / 1000)
    fit = kg.fit("z ~ 1", sites, coords=("lon", "lat"), **KNOWN)
    found = fit.predict_raster(resolution=0.05, mask=4)["mean"]
    lon, lat = np.meshgrid(found.lon, found.lat)
    km = 111.2 * np.hypot(
        (lon[..., None] - sites.lon.values) * np.cos(np.radians(lat[..., None])), lat[..., None] - sites.lat.values
    ).min(axis=2)
    assert found.notnull().values[km < 3.95].all() and found.isnull().values[km > 4.05].all()
    box = geopandas.GeoDataFrame(geometry=[shapely.box(9.2, 60.2, 9.5, 60.4)], crs=4326).to_crs(UTM)
    assert fit.predict_raster(resolution=0.05, mask=box)["mean"].count() == 6 * 4


@pytest.mark.parametrize("name", ["years.tif", "years.nc"])
def test_each_layer_is_the_map_of_its_date_with_that_dates_covariate(yearly, tmp_path, name):
    ticks, years = np.arange(25, 1000, 50.0), [2002, 2000]
    values = np.random.default_rng(1).normal(size=(3, 20, 20))
    stack = xr.DataArray(values, {"year": [2000, 2001, 2002], "y": ticks[::-1], "x": ticks}, ("year", "y", "x"))
    yearly.predict_raster(**AREA, covariates={"w": stack}, constants={"year": years}, output=tmp_path / name)
    with rasterio.open(tmp_path / name if name.endswith("tif") else f"netcdf:{tmp_path / name}:se") as file:
        written = file.read()[-6:-4] if name.endswith("tif") else file.read()
    for layer, year in zip(written, years, strict=True):
        alone = yearly.predict_raster(**AREA, covariates={"w": stack.sel(year=year)}, constants={"year": year})
        np.testing.assert_allclose(layer, alone["se"])
    every = yearly.predict_raster(stack.to_dataset(name="w"))
    assert every["se"].dims == ("year", "y", "x")
    np.testing.assert_allclose(every["se"].sel(year=years), written)
    with pytest.raises(kg.InputError, match="no layer for year = 1999"):
        yearly.predict_raster(**AREA, covariates={"w": stack}, constants={"year": [1999]})


def test_dates_as_text_become_a_time_axis(data):
    dated = data.assign(day=pd.to_datetime("2024-01-01") + pd.to_timedelta(data.year - 2000, "D"))
    fit = kg.fit("z ~ 1", dated, coords=("x", "y"), time="day", covariance=kg.Matern(1, 150, 1.0), nugget=0.1)
    found = fit.predict_raster(**AREA, constants={"day": ["2024-01-01", "2024-01-03"]})["mean"]
    expected = fit.predict({"x": [25], "y": [975], "day": ["2024-01-03"]})["mean"].item()
    assert found.sel(day=np.datetime64("2024-01-03"), x=25, y=975) == pytest.approx(expected)


def test_a_table_on_a_grid_is_written_where_gdal_finds_its_rows(yearly, table, tmp_path):
    both = pd.concat([table.assign(year=2001), table.assign(year=2000)], ignore_index=True)
    predicted = yearly.predict(both, output=tmp_path / "rows.tif")
    yearly.save(tmp_path / "model")
    both.to_csv(tmp_path / "grid.csv", index=False)
    result = invoke("predict", tmp_path / "model", tmp_path / "grid.csv", "-o", tmp_path / "map.tif", "--crs", UTM)
    assert result.exit_code == 0, result.output
    for name in ("rows.tif", "map.tif"):
        with rasterio.open(tmp_path / name) as file:
            assert file.descriptions[:2] == ("mean 2000", "mean 2001")
            assert np.isfinite(file.read(1)).sum() == len(table)
            found = np.ravel(list(file.sample(table[["x", "y"]].to_numpy(), 2)))
        np.testing.assert_allclose(found, predicted["mean"][: len(table)], atol=2e-3)
    with pytest.raises(kg.InputError, match="not lie on a regular grid"):
        yearly.predict(yearly._model.observations.table.round(), output=tmp_path / "scattered.tif")


def test_the_command_takes_them_all(yearly, tmp_path):
    yearly.save(tmp_path / "model")
    options = "--resolution 100 --constant w=0 --constant year=2000 --constant year=2001 --threshold 1 --quantile 0.9"
    assert (
        invoke("predict", tmp_path / "model", *options.split(), "--mask", 80, "-o", tmp_path / "map.nc").exit_code == 0
    )
    constants = {"w": 0, "year": [2000, 2001]}
    expected = yearly.predict_raster(resolution=100, constants=constants, threshold=1, quantiles=0.9, mask=80)
    with xr.open_dataset(tmp_path / "map.nc") as found:
        xr.testing.assert_allclose(found, expected)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "a.asc",
            "ncols 3\nnrows 2\nxllcorner 0\nyllcorner 100\ncellsize 10\nNODATA_value -9\n979800.031 2 3\n4 -9 6\n",
        ),
        ("a.grd", "DSAA\n3 2\n5 25\n105 115\n2 979800.031\n4 1.70141e38 6\n979800.031 2 3\n"),
    ],
)
def test_grids_in_text_keep_their_place_and_digits(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    found = kg.read_raster(tmp_path / name)
    np.testing.assert_array_equal(found, [[979800.031, 2, 3], [4, np.nan, 6]])
    assert (found.x.values.tolist(), found.y.values.tolist()) == ([5, 15, 25], [115, 105])
    (tmp_path / name).write_text("<VRTDataset/>")
    with pytest.raises(kg.InputError, match="neither an ESRI"):
        kg.read_raster(tmp_path / name)


def test_a_binary_surfer_grid_is_a_template(plain, tmp_path):
    with rasterio.open(tmp_path / "a.grd", "w", "GS7BG", 4, 3, 1, None, north_up(0, 300, 100), "float64") as file:
        file.write(np.ones((3, 4)), 1)
        x, y = centres(file)
    expected = plain.predict({"x": x.ravel(), "y": y.ravel()})["mean"]
    np.testing.assert_allclose(plain.predict_raster(tmp_path / "a.grd")["mean"].values.ravel(), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mask": -1}, "must be above 0"),
        ({"mask": True}, "finite number"),
        ({"mask": shapely.box(5000, 0, 6000, 10)}, "mask leaves no cell"),
        ({"mask": shapely.Point(1, 1)}, "has no area"),
        ({"mask": "absent.gpkg"}, "absent.gpkg"),
        ({"quantiles": [10, 90]}, "between 0 and 1"),
        ({"quantiles": "median"}, "between 0 and 1"),
        ({"threshold": "high"}, "must be a number"),
        ({"constants": {"w": [0, 1], "year": [2000, 2001]}}, "Only one constant"),
        ({"constants": {"w": 0, "year": []}}, "or a list"),
        ({"constants": {"w": 0, "year": [2000, 2000]}}, "repeats a value"),
    ],
)
def test_bad_input_is_named(yearly, options, message):
    with pytest.raises(kg.InputError, match=message):
        yearly.predict_raster(**AREA | {"constants": {"w": 0, "year": 2000}} | options)


def test_an_average_says_when_its_sites_cover_part_of_a_polygon(plain):
    x, y = (each.ravel() for each in np.meshgrid(np.arange(5, 500, 10.0), np.arange(50, 1000, 100.0)))
    plain.average({"x": x, "y": y}, over={"inside": shapely.box(0, 0, 500, 1000)})
    with pytest.warns(kg.KrigletWarning, match=r"only part of polygon wide \(about [56][05]%\)"):
        plain.average(
            {"x": x, "y": y}, over={"inside": shapely.box(0, 0, 400, 900), "wide": shapely.box(0, 0, 1000, 1000)}
        )
