"""Whole fits on meshes, networks and lattices."""

import json
import pickle
from functools import cache

import naive
import nodal
import numpy as np
import pandas as pd
import pytest
import shapely
from click.testing import CliRunner
from matplotlib import colormaps
from matplotlib.figure import Figure
from scipy import spatial, stats

import kriglet as kg
from kriglet.cli.main import main

STAR = [[[0, 0], end] for end in ([1, 0], [0, 1], [-0.6, -0.6])]
GRID = nodal.grid_lattice(9, islands=1)
NAMED = kg.Lattice(
    np.char.add("area ", np.transpose(GRID.adjacency.nonzero()).astype(str)), [f"area {k}" for k in range(82)]
)
MESH = kg.Mesh.polygon(nodal.SQUARE, resolution=0.12)
MODELS = {
    "mesh": {"domain": kg.Medium(MESH, kappa=lambda points: 1 + points[:, 0])},
    "network": {
        "domain": kg.Network(STAR, resolution=0.04),
        "solver": kg.Markov(),
        "covariance": kg.Matern(smoothness=0.8),
    },
    "SAR": {"domain": NAMED, "covariance": kg.SAR(), "solver": kg.Markov()},
    "intrinsic": {"domain": NAMED, "covariance": kg.CAR(intrinsic=True), "nugget": "estimate"},
}


def table_for(name):
    rng, k = np.random.default_rng(0), np.arange(82)
    sites = {"mesh": rng.random((82, 2)), "network": rng.random((82, 1)) * np.array(STAR)[k % 3, 1]}
    sites = sites.get(name, np.c_[k // 9, k % 9] / 9)
    c, error = (
        np.linalg.cholesky(naive.matern(sites, sites, 1, 0.2, 1) + 0.02 * np.eye(82)) @ rng.normal(size=(82, 2))
    ).T
    table = pd.DataFrame({"x": sites[:, 0], "y": sites[:, 1], "id": NAMED.ids, "c": c, "v": 2 * c + error})
    return table.sample(frac=1, random_state=0)


def fit_on(name, formula="v ~ c", table=None, **options):
    coords = ("x", "y") if name in ("mesh", "network") else "id"
    return kg.fit(
        formula, table_for(name)[:70] if table is None else table, **{"coords": coords} | MODELS[name] | options
    )


fitted = cache(fit_on)


@pytest.mark.parametrize("name", MODELS)
def test_a_fit_is_checked_compared_plotted_and_saved(name, tmp_path):
    fit, new = fitted(name), table_for(name)[70:]
    row = fit.coefficients.loc["c"]
    assert fit.converged
    assert row["verdict"] != "not checked"
    assert abs(row["gls"] - 2) < 4 * (row["gls_upper"] - row["gls"]) / 1.96
    assert fit.compare().loc[("c", "GLS"), "estimate"] == row["gls"]
    fit.plot("slope_by_scale", Figure().subplots())
    fit.save(tmp_path / "model")
    for copy in (kg.load(tmp_path / "model"), pickle.loads(pickle.dumps(fit))):
        assert str(copy) == str(fit)
        pd.testing.assert_frame_equal(copy.predict(new), fit.predict(new), rtol=1e-6)


@pytest.mark.parametrize("name", MODELS)
def test_draws_averages_and_folds_agree_with_kriging(name):
    fit, new = fitted(name), table_for(name)[70:]
    predicted, drawn = fit.predict(new), fit.simulate(new, 3000, seed=0)
    assert (abs(drawn.mean(axis=1) - predicted["mean"]) < 0.08 * predicted["se"]).all()
    np.testing.assert_allclose(drawn.std(axis=1), predicted["se"], rtol=0.06)
    assert fit.average(new)["se"].item() == pytest.approx(drawn.mean().std(), rel=0.06)
    alone, left_out = fit.cross_validate(np.r_[2, np.arange(69) % 2], refit=False), fit.cross_validate(refit=False)
    columns = ["mean", "se"]
    np.testing.assert_allclose(alone.predictions[columns][:1], left_out.predictions[columns][:1], rtol=1e-3)


@pytest.mark.parametrize("name", ["mesh", "SAR"])
def test_a_blur_follows_the_domain(name):
    fit = fit_on(name, "v ~ blur(c, 0.2)" if name == "mesh" else "v ~ blur(c, 2)", check_scales=False)
    assert 0.2 < fit.design.iloc[:, 1].std() / table_for(name)["c"].std() < 0.9
    assert fit.predict(table_for(name)[70:]).notna().all(axis=None)


def test_replicates_with_a_persistent_part_and_a_variogram():
    table, rng = table_for("mesh")[:40], np.random.default_rng(1)
    years = pd.concat([table.assign(year=k, v=table["v"] + rng.normal(0, 0.3, 40))[k:] for k in range(3)])
    fit = fit_on("mesh", table=years, replicate="year", persistent=True, check_scales=False)
    assert fit.parameters.loc["persistent_variance", "estimate"] > 0.2
    assert fit.simulate(years[:5], 2, seed=0).notna().all(axis=None)
    assert fit.variogram(4)["fitted"].is_monotonic_increasing


def test_the_intrinsic_car_has_the_likelihood_of_its_contrasts():
    lattice, values = nodal.grid_lattice(6), np.random.default_rng(2).normal(size=36)
    laplacian = np.diag(lattice.adjacency.sum(axis=1)) - lattice.adjacency.toarray()
    table = pd.DataFrame({"id": range(36), "v": values})
    fit = kg.fit("v ~ 1", table, coords="id", domain=lattice, covariance=kg.CAR(intrinsic=True))
    assert fit.parameters.loc["variance", "estimate"] == pytest.approx(values @ laplacian @ values / 35, rel=1e-5)


@pytest.mark.parametrize("solver", [kg.Exact(), kg.Markov()], ids=str)
def test_without_levels_the_intrinsic_car_sums_to_zero_on_each_piece(solver):
    lattice, rng = nodal.archipelago(), np.random.default_rng(5)
    field, design = nodal.autoregression(lattice, 1), np.c_[np.ones(83), rng.normal(size=83)]
    values = design @ [3, 1] + np.linalg.cholesky(field + 0.5 * np.eye(83)) @ rng.normal(size=83)
    table = pd.DataFrame({"id": range(83), "c": design[:, 1], "v": values})
    centred = kg.CAR(intrinsic=True, level_variance=0)
    options = {"covariance": centred, "nugget": "estimate", "solver": solver, "check_scales": False}
    fit = kg.fit("v ~ c", table, coords="id", domain=lattice, **options)
    variance, nugget = fit.parameters["estimate"]
    solved = np.linalg.solve(variance * field + nugget * np.eye(83), design)
    errors = np.linalg.inv(design.T @ solved)
    np.testing.assert_allclose(fit.coefficients["gls"], errors @ solved.T @ values, rtol=1e-5)
    np.testing.assert_allclose(fit.coefficients["se"], errors.diagonal() ** 0.5, rtol=1e-5)
    left = fit.predict(table, target="field")["mean"] - design @ fit.coefficients["gls"]
    np.testing.assert_allclose(nodal.piece_means(lattice) @ left, 0, atol=1e-6)


def test_an_intrinsic_car_without_noise_is_averaged_as_it_is_kriged():
    table = pd.DataFrame({"id": range(83), "v": np.random.default_rng(0).normal(size=83)})
    fit = kg.fit("v ~ 1", table[:80], coords="id", domain=nodal.archipelago(), covariance=kg.CAR(intrinsic=True))
    np.testing.assert_allclose(fit.average(table[79:], by="id")["se"], fit.predict(table[79:])["se"], atol=1e-3)
    assert fit.simulate(table[79:], 1000, seed=0).std(axis=1)[80] == pytest.approx(
        fit.predict(table)["se"][80], rel=0.1
    )


@pytest.mark.parametrize("is_smooth", [False, True])
def test_residuals_too_smooth_for_a_car_are_named_and_by_default_get_a_matern(is_smooth):
    lattice, sites = nodal.grid_lattice(12), np.indices((12, 12)).reshape(2, -1).T
    covariance = naive.matern(sites, sites, 1, 2, 2) if is_smooth else nodal.autoregression(lattice, 1, 0.25)
    values = np.linalg.cholesky(covariance) @ np.random.default_rng(6).normal(size=144)
    table = pd.DataFrame({"id": range(144), "v": values})[5:]
    car, default = (kg.fit("v ~ 1", table, coords="id", domain=lattice, covariance=each) for each in (kg.CAR(), None))
    assert ("smoother than this autoregression" in " ".join(str(car).split())) == is_smooth
    assert isinstance(default.covariance, kg.Matern if is_smooth else kg.CAR | kg.BYM2)
    assert ("one Matérn" in str(default)) == is_smooth


def test_a_large_car_near_its_limit():
    lattice = nodal.grid_lattice(33)
    covariance = nodal.autoregression(lattice, 1, car_dependence=0.2505)
    values = np.linalg.cholesky(covariance) @ np.random.default_rng(3).normal(size=33**2)
    table = pd.DataFrame({"id": range(33**2), "v": values})
    fit = kg.fit("v ~ 1", table, coords="id", domain=lattice, covariance=kg.CAR(), method="ml")
    (variance, dependence, _), mean = fit.parameters["estimate"], fit.coefficients["gls"].item()
    found = stats.Covariance.from_cholesky(np.linalg.cholesky(nodal.autoregression(lattice, variance, dependence)))
    assert "Markov" in str(fit)
    assert fit.loglik == pytest.approx(stats.multivariate_normal(cov=found).logpdf(values - mean), abs=1e-6)
    assert fit.parameters.loc["dependence", "lower"] < 0.2505 < fit.parameters.loc["dependence", "upper"]


@pytest.mark.parametrize(
    ("covariance", "coefficients", "parameters", "loglik"),
    [
        (kg.SAR(), [61.053618, -0.995473, -0.307979], [99.97991, 0.520888, 0], -184.155205),
        (kg.CAR(), [56.046909, -1.028082, -0.295316], [92.64229, 0.161110, 0], -183.419023),
    ],
)
@pytest.mark.parametrize("solver", [None, kg.Markov()])
def test_columbus_agrees_with_spatialreg(real_data, covariance, coefficients, parameters, loglik, solver):
    options = {"covariance": covariance, "solver": solver, "method": "ml", "check_scales": False}
    lattice = kg.Lattice(real_data / "columbus" / "adjacency.csv")
    fit = kg.fit("crime ~ inc + hoval", real_data / "columbus" / "areas.csv", coords="id", domain=lattice, **options)
    np.testing.assert_allclose(fit.coefficients["gls"], coefficients, atol=1e-4, rtol=0)
    np.testing.assert_allclose(fit.parameters["estimate"], parameters, atol=1e-4, rtol=0)
    assert fit.loglik == pytest.approx(loglik, abs=1e-4)


def test_well_inside_a_polygon_the_fit_is_that_of_the_plane():
    rng = np.random.default_rng(4)
    sites = rng.random((70, 2))
    values = np.linalg.cholesky(naive.matern(sites, sites, 1, 0.1, 2) + 0.1 * np.eye(70)) @ rng.normal(size=70)
    table, options = (
        pd.DataFrame(np.c_[sites, values], columns=["x", "y", "v"]),
        {"covariance": kg.Matern(smoothness=2)},
    )
    plane, mesh = (
        kg.fit("v ~ 1", table, coords=("x", "y"), domain=domain, **options)
        for domain in (None, kg.Mesh.polygon(3 * nodal.SQUARE - 1))
    )
    assert mesh._model.nodes.size > 2000  # refined, from about 1,000, for the range
    assert mesh.loglik == pytest.approx(plane.loglik, abs=0.2)
    np.testing.assert_allclose(mesh.parameters["estimate"], plane.parameters["estimate"], rtol=0.08)


def test_the_summary_tells_of_moved_sites_and_a_coarse_mesh():
    table = table_for("network")
    table.loc[3, "y"] += 0.02
    summary = " ".join(
        str(fit_on("network", table=table, covariance=kg.Matern(smoothness=0.5), check_scales=False)).split()
    )
    assert "at most by 0.02 (row 3)" in summary
    assert "the covariance is off by up to about" in summary


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("mesh", {"covariance": kg.Matern(anisotropic=True)}, "Medium"),
        ("mesh", {"covariance": kg.Wendland()}, "must be a Matern"),
        ("mesh", {"covariance": kg.CAR()}, "Lattice"),
        ("mesh", {"solver": kg.Vecchia()}, "Markov"),
        ("mesh", {"solver": kg.Tapered()}, "Markov"),
        ("mesh", {"domain": None, "solver": kg.Markov()}, "needs a Mesh"),
        ("mesh", {"domain": kg.Mesh.polygon(nodal.SQUARE / 2)}, "does not reach rows"),
        ("mesh", {"domain": kg.Medium(MESH, kappa=-1)}, "kappa must be positive"),
        ("mesh", {"domain": kg.Medium(MESH, diffusion=[1, 2, 3])}, "2 by 2 matrix"),
        ("SAR", {"coords": ("x", "y")}, "ids"),
        ("SAR", {"domain": GRID}, "has no area 'area"),
        ("SAR", {"covariance": kg.CAR(dependence=0.3)}, "between -0.26"),
        ("SAR", {"covariance": kg.CAR() + kg.SAR()}, "part of a sum"),
    ],
)
def test_what_a_domain_does_not_admit(name, options, message):
    with pytest.raises(kg.InputError, match=message):
        fit_on(name, **options)


def test_a_new_site_off_the_domain_is_named():
    with pytest.raises(kg.InputError, match="does not reach row far"):
        fitted("mesh").predict(pd.DataFrame({"x": [0.5, 3], "y": 0.5, "c": 0}, ["near", "far"]))


@pytest.mark.parametrize("kind", ["lattice", "network", "polygon"])
def test_the_command_line(kind, tmp_path):
    data, domain, model, output = (str(tmp_path / name) for name in ("data.csv", "domain.geojson", "model", "out.csv"))
    table_for({"polygon": "mesh"}.get(kind, kind)).to_csv(data, index=False)
    options = ["--coords", "x", "y", "--resolution", "0.1", "--no-geographic", "--tolerance", "0.01"]
    if kind == "lattice":
        domain, options = (
            str(tmp_path / "pairs.csv"),
            ["--coords", "id", "--autoregression", "sar", "--nugget", "estimate"],
        )
        pd.DataFrame({"from": NAMED.ids[:-1], "to": NAMED.ids[1:]}).to_csv(domain, index=False)
    else:
        shape = (
            ("MultiLineString", STAR) if kind == "network" else ("Polygon", [nodal.SQUARE[[0, 1, 2, 3, 0]].tolist()])
        )
        (tmp_path / "domain.geojson").write_text(json.dumps(dict(zip(("type", "coordinates"), shape, strict=True))))
    for command in (
        ["fit", data, "v ~ c", f"--{kind}", domain, *options, "--no-check-scales", "--save", model],
        ["predict", model, data, "--output", output],
    ):
        result = CliRunner().invoke(main, command)
        assert result.exit_code == 0, result.output
    assert pd.read_csv(output)[["mean", "v"]].corr().iloc[0, 1] > 0.9


def test_the_command_line_takes_areas_without_neighbours(tmp_path):
    data, pairs = str(tmp_path / "data.csv"), str(tmp_path / "pairs.csv")
    table_for("SAR").to_csv(data, index=False)
    pd.DataFrame({"from": NAMED.ids[:-2], "to": NAMED.ids[1:-1]}).to_csv(pairs, index=False)
    command = ["fit", data, "v ~ c", "--coords", "id", "--no-check-scales"]
    for options, status, words in (
        (["--lattice", pairs, "--ids", data, "--positions", "x", "y"], 0, "1 without neighbours"),
        (["--lattice", pairs], 2, "--ids"),
        (["--ids", data], 2, "--ids needs --lattice"),
    ):
        result = CliRunner().invoke(main, command + options)
        assert result.exit_code == status and words in result.output, result.output


@pytest.mark.parametrize(
    ("name", "sentence", "work"),
    [
        ("network", "finite elements (Lindgren, Rue and Lindström, 2011), on a network of length", "An explicit link"),
        ("SAR", "in each row (Whittle, 1954), on a lattice of 82 areas", "On stationary processes"),
        ("intrinsic", "an intrinsic conditional autoregression, on a lattice", "Biometrika 58"),
    ],
)
def test_the_report_names_the_model_and_its_domain(name, sentence, work, tmp_path):
    fitted(name).report(tmp_path / "page.html", table_for(name)[70:])
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert sentence in page and work in page


def test_no_nugget_is_assumed_where_it_is_fixed_at_zero():
    assert "(the nugget)" not in " ".join(str(fitted("SAR")).split())
    assert "plus independent noise (the nugget)" in " ".join(str(fitted("intrinsic")).split())


def test_a_variogram_says_that_its_distances_do_not_follow_the_domain():
    fitted("network").plot("variogram", ax := Figure().subplots())
    assert ax.get_xlabel().startswith("straight-line distance")


def test_a_raster_is_empty_off_the_domain():
    fit, options = fitted("mesh"), {"resolution": 0.5, "constants": {"c": 0}}
    assert fit.predict_raster(bounds=(0, 0, 2, 1), **options)["mean"].count() == 4
    with pytest.raises(kg.InputError, match="has its centre on the domain"):
        fit.predict_raster(bounds=(5, 5, 6, 6), **options)


def test_a_medium_with_a_smoother_on_other_nodes_is_saved(tmp_path):
    table, path = table_for("mesh")[:40], tmp_path / "model"
    medium = kg.Medium(kg.Mesh.interval(0, 1), kappa=lambda points: 2 + np.sin(9 * points[:, 0]))
    options = {"coords": "x", "covariance": kg.Matern(1, 0.011, 1.5), "nugget": 0.1, "check_scales": False}
    fit = kg.fit("v ~ blur(c, 0.1)", table, domain=medium, **options)
    assert fit._model.nodes.size > 1100
    fit.save(path)
    copy = pickle.loads(pickle.dumps(kg.load(path)))
    pd.testing.assert_frame_equal(copy.predict(table), fit.predict(table), rtol=1e-10)
    assert copy._model.nodes.for_count(500).extent == pytest.approx(3, rel=1e-3)  # on cells that were never seen


@pytest.mark.parametrize(("pairs", "message"), [(GRID.adjacency, "adjacency matrix"), ([(1, 2), 3], "in row 1")])
def test_what_is_no_list_of_pairs(pairs, message):
    with pytest.raises(kg.InputError, match=message):
        kg.Lattice(pairs)


def test_no_holes_may_be_none():
    assert kg.Mesh.polygon(nodal.SQUARE, None).size == pytest.approx(1)


def test_the_sites_decide_whether_geojson_is_in_degrees():
    roads = kg.Network({"type": "MultiLineString", "coordinates": STAR})
    assert roads.for_sites(("lon", "lat")).geographic
    assert roads.for_sites(("x", "y"), geographic=True).geographic
    assert roads.for_sites(("x", "y"), geographic=False).size == pytest.approx(kg.Network(STAR).size)
    with pytest.raises(kg.InputError, match=r"'x' and 'y' are not named so.*geographic=False"):
        fit_on("network", domain=kg.Medium(roads, kappa=2))
    with pytest.raises(kg.InputError, match="need projected coordinates"):
        kg.Medium(roads, kappa=2).for_sites(("lon", "lat"), None)
    too_wide = {"type": "Polygon", "coordinates": [[[0, 0], [360, 0], [360, 50], [0, 50]]]}
    assert kg.Mesh.polygon(too_wide).for_sites(("x", "y")).size == pytest.approx(360 * 50)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: kg.Network(STAR, geographic="no"), "True or False"),
        (lambda: kg.Network(STAR, geographic=True).for_sites(("x", "y"), False), "system is projected"),
        (lambda: kg.Mesh.polygon(nodal.SQUARE, 3), "list of polygons"),
        (lambda: kg.Mesh.sphere(resolution=10**400), "positive length"),
        (lambda: kg.Mesh.interval(0, 10**400), "ends of the interval"),
        (lambda: kg.BYM2(mixing=1.2), "from 0 to 1"),
        (lambda: kg.CAR(level_variance=1), "belongs to the intrinsic"),
        (lambda: kg.CAR(dependence=10**400), "must be a number"),
        (lambda: nodal.discretised(kg.Medium(MESH, kappa=10**400)), "finite numbers"),
        (lambda: nodal.discretised(kg.Medium(MESH, kappa=1e-200)), "must be positive"),
        (lambda: kg.Mesh.polygon(nodal.SQUARE, resolution=1e-320).elements(), "countless nodes"),
        (lambda: kg.Mesh(nodal.SQUARE, [[0, 1, 2]], resolution=1e-320).elements(), "countless nodes"),
        (lambda: kg.Lattice([(1, 2)], pd.DataFrame({"id": [1, 2], "x": 0})), "one column"),
        (lambda: kg.Lattice([(1, 2)], positions=np.eye(2)), "needs ids"),
        (lambda: kg.Lattice([(1, 2)], [1, 2, 3], positions=np.eye(2)), "3 ids, but 2 positions"),
        (lambda: fitted("mesh").predict_raster(resolution=1e-320, constants={"c": 0}), "finer than"),
        (lambda: fitted("mesh").variogram(10**11), "at most"),
        (lambda: fitted("mesh").variogram(directions=10**11), "exceed"),
        (lambda: fitted("mesh").variogram([[1], [2, 3]]), "increasing order"),
        (lambda: fitted("mesh").average(table_for("mesh")[:2], by=[[1], [2, 3]]), "a value for each"),
        (lambda: fitted("mesh").cross_validate([[1, 2]] + [[1]] * 69), "a label for each"),
        (lambda: fitted("SAR").plot("data"), "where the areas lie"),
    ],
)
def test_absurd_arguments_are_named(make, message):
    with pytest.raises(kg.InputError, match=message):
        make()


def test_ids_and_positions_may_be_frames():
    areas = pd.DataFrame({"id": [2, 1], "lat": [50, 51], "lon": [7, 8]})
    lattice = kg.Lattice([(1, 2)], areas[["id"]], positions=areas[["lat", "lon"]])
    assert (lattice.ids, lattice.positions.tolist(), lattice.geographic) == ((2, 1), [[7, 50], [8, 51]], True)


def test_the_command_line_has_an_interval_and_the_globe(tmp_path):
    table_for("mesh").to_csv(data := tmp_path / "data.csv", index=False)
    command = ["fit", str(data), "v ~ 1", "--range", "0.2", "--smoothness", "1.5", "--coords", "x"]
    for options, words in (
        (["--interval", "-1", "1", "--boundary", "dirichlet", "--resolution", "0.05"], "from -1 to 1, the field held"),
        (["--globe"], "must match the domain's coordinates, longitude and latitude"),
        (["--globe", "--tolerance", "1"], "--tolerance needs --mesh or"),
    ):
        assert words in " ".join(CliRunner().invoke(main, command + options).output.split())


def test_new_sites_that_are_moved_onto_a_network_are_told_of():
    new = pd.DataFrame({"x": 0.5, "y": [0, 0.03], "c": 0}, ["on", "off"])
    with pytest.warns(kg.KrigletWarning, match=r"1 of the 2 new sites .* at most 0.03 \(row off\)"):
        predicted = fitted("network").predict(new)
    np.testing.assert_allclose(predicted.loc["off"], predicted.loc["on"])


def test_a_raster_of_a_network_is_as_thin_as_its_cells():
    cells = fitted("network").predict_raster(resolution=0.02, bounds=(0.4, -0.11, 0.6, 0.11), constants={"c": 0})
    assert cells["mean"].count("y").values.tolist() == [1] * 10


def known_fit(domain, table, coords=("x", "y"), covariance=None):
    return kg.fit(
        "v ~ 1", table, coords=coords, domain=domain, covariance=covariance or kg.Matern(1, 0.3, 1), nugget=0.1
    )


def test_averages_over_polygons_keep_to_the_domain():
    square, hole, table = shapely.box(0, 0, 1, 1), shapely.box(0.6, 0.2, 0.9, 0.8), table_for("mesh")
    fit = known_fit(kg.Mesh.polygon(square - hole, resolution=0.15), table[table["x"] < 0.6])
    within, across = fit.average(over=[square - hole, square.buffer(1)]).itertuples()
    assert abs(across.mean - within.mean) < 0.1 * within.se
    with pytest.raises(kg.InputError, match="No polygon overlaps"):
        fit.average(over=hole.buffer(-0.01))

    fit = known_fit(MODELS["network"]["domain"], table_for("network"))
    along = pd.DataFrame({"x": np.linspace(0.2, 0.8, 601)[1::2], "y": 0})
    found, expected = fit.average(over=shapely.box(0.2, -1, 0.8, 1)), fit.average(along, target="field")
    np.testing.assert_allclose(found[["mean", "se"]], expected[["mean", "se"]], rtol=1e-3)


def test_maps_show_a_mesh_and_a_network():
    fitted("mesh").plot("prediction", ax := Figure().subplots())
    assert ax.images[0].get_extent() == pytest.approx((0, 1, 0, 1))
    assert np.isfinite(ax.lines[0].get_xdata()).sum() == 2 * 4
    fitted("network").plot("error", ax := Figure().subplots())
    dots = shapely.points(ax.collections[0].get_offsets())
    assert len(dots) > 1000 and shapely.distance(dots, shapely.MultiLineString(STAR)).max() < 1e-12


def test_a_map_shows_the_near_side_of_a_surface():
    corners = np.vstack([np.diag([2, 2, 1]), -np.diag([2, 2, 1])])
    table = pd.DataFrame(corners, columns=["x", "y", "z"]).assign(v=corners[:, 2])
    fit = known_fit(kg.Mesh(corners, spatial.ConvexHull(corners).simplices), table, ("x", "y", "z"))
    fit.plot("data", ax := Figure().subplots())
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x", "y")
    np.testing.assert_allclose(ax.collections[0].get_facecolor()[-1], colormaps["viridis"](1.0))


def test_a_saved_lattice_is_mapped_on_its_polygons(tmp_path):
    enclave = shapely.box(0.2, 0.2, 0.6, 0.6)
    shapes = [shapely.box(0, 0, 1, 1) - enclave, enclave, *(shapely.box(k, 0, k + 1, 1) for k in (1, 2, 3))]
    table = pd.DataFrame({"id": [3, 0, 1, 2, 2], "v": [4.0, 1, 2, 2, 4]})
    known_fit(kg.Lattice.from_polygons(shapes), table, "id", kg.CAR(1, 0.2)).save(tmp_path / "model")
    fit = kg.load(tmp_path / "model")
    fit.plot("prediction", ax := Figure().subplots())
    np.testing.assert_allclose(ax.collections[0].get_array(), fit.predict({"id": range(5)})["mean"])
    fit.plot("data", ax := Figure().subplots())
    assert ax.collections[0].get_array().tolist() == [1, 2, 3, 4, None]
    outline, hole = map(shapely.LinearRing, ax.collections[0].get_paths()[0].to_polygons())
    assert outline.is_ccw and not hole.is_ccw
