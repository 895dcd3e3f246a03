import warnings

import naive
import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr
from command_line import invoke
from gridded import KNOWN, UTM, centres, north_up, write_tiff
from rasterio.warp import transform

import kriglet as kg

pytestmark = pytest.mark.usefixtures("small_tiles")
WEST, SOUTH = 500_000, 5_000_000
AREA = north_up(WEST, SOUTH + 1000, 50)


@pytest.fixture(scope="module")
def data():
    table = naive.survey(60)
    return table.assign(x=WEST + 1000 * table.x, y=SOUTH + 1000 * table.y, soil=np.arange(60) % 3 + 1)


@pytest.fixture(scope="module")
def fit(data):
    return kg.fit("z ~ w + C(soil)", data, coords=("x", "y"), **KNOWN)


@pytest.mark.parametrize("name", ["map.tif", "map.nc"])
def test_a_written_map_is_textbook_kriging_where_gdal_puts_the_cells(fit, data, tmp_path, name):
    rng = np.random.default_rng(1)
    packed, soil = rng.integers(-300, 300, (20, 20), dtype=np.int16), rng.integers(1, 4, (10, 10), dtype=np.uint8)
    packed[2, 3], soil[9, 9] = -9999, 0
    w = write_tiff(tmp_path / "w.tif", packed, AREA, nodata=-9999, scales=[0.01], offsets=[0.5])
    coarse = write_tiff(tmp_path / "soil.tif", soil, north_up(WEST, SOUTH + 1000, 100), nodata=0)
    fit.save(tmp_path / "model")
    covariates = ["--covariate", f"w={w}", "--covariate", f"soil={coarse}"]
    assert invoke("predict", tmp_path / "model", w, *covariates, "-o", tmp_path / name).exit_code == 0

    with rasterio.open(w) as template:
        cells = np.column_stack([each.ravel() for each in centres(template)])
    soil = soil.repeat(2, axis=0).repeat(2, axis=1).ravel()
    new = np.column_stack([np.ones(400), packed.ravel() * 0.01 + 0.5, soil == 2, soil == 3])
    sites = data[["x", "y"]].to_numpy()
    design = np.column_stack([np.ones(60), data.w, data.soil == 2, data.soil == 3])
    among, cross = naive.matern(sites, sites, 1, 150, 1) + 0.1 * np.eye(60), naive.matern(sites, cells, 1, 150, 1)
    mean, covariance = naive.universal_kriging(among, cross, 1.1 * np.eye(400), design, data.z.to_numpy(), new)
    empty = (packed.ravel() == -9999) | (soil == 0)
    for band, (variable, truth) in enumerate({"mean": mean, "se": np.sqrt(covariance.diagonal())}.items(), 1):
        is_tiff = name.endswith("tif")
        with rasterio.open(tmp_path / name if is_tiff else f"netcdf:{tmp_path / name}:{variable}") as file:
            assert file.crs.to_epsg() == 32632 and file.transform == AREA
            found = file.read(band if is_tiff else 1, masked=True).ravel()
        assert (found.mask == empty).all()
        np.testing.assert_allclose(found[~empty], truth[~empty], atol=1e-6)


def test_a_resolution_covers_the_data_with_round_edges(plain):
    found = plain.predict_raster(resolution=250, crs=UTM)
    assert list(found.x - WEST) == [125, 375, 625, 875] and list(found.y - SOUTH) == [875, 625, 375, 125]
    assert found.spatial_ref.grid_mapping_name == "transverse_mercator"
    assert found.x.standard_name == "projection_x_coordinate"
    assert found["mean"][0, 1] == pytest.approx(plain.predict({"x": [WEST + 375], "y": [SOUTH + 875]})["mean"][0])


def test_a_template_and_a_covariate_in_other_systems_are_converted(fit, tmp_path):
    template = write_tiff(tmp_path / "t.tif", np.ones((4, 5)), north_up(9.001, 45.161, 0.002), "EPSG:4326")
    w = write_tiff(tmp_path / "w.tif", np.random.default_rng(2).normal(size=(20, 20)), AREA)
    options = {"covariates": {"w": w}, "constants": {"soil": 2}}
    with pytest.raises(kg.InputError, match="State the system"):
        fit.predict_raster(template, **options)
    found = fit.predict_raster(template, crs=UTM, **options)
    with rasterio.open(template) as cells, rasterio.open(w) as file:
        x, y = transform("EPSG:4326", UTM, *(each.ravel() for each in centres(cells)))
        new = {"x": x, "y": y, "w": np.ravel(list(file.sample(zip(x, y, strict=True)))), "soil": 2}
    np.testing.assert_allclose(found["mean"].values.ravel(), fit.predict(new)["mean"], atol=1e-6)


def test_longitudes_are_written_as_in_the_data_and_south_up_is_turned(tmp_path):
    table = naive.survey(60).assign(lon=lambda t: -10 + 8 * t.x, lat=lambda t: 40 + 8 * t.y)
    fit = kg.fit("z ~ lon", table, coords=("lat", "lon"), **KNOWN)
    template = xr.DataArray(np.ones((20, 3)), {"lat": 40 + 0.25 * np.arange(20), "lon": [352.0, 354, 356]})
    fit.predict_raster(template, output=tmp_path / "map.tif")
    with rasterio.open(tmp_path / "map.tif") as file:
        assert file.crs.to_epsg() == 4326 and file.transform == rasterio.Affine(2, 0, 351, 0, -0.25, 44.875)
        lon, lat = centres(file)
        truth = fit.predict({"lon": lon.ravel() - 360, "lat": lat.ravel()})
        np.testing.assert_allclose(file.read(1).ravel(), truth["mean"], atol=1e-6)


def test_a_map_across_the_date_line_is_small():
    table = naive.survey(60).assign(lon=lambda t: (356 + 8 * t.x) % 360 - 180, lat=lambda t: 8 * t.y)
    found = kg.fit("z ~ 1", table, coords=("lon", "lat"), **KNOWN).predict_raster(resolution=2)
    assert list(found.lon) == [177, 179, 181, 183]


def test_a_date_is_a_constant(data):
    dated = data.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(60) % 5, "D"))
    known = KNOWN | {"covariance": kg.Matern(1, 150, 1.0, time_range=2)}
    fit = kg.fit("z ~ 1", dated, coords=("x", "y"), time="day", **known)
    found = fit.predict_raster(resolution=1000, constants={"day": "2020-01-03"})
    truth = fit.predict({"x": [WEST + 500], "y": [SOUTH + 500], "day": [pd.Timestamp("2020-01-03")]})
    assert found["mean"].item() == truth["mean"][0]


def test_only_the_whole_map_can_be_far_from_the_data(plain):
    plain.predict_raster(resolution=500, bounds=(WEST, SOUTH, WEST + 20_000, SOUTH + 1000))
    with pytest.warns(kg.KrigletWarning, match="far outside") as caught:
        plain.predict_raster(resolution=500, bounds=(0, 0, 20_000, 1000))
    assert len(caught) == 1


def test_tiles_do_not_repeat_a_warning(data):
    fit = kg.fit("z ~ bs(w, df=4)", data, coords=("x", "y"), **KNOWN)
    with warnings.catch_warnings(record=True, action="always") as caught:
        fit.predict_raster(resolution=50, constants={"w": 10})
    assert len(caught) == 1


@pytest.mark.parametrize("name", ["map.tif", "map.nc"])
def test_a_covariate_from_elsewhere_is_refused_and_the_old_map_kept(fit, tmp_path, name):
    w = write_tiff(tmp_path / "w.tif", np.ones((2, 2)), north_up(0, 100, 50))
    (tmp_path / name).write_text("old")
    with pytest.raises(kg.InputError, match="'w', does not overlap the map"):
        fit.predict_raster(resolution=100, covariates={"w": w}, constants={"soil": 1}, output=tmp_path / name)
    assert (tmp_path / name).read_text() == "old" and len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"resolution": None}, "either a template"),
        ({"resolution": -1}, "positive number"),
        ({"resolution": 1e-4}, "units of the coordinates"),
        ({"bounds": (1, 0, 0, 1)}, "west < east"),
        ({"crs": "Dutch"}, "not a reference system"),
        ({"constants": {"w": 0}}, "needs 'soil'"),
        ({"constants": {"w": 0, "soils": 1}}, "Did you mean 'soil'"),
        ({"constants": {"w": 0, "soil": 7}}, "level 7"),
        ({"constants": {"w": [[0, 1]], "soil": 1}}, "single number"),
        ({"covariates": {"w": "absent.tif"}}, "no such file"),
        ({"covariates": xr.DataArray(np.ones((2, 2)))}, "each raster the name"),
        ({"constants": ["w", "soil"]}, "each constant the name"),
        ({"output": "map.png"}, "end the name in .tif"),
    ],
)
def test_bad_options(fit, options, message):
    with pytest.raises(kg.InputError, match=message):
        fit.predict_raster(**{"resolution": 500, "constants": {"w": 0, "soil": 1}} | options)


def test_xarray_in_and_out(tmp_path):
    rng = np.random.default_rng(3)
    z, w = rng.normal(size=(2, 6, 7)), rng.normal(size=(7, 6))
    z[0, 0, 0] = w[1, 2] = np.nan
    cube = kg.read_raster(write_tiff(tmp_path / "z.tif", z, AREA)).to_dataset(name="z").assign(w=(("x", "y"), w))
    fit = kg.fit("z ~ w", cube, replicate="band", **KNOWN)
    table = cube.to_dataframe().reset_index()
    twin = kg.fit("z ~ w", table, coords=("x", "y"), replicate="band", **KNOWN)
    assert fit.n == 81 and fit.loglik == pytest.approx(twin.loglik)
    found = fit.predict(cube)
    truth = twin.predict(table.set_index(["band", "y", "x"], drop=False)).to_xarray()
    xr.testing.assert_allclose(found.reset_coords(drop=True), truth.reindex_like(found).broadcast_like(found["se"]))
    assert ((fit.exceedance(cube, 0) > 0.5) == (found["mean"] > 0)).all()
    assert found.spatial_ref.crs_wkt == cube.spatial_ref.crs_wkt

    by_name = fit.predict_raster(cube[["w"]], constants={"band": 2})
    np.testing.assert_allclose(by_name["mean"], found["mean"].sel(band=2).transpose("y", "x"))
    elsewhere = kg.read_raster(write_tiff(tmp_path / "w.tif", z, AREA, "EPSG:32633")).rename("w")
    with pytest.raises(kg.InputError, match=r"zone 33N.*zone 32N"):
        fit.predict(elsewhere)


def test_labels_in_a_raster(data):
    fit = kg.fit("z ~ soil", data.assign(soil=["clay", "sand"] * 30), coords=("x", "y"), **KNOWN)
    soil = xr.DataArray([["clay", "sand"]], {"y": [SOUTH], "x": [WEST, WEST + 100]}, name="soil")
    np.testing.assert_allclose(fit.predict_raster(soil)["mean"], fit.predict(soil)["mean"])


def test_commands_sample_rasters_at_the_rows_of_a_table(fit, data, tmp_path):
    w = write_tiff(tmp_path / "w.tif", np.random.default_rng(4).normal(size=(20, 20)), AREA)
    sites, output, covariate = tmp_path / "sites.csv", tmp_path / "out.csv", ("--covariate", f"w={w}")
    data[["x", "y"]].to_csv(sites, index=False)
    with rasterio.open(w) as file:
        truth = data.assign(w=np.ravel(list(file.sample(data[["x", "y"]].to_numpy()))), soil=3)
    invoke("sample", sites, "--coords", "x", "y", *covariate, "-o", output)
    np.testing.assert_allclose(pd.read_csv(output)["w"], truth["w"])
    fit.save(tmp_path / "model")
    invoke("predict", tmp_path / "model", sites, *covariate, "--constant", "soil=3", "-o", output)
    np.testing.assert_allclose(pd.read_csv(output)["mean"], fit.predict(truth)["mean"])


def test_sampling_at_a_grid_keeps_its_variables():
    axes = {"y": [0.5, 1.5], "x": [0.5, 1.5, 2.5]}
    raster = xr.DataArray(np.arange(6.0).reshape(2, 3), axes, name="w")
    sites = xr.Dataset({"v": (("year", "x", "y"), np.ones((4, 3, 2)))}, axes)
    xr.testing.assert_equal(kg.sample_rasters(sites, {"w": raster}).transpose(..., "x", "y"), sites.assign(w=raster.T))
    with pytest.raises(kg.InputError, match="already has"):
        kg.sample_rasters(sites, {"v": raster})


@pytest.mark.parametrize("dims", [("year", "y", "x"), ("x", "year", "y")])
def test_predictions_keep_the_order_of_the_dimensions(dims):
    axes = {"x": [0.0, 50, 100], "y": [0.0, 50], "year": [1, 2, 3, 4]}
    z = xr.DataArray(np.random.default_rng(5).normal(size=(3, 2, 4)), axes).transpose(*dims)
    cube = xr.Dataset({"w": z.sel(year=1, drop=True).T ** 2, "z": z})
    for formula in ("z ~ 1", "z ~ w"):
        fit = kg.fit(formula, cube, replicate="year", **KNOWN)
        assert fit.predict(cube)["mean"].dims == fit.exceedance(cube, 0).dims == dims
    empty = xr.Dataset(coords={dim: axes[dim] for dim in dims})
    assert kg.fit("z ~ 1", z.rename("z"), replicate="year", **KNOWN).predict(empty)["mean"].dims == dims


@pytest.mark.parametrize("name", ["map.tif", "map.nc"])
def test_a_written_map_has_digits_for_its_standard_error(data, tmp_path, name):
    known = KNOWN | {"covariance": kg.Matern(1e-3, 150, 1.0), "nugget": 1e-4}
    fit = kg.fit("z ~ 1", data.assign(z=979_800 + 0.03 * data.z), coords=("x", "y"), **known)
    fit.predict_raster(resolution=100, output=tmp_path / name)
    truth = fit.predict_raster(resolution=100)
    assert np.abs((kg.read_raster(f"{tmp_path / name}:mean") - truth["mean"]) / truth["se"]).max() < 1e-3


def test_a_netcdf_file_is_replaced_only_if_it_holds_an_earlier_map(plain, tmp_path):
    path, options = tmp_path / "a.nc", {"resolution": 500, "crs": UTM}
    plain.predict_raster(resolution=250, crs=UTM, output=path)
    plain.predict_raster(output=path, **options)
    with xr.open_dataset(path) as earlier:
        assert earlier["mean"].shape == (2, 2)
        for template in (earlier, earlier["mean"] + 1, kg.read_raster(f"{path}:se")):
            with pytest.raises(kg.InputError, match="is an input"):
                plain.predict_raster(template, output=path)
    for name, where in (("rain", {}), ("raw", {"group": "raw"})):
        xr.Dataset({"rain": ("day", [1.0, 2])}).to_netcdf(path, **where)
        before = path.read_bytes()
        with pytest.raises(kg.InputError, match=f"holds '{name}', which would be lost"):
            plain.predict_raster(output=path, **options)
        assert path.read_bytes() == before


@pytest.mark.parametrize(("calendar", "last"), [("noleap", "2020-03-02"), ("360_day", "2020-02-30")])
def test_a_cube_is_fitted_and_mapped_in_its_own_calendar(calendar, last):
    axes = {"time": np.arange(4), "y": [0.0, 50], "x": [0.0, 50, 100]}
    numbered = xr.DataArray(np.random.default_rng(6).normal(size=(4, 2, 3)), axes, name="z")
    dated = numbered.assign_coords(time=xr.date_range("2020-02-27", periods=4, calendar=calendar))
    known = KNOWN | {"covariance": kg.Matern(1, 150, 1.0, time_range=2)}
    fit, twin = (kg.fit("z ~ 1", each, time="time", **known) for each in (dated, numbered))
    truth = twin.predict(numbered)["mean"]
    np.testing.assert_allclose(fit.predict(dated)["mean"], truth)
    np.testing.assert_allclose(fit.predict_raster(dated, constants={"time": last})["mean"], truth[-1])
