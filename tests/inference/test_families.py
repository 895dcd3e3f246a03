"""Fits with a family, against dense formulas and Monte Carlo."""

from dataclasses import replace

import naive
import nodal
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import kriglet as kg
from kriglet.formula.observations import read_observations
from kriglet.inference import model as model_module
from kriglet.inference.generalised import first_sample
from kriglet.inference.model import Model, Specification
from kriglet.inference.objective import objective_of
from kriglet.inference.search.space import SearchSpace
from kriglet.model.effects import Setting
from kriglet.model.families.names import family_named
from kriglet.prediction.posterior import Posterior, Targets
from kriglet.solvers.interface import Detail

XY = ("x", "y")


def survey(count, seed=0, level=-0.3, variance=1.0):
    """A response of each family, named after it, with the slope 0.6."""
    rng = np.random.default_rng(seed)
    sites, w = rng.random((count, 2)), rng.standard_normal(count)
    eta = level + 0.6 * w + naive.draw(naive.matern(sites, sites, variance, 0.15, 1.5), rng)
    mean, chance, measured = np.exp(eta), special.expit(eta), eta + 0.4 * rng.standard_normal(count)
    limit = np.median(measured).round(2)
    return pd.DataFrame(sites, columns=XY).assign(
        w=w,
        eta=eta,
        group=rng.integers(0, count // 4, count),
        year=rng.integers(0, 3, count),
        poisson=rng.poisson(mean * np.exp(0.3 * rng.standard_normal(count))),
        binomial=1 * (rng.random(count) < chance),
        negative_binomial=rng.negative_binomial(2, 2 / (2 + mean)),
        gamma=rng.gamma(3, mean / 3),
        beta=rng.beta(4 * chance, 4 * (1 - chance)).clip(1e-9, 1 - 1e-9),
        tweedie=rng.gamma(rng.poisson(2 * np.sqrt(mean)), np.sqrt(mean) / 2),
        student=eta + 0.3 * rng.standard_t(3, count),
        measured=measured,
        gaussian=[f"<{limit}" if each < limit else str(each) for each in measured],
    )


def fit(family, table, terms="w", **options):
    usual = {"coords": XY, "covariance": kg.Matern(smoothness=1.5), "check_scales": False}
    return kg.fit(f"{family} ~ {terms}", table, family=family, **usual | options)._analysis


def laplace_poisson(counts, trend, covariance):
    """The log-likelihood, by Newton's method on the whitened effects."""
    values, vectors = np.linalg.eigh(covariance)
    root, white = vectors * np.sqrt(values.clip(0)), np.zeros(len(counts))
    for _ in range(40):
        mean = np.exp(trend + root @ white)
        hessian = np.eye(len(counts)) + root.T * mean @ root
        step = np.linalg.solve(hessian, root.T @ (counts - mean) - white)
        white += step / max(1, np.abs(root @ step).max())
    return stats.poisson.logpmf(counts, mean).sum() - white @ white / 2 - np.linalg.slogdet(hessian)[1] / 2


def assert_is_laplace(found, table, covariance, tolerance):
    """The coefficients must maximise it, determinant and all."""
    coefficients, root, design = (
        found.estimate.coefficients,
        found.estimate.covariance_root,
        found.model.observations.design,
    )

    def loglik(step):
        return laplace_poisson(table["poisson"].to_numpy(), design @ (coefficients + step), covariance)

    assert found.loglik == pytest.approx(loglik(0), abs=tolerance)
    for step in 0.01 * root.T:
        assert abs(loglik(step) - loglik(-step)) / 0.02 < max(tolerance, 1e-3)


@pytest.mark.parametrize("solver", [kg.Exact(), kg.Vecchia(99)], ids=str)
@pytest.mark.parametrize("case", ["plain", "repeats", "groups", "slope", "years", "persistent"])
def test_the_likelihood_is_laplaces_with_each_effect(case, solver):
    table, terms, options = survey(80), "w", {}
    if case in ("repeats", "persistent"):
        table[["x", "y"]] = np.resize(table[["x", "y"]][:20], (80, 2))
    if case in ("years", "persistent"):
        table["year"] = np.arange(80) // 20
        options = {"replicate": "year", "persistent": case == "persistent" and kg.Matern(0.3, 0.4, 0.5)}
    terms += {"groups": " + (1 | group)", "slope": " + varying(w)"}.get(case, "")
    found = fit("poisson", table, terms, covariance=kg.Matern(0.8, 0.2, 1.5), method="ml", solver=solver, **options)
    value, sites = found.parameters["estimate"], table[["x", "y"]].to_numpy()

    def same(column):
        return np.equal.outer(*[table[column].to_numpy()] * 2)

    covariance = naive.matern(sites, sites, 0.8, 0.2, 1.5) * (same("year") if options else 1)
    covariance += value["nugget"] * np.eye(80)
    if case == "groups":
        covariance += value["(1 | group) variance"] * same("group")
    if case == "slope":
        shape = (value[f"varying(w) {name}"] for name in ("variance", "range", "smoothness"))
        covariance += naive.matern(sites, sites, *shape) * np.outer(*[table["w"] - table["w"].mean()] * 2)
    if case == "persistent":
        covariance += naive.matern(sites, sites, 0.3, 0.4, 0.5) + value.get("persistent_nugget", 0) * same("x")
    assert_is_laplace(found, table, covariance, 1e-5)


@pytest.mark.parametrize("solver", [kg.Exact(), kg.Markov()], ids=str)
def test_the_likelihood_is_laplaces_on_a_lattice(solver):
    lattice, table = nodal.grid_lattice(7), survey(98).assign(id=np.arange(98) % 49)
    model = {"domain": lattice, "coords": "id", "covariance": kg.CAR(), "solver": solver, "method": "ml"}
    value = (found := fit("poisson", table, **model)).parameters["estimate"]
    areas = nodal.autoregression(lattice, value["variance"], value["dependence"])
    assert_is_laplace(found, table, np.tile(areas, (2, 2)) + value["nugget"] * np.eye(98), 1e-3)


def assert_gradient_is_right(found):
    model, setting = found.model, found.estimate.setting
    space = SearchSpace(model.parameters, model.plan, model.regression.residual_variance, model.regression.starts)
    objective = objective_of(model.regression, model.specification.method)
    usual = space.position({})

    def at(position, detail):
        return objective.at(model.plan, replace(setting, values=space.values(position), free=space.free), detail)

    steps = 0.01 * np.diag(np.where(space.is_linear, usual, 1))
    moves = [at(usual + step, Detail.GRADIENT).value - at(usual - step, Detail.GRADIENT).value for step in steps]
    np.testing.assert_allclose(2 * steps @ at(usual, Detail.GRADIENT).gradient, moves, rtol=2e-3, atol=1e-4)


@pytest.mark.parametrize(("method", "solver"), [("ml", kg.Exact()), ("reml", kg.Vecchia(20))], ids=str)
@pytest.mark.parametrize(
    "family", ["poisson", "binomial", "negative_binomial", "gamma", "beta", "tweedie", "student", "gaussian"]
)
def test_each_family_has_the_gradient_of_its_likelihood_and_finds_the_slope(family, method, solver):
    found = fit(family, survey(200), method=method, solver=solver)
    slope = found.coefficients.loc["w"]
    assert found.estimate.converged
    assert abs(slope["estimate"] - 0.6) < 3 * slope["se"] < 0.7
    assert_gradient_is_right(found)


@pytest.mark.parametrize("terms", ["w + (1 | group)", "s(w) + (1 | year)", "varying(w)"])
def test_the_gradient_with_further_effects(terms):
    assert_gradient_is_right(fit("negative_binomial", survey(300), terms, solver=kg.Vecchia(15), method="ml"))


def test_the_gradient_on_a_mesh():
    model = {"domain": kg.Mesh.polygon(nodal.SQUARE, resolution=0.12), "covariance": kg.Matern(smoothness=1)}
    assert_gradient_is_right(fit("gamma", survey(150), solver=kg.Markov(), **model))


@pytest.mark.parametrize("smoothness", [0.5, 2.5, 10])
def test_vecchia_is_near_the_exact_fit_however_heavy_the_noise(smoothness):
    table, covariance = survey(700), kg.Matern(1, 0.2 / np.sqrt(smoothness), smoothness)
    exact, near = (fit("binomial", table, covariance=covariance, solver=each) for each in (kg.Exact(), kg.Vecchia()))
    assert near.loglik == pytest.approx(exact.loglik, abs=0.4)
    gaps = (near.coefficients["estimate"] - exact.coefficients["estimate"]) / exact.coefficients["se"]
    assert gaps.abs().max() < 0.05
    np.testing.assert_allclose(near.coefficients["se"], exact.coefficients["se"], rtol=0.03)


@pytest.mark.parametrize(
    "case", ["scattered groups", "compact groups", "region groups", "slope", "stations", "moving sites"]
)
def test_vecchia_is_near_the_exact_likelihood_with_further_effects(case):
    table, terms, persistent = survey(600), "w", None
    if side := {"compact groups": 8, "region groups": 3}.get(case):
        table["group"] = 10 * (side * table["x"]).astype(int) + (side * table["y"]).astype(int)
    if case == "stations":
        table = table.iloc[np.arange(600) // 4].assign(year=np.arange(600) % 4, poisson=table["poisson"].to_numpy())
    if "groups" in case or case == "slope":
        terms = "varying(w)" if case == "slope" else "w + (1 | group)"
    else:
        persistent = kg.Matern(smoothness=1.5)
    rows = read_observations(f"poisson ~ {terms}", table, coords=XY, replicate="year" if persistent else None)
    field, family = kg.Matern(smoothness=1.5), family_named("poisson")
    model = Model(Specification(kg.Plane(), field, 0.0, kg.Vecchia(), "reml", persistent, family=family), rows)
    space = SearchSpace(model.parameters, model.plan, 2.0)
    setting = Setting(space.values(list(space.starts())[2]), space.free)
    near, exact = (
        objective_of(each.regression, "reml").at(each.plan, setting, Detail.INFORMATION)
        for each in (model, model.changed(solver=kg.Exact()))
    )
    gap = near.gradient - exact.gradient
    assert near.value == pytest.approx(exact.value, abs=2.5)
    assert gap @ np.linalg.solve(exact.information, gap) < 0.3  # the squared move of the estimates, in standard errors


def importance_sample(log_density, covariance, design, count=60_000):
    """Draws of the linear predictor under a flat prior on the coefficients, their weights, and the log evidence."""
    rows, terms = design.shape
    root = np.hstack([np.linalg.cholesky(covariance), design])

    def log_posterior(white):
        return log_density(white @ root.T).sum(axis=-1) + stats.norm.logpdf(white[..., :rows]).sum(axis=-1)

    start = optimize.minimize(lambda white: -log_posterior(white), np.zeros(rows + terms))
    centre, shape = start.x, start.hess_inv
    for seed in range(3):
        proposal = stats.multivariate_t(centre, shape, df=30, seed=seed)
        logs = log_posterior(draws := proposal.rvs(count if seed == 2 else count // 4)) - proposal.logpdf(draws)
        weights = special.softmax(logs)
        centre, shape = weights @ draws, np.cov(draws.T, aweights=weights)
    return draws @ root.T, weights, special.logsumexp(logs) - np.log(count)


@pytest.mark.parametrize(("family", "level"), [("poisson", -0.3), ("binomial", -0.5), ("gaussian", 0.0)])
def test_the_posterior_and_the_restricted_likelihood_are_those_of_monte_carlo(family, level):
    table, nugget = survey(24, seed=2, level=level), 0.2 * (family != "binomial")
    found = fit(family, table, "1", covariance=kg.Matern(2, 0.15, 1.5), nugget=nugget)
    rows, sites = found.model.observations, table[["x", "y"]].to_numpy()
    log_density = {
        "poisson": lambda eta: rows.response * eta - np.exp(eta) - special.gammaln(rows.response + 1),
        "binomial": lambda eta: rows.response * eta - np.logaddexp(0, eta),
        "gaussian": lambda eta: np.where(
            rows.censoring, *(each(rows.response, eta, nugget**0.5) for each in (stats.norm.logcdf, stats.norm.logpdf))
        ),
    }[family]
    covariance = naive.matern(sites, sites, 2, 0.15, 1.5) + nugget * (family == "poisson") * np.eye(24)
    draws, weights, evidence = importance_sample(log_density, covariance, rows.design)
    mean = weights @ draws
    deviation = np.sqrt(weights @ np.square(draws - mean))
    posterior = Posterior(*found.working, keeps_nugget=family == "poisson")
    ours, variance = posterior.moments(Targets.of(found.model, rows))
    assert np.abs((ours - mean) / deviation).max() < 0.04
    np.testing.assert_allclose(np.sqrt(variance), deviation, rtol=0.05)
    if family != "binomial":  # Single trials keep Laplace's approximation.
        assert found.loglik == pytest.approx(evidence, abs=0.05)


def test_gross_outliers_hardly_move_students_fit():
    table = survey(300)
    spoilt = table["measured"] + 8 * np.where(np.arange(300) % 20, 0, (-1.0) ** (np.arange(300) // 20))
    errors = []
    for found in (
        fit("gaussian", table.assign(gaussian=table["measured"])),
        fit("student", table.assign(student=spoilt)),
    ):
        mean = Posterior(*found.working).moments(Targets.of(found.model, found.model.observations))[0]
        errors.append(np.sqrt(np.mean(np.square(mean - table["eta"]))))
    assert errors[1] < 1.15 * errors[0]


@pytest.mark.parametrize(("family", "has_nugget"), [("poisson", True), ("binomial", False), ("gamma", False)])
def test_only_counts_get_a_nugget_by_default(family, has_nugget):
    assert ("nugget" in fit(family, survey(80)).parameters["lower"].dropna()) == has_nugget


def test_a_delta_model_is_two_fits_and_only_the_amount_has_the_offset():
    table = survey(150).assign(delta_gamma=lambda rows: rows["gamma"] * rows["binomial"], effort=lambda rows: rows["x"])
    both = fit("delta_gamma", table, "w + offset(effort)")
    presence, amount = fit("binomial", table), fit("gamma", table[table["binomial"] > 0], "w + offset(effort)")
    assert both.loglik == pytest.approx(presence.loglik + amount.loglik, abs=1e-4)
    for name, part in ("presence", presence), ("positive", amount):
        expected = part.coefficients.loc["w", "estimate"]
        assert both.coefficients.loc[f"{name}: w", "estimate"] == pytest.approx(expected, rel=1e-3)


def test_what_a_family_cannot_take_is_refused():
    with pytest.raises(kg.InputError, match="only a Gaussian response"):
        fit("poisson", survey(40), solver=kg.Tapered())
    with pytest.raises(kg.InputError, match="error_variance"):
        fit("poisson", survey(40), error_variance="gamma")


def test_counts_without_any_structure_have_the_errors_of_a_plain_regression():
    table = survey(150).assign(poisson=np.random.default_rng(0).binomial(4, 0.5, 150))
    found = fit("poisson", table, "1", covariance=kg.Matern(1e-9, 0.1, 1.5), nugget=0)
    assert found.coefficients.loc["Intercept", "se"] == pytest.approx(table["poisson"].sum() ** -0.5, rel=0.01)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_a_field_that_separates_the_zeros_stays_finite(family):
    table = survey(120).assign(**{family: lambda rows: 1 * (rows["x"] > (0.5 if family == "binomial" else 0.97))})
    found = fit(family, table)
    assert found.parameters.loc["variance", "estimate"] < 401
    assert np.abs(found.estimate.working.held_out_mean).max() < 100


def test_a_link_whose_range_the_fit_would_leave_is_named():
    with pytest.raises(kg.InputError, match=r"identity link.* Use the log link"):
        fit("poisson", survey(60, level=-1), link="identity")


def test_a_search_from_a_sample_ends_where_the_usual_one_does(monkeypatch):
    usual = fit("poisson", table := survey(280))
    for module in (first_sample, model_module):
        monkeypatch.setattr(module, "SAMPLED_ROWS", 100)
    monkeypatch.setattr(first_sample, "_ROWS_IN_PATCH", 10)
    assert fit("poisson", table).loglik == pytest.approx(usual.loglik, abs=1e-3)
