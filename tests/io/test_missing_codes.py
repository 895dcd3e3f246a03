"""Codes for missing values, encodings and the index of a file's rows, through the public calls."""

import geopandas
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from click.testing import CliRunner

import kriglet as kg
from kriglet.cli.main import main
from kriglet.io.sources import as_table
from kriglet.io.tables.missing_codes import refuse_undeclared_codes
from kriglet.io.tables.reading import Reading

KNOWN = {"coords": ("x", "y"), "covariance": kg.Matern(variance=1, range=0.3, smoothness=0.5), "nugget": 0.2}
CODES = [-9999, -999, -99, 9999, -999.9999, -999.25, 1e31, -3.4028235e38, 9.96921e36, -32768, 65535, 1e20, -99999]
CODES += [-6999, -9.99e8, -5555]
WRITERS = {"csv": pd.DataFrame.to_csv, "xlsx": pd.DataFrame.to_excel, "parquet": pd.DataFrame.to_parquet}


def fit(data, formula="z ~ elev", **options):
    return kg.fit(formula, data, check_scales=False, **KNOWN | options)


@pytest.fixture
def sites():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.random((40, 2)), columns=["x", "y"]).assign(elev=random.uniform(200, 3000, 40))
    return table.assign(z=20 - 0.006 * table["elev"] + random.normal(size=40), region=["EU", "NA"] * 20).round(4)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("count", [1, 8])
@pytest.mark.parametrize("code", CODES)
def test_a_code_is_refused_and_the_advice_removes_it(code, count, dtype, sites):
    for name in ("x", "z", "elev"):
        table = sites[[name]].astype(dtype)
        table.iloc[:count] = code
        with pytest.raises(kg.InputError, match=rf"'{name}' has .*missing=\[") as refusal:
            refuse_undeclared_codes(table, (), Reading())
        advised = float(str(refusal.value).partition("missing=[")[2].partition("]")[0])
        assert as_table(table, [name], reading=Reading.of([advised], None))[name].isna().sum() == count


@pytest.mark.parametrize(
    "values",
    [
        [113, 240, 380, 520, 700, 999],
        [0, 0, 1, 2, 5, 14, 30, 99],
        [0, 5, 20, 45, 70, 99, 99, 99],
        [-99, -97.5, -95, -91, -88],
        [-99, 1, 101, 201, 301],
        [0, 255, 0, 255, 255],
        [800, 2500, 6000, 8000, 9999, 9999, 9999],
        [-9999, -8200, -6000, -3500, -200],
        [0, 2e15, 3e17, 5e19, 1e20, 4e22],
    ],
)
def test_a_measurement_that_looks_like_a_code_is_kept(values):
    assert fit({"x": np.arange(len(values)), "z": values}, "z ~ 1", coords="x").n == len(values)


@pytest.mark.parametrize("kind", [*WRITERS, "frame"])
def test_declared_codes_give_the_fit_without_their_rows(kind, sites, tmp_path):
    source = coded = sites.copy()
    coded.loc[:2, "elev"], coded.loc[3, "z"], coded.loc[4, "x"] = -9999, 1e31, -9999
    if kind != "frame":
        WRITERS[kind](coded, source := tmp_path / f"sites.{kind}", index=False)
    with pytest.raises(kg.InputError, match=r"missing=\[-9999, 1e31\]"):
        fit(source, missing=-9999)
    found, expected = fit(source, missing=[-9999, 1e31]), fit(sites[5:])
    pd.testing.assert_frame_equal(found.coefficients, expected.coefficients)
    pd.testing.assert_frame_equal(found.design, expected.design)
    assert fit(source, missing={"elev": -9999, "z": [1e31], "x": []}).n == 36


def test_a_row_of_units_hides_no_code_and_makes_no_factor(sites, tmp_path):
    units = pd.DataFrame({"elev": ["m"], "z": ["deg C"]})
    pd.concat([units, sites.replace(sites["elev"][3], -9999)]).to_csv(tmp_path / "sites.csv", index=False)
    with pytest.raises(kg.InputError, match="'elev' has -9999 in line 6"):
        fit(tmp_path / "sites.csv")
    found = fit(tmp_path / "sites.csv", missing=-9999)
    pd.testing.assert_frame_equal(found.coefficients, fit(sites.drop(3)).coefficients)


def test_new_sites_take_the_saved_codes_or_their_own(sites, tmp_path):
    fit(sites, missing=[-9999]).save(tmp_path / "model")
    model, new = kg.load(tmp_path / "model"), sites[:2].assign(elev=[-9999, 500])
    assert model.predict(new)["mean"].isna().tolist() == [True, False]
    assert model.predict(new, missing=[])["mean"].notna().all()
    lone = sites[:1].assign(elev=-999)
    for each in (model, fit(sites), fit(sites, missing=[])):
        with pytest.raises(kg.InputError, match="'elev' has -999 in row 0"):
            each.predict(lone)
    new = new.replace(-9999, -999)
    assert model.exceedance(new, 10, missing=-999).isna().tolist() == [True, False]
    assert model.simulate(new, missing=-999)[0].isna().tolist() == [True, False]
    assert model.average(new, missing=-999)["sites"].item() == 1
    with pytest.raises(kg.InputError, match="'area' has 9999"):
        model.average(sites.assign(area=[9999, *range(1, 40)]), weights="area")


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
def test_a_region_called_na(kind, sites, tmp_path):
    WRITERS[kind](sites, path := tmp_path / f"sites.{kind}", index=False)
    model = fit(sites)
    with pytest.warns(kg.KrigletWarning, match=r"No average includes \w+ 3, 5.*missing=\[\]"):
        assert model.average(path, by="region").index.tolist() == ["EU"]
    assert model.average(path, by="region", missing=[]).to_dict() == model.average(sites, by="region").to_dict()
    assert "'region', 'NA' was read as a missing value" in " ".join(str(fit(path, replicate="region")).split())
    by_region = fit(sites, "z ~ region")
    pd.testing.assert_frame_equal(fit(path, "z ~ region", missing=[]).coefficients, by_region.coefficients)
    pd.testing.assert_frame_equal(by_region.predict(path), by_region.predict(sites))


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
def test_results_line_up_with_what_pandas_reads(kind, sites, tmp_path):
    gapped = sites.assign(well=np.arange(40) // 8).set_axis([*range(9), *range(10, 41)]).reindex(range(41))
    WRITERS[kind](gapped, path := tmp_path / f"sites.{kind}", index=False)
    table = pd.read_csv(path) if kind == "csv" else pd.read_excel(path, engine="openpyxl")
    fit(path).save(tmp_path / "model")
    found, expected = kg.load(tmp_path / "model"), fit(table)
    pd.testing.assert_frame_equal(found.predict(path), expected.predict(table).dropna())
    pd.testing.assert_frame_equal(*(each.cross_validate(table["well"]).predictions for each in (found, expected)))
    pd.testing.assert_frame_equal(found.average(path, by=table["well"]), expected.average(table, by="well"))
    with pytest.raises(kg.InputError, match=r"No fold is given for \w+ 2\."):
        found.cross_validate(table["well"][1:])


def test_an_assumed_encoding_is_named_and_a_stated_one_kept(sites, tmp_path):
    towns = sites.assign(town=["Łódź", "Kraków"] * 20)
    for encoding in ("cp1250", "utf-8"):
        towns.to_csv(tmp_path / f"{encoding}.csv", encoding=encoding)
    assert "Windows-1252" in str(fit(tmp_path / "cp1250.csv", "z ~ town"))
    assert "Windows-1252" not in str(fit(tmp_path / "utf-8.csv", "z ~ town"))
    fit(tmp_path / "cp1250.csv", "z ~ town", encoding="windows-1250").save(tmp_path / "model")
    model = kg.load(tmp_path / "model")
    assert "town[T.Łódź]" in model.coefficients.index
    for encoding in ("cp1250", "utf-8"):
        pd.testing.assert_frame_equal(model.predict(tmp_path / f"{encoding}.csv"), model.predict(towns))
    for encoding, message in [("utf-8", "not in the encoding 'utf-8'"), ("polish", "encoding must be")]:
        with pytest.raises(kg.InputError, match=message):
            fit(tmp_path / "cp1250.csv", encoding=encoding)


def test_a_shapefile_that_states_no_encoding(sites, tmp_path):
    towns = geopandas.GeoDataFrame(sites.assign(town=["Łódź", "Kraków"] * 20))
    towns.set_geometry(geopandas.points_from_xy(sites["x"], sites["y"], crs=2180)).to_file(
        path := tmp_path / "towns.shp", encoding="cp1250"
    )
    assert "assumed to be ISO" not in " ".join(str(fit(path, "z ~ town")).split())
    path.with_suffix(".cpg").unlink()
    assert "assumed to be ISO" in " ".join(str(fit(path, "z ~ town")).split())
    model = fit(path, "z ~ town", encoding="cp1250")
    assert "town[T.Łódź]" in model.coefficients.index
    pd.testing.assert_frame_equal(model.predict(path), model.predict(towns))


def test_text_that_is_copied_in_an_assumed_encoding_is_warned_of(sites, tmp_path):
    sites.assign(town="Łódź").to_csv(tmp_path / "new.csv", encoding="cp1250")
    with pytest.warns(kg.KrigletWarning, match="assumed to be Windows-1252"):
        fit(sites).predict(tmp_path / "new.csv", output=tmp_path / "out.csv")


def test_the_commands_take_both_options(sites, tmp_path, monkeypatch):
    def run(words):
        return CliRunner().invoke(main, words.split(), catch_exceptions=False)

    monkeypatch.chdir(tmp_path)
    sites.loc[0, "elev"] = -9999
    sites.assign(town="Łódź").to_csv("sites.csv", encoding="cp1250", index=False)
    fitting = "fit sites.csv z~elev --coords x y --range 0.3 --smoothness 0.5 --no-check-scales --save model"
    assert "--missing -9999" in run(fitting).output
    assert "1 dropped" in run(f"{fitting} --missing -9999 --encoding cp1250").output
    assert "Wrote 39 predictions" in run("predict model sites.csv -o out.csv").output
    assert set(pd.read_csv("out.csv")["town"]) == {"Łódź"}
    assert "Wrote 40 predictions" in run("predict model sites.csv -o out.csv --missing=").output
    assert (
        "No average includes"
        in run("average model sites.csv --by region --missing elev=-9999 --missing region=NA").output
    )
    assert " NA " in run("average model sites.csv --by region").output


def test_sampled_sites_take_both_arguments_and_are_indexed_as_by_pandas(sites, tmp_path):
    raster = {"height": xr.DataArray([[1.0, 2], [1, 2]], {"y": [0.25, 0.75], "x": [0.25, 0.75]})}
    sites.loc[0, "x"] = -9999
    sites.assign(town="Łódź").to_csv(path := tmp_path / "sites.csv", encoding="cp1250", index=False)
    with pytest.raises(kg.InputError, match="'x' has -9999 in line 2"):
        kg.sample_rasters(path, raster, coords=("x", "y"), encoding="cp1250")
    with pytest.warns(kg.KrigletWarning, match="no value at line 2"):
        found = kg.sample_rasters(path, raster, coords=("x", "y"), missing=-9999, encoding="cp1250")
    pd.testing.assert_index_equal(found.index, sites.index)
    assert set(found["town"]) == {"Łódź"} and found["height"][1:].tolist() == (1 + (sites["x"][1:] > 0.5)).tolist()


def test_codes_for_a_misspelt_column_are_refused(sites, tmp_path):
    sites.loc[0, "elev"] = 0
    sites.to_csv(tmp_path / "sites.csv")
    for data in (sites, tmp_path / "sites.csv", sites.to_xarray()):
        with pytest.raises(kg.InputError, match="Did you mean 'elev'"):
            fit(data, missing={"elv": [0]})
        assert fit(data, missing={"Elev": [0], "region": ["?"]}).n == len(sites) - 1
    with pytest.raises(kg.InputError, match="Did you mean 'elev'"):
        fit(sites).predict(sites, missing={"elv": [0]})
    assert fit(sites).predict(sites.drop(columns="z"), missing={"elev": [0], "z": [0]})["mean"].isna().sum() == 1


@pytest.mark.parametrize("name", [None, "well"])
def test_results_line_up_with_a_parquet_file_that_stores_an_index(sites, name, tmp_path):
    sites.iloc[::-2].rename_axis(name).to_parquet(path := tmp_path / "some.parquet")
    table, fitted = pd.read_parquet(path), fit(path)
    table["mean"] = fitted.predict(path)["mean"]
    np.testing.assert_array_equal(table["mean"], fitted.predict(table)["mean"])
    by_series, by_array = (fitted.cross_validate(folds) for folds in (table["x"] > 0.5, np.array(table["x"] > 0.5)))
    np.testing.assert_array_equal(by_series.predictions["mean"], by_array.predictions["mean"])


def test_a_dos_end_of_file_mark_is_no_row(tmp_path):
    (tmp_path / "a.dat").write_bytes(b"Title\r\n2\r\nx\r\nz\r\n1 2\r\n3 4\r\n\x1a")
    assert as_table(tmp_path / "a.dat", ["x", "z"]).to_numpy().tolist() == [[1, 2], [3, 4]]
