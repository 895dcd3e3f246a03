"""Time tapered likelihoods and fits against GPBoost and R's spam, each on one thread. Run nothing else meanwhile.

spam is run by the Rscript that the variable RSCRIPT names, or else by the one on the PATH.
"""

import os
import subprocess
import tempfile
from pathlib import Path

import click
import harness
import numpy as np
from versus_gpboost import simulate

ENTRIES, SMOOTHNESS = 50, 0.5
LONGEST_FIT = 150  # seconds, after which GPBoost is stopped


def taper_for(count):
    return {"support": (ENTRIES / np.pi / count) ** 0.5, "mu": 3}


def spam(sites, field, truth, taper):
    """The run with set-up, and the repeat."""
    numbers = [truth["variance"], truth["range"], truth["nugget"], taper["support"], taper["mu"]]
    with tempfile.TemporaryDirectory() as folder:
        np.column_stack([sites, field]).tofile(data := Path(folder) / "data")
        command = [
            os.environ.get("RSCRIPT", "Rscript"),
            Path(__file__).with_name("spam_side.R"),
            data,
            *map(str, numbers),
        ]
        printed = subprocess.run(command, env=harness.with_threads(1), check=True, stdout=subprocess.PIPE).stdout
    *seconds, megabytes, value = map(float, printed.split())
    return [harness.Run(each, megabytes, 1, value) for each in seconds]


def row(case, ours, peer, theirs, agreement):
    click.echo(
        f"| {case} | {ours.seconds:.3g} s | {peer} | {theirs.seconds:.3g} s | {theirs.seconds / ours.seconds:.2g}x "
        f"| {ours.megabytes:.0f} / {theirs.megabytes:.0f} | {agreement} |"
    )


def likelihoods(count):
    _, sites, field, truth = simulate(count, SMOOTHNESS)
    data = {"sites": sites, "field": field, "truth": truth, "taper": taper_for(count)}
    for repeat, by_spam in enumerate(spam(**data)):
        case = f"{'Repeat value' if repeat else 'Set-up and first value'}, {count:,} sites"
        ours = harness.run("kriglet_side.tapered_likelihood", data | {"repeat": repeat}, threads=1)
        by_gpboost = harness.run("gpboost_side.tapered_likelihood", data | {"repeat": repeat}, threads=1)
        for peer, theirs in ("GPBoost", by_gpboost), ("spam", by_spam):
            row(case, ours, peer, theirs, f"log-likelihoods within {abs(ours.result - theirs.result):.0e}")


def fits(count):
    rng, sites, field, _ = simulate(count, SMOOTHNESS)
    covariate = rng.normal(size=count)
    data = {"sites": sites, "covariate": covariate, "response": 1 + 2 * covariate + field}
    data |= {"smoothness": SMOOTHNESS, "taper": taper_for(count)}
    one, two = (
        harness.run("kriglet_side.tapered_fit", data | {"likelihood": each}, threads=1)
        for each in ("one-taper", "two-taper")
    )
    row(f"One-taper fit, {count:,} sites", one, "kriglet's two-taper", two, "")
    try:
        theirs = harness.run("gpboost_side.tapered_fit", data, threads=1, timeout=LONGEST_FIT, once=True)
    except subprocess.TimeoutExpired:
        stopped = harness.Run(LONGEST_FIT, np.nan, 1, None)
        row(f"One-taper fit, {count:,} sites", one, "GPBoost", stopped, "GPBoost was stopped unfinished")
        return
    gaps = {name: abs(value / one.result[name]["estimate"] - 1) for name, value in theirs.result.items()}
    agreement = ", ".join(f"{name} within {gaps[name]:.1%}" for name in ("variance", "range", "nugget"))
    row(f"One-taper fit, {count:,} sites", one, "GPBoost", theirs, agreement)


@click.command(help=__doc__)
@click.option("--sites", default=100_000, show_default=True, help="For a likelihood; a fit has a fifth as many.")
def main(sites):
    click.echo("| Case | kriglet | Against | Its time | Ratio | Peak MB | Agreement |\n|---|---|---|---|---|---|---|")
    likelihoods(sites)
    fits(sites // 5)


if __name__ == "__main__":
    main()
