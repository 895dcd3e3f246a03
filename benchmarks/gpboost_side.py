"""GPBoost's side of each comparison. Its range is kriglet's times sqrt(2 smoothness)."""

import logging
from functools import partial

import gpboost
import numpy as np

gpboost.register_logger(logging.getLogger(__name__))  # keeps its remarks out of the tables


def _shape(smoothness):
    if smoothness is None:
        return {"cov_function": "matern_estimate_shape"}
    return {"cov_function": "matern", "cov_fct_shape": smoothness}


def matern_model(sites, smoothness, neighbors):
    approximation = {"gp_approx": "vecchia", "num_neighbors": neighbors} if neighbors else {}
    return gpboost.GPModel(gp_coords=sites, likelihood="gaussian", **_shape(smoothness), **approximation)


def _parameters(truth):
    return np.array([truth["nugget"], truth["variance"], truth["range"] * np.sqrt(2 * truth["smoothness"])])


def _loglik(model, field, truth):
    return -model.neg_log_likelihood(cov_pars=_parameters(truth), y=field)


def likelihood(sites, field, truth):
    return partial(_loglik, matern_model(sites, truth["smoothness"], 30), field, truth)


def fit(sites, covariate, response, smoothness, neighbors):
    return _fit(partial(matern_model, sites, smoothness, neighbors), covariate, response, smoothness)


def _fit(set_up, covariate, response, smoothness):
    def work():
        model = set_up()
        model.fit(y=response, X=np.column_stack([np.ones(len(response)), covariate]))
        nugget, variance, range_, *shape = np.ravel(model.get_cov_pars())
        nu = shape[0] if shape else smoothness
        found = {"nugget": nugget, "variance": variance, "range": range_ / np.sqrt(2 * nu), "smoothness": nu}
        return found | dict(zip(("Intercept", "w"), np.ravel(model.get_coef()), strict=True))

    return work


def predict(sites, field, targets, truth):
    def work():
        model = matern_model(sites, truth["smoothness"], 30)
        model.set_prediction_data(vecchia_pred_type="order_obs_first_cond_obs_only", num_neighbors_pred=30)
        found = model.predict(y=field, gp_coords_pred=targets, cov_pars=_parameters(truth), predict_var=True)
        return np.column_stack([found["mu"], np.sqrt(found["var"])])

    return work


def _tapered_model(sites, smoothness, taper):
    """GPBoost's taper of this shape has mu = 3 in the plane."""
    tapering = {"gp_approx": "tapering", "cov_fct_taper_range": taper["support"], "cov_fct_taper_shape": 1}
    return gpboost.GPModel(gp_coords=sites, cov_function="matern", cov_fct_shape=smoothness, **tapering)


def tapered_likelihood(sites, field, truth, taper, repeat):
    set_up = partial(_tapered_model, sites, truth["smoothness"], taper)
    if not repeat:
        return lambda: _loglik(set_up(), field, truth)
    work = partial(_loglik, set_up(), field, truth)
    work()
    return work


def tapered_fit(sites, covariate, response, smoothness, taper):
    return _fit(partial(_tapered_model, sites, smoothness, taper), covariate, response, smoothness)


def slope_fit(table, smoothness=None):
    """Like kriglet's, the slope varies about the covariate's mean. It keeps its default number of neighbours."""
    centred = (table["w"] - table["w"].mean()).to_numpy()

    def work():
        model = _fit_effects(table, gp_rand_coef_data=centred, **_shape(smoothness))
        nugget, *fields = np.ravel(model.get_cov_pars())
        variances = {"field": fields[0], "effect": fields[len(fields) // 2], "nugget": nugget}
        return variances | {"w": np.ravel(model.get_coef())[1]}

    return work


def group_fit(table, smoothness, inversion):
    """It combines groups with Vecchia's approximation, by way of Laplace's, and with no other."""
    options = {"cov_function": "matern", "cov_fct_shape": smoothness, "matrix_inversion_method": inversion}

    def work():
        model = _fit_effects(table, group_data=table["group"].to_numpy(), **options)
        effect, field, _ = np.ravel(model.get_cov_pars())
        variances = {"field": field, "effect": effect, "nugget": np.ravel(model.get_aux_pars())[0]}
        return variances | {"w": np.ravel(model.get_coef())[1]}

    return work


def _fit_effects(table, **options):
    model = gpboost.GPModel(gp_coords=table[["x", "y"]].to_numpy(), gp_approx="vecchia", **options)
    model.fit(y=table["z"].to_numpy(), X=np.column_stack([np.ones(len(table)), table["w"]]))
    return model


def family_fit(table, family):
    """With its default Vecchia-Laplace approximation."""

    def work():
        likelihood = "bernoulli_logit" if family == "binomial" else family
        model = _fit_effects(table, likelihood=likelihood, cov_function="matern", cov_fct_shape=1.5)
        (variance, range_), (intercept, slope) = np.ravel(model.get_cov_pars()), np.ravel(model.get_coef())
        return {"variance": variance, "range": range_ / np.sqrt(3), "Intercept": intercept, "w": slope}

    return work
