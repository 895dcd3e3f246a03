"""How a fit turned its table into arrays, so that new sites are treated the same way."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from kriglet.arrays import Floats, Integers, Mask
from kriglet.errors import InputError
from kriglet.formula.design import Term, build_design
from kriglet.formula.evaluation import Evaluator, Learned
from kriglet.formula.expressions import Call, columns_of, walk
from kriglet.formula.functions import Rows, Transforms
from kriglet.formula.parsing import Formula
from kriglet.formula.random_terms import RandomTerm, group_codes
from kriglet.io.gridded import check_grid_crs
from kriglet.io.naming import describe_rows, listing, suggestion
from kriglet.io.sources import as_table, open_source
from kriglet.io.tables.cells import MISSING_MARKS, as_numbers, reinterpreted
from kriglet.io.tables.levels import Level, level_codes, respelt
from kriglet.io.tables.missing_codes import refuse_undeclared_codes
from kriglet.io.tables.reading import AS_USUAL, Reading
from kriglet.io.tables.times import as_times
from kriglet.io.vectors.geometry import has_geometry, in_system_of_fit

AreaNumbers = Callable[[pd.Series, Callable[[Integers], str]], Integers]
"""From ids, and a way to name their rows in an error, to the areas' numbers."""


@dataclass(frozen=True, eq=False)
class NewSites:
    """A table to predict at. The arrays after `complete` hold the complete rows only."""

    index: pd.Index
    complete: Mask
    design: Floats
    coordinates: Floats
    features: Floats
    replicate: Integers
    """Negative for labels that the fit did not see."""
    error_variance: Floats | None
    offset: Floats
    groups: Integers
    """As in `Observations`; negative for groups that the fit did not see."""
    multipliers: Floats
    trials: Floats | None = None
    """Of a binomial response. A row that does not state them has one."""

    def take(self, some: Integers) -> "NewSites":
        """A table of only these among the complete rows."""
        arrays = ((each.name, getattr(self, each.name)) for each in fields(self) if each.name != "complete")
        taken: Any = {name: value[some] for name, value in arrays if isinstance(value, np.ndarray)}
        return replace(self, index=self.index[self._complete_rows[some]], complete=np.ones(len(some), bool), **taken)

    @cached_property
    def _complete_rows(self) -> Integers:
        return np.flatnonzero(self.complete)


@dataclass(frozen=True, eq=False)
class DesignInfo:
    formula: str
    column_names: tuple[str, ...]
    terms: tuple[Term, ...]
    coords: tuple[str, ...]
    replicate: str | None
    replicate_labels: tuple[Level, ...]
    error_variance: str | None
    time: str | None
    has_dates: bool
    covariance_columns: Mapping[str, Sequence[float]]
    """The columns on which the covariance depends, each with its mean, deviation, least and greatest value."""
    crs: str | None
    """The reference system, if the coordinates came from a geometry that had one."""
    centroids: bool
    """Whether polygons' centroids stand for the sites."""
    parsed: Formula = field(repr=False)
    learned: Learned = field(repr=False)
    areas: AreaNumbers | None = field(default=None, repr=False)
    """Set if the one coordinate holds the ids of areas. It belongs to the domain, and is saved with that."""
    calendar: str | None = None
    """The calendar of a climate model, such as 360_day, if the times were dates in one."""
    reading: Reading = field(default=AS_USUAL, repr=False)
    """How new sites are read."""
    usual: Mapping[str, Floats] = field(default_factory=dict, repr=False)
    """Some of the fit's values in each column of numbers, beside which a code for a missing value stands out."""
    random: tuple[RandomTerm, ...] = ()
    units: Mapping[str, str] = field(default_factory=dict, repr=False)
    """By column, for the labels of a report or a plot. They are not saved."""

    def labelled(self, name: str) -> str:
        """With its unit, if it has one. The mean of a column has that column's."""
        unit = self.units.get(name.removeprefix("mean of "))
        return f"{name} ({unit})" if unit else name

    @property
    def response_name(self) -> str:
        return self.parsed.response.text

    @property
    def response_levels(self) -> tuple[Level, ...]:
        """The labels that stand for 0 and for 1, if the response had labels."""
        return tuple(self.learned.levels.get(self.response_name, ()))

    @property
    def response_log(self) -> tuple[float, float] | None:
        """(a, shift) such that the original column is exp(a * response) - shift, for a logarithmic response."""
        return self.parsed.response_log

    @property
    def new_columns(self) -> tuple[str, ...]:
        """The columns that new sites must have."""
        needed = (name for name in self.parsed.prediction_columns if name not in self.group_columns)
        return distinct_names(*self.coords, *needed, self.replicate, *self.feature_columns)

    @property
    def group_columns(self) -> tuple[str, ...]:
        """The columns that only name groups. A new site without one belongs to a new group of its own."""
        parsed, grouping = self.parsed, [factor for term in self.parsed.random for factor in term.groups]
        covariates = (term.covariate for term in parsed.random if term.covariate)
        others = {*columns_of(*parsed.fixed_factors, *parsed.offsets, *covariates), *self.coords, self.replicate}
        return tuple(name for name in columns_of(*grouping) if name not in {*others, *self.feature_columns})

    @property
    def feature_columns(self) -> tuple[str, ...]:
        """The time, if there is one, and then the columns on which the covariance depends."""
        return (self.time, *self.covariance_columns) if self.time else tuple(self.covariance_columns)

    def features(self, table: pd.DataFrame) -> Floats:
        """Drivers are standardised, and held within the range that the fit saw."""
        columns = [as_times(table[self.time], self.has_dates, self.calendar)] if self.time else []
        for name, (mean, deviation, least, greatest) in self.covariance_columns.items():
            columns.append((as_numbers(table[name]).clip(least, greatest) - mean) / (deviation or 1))
        return np.column_stack(columns) if columns else np.empty((len(table), 0))

    @property
    def optional_columns(self) -> tuple[str, ...]:
        """The columns of new sites that are used if they are there."""
        names = distinct_names(*columns_of(*self.parsed.factors, *self.parsed.trials), self.error_variance)
        return tuple(name for name in names if name not in self.new_columns)

    @property
    def label_columns(self) -> tuple[str, ...]:
        """The columns that hold labels, which a reader should leave as they are spelt."""
        ids = self.coords if self.areas else ()
        return distinct_names(*self.parsed.categorical_columns, *self.learned.levels, self.replicate, *ids)

    @property
    def suppliable_columns(self) -> tuple[str, ...]:
        """The columns of new sites that a raster or a constant may stand for."""
        return tuple(name for name in (*self.new_columns, *self.optional_columns) if name not in self.coords[:2])

    def check_supplied(self, names: Sequence[str]) -> None:
        """Refuse rasters and constants that would be ignored."""
        usable = self.suppliable_columns
        for name in names:
            if name not in usable:
                uses = listing(map(repr, usable), limit=12) or "nothing but the coordinates"
                raise InputError(f"The model has no use for {name!r}.{suggestion(name, usable)} It takes {uses}.")
            if names.count(name) > 1:
                raise InputError(f"{name!r} is given both as a raster and as a constant.")

    def read(self, source: Any, columns: Sequence[str], labels: Collection[str] = (), **options: Any) -> pd.DataFrame:
        """Columns of new sites, with `labels` beside the fit's own. The options are those of `as_table`."""
        levels = chain(self.replicate_labels, *self.learned.levels.values())
        known = (*self.parsed.columns, *self.new_columns, *self.optional_columns)
        reading = replace(self.reading, levels=MISSING_MARKS.intersection(levels), model_columns=known)
        return as_table(source, columns, labels={*self.label_columns, *labels}, reading=reading, **options)

    def whole_table(self, source: Any, supplied: Collection[str] = (), labels: Collection[str] = ()) -> pd.DataFrame:
        """New sites with all their columns and their geometry. They need not have those that are `supplied`."""
        source, needed = open_source(source, self.reading), [name for name in self.new_columns if name not in supplied]
        if has_geometry(source):
            return source
        return self.read(
            source, needed, labels, optional=distinct_names(*self.optional_columns, *labels), keep_others=True
        )

    def new_sites(self, source: Any, transforms: Transforms) -> NewSites:
        source = in_system_of_fit(open_source(source, self.reading), self.coords, self.crs)
        table = self.read(source, self.new_columns, optional=self.optional_columns)
        check_grid_crs(source, self.coords, self.crs)
        variance = self.error_variance if self.error_variance in table else None
        complete = table[list(distinct_names(*self.new_columns, variance))].notna().to_numpy().all(axis=1)
        kept = respelt(table[complete], self.learned.spellings)
        kept = kept.reindex(columns=[*self.new_columns, *self.optional_columns])
        kept = kept if complete.all() else reinterpreted(kept, self.label_columns)
        refuse_undeclared_codes(kept, self.label_columns, self.reading, self.usual)
        features = self.features(kept)
        rows = locate_rows(kept, self.coords, self.replicate, self.replicate_labels, self.areas)
        rows = replace(rows, time=features[:, 0] if self.time else None)
        ungrouped = kept[list(self.group_columns)].isna()
        kept = kept.assign(**{name: kept[name].astype(object).where(~ungrouped[name], "?") for name in ungrouped})
        evaluator = Evaluator(kept, rows, transforms, self.learned, fitting=False)
        design = build_design(self.parsed, evaluator)
        arrays = design.beside_matrix
        if self.parsed.has_trials:
            arrays["trials"] = _trials(self.parsed, evaluator)
        for codes, term in zip(arrays["groups"].T, self.parsed.random, strict=True):
            alone = ungrouped[[name for name in columns_of(*term.groups) if name in ungrouped]].any(axis=1).to_numpy()
            codes[alone] = codes.min(initial=0) - 1 - np.arange(np.count_nonzero(alone))
        variances = error_variances(kept[variance]) if variance else None
        return NewSites(
            table.index, complete, design.matrix, rows.coordinates, features, rows.replicate, variances, **arrays
        )

    def term_columns(self, number: int, transforms: Transforms) -> tuple[str, ...]:
        """The columns on which one random term's effect depends."""
        term = self.parsed.random[number]
        factors = term.groups or (term.factors if term.kind == "smooth" else ())
        needs_sites = term.kind == "varying" or any(
            isinstance(part, Call) and part.function in transforms for factor in factors for part in walk(factor)
        )
        return distinct_names(*self.coords * needs_sites, *columns_of(*factors))

    def term_values(self, number: int, source: Any, transforms: Transforms) -> tuple[pd.Index, Mask, Floats]:
        """New rows for one random term, which need only its own columns: their index, which are complete, and for
        those the group's number, the coordinates of a varying slope, or the covariate of a smooth."""
        term, columns = self.parsed.random[number], self.term_columns(number, transforms)
        needs_sites = set(self.coords) <= set(columns)
        source = open_source(source, self.reading)
        source = in_system_of_fit(source, self.coords, self.crs) if needs_sites else source
        table = self.read(source, columns)
        if needs_sites:
            check_grid_crs(source, self.coords, self.crs)
        complete = table.notna().to_numpy().all(axis=1)
        kept = respelt(table[complete], self.learned.spellings)
        refuse_undeclared_codes(kept, self.label_columns, self.reading, self.usual)
        rows = Rows(np.empty((len(kept), 0)), np.zeros(len(kept), dtype=np.intp), ())
        if needs_sites:
            rows = locate_rows(kept, self.coords, None, (), self.areas)
        evaluator = Evaluator(kept, rows, transforms, self.learned, fitting=False)
        if term.kind == "varying":
            return table.index, complete, rows.coordinates
        values = group_codes(term.groups, evaluator)[0] if term.groups else evaluator.numbers(term.factors[0])
        return table.index, complete, values.astype(float)


def _trials(parsed: Formula, evaluator: Evaluator) -> Floats:
    trials = np.nan_to_num(np.sum([evaluator.numbers(part) for part in parsed.trials], axis=0), nan=1.0)
    if (is_bad := (trials < 0) | (np.abs(trials - trials.round()) > 1e-6)).any():
        name, rows = " + ".join(part.text for part in parsed.trials), describe_rows(evaluator.table.index, is_bad)
        raise InputError(f"The number of trials, {name}, is negative or not whole in {rows}.")
    return trials.round()


def distinct_names(*names: str | None) -> tuple[str, ...]:
    return tuple(name for name in dict.fromkeys(names) if name is not None)


def locate_rows(
    table: pd.DataFrame,
    coords: Sequence[str],
    replicate: str | None,
    labels: Sequence[Level],
    areas: AreaNumbers | None,
) -> Rows:
    if areas:
        coordinates = areas(table[coords[0]], partial(describe_rows, table.index))[:, None].astype(float)
    else:
        coordinates = np.column_stack([as_numbers(table[name]) for name in coords])
    codes = level_codes(table[replicate], labels) if replicate else np.zeros(len(table), dtype=np.intp)
    if replicate and (unseen := codes < 0).any():  # each gets its own code, since replicates are independent
        codes[unseen] = -1 - pd.factorize(table[replicate][unseen])[0]
    return Rows(coordinates, codes, tuple(coords))


def error_variances(column: pd.Series) -> Floats:
    variances = as_numbers(column)
    if (negative := variances < 0).any():
        raise InputError(f"The error variance {column.name!r} is negative in {describe_rows(column.index, negative)}.")
    return variances.copy()
