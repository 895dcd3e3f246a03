"""kriglet's side of each comparison."""

import numpy as np
import pandas as pd

import kriglet as kg
from kriglet.covariances.process import Process
from kriglet.runtime.threads import single_threaded_blas
from kriglet.solvers.seam import Detail
from kriglet.solvers.system import System

XY = ["x", "y"]


def likelihood(sites, field, truth):
    system = System.set_up(kg.Vecchia(30), sites, np.zeros(len(sites), int), np.zeros(len(sites)), field)

    @single_threaded_blas()
    def work():
        sums = system.sums(Process(truth, dimension=2), system.split(field[:, None]), Detail.VALUE)
        return -(len(sites) * np.log(2 * np.pi) + sums.log_det + sums.gram[0, 0]) / 2

    return work


def fit(sites, covariate, response, smoothness, neighbors):
    table = pd.DataFrame(sites, columns=XY).assign(w=covariate, z=response)
    model = {
        "covariance": kg.Matern(smoothness=smoothness),
        "solver": kg.Vecchia(neighbors) if neighbors else kg.Exact(),
    }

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
