"""From a formula and a source of data to the checked arrays that a fit works on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from kriglet.arrays import Floats, Integers, Mask
from kriglet.errors import InputError
from kriglet.formula.design import Design, build_design
from kriglet.formula.design_info import AreaNumbers, DesignInfo, distinct_names, error_variances, locate_rows
from kriglet.formula.evaluation import Evaluator, Learned
from kriglet.formula.functions import Rows, Transforms
from kriglet.formula.identifiability import check_identifiable
from kriglet.formula.outcomes import Outcomes
from kriglet.formula.parsing import Formula, parse_formula
from kriglet.formula.response import labels_note, read_response, without_signs
from kriglet.io.gridded import grid_crs
from kriglet.io.naming import describe_rows, listing, plain_index
from kriglet.io.sources import as_table, coordinate_names, open_source
from kriglet.io.tables.calendars import calendar_of
from kriglet.io.tables.cells import as_numbers, reinterpreted
from kriglet.io.tables.levels import find_levels, refuse_lookalikes
from kriglet.io.tables.missing_codes import refuse_undeclared_codes, usual_values
from kriglet.io.tables.reading import AS_USUAL, Reading
from kriglet.io.tables.times import as_times, holds_dates
from kriglet.io.vectors.geometry import GEOMETRY_COLUMNS, has_polygons, reference_system


@dataclass(frozen=True, eq=False)
class Observations:
    """The complete rows of the data, in their original order."""

    info: DesignInfo
    response: Floats
    design: Floats
    coordinates: Floats
    features: Floats
    """The values of the design info's feature columns."""
    replicate: Integers
    error_variance: Floats
    offset: Floats
    groups: Integers
    """For each of the design info's random terms, a column with the number of each row's group."""
    multipliers: Floats
    """For each random term, a column with its covariate."""
    rows: pd.Index
    dropped: dict[str, int]
    """For each column with missing values, how many rows lack it."""
    dropped_count: int
    geographic: bool | None
    """Whether the geometry's reference system is longitude and latitude, if there is one."""
    table: pd.DataFrame
    copies: int = 0
    """How many rows were dropped because they only repeated others."""
    notes: tuple[str, ...] = ()
    """What had to be assumed in reading the file."""
    trials: Floats | None = None
    """For a response cbind(successes, failures). The response itself is then the successes."""
    censoring: Integers | None = None
    """As in `Outcomes`. The response of a censored row is its limit."""

    @property
    def outcomes(self) -> Outcomes:
        known = self.error_variance if self.info.error_variance else None
        return Outcomes(self.response, self.trials, self.censoring, known)

    def describe_rows(self, positions: ArrayLike) -> str:
        """'rows 3 and 17' or 'lines 5 and 19', for positions in the arrays."""
        return describe_rows(self.table.index, positions)

    @property
    def adjusted(self) -> Floats:
        """The response less the offset."""
        return self.response - self.offset if self.info.parsed.offsets else self.response

    def residuals(self, coefficients: Floats) -> Floats:
        return self.adjusted - self.design @ coefficients

    def take(self, chosen: Mask) -> "Observations":
        """Some of the rows, with the terms as they were computed on all."""
        arrays: Any = {name: value[chosen] for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        return replace(self, **arrays, rows=self.rows[chosen], table=self.table[chosen])

    def with_mean_alone(self, response: Floats) -> "Observations":
        """Other values at the same sites, with a constant as their only term."""
        info = replace(self.info, random=(), parsed=replace(self.info.parsed, offsets=(), random=()))
        design = np.ones((len(response), 1))
        return replace(self, info=info, response=response, design=design, trials=None, censoring=None)

    def with_formula(self, formula: str, transforms: Transforms) -> "Observations":
        """The same rows and response, with other terms made from the same columns."""
        parsed = parse_formula(formula, transforms)
        times = self.features[:, 0] if self.info.time else None
        rows = Rows(self.coordinates, self.replicate, self.info.coords, times, self.geographic)
        evaluator = Evaluator(self.table, rows, transforms, Learned(), fitting=True)
        design = _checked_design(parsed, evaluator, _outcomes(parsed, evaluator))
        terms: Any = {"column_names": design.column_names, "terms": design.terms, "learned": evaluator.learned}
        info = replace(self.info, formula=formula, parsed=parsed, random=design.random_terms, **terms)
        return replace(self, info=info, design=design.matrix, **design.beside_matrix)


def read_observations(
    formula: str,
    source: Any,
    *,
    coords: str | Sequence[str] | None,
    replicate: str | None = None,
    error_variance: str | None = None,
    time: str | None = None,
    covariance_columns: Sequence[str] = (),
    transforms: Transforms = MappingProxyType({}),
    areas: AreaNumbers | None = None,
    reading: Reading = AS_USUAL,
) -> Observations:
    parsed = parse_formula(formula, transforms)
    source = open_source(source)
    if areas and (coords is None or len(coordinate_names(coords, source)) != 1):
        raise InputError("On a lattice, coords names the one column that holds the areas' ids, as in coords='id'.")
    axes = coordinate_names(coords, source)
    for option, name in (("replicate", replicate), ("error_variance", error_variance), ("time", time)):
        if not isinstance(name, str | None) or name == "":
            raise InputError(f"{option} must be the name of a column.")
    needed = distinct_names(*parsed.columns, *axes, replicate, error_variance, time, *covariance_columns)
    labels = set(parsed.categorical_columns) | ({replicate} - set(parsed.columns) if replicate else set())
    labels = labels - {*axes, error_variance, time, *covariance_columns} | set(axes if areas else ())
    whole = as_table(source, needed, labels=labels, reading=reading)
    notes = tuple(whole.attrs.pop("notes", ()))

    missing = whole.isna().to_numpy()
    dropped = {name: int(count) for name, count in zip(whole.columns, missing.sum(axis=0), strict=True) if count}
    table = reinterpreted(whole[~missing.any(axis=1)], labels) if dropped else whole
    if table.empty:
        lacking = listing(f"{count:,} lack {name!r}" for name, count in dropped.items())
        raise InputError(
            " ".join([f"None of the {len(whole):,} rows is complete: {lacking}.", *notes])
            if dropped
            else "The data has no rows."
        )
    refuse_undeclared_codes(without_signs(parsed.response, table)[0], labels, reading)
    if (is_empty := _without_trials(parsed, table)).any():
        notes += (f"Left out {describe_rows(table.index, is_empty)}, where {parsed.response.text} has no trials.",)
        table = table[~is_empty]

    replicate_labels = tuple(find_levels(table[replicate])) if replicate else ()
    if replicate:
        refuse_lookalikes(table[replicate], replicate_labels)
    crs = reference_system(source, axes) or grid_crs(source, axes)
    geographic = None if crs is None else bool(crs.is_geographic)
    has_dates = bool(time and holds_dates(table[time]))
    calendar = calendar_of(table[time]) if time else None
    times = as_times(table[time], has_dates, calendar) if time else None
    rows = replace(locate_rows(table, axes, replicate, replicate_labels, areas), time=times, geographic=geographic)
    evaluator = Evaluator(table, rows, transforms, Learned(), fitting=True)
    outcomes = _outcomes(parsed, evaluator)
    if levels := evaluator.learned.levels.get(parsed.response.text):
        notes += (labels_note(parsed.response, levels),)
    design = _checked_design(parsed, evaluator, outcomes)
    if replicate:
        evaluator.learned.note_spellings(table[replicate], replicate_labels)

    info = DesignInfo(
        formula=formula,
        column_names=design.column_names,
        terms=design.terms,
        random=design.random_terms,
        coords=axes,
        replicate=replicate,
        replicate_labels=replicate_labels,
        error_variance=error_variance,
        time=time,
        has_dates=has_dates,
        covariance_columns={name: _summary(as_numbers(table[name])) for name in covariance_columns},
        crs=None if crs is None else str(crs),
        centroids=axes[:2] == GEOMETRY_COLUMNS and has_polygons(source),
        parsed=parsed,
        learned=evaluator.learned,
        areas=areas,
        calendar=calendar,
        reading=Reading(of_fit=reading),
        usual=usual_values(table, labels),
    )
    return Observations(
        info=info,
        response=outcomes.values,
        trials=outcomes.trials,
        censoring=outcomes.censoring,
        design=design.matrix,
        coordinates=rows.coordinates,
        features=info.features(table),
        replicate=rows.replicate,
        error_variance=error_variances(table[error_variance]) if error_variance else np.zeros(len(table)),
        **design.beside_matrix,
        rows=plain_index(table.index),
        dropped=dropped,
        dropped_count=int(missing.any(axis=1).sum()),
        geographic=geographic,
        table=table,
        notes=notes,
    )


def _summary(values: Floats) -> list[float]:
    return [float(each(values)) for each in (np.mean, np.std, np.min, np.max)]


def _outcomes(parsed: Formula, evaluator: Evaluator) -> Outcomes:
    numbers, sides = without_signs(parsed.response, evaluator.table)
    return read_response(parsed.response, replace(evaluator, table=numbers), sides)


def _without_trials(parsed: Formula, table: pd.DataFrame) -> Mask:
    """Rows in which nobody was tested say nothing. They go before the terms learn their levels."""
    if not parsed.has_trials:
        return np.zeros(len(table), bool)
    nowhere = Rows(np.empty((len(table), 0)), np.zeros(len(table), dtype=np.intp), ())
    is_empty = np.equal(_outcomes(parsed, Evaluator(table, nowhere, {}, Learned(), fitting=True)).sizes, 0)
    if np.all(is_empty):
        raise InputError(f"The response {parsed.response.text} has no trials in any row.")
    return is_empty


def _checked_design(parsed: Formula, evaluator: Evaluator, outcomes: Outcomes) -> Design:
    design = build_design(parsed, evaluator)
    response = outcomes.values / outcomes.sizes - design.offset
    check_identifiable(design.matrix, design.column_names, response, parsed.response.text)
    return design
