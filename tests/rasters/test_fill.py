import naive
import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr
from click.testing import CliRunner
from gridded import north_up, write_tiff

import kriglet as kg
from kriglet.cli.main import main
from kriglet.prediction import image_gaps as gaps

AREA = north_up(500_000.1, 5_000_000.7, 0.3)


def field(*shape, seed=0):
    """A smooth image or stack of unit variance, with a little noise, and its covariance."""
    cells = np.indices(shape).reshape(len(shape), -1).T
    covariance = naive.matern(cells, cells, 1, 2.5, 1.5) + 0.01 * np.eye(len(cells))
    return naive.draw(covariance, np.random.default_rng(seed)).reshape(shape), covariance


@pytest.mark.parametrize(
    ("dtype", "nodata", "kept", "stored"),
    [("uint8", 0, np.nan, "float32"), ("int32", -9999, -9999, "float64"), ("float32", -9999, -9999, "float32")],
)
def test_the_command_keeps_pixels_grid_and_no_data(tmp_path, dtype, nodata, kept, stored):
    image = (100 + 30 * field(12, 13)[0] + 2**25 * (dtype == "int32")).astype(dtype)
    image[4:6, 5:8] = image[:, 0] = nodata
    land = np.ones((12, 13), np.uint8)
    land[:, :2] = 0
    source, mask = (
        write_tiff(tmp_path / "a.tif", image, AREA, nodata=nodata),
        write_tiff(tmp_path / "m.tif", land, AREA),
    )
    result = CliRunner().invoke(main, ["fill", str(source), "--mask", str(mask), "-o", str(tmp_path / "b.tif")])
    assert result.exit_code == 0 and "12 masked pixels" in result.stderr
    with rasterio.open(tmp_path / "b.tif") as file:
        assert (file.transform, file.crs.to_epsg(), file.descriptions) == (AREA, 32632, ("filled", "se"))
        np.testing.assert_equal(file.nodata, kept)
        filled, se = file.read(masked=True)
    seen = image != nodata
    assert filled.dtype == stored and filled.data[seen].astype(dtype).tobytes() == image[seen].tobytes()
    assert filled.mask[:, 0].all() and filled.count() == se.count() == 12 * 12
    assert (se[seen] == 0).all() and (se[4:6, 5:8] > 0).all() and (filled[4:6, 5:8] % 1).all()


def test_units_that_are_a_number_reach_a_geotiff(tmp_path):
    image = xr.DataArray(field(6, 6)[0], dims=("y", "x"), attrs={"units": 1})
    image[2, 3] = np.nan
    kg.fill(image, tmp_path / "a.tif")
    with rasterio.open(tmp_path / "a.tif") as file:
        assert file.units == ("1", "1")


def test_a_peak_rises_beyond_the_integer_type(tmp_path):
    rows, columns = np.indices((13, 13)) - 6
    hill = 290 * np.exp(-(rows**2 + columns**2) / 40)
    image = np.where(hill > 255, 0, hill.round()).astype(np.uint8)
    found = kg.fill(write_tiff(tmp_path / "a.tif", image, AREA, nodata=0))
    assert found["filled"][6, 6] == pytest.approx(290, abs=5)


@pytest.mark.parametrize("most", [1000, 300])
def test_close_to_kriging_with_the_true_covariance(monkeypatch, most):
    monkeypatch.setattr(gaps, "MOST_TO_ESTIMATE_FROM", most)
    truth, covariance = field(22, 22, seed=1)
    truth += 0.3 * np.arange(22)
    hidden = np.random.default_rng(2).random((11, 11)).repeat(2, axis=0).repeat(2, axis=1) < 0.25
    found = kg.fill(xr.DataArray(np.where(hidden, np.nan, truth)))

    new, old, design = hidden.ravel(), ~hidden.ravel(), np.column_stack([np.ones(484), np.tile(np.arange(22), 22)])
    blocks = covariance[old][:, old], covariance[old][:, new], covariance[new][:, new]
    best, error = naive.universal_kriging(*blocks, design[old], truth[~hidden], design[new])
    se = np.sqrt(error.diagonal())
    assert np.std((found["filled"].values[hidden] - best) / se) < 0.25
    assert np.median(found["se"].values[hidden] / se) == pytest.approx(1, abs=0.15)


def test_a_stack_borrows_from_other_days_even_for_an_empty_one(tmp_path):
    truth = field(4, 8, 8, seed=3)[0]
    coords = {"time": pd.date_range("2020-01-01", periods=4), "lat": np.arange(40, 48.0), "lon": np.arange(350, 358.0)}
    stack = xr.DataArray(truth.copy(), coords, name="sst", attrs={"units": "K"})
    stack[2] = np.nan
    stack.to_netcdf(tmp_path / "a.nc", encoding={"sst": {"_FillValue": -999.0}})
    found = kg.fill(tmp_path / "a.nc", tmp_path / "b.nc")
    with xr.open_dataset(tmp_path / "b.nc", decode_coords="all") as written:
        xr.testing.assert_identical(written, found)
        assert written["filled"].encoding["_FillValue"] == -999 and written["se"].units == "K"
    xr.testing.assert_equal(found["filled"].reset_coords(drop=True).where(stack.notnull()), stack)
    assert np.std(found["filled"][2] - truth[2]) < 0.4 * np.std(truth[2])
    with pytest.raises(kg.InputError, match="layer 3: No pixel has data"):
        kg.fill(stack, independent=True)


def test_each_layer_has_its_own_mean(tmp_path, monkeypatch):
    monkeypatch.setattr(gaps, "MOST_TO_ESTIMATE_FROM", 120)
    truth = field(3, 8, 8, seed=4)[0] + np.reshape([0, 50, -20], (3, 1, 1))
    stack = truth.copy()
    stack[1, 2:6, 2:6] = np.nan
    kg.fill(write_tiff(tmp_path / "a.tif", stack, AREA), tmp_path / "b.tif")
    with rasterio.open(tmp_path / "b.tif") as file:
        assert file.descriptions == ("filled 1", "filled 2", "filled 3", "se 1", "se 2", "se 3")
        assert (np.abs(file.read(2) - truth[1]) <= 4 * file.read(5)).all() and file.read(5).max() < 0.5


def test_nothing_to_fill_from_or_to_fill(tmp_path):
    empty = write_tiff(tmp_path / "empty.tif", np.zeros((5, 5), np.uint8), AREA, nodata=0)
    result = CliRunner().invoke(main, ["fill", str(empty), "-o", str(tmp_path / "b.tif")])
    assert result.exit_code == 2 and "no data in any pixel" in result.stderr and not (tmp_path / "b.tif").exists()

    whole = write_tiff(tmp_path / "whole.tif", np.eye(5), AREA)
    with pytest.warns(kg.KrigletWarning, match="no gaps"):
        assert (kg.fill(whole)["filled"] == np.eye(5)).all()
    with pytest.raises(kg.InputError, match="is an input"):
        kg.fill(whole, whole)
    with pytest.raises(kg.InputError, match="does not overlap the image"):
        kg.fill(whole, mask=write_tiff(tmp_path / "m.tif", np.eye(5), north_up(0, 9, 2)))


@pytest.mark.parametrize("calendar", ["noleap", "360_day"])
def test_days_are_counted_in_the_stacks_calendar(tmp_path, calendar):
    values = field(4, 5, 5, seed=5)[0]
    values[2, 1:3, 1:3] = np.nan
    days = xr.DataArray(values, {"time": np.arange(4)}, ("time", "y", "x"), "v")
    days.assign_coords(time=xr.date_range("2020-02-27", periods=4, calendar=calendar)).to_netcdf(tmp_path / "a.nc")
    kg.fill(tmp_path / "a.nc", tmp_path / "b.nc")
    with xr.open_dataset(tmp_path / "b.nc") as written, xr.open_dataset(tmp_path / "a.nc") as given:
        np.testing.assert_array_equal(written["time"], given["time"])
        np.testing.assert_allclose(written["filled"], kg.fill(days)["filled"])


def test_classes_are_not_filled():
    cover = xr.DataArray([[1, 2, np.nan], [2, 1, 1]], attrs={"flag_values": [1, 2], "flag_meanings": "wood field"})
    with pytest.raises(kg.InputError, match="codes of classes"):
        kg.fill(cover)


def test_an_undeclared_code_is_refused_until_it_is_named(tmp_path):
    image = field(6, 6)[0].astype(np.float32)
    image[2:4, 3] = np.nan
    coded = write_tiff(tmp_path / "a.tif", np.nan_to_num(image, nan=-9999), AREA)
    with pytest.raises(kg.InputError, match=r"missing=\[-9999\]"):
        kg.fill(coded)
    xr.testing.assert_equal(kg.fill(coded, missing=-9999), kg.fill(write_tiff(tmp_path / "b.tif", image, AREA)))


def test_the_command_takes_a_code_as_missing_or_as_real(tmp_path):
    image = field(6, 6)[0]
    image[0, 0], image[3, 3] = -9999, np.nan
    command = ["fill", str(write_tiff(tmp_path / "a.tif", image, AREA)), "-o", str(tmp_path / "b.tif")]
    assert CliRunner().invoke(main, command).exit_code == 2
    for code, is_kept in (("-9999", False), ("", True)):
        assert CliRunner().invoke(main, [*command, "--missing", code]).exit_code == 0
        assert (kg.read_raster(f"{tmp_path}/b.tif:filled")[0, 0] == -9999) == is_kept
