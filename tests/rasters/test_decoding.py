"""Which cells are missing, and what the others hold, against the reading of netCDF4 and against known truths."""

import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr
from gridded import KNOWN, north_up, write_tiff
from rasterio.enums import ColorInterp

import kriglet as kg
from kriglet.io.rasters.decoding import netCDF4
from kriglet.io.sources import as_table

PACKED = {"scale_factor": np.float32(0.01), "add_offset": np.float32(273.15)}
UNSIGNED = {"_Unsigned": "true"}


def write_stored(path, stored, attrs):
    stored, attrs = np.atleast_2d(stored), dict(attrs)
    with netCDF4.Dataset(path, "w") as file:
        for name, size in zip("yx", stored.shape, strict=True):
            file.createDimension(name, size)
            file.createVariable(name, "f8", name)[:] = 10 * np.arange(size)
        variable = file.createVariable("v", stored.dtype, ("y", "x"), fill_value=attrs.pop("_FillValue", None))
        variable.set_auto_maskandscale(False)
        variable.setncatts(attrs)
        variable[:] = stored
    return path


def every_reading(path):
    yield kg.read_raster(path).values.ravel()
    for options in ({}, {"mask_and_scale": False}):
        with xr.open_dataset(path, **options) as dataset:
            yield as_table(dataset.chunk(), ["v"])["v"].to_numpy()
            yield as_table(dataset["v"].load().T, ["v"])["v"].to_numpy()


@pytest.mark.parametrize(
    ("stored", "attrs"),
    [
        (np.int16([200, -32767, -32768]), PACKED),
        (np.int16([200, -32767, 5]), PACKED | {"_FillValue": np.int16(5)}),
        (np.int16([200, -32767, 5]), PACKED | {"missing_value": np.int16(5)}),
        (np.int32([200, -2147483647, 5]), {}),
        (np.uint16([200, 65535, 5]), {}),
        (np.float32([200, 9.969209968386869e36, 5]), {"scale_factor": 0.5}),
        (np.float32([0, 100, 100.5, -1]), PACKED | {"valid_range": np.float32([0, 100])}),
        (np.int16([0, 1, 10, 11]), {"scale_factor": -0.1, "valid_range": np.int16([1, 10])}),
        (np.int16([0, 1, 10, 11]), {"scale_factor": -0.1, "valid_min": np.int16(1)}),
        (np.int16([-1, 0, 30000, 30001]), {"scale_factor": 0.01, "valid_range": [0.0, 30000.0]}),
        (np.int8([1, -56, -6, -5]), UNSIGNED | {"valid_max": np.int8(-6)}),
        (np.int16([1, -6, -5, -1]), UNSIGNED | PACKED | {"valid_range": np.int16([2, -6]), "_FillValue": np.int16(-1)}),
    ],
)
def test_values_are_those_that_netcdf4_reads(tmp_path, stored, attrs):
    path = write_stored(tmp_path / "a.nc", stored, attrs)
    with netCDF4.Dataset(path) as file:
        truth = file["v"][0].astype(float).filled(np.nan)
    assert 0 < np.isnan(truth).sum() < len(truth)
    for found in every_reading(path):
        np.testing.assert_allclose(found, truth, rtol=1e-7)


@pytest.mark.parametrize(
    ("stored", "attrs", "truth"),
    [
        (np.int16([0, -30000, 1]), PACKED | {"valid_range": np.float32([150, 350])}, [273.15, np.nan, 273.16]),
        (np.float32([1, -999.9]), {"missing_value": -999.9}, [1, np.nan]),
        (np.int8([1, -127]), {"valid_range": np.int16([0, 255])}, [1, -127]),
    ],
)
def test_attributes_of_the_wrong_type(tmp_path, stored, attrs, truth):
    for found in every_reading(write_stored(tmp_path / "a.nc", stored, attrs)):
        np.testing.assert_allclose(found, truth, rtol=1e-6)


def test_unpacking_keeps_every_digit(tmp_path):
    fine = {"scale_factor": np.float32(2**-10), "add_offset": np.float32(979_800)}
    assert list(kg.read_raster(write_stored(tmp_path / "a.nc", np.int16([0, 1]), fine))[0] - 979_800) == [0, 2**-10]
    whole = {"scale_factor": np.int16(10), "_FillValue": np.int16(0)}
    found = kg.read_raster(write_stored(tmp_path / "b.nc", np.int16([0, 30_000]), whole))
    np.testing.assert_array_equal(found, [[np.nan, 300_000]])


def less_five_in_place(array):
    array = array.copy()
    array -= 5
    return array


@pytest.mark.parametrize("is_packed", [False, True])
@pytest.mark.parametrize(
    "change",
    [lambda v: v - v.mean(), lambda v: np.log(v / 5), lambda v: v.where(v > 2), less_five_in_place],
)
def test_a_valid_range_says_nothing_of_computed_values(tmp_path, change, is_packed):
    stored = np.random.default_rng(0).integers(100, 900, (6, 6), dtype=np.int16)
    attrs = {"scale_factor": 0.01, "valid_range": np.int16([100, 900])} if is_packed else {"valid_range": [1.0, 9.0]}
    with xr.open_dataset(write_stored(tmp_path / "a.nc", stored if is_packed else stored / 100, attrs)) as dataset:
        changed = change(dataset["v"])
    assert kg.fit("v ~ 1", changed, **KNOWN).n == changed.count()
    sites = changed.to_dataframe("truth").dropna().reset_index()
    sampled = kg.sample_rasters(sites, {"v": changed}, coords=("x", "y"))
    pd.testing.assert_series_equal(sampled["v"], sampled["truth"], check_names=False)


def test_cells_that_are_still_as_stored_stay_missing(tmp_path):
    attrs = PACKED | {"valid_range": np.int16([-40_00, 40_00])}
    with xr.open_dataset(write_stored(tmp_path / "a.nc", np.int16([-32767, 5000, 100, 200]), attrs)) as dataset:
        replaced = dataset.where(dataset.x < 30, 0)
    np.testing.assert_allclose(as_table(replaced, ["v"])["v"], [np.nan, np.nan, 274.15, 0], rtol=1e-6)


@pytest.mark.parametrize(("dtype", "count"), [("int16", 1), ("float32", 1), ("uint8", 2), ("uint8", 3)])
@pytest.mark.parametrize("nodata", [None, 7])
def test_an_alpha_band_masks_beside_no_data(tmp_path, dtype, count, nodata):
    bands = np.array([*[[[5, 0, 7]]] * count, [[255, 0, 1]]], dtype)
    kinds = [ColorInterp.gray, *[ColorInterp.undefined] * (count - 1), ColorInterp.alpha]
    with rasterio.open(
        tmp_path / "a.tif", "w", "GTiff", 3, 1, count + 1, None, north_up(0, 9, 9), dtype, nodata
    ) as file:
        file.colorinterp = kinds
        file.write(bands)
    found = kg.read_raster(tmp_path / "a.tif").values.reshape(-1, 3)
    np.testing.assert_array_equal(found, [[5, np.nan, np.nan if nodata else 7]] * count)


def test_a_mask_band_masks_beside_no_data(tmp_path):
    path = write_tiff(tmp_path / "a.tif", np.int16([[5, 0, -9]]), north_up(0, 9, 9), nodata=-9)
    with rasterio.open(path, "r+") as file:
        file.write_mask(np.array([[True, False, True]]))
    np.testing.assert_array_equal(kg.read_raster(path), [[5, np.nan, np.nan]])


@pytest.mark.parametrize(
    ("stored", "attrs"),
    [
        (np.int16([-32767, 100, 200, 300]), PACKED),
        (np.int32([-2147483647, 274, 275, 276]), {}),
        (np.float32([400, 274, 275, 276]), {"valid_range": np.float32([200, 330])}),
    ],
)
def test_arithmetic_on_invalid_cells_is_refused(tmp_path, stored, attrs):
    path = write_stored(tmp_path / "a.nc", stored, attrs | {"units": "K"})
    with xr.open_dataset(path) as dataset:
        v = dataset["v"].load()
    changes = [1.8 * (v - 273.15), v - v.mean(), np.sqrt(abs(v)), (v / 2).rename("w").assign_attrs(v.attrs)]
    in_place = v.copy()
    in_place //= 2
    for changed in [*changes, in_place]:
        with pytest.raises(kg.InputError, match=r"read_raster\('a.nc:v'\)"):
            as_table(changed, [changed.name])
    advised = as_table(kg.read_raster(path) - 273.15, ["v"])["v"]
    np.testing.assert_allclose(advised, [np.nan, *(v[0, 1:] - 273.15)], atol=1e-4)
    assert as_table(v.where(v.x > 0, 275), ["v"])["v"].iloc[0] == 275
    assert as_table(v.where(v.x > 0, 0).drop_encoding(), ["v"])["v"].iloc[0] == 0
