"""Files of neighbours, slivers, Moran's I, and predictions on a domain's own shapes."""

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
from click.testing import CliRunner

import kriglet as kg
from kriglet.cli.main import main
from kriglet.prediction.validation import moran

SIDE = 7


def squares(gap=0.0):
    cells = [shapely.box(100 * i, 100 * j, 100 * i + 100 - gap, 100 * j + 100 - gap) for i, j in np.ndindex(SIDE, SIDE)]
    return geopandas.GeoDataFrame({"id": [f"a{k}" for k in range(SIDE**2)]}, geometry=cells, crs=28992)


@pytest.fixture(scope="module")
def areas():
    rng, (i, j) = np.random.default_rng(0), np.divmod(np.arange(SIDE**2), SIDE)
    w = rng.normal(size=SIDE**2)
    return pd.DataFrame({"id": squares()["id"], "w": w, "z": w + np.sin(i / 1.5) + j / 4 + rng.normal(0, 0.4, SIDE**2)})


@pytest.fixture(scope="module")
def fit(areas):
    lattice = kg.Lattice.from_polygons(squares(), rule="rook")
    return kg.fit("z ~ w", areas, coords="id", domain=lattice, covariance=kg.CAR(), nugget=0, check_scales=False)


@pytest.mark.parametrize("header", ["4", "0 4 shapes CODE"])
def test_gal_and_gwt_files(tmp_path, header):
    (tmp_path / "a.gal").write_text(f"{header}\n07 1\n9\n5 0\n\n9 2\n07 x\nx 1\n9\n")
    (tmp_path / "a.GWT").write_text(f"{header}\n07 9 0.5\n9 07 0.5\n9 x 2\nx 9 2\n")
    ids, expected = ("07", 5, 9, "x"), [[0, 0, 1, 0], [0, 0, 0, 0], [1, 0, 0, 1], [0, 0, 1, 0]]
    for lattice in (kg.Lattice(tmp_path / "a.gal"), kg.Lattice(tmp_path / "a.GWT", ids)):
        assert (lattice.ids, lattice.adjacency.toarray().tolist(), lattice.repairs) == (ids, expected, ())
    with pytest.raises(kg.InputError, match="states 4 areas, but its pairs name 3"):
        kg.Lattice(tmp_path / "a.GWT")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("from to\n", "first line must be"),
        ("2\n1 2\n2\n2 1\n1\n", "Line 2 gives area 1 2 neighbours, but 1 follow"),
        ("3\n1 1\n2\n2 1\n1\n", "says 3 areas, but 2"),
        ("2\n1 1\n3\n2 0\n", "3 is named as a neighbour"),
    ],
)
def test_a_damaged_gal_file_is_refused(tmp_path, text, message):
    (tmp_path / "a.gal").write_text(text)
    with pytest.raises(kg.InputError, match=message):
        kg.Lattice(tmp_path / "a.gal")


@pytest.mark.parametrize("rule", ["queen", "rook"])
def test_slivers_change_no_neighbours_but_roads_do(rule):
    exact = kg.Lattice.from_polygons(squares(), rule=rule)
    assert exact.adjacency.nnz == 4 * SIDE * (SIDE - 1) + 4 * (SIDE - 1) ** 2 * (rule == "queen")
    for gap, tolerance in ((1e-4, None), (-1e-4, None), (5, 8)):
        found = kg.Lattice.from_polygons(squares(gap), rule=rule, tolerance=tolerance)
        assert (found.adjacency != exact.adjacency).nnz == 0
        assert ("slivers" in "".join(found.repairs)) == (gap > 0)
    assert kg.Lattice.from_polygons(squares(5), rule=rule).adjacency.nnz == 0
    assert kg.Lattice.from_polygons(squares(1e-4), rule=rule, tolerance=0).adjacency.nnz == 0
    with pytest.raises(kg.InputError, match="tolerance must be at least 0"):
        kg.Lattice.from_polygons(squares(), tolerance=-1)


def test_a_tables_predictions_go_onto_the_saved_polygons(fit, areas, tmp_path):
    fit.save(tmp_path / "model")
    rows = areas.iloc[[5, 0, 5]]
    predicted = kg.load(tmp_path / "model").predict(rows, output=tmp_path / "map.gpkg")
    found = geopandas.read_file(tmp_path / "map.gpkg")
    assert found.crs == "EPSG:28992" and found.geom_equals(squares().geometry.iloc[[5, 0, 5]], align=False).all()
    np.testing.assert_allclose(found["mean"], predicted["mean"])


def test_morans_i_against_dense_formulas(fit, areas):
    weights = kg.Lattice.from_polygons(squares(), rule="rook").adjacency.toarray()
    weights /= weights.sum(axis=1, keepdims=True)
    design = np.c_[np.ones(len(areas)), areas.w]
    leave = np.eye(len(areas)) - design @ np.linalg.pinv(design)
    residuals = leave @ np.c_[areas.z, np.random.default_rng(1).normal(size=(len(areas), 20_000))]
    values = (residuals * (weights @ residuals)).sum(axis=0) / (residuals**2).sum(axis=0)
    table = fit.morans_i()
    assert table.loc["least_squares", "moran"] == pytest.approx(values[0])
    assert table.loc["least_squares", ["expected", "sd"]].tolist() == pytest.approx(
        [values[1:].mean(), values[1:].std()], abs=0.003
    )
    assert table.loc["response", "expected"] == pytest.approx(-1 / (len(areas) - 1))
    held_out = fit.residuals("quantile").to_numpy()
    assert table.loc["fit", "moran"] == pytest.approx(held_out @ weights @ held_out / (held_out @ held_out))
    assert table.loc["least_squares", "p"] < 1e-4 and abs(table.loc["fit", "z"]) < 2.5


def test_morans_p_from_few_draws_holds_its_level(areas, monkeypatch):
    monkeypatch.setattr(moran, "_MOST_DRAWS", 4)
    known = {"covariance": kg.BYM2(1, 0.5), "nugget": 0.2, "check_scales": False}
    options = {"coords": "id", "domain": kg.Lattice.from_polygons(squares()), **known}
    fit, rng = kg.fit("z ~ w", areas, **options), np.random.default_rng(0)
    of_fit = moran._of_fit

    def with_a_draw_as_data(*arguments):
        """The mean and deviation of two draws give those draws, and a draw is data for which the model is right."""
        _, mean, sd = of_fit(*arguments[:3], 2, rng)
        return mean + rng.choice([-1, 1]) * sd / np.sqrt(2), *of_fit(*arguments)[1:]

    monkeypatch.setattr(moran, "_of_fit", with_a_draw_as_data)
    rows = pd.DataFrame([fit.morans_i(seed=seed).loc["fit"] for seed in range(300)])
    assert 0.02 < (rows["p"] < 0.05).mean() < 0.085 < (rows["z"] > 1.645).mean()


def test_a_centred_field_gains_nothing_from_fitting_the_mean_exactly(areas):
    options = {"coords": "id", "domain": kg.Lattice.from_polygons(squares()), "check_scales": False, "method": "ml"}
    fits = [kg.fit("z ~ w", areas, covariance=kg.BYM2(0.3, mixing), **options) for mixing in (1 - 1e-4, 1 - 1e-8)]
    assert fits[1].loglik - fits[0].loglik > 4
    assert np.ptp(kg.compare_models(fits, refit=False)["loglik"]) < 0.01


def test_a_network_is_predicted_on_its_own_lines(tmp_path):
    lines = [shapely.LineString([(0, 0), (30, 0), (30, 40)]), shapely.LineString([(30, 0), (55, 0)])]
    geopandas.GeoDataFrame({"name": ["a", "b"]}, geometry=lines, crs=28992).to_file(tmp_path / "rivers.gpkg")
    sites = pd.DataFrame({"x": np.arange(2, 55, 4.0), "y": 0.0}).assign(z=lambda table: np.sin(table.x / 9))
    known = {"covariance": kg.Matern(1, 20, 1.5), "nugget": 0.1, "check_scales": False}
    fit = kg.fit("z ~ 1", sites, coords=("x", "y"), domain=kg.Network(tmp_path / "rivers.gpkg", resolution=2), **known)
    stretches = fit.lines(20)
    assert stretches["line"].tolist() == [0, 0, 0, 0, 1, 1]
    np.testing.assert_allclose([stretches["length"], stretches.length], [[17.5] * 4 + [12.5] * 2] * 2)
    assert stretches.geometry[1].equals(shapely.LineString([(17.5, 0), (30, 0), (30, 5)]))
    middles = fit.predict({"x": [30, 42.5], "y": [5, 0]})
    pd.testing.assert_frame_equal(fit.predict(tmp_path / "rivers.gpkg", output=tmp_path / "lines.csv"), middles)

    assert fit.average(tmp_path / "rivers.gpkg")["mean"].item() == pytest.approx(middles["mean"].mean())

    fit.save(tmp_path / "model")
    words = ["predict", str(tmp_path / "model"), "--resolution", "20", "--output", str(tmp_path / "map.gpkg")]
    assert CliRunner().invoke(main, words, catch_exceptions=False).exit_code == 0
    found = geopandas.read_file(tmp_path / "map.gpkg")
    assert found.crs == "EPSG:28992" and found.geom_equals(stretches).all()
    np.testing.assert_allclose(found["mean"], fit.predict(pd.DataFrame(stretches[["x", "y"]]))["mean"])
    with pytest.raises(kg.InputError, match="length must be above 0"):
        fit.lines(0)
    with pytest.raises(kg.InputError, match="neighbours of a lattice"):
        fit.morans_i()
