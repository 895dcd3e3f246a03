"""The peers in Python: `python -m features.peers FUNCTION FOLDER`. Each reads its tables, and returns the work."""

import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd


def _read(folder, name):
    """The table, its sites and its design."""
    table = pd.read_csv(folder / f"{name}.csv")
    return table, table[["x", "y"]].to_numpy(), np.column_stack([np.ones(len(table)), table.filter(regex=r"^w\d")])


def _parameters(folder):
    return pd.read_csv(folder / "parameters.csv").iloc[0]


def fit(folder, neighbors=30):
    import gpboost_side

    table, sites, design = _read(folder, "table")
    model = partial(gpboost_side.matern_model, sites, _parameters(folder)["smoothness"], neighbors)
    return lambda: model().fit(y=table.z.to_numpy(), X=design)


def exact_fit(folder):
    return fit(folder, neighbors=None)


def fit_in_time(folder):
    from gpboost_side import gpboost

    table, sites, design = _read(folder, "panel")
    shape = {"cov_function": "matern_space_time", "cov_fct_shape": _parameters(folder)["smoothness"]}
    model = partial(gpboost.GPModel, gp_coords=np.column_stack([table.year, sites]), **shape)
    return lambda: model(gp_approx="vecchia", num_neighbors=30).fit(y=table.z.to_numpy(), X=design)


def _fit_under(folder, response, likelihood):
    from gpboost_side import gpboost

    table, sites, design = _read(folder, "outcomes")
    shape = {"cov_function": "matern", "cov_fct_shape": _parameters(folder)["smoothness"]}
    model = partial(gpboost.GPModel, gp_coords=sites, likelihood=likelihood, gp_approx="vecchia", **shape)
    return lambda: model().fit(y=table[response].to_numpy(), X=design)


def fit_binary(folder):
    return _fit_under(folder, "present", "bernoulli_logit")


def fit_counts(folder):
    return _fit_under(folder, "count", "poisson")


def fit_amounts(folder):
    return _fit_under(folder, "amount", "gamma")


def fit_varying(folder):
    from gpboost_side import gpboost

    table, sites, design = _read(folder, "varying")
    shape = {"cov_function": "matern", "cov_fct_shape": _parameters(folder)["smoothness"]}
    model = partial(gpboost.GPModel, gp_coords=sites, gp_rand_coef_data=table.w2.to_numpy(), **shape)
    return lambda: model(gp_approx="vecchia").fit(y=table.z.to_numpy(), X=design)


def predict(folder):
    """Simple kriging of residuals, which spares it the coefficients' uncertainty."""
    import gpboost_side

    table, sites, design = _read(folder, "table")
    residuals = table.z.to_numpy() - design @ np.linalg.lstsq(design, table.z)[0]
    return gpboost_side.predict(sites, residuals, _read(folder, "new")[1], _parameters(folder))


def field(folder):
    """Its default of 1,000 waves."""
    import gstools

    sites, given = _read(folder, "table")[1], _parameters(folder)
    model = gstools.Matern(dim=2, len_scale=given["range"] * given["smoothness"] ** 0.5, nu=given["smoothness"])
    return lambda: gstools.SRF(model, seed=0)(sites.T)


def read_csv(folder):
    import polars

    return partial(polars.read_csv, folder / "table.csv")


def write_csv(folder):
    return partial(read_csv(folder)().write_csv, folder.parent / "output.csv")


if __name__ == "__main__":
    work = globals()[sys.argv[1]](Path(sys.argv[2]))
    print("ready", flush=True)
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    print(time.perf_counter() - wall, time.process_time() - cpu)
