"""Time the shapes of data that can cost far more than their size: many polygons, replicates with gaps, a large factor
and a mesh within an outline. Run nothing else meanwhile. KRIGLET_DATA must name the folder of the data sets."""

import os
import subprocess
import time
from contextlib import AbstractContextManager
from pathlib import Path
from unittest import mock

import click
import harness

# The release is stopped once it has taken this many times as long, which is more than is asked of the comparison.
_ENOUGH, _START_UP_SECONDS = 6, 6

GROWING = [  # Each is run at its count and at a tenth of it.
    ("polygons, adjacent; default fit of 2,000 rows", "averages", 5000, {"rows": 2000, "overlapping": False}),
    ("polygons, overlapping; Matérn on 200 rows", "averages", 5000, {"rows": 200, "overlapping": True, "given": True}),
    ("polygons of totals, 25 cells each; Poisson fit", "totals", 2000, {"rows": 500}),
]
AGAINST_RELEASE = [
    ("3,000 replicates with gaps, Matérn", "replicates", {"count": 3000, "given": True}),
    ("3,000 replicates with gaps, defaults", "replicates", {"count": 3000}),
    ("1,000 levels on 5,000 rows, Matérn", "factor", {"rows": 5000, "levels": 1000, "given": True}),
    ("1,000 levels on 5,000 rows, defaults", "factor", {"rows": 5000, "levels": 1000}),
]


def _once(work: str, arguments: dict, timeout: float | None = None) -> harness.Run:
    return harness.run(f"growth_side.{work}", arguments, timeout=timeout, once=True)


def _row(name: str, run: harness.Run, other: str, ratio: str) -> None:
    print(f"| {name} | {run.seconds:.2f} s, {run.megabytes:,.0f} MB | {other} | {ratio} |", flush=True)


def _beside(name: str, run: harness.Run, other: harness.Run, what: str) -> None:
    _row(name, run, f"{what}: {other.seconds:.2f} s, {other.megabytes:,.0f} MB", f"{run.seconds / other.seconds:.1f}")


def _using(release: Path) -> AbstractContextManager:
    return mock.patch.dict(os.environ, PYTHONPATH=str(release / "src"))


def _against_release(name: str, run: harness.Run, work: str, arguments: dict, release: Path, to_end: bool) -> None:
    limit = _ENOUGH * run.seconds
    with _using(release):
        try:
            old = _once(work, arguments, None if to_end else limit + _START_UP_SECONDS)
        except subprocess.TimeoutExpired:
            _row(name, run, f"the release: stopped after {limit:.0f} s", f"over {_ENOUGH}x faster")
            return
    faster = f"{old.seconds / run.seconds:.1f}x faster"
    _row(name, run, f"the release: {old.seconds:.1f} s, {old.megabytes:,.0f} MB", faster)


@click.command(help=__doc__)
@click.option("--release", type=click.Path(exists=True, path_type=Path), help="A checkout of 0.1.0 to compare with.")
@click.option("--to-end", is_flag=True, help="Let the release finish, however long it takes.")
def main(release: Path | None, to_end: bool) -> None:
    start = time.perf_counter()
    if release:
        with _using(release):
            _once("warm_up", {})  # so that its kernels are compiled
    print("| Work | Time and peak memory | Beside | Ratio |\n|---|---|---|---|")
    for name, work, count, arguments in GROWING:
        few, many = (_once(work, {"count": each, **arguments}) for each in (count // 10, count))
        _beside(f"{count:,} {name}", many, few, "a tenth of them")
    for name, work, arguments in AGAINST_RELEASE:
        run = _once(work, arguments)
        if work == "replicates":
            _beside(name, run, _once(work, arguments | {"count": 300}), "a tenth of them")
        if release:
            _against_release(name, run, work, arguments, release, to_end)
        elif work != "replicates":
            _row(name, run, "", "")
    for name, given in (("Matérn", True), ("defaults", False)):
        plane, mesh = (_once("sound", {"on_mesh": each, "given": given}) for each in (False, True))
        _beside(f"240 sites in the outline of pcod, {name}", mesh, plane, "the plane")
    print(f"\nThe whole run took {time.perf_counter() - start:.0f} s.")


if __name__ == "__main__":
    main()
