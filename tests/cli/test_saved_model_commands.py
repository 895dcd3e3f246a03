import json
from importlib import resources

import numpy as np
import pandas as pd
import pytest
from command_line import run

import kriglet as kg
from kriglet.cli import pictures
from kriglet.cli.main import main
from kriglet.plots import kinds as plots


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """With a model, its report and new sites."""
    folder = tmp_path_factory.mktemp("work")
    table = pd.read_csv(resources.files("kriglet") / "simulated_example.csv")[:150]
    table.to_csv(data := folder / "data.csv", index=False)
    outputs = ["--save", folder / "model", "--report", folder / "page.html"]
    run("fit", data, "growth ~ rainfall", "--coords", "x", "y", "--components", 1, *outputs)
    table = table[:12]
    table.assign(x=table["x"] + 0.1, zone=["a", "b"] * 6).to_csv(folder / "new.csv", index=False)
    return folder


@pytest.fixture
def fit(folder, monkeypatch):
    monkeypatch.chdir(folder)
    return kg.load("model")


def written(*arguments):
    run(*arguments, "--output", "out.csv")
    return pd.read_csv("out.csv")


@pytest.mark.parametrize("command", main.commands)
def test_each_help_has_an_example(command):
    assert f"  kriglet {command}" in run(command, "--help").stdout.partition("Example")[2]


def test_summary_and_refit(fit):
    assert run("summary", "model").stdout == f"{fit}\n"
    assert json.loads(run("summary", "model", "--json").stdout)["loglik"] == fit.loglik
    assert run("refit", "model", "--save", "smoothed").stdout.startswith(fit.smoothed_formula)
    assert "fractional" in kg.load("smoothed").coefficients.index[1]


def test_a_saved_model_gives_the_same_report(fit, folder):
    run("report", "model", "--output", "again.html")
    assert (folder / "again.html").read_bytes() == (folder / "page.html").read_bytes()


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("coefficients", lambda fit: fit.coefficients.rename_axis("term").reset_index()),
        ("slope-by-scale --term rainfall", lambda fit: fit.slope_by_scale("rainfall").reset_index()),
        ("infill-path --size 50 --size 80 --seed 0", lambda fit: fit.infill_path([50, 80]).reset_index()),
        ("variogram --bins 4 --directions 2", lambda fit: fit.variogram(4, directions=2)),
    ],
)
def test_tables_match_python(fit, words, expected):
    pd.testing.assert_frame_equal(written("table", "model", *words.split()), expected(fit), check_dtype=False)


def test_tables_on_the_terminal(fit):
    assert "Spatial+" in run("table", "model", "compare").stdout
    assert "empty" in run("table", "model", "tests").stderr


def test_validate(fit):
    held_out = written("validate", "model", "--hold-out", "blocks", "--folds", 3)
    np.testing.assert_allclose(held_out["mean"], fit.cross_validate(3, hold_out="blocks").predictions["mean"])
    assert {"x", "y", "fold"} <= set(held_out) and run("validate", "model").stdout == f"{fit.cross_validate()}\n"


def test_exceedance_draws_and_averages_match_python(fit):
    exceedance = written("predict", "model", "new.csv", "--threshold", 0)["exceedance"]
    np.testing.assert_allclose(exceedance, fit.exceedance("new.csv", 0))
    draws = written("simulate", "model", "new.csv", "--draws", 150, "--seed", 1)
    np.testing.assert_allclose(draws.loc[:, "draw_1":], fit.simulate("new.csv", 150, seed=1))
    averages = written("average", "model", "new.csv", "--by", "zone", "--threshold", 0).set_index("zone")
    pd.testing.assert_frame_equal(averages, fit.average("new.csv", by="zone", threshold=0), check_index_type=False)


def test_averages_over_polygons_keep_their_columns(fit):
    geopandas, shapely = pytest.importorskip("geopandas"), pytest.importorskip("shapely")
    fields = geopandas.GeoDataFrame({"name": ["all"]}, geometry=[shapely.box(-1e3, -1e3, 1e3, 1e3)], crs=28992)
    fields.to_file("fields.gpkg")
    run("average", "model", "new.csv", "--over", "fields.gpkg", "--by", "zone", "--output", "means.gpkg")
    means = geopandas.read_file("means.gpkg")
    assert list(means["name"] + means["zone"]) == ["alla", "allb"] and means.crs == fields.crs
    with pytest.warns(kg.KrigletWarning, match="cover only part"):
        np.testing.assert_allclose(means["mean"], fit.average("new.csv", by="zone", over=fields)["mean"])
    assert "POLYGON" not in run("average", "model", "new.csv", "--over", "fields.gpkg").stdout


def test_polygons_are_converted_to_the_stated_system(fit):
    geopandas, shapely = pytest.importorskip("geopandas"), pytest.importorskip("shapely")
    new = pd.read_csv("new.csv")
    west = shapely.box(-1e3, -1e3, new["x"].median(), 1e3)
    geopandas.GeoDataFrame(geometry=[west], crs=3857).to_crs(4326).to_file("west.gpkg")
    found = written("average", "model", "new.csv", "--over", "west.gpkg", "--crs", "EPSG:3857")
    assert found["mean"].item() == pytest.approx(fit.predict(new)["mean"][new["x"] < new["x"].median()].mean())
    run("average", "model", "new.csv", "--over", "west.gpkg", "--crs", "Dutch", status=2)


def test_plot(fit, folder):
    assert [kind.replace("-", "_") for kind in pictures.KINDS] == list(plots.KINDS)
    run("plot", "model", "error", "--sites", "new.csv", "--output", "error.png")
    assert (folder / "error.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("table model compare --bins 3", "no option 'bins'"),
        ("plot model data --term rainfall -o p.png", "no option 'term'"),
        ("plot model -o p.docx", ".png, .svg or .pdf"),
        ("report model -o model", "is an input"),
        ("report model --sites new.csv -o new.csv", "is an input"),
        ("refit model --save same --report ./same", "the same file"),
        ("average model", "Give NEW_SITES"),
        ("average model --over new.csv", "no polygons"),
        ("predict model new.csv --mask 1 -o p.csv", "are for rasters"),
        ("summary new.csv", "not a kriglet model"),
    ],
)
def test_bad_input(fit, words, cause):
    message = run(*words.split(), status=2).stderr
    assert cause in message and message.count("\n") == 1
