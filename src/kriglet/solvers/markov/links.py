"""How rows read the terms' values, and which pairs of values are read together.

The rows get Z v. Data with the noise D add Z' D^-1 Z to the precision, which has an entry for each pair of values that
one row reads: a *link*. The variance of a prediction needs the covariance of the same kind of pair, so the links also
hold the pairs that a new site is likely to read.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Self
from weakref import WeakValueDictionary

import numpy as np
from scipy import sparse

from kriglet.arrays import Floats, Integers, Mask
from kriglet.solvers.markov.terms import Index, NodeIndex, Reading


@dataclass(frozen=True, eq=False)
class Projector:
    """Z, of shape (rows, values), with equally many entries in each row."""

    size: int
    places: Integers  # as (rows, entries)
    weights: Floats

    @classmethod
    def of(cls, indices: Sequence[Index], readings: Sequence[Reading | None]) -> Self:
        """None stands for a term that the rows do not read."""
        starts = _starts(indices)
        read = [(start, each) for start, each in zip(starts, readings, strict=False) if each]
        places = np.hstack([start + each.places for start, each in read])
        return cls(starts[-1], places, np.hstack([each.weights for _, each in read]))

    @cached_property
    def basis(self) -> sparse.csr_array:
        is_entry = self.weights != 0
        starts = np.r_[0, np.cumsum(is_entry.sum(axis=1))]
        return sparse.csr_array((self.weights[is_entry], self.places[is_entry], starts), (len(is_entry), self.size))

    @cached_property
    def are_single(self) -> bool:
        """Whether each row reads one value, and has it to itself."""
        return bool((np.diff(self.basis.indptr) == 1).all() and np.bincount(self.basis.indices).max() == 1)

    def pairs(self) -> Iterator[tuple[Integers, Floats]]:
        """For each two of a row's entries: the key of their link in every row, and the product of their weights."""
        for a, b in combinations_with_replacement(range(self.places.shape[1]), 2):
            yield _keys(self.size, self.places[:, a], self.places[:, b]), self.weights[:, a] * self.weights[:, b]


@dataclass(frozen=True, eq=False)
class Links:
    size: int  # the number of values
    keys: Integers  # `later * size + earlier` for each pair, in order

    @classmethod
    def of(cls, indices: Sequence[Index], data: Projector) -> "Links":
        """A single field's links do not depend on the sites, so that all its sets of sites can share one analysis."""
        if len(indices) > 1 or not isinstance(field := indices[0], NodeIndex):
            return cls._among(indices, [keys[products != 0] for keys, products in data.pairs()])
        kept, key = field.operator.kept.setdefault(cls, WeakValueDictionary()), field.occasions.follows.tobytes()
        return kept.get(key) or kept.setdefault(key, cls._among(indices, []))

    @classmethod
    def _among(cls, indices: Sequence[Index], keys: list[Integers]) -> "Links":
        *starts, size = _starts(indices)
        for (first, one), (second, other) in combinations_with_replacement(zip(starts, indices, strict=True), 2):
            if isinstance(one, NodeIndex) and isinstance(other, NodeIndex):
                rows, columns = _read_together(one, other)
                keys.append(_keys(size, first + rows, second + columns))
        ordered = np.sort(np.concatenate([np.arange(size) * (size + 1), *keys]))
        return cls(size, ordered[np.diff(ordered, prepend=-1) > 0])

    def products(self, projector: Projector) -> tuple[sparse.csr_array, Mask]:
        """For each row z of Z, the entries of z z' on the links, as (rows, links); and whether it has no others."""
        places, entries, is_linked = [], [], np.ones(len(projector.places), dtype=bool)
        for keys, products in projector.pairs():
            places.append(np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1))
            is_found = self.keys[places[-1]] == keys
            is_linked &= is_found | (products == 0)
            entries.append(products * is_found)
        starts = np.arange(len(is_linked) + 1) * len(places)
        arrays = np.column_stack(entries).ravel(), np.column_stack(places).ravel(), starts
        return sparse.csr_array(arrays, (len(is_linked), len(self.keys))), is_linked


def _read_together(one: NodeIndex, other: NodeIndex) -> tuple[Integers, Integers]:
    """The values of two fields at the nodes of one cell, on occasions that one site can depend on."""
    counts = len(one.occasions), len(other.occasions)
    if min(counts) == 1:
        in_time = sparse.csr_array(np.ones(counts, dtype=bool))
    else:  # these are the field's components, which share their occasions
        steps = sparse.diags_array(1.0 * one.occasions.follows[1:], offsets=1, shape=counts)
        in_time = sparse.csr_array(sparse.eye_array(*counts) + steps + steps.T).astype(bool)
    (near, far), (now, then) = one.operator.matrix.structure.nonzero(), in_time.nonzero()
    return (
        np.add.outer(near.astype(np.int64) * counts[0], now).ravel(),
        np.add.outer(far.astype(np.int64) * counts[1], then).ravel(),
    )


def _starts(indices: Sequence[Index]) -> list[int]:
    """Where each term's values begin, and where the last ends."""
    return np.cumsum([0, *(index.size for index in indices)]).tolist()


def _keys(size: int, left: Integers, right: Integers) -> Integers:
    return np.maximum(left, right) * size + np.minimum(left, right)
