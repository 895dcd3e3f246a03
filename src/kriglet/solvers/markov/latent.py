"""All terms as one vector x of latent values, whose prior precision Q has a block for each term.

The rows read the terms' *values* v = E x, where E adds up the parts of each term. Latent columns have the shape
(latent values, count), and hold one term after another.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kriglet.arrays import Floats
from kriglet.covariances.parameters import Parameter
from kriglet.solvers.markov.terms import Change, Term


class Direction(NamedTuple):
    """A derivative of Q. Each parameter belongs to one term."""

    term: int
    change: Change


@dataclass(frozen=True, eq=False)
class Latent:
    terms: Sequence[Term]  # the field's come first

    @cached_property
    def spans(self) -> list[slice]:
        """Where each term lies in x."""
        edges = np.cumsum([0, *(len(term.degrees) * term.index.size for term in self.terms)]).tolist()
        return [slice(*pair) for pair in pairwise(edges)]

    @property
    def size(self) -> int:
        return self.spans[-1].stop

    @cached_property
    def directions(self) -> dict[Parameter, Direction]:
        return {
            each: Direction(k, change) for k, term in enumerate(self.terms) for each, change in term.changes.items()
        }

    @property
    def log_det(self) -> float:
        return sum(term.log_det for term in self.terms)

    def log_det_derivative(self, direction: Direction) -> float:
        return self.terms[direction.term].log_det_derivative(direction.change)

    def update(self, direction: Direction | None = None) -> sparse.csr_array:
        """U, if Q has a dense term U U' beside its sparse entries; or the derivative of U."""
        if direction is None:
            blocks = [term.update() for term in self.terms]
        else:
            blocks = [sparse.csr_array(term.update().shape) for term in self.terms]
            blocks[direction.term] = self.terms[direction.term].update(direction.change)
        return blocks[0] if len(blocks) == 1 else sparse.block_diag(blocks, format="csr")

    def times(self, columns: Floats) -> Floats:
        """Q columns."""
        return _stacked([term.times(columns[own]) for term, own in zip(self.terms, self.spans, strict=True)])

    def derivative_times(self, direction: Direction, columns: Floats) -> Floats:
        """dQ columns, in the rows of the direction's own term. All others are zero."""
        return self.terms[direction.term].times(columns[self.spans[direction.term]], direction.change)

    def covariance_change(self, direction: Direction, columns: Floats) -> Floats:
        """-E Q^-1 dQ columns. For columns Q^-1 E' c, that is the derivative of the values' covariance, times c."""
        term, values = self.terms[direction.term], np.zeros((self._value_edges[-1], columns.shape[1]))
        own = slice(*self._value_edges[direction.term : direction.term + 2])
        if direction.change.is_scaling:
            # In the logarithm of a variance dQ is -Q, and solving with Q would only lose digits.
            values[own] = _sum_of_parts(term, columns[self.spans[direction.term]])
        else:
            values[own] = -_sum_of_parts(term, term.solve(self.derivative_times(direction, columns)))
        return values

    def covariance_times(self, columns: Floats) -> Floats:
        """E Q^-1 E' columns: the covariance of the values, times columns that have a row for each."""
        repeated = self.repeated(columns)
        return self.summed(
            _stacked([term.solve(repeated[own]) for term, own in zip(self.terms, self.spans, strict=True)])
        )

    def draw(self, count: int, random: np.random.Generator) -> Floats:
        """Of the values."""
        return _stacked([term.draw(count, random) for term in self.terms])

    def summed(self, columns: Floats) -> Floats:
        """E columns."""
        return _stacked([_sum_of_parts(term, columns[own]) for term, own in zip(self.terms, self.spans, strict=True)])

    def repeated(self, columns: Floats) -> Floats:
        """E' columns."""
        return _stacked([columns[own] for own in self._values_of_parts])

    def reading(self, basis: sparse.csr_array) -> sparse.csr_array:
        """basis E."""
        return sparse.hstack([basis[:, own] for own in self._values_of_parts], format="csr")

    @cached_property
    def _value_edges(self) -> list[int]:
        return np.cumsum([0, *(term.index.size for term in self.terms)]).tolist()

    @cached_property
    def _values_of_parts(self) -> list[slice]:
        pairs = zip(self.terms, pairwise(self._value_edges), strict=True)
        return [slice(*edges) for term, edges in pairs for _ in term.degrees]


def _sum_of_parts(term: Term, columns: Floats) -> Floats:
    parts = columns.reshape(len(term.degrees), term.index.size, columns.shape[1])
    return parts[0] if len(parts) == 1 else parts.sum(axis=0)


def _stacked(blocks: list[Floats]) -> Floats:
    return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
