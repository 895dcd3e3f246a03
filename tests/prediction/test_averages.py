import sys

import geopandas
import naive
import numpy as np
import pandas as pd
import pytest
import shapely

import kriglet as kg
from kriglet.prediction import joint
from kriglet.prediction.averages import dense_sums, kriged_sums
from kriglet.solvers.vecchia.gaussian import VecchiaGaussian

XY = ["x", "y"]
TRIANGLE = shapely.Polygon([(0.1, 0.1), (0.6, 0.2), (0.2, 0.7)])
FRAME_AND_ISLAND = shapely.box(0.5, 0.5, 0.9, 0.9) - shapely.box(0.6, 0.6, 0.8, 0.8) | shapely.box(0, 0.9, 0.1, 1)


def grid(side):
    ticks = (np.arange(side) + 0.5) / side
    return pd.MultiIndex.from_product([ticks, ticks], names=XY).to_frame(index=False)


def krige_logs(table, new):
    def field(a, b):
        return naive.matern(a[XY], b[XY], 0.05, 0.15, 1)

    return naive.universal_kriging(
        *(field(table, table) + 0.02 * np.eye(len(table)), field(table, new), field(new, new)),
        *(naive.design_of(table), np.log10(table["v"] + 2), naive.design_of(new)),
    )


@pytest.mark.parametrize("target", ["field", "observation"])
def test_weighted_groups_follow_the_dense_formula(case, either_root, target):
    new = case.new.assign(part=list("bac") * 8, size=np.arange(24.0))
    weights = (new["part"].to_numpy() == np.array([["a"], ["b"], ["c"]])) * new["size"].to_numpy()
    weights /= weights.sum(axis=1, keepdims=True)
    mean, covariance = case.krige(new)
    covariance += case.noise(new) * (target == "observation")

    found = case.fit.average(new, by="part", weights="size", target=target)
    assert found.index.name == "part" and found["sites"].to_dict() == {"a": 8, "b": 7, "c": 8}
    np.testing.assert_allclose(found["mean"], weights @ mean, atol=1e-8)
    np.testing.assert_allclose(found["se"], np.sqrt(np.diag(weights @ covariance @ weights.T)), rtol=either_root)


def test_the_error_of_a_crude_solver_is_owned_up_to():
    table, new = naive.survey(300, smoothness=2.5), grid(12)
    options = {"coords": XY, "covariance": kg.Matern(1, 0.15, 2.5), "nugget": 0.1}
    exact, crude = (kg.fit("z ~ 1", table, solver=solver, **options) for solver in (kg.Exact(), kg.Vecchia(5)))
    truth, found = (fit.average(new, by=new["x"] // 0.25, target="field") for fit in (exact, crude))
    np.testing.assert_allclose(found["mean"], crude.predict(new)["mean"].groupby(new["x"] // 0.25).mean())
    np.testing.assert_allclose(found["se"], np.hypot(truth["se"], found["mean"] - truth["mean"]), rtol=0.05)


def test_an_average_in_an_unseen_replicate():
    table = naive.survey().assign(year=np.arange(120) % 2)
    fit = kg.fit("z ~ 1", table, coords=XY, replicate="year", covariance=kg.Matern(1, 0.15, 1), nugget=0.1)
    with pytest.warns(kg.KrigletWarning, match="not in the data"):
        found = fit.average(pd.DataFrame({"x": 0.5, "y": 0.5, "year": [7, 8]}))
    assert found["se"].item() ** 2 == pytest.approx(1.1 / 2 + fit.coefficients["se"].item() ** 2)


@pytest.mark.parametrize("over", [None, shapely.box(0, 0, 1, 1)], ids=["sites", "area"])
def test_the_original_scale_follows_log_normal_moments(log_fit, over):
    (fit, table), new = log_fit, grid(5)
    mean, covariance = krige_logs(table, new)
    mean, covariance, noise = mean * np.log(10), covariance * np.log(10) ** 2, 0.02 * np.log(10) ** 2
    expected = np.exp(mean + (covariance.diagonal() + noise) / 2)
    deviation = np.sqrt(expected @ np.expm1(covariance + noise * np.eye(25) * (over is None)) @ expected) / 25

    found = fit.average(new, over=over, scale="original", n=20_000).iloc[0]
    assert found["mean"] == pytest.approx(expected.mean() - 2)
    assert found["se"] == pytest.approx(deviation, rel=0.025)
    assert (found["lower"] + found["upper"]) / 2 == pytest.approx(found["mean"], abs=0.3 * deviation)
    for scale in ("original", "model"):
        upper = fit.average(new, over=over, scale=scale)["upper"].item()
        chance = fit.average(new, over=over, scale=scale, threshold=upper)["exceedance"].item()
        assert chance == pytest.approx(0.025)


def test_filled_polygons_agree_with_a_fine_grid(log_fit):
    (fit, table), cells = log_fit, grid(80)
    found = fit.average(over={"triangle": TRIANGLE, "frame": FRAME_AND_ISLAND})
    for name, shape in (("triangle", TRIANGLE), ("frame", FRAME_AND_ISLAND)):
        mean, covariance = krige_logs(table, cells[shapely.contains_xy(shape, cells["x"], cells["y"])])
        assert found.loc[name, "se"] == pytest.approx(np.sqrt(covariance.mean()), rel=0.01)
        assert found.loc[name, "mean"] == pytest.approx(mean.mean(), abs=0.05 * found.loc[name, "se"])


def test_every_form_of_polygons(log_fit):
    fit, new, shapes = log_fit[0], grid(10), [TRIANGLE, shapely.box(0, 0, 0.5, 1)]
    frame = geopandas.GeoDataFrame(geometry=shapes, index=["a", "b"])
    expected = pd.concat(fit.average(new[shapely.intersects_xy(s, new["x"], new["y"])], target="field") for s in shapes)
    for over in (shapes, frame, frame.geometry, frame.__geo_interface__, [s.__geo_interface__ for s in shapes]):
        np.testing.assert_allclose(fit.average(new, over=over), expected, rtol=1e-6)
    assert list(fit.average(new, over=frame.__geo_interface__).index) == ["a", "b"]
    features = frame.__geo_interface__["features"]
    assert list(fit.average(new, over=features).index) == ["a", "b"]
    assert list(fit.average(new, over=features[1]).index) == ["b"]

    with pytest.warns(kg.KrigletWarning, match="1 of the averages"):
        halves = fit.average(new, over=frame, by=new["y"] > 0.7)
    assert halves.loc["b", "sites"].tolist() == [35, 15] and np.isnan(halves.loc[("a", True), "mean"])


def test_polygons_keep_east_first_when_the_fit_names_north_first(log_fit):
    table, new, strip = log_fit[1], grid(10), shapely.box(0, 0, 0.3, 1)
    fit = kg.fit("log10(v + 2) ~ 1", table, coords=["y", "x"], covariance=kg.Matern(0.05, 0.15, 1), nugget=0.02)
    mean = krige_logs(table, new[new["x"] < 0.3])[0].mean()
    assert fit.average(new, over=strip)["mean"].item() == pytest.approx(mean)
    assert fit.average(over=strip)["mean"].item() == pytest.approx(log_fit[0].average(over=strip)["mean"].item())


def test_polygons_in_degrees_are_refused_for_projected_sites_of_unknown_system(log_fit):
    table = log_fit[1].assign(x=lambda t: 180_000 + 1000 * t["x"])
    fit = kg.fit("v ~ 1", table, coords=["x", "y"], covariance=kg.Matern(1, 100, 1), nugget=0.1)
    with pytest.raises(kg.InputError, match="in degrees"):
        fit.average(over=geopandas.GeoDataFrame(geometry=[TRIANGLE], crs=4326))


def test_a_row_that_is_left_out_needs_no_weight(log_fit):
    (fit, table), new = log_fit, grid(2).assign(x=[0.1, np.nan, 0.5, 0.9], people=[1, np.nan, 2, 5])
    expected = np.average(krige_logs(table, new.dropna())[0], weights=[1, 2, 5])
    assert fit.average(new, weights="people")["mean"].item() == pytest.approx(expected)


def test_numbered_groups_from_a_file_are_in_numerical_order(log_fit, tmp_path):
    (fit, table), new = log_fit, grid(2).assign(month=["10", "2", None, "03"])
    new.to_csv(tmp_path / "new.csv", index=False)
    with pytest.warns(kg.KrigletWarning, match="No average includes line 4"):
        found = fit.average(tmp_path / "new.csv", by="month")
    assert list(found.index) == ["2", "03", "10"] and found.index.name == "month"
    np.testing.assert_allclose(found["mean"], krige_logs(table, new)[0][[1, 3, 0]])


def test_polygons_on_the_sphere():
    """Latitude comes first, longitudes run past 180, and a trend in latitude shows how the area is weighted."""
    table = naive.survey().assign(lon=lambda t: 200 + 40 * t["x"], lat=lambda t: 80 * t["y"])
    fit = kg.fit("z ~ lat + w", table, coords=["lat", "lon"], covariance=kg.Matern(1, 1, 1), nugget=0.1)
    frame = geopandas.GeoDataFrame({"w": [3]}, geometry=[shapely.box(-160, 0, -140, 80)], crs=4326)
    latitudes = np.linspace(0, 80, 1001)
    expected = fit.coefficients["gls"] @ [1, np.average(latitudes, weights=np.cos(np.radians(latitudes))), 3]
    assert fit.average(over=frame.to_crs(3857))["mean"].item() == pytest.approx(expected, abs=1e-3)
    assert fit.average(table, over=frame)["sites"].item() == (table["x"] < 0.5).sum()
    with pytest.raises(kg.InputError, match=r"polygons lack .* 'w'"):
        fit.average(over=frame.geometry)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"new": None}, "Give the sites"),
        ({"by": "county"}, "no column 'county'"),
        ({"by": [1, 2]}, "each of the 4 new rows"),
        ({"weights": [1, -1, 1, 1]}, "negative in row 1"),
        ({"weights": [1, 1, np.nan, 1]}, "missing in row 2"),
        ({"over": shapely.box(5, 5, 6, 6)}, "same coordinates"),
        ({"over": shapely.Point(0, 0)}, "it is a Point"),
        ({"over": shapely.Polygon([(0, 0), (1, 1), (1, 0), (0, 1)])}, "Self-intersection"),
        ({"over": "counties.shp"}, "Cannot read counties.shp"),
        ({"over": 3}, "cannot be read"),
        ({"over": []}, "no polygons"),
        ({"over": {"type": "Feature", "geometry": {"type": "Polygn"}}}, "cannot be read"),
        ({"over": {"type": "FeatureCollection", "features": []}}, "no polygons"),
    ],
)
def test_bad_groups(log_fit, options, cause):
    with pytest.raises(kg.InputError, match=cause):
        log_fit[0].average(**{"new": grid(2)} | options)


def test_missing_shapely_is_explained(log_fit, monkeypatch):
    over = TRIANGLE.__geo_interface__
    monkeypatch.setitem(sys.modules, "shapely", None)
    with pytest.raises(kg.InputError, match=r"pip install .*\[geo\]"):
        log_fit[0].average(over=over)


@pytest.fixture
def noisy_fit(monkeypatch):
    monkeypatch.setattr(joint, "LARGEST_EXACT", 0)
    monkeypatch.setattr(dense_sums, "MOST_TARGETS", 0)
    options = {"coords": XY, "covariance": kg.Matern(1, 0.15, 1.5), "nugget": 0.1, "solver": kg.Vecchia(5)}
    sites = naive.survey(300)[XY]
    noisy = kg.RandomField(sites, options["covariance"]).draw(0)[:, 0] + np.random.default_rng(1).normal(0, 0.3, 300)
    return kg.fit("z ~ 1", sites.assign(z=noisy), **options)


def test_a_longer_search_changes_nothing(noisy_fit, monkeypatch):
    new = grid(12)
    usual = noisy_fit.average(new, by=new["x"] // 0.25, target="field")
    monkeypatch.setattr(kriged_sums, "_TOLERANCE", 1e-8)
    other = noisy_fit.average(new, by=new["x"] // 0.25, target="field")
    assert not other.equals(usual)
    np.testing.assert_allclose(other["se"], usual["se"], rtol=0.01)


def test_searches_side_by_side_agree_and_make_no_factors_of_their_own(noisy_fit, monkeypatch, tmp_path):
    new = grid(12)
    together = noisy_fit.average(new, by=new.index // 4, target="field")
    noisy_fit.save(tmp_path / "model")
    counts = []

    def backwards_without_factors(search, pieces, _):
        counts.append(len(pieces))
        with monkeypatch.context() as patch:
            patch.setattr(VecchiaGaussian.factor, "func", lambda _: pytest.fail("A search made a factor."))
            return [search(piece) for piece in pieces[::-1]]

    monkeypatch.setattr(kriged_sums, "_VALUES_AT_ONCE", 1)
    monkeypatch.setattr(kriged_sums, "map_within_memory", backwards_without_factors)
    apart = kg.load(tmp_path / "model").average(new, by=new.index // 4, target="field")
    assert max(counts) > 1
    np.testing.assert_allclose(apart["se"], together["se"], rtol=0.01)
    assert (abs(apart["mean"] - together["mean"]) < 0.05 * together["se"]).all()


def test_unsettled_errors_are_announced(noisy_fit, monkeypatch):
    settled = noisy_fit.average(grid(12), target="field")
    monkeypatch.setattr(kriged_sums, "_MOST_STEPS", 1)
    with pytest.warns(kg.KrigletWarning, match="still falling") as caught:
        assert noisy_fit.average(grid(12), target="field")["se"].item() > settled["se"].item()
    assert caught[0].filename == __file__
