"""The small dense problems of Vecchia's approximation, solved eight at a time in vector lanes.

A set lists rows of `points`, padded with -1. `members` holds the sets of one batch side by side.
"""

import numpy as np

from kriglet.arrays import Floats, Integers
from kriglet.covariances.table import key_of, look_up
from kriglet.linalg.batched import dot, factorise, packed_size, row_of, solve_lower, solve_upper
from kriglet.linalg.lanes import LANES, Pointer, advance, aligned_zeros, filled, gather, lanes_of
from kriglet.runtime.compilation import compiled, compiled_part

_NOWHERE = 1e100  # padding is placed so far away that it is independent of everything


def workspace(size: int, dimension: int, vectors: int) -> tuple[Integers, Floats, Floats, Floats]:
    """Room for one batch: its members, their places, their matrix and its keys, and some vectors."""
    return (
        np.zeros((size, LANES), dtype=np.int64),
        aligned_zeros(size + 1, dimension, LANES),
        aligned_zeros(2, packed_size(size), LANES),
        aligned_zeros(vectors, size, LANES),
    )


@compiled_part
def _load_batch(points: Floats, sets: Integers, first: int, members: Integers, places: Floats) -> None:
    for lane in range(LANES):
        row = min(first + lane, len(sets) - 1)
        for i in range(len(members)):
            member = sets[row, i]
            members[i, lane] = max(member, 0)
            for axis in range(points.shape[1]):
                places[i, axis, lane] = points[member, axis] if member >= 0 else _NOWHERE * (i + 1)


@compiled_part
def _fill_keys(places: Floats, i: int, count: int, keys: Pointer) -> None:
    """The table keys between place `i` and each of the first `count` places."""
    sites, dimension = lanes_of(places), places.shape[1]
    for j in range(count):
        squared = filled(0.0)
        for axis in range(dimension):
            difference = sites[i * dimension + axis] - sites[j * dimension + axis]
            squared += difference * difference
        keys[j] = key_of(squared)


@compiled_part
def _factorise_batch(
    tables: Floats, places: Floats, noise: Floats, members: Integers, keys: Pointer, matrix: Pointer, floor: float
) -> None:
    size = len(members)
    for i in range(size):
        _fill_keys(places, i, i + 1, row_of(keys, i))
    for entry in range(size * (size + 1) // 2):
        matrix[entry] = look_up(tables, 0, keys, entry)
    for i in range(size):
        row_of(matrix, i)[i] += gather(noise, members, i, 0)
    factorise(matrix, size, floor)


@compiled_part
def _apply(
    weights: Pointer, count: int, columns: Floats, members: Integers, values: Pointer, out: Pointer, stride: int
) -> None:
    """Weigh each column's values in the set by each of `count` weight vectors."""
    size, width = len(members), columns.shape[1]
    for column in range(width):
        for i in range(size):
            values[i] = gather(columns, members, i, column)
        for k in range(count):
            out[(k * width + column) * stride] = dot(advance(weights, k * size), values, size)


@compiled
def whiten_sets(
    points: Floats,
    noise: Floats,
    sets: Integers,
    columns: Floats,
    tables: Floats,
    floor: float,
    room: tuple[Integers, Floats, Floats, Floats],
    own_weights: Floats,
    whitened: Floats,
    moments: Floats,
) -> None:
    """Whiten the last member of each set against the others, with derivatives if `moments` has room for them.

    With A = L L' the set's covariance, the whitening weights are b = L^-T e, e the last unit vector. For a
    direction dA let a = L^-1 dA b. Its last entry is the derivative of the log conditional variance; b moves by
    -L^-T a with that entry halved; and the information is a'a less half the last entry squared (Guinness 2021).

    `own_weights` gets b, or as many of its last entries as fit; `whitened` gets b' columns and then its
    derivatives; `moments` gets the last entries of a, and then the products a'a.
    """
    members, places, matrix_room, vectors = room
    size, batches = len(members), whitened.shape[2] // LANES
    directions, last = moments.shape[1], len(members) - 1
    matrix, values = lanes_of(matrix_room), lanes_of(vectors)
    keys = advance(matrix, matrix_room.shape[1] if directions > 2 else 0)  # kept only if they are needed again
    weights = advance(values, size)
    slopes = advance(weights, size)

    for batch in range(batches):
        _load_batch(points, sets, batch * LANES, members, places)
        _factorise_batch(tables, places, noise, members, keys, matrix, floor)
        for i in range(size * (1 + directions)):
            weights[i] = filled(i == last)
        solve_upper(matrix, weights, size)
        for i in range(len(own_weights)):
            lanes_of(own_weights)[i * batches + batch] = weights[size - len(own_weights) + i]

        for k in range(directions):
            slope = advance(slopes, k * size)
            if k < directions - 2:
                for i in range(size):
                    total = tables[k + 1, 0, 0] * weights[i]
                    for j in range(i):
                        entry = look_up(tables, k + 1, row_of(keys, i), j)
                        total += entry * weights[j]
                        slope[j] += entry * weights[i]
                    slope[i] = total
            else:
                # The field's covariance is A less its noise, and L^-1 A b = e.
                for i in range(size):
                    slope[i] = weights[i] * (0.0 - gather(noise, members, i, 0)) if k < directions - 1 else weights[i]
            solve_lower(matrix, slope, size)
            slope[last] += k == directions - 2

            out = advance(lanes_of(moments), k * batches + batch)
            out[0] = slope[last]
            for other in range(k + 1):
                out[(other + 1) * directions * batches] = dot(slope, advance(slopes, other * size), size)

        for k in range(directions):
            slope = advance(slopes, k * size)
            slope[last] *= 0.5
            solve_upper(matrix, slope, size)
        _apply(weights, 1 + directions, columns, members, values, advance(lanes_of(whitened), batch), batches)


@compiled
def krige_sets(
    points: Floats,
    noise: Floats,
    sets: Integers,
    columns: Floats,
    tables: Floats,
    floor: float,
    room: tuple[Integers, Floats, Floats, Floats],
    targets: Floats,
    cross_tables: Floats,
    means: Floats,
    explained: Floats,
) -> None:
    """Krige each column at each target from the target's set, once for each cross-covariance."""
    members, places, matrix_room, vectors = room
    size, dimension, batches = len(members), points.shape[1], len(explained) // LANES
    matrix, values = lanes_of(matrix_room), lanes_of(vectors)
    weights = advance(values, size)

    for batch in range(batches):
        _load_batch(points, sets, batch * LANES, members, places)
        for lane in range(LANES):
            for axis in range(dimension):
                places[size, axis, lane] = targets[min(batch * LANES + lane, len(targets) - 1), axis]
        _factorise_batch(tables, places, noise, members, matrix, matrix, floor)
        _fill_keys(places, size, size, values)
        for k in range(len(cross_tables)):
            weight = advance(weights, k * size)
            for i in range(size):
                weight[i] = look_up(cross_tables, k, values, i)
            solve_lower(matrix, weight, size)
            if k == 0:
                lanes_of(explained)[batch] = dot(weight, weight, size)
            solve_upper(matrix, weight, size)
        _apply(weights, len(cross_tables), columns, members, values, advance(lanes_of(means), batch), batches)
