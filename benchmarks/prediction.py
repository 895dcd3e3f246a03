"""The accuracy of simulation, averages and leave-one-out under Vecchia's approximation."""

from unittest import mock

import numpy as np
import pandas as pd

import kriglet as kg
from kriglet.prediction import joint

XY = ["x", "y"]
# Range, smoothness and nugget.
FIELDS = [(0.1, 0.5, 0.1), (0.1, 1.5, 0.1), (0.1, 1.5, 1), (0.05, 2.5, 1e-4), (0.3, 8, 0.1)]


def scattered(count, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).random((count, 2)), columns=XY)


def fits(sites, range_, smoothness, nugget, solvers):
    options = {"coords": XY, "covariance": kg.Matern(1, range_, smoothness), "nugget": nugget, "check_scales": False}
    table = sites.assign(z=kg.fit("x ~ 1", sites[:30], **options).simulate(sites, conditional=False, seed=1)[0])
    return [kg.fit("z ~ 1", table, solver=solver, **options) for solver in solvers]


def squares(sites, across):
    return np.floor(sites["x"] * across) * across + np.floor(sites["y"] * across)


def span(ratios):
    return f"{ratios.min():.3f}-{ratios.max():.3f}"


def accuracy(field):
    ticks = (np.arange(40) + 0.5) / 40
    grid = pd.MultiIndex.from_product([ticks, ticks], names=XY).to_frame(index=False)
    parts = pd.concat([grid.assign(part=squares(grid, 4)), grid.assign(part=-1)])
    sites = scattered(2000).query("(x - 0.4)**2 + (y - 0.4)**2 > 0.15**2")
    exact, vecchia = fits(sites, *field, [kg.Exact(), kg.Vecchia()])
    truth = exact.average(parts, by="part", target="field")
    with mock.patch.object(joint, "LARGEST_EXACT", 0):
        found = vecchia.average(parts, by="part", target="field")
        draws = vecchia.simulate(grid, 400, target="field", seed=0)
    return {
        "draws' sd / se": (draws.std(axis=1) / vecchia.predict(grid, target="field")["se"]).mean(),
        "average's se / its true error": span(found["se"] / np.hypot(truth["se"], found["mean"] - truth["mean"])),
        "median se / exact se": (found["se"] / truth["se"]).median(),
        "leave-one-out CRPS / exact": vecchia.cross_validate().scores["crps"] / exact.cross_validate().scores["crps"],
    }


if __name__ == "__main__":
    print(pd.DataFrame(map(accuracy, FIELDS), FIELDS).round(3).to_string())
