"""The small dense problems of Vecchia's approximation, solved eight at a time in vector lanes.

A set lists rows of the sites' arrays, padded with -1.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from kriglet.arrays import Floats, Integers
from kriglet.covariances.pairs import SCRATCH, evaluate
from kriglet.linalg.batched import dot, factorise, packed_size, row_of, solve_lower, solve_upper
from kriglet.linalg.lanes import LANES, Pointer, advance, aligned_zeros, filled, gather, lanes_of
from kriglet.runtime.compilation import compiled, compiled_part

# Padding is placed so far away that it is independent of everything, yet products of such numbers stay finite.
_NOWHERE = 1e40


class Sites(NamedTuple):
    program: tuple
    places: Floats
    noise: Floats  # as one column
    columns: Floats
    floor: float  # of a pivot


class Room(NamedTuple):
    """Working memory for one batch of sets, lane index last."""

    members: Integers
    places: Floats  # the members', then a target's
    pairs: Integers  # the lower triangle, row by row
    matrices: Floats  # the covariance, and one of its derivatives
    vectors: Floats
    scratch: Floats


def make_room(size: int, width: int, vectors: int) -> Room:
    return Room(
        np.zeros((size, LANES), dtype=np.int64),
        aligned_zeros(size + 1, width, LANES),
        _triangle(size),
        aligned_zeros(2, packed_size(size), LANES),
        aligned_zeros(vectors, size, LANES),
        aligned_zeros(SCRATCH, LANES),
    )


@cache
def _triangle(size: int) -> Integers:
    return np.array(np.tril_indices(size))


@compiled_part
def _fill(program: tuple, which: int, room: Room, pairs: Integers, out: Pointer) -> None:
    places = lanes_of(room.places)
    evaluate(program, which, places, places, room.places.shape[1], pairs, lanes_of(room.scratch), out)


@compiled_part
def _factorise_batch(sites: Sites, sets: Integers, first: int, room: Room) -> None:
    members, places, matrix = room.members, room.places, lanes_of(room.matrices)
    for lane in range(LANES):
        row = min(first + lane, len(sets) - 1)
        for i in range(len(members)):
            members[i, lane] = max(sets[row, i], 0)
    for i in range(len(members)):
        for k in range(places.shape[1]):
            lanes_of(places)[i * places.shape[1] + k] = gather(sites.places, members, i, k)
    for lane in range(LANES):
        for i in range(len(members)):
            if sets[min(first + lane, len(sets) - 1), i] < 0:
                for k in range(places.shape[1]):
                    places[i, k, lane] = _NOWHERE * (i + 1)

    _fill(sites.program, 0, room, room.pairs, matrix)
    for i in range(len(members)):
        row_of(matrix, i)[i] += gather(sites.noise, members, i, 0)
    factorise(matrix, len(members), sites.floor)


@compiled_part
def _apply(weights: Pointer, count: int, columns: Floats, room: Room, out: Pointer, stride: int) -> None:
    """Weigh each column's values in the set by each of `count` weight vectors."""
    size, width, values = len(room.members), columns.shape[1], lanes_of(room.vectors)
    for column in range(width):
        for i in range(size):
            values[i] = gather(columns, room.members, i, column)
        for k in range(count):
            out[(k * width + column) * stride] = dot(advance(weights, k * size), values, size)


@compiled
def whiten_sets(
    sites: Sites, sets: Integers, room: Room, own_weights: Floats, whitened: Floats, moments: Floats
) -> None:
    """Whiten the last member of each set against the others, with derivatives if `moments` has room for them.

    With A = L L' the set's covariance, the whitening weights are b = L^-T e, e the last unit vector. For a
    direction dA let a = L^-1 dA b. Its last entry is the derivative of the log conditional variance; b moves by
    -L^-T a with that entry halved; and the information is a'a less half the last entry squared (Guinness 2021).

    `own_weights` gets the last entries of b and of its negated derivatives, as many as fit; `whitened` gets
    b' columns and its negated derivatives; `moments` gets the last entries of a, and then the products a'a.
    """
    size, batches = len(room.members), whitened.shape[2] // LANES
    directions, last, kept = moments.shape[1], size - 1, own_weights.shape[1]
    matrix, weights = lanes_of(room.matrices), advance(lanes_of(room.vectors), size)
    derivative, changes = advance(matrix, room.matrices.shape[1]), advance(weights, size)

    for batch in range(batches):
        _factorise_batch(sites, sets, batch * LANES, room)
        for i in range(size):
            weights[i] = filled(i == last)
        solve_upper(matrix, weights, size)

        for k in range(directions):
            change = advance(changes, k * size)
            if k < directions - 2:
                _fill(sites.program, k + 1, room, room.pairs, derivative)
                for i in range(size):
                    row = row_of(derivative, i)
                    total = row[i] * weights[i]
                    for j in range(i):
                        total += row[j] * weights[j]
                        change[j] += row[j] * weights[i]
                    change[i] = total
            elif k == directions - 2:  # the field's covariance is A less its noise, and L^-1 A b = e
                for i in range(size):
                    change[i] = 0.0 - weights[i] * gather(sites.noise, room.members, i, 0)
            else:
                for i in range(size):
                    change[i] = weights[i]
            solve_lower(matrix, change, size)
            change[last] += k == directions - 2

            out = advance(lanes_of(moments), k * batches + batch)
            out[0] = change[last]
            for other in range(k + 1):
                out[(other + 1) * directions * batches] = dot(change, advance(changes, other * size), size)

        for k in range(directions):
            change = advance(changes, k * size)
            change[last] *= 0.5
            solve_upper(matrix, change, size)
        for k in range(len(own_weights)):
            for i in range(kept):
                lanes_of(own_weights)[(k * kept + i) * batches + batch] = weights[(k + 1) * size - kept + i]
        _apply(weights, 1 + directions, sites.columns, room, advance(lanes_of(whitened), batch), batches)


@compiled
def krige_sets(
    sites: Sites,
    sets: Integers,
    room: Room,
    targets: Floats,
    cross: tuple,
    pairs: Integers,
    means: Floats,
    explained: Floats,
) -> None:
    """Krige each column at each target from its set, once for each function of `cross`. `pairs` joins the two."""
    size, batches = len(room.members), len(explained) // LANES
    matrix, weights = lanes_of(room.matrices), advance(lanes_of(room.vectors), size)

    for batch in range(batches):
        _factorise_batch(sites, sets, batch * LANES, room)
        for lane in range(LANES):
            for k in range(targets.shape[1]):
                room.places[size, k, lane] = targets[min(batch * LANES + lane, len(targets) - 1), k]
        for k in range(len(means)):
            weight = advance(weights, k * size)
            _fill(cross, k, room, pairs, weight)
            solve_lower(matrix, weight, size)
            if k == 0:
                lanes_of(explained)[batch] = dot(weight, weight, size)
            solve_upper(matrix, weight, size)
        _apply(weights, len(means), sites.columns, room, advance(lanes_of(means), batch), batches)
