"""Time kriglet and GPBoost on the same models, and check that they agree. Run nothing else meanwhile."""

from functools import partial

import click
import harness
import numpy as np

import kriglet as kg
from kriglet.scenarios.scenario import RandomField


def simulate(count, smoothness):
    rng = np.random.default_rng(count)
    sites, truth = rng.random((count, 2)), {"variance": 1.0, "range": 0.04, "smoothness": smoothness, "nugget": 0.05}
    field = RandomField(sites, kg.Matern(1.0, truth["range"], smoothness)).draw(rng)[:, 0]
    return rng, sites, field + rng.normal(0, truth["nugget"] ** 0.5, count), truth


def likelihood(smoothness):
    _, sites, field, truth = simulate(100_000, smoothness)

    def agreement(ours, theirs):  # the two order the sites differently
        return f"log-likelihoods {ours:.0f} and {theirs:.0f}"

    return "likelihood", {"sites": sites, "field": field, "truth": truth}, agreement


def fit(count, smoothness, neighbors):
    rng, sites, field, _ = simulate(count, smoothness or 1.2)
    covariate = rng.normal(size=count)

    def agreement(ours, theirs):
        gaps = []
        for name, row in ours.items():
            if name in theirs and row["upper"] > row["lower"]:
                scale = np.log if name in ("variance", "range", "smoothness") else float
                se = (scale(row["upper"]) - scale(row["lower"])) / 3.92
                gaps.append(abs(scale(row["estimate"]) - scale(theirs[name])) / se)
        return f"estimates within {max(gaps):.2f} standard errors"

    data = {"sites": sites, "covariate": covariate, "response": 1 + 2 * covariate + field}
    return "fit", data | {"smoothness": smoothness, "neighbors": neighbors}, agreement


def predict():
    rng, sites, field, truth = simulate(100_000, 1.2)

    def agreement(ours, theirs):
        return f"means and errors within {np.abs(ours - theirs).max():.0e}"

    return "predict", {"sites": sites, "field": field, "targets": rng.random((50_000, 2)), "truth": truth}, agreement


CASES = {
    "likelihood-1.5": partial(likelihood, 1.5),
    "likelihood-1.2": partial(likelihood, 1.2),
    "fit-1.5": partial(fit, 20_000, 1.5, 30),
    "fit-estimated": partial(fit, 20_000, None, 30),
    "exact-fit": partial(fit, 2000, None, None),
    "predict": predict,
}


@click.command(help=__doc__)
@click.argument("cases", nargs=-1, type=click.Choice(list(CASES)))
def main(cases):
    click.echo("| Case | kriglet | GPBoost (threads) | Ratio | Peak MB | Agreement |\n|---|---|---|---|---|---|")
    for name in cases or CASES:
        work, arguments, agreement = CASES[name]()
        ours, theirs = (
            harness.run(f"kriglet_side.{work}", arguments),
            harness.run_at_best(f"gpboost_side.{work}", arguments),
        )
        click.echo(
            f"| {name} | {ours.seconds:.3g} s | {theirs.seconds:.3g} s ({theirs.threads}) "
            f"| {theirs.seconds / ours.seconds:.0f}x | {ours.megabytes:.0f} / {theirs.megabytes:.0f} "
            f"| {agreement(ours.result, theirs.result)} |"
        )


if __name__ == "__main__":
    main()
