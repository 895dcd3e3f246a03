"""Score default maps on held-out real data, beside GPBoost's with an exponential and a Matérn 1.5 covariance.

Needs KRIGLET_DATA. Times mean something only if nothing else runs. Results are kept under results/, so a run resumes.
"""

import os
import pickle
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import click
import harness
import numpy as np
import pandas as pd
from scipy import stats

RESULTS = Path(__file__).parent.parent / "results" / "maps"


@dataclass(frozen=True)
class Split:
    """Folds of (training rows, test rows), with the response as `z`."""

    folds: list[tuple[pd.DataFrame, pd.DataFrame]]
    covariates: tuple[str, ...] = ()
    coords: tuple[str, ...] = ("lon", "lat")
    domain: str = "sphere"
    time: str | None = None


def read(name):
    return pd.read_csv(Path(os.environ["KRIGLET_DATA"]) / name)


def heaton(image, moved=False):
    table = read(f"heaton/{image}.csv.gz")
    clouds = table["train"].isna().to_numpy()
    table["z"] = table["train" if moved else "truth"]
    hidden = clouds[::-1] if moved else clouds  # the same clouds, mirrored through the centre
    known = table["z"].notna()
    return Split([(table[known & ~hidden], table[known & hidden])], ("lon", "lat"), domain="plane")


def held_out(table, blocks, folds=1, **model):
    """A fifth of the rows in each fold: at random, or in the cells of a grid that has `blocks` across."""
    rng, unit = np.random.default_rng(0), np.arange(len(table))
    if blocks:
        xy = table[list(model.get("coords", Split.coords))].to_numpy(float)
        unit = np.unique((xy - xy.min(axis=0)) // (np.ptp(xy, axis=0).max() / blocks), axis=0, return_inverse=True)[1]
    fold = rng.permutation(unit.max() + 1)[unit] % 5
    return Split([(table[fold != k], table[fold == k]) for k in range(folds)], **model)


def argo(blocks):
    return held_out(read("argo2016/argo2016.csv.gz").rename(columns={"temp100": "z"}), 36 * blocks)


def jason(blocks):
    return held_out(read("jason3/jason3.csv").rename(columns={"windspeed": "z"}), 36 * blocks, time="time")


def precipitation(blocks):
    return held_out(
        read("usprecip_1948/usprecip.csv").query("infill == 1").rename(columns={"anomaly": "z"}), 25 * blocks
    )


def meuse(blocks):
    table = read("meuse/meuse.csv").assign(z=lambda t: np.log(t["zinc"]), root_dist=lambda t: np.sqrt(t["dist"]))
    return held_out(table, 8 * blocks, folds=5, covariates=("root_dist",), coords=("x", "y"), domain="plane")


CASES = {
    "heaton-satellite": partial(heaton, "satellite"),
    "heaton-moved": partial(heaton, "satellite", moved=True),
    "heaton-simulated": partial(heaton, "simulated"),
    **{
        f"{data.__name__}-{name}": partial(data, blocks)
        for data in (argo, jason, precipitation, meuse)
        for name, blocks in (("random", False), ("blocks", True))
    },
}


def kept(name, side, arguments, threads):
    path = RESULTS / f"{name}.pickle"
    if not path.exists():
        RESULTS.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(harness.run(side, arguments, threads, once=True)))
    return pickle.loads(path.read_bytes())


def scores(run, truth):
    mean, se = run.result.T
    z = (truth - mean) / se
    crps = se * (z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - np.pi**-0.5)
    return np.sqrt(np.mean((truth - mean) ** 2)), crps, np.mean(np.abs(z) < stats.norm.ppf(0.975))


@click.command(help=__doc__)
@click.argument("cases", nargs=-1, type=click.Choice(list(CASES)))
@click.option("--threads", default=harness.CORES, help="For both sides.")
def main(cases, threads):
    click.echo("| Data | RMSE | CRPS | CRPS ratio (± 2 se) | Coverage | Seconds | GPBoost's smoothness |")
    click.echo("|---|---|---|---|---|---|---|")
    for name in cases or CASES:
        split = CASES[name]()
        truth = np.concatenate([test["z"] for _, test in split.folds])
        arguments = vars(split) | {"folds": [(train, test.drop(columns="z")) for train, test in split.folds]}
        ours = kept(f"{name}-kriglet", "kriglet_side.default_map", arguments, threads)
        peers = {
            nu: kept(f"{name}-gpboost-{nu}", "gpboost_side.map", arguments | {"smoothness": nu}, threads)
            for nu in (0.5, 1.5)
        }
        best = min(peers, key=lambda nu: scores(peers[nu], truth)[1].mean())
        (rmse, crps, covered), (peer_rmse, peer_crps, peer_covered) = scores(ours, truth), scores(peers[best], truth)
        click.echo(
            f"| {name} | {rmse:.3f} / {peer_rmse:.3f} | {crps.mean():.3f} / {peer_crps.mean():.3f} "
            f"| {crps.mean() / peer_crps.mean():.3f} ± {2 * stats.sem(crps - peer_crps) / peer_crps.mean():.3f} "
            f"| {covered:.3f} / {peer_covered:.3f} | {ours.seconds:.1f} / {peers[best].seconds:.1f} | {best} |"
        )


if __name__ == "__main__":
    main()
