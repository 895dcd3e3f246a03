"""What the default loses by choosing the covariance on a sample, against fitting every candidate on all rows.

Errors are those at random new sites and in a square gap. Each is over that of the choice on all rows.
"""

import warnings
from unittest.mock import patch

import click
import numpy as np
import pandas as pd
from plane_waves import matern_field

import kriglet as kg
from kriglet.solvers.vecchia.solver import VecchiaPlan

# Each component's deviation, range and smoothness; then the stretch of x, and the noise's degrees of freedom.
DESIGNS = {
    "one Matérn": ([(1, 0.03, 1)], 1, 1000),
    "slightly anisotropic": ([(1, 0.03, 1)], 1.15, 1000),
    "heavy tails": ([(1, 0.03, 1)], 1, 3),
    "a faint long component": ([(1, 0.005, 1.5), (0.5, 0.1, 1.5)], 1, 1000),
    "three scales": ([(0.6, 0.002, 1.5), (1, 0.012, 2), (1.5, 0.08, 2)], 1, 1000),
}


def simulate(design, sites, seed):
    """The training rows, and test rows that say whether they lie in the gap."""
    (components, stretch, df), rng = DESIGNS[design], np.random.default_rng(seed)
    places = rng.random((sites * 6 // 5, 2))
    field = sum(sd * matern_field(places * [stretch, 1], rng, *shape, waves=2000) for sd, *shape in components)
    table = pd.DataFrame(places, columns=["x", "y"]).assign(z=field + 0.2 * rng.standard_t(df, len(places)))
    table["in_gap"] = (np.abs(places - 0.5) < 0.1).all(axis=1)
    is_held = table["in_gap"] | (np.arange(len(table)) >= sites)
    return table[~is_held], table[is_held]


def outcome(train, test):
    fit = kg.fit("z ~ 1", train, coords=("x", "y"))
    errors = ((fit.predict(test)["mean"] - test["z"]) ** 2).groupby(test["in_gap"]).mean()
    return {"size": len(fit.parameters), "random": errors[False], "gap": errors[True]}


@click.command(help=__doc__)
@click.option("--sites", "sizes", type=int, multiple=True, default=(6000, 30_000), show_default=True)
@click.option("--runs", default=3, show_default=True)
def main(sizes, runs):
    warnings.simplefilter("ignore", kg.KrigletWarning)
    click.echo("| Design | Sites | Same, smaller, larger model | RMSE | In the gap |\n|---|---|---|---|---|")
    for design in DESIGNS:
        for sites in sizes:
            data = [simulate(design, sites, seed) for seed in range(runs)]
            sampled = pd.DataFrame(outcome(*each) for each in data)
            with patch.object(VecchiaPlan, "rough", lambda plan: plan):
                whole = pd.DataFrame(outcome(*each) for each in data)
            signs, ratios = np.sign(sampled["size"] - whole["size"]), (sampled.mean() / whole.mean()) ** 0.5
            counts = ", ".join(str((signs == sign).sum()) for sign in (0, -1, 1))
            click.echo(f"| {design} | {sites:,} | {counts} | {ratios['random']:.4f} | {ratios['gap']:.4f} |")


if __name__ == "__main__":
    main()
