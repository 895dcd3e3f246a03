"""Time SAR and CAR fits against spatialreg's sparse method, and a likelihood on a mesh against its factorisations."""

import subprocess
import tempfile
from pathlib import Path

import click
import harness
import numpy as np
import pandas as pd
from scipy import sparse, spatial
from scipy.sparse import linalg

SAR_DEPENDENCE, CAR_SHARE = 0.7, 0.9  # the latter of the largest that gives a model


def scattered_triangles(count):
    """Jittered, so that the areas have from four to eight neighbours, as districts do."""
    side = round(count**0.5)
    points = np.indices((side, side)).reshape(2, -1).T + 0.0
    inside = ((points > 0) & (points < side - 1)).all(axis=1)
    points[inside] += np.random.default_rng(0).uniform(-0.4, 0.4, (inside.sum(), 2))
    return points, spatial.Delaunay(points).simplices


def simulate(family, pairs, count):
    """A covariate, a response, and the positive part of the dependence's interval."""
    rng, weights = np.random.default_rng(1), sparse.csr_array((np.ones(len(pairs)), tuple(pairs.T)), (count, count))
    weights += weights.T
    covariate, term = rng.normal(size=(2, count))
    if family == "SAR":
        step, power, interval = SAR_DEPENDENCE * weights / weights.sum(axis=1)[:, None], 1.0, (-1.0, 1.0)
    else:
        interval = 1 / linalg.eigsh(weights, 2, which="BE", tol=1e-6, return_eigenvectors=False)
        step, power = CAR_SHARE * max(interval) * weights, 0.5
    step, error = sparse.csr_array(step), term.copy()
    for k in range(200):  # the binomial series of (1 - step)^-power
        term = step @ term * (power + k) / (k + 1)
        error += term
    return covariate, 1 + covariate + error, (0, 0.9999 * max(interval))


def spatialreg(rscript, family, pairs, covariate, response, interval):
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame({"x": covariate, "y": response}).to_csv(Path(folder) / "areas.csv", index=False)
        pd.DataFrame(pairs, columns=["from", "to"]).to_csv(Path(folder) / "pairs.csv", index=False)
        command = [rscript, Path(__file__).with_name("spatialreg_side.R"), folder, family, *map(str, interval)]
        printed = subprocess.run(command, env=harness.with_threads(1), check=True, stdout=subprocess.PIPE).stdout
    return map(float, printed.split())


@click.command(help=__doc__ + " Both sides get one thread.")
@click.option("--size", default=100_000, show_default=True, help="Areas, and vertices.")
@click.option(
    "--rscript", default="Rscript", envvar="RSCRIPT", show_default=True, help="An R that has spatialreg and spdep."
)
def main(size, rscript):
    points, triangles = scattered_triangles(size)
    pairs = np.unique(np.sort(np.r_[triangles[:, :2], triangles[:, 1:], triangles[:, ::2]], axis=1), axis=0)
    click.echo(f"| {len(points):,} areas | kriglet (s) | spatialreg (s) | Ratio | Dependence | Log-likelihood |")
    click.echo("|---|---|---|---|---|---|")
    for family in ("SAR", "CAR"):
        covariate, response, interval = simulate(family, pairs, len(points))
        data = {"family": family, "pairs": pairs, "covariate": covariate, "response": response}
        own = harness.run("markov_side.fit", data, threads=1)
        seconds, dependence, loglik = spatialreg(rscript, interval=interval, **data)
        click.echo(
            f"| {family} | {own.seconds:.2f} | {seconds:.2f} | {seconds / own.seconds:.1f} | "
            f"{own.result[0]:.5f} and {dependence:.5f} | {own.result[1]:.3f} and {loglik:.3f} |"
        )
    click.echo(f"\n| {len(points):,} vertices | Likelihood (s) | Its factorisations (s) | Ratio |\n|---|---|---|---|")
    for smoothness in (1.0, 2.0):
        mesh = {"vertices": points, "triangles": triangles, "smoothness": smoothness}
        whole, bare = harness.run("markov_side.likelihood", mesh, threads=1).result
        click.echo(f"| smoothness {smoothness:g} | {whole:.2f} | {bare:.2f} | {whole / bare:.2f} |")


if __name__ == "__main__":
    main()
