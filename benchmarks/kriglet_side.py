"""kriglet's side of each comparison."""

from functools import partial

import numpy as np
import pandas as pd

import kriglet as kg
from kriglet.covariances.process import Process
from kriglet.runtime.threads import single_threaded_blas
from kriglet.solvers.interface import Detail
from kriglet.solvers.system import System

XY = ["x", "y"]


def _system(solver, sites, field):
    return System.set_up(solver, sites, np.zeros(len(sites), int), np.zeros(len(sites)), field)


@single_threaded_blas()
def _loglik(system, field, truth):
    sums = system.sums(Process(truth, dimension=2), system.split(field[:, None]), Detail.VALUE)
    return -(len(field) * np.log(2 * np.pi) + sums.log_det + sums.gram[0, 0]) / 2


def likelihood(sites, field, truth):
    return partial(_loglik, _system(kg.Vecchia(30), sites, field), field, truth)


def fit(sites, covariate, response, smoothness, neighbors):
    return _fit(sites, covariate, response, smoothness, kg.Vecchia(neighbors) if neighbors else kg.Exact())


def _fit(sites, covariate, response, smoothness, solver):
    table = pd.DataFrame(sites, columns=XY).assign(w=covariate, z=response)
    model = {"covariance": kg.Matern(smoothness=smoothness), "solver": solver}

    def work():
        found = kg.fit("z ~ w", table, coords=XY, method="ml", check_scales=False, **model)
        return pd.concat([found.coefficients, found.parameters])[["estimate", "lower", "upper"]].to_dict("index")

    return work


def predict(sites, field, targets, truth):
    table, new = pd.DataFrame(sites, columns=XY).assign(z=field), pd.DataFrame(targets, columns=XY)
    covariance = kg.Matern(truth["variance"], truth["range"], truth["smoothness"])

    def work():
        found = kg.fit("z ~ 0", table, coords=XY, covariance=covariance, nugget=truth["nugget"], solver=kg.Vecchia(30))
        return found.predict(new)[["mean", "se"]].to_numpy()

    return work


def default_map(folds, covariates, **options):
    formula = f"z ~ {' + '.join(covariates) or 1}"
    return lambda: np.vstack([kg.fit(formula, train, **options).predict(test)[["mean", "se"]] for train, test in folds])


def _tapered(taper, likelihood):
    return kg.Tapered(kg.Wendland(support=taper["support"], smoothness=1.5, mu=taper["mu"]), likelihood)


def tapered_likelihood(sites, field, truth, taper, repeat):
    set_up = partial(_system, _tapered(taper, "one-taper"), sites, field)
    if not repeat:
        return lambda: _loglik(set_up(), field, truth)
    work = partial(_loglik, set_up(), field, truth)
    work()
    return work


def tapered_fit(sites, covariate, response, smoothness, taper, likelihood):
    return _fit(sites, covariate, response, smoothness, _tapered(taper, likelihood))
