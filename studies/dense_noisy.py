"""Vecchia's approximation on dense, noisy sites: kriging beside exact kriging, and the parameters' intervals.

    python studies/dense_noisy.py kriging
    python studies/dense_noisy.py intervals [--runs 200]

There are 8,000 random sites in the unit square. The data are exact draws, from a dense Cholesky factor.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import linalg

import kriglet as kg

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import naive

SITES, TARGETS, XY = 8000, 1500, ["x", "y"]
SHAPES = [(0.1, 0.5), (0.08, 1.5), (0.05, 2.5)]  # range and smoothness


def covariance(left, right, range_, smoothness):
    """Half-integer smoothnesses have closed forms, which are far quicker than the Bessel function."""
    r = naive.cdist(left, right) / range_
    return np.exp(-r) * {0.5: lambda: 1, 1.5: lambda: 1 + r, 2.5: lambda: 1 + r + r * r / 3}[smoothness]()


def root_of(field, nugget):
    return linalg.cholesky(field + nugget * np.eye(len(field)), lower=True, overwrite_a=True)


def kriging(gap):
    """With the covariance known. The squared error is that which is expected, given the data."""
    rng = np.random.default_rng(0)
    sites, targets = rng.random((2 * SITES, 2)), rng.random((TARGETS, 2))
    sites = sites[np.linalg.norm(sites - 0.4, axis=1) > gap][:SITES]
    for shape in SHAPES:
        field, cross = covariance(sites, sites, *shape), covariance(sites, targets, *shape)
        for nugget in (0.01, 0.1, 1, 4, 10):
            root = root_of(field, nugget)
            values = root @ rng.standard_normal(SITES)
            white = linalg.solve_triangular(root, np.column_stack([np.ones(SITES), values, cross]), lower=True)
            ones, data, weights = white[:, 0], white[:, 1], white[:, 2:]
            level = ones @ data / (ones @ ones)
            mean = level + (data - level * ones) @ weights
            variance = 1 - np.square(weights).sum(axis=0) + (1 - ones @ weights) ** 2 / (ones @ ones)
            table = pd.DataFrame(sites, columns=XY).assign(z=values)
            fit = kg.fit("z ~ 1", table, coords=XY, covariance=kg.Matern(1, *shape), nugget=nugget)
            found = fit.predict(pd.DataFrame(targets, columns=XY), target="field")
            yield {
                "gap": gap,
                "smoothness": shape[1],
                "nugget": nugget,
                "squared error / exact": 1 + np.mean((found["mean"] - mean) ** 2) / variance.mean(),
                "variance / exact": np.mean(found["se"] ** 2) / variance.mean(),
            }


def intervals(runs):
    rng = np.random.default_rng(0)
    sites = rng.random((SITES, 2))
    for shape, nugget, is_known in [
        (SHAPES[1], 4, True),
        (SHAPES[1], 4, False),
        (SHAPES[1], 0.3, False),
        (SHAPES[0], 1, False),
    ]:
        draws = root_of(covariance(sites, sites, *shape), nugget) @ rng.standard_normal((SITES, runs))
        truth, covers = pd.Series({"variance": 1, "range": shape[0], "nugget": nugget}), []
        for values in draws.T:
            given = kg.Matern(smoothness=shape[1] if is_known else None)
            found = kg.fit("z ~ 1", pd.DataFrame(sites, columns=XY).assign(z=values), coords=XY, covariance=given)
            limits = found.parameters.loc[truth.index]
            covers.append((limits["lower"] < truth) & (truth < limits["upper"]))
        yield {"smoothness": shape[1], "given": is_known, "true nugget": nugget, **pd.DataFrame(covers).mean()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("study", choices=["kriging", "intervals"])
    parser.add_argument("--runs", type=int, default=200)
    options = parser.parse_args()
    rows = [*kriging(0.0), *kriging(0.1)] if options.study == "kriging" else list(intervals(options.runs))
    print(pd.DataFrame(rows).round(3).to_string(index=False))
