"""Time varying slopes, groups and lasting fields, beside mgwr and GPBoost. Run nothing else meanwhile.

A peer's memory is that of its main process, without any workers.
"""

import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import click
import harness
import numpy as np
import pandas as pd
from scipy import spatial

import kriglet as kg

XY, SMOOTHNESS, YEARS, ROWS_IN_GROUP = ["x", "y"], 1.5, 10, 20
FIELD, SLOPE, NUGGET = kg.Matern(1.0, 0.04, SMOOTHNESS), kg.Matern(0.5, 0.1, SMOOTHNESS), 0.1


@dataclass(frozen=True)
class Case:
    work: str  # a function of both sides
    arguments: dict
    describe: Callable  # takes both results; the peer's is None if it has none
    peer: str | None = None
    for_peer: dict = field(default_factory=dict)


def survey(count, rng):
    """z = 1 + 2 w + field + noise, at random sites in the unit square."""
    table = pd.DataFrame(rng.random((count, 2)), columns=XY).assign(w=rng.standard_normal(count))
    return table.assign(z=1 + 2 * table["w"] + draw(table, FIELD, rng) + rng.normal(0, NUGGET**0.5, count))


def draw(table, covariance, rng):
    return kg.RandomField(table[XY], covariance).draw(rng)[:, 0]


def with_varying_slope(count, rng):
    table = survey(count, rng)
    variation = draw(table, SLOPE, rng)
    return table.assign(z=table["z"] + variation * table["w"]), 2 + variation


def estimates(ours, theirs):
    return ", ".join(f"{name} {ours[name]:.3g}" + (f" / {theirs[name]:.3g}" if theirs else "") for name in ours)


def slope_map(count, rng):
    table, truth = with_varying_slope(count, rng)

    def describe(ours, theirs):
        errors = [np.sqrt(np.mean((each - truth) ** 2)) for each in (ours["mean"], theirs) if each is not None]
        covered = np.mean((ours["lower"] < truth) & (truth < ours["upper"]))
        return f"RMSE of the slope {' / '.join(f'{each:.3f}' for each in errors)}; 95% intervals cover {covered:.1%}"

    return Case("default_slope", {"table": table}, describe, "mgwr")


def slope_fit(count, rng, **for_peer):
    """kriglet always estimates the slope's smoothness. Told the true one, GPBoost has an easier model to fit."""
    return Case("slope_fit", {"table": with_varying_slope(count, rng)[0]}, estimates, "GPBoost", for_peer)


def groups(count, rng, compact, inversion="cholesky"):
    """GPBoost's default is its iterative inversion, which on 3,000 rows is several times slower than Cholesky's."""
    table, levels = survey(count, rng), count // ROWS_IN_GROUP
    group = spatial.KDTree(table[XY][:levels]).query(table[XY])[1] if compact else rng.permutation(count) % levels
    table = table.assign(group=group, z=table["z"] + rng.normal(0, 0.5**0.5, levels)[group])
    return Case("group_fit", {"table": table, "smoothness": SMOOTHNESS}, estimates, "GPBoost", {"inversion": inversion})


def lasting(count, rng):
    """Each year adds a field and noise to what stays with the stations."""
    stations, yearly = survey(count, rng), kg.Matern(0.5, 0.06, SMOOTHNESS)
    changes = (draw(stations, yearly, rng) + rng.normal(0, NUGGET**0.5, count) for _ in range(YEARS))
    years = [stations.assign(year=year, z=stations["z"] + change) for year, change in enumerate(changes)]

    def describe(ours, _):
        return estimates(ours.filter(regex="variance|nugget").to_dict(), None)

    return Case("default_panel", {"table": pd.concat(years, ignore_index=True)}, describe)


CASES = {
    "slope-map": (2500, slope_map),
    "slope": (20_000, slope_fit),
    "slope-peer-knows-smoothness": (20_000, partial(slope_fit, smoothness=SMOOTHNESS)),
    "groups-scattered": (100_000, partial(groups, compact=False)),
    "groups-compact": (100_000, partial(groups, compact=True)),
    "groups-scattered-peer-iterates": (100_000, partial(groups, compact=False, inversion="iterative")),
    "lasting": (20_000, lasting),
}


def cells(case, limit):
    ours = harness.run(f"kriglet_side.{case.work}", case.arguments)
    theirs, peer, ratio, memory = None, "", "", f"{ours.megabytes:.0f}"
    if case.peer and limit:
        try:
            theirs = harness.run_within(f"{case.peer.lower()}_side.{case.work}", case.arguments | case.for_peer, limit)
            peer, ratio = f"{case.peer} over {limit:g} s", f"over {int(10 * limit / ours.seconds) / 10:g}x"
        except subprocess.CalledProcessError:  # GPBoost can crash on many groups; the other rows still count.
            peer = f"{case.peer} crashed"
    if theirs:
        peer, ratio = f"{case.peer} {theirs.seconds:.3g} s ({theirs.threads})", f"{theirs.seconds / ours.seconds:.1f}x"
        memory += f" / {theirs.megabytes:.0f}"
    return f"{ours.seconds:.3g} s", peer, ratio, memory, case.describe(ours.result, theirs and theirs.result)


@click.command(help=__doc__)
@click.argument("cases", nargs=-1, type=click.Choice(list(CASES)))
@click.option("--sites", type=click.IntRange(100), help="Instead of each case's own number.")
@click.option("--limit", default=240.0, show_default=True, help="Seconds for each try of a peer; 0 for no peers.")
@click.option("--seed", default=0, show_default=True)
def main(cases, sites, limit, seed):
    click.echo("| Case | Sites | kriglet | Peer (threads) | Ratio | Peak MB | kriglet / peer |\n" + "|---" * 7 + "|")
    for name in cases or CASES:
        count, simulate = sites or CASES[name][0], CASES[name][1]
        click.echo(f"| {name} | {count:,} | {' | '.join(cells(simulate(count, np.random.default_rng(seed)), limit))} |")


if __name__ == "__main__":
    main()
