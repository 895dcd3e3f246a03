"""What a write must spare: inputs, and other layers and sheets. And what it must not: stale sidecars."""

import datetime
import json
import shutil
import sqlite3
import zipfile
from contextlib import closing
from functools import partial
from pathlib import Path

import geopandas as gpd
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyogrio
import pytest
import rasterio
import xarray as xr
import xlsxwriter

from kriglet.errors import InputError
from kriglet.io.exports import write_table
from kriglet.io.inputs import protecting
from kriglet.io.sources import as_table
from kriglet.io.vectors.layers import read_layer, read_parquet
from kriglet.io.writing import atomic_edit, atomic_path, check_writable

read_excel = partial(pd.read_excel, engine="openpyxl")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def points(values=(1.5, 2.5, 3.5), **columns):
    geometry = gpd.points_from_xy(180_000 + np.arange(len(values)), [330_000] * len(values))
    return gpd.GeoDataFrame(columns | {"v": values}, geometry=geometry, crs=28992)


def files():
    return sorted(path.name for path in Path().iterdir())


def test_no_name_of_an_input_can_be_written(monkeypatch):
    points().to_file("p.shp")
    Path("parts").mkdir()
    for name in ("d.csv", "dem.tif", "outside.parquet"):
        Path(name).touch()
    Path("link.csv").symlink_to("d.csv")
    Path("hard.csv").hardlink_to("d.csv")
    Path("parts/linked.parquet").symlink_to("../outside.parquet")
    xr.Dataset({"a": ("x", [1.0])}).to_netcdf("a.nc")
    with xr.open_dataset("a.nc") as grid, protecting("p.shp", "d.csv", "dem.tif:2", "parts", grid["a"], points()):
        Path("below").mkdir()
        monkeypatch.chdir("below")
        for name in [
            "d.csv",
            "link.csv",
            "hard.csv",
            "p.dbf",
            "p.qix",
            "dem.tif",
            "dem.tfw",
            "parts/new.csv",
            "outside.parquet",
            "a.nc",
        ]:
            with pytest.raises(InputError, match="input"):
                check_writable(f"../{name}")
        for name in ("d.csv", "../p.csv", "../p.tif", "../d.shp"):
            check_writable(name)
    check_writable("../d.csv")


def test_a_layer_is_added_or_replaced_and_the_others_survive():
    points().to_file("project.gpkg", layer="wells")
    with protecting("project.gpkg"):
        write_table(points([7.0]), "project.gpkg:map")
        write_table(points([8.0, 9.0]), "project.gpkg:MAP")
        write_table(pd.DataFrame({"term": ["a"]}), "project.gpkg:terms")
        for name in ("project.gpkg", "project.gpkg:Wells"):
            with pytest.raises(InputError, match="is an input"):
                write_table(points(), name)
    with pytest.raises(InputError, match=r"holds 'wells'.*project\.gpkg:map"):
        write_table(points(), "project.gpkg")
    assert sorted(pyogrio.list_layers("project.gpkg")[:, 0]) == ["map", "terms", "wells"]
    assert gpd.read_file("project.gpkg", layer="wells").equals(points())
    assert gpd.read_file("project.gpkg", layer="map")["v"].tolist() == [8, 9]
    assert files() == ["project.gpkg"]


def test_a_file_that_changes_during_the_write_is_kept():
    points().to_file("a.gpkg")
    with pytest.raises(InputError, match="another program"), atomic_edit("a.gpkg:map"):
        points().to_file("a.gpkg", layer="theirs")
    assert pyogrio.list_layers("a.gpkg")[:, 0].tolist() == ["a", "theirs"]


@pytest.mark.parametrize(("name", "expected"), [("crashed/a.gpkg", [7]), ("crashed/a.gpkg:map", [0, 0, 0])])
def test_a_write_ahead_log_is_neither_lost_nor_read_back(name, expected):
    points().to_file("a.gpkg", SPATIAL_INDEX="NO")
    Path("crashed").mkdir()
    with closing(sqlite3.connect("a.gpkg")) as database:
        database.executescript("PRAGMA journal_mode = WAL; UPDATE a SET v = 0")
        with pytest.raises(InputError, match="open in another program"):
            check_writable("a.gpkg")
        for file in ("a.gpkg", "a.gpkg-wal", "a.gpkg-shm"):
            shutil.copy(file, "crashed")
    write_table(points([7.0]), name)
    assert [path.name for path in Path("crashed").iterdir()] == ["a.gpkg"]
    assert gpd.read_file("crashed/a.gpkg", layer="a")["v"].tolist() == expected


def test_an_image_loses_its_stale_sidecars_only_on_success():
    def write(path, value):
        grid = {"width": 64, "height": 64, "transform": rasterio.Affine(2, 0, 0, 0, -2, 9)}
        with rasterio.open(path, "w", "GTiff", count=1, dtype="uint8", **grid) as image:
            image.write(np.full((1, 64, 64), value, "uint8"))

    write("a.tif", 1)
    with rasterio.Env(TIFF_USE_OVR=True), rasterio.open("a.tif", "r+") as image:
        image.build_overviews([4])
    for name in ("a.tif.aux.xml", "a.tif.msk", "a.TFW", "a.aux", "a.csv"):
        Path(name).write_text("old")
    earlier = files()
    with pytest.raises(KeyboardInterrupt), atomic_path("a.tif"):
        raise KeyboardInterrupt
    assert files() == earlier and "a.tif.ovr" in earlier
    with atomic_path("a.tif") as draft:
        write(draft, 2)
    with rasterio.open("a.tif") as image:
        assert (image.read(out_shape=(16, 16)) == 2).all()
    assert files() == ["a.aux", "a.csv", "a.tif"]


def test_a_shapefile_loses_its_stale_index_and_system():
    points().to_file("a.shp", SPATIAL_INDEX="YES")
    Path("a.prj").rename("a.PRJ")
    write_table(points([7.0]).set_crs(None, allow_override=True), "a.shp")
    assert files() == ["a.cpg", "a.dbf", "a.shp", "a.shx"]


def workbook(**options):
    with xlsxwriter.Workbook("survey.xlsx", options) as book:
        sheet, chart = book.add_worksheet("data"), book.add_chart({"type": "line"})
        sheet.write_column("A1", ["z", 1, 2, "=A2+A3"], book.add_format({"bold": True}))
        chart.add_series({"values": "=data!A2:A3"})
        sheet.insert_chart("C1", chart)
        sheet.insert_textbox("C20", "a note")
        book.add_worksheet("listed").add_table("A1:B3")


def parts():
    with zipfile.ZipFile("survey.xlsx") as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.mark.filterwarnings("ignore:DrawingML support is incomplete")
@pytest.mark.parametrize("from_1904", [False, True])
def test_a_sheet_is_added_or_replaced_and_all_else_survives(from_1904):
    workbook(date_1904=from_1904)
    earlier, moment = parts(), datetime.datetime(2024, 1, 31, 6, 30)
    frame = pd.DataFrame({"t": ["=1+1", "<r>é & </r>"], "at": moment, "day": moment.date(), "v": [0.5, 2]})
    with protecting("survey.xlsx:data"):
        write_table(pd.DataFrame({"old": range(9)}), "survey.xlsx:R&D map")
        write_table(frame, "survey.xlsx:R&D map")
    changed = {name for name, content in earlier.items() if parts()[name] != content}
    assert changed == {"[Content_Types].xml", "xl/workbook.xml", "xl/_rels/workbook.xml.rels", "xl/styles.xml"}
    book = openpyxl.load_workbook("survey.xlsx")
    assert book.sheetnames == ["data", "listed", "R&D map"] and book["data"]["A1"].font.bold
    rows = [(text, moment, datetime.datetime(2024, 1, 31), v) for text, v in zip(frame["t"], frame["v"], strict=True)]
    assert list(book["R&D map"].values) == [tuple(frame), *rows]
    assert book["R&D map"]["A2"].data_type == "s" and not book["R&D map"].sheet_view.tabSelected
    assert as_table("survey.xlsx:R&D map", ["t"])["t"].tolist() == frame["t"].tolist()


@pytest.mark.parametrize(
    ("name", "message"), [("", "holds 'data' and 'listed'"), (":listed", "has a table"), (":a/b", "cannot be called")]
)
def test_a_refused_workbook_is_untouched(name, message):
    workbook()
    earlier = parts()
    with pytest.raises(InputError, match=message):
        write_table(points(), f"survey.xlsx{name}")
    assert parts() == earlier and files() == ["survey.xlsx"]


@pytest.mark.parametrize("name", ["a.xlsx", "a.gpkg", "a.xlsx:map", "a.gpkg:map"])
def test_an_earlier_output_is_replaced(name):
    write_table(points(), name)
    write_table(points([7.0]), name)
    assert (read_excel if "xlsx" in name else gpd.read_file)(name.removesuffix(":map"))["v"].tolist() == [7]


def test_in_a_shapefile_names_that_fit_are_kept():
    names = ["exceedance_input", "température_1", "température_2", "exceedance"]
    write_table(points([0.0], **{name: [k] for k, name in enumerate(names)}), "a.shp")
    written = gpd.read_file("a.shp").iloc[0]
    assert written[["exceedan_1", "tempéra_1", "températu", "exceedance"]].tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("column", [[3e-14], [1e30], ["é" * 128]])
def test_what_a_shapefile_would_mangle_is_refused(column):
    with pytest.raises(InputError, match=r"cannot hold.*'v'"):
        write_table(points(column), "a.shp")


def test_a_geopackage_takes_columns_named_as_its_own():
    frame = points(FID=[9, 2, 2], geom=["c", "b", "a"], Geometry=[1, 2, 3])
    write_table(frame, "a.gpkg")
    assert gpd.read_file("a.gpkg").to_numpy().tolist() == frame.to_numpy().tolist()


def test_geojson_is_in_wgs84():
    write_table(points(), "a.geojson")
    document = json.loads(Path("a.geojson").read_text())
    written = [feature["geometry"]["coordinates"] for feature in document["features"]]
    np.testing.assert_allclose(written, points().to_crs(4326).get_coordinates(), rtol=0, atol=1e-13)
    assert "crs" not in document


@pytest.mark.parametrize("kind", ["parquet", "gpkg", "geojson"])
def test_long_integers_beside_a_null_are_read_and_written_exactly(kind):
    ids, path = [2**60 + 3, None, 2**60 + 1], Path(f"in.{kind}")
    if kind == "parquet":
        pq.write_table(pa.table({"id": ids}), path)
    else:
        points(id=pd.array(ids, "Int64")).to_file(path)
    if kind == "gpkg":
        with closing(sqlite3.connect(path)) as database:
            database.execute('CREATE INDEX by_id ON "in" (id)')
    frame = points(id=(read_parquet(path) if kind == "parquet" else read_layer(path, ""))["id"])
    for name in ("csv", "xlsx", "parquet", "gpkg", "geojson", "shp"):
        write_table(frame, f"out.{name}")
    for column in (
        *(read(f"out.{name}", dtype=str)["id"] for name, read in (("csv", pd.read_csv), ("xlsx", read_excel))),
        pq.read_table("out.parquet")["id"].to_pylist(),
        *(pyogrio.read_arrow(f"out.{name}")[1]["id"].to_pylist() for name in ("gpkg", "geojson", "shp")),
    ):
        assert [None if pd.isna(each) else int(each) for each in column] == ids
