"""Each way to write refuses each kind of input, in Python and on the command line."""

from pathlib import Path

import geopandas as gpd
import naive
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from click.testing import CliRunner

import kriglet as kg
from kriglet.cli.main import main

TABLE = naive.survey()[["x", "y", "z", "w"]]
FIXED = {"covariance": kg.Matern(1, 0.3, 1), "nugget": 0.1, "check_scales": False}
XY = {"coords": ("x", "y"), **FIXED}


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    """Every test must leave these as they are."""
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("d.csv", index=False)
    TABLE[["x", "y"]].to_csv("new.csv", index=False)
    gpd.GeoDataFrame(TABLE, geometry=gpd.points_from_xy(TABLE["x"], TABLE["y"]), crs=28992).to_file("p.shp")
    gpd.GeoSeries([shapely.box(0, 0, 1, 1)], crs=28992).to_file("shore.shp")
    Path("pairs.csv").write_text("from,to\n" + "".join(f"{k},{k + 1}\n" for k in range(len(TABLE) - 1)))
    with rasterio.open(
        "w.tif", "w", "GTiff", 4, 4, 1, None, rasterio.Affine(0.5, 0, -0.5, 0, -0.5, 1.5), "float64"
    ) as image:
        image.write(np.ones((1, 4, 4)))
    kg.fit("z ~ w", TABLE, **XY).save("model")
    earlier = {path: path.read_bytes() for path in tmp_path.iterdir()}
    yield
    assert {path: path.read_bytes() for path in earlier} == earlier


def test_in_python(monkeypatch):
    fit, loaded = kg.fit("z ~ w", "d.csv", **XY), kg.load("model")
    in_lake = kg.fit("z ~ w", "p.shp", domain=kg.Medium(kg.Mesh.polygon("shore.shp", resolution=0.2)), **FIXED)
    areas = TABLE.assign(id=range(len(TABLE)))
    on_lattice = kg.fit("z ~ w", areas, coords="id", domain=kg.Lattice("pairs.csv"), check_scales=False)
    Path("below").mkdir()
    monkeypatch.chdir("below")
    for write in [
        lambda: fit.save("../d.csv"),
        lambda: fit.report("../d.csv"),
        lambda: fit.predict(TABLE, output="../d.csv", missing=[-9999]),
        lambda: fit.predict("../p.shp", output="../p.shp"),
        lambda: fit.predict_raster(resolution=0.5, covariates={"w": "../w.tif"}, output="../w.tif"),
        lambda: loaded.save("../model"),
        lambda: loaded.predict(TABLE, output="../model"),
        lambda: in_lake.save("../p.dbf"),
        lambda: in_lake.save("../shore.prj"),
        lambda: on_lattice.save("../pairs.csv"),
    ]:
        with pytest.raises(kg.InputError, match="input"):
            write()
    fit.save("d.csv")


@pytest.mark.parametrize(
    "command",
    [
        "fit p.shp z~w --save p.dbf",
        "fit d.csv z~w --coords x y --polygon shore.shp --report shore.shx",
        "predict model --resolution 0.5 --covariate w=w.tif -o w.tif",
        "predict model new.csv --covariate w=w.tif -o link.csv",
        "simulate model new.csv --covariate w=w.tif -o link.csv",
        "average model new.csv --covariate w=w.tif -o link.csv",
        "sample new.csv --coords x y --covariate w=w.tif -o link.csv",
    ],
)
def test_on_the_command_line(command):
    Path("link.csv").symlink_to("w.tif")
    result = CliRunner().invoke(main, command.split(), catch_exceptions=False)
    assert result.exit_code == 2 and "input" in result.stderr


def test_a_map_goes_beside_the_sheet_that_was_fitted():
    TABLE.to_excel("survey.xlsx", sheet_name="data", index=False, engine="openpyxl")
    fit = kg.fit("z ~ w", "survey.xlsx", **XY)
    for _ in range(2):
        predicted = fit.predict("survey.xlsx:data", output="survey.xlsx:map")
    with pytest.raises(kg.InputError, match="is an input"):
        fit.predict(TABLE, output="survey.xlsx:data")
    sheets = pd.read_excel("survey.xlsx", None, engine="openpyxl")
    np.testing.assert_allclose(sheets["data"], TABLE)
    np.testing.assert_allclose(sheets["map"]["mean"], predicted["mean"])


def test_no_kind_of_output_replaces_the_variables_of_a_netcdf_file():
    TABLE.to_xarray().to_netcdf("other.nc")
    earlier, fit = Path("other.nc").read_bytes(), kg.load("model")
    for write in (fit.save, fit.report):
        with pytest.raises(kg.InputError, match="would be lost"):
            write("other.nc")
    assert Path("other.nc").read_bytes() == earlier


def test_columns_of_types_that_a_layer_lacks_are_kept():
    sites = gpd.read_file("p.shp").head(2)
    sites = sites.assign(wait=pd.to_timedelta([1, None], "h"), half=np.float16(1.5), plot=sites.buffer(1e-9, 1))
    sites = sites.assign(month=pd.period_range("2024-01", periods=2, freq="M"))
    for name in ("out.gpkg", "out.shp", "out.geojson"):
        kg.fit("z ~ w", "p.shp", **FIXED).predict(sites, output=name)
        written = gpd.read_file(name)
        assert pd.to_timedelta(written["wait"]).tolist() == sites["wait"].tolist()
        assert written["half"].tolist() == [1.5, 1.5] and written["month"].tolist() == ["2024-01", "2024-02"]
        assert shapely.equals_exact(shapely.from_wkt(written["plot"]), sites["plot"], 1e-15).all()


def test_a_saved_model_knows_its_data_without_its_path(tmp_path):
    gpd.read_file("p.shp").to_file("p.gpkg", layer="wells")
    for data, options in {"d.csv": XY, "p.shp": FIXED, "p.gpkg:wells": FIXED}.items():
        kg.fit("z ~ 1", data, **options).save("first")
        kg.load("first").save("second")
        saved = Path("second").read_bytes()
        assert not any(name.encode() in saved for name in (tmp_path.name, data, "wells"))
        for command in (f"predict second new.csv -o {data}", f"validate second -o {data}"):
            result = CliRunner().invoke(main, command.split())
            assert result.exit_code == 2 and "input of the fit" in result.stderr
    for output in ("p.gpkg:map", "map.shp", "map.shp"):
        kg.load("second").predict("p.shp", output=output)
    assert len(gpd.read_file("p.gpkg", layer="wells").columns) == len(TABLE.columns) + 1
