"""Which new sites go into each average or total, and with what weight."""

import numbers
import warnings
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from kriglet.arrays import Floats, Integers
from kriglet.errors import InputError, KrigletWarning
from kriglet.formula.design_info import DesignInfo, NewSites
from kriglet.formula.functions import Transforms
from kriglet.inference.model import Model
from kriglet.io.naming import FilePlaces, describe_rows
from kriglet.io.tables.cells import as_numbers, is_flat
from kriglet.io.tables.missing_codes import refuse_undeclared_codes
from kriglet.prediction.averages.polygon_cover import warn_if_partly_covered
from kriglet.prediction.averages.polygons import Polygons


@dataclass(frozen=True)
class Groups:
    index: pd.Index
    sites: NewSites
    weights: sparse.csr_array  # (groups, complete sites); for an average, a row adds up to 1 or is empty
    are_areas: bool
    noun: Literal["average", "total"]


def groups_to_average(model: Model, transforms: Transforms, new: Any, by: Any, over: Any, weights: Any) -> Groups:
    groups = _find_groups(model, transforms, new, by, over, weights, "average")
    shares = groups.weights.copy()
    shares.data /= np.repeat(groups.weights.sum(axis=1), np.diff(shares.indptr))
    return replace(groups, weights=shares)


def groups_to_total(model: Model, transforms: Transforms, new: Any, by: Any, over: Any, area: Any) -> Groups:
    """A row that has an area stands for all of it. Without one, a row is a single value."""
    if new is None:
        raise InputError("Give the sites to add up as `new`, such as a grid with the `area` of its cells.")
    groups = _find_groups(model, transforms, new, by, over, area, "total")
    return replace(groups, are_areas=area is not None)


def _find_groups(model: Model, transforms: Transforms, new: Any, by: Any, over: Any, weights: Any, noun: Any) -> Groups:
    info, polygons = model.observations.info, None if over is None else Polygons.read(over, model)
    if new is None:
        if polygons is None or by is not None or weights is not None:
            raise InputError("Give the sites to average as `new`. Only polygons alone, as over=, can do without.")
        new, group, weight = polygons.fill(model)
        sites = info.new_sites(new, transforms)
        return _weighted(polygons.index, sites, group, np.arange(len(group)), weight, True, noun)

    sites = info.new_sites(new, transforms)
    weight = np.ones(len(sites.index)) if weights is None else _checked_weights(info, weights, new, sites, noun)
    if polygons is None:
        index, row = pd.Index(["all"]), np.flatnonzero(sites.complete)
        group = np.zeros_like(row)
    else:
        index, (group, inside) = polygons.index, polygons.members(sites.coordinates)
        row = np.flatnonzero(sites.complete)[inside]
        warn_if_partly_covered(model, polygons, sites.coordinates, group, noun)
    if by is not None:
        column = _column(info, "by", by, new, sites)
        code, labels = _in_order(column)
        if len(unlabelled := row[code[row] < 0]):
            warnings.warn(
                f"No {noun} includes {describe_rows(sites.index, np.unique(unlabelled))}, where {column.name!r} is "
                "missing. If a file has a label such as 'NA' there, pass missing=[] (--missing '') to keep it.",
                KrigletWarning,
                stacklevel=5,
            )
        labels = labels.rename(column.name)
        index = labels if polygons is None else pd.MultiIndex.from_product([index.to_flat_index(), labels])
        group, row = (each[code[row] >= 0] for each in (group * len(labels) + code[row], row))
    if noun == "total" and not sites.complete.all():
        lacking = describe_rows(sites.index, ~sites.complete)
        warnings.warn(f"The totals leave out {lacking}, where a needed value is missing.", KrigletWarning, stacklevel=5)
    return _weighted(index, sites, group, row, weight[row], polygons is not None, noun)


def _column(info: DesignInfo, option: str, given: Any, new: Any, sites: NewSites) -> pd.Series:
    if isinstance(given, str):
        labels = [given] if option == "by" else []
        table = info.read(new, [given], labels)
        refuse_undeclared_codes(table, labels, info.reading)
        return table[given]
    if isinstance(given, pd.Series) and isinstance(sites.index.name, FilePlaces) and given.index.is_unique:
        # pandas also reads the file's empty rows and totals.
        given = given.loc[sites.index] if sites.index.isin(given.index).all() else given
    if not is_flat(given) or len(given) != len(sites.index):
        raise InputError(f"{option} must name a column, or hold a value for each of the {len(sites.index):,} new rows.")
    if isinstance(given, pd.Series) and not given.index.equals(sites.index):
        raise InputError(f"{option} has another index than the new rows. Align it, or pass its values alone.")
    return pd.Series(given, sites.index, name=getattr(given, "name", None) or option)


def _in_order(column: pd.Series) -> tuple[Integers, pd.Index]:
    """Each row's code, and the sorted labels. A file's labels are text, but "10" must not come before "2"."""
    code, labels = pd.factorize(column, sort=True)
    if labels.inferred_type == "string" and (values := pd.to_numeric(labels, errors="coerce")).notna().all():
        labels = labels[values.argsort(kind="stable")]
        code = labels.get_indexer(pd.Index(column))
    return code, labels


def _checked_weights(info: DesignInfo, given: Any, new: Any, sites: NewSites, noun: str) -> Floats:
    """A row that cannot be predicted needs no weight."""
    option, word = ("area", "area") if noun == "total" else ("weights", "weight")
    if noun == "total" and isinstance(given, numbers.Real):
        if not 0 < float(given) < np.inf:
            raise InputError(f"area must be positive; got {given!r}.")
        return np.full(len(sites.index), float(given))
    column = _column(info, option, given, new, sites)
    if (missing := column.isna().to_numpy() & sites.complete).any():
        raise InputError(f"The {word} is missing in {describe_rows(column.index, missing)}.")
    weights = as_numbers(column)
    if (negative := weights < 0).any():
        raise InputError(f"The {word} is negative in {describe_rows(column.index, negative)}.")
    return weights


def _weighted(
    index: pd.Index, sites: NewSites, group: Integers, row: Integers, weight: Floats, are_areas: bool, noun: Any
) -> Groups:
    """Each entry puts a row into a group. Only the rows that count are kept, so that no other is predicted."""
    counts = sites.complete[row] & (weight > 0)
    if not counts.any():
        hint = " Are the polygons in the same coordinates as the sites?" if are_areas else ""
        raise InputError(f"No {noun} has a complete site with any weight.{hint}")
    group, weight = group[counts], weight[counts]
    rows, site = np.unique(row[counts], return_inverse=True)
    weights = sparse.csr_array((weight, (group, site)), (len(index), len(rows)))
    return Groups(index, sites.take(np.cumsum(sites.complete)[rows] - 1), weights, are_areas, noun)
