"""Score the scale check, with default settings, on simulated data whose truth is known.

Every run is saved as it ends, so the same command resumes. The exit status is 1 if a target is missed.
"""

import json
import multiprocessing
import os
import signal
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import click
import pandas as pd
from designs import CORE, DESIGNS, RUNS_PER_LAYOUT, Case
from scores import report
from tqdm import tqdm

import kriglet as kg

SMALL, LARGE = 400, 5000
LARGE_SCENARIOS = [*CORE, "clustered-correct", "clustered-mismatched"]
RESULTS = Path(__file__).parent.parent / "results" / "scale_check"
INTERVALS = [prefix + end for prefix in ("", "gls_", "broad_") for end in ("lower", "upper")]
NUMBERS = ["estimate", "gls", "broad", "scale_p", *INTERVALS]


@dataclass(frozen=True)
class Cell:
    """One scenario at one size, with a file for each finished run."""

    name: str
    sites: int
    runs: int
    seed: int
    root: Path

    @property
    def folder(self) -> Path:
        return self.root / f"seed-{self.seed}" / f"{self.name}-{self.sites}"

    def path(self, run: int) -> Path:
        return self.folder / f"{run}.json"

    def batches(self) -> list[tuple["Cell", list[int]]]:
        """The runs still to do, together where they share a layout."""
        missing = [run for run in range(self.runs) if not self.path(run).exists()]
        return [(self, list(runs)) for _, runs in groupby(missing, lambda run: run // RUNS_PER_LAYOUT)]

    def load(self) -> pd.DataFrame:
        rows = [row for run in range(self.runs) for row in json.loads(self.path(run).read_text())]
        return pd.DataFrame(rows, columns=["term", "verdict", *NUMBERS]).astype(dict.fromkeys(NUMBERS, float))


def fit_case(case: Case) -> list[dict[str, Any]]:
    try:
        coefficients = kg.fit(case.formula, case.table, **case.options).coefficients
    except Exception as error:  # a failed fit is a result, and counts against the method
        return [{"term": term, "verdict": "error", "message": repr(error)} for term in case.effects]
    return coefficients.loc[list(case.effects), ["verdict", *NUMBERS]].reset_index(names="term").to_dict("records")


def run_batch(batch: tuple[Cell, list[int]]) -> int:
    cell, runs = batch
    design = DESIGNS[cell.name](cell.sites, cell.seed)
    cell.folder.mkdir(parents=True, exist_ok=True)
    for run in runs:
        unfinished = cell.path(run).with_suffix(".part")
        unfinished.write_text(json.dumps(fit_case(design.draw(run))))
        unfinished.replace(cell.path(run))
    return len(runs)


def run_missing(cells: list[Cell], processes: int) -> None:
    batches = [batch for cell in cells for batch in cell.batches()]
    if not batches:
        return
    # Spawned workers read these as they import NumPy and Numba. Ctrl-C is left to this process, which ends them.
    os.environ.update(NUMBA_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")
    context = multiprocessing.get_context("spawn")
    with (
        context.Pool(min(processes, len(batches)), signal.signal, (signal.SIGINT, signal.SIG_IGN)) as pool,
        tqdm(total=sum(len(runs) for _, runs in batches), unit=" runs", disable=None) as bar,
    ):
        for finished in pool.imap_unordered(run_batch, batches):
            bar.update(finished)


@click.command(help=__doc__, epilog=f"Scenarios: {', '.join(DESIGNS)}.")
@click.argument("scenarios", nargs=-1, type=click.Choice(list(DESIGNS)), metavar="[SCENARIO]...")
@click.option("--sites", type=click.IntRange(30), help=f"One size only.  [default: {SMALL}, and {LARGE} for some]")
@click.option("--runs", type=click.IntRange(1), help="[default: 500 for the eight at up to 1,000 sites, else 100]")
@click.option("--seed", type=click.IntRange(0), default=2028, show_default=True)
@click.option("--processes", type=click.IntRange(1), default=os.cpu_count() or 1, show_default=True)
@click.option("--results", type=click.Path(file_okay=False, path_type=Path), default=RESULTS, help="Where runs go.")
@click.option("--fresh", is_flag=True, help="Discard the saved runs of these scenarios, as after changing the method.")
def main(
    scenarios: tuple[str, ...],
    sites: int | None,
    runs: int | None,
    seed: int,
    processes: int,
    results: Path,
    fresh: bool,
) -> None:
    cells = [
        Cell(name, size, runs or (500 if size <= 1000 and name in CORE else 100), seed, results)
        for size in ([sites] if sites else [SMALL, LARGE])
        for name in dict.fromkeys(scenarios or DESIGNS)
        if size != LARGE or name in LARGE_SCENARIOS or (sites and scenarios)
    ]
    if fresh:
        for path in [path for cell in cells for path in cell.folder.glob("*.json")]:
            path.unlink()
    run_missing(cells, processes)
    text, passed = report({(cell.name, cell.sites): cell.load() for cell in cells})
    click.echo(text)
    raise SystemExit(0 if passed else 1)


if __name__ == "__main__":
    main()
