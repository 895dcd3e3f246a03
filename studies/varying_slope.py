"""A varying slope under the defaults: its error, its intervals, and the test that it varies.

python studies/varying_slope.py [--runs 20] [--null-runs 200]
"""

import argparse

import numpy as np
import pandas as pd
from plane_waves import matern_field

import kriglet as kg

SLOPES = {
    "Matérn, smoothness 1": lambda sites, rng: 2 + matern_field(sites, rng, 0.15, 1.0),
    "a plane": lambda sites, rng: 1 + 2 * sites.sum(axis=1),
    "a dome": lambda sites, rng: 1 + 64 * np.prod(sites * (1 - sites), axis=1),
    "constant": lambda sites, rng: np.full(len(sites), 2.0),
}


def run(slope, count, seed):
    rng = np.random.default_rng([seed, count])
    sites, covariate = rng.random((count, 2)), rng.normal(size=count)
    truth = SLOPES[slope](sites, rng)
    response = truth * covariate + matern_field(sites, rng, 0.1, 1.0) + 0.5 * rng.normal(size=count)
    table = pd.DataFrame({"x": sites[:, 0], "y": sites[:, 1], "a": covariate, "z": response})
    fit = kg.fit("z ~ varying(a)", table, coords=("x", "y"))
    found = fit.effects("varying(a)")
    return {
        "RMSE": np.sqrt(np.mean((found["mean"] - truth) ** 2)),
        "covers": np.mean((found["lower"] < truth) & (truth < found["upper"])),
        "found to vary": fit.tests.loc["varying(a)", "p"] < 0.05,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--null-runs", type=int, default=200)
    options = parser.parse_args()
    for slope, count, runs in [*((each, 2500, options.runs) for each in SLOPES), ("constant", 200, options.null_runs)]:
        found = pd.DataFrame([run(slope, count, seed) for seed in range(runs)])
        print(f"{slope}, {count} sites, {runs} runs:", found.mean().round(3).to_dict(), flush=True)
