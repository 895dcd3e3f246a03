"""Groups, varying slopes, smooths and offsets, from `kg.fit` to the user's tables, against dense algebra."""

from dataclasses import dataclass
from importlib import resources

import naive
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.interpolate import CubicSpline

import kriglet as kg

XY, FIELD = ["x", "y"], (1, 0.15, 1)
KNOTS = 8


def simulated(count, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.random((count, 2)), columns=XY)
    a, b = rng.integers(8, size=count), rng.integers(5, size=count)
    table = table.assign(a=a, b=np.array(list("pqrst"))[b], w=rng.normal(3, 1, count), o=rng.normal(size=count))
    w = table["w"].to_numpy()
    parts = {
        "z": naive.draw(naive.matern(table[XY], table[XY], *FIELD) + 0.1 * np.eye(count), rng) + 1 + 2 * w,
        "crossed": rng.normal(size=8)[a] + rng.normal(size=5)[b],
        "nested": rng.normal(size=8)[a] + rng.normal(size=(8, 5))[a, b],
        "slopes": rng.normal(size=8)[a] + rng.normal(size=5)[b] * w,
        "varying": (w - 3) * naive.draw(naive.matern(table[XY], table[XY], 1, 0.2, 1), rng),
        "smooth": 2 * np.sin(2 * w) + table["o"],
    }
    return table.assign(**{name: parts["z"] + part * (name != "z") for name, part in parts.items()})


DATA = simulated(130, 0)
# Known groups; new groups, one of them shared by two sites; and a new pair of known labels.
NEW = simulated(8, 1)[[*XY, "w", "o"]].assign(a=[0, 1, 2, 99, 99, 98, 3, 3], b=list("pqrppzzq"))
FORMULAS = {
    "crossed": "w + (1 | a) + (1 | b)",
    "nested": "w + (1 | a/b)",
    "slopes": "w + (1 | a) + (0 + w | b)",
    "varying": "varying(w)",
    "smooth": f"s(w, k={KNOTS}) + offset(o)",
}


def same(left, right, *columns):
    return np.prod([left[name].to_numpy()[:, None] == right[name].to_numpy() for name in columns], axis=0)


def spline_covariance(left, right):
    """The inverse of the curvature penalty on natural splines, integrated numerically, less any line in the data."""
    w = DATA["w"].to_numpy()
    knots = np.quantile(w, np.linspace(0, 1, KNOTS))
    cardinal, fine = CubicSpline(knots, np.eye(KNOTS), bc_type="natural"), np.linspace(w.min(), w.max(), 20_001)
    prior = np.linalg.pinv(cardinal(fine, 2).T @ cardinal(fine, 2), rcond=1e-10, hermitian=True)
    line = np.linalg.lstsq(naive.design_of(DATA, "w"), cardinal(w), rcond=None)[0]

    def basis(table):
        x = table["w"].to_numpy()
        inside = x.clip(w.min(), w.max())
        return cardinal(inside) + (x - inside)[:, None] * cardinal(inside, 1) - naive.design_of(table, "w") @ line

    return basis(left) @ prior @ basis(right).T / np.diag(basis(DATA) @ prior @ basis(DATA).T).mean()


@dataclass
class Dense:
    """The model written out, with the fit's parameters."""

    response: str
    values: pd.Series

    def term(self, name, left, right, unit_on_right=False):
        variance = self.values[f"{name} variance"]
        if name == "s(w)":
            return variance * spline_covariance(left, right)
        if name == "varying(w)":
            shape = self.values[f"{name} range"], self.values[f"{name} smoothness"]
            matrix, centre = naive.matern(left[XY], right[XY], variance, *shape), DATA["w"].mean()
        else:
            matrix, centre = variance * same(left, right, *name[:-1].split("| ")[1].split(":")), 0
        if name.startswith("(1"):
            return matrix
        return (left[["w"]].to_numpy() - centre) * matrix * (1 if unit_on_right else right["w"].to_numpy() - centre)

    @property
    def terms(self):
        return [name.removesuffix(" variance") for name in self.values.index if name.endswith(" variance")]

    def covariance(self, left, right):
        return naive.matern(left[XY], right[XY], *FIELD) + sum(self.term(name, left, right) for name in self.terms)

    def offset(self, table):
        return table["o"].to_numpy() * (self.response == "smooth")

    def system(self, data=DATA):
        covariance = self.covariance(data, data) + 0.1 * np.eye(len(data))
        return covariance, naive.design_of(data, "w"), data[self.response].to_numpy() - self.offset(data)

    def krige(self, cross, prior, new_design, data=DATA):
        covariance, design, response = self.system(data)
        return naive.universal_kriging(covariance, cross, prior, design, response, new_design)

    def predict(self, new, data=DATA):
        prior = self.covariance(new, new) + 0.1 * np.eye(len(new))
        mean, errors = self.krige(self.covariance(data, new), prior, naive.design_of(new, "w"), data)
        return mean + self.offset(new), errors


@pytest.fixture(scope="module")
def fitted(fit_fixed):
    cache = {}

    def fit(case):
        if case not in cache:
            result = fit_fixed(f"{case} ~ {FORMULAS[case]}", DATA)
            cache[case] = result, Dense(case, result.parameters["estimate"])
        return cache[case]

    return fit


def assert_moments(table, mean, errors):
    np.testing.assert_allclose(table[["mean", "se"]].T, [mean, np.sqrt(np.diag(errors))], rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("case", FORMULAS)
def test_likelihood_and_coefficients(fitted, case):
    fit, dense = fitted(case)
    coefficients, errors, loglik = naive.gls(*dense.system())
    assert fit.converged and fit.loglik == pytest.approx(loglik, abs=1e-4)
    assert_moments(fit.coefficients.rename(columns={"estimate": "mean"}), coefficients, errors)


@pytest.mark.parametrize("case", ["crossed", "nested", "slopes", "smooth"])
def test_the_variances_maximise_the_likelihood(fitted, case):
    fit, dense = fitted(case)
    parts = [dense.term(name, DATA, DATA) / dense.values[f"{name} variance"] for name in dense.terms]
    rest, (_, design, response) = naive.matern(DATA[XY], DATA[XY], *FIELD) + 0.1 * np.eye(len(DATA)), dense.system()
    best = optimize.minimize(
        lambda logs: -naive.gls(rest + np.tensordot(np.exp(logs), parts, 1), design, response)[2], [0.0] * len(parts)
    )
    np.testing.assert_allclose(dense.values[[f"{name} variance" for name in dense.terms]], np.exp(best.x), rtol=1e-3)
    assert fit.loglik == pytest.approx(-best.fun, abs=1e-4)


@pytest.mark.parametrize("case", FORMULAS)
def test_predictions_averages_and_draws_in_known_and_new_groups(fitted, case):
    fit, dense = fitted(case)
    mean, errors = dense.predict(NEW)
    assert_moments(fit.predict(NEW), mean, errors)
    assert_moments(fit.predict(NEW, "field"), mean, errors - 0.1 * np.eye(len(NEW)))

    weights = np.array([[0, 0.2, 0.3, 0.5, 0, 0, 0, 0], [0, 0, 0, 0, 0.25, 0.25, 0.25, 0.25]])
    averages = fit.average(NEW, by=np.repeat([0, 1], 4), weights=weights.sum(axis=0))
    np.testing.assert_allclose(averages["mean"], weights @ mean, atol=1e-5)
    np.testing.assert_allclose(averages["se"] ** 2, np.diag(weights @ errors @ weights.T), rtol=2e-3)

    count = 4000
    white = np.linalg.solve(np.linalg.cholesky(errors), fit.simulate(NEW, count, seed=0).to_numpy() - mean[:, None])
    np.testing.assert_allclose(white.mean(axis=1), 0, atol=4 / count**0.5)
    np.testing.assert_allclose(np.cov(white), np.eye(len(NEW)), atol=4 * (2 / count) ** 0.5)


@pytest.mark.parametrize("case", FORMULAS)
def test_leaving_one_row_out(fitted, case):
    fit, dense = fitted(case)
    held_out = fit.cross_validate(refit=False).predictions
    np.testing.assert_allclose(held_out["observed"], DATA[case])
    for row in (0, 57, 129):
        assert_moments(held_out.loc[[row]], *dense.predict(DATA.loc[[row]], DATA.drop(index=row)))


def test_groups_as_folds_score_new_groups(fitted):
    fit, dense = fitted("nested")
    held_out, is_held = fit.cross_validate(DATA["a"], refit=False).predictions, DATA["a"] == 3
    assert_moments(held_out[is_held], *dense.predict(DATA[is_held], DATA[~is_held]))


def test_a_site_without_a_group_is_in_a_new_one_of_its_own(fitted):
    fit, dense = fitted("nested")
    assert_moments(fit.predict(NEW.drop(columns="b")), *dense.predict(NEW.assign(b=list("ABCDEFGH"))))
    mean, errors = dense.predict(NEW.assign(a=100 + NEW.index))
    for new in (NEW.drop(columns=["a", "b"]), NEW.assign(a=np.nan)):
        assert_moments(fit.predict(new), mean, errors)
        assert fit.average(new)["se"].item() == pytest.approx(errors.mean() ** 0.5, rel=1e-3)


@pytest.mark.parametrize(
    ("case", "term", "columns"),
    [("crossed", "(1 | a)", ["a"]), ("nested", "(1 | a:b)", ["a", "b"]), ("slopes", "(0 + w | b)", ["b"])],
)
def test_the_effects_of_groups(fitted, case, term, columns):
    fit, dense = fitted(case)
    groups = DATA[columns].drop_duplicates().sort_values(columns)
    labels = groups[columns[0]] if len(columns) == 1 else groups["a"].astype(str) + ":" + groups["b"]
    assert fit.effects(term).index.tolist() == labels.tolist() and fit.effects(term).index.name == ":".join(columns)
    for new, table in ((groups, fit.effects(term)), (NEW[columns], fit.effects(term, NEW[columns]))):
        prior = dense.values[f"{term} variance"] * same(new, new, *columns)
        assert_moments(table, *dense.krige(dense.term(term, DATA, new, True), prior, np.zeros((len(new), 2))))
        np.testing.assert_allclose(table["upper"] - table["mean"], stats.norm.ppf(0.975) * table["se"])


def test_a_varying_slope_includes_its_constant(fitted):
    fit, dense = fitted("varying")
    for new, table in ((DATA, fit.effects("varying(w)")), (NEW, fit.effects("varying(w)", NEW[XY]))):
        unit = new.assign(w=DATA["w"].mean() + 1)
        cross, prior = dense.term("varying(w)", DATA, unit), dense.term("varying(w)", unit, unit)
        assert_moments(table, *dense.krige(cross, prior, np.tile([0, 1], (len(new), 1))))
    # The slope is what one more unit of the covariate adds to a prediction.
    np.testing.assert_allclose(
        fit.predict(NEW.assign(w=NEW["w"] + 1))["mean"] - fit.predict(NEW)["mean"], table["mean"]
    )


def test_the_curve_of_a_smooth(fitted):
    fit, dense = fitted("smooth")
    beyond, curve = pd.DataFrame({"w": [-2.0, 3.0, 9.0]}), fit.effects("s(w)")
    for new, table in ((curve.reset_index(), curve), (beyond, fit.effects("s(w)", beyond))):
        design = np.column_stack([np.zeros(len(new)), new["w"] - DATA["w"].mean()])
        assert_moments(table, *dense.krige(dense.term("s(w)", DATA, new), dense.term("s(w)", new, new), design))
    assert fit.effects("s(w)", DATA)["mean"].mean() == pytest.approx(0, abs=1e-8)


@pytest.mark.parametrize(("case", "term", "degrees"), [("smooth", "s(w)", 1), ("varying", "varying(w)", 2)])
def test_the_tests_are_likelihood_ratios(fitted, fit_fixed, case, term, degrees):
    formula = f"z ~ {FORMULAS[case].removesuffix(' + offset(o)')}"
    idle = fit_fixed(formula, DATA)
    for fit, dense in (fitted(case), (idle, Dense("z", idle.parameters["estimate"]))):
        covariance, design, response = dense.system()
        statistic = 2 * (fit.loglik - naive.gls(covariance - dense.term(term, DATA, DATA), design, response)[2])
        test = fit.tests.loc[term]
        assert test["df"] == degrees and test["F"] * degrees == pytest.approx(statistic, abs=1e-3)
        mixture = sum(stats.chi2.sf(statistic, each) for each in (degrees, degrees - 1) if each) / 2
        assert test["p"] == pytest.approx(mixture if statistic > 1e-3 else 1, rel=1e-3)
    assert fitted(case)[0].tests.loc[term, "p"] < 1e-4


def test_incomplete_rows_have_no_effect_and_keep_their_place(fitted):
    new = NEW.assign(x=[np.nan, *NEW["x"][1:]], w=np.nan).set_axis(list("abcdefgh"))
    slopes = fitted("varying")[0].effects(new=new)
    assert slopes.index.equals(new.index) and slopes["mean"].isna().tolist() == [True] + [False] * 7
    assert fitted("smooth")[0].effects(new=new).isna().all(axis=None)


def test_an_offset_is_taken_off_the_response_and_put_back(fit_fixed):
    with_offset, moved = fit_fixed("z ~ w + offset(2 * o)", DATA), fit_fixed("z - 2 * o ~ w", DATA)
    assert with_offset.loglik == pytest.approx(moved.loglik)
    np.testing.assert_allclose(with_offset.predict(NEW)["mean"], moved.predict(NEW)["mean"] + 2 * NEW["o"])
    for method in ("compare", "variogram", "infill_path"):
        pd.testing.assert_frame_equal(getattr(with_offset, method)(), getattr(moved, method)())


def test_the_mean_keeps_a_sites_own_effect_and_leaves_out_the_sampling_noise(fit_fixed):
    data = DATA.assign(v=np.random.default_rng(2).uniform(0.05, 0.5, len(DATA)))
    fit = fit_fixed(f"crossed ~ {FORMULAS['crossed']}", data, error_variance="v")
    dense, new = Dense("crossed", fit.parameters["estimate"]), pd.concat([DATA[:4][list(NEW)], NEW], ignore_index=True)
    covariance, design, response = dense.system()
    cross, prior = (dense.covariance(rows, new) + 0.1 * same(rows, new, *XY) for rows in (DATA, new))
    mean, errors = naive.universal_kriging(
        covariance + np.diag(data["v"]), cross, prior, design, response, naive.design_of(new, "w")
    )
    assert_moments(fit.predict(new, "mean"), mean, errors)
    assert fit.average(new, target="mean")["se"].item() == pytest.approx(errors.mean() ** 0.5, rel=1e-3)
    np.testing.assert_allclose(fit.simulate(new, 4000, target="mean", seed=0).var(axis=1), np.diag(errors), rtol=0.1)


def test_moss_against_glmmtmb(real_data):
    formula, options = "log_zinc ~ log_dist + C(year) + (1 | sample/field_dup)", {"method": "ml", "check_scales": False}
    fit = kg.fit(formula, real_data / "moss" / "moss.csv", coords=XY, covariance=kg.Matern(smoothness=0.5), **options)
    assert fit.loglik == pytest.approx(-86.058813, abs=1e-4)
    np.testing.assert_allclose(fit.coefficients["gls"], [9.706024, -0.550206, -0.565306], atol=1e-4)
    names = ["variance", "range", "(1 | sample) variance", "(1 | sample:field_dup) variance", "nugget"]
    expected = [0.268868, 10.7513, 0.029392, 0.033626, 0.0014294]
    np.testing.assert_allclose(fit.parameters.loc[names, "estimate"], expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("(1 | one)", r"\(1 \| one\) has only the group"),
        ("(1 | row)", r"\(1 \| row\) has a group for every row"),
        ("varying(one)", r"varying\(one\) cannot be estimated: one is constant"),
        ("s(one)", "one is constant"),
    ],
)
def test_what_cannot_be_estimated_is_an_error(terms, message):
    with pytest.raises(kg.InputError, match=message):
        kg.fit(f"z ~ {terms}", DATA.assign(one=1, row=DATA.index), coords=XY)


def test_how_a_term_is_named(fitted, fit_fixed):
    fit = fitted("slopes")[0]
    for spelling in ("(1|a)", "1 | a", "a"):
        pd.testing.assert_frame_equal(fit.effects(spelling), fit.effects("(1 | a)"))
    assert len(fitted("smooth")[0].effects(f"s(w, k={KNOTS})")) == 100
    for term in (None, "w", "(1 | b)"):
        with pytest.raises(kg.InputError, match=r"one of '\(1 \| a\)' and '\(0 \+ w \| b\)'"):
            fit.effects(term)
    with pytest.raises(kg.InputError, match="no term such as"):
        fit_fixed("z ~ w", DATA).effects("w")


@pytest.mark.parametrize("case", FORMULAS)
def test_the_infill_path_and_the_comparison_keep_the_terms(fitted, case):
    fit = fitted(case)[0]
    path, gls = fit.infill_path([50, 130]).loc["w"], fit.coefficients.loc["w", "gls"]
    assert path.loc[130, "estimate"] == gls == fit.compare().loc[("w", "GLS"), "estimate"]
    assert abs(path.loc[50, "estimate"] - gls) < 3 * path.loc[50, "se"]


def test_a_refit_smooths_the_covariate_of_a_random_slope_too():
    table = pd.read_csv(resources.files("kriglet") / "simulated_example.csv").assign(g=lambda rows: rows.index % 9)
    options = {"coords": XY, "covariance": kg.Matern(smoothness=1.5)}
    fit = kg.fit("growth ~ rainfall + (0 + rainfall | g) + offset(g / 100)", table, **options)
    refit, afresh = fit.refit_smoothed(), kg.fit(fit.smoothed_formula, table, check_scales=False, **options)
    [smoothed] = refit.coefficients.index[1:]
    assert smoothed.startswith("fractional(rainfall") and f"(0 + {smoothed} | g) variance" in refit.parameters.index
    assert refit.loglik == pytest.approx(afresh.loglik, abs=1e-3)
    np.testing.assert_allclose(refit.predict(table[:5]), afresh.predict(table[:5]), atol=1e-2)


def test_polygons_pass_their_group_to_their_points(fitted):
    import geopandas
    import shapely

    fit, cells = (
        fitted("crossed")[0],
        pd.DataFrame(np.mgrid[0.005:0.4:0.01, 0.005:0.4:0.01].reshape(2, -1).T, columns=XY),
    )
    attributes = pd.DataFrame({"w": 3.0, "a": [1, 99], "b": "p"})
    polygons = geopandas.GeoDataFrame(attributes, geometry=[shapely.box(0, 0, 0.4, 0.4)] * 2)
    expected = fit.average(cells.merge(attributes, how="cross"), by="a", target="field")
    np.testing.assert_allclose(fit.average(over=polygons)[["mean", "se"]], expected[["mean", "se"]], atol=0.01)


def test_a_folder_of_new_sites(fitted, tmp_path):
    fit, new = fitted("nested")[0], NEW.drop(columns="b")
    new.to_parquet(tmp_path / "sites", partition_cols=["a"])
    assert fit.predict(tmp_path / "sites", output=tmp_path / "predicted") == len(new)
    written = pd.concat(map(pd.read_parquet, (tmp_path / "predicted").rglob("*.parquet"))).sort_values("x")
    np.testing.assert_allclose(written[["mean", "se"]], fit.predict(new.sort_values("x"))[["mean", "se"]])


def test_the_regressor_takes_the_terms_as_its_trend(fitted):
    from kriglet.sklearn import KrigingRegressor

    columns, fixed = [*XY, "w", "a", "b"], {"covariance": kg.Matern(*FIELD), "nugget": 0.1}
    data, new = (table[columns].assign(b=table["b"].map(ord)) for table in (DATA, NEW))
    model = KrigingRegressor(XY, trend=FORMULAS["slopes"], **fixed).fit(data, DATA["slopes"])
    np.testing.assert_allclose(model.predict(new, return_std=True), fitted("slopes")[0].predict(NEW)[["mean", "se"]].T)


def cells_of(dataset):
    return dataset[["mean", "se"]].to_dataframe().reset_index()


@pytest.mark.parametrize("case", FORMULAS)
def test_a_raster_map_with_covariates_constants_and_absent_groups(fitted, case):
    import xarray as xr

    fit, axes = fitted(case)[0], {"y": [0.75, 0.25], "x": [0.25, 0.75]}
    rasters = xr.Dataset({"w": (("y", "x"), [[1.0, 2], [3, 4]]), "a": (("y", "x"), [[0, 1], [99, np.nan]])}, axes)
    has_groups = "|" in FORMULAS[case]
    covariates, constants = (
        {name: rasters[name] for name in "wa"[: 1 + has_groups]},
        {"o": 2} if case == "smooth" else {},
    )
    cells = cells_of(fit.predict_raster(rasters["w"], covariates=covariates, constants=constants))
    sites = cells[XY].merge(rasters.to_dataframe().reset_index()).assign(o=2)
    np.testing.assert_allclose(cells[["mean", "se"]], fit.predict(sites)[["mean", "se"]])
    assert cells["mean"].notna().all()


def test_a_raster_map_of_a_slope_needs_only_the_grid(fit_fixed):
    fit = fit_fixed("varying ~ varying(w) + o + (1 | a)", DATA.assign(year=DATA.index % 2), replicate="year")
    mapped = fit.predict_raster(resolution=0.25, term="varying(w)")
    cells = cells_of(mapped)
    assert len(cells) >= 16 and mapped["se"].attrs["long_name"] == "standard error of slope of varying on w"
    np.testing.assert_allclose(cells[["mean", "se"]], fit.effects("varying(w)", cells[XY])[["mean", "se"]])
    for message, options in {
        "Only a varying slope": {"term": "a"},
        "no target": {"term": "w", "target": "field"},
        "no use for 'o'": {"term": "w", "constants": {"o": 1}},
    }.items():
        with pytest.raises(kg.InputError, match=message):
            fit.predict_raster(resolution=0.25, **options)
