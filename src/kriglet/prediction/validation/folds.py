"""Dividing the rows into folds for cross-validation."""

import math
import numbers
from typing import Any, Literal

import numpy as np
import pandas as pd

from kriglet.arguments import check_count
from kriglet.arrays import Integers
from kriglet.errors import InputError
from kriglet.inference.model import Model
from kriglet.io.naming import LINE
from kriglet.io.tables.cells import is_flat
from kriglet.model.distinct import Distinct

HoldOut = Literal["rows", "stations", "blocks"]
DEFAULT_FOLDS, _BLOCKS_PER_FOLD = 10, 4
_SHRINKING, _MOST_SHRINKINGS = 0.85, 60


def random_folds(
    model: Model, count: int, hold_out: HoldOut, block_size: float | None, random: np.random.Generator
) -> Integers:
    """Deal whole rows, stations or blocks to the folds in turn."""
    check_count("folds", count, least=2)
    unit = np.arange(len(model.sites)) if hold_out == "rows" else model.stations.of_row
    if hold_out == "blocks":
        unit = _blocks(model, block_size, count * _BLOCKS_PER_FOLD)[unit]
    if (units := unit.max() + 1) < count:
        hint = " or a smaller block_size" if hold_out == "blocks" else ""
        raise InputError(f"{units:,} {hold_out} are too few for {count:,} folds. Choose fewer folds{hint}.")
    return random.permutation(units)[unit] % count


def given_folds(model: Model, labels: Any) -> pd.Series:
    """A Series is matched to the rows by its index, and anything else by position."""
    rows = model.observations.rows
    if isinstance(labels, pd.Series) and not labels.index.equals(rows):
        if rows.name == LINE and labels.index.name != LINE:
            raise InputError(
                "This model's rows are indexed by their lines in the file, as kriglet 0.1.0 saved them, so the "
                "folds' index cannot be matched to them. Pass the labels of the rows used as an array, or fit again."
            )
        if not labels.index.is_unique:
            raise InputError("The folds' index has repeated labels, so it cannot be matched to the rows used.")
        labels = labels.reindex(rows)
    if not is_flat(labels) or len(labels) != len(rows):
        raise InputError(f"folds must be a whole number, or hold a label for each of the {len(rows):,} rows used.")
    folds = pd.Series(labels, rows)
    if (missing := folds.isna().to_numpy()).any():
        raise InputError(f"No fold is given for {model.observations.describe_rows(missing)}.")
    if folds.nunique() < 2:
        raise InputError("All rows are in one fold, which leaves none to predict it from.")
    return folds


def _blocks(model: Model, size: float | None, wanted: int) -> Integers:
    """Each station's square of a grid: by default, of the coarsest in which `wanted` squares hold a station."""
    flat = model.specification.domain.flatten(model.stations.points)
    places = model.stations.points if flat is None else flat
    places = places - places.min(axis=0)
    if size is not None:
        if not isinstance(size, numbers.Real) or not 0 < size < math.inf:
            raise InputError(f"block_size must be a positive distance; got {size!r}.")
        return Distinct.among(places // max(size, 1e-12 * places.max())).of_row
    for side in places.max() * _SHRINKING ** np.arange(1, _MOST_SHRINKINGS):
        blocks = Distinct.among(places // side)
        if len(blocks.points) >= min(wanted, len(places)):
            break
    return blocks.of_row
