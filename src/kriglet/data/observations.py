"""From a formula and a source of data to the checked arrays that a fit works on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from kriglet.arrays import Floats, Integers, Mask
from kriglet.data.cells import as_numbers
from kriglet.data.design import Design, build_design
from kriglet.data.evaluation import Evaluator, Learned
from kriglet.data.formula import Formula, parse_formula
from kriglet.data.functions import Rows, Transforms
from kriglet.data.geometry import GEOMETRY_COLUMNS, has_geometry, has_polygons, reference_system
from kriglet.data.gridded import grid_axes, grid_crs
from kriglet.data.identifiability import check_identifiable
from kriglet.data.levels import find_levels, refuse_lookalikes
from kriglet.data.naming import describe_rows, listing
from kriglet.data.recipe import AreaNumbers, Recipe, distinct_names, error_variances, locate_rows
from kriglet.data.tables import as_table, open_source
from kriglet.data.times import as_times, holds_dates
from kriglet.errors import InputError


@dataclass(frozen=True, eq=False)
class Observations:
    """The complete rows of the data, in their original order."""

    recipe: Recipe
    response: Floats
    design: Floats
    coordinates: Floats
    features: Floats
    """The values of the recipe's feature columns."""
    replicate: Integers
    error_variance: Floats
    rows: pd.Index
    dropped: dict[str, int]
    """For each column with missing values, how many rows lack it."""
    dropped_count: int
    geographic: bool | None
    """Whether the geometry's reference system is longitude and latitude, if there is one."""
    table: pd.DataFrame
    copies: int = 0
    """How many rows were dropped because they only repeated others."""

    def describe_rows(self, positions: ArrayLike) -> str:
        """'rows 3 and 17' or 'lines 5 and 19', for positions in the arrays."""
        return describe_rows(self.rows, positions)

    def residuals(self, coefficients: Floats) -> Floats:
        return self.response - self.design @ coefficients

    def take(self, chosen: Mask) -> "Observations":
        """Some of the rows, with the terms as they were computed on all."""
        arrays: Any = {name: value[chosen] for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        return replace(self, **arrays, rows=self.rows[chosen], table=self.table[chosen])

    def with_formula(self, formula: str, transforms: Transforms) -> "Observations":
        """The same rows and response, with other terms made from the same columns."""
        parsed = parse_formula(formula, transforms)
        times = self.features[:, 0] if self.recipe.time else None
        rows = Rows(self.coordinates, self.replicate, self.recipe.coords, times, self.geographic)
        evaluator = Evaluator(self.table, rows, transforms, Learned(), fitting=True)
        design = _checked_arrays(parsed, evaluator)[1]
        terms: Any = {"column_names": design.column_names, "terms": design.terms, "learned": evaluator.learned}
        return replace(self, recipe=replace(self.recipe, formula=formula, parsed=parsed, **terms), design=design.matrix)


def read_observations(
    formula: str,
    source: Any,
    *,
    coords: str | Sequence[str] | None,
    replicate: str | None = None,
    error_variance: str | None = None,
    time: str | None = None,
    drivers: Sequence[str] = (),
    transforms: Transforms = MappingProxyType({}),
    areas: AreaNumbers | None = None,
) -> Observations:
    parsed = parse_formula(formula, transforms)
    source = open_source(source)
    if areas and (coords is None or len(coordinate_names(coords, source)) != 1):
        raise InputError("On a lattice, coords names the one column that holds the areas' ids, as in coords='id'.")
    axes = coordinate_names(coords, source)
    for option, name in (("replicate", replicate), ("error_variance", error_variance), ("time", time)):
        if not isinstance(name, str | None) or name == "":
            raise InputError(f"{option} must be the name of a column.")
    needed = distinct_names(*parsed.columns, *axes, replicate, error_variance, time, *drivers)
    labels = set(parsed.categorical_columns) | ({replicate} - set(parsed.columns) if replicate else set())
    whole = as_table(
        source, needed, labels=labels - {*axes, error_variance, time, *drivers} | set(axes if areas else ())
    )

    missing = whole.isna().to_numpy()
    dropped = {name: int(count) for name, count in zip(whole.columns, missing.sum(axis=0), strict=True) if count}
    table = whole[~missing.any(axis=1)] if dropped else whole
    if table.empty:
        lacking = listing(f"{count:,} lack {name!r}" for name, count in dropped.items())
        raise InputError(
            f"None of the {len(whole):,} rows is complete: {lacking}." if dropped else "The data has no rows."
        )

    replicate_labels = tuple(find_levels(table[replicate])) if replicate else ()
    if replicate:
        refuse_lookalikes(table[replicate], replicate_labels)
    crs = reference_system(source, axes) or grid_crs(source, axes)
    geographic = None if crs is None else bool(crs.is_geographic)
    has_dates = bool(time and holds_dates(table[time]))
    times = as_times(table[time], has_dates) if time else None
    rows = replace(locate_rows(table, axes, replicate, replicate_labels, areas), time=times, geographic=geographic)
    evaluator = Evaluator(table, rows, transforms, Learned(), fitting=True)
    response, design = _checked_arrays(parsed, evaluator)

    recipe = Recipe(
        formula=formula,
        column_names=design.column_names,
        terms=design.terms,
        coords=axes,
        replicate=replicate,
        replicate_labels=replicate_labels,
        error_variance=error_variance,
        time=time,
        has_dates=has_dates,
        drivers={name: _summary(as_numbers(table[name])) for name in drivers},
        crs=None if crs is None else str(crs),
        centroids=axes == GEOMETRY_COLUMNS and has_polygons(source),
        parsed=parsed,
        learned=evaluator.learned,
        areas=areas,
    )
    return Observations(
        recipe=recipe,
        response=response,
        design=design.matrix,
        coordinates=rows.coordinates,
        features=recipe.features(table),
        replicate=rows.replicate,
        error_variance=error_variances(table[error_variance]) if error_variance else np.zeros(len(table)),
        rows=table.index,
        dropped=dropped,
        dropped_count=len(whole) - len(table),
        geographic=geographic,
        table=table,
    )


def _summary(values: Floats) -> list[float]:
    return [float(each(values)) for each in (np.mean, np.std, np.min, np.max)]


def _checked_arrays(parsed: Formula, evaluator: Evaluator) -> tuple[Floats, Design]:
    response, design = evaluator.numbers(parsed.response).copy(), build_design(parsed, evaluator)
    check_identifiable(design.matrix, design.column_names, response, parsed.response.text)
    return response, design


def coordinate_names(coords: Any, source: Any) -> tuple[str, ...]:
    coords = (grid_axes(source) or None) if coords is None else coords
    if coords is None:
        if not has_geometry(source):
            raise InputError(
                "Name the coordinate columns, as in coords=('x', 'y') or --coords x y: the data has no geometry."
            )
        return GEOMETRY_COLUMNS
    names = tuple(coords) if isinstance(coords, list | tuple | pd.Index | np.ndarray) else (coords,)
    if not 1 <= len(names) <= 3 or not all(isinstance(name, str) for name in names):
        raise InputError("coords must be the names of one to three columns, as in coords=('x', 'y').")
    if len(set(names)) < len(names):
        raise InputError(f"coords names the same column twice: {listing(map(repr, names))}.")
    return tuple(map(str, names))
