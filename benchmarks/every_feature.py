"""Time every public feature, in Python and on the command line, and print a table. Run nothing else meanwhile.

By default each feature gets uniform sites and two covariates. Results accumulate, so a run can be interrupted, which
prints the table so far, and resumed. R is the Rscript that the variable RSCRIPT names, or that on the PATH.
"""

import json
import math
import time
import warnings
from contextlib import suppress
from dataclasses import asdict
from fnmatch import fnmatch
from functools import cache, partial
from itertools import product
from pathlib import Path

import click
import numba
from features import fits, measuring, schedule, table
from features.case import COVARIATES, LAYOUTS, Case
from features.catalogue import FEATURES

_PEER_ROWS = 2000  # With fewer, no peer needs the second from which a lead counts.
_THREADS = numba.config.NUMBA_NUM_THREADS


class Measurements:
    """The records of cells, which are kept in a file with a line for each."""

    def __init__(self, folder, limit, patience):
        folder.mkdir(parents=True, exist_ok=True)
        self._log, self._limit, self._patience = folder / f"{_THREADS}-threads.jsonl", limit, patience
        self._log.touch()
        self._case, self._warm = cache(partial(Case, home=folder.resolve())), set()
        self.known = {tuple(each["key"]): each for each in map(json.loads, self._log.read_text().splitlines())}

    def measure(self, cell):
        case, record = self._case(cell.rows, cell.layout, cell.covariates), {"key": cell.key}
        try:
            record["own"] = asdict(own := self._of_kriglet(cell, case))
            if cell.interface == "python" and cell.feature.peer and self._patience and cell.rows >= _PEER_ROWS:
                record["peer"] = self._of_peer(cell, case, max(table.PEER_SECONDS, self._patience * own.wall))
        except (ValueError, RuntimeError, OSError) as error:
            record["error"] = str(error)[:80]
        self.known[cell.key] = record
        with self._log.open("a") as file:
            print(json.dumps(record), file=file)
        return record

    def seconds(self, cell, clock):
        return self.known.get(cell.key, {}).get("own", {}).get(clock, 0.0)

    def _of_kriglet(self, cell, case):
        if cell.interface == "command":
            return measuring.of_command(cell.feature.command(case), self._limit)
        # Another size may take another solver, with other kernels to load.
        is_first = (kind := (cell.feature, cell.rows)) not in self._warm
        self._warm.add(kind)
        cost = measuring.of_call(partial(cell.feature.call, case), self._limit, is_first)
        fits.keep_latest(case)
        return cost

    def _of_peer(self, cell, case, seconds):
        """Its input never changes, so an earlier run serves, unless that was stopped too soon."""
        earlier = self.known.get(cell.key, {}).get("peer")
        if earlier and (not earlier["stopped"] or earlier["wall"] >= seconds):
            return earlier
        package, function, *tables = cell.feature.peer.split()
        for name in ("table", *tables):
            case.file(name)
        return asdict(measuring.of_peer(package, function, fits.parameters_file(case).parent, seconds, _THREADS))


@click.command(help=__doc__)
@click.option("--feature", "patterns", multiple=True, help="A name or a pattern, such as 'fit-*'.")
@click.option("--all", "everything", is_flag=True, help="Every layout and number of covariates that can matter.")
@click.option("--layout", "layouts", type=click.Choice(LAYOUTS), multiple=True)
@click.option("--covariates", type=click.Choice(COVARIATES), multiple=True)
@click.option("--size", "sizes", type=int, multiple=True, help="Only this of each feature's numbers of rows.")
@click.option("--interface", "interfaces", type=click.Choice(schedule.INTERFACES), multiple=True)
@click.option("--minutes", default=math.inf, help="Start no measurement after so long.")
@click.option("--limit", default=120.0, show_default=True, help="Seconds after which kriglet is stopped.")
@click.option(
    "--patience", default=2.2, show_default=True, help="Stop a peer at this many times kriglet's time; 0 for no peers."
)
@click.option(
    "--clock", type=click.Choice(["wall", "cpu"]), default="wall", show_default=True, help="That of the table."
)
@click.option("--again", is_flag=True, help="Time kriglet again where it is already in the results.")
@click.option(
    "--folder", type=Path, default=Path(__file__).parents[1] / "results/every_feature", help="For data and results."
)
def main(patterns, everything, layouts, covariates, sizes, interfaces, minutes, limit, patience, clock, again, folder):
    def variants_of(feature):
        if layouts or covariates:
            return list(product(layouts or LAYOUTS[:1], covariates or COVARIATES[:1]))
        return feature.variants if everything else feature.variants[:1]

    warnings.simplefilter("ignore")
    features = [each for each in FEATURES if any(fnmatch(each.name, pattern) for pattern in patterns or ["*"])]
    measurements, start = Measurements(folder, limit, patience), time.perf_counter()
    plan = features, interfaces or schedule.INTERFACES, variants_of, partial(measurements.seconds, clock=clock)

    def wanted():
        return (cell for cell in schedule.cells(*plan) if not sizes or cell.rows in sizes)

    with suppress(KeyboardInterrupt):
        for cell in wanted():
            if (again or cell.key not in measurements.known) and time.perf_counter() - start < 60 * minutes:
                result = measurements.measure(cell).get("error") or f"{measurements.seconds(cell, clock):.2f} s"
                click.echo(f"{time.perf_counter() - start:5.0f}  {', '.join(map(str, cell.key))}: {result}", err=True)
    click.echo(table.markdown(features, {cell: measurements.known.get(cell.key) for cell in wanted()}, clock))


if __name__ == "__main__":
    main()
