"""The cells of a chart as new sites, for a map that was given none."""

import numpy as np
import pandas as pd

from kriglet.arrays import Floats
from kriglet.formula.design_info import NewSites
from kriglet.formula.expressions import columns_of
from kriglet.plots.chart import Chart
from kriglet.plots.time_slices import middle_row, time_slice


def grid_table(chart: Chart, cells: Floats) -> pd.DataFrame:
    """The cells, with all other columns as in one row of the time slice."""
    data = chart.model.observations
    table = data.table[list(data.info.new_columns)].iloc[np.full(len(cells), middle_row(data))]
    return table.reset_index(drop=True).assign(**chart.columns_of(cells))


def grid_with_mean_terms(chart: Chart) -> NewSites:
    """The cells, with every term at its average over the time slice."""
    data, cells = chart.model.observations, chart.grid()
    table = grid_table(chart, cells)
    shown = time_slice(data.info, data)
    means, info = data.design[shown].mean(axis=0), data.info
    # Each cell is in a new group, unless the groups follow from the replicate or time that is shown.
    groups = -1 - np.indices((len(table), len(info.random)))[0]
    for number, term in enumerate(info.parsed.random):
        if set(columns_of(*term.groups)) <= {info.replicate, info.time}:
            groups[:, number] = data.groups[middle_row(data), number]
    return NewSites(
        index=table.index,
        complete=np.ones(len(table), dtype=bool),
        design=np.tile(means, (len(table), 1)),
        coordinates=cells,
        features=data.info.features(table),
        replicate=np.full(len(table), data.replicate[middle_row(data)]),
        offset=np.full(len(table), data.offset[shown].mean()),
        groups=groups,
        multipliers=np.tile(data.multipliers[shown].mean(axis=0), (len(table), 1)),
        error_variance=None,
    )
