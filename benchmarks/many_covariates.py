"""Time fits with 30 covariates on clustered sites against an earlier release, and give their peak memory.

The covariates of the feature benchmark all have one covariance, so the scale check kriges them together. In the last
row each has another amount of noise, which leaves less to share. The exit status is 1 if a target is missed.
"""

import os
from functools import partial
from pathlib import Path
from unittest import mock

import click
import harness
import numpy as np

COVARIATES, LEAST_RATIO, MOST_MEGABYTES = 30, 3, 2000
_WARM_UP_ROWS = 15_000


def side(formula, table, streets=None):
    """It uses only what every release has."""
    import kriglet as kg

    def fit(rows):
        if streets is None:
            return kg.fit(formula, rows, coords=("x", "y")).coefficients
        options = {"covariance": kg.Matern(smoothness=1.5), "method": "ml", "check_scales": False}
        return kg.fit(formula, rows, coords=("x", "y"), domain=kg.Network(streets), **options).coefficients

    return partial(fit, table)


def measure(arguments, source, threads):
    """A small run in a process of its own first fills the cache of compiled kernels."""
    with mock.patch.dict(os.environ, PYTHONPATH=str(source)):
        harness.run(
            "many_covariates.side", arguments | {"table": arguments["table"][:_WARM_UP_ROWS]}, threads, once=True
        )
        return harness.run("many_covariates.side", arguments, threads, once=True)


@click.command(help=__doc__)
@click.option(
    "--earlier",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    required=True,
    help="A checkout of 0.1.0.",
)
@click.option("--rows", type=click.IntRange(1000), default=200_000, show_default=True)
@click.option("--threads", type=click.IntRange(1), default=harness.CORES, show_default=True)
@click.option("--varied/--no-varied", default=True, help="Whether to run the last row, which has no target.")
def main(earlier, rows, threads, varied):
    from features.case import Case

    if not (earlier / "src" / "kriglet").is_dir():
        raise click.BadParameter(f"{earlier} has no src/kriglet.", param_hint="--earlier")
    case, missed = Case(rows, "clustered", COVARIATES, Path()), False
    table, formula = case.table, case.formula()
    further = np.random.default_rng(0).normal(0, np.geomspace(0.05, 3, COVARIATES), (rows, COVARIATES))
    noisier = table.assign(z=table.z + further[:, 1:].sum(axis=1), **table[case.names] + further)
    works = [
        ("default fit", {"table": table}, LEAST_RATIO, MOST_MEGABYTES),
        ("network fit", {"table": case.on_streets, "streets": case.streets}, LEAST_RATIO, np.inf),
        *[("default fit, varied covariates", {"table": noisier}, 0, np.inf)] * varied,
    ]
    click.echo(f"{rows:,} rows, {COVARIATES} covariates, {threads} threads\n")
    click.echo("| Work | Earlier | This | Ratio | Largest change of a GLS estimate |\n|---|---|---|---|---|")
    for name, arguments, least_ratio, most_megabytes in works:
        sources = earlier.resolve() / "src", Path(__file__).resolve().parent.parent / "src"
        old, new = (measure(arguments | {"formula": formula}, source, threads) for source in sources)
        change = (new.result["gls"] - old.result["gls"]) / (old.result["gls_upper"] - old.result["gls_lower"])
        costs = " | ".join(f"{run.seconds:.1f} s, {run.megabytes:,.0f} MB" for run in (old, new))
        click.echo(f"| {name} | {costs} | {old.seconds / new.seconds:.1f} | {change.abs().max():.1%} of its interval |")
        missed |= old.seconds < least_ratio * new.seconds or new.megabytes > most_megabytes
    raise SystemExit(int(missed))


if __name__ == "__main__":
    main()
