"""Where the latent values' precision given the data, P = Q + E' Z' D^-1 Z E, has entries.

That depends on the links and on the degrees of the terms' parts, and not on the values of the parameters. It is
analysed once, and then factorised for each step of a search.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise
from operator import matmul

import numpy as np
from scipy import sparse

from kriglet.arrays import Floats, Integers
from kriglet.errors import TooLarge
from kriglet.linalg.dissection import landmark_distances
from kriglet.linalg.updated import pieces_of
from kriglet.solvers.markov.latent import Latent
from kriglet.solvers.markov.links import Links
from kriglet.solvers.markov.terms import Change, FieldTerm, GroupTerm, NodeIndex, Term

MOST_BYTES = 4e9
_LEAST_BYTES_PER_ENTRY = 120  # of P: its place, its value and its inverse, and the least fill that it causes
_BYTES_PER_UPDATE_ENTRY = 50  # a dense term costs a solve for each of its columns, and the results are kept
_LAYOUTS_KEPT, _ENTRIES_KEPT = 3, 5e6  # beyond so many layouts, the oldest go until the rest have so few entries


class Layout:
    """First the entries of each term's prior, then those of the links, once for every pair of parts."""

    def __init__(self, latent: Latent, links: Links) -> None:
        self._stencils = [_Stencil(term) if isinstance(term, FieldTerm) else None for term in latent.terms]
        places = []
        for term, stencil, own in zip(latent.terms, self._stencils, latent.spans, strict=True):
            places.append(own.start + (stencil.places() if stencil else np.tile(np.arange(term.index.size), (2, 1))))
        edges = np.cumsum([0, *(each.shape[1] for each in places)]).tolist()
        self.priors, self.prior = [slice(*pair) for pair in pairwise(edges)], slice(edges[-1])
        self.links, of_links = _between_parts(latent, links)
        """For each entry after those of the prior, the number of its link."""
        self.rows, self.columns = np.hstack([*places, of_links])
        self.both_sides = 2.0 - (self.rows == self.columns)
        """How often each entry occurs in the whole symmetric matrix."""
        self.pattern = _field_of(latent).operator.matrix.pattern_on(
            latent.size, self.rows, self.columns, _positions(latent)
        )
        needed, self.pieces = self.pattern.factor_bytes + self.pattern.workspace_bytes, None
        if (update := sparse.csc_array(latent.update())).nnz:
            self.pieces = pieces_of(latent.size, self.rows, self.columns)
            most_in_a_piece = np.bincount(self.pieces[update.indices[update.indptr[:-1]]]).max()
            needed += _BYTES_PER_UPDATE_ENTRY * latent.size * most_in_a_piece
        if needed > MOST_BYTES:
            raise _too_large(latent, f"about {needed / 1e9:,.0f}")

    @classmethod
    def of(cls, latent: Latent, links: Links) -> "Layout":
        kept, key = (
            _field_of(latent).operator.kept.setdefault(cls, {}),
            (links, *(term.degrees for term in latent.terms)),
        )
        kept[key] = layout = kept.pop(key, None) or cls(latent, links)
        while len(kept) > _LAYOUTS_KEPT and sum(len(each.rows) for each in kept.values()) > _ENTRIES_KEPT:
            del kept[next(iter(kept))]
        return layout

    def entries(self, number: int, term: Term, change: Change | None = None) -> Floats:
        """Of the term with this number: its precision, or the derivative of that."""
        if isinstance(term, GroupTerm):
            return np.full(term.index.size, term.precision(change))
        stencil = self._stencils[number]
        assert stencil
        in_time = term.in_time.derivative if change and change.blocks is None else term.in_time.matrix
        return stencil.entries(term.polynomials(change), in_time)


class _Stencil:
    """The entries of Q ⊗ T in one triangle. For each part in turn, they are those of Q's lower triangle on each
    occasion, the same between each occasion and the one before, and those above Q's diagonal between the two."""

    def __init__(self, term: FieldTerm) -> None:
        operator, self._size = term.index.operator, term.index.size
        self._occasions, self._later = len(term.index.occasions), np.flatnonzero(term.index.occasions.follows)
        powers, structure = operator.powers(max(term.degrees)), operator.matrix.structure
        identity = sparse.eye_array(operator.matrix.size, dtype=bool, format="csr")
        self._parts = []
        for degree in term.degrees:
            rows, columns = sparse.tril(reduce(matmul, [structure] * degree, identity)).coords
            self._parts.append((rows, columns, np.array([power[rows, columns] for power in powers[: degree + 1]])))

    def places(self) -> Integers:
        """Rows and columns, as (2, entries)."""
        every, later, places = np.arange(self._occasions), self._later, []
        for part, (rows, columns, _) in enumerate(self._parts):
            nodes = np.array([rows, columns], dtype=np.int64) * self._occasions + part * self._size
            for pairs, occasions in (
                (nodes, [every, every]),
                (nodes, [later, later - 1]),
                (nodes[::-1, rows != columns], [later, later - 1]),
            ):
                places.append((pairs[:, :, None] + np.array(occasions)[:, None]).reshape(2, -1))
        return np.hstack(places)

    def entries(self, polynomials: Sequence[Floats], in_time: sparse.csr_array) -> Floats:
        within, between, entries = in_time.diagonal(), in_time.diagonal(-1)[self._later - 1], []
        for polynomial, (rows, columns, powers) in zip(polynomials, self._parts, strict=True):
            in_space = polynomial @ powers
            entries.append(np.outer(in_space, within).ravel())
            if len(between):
                entries += [np.outer(each, between).ravel() for each in (in_space, in_space[rows != columns])]
        return np.concatenate(entries)


def _field_of(latent: Latent) -> NodeIndex:
    field = latent.terms[0].index
    assert isinstance(field, NodeIndex)
    return field


def _between_parts(latent: Latent, links: Links) -> tuple[Integers, Integers]:
    """Each link between two values joins all their parts. The numbers of the links, and the rows and columns in x."""
    starts = np.cumsum([0, *(term.index.size for term in latent.terms)])
    values = np.array(np.divmod(links.keys, links.size))
    owners = np.searchsorted(starts, values, side="right") - 1
    numbers, places = [], []
    for pair in np.ndindex(len(latent.terms), len(latent.terms)):
        own, terms = np.flatnonzero((owners[0] == pair[0]) & (owners[1] == pair[1])), [latent.terms[k] for k in pair]
        distinct = own[values[0, own] > values[1, own]]
        for parts in np.ndindex(*(len(term.degrees) for term in terms)):
            numbers.append(own if parts[0] >= parts[1] else distinct)
            shifts = [
                latent.spans[k].start + part * latent.terms[k].index.size - starts[k]
                for k, part in zip(pair, parts, strict=True)
            ]
            places.append(values[:, numbers[-1]] + np.array(shifts)[:, None])
    return np.concatenate(numbers), np.hstack(places)


def _positions(latent: Latent) -> Floats:
    """Coordinates that guide the order of elimination: those of the node, then any occasion.

    A field that all occasions share stands before the first, so that one cut can set the replicates free of each other.
    Groups and stations have no position.
    """
    fields = [term.index for term in latent.terms if isinstance(term, FieldTerm)]
    matrix = fields[0].operator.matrix
    nodes = landmark_distances(matrix.structure) if matrix.points is None else matrix.points
    axes, positions = nodes.shape[1] + any(len(index.occasions) > 1 for index in fields), []
    for term in latent.terms:
        own = np.full((term.index.size, axes), np.nan)
        if isinstance(term, FieldTerm):
            count = len(term.index.occasions)
            own[:, -1] = np.tile(np.arange(count) + (count > 1), len(nodes)) * np.ptp(nodes) / len(nodes) ** 0.5
            own[:, : nodes.shape[1]] = np.repeat(nodes, count, axis=0)
        positions += [own] * len(term.degrees)
    return np.concatenate(positions)


def check_size(latent: Latent) -> None:
    """Refuse at once what is far too large, since even laying it out would take long."""
    entries = 0.0
    for term in latent.terms:
        if isinstance(term, FieldTerm):
            # A node has at least `degree` times as many others within `degree` steps as it has neighbours.
            pairs = term.index.operator.matrix.structure.nnz / 2 * (sum(term.degrees) + len(term.degrees) ** 2)
            entries += pairs * (len(term.index.occasions) + 2 * term.index.occasions.follows.sum())
    if (needed := _LEAST_BYTES_PER_ENTRY * entries) > MOST_BYTES:
        raise _too_large(latent, f"over {needed / 1e9:,.0f}")


def _too_large(latent: Latent, gigabytes: str) -> TooLarge:
    field = _field_of(latent)
    size, remedies = f"{field.operator.matrix.size:,} nodes", []
    if field.occasions.follows.any():
        size += f" at {len(field.occasions):,} distinct times"
        remedies.append("round the times to fewer periods")
    elif len(field.occasions) > 1:
        size += f" in {len(field.occasions):,} replicates that another effect ties together"
    if groups := sum(term.index.size for term in latent.terms if isinstance(term, GroupTerm)):
        size += f", with {groups:,} groups or stations"
    if any(len(term.degrees) > 1 for term in latent.terms):
        remedies += ["fix the smoothness at 1 (on a network, 0.5 or 1.5)", "use Markov(order=1)"]
    advice = ", ".join([*remedies, "or " * bool(remedies) + "choose a coarser resolution or fewer areas"])
    return TooLarge(f"This model would need {gigabytes} GB of memory on {size}. {advice[0].upper()}{advice[1:]}.")
