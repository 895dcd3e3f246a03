import inspect

import naive
import numpy as np
import pandas as pd
import pytest
from command_line import run

import kriglet as kg
from kriglet.cli.main import main
from kriglet.plots.kinds import KINDS

COLUMNS = ["mean", "se", "lower", "upper"]


def written(*arguments):
    run(*arguments, "--output", "out.csv")
    return pd.read_csv("out.csv", dtype={"plot": str})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, table, rng = tmp_path_factory.mktemp("effects"), naive.survey(80), np.random.default_rng(0)
    plot, u = table.index % 8, rng.uniform(-2, 2, 80)
    z = table["z"] + rng.normal(size=8)[plot] + 2 * np.sin(4 * table["x"]) * table["w"] + u**2
    table = table.assign(z=z, u=u, plot=[f"P{each}" for each in plot], v=0.1)
    table.to_csv(folder / "data.csv", index=False)
    table[:6].assign(plot=["P1", "P2", "new", "new", None, "P1"]).drop(columns="z").to_csv(
        folder / "new.csv", index=False
    )
    table[["x", "y"]][:6].to_csv(folder / "places.csv", index=False)
    options = (
        f"--coords x y --variance 1 --range 0.15 --smoothness 1 --nugget 0.1 --error-variance v --save {folder}/model"
    )
    run("fit", str(folder / "data.csv"), "z ~ varying(w) + s(u) + (1 | plot)", "--no-check-scales", *options.split())
    return folder


@pytest.fixture
def fit(folder, monkeypatch):
    monkeypatch.chdir(folder)
    return kg.load("model")


def test_tables_of_effects(fit):
    for term in ("(1 | plot)", "s(u)"):
        pd.testing.assert_frame_equal(
            written("table", "model", "effects", "--term", term), fit.effects(term).reset_index()
        )
    slopes = written("table", "model", "effects", "--term", "varying(w)")
    np.testing.assert_allclose(slopes, pd.read_csv("data.csv")[["x", "y"]].join(fit.effects("varying(w)")))
    assert run("table", "model", "effects", "--term", "plot").stdout.split()[:6] == ["plot", *COLUMNS, "P0"]
    assert "must be one of" in run("table", "model", "effects", status=2).stderr
    assert "no option" in run("table", "model", "tests", "--sites", "new.csv", status=2).stderr


@pytest.mark.parametrize(("term", "sites"), [("varying(w)", "places.csv"), ("plot", "new.csv"), ("s(u)", "new.csv")])
def test_effects_go_beside_the_new_sites(fit, term, sites):
    expected = pd.read_csv(sites).join(fit.effects(term, sites))
    for words in (("table", "model", "effects", "--sites", sites), ("predict", "model", sites)):
        pd.testing.assert_frame_equal(written(*words, "--term", term), expected)
    assert len(run("table", "model", "effects", "--sites", sites, "--term", term).stdout.splitlines()) == 7
    run("table", "model", "effects", "--term", term, "--sites", sites, "--output", sites, status=2)
    run("predict", "model", sites, "--term", term, "--scale", "original", "--output", "out.csv", status=2)


def test_maps_and_plots_of_a_slope(fit, folder):
    run("predict", "model", "--term", "varying(w)", "--resolution", "0.25", "--output", "slope.tif")
    se = kg.read_raster("slope.tif:se").to_series()
    np.testing.assert_allclose(se, fit.effects("varying(w)", se.index.to_frame(index=False))["se"])
    run("plot", "model", "effects", "--term", "varying(w)", "--sites", "places.csv", "--output", "slope.png")
    assert (folder / "slope.png").read_bytes().startswith(b"\x89PNG")


def test_the_mean_as_a_target(fit):
    predicted = written("predict", "model", "new.csv", "--target", "mean")[COLUMNS]
    np.testing.assert_allclose(predicted, fit.predict("new.csv", "mean"))
    assert not np.allclose(predicted, fit.predict("new.csv", "field"))


def test_options_of_validation_and_of_the_variogram(fit):
    held_out = written("validate", "model", "--folds", "3", "--no-refit")["mean"]
    np.testing.assert_allclose(held_out, fit.cross_validate(3, refit=False).predictions["mean"])
    pd.testing.assert_frame_equal(
        written("table", "model", "variogram", "--bins", "0,0.1,0.3"), fit.variogram([0, 0.1, 0.3])
    )


def arguments_of(*functions):
    return {name for each in functions for name in inspect.signature(each).parameters} - {"self", "analysis", "ax"}


@pytest.mark.parametrize(
    ("command", "functions"),
    [
        ("predict", [kg.Fit.predict, kg.Fit.predict_raster]),
        ("simulate", [kg.Fit.simulate]),
        ("average", [kg.Fit.average]),
        ("validate", [kg.Fit.cross_validate]),
        ("table", [kg.Fit.effects, kg.Fit.variogram, kg.Fit.infill_path, kg.Fit.slope_by_scale]),
        ("plot", KINDS.values()),
    ],
)
def test_every_argument_has_its_option(command, functions):
    offered = {each.name for each in main.commands[command].params}
    offered |= {"new", "template"} if "new_sites" in offered else set()
    assert arguments_of(*functions) <= offered
