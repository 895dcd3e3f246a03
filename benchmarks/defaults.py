"""Time the default fit against one Matérn without the scale check, and the whole Heaton run against GPBoost's.

Real data need KRIGLET_DATA. Run nothing else meanwhile.
"""

import sys
import warnings
from functools import partial
from pathlib import Path

import click
import harness
import numpy as np
import pandas as pd

sys.path.append(str(Path(__file__).parents[1] / "studies"))

from large_fields import matern_on_grid
from real_methods import default, gpboost
from real_sets import Case, split

import kriglet as kg

# Each is a variance, a range as a share of the side, and a smoothness.
SCALES = ((0.5, 0.001, 1.0), (1.0, 0.008, 1.5), (1.5, 0.05, 1.0))
REAL, SIMULATED = ("canopy", "heaton", "argo"), (20_000, 100_000)


def three_scales(sites, seed=0):
    """With a spatial covariate and a little noise, and a fifth as many sites again to predict."""
    random, count, side = np.random.default_rng(seed), sites + sites // 5, 1500
    down, across = np.divmod(random.permutation(side**2)[:count], side)
    table = pd.DataFrame(
        {"x": across / side, "y": down / side, "w": matern_on_grid(side, 0.02, 1, random)[down, across]}
    )
    error = sum(variance**0.5 * matern_on_grid(side, *shape, random)[down, across] for variance, *shape in SCALES)
    table["z"] = 1 + 2 * table["w"] + error + random.normal(0, 0.2, count)
    return Case(table, ("w",), held=(np.arange(count) >= sites,))


def fit(case, **options):
    warnings.simplefilter("ignore", kg.KrigletWarning)
    train = case.folds[0][0]
    return lambda: len(kg.fit(case.formula, train, **case.options, **options).parameters)


def whole_run(case, method):
    [(train, test)] = case.folds
    return partial(method, case, train, test.drop(columns="z"))


def _ratio_row(name, case):
    one = harness.run("defaults.fit", {"case": case, "covariance": kg.Matern(), "check_scales": False})
    chosen = harness.run("defaults.fit", {"case": case})
    times = f"{one.seconds:.2f} s | {chosen.seconds:.2f} s | {chosen.seconds / one.seconds:.1f}"
    return f"| {name} | {(~case.held[0]).sum():,} | {times} | {chosen.megabytes:.0f} |"


def _against_gpboost():
    case = split("heaton-blocks")
    ours = harness.run("defaults.whole_run", {"case": case, "method": default})
    theirs = harness.run_at_best("defaults.whole_run", {"case": case, "method": gpboost})
    for name, run in (("kriglet", ours), ("GPBoost", theirs)):
        rmse = kg.score(case.folds[0][1]["z"], *run.result.T)["rmse"]
        click.echo(f"{name}: {run.seconds:.1f} s on {run.threads} threads, {run.megabytes:.0f} MB, RMSE {rmse:.3f}")
    click.echo(f"ratio {theirs.seconds / ours.seconds:.1f}")


@click.command(help=__doc__)
@click.option("--peer/--no-peer", default=True, help="Whether to run GPBoost too.")
def main(peer):
    click.echo("| Data | Rows | One Matérn | Default | Ratio | Peak MB |\n|---|---|---|---|---|---|")
    for name in REAL:
        click.echo(_ratio_row(f"`{name}`", split(f"{name}-blocks")))
    for sites in SIMULATED:
        click.echo(_ratio_row("three scales", three_scales(sites)))
    if peer:
        _against_gpboost()


if __name__ == "__main__":
    main()
