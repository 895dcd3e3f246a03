"""The terms of pair functions, as the records that compiled loops read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from kriglet.arrays import Floats, Integers
from kriglet.covariances.tables import table
from kriglet.linalg.lanes import aligned_empty

MOST_AXES = 4
_UPPER = np.triu(np.ones((MOST_AXES, MOST_AXES))) - np.eye(MOST_AXES) / 2


@dataclass(frozen=True)
class Term:
    table: int
    weights: Floats  # q = sum of weight * difference^2 over the axes
    # This gives the factor difference' form difference / q. It may couple only the first three axes.
    form: Floats | None = None
    # These give the factor on_sum * (z1 + z2) + on_mean * (the mean of z1 and z2, weighted by squared range).
    covariate: int = -1
    on_sum: float = 0.0
    on_mean: float = 0.0
    is_folded: bool = False  # the function ends at q = 1
    first_column: int = 0
    columns: int = 0  # how many of the place's columns are the term's own; 0 stands for all
    label: int = -1  # the term is zero unless the two places agree in this column
    multiplier: int = -1  # the term is multiplied by both places' values in this column
    multipliers: int = 1  # those products are added up over so many columns, from that one on
    partner: int = -1  # instead, each place's multiplier meets the other's value in this column, and the two add
    times: float = 1.0  # a constant factor on the multipliers' product


class Total(NamedTuple):
    """Some functions that add up to one that is at hand anyway. The first of them then needs no table of its own."""

    parts: Sequence[int]
    terms: Sequence[Term] = ()  # of the sum; without any, it is function 0


_SCALARS = [field for field in fields(Term) if field.name not in ("weights", "form")]
_RECORD = np.dtype(
    [
        *((field.name, float if field.type is float else np.int64) for field in _SCALARS),
        ("function", np.int64),
        ("axes", np.int64),
        ("at_zero", float),
        ("has_form", np.int64),
        ("weights", float, MOST_AXES),
        ("form", float, (MOST_AXES, MOST_AXES)),  # as the upper triangle of the same quadratic form
        ("bundle_width", np.int64),
        ("bundle_end", np.int64),  # the first term of the next bundle
        ("slot", np.int64),  # of the term's table in its bundle
        # For each slot of the bundle, the function of one term that reads it and has no factor, or 0.
        ("plain_readers", np.int64, table.WIDEST_BUNDLE),
        ("is_plain_reader", np.int64),  # whether this is that term
    ]
)


class Listing(NamedTuple):
    """Every function's terms, in the order of the functions."""

    tables: Floats
    terms: np.ndarray


class Bundled(NamedTuple):
    """The terms of all functions but the first, with their tables in bundles."""

    tables: Floats
    terms: np.ndarray
    additions: Integers  # rows (k, other, sign): once the terms are added up, function k gains sign * function other


NO_DERIVATIVES = Bundled(np.empty((0, 0, 0)), np.empty(0, _RECORD), np.empty((0, 3), dtype=np.int64))


def listing_of(tables: Floats, functions: Sequence[Sequence[Term]]) -> Listing:
    numbered = [(which, term) for which, function in enumerate(functions) for term in function]
    scalars = attrgetter(*(field.name for field in _SCALARS))
    weights, forms = np.zeros((len(numbered), MOST_AXES)), np.zeros((len(numbered), MOST_AXES, MOST_AXES))
    records = []
    for (which, term), own_weights, form in zip(numbered, weights, forms, strict=True):
        axes = len(term.weights)
        own_weights[:axes] = term.weights
        if term.form is not None:
            form[:axes, :axes] = (term.form + term.form.T) * _UPPER[:axes, :axes]
        derived = which, axes, tables[term.table, 0, 0], term.form is not None, own_weights, form
        records.append((*scalars(term), *derived, 1, 0, 0, 0, 0))
    return Listing(tables, np.array(records, _RECORD))


def bundled(tables: Floats, functions: Sequence[Sequence[Term]], totals: Sequence[Total] = ()) -> Bundled:
    functions, additions = [(), *functions[1:]], []
    for (first, *others), of_sum in totals:
        functions[first] = of_sum
        additions += [(first, other, -1) for other in others] + [(first, 0, 1)] * (not of_sum)
    terms = listing_of(tables, functions).terms
    bundles = list(_bundles([term for function in functions for term in function]))
    terms = terms[[k for _, readers in bundles for k in readers]]
    joined, start, first = aligned_empty(sum(len(members) for members, _ in bundles), *tables.shape[1:]), 0, 0
    for members, readers in bundles:
        width, own = len(members), terms[first : first + len(readers)]
        table.interleave([tables[each] for each in members], joined[start : start + width])
        own["slot"] = [members.index(each) for each in own["table"].tolist()]
        own["table"], own["bundle_width"], own["bundle_end"] = start, width, first + len(readers)
        plain = np.flatnonzero((own["has_form"] == 0) & (own["multiplier"] < 0) & (own["label"] < 0))
        for slot, k in dict(zip(own["slot"][plain].tolist(), plain.tolist(), strict=True)).items():
            own["plain_readers"][:, slot], own["is_plain_reader"][k] = own["function"][k], 1
        start, first = start + width, first + len(readers)
    return Bundled(joined, terms, np.array(additions, dtype=np.int64).reshape(-1, 3))


def _bundles(terms: Sequence[Term]) -> Iterator[tuple[list[int], list[int]]]:
    """Tables that are read at the same distances, and the numbers of the terms that read them."""
    by_distance: dict[tuple, dict[int, list[int]]] = {}
    for k, term in enumerate(terms):
        distance = term.first_column, term.columns, term.is_folded, *term.weights.tolist()
        by_distance.setdefault(distance, {}).setdefault(term.table, []).append(k)
    for readers in by_distance.values():
        for start in range(0, len(readers), table.WIDEST_BUNDLE):
            members = list(readers)[start : start + table.WIDEST_BUNDLE]
            # Three tables are read faster as four than as two and one.
            yield members + members[:1] * (len(members) == 3), [k for each in members for k in readers[each]]
