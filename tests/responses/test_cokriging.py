import coregional as dense
import numpy as np
import pandas as pd
import pytest
from coregional import FIELD, NAMES, NOISE

import kriglet as kg
from kriglet.inference.objective import objective_of
from kriglet.model.effects import Setting
from kriglet.solvers.interface import Detail

FORMULAS = ["a ~ u", "b ~ 1", "c ~ 1"]
OPTIONS = {"coords": ["x", "y"], "check_scales": False}
SHORT = kg.Coregional(kg.Matern(range=0.1, smoothness=0.8), FIELD)
LONG = kg.Coregional(kg.Matern(range=0.3, smoothness=1.5), np.outer([1, -0.5, 0.2], [1, -0.5, 0.2]))
MODELS = {
    "two components": [SHORT, LONG],
    "parsimonious": [kg.Coregional(kg.Matern(range=0.1), FIELD, smoothness=(0.6, 1.0, 2.0))],
    "own ranges": [kg.Coregional(kg.Matern(), FIELD, smoothness=(0.6, 1.0, 1.5), range=(0.1, 0.12, 0.2))],
}


@pytest.fixture(scope="module")
def wide():
    table = dense.drawn([SHORT], NOISE, 45, seed=1)
    table.loc[[43, 44], ["x", "y"]] = table.loc[[0, 1], ["x", "y"]].to_numpy()
    gaps = dense.with_gaps(table, seed=2)
    gaps.loc[[0, 1, 43, 44]] = table.loc[[0, 1, 43, 44]]
    return gaps


@pytest.fixture(scope="module")
def fixed(wide):
    return kg.fit(FORMULAS, wide, covariance=[SHORT, LONG], nugget=NOISE, **OPTIONS)


def system(components, nugget, wide):
    table = dense.long(wide, NAMES)
    return table, (
        dense.covariance(components, nugget, table, table),
        dense.design(table, 3),
        table["value"].to_numpy(),
    )


def expected(components, wide, new, noise=NOISE):
    """For long targets, with this matrix between their nuggets and those of the same rows of the data."""
    table, parts = system(components, NOISE, wide)
    cross, among = (dense.covariance(components, noise, new, each) for each in (table, new))
    return dense.cokriged(*parts, cross, among, dense.design(new, 3))


def new_sites(count=6):
    random = np.random.default_rng(5)
    return pd.DataFrame(random.random((count, 3)), 1000 + np.arange(count), ["x", "y", "u"]).assign(year=0)


@pytest.mark.parametrize("solver", [kg.Exact(), kg.Vecchia(200)], ids=str)
@pytest.mark.parametrize("name", MODELS)
def test_likelihood_and_cokriging_match_dense_algebra(wide, name, solver):
    fit = kg.fit(FORMULAS, wide, covariance=MODELS[name], nugget=NOISE, solver=solver, **OPTIONS)
    assert fit.loglik == pytest.approx(dense.loglik(*system(MODELS[name], NOISE, wide)[1], True), abs=1e-7)
    # The rows of the data that lack the response share their nuggets with it.
    new = pd.concat([new_sites(), wide[wide["b"].isna()]])
    for target, noise in (("observation", NOISE), ("field", 0 * NOISE)):
        mean, errors = expected(MODELS[name], wide, new.assign(row=new.index, response=1), noise)
        found = fit.predict(new, target, response="b")
        np.testing.assert_allclose(found[["mean", "se"]].T, [mean, np.sqrt(errors.diagonal())], atol=1e-7)


def test_a_new_observation_where_the_response_was_measured_has_a_nugget_of_its_own(wide, fixed):
    new = wide[wide["a"].notna()].head(8)
    mean, errors = expected([SHORT, LONG], wide, new.assign(row=new.index + 1000, response=0))
    found = fixed.predict(new)["a"]
    np.testing.assert_allclose(found[["mean", "se"]].T, [mean, np.sqrt(errors.diagonal())], atol=1e-7)


@pytest.mark.parametrize("method", ["ml", "reml"])
def test_an_estimate_is_the_maximum_of_the_dense_likelihood(wide, method):
    wide = wide[:43]  # With fewer repeated sites than responses, the plain likelihood has no maximum.
    fit = kg.fit(FORMULAS, wide, covariance=kg.Matern(smoothness=0.5), method=method, **OPTIONS)
    [part], random = fit.covariance, np.random.default_rng(0)

    def loglik(matrix, nugget, range_):
        component = kg.Coregional(kg.Matern(range=range_, smoothness=0.5), matrix)
        return dense.loglik(*system([component], nugget, wide)[1], method == "reml")

    assert fit.converged
    assert fit.loglik == pytest.approx(loglik(part.matrix, fit.nugget, part.shape.range), abs=1e-7)
    for _ in range(10):
        a, b = np.eye(3) + 0.03 * random.standard_normal((2, 3, 3))
        moved = a @ part.matrix @ a.T, b @ fit.nugget.to_numpy() @ b.T, part.shape.range * random.uniform(0.95, 1.05)
        assert loglik(*moved) < fit.loglik


@pytest.mark.parametrize(
    "component",
    [
        kg.Coregional(kg.Matern(anisotropic=True), rank=2),
        kg.Coregional(kg.Matern(anisotropic=True), smoothness="each"),
        kg.Coregional(smoothness="each", range="each"),
    ],
    ids=["rank", "parsimonious", "own ranges"],
)
def test_the_gradient_matches_differences(wide, fixed, component):
    from kriglet.inference.responses.given import given_field, given_nugget
    from kriglet.inference.responses.search import JointSearch
    from kriglet.inference.responses.starts import Starts
    from kriglet.inference.search.space import SearchSpace

    model = fixed._joint.model
    starts = Starts(model, [each.estimate.setting for each in fixed._joint.responses.values()])
    [field, *_], held = given_field(starts, [component])
    start = field | given_nugget(starts, None)[0]
    space = SearchSpace(JointSearch(model, held, priors=False).given(start), model.plan, 1.0)
    position = space.position(start) + 0.2 * np.random.default_rng(0).standard_normal(len(space.free))

    def at(position, detail=Detail.VALUE):
        return objective_of(model.regression, "reml").at(
            model.plan, Setting(space.values(position), space.free), detail
        )

    differences = [
        (at(position + step).value - at(position - step).value) / 2e-5 for step in 1e-5 * np.eye(len(position))
    ]
    np.testing.assert_allclose(at(position, Detail.GRADIENT).gradient, differences, atol=1e-5)


def test_units_and_signs_only_rescale_the_fit():
    data, factors = dense.with_gaps(dense.drawn([SHORT], NOISE, 60, seed=3), seed=4), {"a": 1e-6, "b": -3e7, "c": 1.0}
    plain = kg.fit(FORMULAS, data, **OPTIONS)
    scaled = kg.fit(FORMULAS, data.assign(**{name: data[name] * each for name, each in factors.items()}), **OPTIONS)
    for name, factor in factors.items():
        found, wanted = (each.predict(data, response=name) for each in (scaled, plain))
        np.testing.assert_allclose(found["mean"] / factor, wanted["mean"], atol=1e-4)
        np.testing.assert_allclose(found["se"] / abs(factor), wanted["se"], rtol=1e-4)
    np.testing.assert_allclose(scaled.correlations["estimate"].abs(), plain.correlations["estimate"].abs(), atol=1e-4)
    field = plain.correlations.loc["field", "a", "b"]
    assert 0 < field["lower"] < FIELD[0, 1] < field["upper"] < 1
    assert "field: a and b" in str(plain)
    assert list(plain.coefficients.index) == ["a: Intercept", "a: u", "b: Intercept", "c: Intercept"]


def test_responses_that_share_no_site_still_inform_each_other():
    close = kg.Coregional(kg.Matern(range=0.15, smoothness=1.0), [[1, 0.95], [0.95, 1]])
    data = dense.drawn([close], 0.02 * np.eye(2), 150, seed=6)
    apart = data.assign(a=data["a"].where(data.index < 25), b=data["b"].where(data.index >= 25))
    together, alone = kg.fit(FORMULAS[:2], apart, **OPTIONS), kg.fit(FORMULAS[0], apart, **OPTIONS)
    errors = [(fit.predict(data[25:])["mean"] - data["a"][25:]).std() for fit in (together["a"], alone)]
    assert errors[0] < 0.8 * errors[1]
    assert list(together.correlations.index) == [("field", "a", "b")]


@pytest.mark.parametrize(
    ("formulas", "options", "message"),
    [
        (["a ~ u", "twice ~ 1"], {}, "twice is a multiple of a"),
        (["a ~ 1", "b ~ 1", "both ~ 1"], {}, "both is a combination of a and b"),
        (["a ~ 1", "rare ~ 1"], {}, "response rare: 3 rows are too few"),
        (["a ~ 1", "a ~ u"], {}, "a has two formulas"),
        ([], {}, "a formula for each response"),
        (FORMULAS, {"nugget": 0.1}, "a variance for each, or a matrix"),
        (FORMULAS, {"nugget": -NOISE, "covariance": SHORT}, "no covariance matrix"),
        (FORMULAS, {"covariance": kg.Matern(variance=1)}, "a matrix in place of the variance"),
        (FORMULAS, {"covariance": kg.Wendland()}, "only Matérn"),
        (FORMULAS, {"solver": kg.Tapered()}, "Exact"),
        (FORMULAS, {"family": ["gaussian"]}, "each of the 3 formulas"),
        (FORMULAS[:2], {"covariance": kg.Coregional(matrix=np.ones((2, 2)), smoothness=(0.5, 2))}, "limit is 0.8\\."),
    ],
)
def test_refusals(formulas, options, message):
    data = dense.drawn([SHORT], NOISE, 25, seed=1).eval("twice = 32 + 1.8 * a\nboth = a - b")
    with pytest.raises(kg.InputError, match=message):
        kg.fit(formulas, data.assign(rare=data["c"][:3]), **OPTIONS, **options)


@pytest.mark.parametrize("name", ["two components", "parsimonious"])
def test_few_neighbours_serve_dense_noisy_and_uneven_data(name):
    data, noise = dense.drawn([SHORT], 10 * NOISE, 200, seed=8), 10 * NOISE
    data, new = data.assign(a=data["a"][:25]), new_sites(40)
    fit = kg.fit(FORMULAS, data, covariance=MODELS[name], nugget=noise, solver=kg.Vecchia(10), **OPTIONS)
    table, parts = system(MODELS[name], noise, data)
    targets = new.assign(row=new.index, response=0)
    cross, among = (dense.field_covariance(MODELS[name], targets, each) for each in (table, targets))
    mean, errors = dense.cokriged(*parts, cross, among, dense.design(targets, 3))
    found, se = fit.predict(new, "field", response="a"), np.sqrt(errors.diagonal())
    assert np.mean(np.square((found["mean"] - mean) / se)) < 0.04
    assert 0.98 < np.mean(found["se"] / se) < 1.15


def test_a_term_that_another_formula_lacks_does_not_bias_the_quoted_slope():
    close = [kg.Coregional(SHORT.shape, [[1, 0.95], [0.95, 1]])]
    data = dense.drawn(close, [[0.1, 0.09], [0.09, 0.1]], 60, seed=9).eval("b = b + 0.4 * u")
    fit = kg.fit(FORMULAS[:2], data, covariance=SHORT.shape, **OPTIONS)
    slope = fit.coefficients.loc["a: u"]
    alone = kg.fit(FORMULAS[0], data, covariance=SHORT.shape, **OPTIONS).coefficients.loc["u"]
    assert slope["gls_upper"] < slope["lower"]
    assert list(slope[["estimate", "lower", "upper"]]) == list(alone[["estimate", "lower", "upper"]])
    assert "add it to their formulas" in " ".join(str(fit).split())


def test_all_responses_need_a_threshold_each(fixed):
    with pytest.raises(kg.InputError, match="One threshold cannot serve"):
        fixed.exceedance(new_sites(), 1.0)
    found = fixed.exceedance(new_sites(), {"a": 2, "b": 0, "c": 1})
    np.testing.assert_allclose(found["c"], fixed.exceedance(new_sites(), 1, response="c"))


def test_a_response_has_the_likelihood_of_its_own_data(wide, fixed):
    table = dense.long(wide, NAMES).query("response == 1")
    parts = dense.covariance([SHORT, LONG], NOISE, table, table), np.ones((len(table), 1)), table["value"].to_numpy()
    assert fixed["b"].loglik == pytest.approx(dense.loglik(*parts, True), abs=1e-7)


def test_an_unknown_response_is_refused(fixed):
    with pytest.raises(kg.InputError, match="one of 'a', 'b' and 'c'; got 'd'"):
        fixed.predict(new_sites(), response="d")
    with pytest.raises(kg.InputError, match="several responses"):
        fixed.design  # noqa: B018


def test_a_rival_that_wins_only_on_the_sample_is_fitted_on_all_rows(fixed):
    from kriglet.inference.responses.search import Candidate, JointSearch
    from kriglet.inference.search.ascent import ROUGH_TOLERANCE

    model, given = fixed._joint.model, fixed._joint.estimate.setting.values
    search = JointSearch(model, [each for each in given if each.kind.name == "smoothness"], priors=False)
    best = search.finished(given, resume=False)
    values, bic = best.setting.values, 2 * (search.cost(given) - best.loglik)
    worse = {each: 3 * value if each.kind.name == "range" else value for each, value in values.items()}
    leader = Candidate(values, bic + 5, bic + 5, has_all_rows=True)
    winner, _ = search.ranked(leader, Candidate(worse, bic + 50, bic))
    assert winner.bic == pytest.approx(bic, abs=2 * ROUGH_TOLERANCE)  # what a search of many parameters may leave
    assert search.ranked(leader, Candidate(worse, bic + 50, bic + 50))[0] is leader
