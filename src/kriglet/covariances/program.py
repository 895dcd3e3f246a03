"""The terms of pair functions, as the records that compiled loops read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from kriglet.arrays import Floats
from kriglet.covariances import table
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
    ]
)


class Instructions(NamedTuple):
    tables: Floats
    terms: np.ndarray


class Program(Instructions):
    """Every function's terms, each with a table of its own."""

    @classmethod
    def of(cls, tables: Floats, functions: Sequence[Sequence[Term]]) -> "Program":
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
            records.append((*scalars(term), *derived, 1, 0, 0))
        return cls(tables, np.array(records, _RECORD))

    @cached_property
    def derivatives(self) -> Instructions:
        """The terms of all functions but the first, with their tables in bundles."""
        bundles = list(self._bundles())
        tables = aligned_empty(sum(len(members) for members, _ in bundles), *self.tables.shape[1:])
        terms, start, first = self.terms[[k for _, readers in bundles for k in readers]], 0, 0
        for members, readers in bundles:
            width, own = len(members), terms[first : first + len(readers)]
            tables[start : start + width].reshape(table.PIECES + 2, width, width, -1)[:] = table.interleaved(
                self.tables[members]
            )
            own["slot"] = [members.index(each) for each in own["table"].tolist()]
            own["table"], own["bundle_width"], own["bundle_end"] = start, width, first + len(readers)
            start, first = start + width, first + len(readers)
        return Instructions(tables, terms)

    def _bundles(self) -> Iterator[tuple[list[int], list[int]]]:
        """Tables that are read at the same distances, and the terms that read them."""
        terms, by_distance = self.terms, dict[tuple, dict[int, list[int]]]()
        distances = terms[["axes", "first_column", "columns", "is_folded"]].tolist()
        for k in np.flatnonzero(terms["function"]).tolist():
            readers = by_distance.setdefault((*distances[k], *terms["weights"][k].tolist()), {})
            readers.setdefault(int(terms["table"][k]), []).append(k)
        for readers in by_distance.values():
            for start in range(0, len(readers), table.WIDEST_BUNDLE):
                members = list(readers)[start : start + table.WIDEST_BUNDLE]
                # Three tables are read faster as four than as two and one.
                yield members + members[:1] * (len(members) == 3), [k for each in members for k in readers[each]]
