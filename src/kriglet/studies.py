"""Simulation studies: many draws from a scenario, each fitted as real data would be."""

from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from kriglet.arguments import Seed, check_count, seeded_generator
from kriglet.errors import InputError
from kriglet.fitting import fit
from kriglet.runtime.cluster import on_cluster
from kriglet.runtime.progress import progress
from kriglet.runtime.workers import current_workers
from kriglet.scenarios.scenario import Scenario


def study(
    scenario: Scenario,
    runs: int = 100,
    *,
    formula: str = "response ~ covariate",
    replicates: int = 1,
    seed: Seed = 0,
    client: Any = None,
    **options: Any,
) -> pd.DataFrame:
    """The `coefficients` of a fit to each of many draws, indexed by term and run.

    Args:
        scenario: What to draw from.
        runs: How many draws.
        formula: In the columns that `Scenario.draw` returns.
        replicates: How many independent fields each draw has.
        seed: Decides all draws. More runs leave the first ones as they were.
        client: A Dask client, whose workers then share the runs.
        options: Further arguments of `fit`.
    """
    if not isinstance(scenario, Scenario):
        raise InputError(f"scenario must be a Scenario; got {type(scenario).__name__}.")
    streams, tables = seeded_generator(seed).spawn(check_count("runs", runs, 1)), []
    defaults = {"coords": scenario.coords, "replicate": "replicate" if replicates != 1 else None}
    work = partial(_run, formula=formula, replicates=replicates, options=defaults | options)
    with on_cluster(client), progress("simulating", "runs", total=runs) as advance:
        for table in current_workers().stream(work, scenario, streams):
            tables.append(table)
            advance(1)
    stacked = pd.concat(dict(enumerate(tables)), names=["run", "term"]).swaplevel()
    return stacked.loc[list(tables[0].index)]


def _run(
    scenario: Scenario, random: np.random.Generator, formula: str, replicates: int, options: dict[str, Any]
) -> pd.DataFrame:
    # A copy, so that a run that is repeated after a worker's death draws the same.
    return fit(formula, scenario.draw(deepcopy(random), replicates), **options).coefficients
