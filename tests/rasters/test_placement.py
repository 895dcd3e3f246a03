"""Where cells lie: curved grids, units of axes and bounds, against pyproj, GDAL and known truths."""

import warnings

import naive
import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr
from gridded import KNOWN, UTM, centres, north_up, write_tiff
from pyproj import CRS, Transformer

import kriglet as kg

VALUES = np.arange(30.0).reshape(5, 6)
EAST, NORTH = 400_000 + 2000 * np.arange(6.0), 5_000_000 + 2000 * np.arange(5.0)
LON, LAT = Transformer.from_crs(UTM, 4326, always_xy=True).transform(*np.meshgrid(EAST, NORTH))
PLACES = {"lon": (("y", "x"), LON), "lat": (("y", "x"), LAT)}
METRES = {"km": 1000, "kilometers": 1000, "ft": 0.3048, "US_survey_feet": 1200 / 3937, "100 km": 1e5, "Meter": 1}


def sampled(raster, crs=None, **sites):
    table = pd.DataFrame({name: np.ravel(each) for name, each in sites.items()})
    return kg.sample_rasters(table, {"v": raster}, coords=list(sites), crs=crs)["v"].tolist()


def in_utm(unit="km", as_wkt=False):
    """The false origin of CF's parameters is in the unit of the axes."""
    mapping = {key: value for key, value in CRS(UTM).to_cf().items() if key != "crs_wkt"}
    mapping = CRS(UTM).to_cf() if as_wkt else mapping | {"false_easting": 500_000 / METRES[unit]}
    axes = {name: (name, each / METRES[unit], {"units": unit}) for name, each in (("x", EAST), ("y", NORTH))}
    return xr.Dataset({"v": (("y", "x"), VALUES, {"grid_mapping": "utm"}), "utm": ((), 0, mapping)}, axes)


@pytest.mark.parametrize("as_coordinates", [True, False])
@pytest.mark.parametrize(
    "axes",
    [
        {},
        {"x": np.arange(6), "y": np.arange(5)},
        {"x": np.arange(6) + 7.0, "y": np.arange(5) + 43.0},
        {"x": 3.0 * np.arange(6), "y": 20.0 * np.arange(5)},
        {"x": ("x", 7.7 + np.arange(6), {"units": "degrees_east"}), "y": ("y", LAT[:, 0], {"units": "degrees_north"})},
    ],
)
def test_a_curved_grid_is_not_sampled_by_its_axes(tmp_path, axes, as_coordinates):
    dataset = xr.Dataset({"v": (("y", "x"), VALUES), **PLACES}, axes)
    dataset.set_coords(list(PLACES) if as_coordinates else []).to_netcdf(tmp_path / "a.nc")
    with pytest.raises(kg.InputError, match="curved grid"):
        sampled(tmp_path / "a.nc", lon=LON, lat=LAT)


def test_an_array_that_left_its_longitudes_behind_is_refused(tmp_path):
    axes = {"x": np.arange(6) + 5, "y": np.arange(5) + 43}
    xr.Dataset({"v": (("y", "x"), VALUES), **PLACES}, axes).to_netcdf(tmp_path / "a.nc")
    with xr.open_dataset(tmp_path / "a.nc") as dataset, pytest.raises(kg.InputError, match="Pass the whole dataset"):
        sampled(dataset["v"], lon=LON, lat=LAT)


def test_rasters_are_sampled_at_the_cells_of_a_curved_grid():
    found = kg.sample_rasters(xr.Dataset(PLACES), {"v": in_utm()})
    xr.testing.assert_equal(found, xr.Dataset({"v": (("y", "x"), VALUES), **PLACES}))


def test_a_curved_grid_is_fitted_by_its_longitudes_and_latitudes():
    mapping = {"grid_mapping_name": "latitude_longitude"}
    variables = {"v": (("y", "x"), np.sin(VALUES), {"grid_mapping": "crs"}), "crs": ((), 0, mapping)}
    dataset = xr.Dataset(variables | PLACES, {"x": np.arange(6), "y": np.arange(5)})
    fit, twin = kg.fit("v ~ 1", dataset, **KNOWN), kg.fit("v ~ 1", dataset.to_dataframe(), coords=list(PLACES), **KNOWN)
    assert fit.loglik == pytest.approx(twin.loglik)
    xr.testing.assert_equal(fit.predict(dataset)["lon"].variable, dataset["lon"].variable)
    with pytest.raises(kg.InputError, match="curved grid"):
        fit.predict_raster(dataset)


def test_longitudes_and_latitudes_that_form_a_straight_grid_are_its_axes():
    lon, lat = 2 + 0.5 * np.arange(6), 3 - 0.5 * np.arange(5)
    lines = {"lon": ("x", lon), "lat": ("y", lat)}
    meshed = {name: (("y", "x"), each) for name, each in zip(PLACES, np.meshgrid(lon, lat), strict=True)}
    for places in (lines, meshed):
        dataset = xr.Dataset({"v": (("y", "x"), VALUES), **places}, {"x": np.arange(6), "y": np.arange(5)})
        assert sampled(dataset, lon=[2.1, 4], lat=[2.9, 1]) == [0, 28]


def test_axes_serve_in_the_system_that_agrees_with_the_stated_places():
    dataset = xr.Dataset({"v": (("y", "x"), VALUES), **PLACES}, {"x": EAST, "y": NORTH})
    assert sampled(dataset, x=EAST[1], y=NORTH[1]) == sampled(dataset, UTM, x=EAST[1], y=NORTH[1]) == [7]
    assert sampled(in_utm().assign(PLACES), lon=LON, lat=LAT) == list(VALUES.ravel())
    with pytest.raises(kg.InputError, match="zone 33N"):
        sampled(dataset, "EPSG:32633", x=EAST[1], y=NORTH[1])


@pytest.mark.parametrize(
    ("axes", "message"),
    [
        ({}, "only numbers its rows"),
        ({"x": ("x", np.arange(6) - 1, {"units": "km"}), "y": np.arange(5)}, "projected axes"),
        ({"x": ("x", np.arange(6) - 1, {"standard_name": "grid_longitude"}), "y": np.arange(5)}, "rotated pole"),
    ],
)
def test_other_axes_are_not_taken_for_degrees(axes, message):
    with pytest.raises(kg.InputError, match=message):
        sampled(xr.DataArray(VALUES, axes, ("y", "x")), lon=[1], lat=[1])


@pytest.mark.parametrize("as_wkt", [False, True])
@pytest.mark.parametrize("unit", METRES)
def test_axes_keep_their_own_unit(unit, as_wkt):
    dataset = in_utm(unit, as_wkt)
    assert sampled(dataset, lon=LON, lat=LAT) == list(VALUES.ravel())
    assert sampled(dataset, UTM, x=EAST[1], y=NORTH[1]) == sampled(dataset, x=dataset.x[1], y=dataset.y[1]) == [7]


@pytest.mark.parametrize(("unit", "as_wkt"), [("km", False), ("km", True), ("ft", False)])
def test_a_fit_on_a_grid_is_mapped_on_that_grid(tmp_path, unit, as_wkt):
    dataset = in_utm(unit, as_wkt)
    known = KNOWN | {"covariance": kg.Matern(1, 3000 / METRES[unit], 1.0)}
    fit = kg.fit("v ~ 1", dataset, **known)
    truth = fit.predict(dataset)["mean"].values
    twin = kg.fit("v ~ 1", dataset.to_dataframe().reset_index(), coords=("x", "y"), **known)
    np.testing.assert_allclose(twin.predict_raster(dataset)["mean"], truth)
    in_metres = write_tiff(tmp_path / "t.tif", VALUES, north_up(EAST[0] - 1000, NORTH[-1] + 1000, 2000))
    np.testing.assert_allclose(fit.predict_raster(in_metres)["mean"][::-1], truth, atol=1e-6)
    with pytest.raises(kg.InputError, match="Use predict_raster"):
        fit.predict(kg.read_raster(in_metres))

    for name, member in (("map.tif", "{}"), ("map.nc", "netcdf:{}:mean")):
        fit.predict_raster(dataset, output=tmp_path / name)
        with rasterio.open(member.format(tmp_path / name)) as file:
            x, y = Transformer.from_crs(file.crs, UTM, always_xy=True).transform(*centres(file))
            np.testing.assert_allclose(x[0], EAST, atol=0.01)
            np.testing.assert_allclose(y[::-1, 0], NORTH, atol=0.01)
            np.testing.assert_allclose(file.read(1)[::-1], truth)
        again = fit.predict(kg.read_raster(f"{tmp_path / name}:mean"))["mean"].sortby("y")
        np.testing.assert_allclose(again, truth)
    with xr.open_dataset(tmp_path / "map.nc") as written:
        assert written["spatial_ref"].false_easting == pytest.approx(500_000 / METRES[unit])


def test_an_unknown_unit_is_refused():
    with pytest.raises(kg.InputError, match="not a known length"):
        sampled(in_utm().assign_coords(x=("x", EAST, {"units": "paces"})), lon=LON, lat=LAT)


def test_an_array_finds_the_grid_mapping_in_its_file(tmp_path):
    in_utm().to_netcdf(tmp_path / "a.nc")
    for options in ({}, {"decode_coords": "all"}):
        with xr.open_dataset(tmp_path / "a.nc", **options) as dataset:
            assert sampled(dataset["v"] + 1, lon=LON, lat=LAT) == list(VALUES.ravel() + 1)
    with pytest.raises(kg.InputError, match="'utm', which is missing"):
        sampled(in_utm()["v"], UTM, x=EAST[1], y=NORTH[1])


def test_a_satellites_scanning_angles():
    view = CRS("+proj=geos +h=35786023 +lon_0=9 +sweep=x +ellps=GRS80")
    x, y = 1e-4 * np.arange(6), 0.1 + 1e-4 * np.arange(5)
    lon, lat = Transformer.from_crs(view, 4326, always_xy=True).transform(*np.meshgrid(35786023 * x, 35786023 * y))
    mapping = {key: value for key, value in view.to_cf().items() if key != "crs_wkt"}
    axes = {"x": ("x", x, {"units": "rad"}), "y": ("y", y, {"units": "rad"}), "view": ((), 0, mapping)}
    assert sampled(xr.DataArray(VALUES, axes, ("y", "x")), lon=lon, lat=lat) == list(VALUES.ravel())


@pytest.mark.parametrize(("crs", "area"), [(4807, north_up(-1, 52, 0.5)), (2263, north_up(1e6, 2e5, 900))])
def test_systems_in_grads_and_feet(tmp_path, crs, area):
    path = write_tiff(tmp_path / "a.tif", VALUES, area, f"EPSG:{crs}")
    with rasterio.open(path) as file:
        lon, lat = Transformer.from_crs(crs, 4326, always_xy=True).transform(*centres(file))
    with pytest.warns(kg.KrigletWarning, match="no gaps"):
        kg.fill(path, tmp_path / "a.nc")
    for raster in (path, kg.read_raster(path), f"{tmp_path}/a.nc:filled"):
        assert sampled(raster, lon=lon, lat=lat) == list(VALUES.ravel())


def test_a_globe_in_grads_is_filled_as_it_is_in_degrees(tmp_path):
    image = np.sin(np.arange(10) / 10 * 2 * np.pi) + np.random.default_rng(0).normal(0, 0.1, (5, 10))
    image[2, 9] = np.nan
    grads = write_tiff(tmp_path / "g.tif", image, north_up(0, 100, 40), "EPSG:4807")
    degrees = write_tiff(tmp_path / "d.tif", image, north_up(0, 90, 36), "EPSG:4326")
    np.testing.assert_allclose(kg.fill(grads)["se"], kg.fill(degrees)["se"], rtol=1e-3)
    assert sampled(grads, x=[370, -30], y=[90, 90]) == [image[0, 9]] * 2


def test_bounds_decide_the_cell(tmp_path):
    sides = {"x_bnds": (("x", "nv"), [[0.0, 2], [2, 20], [30, 32]]), "y_bnds": (("y", "nv"), [[9.0, 10], [0, 9]])}
    axes = {"x": ("x", [1.0, 11, 31], {"bounds": "x_bnds"}), "y": ("y", [9.5, 4.5], {"bounds": "y_bnds"})}
    dataset = xr.Dataset({"v": (("y", "x"), VALUES[:2, :3]), **sides}, axes)
    dataset.to_netcdf(path := tmp_path / "a.nc")
    fit = kg.fit("v ~ 1", dataset, **KNOWN)
    with pytest.warns(kg.KrigletWarning, match="no gaps"):
        kg.fill(path, tmp_path / "b.nc")
    with xr.open_dataset(path) as opened, xr.open_dataset(path, decode_coords="all") as whole:
        rasters = path, dataset, whole, opened["v"].sortby("y"), kg.read_raster(path), f"{tmp_path}/b.nc:filled"
        for raster in rasters:
            with pytest.warns(kg.KrigletWarning, match="no value at row 2"):
                np.testing.assert_array_equal(sampled(raster, x=[3, 1, 25], y=[9.1, 8, 8]), [1, 6, np.nan])
    xr.testing.assert_equal(fit.predict(dataset)["x_bnds"].variable, dataset["x_bnds"].variable)
    with pytest.raises(kg.InputError, match="lacks their bounds 'x_bnds'"):
        sampled(dataset["v"], x=[3], y=[8])


def test_geotiff_takes_half_cells_at_the_poles_and_no_other_uneven_bounds(tmp_path):
    def globe(edges):
        sides = np.column_stack([edges[:-1], edges[1:]])
        axes = {"lat": ("lat", [-90.0, 0, 90], {"bounds": "b"}), "lon": [0.0, 180]}
        return xr.Dataset({"v": (("lat", "lon"), np.ones((3, 2))), "b": (("lat", "nv"), sides)}, axes)

    fit = kg.fit("z ~ 1", naive.survey(30), coords=("x", "y"), domain="sphere", **KNOWN)
    with warnings.catch_warnings(action="ignore", category=kg.KrigletWarning):
        fit.predict_raster(globe([-90, -45, 45, 90]), output=tmp_path / "a.tif")
        with pytest.raises(kg.InputError, match="uneven"):
            fit.predict_raster(globe([-90, -80, 45, 90]), output=tmp_path / "b.tif")
    with rasterio.open(tmp_path / "a.tif") as file:
        assert file.transform == rasterio.Affine(180, 0, -90, 0, -90, 135)


def test_a_fit_on_a_grid_in_grads_is_that_in_degrees(tmp_path):
    grads = kg.read_raster(write_tiff(tmp_path / "g.tif", np.sin(VALUES), north_up(0, 98, 1), "EPSG:4807"))
    degrees = kg.read_raster(write_tiff(tmp_path / "d.tif", np.sin(VALUES), north_up(0, 88.2, 0.9), "EPSG:4326"))
    fit, twin = (kg.fit("value ~ 1", each, **KNOWN) for each in (grads, degrees))
    assert fit.loglik == pytest.approx(twin.loglik)
    np.testing.assert_allclose(fit.predict_raster(resolution=1)["mean"], twin.predict(degrees)["mean"])
