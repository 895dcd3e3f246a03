"""Time every public feature, in Python and on the command line, and print a table. Run nothing else meanwhile.

By default each feature gets one layout and one number of covariates, and the next feature the next ones. Results
accumulate, so a run can be stopped and resumed. R is the Rscript that the variable RSCRIPT names, or that on the PATH.
"""

import json
import warnings
from dataclasses import asdict
from fnmatch import fnmatch
from functools import partial
from itertools import product
from pathlib import Path

import click
import numba
from features import measuring, table
from features.case import COVARIATES, LAYOUTS, Case
from features.catalogue import FEATURES

INTERFACES = ("python", "command")
_ROTATION = (("uniform", 2), ("clustered", 30), ("gridded", 2))
_PEER_ROWS = 2000  # below which no peer is started by default
_LEAST_PATIENCE = 2.0  # seconds


def _chosen(features, interfaces, layouts, covariates, everything):
    for turn, feature in enumerate(FEATURES):
        if features and not any(fnmatch(feature.name, pattern) for pattern in features):
            continue
        for shift, interface in enumerate(INTERFACES[: 1 + bool(feature.command)]):
            variants = [_ROTATION[(turn + shift) % len(_ROTATION)]]
            if everything or layouts or covariates:
                variants = product(layouts or LAYOUTS, covariates or COVARIATES)
            if interface in (interfaces or INTERFACES):
                yield from ((feature, interface, *variant) for variant in variants)


def _measure(feature, interface, case, limit, patience):
    record = {}
    try:
        if interface == "command":
            return {"own": asdict(measuring.of_command(feature.command(case), limit))}
        record["own"] = asdict(own := measuring.of_call(partial(feature.call, case), limit))
        if feature.peer and patience:
            for name in ("table", "new", "parameters", *feature.peer_tables):
                folder = case.csv(name).parent
            seconds = max(_LEAST_PATIENCE, patience * own.wall)
            record["peer"] = asdict(measuring.of_peer(feature.peer, folder, seconds, numba.config.NUMBA_NUM_THREADS))
    except (ValueError, RuntimeError, OSError) as error:
        record["error"] = str(error)[:80]
    return record


@click.command(help=__doc__)
@click.option("--feature", "features", multiple=True, help="A name or a pattern, such as 'fit-*'.")
@click.option("--size", "sizes", type=int, multiple=True, help="Only this of each feature's numbers of rows.")
@click.option("--layout", "layouts", type=click.Choice(LAYOUTS), multiple=True)
@click.option("--covariates", type=click.Choice(COVARIATES), multiple=True)
@click.option("--interface", "interfaces", type=click.Choice(INTERFACES), multiple=True)
@click.option("--all", "everything", is_flag=True, help="Every layout and number of covariates, and peers at 200 rows.")
@click.option("--limit", default=120.0, show_default=True, help="Seconds after which kriglet is stopped.")
@click.option(
    "--patience", default=2.5, show_default=True, help="Stop a peer at this many times kriglet's time; 0 for no peers."
)
@click.option(
    "--clock", type=click.Choice(["wall", "cpu"]), default="wall", show_default=True, help="That of the table."
)
@click.option("--again", is_flag=True, help="Measure again what is already in the results.")
@click.option(
    "--folder", type=Path, default=Path(__file__).parents[1] / "results/every_feature", help="For data and results."
)
def main(features, sizes, layouts, covariates, interfaces, everything, limit, patience, clock, again, folder):
    warnings.simplefilter("ignore")
    folder.mkdir(parents=True, exist_ok=True)
    log = folder / f"{numba.config.NUMBA_NUM_THREADS}-threads.jsonl"
    log.touch()
    known = {tuple(record["key"]): record for record in map(json.loads, log.read_text().splitlines())}
    series = {each: {} for each in _chosen(features, interfaces, layouts, covariates, everything)}
    cells = [(size, each) for each in series for size in each[0].sizes if size in (sizes or [size])]
    case = None
    # Small cases first, which load the kernels; and each case's data are made once.
    for size, each in sorted(cells, key=lambda cell: (cell[0], cell[1][2:])):
        feature, interface, *variant = each
        key = feature.name, interface, *variant, size
        if again or key not in known:
            if case != (wanted := Case(size, *variant, folder.resolve())):
                case = wanted
            known[key] = {"key": key} | _measure(
                feature, interface, case, limit, patience * (everything or size >= _PEER_ROWS)
            )
            with log.open("a") as file:
                print(json.dumps(known[key]), file=file)
            click.echo(
                f"{', '.join(map(str, key))}: {known[key].get('error') or round(known[key]['own'][clock], 2)}", err=True
            )
        series[each][size] = known[key]
    click.echo(table.markdown({each: records for each, records in series.items() if records}, clock))


if __name__ == "__main__":
    main()
